"""Sparse linear regressions over a window of the latest values, some of which may be guesses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Record, Records
from faultwise.compiled import strict

LAGS = 3
SPANS = (6, 30)
CELLS = LAGS + len(SPANS)
"""Cell `channel * CELLS + lag` of a window is a channel's value `lag` rows ago. After the lags come
its running means over each span of rows, through which a signal with inertia follows its causes."""

EQUATION = np.dtype(
    [("channel", "i8"), ("first", "i4"), ("last", "i4"), ("intercept", "f8"), ("scale", "f8")]
)
# The exposure is the variance that a term adds, in squared scales, if its cell is a blind guess.
TERM = np.dtype([("cell", "i4"), ("exposure", "f4"), ("slope", "f8")])


class Regressions(NamedTuple):
    """channel = intercept + sum of slope * cell over terms[first:last] + scale * noise."""

    equations: Records
    terms: Records


class Window(NamedTuple):
    values: Floats
    uncertainty: Floats
    """0 for a cell that was read, 1 for a blind guess, and more for one that has long been so."""
    absence: Floats
    """For how many rows each channel has not been read."""


def joined(parts: Sequence[Regressions]) -> Regressions:
    equations = [part.equations.copy() for part in parts]
    start = 0
    for block, part in zip(equations, parts, strict=True):
        block["first"] += start
        block["last"] += start
        start += len(part.terms)
    return Regressions(
        np.concatenate([np.empty(0, EQUATION), *equations], dtype=EQUATION),
        np.concatenate([np.empty(0, TERM), *(part.terms for part in parts)], dtype=TERM),
    )


def as_matrix(regressions: Regressions, cells: int) -> Floats:
    """Equations x cells, which times a window gives each channel less its terms."""
    matrix = np.zeros((len(regressions.equations), cells))
    for row, equation in zip(matrix, regressions.equations, strict=True):
        terms = regressions.terms[equation["first"] : equation["last"]]
        row[terms["cell"]] = -terms["slope"]
        row[equation["channel"] * CELLS] = 1.0
    return matrix


@strict.inlined
def expect(
    equations: Records, terms: Records, which: int, values: Floats, uncertainty: Floats
) -> tuple[float, float]:
    """What an equation expects, and the share of its error that is not due to guessed cells."""
    equation = equations[which]
    expected, variance = equation.intercept, 1.0
    for position in range(equation.first, equation.last):
        term = terms[np.uint32(position)]
        expected += term.slope * values[np.uint32(term.cell)]
        variance += term.exposure * uncertainty[np.uint32(term.cell)]
    return expected, 1.0 / variance


@strict.inlined
def mean_of(equation: Record, terms: Records, values: Floats) -> float:
    """The first of those, for a window with no guessed cell."""
    expected = equation.intercept
    for position in range(equation.first, equation.last):
        expected += (
            terms[np.uint32(position)].slope * values[np.uint32(terms[np.uint32(position)].cell)]
        )
    return float(expected)


@strict.inlined
def median(first: float, second: float, third: float) -> float:
    """Running means take in the median of three values, so that a spike leaves no trail."""
    return max(min(first, second), min(max(first, second), third))


@strict.inlined
def mean_kept(span: int, elapsed: int) -> float:
    """The share of a running mean that outlasts `elapsed` periods, of which 0 start a run."""
    kept = 1.0 - 1.0 / span
    return kept if elapsed == 1 else kept**elapsed if elapsed else 0.0
