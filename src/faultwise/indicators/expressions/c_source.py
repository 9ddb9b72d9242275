"""A derivation's stages as C99, statement for statement as `derivation.derive_row` runs them."""

from faultwise.indicators.expressions.derivation import LARGEST, Derivation, Stage
from faultwise.indicators.expressions.expression import Expression, constant

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_LIBRARY = {name: name for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "pow")}
_LIBRARY["abs"] = "fabs"
# Unlike C's own, these keep a missing value missing.
_HELPERS = {
    "square": "a * a",
    "sign": "isnan(a) ? a : (a > 0) - (a < 0)",
    "not": "isnan(a) ? a : a == 0",
    "min": "isnan(a + b) ? NAN : b < a ? b : a",
    "max": "isnan(a + b) ? NAN : b > a ? b : a",
    "less": "isnan(a + b) ? NAN : (double) (a < b)",
    "equal": "isnan(a + b) ? NAN : (double) (a == b)",
    "all": "a == 0 || b == 0 ? 0.0 : isnan(a + b) ? NAN : 1.0",
    "any": "fabs(a) > 0 || fabs(b) > 0 ? 1.0 : isnan(a + b) ? NAN : 0.0",
}
_ONE_OPERAND = ("square", "sign", "not")
_CONDITION = """\
/* 1 once a condition has held for `settle` steps, and else missing. */
static double {name}_when({name}_progress *own, double value, long elapsed,
    double settle, double first)
{{
    double wait = elapsed ? own->wait : first;

    if (!isnan(value) && value != 0) {{
        if (elapsed > 1) wait -= elapsed - 1;
        own->wait = fmax(wait - 1.0, 0.0);
        return wait <= 0.0 ? 1.0 : NAN;
    }}
    own->wait = isnan(value) ? fmin(wait + 1.0, settle) : settle;
    return NAN;
}}
"""
_LAG = """\
/* A first-order lag, which has no value for `wait` steps after it starts. */
static double {name}_lag({name}_progress *own, double value, long elapsed, double span, double wait)
{{
    double kept = 1.0 - 1.0 / span;

    own->unread = elapsed ? own->unread + elapsed : {largest};
    if (isnan(value)) return NAN;
    if (own->unread > span) {{
        own->value = value;
        own->wait = wait;
    }} else {{
        if (own->unread != 1.0) kept = pow(kept, own->unread);
        own->value = value + kept * (own->value - value);
        own->wait = fmax(own->wait - own->unread, 0.0);
    }}
    own->unread = 0.0;
    return own->wait < 1.0 ? own->value : NAN;
}}
"""


def c_stages(derivation: Derivation, name: str) -> str:
    """The type `<name>_memory`, and `<name>_derive`, which fills its row `recent[0]`.

    That row has the log's signals, and then a value for each stage.
    """
    (depth, width), count = derivation.packed.shape, len(derivation.stages)
    used = set[str]()
    statements = "".join(
        f"    now[{width + at}] = {_stage(stage, at, name, used)};\n"
        for at, stage in enumerate(derivation.stages)
    )
    helpers = [
        f"static double {name}_{key}(double a{', double b' * (key not in _ONE_OPERAND)}) "
        f"{{ return {body}; }}\n"
        for key, body in _HELPERS.items()
        if key in used
    ]
    texts = (text for key, text in (("when", _CONDITION), ("lag", _LAG)) if key in used)
    helpers += ["\n" + text.format(name=name, largest=LARGEST) for text in texts]
    return f"""\
typedef struct {{ double value, wait, unread; }} {name}_progress;

/* What the formulas look back on. */
typedef struct {{
    double recent[{depth}][{width + count}];
    {name}_progress stages[{count}];
}} {name}_memory;

static double {name}_finite(double a) {{ return fabs(a) < {LARGEST} ? a : NAN; }}
{"".join(helpers)}
/* An `elapsed` of 0 starts a run. */
static void {name}_derive({name}_memory *memory, const double *readings, long elapsed)
{{
    double (*x)[{width + count}] = memory->recent, *now = x[0];
    long lag, i;

    for (lag = {depth - 1}; lag > 0; --lag)
        for (i = 0; i != {width + count}; ++i)
            x[lag][i] = 0 < elapsed && elapsed <= lag ? x[lag - elapsed][i] : NAN;
    for (i = 0; i != {width}; ++i) now[i] = {name}_finite(readings[i]);
{statements}}}
"""


def _stage(stage: Stage, at: int, name: str, used: set[str]) -> str:
    value = f"{name}_finite({_written(stage.expression, name, used)})"
    if stage.span == 1:
        return value
    kind, numbers = "when", (stage.settle, stage.first_wait)
    if stage.span:
        kind, numbers = "lag", (stage.span, stage.warm_up * (stage.span - 1.0))
    used.add(kind)
    listed = ", ".join(repr(float(number)) for number in numbers)
    return f"{name}_{kind}(memory->stages + {at}, {value}, elapsed, {listed})"


def _written(node: Expression, name: str, used: set[str]) -> str:
    operator, operands = node.operator, node.operands
    if operator == "constant":
        return f"({node.value!r})" if node.value < 0 else repr(node.value)
    if operator == "signal":
        return f"x[{node.lag}][{node.index}]"
    if operator == "pow" and operands[1] == constant(2):
        operator, operands = "square", operands[:1]
    parts = [_written(operand, name, used) for operand in operands]
    if operator in _INFIX:
        return f"({parts[0]} {_INFIX[operator]} {parts[1]})"
    used.add(operator)
    return f"{_LIBRARY.get(operator, f'{name}_{operator}')}({', '.join(parts)})"
