"""Finding the equal rows of a table of states, so that each is solved once."""

from collections.abc import Sequence

import numpy as np

from faultwise.arrays import Ints

_GOLDEN = np.uint32(0x9E3779B1)
_SAMPLED_ROWS = 1024


def distinct_rows(states: Ints, sizes: Sequence[int]) -> tuple[Ints, Ints]:
    """One row of each kind in states[column, row], and each row's position among those.

    Rows go into a hash table, where the last to arrive stays. Those that find a different row in
    their place go in again. Sorting them would take longer than a small circuit does.
    """
    words, rows = _packed(states, sizes), np.arange(states.shape[1])
    hashes = np.zeros(len(rows), np.uint32)
    for word in words:
        hashes = (hashes ^ word) * _GOLDEN
    bits = min(len(rows).bit_length() + 1, 31)
    places, table = (hashes >> 32 - bits).astype(np.intp), np.empty(1 << bits, np.intp)
    table[places] = rows
    twins = table.take(places)
    pending = np.flatnonzero((words.take(twins, 1) != words).any(0))
    while len(pending):
        table[places[pending]] = pending
        twins[pending] = table[places[pending]]
        pending = pending[(words[:, twins[pending]] != words[:, pending]).any(0)]
    kinds = np.flatnonzero(twins == rows)
    rows[kinds] = np.arange(len(kinds))
    return kinds, rows.take(twins)


def often_repeats(states: Ints, sizes: Sequence[int]) -> bool:
    """Whether a long table has a tenth of repeats even among a sample of its rows."""
    if (step := states.shape[1] // _SAMPLED_ROWS) < 4:
        return False
    sample = states[:, ::step]
    return bool(len(distinct_rows(sample, sizes)[0]) < 0.9 * sample.shape[1])


def _packed(states: Ints, sizes: Sequence[int]) -> Ints:
    """Each row as the digits of a few 32-bit numbers. A missing state is one more digit, -1."""
    words, room = [np.zeros(states.shape[1], np.int32)], 2**32
    for column, size in zip(states, sizes, strict=True):
        if (room := room // (size + 1)) == 0:
            words.append(np.zeros_like(words[0]))
            room = 2**32 // (size + 1)
        words[-1] *= size + 1
        words[-1] += column
    return np.array(words).view(np.uint32)
