"""Diagnoses against the true labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from faultwise.arrays import Bools, Ints
from faultwise.diagnoser.diagnosed import Diagnosed
from faultwise.diagnoser.episodes import NOT_ASSESSED, stretches
from faultwise.errors import FaultwiseError


class Score(NamedTuple):
    label: str
    rows: int
    precision: float
    """NaN where the label was never given."""
    recall: float
    f1: float
    episodes: int
    named: int
    """The episodes in which it was given at least once."""
    delay: float
    """The median number of sampling periods from the start of those until then."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    diagnosis: Diagnosed
    names: tuple[str, ...]
    """The true labels, the healthy one first, then any other diagnoses."""
    confusion: Ints
    """Rows of each true label x diagnosis, both in the order of `names`."""
    scores: tuple[Score, ...]
    """For each label that occurs."""
    false_episodes: int
    """Alarms that touch no faulty row."""

    @property
    def macro_f1(self) -> float:
        return float(np.mean([score.f1 for score in self.scores]))

    @property
    def false_alarms(self) -> float:
        """The share of healthy rows in alarm."""
        healthy = self.confusion[0]
        return (
            float(healthy @ _is_alarm(self.names) / healthy.sum())
            if healthy.any()
            else float("nan")
        )

    def __str__(self) -> str:
        healthy = self.confusion[0].sum()
        totals = [
            f"Macro-F1 {self.macro_f1:.3f} on {self.confusion.sum():,} rows",
            f"False alarms: {_number(self.false_alarms, '.2%')} of {healthy:,} healthy rows; "
            f"false episodes: {self.false_episodes:,}",
        ]
        return "\n".join([*totals, "", *self._score_lines(), "", *self._confusion_lines()])

    def _score_lines(self) -> list[str]:
        table = [("label", "rows", "precision", "recall", "F1", "episodes named", "delay (rows)")]
        for score in self.scores:
            precision, recall, f1 = (
                _number(share, ".2f") for share in (score.precision, score.recall, score.f1)
            )
            named, delay = f"{score.named}/{score.episodes}", _number(score.delay, "g")
            if score.label == self.names[0]:
                named = delay = ""
            table.append((score.label, f"{score.rows:,}", precision, recall, f1, named, delay))
        return aligned(table)

    def _confusion_lines(self) -> list[str]:
        shown = np.flatnonzero(self.confusion.any(axis=0) | self.confusion.any(axis=1))
        table, others = [["true \\ diagnosed", *map(str, range(1, len(shown) + 1))]], []
        for place, row in enumerate(shown, 1):
            if self.confusion[row].any():
                counts = (str(count or "·") for count in self.confusion[row, shown])
                table.append([f"{place:>2} {self.names[row]}", *counts])
            else:
                others.append(f"{place} {self.names[row]}")
        return aligned(table) + ([f"Also diagnosed: {', '.join(others)}"] if others else [])

    __repr__ = __str__


def _is_alarm(names: Sequence[str]) -> Bools:
    return np.array([at > 0 and name != NOT_ASSESSED for at, name in enumerate(names)])


def _number(value: float, form: str) -> str:
    return "-" if np.isnan(value) else format(value, form)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines with the first column to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        " ".join([name.ljust(first), *map(str.rjust, rest, (w + 1 for w in widths))]).rstrip()
        for name, *rest in rows
    ]


def evaluate(diagnosis: Diagnosed) -> Evaluation:
    log, rows = diagnosis.log, diagnosis.rows
    if log.excluded is not None and log.excluded.all():
        raise FaultwiseError("--exclude leaves no rows to score; shorten its periods")
    if log.labels is None or not np.any(log.labels >= 0):
        column = f"no column {log.layout.label!r}" if log.layout.label else "no labels"
        raise FaultwiseError(f"the log has {column} to compare with; give --label or --events")
    truth = log.labels
    names = tuple(dict.fromkeys([*log.label_names, *rows["diagnosis"].unique(maintain_order=True)]))
    given = rows["diagnosis"].cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
    for label, name in enumerate(log.label_names):
        if "+" in name:  # several faults at once, in any order
            found = rows["faults"].str.split("+").list.sort().list.join("+")
            same = (found == "+".join(sorted(name.split("+")))).to_numpy()
            given[(truth == label) & same] = label
    pairs = (truth * len(names) + given)[truth >= 0]
    confusion = np.bincount(pairs, minlength=len(names) ** 2).reshape(len(names), -1)
    clock, delays = np.cumsum(log.elapsed), [list[float]() for _ in names]
    for start, stop in pairwise(stretches(truth, log.starts).tolist()):
        if truth[start] >= 0:
            hits = start + np.flatnonzero(given[start:stop] == truth[start])
            delays[truth[start]].append(clock[hits[0]] - clock[start] if len(hits) else np.nan)
    scores = tuple(
        _score(names[label], confusion, label, delays[label])
        for label in np.flatnonzero(confusion.any(axis=1)).tolist()
    )
    return Evaluation(
        diagnosis,
        names,
        confusion,
        scores,
        _false_episodes(_is_alarm(names)[given], truth, log.starts),
    )


def _score(name: str, confusion: Ints, label: int, delays: list[float]) -> Score:
    right, rows, given = (
        int(n) for n in (confusion[label, label], confusion[label].sum(), confusion[:, label].sum())
    )
    named = [delay for delay in delays if not np.isnan(delay)]
    return Score(
        name,
        rows,
        right / given if given else np.nan,
        right / rows,
        2 * right / (rows + given),
        len(delays),
        len(named),
        float(np.median(named)) if named else np.nan,
    )


def _false_episodes(alarms: Bools, truth: Ints, starts: Ints) -> int:
    firsts = stretches(alarms.astype(np.int64), starts)[:-1]
    return int(np.sum(alarms[firsts] & (np.maximum.reduceat(truth, firsts) == 0)))
