"""Each row's label, from a column or from a table of periods such as work orders and outages."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.logs.cells.encoding import encode_states, find_states
from faultwise.logs.cells.states import StateCodes, state_key, state_name
from faultwise.logs.columns.rows import SortedRows
from faultwise.logs.deferred import pl
from faultwise.logs.formats.frames import Table
from faultwise.logs.formats.sheet import Sheet, without_empty_rows
from faultwise.logs.formats.tables import open_sheet
from faultwise.logs.layout import Layout
from faultwise.logs.limits import MOST_LABELS, check_names
from faultwise.logs.names import first_named, match_columns, words
from faultwise.logs.options import LogOptions
from faultwise.logs.timing.timeline import agreed_order, named_like_run, read_times
from faultwise.logs.timing.times import DAY, Times, from_epoch, holds_clock, holds_dates, is_recent

_STARTS = "start from begin started opened onset starttime startdate actstart reported raised"
_ENDS = (
    "end to stop until finish ended closed endtime enddate actfinish completed finished resolved"
)
_STILL_OPEN = r"(?i)^\s*(open|ongoing|pending|in progress|tbd|now)\s*$"
_FAULTS = (
    "fault label faulttype faultcode faultname faultmode failure failuremode failurecode"
    " failuretype failureclass problem problemcode damage damagecode defect event eventtype class"
    " type cause causecode rootcause failurecause description"
)

_HEALTHY = (
    "normal ok okay healthy good nominal 0 none no nofault nofailure faultfree no-fault fault-free"
    " normaloperation"
)
_UNLABELLED = ("nan", "n/a", "#n/a", "na", "<na>", "null", "?")


@dataclass(frozen=True)
class Periods:
    """A table of periods, matched to a log's rows."""

    of_row: Ints
    """Each row's period; -1 outside them all. Where periods overlap, the one that began last."""
    faults: list[str]
    notes: tuple[str, ...]


def read_periods(source: Table, rows: SortedRows, options: LogOptions, option: str) -> Periods:
    """Find the period of each row. Both ends count, and a blank end is still open."""
    sheet = open_sheet(
        source, LogOptions(decimal=options.decimal, encoding=options.encoding), f"--{option}"
    )
    sheet = replace(sheet, frame=without_empty_rows(sheet.frame))
    if rows.times is None:
        raise FaultwiseError(
            f"{sheet.name}: --{option} needs times in the log; name them with --time"
        )
    (start, start_names), (end, end_names) = _bound(sheet, _STARTS), _bound(sheet, _ENDS)
    others = [name for name in sheet.frame.columns if name not in start_names + end_names]
    run = _run_column(others, rows.run_column)
    others = [name for name in others if name != run]
    faults = _faults(sheet, others, options.label) if option == "events" else []
    periods = np.full(len(rows.order), -1)
    if sheet.frame.is_empty():
        return Periods(periods, faults, ())
    begins, ends, clock = _bounds(sheet, start, end, rows.times, options.day_first)
    owners = [state_key(cell) for cell in sheet.frame[run]] if run else [""] * len(begins)
    aliases = [set(map(state_key, names)) for names in rows.run_aliases]
    if run and not rows.run_column and not set(owners) & set().union(*aliases):
        if len(set(owners)) > 1:
            raise FaultwiseError(
                f"{sheet.name}: {run!r} names several assets or runs, and the log names none of "
                "them; keep the rows that apply, or name the log's column with --run"
            )
        owners = [""] * len(begins)
    by_start = np.argsort(begins, kind="stable")
    used = np.zeros(len(begins), bool)
    for first, last, names in zip(rows.starts, rows.starts[1:], aliases, strict=False):
        times = clock[first:last]
        # Gaps and a wall clock's repeated hour break the order that a search needs.
        order = np.argsort(times, kind="stable")
        lows = np.searchsorted(times[order], begins)
        highs = np.searchsorted(times[order], ends, "right")
        for period in by_start[(highs > lows)[by_start]]:
            if not owners[period] or owners[period] in names:
                periods[first + order[lows[period] : highs[period]]] = period
                used[period] = True
    note = f"{sheet.name}: {(~used).sum()} of {len(used)} periods cover no row"
    return Periods(periods, faults, () if used.all() else (note,))


def _bound(sheet: Sheet, vocabulary: str) -> tuple[pl.Series, list[str]]:
    """One end of each period, and its columns: a date and a time of day may be apart."""
    named = [c for c in sheet.frame if set(words(c.name)) & set(vocabulary.split())]
    names = [c.name for c in named if c.count()] or [c.name for c in named]
    clocks = list(filter(holds_clock, named))
    days = list(filter(holds_dates, named)) or list(filter(holds_dates, sheet.frame))
    if len(clocks) == len(days) == 1:
        day, clock = days[0], clocks[0].cast(pl.String).fill_null("")
        text = (day if day.dtype == pl.String else day.dt.date()).cast(pl.String) + " " + clock
        return text.alias(clock.name), [day.name, clock.name]
    # "Date reported" counts, and "Reported by" does not.
    timed = [c.name for c in named if holds_dates(c)] or names
    if name := first_named(names, vocabulary) or (len(timed) == 1 and timed[0]):
        return sheet.columns[name], [name]
    raise FaultwiseError(
        f"{sheet.name}: needs one column called {vocabulary.split()[0]!r}, "
        f"but has {listing(sheet.frame.columns)}"
    )


def _run_column(columns: list[str], in_log: str | None) -> str | None:
    same = match_columns([in_log], columns).get(in_log) if in_log else None
    return (
        same or first_named(columns, "run file log") or next(filter(named_like_run, columns), None)
    )


def _faults(sheet: Sheet, columns: list[str], label: str | None) -> list[str]:
    name = match_columns([label], columns).get(label) if label else None
    name = name or first_named(columns, _FAULTS) or (columns[0] if len(columns) == 1 else None)
    if name is None:
        raise FaultwiseError(
            f"{sheet.name}: has {listing(sheet.frame.columns)}; "
            "rename the column that names the fault to 'fault'"
        )
    faults = list(map(state_name, sheet.frame[name]))
    if "" in faults:
        raise FaultwiseError(
            f"{sheet.name}, data row {faults.index('') + 1}: {name!r} is blank; name the fault"
        )
    return faults


def _bounds(
    sheet: Sheet, starts: pl.Series, finishes: pl.Series, log: Times, day_first: bool | None
) -> tuple[Floats, Floats, Floats]:
    """The periods' two ends and the log's times, on one clock."""
    start, end = starts.name, finishes.name
    if finishes.dtype == pl.String:
        finishes = finishes.str.replace(_STILL_OPEN, "")
    frames = [starts.to_frame(), finishes.to_frame()]
    usual = agreed_order(frames, (start, end), (sheet.name,) * 2)
    usual = log.day_first if usual is None else usual
    begin, finish = (
        read_times(frame, frame.columns[0], sheet.name, day_first, usual, sheet.decimal)
        for frame in frames
    )
    if log.dated:
        begin, finish = _as_dates(begin), _as_dates(finish)
    if begin.dated != log.dated and not np.isnan(begin.seconds).all():
        kind = "dates" if log.dated else "plain numbers"
        raise FaultwiseError(f"{sheet.name}: give {start!r} and {end!r} as {kind}, as the log does")
    # Without offsets on both sides, a time is what the clock on the plant's wall showed.
    zoned = log.offsets is not None and begin.offsets is not None
    begins, ends, clock = (times.seconds if zoned else times.wall for times in (begin, finish, log))
    if log.dated:
        ends = ends + (DAY - 1e-3) * _only_days(finishes)
    if (wrong := np.isnan(begins) | (ends < begins)).any():
        raise FaultwiseError(
            f"{sheet.name}, data row {wrong.argmax() + 1}: {start!r} is blank or after {end!r}; "
            "correct it"
        )
    return begins, np.where(np.isnan(ends), np.inf, ends), clock


def _as_dates(times: Times) -> Times:
    """Beside a dated log, a few numbers are enough to show Unix time or a spreadsheet's days."""
    seconds = from_epoch(times.seconds)
    return Times(seconds) if not times.dated and is_recent(seconds[~np.isnan(seconds)]) else times


def _only_days(column: pl.Series) -> Bools:
    """Which cells have no time of day."""
    if column.dtype.is_numeric():
        return ((column < 1e5) & (column % 1 == 0)).fill_null(False).to_numpy()
    if column.dtype == pl.String:
        has_time = column.str.contains(r":|[0-9]{9}|T[0-9]|^\s*[0-9]{5}[.,][0-9]*[1-9]")
        return ~has_time.fill_null(True).to_numpy()
    return np.full(len(column), column.dtype == pl.Date)


@dataclass(frozen=True)
class LabelColumn:
    codes: Ints
    names: tuple[str, ...]
    blank_is_normal: bool


def read_labels(
    column: pl.Series | None,
    events: Periods | None,
    normal: str | float | None,
    known: Layout | None,
    place: str,
) -> LabelColumn | None:
    """Codes with the normal label first. Events overrule the column where they apply."""
    if column is None and events is None:
        return None
    found: tuple[str, ...] = ()
    if column is not None:
        place = f"{place}, column {column.name!r}"
        if (count := column.n_unique()) > MOST_LABELS:
            raise FaultwiseError(
                f"{place}: {count:,} labels are over the limit of {MOST_LABELS:,}; check --label"
            )
        found = find_states(column)
    wanted = None if normal is None else state_name(normal)
    found = tuple(name for name in found if name.casefold() not in _UNLABELLED or name == wanted)
    faults = pl.Series(events.faults if events else [], dtype=pl.String)
    blank_is_normal = wanted == "" or (wanted is None and bool(known and known.blank_is_normal))
    if known:
        names = known.label_names
        healthy = wanted or _healthy_in(found, names)
    else:
        healthy = "normal" if blank_is_normal else _choose_normal(found, wanted, events, place)
        names = (healthy,)
    taken = {state_key(name) for name in (*names, healthy)}
    new = {state_key(name): name for name in (*find_states(faults), *found)}
    names += tuple(name for key, name in new.items() if key not in taken)
    check_names(place, "label", names)
    faulty = encode_states(faults, names).astype(np.int64)
    if column is not None:
        code_of = StateCodes(names, aliases=[(healthy, names[0])])
        codes = encode_states(column, code_of).astype(np.int64)
        codes[codes < 0] = 0 if blank_is_normal else -1
    if events:
        during = np.append(np.maximum(faulty, 0), 0)[events.of_row]
        codes = during if column is None else np.where(events.of_row < 0, codes, during)
    return LabelColumn(codes, names, blank_is_normal)


def plainly_healthy(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if state_key(name) in _HEALTHY.split()]


def _healthy_in(found: tuple[str, ...], known: tuple[str, ...]) -> str:
    """A later log may say "ok" where the model says "normal"."""
    keys = set(map(state_key, known))
    plain = [name for name in plainly_healthy(found) if state_key(name) not in keys]
    return (
        plain[0]
        if len(plain) == 1 and state_key(known[0]) not in map(state_key, found)
        else known[0]
    )


def _choose_normal(
    found: tuple[str, ...], wanted: str | None, events: Periods | None, place: str
) -> str:
    if events and not found:
        return wanted or "normal"
    if not found:
        raise FaultwiseError(f"{place}: no row has a label; check --label")
    if wanted is not None:
        for name in found:
            if state_key(name) == state_key(wanted):
                return name
        raise FaultwiseError(
            f"{place}: no row has the label {wanted!r} of --normal; {suggestion(wanted, found)}"
        )
    if len(plain := plainly_healthy(found)) == 1:
        return plain[0]
    raise FaultwiseError(
        f"{place}: which of {listing(found)} means healthy? Name it with --normal "
        "(or give --normal '' if healthy rows are blank)"
    )
