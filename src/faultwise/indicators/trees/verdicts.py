"""What a grown tree says of a row: each class's probability, and one label."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.indicators.trees.tree import Answers, Node, ends

UNKNOWN = -1
"""The label of a row that has none of the readings that the tree asks about."""

_FEW_ANSWERED = 0.1  # of a class; below this share, gaps are how that class looks
_TRUST_IN_ANSWERS = 20  # the training rows with gaps that weigh as much as a row's own answers


class Verdicts(NamedTuple):
    """The leaves' verdicts, then one for each row that met a gap. Row r has `places[r]`."""

    chances: Floats
    labels: Ints
    places: Ints


@dataclass(frozen=True, eq=False)
class Tree:
    root: Node
    weights: Floats
    """A label is the class whose probability, times its weight, is greatest."""
    doubt: Floats | float = 0.0
    """The imagined episodes of each class that join each leaf's own."""

    @cached_property
    def leaves(self) -> list[Node]:
        return self.root.leaves()

    @cached_property
    def signals(self) -> list[int]:
        """The columns that its questions read."""
        asked = (node.question.indicator for node in self.root.nodes() if node.question)
        return sorted({index for indicator in asked for index in indicator.expression.signals})

    @cached_property
    def shares(self) -> Floats:
        """By leaf, how much of each class ends there when no reading is missing."""
        answered = np.array([leaf.answered for leaf in self.leaves])
        usual = answered.sum(axis=0) >= _FEW_ANSWERED * self.root.counts
        counts = np.where(usual, answered, [leaf.counts for leaf in self.leaves])
        return counts / np.maximum(counts.sum(axis=0), 1)

    @cached_property
    def seen(self) -> Floats:
        """By leaf, each class's share of the training rows there."""
        # Only rows with gaps reach some leaves, and then those must speak.
        with_gaps = 1e-9 * np.array([leaf.counts for leaf in self.leaves])
        return _normalised(self.shares * self.root.counts + with_gaps)

    @cached_property
    def chances(self) -> Floats:
        """By leaf, each class's probability on a run that the tree has not seen."""
        return self.doubted(self.doubt)

    def doubted(self, doubt: Floats | float) -> Floats:
        episodes = np.array([[leaf.episodes] for leaf in self.leaves])
        return _normalised(episodes * self.seen + doubt)

    @cached_property
    def labels(self) -> Ints:
        return (self.chances * self.weights).argmax(axis=1)

    def verdicts(self, answers: Answers, rows: Ints) -> Verdicts:
        places, gaps = np.empty(len(rows), np.intp), np.empty(len(rows), bool)
        for leaf, (ending, met_gap) in enumerate(ends(self.root, answers, rows)):
            places[ending], gaps[ending] = leaf, met_gap
        blank = np.ones(len(rows), bool)
        for index in self.signals or range(len(answers.series.columns)):
            blank[blank] = np.isnan(answers.series.columns[index, rows[blank]])
        gaps |= blank
        chances = self._despite_gaps(answers, rows[gaps], places[gaps])
        labels = (chances * self.weights).argmax(axis=1)
        labels[blank[gaps]], chances[blank[gaps]] = UNKNOWN, _normalised(self.root.counts)
        places[gaps] = len(self.leaves) + np.arange(len(labels))
        return Verdicts(np.vstack([self.chances, chances]), np.append(self.labels, labels), places)

    def _despite_gaps(self, answers: Answers, rows: Ints, leaves: Ints) -> Floats:
        """From the leaves that a row's answers allow, and the gappy training rows in its own."""
        allowed = np.zeros((len(rows), len(self.weights)))
        sizes = self.shares @ self.root.counts + 1e-9
        for leaf, (ending, _) in enumerate(ends(self.root, answers, rows, both_ways=True)):
            allowed[ending] += sizes[leaf] * self.chances[leaf]
        with_gaps = np.array([leaf.counts - leaf.answered for leaf in self.leaves])
        return _normalised(_TRUST_IN_ANSWERS * _normalised(allowed) + with_gaps[leaves])


def _normalised(counts: Floats | Ints) -> Floats:
    return counts / counts.sum(axis=-1, keepdims=True)
