"""Discrete Bayesian networks, static and over two slices of time."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError, listing, suggestion

if TYPE_CHECKING:
    from faultwise.drawing import Svg
    from faultwise.logs import Layout

MAX_TABLE_CELLS = 2**24
MAX_PARENTS = 48
MAX_STATES = 10_000
# Tables typed with two decimals, such as 0.33 three times, are meant to sum to 1.
ROUNDING = 0.0101


class NetworkWarning(UserWarning):
    """Something in a file was left out, or had to be put another way."""


def check_table_size(name: str, shape: Sequence[int]) -> None:
    """Refuse a table that is too large. Call this before allocating it."""
    if len(shape) - 1 > MAX_PARENTS:
        raise FaultwiseError(
            f"node {name!r} has {len(shape) - 1} parents, past the limit of {MAX_PARENTS}; "
            "gather some of them under a node of their own"
        )
    if (cells := math.prod(shape)) > MAX_TABLE_CELLS:
        raise FaultwiseError(
            f"node {name!r} needs a table of {cells:,} numbers, past the limit of "
            f"{MAX_TABLE_CELLS:,}; give it fewer parents or states"
        )


def check_state_count(name: str, count: int) -> None:
    if not 0 < count <= MAX_STATES:
        found = "too many" if count else "no"
        raise FaultwiseError(f"node {name!r} has {found} states; give it from 1 to {MAX_STATES:,}")


def check_distinct(names: Sequence[str], owner: str, kind: str) -> None:
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise FaultwiseError(f"{owner} has the {kind} {repeated!r} twice; rename or remove one")


def causal_order(parents: Mapping[str, Iterable[str]], place: str = "") -> list[str]:
    """A topological order: each name after its parents. A cycle is refused, and named."""
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = listing(error.args[1], most=12, between=" -> ")
        raise FaultwiseError(f"{place}the arcs {cycle} form a cycle; remove one of them") from None


def _names(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _pairs(given: Any) -> tuple[tuple[str, str], ...]:
    return tuple((str(word), str(state)) for word, state in dict(given).items())


_CONVERSIONS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "name": (str, "text"),
    **dict.fromkeys(("states", "parents", "previous", "faults", "bands"), (_names, "a list")),
    "table": (partial(np.ascontiguousarray, dtype=np.float64), "numbers in even rows"),
    "edges": (lambda given: tuple(map(float, given)), "a list of numbers"),
    "cost": (float, "a number"),
    "aliases": (_pairs, "pairs of a word and a state"),
}


@dataclass(frozen=True, eq=False)
class Node:
    """A variable and its table, whose axes are `previous`, then `parents`, then `states`."""

    name: str
    states: tuple[str, ...]
    table: Floats
    parents: tuple[str, ...] = ()
    previous: tuple[str, ...] = ()
    """Parents in the slice before."""
    faults: tuple[str, ...] = ()
    """The states that are faults."""
    column: str | None = None
    """The log column that feeds this node, where that is not its name."""
    edges: tuple[float, ...] = ()
    """Rising thresholds for raw numbers: band i covers edges[i - 1] <= value < edges[i]."""
    cost: float = 1.0
    """What it costs to observe this node."""
    bands: tuple[str, ...] = ()
    """The state of each band, where that is not `states` in order."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Pairs of a word that a log uses and the state that it means."""
    role: str = ""
    """What the model's author meant it for, where said: "observation" or "target"."""
    label: str = ""
    description: str = ""
    position: tuple[int, int] | None = None
    """Where an editor draws the node."""
    default: str = ""
    """The state that it is taken to be observed in, unless the evidence mentions it."""
    ranked: bool = True
    """Whether it may be offered as the next test."""
    formula: str = ""
    """Over a log's columns and the network's `formulas`: the number that `edges` divide."""

    def __post_init__(self) -> None:
        for field, (convert, wanted) in _CONVERSIONS.items():
            try:
                object.__setattr__(self, field, convert(getattr(self, field)))
            except (TypeError, ValueError, OverflowError):
                raise FaultwiseError(f"node {self.name!r}: its {field} must be {wanted}") from None
        self._check_names()
        self._check_readings()

    def _check_names(self) -> None:
        owner = f"node {self.name!r}"
        check_state_count(self.name, len(self.states))
        check_distinct(self.states, owner, "state")
        check_distinct(self.parents, owner, "parent")
        check_distinct(self.previous, owner, "previous parent")
        for state in (*self.faults, *self.bands, *(state for _, state in self.aliases)):
            self.index(state)
        if self.default:
            self.index(self.default)

    def _check_readings(self) -> None:
        if not 0 <= self.cost < math.inf:
            raise FaultwiseError(f"node {self.name!r}: its cost must be 0 or more, not {self.cost}")
        if self.formula and (self.column or not self.edges):
            remedy = "remove its column" if self.column else "give it thresholds"
            raise FaultwiseError(f"node {self.name!r} has a formula; {remedy}")
        if not (self.edges or self.bands):
            return
        if not all(low < high for low, high in pairwise((-math.inf, *self.edges, math.inf))):
            raise FaultwiseError(
                f"node {self.name!r}: its thresholds {listing(self.edges)} must be finite and rise"
            )
        if len(bands := self.bands or self.states) != len(self.edges) + 1:
            raise FaultwiseError(
                f"node {self.name!r} has {len(self.edges)} thresholds, but {listing(bands)} "
                f"need {len(bands) - 1}; or say which state each band means"
            )

    def index(self, state: str) -> int:
        """Where a state, spelt exactly, stands in `states`."""
        if state not in self.states:
            raise FaultwiseError(
                f"node {self.name!r} has no state {state!r}; {suggestion(state, self.states)}"
            )
        return self.states.index(state)


@dataclass(frozen=True, eq=False)
class Network:
    """A static network, or one slice of a dynamic one. Rows that were rounded are renormalised."""

    nodes: tuple[Node, ...]
    name: str = "network"
    description: str = ""
    formulas: tuple[tuple[str, str], ...] = ()
    """Pairs of a name and a formula, which later ones and the nodes' may use."""
    layout: "Layout | None" = None
    """What is known of the log that formulas read: its words, units and sampling period."""

    def __post_init__(self) -> None:
        nodes = tuple(self.nodes)
        check_distinct([node.name for node in nodes], "the network", "node")
        states = {node.name: node.states for node in nodes}
        object.__setattr__(self, "nodes", tuple(_normalised(node, states) for node in nodes))
        _ = self.parents_first

    @classmethod
    def from_graph(
        cls, arcs: Iterable[tuple[str, str]], nodes: Iterable[Node], name: str = "network"
    ) -> "Network":
        """A network whose tables must agree with a graph that was drawn or learnt apart."""
        network = cls(tuple(nodes), name)
        drawn: dict[str, list[str]] = {node.name: [] for node in network}
        for parent, child in arcs:
            drawn[network[child].name].append(parent)
        for node in network:
            if set(drawn[node.name]) != set(node.parents):
                raise FaultwiseError(
                    f"node {node.name!r}: its table has the parents {list(node.parents)}, but the "
                    f"graph gives it {drawn[node.name]}; make them agree"
                )
        return network

    @cached_property
    def by_name(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def parents_first(self) -> tuple[Node, ...]:
        order = causal_order({node.name: node.parents for node in self.nodes})
        return tuple(self.by_name[name] for name in order)

    @property
    def arcs(self) -> list[tuple[str, str]]:
        return [(parent, node.name) for node in self.nodes for parent in node.parents]

    def draw(self) -> "Svg":
        """A picture of the graph, which a notebook shows and `save` writes."""
        from faultwise.drawing import Arrow, Box, draw_graph

        boxes = [Box(node.name, node.label or None, tone=_tone(node)) for node in self]
        arrows = [Arrow(parent, child) for parent, child in self.arcs]
        arrows += [Arrow(past, node.name, dashed=True) for node in self for past in node.previous]
        return draw_graph(boxes, arrows, title=self.name)

    def _repr_svg_(self) -> str | None:
        from faultwise.drawing import if_drawable

        return if_drawable(self.draw)

    def __getitem__(self, name: str) -> Node:
        if name not in self.by_name:
            raise FaultwiseError(f"there is no node {name!r}; {suggestion(name, self.by_name)}")
        return self.by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self.by_name

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return f"<Network {self.name!r}: {len(self)} nodes, {len(self.arcs)} arcs>"


@dataclass(frozen=True, eq=False)
class DynamicNetwork:
    """Slice 0 and every later slice, over the same names. Only `later` has `previous` parents."""

    first: Network
    later: Network

    def __post_init__(self) -> None:
        if lone := sorted(self.first.by_name.keys() ^ self.later.by_name.keys()):
            raise FaultwiseError(f"only one slice has {listing(lone)}; give both the same nodes")
        for node in self.first:
            if node.previous:
                raise FaultwiseError(
                    f"node {node.name!r} has previous parents in slice 0; give it a table without"
                )
            if node.states != (later := self.later[node.name].states):
                raise FaultwiseError(
                    f"node {node.name!r} has the states {listing(node.states)} in slice 0, but "
                    f"{listing(later)} later; give it the same, in the same order"
                )

    @property
    def name(self) -> str:
        return self.later.name

    @cached_property
    def persistent(self) -> tuple[str, ...]:
        """The nodes with a child in the next slice."""
        carried = {name for node in self.later for name in node.previous}
        return tuple(node.name for node in self.later if node.name in carried)

    def draw(self) -> "Svg":
        """A picture of one slice, with dashed arrows from the slice before."""
        return self.later.draw()

    def _repr_svg_(self) -> str | None:
        return self.later._repr_svg_()

    def __repr__(self) -> str:
        sizes = f"{len(self.later)} nodes a slice, {len(self.persistent)} persistent"
        return f"<DynamicNetwork {self.name!r}: {sizes}>"


def _tone(node: Node) -> Literal["fault", "signal", "plain"]:
    return "fault" if node.faults else "signal" if node.role == "observation" else "plain"


def table_shape(
    name: str, given: Sequence[str], states: Mapping[str, Sequence[str]]
) -> tuple[int, ...]:
    """The shape of a node's table over the parents `given`, once it is known to be allowed."""
    for parent in given:
        if parent not in states:
            raise FaultwiseError(
                f"node {name!r} has the parent {parent!r}, which is no node; "
                + suggestion(parent, states)
            )
    shape = tuple(len(states[axis]) for axis in (*given, name))
    check_table_size(name, shape)
    return shape


def _normalised(node: Node, states: Mapping[str, Sequence[str]]) -> Node:
    given = (*node.previous, *node.parents)
    shape = table_shape(node.name, given, states)
    if node.table.shape != shape:
        raise FaultwiseError(
            f"node {node.name!r}: its table has the shape {node.table.shape}, but its parents "
            f"{list(given)} and its states need {shape}"
        )
    with np.errstate(all="ignore"):
        sums = node.table.sum(axis=-1, keepdims=True)
    worst = np.abs(sums - 1).max()
    if worst <= ROUNDING and node.table.min() >= 0:
        return node if worst < 1e-12 else replace(node, table=node.table / sums)
    negative = np.asarray((node.table < 0).any(axis=-1))
    row = np.unravel_index(np.argmax(negative | ~(abs(sums[..., 0] - 1) <= ROUNDING)), shape[:-1])
    case = ", ".join(f"{axis}={states[axis][int(at)]}" for axis, at in zip(given, row, strict=True))
    fault = "has a negative number" if negative[row] else f"sums to {sums[row].item():.6g}"
    if len(extreme := node.table[row][~np.isfinite(node.table[row])]):
        fault = f"holds {extreme[0]}, which is no finite number"
    raise FaultwiseError(
        f"node {node.name!r}: {f'the row for {case}' if case else 'its table'} {fault}; "
        "probabilities must be 0 or more and sum to 1"
    )
