"""A log's columns as signals: reading them, and telling sensors from counters and identifiers."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError, listing
from faultwise.logs.cells.encoding import Cells, distinct_cells
from faultwise.logs.cells.numbers import (
    NO_READING,
    coded_rows,
    find_span,
    is_numeric,
    is_status,
    may_hold_numbers,
    parse_numbers,
    probe,
    written_unit,
    written_units,
)
from faultwise.logs.cells.states import UNSEEN, StateCodes, is_switch, state_name
from faultwise.logs.cells.units import conversion
from faultwise.logs.columns.rows import SortedRows, joined
from faultwise.logs.deferred import pl
from faultwise.logs.formats.sheet import Sheet
from faultwise.logs.layout import Signal
from faultwise.logs.limits import MOST_LETTERS, MOST_STATES
from faultwise.logs.log import LeftOut, Unreadable
from faultwise.logs.names import folded, named_like_label, split_unit, words
from faultwise.logs.timing.timeline import ID_WORDS, named_like_run, steps_within
from faultwise.logs.timing.times import holds_times

Reading = tuple[Floats, Unreadable | None]

_CALENDAR = r"year|month|day|hour|minute|second|week|weekday|dayofweek|dayofyear|date|time(stamp)?"
_ROW_NUMBER = (
    r"unnamed\d+|index(level\d)?|idx|rows?|level0|(sample|record|seq|step|row)(index|idx)?"
)
_COUNTING = (
    "hours hour hrs runtime uptime cumulative cum total totalizer totaliser counter count cycles"
    " cycle odometer mileage energy kwh mwh starts age elapsed time meter"
)
_MEASURING = (
    "temp temperature pressure level wear vibration vib current voltage speed thickness"
    " concentration humidity position dp fouling drift sensor"
)


def read_signal(sheets: Sequence[Sheet], signal: Signal) -> Reading:
    """A signal's values in input order. Each cell is read by the signal's type alone."""
    if signal.states:
        return _read_states(distinct_cells(joined(sheets, signal.name)), signal)
    parts, unread = [], []
    for sheet in sheets:
        column = sheet.columns.get(signal.name)
        if column is None:
            parts.append(np.full(len(sheet.frame), np.nan))
            continue
        unit, factor = _unit_in(sheet, signal)
        numbers = parse_numbers(column, sheet.decimal, unit)
        parts.append(numbers.to_numpy() if factor == 1 else _converted(numbers, factor, signal))
        if numbers.null_count() > column.null_count():
            unread.append(column.filter(np.isnan(parts[-1])).cast(pl.String))
    values = np.concatenate(parts, dtype=np.float64)
    values[np.abs(values) >= NO_READING] = np.nan
    if not unread:
        return _without_codes(signal, values, None)
    words = pl.concat(unread)
    unreadable = _unreadable(signal, words.count(), distinct_cells(words).values[:-1])
    return _without_codes(signal, values, unreadable)


def _without_codes(signal: Signal, values: Floats, words: Unreadable | None) -> Reading:
    if signal.span is None or not len(rows := coded_rows(values, signal.span)):
        return values, words
    codes = np.unique(values[rows]).tolist()
    values[rows] = np.nan
    count, examples = (words.cells, words.examples) if words else (0, ())
    return values, _unreadable(signal, count + len(rows), [*codes, *examples])


def _read_states(cells: Cells, signal: Signal) -> Reading:
    codes = cells.codes(StateCodes(signal.states))
    unseen = cells.rows[codes == UNSEEN]
    examples = [cells.values[position] for position in np.unique(unseen)[:4]]
    return np.where(codes < 0, np.nan, codes), _unreadable(signal, len(unseen), examples)


def _unreadable(signal: Signal, count: int, cells: Sequence[object]) -> Unreadable | None:
    examples = tuple(state_name(cell)[:40] for cell in cells[:4])
    return Unreadable(signal.name, count, examples) if count else None


def _unit_in(sheet: Sheet, signal: Signal) -> tuple[str | None, float]:
    """The unit of a table's bare numbers, and the factor from that to the signal's."""
    unit = sheet.units.get(signal.name)
    if not (unit and signal.unit):
        return signal.unit or unit, 1.0
    if not (factor := conversion(unit, signal.unit)):
        raise FaultwiseError(
            f"{sheet.name}: {signal.name!r} is in {unit} here, and in {signal.unit} elsewhere; "
            "convert it, or spell the unit alike"
        )
    return unit, factor


def _converted(numbers: pl.Series, factor: float, signal: Signal) -> Floats:
    """Scaled to the signal's unit. No-data codes go first, as scaling would hide them."""
    values = numbers.to_numpy()
    low, high = find_span(values) if signal.span is None else np.divide(signal.span, factor)
    converted = np.where(np.abs(values) < NO_READING, values * factor, np.nan)
    converted[coded_rows(values, (low, high))] = np.nan
    return converted


def choose_signal(
    sheets: Sequence[Sheet],
    name: str,
    rows: SortedRows,
    numeric: Collection[str],
    categorical: Collection[str],
    keep_constant: bool = False,
    is_wanted: bool = False,
) -> tuple[Signal, Reading] | LeftOut:
    """Take a column as numeric or categorical, with its values in sorted order, or leave it out.

    One that is wanted is kept, whatever its name or its values suggest.
    """
    parts = [sheet.columns[name] for sheet in sheets if name in sheet.columns]
    forced = name in numeric or name in categorical
    is_kept = forced or is_wanted
    if not is_kept and named_like_label(name):
        return LeftOut(name, "named like a label (see --label)")
    if not forced and any(map(holds_times, parts)):
        return LeftOut(name, "a time")
    if name not in categorical and (found := _as_numeric(sheets, name, parts, forced)):
        signal, (values, unreadable) = found
        signal = replace(signal, span=find_span(values))
        values, unreadable = _without_codes(signal, values, unreadable)
        values = rows.sorted(values)
        reason = None if forced else _why_not_numeric(name, values, rows.starts, rows.uneven_waits)
        if reason:
            is_kept |= keep_constant and reason == "constant"
            return (signal, (values, unreadable)) if is_kept else LeftOut(name, reason)
        if not forced and _is_flag(values[:50]) and _is_flag(values):
            signal = Signal(name, ("0", "1"))
        return signal, (values, unreadable)
    column = joined(sheets, name)
    if not forced and (reason := _why_unread(column)):
        return LeftOut(name, reason)
    if not (stated := _as_categorical(column)):
        if forced:
            raise FaultwiseError(
                f"{sheets[0].name}: {name!r} has over the limit of {MOST_STATES} states; "
                "group them, or leave --categorical out"
            )
        return LeftOut(name, f"an identifier or free text (over {MOST_STATES} values)")
    signal, (values, unreadable) = stated
    values = rows.sorted(values)
    if (not is_kept or not signal.states) and (
        reason := _why_not_categorical(name, values, signal.states, rows.starts)
    ):
        return LeftOut(name, reason)
    return signal, (values, unreadable)


def _why_unread(column: pl.Series) -> str | None:
    """Times and measurements that cannot be read are no states, however few they are."""
    if column.dtype != pl.String or len(set(cells := probe(column))) <= 12:
        return None
    if all(re.search("[0-9]:[0-9]{2}", cell) for cell in cells):
        return "times in an unknown spelling (ISO 8601 is read)"
    measured = sum(bool(re.match(r"\s*[-+]?[0-9]+([.,][0-9]| [^0-9])", cell)) for cell in cells)
    if 2 * measured > len(cells) and len(units := written_units(column)) > 1:
        return f"numbers in unlike units ({listing((unit or 'none' for unit in units), 4)})"
    return None


def _is_flag(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _as_numeric(
    sheets: Sequence[Sheet], name: str, parts: list[pl.Series], forced: bool
) -> tuple[Signal, Reading] | None:
    stated = (s.units.get(name) or split_unit(name)[1] for s in sheets if name in s.columns)
    unit = next(filter(None, stated), None)
    if all(part.dtype.is_numeric() or part.dtype == pl.Duration for part in parts):
        signal = Signal(name, unit=unit)
        return signal, read_signal(sheets, signal)
    if not forced and all(part.dtype == pl.Boolean for part in parts):
        return None
    text = joined(sheets, name).cast(pl.String)
    if not (forced or may_hold_numbers(text)):
        return None
    written = written_unit(text, sheets[0].decimal)
    signal = Signal(name, unit=unit if conversion(written, unit) else written)
    reading = read_signal(sheets, signal)
    is_reading = forced or is_numeric(text, pl.Series(reading[0], nan_to_null=True))
    return (signal, reading) if is_reading else None


def _as_categorical(column: pl.Series) -> tuple[Signal, Reading] | None:
    """None if there are too many states."""
    if column.n_unique() > 10 * MOST_STATES:
        return None
    cells = distinct_cells(column)
    states = tuple(state for state in cells.states() if len(state) <= MOST_LETTERS)
    # Beside "Good", "Bad" is a state and not a failed reading.
    is_verdict = "good" in map(folded, states)
    states = tuple(s for s in states if not is_status(s) or (is_verdict and folded(s) == "bad"))
    signal = Signal(column.name, states)
    return (signal, _read_states(cells, signal)) if len(states) <= MOST_STATES else None


def _why_not_numeric(name: str, values: Floats, starts: Ints, waits: Floats | None) -> str | None:
    """Why a column of numbers is no sensor; None if it is one.

    A model that read a counter, a clock or an identifier would learn when or where a fault was
    recorded, and not what it looks like.
    `waits` holds the time since each row's predecessor, where that varies.
    """
    known = values[~np.isnan(values)] if np.isnan(values).any() else values
    if not len(known):
        return "empty"
    parts = words(name)
    spelling = "".join(parts)
    is_whole = bool((known[:50] % 1 == 0).all() and (known % 1 == 0).all())
    is_flag = is_whole and known.min() == 0 and known.max() == 1
    if is_whole and not is_flag and _named_like_identifier(name):
        return "an identifier"
    if known.min() == known.max():
        return "constant"
    if is_whole and re.fullmatch(_CALENDAR, spelling):
        return "a time"
    if is_whole and re.fullmatch(_ROW_NUMBER, spelling) and len(np.unique(known)) == len(known):
        return "a counter"
    steps = steps_within(values, starts)
    if waits is not None and (_follows_waits(values, waits) or _follows_waits(steps, waits)):
        return "a time"
    if len(known) < len(values):
        present = ~np.isnan(values)
        runs = np.searchsorted(starts, np.flatnonzero(present), side="right")
        steps = np.diff(known)[np.diff(runs) == 0]
    steps = steps[~np.isnan(steps)]
    if not steps.any():
        is_own = len(starts) > 3 and len(np.unique(known)) == len(starts) - 1
        return "an identifier" if is_whole and is_own else None
    hinted = bool(set(parts) & set(_COUNTING.split()) or re.fullmatch(_ROW_NUMBER, spelling))
    if not hinted and set(parts) & set(_MEASURING.split()):
        return None
    return "a counter" if _is_counter(steps, is_whole, hinted) else None


def _why_not_categorical(
    name: str, codes: Floats, states: Sequence[str], starts: Ints
) -> str | None:
    """Why a column of words is no sensor; None if it is one."""
    if not states:
        return "empty"
    if _named_like_identifier(name) and not is_switch(states):
        return "an identifier"
    if len(states) == 1:
        return "constant"
    present = np.flatnonzero(~np.isnan(codes))
    changes = np.diff(codes[present]) != 0
    crosses_runs = np.diff(np.searchsorted(starts, present, side="right")) != 0
    numbered = all(re.search("[0-9]", state) for state in states)
    never_returns = changes.sum() == len(states) - 1
    if not (changes & ~crosses_runs).any():
        return "an identifier" if numbered or (never_returns and len(states) > 2) else None
    is_unique = len(states) == len(present) > 8
    return (
        "an identifier" if is_unique or (numbered and never_returns and len(states) > 2) else None
    )


def _named_like_identifier(name: str) -> bool:
    parts = words(name)
    if set(parts) & {"state", "status", "mode", "gear", "position", "phase", "stage"}:
        return False
    # Alone, NO is a gas.
    return named_like_run(name) or (bool(parts) and parts[-1] in ID_WORDS and name != "NO")


def _follows_waits(values: Floats, waits: Floats) -> bool:
    """Whether values give the time since the previous row, in any unit, even across gaps."""
    usable = (waits > 0) & (values > 0)
    if np.count_nonzero(usable) < max(8, len(values) / 2):
        return False
    first = np.flatnonzero(usable)[:99]
    ratios = values[first] / waits[first]
    if np.mean(np.abs(ratios / np.median(ratios) - 1) < 0.01) < 0.8:
        return False
    ratios, waits = (values[usable] / waits[usable]), waits[usable]
    agrees = np.abs(ratios / np.median(ratios) - 1) < 0.01
    unusual = np.abs(waits / np.median(waits) - 1) > 0.05
    return bool(unusual.any() and agrees[unusual].mean() > 0.5 and agrees.mean() > 0.9)


def _is_counter(steps: Floats, is_whole: bool, hinted: bool) -> bool:
    """Whether a column's steps are those of a count or a running total.

    Either may be reset, or skip ahead over a gap. A slowly rising sensor differs: it also falls
    a little, or rests between steps, or its noise gives its steps a negative autocorrelation.
    """
    if np.count_nonzero(steps == -1) > 0.9 * len(steps) and len(steps) >= 8:
        return True
    rising, falling = steps > 0, steps < 0
    if np.count_nonzero(rising) < max(2 if hinted else 8, 4 * np.count_nonzero(falling)):
        return False
    rises, falls = steps[rising], steps[falling]
    usual = np.median(rises)
    if (falls > -1.5 * usual).sum() > 0.01 * len(rises):
        return False
    is_even = np.mean(np.abs(rises - usual) <= 1e-3 * usual) >= 0.9
    if is_even and len(rises) > 0.7 * len(steps):
        return True
    if len(falls) > (0.05 if hinted else 0.005) * len(rises):
        return False
    if hinted:
        return True
    if len(rises) < max(30, 0.6 * len(steps)):
        return False
    if len(np.unique(np.round(rises / usual, 3))) <= 2:
        return True
    centred = np.minimum(rises, np.quantile(rises, 0.98))
    centred -= centred.mean()
    autocorrelation = centred[1:] @ centred[:-1] / max(centred @ centred, 1e-300)
    return bool(
        autocorrelation > -0.25 and (is_whole or np.diff(centred).std() > 0.02 * centred.std())
    )
