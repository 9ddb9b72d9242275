"""Between a dynamic network and plain ones: unrolling, pruning, and folding two slices."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError, listing
from faultwise.network.model import DynamicNetwork, Network, NetworkWarning, Node, check_table_size

# How files tell the two slices of X apart. On a tie the earlier convention wins.
CONVENTIONS = (("_0", "_1"), ("_0", "_t"), ("0", "t"))


def unroll(network: DynamicNetwork, steps: int = 2) -> Network:
    """The static network over `steps` slices, in which X at step t is named X_t."""
    if steps < 1:
        raise FaultwiseError(f"steps must be 1 or more, not {steps}")
    return lay_out(network, [f"_{step}" for step in range(steps)])


def lay_out(network: DynamicNetwork, suffixes: Sequence[str]) -> Network:
    """The static network with one slice for each suffix."""
    nodes = [
        _in_slice(node, suffixes[step - 1], suffix)
        for step, suffix in enumerate(suffixes)
        for node in (network.later if step else network.first)
    ]
    return replace(network.later, nodes=tuple(nodes))


def prune(network: DynamicNetwork, belief: Mapping[str, Floats] | None = None) -> Network:
    """The pruned two-slice network (PDBN): slice 0 is cut down to the persistent nodes.

    They become roots, whose tables are `belief`: the posteriors of the step before. A node that
    `belief` leaves out keeps its table of slice 0, or is uniform where that table has parents.
    """
    roots = []
    for name in network.persistent:
        node = network.first[name]
        prior = np.full(len(node.states), 1 / len(node.states)) if node.parents else node.table
        table = (belief or {}).get(name, prior)
        roots.append(replace(node, name=f"{name}_0", parents=(), table=table))
    later = [_in_slice(node, "_0", "_1") for node in network.later]
    return replace(network.later, nodes=(*roots, *later))


def _in_slice(node: Node, before: str, now: str) -> Node:
    parents = [name + before for name in node.previous] + [name + now for name in node.parents]
    return replace(node, name=node.name + now, parents=tuple(parents), previous=())


def held(node: Node) -> Node:
    """The later slices of a node that keeps its first state for ever."""
    check_table_size(node.name, (len(node.states),) * 2)
    return replace(node, table=np.eye(len(node.states)), parents=(), previous=(node.name,))


def fold(network: Network, conventions: Sequence[tuple[str, str]] = CONVENTIONS) -> DynamicNetwork:
    """The dynamic network that a static one spells out with two suffixes."""
    before, now = max(conventions, key=lambda suffixes: len(_paired(network, *suffixes)))
    paired = _paired(network, before, now)
    if not paired:
        raise FaultwiseError(
            "no node has two slices; name them X0 and Xt, or X_0 and X_1, or read it as static"
        )
    places = _places(network, paired, before, now)
    first: dict[str, Node] = {}
    later: dict[str, Node] = {}
    for node in network:
        name, step = places[node.name]
        home = later if step == 1 else first
        if name in home or (step is None and name in paired):
            raise FaultwiseError(
                f"{node.name!r} and another node would both be {name!r}; rename one"
            )
        home[name] = _folded(node, places)
    lone = [node.name for node in network if places[node.name][0] not in paired]
    if only_first := [name for name in lone if places[name][1] == 0]:
        message = f"only slice 0 has {listing(only_first)}, so later steps keep its first state"
        warnings.warn(message, NetworkWarning, stacklevel=2)
    for name, node in later.items():
        if name not in first and node.previous:
            raise FaultwiseError(
                f"{name + now!r} depends on the slice before, so the first step needs a table of "
                f"its own; add the node {name + before!r}"
            )
    names = dict.fromkeys(name for name, _ in places.values())
    return DynamicNetwork(
        replace(network, nodes=tuple(first.get(name) or later[name] for name in names)),
        replace(network, nodes=tuple(later.get(name) or held(first[name]) for name in names)),
    )


def has_two_slices(network: Network) -> bool:
    """Whether some X0 is a parent of its Xt, in any of the usual spellings."""
    return any(
        stem + before in network[stem + now].parents
        for before, now in CONVENTIONS
        for stem in _paired(network, before, now)
    )


def _paired(network: Network, before: str, now: str) -> set[str]:
    """The names that occur with both suffixes."""
    stems = (node.name.removesuffix(before) for node in network if node.name.endswith(before))
    return {stem for stem in stems if stem + now in network}


def _places(
    network: Network, paired: Collection[str], before: str, now: str
) -> dict[str, tuple[str, int | None]]:
    """Each node's name without its suffix, and its slice: None for one outside time."""
    feeds_first = {name for node in network if node.name.endswith(before) for name in node.parents}
    places: dict[str, tuple[str, int | None]] = {}
    for name in network.by_name:
        stem = name.removesuffix(now)
        if name.endswith(before):
            places[name] = (name.removesuffix(before), 0)
        # "coolant" ends in t, but as a parent of slice 0 it cannot be in the later slice.
        elif name.endswith(now) and (stem in paired or name not in feeds_first):
            places[name] = (stem, 1)
        else:
            places[name] = (name, None)
    return places


def _folded(node: Node, places: Mapping[str, tuple[str, int | None]]) -> Node:
    name, step = places[node.name]
    if step != 1 and (ahead := [parent for parent in node.parents if places[parent][1] == 1]):
        raise FaultwiseError(
            f"{node.name!r} is not in the later slice, but its parent {ahead[0]!r} is; "
            "give it that slice's suffix, or reverse the arc"
        )
    axes = range(len(node.parents))
    past = [axis for axis in axes if step == 1 and places[node.parents[axis]][1] == 0]
    present = [axis for axis in axes if axis not in past]
    return replace(
        node,
        name=name,
        table=node.table.transpose(*past, *present, -1),
        previous=tuple(places[node.parents[axis]][0] for axis in past),
        parents=tuple(places[node.parents[axis]][0] for axis in present),
    )
