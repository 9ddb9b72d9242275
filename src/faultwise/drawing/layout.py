"""Where the boxes of a directed graph go: in layers, with few crossings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from faultwise.drawing.layers import Layers, Pair, layered
from faultwise.drawing.svg import Point
from faultwise.graphs import connected_components

_BOX_GAP, _BEND_GAP, _PIECE_GAP = 20.0, 12.0, 32.0
_SWEEPS = 24
_LEAST_PAGE_WIDTH = 760.0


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
    return _packed([_placed(piece, sizes, layer_gap) for piece in pieces])


def _placed(piece: Layers, sizes: Sequence[Point], layer_gap: float) -> Placement:
    size = {at: sizes[at] if at < len(sizes) else (0.0, 0.0) for row in piece.rows for at in row}
    x = _across(piece, {at: width for at, (width, _) in size.items()})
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


def _across(piece: Layers, widths: Mapping[int, float]) -> dict[int, float]:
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
        for at, place, offset in zip(row, _rising(wanted), offsets, strict=True):
            x[at] = place + offset
    return x


def _rising(values: Iterable[float]) -> list[float]:
    """The nearest sequence that never falls, by pooling adjacent violators."""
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
