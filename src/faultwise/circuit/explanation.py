"""The most probable joint explanation of some evidence, and the conflict in impossible evidence."""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from faultwise.arrays import Floats
from faultwise.circuit.layout import StateIndex
from faultwise.circuit.posteriors import Posteriors
from faultwise.circuit.program import Program, evaluate_logs, log_of
from faultwise.errors import FaultwiseError, listing

Solve = Callable[[Floats], Posteriors]
"""From log indicators to their posteriors."""

_MOST_HYPOTHESES = 50_000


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
    layout: StateIndex, states: Mapping[int, int], log_probability: float
) -> Explanation:
    nodes = layout.network.nodes
    named = [(nodes[at], nodes[at].states[state]) for at, state in sorted(states.items())]
    return Explanation(
        states={node.name: state for node, state in named},
        probability=min(float(np.exp(log_probability)), 1.0),
        faults={node.name: state for node, state in named if state in node.faults},
    )


def most_probable_world(
    layout: StateIndex, program: Program, log_indicators: Floats
) -> tuple[dict[int, int], float]:
    """The state of every node in the polynomial's largest term, and the log of that term."""
    logs = evaluate_logs(program, log_indicators, np.maximum)
    chosen = np.zeros(program.slot_count, bool)
    chosen[program.outputs[0]] = True
    for slot, operands in reversed(list(program.by_group())):
        pairs = operands[chosen[slot : slot + len(operands)]]
        best = logs[pairs].sum(axis=2).argmax(axis=1)
        chosen[pairs[np.arange(len(pairs)), best]] = True
    states = {position: int(chosen[span].argmax()) for position, span in enumerate(layout.spans)}
    return states, float(logs[program.outputs[0]])


def most_probable_states(
    layout: StateIndex, solve: Solve, log_indicators: Floats, positions: Sequence[int]
) -> tuple[dict[int, int], float]:
    """The likeliest joint state of some nodes with the rest summed out, and its log probability.

    A best-first search: no completion of a hypothesis is likelier than the hypothesis itself.
    It splits on the least certain node, which lowers that bound fastest.
    """
    queue: list[tuple[float, tuple[tuple[int, int], ...]]] = [(0.0, ())]
    for _ in range(_MOST_HYPOTHESES):
        fixed = dict(heapq.heappop(queue)[1])
        answer = solve(log_indicators + layout.log_indicators_of_states(fixed))
        if not (undecided := [position for position in positions if position not in fixed]):
            return fixed, answer.log_probability
        posteriors = np.array(answer.probabilities)
        peaks = np.maximum.reduceat(posteriors, layout.starts[:-1])
        position = undecided[peaks[undecided].argmin()]
        for state, log in enumerate(log_of(posteriors[layout.spans[position]]).tolist()):
            if log > -np.inf:
                hypothesis = (*fixed.items(), (position, state))
                heapq.heappush(queue, (-answer.log_probability - log, hypothesis))
    raise FaultwiseError(
        f"no joint state of these {len(positions)} nodes stands out among {_MOST_HYPOTHESES:,} "
        "hypotheses; name fewer nodes, or none to explain them all"
    )


def conflict(
    layout: StateIndex, is_possible: Callable[[Floats], bool], log_indicators: Floats
) -> str:
    """Name a part of impossible evidence that is impossible, and is not without any one reading."""

    def impossible(positions: Sequence[int]) -> bool:
        logs = np.zeros_like(log_indicators)
        for position in positions:
            logs[layout.spans[position]] = log_indicators[layout.spans[position]]
        return not is_possible(logs)

    suspects, culprits = layout.observed(log_indicators), list[int]()
    while not impossible(culprits):
        # The last reading of the shortest impossible prefix is needed.
        last = bisect_left(
            range(len(suspects)), True, key=lambda at: impossible(culprits + suspects[: at + 1])
        )
        culprits.append(suspects[last])
        del suspects[last:]

    readings = []
    for position in sorted(culprits):
        node, logs = layout.network.nodes[position], log_indicators[layout.spans[position]]
        allowed = [state for state, log in zip(node.states, logs, strict=True) if log > -np.inf]
        readings.append(f"{node.name}={' or '.join(allowed)}")
    return f"the evidence is impossible: the network rules out {listing(readings, most=20)}" + (
        " together; drop or soften one of them" if len(readings) > 1 else "; drop or soften it"
    )
