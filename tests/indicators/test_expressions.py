import json
import sys

import numpy as np
import pytest
import sympy

from faultwise import FaultwiseError
from faultwise.indicators import Expression, Relation, Series, online
from faultwise.indicators.expressions import notation
from faultwise.indicators.expressions.expression import (
    BINARY,
    FUNCTIONS,
    apply,
    constant,
    difference,
    signal,
    simplified,
)

NAMES = ("a", "b", "c")


def random_expression(random, depth=4, longest_lag=2):
    if depth == 0 or random.random() < 0.15:
        if random.random() < 0.25:
            return constant(random.choice([-1.5, 0, 1, 2, 0.25]))
        return signal(random.integers(3), random.integers(longest_lag + 1))
    name = str(random.choice([*FUNCTIONS, "add", "sub", "mul"]))
    operands = [
        random_expression(random, depth - 1, longest_lag) for _ in range(1 + (name in BINARY))
    ]
    return operands[0] ** random.choice([2, 3]) if name == "pow" else apply(name, *operands)


@pytest.fixture
def values():
    values = np.random.default_rng(0).uniform(-2, 3, (30, 3))
    values[:, 2] = values[:, 2] > 0
    return values


def test_one_row_in_a_kernel_equals_whole_runs(values):
    values[[4, 17], [0, 2]] = np.nan
    random = np.random.default_rng(1)
    expressions = [random_expression(random) for _ in range(200)]
    programs, stack = online.pack(expressions), np.empty(online.STACK_SIZE)
    found, window = np.empty((len(expressions), len(values))), None
    for row, reading in enumerate(values):
        before = np.full((2, 3), np.nan) if row in (0, 12) else window[:2]
        window = np.vstack([reading, before])
        found[:, row] = [online.evaluate_row(programs, i, window, stack) for i in range(len(found))]
    series = Series.of(values, [0, 12])
    np.testing.assert_allclose(found, [e.evaluate(series) for e in expressions], 1e-9, 1e-12)


def test_printed_text_gives_the_values_in_use(values):
    def lag(column, rows=1):
        return np.concatenate([np.full(rows, np.nan), column[:-rows]])

    scope = {name.upper(): FUNCTIONS[name] for name in ("and", "or", "xor", "not")}
    scope |= {name: getattr(np, name) for name in ("sqrt", "abs", "sign", "exp", "log")}
    scope |= {"lag": lag, "diff": lambda x: x - lag(x), **dict(zip(NAMES, values.T, strict=True))}
    random = np.random.default_rng(2)
    for expression in [difference(0) ** 2, *(random_expression(random) for _ in range(300))]:
        wanted = expression.evaluate(Series.of(values))
        if np.isfinite(wanted).any():
            with np.errstate(all="ignore"):
                found = eval(notation.text(expression, NAMES), scope)
            np.testing.assert_allclose(found, wanted, 1e-9, 1e-12)


def test_simplifying_keeps_the_values(values):
    random, series = np.random.default_rng(3), Series.of(values)
    for _ in range(300):
        expression = random_expression(random)
        wanted, found = (
            expression.evaluate(series),
            simplified(expression).evaluate(series),
        )
        known = np.abs(wanted) < 1e6
        np.testing.assert_allclose(found[known], wanted[known], 1e-4, 1e-5)


def test_idle_parts_are_not_printed():
    a, b = signal(0), signal(1)
    bred = (a - a) + abs(abs(b)) * constant(1) + constant(2) + b * b - constant(0.5)
    assert notation.text(simplified(bred), NAMES) == "abs(b) + b**2 + 1.5"


def test_sympy_gives_the_same_values(values):
    a, b, c = map(signal, range(3))
    expression = apply("xor", c, constant(1)) + apply("sign", a) * apply("sqrt", abs(b)) / b**2
    exported = notation.to_sympy(expression, NAMES)
    found = [
        float(exported.subs(dict(zip(sympy.symbols(NAMES), row, strict=True))))
        for row in values[:6]
    ]
    np.testing.assert_allclose(found, expression.evaluate(Series.of(values[:6])))


def test_a_column_name_stays_a_name():
    names = ("flow (m3/h)", "__import__('os')", "exp")
    expression = signal(0) * signal(1, 2) - signal(2)
    assert notation.text(expression, names) == "`flow (m3/h)`*lag(`__import__('os')`, 2) - `exp`"
    assert {str(s) for s in notation.to_sympy(expression, names).free_symbols} == set(names)


def test_a_name_stays_on_its_line_and_keeps_its_letters():
    names = ("Inlet\n\x1b[2J", "\N{MICRO SIGN}m")
    assert notation.text(signal(0) - signal(1), names) == "`Inlet\\n\\x1b[2J` - `\N{MICRO SIGN}m`"


def test_no_difference_or_mean_crosses_runs():
    series = Series.of(np.arange(13.0)[:, None], [0, 5])
    assert np.isfinite(difference(0).evaluate(series)).sum() == 11
    naive = [
        series.columns[0, max(row - 3, 5 * (row >= 5)) : row + 1].sum() / 4 for row in range(13)
    ]
    np.testing.assert_allclose(series.running_mean(series.columns[0], 4), naive)


def test_a_relation_survives_json():
    relation = Relation(difference(0), constant(0.1) * signal(1, 1) ** 1.8, 0.01, 40.0)
    assert Relation.from_json(json.loads(json.dumps(relation.to_json())), 2) == relation


@pytest.mark.parametrize(
    "stored",
    [
        ["signal", 3, 0],
        ["signal", -1, 0],
        ["signal", 0, 10**6],
        ["add", 1.0],
        ["system", 1.0],
        "a + b",
        None,
        float("nan"),
        10**400,
        json.loads('["abs",' * 100 + "1" + "]" * 100),
    ],
    ids=range(10),
)
def test_a_damaged_expression_is_refused(stored):
    with pytest.raises(FaultwiseError, match=r"damaged.*fit the model again"):
        Expression.from_json(stored, 3)


def test_without_sympy_the_export_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sympy", None)
    with pytest.raises(FaultwiseError, match=r"pip install 'faultwise\[sympy\]'"):
        notation.to_sympy(constant(1.0), NAMES)
