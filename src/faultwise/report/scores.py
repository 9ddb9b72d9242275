"""What a page says of an evaluation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from faultwise.diagnoser import Evaluation
from faultwise.diagnoser.episodes import stretches
from faultwise.report.axis import Places, Spans, longest

MOST_IN_MATRIX = 80
_COLUMNS_ON_PAPER = 18


class Block(NamedTuple):
    """As many columns of the confusion matrix as fit across a sheet of paper."""

    columns: list[str]
    rows: list[tuple[str, list[float]]]


def confusion_blocks(evaluation: Evaluation) -> Iterator[Block]:
    counts, names = evaluation.confusion, evaluation.names
    rows = np.flatnonzero(counts.any(axis=1))[:MOST_IN_MATRIX]
    columns = np.flatnonzero(counts.any(axis=0) | counts.any(axis=1))[:MOST_IN_MATRIX]
    for first in range(0, len(columns), _COLUMNS_ON_PAPER):
        own = columns[first : first + _COLUMNS_ON_PAPER]
        shares = {names[row]: counts[row, own] / counts[row].sum() for row in rows}
        yield Block(
            [names[column] for column in own],
            [(name, row.tolist()) for name, row in shares.items() if row.any()],
        )


def score_rows(evaluation: Evaluation) -> Iterator[dict[str, object]]:
    """Each label's scores, and the share of its commonest wrong diagnosis."""
    for score in evaluation.scores:
        label = evaluation.names.index(score.label)
        wrong = evaluation.confusion[label] * (np.arange(len(evaluation.names)) != label)
        mistake = evaluation.names[wrong.argmax()], wrong.max() / score.rows
        yield score._asdict() | {"healthy": label == 0, "mistake": mistake if wrong.any() else None}


def true_spans(evaluation: Evaluation, places: Places, most: int) -> Iterator[tuple[str, Spans]]:
    """Each fault's, by the labels."""
    log = evaluation.diagnosis.log
    assert log.labels is not None
    edges = stretches(log.labels, np.append(log.starts, places.gaps[:most]))
    faulty = np.flatnonzero(log.labels[edges[:-1]] > 0)
    faulty = faulty[longest(np.diff(edges)[faulty], most)]
    labels = log.labels[edges[faulty]]
    for label in np.unique(labels).tolist():
        own = faulty[labels == label]
        yield log.label_names[label], places.spans(edges[own], edges[own + 1])
