"""Loopy belief propagation, which tells the sampler which states the evidence below favours."""

from collections import defaultdict

import numpy as np

from faultwise.arrays import Floats
from faultwise.circuit.layout import StateIndex
from faultwise.circuit.program import log_of

_ROUNDS = 4
# Loops make the messages overconfident. Flattening them keeps the weights from heavy tails.
_TRUST = 0.85
_TINY = 1e-300


def log_guide(layout: StateIndex, log_indicators: Floats) -> Floats:
    """About log P(evidence on descendants | state), for each state of each node.

    It is -inf only for a state that the evidence rules out, so sampling by it stays unbiased.
    """
    nodes = layout.network.nodes
    order = [layout.positions[node.name] for node in layout.network.parents_first]
    own = [log_indicators[span] for span in layout.spans]
    priors: dict[int, Floats] = {}
    upward: dict[int, dict[int, Floats]] = defaultdict(dict)

    def from_below(node: int, without: int | None = None) -> Floats:
        others = (log for child, log in upward[node].items() if child != without)
        return _exp_keeping_support(sum(others, own[node]))

    def downward(node: int) -> list[Floats]:
        parents = layout.families[node][:-1]
        return [
            _exp_keeping_support(log_of(priors[p]) + log_of(from_below(p, node))) for p in parents
        ]

    for _ in range(_ROUNDS):
        for node in order:
            priors[node] = _sum_out(nodes[node].table, downward(node), keep=None)
        for node in reversed(order):
            messages = [*downward(node), from_below(node)]
            for axis, parent in enumerate(layout.families[node][:-1]):
                upward[parent][node] = log_of(_sum_out(nodes[node].table, messages, keep=axis))
    below = [sum(upward[node].values(), np.zeros(size)) for node, size in enumerate(layout.sizes)]
    return _TRUST * log_of(np.concatenate([_exp_keeping_support(logs) for logs in below]))


def _exp_keeping_support(logs: Floats) -> Floats:
    """Weights whose largest is 1, none of them rounded to 0."""
    if (peak := logs.max()) == -np.inf:
        return np.zeros(len(logs))
    return np.where(logs > -np.inf, np.maximum(np.exp(logs - peak), _TINY), 0)


def _sum_out(table: Floats, messages: list[Floats], keep: int | None) -> Floats:
    """Weigh each axis but `keep` by its message, and sum it out. No positive sum becomes 0."""
    for axis in reversed(range(len(messages))):
        if axis != keep:
            table = np.moveaxis(table, axis, -1)
            possible = table @ (messages[axis] > 0) > 0
            table = np.maximum(table @ messages[axis], _TINY * possible)
    return table
