"""The paper's pairs, training sets, losses and tests for a node, under their own names."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints

MISTAKE = float(-np.log(1e-15))
"""The log loss of one wrong row, since a verdict of 0 or 1 is clipped by 1e-15."""

PURITY = 0.95
RELEVANCE = 0.001
_NOMINAL_ACCURACY = 0.95
_PAIR_ACCURACY = 0.90


class TrainingSet(NamedTuple):
    zero: Ints
    """Rows on which the expression should be zero: of the pair's first class, and nominal."""
    firing: Ints
    others: list[Ints]
    """The rows of each non-target class. DT4X has none."""


def is_pure(counts: Ints) -> bool:
    return bool(counts.max() >= PURITY * counts.sum())


def generate_pairs(counts: Ints, nominal: int) -> list[tuple[int, int]]:
    """The nominal class against each other one, or without it all ordered pairs. Largest first."""
    ranked = np.argsort(-counts, kind="stable").tolist()
    present = [label for label in ranked if counts[label] >= max(1, RELEVANCE * counts.sum())]
    if nominal in present:
        return [(nominal, label) for label in present if label != nominal]
    return list(permutations(present, 2))


def balance(
    labels: Ints,
    rows: Ints,
    pair: tuple[int, int],
    nominal: int,
    random: np.random.Generator,
    *,
    plus: bool,
) -> TrainingSet:
    """Algorithm 2. Nominal rows come from the root where the node has too few of them."""
    first, second = (rows[labels[rows] == label] for label in pair)
    size = min(len(first), len(second))
    zero = random.choice(first, size, replace=False)
    if pair[0] != nominal:
        healthy = rows[labels[rows] == nominal]
        if len(healthy) < size // 2:
            healthy = np.flatnonzero(labels == nominal)
        zero[: size // 2] = random.choice(healthy, size // 2, replace=len(healthy) < size // 2)
    non_target = np.setdiff1d(labels[rows], (nominal, *pair)) if plus else ()
    others = [rows[labels[rows] == label] for label in non_target]
    return TrainingSet(random.permutation(zero), random.choice(second, size, replace=False), others)


def target_loss(zero_fires: Floats, firing_fires: Floats) -> Floats:
    """Equation 1 on balanced sides, from the share of each side's rows that fire."""
    return MISTAKE * (zero_fires + 1 - firing_fires) / 2


def fragmentation_loss(fires: Floats, counts: Ints) -> Floats:
    """Equation 3, from the share of each non-target class that fires, along the last axis."""
    return 4 * (fires * (1 - fires)) @ counts / max(1, counts.sum())


def separates(
    nominal_fires: Floats, first_fires: Floats, second_fires: Floats, least: float = _PAIR_ACCURACY
) -> Bools:
    """Whether a split is good enough, from the share of each class that fires."""
    pair_accuracy = (1 - first_fires + second_fires) / 2
    return (nominal_fires <= 1 - _NOMINAL_ACCURACY) & (pair_accuracy >= least)
