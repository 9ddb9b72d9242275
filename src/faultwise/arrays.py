"""Names for the array types that packages pass to each other, and what many do with arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Record = Any
Records = NDArray[Any]
"""A structured array, whose fields kernels read by name."""
CACHE_LINE = 64  # bytes


def arrays_in(group: Any, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
    """Every array in nested named tuples, under its dotted path."""
    for field, part in group._asdict().items():
        if isinstance(part, np.ndarray):
            yield f"{prefix}.{field}", part
        else:
            yield from arrays_in(part, f"{prefix}.{field}")


def thinned(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """Evenly spaced rows, at most so many."""
    return rows[:: 1 + len(rows) // most]


def forward_filled(rows: Floats) -> Floats:
    """Each NaN takes the latest number above it in its column, if there is one."""
    places = np.arange(len(rows)).reshape(-1, *[1] * (rows.ndim - 1))
    latest = np.maximum.accumulate(np.where(np.isnan(rows), 0, places))
    return np.take_along_axis(rows, latest, axis=0)


def aligned(size: int, kind: Any = np.float64) -> Floats:
    """An empty array that starts on a cache line, as vector loads and stores need."""
    width = np.dtype(kind).itemsize
    padded = np.empty(size + CACHE_LINE // width, kind)
    return padded[-padded.ctypes.data % CACHE_LINE // width :][:size]
