"""Rows that were given twice: a file named again, a copy of it, or exports that overlap.

They would leak from the training folds into the held-out ones.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from faultwise.arrays import Bools, Ints
from faultwise.errors import listing
from faultwise.logs.log import Log

# Two runs of a few states, or of a machine at rest, may well agree by chance.
_LEAST_DISTINCT = 20
_MOST_TRIED = 16


def without_repeats(log: Log) -> Log:
    """Drop the start of each run, as far as another run holds the same readings and labels."""
    if len(log.run_names) < 2:
        return log
    is_kept = _first_copies(_row_hashes(log), log.starts)
    if is_kept.all():
        return log
    sizes = np.add.reduceat(is_kept, log.starts[:-1])
    starts = np.append(0, np.cumsum(sizes[sizes > 0]))
    names, elapsed = np.array(log.run_names, object), log.elapsed[is_kept]
    elapsed[starts[:-1]] = 1
    repeating = listing(names[sizes < np.diff(log.starts)], 3)
    note = f"Left out, given twice: {np.count_nonzero(~is_kept):,} rows of {repeating}"
    return replace(
        log,
        values=log.values[is_kept],
        starts=starts,
        run_names=tuple(names[sizes > 0]),
        elapsed=elapsed,
        times=None if log.times is None else log.times[is_kept],
        labels=None if log.labels is None else log.labels[is_kept],
        order=log.order[is_kept],
        notes=(*log.notes, note),
    )


def _row_hashes(log: Log) -> Ints:
    """A hash of each row's readings and label."""
    bits = log.values.view(np.uint64)
    weights = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) | 1
    hashes = np.zeros(len(log), np.uint64) if log.labels is None else log.labels.astype(np.uint64)
    for start in range(0, len(log), 4096):
        block = bits[start : start + 4096]
        # A small whole number has only high bits, most of which a product would push out.
        hashes[start : start + 4096] += (block ^ (block >> 40)) @ weights
    return hashes


def _first_copies(hashes: Ints, starts: Ints) -> Bools:
    runs = list(pairwise(starts.tolist()))
    places = defaultdict(list)
    for row in np.flatnonzero(np.isin(hashes, hashes[starts[:-1]])).tolist():
        places[hashes[row]].append(row)
    is_kept = np.ones(len(hashes), bool)
    # From the last run back, so that of two equal runs the first stays.
    for start, stop in reversed(runs):
        for row in places[hashes[start]][:_MOST_TRIED]:
            length = min(stop - start, starts[starts.searchsorted(row, "right")] - row)
            own, other = slice(start, start + length), slice(row, row + length)
            if length < _LEAST_DISTINCT or start <= row < stop or not is_kept[other].all():
                continue
            if np.array_equal(hashes[own], hashes[other]):
                is_kept[own] &= len(np.unique(hashes[own])) < _LEAST_DISTINCT
    return is_kept
