"""Corrections for rows that follow in time: a score's penalty, and the effective sample size.

By chance alone, a family gains half a nat for each free parameter on independent rows. On series
that are unrelated but slow, Bartlett's formula makes that half of the effective number

    sum over all lags l of  r[child, l] * product over parents p of (1 + r[p, l]),

where r[v, l] = sum over states s of P(v = s at t + l | v = s at t) - 1. Lag 0 gives the usual
count, and BIC's penalty is applied to the rest. Equivalent graphs still score the same.
"""

import math
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import subkernel

# Lags are measured one by one at first, and then this far apart, up to a quarter of the rows.
_GROWTH = 1.25
# The autocorrelation is taken as 0 from the first lag within so many standard errors of 0.
_STANDARD_ERRORS = 4
_FEWEST_ROWS = 30


class Autocorrelation(NamedTuple):
    lags: Floats
    """r[variable, lag], at the lags measured."""
    penalties: Floats
    """The penalty of a parameter, times the number of lags of either sign that each stands for."""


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
    effective_rows = rows / np.mean(1 + (found[slow] / freedom[:, None]) ** 2 @ spans)
    return Autocorrelation(found, spans * math.log(max(effective_rows, 2)) / 2)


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
def penalise(series: Autocorrelation, child: int, parents: Ints, scores: Floats) -> float:
    """Take each neighbouring family's penalty from `scores`, and return this family's."""
    penalty = 0.0
    for lag in range(len(series.penalties)):
        own = series.penalties[lag] * series.lags[child, lag]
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


def effective_sample_size(codes: Ints) -> int:
    """The rows over the variables' mean of 1 + 2 Σ r(lag)², where r is the autocorrelation.

    By Bartlett's formula, that factor inflates the variance of two unrelated series' correlation.
    """
    rows, factors, blocks = codes.shape[1], [], _sorted_blocks(codes)
    for column in codes:
        known, own = column[column >= 0], blocks[column >= 0]
        deviations = known - (np.bincount(own, known) / np.maximum(np.bincount(own), 1))[own]
        if deviations.any():
            spectrum = np.abs(np.fft.rfft(deviations, 2 * len(known))) ** 2
            covariances = np.fft.irfft(spectrum)[: len(known) // 4 + 1]
            lasting = covariances[np.logical_and.accumulate(covariances > 0)] / covariances[0]
            factors.append(2 * lasting @ lasting - 1)
    return max(round(rows / np.mean(factors or 1)), min(rows, _FEWEST_ROWS))


def _sorted_blocks(codes: Ints) -> Ints:
    """Each row's block, in a table sorted by some columns. Sorting is no autocorrelation."""
    blocks = np.zeros(codes.shape[1], np.int64)
    while True:
        for column in codes:
            pairs = blocks * (int(column.max()) + 2) + column
            begins = np.append(True, np.diff(pairs) != 0)
            if blocks[-1] + 1 < begins.sum() == len(np.unique(pairs[begins])):
                blocks = np.cumsum(begins) - 1
                break
        else:
            return blocks
