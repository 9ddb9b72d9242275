"""Learning which signals explain which while the plant is healthy, and how closely."""

from functools import partial

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, Records
from faultwise.diagnoser.healthy.context import FEWEST_VISITS, group_means
from faultwise.diagnoser.healthy.plan import Plan, Problem
from faultwise.diagnoser.healthy.regressions import (
    CELLS,
    CHANNEL,
    EQUATION,
    LAGS,
    TERM,
    Regressions,
    joined,
)
from faultwise.diagnoser.healthy.residuals import LOCAL, RELATION, Healthy, Trace, trace_of
from faultwise.diagnoser.healthy.selection import Design, Fits, Request, penalty, residuals, select
from faultwise.diagnoser.training import preferred_or_all

_FEWEST_RUN_ROWS = 20
UNREAD = 1e30  # the variance of a signal that was hardly ever read
_LEAST_NOISE_GAIN = 0.03
_NOISE_SLOPE = 1.5  # a floor under the squares flattens their logarithm by about this much


def fit_healthy(problem: Problem, settings: Records, chosen: Bools) -> tuple[Healthy, Trace]:
    """Fit on the chosen rows that are healthy, and follow the residuals over all rows."""
    training, plan, context = problem.training, problem.plan, problem.context
    rows, count = chosen & training.sound, len(plan.channels)
    designs, steady, dynamic = [], list[Fits](), list[Fits]()
    for group in range(context.modes.groups.max() + 1):
        # A mode that only the held-out rows have is still needed, and is fitted on those.
        own = preferred_or_all(rows, training.healthy & (problem.groups == group))
        designs.append(problem.design(own))
        for found, fits in zip((steady, dynamic), _fit_set(problem, own, designs[-1]), strict=True):
            # A signal that stands still in a stop is held no more tightly than at work.
            still = fits.variances <= plan.floors
            fits.variances[still] = (found[0].variances if found else plan.floors)[still]
            found.append(fits)
    _pool_rules(problem, rows, steady)
    steady_sets, dynamic_sets = (
        joined(
            [
                f.packed(plan.channels, d.covariance.diagonal())
                for f, d in zip(own, designs, strict=True)
            ]
        )
        for own in (steady, dynamic)
    )
    local = np.zeros((len(context.modes.groups), len(context.cycle.profile), count), LOCAL)
    local["steady"] = local["dynamic"] = 1.0
    healthy = Healthy(
        problem.inputs.recipe,
        context,
        np.stack([_channels_of(design) for design in designs]),
        steady_sets,
        dynamic_sets,
        Regressions(np.zeros(count * len(designs), EQUATION), np.zeros(0, TERM)),
        np.stack([_ranges(plan, design) for design in designs]),
        local,
    )
    follow = partial(trace_of, healthy, settings, problem.inputs, training.values, training.elapsed)
    trace = follow()
    if context.is_centred:
        _fit_local(local, trace, problem.places, rows)
        trace = follow()
    if has_baselines(problem) and _fit_baselines(healthy.traits, trace, training.runs, rows):
        healthy.traits["run_variance"][:, problem.inputs.rules] = 0.0  # a law holds on every run
        trace = follow()
    noise = joined([_fit_noise(problem, design, trace.deviation) for design in designs])
    return healthy._replace(noise=noise), trace


def _pool_rules(problem: Problem, rows: Bools, steady: list[Fits]) -> None:
    """A law is the same in every mode, so it has one mean and one tolerance."""
    for at in problem.inputs.rules:
        read = problem.training.healthy & ~np.isnan(problem.series[:, at])
        own = problem.series[preferred_or_all(rows, read), at]
        for fits in steady if len(own) else ():
            fits.intercepts[at] = own.mean()
            fits.variances[at] = own.var() + problem.plan.floors[at]


def has_baselines(problem: Problem) -> bool:
    """A run that is one cycle, or that may start faulty, has no healthy start to learn one from."""
    return problem.training.starts_healthy and len(problem.context.cycle.profile) == 1


def _fit_set(problem: Problem, rows: Bools, design: Design) -> tuple[Fits, Fits]:
    """The steady and the dynamic relations of some rows."""
    plan = problem.plan
    penalties = np.full(len(plan.channels), penalty(min(design.rows, 5_000), len(design.means)))
    request = Request(plan.targets(), plan.dynamic, penalties, robust=True)
    dynamic = select(design, request)
    request = request._replace(allowed=plan.steady, gain_weights=plan.gain_weights)
    steady = _fit_steady(problem, rows, design, request)
    for fits in (steady, dynamic):
        np.fmax(fits.variances, plan.floors, out=fits.variances)
        fits.variances[(1 - design.gap_share[plan.channels * CELLS]) * design.rows < 5] = UNREAD
    return steady, dynamic


def _ranges(plan: Plan, design: Design) -> Records:
    traits, now = np.zeros(len(plan.channels), RELATION), plan.channels * CELLS
    sample = np.nan_to_num(design.cells[now][:, :: 1 + design.rows // 5_000])
    traits["low"], traits["high"] = np.quantile(sample, (0.005, 0.995), axis=1) + design.means[now]
    return traits


def _fit_local(local: Records, trace: Trace, places: Records, rows: Bools) -> None:
    """Each mode's and phase's mean and variance, shrunk towards those of all rows."""
    table = local.reshape(-1, local.shape[2])
    cells = (places["mode"] * local.shape[1] + places["cell"])[rows]
    counts = np.bincount(cells, minlength=len(table))[:, None]
    share = counts / (counts + FEWEST_VISITS)
    deviation, innovation = (np.clip(errors[rows], -30, 30).astype(float) for errors in trace)
    table["mean"] = share * group_means(deviation, cells, len(table))
    for field, errors in (("steady", deviation - table["mean"][cells]), ("dynamic", innovation)):
        table[field] = 1 / (share * group_means(errors**2, cells, len(table)) + 1 - share + 0.05)


def _fit_steady(problem: Problem, rows: Bools, design: Design, request: Request) -> Fits:
    training, targets, cells = problem.training, request.targets, len(design.means)
    relations, steady = range(len(targets)), select(design, request)
    # The errors are autocorrelated, so the BIC counts effective rows.
    worth = [design.effective_rows(residuals(design, targets, steady, at)) for at in relations]
    request = request._replace(penalties=np.array([penalty(min(n, 2_000), cells) for n in worth]))
    steady = select(design, request)
    if not has_baselines(problem) or len(np.unique(training.runs[rows])) < 2:
        return steady
    # Runs differ in many ways at once, which a fit across them mistakes for relations.
    inside = problem.design(rows, training.runs)
    local = select(inside, request)
    spread = steady.variances.copy()
    for at in relations:
        if not np.isnan(left := residuals(inside, targets, steady, at)).all():
            spread[at] = np.nanvar(left)
    # A relation whose mean error differs between runs must also be the better one within them.
    margin = np.where(steady.variances > 1.5 * spread, 1.1, 0.8)
    steady = local.where(local.variances < margin * spread, steady)
    steady.variances[:] = np.minimum(steady.variances, spread)
    return steady


def _fit_noise(problem: Problem, design: Design, deviations: Floats) -> Regressions:
    """Heteroscedasticity: the log of each steady relation's relative variance, by the others."""
    plan, inputs = problem.plan, problem.inputs
    count, thinned = len(plan.channels), slice(None, None, 1 + design.rows // 5_000)
    squares = deviations[design.positions[thinned]].T.astype(np.float64) ** 2
    usual = np.ma.median(np.ma.masked_invalid(squares), axis=1).filled(1.0)[:, None] + 1e-6
    logs = _NOISE_SLOPE * np.log((0.5 + squares / usual) / 1.5)
    now = np.arange(count) * CELLS
    table = np.vstack([design.cells[now, thinned] + design.means[now, None], logs])
    noise = Design.of(table, design.positions[thinned])
    columns = np.arange(2 * count)
    others = (columns < count - inputs.rule_count) & (columns != plan.channels[:, None])
    others[inputs.rules] = False  # a fault could move the signals to where its variance is large
    penalties = [penalty(noise.effective_rows(own), count) for own in noise.cells[count:]]
    request = Request(np.eye(2 * count)[count:], others, np.maximum(penalties, _LEAST_NOISE_GAIN))
    fits = select(noise, request)
    fits.intercepts[fits.cells[:, 0] < 0], fits.variances[:] = 0.0, 1.0
    fits.cells[fits.cells >= 0] *= CELLS
    return fits.packed(plan.channels, design.covariance.diagonal())


def _channels_of(design: Design) -> Records:
    channels = np.zeros(len(design.means) // CELLS, CHANNEL)
    channels["mean"] = design.means[::CELLS]
    variance = design.covariance.diagonal()[::CELLS] + 1e-300
    channels["variance"] = variance
    channels["autocorrelation"] = np.clip(
        design.covariance.diagonal(1)[::CELLS] / variance, 0, 0.999
    )
    now = np.arange(0, len(design.means), CELLS)[:, None]
    means, covariance = now + np.arange(LAGS, CELLS), design.covariance
    gaps = covariance[now, now] + covariance[means, means] - 2 * covariance[now, means]
    channels["wander"] = np.clip(gaps / (covariance[means, means] + 1e-300), 0, 1)
    return channels


def _fit_baselines(traits: Records, trace: Trace, runs: Ints, rows: Bools) -> bool:
    """How far runs' mean residuals differ, beyond what their quarters' means do."""
    deviations = trace.deviation[rows].astype(np.float64)
    pieces = np.split(deviations, np.flatnonzero(np.diff(runs[rows])) + 1)
    pieces = [piece for piece in pieces if len(piece) >= _FEWEST_RUN_ROWS]
    if len(pieces) < 2:
        return False
    means = np.ma.stack(
        [
            np.ma.stack(
                [np.ma.masked_invalid(quarter).mean(axis=0) for quarter in np.array_split(piece, 4)]
            )
            for piece in pieces
        ]
    )
    within = np.ma.median(means.var(axis=1, ddof=1), axis=0).filled(0.0)
    between = np.maximum(np.mean(means.mean(axis=1) ** 2, axis=0).filled(0.0) - within / 2, 0.0)
    traits["run_variance"] = between
    traits["long_variance"] = np.maximum(within * np.median(list(map(len, pieces))) / 4, 1)
    return bool(between.any())
