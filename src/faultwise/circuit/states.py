"""A network's states as one flat array: evidence indicators in, posteriors out."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Floats
from faultwise.circuit.factors import Factor, compile_factors, plan
from faultwise.circuit.jointree import JoinTree
from faultwise.circuit.program import Program, log_of
from faultwise.errors import FaultwiseError, suggestion
from faultwise.network import Encoder, Network

Findings = Mapping[str, Any]
"""By node or column: a state, a raw number, weights for the states, or None."""

_NODES_IN_REPR = 60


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

    def plan(self, is_quick: bool = False, rough: Container[int] = ()) -> JoinTree:
        """The join tree of `factors`, with the indicators in the network's order."""
        return plan(self.sizes, self.factors(range(len(self.sizes))), is_quick, rough)

    def program(self, tree: JoinTree, observed: Sequence[int]) -> Program:
        """Its first inputs are the indicators of `observed`, and it gives the others' marginals."""
        order = [*observed, *self.others(observed)]
        hidden = range(len(observed), len(order))
        factors = self.factors(order)
        return compile_factors(self.sizes, factors, hidden, tree.size, tree.reordered(order))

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


class Fault(NamedTuple):
    node: str
    state: str
    probability: float


class UnknownNodeError(FaultwiseError, KeyError):
    """Also a KeyError, as a mapping must raise."""

    __str__ = FaultwiseError.__str__


class Posteriors(Mapping[str, dict[str, float]]):
    """answer[node][state] is P(node = state | evidence). All are computed before it is made."""

    __slots__ = ("_index", "log_probability", "probabilities")

    def __init__(self, index: StateIndex, probabilities: Sequence[float], log_probability: float):
        self._index = index
        self.probabilities = probabilities
        """Every state of every node, in the network's order."""
        self.log_probability = log_probability
        """The natural logarithm of the probability of the evidence."""

    def __getitem__(self, name: str) -> dict[str, float]:
        index = self._index
        try:
            position = index.positions[name]
        except KeyError:
            remedy = suggestion(name, index.positions)
            raise UnknownNodeError(f"there is no node {name!r}; {remedy}") from None
        states = index.network.nodes[position].states
        return dict(zip(states, self.probabilities[index.spans[position]]))  # noqa: B905

    def __contains__(self, name: object) -> bool:
        return name in self._index.positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._index.positions)

    def __len__(self) -> int:
        return len(self._index.positions)

    def __reduce__(self) -> tuple[Any, ...]:
        return Posteriors, (self._index, self.probabilities[:], self.log_probability)

    @property
    def probability(self) -> float:
        """The probability of the evidence. Only `log_probability` goes below 1e-308."""
        return math.exp(self.log_probability) if self.log_probability < 709 else math.inf

    @property
    def surprise(self) -> float:
        """-log2 P(evidence), in bits."""
        return 0.0 - self.log_probability / math.log(2)

    def faults(self, among: Mapping[str, str | Iterable[str]] | None = None) -> list[Fault]:
        """The network's fault states, or those that `among` gives by node, likeliest first."""
        network = self._index.network
        if among is None:
            among = {node.name: node.faults for node in network if node.faults}
            if not among:
                raise FaultwiseError(
                    "the network marks no state as a fault; name them, as in "
                    "faults({'pump': 'failed'})"
                )
        found = []
        for name, states in among.items():
            posterior = list(self[name].values())
            for state in [states] if isinstance(states, str) else states:
                found.append(Fault(name, state, posterior[network[name].index(state)]))
        return sorted(found, key=lambda fault: -fault.probability)

    def table(self, nodes: Iterable[str] | None = None) -> str:
        """A line of text for each node."""
        posteriors = {name: self[name] for name in (self if nodes is None else nodes)}
        width = max(map(len, posteriors), default=0)
        return "\n".join(
            f"{name:{width}}  " + "  ".join(f"{state} {p:.4g}" for state, p in posterior.items())
            for name, posterior in posteriors.items()
        )

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        hidden = len(self) - _NODES_IN_REPR
        rest = f"\n... and {hidden} more nodes" if hidden > 0 else ""
        return self.table(list(self)[:_NODES_IN_REPR]) + rest


class Estimates(Posteriors):
    """Posteriors found by sampling."""

    __slots__ = ("effective_samples",)

    def __init__(
        self, index: StateIndex, probabilities: Sequence[float], log_probability: float, ess: float
    ):
        super().__init__(index, probabilities, log_probability)
        self.effective_samples = ess
        """The effective sample size of the weights."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Estimates, (*super().__reduce__()[1], self.effective_samples)

    @property
    def standard_error(self) -> float:
        """That of a probability of 0.5, which is the largest."""
        return 0.5 / math.sqrt(self.effective_samples)
