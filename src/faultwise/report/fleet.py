"""The page of a fleet: its cases, its assets, and sisters side by side.

Each asset's page holds an outline of its signals, so the fleet's page needs no log again.
"""

import base64
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import orjson
import polars as pl

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser import Diagnosed
from faultwise.report import page
from faultwise.report.axis import Axis, Places, Run, axis_over
from faultwise.report.cases import case_table
from faultwise.report.series import comparison_of, even_edges, exponent_of, in_units, thin

_IN_ASSET, _IN_FLEET = 20_000, 1_000_000  # points, of all signals together
_FEWEST, _MOST = 32, 500  # points of one signal
_OUTLINE = re.compile(rb'<script type="application/zip" id="outline">([^<]*)')
_OUTLINE_LINE = 5


class Member(NamedTuple):
    asset: str
    status: str
    why: str
    notes: Sequence[str]
    page: str | None
    """The name of its page, which lies beside the fleet's."""


def write_fleet_report(
    members: Sequence[Member], cases: pl.DataFrame, notes: Sequence[str], path: Path
) -> None:
    """`members` and `cases` are in order of urgency."""
    table = case_table(cases)
    read = {own.asset: read_outline(path.with_name(own.page)) for own in members if own.page}
    kinds = Counter(own.axis.dated for own in read.values() if own)
    outlines = {
        asset: own
        for asset, own in read.items()
        if own and own.axis.dated == kinds.most_common()[0][0]
    }
    if outlines:
        axis = shared_axis(list(outlines.values()))
        signals = [row["signal"] or row["fault"] for row in table.rows]
        sisters = side_by_side(list(outlines.values()), signals) | {"assets": list(outlines)}
    else:
        times = [row[end] for row in table.rows for end in ("first", "last")]
        axis, sisters = axis_over(times, any(row["dated"] for row in table.rows)), None
    opened = [row["asset"] for row in table.rows if row["open"]]
    data = {
        "axis": axis,
        "cases": table,
        "assets": [own._replace(page=own.page and quote(own.page)) for own in members],
        "sisters": sisters,
    }
    content = {
        "title": path.resolve().parent.name,
        "statuses": Counter(own.status for own in members),
        "cases": len(cases),
        "open_count": len(opened),
        "open_assets": len(set(opened)),
        "has_sisters": bool(outlines),
        "notes": notes,
    }
    page.save(page.render("fleet", data, **content), path)


class Outline(NamedTuple):
    axis: Axis
    signals: list[str]
    units: list[str | None]
    start: Floats
    length: Floats
    lines: Floats
    """Signals x (measured, measured less expected) x points."""


class Sisters(NamedTuple):
    """One signal of every asset, end to end, as in `Series`."""

    name: str
    unit: str | None
    exponent: int
    measured: Floats
    difference: Floats


def outline_of(found: Diagnosed, places: Places, is_assessed: Bools) -> str:
    """Blank where runs overlap in time, since no one line could stand for them."""
    if not (found.has_one_clock and found.signals):
        return ""
    count = int(np.clip(_IN_ASSET // len(found.signals), _FEWEST, _MOST))
    edges = np.union1d(even_edges(0, len(found.log), count), places.gaps[: count // 4])
    series = [
        thin(comparison_of(found, name, is_assessed), places, edges) for name in found.signals
    ]
    blank = np.full(len(edges) - 1, np.nan)
    lines = [
        np.array([own.measured, blank if own.difference is None else own.difference])
        * 10.0**own.exponent
        for own in series
    ]
    words = [list(places.axis[:-1]), found.signals, [own.unit for own in series]]
    np.savez_compressed(
        file := io.BytesIO(),
        words=np.array(orjson.dumps(words, option=orjson.OPT_SERIALIZE_NUMPY)),
        times=[series[0].start, series[0].length],
        lines=lines,
    )
    return base64.b64encode(file.getvalue()).decode()


def read_outline(page: Path) -> Outline | None:
    with page.open("rb") as file:
        found = _OUTLINE.search(b"".join(file.readline() for _ in range(_OUTLINE_LINE)))
    if not found:
        return None
    with np.load(io.BytesIO(base64.b64decode(found[1]))) as stored:
        axis, signals, units = orjson.loads(stored["words"].item())
        start, length = stored["times"]
        return Outline(Axis._make([*axis, []]), signals, units, start, length, stored["lines"])


def shared_axis(outlines: Sequence[Outline]) -> Axis:
    start = min(own.axis.start for own in outlines)
    return outlines[0].axis._replace(
        start=start,
        end=max(own.axis.end for own in outlines),
        step=min(own.axis.step for own in outlines),
        runs=[Run("", start, 0.0)],
    )


def side_by_side(outlines: Sequence[Outline], first: Sequence[str]) -> dict[str, object]:
    """A large fleet gets fewer points, and then fewer signals, of which `first` are kept first."""
    units = {
        name: unit for own in outlines for name, unit in zip(own.signals, own.units, strict=True)
    }
    names = [name for name in dict.fromkeys([*first, *units]) if name in units]
    share = _IN_FLEET // len(outlines)
    kept = names[: max(share // _FEWEST, 1)]
    count = max(share // len(kept), _FEWEST)
    firsts = [even_edges(0, len(own.start), count)[:-1] for own in outlines]
    pairs = list(zip(outlines, firsts, strict=True))
    lines = np.concatenate([_coarser(own, kept, at) for own, at in pairs], axis=2)
    return {
        "offsets": np.cumsum([0, *map(len, firsts)]),
        "start": np.concatenate([own.start[at] for own, at in pairs]),
        "length": np.concatenate([np.add.reduceat(own.length, at) for own, at in pairs]),
        "signals": list(_sisters(kept, units, lines)),
        "omitted": len(names) - len(kept),
    }


def _coarser(outline: Outline, names: Sequence[str], firsts: Ints) -> Floats:
    positions = {name: at for at, name in enumerate(outline.signals)}
    lines = outline.lines[[positions.get(name, 0) for name in names]]
    is_there = np.array([name in positions for name in names])[:, None, None]
    weights = np.isfinite(lines) * is_there * outline.length
    with np.errstate(invalid="ignore"):
        sums = np.add.reduceat(np.where(weights, lines, 0.0) * weights, firsts, axis=2)
        return sums / np.add.reduceat(weights, firsts, axis=2)


def _sisters(
    names: Sequence[str], units: dict[str, str | None], lines: Floats
) -> Iterator[Sisters]:
    for name, own in zip(names, lines, strict=True):
        differences = own[1][np.isfinite(own[1])]
        exponent = exponent_of(own[0], float(differences.std()) if len(differences) else 0.0)
        yield Sisters(name, units[name], exponent, *in_units(own, exponent))
