"""The split of a node as DT4X and DT4X+ make it: a genetic search for each pair in turn."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faultwise.arrays import Ints
from faultwise.indicators.expressions.expression import constant
from faultwise.indicators.genetic import dt4x
from faultwise.indicators.genetic.programs import FIXED_THRESHOLD, Goal
from faultwise.indicators.genetic.search import Evolution
from faultwise.indicators.relations.discovery import relations_of
from faultwise.indicators.relations.seeds import bred_relations
from faultwise.indicators.trees.indicator import Indicator, Question
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import Answers

_MOST_SEEDS = 24
# Two faults that share half of their readings can be told apart on 75% of their rows at best.
_PAIR_ACCURACY = 0.7


@dataclass(frozen=True)
class PublishedSplitter:
    training: Training
    evolution: Evolution
    epsilon: float
    plus: bool
    answers: Answers

    def __call__(self, rows: Ints) -> Question | None:
        training, labels = self.training, self.training.labels
        counts = training.counts(rows)
        if dt4x.is_pure(counts):
            return None
        # A few stray healthy rows must not keep the faults from being paired with each other.
        if counts[training.nominal] < (1 - dt4x.PURITY) * len(rows):
            counts[training.nominal] = 0
        nominal = np.flatnonzero(labels == training.nominal)
        for pair in dt4x.generate_pairs(counts, training.nominal):
            random = self.evolution.random
            sides = dt4x.balance(labels, rows, pair, training.nominal, random, plus=self.plus)
            groups = [sides.zero, sides.firing, *sides.others]
            expression = self._seeded.classify(groups, Goal(FIXED_THRESHOLD, self.epsilon))
            limit = constant(self.epsilon)
            question = Question(Indicator(expression, limit), 0, limit)
            judged = (nominal, *(rows[labels[rows] == label] for label in pair))
            healthy, first, second = (self.answers.to(question, part).mean() for part in judged)
            if dt4x.separates(healthy, first, second, _PAIR_ACCURACY):
                return question
        return None

    @cached_property
    def _seeded(self) -> Evolution:
        """The search, with relations that healthy rows obey among its terminals."""
        healthy, terminals = self.training.healthy, self.evolution.terminals
        fitted = relations_of(healthy, linear=True, dynamic=self.training.dynamic, implicit=True)
        explained = {relation.measured for relation in fitted if relation.unexplained < 1e-6}
        targets = [leaf for leaf in terminals[::-1] if leaf not in explained][:_MOST_SEEDS]
        bred = bred_relations(replace(self.evolution, series=healthy), targets)
        seeds = [*(relation.residual for relation in fitted), *bred]
        return replace(self.evolution, terminals=[*terminals, *seeds])
