"""The diagnosis tree and its breadth-first growth (Algorithm 1)."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.trees.indicator import Indicator, Question
from faultwise.indicators.trees.training import Training
from faultwise.progress import Progress, silent

_NEGLIGIBLE = 0.004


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
        doubt = np.sqrt(counts[labels != label, label].sum() * weights[label])
        if gained > doubt + _NEGLIGIBLE * root.counts[labels].min():
            return kept
        return replace(node, question=None, children=())

    return prune(root)


def ends(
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
