"""The answer to a query."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from faultwise.circuit.layout import StateIndex
from faultwise.errors import FaultwiseError, suggestion

_NODES_IN_REPR = 60


class Fault(NamedTuple):
    node: str
    state: str
    probability: float


class UnknownNodeError(FaultwiseError, KeyError):
    """Also a KeyError, as a mapping must raise."""

    __str__ = FaultwiseError.__str__


class Posteriors(Mapping[str, dict[str, float]]):
    """answer[node][state] is P(node = state | evidence). All are computed before it is made."""

    __slots__ = ("_layout", "log_probability", "probabilities")

    def __init__(self, layout: StateIndex, probabilities: Sequence[float], log_probability: float):
        self._layout = layout
        self.probabilities = probabilities
        """Every state of every node, in the network's order."""
        self.log_probability = log_probability
        """The natural logarithm of the probability of the evidence."""

    def __getitem__(self, name: str) -> dict[str, float]:
        layout = self._layout
        try:
            position = layout.positions[name]
        except KeyError:
            remedy = suggestion(name, layout.positions)
            raise UnknownNodeError(f"there is no node {name!r}; {remedy}") from None
        states = layout.network.nodes[position].states
        return dict(zip(states, self.probabilities[layout.spans[position]]))  # noqa: B905

    def __contains__(self, name: object) -> bool:
        return name in self._layout.positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.positions)

    def __len__(self) -> int:
        return len(self._layout.positions)

    def __reduce__(self) -> tuple[Any, ...]:
        return Posteriors, (self._layout, self.probabilities[:], self.log_probability)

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
        network = self._layout.network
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
    effective_samples: float
    """How many independent draws from the posterior the weighted samples are worth."""

    def __reduce__(self) -> tuple[Any, ...]:
        state = None, {"effective_samples": self.effective_samples}
        return Estimates, super().__reduce__()[1], state

    @property
    def standard_error(self) -> float:
        """About that of a probability near 0.5, which is the least certain."""
        return 0.5 / math.sqrt(self.effective_samples)
