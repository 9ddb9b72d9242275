"""The indicators of a model's network: each relation's smoothed deviation, over its spread."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.networks.residuals import Residuals, clipped, smoothed
from faultwise.diagnoser.training import Training
from faultwise.errors import FaultwiseError
from faultwise.indicators.expressions.expression import apply, constant, rounded
from faultwise.indicators.expressions.formulas import needed, read_formulas
from faultwise.logs import Layout

LARGEST_LEVEL = 40.0
"""In spreads. A deviation is cut there, so that a spike or a repaired fault is soon forgotten."""
_FEWEST_ROWS = 20


@dataclass(frozen=True, eq=False)
class Levels:
    """There is one for each relation in each set of relations, unless it is weather or load."""

    names: list[str]
    texts: list[str]
    any_read: str
    """A formula that is 1 where any level has a value, and else missing."""
    formulas: list[tuple[str, str]]
    """The named formulas that those use."""
    groups: Ints
    relations: Ints
    spreads: Floats
    """On healthy rows, in the relation's scales."""
    rows: Training | None
    """Their values on the model's history, with its labels."""


def levels_of(fitted: Fitted) -> Levels:
    sensor_traits = fitted.model.hypotheses.sensor_traits
    groups, relations = np.nonzero(sensor_traits["weight"])
    if not len(groups):
        raise FaultwiseError("every signal of this model is an input, so it has no indicator")
    own = sensor_traits[groups, relations]
    spreads = own["scale"] / np.sqrt(own["weight"]) / own["trust"]
    names = [
        f"{fitted.subjects[relation]} residual" + f" in mode {group + 1}" * (len(sensor_traits) > 1)
        for group, relation in zip(groups, relations, strict=True)
    ]
    residuals, span = Residuals(fitted), fitted.model.settings[0]["level_span"]
    writer = residuals.writer
    deviations = [
        writer.define(f"{name}, in scales", residuals.deviation(group, relation))
        for name, group, relation in zip(names, groups.tolist(), relations.tolist(), strict=True)
    ]

    def written(spreads: Floats) -> list[str]:
        scores = (own / constant(rounded(s, 4)) for own, s in zip(deviations, spreads, strict=True))
        levels = (smoothed(clipped(z, -LARGEST_LEVEL, LARGEST_LEVEL), span) for z in scores)
        return [writer.text(level, "level") for level in levels]

    def evaluated(texts: list[str], rows: Training) -> Floats:
        derivation = read_formulas(writer.named, [*zip(names, texts, strict=True)], fitted.layout)
        values = columns_of(rows.values, fitted.layout, derivation.layout)
        return derivation.of(values, rows.elapsed)[0]

    texts, rows = written(spreads), _labelled_rows(fitted)
    if rows is not None:
        # Its baselines and its smoothing are cruder, so a level may spread more than the model's.
        spreads *= np.maximum(list(map(_spread, evaluated(texts, rows)[rows.settled].T)), 1.0)
        texts = written(spreads)
        rows = Training(evaluated(texts, rows), rows.elapsed, rows.labels, rows.label_count)
    are_read = (apply("equal", own, own) for own in deviations)
    any_read = writer.text(reduce(partial(apply, "any"), are_read), "any is read")
    formulas = needed(writer.named, [*texts, any_read])
    return Levels(names, texts, any_read, formulas, groups, relations, spreads, rows)


def columns_of(values: Floats, layout: Layout, wanted: Layout) -> Floats:
    return np.take(values, list(map(layout.names.index, wanted.names)), axis=1)


def _labelled_rows(fitted: Fitted) -> Training | None:
    """The history, with its labels numbered as the model's."""
    if fitted.history is None:
        return None
    rows, numbers = fitted.history.rows, {name: at for at, name in enumerate(fitted.labels)}
    codes = np.array([*(numbers.get(name, -1) for name in fitted.history.names), -1])
    return Training(rows.values, rows.elapsed, codes[rows.labels], len(fitted.labels))


def _spread(levels: Floats) -> float:
    """The root mean square, with the largest few cut."""
    sizes = np.abs(levels[~np.isnan(levels)])
    if len(sizes) < _FEWEST_ROWS:
        return 0.0
    return float(np.sqrt(np.mean(np.minimum(sizes, np.quantile(sizes, 0.98)) ** 2)))
