"""Signals over time, read so that no lag reaches into another run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultwise.arrays import Bools, Floats, Ints

_SLOW = 0.5  # the autocorrelation from which a signal counts as slow


@dataclass(frozen=True)
class Series:
    """Readings by signal and row, with each row's position in its run."""

    columns: Floats
    ages: Ints

    @classmethod
    def of(cls, values: Floats, starts: Sequence[int] | Ints = (0,)) -> "Series":
        """From rows x signals, and the first row of each run."""
        first = np.zeros(len(values) + 1, bool)
        first[np.asarray(starts, np.intp)] = True
        return cls(np.ascontiguousarray(values.T, np.float64), _ages(first[:-1]))

    def __len__(self) -> int:
        return len(self.ages)

    @property
    def runs(self) -> Ints:
        """Each row's run, counted from 1."""
        return np.cumsum(self.ages == 0)

    def read(self, signal: int, lag: int, rows: Ints | None = None) -> Floats:
        """A signal `lag` rows earlier, and NaN where its run had not begun."""
        column = self.columns[signal]
        if not lag:
            return column if rows is None else column[rows]
        if rows is None:
            return np.where(self.ages < lag, np.nan, np.roll(column, lag))
        return np.where(self.ages[rows] < lag, np.nan, column.take(rows - lag, mode="clip"))

    def only(self, kept: Bools) -> "Series":
        """The kept rows, where each unbroken stretch is a run."""
        rows = np.flatnonzero(kept)
        first = (np.diff(rows, prepend=-2) > 1) | (self.ages[rows] == 0)
        return Series(self.columns.take(rows, axis=1), _ages(first))

    def running_mean(self, values: Floats, window: int) -> Floats:
        """The mean of the last `window` rows. Gaps and rows before the run count as zero.

        It is missing where all of those rows are.
        """
        if window == 1:
            return values
        # Doubling, unlike a cumulative sum, lets no huge reading spoil the rows long after it.
        gaps = np.isnan(values)
        total, span = np.where(gaps, 0.0, values), 1
        with np.errstate(invalid="ignore", over="ignore"):
            while span < window:
                before_run = self.ages[span:] < span
                total[span:] += np.where(before_run, 0.0, total[:-span])
                gaps[span:] &= before_run | gaps[:-span]
                span *= 2
        total[gaps] = np.nan
        return total / span

    def autocorrelation(self, values: Floats) -> float:
        """At a lag of one row, within runs."""
        pairs = np.stack([values[1:], values[:-1]])
        pairs = pairs.compress((self.ages[1:] > 0) & np.isfinite(pairs).all(axis=0), axis=1)
        if pairs.shape[1] < 30:
            return 0.0
        now, before = pairs - pairs.mean(axis=1, keepdims=True)
        spread = np.linalg.norm(now) * np.linalg.norm(before)
        return float(now @ before / spread) if spread > 0 else 0.0

    @cached_property
    def slow_signals(self) -> list[int]:
        """The autocorrelated signals. With none, rows are independent samples."""
        return [at for at, row in enumerate(self.columns) if self.autocorrelation(row) > _SLOW]


def _ages(first: Bools) -> Ints:
    rows = np.arange(len(first))
    return rows - np.maximum.accumulate(np.where(first, rows, 0))
