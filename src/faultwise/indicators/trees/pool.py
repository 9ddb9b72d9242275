"""The indicators on offer to a tree, with their values binned so that a node only counts."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.indicators.expressions.expression import (
    Expression,
    constant,
    rounded,
    rounded_within,
    weighted_sum,
)
from faultwise.indicators.relations.healthy import spread_out
from faultwise.indicators.trees.baselines import hidden_baseline, next_baseline
from faultwise.indicators.trees.indicator import Indicator, Question, calibrated
from faultwise.indicators.trees.training import Training

# An indicator is binned by its sign and by its multiple of its limit.
_DECADES = [round(step * 10**n, 1) for n in range(4) for step in (1.2, 1.5, 2, 3, 5, 7, 10)]
_MULTIPLES = np.array([*np.arange(1, 11) / 10, *_DECADES, 2e4, 5e4, 1e5, 1e6])
_SIDE = len(_MULTIPLES) + 1
BINS = 2 * _SIDE
AT_LIMIT = _MULTIPLES.tolist().index(1)
DIRECTIONS = (0, 1, -1)
_WINDOWS = (1, 4, 16, 64)
_SLOWEST = 30.0
_FEWEST_BLOCKS = 6


class Entry(NamedTuple):
    indicator: Indicator
    bins: Ints
    edges: Floats
    """Of a plain reading's bins."""
    price: float
    """How much less readable or trustworthy it is than a relation on one row."""
    rows_a_sample: float
    """How many successive rows tell as much as one independent row."""
    rows_a_baseline: float
    """The same, going by how far healthy episodes lie apart."""
    usual: float
    """The multiple of its limit up to which a new healthy run may hold it throughout."""


class Choice(NamedTuple):
    """A question, as its place in the array that `Pool.firing` gives."""

    entry: int
    direction: int
    level: int


@dataclass
class Pool:
    training: Training
    entries: list[Entry] = field(default_factory=list)

    def add_indicator(self, expression: Expression, price: float, means: bool = True) -> None:
        """With its running means, where rows follow in time and noise hides small faults."""
        series = self.training.series
        values = expression.evaluate(series)
        last, hidden = np.inf, hidden_baseline(expression, values, self.training)
        for window in _WINDOWS if self.training.dynamic and means else (1,):
            indicator = calibrated(expression, self.training.healthy, window, hidden)
            if indicator is None or indicator.limit is None:
                return
            limits = indicator.limit.evaluate(series)
            if not (typical := float(np.nanmean(limits))) < 0.85 * last:
                continue
            last = typical
            multiples = np.nan_to_num(series.running_mean(values, window) / limits)
            steps = _MULTIPLES.searchsorted(np.abs(multiples))
            bins = np.where(multiples < 0, _SIDE - 1 - steps, _SIDE + steps)
            rows, blocks = self._healthy_blocks
            usual = next_baseline(np.clip(multiples[rows], -1, 1), blocks, expression)
            usual = min(max(usual, hidden / typical), 1) * self.training.dynamic
            self._add(indicator, bins, _MULTIPLES, price + 0.01 * np.log2(window), usual)

    def add_reading(self, expression: Expression, price: float) -> None:
        """Binned by quantiles, with each edge a short number between two readings."""
        values = expression.evaluate(self.training.series)
        known = np.sort(values[spread_out(np.flatnonzero(np.isfinite(values)), 5000)])
        distinct = np.unique(known)
        if len(distinct) < 2:
            return
        places = (
            distinct[:-1]
            if len(distinct) < BINS
            else known[np.arange(1, BINS) * len(known) // BINS]
        )
        below = np.unique(np.minimum(distinct.searchsorted(places), len(distinct) - 2))
        gaps = zip(distinct[below].tolist(), distinct[below + 1].tolist(), strict=True)
        edges = np.array([rounded_within((low + high) / 2, (high - low) / 4) for low, high in gaps])
        # A gap answers no, as the lowest reading does.
        bins = edges.searchsorted(np.where(np.isnan(values), -np.inf, values))
        self._add(Indicator(expression), bins, edges, price, 0.0)

    def _add(
        self, indicator: Indicator, bins: Ints, edges: Floats, price: float, usual: float
    ) -> None:
        healthy = self.training.healthy
        memory = max(0.0, healthy.memory(indicator.values(healthy))) if self.training.dynamic else 0
        rows_a_sample = min(_SLOWEST, (1 + memory) / (1.001 - memory))
        rows = rows_a_sample, self._design_effect(bins)
        self.entries.append(Entry(indicator, bins.astype(np.uint8), edges, price, *rows, usual))

    def _design_effect(self, bins: Ints) -> float:
        """How much more the sums of healthy blocks vary than those of independent rows would."""
        rows, blocks = self._healthy_blocks
        deviations = bins[rows] - bins[rows].mean()
        sums = np.bincount(blocks, deviations)
        return float(sums @ sums / max(deviations @ deviations, 1))

    @cached_property
    def _healthy_blocks(self) -> tuple[Ints, Ints]:
        """The healthy rows, and for each its episode or, where those are few, its part of one."""
        rows = np.flatnonzero(self.training.labels == self.training.nominal)
        parts = np.arange(len(rows)) * _FEWEST_BLOCKS // len(rows)
        few = self.training.count_episodes(rows) < _FEWEST_BLOCKS / 2
        return rows, self.training.episodes[rows] + parts * few

    def firing(self, rows: Ints, groups: Ints, count: int, first: int = 0) -> Floats:
        """How many rows say yes, by entry from `first` on, direction, level and group."""
        entries = self.entries[first:]
        fired = np.zeros((len(entries), len(DIRECTIONS), _SIDE - 1, count), np.float32)
        offsets = groups * BINS
        for place, entry in zip(fired, entries, strict=True):
            histogram = np.bincount(offsets + entry.bins[rows], minlength=count * BINS)
            histogram = histogram.reshape(count, BINS).T
            above = histogram[::-1].cumsum(axis=0)[-2::-1]
            if entry.indicator.limit is None:
                place.reshape(-1, count)[: len(above)] = above
            else:
                place[1], place[2] = above[_SIDE:], histogram.cumsum(axis=0)[_SIDE - 2 :: -1]
                place[0] = place[1] + place[2]
        return fired

    def unusual(self, first: int) -> Bools:
        """Which questions no healthy run's baseline would trip, laid out as by `firing`."""
        usual = np.array([entry.usual for entry in self.entries[first:]])
        return np.tile(usual[:, None] <= _MULTIPLES, len(DIRECTIONS))

    def question(self, choice: Choice) -> Question:
        indicator, _, edges, *_ = self.entries[choice.entry]
        if indicator.limit is None:
            edge = edges[choice.direction * (_SIDE - 1) + choice.level]
            return Question(indicator, 1, constant(edge))
        bound = _times(float(edges[choice.level]), indicator.limit)
        return Question(indicator, DIRECTIONS[choice.direction], bound)


def _times(multiple: float, limit: Expression) -> Expression:
    if multiple == 1:
        return limit
    if limit.operands:
        return weighted_sum((rounded(multiple, 2), limit))
    return constant(rounded(multiple * limit.value, 4))
