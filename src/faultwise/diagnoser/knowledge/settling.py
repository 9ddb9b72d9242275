"""How long a plant takes to settle once a condition holds, from its healthy rows."""

from itertools import pairwise

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, thinned
from faultwise.sampling import without_spikes

_WAITS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_UNSETTLED = 2.0  # times the usual mean square
_MOST_SQUARE = 25.0
_FEWEST_ROWS = 3
_MOST_LOST = 0.2
_MOST_ROWS = 20_000


def ages_since(starts: Bools, elapsed: Ints) -> Floats:
    """Periods since the latest start, and infinity before a run's first."""
    rows, clock = np.arange(len(starts)), np.cumsum(elapsed)
    latest = np.maximum.accumulate(np.where(starts | (elapsed == 0), rows, 0))
    return np.where(starts[latest], clock - clock[latest], np.inf)


def settling_time(squares: Floats, ages: Floats) -> float:
    """The first age from which the squared errors are about as small as at any other."""
    late = squares[ages >= np.quantile(np.minimum(ages, _WAITS[-1]), 0.5)]
    usual = np.mean(np.minimum(late, np.quantile(late, 0.98))) + 1e-12 * squares.max() + 1e-300
    for wait, until in pairwise(_WAITS):
        own = np.minimum(squares[(wait <= ages) & (ages < until)] / usual, _MOST_SQUARE)
        if len(own) < _FEWEST_ROWS or own.mean() < _UNSETTLED or np.mean(ages < until) > _MOST_LOST:
            return wait
    return _WAITS[-1]


def squared_distances(values: Floats) -> Floats:
    """Each row's mean squared error, when every signal is regressed on all the others."""
    values = without_spikes(values)
    values = values[:, np.fmin.reduce(values) < np.fmax.reduce(values)]
    if not values.size:
        return np.zeros(len(values))
    scores = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    sample = thinned(scores, _MOST_ROWS)
    precision = np.linalg.inv(sample.T @ sample / len(sample) + 1e-4 * np.eye(sample.shape[1]))
    errors = scores @ (precision / np.sqrt(precision.diagonal()))
    return np.minimum(errors**2, _MOST_SQUARE).mean(axis=1)
