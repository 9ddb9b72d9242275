"""How far from zero an indicator may lie throughout a new healthy run."""

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.indicators.expressions.expression import Expression, summands
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.trees.training import Training

_MANY_RUNS = 10  # from here on, the healthy runs speak for themselves
_SMOOTHING = 8  # rows to average, since noise in the terms would bias a refit
_IMAGINED = 0.5  # where no fault bears witness: one more run's baseline, in a row's noise


def next_baseline(values: Floats, runs: Ints, expression: Expression) -> float:
    """How far from zero the mean of a new run may lie: Student's 99% prediction interval."""
    lengths = np.bincount(runs)
    count = len(runs) ** 2 / float(lengths @ lengths)
    if count < 1.5:
        return 0.0
    variance = (np.bincount(runs, values) ** 2 / np.maximum(lengths, 1)).sum() / len(runs)
    # A fitted constant can follow the runs' baselines, and so hide part of their spread.
    freedom = max(count - (len(expression.signals) + 1) / 2, 1)
    return float(_student(freedom) * np.sqrt(variance * (count + 1) / freedom))


def hidden_baseline(expression: Expression, values: Floats, training: Training) -> float:
    """The same where healthy runs are few, so that a relation can make them agree by chance.

    `values` are those of the expression on all rows.
    """
    healthy = np.flatnonzero(training.labels == training.nominal)
    count = training.count_episodes(healthy)
    if not (training.dynamic and 1.5 <= count < _MANY_RUNS):
        return 0.0
    witnessed = _by_faults(values, training)
    imagined = 0.0 if witnessed else _IMAGINED
    return max(witnessed, _by_refitting(expression, training.healthy, count, imagined))


def _by_refitting(expression: Expression, healthy: Series, count: float, imagined: float) -> float:
    """From each healthy run's mean, once the constants are fitted again without that run."""
    parts = [expression, *[term for _, term in summands(expression) if term.signals][1:]]
    rows = [part.evaluate(healthy) for part in parts]
    smooth = np.array([healthy.running_mean(own, _SMOOTHING) for own in rows])
    known = np.isfinite([*smooth, rows[0]]).all(axis=0) & (healthy.ages >= _SMOOTHING)
    if not known.any():
        return 0.0
    (errors, *terms), runs = smooth[:, known], np.cumsum(healthy.ages == 0)[known]
    limit = 2 * np.quantile(np.abs(errors), 0.98)  # a few wrong labels must not count
    errors = np.clip(errors, -limit, limit)
    design = np.array([np.ones(len(runs)), *((t - t.mean()) / (t.std() or 1) for t in terms)])
    gram, moments, variance = design @ design.T, design @ errors, 0.0
    for run in np.unique(runs):
        own, left = design[:, runs == run], errors[runs == run]
        change = np.linalg.lstsq(gram - own @ own.T, moments - own @ left, rcond=1e-9)[0]
        variance += (left - change @ own).mean() ** 2 * len(left) / len(runs)
    noise = np.quantile(np.abs(rows[0][known]), 0.68)
    return float(_student(count) * np.sqrt(variance + (imagined * noise) ** 2 / count))


def _by_faults(values: Floats, training: Training) -> float:
    """From the episodes of the faults that move it least, which had no part in the fit; or 0."""
    known = np.isfinite(values) & (training.labels >= 0)
    episodes, labels = training.episodes[known], training.labels[known]
    lengths = np.bincount(episodes)
    means, witnesses = np.bincount(episodes, values[known]) / np.maximum(lengths, 1), []
    for label in set(np.unique(labels).tolist()) - {training.nominal}:
        own = np.unique(episodes[labels == label])
        witnesses.append(means[own[lengths[own] >= lengths[own].max() / 4]])
    witnesses.sort(key=lambda own: np.square(own).mean())
    quiet = witnesses[: (len(witnesses) + 1) // 2]
    freedom = sum(len(own) - 1 for own in quiet)
    # One fault alone may well go either way.
    if len(quiet) < 2 or not freedom:
        return 0.0
    variance = sum(own.var() * len(own) for own in quiet) / freedom
    is_scatter = variance > np.square(np.concatenate(quiet)).mean() / 8
    return float(_student(freedom) * np.sqrt(variance)) if is_scatter else 0.0


def _student(freedom: float) -> float:
    """The 99.5th percentile of Student's t, within 5% from 3 degrees of freedom and less below.

    At 1 it is 19, not 64. SciPy's exact one would also delay the command by its import.
    """
    return 2.58 + 4.9 / freedom + 12 / freedom**2
