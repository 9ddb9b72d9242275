"""The most probable explanation, the conflict in impossible evidence, and the best next test."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats
from faultwise.circuit.program import Program, evaluate_logs, log_of
from faultwise.circuit.states import Posteriors, StateIndex
from faultwise.errors import FaultwiseError, listing

Solve = Callable[[Floats], Posteriors]
"""From log indicators to their posteriors."""
SolveIfPossible = Callable[[Floats], Posteriors | None]

# Once every open node is this certain, a hypothesis is completed with their likeliest states.
_SETTLED = 0.9
# A gain below this is rounding, and must not make a free test look infinitely good.
_NO_GAIN = 1e-12


@dataclass(frozen=True)
class Explanation:
    states: Mapping[str, str]
    probability: float
    """Of all those states together, given the evidence."""
    faults: Mapping[str, str]
    """Those of `states` that the network marks as faults."""


class ImpossibleEvidenceError(FaultwiseError):
    """The network gives the evidence probability 0."""


def explanation(
    index: StateIndex, states: Mapping[int, int], log_probability: float
) -> Explanation:
    nodes = index.network.nodes
    named = [(nodes[at], nodes[at].states[state]) for at, state in sorted(states.items())]
    return Explanation(
        states={node.name: state for node, state in named},
        probability=min(float(np.exp(log_probability)), 1.0),
        faults={node.name: state for node, state in named if state in node.faults},
    )


def most_probable_explanation(
    index: StateIndex, program: Program, log_indicators: Floats
) -> tuple[dict[int, int], float]:
    """MPE: the state of every node in the polynomial's largest term, and the log of that term."""
    logs = evaluate_logs(program, log_indicators, np.maximum)
    chosen = np.zeros(program.slot_count, bool)
    chosen[program.outputs[0]] = True
    for slot, operands in reversed(list(program.by_group())):
        pairs = operands[chosen[slot : slot + len(operands)]]
        best = logs[pairs].sum(axis=2).argmax(axis=1)
        chosen[pairs[np.arange(len(pairs)), best]] = True
    states = {position: int(chosen[span].argmax()) for position, span in enumerate(index.spans)}
    return states, float(logs[program.outputs[0]])


def marginal_map(
    index: StateIndex, solve: SolveIfPossible, positions: Sequence[int], most_branches: int
) -> tuple[dict[int, int], float, bool]:
    """The likeliest joint state of some nodes with the rest summed out, by branch and bound.

    Also gives its log probability, and whether the search ended within `most_branches`. The bound
    is that no completion of a hypothesis is likelier than its least certain node's best state.
    """
    best: dict[int, int] = {}
    log_best = -np.inf
    queue: list[tuple[float, tuple[tuple[int, int], ...]]] = [(0.0, ())]
    pending: tuple[tuple[int, int], ...] | None = None
    branches = 0
    while pending is not None or (queue and -queue[0][0] > log_best):
        if pending is None and best and branches > most_branches:
            return best, log_best, False
        fixed, pending = dict(heapq.heappop(queue)[1] if pending is None else pending), None
        branches += 1
        if not (answer := solve(index.log_indicators_of_states(fixed))):
            continue
        posteriors = np.array(answer.probabilities)
        peaks = np.maximum.reduceat(posteriors, index.starts[:-1])
        open_ = [position for position in positions if position not in fixed]
        pivot = min(open_, key=peaks.__getitem__, default=None)
        peak = 1.0 if pivot is None else peaks[pivot]
        if peak == 0 or answer.log_probability + np.log(peak) <= log_best:
            continue
        if peak >= _SETTLED:
            states = {at: int(posteriors[index.spans[at]].argmax()) for at in open_} | fixed
            completed = solve(index.log_indicators_of_states(states))
            if completed and completed.log_probability > log_best:
                best, log_best = states, completed.log_probability
        if pivot is not None:
            logs = answer.log_probability + log_of(posteriors[index.spans[pivot]])
            for rank, state in enumerate(np.argsort(-logs, kind="stable").tolist()):
                hypothesis = (*fixed.items(), (pivot, state))
                # Going deep until some hypothesis is complete gives a bound to prune by.
                if rank == 0 and (peak < _SETTLED or not best):
                    pending = hypothesis
                elif logs[state] > log_best:
                    heapq.heappush(queue, (-logs[state], hypothesis))
    return best, log_best, True


def conflict(
    index: StateIndex, is_possible: Callable[[Floats], bool], log_indicators: Floats
) -> str:
    """A message that names a minimal conflict: readings that are impossible only all together."""

    def impossible(positions: Sequence[int]) -> bool:
        logs = np.zeros_like(log_indicators)
        for position in positions:
            logs[index.spans[position]] = log_indicators[index.spans[position]]
        return not is_possible(logs)

    candidates, needed = index.observed(log_indicators), list[int]()
    while not impossible(needed):
        # The last reading of the shortest impossible prefix is needed.
        last = bisect_left(
            range(len(candidates)), True, key=lambda at: impossible(needed + candidates[: at + 1])
        )
        needed.append(candidates[last])
        del candidates[last:]

    readings = []
    for position in sorted(needed):
        node, logs = index.network.nodes[position], log_indicators[index.spans[position]]
        allowed = [state for state, log in zip(node.states, logs, strict=True) if log > -np.inf]
        readings.append(f"{node.name}={' or '.join(allowed)}")
    return f"the evidence is impossible: the network rules out {listing(readings, most=20)}" + (
        " together; drop or soften one of them" if len(readings) > 1 else "; drop or soften it"
    )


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


def candidate_costs(
    index: StateIndex,
    log_indicators: Floats,
    targets: Sequence[int],
    tests: Iterable[str] | Mapping[str, float] | None,
) -> dict[int, float]:
    """The cost of each candidate.

    By default they are the unread nodes that are marked as observations. Failing any, one must
    look inside the system, at the other unread nodes that are not in question. A node that is not
    `ranked` is never among them.
    """
    nodes = index.network.nodes
    if tests is None:
        unread = [at for at in index.others(index.observed(log_indicators)) if nodes[at].ranked]
        marked = [at for at in unread if nodes[at].role == "observation"]
        tests = [nodes[at].name for at in marked or sorted({*unread} - {*targets})]
    prices = tests if isinstance(tests, Mapping) else {}
    return {at: prices.get(nodes[at].name, nodes[at].cost) for at in index.find(tests)}


def rank_tests(
    index: StateIndex,
    solve: Solve,
    log_indicators: Floats,
    targets: Sequence[int],
    costs: Mapping[int, float],
) -> list[NextTest]:
    """Value of information: sum over targets F of H(F | e) - sum over t of P(t | e) H(F | e, t)."""
    in_question = np.zeros(index.starts[-1], bool)
    for position in targets:
        in_question[index.spans[position]] = True

    def entropy(probabilities: Sequence[float]) -> float:
        shares = np.array(probabilities)[in_question]
        shares = shares[shares > 0]
        return float(-shares @ np.log2(shares))

    now = solve(log_indicators).probabilities
    tests = []
    for position, cost in costs.items():
        name = index.network.nodes[position].name
        if not 0 <= cost < math.inf:
            raise FaultwiseError(f"the cost of testing {name!r} must be 0 or more, not {cost}")
        gain = entropy(now)
        for state, chance in enumerate(now[index.spans[position]]):
            if chance > 0:
                outcome = index.log_indicators_of_states({position: state})
                gain -= chance * entropy(solve(log_indicators + outcome).probabilities)
        tests.append(NextTest(name, gain if gain > _NO_GAIN else 0.0, cost))
    return sorted(tests, key=lambda test: (-test.gain_per_cost, -test.gain))
