"""Where each state of a network stands in a flat array, and evidence in that form."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from faultwise.arrays import Floats
from faultwise.circuit.factors import Factor, compile_factors, plan
from faultwise.circuit.jointree import JoinTree
from faultwise.circuit.program import Program, log_of
from faultwise.errors import FaultwiseError
from faultwise.network import Encoder, Network

Readings = Mapping[str, Any]
"""By node or column: a state, a raw number, weights for the states, or None."""


class StateIndex:
    """A node is known by its position in the network, and owns a span of the flat array."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.positions = {node.name: position for position, node in enumerate(network)}
        self.sizes = [len(node.states) for node in network]
        self.starts = [0, *accumulate(self.sizes)]
        self.spans = [slice(*ends) for ends in pairwise(self.starts)]
        self.families = [
            tuple(self.positions[name] for name in (*node.parents, node.name)) for node in network
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return StateIndex, (self.network,)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.network)

    def factors(self, order: Iterable[int]) -> list[Factor]:
        """The network polynomial: indicators for the nodes of `order`, then every table."""
        tables = (node.table for node in self.network)
        return [*(Factor((position,)) for position in order), *map(Factor, self.families, tables)]

    def plan(self, hasty: bool = False, rough: Container[int] = ()) -> JoinTree:
        """The join tree of `factors`, with the indicators in the network's order."""
        return plan(self.sizes, self.factors(range(len(self.sizes))), hasty, rough)

    def program(self, tree: JoinTree, observed: Sequence[int]) -> Program:
        """One whose first inputs are the indicators of `observed`, with the others' marginals."""
        order = [*observed, *self.others(observed)]
        hidden = range(len(observed), len(order))
        factors = self.factors(order)
        return compile_factors(self.sizes, factors, (), hidden, tree.size, tree.reordered(order))

    def others(self, positions: Iterable[int]) -> list[int]:
        return sorted({*range(len(self.sizes))} - {*positions})

    def find(self, names: str | Iterable[str]) -> list[int]:
        """The positions of one name or several, each once."""
        names = [names] if isinstance(names, str) else names
        return list(dict.fromkeys(self.positions[self.network[name].name] for name in names))

    def log_indicators(self, evidence: Any) -> Floats:
        """The log likelihood of each state: 0 throughout a node with no evidence."""
        if evidence is not None and not hasattr(evidence, "items"):
            raise FaultwiseError(
                f"evidence must map nodes to states, as in {{'valve': 'open'}}, "
                f"not {evidence!r:.60}"
            )
        encoded = self.encoder.encode({} if evidence is None else evidence, strict=True)
        logs = self.log_indicators_of_states(encoded.hard)
        for position, likelihood in encoded.soft.items():
            logs[self.spans[position]] += log_of(likelihood)
        return logs

    def log_indicators_of_states(self, states: Mapping[int, int]) -> Floats:
        logs = np.zeros(self.starts[-1])
        for position, state in states.items():
            if state >= 0:
                logs[self.spans[position]] = -np.inf
                logs[self.starts[position] + state] = 0
        return logs

    def rescaled(self, log_indicators: Floats) -> tuple[Floats, float]:
        """Indicators whose largest is 1 on each node, and the log of the factor taken out."""
        peaks = np.maximum.reduceat(log_indicators, self.starts[:-1])
        peaks[peaks == -np.inf] = 0
        return np.exp(log_indicators - peaks.repeat(self.sizes)), float(peaks.sum())

    def observed(self, log_indicators: Floats) -> list[int]:
        """The nodes with evidence of any kind."""
        return np.flatnonzero(
            np.logical_or.reduceat(log_indicators != 0, self.starts[:-1])
        ).tolist()
