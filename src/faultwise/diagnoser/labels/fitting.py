"""Fitting every member of the pool."""

from collections.abc import Sequence

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, thinned
from faultwise.diagnoser.healthy.plan import Plan, Problem
from faultwise.diagnoser.healthy.regressions import CELLS, LAGS, Regressions, joined
from faultwise.diagnoser.healthy.selection import Design, Fits, Request, penalty, select
from faultwise.diagnoser.labels.classifiers import fit_discriminant, fit_forest, fit_logistic
from faultwise.diagnoser.labels.features import (
    KINDS,
    LONG_SHIFT,
    MEAN,
    READING,
    SHIFT,
    SIZE,
    VOLATILITY,
)
from faultwise.diagnoser.labels.pool import FAMILIES, MEMBERS, Labels

_MOST_ROWS, _MOST_CELLS = 10_000, 20_000_000
_OFFSET_ROWS = 32
_RESIZE = 2.0

_LEAST_SCALE = 0.05  # of the healthy one
_LEAST_OPERATING_POINT = 0.01  # as a plant may have operating points that lie far apart
_CHANGE_ROWS, _FEWEST_BESIDE = 2_000, 50


def standards_of(problem: Problem) -> Floats:
    """Each signal's healthy mean and spread. One that only faults move gets a part of theirs."""
    series = np.ma.masked_invalid(problem.series[:, problem.plan.channels])
    healthy, overall = series[problem.training.healthy], series.std(axis=0).filled(0.0)
    spreads = healthy.std(axis=0).filled(0.0) + 0.01 * overall + np.sqrt(problem.plan.floors)
    return np.stack([healthy.mean(axis=0).filled(0.0), spreads])


def fit_labels(
    problem: Problem, blank: Labels, innovations: Floats, features: Floats, chosen: Bools, seed: int
) -> Labels:
    """`features` is rows x features, as `blank` gave them."""
    training, count = problem.training, problem.training.label_count
    groups = [chosen & (training.labels == label) for label in range(count)]
    groups[0] &= training.sound
    blocks = _fit_changes(problem, innovations, blank.standards, groups)

    most = min(_MOST_ROWS, _MOST_CELLS // features.shape[1])
    picked = [
        _sampled(np.flatnonzero(rows), most // count * (1 if label else 2))
        for label, rows in enumerate(groups)
    ]
    sample = features[np.concatenate(picked)]
    labels = np.repeat(range(count), list(map(len, picked)))
    kinds = sample.reshape(len(sample), KINDS, -1)
    relations = kinds.shape[2]
    augmented = _augmented(kinds, labels, features[groups[0], :relations], seed)
    usual = kinds[labels == 0].sum(axis=0) / max(len(picked[0]), 1)
    kinds -= usual
    augmented -= usual
    logistic = fit_logistic(augmented[:, :LONG_SHIFT].reshape(len(sample), -1), labels, count)
    discriminant = fit_discriminant(sample[:, READING * relations :], labels, count)
    signatures = np.array(
        [
            kinds[labels == at, :LONG_SHIFT].sum(axis=0) / max(len(rows), 1)
            for at, rows in enumerate(picked)
        ]
    )
    return blank._replace(
        usual=usual.astype(float),
        changes=joined(blocks),
        starts=np.cumsum([0, *(len(block.equations) for block in blocks)]),
        logistic=logistic.astype(np.float32, order="C"),
        discriminant=discriminant.astype(np.float32, order="C"),
        forest=fit_forest(sample, (MEAN * relations, READING * relations), labels, count, seed),
        weights=np.ones((2, len(MEMBERS))),
        signatures=signatures.astype(float),
    )


def _sampled(rows: Ints, most: int) -> Ints:
    """At random, as every so many rows would skip some phases of a cycle."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _augmented(kinds: Floats, labels: Ints, healthy: Floats, seed: int) -> Floats:
    """Data augmentation: add slow healthy offsets, and resize each fault.

    Without it, a classifier learns the offsets of the few runs on which a label was recorded.
    """
    rng, augmented = np.random.default_rng(seed), kinds.copy()
    blocks = np.array_split(np.sinh(healthy), 1 + len(healthy) // _OFFSET_ROWS)
    offsets = np.array([block.mean(axis=0) for block in blocks])
    offsets -= offsets.mean(axis=0)
    shift = np.sinh(kinds[:, SHIFT]) + rng.choice(np.vstack([offsets, -offsets]), len(kinds))
    usual_shift = np.sinh(kinds[labels == 0, SHIFT].mean(0))
    usual_volatility = kinds[labels == 0, VOLATILITY].mean(0)
    for label in np.unique(labels[labels > 0]):
        rows = labels == label
        sizes = _RESIZE ** np.cos(2.4 * np.arange(rows.sum()))[:, None]
        shift[rows] += (sizes - 1) * (np.sinh(kinds[rows, SHIFT].mean(axis=0)) - usual_shift)
        augmented[rows, VOLATILITY] += np.log(sizes) * np.clip(
            kinds[rows, VOLATILITY].mean(0) - usual_volatility, 0, 2
        )
    augmented[:, SHIFT] = np.arcsinh(shift)
    augmented[:, SIZE] = np.abs(augmented[:, SHIFT])
    return augmented


def _fit_changes(
    problem: Problem, innovations: Floats, standards: Floats, groups: Sequence[Bools]
) -> list[Regressions]:
    """The blocks of `Labels.changes`, family by family. `groups` holds each label's rows."""
    plan, healthy = problem.plan, groups[0]
    # A flag that never moves in health has only a nominal scale, which every fault would beat.
    readings = thinned(problem.series[healthy], _CHANGE_ROWS)[:, plan.channels]
    is_still = np.fmin.reduce(readings) == np.fmax.reduce(readings)
    is_still |= problem.priors.noises[problem.inputs.subjects[plan.channels]] > 0
    least_scale, least_point = (
        np.where(is_still, 1, s) for s in (_LEAST_SCALE, _LEAST_OPERATING_POINT)
    )
    dynamics, points, besides = ([joined([])] * len(groups) for _ in range(FAMILIES))
    for label, rows in enumerate(groups[1:], 1):
        if rows.any():
            design = problem.design(rows, most=2 * _CHANGE_ROWS)
            dynamics[label] = _dynamics(plan, design, innovations, standards, least_scale)
            points[label] = _operating_point(plan, design, standards, least_point)
        # The healthy rows of its own occasions count if they are enough, and yet not nearly all.
        beside = healthy & problem.training.settled & problem.training.beside(rows)
        if _FEWEST_BESIDE <= beside.sum() < 0.9 * healthy.sum():
            design = problem.design(beside, most=2 * _CHANGE_ROWS)
            besides[label] = _dynamics(plan, design, innovations, standards, least_scale)
    return [*dynamics, *points, *besides]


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


def _operating_point(plan: Plan, design: Design, standards: Floats, least: Floats) -> Regressions:
    count, now = len(plan.channels), plan.channels * CELLS
    standardised = (design.cells[now].T + design.means[now] - standards[0]) / standards[1]
    readings = Design.of(standardised.T.copy(), design.positions)
    fits, kept = _changes(readings, np.zeros((count, count), bool), least)
    return fits.packed(np.arange(count), np.zeros(0), kept)


def _changes(design: Design, allowed: Bools, least: Floats) -> tuple[Fits, Bools]:
    """Regress the design's last rows, and say which of them the fault clearly changes."""
    (count, size), rows = allowed.shape, min(design.rows, _CHANGE_ROWS)
    targets = np.eye(count, size, size - count)
    fits = select(design, Request(targets, allowed, np.full(count, penalty(rows, size))))
    np.fmax(fits.variances, least**2, out=fits.variances)
    ratio, has_terms = fits.variances, fits.cells[:, 0] >= 0
    shifted = has_terms | (rows * fits.intercepts**2 > np.log(rows + 1) * ratio)
    rescaled = rows * (ratio - 1 - np.log(ratio)) > 2 * np.log(rows + 1)
    fits.intercepts[~shifted], fits.variances[~rescaled] = 0.0, 1.0
    read = design.gap_share[size - count :] < 0.95
    return fits, (shifted | rescaled) & read
