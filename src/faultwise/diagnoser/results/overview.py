"""A model in a screen or two: its relations, and its faults' detectability and isolability."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import polars as pl

from faultwise.arrays import Floats
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.hypotheses.likelihood import DRIFT, OFFSET
from faultwise.diagnoser.knowledge.sheet import IGNORE, INPUT, MEASURED, Entry
from faultwise.diagnoser.results.equations import equations_of
from faultwise.errors import listing

ALIKE = 0.9
"""The cosine of two sensors' directions, from which one may be blamed for the other."""
_WIDEST = 40


def directions_of(fitted: Fitted) -> Floats:
    """Sensors x relations: the t-statistic that an offset of one unit gives each level."""
    hypotheses, first = fitted.model.hypotheses, len(fitted.labels) + 1
    count = len(fitted.channels)
    starts = hypotheses.starts[0, first : first + count + 1]
    slopes, matrix = hypotheses.slopes[starts[0] : starts[-1]], np.zeros((count, count))
    matrix[np.repeat(np.arange(count), np.diff(starts)), slopes["relation"]] = slopes["steady"]
    return matrix * np.sqrt(hypotheses.sensor_traits["weight"][0])


def cosines(fitted: Fitted) -> Floats:
    """Sensors x sensors: the absolute cosine of their directions."""
    directions = directions_of(fitted)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300
    return np.abs(directions @ directions.T)


def smallest_offsets(fitted: Fitted) -> tuple[Floats, Floats]:
    """In each signal's unit, the offset at its bound: if it creeps in, and if it comes at once."""
    first, count = len(fitted.labels) + 1, len(fitted.channels)
    own = fitted.model.hypotheses.sensitivities[0, first : first + count]
    with np.errstate(divide="ignore"):
        slow = 1 / (own[:, DRIFT] * np.linalg.norm(directions_of(fitted), axis=1))
        return slow, np.minimum(slow, 1 / own[:, OFFSET])


def non_isolable(fitted: Fitted) -> list[tuple[str, ...]]:
    """Groups of blamed faults, and pairs of sensors whose drifts look the same."""
    alike, names = cosines(fitted) > ALIKE, fitted.subjects
    sensors = np.isin(fitted.channels, fitted.inputs.sensors) & np.isfinite(
        smallest_offsets(fitted)[0]
    )
    pairs = combinations(np.flatnonzero(sensors).tolist(), 2)
    groups = [fault.members for fault in fitted.blamed if fault.members[1:]]
    return [*groups, *((names[a], names[b]) for a, b in pairs if alike[a, b])]


def overview_lines(fitted: Fitted) -> Iterator[str]:
    equations, (slow, sudden) = equations_of(fitted), smallest_offsets(fitted)
    entries = {entry.column: entry for entry in fitted.background.signals}
    rows = [("Signal", "To within", "Drift seen", "Jump seen", "Explained by")]
    for at, (equation, channel) in enumerate(zip(equations, fitted.channels, strict=True)):
        signal = fitted.inputs.signal(channel)
        sizes = [_size(size, signal.unit) for size in (equation.scale, slow[at], sudden[at])]
        if signal.name in entries and entries[signal.name].role == INPUT:
            rows.append((equation.signal, "", "", "", "an input"))
        elif not equation.is_rule:
            sizes[1:] = ("", "") if signal.states else sizes[1:]
            rows.append((equation.signal, *sizes, ", ".join(equation.reads) or "nothing"))  # type: ignore[arg-type]
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*rows, strict=True)]
    for name, *sizes, reads in rows:
        cells = (f"{size:>{width}}" for size, width in zip(sizes, widths[1:], strict=False))
        yield "  ".join([f"{name:{widths[0]}}", *cells, reads])
    yield ""
    for at, law in zip(fitted.inputs.rules, fitted.laws, strict=True):
        sizes = [_size(size, None) for size in (equations[at].scale, slow[at])]
        yield f"Rule, to within {sizes[0]}, and broken from {sizes[1]}: {law.formula}"
        for side, faults in (("high", law.high * law.may_rise), ("low", law.low * law.may_fall)):
            if faults:
                yield f"  too {side}: {listing(faults, 20)}"
    yield from (line for line in fitted.summary if line.startswith(("Judged", "Operating", "On ")))
    if fitted.labels[1:]:
        yield f"Labelled faults: {listing(fitted.labels[1:], 30)}"
    if fitted.components:
        yield f"Components: {listing(dict.fromkeys(part.name for part in fitted.components), 30)}"
    if pairs := [group for group in non_isolable(fitted) if group[0] in fitted.subjects]:
        yield f"Drifts that cannot be told apart: {listing(map(' and '.join, pairs), 12, '; ')}"
    yield from fitted.caveats


def _size(size: float, unit: str | None) -> str:
    if not size < 1e12:
        return "never"
    return f"{float(f'{size:.2g}'):g} {unit or ''}".strip()


def draft_sheet(fitted: Fitted) -> pl.DataFrame:
    """The signals sheet as far as it was given, with the fit's findings in its blanks."""
    inputs, known = fitted.inputs, {entry.column: entry for entry in fitted.background.signals}
    names = inputs.layout.names
    periods = {names[angle["signal"]]: float(angle["period"]) for angle in inputs.angles}
    is_driver = fitted.model.hypotheses.sensor_traits["weight"][0] == 0
    drivers = {inputs.signal(channel).name for channel in fitted.channels[is_driver]}
    owners = {column: part.name for part in fitted.background.parts for column in part.own}
    rows = []
    for name, unit in ((signal.name, signal.unit) for signal in fitted.layout.signals):
        entry = known.pop(name, Entry(name))
        role = IGNORE if name not in names else INPUT if name in drivers else MEASURED
        found = name, role, owners.get(name), unit, periods.get(name)
        rows.append((*(a or b for a, b in zip(entry, found, strict=False)), entry.low, entry.high))
    kinds = [pl.String] * 4 + [pl.Float64] * 3
    schema = dict(zip(Entry._fields, kinds, strict=True))
    return pl.DataFrame([*rows, *known.values()], schema, orient="row").with_columns(
        pl.col(pl.String).replace("", None)
    )
