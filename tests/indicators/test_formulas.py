import ctypes
import random

import numpy as np
import pytest

from faultwise.errors import FaultwiseError
from faultwise.indicators import Series
from faultwise.indicators.expressions import expression as op
from faultwise.indicators.expressions.c_source import c_stages
from faultwise.indicators.expressions.formulas import FormulaWriter, read_formulas
from faultwise.logs import Layout, Signal
from tests.filtering.compiled_c import built, needs_cc

LAYOUT = Layout(
    (Signal("in"), Signal("a `b` [l/s]"), Signal("pi"), Signal("mode", ("off", 'o"n\\', "é*/")))
)
BINARY, UNARY = [*op.BINARY, *op.WRITTEN_BINARY], [*op.UNARY, *op.WRITTEN_UNARY]


def drawn(rng, depth):
    if not depth or rng.random() < 0.1:
        number = op.constant(rng.choice([-2.5, -1, 0, 1, 2, 1e-7]))
        return op.signal(rng.randrange(4), rng.randrange(3)) if rng.random() < 0.7 else number
    name = rng.choice(BINARY * 2 + UNARY)
    return op.apply(name, *(drawn(rng, depth - 1) for _ in range(1 + (name in BINARY))))


def rows(count):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(1, 1, (count, 3)), rng.integers(3, size=count)])
    values[rng.random(values.shape) < 0.03] = np.nan
    return values


def rewritten(expressions):
    writer = FormulaWriter(LAYOUT.signals)
    texts = [("it", writer.text(expression, "part")) for expression in expressions]
    return read_formulas(writer.named, texts, LAYOUT)


def test_any_expression_is_written_as_text_that_means_the_same():
    rng, values = random.Random(0), rows(60)
    expressions = [drawn(rng, 1 + at % 5) for at in range(300)]
    expressions.append(op.weighted_sum(*((at - 99.5, op.signal(at % 3)) for at in range(300))))
    found, _ = rewritten(expressions).of(values, np.minimum(np.arange(60), 1))
    series = Series.of(values, np.array([0]))
    for expression, own in zip(expressions, found.T, strict=True):
        parts = np.array([node.evaluate(series) for node in expression.postfix()])
        # An infinite part is missing once it has a name.
        is_finite = ~(np.abs(parts) >= 1e30).any(axis=0)
        np.testing.assert_allclose(own[is_finite], parts[-1, is_finite], 1e-9, 1e-12)


def test_smooth_starts_at_once_and_when_waits():
    texts = ["smooth(x, 2)", "mean(x, 2)", "when(x > 0)", "when(x > 0, 1)", "when(x > 0, 1, 0)"]
    derivation = read_formulas([], [(text, text) for text in texts], Layout(()))
    values, nan = np.array([[4.0], [8], [0], [1], [1]]), np.nan
    expected = [
        [4, 6, 3, 2, 1.5],
        [nan, nan, nan, 2, 1.5],
        [1, 1, nan, 1, 1],
        [nan, 1, nan, nan, 1],
        [1, 1, nan, nan, 1],
    ]
    np.testing.assert_equal(derivation.of(values, np.array([0, 1, 1, 1, 1]))[0].T, expected)


@needs_cc
def test_the_stages_in_c_equal_those_in_python(tmp_path):
    rng, values = random.Random(1), rows(200)
    expressions = [drawn(rng, 1 + at % 3) for at in range(150)]
    for name in ("mean", "smooth", "when") * 10:
        expressions.append(op.apply(name, drawn(rng, 2), op.constant(rng.choice([1, 2.5, 6]))))
    derivation = rewritten(expressions)
    entry = "double *go(const double *r, long e) { static m_memory m; m_derive(&m, r, e); "
    source = f"#include <math.h>\n{c_stages(derivation, 'm')}{entry}return m.recent[0]; }}\n"
    go = built(source, tmp_path).go
    go.restype = ctypes.POINTER(ctypes.c_double)
    elapsed = np.array([0, *rng.choices([0, 1, 2, 9], [1, 30, 3, 1], k=199)])
    for row, steps, expected in zip(
        values, elapsed, derivation.of(values, elapsed)[0], strict=True
    ):
        found = go(row.ctypes, ctypes.c_long(steps))
        np.testing.assert_allclose([found[at] for at in derivation.sources], expected, 1e-9, 1e-12)


@pytest.mark.parametrize(
    ("named", "text", "message"),
    [
        ([("a", "a + 1")], "a", "formula 'a': it uses the formula 'a', which must come before"),
        ([("a", "b"), ("b", "x")], "a + b", "it uses the formula 'b'"),
        ([("a", "b"), ("b", "x")], "a", "it uses the formula 'b'"),
        ([], "1 + 2", "here: it reads no column"),
        ([], "smooth(x, y)", r"write smooth\(x, rows\)"),
        ([], "when(x, y)", r"write when\(condition, rows\)"),
        ([], "__import__('os')", "there is no function"),
        ([], "residual(x)", "there is no function 'residual'"),
    ],
)
def test_a_bad_formula_is_refused_in_one_line(named, text, message):
    with pytest.raises(FaultwiseError, match=message):
        read_formulas(named, [("here", text)], Layout(()))
