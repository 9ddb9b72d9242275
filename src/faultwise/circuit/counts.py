"""Expected family counts, the E step of learning from rows with gaps."""

from collections.abc import Sequence

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.factors import SIZE_LIMIT, Factor, compile_factors
from faultwise.circuit.layout import StateIndex
from faultwise.circuit.machine import LANES
from faultwise.circuit.rows import RowRunner
from faultwise.network import Network

# Posteriors are summed while they are still in the processor's cache.
_POSTERIORS_AT_ONCE = 2**19
_LEAST_ROWS_AT_ONCE = 4 * LANES


class FamilyCounter:
    """Compiled once for a structure, with the tables as inputs."""

    def __init__(self, network: Network, limit: int = SIZE_LIMIT) -> None:
        layout, count = StateIndex(network), len(network)
        factors = [Factor((position,)) for position in range(count)]
        factors += [Factor(family) for family in layout.families]
        program = compile_factors(layout.sizes, factors, (), range(count, 2 * count), limit)
        self._runner = RowRunner(program, layout.sizes)
        self._shapes = [node.table.shape for node in network]
        self._ends = np.cumsum([node.table.size for node in network])

    def expect(
        self, tables: Sequence[Floats], states: Ints, weights: Floats | None = None
    ) -> tuple[list[Floats], float]:
        """The sum over rows of weight * P(family | row), shaped as `tables`, and of log P(row).

        `states` is indexed [node, row], with -1 for a gap. An impossible row adds no counts.
        """
        parameters = np.concatenate([np.ravel(table) for table in tables])
        weights = np.ones(states.shape[1]) if weights is None else np.asarray(weights, float)
        counts, log_likelihood = np.zeros(len(parameters)), 0.0
        step = max(_POSTERIORS_AT_ONCE // len(parameters) // LANES * LANES, _LEAST_ROWS_AT_ONCE)
        for start in range(0, len(weights), step):
            logs, posteriors = self._runner.run(states[:, start : start + step], parameters)
            shares = weights[start : start + step]
            posteriors[:, np.isneginf(logs)] = 0
            counts += np.einsum("pr,r->p", posteriors, shares)
            log_likelihood += float(logs[shares > 0] @ shares[shares > 0])
        flat = np.split(counts, self._ends[:-1])
        return list(map(np.reshape, flat, self._shapes)), log_likelihood
