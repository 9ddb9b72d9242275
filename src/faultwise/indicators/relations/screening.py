"""Healthy rows made ready for a search, and a screen for the few signals that bear on a target."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.relations.fitting import penalty
from faultwise.indicators.relations.subsets import (
    Columns,
    Subset,
    SubsetSearch,
    is_spurious,
    standardised,
)
from faultwise.sampling import blocked_folds, in_stretches, spread_out, without_spikes

FEWEST_WINDOWS = 10
_WINDOW_ROWS = 4
_SCREENED_WINDOWS = 400
MOST_REGRESSORS = 6
_ALL_PAIRS_UP_TO = 56  # signals; beyond, a target tries products of its closest signals only
_SHORTLIST = 10
_LEAST_PENALTY = 0.07  # low, since a law may show only in several weak products together


@dataclass(frozen=True)
class HealthyRows:
    """A bounded sample of healthy rows, without spikes, and with one of three folds held out."""

    series: Series
    held_out: Bools
    varying: list[int]
    """The signals that are neither constant nor mostly missing."""
    slow: list[int]
    """Those of them whose past may be used."""

    @classmethod
    def of(cls, series: Series, dynamic: bool) -> "HealthyRows":
        kept = in_stretches(len(series), most=12_000, stretch=100)
        held_out = blocked_folds(np.zeros(len(series), np.int64), series.runs, 3)[kept] == 1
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
        """How many rows to average. Averaging slow signals removes noise and little else."""
        long_enough = (self.series.ages >= _WINDOW_ROWS).sum() >= 150 * _WINDOW_ROWS
        return _WINDOW_ROWS if self.slow and long_enough else 1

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


class Screened(NamedTuple):
    """What a quadratic and a linear fit leave of a target's variance, and what each reads."""

    left: float
    target: int
    regressors: Subset
    linear_left: float
    linear_regressors: Subset


class _Products(NamedTuple):
    columns: Columns
    reads: Ints
    """The two signals of each column, which are the same for a linear one."""
    weights: Floats


class Screener:
    """With `lag` 0 a target is a signal. With 1 it is its change, explained by the row before."""

    def __init__(self, healthy: HealthyRows, lag: int) -> None:
        self._lag = lag
        self._signals = np.array(healthy.varying)
        columns = healthy.series.columns[self._signals]
        self.rows = _fullest_windows(healthy, columns, lag)
        filled = _filled(columns, carry=bool(healthy.slow))
        self._readings = filled.take(self.rows - lag, axis=1)
        now = filled.take(self.rows, axis=1)
        self._targets = (now - self._readings if lag else now).mean(axis=1)
        self._linear = Columns(self._readings.mean(axis=1))
        self._penalty = penalty(max(1, self.rows.shape[1]), _LEAST_PENALTY)
        self._shared: dict[bool, _Products] = {}

    def screen(self, target: int, barred: Collection[int]) -> Screened:
        position = int(np.searchsorted(self._signals, target))
        allowed = self._allowed(barred)
        penalties = np.where(allowed, self._penalty, np.inf)
        search = SubsetSearch(self._linear, self._targets[position], penalties)
        linear, linear_left = search.greedy(MOST_REGRESSORS)
        search, reads = self._search(position, allowed, linear, centred=True)
        chosen, left = search.greedy(2 * MOST_REGRESSORS)
        regressors = self._named(reads[list(chosen)].ravel())
        short = len(regressors) <= MOST_REGRESSORS
        if is_spurious(search.errors(chosen), standardised(search.target), short):
            left = 1.0
        return Screened(left, target, regressors, linear_left, self._named(np.array(linear, int)))

    def regressors(self, screened: Screened, barred: Collection[int]) -> list[int]:
        """The signals for a full search: those of the screen and of the best sum of raw products.

        Centred products show reliably that signals interact, but raw ones show the shortest law.
        """
        position = int(np.searchsorted(self._signals, screened.target))
        linear = tuple(np.searchsorted(self._signals, screened.regressors).tolist())
        search, reads = self._search(position, self._allowed(barred), linear, centred=False)
        search.penalties *= 3
        shortest = search.best(4, 3)
        raw = self._named(reads[list(shortest)].ravel())
        close = search.cost(shortest) - search.penalties[list(shortest)].sum() < np.log(
            4 * screened.left
        )
        ranked = (*raw, *screened.regressors) if close else (*screened.regressors, *raw)
        return sorted(list(dict.fromkeys(ranked))[:MOST_REGRESSORS])

    def _allowed(self, barred: Collection[int]) -> Bools:
        return ~np.isin(self._signals, list(barred))

    def _named(self, positions: Ints) -> Subset:
        return tuple(dict.fromkeys(self._signals[positions].tolist()))

    def _search(
        self, position: int, allowed: Bools, known: Subset, centred: bool
    ) -> tuple[SubsetSearch, Ints]:
        target = self._targets[position]
        if len(self._signals) > _ALL_PAIRS_UP_TO:
            closeness = np.abs(self._linear.values @ standardised(target)) * allowed
            closeness[list(known)] = 2
            products = self._products(np.argsort(-closeness)[:_SHORTLIST], centred)
        else:
            if centred not in self._shared:
                self._shared[centred] = self._products(np.arange(len(self._signals)), centred)
            products = self._shared[centred]
        penalties = np.where(allowed[products.reads].all(axis=1), products.weights, np.inf)
        return SubsetSearch(products.columns, target, self._penalty * penalties), products.reads

    def _products(self, positions: Ints, centred: bool) -> _Products:
        readings = self._readings[positions]
        if centred:
            readings = readings - readings.mean(axis=(1, 2), keepdims=True)
        pairs = [np.einsum("wm,swm->sm", row, readings[i:]) for i, row in enumerate(readings)]
        cubes = np.einsum("swm,swm,swm->sm", readings, readings, readings)
        alone = np.column_stack([positions, positions])
        reads = np.vstack([alone, alone, positions[np.column_stack(np.triu_indices(len(alone)))]])
        weights = np.where(np.arange(len(reads)) < len(alone), 1.0, 1.3)
        return _Products(Columns(np.vstack([readings.sum(axis=1), cubes, *pairs])), reads, weights)


def _fullest_windows(healthy: HealthyRows, columns: Floats, lag: int) -> Ints:
    """Windows to fit on, with the fewest gaps that still leave enough of them."""
    span = lag + healthy.width
    ends = np.flatnonzero(~healthy.held_out & (healthy.series.ages >= span - 1))
    if len(ends) > _SCREENED_WINDOWS:
        gaps = np.isnan(columns).sum(axis=0)[ends - np.arange(span)[:, None]].sum(axis=0)
        ends = ends[gaps <= np.partition(gaps, _SCREENED_WINDOWS // 2)[_SCREENED_WINDOWS // 2]]
    return spread_out(ends, _SCREENED_WINDOWS) - np.arange(healthy.width)[:, None]


def _filled(columns: Floats, carry: bool) -> Floats:
    """Gaps closed by a line between their neighbours, or else by the mean."""
    for column in columns:
        gaps = np.isnan(column)
        if gaps.any():
            known = np.flatnonzero(~gaps)
            between = np.interp(np.flatnonzero(gaps), known, column[known])
            column[gaps] = between if carry else column[known].mean()
    return columns
