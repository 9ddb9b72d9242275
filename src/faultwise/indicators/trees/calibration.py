"""How cautious a tree must be, going by episodes that its like has not seen.

Trees grown on two of three folds judge the third. Their false alarms decide how much a healthy
row weighs, and their mistakes decide how far a leaf's own shares are believed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.indicators.relations.healthy import spread_out
from faultwise.indicators.trees.automatic import AutomaticGrower
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import Answers
from faultwise.indicators.trees.verdicts import UNKNOWN, Tree

_FOLDS = 3
_MOST_ROWS = 20_000  # judged in each fold
_CAUTIONS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
_DOUBTS = (0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.8, 1.5)
# Wrong labels can put the wanted rate out of reach of any tree but one that never speaks. So an
# excess as large as the rate itself is worth this share of the faulty rows, and no more.
_EXCESS_PRICE = 0.1


@dataclass(frozen=True)
class HeldOut:
    named: float
    """The share of faulty rows that got their own label."""
    false_alarms: float

    def __str__(self) -> str:
        return f"{self.named:.1%} of faulty rows named, false alarms {self.false_alarms:.1%}"


class _Trial(NamedTuple):
    tree: Tree
    rows: Ints
    """Those that judge it."""


def cautious_tree(grower: AutomaticGrower, rate: float) -> tuple[Tree, HeldOut | None]:
    """With the least caution that holds false alarms to `rate`, or else the best compromise."""
    training, answers = grower.training, grower.answers
    folds = list(_folds(grower))
    if not folds:
        return Tree(grower(1.0), training.weights(1.0)), None
    tried = []
    for caution in _CAUTIONS:
        weights = training.weights(caution)
        trials = [_Trial(Tree(grow(caution), weights), rows) for grow, rows in folds]
        doubt = _likeliest_doubt(trials, training, answers)
        trials = [_Trial(replace(tree, doubt=doubt), rows) for tree, rows in trials]
        tree = Tree(grower(caution), weights, doubt)
        held_out = _judged(trials, training, answers)
        # The whole log can show a weak question that no fold did, so its own alarms count too.
        own = tree.shares[tree.labels != training.nominal, training.nominal].sum()
        excess = max(held_out.false_alarms, own) / rate - 1
        tried.append((held_out.named - _EXCESS_PRICE * max(excess, 0), tree, held_out))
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


def _likeliest_doubt(trials: list[_Trial], training: Training, answers: Answers) -> Floats:
    """So many imagined healthy episodes and so many faulty ones as best foretell held-out rows."""
    healthy = np.arange(training.classes) == training.nominal
    faults = training.counts(training.labelled) * ~healthy
    mixes = np.array([healthy, faults / max(faults.sum(), 1)])
    doubts = np.array(list(product(_DOUBTS, repeat=2))) @ mixes
    likelihoods = np.zeros(len(doubts))
    for tree, rows in trials:
        places = tree.verdicts(answers, rows).places
        whole = places < len(tree.leaves)
        counts = np.zeros((len(tree.leaves), training.classes))
        np.add.at(counts, (places[whole], training.labels[rows[whole]]), 1)
        likelihoods += (counts * np.log(tree.doubted(doubts[:, None]))).sum(axis=(1, 2))
    return doubts[likelihoods.argmax()]


def _judged(trials: list[_Trial], training: Training, answers: Answers) -> HeldOut:
    verdicts = (tree.verdicts(answers, rows) for tree, rows in trials)
    said = np.concatenate([own.labels[own.places] for own in verdicts])
    truth = np.concatenate([training.labels[rows] for _, rows in trials])
    healthy = truth == training.nominal
    alarms = healthy & (said != truth) & (said != UNKNOWN)
    return HeldOut(
        named=float((said == truth)[~healthy].sum() / max((~healthy).sum(), 1)),
        false_alarms=float(alarms.sum() / max(healthy.sum(), 1)),
    )
