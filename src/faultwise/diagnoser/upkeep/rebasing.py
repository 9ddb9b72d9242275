"""Moving old rows to a new baseline, so that they still teach the seasons and the loads."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.healthy.regressions import CELLS, as_matrix
from faultwise.diagnoser.healthy.residuals import trace_of
from faultwise.diagnoser.training import Training

_PASSES = 3  # since relations are only nearly linear
_FEWEST_ROWS = 20
_FEWEST_BLOCKS = 6
_UNEXPLAINED = 0.7  # of a signal's spread


class _Errors(NamedTuple):
    """Rows x relations, in the signals' units."""

    errors: Floats
    expected: Floats
    usable: Bools
    """The healthy rows of the plant at work."""


def rebased(
    fitted: Fitted, old: Training, new: Training, concerned: Bools, certain: Bools
) -> Training:
    """The old rows as the plant of the new healthy rows would have given them.

    Each concerned relation gets the new offset and gain, as far as those lie beyond its healthy
    wander, or in full if it is `certain`. Every other relation holds as it did.
    """
    inputs, channels = fitted.inputs, fitted.channels
    numeric = np.flatnonzero(np.isin(channels, inputs.sensors))
    columns = np.array(fitted.derivation.sources)[inputs.subjects[channels[numeric]]]
    matrix = as_matrix(fitted.model.healthy.steady, len(inputs) * CELLS)[numeric]
    effects = matrix.reshape(len(numeric), -1, CELLS).sum(axis=2)[:, channels[numeric]]

    before, target = _errors_of(fitted, old), _errors_of(fitted, new)
    wanted = before.errors.copy()
    for relation in np.flatnonzero(concerned).tolist():
        wanted[:, relation] += _shift(before, target, old, relation, certain[relation])
    readings, values, now = old.values[:, columns], old.values.copy(), before
    rests = fitted.model.hypotheses.gauges["rest"][0, numeric]
    # A reading that repeats must still do so, or the model would find the real sensor stuck.
    changes = np.diff(readings, axis=0, prepend=np.nan) != 0
    latest = np.maximum.accumulate(np.where(changes, np.arange(len(values))[:, None], 0))
    for turn in range(_PASSES):
        now = _errors_of(fitted, replace(old, values=values)) if turn else now
        lacking = _filled((wanted - now.errors)[:, numeric])
        moves = np.take_along_axis(np.linalg.solve(effects, lacking.T).T, latest, axis=0)
        values[:, columns] += np.where(readings == rests, 0.0, moves)
    return replace(old, values=values)


def explained(fitted: Fitted) -> Bools:
    """The relations whose signals follow others, unlike the weather and the load."""
    healthy, count = fitted.model.healthy, len(fitted.channels)
    spreads = np.sqrt(healthy.channels["variance"][0, fitted.channels])
    is_close = healthy.steady.equations["scale"][:count] < _UNEXPLAINED * spreads
    return is_close & (fitted.model.hypotheses.gauges["weight"][0] > 0)


def _errors_of(fitted: Fitted, rows: Training) -> _Errors:
    healthy, inputs = fitted.model.healthy, fitted.inputs
    values, _ = fitted.derivation.of(rows.values, rows.elapsed)
    traits, local = healthy.traits.copy(), healthy.local.copy()
    traits["run_variance"], local["steady"] = 0.0, 1.0
    plain = healthy._replace(traits=traits, local=local)
    deviations = trace_of(plain, fitted.model.settings, inputs, values, rows.elapsed).deviation
    places, series = healthy.context.of(inputs.of(values, rows.elapsed), rows.elapsed)
    groups = healthy.context.modes.groups[places["mode"]]
    errors = deviations * healthy.steady.equations["scale"].reshape(traits.shape)[groups]
    return _Errors(errors, series[:, fitted.channels] - errors, rows.healthy)


def _shift(
    before: _Errors, target: _Errors, old: Training, relation: int, is_certain: bool
) -> Floats:
    """What to add to one relation's error on each old row. Each run is moved by itself."""
    shift, expected = np.zeros(len(old.labels)), before.expected[:, relation]
    rows = np.flatnonzero(target.usable & ~np.isnan(target.errors[:, relation]))
    known = np.flatnonzero(before.usable & ~np.isnan(before.errors[:, relation]))
    if min(len(rows), len(known)) < _FEWEST_ROWS:
        return shift
    low, centre, high = np.quantile(target.expected[rows, relation], (0.01, 0.5, 0.99))
    spread = np.std(expected[known]) + 1e-300

    def terms(values: Floats) -> Floats:
        inside = np.clip(np.nan_to_num(values, nan=centre), 2 * low - centre, 2 * high - centre)
        return np.column_stack([np.ones(len(values)), (inside - centre) / spread])

    def line(errors: _Errors, own: Ints) -> Floats:
        design, values = terms(errors.expected[own, relation]), errors.errors[own, relation]
        values = np.clip(values, *np.quantile(values, (0.01, 0.99)))
        return np.linalg.solve(design.T @ design + np.diag([0, 0.05 * len(own)]), design.T @ values)

    new = line(target, rows)
    runs = np.split(known, np.flatnonzero(np.diff(old.runs[known])) + 1)
    for run in runs if min(map(len, runs)) >= len(rows) else [known]:
        usual = line(before, run)
        blocks = np.array_split(run, max(len(run) // len(rows), _FEWEST_BLOCKS))[:50]
        wander = np.var([line(before, block) for block in blocks if len(block)], axis=0)
        # Empirical Bayes: a change no larger than the wander of so many rows is not kept.
        share = np.maximum(1 - wander / ((new - usual) ** 2 + 1e-300), 0.0)
        share[0] = max(share[0], is_certain)
        own = np.isin(old.runs, old.runs[run]) | (run is known)
        shift[own] = terms(expected[own]) @ (share * (new - usual))
    return shift


def _filled(table: Floats) -> Floats:
    """Each gap takes its column's mean."""
    read = ~np.isnan(table)
    means = np.sum(table, axis=0, where=read) / np.maximum(read.sum(axis=0), 1)
    return np.where(read, table, means)
