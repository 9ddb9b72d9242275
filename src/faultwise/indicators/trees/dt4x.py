"""DT4X and DT4X+ (Bezmaternykh, Travé-Massuyès and Chanthery): how a node is split.

The rest of Algorithm 1 is `tree.grow`. The genetic search computes Algorithm 3's loss in
`genetic.scoring`, and the default method computes it with the formulas here.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.indicators.expressions.expression import constant
from faultwise.indicators.genetic.programs import FIXED_THRESHOLD, LOG_LOSS_OF_MISTAKE, Goal
from faultwise.indicators.genetic.search import GeneticSearch, evolved_relations
from faultwise.indicators.relations.discovery import relations_of
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import Answers, Indicator, Question

# The paper does not print its settings.
_PURITY = 0.95
_RELEVANCE = 0.001  # the share of a node's rows from which a class is "sufficiently represented"
_NOMINAL_ACCURACY = 0.95
# Two faults that share half of their readings can be told apart on 75% of their rows at best.
_PAIR_ACCURACY = 0.7
_MOST_SEEDS = 24


class TrainingSet(NamedTuple):
    zero: Ints
    """Rows on which the expression should be zero: of the pair's first class, and nominal."""
    firing: Ints
    others: list[Ints]
    """The rows of each non-target class. DT4X has none."""


def generate_pairs(counts: Ints, nominal: int) -> list[tuple[int, int]]:
    """The nominal class against each other one, or without it all ordered pairs. Largest first."""
    ranked = np.argsort(-counts, kind="stable").tolist()
    present = [label for label in ranked if counts[label] >= max(1, _RELEVANCE * counts.sum())]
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
    """L_target (equation 1) on balanced sides, from the share of each side's rows that fire."""
    return LOG_LOSS_OF_MISTAKE * (zero_fires + 1 - firing_fires) / 2


def fragmentation_loss(fires: Floats, counts: Ints) -> Floats:
    """L_frag (equation 3), from the share of each non-target class that fires, on the last axis."""
    return 4 * (fires * (1 - fires)) @ counts / max(1, counts.sum())


def pair_accuracy(first_fires: Floats, second_fires: Floats) -> Floats:
    """The balanced accuracy of a split, from the share of each class that fires."""
    return (1 - first_fires + second_fires) / 2


@dataclass(frozen=True)
class PublishedSplitter:
    """Lines 5 to 15 of Algorithm 1: symbolic classification of each pair in turn."""

    training: Training
    search: GeneticSearch
    epsilon: float
    plus: bool
    """DT4X+ adds the non-target classes to the training set, and with them L_frag."""
    answers: Answers

    def __call__(self, rows: Ints) -> Question | None:
        training, labels = self.training, self.training.labels
        counts = training.counts(rows)
        if counts.max() >= _PURITY * len(rows):
            return None
        nominal = np.flatnonzero(labels == training.nominal)
        # A few stray healthy rows must not keep the faults from being paired with each other. Where
        # most healthy rows go, they count however few they are.
        if counts[training.nominal] < min((1 - _PURITY) * len(rows), len(nominal) / 2):
            counts[training.nominal] = 0
        for pair in generate_pairs(counts, training.nominal):
            random = self.search.random
            sides = balance(labels, rows, pair, training.nominal, random, plus=self.plus)
            groups = [sides.zero, sides.firing, *sides.others]
            expression = self._seeded.classify(groups, Goal(FIXED_THRESHOLD, self.epsilon))
            threshold = constant(self.epsilon)
            question = Question(Indicator(expression, threshold), 0, threshold)
            judged = (nominal, *(rows[labels[rows] == label] for label in pair))
            healthy, first, second = (self.answers.to(question, part).mean() for part in judged)
            if healthy <= 1 - _NOMINAL_ACCURACY and pair_accuracy(first, second) >= _PAIR_ACCURACY:
                return question
        return None

    @cached_property
    def _seeded(self) -> GeneticSearch:
        """The search, with relations that healthy rows obey among its terminals.

        The paper's loss is flat until an expression is exactly right, so it cannot guide a search.
        """
        healthy, terminals = self.training.healthy, self.search.terminals
        fitted = relations_of(healthy, linear=True, dynamic=self.training.dynamic, implicit=True)
        explained = {relation.measured for relation in fitted if relation.unexplained < 1e-6}
        targets = [leaf for leaf in terminals[::-1] if leaf not in explained][:_MOST_SEEDS]
        evolved = evolved_relations(replace(self.search, series=healthy), targets)
        seeds = [*(relation.residual for relation in fitted), *evolved]
        return replace(self.search, terminals=[*terminals, *seeds])
