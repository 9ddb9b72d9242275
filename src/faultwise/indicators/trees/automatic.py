"""The default growth of a tree: each node asks the best question that a pool has to offer."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from faultwise.arrays import Ints
from faultwise.indicators.genetic import dt4x
from faultwise.indicators.trees.candidates import Inventor
from faultwise.indicators.trees.choosing import Tally
from faultwise.indicators.trees.indicator import Question
from faultwise.indicators.trees.pool import Pool
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import Answers, Node, grow, pruned
from faultwise.progress import Progress, silent

_FEWEST_ROWS = 5
_STRAYS = 0.05  # the share of a class that can lose its way to a node without counting there


@dataclass(frozen=True)
class AutomaticGrower:
    pool: Pool
    training: Training
    """That of the pool, or the same with some labels held out."""
    answers: Answers
    max_depth: int
    _separators: dict[tuple[int, int], Question] = field(default_factory=dict, init=False)
    """By a node's rows. Caution does not change these, so later growths need not count again."""

    def __call__(
        self, caution: float, inventor: Inventor | None = None, progress: Progress = silent
    ) -> Node:
        """The pruned tree, where a healthy row weighs `caution` times as much as a faulty one."""
        root = grow(
            self.training,
            lambda rows: self._question(rows, caution, inventor),
            self.max_depth,
            self.answers,
            progress,
        )
        return pruned(root, self.training.weights(caution))

    def _question(self, rows: Ints, caution: float, inventor: Inventor | None) -> Question | None:
        key = len(rows), hash(rows.tobytes())
        if key in self._separators:
            return self._separators[key]
        counts, nominal = self.training.counts(rows), self.training.nominal
        if counts.max() == counts.sum():
            return None
        counts[counts < self._fewest] = 0
        pairs = dt4x.generate_pairs(counts, nominal)
        tally = Tally.of(self.pool, rows, self._folds)
        choice = tally.least_loss(pairs) or (inventor and inventor.invent(rows, pairs, tally))
        if choice:
            return self._separators.setdefault(key, self.pool.question(choice))
        if len(tally.fired) < len(self.pool.entries):
            tally = Tally.of(self.pool, rows, self._folds)
        cut = tally.best_cut(self.training.weights(caution), among_healthy=counts[nominal] > 0)
        return self.pool.question(cut) if cut else None

    @cached_property
    def _folds(self) -> Ints:
        return self.training.folds(2)

    @cached_property
    def _fewest(self) -> Ints:
        return np.maximum(_FEWEST_ROWS, _STRAYS * self.training.counts(self.training.labelled))
