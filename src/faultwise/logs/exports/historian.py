"""A historian's long export, with one row per time and tag, turned into one column per tag."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from faultwise.arrays import Ints
from faultwise.errors import FaultwiseError, counted, listing
from faultwise.logs.cells.encoding import distinct_cells
from faultwise.logs.cells.numbers import may_hold_numbers
from faultwise.logs.cells.quality import QUALITY_NAMES, good_readings
from faultwise.logs.cells.states import state_key, state_name
from faultwise.logs.cells.units import UNIT_NAMES, conversion
from faultwise.logs.deferred import pl
from faultwise.logs.exports.scans import find_changes, number_scans
from faultwise.logs.exports.shape import (
    DERIVED_WORDS,
    find_long_columns,
    find_long_time,
    run_columns,
)
from faultwise.logs.formats.sheet import Sheet
from faultwise.logs.limits import MOST_CELLS, MOST_STATES, check_shape
from faultwise.logs.names import distinct_names, first_named, match_columns, words
from faultwise.logs.options import LogOptions
from faultwise.logs.timing.timeline import (
    find_time,
    named_like_asset,
    named_like_run,
    read_times,
    with_one_time,
)
from faultwise.logs.timing.times import holds_clock, holds_dates

_TAGS = (
    "tag tagname tagid tagpath point pointname pointid signal signalname sensor sensorname sensorid"
    " variable variablename varname parameter channel field metric measurement item itemid"
    " attribute datasource path name"
)
# A database has a column for each type of value, and fills one of them.
_TYPED_VALUES = (
    "floatvalue numericvalue intvalue boolvalue stringvalue textvalue vvalue dblv longv boolv strv"
)
VALUE_NAMES = "value val values tagvalue varvalue reading wert messwert valeur valor"
_MOST_WIDTH = 32


@dataclass(frozen=True)
class _Readings:
    """An export's rows, and what each of its columns is."""

    frame: pl.DataFrame
    time: str
    tags: list[str]
    codes: Ints
    """Each row's position in `tags`."""
    values: pl.Series
    units: dict[str, str]
    others: list[str]
    runs: list[str]
    """Those of the others that tell assets apart."""


@dataclass(frozen=True)
class _Places:
    """Where the export's rows go in the wide table. All are positions in the export."""

    source: Ints
    """Tags x wide rows: each cell's reading, or one past the last for a gap."""
    stamps: Ints
    """The reading that gives each wide row its time."""
    stamp_of: Ints
    """For each reading, the stamp of its wide row; -1 for one that is held."""
    rewritten: tuple[Ints, Ints]
    """Readings that another of the same tag and time replaced, and those others."""
    thinned: int
    """How many were replaced by a later reading of their tag within their row."""


def widened(
    sheet: Sheet, options: LogOptions, period: float | None, signals: Collection[str] = ()
) -> Sheet:
    """The wide form of a long export; any other table as it is.

    `period` is the step of the rows, where the tags share no clock and a model expects one.
    `signals` are the model's.
    """
    long = _find_readings(_stacked_pairs(sheet.frame), options, signals, sheet.name)
    if long is None:
        return sheet
    frame = long.frame
    places = _place(long, options, period, sheet.name)
    own = np.flatnonzero(places.stamp_of >= 0)
    shared = [n for n in long.others if frame[n][own].equals(frame[n][places.stamp_of[own]])]
    unused = [name for name in long.others if name not in shared]
    if sum(_is_measured(frame[name]) for name in unused) > 1:
        # Each "tag" has sensors of its own, so it is an asset.
        return sheet
    note = f"{sheet.name}: made a column of each of {counted(len(long.tags), 'tag')}"
    if unused:
        note += f"; left out {listing(unused)}"
    if replaced := _count_rewritten(long.values, places, sheet.name) + places.thinned:
        note += f"; {counted(replaced, 'reading')} gave way to a later one in the same row"
    cells = long.values.extend_constant(None, 1).rechunk()
    columns = [frame[name][places.stamps] for name in (long.time, *shared)]
    columns += [cells[readings] for readings in places.source]
    names = distinct_names([long.time, *shared, *long.tags])
    wide = pl.DataFrame(dict(zip(names, columns, strict=True)))
    return replace(sheet, frame=wide, units=long.units, notes=(*sheet.notes, note))


def _place(long: _Readings, options: LogOptions, period: float | None, place: str) -> _Places:
    # The order of day and month is settled later; here the times need only tell rows apart.
    seconds = read_times(long.frame, long.time, place, options.day_first, usual=True).seconds
    runs, count = _number_runs(long), len(seconds)
    is_held, is_old, placed = find_changes(long.values, long.codes, seconds, runs)
    makes_no_row = is_held[long.codes] | is_old
    rows = number_scans(seconds, runs, long.codes, makes_no_row, period)
    shape = len(long.tags), int(rows.max(initial=-1)) + 1
    check_shape(place, shape[1], shape[0], min(MOST_CELLS, max(20_000_000, 100 * count)))
    # Of several readings for one place, the latest is written last and stays.
    olds, placed = placed[is_old[placed]], placed[(rows[placed] >= 0) & ~is_old[placed]]
    source = np.full(shape, count)
    source[long.codes[placed], rows[placed]] = placed
    kept = source[long.codes[placed], rows[placed]]
    is_rewritten = (kept != placed) & (seconds[kept] == seconds[placed])
    stamps, stamping = np.zeros(shape[1], np.int64), placed[~is_held[long.codes[placed]]]
    stamps[rows[stamping]] = stamping
    for code in np.flatnonzero(is_held):
        source[code] = _forward_filled(source[code], runs[stamps], count)
    # Before a tag's first change, it had that change's old value.
    for old in olds[np.unique(runs[olds] * shape[0] + long.codes[olds], return_index=True)[1]]:
        own = source[long.codes[old]]
        own[(own == count) & (runs[stamps] == runs[old]) & (seconds[stamps] <= seconds[old])] = old
    stamp_of = np.where(makes_no_row, -1, stamps[rows])
    rewritten = placed[is_rewritten], kept[is_rewritten]
    thinned = int(np.count_nonzero((kept != placed) & ~is_rewritten))
    return _Places(source, stamps, stamp_of, rewritten, thinned)


def _stacked_pairs(frame: pl.DataFrame) -> pl.DataFrame:
    """A trend export gives each tag its own column of times. Where they differ, stack the pairs."""
    if frame.width < 4 or frame.width % 2 or not holds_dates(frame.to_series(2)):
        return frame
    columns = frame.get_columns()
    pairs = list(zip(columns[::2], columns[1::2], strict=True))
    own_words = {
        frozenset(filter(str.isalpha, words(times.name))) - set(words(values.name))
        for times, values in pairs
    }
    if len(own_words) > 1 or not all(holds_dates(t) and not holds_dates(v) for t, v in pairs):
        return frame
    if all(times.equals(columns[0]) for times, _ in pairs) or any(map(holds_clock, columns[1::2])):
        return frame
    parts = [
        pl.DataFrame({columns[0].name: t, "tag": v.name, "value": v}).filter(t.is_not_null())
        for t, v in pairs
    ]
    return pl.concat(parts, how="vertical_relaxed")


def _named_columns(
    frame: pl.DataFrame, free: list[str], options: LogOptions, place: str
) -> tuple[str, str, str] | None:
    """The columns of time, tag and value, where the headings say so. Tags may then be alike."""
    if not (value := first_named(free, f"{VALUE_NAMES} {_TYPED_VALUES}")):
        return None
    tag = first_named(free, _TAGS)
    if not (time := find_long_time(frame.drop(filter(None, (tag, value))), options, place)):
        return None
    tag = tag or _unnamed_tags(frame, time, [n for n in free if n not in (time, value)])
    return (time, tag, value) if tag else None


def _find_readings(
    frame: pl.DataFrame, options: LogOptions, signals: Collection[str], place: str
) -> _Readings | None:
    if not 3 <= frame.width <= _MOST_WIDTH or frame.is_empty():
        return None
    frame = with_one_time(frame, options, list(signals))
    claimed = match_columns([options.run or "", options.label or ""], frame.columns).values()
    free = [name for name in frame.columns if name not in claimed]
    found = _named_columns(frame, free, options, place)
    if not (found := found or find_long_columns(frame, options, signals, place)):
        return None
    time, tag, value = found
    if not find_time(frame.drop(tag, value), options, place):
        # Times as numbers under an unknown heading: as dates, the wide table shows them too.
        frame = frame.with_columns(read_times(frame, time, place, None).as_series(time))
    # WinCC notes its own starts and stops under tags such as $RT_OFF$.
    frame = frame.filter(~frame[tag].cast(pl.String).str.contains(r"^(\$RT_|\s*$|NaN$)"))
    if frame.is_empty():
        return None
    tags, codes = _number_tags(frame[tag], frame[time], place)
    others = [name for name in frame.columns if name not in (tag, value, time)]
    values = frame[value]
    for name in _all_named(others, _TYPED_VALUES):
        others.remove(name)
        if values.has_nulls() and frame[name].count():
            values = values.cast(pl.String).fill_null(frame[name].cast(pl.String))
    qualities = _all_named([name for name in others if name in free], QUALITY_NAMES)
    checked = {name: good_readings(values, frame[name]) for name in qualities}
    values = next((good for good in checked.values() if good is not None), values)
    # A status that is no quality, such as running or stopped, may be a signal.
    others = [
        n for n in others if n not in checked or (checked[n] is None and "status" in words(n))
    ]
    units: dict[str, str] = {}
    unit = first_named([name for name in others if name in free], UNIT_NAMES)
    if unit and (stated := _in_units(values, frame[unit], tags, codes)):
        others.remove(unit)
        values, units = stated
    runs = run_columns(frame[[time, tag, *others]], time, tag, options)
    return _Readings(frame, time, tags, codes, values, units, others, runs)


def _in_units(
    values: pl.Series, column: pl.Series, tags: list[str], codes: Ints
) -> tuple[pl.Series, dict[str, str]] | None:
    """Each tag's commonest unit. A reading in another has that written after it, as a cell may.

    None if the column names machines, which are called units too.
    """
    texts = column.cast(pl.String).replace("", None)
    pairs = pl.DataFrame({"code": codes, "unit": texts}).drop_nulls()
    counts = (
        pairs.group_by("code", "unit", maintain_order=True).len().sort("len", maintain_order=True)
    )
    usual = dict(counts.select("code", "unit").rows())
    if len(counts) > len(usual):
        is_prefixed = any(
            conversion(own, usual[code]) for code, own, _ in counts.rows() if own != usual[code]
        )
        if named_like_run(column.name) and not is_prefixed:
            return None
        differs = texts != pl.Series([usual.get(code) for code in range(len(tags))])[codes]
        cells = values.cast(pl.String)
        values = (cells + " " + texts).zip_with(differs.fill_null(False), cells)
    return values, {tags[code]: unit for code, unit in usual.items()}


def _all_named(columns: list[str], vocabulary: str) -> list[str]:
    return [name for word in vocabulary.split() if (name := first_named(columns, word))]


def _unnamed_tags(frame: pl.DataFrame, time: str, others: list[str]) -> str | None:
    """Beside a column called `value`, the words that tell rows of equal time apart are tags."""
    unit = first_named(others, UNIT_NAMES)
    texts = [name for name in others if frame[name].dtype == pl.String and name != unit]
    texts = [n for n in texts if not (named_like_asset(n) or may_hold_numbers(frame[n]))]
    if not texts or frame[time].n_unique() > 0.7 * len(frame):
        return None
    for name in texts:
        if not holds_clock(frame[name]) and frame.n_unique([time, name]) > 0.99 * len(frame):
            return name
    return None


def _number_tags(column: pl.Series, times: pl.Series, place: str) -> tuple[list[str], Ints]:
    """The tags in the order met. Spellings of one name are one tag, unless they share times."""
    check_shape(place, 0, column.n_unique())
    cells = distinct_cells(column)
    names = list(map(state_name, cells.values[:-1]))
    firsts: dict[str, int] = {}
    merged = [firsts.setdefault(state_key(name), code) for code, name in enumerate(names)]
    if len(firsts) == len(names):
        return names, cells.rows
    kept, codes = np.unique(merged, return_inverse=True)
    table = pl.DataFrame({"time": times, "spelt": cells.rows, "merged": codes[cells.rows]})
    if table.n_unique(["time", "merged"]) < table.n_unique(["time", "spelt"]):
        return names, cells.rows
    commonest = {state_key(name): name for name in cells.states()}
    return [commonest[state_key(names[code])] for code in kept], codes[cells.rows]


def _number_runs(long: _Readings) -> Ints:
    if not long.runs:
        return np.zeros(len(long.frame), np.int64)
    keys = pl.DataFrame([long.frame[name] for name in long.runs])
    return keys.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(np.int64)


def _forward_filled(source: Ints, runs: Ints, gap: int) -> Ints:
    """Fill each gap from the last row of its run that has a reading."""
    is_fresh = (source != gap) | (np.diff(runs, prepend=-1) != 0)
    return source[np.maximum.accumulate(np.where(is_fresh, np.arange(len(source)), 0))]


def _is_measured(column: pl.Series) -> bool:
    """Whether a column has readings of its own, as against a time or a statistic of the value."""
    if set(words(column.name)) & DERIVED_WORDS or 2 * column.count() < len(column):
        return False
    return column.dtype.is_float() and column.n_unique() > MOST_STATES


def _count_rewritten(values: pl.Series, places: _Places, place: str) -> int:
    """A historian rewrites a reading now and then. Many clashes mean several assets."""
    lost, kept = places.rewritten
    clashes = lost[values[lost].ne_missing(values[kept]).to_numpy()]
    if len(clashes) > 0.05 * len(values):
        raise FaultwiseError(
            f"{place}, data row {clashes.min() + 1}: a tag has several values at one time; "
            "name the column that tells them apart with --run"
        )
    return len(clashes)
