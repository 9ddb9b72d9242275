"""A pool of candidate indicators, and the choice of a node's question among them.

Their values are binned once, so that a node only counts.
"""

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
from faultwise.indicators.trees import dt4x
from faultwise.indicators.trees.thresholds import calibrated, hidden_baseline, next_baseline
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import Indicator, Question
from faultwise.sampling import spread_out

# An indicator is binned by its sign and by its multiple of its threshold.
_DECADES = [round(step * 10**n, 1) for n in range(4) for step in (1.2, 1.5, 2, 3, 5, 7, 10)]
_MULTIPLES = np.array([*np.arange(1, 11) / 10, *_DECADES, 2e4, 5e4, 1e5, 1e6])
_SIDE = len(_MULTIPLES) + 1
BINS = 2 * _SIDE
AT_THRESHOLD = _MULTIPLES.tolist().index(1)
DIRECTIONS = (0, 1, -1)
_WINDOWS = (1, 4, 16, 64)
_SLOWEST = 30.0
_FEWEST_BLOCKS = 6
_ONE_SIDED_PENALTY = 0.005
_CUTS_TO_CHECK = 12
_PAIR_ACCURACY = 0.9  # above DT4X's, since a node that no indicator separates can still be cut


class Entry(NamedTuple):
    indicator: Indicator
    bins: Ints
    edges: Floats
    """Of a plain reading's bins."""
    penalty: float
    """Added to its loss: how much less readable or reliable it is than a relation on one row."""
    rows_a_sample: float
    """How many successive rows tell as much as one independent row."""
    rows_a_baseline: float
    """The same, going by how far healthy episodes lie apart."""
    usual: float
    """The multiple of its threshold up to which a new healthy run may hold it throughout."""


class Choice(NamedTuple):
    """A question, as its place in the array that `Pool.firing` gives."""

    entry: int
    direction: int
    level: int


@dataclass
class Pool:
    training: Training
    entries: list[Entry] = field(default_factory=list)

    def add_indicator(self, expression: Expression, penalty: float, means: bool = True) -> None:
        """With its running means, where rows follow in time and noise hides small faults."""
        series = self.training.series
        values = expression.evaluate(series)
        last, hidden = np.inf, hidden_baseline(expression, values, self.training)
        for window in _WINDOWS if self.training.dynamic and means else (1,):
            indicator = calibrated(expression, self.training.healthy, window, hidden)
            if indicator is None or indicator.threshold is None:
                return
            thresholds = indicator.threshold.evaluate(series)
            if not (typical := float(np.nanmean(thresholds))) < 0.85 * last:
                continue
            last = typical
            multiples = np.nan_to_num(series.running_mean(values, window) / thresholds)
            steps = _MULTIPLES.searchsorted(np.abs(multiples))
            bins = np.where(multiples < 0, _SIDE - 1 - steps, _SIDE + steps)
            rows, blocks = self._healthy_blocks
            usual = next_baseline(np.clip(multiples[rows], -1, 1), blocks, expression)
            usual = min(max(usual, hidden / typical), 1) * self.training.dynamic
            self._add(indicator, bins, _MULTIPLES, penalty + 0.01 * np.log2(window), usual)

    def add_reading(self, expression: Expression, penalty: float) -> None:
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
        self._add(Indicator(expression), bins, edges, penalty, 0.0)

    def _add(
        self, indicator: Indicator, bins: Ints, edges: Floats, penalty: float, usual: float
    ) -> None:
        healthy = self.training.healthy
        r = healthy.autocorrelation(indicator.values(healthy)) if self.training.dynamic else 0.0
        rows_a_sample = min(_SLOWEST, (1 + max(r, 0)) / (1.001 - max(r, 0)))
        rows = rows_a_sample, self._design_effect(bins)
        self.entries.append(Entry(indicator, bins.astype(np.uint8), edges, penalty, *rows, usual))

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
            if entry.indicator.threshold is None:
                place.reshape(-1, count)[: len(above)] = above
            else:
                place[1], place[2] = above[_SIDE:], histogram.cumsum(axis=0)[_SIDE - 2 :: -1]
                place[0] = place[1] + place[2]
        return fired

    def unusual(self, first: int) -> Bools:
        """Which questions no healthy run's baseline would fire, laid out as by `firing`."""
        usual = np.array([entry.usual for entry in self.entries[first:]])
        return np.tile(usual[:, None] <= _MULTIPLES, len(DIRECTIONS))

    def question(self, choice: Choice) -> Question:
        indicator, _, edges, *_ = self.entries[choice.entry]
        if indicator.threshold is None:
            edge = edges[choice.direction * (_SIDE - 1) + choice.level]
            return Question(indicator, 1, constant(edge))
        bound = _times(float(edges[choice.level]), indicator.threshold)
        return Question(indicator, DIRECTIONS[choice.direction], bound)


def _times(multiple: float, threshold: Expression) -> Expression:
    if multiple == 1:
        return threshold
    if threshold.operands:
        return weighted_sum((rounded(multiple, 2), threshold))
    return constant(rounded(multiple * threshold.value, 4))


@dataclass(frozen=True)
class NodeCounts:
    """A node's rows, counted by fold and by class. Only the classes present have a place."""

    pool: Pool
    first: int
    """The first entry of the pool that was counted."""
    present: Ints
    counts: Floats
    fired: Floats
    """By entry, direction and level, then as `counts`."""

    @classmethod
    def of(cls, pool: Pool, rows: Ints, folds: Ints, first: int = 0) -> "NodeCounts":
        present = np.flatnonzero(pool.training.counts(rows))
        groups = folds[rows] * len(present) + present.searchsorted(pool.training.labels[rows])
        counts = np.bincount(groups, minlength=2 * len(present)).reshape(2, -1)
        fired = pool.firing(rows, groups, counts.size, first)
        fired = fired.reshape(*fired.shape[:3], *counts.shape)
        return cls(pool, first, present, counts.astype(float), fired)

    @cached_property
    def penalties(self) -> Floats:
        return np.array([entry.penalty for entry in self.pool.entries[self.first :]])

    def least_loss(self, pairs: list[tuple[int, int]]) -> Choice | None:
        """By the DT4X+ loss, of the indicators that separate some pair in both folds."""
        entries = self.pool.entries[self.first :]
        usable = np.array([entry.indicator.threshold is not None for entry in entries], bool)
        counts, fired = self.counts.sum(axis=0), self.fired[:, :, AT_THRESHOLD]
        rates = fired.sum(axis=2) / counts
        by_fold = np.where(self.counts > 0, fired / np.maximum(self.counts, 1), rates[:, :, None])
        penalties = self.penalties[:, None] + _ONE_SIDED_PENALTY * np.array([0, 1, 1])
        best, least = None, np.inf
        for pair in pairs if len(entries) else ():
            first, second = self.present.searchsorted(pair)
            others = np.where(np.isin(self.present, (*pair, self.pool.training.nominal)), 0, counts)
            accuracy = dt4x.pair_accuracy(by_fold[..., first], by_fold[..., second])
            losses = dt4x.target_loss(rates[..., first], rates[..., second]) + penalties
            losses += dt4x.fragmentation_loss(rates, others)
            losses[~((accuracy >= _PAIR_ACCURACY).all(axis=2) & usable[:, None])] = np.inf
            if losses.min() < least:
                entry, direction = np.unravel_index(losses.argmin(), losses.shape)
                best = Choice(self.first + int(entry), int(direction), AT_THRESHOLD)
                least = losses.min()
        return best

    def best_cut(self, weights: Floats, among_healthy: bool) -> Choice | None:
        """The question with the greatest Gini gain at any level, if it holds across the folds."""
        if not len(self.fired):
            return None
        counts = self.counts.sum(axis=0) * weights[self.present]
        yes = self.fired.sum(axis=3).reshape(len(self.fired), -1, len(counts))
        yes = yes * weights[self.present]
        gains = _purity(yes) + _purity(counts - yes) - _purity(counts)
        if among_healthy:
            gains *= self.pool.unusual(self.first)
        tops = gains.max(axis=1) * (1 - self.penalties)
        chance = np.log(gains.size) + 1
        for entry in np.argsort(-tops, kind="stable")[:_CUTS_TO_CHECK].tolist():
            tied = np.flatnonzero(gains[entry] >= gains[entry].max() - 1e-9)
            # The middle of a run of equal levels leaves the widest margin.
            tied = tied[tied - np.arange(len(tied)) == tied[0]]
            direction, level = divmod(int(tied[len(tied) // 2]), self.fired.shape[2])
            gained = _held_out_information(self.fired[entry, direction, level], self.counts)
            own = self.pool.entries[self.first + entry]
            # What differs from one healthy run to the next must not be taken for a fault.
            rows_a_sample = max(own.rows_a_sample, own.rows_a_baseline * among_healthy)
            if gained.min() > 0 and gained.sum() > chance * rows_a_sample:
                return Choice(self.first + entry, direction, level)
        return None


def _purity(counts: Floats) -> Floats:
    """Rows times one minus Gini's impurity."""
    return np.einsum("...c,...c->...", counts, counts) / np.maximum(counts.sum(axis=-1), 1)


def _held_out_information(yes: Floats, counts: Floats) -> Floats:
    """The gain in each fold's log likelihood, with class shares from the other fold."""
    prior = counts.sum(axis=0) / counts.sum()

    def likelihood(rows: Floats) -> Floats:
        shares = (rows + prior) / (rows.sum(axis=1, keepdims=True) + 1)
        return (rows * np.log(shares[::-1])).sum(axis=1)

    return likelihood(yes) + likelihood(counts - yes) - likelihood(counts)
