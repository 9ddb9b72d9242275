"""Arrays of rows with named fields, so that kernels take few arguments and read clearly."""

import math
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

as_int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""A cast for arguments: numba compiles a kernel anew for each integer width."""


def record(**fields: str) -> np.dtype[np.void]:
    """A row type whose fields kernels read as attributes."""
    return np.dtype(list(fields.items()), align=True)


def reserved(kind: Any, *shape: int) -> Any:
    """A large array that costs only the pages that are used.

    numpy would ask for huge pages, and clearing one takes as long as a small search.
    """
    pages = mmap.mmap(-1, math.prod(shape) * np.dtype(kind).itemsize, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, kind).reshape(shape)
