"""The default method: each node asks the pool's best question, and cross-validation tunes the tree.

Trees grown on two of three folds predict the third. Their false alarms set the weight of a healthy
row, and their likelihood sets the Dirichlet prior that smooths the leaves.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.indicators.trees import dt4x
from faultwise.indicators.trees.candidates import Candidates
from faultwise.indicators.trees.pool import NodeCounts, Pool
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import (
    Answers,
    Node,
    Question,
    Tree,
    false_alarm_rate,
    grow,
    pruned,
)
from faultwise.progress import Progress, silent
from faultwise.sampling import spread_out

_FEWEST_ROWS = 5
_STRAYS = 0.05  # a class does not count at a node that only this share of it reaches
_FOLDS = 3
_MOST_ROWS = 20_000  # predicted in each fold
_HEALTHY_WEIGHTS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
_PSEUDOCOUNTS = (0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.8, 1.5)
# Wrong labels can put the wanted rate out of reach of any tree that gives an alarm. So an
# excess as large as the rate itself is worth this share of the faulty rows, and no more.
_EXCESS_PENALTY = 0.1


@dataclass(frozen=True)
class AutomaticGrower:
    pool: Pool
    training: Training
    """That of the pool, or the same with some labels held out."""
    answers: Answers
    max_depth: int
    _separators: dict[tuple[int, int], Question] = field(default_factory=dict, init=False)
    """By a node's rows. The weights do not change these, so later growths need not count again."""

    def __call__(
        self, weights: Floats, source: Candidates | None = None, progress: Progress = silent
    ) -> Node:
        """The pruned tree, given the weight of each class's rows. A `source` adds to the pool."""
        splitter = partial(self._question, weights, source)
        root = grow(self.training, splitter, self.max_depth, self.answers, progress)
        return pruned(root, weights)

    def _question(self, weights: Floats, source: Candidates | None, rows: Ints) -> Question | None:
        key = len(rows), hash(rows.tobytes())
        if key in self._separators:
            return self._separators[key]
        counts, nominal = self.training.counts(rows), self.training.nominal
        if counts.max() == counts.sum():
            return None
        counts[counts < self._fewest] = 0
        pairs = dt4x.generate_pairs(counts, nominal)
        counted = NodeCounts.of(self.pool, rows, self._folds)
        choice = counted.least_loss(pairs) or (source and source.propose(rows, pairs, counted))
        if choice:
            return self._separators.setdefault(key, self.pool.question(choice))
        if len(counted.fired) < len(self.pool.entries):
            counted = NodeCounts.of(self.pool, rows, self._folds)
        cut = counted.best_cut(weights, among_healthy=counts[nominal] > 0)
        return self.pool.question(cut) if cut else None

    @cached_property
    def _folds(self) -> Ints:
        return self.training.folds(2)

    @cached_property
    def _fewest(self) -> Ints:
        return np.maximum(_FEWEST_ROWS, _STRAYS * self.training.counts(self.training.labelled))


@dataclass(frozen=True)
class HeldOut:
    named: float
    """The share of faulty rows that got their own label."""
    false_alarms: float

    def __str__(self) -> str:
        return f"{self.named:.1%} of faulty rows named, false alarms {self.false_alarms:.1%}"


class _Fold(NamedTuple):
    tree: Tree
    rows: Ints
    """Those held out from it."""


def cross_validated_tree(grower: AutomaticGrower, rate: float) -> tuple[Tree, HeldOut | None]:
    """With the least healthy weight that holds false alarms to `rate`, or the best compromise."""
    training, answers = grower.training, grower.answers
    folds = list(_folds(grower))
    if not folds:
        return Tree(grower(weights := training.weights(1.0)), weights), None
    tried = []
    for weights in map(training.weights, _HEALTHY_WEIGHTS):
        grown = [_Fold(Tree(own(weights), weights), rows) for own, rows in folds]
        pseudocounts = _likeliest_pseudocounts(grown, training, answers)
        grown = [_Fold(replace(tree, pseudocounts=pseudocounts), rows) for tree, rows in grown]
        tree = Tree(grower(weights), weights, pseudocounts)
        held_out = _out_of_fold(grown, training, answers)
        # The whole log can show a weak question that no fold did, so its own alarms count too.
        own = tree.shares[tree.labels != training.nominal, training.nominal].sum()
        excess = max(held_out.false_alarms, own) / rate - 1
        tried.append((held_out.named - _EXCESS_PENALTY * max(excess, 0), tree, held_out))
        if excess <= 0:
            break
    return max(tried, key=lambda entry: entry[0])[1:]


def _folds(grower: AutomaticGrower) -> Iterator[tuple[AutomaticGrower, Ints]]:
    """For each fold, what grows a tree without it, and its rows."""
    training, folds = grower.training, grower.training.folds(_FOLDS)
    for fold in range(_FOLDS):
        rows = np.flatnonzero(folds == fold)
        if 0 < len(rows) < len(training.labelled):
            rest = replace(training, labels=np.where(folds == fold, -1, training.labels))
            yield replace(grower, training=rest), spread_out(rows, _MOST_ROWS)


def _likeliest_pseudocounts(grown: list[_Fold], training: Training, answers: Answers) -> Floats:
    """The pseudocounts of healthy and of faulty episodes that best predict held-out rows."""
    healthy = np.arange(training.classes) == training.nominal
    faults = training.counts(training.labelled) * ~healthy
    mixes = np.array([healthy, faults / max(faults.sum(), 1)])
    priors = np.array(list(product(_PSEUDOCOUNTS, repeat=2))) @ mixes
    likelihoods = np.zeros(len(priors))
    for tree, rows in grown:
        places = tree.verdicts(answers, rows).places
        whole = places < len(tree.leaves)
        counts = np.zeros((len(tree.leaves), training.classes))
        np.add.at(counts, (places[whole], training.labels[rows[whole]]), 1)
        likelihoods += (counts * np.log(tree.smoothed(priors[:, None]))).sum(axis=(1, 2))
    return priors[likelihoods.argmax()]


def _out_of_fold(grown: list[_Fold], training: Training, answers: Answers) -> HeldOut:
    verdicts = (tree.verdicts(answers, rows) for tree, rows in grown)
    said = np.concatenate([own.labels[own.places] for own in verdicts])
    truth = np.concatenate([training.labels[rows] for _, rows in grown])
    named = (said == truth)[truth != training.nominal]
    rate = false_alarm_rate(said, truth, training.nominal)
    return HeldOut(float(named.sum() / max(len(named), 1)), rate)
