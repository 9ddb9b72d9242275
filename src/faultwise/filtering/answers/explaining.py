"""The most probable joint state of many health nodes, within a bounded effort."""

import heapq
from collections.abc import Sequence
from itertools import count

import numpy as np

from faultwise.circuit.explanation import Solve
from faultwise.circuit.layout import StateIndex
from faultwise.circuit.program import log_of

_MOST_BRANCHES = 2000
# Nodes as certain as this are all set at once when a hypothesis is completed.
_SETTLED = 0.9


def likeliest_joint_states(
    layout: StateIndex, solve: Solve, positions: Sequence[int]
) -> tuple[dict[int, int], float]:
    """The states, and the log of their joint probability, by branch and bound.

    No completion of a hypothesis is likelier than its least certain node's best state. Among
    hundreds of uncertain nodes that bound is loose, so the search ends with the best one found.
    """
    best: dict[int, int] = {}
    log_best = -np.inf
    queue: list[tuple[float, tuple[tuple[int, int], ...]]] = [(0.0, ())]
    pending: tuple[tuple[int, int], ...] | None = None
    for branches in count():
        if pending is None:
            if not queue or -queue[0][0] <= log_best or (best and branches > _MOST_BRANCHES):
                break
            pending = heapq.heappop(queue)[1]
        fixed, pending = dict(pending), None
        answer = solve(layout.log_indicators_of_states(fixed))
        posteriors = np.array(answer.probabilities)
        peaks = np.maximum.reduceat(posteriors, layout.starts[:-1])
        open_ = [position for position in positions if position not in fixed]
        pivot = min(open_, key=peaks.__getitem__, default=None)
        peak = 1.0 if pivot is None else peaks[pivot]
        if peak == 0 or answer.log_probability + np.log(peak) <= log_best:
            continue
        if peak >= _SETTLED:
            states = {at: int(posteriors[layout.spans[at]].argmax()) for at in open_} | fixed
            log = solve(layout.log_indicators_of_states(states)).log_probability
            best, log_best = (states, log) if log > log_best else (best, log_best)
        if pivot is not None:
            logs = answer.log_probability + log_of(posteriors[layout.spans[pivot]])
            for rank, state in enumerate(np.argsort(-logs, kind="stable").tolist()):
                hypothesis = (*fixed.items(), (pivot, state))
                # Going deep until some hypothesis is complete gives a bound to prune by.
                if rank == 0 and (peak < _SETTLED or not best):
                    pending = hypothesis
                elif logs[state] > log_best:
                    heapq.heappush(queue, (-logs[state], hypothesis))
    return best, log_best
