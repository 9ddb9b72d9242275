"""A fitted tree in the user's names: its indicators, signatures, groups, paths and accuracy."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError, listing
from faultwise.graphs import connected_components
from faultwise.indicators.expressions import notation
from faultwise.indicators.expressions.expression import Expression
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.trees.automatic import HeldOut
from faultwise.indicators.trees.inputs import is_blank
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import (
    UNKNOWN,
    Answers,
    Indicator,
    Node,
    Question,
    Tree,
    Verdicts,
    false_alarm_rate,
)
from faultwise.logs.cells.states import MISSING, StateCodes

_OVERLAP = 0.3  # the share of two classes' rows that must meet in leaves to make a group
_RIVAL_SHARE = 0.1
_ALWAYS, _NEVER = 0.9, 0.1


@dataclass(frozen=True)
class NamedIndicator:
    """An expression that a tree asks about, which is near zero on healthy rows."""

    name: str
    expression: Expression
    columns: tuple[str, ...]

    @property
    def text(self) -> str:
        return notation.text(self.expression, self.columns)

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(self.columns[index] for index in self.expression.signals)

    def to_sympy(self) -> Any:
        return notation.to_sympy(self.expression, self.columns)

    def __repr__(self) -> str:
        return f"{self.name} = {self.text}"


@dataclass(frozen=True)
class Step:
    """One question on a row's way to its leaf. `value` is NaN where a reading was missing."""

    question: str
    answer: bool
    value: float

    def __str__(self) -> str:
        found = "no reading" if np.isnan(self.value) else f"{self.value:.4g}"
        return f"{self.question}? {'yes' if self.answer else 'no'} ({found})"


@dataclass(frozen=True)
class Explanation:
    steps: tuple[Step, ...]
    labels: tuple[str, ...]
    """The diagnosis, then the labels that this path cannot tell from it."""

    def __str__(self) -> str:
        return "\n".join([*map(str, self.steps), "=> " + " or ".join(self.labels)])


def _candidates(label: int, probabilities: Floats, is_typical: Bools | bool) -> list[int]:
    ranked = np.argsort(-probabilities, kind="stable")
    rivals = ((probabilities >= _RIVAL_SHARE) | is_typical)[ranked] & (ranked != label)
    return [label, *ranked[rivals].tolist()]


def _asked_indicators(root: Node) -> list[Indicator]:
    """The indicators of a tree from its root down, without the plain readings."""
    level, asked = [root], []
    while level:
        asked += [node.question.indicator for node in level if node.question]
        level = [child for node in level for child in node.children]
    return [indicator for indicator in dict.fromkeys(asked) if indicator.threshold]


def signature_matrix(root: Node, training: Training, answers: Answers) -> Floats:
    """By class and expression, the share of rows past the threshold, over the best window."""
    rows = training.labelled
    shares: dict[Expression, Floats] = {}
    for indicator in _asked_indicators(root):
        if indicator.threshold:
            question = Question(indicator, 0, indicator.threshold)
            fires, known = answers.to(question, rows), ~answers.missing(question, rows)
            share = training.counts(rows[fires]) / np.maximum(training.counts(rows[known]), 1)
            shares[indicator.expression] = np.maximum(shares.get(indicator.expression, 0), share)
    return np.reshape(list(shares.values()), (-1, training.classes)).T


@dataclass(frozen=True)
class FittedTree:
    tree: Tree
    columns: tuple[str, ...]
    labels: tuple[str, ...]
    nominal: int
    dynamic: bool
    signatures: Floats
    held_out: HeldOut | None

    @cached_property
    def indicators(self) -> list[NamedIndicator]:
        prefix = "r"
        while any(name.rstrip("0123456789") == prefix != name for name in self.columns):
            prefix += "r"
        expressions = dict.fromkeys(asked.expression for asked in _asked_indicators(self.tree.root))
        return [
            NamedIndicator(f"{prefix}{number}", expression, self.columns)
            for number, expression in enumerate(expressions, 1)
        ]

    @cached_property
    def groups(self) -> list[list[int]]:
        """The sets of classes that end in the same leaves."""
        shares = self.tree.shares
        overlaps = np.array([np.minimum(own[:, None], shares).sum(axis=0) for own in shares.T])
        pairs = [(one, other) for one, other in np.argwhere(overlaps >= _OVERLAP).tolist()]
        groups = connected_components(range(len(self.labels)), pairs)
        return [group for group in groups if len(group) > 1]

    @cached_property
    def groups_of_leaves(self) -> dict[Node, list[int]]:
        """Each leaf's label, then each class that is common in it or often ends in it."""
        tree = self.tree
        leaves = zip(tree.leaves, tree.labels.tolist(), tree.seen, tree.shares, strict=True)
        return {
            leaf: _candidates(label, probabilities, shares > _OVERLAP)
            for leaf, label, probabilities, shares in leaves
        }

    def require(self, absent: Collection[str]) -> None:
        """Refuse a table that lacks a column which the tree asks about."""
        read = {self.columns[index] for index in self.tree.signals}
        if needed := set(absent) & (read | {column.rpartition("=")[0] for column in read}):
            raise FaultwiseError(
                f"the tree reads {listing(sorted(needed))}, which the table lacks; add it"
            )

    def verdicts(self, series: Series) -> Verdicts:
        return self.tree.verdicts(Answers(series), np.arange(len(series)))

    def groups_of(self, verdicts: Verdicts) -> list[list[int]]:
        """For each verdict, its label and the likely others. An unknown row could be anything."""
        leaves = len(self.tree.leaves)
        with_gaps = zip(
            verdicts.labels[leaves:].tolist(), verdicts.probabilities[leaves:], strict=True
        )
        others = (
            _candidates(label, probabilities, label == UNKNOWN)
            for label, probabilities in with_gaps
        )
        return [*self.groups_of_leaves.values(), *others]

    def title(self, indicator: Indicator) -> str:
        names = (
            named.name for named in self.indicators if named.expression == indicator.expression
        )
        name = next(names, None) or notation.text(indicator.expression, self.columns)
        return name if indicator.window == 1 else f"mean({name}, {indicator.window})"

    def question(self, question: Question) -> str:
        title, bound = self.title(question.indicator), notation.text(question.bound, self.columns)
        if question.direction < 0:
            return f"{title} < -({bound})" if question.bound.operands else f"{title} < -{bound}"
        return f"{title} > {bound}" if question.direction else f"abs({title}) > {bound}"

    def explain(self, series: Series, row: int) -> Explanation:
        answers, node, steps = Answers(series), self.tree.root, []
        while node.question:
            answer = bool(answers.to(node.question, np.array([row]))[0])
            value = float(answers.values(node.question.indicator)[row])
            steps.append(Step(self.question(node.question), answer, value))
            node = node.children[answer]
        verdicts = self.tree.verdicts(answers, np.array([row]))
        group = self.groups_of(verdicts)[verdicts.places[0]]
        return Explanation(tuple(steps), tuple((*self.labels, "unknown")[x] for x in group))

    def text(self) -> str:
        return "\n".join(self._lines(self.tree.root, "", ""))

    def _lines(self, node: Node, head: str, margin: str) -> Iterator[str]:
        if node.question is None:
            names = " or ".join(self.labels[x] for x in self.groups_of_leaves[node])
            yield f"{head}{names} ({node.counts.sum():,} rows)"
            return
        yield f"{head}{self.question(node.question)}?"
        yield from self._lines(node.children[0], f"{margin}|- no:  ", margin + "|  ")
        yield from self._lines(node.children[1], f"{margin}`- yes: ", margin + "   ")

    def signature_table(self) -> str:
        titles = [named.name for named in self.indicators]
        marks = np.select([self.signatures >= _ALWAYS, self.signatures > _NEVER], ["x", "~"], ".")
        width = max(map(len, self.labels))
        return "\n".join(
            "  ".join([name.ljust(width), *map(str.center, cells, map(len, titles))]).rstrip()
            for name, cells in zip(("", *self.labels), (titles, *marks), strict=True)
        )

    def summary(self) -> str:
        groups = (", ".join(self.labels[x] for x in group) for group in self.groups)
        sections = {
            "Indicators, near zero while healthy": "\n".join(map(repr, self.indicators))
            or "none found",
            "Signatures (x fires, ~ on some rows, . quiet)": self.indicators
            and self.signature_table(),
            "Tree": self.text(),
            "Not told apart": "\n".join(groups),
            "On held-out parts of the training log": self.held_out and str(self.held_out),
        }
        return "\n\n".join(
            f"{title}\n" + "\n".join(f"  {line}" for line in body.split("\n"))
            for title, body in sections.items()
            if body
        )


@dataclass(frozen=True)
class Score:
    accuracy: float
    by_group: float
    """The accuracy where any fault of the true one's group counts as right."""
    false_alarms: float

    @classmethod
    def of(cls, labels: Any, said: Ints, fitted: FittedTree) -> "Score":
        """Rows whose true label is blank do not count. Labels match however they are spelt."""
        if len(labels) != len(said):
            raise FaultwiseError(
                f"y has {len(labels):,} labels for {len(said):,} rows; give one a row"
            )
        code_of, given = StateCodes(fitted.labels), labels.tolist()
        codes = {label: MISSING if is_blank(label) else code_of(label) for label in set(given)}
        truth = np.array([codes[label] for label in given])
        truth, said = truth[truth != MISSING], said[truth != MISSING]
        if not (truth >= 0).any():
            raise FaultwiseError(
                f"no row has a label that the tree knows; its labels are {listing(fitted.labels)}"
            )
        right, alike = truth == said, np.zeros(len(truth), bool)
        for group in fitted.groups:
            faults = [label for label in group if label != fitted.nominal]
            alike |= np.isin(truth, faults) & np.isin(said, faults)
        alarms = false_alarm_rate(said, truth, fitted.nominal)
        return cls(float(right.mean()), float((right | alike).mean()), alarms)

    def __str__(self) -> str:
        return (
            f"accuracy {self.accuracy:.3f}, by group {self.by_group:.3f}, "
            f"false alarms {self.false_alarms:.1%}"
        )
