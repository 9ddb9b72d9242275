"""Fitting every member of the pool."""

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.healthy.plan import Problem
from faultwise.diagnoser.healthy.regressions import joined
from faultwise.diagnoser.labels.changes import fit_changes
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
from faultwise.diagnoser.labels.pool import MEMBERS, Labels

_MOST_ROWS, _MOST_CELLS = 10_000, 20_000_000
_SWING_ROWS = 32
_RESIZE = 2.0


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
    blocks = fit_changes(problem, innovations, blank.standards, groups)

    most = min(_MOST_ROWS, _MOST_CELLS // features.shape[1])
    picked = [
        _thinned(np.flatnonzero(rows), most // count * (1 if label else 2))
        for label, rows in enumerate(groups)
    ]
    sample, labels = (
        features[np.concatenate(picked)],
        np.repeat(range(count), list(map(len, picked))),
    )
    kinds = sample.reshape(len(sample), KINDS, -1)
    relations = kinds.shape[2]
    varied = _varied(kinds, labels, features[groups[0], :relations], seed)
    usual = kinds[labels == 0].sum(axis=0) / max(len(picked[0]), 1)
    kinds -= usual
    varied -= usual
    logistic = fit_logistic(varied[:, :LONG_SHIFT].reshape(len(sample), -1), labels, count)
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


def _thinned(rows: Ints, most: int) -> Ints:
    """At random, as every so many rows would skip some phases of a cycle."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _varied(kinds: Floats, labels: Ints, healthy: Floats, seed: int) -> Floats:
    """The rows as they might be on another day, and with each fault at another size.

    Otherwise one day's slow swings would pass for a label's look.
    """
    rng, varied = np.random.default_rng(seed), kinds.copy()
    blocks = np.array_split(np.sinh(healthy), 1 + len(healthy) // _SWING_ROWS)
    swings = np.array([block.mean(axis=0) for block in blocks])
    swings -= swings.mean(axis=0)
    shift = np.sinh(kinds[:, SHIFT]) + rng.choice(np.vstack([swings, -swings]), len(kinds))
    usual_shift, usual_volatility = (
        np.sinh(kinds[labels == 0, SHIFT].mean(0)),
        kinds[labels == 0, VOLATILITY].mean(0),
    )
    for label in np.unique(labels[labels > 0]):
        rows = labels == label
        sizes = _RESIZE ** np.cos(2.4 * np.arange(rows.sum()))[:, None]
        shift[rows] += (sizes - 1) * (np.sinh(kinds[rows, SHIFT].mean(axis=0)) - usual_shift)
        varied[rows, VOLATILITY] += np.log(sizes) * np.clip(
            kinds[rows, VOLATILITY].mean(0) - usual_volatility, 0, 2
        )
    varied[:, SHIFT] = np.arcsinh(shift)
    varied[:, SIZE] = np.abs(varied[:, SHIFT])
    return varied
