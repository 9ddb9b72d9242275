"""Names for the array types that packages pass to each other."""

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


def arrays_in(group: Any, prefix: str) -> Iterator[tuple[str, NDArray[Any]]]:
    """Every array in nested named tuples, under its dotted path."""
    for field, part in group._asdict().items():
        if isinstance(part, np.ndarray):
            yield f"{prefix}.{field}", part
        else:
            yield from arrays_in(part, f"{prefix}.{field}")
