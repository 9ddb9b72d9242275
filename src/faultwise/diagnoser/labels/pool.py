"""The members that score each label, and the pool that weighs them."""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.healthy.regressions import (
    CELLS,
    LAGS,
    Regressions,
    Window,
    expect,
    joined,
    mean_of,
)
from faultwise.diagnoser.labels.features import KINDS, LONG_SHIFT, READING, SHIFT, VOLATILITY

MEMBERS = DYNAMICS, OPERATING_POINT, LOGISTIC, DISCRIMINANT, RESIDUAL_TREES, TREES = range(6)
BESIDE, FAMILIES = 2, 3
"""The changes of DYNAMICS, of OPERATING_POINT, and of DYNAMICS on the healthy rows by a fault.

A fault gets no credit for what it shares with those, which belongs to its runs and not to it.
"""
DETECTION, ISOLATION = range(2)
_LEAST_VOTE = 0.005

# A leaf has the feature -1, and `below` is then its row of votes.
NODE = np.dtype([("feature", "i4"), ("threshold", "f4"), ("below", "i4"), ("above", "i4")])


class Forest(NamedTuple):
    roots: Ints
    """2 x trees: those of RESIDUAL_TREES, and of TREES."""
    nodes: Records
    votes: Floats
    """Leaves x labels."""


class Labels(NamedTuple):
    """Label 0 is health."""

    standards: Floats
    """2 x relations: the mean and the spread by which each reading is standardised."""
    usual: Floats
    """Kinds x relations: each feature's healthy mean."""
    changes: Regressions
    """What a fault makes of an innovation, or of a standardised reading, which `channel` says."""
    starts: Ints
    """Where the changes of each label start, one family after another."""
    logistic: Floats
    """(Features + 1) x labels, for the kinds before LONG_SHIFT."""
    discriminant: Floats
    """The same, for the kinds from READING on."""
    forest: Forest
    weights: Floats
    """2 x members: for DETECTION and for ISOLATION."""
    margins: Floats
    """The evidence that each label must bring, so that health does not raise it."""
    signatures: Floats
    """Labels x 3 x relations: the mean of the first three kinds of feature."""
    confusion: Floats
    """Said x true, over the labels and `unknown`: what was true of held-out rows given each."""

    @classmethod
    def blank(cls, relations: int, count: int) -> "Labels":
        """With no members, which is enough to follow the features that they are fitted on."""
        return cls(
            np.repeat([[0.0], [1.0]], relations, axis=1),
            np.zeros((KINDS, relations)),
            joined([]),
            np.zeros(FAMILIES * count + 1, np.int64),
            np.zeros((LONG_SHIFT * relations + 1, count), np.float32),
            np.zeros(((KINDS - READING) * relations + 1, count), np.float32),
            Forest(np.zeros((2, 0), np.int64), np.zeros(0, NODE), np.zeros((0, count), np.float32)),
            np.zeros((2, len(MEMBERS))),
            np.zeros(count),
            np.zeros((count, LONG_SHIFT, relations)),
            np.eye(count + 1),
        )


@strict.subkernel
def score_changes(
    changes: Regressions, starts: Ints, freedom: float, window: Window, errors: Floats, out: Floats
) -> None:
    """Student-t log-likelihood ratios against health. `errors` is relations x (value, weight)."""
    equations, terms = changes
    values, uncertainty, _ = window
    power, spread, imputed = (freedom + 1.0) / 2, freedom - 2.0, 0.0
    for cell in range(len(uncertainty) // CELLS):
        imputed += uncertainty[cell * CELLS] + uncertainty[cell * CELLS + LAGS - 1]
        imputed += uncertainty[cell * CELLS + 1]
    for label in range(1, len(out)):
        # One logarithm serves all the relations that have every reading.
        total, above, below, scales = 0.0, 1.0, 1.0, 1.0
        for at in range(starts[label], starts[label + 1]):
            change, share = equations[np.uint32(at)], 1.0
            if imputed:
                shift, share = expect(equations, terms, at, values, uncertainty)
            else:
                shift = mean_of(change, terms, values)
            which, variance = np.uint32(change.channel), change.scale**2
            error, weight = errors[which, 0], share * errors[which, 1]
            healthy = (spread + error * error) * variance
            faulty = spread * variance + (error - shift) ** 2
            if weight > 0.99 and max(above, below) < 1e200 and min(above, below, scales) > 1e-200:
                above, below, scales = above * healthy, below * faulty, scales * change.scale
            elif weight > 0.01:
                total += weight * (power * np.log(healthy / faulty) - np.log(change.scale))
        out[label] = total + power * np.log(above / below) - np.log(scales)
    out[0] = 0.0


@strict.subkernel
def score_linear(linear: Floats, features: Floats, out: Floats) -> None:
    """`linear` is (features + 1) x labels, so that the labels fill vector lanes."""
    for label in range(len(out)):
        out[label] = linear[len(features), label]
    for at in range(len(features)):
        value = features[at]
        for label in range(len(out)):
            out[label] += value * linear[at, label]


@strict.subkernel
def score_trees(forest: Forest, which: int, features: Floats, paths: Ints, out: Floats) -> None:
    """The log of each label's share of the votes. `paths` has a place for each tree."""
    roots, nodes, votes = forest.roots[which], forest.nodes, forest.votes
    for label in range(len(out)):
        out[label] = _LEAST_VOTE * max(len(roots), 1)
    for tree in range(len(roots)):
        paths[tree] = roots[tree]
    # All trees go down a step together, so that the processor need not wait for each load.
    left = len(roots)
    while left:
        going = 0
        for tree in range(left):
            node = nodes[np.uint32(paths[tree])]
            if node.feature < 0:
                for label in range(len(out)):
                    out[label] += votes[np.uint32(node.below), label]
            else:
                is_above = features[np.uint32(node.feature)] > node.threshold
                paths[going], going = node.below + is_above * (node.above - node.below), going + 1
        left = going
    for label in range(len(out)):
        out[label] = np.log(out[label])


@strict.subkernel
def temper(settings: Record, scores: Floats) -> None:
    """Turn a member's scores into log-odds x, and those into sign(x) * c * log(1 + |x| / c).

    Place 0 gets those of its best fault against health, and place k those of k against that fault.
    """
    best, limit = -np.inf, settings.confidence
    for label in range(1, len(scores)):
        best = max(best, scores[label])
    for label in range(len(scores)):
        odds = scores[label] - best if label else best - scores[0]
        odds = min(max(odds, -1e3 * limit), 1e3 * limit) if odds == odds else 0.0
        scores[label] = np.copysign(limit * np.log(1.0 + abs(odds) / limit), odds)


@strict.subkernel
def discount_unread(
    signatures: Floats, settings: Record, smoothers: Records, scores: Floats
) -> None:
    """Lower the scores of a label whose signals are mostly missing, as imputation biases them."""
    lacking = 0.0
    for which in range(len(smoothers)):
        lacking = max(lacking, 1.0 - smoothers[which].freshness[0])
    for label in range(1, scores.shape[1] if lacking > 0.5 else 0):
        hidden, total = 0.0, 1e-9
        for which in range(len(smoothers)):
            size = signatures[label, SHIFT, which] ** 2 + signatures[label, VOLATILITY, which] ** 2
            hidden, total = hidden + size * (1.0 - smoothers[which].freshness[0]), total + size
        for member in range(len(scores)):
            scores[member, label] -= settings.most_evidence * max(2.0 * hidden / total - 1.0, 0.0)


@strict.subkernel
def pool(
    labels: Labels, settings: Record, scores: Floats, penalty: float, evidence: Floats
) -> None:
    """A logarithmic opinion pool of members x labels: each label's evidence against health.

    e[k] = sum over m of (u[m] * s[m, 0] + v[m] * s[m, k]) - margin[k] - penalty, lowered alike
    until the best is at most `label_ceiling`.
    """
    weights, best = labels.weights, settings.label_ceiling
    for label in range(1, len(evidence)):
        total = -labels.margins[label] - penalty
        for member in range(len(scores)):
            total += weights[DETECTION, member] * scores[member, 0]
            total += weights[ISOLATION, member] * scores[member, label]
        evidence[label], best = total, max(best, total)
    for label in range(1, len(evidence)):
        evidence[label] -= best - settings.label_ceiling
