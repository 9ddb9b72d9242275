"""Boxes and arrows: a network, a tree or a skeleton."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Literal
from xml.etree.ElementTree import Element

from faultwise.drawing.layout import Pair, Placement, lay_out
from faultwise.drawing.svg import (
    INK,
    MUTED,
    PAPER,
    RULE,
    SMALL_SIZE,
    Canvas,
    Point,
    Svg,
    add_to,
    coordinates,
    shortened,
    text_width,
)
from faultwise.errors import FaultwiseError, suggestion

MAX_BOXES, MAX_ARROWS = 1_000, 3_000

_TONES = {
    "plain": ("#f5f7fa", "#8a96a5"),
    "signal": ("#e5f1fa", "#0072b2"),
    "healthy": ("#e3f5ee", "#009e73"),
    "fault": ("#fdece0", "#d55e00"),
    "highlight": ("#fff5d6", "#c98a00"),
}
_MARGIN, _PADDING, _LINE, _SMALL_LINE = 16.0, 9.0, 17.0, 15.0
_LETTERS_A_LINE, _MOST_LINES = 36, 8
_BAR, _PERCENT, _HEAD, _LOOP = 56.0, 36.0, 7.0, 16.0


@dataclass(frozen=True)
class Box:
    name: str
    label: str | None = None
    """What is shown, where that is not the name. Long labels are wrapped."""
    details: Sequence[str] = ()
    """Smaller lines beneath the label."""
    shares: Mapping[str, float] = field(default_factory=dict)
    """Bars from 0 to 1, such as a posterior."""
    tone: Literal["plain", "signal", "healthy", "fault", "highlight"] = "plain"


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    label: str = ""
    dashed: bool = False
    directed: bool = True


def draw_graph(
    boxes: Iterable[Box | str], arrows: Iterable[Arrow | tuple[str, str]], title: str = ""
) -> Svg:
    """Draw a graph from the top down. Cycles and loops are allowed; a tree keeps its order."""
    faces = [_SizedBox(box if isinstance(box, Box) else Box(box)) for box in boxes]
    lines = [arrow if isinstance(arrow, Arrow) else Arrow(*arrow) for arrow in arrows]
    pairs = _pairs([face.box.name for face in faces], lines)
    looped = {source for source, target in pairs if source == target}
    sizes = [
        (face.width + 2 * _LOOP * (at in looped), face.height) for at, face in enumerate(faces)
    ]
    layout = lay_out(sizes, pairs, 56.0 if any(line.label for line in lines) else 44.0)
    top = _MARGIN + 30 * bool(title)
    width = max(layout.width, text_width(title, 16)) + 2 * _MARGIN
    canvas = Canvas(width, top + layout.height + _MARGIN, title)
    if title:
        canvas.add(
            "text", title, x=_MARGIN, y=_MARGIN + 12, fill=INK, font_size=15, font_weight=600
        )
    page = canvas.add("g", transform=f"translate({_MARGIN} {top})")
    routes = _routes(layout, faces, pairs)
    for line, route in zip(lines, routes, strict=True):
        _draw_arrow(page, line, route)
    for at, face in enumerate(faces):
        face.draw(page, layout.centres[at])
    for line, route in zip(lines, routes, strict=True):
        if line.label and line.source != line.target:
            _draw_label(page, line.label, route)
    return canvas.finish()


def _pairs(names: Sequence[str], arrows: Sequence[Arrow]) -> list[Pair]:
    if len(names) > MAX_BOXES or len(arrows) > MAX_ARROWS:
        raise FaultwiseError(
            f"{len(names):,} nodes and {len(arrows):,} arcs are too many to draw; "
            f"draw a part with at most {MAX_BOXES:,} and {MAX_ARROWS:,}"
        )
    at = {name: position for position, name in enumerate(names)}
    for name in (end for arrow in arrows for end in (arrow.source, arrow.target)):
        if name not in at:
            raise FaultwiseError(f"an arrow ends at {name!r}, not a box; {suggestion(name, at)}")
    return [(at[arrow.source], at[arrow.target]) for arrow in arrows]


class _SizedBox:
    """A box with its text wrapped, and the size that this needs."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.label = str(box.name if box.label is None else box.label)
        self.lines = _wrapped([self.label], _LETTERS_A_LINE) or [""]
        self.details = _wrapped(box.details, _LETTERS_A_LINE + 6)
        largest = set(sorted(box.shares, key=lambda name: -box.shares[name])[:_MOST_LINES])
        self.shares = [
            (shortened(str(name), 20), share)
            for name, share in box.shares.items()
            if name in largest
        ]
        small_lines = len(self.details) + len(self.shares)
        self.height = len(self.lines) * _LINE + small_lines * _SMALL_LINE + 1.4 * _PADDING

    @cached_property
    def width(self) -> float:
        widths = [
            *map(text_width, self.lines),
            *(text_width(line, SMALL_SIZE) for line in self.details),
            *(text_width(name, SMALL_SIZE) + 6 + _BAR + _PERCENT for name, _ in self.shares),
        ]
        return max(20.0, *widths) + 2 * _PADDING

    def draw(self, page: Element, centre: Point) -> None:
        fill, accent = _TONES[self.box.tone]
        x, y = centre[0] - self.width / 2, centre[1] - self.height / 2
        group = add_to(page, "g", transform=f"translate({x:.1f} {y:.1f})", fill=INK)
        add = partial(add_to, group)
        add("title", "\n".join([self.label, *self.box.details]))
        add("rect", width=self.width, height=self.height, rx=6, fill=fill, stroke=accent)
        centred = {"x": self.width / 2, "text_anchor": "middle"}
        y = 0.7 * _PADDING - 4
        for line in self.lines:
            add("text", line, y=(y := y + _LINE), **centred)
        for line in self.details:
            add("text", line, y=(y := y + _SMALL_LINE), font_size=SMALL_SIZE, fill=MUTED, **centred)
        right = self.width - _PADDING
        for name, share in self.shares:
            y += _SMALL_LINE
            add("text", name, x=_PADDING, y=y, font_size=SMALL_SIZE)
            bar = {"x": right - _PERCENT - _BAR, "y": y - 8, "height": 8, "rx": 2}
            add("rect", width=_BAR, fill=RULE, **bar)
            add("rect", width=_BAR * min(1.0, max(0.0, share)), fill=accent, **bar)
            add("text", f"{share:.0%}", x=right, y=y, font_size=SMALL_SIZE, text_anchor="end")


def _wrapped(texts: Iterable[str], letters: int) -> list[str]:
    paragraphs = (part for text in texts for part in text[: 2 * letters * _MOST_LINES].splitlines())
    lines = [
        line for part in paragraphs for line in textwrap.wrap(part, letters, break_on_hyphens=False)
    ]
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], "…"]


def _routes(
    layout: Placement, faces: Sequence[_SizedBox], pairs: Sequence[Pair]
) -> list[list[Point]]:
    """Each arrow's points, from source to target, with its ends spread along the boxes' edges."""
    routes: list[list[Point]] = []
    ends = defaultdict(list)
    for number, (source, target) in enumerate(pairs):
        if source == target:
            x, y = layout.centres[source]
            routes.append([(x + faces[source].width / 2, y + rise) for rise in (-6, 6)])
            continue
        upper, lower = (source, target) if (source, target) in layout.routes else (target, source)
        route = list(layout.routes[upper, lower])
        ends[upper, 1].append((route[1][0], number))
        ends[lower, -1].append((route[-2][0], number))
        routes.append([route[0], *route, route[-1]])
    for (box, side), arrivals in ends.items():
        x, y = layout.centres[box]
        spacing = min(14.0, 0.8 * faces[box].width / len(arrivals))
        at_box, at_layer = (0, 1) if side > 0 else (-1, -2)
        for place, (_, number) in enumerate(sorted(arrivals)):
            port = x + spacing * (place - (len(arrivals) - 1) / 2)
            routes[number][at_box] = port, y + side * faces[box].height / 2
            routes[number][at_layer] = port, routes[number][at_layer][1]
    return [
        route if pair in layout.routes or pair[0] == pair[1] else route[::-1]
        for pair, route in zip(pairs, routes, strict=True)
    ]


def _draw_arrow(page: Element, arrow: Arrow, route: Sequence[Point]) -> None:
    x, y = route[-1]
    head = _HEAD * arrow.directed
    if arrow.source == arrow.target:
        (start_x, start_y), reach = route[0], x + 1.4 * _LOOP
        curve = [(reach, start_y - 8), (reach, y), (x + head, y)]
        path = f"M{start_x:.1f},{start_y:.1f}C{coordinates(curve)}"
        barbs = [(x + head, y - head / 2), (x + head, y + head / 2)]
    else:
        base = y - math.copysign(head, y - route[0][1])
        last = min if y > route[0][1] else max
        points = [*route[:-2], (x, last(route[-2][1], base)), (x, base)]
        path = f"M{coordinates(points[:1])}" + "".join(_curve(*step) for step in pairwise(points))
        barbs = [(x - head / 2, base), (x + head / 2, base)]
    dashes = "4 3" if arrow.dashed else None
    add_to(page, "path", d=path, fill="none", stroke=MUTED, stroke_dasharray=dashes)
    if arrow.directed:
        add_to(page, "polygon", points=coordinates([(x, y), *barbs]), fill=MUTED)


def _curve(start: Point, end: Point) -> str:
    middle = (start[1] + end[1]) / 2
    return "C" + coordinates([(start[0], middle), (end[0], middle), end])


def _draw_label(page: Element, label: str, route: Sequence[Point]) -> None:
    x, y = ((a + b) / 2 for a, b in zip(route[1], route[2], strict=True))
    label = shortened(label, 24)
    width = text_width(label, SMALL_SIZE) + 6
    add = partial(add_to, page)
    add("rect", x=x - width / 2, y=y - 9, width=width, height=15, rx=3, fill=PAPER)
    add("text", label, x=x, y=y + 2, font_size=SMALL_SIZE, fill=MUTED, text_anchor="middle")
