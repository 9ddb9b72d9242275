"""An indicator's threshold: above the noise of healthy rows, and above a new run's baseline."""

from functools import reduce
from operator import add

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.indicators.expressions.expression import (
    LOGIC,
    ONE,
    Expression,
    constant,
    rounded,
    signal,
    simplified,
    summands,
    weighted_sum,
)
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import Indicator
from faultwise.sampling import effective_count

_RESOLUTION = 1e-4  # of a term's spread; a relation's printed constants are good to less than this
_WORTHWHILE_GROWTH = 0.02  # nats a row
_MANY_RUNS = 10  # so many healthy runs cannot be made to agree by a fit's few constants
_SMOOTHING = 8  # rows to average, since noise in the terms would bias a refit
_PRIOR_BASELINE = 0.5  # in deviations of a row's noise, where the faults give no estimate


def calibrated(
    expression: Expression, healthy: Series, window: int = 1, least: float = 0.0
) -> Indicator | None:
    """With a threshold from the noise on healthy rows, or None if too few of them give a value."""
    if expression.operator in LOGIC:
        return Indicator(expression, constant(0.5))
    values = expression.evaluate(healthy)
    known = np.isfinite(values) & (healthy.ages >= window - 1)
    if known.sum() < 5 * window:
        return None
    means = healthy.running_mean(values, window)[known]
    errors = np.abs(means)
    terms = [term.evaluate(healthy)[known] for _, term in summands(expression)]
    spread = min(
        (spread for term in terms if (spread := term.std()) > 1e-12 * abs(term[0])), default=0
    )
    floor = _RESOLUTION * spread + 1e-9 * max(np.abs(term).mean() for term in terms) or 1e-9
    threshold = _noise_bound(errors)
    baseline = next_baseline(np.clip(means, -threshold, threshold), healthy.runs[known], expression)
    floor = max(floor, least, baseline)
    may_grow = window == 1 and threshold > floor and len(expression.signals) > 1
    if may_grow and (growing := _growing_threshold(expression, healthy, known, errors)):
        return Indicator(expression, growing)
    return Indicator(expression, constant(rounded(max(threshold, floor), 2)), window)


def _noise_bound(errors: Floats) -> float:
    """Twice the 98th percentile: 4.7 deviations of Gaussian noise, and robust to wrong labels."""
    return 2 * float(np.quantile(errors, 0.98))


def _growing_threshold(
    expression: Expression, healthy: Series, known: Bools, errors: Floats
) -> Expression | None:
    """`a + b*size`, if the noise is heteroscedastic in the size of a signal or of the terms."""
    sizes = [abs(signal(index)) for index in expression.signals]
    terms = [simplified(abs(term)) for _, term in summands(expression) if term.signals]
    sizes.append(reduce(add, terms))
    clipped = np.minimum(errors, _noise_bound(errors))
    least_gain = max(_WORTHWHILE_GROWTH, 5 / len(errors))
    least = _negative_log_likelihood(clipped, np.ones(len(errors))) - least_gain
    best = None
    for size in sizes:
        values = size.evaluate(healthy)[known]
        if not 0 < (mean := values.mean()) < np.inf:
            continue
        for steady in (0.02, 0.1, 0.3, 0.6):
            shape = steady + (1 - steady) / mean * values
            if (loss := _negative_log_likelihood(clipped, shape)) < least:
                scale = _noise_bound(errors / shape)
                parts = (
                    (rounded(scale * steady, 2), ONE),
                    (rounded(scale * (1 - steady) / mean, 2), size),
                )
                # A longer formula must do clearly better than one signal.
                best, least = weighted_sum(*parts), loss - _WORTHWHILE_GROWTH / 4
    return best


def _negative_log_likelihood(errors: Floats, shape: Floats) -> float:
    """The mean negative log likelihood of Gaussian errors whose spread follows `shape`."""
    return float(np.log(shape).mean() + np.log(np.mean((errors / shape) ** 2)) / 2)


def next_baseline(values: Floats, runs: Ints, expression: Expression) -> float:
    """How far from zero the mean of a new run may lie: Student's 99% prediction interval."""
    lengths, count = np.bincount(runs), effective_count(runs)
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
    from_faults = _by_faults(values, training)
    prior = 0.0 if from_faults else _PRIOR_BASELINE
    return max(from_faults, _by_refitting(expression, training.healthy, count, prior))


def _by_refitting(expression: Expression, healthy: Series, count: float, prior: float) -> float:
    """Leave one run out: from each run's mean, with the constants fitted on the others."""
    parts = [expression, *[term for _, term in summands(expression) if term.signals][1:]]
    rows = [part.evaluate(healthy) for part in parts]
    smooth = np.array([healthy.running_mean(own, _SMOOTHING) for own in rows])
    known = np.isfinite([*smooth, rows[0]]).all(axis=0) & (healthy.ages >= _SMOOTHING)
    if not known.any():
        return 0.0
    (errors, *terms), runs = smooth[:, known], healthy.runs[known]
    threshold = _noise_bound(np.abs(errors))
    errors = np.clip(errors, -threshold, threshold)
    design = np.array([np.ones(len(runs)), *((t - t.mean()) / (t.std() or 1) for t in terms)])
    gram, moments, variance = design @ design.T, design @ errors, 0.0
    for run in np.unique(runs):
        own, left = design[:, runs == run], errors[runs == run]
        change = np.linalg.lstsq(gram - own @ own.T, moments - own @ left, rcond=1e-9)[0]
        variance += (left - change @ own).mean() ** 2 * len(left) / len(runs)
    noise = np.quantile(np.abs(rows[0][known]), 0.68)
    return float(_student(count) * np.sqrt(variance + (prior * noise) ** 2 / count))


def _by_faults(values: Floats, training: Training) -> float:
    """From the episodes of the faults that move it least, which had no part in the fit; or 0."""
    known = np.isfinite(values) & (training.labels >= 0)
    episodes, labels = training.episodes[known], training.labels[known]
    lengths = np.bincount(episodes)
    means, by_fault = np.bincount(episodes, values[known]) / np.maximum(lengths, 1), []
    for label in set(np.unique(labels).tolist()) - {training.nominal}:
        own = np.unique(episodes[labels == label])
        by_fault.append(means[own[lengths[own] >= lengths[own].max() / 4]])
    by_fault.sort(key=lambda own: np.square(own).mean())
    quiet = by_fault[: (len(by_fault) + 1) // 2]
    freedom = sum(len(own) - 1 for own in quiet)
    # One fault alone may well go either way.
    if len(quiet) < 2 or not freedom:
        return 0.0
    variance = sum(own.var() * len(own) for own in quiet) / freedom
    is_scatter = variance > np.square(np.concatenate(quiet)).mean() / 8
    return float(_student(freedom) * np.sqrt(variance)) if is_scatter else 0.0


def _student(freedom: float) -> float:
    """The 99.5th percentile of Student's t, within 5% from 3 degrees of freedom and less below.

    Even `scipy.special` would delay `faultwise indicators`, which loads none of SciPy. Its exact 64
    at 1 degree, against 19 here, would also triple a baseline that is estimated from two runs.
    """
    return 2.58 + 4.9 / freedom + 12 / freedom**2
