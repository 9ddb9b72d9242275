"""Starting a new asset's model from its sisters' rows, moved to its own baseline."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.fitting import Task
from faultwise.diagnoser.healthy.regressions import CELLS, as_matrix
from faultwise.diagnoser.healthy.residuals import trace_of
from faultwise.diagnoser.training import NO_HISTORY, History, Training
from faultwise.diagnoser.upkeep.rebasing import explained, moved
from faultwise.errors import FaultwiseError, counted
from faultwise.indicators.expressions.derivation import HOLDS
from faultwise.logs import Log

_FEWEST_ROWS = 20
_FEWEST_BLOCKS, _MOST_BLOCKS = 6, 50
_RIDGE = 0.02
_SLOW_ROWS = 100


def task_like(sisters: Fitted, log: Log, false_alarms: float, seed: int) -> Task:
    """The sisters' rows supply the loads and the seasons that a short log lacks."""
    if sisters.history is None:
        raise FaultwiseError(f"--like: {NO_HISTORY}; fit it again, or restore that file")
    own = History.of(log)
    _, states = sisters.derivation.of(own.rows.values, own.rows.elapsed)
    target = replace(own.rows, labels=np.where(states == HOLDS, own.rows.labels, -1))
    if (count := np.count_nonzero(target.healthy)) < _FEWEST_ROWS:
        raise FaultwiseError(
            f"--like: only {count} rows are healthy and judged, and a baseline needs {_FEWEST_ROWS}"
        )
    rows = aligned(sisters, sisters.history.rows, target)
    # A cycle's runs must stay apart. Any others now share one baseline.
    is_one_run = len(sisters.model.healthy.context.cycle.profile) == 1
    history = replace(sisters.history, rows=rows).followed_by(own, is_one_run)
    summary = [
        *log.describe().splitlines(),
        f"With {counted(len(rows.labels), 'row')} of its sisters",
    ]
    background = replace(sisters.background, tolerances=())  # those were verdicts on the sisters
    return Task(history, sisters.layout, background, false_alarms, seed, summary)


class _Errors(NamedTuple):
    """Rows x relations, in the signals' units."""

    errors: Floats
    usual: Floats
    """What each signal would have read if no concerned relation erred."""
    usable: Bools


def aligned(fitted: Fitted, old: Training, new: Training) -> Training:
    """The old rows as the plant of the new healthy rows would have given them.

    Each explained signal's relation gets its new error, as a parabola in the signal's level, as far
    as that lies beyond its healthy wander. Every other relation holds as it did.
    """
    concerned = explained(fitted)
    inputs, channels = fitted.inputs, fitted.channels
    numeric = np.flatnonzero(np.isin(channels, inputs.sensors))
    matrix = as_matrix(fitted.model.healthy.steady, len(inputs) * CELLS)[numeric]
    effects = matrix.reshape(len(numeric), -1, CELLS).sum(axis=2)[:, channels[numeric]]
    # Relations x signals: how far each signal moves if one relation errs, and the others hold.
    spread = np.zeros((len(channels), len(channels)))
    spread[np.ix_(numeric, numeric)] = np.linalg.inv(effects).T
    spread[~concerned] = 0.0

    before, target = (_errors_of(fitted, rows, spread) for rows in (old, new))
    shifts = np.zeros(before.errors.shape)
    for relation in np.flatnonzero(concerned).tolist():
        shifts[:, relation] = _shift(before, target, old.runs, relation)
    columns = np.array(fitted.derivation.sources)[inputs.subjects[channels[numeric]]]
    return moved(old, columns, (shifts @ spread)[:, numeric])


def _errors_of(fitted: Fitted, rows: Training, spread: Floats) -> _Errors:
    healthy, inputs = fitted.model.healthy, fitted.inputs
    values, _ = fitted.derivation.of(rows.values, rows.elapsed)
    traits, local = healthy.traits.copy(), healthy.local.copy()
    traits["run_variance"], local["steady"] = 0.0, 1.0
    plain = healthy._replace(traits=traits, local=local)
    deviations = trace_of(plain, fitted.model.settings, inputs, values, rows.elapsed).deviation
    places, series = healthy.context.of(inputs.of(values, rows.elapsed), rows.elapsed)
    groups = healthy.context.modes.groups[places["mode"]]
    errors = deviations * healthy.steady.equations["scale"].reshape(traits.shape)[groups]
    return _Errors(
        errors, series[:, fitted.channels] - np.nan_to_num(errors) @ spread, rows.healthy
    )


def _shift(before: _Errors, target: _Errors, runs: Ints, relation: int) -> Floats:
    """What to add to one relation's error on each old row. Each run is moved by itself."""
    shift = np.zeros(len(runs))
    known, rows = (
        np.flatnonzero(own.usable & ~np.isnan(own.errors[:, relation] + own.usual[:, relation]))
        for own in (before, target)
    )
    if min(len(rows), len(known)) < _FEWEST_ROWS:
        return shift
    low, centre, high = np.quantile(target.usual[rows, relation], (0.01, 0.5, 0.99))
    scale = np.std(before.usual[known, relation]) + 1e-9 * abs(centre) + 1e-300

    def terms(own: _Errors, rows: Ints | Bools) -> Floats:
        levels = np.clip(np.nan_to_num(own.usual[rows, relation], nan=centre), low, high)
        return np.vander((levels - centre) / scale, 3, increasing=True)

    def curve(own: _Errors, rows: Ints) -> Floats:
        design, errors = terms(own, rows), own.errors[rows, relation]
        errors = np.clip(errors, *np.quantile(errors, (0.01, 0.99)))
        ridge = np.diag([0, _RIDGE, _RIDGE]) * len(rows)
        return np.linalg.solve(design.T @ design + ridge, design.T @ errors)

    new, parts = curve(target, rows), np.split(known, np.flatnonzero(np.diff(runs[known])) + 1)
    parts = parts if min(map(len, parts)) >= len(rows) else [known]
    usual = [curve(before, part) for part in parts]
    slow = [
        uniform_filter1d(before.errors[part, relation] - terms(before, part) @ own, _SLOW_ROWS)
        for part, own in zip(parts, usual, strict=True)
    ]
    # A sister that wanders more than the others had a fault or a repair, which is not passed on.
    least = np.quantile([own.std() for own in slow], 0.25, method="lower")
    for part, old, drift in zip(parts, usual, slow, strict=True):
        change, kept = new - old, min(least / (drift.std() + 1e-300), 1.0)
        count = int(np.clip(len(part) // len(rows), _FEWEST_BLOCKS, _MOST_BLOCKS))
        wander = np.var([curve(before, block) for block in np.array_split(part, count)], axis=0)
        # Empirical Bayes: a change no larger than the wander of so many rows is not kept.
        change *= np.maximum(1 - kept**2 * wander / (change**2 + 1e-300), 0.0)
        own = (runs == runs[part[0]]) | (part is known)
        shift[own] = terms(before, own) @ change
        shift[own] -= (1 - kept) * np.interp(np.flatnonzero(own), part, drift)
    return shift
