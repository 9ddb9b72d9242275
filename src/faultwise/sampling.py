"""Choosing rows to learn from: blocked folds, even subsamples, and no spikes."""

from typing import Any

import numpy as np

from faultwise.arrays import Bools, Floats, Ints

_LOPSIDED = 0.75  # of a label's rows in one fold
_SPIKE_REACH = 1.5  # times the range of the central 98%, beyond either end of it


def blocks_of_time(rows: int, count: int) -> Ints:
    """The folds of so many successive rows."""
    return np.arange(rows) * count // max(rows, 1)


def blocked_folds(labels: Ints, occasions: Ints, count: int, in_turn: bool = False) -> Ints:
    """A fold for each row: whole occasions, or blocks of time where one is most of its label.

    Successive occasions are alike, so each label's go in at most 2 * count blocks, unless they are
    dealt `in_turn`. The label with the fewest is dealt first, and label 0 last. Rows labelled -1
    may have any fold, or -1.
    """
    rows_of = {label: np.flatnonzero(labels == label) for label in np.unique(labels[labels >= 0])}
    own = {label: np.unique(occasions[rows]) for label, rows in rows_of.items()}
    dealt, turn = np.full(occasions.max() + 1, -1), 0
    for label in sorted(own, key=lambda label: (label == 0, len(own[label]))):
        fresh = own[label][dealt[own[label]] < 0]
        blocks = len(fresh) if in_turn else min(len(fresh), 2 * count)
        dealt[fresh] = (turn + blocks_of_time(len(fresh), blocks)) % count
        turn += blocks
    folds = dealt[occasions]
    for label, rows in rows_of.items():
        if np.bincount(folds[rows]).max() > _LOPSIDED * len(rows):
            # Without the healthy rows beside it, a fit takes the run's traits for the fault's.
            beside = np.flatnonzero((labels == 0) & np.isin(occasions, own[label]) & (label > 0))
            for block in [rows, *np.split(beside, np.flatnonzero(np.diff(beside) > 1) + 1)]:
                folds[block] = blocks_of_time(len(block), count)
    return folds


def without_spikes(values: Floats) -> Floats:
    """Rows x signals, with NaN for what lies far beyond its column's 1st or 99th percentile."""
    if len(values) < 10:
        return values
    ranked, read = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    trim, columns = np.minimum(read // 100 + 1, read // 2), np.arange(values.shape[1])
    low, high = ranked[trim, columns], ranked[read - 1 - trim, columns]
    reach = np.where(high > low, _SPIKE_REACH * (high - low), np.inf)
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)


def in_stretches(rows: int, most: int, stretch: int) -> Bools:
    """Which rows to keep, in unbroken stretches, so that there are no more than `most`."""
    stretches = np.arange(rows) // stretch
    return np.isin(stretches, spread_out(np.arange(-(-rows // stretch)), most // stretch))


def spread_out(rows: Ints, most: int) -> Ints:
    """A stratified sample of the rows. Golden-ratio offsets avoid aliasing a plant's cycles."""
    if len(rows) <= most:
        return rows
    jitter = np.arange(most) * 0.618033988749895 % 1
    edges = np.arange(most + 1) * len(rows) // most
    return rows[edges[:-1] + (jitter * np.diff(edges)).astype(np.intp)]


def effective_count(groups: Ints) -> float:
    """Kish's effective number of groups, (Σ n)² / Σ n², given each row's group."""
    lengths = np.bincount(groups)
    return float(len(groups) ** 2 / (lengths @ lengths))


def splitmix(words: Any) -> Any:
    """SplitMix64's one-to-one mixing function, for a `uint64` or an array of them."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
