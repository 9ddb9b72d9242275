"""Signals over time, in panels that share one axis."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, groupby
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from faultwise.arrays import Bools, Floats, Ints
from faultwise.drawing.svg import (
    COLOURS,
    INK,
    MUTED,
    RULE,
    SMALL_SIZE,
    Canvas,
    Svg,
    coordinates,
    shortened,
    text_width,
)
from faultwise.errors import FaultwiseError

_LEFT, _RIGHT, _PLOT_WIDTH, _PLOT_HEIGHT = 72.0, 48.0, 760, 110.0
_ROW = 18.0
_GAP = 10  # times the usual step
_SHADE = "#fbe3d2"
Tick = tuple[float, str]
_Unit = Literal["ms", "s", "m", "h", "D", "M", "Y"]

# A unit, its length in milliseconds, and the multiples that read as round.
_TIME_STEPS: tuple[tuple[_Unit, float, tuple[int, ...]], ...] = (
    ("ms", 1, (1, 2, 5, 10, 20, 50, 100, 200, 500)),
    ("s", 1e3, (1, 2, 5, 10, 15, 30)),
    ("m", 6e4, (1, 2, 5, 10, 15, 30)),
    ("h", 3.6e6, (1, 2, 3, 6, 12)),
    ("D", 8.64e7, (1, 2, 7, 14)),
    ("M", 2.63e9, (1, 2, 3, 6)),
    ("Y", 3.156e10, (1, 2, 5, 10, 50, 100, 1000)),
)


@dataclass(frozen=True)
class Panel:
    title: str
    lines: Mapping[str, ArrayLike]
    """Values by name, one for each row. NaN leaves a gap."""
    limits: tuple[float, float] | None = None
    """The range of the vertical axis; by default, that of the values."""


@dataclass(frozen=True)
class Span:
    """Rows from `start` up to but not including `stop`, shaded in every panel."""

    start: int
    stop: int
    label: str = ""


class _Axis(NamedTuple):
    """The pixel of each row, and the ticks by pixel."""

    pixels: Floats
    ticks: list[Tick]


def draw_series(
    panels: Sequence[Panel],
    times: ArrayLike | None = None,
    spans: Iterable[Span] = (),
    title: str = "",
) -> Svg:
    """Draw panels over `times`: numbers or datetime64, and by default the rows' numbers.

    The picture's size does not grow with the rows, and no spike or short span is lost.
    """
    values = [
        {str(name): np.asarray(line, dtype=float) for name, line in panel.lines.items()}
        for panel in panels
    ]
    lengths = {len(line) for lines in values for line in lines.values()}
    lengths |= set() if times is None else {len(np.asarray(times))}
    if len(lengths) > 1:
        raise FaultwiseError(f"the series have {sorted(lengths)} rows; give them one length")
    axis = _axis(np.arange(max(lengths, default=0)) if times is None else np.asarray(times))
    shades, captions = _shades(spans, axis)
    legends = [
        _legend(panel.title, list(lines)) for panel, lines in zip(panels, values, strict=True)
    ]
    heads = [_ROW * (1 + max((row for _, row in legend), default=0)) + 8 for legend in legends]
    top = 10 + 28 * bool(title) + _ROW * len({row for _, row, _ in captions})
    height = top + sum(heads) + len(panels) * (_PLOT_HEIGHT + 10) + 24
    canvas = Canvas(_LEFT + _PLOT_WIDTH + _RIGHT, height, title)
    small = partial(canvas.add, "text", font_size=SMALL_SIZE)
    if title:
        canvas.add("text", title, x=_LEFT, y=24, fill=INK, font_size=15, font_weight=600)
    for x, row, label in captions:
        small(label, x=x, y=top - 2 - _ROW * row, fill=COLOURS[1])
    for panel, lines, legend, head in zip(panels, values, legends, heads, strict=True):
        canvas.add(
            "text", shortened(panel.title, 60), x=_LEFT, y=top + _ROW, fill=INK, font_weight=600
        )
        for name, (x, row), colour in zip(lines, legend, cycle(COLOURS), strict=False):
            y = top + _ROW * (row + 1)
            canvas.add("rect", x=x, y=y - 5, width=14, height=3, fill=colour)
            small(shortened(name, 40), x=x + 18, y=y, fill=MUTED)
        top += head
        for start, stop in shades:
            canvas.add("rect", x=start, y=top, width=stop - start, height=_PLOT_HEIGHT, fill=_SHADE)
        _draw_plot(canvas, top, axis, list(lines.values()), panel.limits)
        top += _PLOT_HEIGHT + 10
    for x, label in axis.ticks:
        small(label, x=x, y=top + 8, fill=MUTED, text_anchor="middle")
    return canvas.finish()


def _axis(times: np.ndarray) -> _Axis:
    dated = times.dtype.kind == "M"
    if dated:
        places = (times - np.datetime64(0, "ms")) / np.timedelta64(1, "ms")
    else:
        places = times.astype(float)
    low, high = _extent([places], margin=0)
    pixel = partial(np.interp, xp=(low, high), fp=(_LEFT, _LEFT + _PLOT_WIDTH))
    ticks = (time_ticks if dated else number_ticks)(low, high, 8)
    return _Axis(
        np.asarray(pixel(places)), [(float(pixel(place)), label) for place, label in ticks]
    )


def _extent(lines: Iterable[Floats], margin: float) -> tuple[float, float]:
    known = [finite for line in lines if (finite := line[np.isfinite(line)]).size]
    low = float(min((line.min() for line in known), default=0))
    high = float(max((line.max() for line in known), default=1))
    flat = high - low <= 1e-12 * abs(high)
    room = max(1, abs(high) * 1e-9) if flat else margin * (high - low)
    return low - room, high + room


def _shades(
    spans: Iterable[Span], axis: _Axis
) -> tuple[list[tuple[int, int]], list[tuple[float, int, str]]]:
    """The shaded stretches of pixels, and the place and row of each label that has room."""
    shaded = np.zeros(int(_LEFT + _PLOT_WIDTH) + 3, dtype=bool)
    captions, free_from = [], [0.0, 0.0]
    for span in sorted(spans, key=lambda span: span.start):
        pixels = axis.pixels[span.start : span.stop + 1]
        if not (pixels := pixels[np.isfinite(pixels)]).size:
            continue
        start = int(pixels.min())
        shaded[start : max(start + 2, int(pixels.max()))] = True
        label = shortened(span.label, 40)
        width = text_width(label, SMALL_SIZE)
        x = min(float(start), _LEFT + _PLOT_WIDTH + _RIGHT - width)
        row = next((row for row, free in enumerate(free_from) if x >= free), None)
        if label and row is not None:
            captions.append((x, row, label))
            free_from[row] = x + width + 8
    edges = (np.flatnonzero(np.diff(shaded)) + 1).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True)), captions


def _legend(title: str, names: Sequence[str]) -> list[tuple[float, int]]:
    """The place and row of each name, flowing on from the title. One line needs no legend."""
    if list(names) in ([title], [""]):
        return []
    places, x, row = [], _LEFT + 1.05 * text_width(shortened(title, 60)) + 16, 0
    for name in names:
        width = text_width(shortened(name, 40), SMALL_SIZE) + 30
        if x + width > _LEFT + _PLOT_WIDTH + _RIGHT:
            x, row = _LEFT, row + 1
        places.append((x, row))
        x += width
    return places


def _draw_plot(
    canvas: Canvas,
    top: float,
    axis: _Axis,
    lines: Sequence[Floats],
    limits: tuple[float, float] | None,
) -> None:
    extent = _extent([np.array(limits)], margin=0) if limits else _extent(lines, margin=0.05)
    pixel = partial(np.interp, xp=extent, fp=(top + _PLOT_HEIGHT, top))
    for value, label in number_ticks(*extent, 4):
        y = float(pixel(value))
        canvas.add("line", x1=_LEFT, x2=_LEFT + _PLOT_WIDTH, y1=y, y2=y, stroke=RULE)
        canvas.add(
            "text", label, x=_LEFT - 6, y=y + 4, fill=MUTED, font_size=SMALL_SIZE, text_anchor="end"
        )
    bottom = top + _PLOT_HEIGHT
    canvas.add("line", x1=_LEFT, x2=_LEFT + _PLOT_WIDTH, y1=bottom, y2=bottom, stroke=MUTED)
    for x, _ in axis.ticks:
        canvas.add("line", x1=x, x2=x, y1=bottom, y2=bottom + 4, stroke=MUTED)
    pen = {
        "fill": "none",
        "stroke_width": 1.3,
        "stroke_linejoin": "round",
        "stroke_linecap": "round",
    }
    # The first line matters most, so it goes on top.
    for line, colour in reversed(list(zip(lines, cycle(COLOURS), strict=False))):
        canvas.add("path", d=_trace(axis.pixels, np.asarray(pixel(line))), stroke=colour, **pen)


def _follows_gap(x: Floats) -> Bools:
    """For sorted places, whether far more than the usual time has passed since the last."""
    steps = np.diff(x, prepend=x[:1])
    return steps > _GAP * np.median(steps[steps > 0]) if np.any(steps > 0) else steps > 0


def _trace(x: Floats, y: Floats) -> str:
    """M4 decimation: a path through each pixel column's first, lowest, highest and last value."""
    order = np.argsort(x, kind="stable")
    x, y = x[order], y[order]
    known = np.isfinite(x) & np.isfinite(y)
    gaps = np.cumsum(~known | _follows_gap(x))[known]
    x, y = x[known], y[known]
    if not x.size:
        return ""
    firsts: Ints = np.flatnonzero(np.diff(x.astype(int), prepend=-1))
    lasts = np.append(firsts[1:], x.size) - 1
    # A gap narrower than a pixel would only make the line look dashed.
    broken = (gaps[firsts[1:]] > gaps[lasts[:-1]]) & (x[firsts[1:]] - x[lasts[:-1]] > 1)
    heights = np.column_stack(
        [y[firsts], np.minimum.reduceat(y, firsts), np.maximum.reduceat(y, firsts), y[lasts]]
    )
    steps = []
    for at, column, fresh in zip(
        x[firsts], heights.round(1).tolist(), [True, *broken], strict=True
    ):
        points = [(at, height) for height, _ in groupby(column)]
        steps.append(f"M{coordinates(points[:1])}" * int(fresh) + f"L{coordinates(points)}")
    return "".join(steps)


def number_ticks(low: float, high: float, most: int) -> list[Tick]:
    rough = (high - low) / most
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * multiple for multiple in (1, 2, 5, 10, 20) if power * multiple >= rough)
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return [(at * step, f"{at * step:,.9g}") for at in multiples]


def time_ticks(low: float, high: float, most: int) -> list[Tick]:
    """Ticks between two times in milliseconds since 1970. A date is shown where it changes."""
    unit, multiple = next(
        (unit, multiple)
        for unit, length, multiples in _TIME_STEPS
        for multiple in multiples
        if (high - low) / (length * multiple) <= most or multiple == 1000
    )
    first, last = np.array([low, high]).astype("datetime64[ms]").astype(f"datetime64[{unit}]")
    times = np.arange(first, last + 1)
    counts = times.astype(np.int64) + (1970 if unit == "Y" else 0)
    times = times[counts % multiple == 0]
    places = times.astype("datetime64[ms]").astype(np.int64)
    texts = np.datetime_as_string(times, unit="m" if unit == "h" else unit)
    ticks, shown = [], ""
    for place, text in zip(places.tolist(), texts.tolist(), strict=True):
        date, _, clock = text.partition("T")
        if place >= low:
            ticks.append((float(place), clock if date == shown else f"{date} {clock}".strip()))
            shown = date
    return ticks
