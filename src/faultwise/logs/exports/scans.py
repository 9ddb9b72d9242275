"""Which readings of a long export share a row, and which tags are logged only on change."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.logs.cells.encoding import distinct_cells
from faultwise.logs.cells.numbers import is_status
from faultwise.logs.cells.states import state_key
from faultwise.logs.deferred import pl
from faultwise.logs.limits import MOST_STATES

_ROUND_PERIODS = np.array(
    [0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800]
    + [3600 * hours for hours in (1, 2, 4, 8, 12, 24)]
)
# Fewer steps than this say too little about a tag's sampling interval.
_LEAST_STEPS = 50

# A state that is logged this many times less often than the busiest tag holds even if it repeats.
_SELDOM = 10


class _Instants(NamedTuple):
    """The distinct times of each run, in the order of run and time."""

    seconds: Floats
    runs: Ints


def number_scans(
    seconds: Floats, runs: Ints, tags: Ints, is_held: Bools, period: float | None
) -> Ints:
    """Each reading's row, in the order of run and time.

    A held reading makes no row. It goes to the next row of its run, or to -1 if there is none.
    """
    times, ranks = np.unique(seconds, return_inverse=True)
    keys = np.arange(len(times))
    if runs.any():
        keys, ranks = np.unique(runs * len(times) + ranks, return_inverse=True)
    instants = _Instants(times[keys % len(times)], keys // len(times))
    is_used = np.bincount(ranks[~is_held], minlength=len(keys)) > 0
    used = _Instants(instants.seconds[is_used], instants.runs[is_used])
    following: Ints = np.cumsum(is_used) - is_used
    scans = np.cumsum(_starts_scan(used, following[ranks[~is_held]], tags[~is_held], period)) - 1
    is_in_run = np.append(used.runs, -1)[following] == instants.runs
    return np.where(is_in_run, np.append(scans, -1)[following], -1)[ranks]


def _starts_scan(instants: _Instants, ranks: Ints, tags: Ints, period: float | None) -> Bools:
    """Whether each instant begins a row, given the instant and the tag of each reading."""
    seconds, runs = instants
    tags, ranks = np.divmod(np.sort(tags * len(runs) + ranks), len(runs))
    before, after = ranks[:-1], ranks[1:]
    follows = (
        (np.diff(tags) == 0) & (runs[before] == runs[after]) & (seconds[after] > seconds[before])
    )
    before, after = before[follows], after[follows]
    steps = seconds[after] - seconds[before]
    starts_run = np.diff(runs, prepend=-1) != 0
    waits = np.where(starts_run | np.isnan(seconds), np.inf, np.diff(seconds, prepend=0))
    # The tags of one scan may be stamped a moment apart, but no scan has a tag twice.
    starts = waits > (steps.min() / 4 if len(steps) else 0)
    if ((scans := np.cumsum(starts))[before] == scans[after]).any():
        starts = waits > 0
    if len(steps) < (1 if period else _LEAST_STEPS):
        return starts
    interval = min(float(np.quantile(steps, 0.05)), period or np.inf)
    if np.mean(waits[starts] < 0.6 * interval) < 0.1:
        return starts
    # Rows would come far faster than any tag, and be nearly empty: each tag has its own clock.
    period = period or _ROUND_PERIODS[np.abs(np.log(_ROUND_PERIODS / np.median(steps))).argmin()]
    return starts_run | (np.diff(seconds // period, prepend=0) != 0)


class Changes(NamedTuple):
    is_held: Bools
    """For each tag."""
    is_old: Bools
    """For each reading, whether it only restates the value that the next one replaces."""
    order: Ints
    """The readings by time, with those of one time in the order that they were logged."""


def find_changes(values: pl.Series, tags: Ints, seconds: Floats, runs: Ints) -> Changes:
    ties = np.arange(len(tags)) * np.where(_is_newest_first(tags, seconds), -1, 1)[tags]
    order = np.lexsort((ties, seconds))
    counts = np.bincount(tags)
    by_tag = np.split(order[np.lexsort((runs[order], tags[order]))], np.cumsum(counts)[:-1])
    interval = _usual_step(seconds[by_tag[counts.argmax()]])
    is_held, is_old = np.zeros(len(counts), bool), np.zeros(len(tags), bool)
    for tag, readings in enumerate(by_tag):
        olds = _old_values(values, readings, seconds, interval)
        is_old[readings[olds]] = True
        if 2 * len(olds) >= 0.8 * len(readings):
            is_held[tag] = True
        elif 2 * len(readings) < counts.max():
            kept = np.delete(readings, olds)
            is_seldom = _usual_step(seconds[kept]) >= _SELDOM * interval > 0
            is_held[tag] = _is_changing_state(values[kept], is_seldom)
    if is_held.all():
        # The changes themselves must make the rows.
        is_held[counts.argmax()] = False
    return Changes(is_held, is_old, order)


def _is_newest_first(tags: Ints, seconds: Floats) -> Bools:
    """For each tag. One whose readings are all of one time goes by the others."""
    by_tag = np.argsort(tags, kind="stable")
    tags = tags[by_tag]
    steps = np.where(np.diff(tags, prepend=-1) == 0, np.diff(seconds[by_tag], prepend=0), 0)
    back, on = np.bincount(tags, steps < 0), np.bincount(tags, steps > 0)
    return np.where(back + on > 0, back > 9 * on, back.sum() > 9 * on.sum())


def _usual_step(seconds: Floats) -> float:
    steps = np.diff(seconds)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


def _old_values(values: pl.Series, readings: Ints, seconds: Floats, interval: float) -> Ints:
    """Where a tag logs each change as the old value and, at most a moment later, the new one."""
    olds = np.flatnonzero(np.abs(np.diff(seconds[readings])) <= interval / 4)
    if len(olds):
        cells = distinct_cells(values[readings]).rows
        olds = olds[cells[olds] != cells[olds + 1]]
        restates = cells[olds[olds > 0]] == cells[olds[olds > 0] - 1]
        # Two assets under one tag differ at each time too, but neither restates the other.
        if (len(restates) and restates.mean() >= 0.9) or len(readings) == 2:
            return olds
    return olds[:0]


def _is_changing_state(values: pl.Series, may_repeat: bool) -> bool:
    cells = distinct_cells(values)
    keys = [state_key(cell) for cell in cells.values[: MOST_STATES + 1]]
    states = {key for key in keys if not is_status(key, among_numbers=True)}
    is_state = states <= {"0", "1"} or not any(key.lstrip("-")[:1].isdigit() for key in states)
    repeats = np.count_nonzero(np.diff(cells.rows) == 0)
    return is_state and (may_repeat or bool(repeats <= 0.1 * len(values)))
