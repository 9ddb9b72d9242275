"""Matching Arrow text against a few words, in place: pandas' own calls hash every cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faultwise.arrays import Ints
from faultwise.compiled import kernel
from faultwise.logs.cells.states import MISSING

_WINDOW = 8
_OFFSET_TYPES = {"large_string": "int64", "string": "int32"}


def match_arrow(column: Any, words: Sequence[str], out: Ints, unmatched: int) -> None:
    """Write the index of each cell's word. Any other cell is `unmatched`."""
    out[:] = unmatched
    if str(column.type) not in _OFFSET_TYPES:
        return
    width = np.dtype(_OFFSET_TYPES[str(column.type)])
    spelt = [word.encode() for word in words]
    lengths = np.array([len(word) for word in spelt], dtype=np.int64)
    padded = _WINDOW * (lengths.max() // _WINDOW + 1)
    letters = np.array(spelt, dtype=f"S{padded}").view("<u8").reshape(len(spelt), -1)
    start = 0
    for chunk in column.chunks:
        _, offsets, text = chunk.buffers()
        found = out[start : start + len(chunk)]
        start += len(chunk)
        if not len(chunk) or text is None or text.size <= padded:
            continue
        bounds = np.frombuffer(offsets, width, len(chunk) + 1, chunk.offset * width.itemsize)
        bounds = bounds.astype(np.int64, copy=False)
        # Element i is the eight bytes from byte i on, so one load compares eight letters.
        windows = np.ndarray((text.size - _WINDOW + 1,), "<u8", text, strides=(1,))
        bounds.flags.writeable = windows.flags.writeable = False
        inside = int(np.searchsorted(bounds[:-1], text.size - padded, side="right"))
        _match(bounds, windows, lengths, letters, found[:inside])
        for row in range(max(inside, len(chunk) - padded), len(chunk)):
            cell = text[bounds[row] : bounds[row + 1]].to_pybytes()
            found[row] = spelt.index(cell) if cell in spelt else unmatched
        if chunk.null_count:
            found[chunk.is_null().to_numpy(zero_copy_only=False)] = MISSING


@kernel
def _match(bounds: Ints, windows: Ints, lengths: Ints, letters: Ints, found: Ints) -> None:
    """found[row] = word, where the cell has the word's length and letters.

    No branch depends on the text, and the loops over a block of rows run in vector lanes.
    """
    block = 512
    window = np.empty(block, np.uint64)
    differs = np.empty((len(lengths), block), np.uint64)
    for first in range(0, len(found), block):
        starts, ends, hits = bounds[first:], bounds[first + 1 :], found[first : first + block]
        rows = len(hits)
        for word in range(len(lengths)):
            length = lengths[word]
            for row in range(rows):
                differs[word, row] = (ends[row] - starts[row]) ^ length
        for part in range(letters.shape[1]):
            for row in range(rows):
                window[row] = windows[np.uint64(starts[row] + _WINDOW * part)]
            for word in range(len(lengths)):
                kept = min(lengths[word] - _WINDOW * part, _WINDOW)
                if kept > 0:
                    mask = ~np.uint64(0) >> np.uint64(8 * (_WINDOW - kept))
                    wanted = letters[word, part]
                    for row in range(rows):
                        differs[word, row] |= (window[row] ^ wanted) & mask
        for word in range(len(lengths)):
            for row in range(rows):
                hits[row] = word if differs[word, row] == 0 else hits[row]
