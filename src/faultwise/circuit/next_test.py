"""Which test to make next, by information gain per cost."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats
from faultwise.circuit.explanation import Solve
from faultwise.circuit.layout import StateIndex
from faultwise.errors import FaultwiseError

# A gain below this is rounding, and must not make a free test look infinitely good.
_NO_GAIN = 1e-12


class NextTest(NamedTuple):
    node: str
    gain: float
    """The expected fall in entropy, in bits, summed over the nodes in question."""
    cost: float

    @property
    def gain_per_cost(self) -> float:
        if self.cost > 0:
            return self.gain / self.cost
        return math.inf if self.gain else 0.0


def priced_tests(
    layout: StateIndex,
    log_indicators: Floats,
    targets: Sequence[int],
    tests: Iterable[str] | Mapping[str, float] | None,
) -> dict[int, float]:
    """The cost of each candidate.

    By default they are the unread nodes that are marked as observations. Failing any, one must
    look inside the system, at the other unread nodes that are not in question. A node that is not
    `ranked` is never among them.
    """
    nodes = layout.network.nodes
    if tests is None:
        unread = [at for at in layout.others(layout.observed(log_indicators)) if nodes[at].ranked]
        marked = [at for at in unread if nodes[at].role == "observation"]
        tests = [nodes[at].name for at in marked or sorted({*unread} - {*targets})]
    prices = tests if isinstance(tests, Mapping) else {}
    return {at: prices.get(nodes[at].name, nodes[at].cost) for at in layout.find(tests)}


def rank_tests(
    layout: StateIndex,
    solve: Solve,
    log_indicators: Floats,
    targets: Sequence[int],
    costs: Mapping[int, float],
) -> list[NextTest]:
    """gain(T) = sum over targets F of H(F | e) - sum over t of P(t | e) H(F | e, t)."""
    in_question = np.zeros(layout.starts[-1], bool)
    for position in targets:
        in_question[layout.spans[position]] = True

    def entropy(probabilities: Sequence[float]) -> float:
        shares = np.array(probabilities)[in_question]
        shares = shares[shares > 0]
        return float(-shares @ np.log2(shares))

    now = solve(log_indicators).probabilities
    tests = []
    for position, cost in costs.items():
        name = layout.network.nodes[position].name
        if not 0 <= cost < math.inf:
            raise FaultwiseError(f"the cost of testing {name!r} must be 0 or more, not {cost}")
        gain = entropy(now)
        for state, chance in enumerate(now[layout.spans[position]]):
            if chance > 0:
                outcome = layout.log_indicators_of_states({position: state})
                gain -= chance * entropy(solve(log_indicators + outcome).probabilities)
        tests.append(NextTest(name, gain if gain > _NO_GAIN else 0.0, cost))
    return sorted(tests, key=lambda test: (-test.gain_per_cost, -test.gain))
