"""Healthy rows made ready for a search: bounded, free of spikes, and with some runs held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultwise.arrays import Bools, Ints
from faultwise.indicators.expressions.series import Series
from faultwise.sampling import blocked_folds, without_spikes

FEWEST_WINDOWS = 10
_WINDOW = 4


@dataclass(frozen=True)
class Healthy:
    series: Series
    held_out: Bools
    varying: list[int]
    """The signals that are neither constant nor mostly missing."""
    slow: list[int]
    """Those of them whose past may be used."""

    @classmethod
    def of(cls, series: Series, dynamic: bool) -> "Healthy":
        kept = bounded(len(series), most=12_000, stretch=100)
        held_out = _held_out(series.ages)[kept]
        series = series.only(kept)
        varying = []
        for index, column in enumerate(series.columns):
            column[np.isinf(column)] = np.nan
            column[:] = without_spikes(column[:, None])[:, 0]
            known = np.sort(column[np.isfinite(column)])
            tail = max(1, len(known) // 100)
            if len(known) >= 3 * FEWEST_WINDOWS and known[-1 - tail] > known[tail]:
                varying.append(index)
        slow = [index for index in series.slow_signals if index in varying] if dynamic else []
        return cls(series, held_out, varying, slow)

    @cached_property
    def width(self) -> int:
        """How many rows to average. Slow signals lose only noise by it."""
        long_enough = (self.series.ages >= _WINDOW).sum() >= 150 * _WINDOW
        return _WINDOW if self.slow and long_enough else 1

    def windows(
        self, signals: Sequence[int], reach: int, among: Bools, most: int, width: int | None = None
    ) -> Ints:
        """Windows, one in each column, where the signals are known from `reach` rows before."""
        width = width or self.width
        gaps = np.cumsum(np.isnan(self.series.columns[list(signals)]).any(axis=0))
        span = reach + width
        ends = np.flatnonzero(among & (self.series.ages >= span - 1))
        ends = ends[gaps[ends] == np.concatenate([[0], gaps])[ends + 1 - span]]
        if width > 1 and len(ends) < min(most, 100):
            return self.windows(signals, reach, among, most, 1)
        return spread_out(ends, most) - np.arange(width)[:, None]


def bounded(rows: int, most: int, stretch: int) -> Bools:
    """Which rows to keep, in unbroken stretches, so that there are no more than `most`."""
    stretches = np.arange(rows) // stretch
    return np.isin(stretches, spread_out(np.arange(-(-rows // stretch)), most // stretch))


def spread_out(rows: Ints, most: int) -> Ints:
    """At most so many of the rows, from all over, in no step with a plant's cycles."""
    if len(rows) <= most:
        return rows
    jitter = np.arange(most) * 0.618033988749895 % 1
    edges = np.arange(most + 1) * len(rows) // most
    return rows[edges[:-1] + (jitter * np.diff(edges)).astype(np.intp)]


def _held_out(ages: Ints) -> Bools:
    """One of three folds: whole runs, or a block of time where runs are few or uneven."""
    return blocked_folds(np.zeros(len(ages), np.int64), np.cumsum(ages == 0), 3) == 1
