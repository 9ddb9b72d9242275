"""Sugiyama's layout: remove cycles, assign layers, reduce crossings, and assign coordinates."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, pairwise
from typing import NamedTuple

from faultwise.drawing.svg import Point
from faultwise.errors import FaultwiseError
from faultwise.graphs import connected_components

_BOX_GAP, _BEND_GAP, _PIECE_GAP = 20.0, 12.0, 32.0
_LEAST_PAGE_WIDTH = 760.0
Pair = tuple[int, int]
_Neighbours = Mapping[int, Sequence[int]]

MAX_BENDS = 25_000

_SWEEPS = 24
_MOST_VISITS = 150_000  # of a box or bend, by all the sweeps that reduce crossings


class Layers(NamedTuple):
    """Numbers beyond the boxes' are bends, where a line crosses a layer."""

    rows: list[list[int]]
    steps: list[Pair]
    """Each joins a row to the next below it."""


@dataclass(frozen=True)
class Placement:
    centres: Mapping[int, Point]
    routes: Mapping[Pair, Sequence[Point]]
    """For each pair, upper box first: where its line enters and leaves each layer."""
    width: float
    height: float


def lay_out(sizes: Sequence[Point], arcs: Iterable[Pair], layer_gap: float) -> Placement:
    """Place boxes of the given widths and heights, setting unconnected pieces side by side."""
    pairs = list({frozenset(arc): arc for arc in arcs if arc[0] != arc[1]}.values())
    components = connected_components(range(len(sizes)), pairs)
    number = {box: at for at, boxes in enumerate(components) for box in boxes}
    joined: dict[int, list[Pair]] = {}
    for pair in pairs:
        joined.setdefault(number[pair[0]], []).append(pair)
    pieces = [layered(own, len(sizes)) for own in sorted(joined.values(), key=len, reverse=True)]
    pieces += [Layers([boxes], []) for boxes in components if len(boxes) == 1]
    return _packed([_assign_coordinates(piece, sizes, layer_gap) for piece in pieces])


def _assign_coordinates(piece: Layers, sizes: Sequence[Point], layer_gap: float) -> Placement:
    size = {at: sizes[at] if at < len(sizes) else (0.0, 0.0) for row in piece.rows for at in row}
    x = _assign_x(piece, {at: width for at, (width, _) in size.items()})
    left = min(x[at] - width / 2 for at, (width, _) in size.items())
    x = {at: place - left for at, place in x.items()}
    band: dict[int, Point] = {}
    top = 0.0
    for row in piece.rows:
        bottom = top + max(size[at][1] for at in row)
        band |= dict.fromkeys(row, (top, bottom))
        top = bottom + layer_gap
    onward = dict(piece.steps)
    routes = {}
    for source, at in piece.steps:
        if source < len(sizes):
            route = [(x[source], band[source][1])]
            while at >= len(sizes):
                route += [(x[at], y) for y in band[at]]
                at = onward[at]
            routes[source, at] = [*route, (x[at], band[at][0])]
    centres = {at: (x[at], sum(band[at]) / 2) for at in size if at < len(sizes)}
    return Placement(centres, routes, max(x[at] + size[at][0] / 2 for at in size), top - layer_gap)


def _assign_x(piece: Layers, widths: Mapping[int, float]) -> dict[int, float]:
    """Move each row in turn as near to its neighbours as its order and widths allow."""
    neighbours: dict[int, list[int]] = {at: [] for at in widths}
    for upper, lower in piece.steps:
        neighbours[upper].append(lower)
        neighbours[lower].append(upper)
    x = dict.fromkeys(widths, 0.0)
    for row in (piece.rows + piece.rows[::-1]) * _SWEEPS:
        gaps = (
            (widths[a] + widths[b]) / 2 + (_BOX_GAP if widths[a] and widths[b] else _BEND_GAP)
            for a, b in pairwise(row)
        )
        offsets = list(accumulate(gaps, initial=0.0))
        wanted = [
            sum(x[other] for other in neighbours[at]) / max(1, len(neighbours[at])) - offset
            for at, offset in zip(row, offsets, strict=True)
        ]
        for at, place, offset in zip(row, _isotonic(wanted), offsets, strict=True):
            x[at] = place + offset
    return x


def _isotonic(values: Iterable[float]) -> list[float]:
    """Isotonic regression, by pooling adjacent violators. Importing SciPy's would take longer."""
    pools: list[tuple[float, int]] = []
    for total in values:
        count = 1
        while pools and pools[-1][0] / pools[-1][1] > total / count:
            earlier = pools.pop()
            total, count = total + earlier[0], count + earlier[1]
        pools.append((total, count))
    return [total / count for total, count in pools for _ in range(count)]


def _packed(pieces: Sequence[Placement]) -> Placement:
    page = max([_LEAST_PAGE_WIDTH, *(piece.width for piece in pieces)])
    centres: dict[int, Point] = {}
    routes = {}
    left = top = width = height = 0.0
    for piece in pieces:
        if left + piece.width > page:
            left, top = 0.0, height + _PIECE_GAP
        centres |= {box: (x + left, y + top) for box, (x, y) in piece.centres.items()}
        for pair, route in piece.routes.items():
            routes[pair] = [(x + left, y + top) for x, y in route]
        width, height = max(width, left + piece.width), max(height, top + piece.height)
        left += piece.width + _PIECE_GAP
    return Placement(centres, routes, width, height)


def layered(arcs: Sequence[Pair], boxes: int) -> Layers:
    """Of a connected graph, with bends numbered from `boxes`. A tree keeps its order."""
    place = {box: at for at, box in enumerate(_reverse_postorder(arcs))}
    arcs = [(a, b) if place[a] < place[b] else (b, a) for a, b in arcs]
    layer = _assign_layers(list(place), arcs)
    if sum(layer[lower] - layer[upper] - 1 for upper, lower in arcs) > MAX_BENDS:
        raise FaultwiseError("the graph has too many long arcs to draw; draw a part of it")
    steps: list[Pair] = []
    numbers = count(boxes)
    for upper, lower in arcs:
        bends = {next(numbers): level for level in range(layer[upper] + 1, layer[lower])}
        layer |= bends
        steps += pairwise([upper, *bends, lower])
    return Layers(_reduce_crossings(layer, steps), steps)


def _neighbours(arcs: Sequence[Pair]) -> tuple[_Neighbours, _Neighbours]:
    """Each node's parents, and its children."""
    parents, children = defaultdict(list), defaultdict(list)
    for parent, child in arcs:
        parents[child].append(parent)
        children[parent].append(child)
    return parents, children


def _depth_first(roots: Sequence[int], onward: _Neighbours) -> tuple[list[int], list[int]]:
    """The preorder and the postorder."""
    entered: dict[int, None] = {}
    left, pending = [], [(root, False) for root in reversed(roots)]
    while pending:
        node, is_done = pending.pop()
        if is_done:
            left.append(node)
        elif node not in entered:
            entered[node] = None
            pending += [(node, True), *((other, False) for other in reversed(onward[node]))]
    return list(entered), left


def _reverse_postorder(arcs: Sequence[Pair]) -> list[int]:
    """An order that only the arcs which close a cycle go against."""
    parents, children = _neighbours(arcs)
    roots = sorted(children, key=lambda node: len(parents[node]))
    return _depth_first(roots, children)[1][::-1]


def _assign_layers(order: Sequence[int], arcs: Sequence[Pair]) -> dict[int, int]:
    """Layers that minimise the arcs' total length, by the primal-dual method of minimum-cost flow.

    Each box supplies its out-degree less its in-degree. Flow runs only on arcs of length 1.
    """
    parents, children = _neighbours(arcs)
    layer: dict[int, int] = {}
    for box in order:
        layer[box] = max((layer[parent] + 1 for parent in parents[box]), default=0)
    supply = {box: len(children[box]) - len(parents[box]) for box in order}
    flow = Counter[Pair]()

    def augment(source: int) -> None:
        """Send one unit to a box in demand, or else lower all that it reaches, to shorten arcs."""
        came_from, queue = {source: source}, [source]
        for box in queue:
            if supply[box] < 0:
                supply[source] -= 1
                supply[box] += 1
                while box != source:
                    flow[came_from[box], box] += 1
                    flow[box, came_from[box]] -= 1
                    box = came_from[box]
                return
            onward = [child for child in children[box] if layer[child] == layer[box] + 1]
            onward += [parent for parent in parents[box] if flow[parent, box]]
            queue += (fresh := [other for other in onward if other not in came_from])
            came_from |= dict.fromkeys(fresh, box)
        gap = min(layer[b] - layer[a] for a in queue for b in children[a] if b not in came_from)
        for box in queue:
            layer[box] += gap - 1

    for box in reversed(order):
        while supply[box] > 0:
            augment(box)
    top = min(layer.values())
    return {box: level - top for box, level in layer.items()}


def _reduce_crossings(layer: Mapping[int, int], steps: Sequence[Pair]) -> list[list[int]]:
    """The best order that barycentre sweeps find, down and up in turn, from a depth-first one."""
    above, below = _neighbours(steps)
    beside = {node: [*below[node], *above[node]] for node in layer}
    rows: list[list[int]] = [[] for _ in range(max(layer.values()) + 1)]
    for node in _depth_first([min(layer, key=layer.__getitem__)], beside)[0]:
        rows[layer[node]].append(node)
    place = {node: at for row in rows for at, node in enumerate(row)}
    fewest, best = _crossings(rows, below, place), [*map(list, rows)]
    for sweep in range(min(_SWEEPS, _MOST_VISITS // len(layer))):
        if not fewest:
            break
        for row in rows[::-1] if sweep % 2 else rows:
            _sort_by_barycentre(row, below if sweep % 2 else above, place)
        for row in rows:
            _transpose(row, (above, below), place)
        if (found := _crossings(rows, below, place)) < fewest:
            fewest, best = found, [*map(list, rows)]
    return best


def _sort_by_barycentre(row: list[int], side: _Neighbours, place: dict[int, int]) -> None:
    """A node with no neighbour on that side keeps its place."""
    centres = {n: sum(map(place.__getitem__, side[n])) / len(side[n]) for n in row if side[n]}
    moving = iter(sorted(centres, key=centres.__getitem__))
    row[:] = [next(moving) if node in centres else node for node in row]
    place.update(zip(row, count()))


def _transpose(row: list[int], sides: Sequence[_Neighbours], place: dict[int, int]) -> None:
    """Exchange adjacent nodes wherever that adds no crossing."""
    for at in range(len(row) - 1):
        left, right = row[at : at + 2]
        saved = sum(
            (place[a] > place[b]) - (place[a] < place[b])
            for side in sides
            for a in side[left]
            for b in side[right]
        )
        if saved >= 0:
            row[at : at + 2] = right, left
            place[left], place[right] = at + 1, at


def _crossings(rows: Sequence[Sequence[int]], below: _Neighbours, place: Mapping[int, int]) -> int:
    """The inversions among the steps' lower ends, taken in the order of their upper ends."""
    total = 0
    for row in rows:
        ends: list[int] = []
        for node in row:
            for end in sorted(map(place.__getitem__, below[node])):
                at = bisect_right(ends, end)
                total += len(ends) - at
                ends.insert(at, end)
    return total
