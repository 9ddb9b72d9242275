"""The BIC of linear regressions, from a covariance matrix."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError

# The share of its variance that a variable keeps, however well it is explained. A duplicate sensor
# thus gains a bounded amount from its twin, and nothing from rounding errors after that.
_FLOOR = 1e-8


class GaussianData(NamedTuple):
    """The data as kernels read it, and their working space."""

    rows: float
    correlation: Floats
    variances: Floats
    swept: Floats
    unexplained: Floats


@dataclass(frozen=True, eq=False)
class GaussianScore:
    """-rows/2 (log(2π s²) + 1) - log(rows)/2 (parents + 2), where s² is variance unexplained."""

    covariance: Floats
    rows: float
    """The effective sample size."""

    def __post_init__(self) -> None:
        shape = self.covariance.shape
        if len(shape) != 2 or shape[0] != shape[1] or not np.isfinite(self.covariance).all():
            raise FaultwiseError(f"the covariance, of shape {shape}, must be square and finite")
        if not 1 <= self.rows < math.inf:
            raise FaultwiseError(f"rows must be at least 1, not {self.rows}")

    def __len__(self) -> int:
        return len(self.covariance)

    @property
    def most_parents(self) -> int:
        """A regression that uses up half of the rows starts to fit their noise exactly."""
        return max(int(self.rows / 2) - 1, 0)

    def prepare(self) -> GaussianData:
        """Fresh working space, for one thread."""
        variances = np.diag(self.covariance).astype(np.float64)
        variances[variances <= 0] = 1
        spread = np.sqrt(variances)
        correlation = np.ascontiguousarray(self.covariance / spread / spread[:, None])
        np.fill_diagonal(correlation, 1)
        swept = np.empty((len(self) + 1, len(self)))
        return GaussianData(float(self.rows), correlation, variances, swept, np.empty(len(self)))


def gaussian_neighbours(
    data: GaussianData, child: int, parents: Ints, least_gain: float, scores: Floats
) -> float:
    """See `cache.score_neighbours`. The sweep operator regresses all variables on the parents.

    With the parents swept out, adding x lowers the child's residual variance by
    cov(child, x)² / var(x), and deleting a parent raises it by slope² / precision.
    """
    size, swept, unexplained = len(parents), data.swept, data.unexplained
    for member in range(size + 1):
        source = data.correlation[parents[member] if member < size else child]
        for variable in range(len(scores)):
            swept[member, variable] = source[variable]
    for variable in range(len(scores)):
        unexplained[variable] = 1.0
    for member in range(size):
        parent, pivots = parents[member], swept[member]
        # A parent that the others determine adds nothing.
        inverse = 1 / pivots[parent] if pivots[parent] > _FLOOR else 0.0
        for other in range(size + 1):
            if other != member:
                line = swept[other]
                slope = line[parent] * inverse
                for variable in range(len(scores)):
                    line[variable] -= slope * pivots[variable]
                line[parent] = slope
        for variable in range(len(scores)):
            unexplained[variable] -= pivots[variable] * pivots[variable] * inverse
            pivots[variable] *= inverse
        pivots[parent] = -inverse

    half, penalty, residual = data.rows / 2, math.log(data.rows) / 2, swept[size]
    variance = max(residual[child], _FLOOR)
    fit = -half * (math.log(2 * math.pi * data.variances[child]) + 1) - penalty * (size + 2)
    score = fit - half * math.log(variance)
    needed = variance * math.exp(-(penalty + least_gain) / half)
    for variable in range(len(scores)):
        scores[variable] = -np.inf
        if unexplained[variable] > _FLOOR:
            after = max(variance - residual[variable] ** 2 / unexplained[variable], _FLOOR)
            if after < needed:
                scores[variable] = fit - penalty - half * math.log(after)
    for member in range(size):
        precision = -swept[member, parents[member]]
        lost = swept[member, child] ** 2 / precision if precision > 0 else 0.0
        scores[parents[member]] = (
            fit + penalty - half * math.log(max(residual[child] + lost, _FLOOR))
        )
    return score
