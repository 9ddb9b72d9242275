"""Sparse linear regressions over a window of the latest values, in which each gap is imputed.

An imputed value has a variance, which adds to that of any regression that reads it.
"""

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
# A term adds its imputation variance, in squared scales, if its cell is the mere mean.
TERM = np.dtype([("cell", "i4"), ("imputation_variance", "f4"), ("slope", "f8")])

# An imputed value errs the same way row after row, so averaging does not remove its error. Its
# variance is counted once for each row of the gap, up to this many times.
_MOST_REPEATS = 10.0

CHANNEL = np.dtype(
    [
        ("mean", "f8"),
        ("variance", "f8"),
        ("autocorrelation", "f8"),  # the lag-one correlation
        ("wander", "f8", (len(SPANS),)),  # the uncertainty of each running mean, given one row
    ]
)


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
        variance += term.imputation_variance * uncertainty[np.uint32(term.cell)]
    return expected, 1.0 / variance


@strict.inlined
def mean_of(equation: Record, terms: Records, values: Floats) -> float:
    """intercept + sum of slope * cell, for a window with no imputed cell."""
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
def forgetting_factor(span: int, elapsed: int) -> float:
    """The share of a running mean that outlasts `elapsed` periods, of which 0 start a run."""
    kept = 1.0 - 1.0 / span
    return kept if elapsed == 1 else kept**elapsed if elapsed else 0.0


def fresh_window(channels: int) -> Window:
    return Window(np.zeros(channels * CELLS), np.ones(channels * CELLS), np.zeros(channels))


@strict.subkernel
def shift_window(channels: Records, window: Window, inputs: Floats, elapsed: int) -> None:
    """Move the window on to a new row. An `elapsed` of 0 starts a run."""
    values, uncertainty, absence = window
    for channel in range(len(channels)):
        now, reading = channel * CELLS, inputs[channel]
        if elapsed == 1 and not np.isnan(reading):
            for lag in range(LAGS - 1, 0, -1):
                values[now + lag] = values[now + lag - 1]
                uncertainty[now + lag] = uncertainty[now + lag - 1]
        else:
            _impute(channels, window, channel, reading, elapsed)
        if not np.isnan(reading):
            values[now], uncertainty[now], absence[channel] = reading, 0.0, 0.0
    smooth(channels, values, uncertainty, elapsed)


@strict.inlined
def impute_expected(
    channels: Records, window: Window, channel: int, expected: float, variance: float, share: float
) -> None:
    """Put what a relation expects in the place of a missing value, if that is the surer one."""
    repeats = max(1.0 / share, min(window.absence[channel], _MOST_REPEATS))
    variance_share = repeats * variance / channels[channel].variance
    if variance_share < window.uncertainty[channel * CELLS]:
        window.values[channel * CELLS] = expected
        window.uncertainty[channel * CELLS] = variance_share


@strict.subkernel
def _impute(channels: Records, window: Window, channel: int, reading: float, elapsed: int) -> None:
    """A value that was not read is the AR(1) forecast from the new reading, or else the last."""
    values, uncertainty, absence = window
    mean, autocorrelation, now = (
        channels[channel].mean,
        channels[channel].autocorrelation,
        channel * CELLS,
    )
    latest = values[now]
    certainty = 1.0 - uncertainty[now] / min(max(absence[channel], 1.0), _MOST_REPEATS)
    absence[channel] = absence[channel] + 1.0 if elapsed else _MOST_REPEATS
    for lag in range(LAGS - 1, -1, -1):
        if 0 < elapsed <= lag:
            values[now + lag] = values[now + lag - elapsed]
            uncertainty[now + lag] = uncertainty[now + lag - elapsed]
        elif not np.isnan(reading):
            kept = autocorrelation**lag
            values[now + lag], uncertainty[now + lag] = mean + kept * (reading - mean), 1 - kept**2
        else:
            kept = autocorrelation ** (elapsed - lag) if elapsed else 0.0
            values[now + lag] = mean + kept * (latest - mean)
            repeats = min(absence[channel], _MOST_REPEATS)
            uncertainty[now + lag] = repeats * (1.0 - kept * kept * certainty)


@strict.subkernel
def smooth(channels: Records, values: Floats, uncertainty: Floats, elapsed: int) -> None:
    """Update the running means. In a gap, or before a run, the course is not known."""
    for at, span in enumerate(SPANS):
        kept = forgetting_factor(span, elapsed)
        for channel in range(len(channels)):
            now, mean = channel * CELLS, channel * CELLS + LAGS + at
            value, variance_share = values[now], uncertainty[now]
            if elapsed == 1 and uncertainty[now + 1] < 1.0:
                before = values[now + 1]
                earlier = values[now + 2] if uncertainty[now + 2] < 1.0 else before
                value = median(value, before, earlier)
            if elapsed != 1:
                variance_share += (1.0 - kept) * channels[channel].wander[at]
            values[mean] = value + kept * (values[mean] - value)
            uncertainty[mean] = min(
                kept * kept * uncertainty[mean] + (1.0 - kept) * variance_share, _MOST_REPEATS
            )
