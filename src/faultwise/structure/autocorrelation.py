"""What it costs a score that successive rows are alike.

By chance alone, a family gains half a nat for each free parameter on independent rows. On series
that are unrelated but slow, Bartlett's formula makes that half of the effective number

    sum over all lags l of  r[child, l] * product over parents p of (1 + r[p, l]),

where r[v, l] = sum over states s of P(v = s at t + l | v = s at t) - 1. Lag 0 gives the usual
count, and BIC's price is charged on the rest. Equivalent graphs still score the same.
"""

import math
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import subkernel

# Lags are measured one by one at first, and then this far apart, up to a quarter of the rows.
_GROWTH = 1.25
# A series has forgotten its past at the first lag that is within so many standard errors of 0.
_STANDARD_ERRORS = 4


class Autocorrelation(NamedTuple):
    lags: Floats
    """r[variable, lag], at the lags measured."""
    prices: Floats
    """The price of a parameter, times the number of lags of either sign that each stands for."""


def independent(variables: int) -> Autocorrelation:
    return Autocorrelation(np.zeros((variables, 0)), np.zeros(0))


def measure(codes: Ints) -> Autocorrelation:
    """That of codes[variable, row], with rows in the order of time and -1 for a gap."""
    rows, lags = codes.shape[1], [1]
    while lags[-1] < rows // 4:
        lags.append(math.ceil(lags[-1] * _GROWTH))
    found = np.array([_of_column(column, lags[:-1]) for column in codes])
    found = np.ascontiguousarray(found[:, found.any(axis=0)])
    if not found.size:
        return independent(len(codes))
    spans = 2 * np.gradient([0, *lags])[1 : 1 + found.shape[1]]
    slow = found.any(axis=1)
    freedom = np.array([np.count_nonzero(np.bincount(c[c >= 0])) - 1 for c in codes[slow]])
    worth = rows / np.mean(1 + (found[slow] / freedom[:, None]) ** 2 @ spans)
    return Autocorrelation(found, spans * math.log(max(worth, 2)) / 2)


def _of_column(column: Ints, lags: list[int]) -> Floats:
    found, is_known = np.zeros(len(lags)), column >= 0
    counts = np.bincount(column[is_known])
    shares = counts[counts > 0] / counts.sum()
    for at, lag in enumerate(lags):
        if not (pairs := np.count_nonzero(is_known[lag:] & is_known[:-lag])):
            continue
        same = column[lag:][(column[lag:] == column[:-lag]) & is_known[lag:]]
        excess = np.bincount(same, minlength=len(counts))[counts > 0] @ (1 / shares) / pairs - 1
        if len(shares) == 1 or excess <= _STANDARD_ERRORS * math.sqrt((len(shares) - 1) / pairs):
            break
        found[at] = excess
    return found


@subkernel
def charge(series: Autocorrelation, child: int, parents: Ints, scores: Floats) -> float:
    """Take each neighbouring family's penalty from `scores`, and return this family's."""
    penalty = 0.0
    for lag in range(len(series.prices)):
        own = series.prices[lag] * series.lags[child, lag]
        if own > 0:
            for parent in parents:
                own *= 1 + series.lags[parent, lag]
            penalty += own
            for variable in range(len(scores)):
                scores[variable] -= own * (1 + series.lags[variable, lag])
            for parent in parents:
                factor = 1 + series.lags[parent, lag]
                scores[parent] += own * (factor - 1 / factor)
    return penalty
