"""Where the default's indicators come from: relations first, then a search for what they miss."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from faultwise.arrays import Ints
from faultwise.indicators.expressions.expression import (
    LOGIC,
    ONE,
    Expression,
    difference,
    rounded,
    rounded_within,
    signal,
    weighted_sum,
)
from faultwise.indicators.genetic.programs import BLOCK, HEALTHY_BAND, Goal
from faultwise.indicators.genetic.search import GeneticSearch, evolved_relations
from faultwise.indicators.relations.discovery import relations_of
from faultwise.indicators.relations.logic import logic_relations
from faultwise.indicators.trees import dt4x
from faultwise.indicators.trees.pool import AT_THRESHOLD, Choice, NodeCounts, Pool
from faultwise.indicators.trees.thresholds import calibrated
from faultwise.indicators.trees.training import Training
from faultwise.sampling import spread_out

# Added to the loss, so that of two questions that do alike the more trustworthy is asked.
_COMBINED, _EVOLVED, _READING, _ONE_SIGNAL = 0.03, 0.05, 0.08, 0.1
_FEWEST_TO_SEARCH = 40
_FEWEST_EPISODES = 8
_MOST_SEARCHES = 8
_MOST_COMBINED = 12
_MOST_SEEDS = 8


class Candidates:
    """Fills a pool with relations from healthy rows, and adds to it where a node needs more."""

    def __init__(self, training: Training, search: GeneticSearch) -> None:
        self._training, self._search = training, search
        self._folds = training.folds(2)
        self._searched: set[frozenset[int]] = set()
        self._combined: set[tuple[int, Expression, Expression]] = set()
        self.pool = Pool(training)
        self._seeded = False

        healthy = training.healthy
        relations = relations_of(healthy, linear=True, dynamic=training.dynamic, implicit=True)
        gates = logic_relations(healthy)
        decided = {index for gate in gates for index in gate.signals}
        relations = [relation for relation in relations if not decided >= set(relation.signals)]
        self._residuals = gates + [relation.residual for relation in relations]
        self._explained = decided.union(*(r.signals for r in relations if r.unexplained < 0.02))
        for residual in gates:
            self.pool.add_indicator(residual, 0.0, means=False)
        for relation in relations:
            self.pool.add_indicator(relation.residual, 0.04 * relation.unexplained)
        for index in range(len(healthy.columns)):
            self._add_signal(index)

    def _add_signal(self, index: int) -> None:
        """A signal may leave its healthy range or states, freeze, or tell faults by its level."""
        self.pool.add_reading(signal(index), _READING)
        column = self._training.healthy.columns[index]
        levels = np.unique(column[~np.isnan(column)])
        if len(levels) == 2:
            low, high = (weighted_sum((1, signal(index)), (-level, ONE)) for level in levels)
            self.pool.add_indicator(low * high, _COMBINED, means=False)
        elif centred := self._centred(signal(index)):
            self.pool.add_indicator(centred, _ONE_SIGNAL)
        if self._training.dynamic:
            self.pool.add_reading(abs(difference(index)), _READING)

    def _centred(self, expression: Expression) -> Expression | None:
        values = expression.evaluate(self._training.healthy)
        values = values[np.isfinite(values)]
        if not len(values):
            return None
        centre = float(np.median(values))
        slack = 0.05 * float(np.median(np.abs(values - centre))) + 1e-12 * abs(centre)
        return weighted_sum((1, expression), (-rounded_within(centre, slack), ONE))

    def propose(
        self, rows: Ints, pairs: list[tuple[int, int]], counted: NodeCounts
    ) -> Choice | None:
        """A new indicator for one of the pairs: a combination, a seed, or else a genetic search."""
        labels = self._training.labels[rows]
        members = {label: rows[labels == label] for pair in pairs for label in pair}
        pairs = [pair for pair in pairs if min(len(members[x]) for x in pair) >= _FEWEST_TO_SEARCH]
        if not pairs:
            return None
        first = len(self.pool.entries)
        for label in dict.fromkeys(pair[0] for pair in pairs):
            self._add_combinations(label, members[label], counted)
        if not self._seeded and pairs[0][0] == self._training.nominal:
            self._add_seeds()
        if choice := NodeCounts.of(self.pool, rows, self._folds, first).least_loss(pairs):
            return choice
        # Among a few runs, a search always finds some level that the healthy ones happen to share.
        few = self._training.count_episodes(rows[labels == pairs[0][0]]) < _FEWEST_EPISODES
        if few and self._training.dynamic and pairs[0][0] == self._training.nominal:
            return None
        for pair in pairs:
            if len(self._searched) < _MOST_SEARCHES and frozenset(pair) not in self._searched:
                self._searched.add(frozenset(pair))
                if choice := self._evolved(rows, pair):
                    return choice
        return None

    def _add_combinations(self, label: int, rows: Ints, counted: NodeCounts) -> None:
        """Where a fault moves two relations in step, a difference of the two is blind to it."""
        place = counted.present.searchsorted(label)
        fired = counted.fired[:, 0, AT_THRESHOLD, :, place].sum(axis=1) > len(rows) / 2
        moved = {
            entry.indicator.expression
            for entry, on in zip(self.pool.entries, fired, strict=False)
            if on
        }
        rows = spread_out(rows, 1000)
        for first, second in combinations([r for r in self._residuals if r in moved][:6], 2):
            x, y = (part.evaluate(self._training.series, rows) for part in (second, first))
            x, y = x[known := np.isfinite(x + y)], y[known]
            if len(self._combined) >= _MOST_COMBINED or not x.any():
                return
            slope = float(x @ y / (x @ x))
            left = float(np.linalg.norm(y - slope * x))
            if left < 0.1 * np.linalg.norm(y) and (label, first, second) not in self._combined:
                self._combined.add((label, first, second))
                slope = rounded_within(slope, 0.1 * left / np.linalg.norm(x) + 1e-9 * abs(slope))
                self.pool.add_indicator(weighted_sum((1, first), (-slope, second)), _COMBINED)

    def _add_seeds(self) -> None:
        """Symbolic regression of the signals that no known relation accounts for."""
        self._seeded = True
        healthy = self._training.healthy
        loose = [x for x in range(len(healthy.columns)) if x not in self._explained]
        search = replace(self._search, series=healthy, terminals=self._terminals())
        for residual in evolved_relations(search, map(signal, loose[::-1][:_MOST_SEEDS])):
            self._residuals.append(residual)
            self.pool.add_indicator(residual, _EVOLVED)

    def _evolved(self, rows: Ints, pair: tuple[int, int]) -> Choice | None:
        """Search on one fold, so that the other can show whether the result holds."""
        training, random = self._training, self._search.random
        fold = rows[self._folds[rows] == 0]
        if training.counts(fold)[list(pair)].min() < _FEWEST_TO_SEARCH // 2:
            return None
        sides = dt4x.balance(training.labels, fold, pair, training.nominal, random, plus=True)
        share = min(1.0, 4 * BLOCK / max(1, sum(map(len, sides.others))))
        others = [spread_out(part, int(np.ceil(share * len(part)))) for part in sides.others]
        search = replace(self._search, terminals=self._terminals() + self._scaled_residuals())
        groups = [sides.zero[: 2 * BLOCK], sides.firing[: 2 * BLOCK], *others]
        expression = search.classify(groups, Goal(HEALTHY_BAND))
        if not expression.signals or not (centred := self._centred(expression)):
            return None
        first = len(self.pool.entries)
        self.pool.add_indicator(centred, _EVOLVED, means=False)
        choice = NodeCounts.of(self.pool, rows, self._folds, first).least_loss([pair])
        if choice is None:
            del self.pool.entries[first:]
        return choice

    def _terminals(self) -> list[Expression]:
        """Each signal in its own unit, which others may share, and near one whatever its unit."""
        terminals = []
        for leaf in self._search.terminals:
            values = np.abs(leaf.evaluate(self._training.healthy))
            values = values[np.isfinite(values)]
            size = float(values.mean()) if values.any() else 1.0
            terminals += [
                leaf,
                leaf if 0.1 < size < 10 else weighted_sum((rounded(1 / size, 1), leaf)),
            ]
        return terminals

    def _scaled_residuals(self) -> list[Expression]:
        """Known relations in units of their noise, since the search takes tiny values for zero."""
        healthy = self._training.healthy
        thresholds = {
            r: indicator.threshold for r in self._residuals if (indicator := calibrated(r, healthy))
        }
        return [
            residual
            if residual.operator in LOGIC
            else weighted_sum((rounded(1 / np.nanmean(threshold.evaluate(healthy)), 1), residual))
            for residual, threshold in thresholds.items()
            if threshold
        ]
