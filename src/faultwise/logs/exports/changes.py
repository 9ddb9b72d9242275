"""Tags that are logged only when they change, and so hold in between."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.logs.cells.encoding import distinct_cells
from faultwise.logs.cells.numbers import is_status
from faultwise.logs.cells.states import state_key
from faultwise.logs.deferred import pl
from faultwise.logs.limits import MOST_STATES

# A state that is logged this many times less often than the busiest tag holds even if it repeats.
_SELDOM = 10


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
    pace = _usual_step(seconds[by_tag[counts.argmax()]])
    is_held, is_old = np.zeros(len(counts), bool), np.zeros(len(tags), bool)
    for tag, readings in enumerate(by_tag):
        olds = _old_values(values, readings, seconds, pace)
        is_old[readings[olds]] = True
        if 2 * len(olds) >= 0.8 * len(readings):
            is_held[tag] = True
        elif 2 * len(readings) < counts.max():
            kept = np.delete(readings, olds)
            is_seldom = _usual_step(seconds[kept]) >= _SELDOM * pace > 0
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


def _old_values(values: pl.Series, readings: Ints, seconds: Floats, pace: float) -> Ints:
    """Where a tag logs each change as the old value and, at most a moment later, the new one."""
    olds = np.flatnonzero(np.abs(np.diff(seconds[readings])) <= pace / 4)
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
