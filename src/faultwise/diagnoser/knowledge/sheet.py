"""The signals sheet: each column's role, component, unit, period and limits."""

import math
from difflib import get_close_matches
from typing import NamedTuple

from faultwise.errors import FaultwiseError, suggestion
from faultwise.logs import LogOptions, Table, match_columns
from faultwise.logs.forms import Form
from faultwise.logs.names import folded

INPUT, MEASURED, IGNORE = ROLES = ("input", "measured", "ignore")
_SYNONYMS = {"type": "role", "kind": "role", "part": "component", "period": "wraps"}
_SYNONYMS |= {"min": "low", "minimum": "low", "max": "high", "maximum": "high", "limit": "high"}
_MOST_ROWS = 5_000


class Entry(NamedTuple):
    column: str
    role: str = ""
    """Blank leaves it to the fit whether the signal only drives others."""
    component: str = ""
    unit: str = ""
    wraps: float | None = None
    low: float | None = None
    high: float | None = None


def read_sheet(source: Table, options: LogOptions) -> tuple[Entry, ...]:
    form, fields = Form.of(source, "the signals sheet", options), Entry._fields
    place, rows = form.place, form.rows(fields[:1], fields[1:], fields[4:])
    found = match_columns(fields, form.frame.columns)
    lacking = {field: field for field in fields if field not in found}
    lacking |= {word: field for word, field in _SYNONYMS.items() if field in lacking}
    for other in set(form.frame.columns) - set(found.values()):
        for word in get_close_matches(other.lower(), lacking, 1, 0.75):
            raise FaultwiseError(
                f"{place}: it has the heading {other!r}; did you mean {lacking[word]!r}? "
                "If not, add that heading as well"
            )
    if len(rows) > _MOST_ROWS:
        raise FaultwiseError(f"{place}: has over {_MOST_ROWS:,} rows; is it a log?")
    entries: dict[str, Entry] = {}
    for column, *cells in rows:
        if not column:
            raise FaultwiseError(f"{place}: the row of {max(cells)!r} names no column; add one")
        entry = _entry(f"{place}, the row of {column!r}", column, *cells)
        if entries.setdefault(column, entry) != entry:
            raise FaultwiseError(f"{place}: {column!r} has two rows that differ; keep one")
    return tuple(entries.values())


def _entry(place: str, column: str, role: str, component: str, unit: str, *cells: str) -> Entry:
    if folded(role) not in ("", *ROLES):
        raise FaultwiseError(f"{place}: there is no role {role!r}; {suggestion(role, ROLES)}")
    wraps, low, high = (
        _number(place, *pair) for pair in zip(Entry._fields[4:], cells, strict=True)
    )
    if wraps is not None and wraps <= 0:
        raise FaultwiseError(f"{place}: wraps is {wraps:g}; give the period, such as 360")
    if low is not None and high is not None and low >= high:
        raise FaultwiseError(f"{place}: low is {low:g} and high is {high:g}; swap or correct them")
    path = "/".join(filter(None, map(str.strip, component.split("/"))))
    return Entry(column, folded(role), path, unit, wraps, low, high)


def _number(place: str, heading: str, cell: str) -> float | None:
    try:
        if not cell or math.isfinite(number := float(cell)):
            return number if cell else None
    except ValueError:
        pass
    raise FaultwiseError(f"{place}: {heading} is {cell!r}; write a number, or leave it blank")
