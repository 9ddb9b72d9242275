"""The page of a fleet: its cases, its assets, and sisters side by side."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import polars as pl

from faultwise.report import page
from faultwise.report.axis import axis_over
from faultwise.report.cases import case_table
from faultwise.report.sisters import read_outline, shared_axis, side_by_side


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
