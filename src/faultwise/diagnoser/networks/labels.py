"""A log's labels as evidence on the nodes that can fail."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from faultwise.diagnoser.history import History
from faultwise.learning.rates import Known
from faultwise.logs import Layout
from faultwise.logs.names import folded
from faultwise.network import Node


def known_states(
    nodes: Sequence[Node], layout: Layout, history: History
) -> tuple[list[Known], list[str]]:
    """What the labels say, and those that name no one node.

    A healthy row clears every node. A fault's label says nothing of the other nodes.
    """
    if len(history.names) == 1 and not layout.label:
        return [], []
    known, unmatched = list[Known](), list[str]()
    meanings: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for node in (node for node in nodes if node.faults):
        healthy = tuple(state for state in node.states if state not in node.faults)
        known.append(Known(node.name, healthy, np.flatnonzero(history.rows.sound)))
        for name in (node.name, node.name.removesuffix(".health")):
            meanings[folded(name)][node.name] = node.faults
            for state in node.faults:
                for spelling in (state, f"{name}={state}", f"{name} {state}"):
                    meanings[folded(spelling)][node.name] = (state,)
    for number, label in enumerate(history.names[1:], 1):
        rows = np.flatnonzero(history.rows.labels == number)
        for part in [label] if folded(label) in meanings else label.split("+"):
            if len(meant := meanings.get(folded(part), {})) == 1:
                known += [Known(name, states, rows) for name, states in meant.items()]
            else:
                unmatched.append(part)
    return known, list(dict.fromkeys(unmatched))
