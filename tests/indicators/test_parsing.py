import numpy as np
import pytest

from faultwise import FaultwiseError
from faultwise.indicators import Series
from faultwise.indicators.expressions.expression import Expression
from faultwise.indicators.expressions.parsing import Parser, names_in
from faultwise.indicators.online import STACK_SIZE, evaluate_row, pack
from faultwise.logs import Signal

SIGNALS = [
    Signal("a"),
    Signal("b"),
    Signal("Supply air [°C]"),
    Signal("mode", ("idle", "running")),
    Signal("pump", ("on", "off")),
    Signal("return"),
]
NAN = np.nan


def value(text, *row):
    expression = Parser(SIGNALS, "here").condition(text)
    window = np.array([[*row, *[0.0] * (len(SIGNALS) - len(row))]])
    fast = evaluate_row(pack([expression]), 0, window, np.empty(STACK_SIZE))
    np.testing.assert_equal(expression.evaluate(Series.of(window))[0], fast)
    return fast


def random_text(rng, depth):
    if not depth:
        return str(rng.choice(["a", "b", "2", "0.5", "0"]))
    x, y = (random_text(rng, depth - 1) for _ in "xy")
    forms = "{} + {}|{} - {}|{} * {}|min({}, {})|max({}, {})|abs({}) - tanh({})|-{} + cos({})"
    return f"({rng.choice(forms.split('|')).format(x, y)})"


@pytest.mark.parametrize("seed", range(30))
def test_a_condition_means_what_it_would_in_python(seed):
    rng = np.random.default_rng(seed)
    marks = rng.choice(["<", "<=", ">", ">=", "!="], 3)
    x, y, z, w = (random_text(rng, 2) for _ in range(4))
    text = f"{x} {marks[0]} {y} {marks[1]} {z} {rng.choice(['and', 'or'])} not {w} {marks[2]} a"
    for a, b in rng.integers(-2, 3, (10, 2)).tolist():
        assert value(text, a, b) == eval(text, {"tanh": np.tanh, "cos": np.cos, "a": a, "b": b})


@pytest.mark.parametrize(
    ("text", "row", "expected"),
    [
        ("`supply air` > 20", (0, 0, 21), 1),
        ("mode == 'Running'", (0, 0, 0, 1), 1),
        ('mode in ("idle",)', (0, 0, 0, 1), 0),
        ("pump", (0, 0, 0, 0, 0), 1),
        ("pump == 0", (0, 0, 0, 0, 0), 0),
        ("return = 3 and a^2 > 3", (2, 0, 0, 0, 0, 3), 1),
        ("a > 1 and b > 1", (0, NAN), 0),
        ("a > 1 and b > 1", (2, NAN), NAN),
        ("a > 1 or b > 1", (2, NAN), 1),
        ("a > 1 or b > 1", (0, NAN), NAN),
    ],
)
def test_names_states_and_gaps(text, row, expected):
    np.testing.assert_equal(value(text, *row), expected)


@pytest.mark.parametrize(
    ("text", "mend"),
    [
        ("Supply air > 20", "backticks"),
        ("`Suply air [°C]` > 20", "did you mean 'Supply air"),
        ("mode > 0", "holds words"),
        ("mode == 'runing'", "did you mean 'running'"),
        ("sqr(a) > 1", "did you mean 'sqrt'"),
        ("__import__('os')", "no function"),
        ("a.real > 0", "backticks"),
        ("a > 0 # or b", "stray #"),
        ("lag(a, 500) > 0", "rows back"),
        ("a + " * 600 + "a", "letters"),
        ("-" * 500 + "a", "nested|cannot read"),
        ("diff(" * 25 + "a" + ")" * 25, "too large"),
    ],
)
def test_a_bad_expression_gets_one_line_with_its_place_and_mend(text, mend):
    with pytest.raises(FaultwiseError, match=f"^here: .*({mend})[^\n]*$"):
        Parser(SIGNALS, "here").condition(text)


def test_a_name_that_is_no_column_is_a_constant_unless_it_looks_misspelt():
    parser = Parser([Signal("pressure"), Signal("flow")], "here", may_fit=True)
    assert parser.law("pressure ~ k*flow**n + k")[1] == ["~"]
    assert parser.unknowns == ["k", "n"]
    with pytest.raises(FaultwiseError, match="did you mean 'pressure'"):
        parser.law("presure ~ flow")
    assert names_in("min(a, `b c`) > 1e3 and mode == 'x y'") == ["a", "b c", "mode"]


@pytest.mark.parametrize("seed", range(5))
def test_any_text_gives_an_expression_that_can_be_stored_or_a_clear_error(seed):
    rng, parsed = np.random.default_rng(seed), 0
    pieces = "a b mode pump ` ' \" ( ) ( ) , + - * ** / ~ = < > and or not in 1 1e999 .5 0x 1j _0"
    pieces = [*pieces.split(), "lag(", "min(", "[", "]", ":", "lambda", "\0", "\n", "é", "²", "\\"]
    for _ in range(2_000):
        text = str(rng.choice(["", " "])).join(rng.choice(pieces, rng.integers(1, 7)))
        try:
            expression = Parser(SIGNALS, "here").condition(text)
        except FaultwiseError as error:
            message = str(error)
        else:
            message, parsed = "", parsed + 1
            assert Expression.from_json(expression.to_json(), len(SIGNALS)) == expression
        assert "\n" not in message
    assert parsed > 20
