"""Learning what each labelled fault does to the innovations, and at which setting it was met."""

from collections.abc import Sequence

import numpy as np

from faultwise.arrays import Bools, Floats
from faultwise.diagnoser.healthy.plan import Plan, Problem
from faultwise.diagnoser.healthy.regressions import CELLS, LAGS, Regressions, joined
from faultwise.diagnoser.healthy.selection import Design, Fits, Request, penalty, select
from faultwise.diagnoser.labels.pool import FAMILIES

_LEAST_SCALE = 0.05  # of the healthy one
_LEAST_OPERATING_POINT = 0.01  # as a plant may have operating points that lie far apart
_MOST_ROWS, _FEWEST_BESIDE = 2_000, 50


def fit_changes(
    problem: Problem, innovations: Floats, standards: Floats, groups: Sequence[Bools]
) -> list[Regressions]:
    """The blocks of `Labels.changes`, family by family. `groups` holds each label's rows."""
    plan, healthy = problem.plan, groups[0]
    # A flag that never moves in health has only a nominal scale, which every fault would beat.
    readings = problem.series[healthy][:: 1 + healthy.sum() // _MOST_ROWS, plan.channels]
    is_still = np.fmin.reduce(readings) == np.fmax.reduce(readings)
    is_still |= problem.priors.noises[problem.inputs.subjects[plan.channels]] > 0
    least_scale, least_setting = (
        np.where(is_still, 1, s) for s in (_LEAST_SCALE, _LEAST_OPERATING_POINT)
    )
    dynamics, settings, besides = ([joined([])] * len(groups) for _ in range(FAMILIES))
    for label, rows in enumerate(groups[1:], 1):
        if rows.any():
            design = problem.design(rows, most=2 * _MOST_ROWS)
            dynamics[label] = _dynamics(plan, design, innovations, standards, least_scale)
            settings[label] = _setting(plan, design, standards, least_setting)
        # The healthy rows of its own occasions count if they are enough, and yet not nearly all.
        beside = healthy & problem.training.settled & problem.training.beside(rows)
        if _FEWEST_BESIDE <= beside.sum() < 0.9 * healthy.sum():
            design = problem.design(beside, most=2 * _MOST_ROWS)
            besides[label] = _dynamics(plan, design, innovations, standards, least_scale)
    return [*dynamics, *settings, *besides]


def _dynamics(
    plan: Plan, design: Design, innovations: Floats, standards: Floats, least: Floats
) -> Regressions:
    count, cells = len(plan.channels), np.flatnonzero(np.arange(len(design.means)) % CELLS < LAGS)
    table = design.cells[cells] + design.means[cells, None]
    means = design.means[::CELLS].copy()
    means[plan.channels] = standards[0]
    spreads = design.covariance.diagonal() + (design.means - np.repeat(means, CELLS)) ** 2
    joint = Design.of(np.vstack([table, innovations[design.positions].T]), design.positions)
    fits, kept = _changes(joint, np.pad(plan.dynamic[:, cells], ((0, 0), (0, count))), least)
    fits.cells[fits.cells >= 0] = cells[fits.cells[fits.cells >= 0]]
    return fits.packed(np.arange(count), spreads, kept)


def _setting(plan: Plan, design: Design, standards: Floats, least: Floats) -> Regressions:
    count, now = len(plan.channels), plan.channels * CELLS
    standardised = (design.cells[now].T + design.means[now] - standards[0]) / standards[1]
    readings = Design.of(standardised.T.copy(), design.positions)
    fits, kept = _changes(readings, np.zeros((count, count), bool), least)
    return fits.packed(np.arange(count), np.zeros(0), kept)


def _changes(design: Design, allowed: Bools, least: Floats) -> tuple[Fits, Bools]:
    """Regress the design's last rows, and say which of them the fault clearly changes."""
    (count, size), rows = allowed.shape, min(design.rows, _MOST_ROWS)
    targets = np.eye(count, size, size - count)
    fits = select(design, Request(targets, allowed, np.full(count, penalty(rows, size))))
    np.fmax(fits.variances, least**2, out=fits.variances)
    ratio, has_terms = fits.variances, fits.cells[:, 0] >= 0
    shifted = has_terms | (rows * fits.intercepts**2 > np.log(rows + 1) * ratio)
    rescaled = rows * (ratio - 1 - np.log(ratio)) > 2 * np.log(rows + 1)
    fits.intercepts[~shifted], fits.variances[~rescaled] = 0.0, 1.0
    read = design.gap_share[size - count :] < 0.95
    return fits, (shifted | rescaled) & read
