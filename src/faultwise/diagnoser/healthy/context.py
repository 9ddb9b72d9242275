"""Operating modes and cycles: where a row lies in them, and how a fit finds them.

A mode is a cluster of rows, such as stops, that several signals set well apart. In a cycle, signals
repeat their course in every run, or in every step of a recipe.
"""

import warnings
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, Record, Records, forward_filled
from faultwise.compiled import strict

PLACE = np.dtype(
    [
        ("mode", "i8"),
        ("dwell", "i8"),  # periods since its set of relations took over
        ("cell", "i8"),  # the row of the cycle's profile
        ("step", "i8"),
        ("phase", "i8"),  # periods since the step began
        ("is_new", "i8"),  # whether the phase is not known, or the cycle has none like it
        ("is_lost", "i8"),  # whether the step's start was missed
        ("was_blank", "i8"),  # the marker, on the last row
    ]
)

MOST_MODES = 8
_MOST_ROWS, _BLOCK = 10_000, 25
_FEWEST_ROWS, _LEAST_SHARE = 30, 0.01
# Separation is the distance of two means over the sum of the standard deviations. Cutting a
# uniform distribution in two gives 1.7.
_APART = 3.0
_FEWEST_SIGNALS = 3
_FEWEST_MODE_VISITS = 3
_BRIEF = 4  # rows a visit, below which modes share their relations

FEWEST_VISITS = 12
_MOST_STEPS = 12
_MOST_CELLS = 2_000
_CLEAR_SHARE = 0.3  # of a signal's variance within steps, that the phase explains
_FEWEST_FOLLOWERS = 0.25  # of the numeric signals


class Cycle(NamedTuple):
    """Without a cycle, there is one step of one phase, whose profile is 0."""

    marker: Ints
    """The inputs of the signal that tells the step, if any. Without one, each run is a cycle."""
    is_continuous: Ints
    """Whether cycles follow each other in a run, which may then start at any phase."""
    values: Floats
    """The marker's value in each step."""
    starts: Ints
    """Step s has the cells from starts[s] to starts[s + 1]."""
    profile: Floats
    """Cells x plain inputs: the healthy mean."""

    @classmethod
    def none(cls, inputs: int) -> "Cycle":
        return cls(
            np.zeros(0, np.int64),
            np.zeros(1, np.int64),
            np.zeros(1),
            np.arange(2),
            np.zeros((1, inputs)),
        )


class Modes(NamedTuple):
    """Each table is modes x plain inputs."""

    centres: Floats
    sharpness: Floats
    """One over the spread about the centre, and 0 for an input that tells no modes apart."""
    offsets: Floats
    """The means that are taken out where modes share their relations."""
    groups: Ints
    """Each mode's set of relations. Set 0 is that of the plant at work."""

    @classmethod
    def one(cls, inputs: int) -> "Modes":
        centres, sharpness, offsets = np.zeros((3, 1, inputs))
        return cls(centres, sharpness, offsets, np.zeros(1, np.int64))


class Context(NamedTuple):
    cycle: Cycle
    modes: Modes

    @property
    def is_centred(self) -> bool:
        """Whether relations read departures from a mean that changes from row to row."""
        return bool(self.cycle.profile.any() or self.modes.offsets.any())

    def of(self, series: Floats, elapsed: Ints) -> tuple[Records, Floats]:
        """Each row's place, and its inputs less their means there."""
        places, centred = np.zeros(len(series), PLACE), series.copy()
        _locate_rows(self, np.zeros(1, PLACE), elapsed, centred, places)
        return places, centred


@strict.subkernel
def locate(context: Context, place: Record, inputs: Floats, elapsed: int) -> None:
    """Move `place` on to this row, and centre the inputs. An `elapsed` of 0 starts a run."""
    cycle, modes = context
    if len(cycle.profile) > 1:
        _advance_phase(cycle, place, inputs, elapsed)
        for at in range(cycle.profile.shape[1]):
            inputs[at] -= cycle.profile[place.cell, at]
    group = modes.groups[place.mode]
    if len(modes.groups) > 1:
        place.mode = _likeliest_mode(modes, inputs, place.mode if elapsed else 0)
        for at in range(modes.offsets.shape[1]):
            inputs[at] -= modes.offsets[place.mode, at]
    place.dwell = place.dwell + elapsed if elapsed and group == modes.groups[place.mode] else 0


@strict.inlined
def _advance_phase(cycle: Cycle, place: Record, inputs: Floats, elapsed: int) -> None:
    step, code = place.step if elapsed else 0, 0.0
    for at in range(len(cycle.marker)):
        code += (at + 1) * inputs[cycle.marker[at]]
    if len(cycle.marker) and not np.isnan(code):
        step = -1
        for known in range(len(cycle.values)):
            if cycle.values[known] == code:
                step = known
    if not elapsed:
        place.phase, place.is_lost = 0, cycle.is_continuous[0]
    elif step != place.step:
        place.phase, place.is_lost = 0, elapsed > 1 or place.was_blank
    else:
        place.phase += elapsed
    place.step, place.was_blank = step, np.isnan(code)
    first, length = cycle.starts[max(step, 0)], cycle.starts[step + 1] - cycle.starts[max(step, 0)]
    place.cell = first + max(min(place.phase, length - 1), 0)
    place.is_new = place.is_lost or step < 0 or place.phase >= 2 * length + 2


@strict.inlined
def _likeliest_mode(modes: Modes, inputs: Floats, last: int) -> int:
    """By independent Cauchy densities, so that one failed sensor cannot outvote the others."""
    best, least = last, np.inf
    for mode in range(len(modes.groups)):
        cost, read = 0.0, False
        for at in range(modes.centres.shape[1]):
            sharpness = modes.sharpness[mode, at]
            if sharpness and not np.isnan(inputs[at]):
                z = (inputs[at] - modes.centres[mode, at]) * sharpness
                cost, read = cost + np.log((1.0 + z * z) / sharpness), True
        if read and cost < least:
            best, least = mode, cost
    return best


@strict.lean_kernel
def _locate_rows(
    context: Context, place: Records, elapsed: Ints, series: Floats, places: Records
) -> None:
    for row in range(len(series)):
        locate(context, place[0], series[row], elapsed[row])
        places[row] = place[0]


def find_modes(series: Floats, numeric: Ints, starts: Bools) -> Modes:
    """For healthy rows x plain inputs, in order of time; `starts` marks each stretch's first."""
    kept = np.arange(len(series)) // _BLOCK % (1 + len(series) // _MOST_ROWS) == 0
    values, stretches = series[kept], np.cumsum(starts)[kept]
    telling = np.zeros(series.shape[1], bool)
    waiting, found = list[Ints]([np.arange(len(values))]), list[Ints]()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        while waiting:
            rows = waiting.pop(0)
            room = len(found) + len(waiting) + 2 <= MOST_MODES
            if room and (split := _split(values[:, numeric], rows, stretches)):
                waiting += split[:2]
                telling[numeric[split[2]]] = True
            else:
                found.append(rows)
        if len(found) == 1:
            return Modes.one(series.shape[1])
        spreads = np.nan_to_num([np.nanstd(values[rows], axis=0) for rows in found])
        centres = np.array([np.nanmean(values[rows], axis=0) for rows in found])
        overall = np.nan_to_num(np.nanstd(values, axis=0)) + 1e-300
    spreads = np.maximum(spreads, 0.01 * overall)
    sharpness = np.where(telling & ~np.isnan(centres).any(axis=0), 1 / spreads, 0.0)
    # The plant at work comes first: the common mode in which the signals vary most.
    activity = (spreads / overall > 0.01).sum(axis=1) + np.array([*map(len, found)]) / len(values)
    order, centres = np.argsort(-activity), np.nan_to_num(centres)
    if len(values) > _BRIEF * sum(_visits(rows, stretches) for rows in found):
        return Modes(centres[order], sharpness[order], 0 * centres, np.arange(len(found)))
    return Modes(centres[order], sharpness[order], centres[order], np.zeros(len(found), np.int64))


def _visits(rows: Ints, stretches: Ints) -> int:
    return 1 + int(np.count_nonzero((np.diff(rows) > 1) | (np.diff(stretches[rows]) > 0)))


def _split(values: Floats, rows: Ints, stretches: Ints) -> tuple[Ints, Ints, Bools] | None:
    """The two sides of the cut that most signals support, and those signals."""
    fewest = max(_FEWEST_ROWS, int(_LEAST_SHARE * len(values)))
    best, most = None, min(_FEWEST_SIGNALS, max(values.shape[1], 2)) - 1
    own = values[rows]
    cuts = [_best_cut(column, fewest) for column in own.T]
    for at in sorted(range(len(cuts)), key=lambda at: -cuts[at][0])[:8]:
        if cuts[at][0] < _APART:
            break
        sides = own[:, at] <= cuts[at][1], own[:, at] > cuts[at][1]
        means = [np.nanmean(own[side], axis=0) for side in sides]
        spreads = np.array([np.nanstd(own[side], axis=0) for side in sides])
        gap = np.abs(means[0] - means[1])
        apart = gap > _APART * spreads.sum(axis=0) + 1e-9 * np.abs(means[0])
        # A cluster that was met once is a setting, unless signals are still in it, as in a stop.
        still = (spreads <= 1e-6 * gap) & apart & (spreads.max(axis=0) > 1e-6 * gap)
        recurs = all(
            _visits(rows[side], stretches) >= _FEWEST_MODE_VISITS or still.sum(axis=1).max() > 1
            for side in sides
        )
        if recurs and apart.sum() > most:
            best, most = (rows[sides[0]], rows[sides[1]], apart), apart.sum()
    return best


def _best_cut(readings: Floats, fewest: int) -> tuple[float, float]:
    """The greatest separation of the readings below a value from those above it, and that value."""
    ranked = np.sort(readings[~np.isnan(readings)])
    below = np.flatnonzero(np.diff(ranked) > 0) + 1
    below = below[(below >= fewest) & (below <= len(ranked) - fewest)]
    if not len(below):
        return 0.0, 0.0
    z = (ranked - ranked.mean()) / ranked.std()
    sums, squares, above = np.cumsum(z)[below - 1], np.cumsum(z * z)[below - 1], len(z) - below
    low, high = sums / below, -sums / above
    variances = squares / below - low**2, (len(z) - squares) / above - high**2
    separation = (high - low) / (np.sqrt(np.maximum(variances, 1e-6)).sum(axis=0))
    return float(separation.max()), float(ranked[below[separation.argmax()] - 1])


def find_cycle(
    series: Floats, subjects: Ints, numeric: Ints, elapsed: Ints, healthy: Bools
) -> Cycle:
    """For rows x plain inputs. The marker is the signal under which the phase explains most."""
    best, most = Cycle.none(series.shape[1]), 0.0
    for signal in range(-1, subjects.max() + 1):
        marker = np.flatnonzero(subjects == signal)
        codes = series[:, marker] @ np.arange(1.0, len(marker) + 1)
        if not (counted := _count_phases(codes, signal >= 0, elapsed, healthy)):
            continue
        values, starts, cells = counted
        rows = np.flatnonzero(healthy & (cells >= 0))
        steps = np.searchsorted(starts, cells[rows], "right") - 1
        shares = _phase_shares(series[np.ix_(rows, numeric)], steps, cells[rows])
        followers = np.count_nonzero(shares > _CLEAR_SHARE)
        if followers >= max(_FEWEST_FOLLOWERS * len(numeric), 1) and shares.sum() > most:
            profile = group_means(series[rows], cells[rows], starts[-1])
            visits = np.count_nonzero(np.diff(steps)) / np.count_nonzero(elapsed == 0)
            is_continuous = np.array([visits > 2 * len(values)], np.int64)
            best, most = Cycle(marker, is_continuous, values, starts, profile), shares.sum()
    return best


def group_means(values: Floats, groups: Ints, count: int) -> Floats:
    """Groups x columns. Where a group has no reading, it is given its column's mean."""
    means = np.empty((count, values.shape[1]))
    for at, column in enumerate(values.T):
        read = ~np.isnan(column)
        sums, counts = (np.bincount(groups[read], w, count) for w in (column[read], None))
        overall = sums.sum() / max(counts.sum(), 1)
        means[:, at] = np.where(counts > 0, sums / np.maximum(counts, 1), overall)
    return means


def _count_phases(
    readings: Floats, is_marker: bool, elapsed: Ints, healthy: Bools
) -> tuple[Floats, Ints, Ints] | None:
    """The steps' values, their first cells and each row's cell, if steps recur at like lengths."""
    if len(np.unique(readings[:2_000])) > _MOST_STEPS + 1:
        return None
    read = ~np.isnan(readings)
    values = np.unique(readings[read & healthy])
    if not is_marker < len(values) <= _MOST_STEPS:
        return None
    readings = forward_filled(readings)
    begins = (elapsed == 0) | (np.diff(readings, prepend=np.nan) != 0)
    if len(values) == 2 and begins.sum() > 3 * np.count_nonzero(elapsed == 0):
        return None  # a switch, which relations read as a state
    clock = np.cumsum(elapsed)
    phases = clock - clock[begins][np.cumsum(begins) - 1]
    ends = np.append(begins[1:], True) & healthy
    starts, cells = [0], np.full(len(readings), -1)
    for value in values:
        own = readings == value
        lengths = np.sort(phases[ends & own] + 1)
        if len(lengths) < FEWEST_VISITS or lengths[-len(lengths) // 4] > 2 * np.median(lengths):
            return None
        # The last cell stands for every phase that few visits reached.
        length = lengths[-FEWEST_VISITS]
        cells[own] = starts[-1] + np.minimum(phases[own], length - 1)
        starts.append(starts[-1] + length)
    if not 3 * len(values) <= starts[-1] <= _MOST_CELLS:
        return None
    return values, np.array(starts), cells


def _phase_shares(values: Floats, steps: Ints, cells: Ints) -> Floats:
    """Each column's adjusted R² of the phase, within steps."""
    left = []
    for groups in (steps, cells):
        count = groups.max() + 1
        errors = values - group_means(values, groups, count)[groups]
        left.append(np.nansum(errors**2, axis=0) / max(len(values) - count, 1))
    varies = left[0] > 1e-20 * np.nansum(values**2, axis=0) / len(values)
    return np.maximum(1 - left[1] / (left[0] + 1e-300), 0.0) * varies
