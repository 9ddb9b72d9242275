"""The order in which a particle takes the nodes of a slice, and how long it keeps each."""

from collections import defaultdict
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Ints
from faultwise.circuit.sampling import SamplerTables, sampler_tables
from faultwise.network import Network


class Schedule(NamedTuple):
    """With n nodes, node i of the slice before is n + i."""

    tables: SamplerTables
    health: Ints
    """The nodes that are kept to the end."""
    most_states: int
    columns: Ints
    """Where a particle holds each node's state, or -1. A column is used again once it is closed."""
    turns: Ints
    """Each node's place in `tables.order`, or -1 for the slice before."""
    last_turns: Ints
    """The last turn that reads each node: n for a health node, and -1 if none does."""
    is_leaf: Bools
    closed_starts: Ints
    closed: Ints
    """For each turn in `tables.order`, the columns that it is the last to read."""
    multipliers: Ints
    """A random odd number for each column, for hashing."""


def schedule(network: Network, health: Ints) -> Schedule:
    tables, size = sampler_tables(network), len(network)
    parents = [tables.parents[start:end].tolist() for start, end in pairwise(tables.parent_starts)]
    order = _leaves_early([[p for p in own if p < size] for own in parents], tables.order.tolist())
    last_turns = {parent: turn for turn, node in enumerate(order) for parent in parents[node]}
    last_turns |= dict.fromkeys(health.tolist(), size)

    columns, fresh, free = np.full(2 * size, -1), count(), list[int]()
    closed: dict[int, list[int]] = defaultdict(list)
    for node in sorted(node for node in last_turns if node >= size):
        columns[node] = next(fresh)
        closed[last_turns[node]].append(columns[node])
    for turn, node in enumerate(order):
        columns[node] = free.pop() if free else next(fresh)
        (closed[last_turns[node]] if node in last_turns else free).append(columns[node])
        free += closed[turn]
    return Schedule(
        tables=tables._replace(order=np.array(order)),
        health=health,
        most_states=int(np.diff(tables.state_starts).max()),
        columns=columns,
        turns=np.concatenate([np.argsort(order), np.full(size, -1)]),
        last_turns=np.array([last_turns.get(node, -1) for node in range(2 * size)]),
        is_leaf=~np.isin(range(size), tables.parents),
        closed_starts=np.cumsum([0, *(len(closed[turn]) for turn in range(size))]),
        closed=np.array([column for turn in range(size) for column in closed[turn]], np.int64),
        multipliers=np.random.default_rng(0).integers(2**64, size=next(fresh), dtype=np.uint64) | 1,
    )


def _leaves_early(parents: list[list[int]], parents_first: list[int]) -> list[int]:
    """Next comes the leaf that lacks the fewest ancestors, after those ancestors.

    Leaves are what is usually read, so a new fault meets its evidence before it can be thinned out.
    """
    lineages: dict[int, set[int]] = {}
    for node in parents_first:
        lineages[node] = {node}.union(*(lineages[parent] for parent in parents[node]))
    inner = {parent for own in parents for parent in own}
    lacking = {node: lineages[node] for node in parents_first if node not in inner}

    def depth_first(node: int) -> list[int]:
        """The parent with the most ancestors comes first, so that the others wait the least."""
        found, pending = [], [node]
        while pending:
            waiting = [parent for parent in parents[pending[-1]] if parent not in taken]
            if waiting:
                pending.append(max(waiting, key=depths.__getitem__))
            else:
                taken.add(pending[-1])
                found.append(pending.pop())
        return found

    depths, taken = {node: len(own) for node, own in lineages.items()}, set[int]()
    order: list[int] = []
    while lacking:
        leaf = min(lacking, key=lambda leaf: len(lacking[leaf]))
        del lacking[leaf]
        order += (added := depth_first(leaf))
        for own in lacking.values():
            own.difference_update(added)
    return order
