"""The lines of the charts, thinned so that their size does not grow with the log.

A point stands for a stretch of rows. No stretch spans a long gap, or an edge of an episode that has
a card.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser import Diagnosed
from faultwise.diagnoser.episodes import Comparison, Deviations
from faultwise.report.axis import Places
from faultwise.report.cases import Card

COARSEST = 16
"""Points in a card's chart."""
_FINEST, _MOST_IN_LOG = 600, 40_000
_CASE_WEIGHT = 4


class Subject(NamedTuple):
    """A case or an episode."""

    card: Card
    rows: Ints
    window: tuple[int, int]
    """The start and stop of the rows that its charts show."""


class Series(NamedTuple):
    """The lines count units of 10 ** `exponent`, since whole numbers compress well."""

    name: str
    unit: str | None
    states: Sequence[str]
    thresholds: Sequence[float]
    scale: float
    exponent: int
    start: Floats
    length: Floats
    measured: Floats
    """The mean of the rows that have an expected value or, if none has, of all."""
    below: Floats
    """This and the next are how far the extremes of all rows lie from that."""
    above: Floats
    difference: Floats | None
    """Measured less expected."""
    sizes: list[tuple[str, Floats]]
    """For each fault whose cases this signal sizes, the diagnoser's estimate of that size."""


class Chart(NamedTuple):
    series: int
    words: str
    difference: float | None
    """The mean on the subject's rows."""


def comparison_of(found: Diagnosed, name: str, is_assessed: Bools) -> Comparison:
    """The model does not speak for rows that it did not assess."""
    if name not in found.signals:
        at = found.log.layout.names.index(name)
        return Comparison(found.log.layout.signals[at], found.log.values[:, at])
    own = found.comparison(found.signals.index(name))
    if own.expected is None:
        return own
    return own._replace(expected=np.where(is_assessed, own.expected, np.nan))


def draw_subjects(
    found: Diagnosed, places: Places, is_assessed: Bools, subjects: Sequence[Subject], points: int
) -> tuple[list[Series], list[list[Chart]]]:
    """Half of the points go to the whole log, and half to the subjects' windows."""
    users = defaultdict(list)
    for number, subject in enumerate(subjects):
        for name, _ in subject.card.signals:
            users[name].append(number)
    levels: dict[str, dict[str, Deviations]] = defaultdict(dict)
    for case in found.case_list:
        if case.deviations and len(case.deviations.rows):
            levels[case.deviations.signal][case.fault] = case.deviations
    weights = {name: _CASE_WEIGHT if name in levels else 1 for name in users}
    share = int(np.clip(points // max(2 * sum(map(len, users.values())), 1), COARSEST, _FINEST))
    windows = [
        np.append(even_edges(*own.window, share), (own.rows[0], own.rows[-1] + 1))
        for own in subjects
    ]
    series, means = [], {}
    for name, numbers in users.items():
        count = min(points * weights[name] // (2 * sum(weights.values())) + 1, _MOST_IN_LOG)
        parts = [even_edges(0, len(found.log), count), places.gaps[: count // 4]]
        edges = np.unique(np.concatenate([*parts, *(windows[number] for number in numbers)]))
        own = comparison_of(found, name, is_assessed)
        thinned = thin(own, places, edges, levels[name].items())
        series.append(thinned._replace(name=name, thresholds=found.thresholds(name)))
        for number in numbers:
            means[number, name] = _mean_difference(own, subjects[number].rows)
    positions = {name: at for at, name in enumerate(users)}
    return series, [
        [Chart(positions[name], words, means[number, name]) for name, words in own.card.signals]
        for number, own in enumerate(subjects)
    ]


def even_edges(start: int, stop: int, most: int) -> Ints:
    count = min(most, stop - start)
    return start + np.arange(count + 1) * (stop - start) // count


def thin(
    own: Comparison, places: Places, edges: Ints, levels: Iterable[tuple[str, Deviations]] = ()
) -> Series:
    signal, measured, expected, scale = own
    firsts, is_read = edges[:-1], np.isfinite(measured)

    def mean(values: Floats, counts: Bools) -> Floats:
        sums = np.add.reduceat(np.where(counts, values, 0.0), firsts, dtype=float)
        return sums / np.add.reduceat(counts, firsts)

    with np.errstate(invalid="ignore", over="ignore"):
        middle, difference, sizes = mean(measured, is_read), None, []
        if expected is not None:
            is_compared = is_read & np.isfinite(expected)
            difference = mean(measured - expected, is_compared)
            middle = np.where(np.isnan(difference), middle, mean(measured, is_compared))
            for fault, level in levels:
                sizes.append((fault, mean(*_on_every_row(level, places, is_compared))))
        exponent = exponent_of(middle, scale)
        return Series(
            signal.name,
            signal.unit,
            signal.states,
            thresholds=(),
            scale=scale,
            exponent=exponent,
            start=places.starts[firsts],
            length=places.durations(firsts, edges[1:]),
            measured=in_units(middle, exponent),
            below=in_units(middle - np.fmin.reduceat(measured, firsts), exponent),
            above=in_units(np.fmax.reduceat(measured, firsts) - middle, exponent),
            difference=None if difference is None else in_units(difference, exponent),
            sizes=[(fault, in_units(line, exponent)) for fault, line in sizes],
        )


def in_units(line: Floats, exponent: int) -> Floats:
    return np.rint(line / 10.0**exponent) + 0.0  # which leaves no negative zero


def _on_every_row(level: Deviations, places: Places, is_compared: Bools) -> tuple[Floats, Bools]:
    """Also gives the rows for which that holds: not those between the levels of two runs."""
    rows = np.arange(len(is_compared))
    is_within = np.interp(rows, level.rows, places.runs[level.rows]) == places.runs
    return np.interp(rows, level.rows, level.sizes), is_compared & is_within


def exponent_of(values: Floats, scale: float) -> int:
    """To resolve a twentieth of the usual error, and a five-hundredth of the usual range."""
    known = values[np.isfinite(values)]
    spread = float(np.ptp(np.quantile(known, [0.01, 0.99]))) if len(known) else 0.0
    sizes = [size for size in (scale / 20, spread / 500) if 1e-200 < size < 1e200]
    return int(np.floor(np.log10(min(sizes, default=1e-6))))


def _mean_difference(own: Comparison, rows: Ints) -> float | None:
    if own.expected is None:
        return None
    differences = own.measured[rows] - own.expected[rows]
    differences = differences[np.isfinite(differences)]
    return float(differences.mean()) if len(differences) else None
