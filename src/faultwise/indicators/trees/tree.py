"""The diagnosis tree: its questions, its growth (Algorithm 1), and its verdict on a row."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.indicators.expressions.expression import Expression
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.trees.training import Training
from faultwise.progress import Progress, silent

UNKNOWN = -1
"""The label of a row that has none of the readings that the tree asks about."""

_NEGLIGIBLE = 0.004  # of a class; a question that puts fewer rows right is pruned
_FEW_ANSWERED = 0.1  # of a class; below this share, gaps are how that class looks
_TRUST_IN_ANSWERS = 20  # the training rows with gaps that weigh as much as a row's own answers


@dataclass(frozen=True)
class Indicator:
    """The mean of `expression` over `window` rows, which counts as zero up to `threshold`."""

    expression: Expression
    threshold: Expression | None = None
    """None for a plain reading, which has no healthy value."""
    window: int = 1

    def values(self, series: Series) -> Floats:
        return series.running_mean(self.expression.evaluate(series), self.window)


@dataclass(frozen=True)
class Question:
    """Is the indicator above `bound` (`direction` 1), below its negative (-1), or either (0)?"""

    indicator: Indicator
    direction: int
    bound: Expression

    def answers(self, values: Floats, bounds: Floats) -> Bools:
        """A missing value answers no."""
        return (self.direction * values if self.direction else np.abs(values)) > bounds


@dataclass(frozen=True, eq=False)
class Node:
    counts: Ints
    """The training rows of each class that came here."""
    answered: Ints
    """Those of them that met no gap on the way."""
    episodes: float
    """How many episodes of equal length those rows amount to."""
    question: Question | None = None
    children: tuple["Node", ...] = ()
    """For the answers no and yes."""

    def nodes(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.nodes()

    def leaves(self) -> list["Node"]:
        return [node for node in self.nodes() if not node.children]


@dataclass(frozen=True)
class Answers:
    """Questions put to one series, with each indicator computed once."""

    series: Series
    _values: dict[Indicator, Floats] = field(default_factory=dict)

    def values(self, indicator: Indicator) -> Floats:
        if indicator not in self._values:
            self._values[indicator] = indicator.values(self.series)
        return self._values[indicator]

    def to(self, question: Question, rows: Ints) -> Bools:
        bounds = question.bound.evaluate(self.series, rows)
        return question.answers(self.values(question.indicator)[rows], bounds)

    def missing(self, question: Question, rows: Ints) -> Bools:
        return np.isnan(self.values(question.indicator)[rows])


Splitter = Callable[[Ints], Question | None]
"""Gives the question for a node's rows, or None to make it a leaf."""


def grow(
    training: Training,
    splitter: Splitter,
    max_depth: int,
    answers: Answers,
    progress: Progress = silent,
) -> Node:
    gaps = np.zeros(len(training.labels), bool)
    waiting = deque([(training.labelled, 0)])
    grown: list[tuple[Node, int]] = []  # each node so far, and the place of its first child
    settled = 0
    while waiting:
        progress("growing the tree", settled / len(training.labelled))
        rows, depth = waiting.popleft()
        answered = training.counts(rows[~gaps[rows]])
        node = Node(training.counts(rows), answered, training.count_episodes(rows))
        question = splitter(rows) if depth < max_depth else None
        if question and 0 < (yes := answers.to(question, rows)).sum() < len(rows):
            grown.append((replace(node, question=question), len(grown) + 1 + len(waiting)))
            gaps[rows] |= answers.missing(question, rows)
            waiting += [(rows[~yes], depth + 1), (rows[yes], depth + 1)]
        else:
            grown.append((node, 0))
            settled += len(rows)

    nodes: dict[int, Node] = {}
    for index, (node, first) in reversed(list(enumerate(grown))):
        nodes[index] = replace(node, children=(nodes[first], nodes[first + 1])) if first else node
    return nodes[0]


def pruned(root: Node, weights: Floats) -> Node:
    """Without the questions that put next to no rows right, by each class's weight of a row."""

    def prune(node: Node) -> Node:
        kept = replace(node, children=tuple(map(prune, node.children)))
        counts = np.array([leaf.counts for leaf in kept.leaves()]) * weights
        label, labels = (node.counts * weights).argmax(), counts.argmax(axis=1)
        gained = counts.max(axis=1).sum() - counts[:, label].sum()
        # A lead of a few rows in a near tie is chance, and would split faults that look the same.
        noise = np.sqrt(counts[labels != label, label].sum() * weights[label])
        if gained > noise + _NEGLIGIBLE * root.counts[labels].min():
            return kept
        return replace(node, question=None, children=())

    return prune(root)


def _route(
    root: Node, answers: Answers, rows: Ints, *, both_ways: bool = False
) -> Iterator[tuple[Ints, Bools]]:
    """For each leaf in turn, the positions in `rows` that end there, and which of those met a gap.

    A question without its readings answers no, or with `both_ways`, both no and yes.
    """
    waiting = [(root, np.arange(len(rows)), np.zeros(len(rows), bool))]
    while waiting:
        node, places, gaps = waiting.pop()
        if node.question is None:
            yield places, gaps
            continue
        yes, missing = (ask(node.question, rows[places]) for ask in (answers.to, answers.missing))
        ways = (yes | (missing & both_ways), ~yes)
        for child, way in zip(node.children[::-1], ways, strict=True):
            waiting.append((child, places[way], (gaps | missing)[way]))


class Verdicts(NamedTuple):
    """The leaves' verdicts, then one for each row that met a gap. Row r has `places[r]`."""

    probabilities: Floats
    labels: Ints
    places: Ints


@dataclass(frozen=True, eq=False)
class Tree:
    root: Node
    weights: Floats
    """A label is the class whose probability, times its weight, is greatest."""
    pseudocounts: Floats | float = 0.0
    """A Dirichlet prior: the episodes of each class that are added to each leaf's own."""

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
        # Only rows with gaps reach some leaves, whose shares must then come from those rows.
        with_gaps = 1e-9 * np.array([leaf.counts for leaf in self.leaves])
        return _normalised(self.shares * self.root.counts + with_gaps)

    @cached_property
    def probabilities(self) -> Floats:
        """By leaf, each class's probability on a run that the tree has not seen."""
        return self.smoothed(self.pseudocounts)

    def smoothed(self, pseudocounts: Floats | float) -> Floats:
        episodes = np.array([[leaf.episodes] for leaf in self.leaves])
        return _normalised(episodes * self.seen + pseudocounts)

    @cached_property
    def labels(self) -> Ints:
        return (self.probabilities * self.weights).argmax(axis=1)

    def verdicts(self, answers: Answers, rows: Ints) -> Verdicts:
        places, gaps = np.empty(len(rows), np.intp), np.empty(len(rows), bool)
        for leaf, (ending, met_gap) in enumerate(_route(self.root, answers, rows)):
            places[ending], gaps[ending] = leaf, met_gap
        blank = np.ones(len(rows), bool)
        for index in self.signals or range(len(answers.series.columns)):
            blank[blank] = np.isnan(answers.series.columns[index, rows[blank]])
        gaps |= blank
        probabilities = self._despite_gaps(answers, rows[gaps], places[gaps])
        labels = (probabilities * self.weights).argmax(axis=1)
        labels[blank[gaps]], probabilities[blank[gaps]] = UNKNOWN, _normalised(self.root.counts)
        places[gaps] = len(self.leaves) + np.arange(len(labels))
        return Verdicts(
            np.vstack([self.probabilities, probabilities]), np.append(self.labels, labels), places
        )

    def _despite_gaps(self, answers: Answers, rows: Ints, leaves: Ints) -> Floats:
        """From the leaves that a row's answers allow, and the gappy training rows in its own."""
        allowed = np.zeros((len(rows), len(self.weights)))
        sizes = self.shares @ self.root.counts + 1e-9
        for leaf, (ending, _) in enumerate(_route(self.root, answers, rows, both_ways=True)):
            allowed[ending] += sizes[leaf] * self.probabilities[leaf]
        with_gaps = np.array([leaf.counts - leaf.answered for leaf in self.leaves])
        return _normalised(_TRUST_IN_ANSWERS * _normalised(allowed) + with_gaps[leaves])


def _normalised(counts: Floats | Ints) -> Floats:
    return counts / counts.sum(axis=-1, keepdims=True)


def false_alarm_rate(said: Ints, truth: Ints, nominal: int) -> float:
    """The share of healthy rows that are given a fault."""
    said = said[truth == nominal]
    return float(((said != nominal) & (said != UNKNOWN)).sum() / max(len(said), 1))
