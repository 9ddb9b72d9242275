"""Searches of small graphs, for commands that importing SciPy's `csgraph` would delay."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Node = TypeVar("Node")


def reachable(starts: Iterable[Node], onward: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """The starts, and every node that a path leads to from one of them."""
    pending = list(reached := set(starts))
    while pending:
        fresh = set(onward(pending.pop())) - reached
        reached |= fresh
        pending += fresh
    return reached


def connected_components(
    nodes: Iterable[Node], edges: Iterable[tuple[Node, Node]]
) -> list[list[Node]]:
    """In the order of their first nodes, and each in the order of `nodes`."""
    neighbours: dict[Node, list[Node]] = {node: [] for node in nodes}
    for one, other in edges:
        neighbours[one].append(other)
        neighbours[other].append(one)
    first: dict[Node, Node] = {}
    components: dict[Node, list[Node]] = {}
    for node in neighbours:
        if node not in first:
            first |= dict.fromkeys(reachable([node], neighbours.__getitem__), node)
        components.setdefault(first[node], []).append(node)
    return list(components.values())
