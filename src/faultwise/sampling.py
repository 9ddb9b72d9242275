"""Choosing rows to learn from: folds of whole occasions, and no spikes."""

import numpy as np

from faultwise.arrays import Floats, Ints

_LOPSIDED = 0.75  # of a label's rows in one fold
_SPIKE_REACH = 1.5  # usual ranges, beyond either end of it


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
    """Rows x signals, with NaN for what lies far outside all but a hundredth of its column."""
    if len(values) < 10:
        return values
    ranked, read = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    trim, columns = np.minimum(read // 100 + 1, read // 2), np.arange(values.shape[1])
    low, high = ranked[trim, columns], ranked[read - 1 - trim, columns]
    reach = np.where(high > low, _SPIKE_REACH * (high - low), np.inf)
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)
