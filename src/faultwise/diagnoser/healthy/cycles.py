"""Finding a cycle: signals that repeat their course in every run, or in every step of a recipe."""

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.healthy.context import Cycle

FEWEST_VISITS = 12
_MOST_STEPS = 12
_MOST_CELLS = 2_000
_CLEAR_SHARE = 0.3  # of a signal's variance within steps, that the phase explains
_FEWEST_FOLLOWERS = 0.25  # of the numeric signals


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
    readings = readings[np.maximum.accumulate(np.where(read, np.arange(len(read)), 0))]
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
