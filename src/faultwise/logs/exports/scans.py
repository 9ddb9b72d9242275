"""Which readings of a long export share a row."""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints

_ROUND_PERIODS = np.array(
    [0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800]
    + [3600 * hours for hours in (1, 2, 4, 8, 12, 24)]
)
# Fewer steps than this say too little about a tag's pace.
_LEAST_STEPS = 50


class _Moments(NamedTuple):
    """The distinct times of each run, in the order of run and time."""

    seconds: Floats
    runs: Ints


def number_scans(
    seconds: Floats, runs: Ints, tags: Ints, is_held: Bools, period: float | None
) -> Ints:
    """Each reading's row, in the order of run and time.

    A held reading makes no row. It goes to the next row of its run, or to -1 if there is none.
    """
    times, ranks = np.unique(seconds, return_inverse=True)
    keys = np.arange(len(times))
    if runs.any():
        keys, ranks = np.unique(runs * len(times) + ranks, return_inverse=True)
    moments = _Moments(times[keys % len(times)], keys // len(times))
    is_used = np.bincount(ranks[~is_held], minlength=len(keys)) > 0
    used = _Moments(moments.seconds[is_used], moments.runs[is_used])
    following: Ints = np.cumsum(is_used) - is_used
    scans = np.cumsum(_starts_scan(used, following[ranks[~is_held]], tags[~is_held], period)) - 1
    is_in_run = np.append(used.runs, -1)[following] == moments.runs
    return np.where(is_in_run, np.append(scans, -1)[following], -1)[ranks]


def _starts_scan(moments: _Moments, ranks: Ints, tags: Ints, period: float | None) -> Bools:
    """Whether each moment begins a row, given the moment and the tag of each reading."""
    seconds, runs = moments
    tags, ranks = np.divmod(np.sort(tags * len(runs) + ranks), len(runs))
    before, after = ranks[:-1], ranks[1:]
    follows = (
        (np.diff(tags) == 0) & (runs[before] == runs[after]) & (seconds[after] > seconds[before])
    )
    before, after = before[follows], after[follows]
    steps = seconds[after] - seconds[before]
    starts_run = np.diff(runs, prepend=-1) != 0
    waits = np.where(starts_run | np.isnan(seconds), np.inf, np.diff(seconds, prepend=0))
    # The tags of one scan may be stamped a moment apart, but no scan has a tag twice.
    starts = waits > (steps.min() / 4 if len(steps) else 0)
    if ((scans := np.cumsum(starts))[before] == scans[after]).any():
        starts = waits > 0
    if len(steps) < (1 if period else _LEAST_STEPS):
        return starts
    pace = min(float(np.quantile(steps, 0.05)), period or np.inf)
    if np.mean(waits[starts] < 0.6 * pace) < 0.1:
        return starts
    # Rows would come far faster than any tag, and be nearly empty: each tag has its own clock.
    period = period or _ROUND_PERIODS[np.abs(np.log(_ROUND_PERIODS / np.median(steps))).argmin()]
    return starts_run | (np.diff(seconds // period, prepend=0) != 0)
