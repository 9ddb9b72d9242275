"""Files that hold different tags over the same period, joined into one table."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faultwise.errors import FaultwiseError, counted
from faultwise.logs.cells.quality import QUALITY_NAMES, good_readings
from faultwise.logs.cells.units import UNIT_NAMES, are_convertible, match_convertible
from faultwise.logs.columns.rows import read_clocks
from faultwise.logs.deferred import pl
from faultwise.logs.exports.historian import VALUE_NAMES, widened
from faultwise.logs.exports.shape import are_unlike, is_derived
from faultwise.logs.formats.sheet import Sheet
from faultwise.logs.formats.tables import read_table, unit_of
from faultwise.logs.layout import Layout
from faultwise.logs.names import first_named, folded, match_columns, split_unit, words
from faultwise.logs.options import LogOptions
from faultwise.logs.timing.timeline import find_time, named_like_run
from faultwise.logs.timing.times import Times, holds_times
from faultwise.logs.timing.zones import with_offsets

# Tables of different tags share only their times and a few columns that describe the readings.
_MOST_SHARED = 16
# Beside other readings, PV is a controller's, or a solar array's.
_ONLY_VALUE = f"{VALUE_NAMES} pv presentvalue istwert data y average avg mean"


class _Coverage(NamedTuple):
    """Which tags a table holds, and from when to when."""

    table: str
    tags: frozenset[str]
    first: float
    last: float


def side_by_side(sheets: list[Sheet], options: LogOptions, known: Layout | None) -> list[Sheet]:
    """One wide table, if the tables share their period and no signal. Else they are runs."""
    if len(sheets) < 2 or options.run is not None:
        return sheets
    signals = known.names if known else ()
    tagged, is_unnamed = _tag_columns(sheets, options, signals)
    kinds = [frozenset(map(folded, tags.values())) for tags in tagged]
    if not _are_disjoint(kinds):
        return sheets
    names = [find_time(sheet.frame, options, sheet.name) for sheet in sheets]
    clocks = [c for c in read_clocks(sheets, names, options.day_first, known) if c]
    if len(clocks) < len(sheets) or not all(c.dated and (c.seconds > 0).any() for c in clocks):
        return sheets
    coverages = [
        _Coverage(
            sheet.name, kind, float(np.nanmin(clock.seconds)), float(np.nanmax(clock.seconds))
        )
        for sheet, kind, clock in zip(sheets, kinds, clocks, strict=True)
    ]
    overlaps = _overlaps(coverages)
    if len(overlaps) == 2 and (by_file := _named_by_file(sheets, tagged, options)):
        tagged = by_file
    elif not _share_period(overlaps, is_unnamed):
        return sheets
    parts = [_readings(sheet, tags, options) for sheet, tags in zip(sheets, tagged, strict=True)]
    times = _time_columns(clocks)
    stacked = [
        one.with_columns(time) for own, time in zip(parts, times, strict=True) for one in own
    ]
    name = f"{sheets[0].name} and {counted(len(sheets) - 1, 'other')}"
    notes = tuple(note for sheet in sheets for note in sheet.notes)
    long = Sheet(name, pl.concat(stacked, how="vertical_relaxed"), notes=notes[:2])
    wide = widened(long, LogOptions(day_first=options.day_first), known.period if known else None)
    frame = wide.frame.rename({"time": str(names[0])})
    # A table of periods calls a run by its file.
    return [replace(wide, name=sheets[0].name, frame=frame)]


def _tag_columns(
    sheets: Sequence[Sheet], options: LogOptions, signals: Sequence[str]
) -> tuple[list[dict[str, str]], bool]:
    """For each table, its columns of readings and their tags; and whether any heading names none.

    Such a column is named after its file. One that all tables have is no tag if it only describes
    them, as a unit or a quality does.
    """
    common = set.intersection(*(set(sheet.columns) for sheet in sheets))
    if len(common) > _MOST_SHARED or (
        options.label and match_columns([options.label], sorted(common))
    ):
        return [], False
    varies = (n for n in common if len({s.columns[n][0] for s in sheets}) > 1)
    if any(named_like_run(n) and not _holds_units(sheets, n) for n in varies):
        return [], False
    described = {n for n in common if all(s.columns[n].n_unique() == 1 for s in sheets)}
    described -= {first_named(sorted(common), VALUE_NAMES)}
    described |= {first_named(sorted(common), names) or "" for names in (QUALITY_NAMES, UNIT_NAMES)}
    readings = []
    for sheet in sheets:
        time = find_time(sheet.frame, options, sheet.name)
        own = [c for name, c in sheet.columns.items() if name not in (time, *described)]
        readings.append([c.name for c in own if not holds_times(c)])
    unnamed = _unnamed_columns(sheets, readings, signals)
    tagged = []
    for sheet, names, value in zip(sheets, readings, unnamed, strict=True):
        by_file = _after_file(sheet, names)
        if match_columns(signals, [*by_file.values()]) and not match_convertible(signals, names):
            tagged.append(by_file)
        else:
            tagged.append({n: _stem(sheet) if n == value and sheet.is_file else n for n in names})
    return tagged, any(unnamed)


def _holds_units(sheets: Sequence[Sheet], name: str) -> bool:
    """Whether a column called `unit` holds such as °C and bar, and not the numbers of machines."""
    cells = [str(sheet.columns[name][0]) for sheet in sheets]
    has_value = all(first_named(sheet.columns, VALUE_NAMES) for sheet in sheets)
    is_numbered = all(cell[-1:].isdigit() or (len(cell) == 1 and cell.isalpha()) for cell in cells)
    return has_value and bool(first_named([name], UNIT_NAMES)) and not is_numbered


def _unnamed_columns(
    sheets: Sequence[Sheet], readings: Sequence[list[str]], signals: Sequence[str]
) -> list[str | None]:
    """Each table's column whose heading does not say what it measures.

    It is called such as `Value`, or it is each table's only reading, and holds unlike quantities.
    """
    free = [[n for n in names if not match_convertible(signals, [n])] for names in readings]
    named = [first_named(n, _ONLY_VALUE if len(n) == 1 else VALUE_NAMES) for n in free]
    headings = {folded(split_unit(names[0])[0]) if len(names) == 1 else None for names in free}
    if any(named) or len(headings) > 1 or None in headings or any(len(r) > 1 for r in readings):
        return named
    pairs = [(sheet, sheet.columns[name]) for sheet, (name,) in zip(sheets, free, strict=True)]
    units = filter(None, (unit_of(column, sheet) for sheet, column in pairs))
    are_tags = not are_convertible(units) or are_unlike([c for _, c in pairs], far_apart=True)
    return [column.name for _, column in pairs] if are_tags else named


def _stem(sheet: Sheet) -> str:
    return Path(Path(sheet.name).name.removesuffix(".gz")).stem


def _are_disjoint(kinds: Sequence[frozenset[str]]) -> bool:
    distinct = set(kinds)
    count = sum(map(len, distinct))
    return len(distinct) > 1 and all(distinct) and len(frozenset().union(*distinct)) == count


def _overlaps(coverages: Sequence[_Coverage]) -> dict[bool, tuple[str, str]]:
    """Two tables that overlap in time and hold the same tags (True), and two that hold others."""
    return {
        one.tags == other.tags: (one.table, other.table)
        for one, other in combinations(coverages, 2)
        if min(one.last, other.last) - max(one.first, other.first)
        >= min(one.last - one.first, other.last - other.first) / 2
    }


def _named_by_file(
    sheets: Sequence[Sheet], tagged: Sequence[dict[str, str]], options: LogOptions
) -> list[dict[str, str]] | None:
    """Tags for files of one point each, whose headings give only its kind, as `Temp in °C` does."""
    stems = [folded(_stem(sheet)) for sheet in sheets]
    if len(set(stems)) < len(stems) or not all(sheet.is_file for sheet in sheets):
        return None
    if not all(len(tags) == 1 or all(map(is_derived, tags)) for tags in tagged):
        return None
    if all(_stem_has(sheet, next(iter(tags))) for sheet, tags in zip(sheets, tagged, strict=True)):
        # north_flow.csv and south_flow.csv, both headed Flow, are one tag of two assets.
        return None
    return [
        tags if match_columns(options.named_columns, [*tags]) else _after_file(sheet, tags)
        for sheet, tags in zip(sheets, tagged, strict=True)
    ]


def _stem_has(sheet: Sheet, heading: str) -> bool:
    return bool(words(heading)) and set(words(heading)) <= set(words(_stem(sheet)))


def _after_file(sheet: Sheet, columns: Collection[str]) -> dict[str, str]:
    """A point's statistics, such as its mean and its maximum, keep their headings too."""
    return {
        name: f"{_stem(sheet)} {name}" if len(columns) > 1 else _stem(sheet) for name in columns
    }


def _share_period(overlaps: dict[bool, tuple[str, str]], is_unnamed: bool) -> bool:
    """Whether different tags overlap in time. One tag twice over means two assets."""
    if is_unnamed and len(overlaps) == 2:
        # As runs, unlike points would be pooled under one heading.
        raise FaultwiseError(
            f"{' and '.join(overlaps[True])} cover the same period under one name, so the tables "
            "cannot be joined; name each column after its point, or give one asset at a time"
        )
    return overlaps.keys() == {False}


def _time_columns(clocks: Sequence[Times]) -> list[pl.Series]:
    """Of one type. Times keep their offsets, since work orders go by the wall clock."""
    wall = np.concatenate([clock.wall for clock in clocks])
    times = Times(wall).as_series("time")
    if all(clock.offsets is not None for clock in clocks):
        seconds = np.concatenate([clock.seconds for clock in clocks])
        offsets = np.rint(np.nan_to_num(wall - seconds))
        times = with_offsets(Times(seconds, offsets=offsets).as_series("time"), offsets)
    ends = np.cumsum([0, *(len(clock.seconds) for clock in clocks)]).tolist()
    return [times[first:last].rename("time") for first, last in pairwise(ends)]


def _readings(sheet: Sheet, tags: dict[str, str], options: LogOptions) -> list[pl.DataFrame]:
    """Each tag's value and unit: typed by its file's decimal mark, and blank where it is bad."""
    untyped = [column for column in sheet.untyped if column.name in tags]
    own = replace(sheet, frame=sheet.frame.select(*map(sheet.columns.get, tags)), untyped=untyped)
    states = tuple(match_columns(options.categorical, list(tags)).values())
    frame = read_table(replace(own, is_file=False), LogOptions(categorical=states))
    others = [name for name in sheet.columns if name not in tags]
    quality, units = first_named(others, QUALITY_NAMES), first_named(others, UNIT_NAMES)
    readings = []
    for column in frame:
        good = good_readings(column, sheet.columns[quality]) if quality else None
        stated = pl.lit(unit_of(sheet.columns[column.name], sheet), pl.String)
        unit = (
            stated.fill_null(sheet.columns[units].cast(pl.String))
            if units and len(tags) == 1
            else stated
        )
        values = pl.DataFrame({"value": column if good is None else good})
        readings.append(values.with_columns(tag=pl.lit(tags[column.name]), units=unit))
    return readings
