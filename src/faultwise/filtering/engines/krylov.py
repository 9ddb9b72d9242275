"""A high power of a large linear map, from a few of its products (Arnoldi's method)."""

from collections.abc import Callable

import numpy as np

from faultwise.arrays import Floats

_MOST_VECTORS = 48
_TOLERANCE, _NOTHING = 1e-8, 1e-14


def power(apply: Callable[[Floats], Floats], start: Floats, times: int) -> Floats | None:
    """Probabilities after so many applications, or None if the estimates do not agree in time.

    The map is projected on the span of its first products, where its power is that of a small
    matrix. Dividing by the root of `start` gives rare states a say in that projection.
    """
    scale = np.sqrt(start + _NOTHING)
    basis = np.empty((_MOST_VECTORS + 1, len(start)))
    projected = np.zeros((_MOST_VECTORS + 1, _MOST_VECTORS))
    length = np.linalg.norm(start / scale)
    basis[0], last = start / scale / length, np.full(len(start), np.inf)
    for size in range(1, _MOST_VECTORS + 1):
        known, rest = basis[:size], apply(basis[size - 1] * scale) / scale
        for _ in range(2):  # rounding leaves one pass short of orthogonal
            projected[:size, size - 1] += (shares := known @ rest)
            rest -= shares @ known
        projected[size, size - 1] = left = np.linalg.norm(rest)
        with np.errstate(all="ignore"):  # an early projection may grow without bound
            weights = np.linalg.matrix_power(projected[:size, :size], times)[:, 0]
            estimate = length * scale * (weights @ known)
            agrees = left < _NOTHING or np.allclose(estimate, last, _TOLERANCE, _NOTHING)
            # Early projections may also shrink to nothing, and agree on that.
            if agrees and np.isclose(estimate.sum(), start.sum()):
                return estimate
        if left < _NOTHING:
            break
        basis[size], last = rest / left, estimate
    return None
