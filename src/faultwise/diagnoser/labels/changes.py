"""Learning what each labelled fault does to the innovations, and at which setting it was met."""

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.healthy.plan import Problem
from faultwise.diagnoser.healthy.regressions import CELLS, LAGS, Regressions, joined
from faultwise.diagnoser.healthy.selection import Design, Request, penalty, select

_LEAST_SCALE = 0.05  # of the healthy one
_LEAST_SETTING = 0.01  # as a plant may have operating points that lie far apart
_MOST_ROWS = 2_000


def fit_changes(
    problem: Problem, innovations: Floats, standards: Floats, healthy: Bools, rows: Bools
) -> tuple[Regressions, Regressions]:
    """One label's changes to the dynamics, and its setting."""
    if not rows.any():
        return joined([]), joined([])
    plan, design = problem.plan, problem.design(rows, most=2 * _MOST_ROWS)
    count, now = len(plan.channels), plan.channels * CELLS
    cells = np.flatnonzero(np.arange(len(design.means)) % CELLS < LAGS)
    table = design.cells[cells] + design.means[cells, None]
    means = np.zeros(len(design.means) // CELLS)
    means[plan.channels] = standards[0]
    means[count:] = design.means[count * CELLS :: CELLS]
    spreads = design.covariance.diagonal() + (design.means - np.repeat(means, CELLS)) ** 2
    # A flag that never moves in health has only a nominal scale, which every fault would beat.
    readings = problem.series[healthy][:: 1 + healthy.sum() // _MOST_ROWS, plan.channels]
    is_still = np.fmin.reduce(readings) == np.fmax.reduce(readings)

    dynamics = Design.of(np.vstack([table, innovations[design.positions].T]), design.positions)
    allowed = np.pad(plan.dynamic[:, cells], ((0, 0), (0, count)))
    standardised = (design.cells[now].T + design.means[now] - standards[0]) / standards[1]
    setting = Design.of(standardised.T.copy(), design.positions)
    return (
        _changes(dynamics, allowed, cells, spreads, np.where(is_still, 1, _LEAST_SCALE)),
        _changes(
            setting,
            np.zeros((count, count), bool),
            cells,
            spreads,
            np.where(is_still, 1, _LEAST_SETTING),
        ),
    )


def _changes(
    design: Design, allowed: Bools, cells: Ints, spreads: Floats, least: Floats
) -> Regressions:
    """Regress the design's last rows. One that the fault does not clearly change is left out."""
    (count, size), rows = allowed.shape, min(design.rows, _MOST_ROWS)
    targets = np.eye(count, size, size - count)
    fits = select(design, Request(targets, allowed, np.full(count, penalty(rows, size))))
    np.fmax(fits.variances, least**2, out=fits.variances)
    ratio, has_terms = fits.variances, fits.cells[:, 0] >= 0
    shifted = has_terms | (rows * fits.intercepts**2 > np.log(rows + 1) * ratio)
    rescaled = rows * (ratio - 1 - np.log(ratio)) > 2 * np.log(rows + 1)
    fits.intercepts[~shifted], fits.variances[~rescaled] = 0.0, 1.0
    fits.cells[fits.cells >= 0] = cells[fits.cells[fits.cells >= 0]]
    read = design.gap_share[size - count :] < 0.95
    return fits.packed(np.arange(count), spreads, (shifted | rescaled) & read)
