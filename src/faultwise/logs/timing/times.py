"""Cells that hold a date or a time of day, however it is spelled."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache

import numpy as np

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError
from faultwise.logs.cells.encoding import distinct_cells, factorized
from faultwise.logs.cells.numbers import NO_READING, is_status, mostly
from faultwise.logs.deferred import pl
from faultwise.logs.timing.months import (
    ENGLISH,
    WORD,
    find_language,
    is_filler,
    is_ordinal,
    lowered,
    month_number,
)
from faultwise.logs.timing.zones import in_zone, zone_offsets

DAY = 86_400.0
_EPOCH = date(1970, 1, 1)
_MIDNIGHT = datetime(1970, 1, 1)
_SERIAL_EPOCH = 25_569
_CLOCK = (
    r"(?i)(?:^|[t\s_,:-])\s*((?:^[0-9]{1,4})?[0-9]{1,2}):([0-9]{2})"
    r"(?::([0-9]{2}(?:[.,][0-9]+|:[0-9]{3})?))?"
    r"\s*([ap](?:\.\s?)?m\.?)?\s*(z|(?:utc|gmt)?\s?[-+][0-9]{1,2}(?::?[0-9]{2})?|[a-z]{3,4})?$"
)
# 20260313T080000 gets its marks, and "Fri Mar 13 08:00:00 CET 2026" its year beside the date.
_RESPELLINGS = {
    r"^([0-9]{4})([0-9]{2})([0-9]{2})[T_ ]?([0-9]{2})([0-9]{2})([0-9]{2})": r"\1-\2-\3 \4:\5:\6",
    r" ([0-9]{2}:[0-9]{2}:[0-9]{2}(?: [A-Z]{3,4})?) ([0-9]{4})$": r" \2 \1",
}
_ISO = r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d+)?"
# "2 days 03:00:00" from pandas and Python, and "2.03:00:00" from .NET.
_WHOLE_DAYS = r"^([0-9]{1,5})(?: days?,? |d |\.)([0-9]{1,2}:[0-9]{2}:[0-9]{2})"
_ZONES = {
    0: "z utc gmt wet",
    1: "cet mez bst west",
    2: "cest mesz eet",
    3: "eest",
    9: "jst",
    10: "aest",
    11: "aedt",
    -4: "edt",
    -5: "est cdt",
    -6: "cst mdt",
    -7: "mst pdt",
    -8: "pst",
}


@dataclass(frozen=True)
class Times:
    """Seconds since 1970, or plain numbers. NaN where a cell is blank."""

    seconds: Floats
    dated: bool = True
    offsets: Floats | None = None
    """How far each row's wall clock is ahead of UTC, where that is known."""
    day_first: bool | None = None

    @property
    def wall(self) -> Floats:
        return self.seconds if self.offsets is None else self.seconds + self.offsets

    def as_series(self, name: str) -> pl.Series:
        numbers = pl.Series(name, self.seconds, nan_to_null=True)
        if not self.dated:
            return numbers
        zone = None if self.offsets is None else "UTC"
        return (numbers * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us", zone))

    def as_local(self, name: str) -> pl.Series:
        """As `as_series`, but in a zone that keeps the wall clock, where there is one."""
        instants = self.as_series(name)
        zoned = None if self.offsets is None else in_zone(instants, self.offsets)
        return instants if zoned is None else zoned


@lru_cache(maxsize=1024)
def _day(text: str, day_first: bool, language: str = "") -> float:
    """Seconds from 1970 to the start of a date; NaN if it is none, read in this order."""
    try:
        first, second, third = _fields(text)
        if not second.isdigit():
            year, month, day = (first, second, third) if len(first) == 4 else (third, second, first)
        elif len(first) == 4 and first.isdigit():
            year, month, day = (first, second, third) if third.isdigit() else (first, third, second)
        elif first.isdigit() and day_first:
            year, month, day = third, second, first
        else:
            year, month, day = third, first, second
        if len(year) not in (2, 4) or len(day) > 2 or not (year + day).isdigit():
            return math.nan
        if not first.isdigit() and (" " not in text.strip() or len(year) == 2):
            # GEN-01-12 is a tag, though "gen" is January in Italian.
            language = ENGLISH
        number = int(month) if month.isdigit() else month_number(month, language) or 0
        century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
        return (date(int(year) + century, number, int(day)) - _EPOCH).days * DAY
    except (ValueError, OverflowError):
        return math.nan


@lru_cache(maxsize=1024)
def _fields(text: str) -> tuple[str, ...]:
    """A date's numbers and month, without its day of the week and words such as "of"."""
    text = re.sub(r"^([0-9]{4})([0-9]{2})([0-9]{2})$", r"\1-\2-\3", lowered(text.strip()))
    if len(text) > 60 or not re.search(rf"[-/.]|{WORD}", text):
        return ()
    parts = [part for part in re.findall(rf"[0-9]+|{WORD}", text) if not is_ordinal(part)]
    numbers = [part for part in parts if part.isdigit()]
    if len(numbers) not in (2, 3) or len(parts) == 3:
        return tuple(parts)
    if len(parts) == 4 and not parts[0].isdigit():
        return tuple(parts[1:])
    if 4 not in map(len, numbers):
        return ()
    if len(numbers) == 3 and text.isascii():
        # 2026-03-13-A is a batch.
        return ()
    parts = [part for part in parts if not is_filler(part)]
    while len(parts) > 3 and not parts[0].isdigit():
        del parts[0]
    # Hungarian and Turkish end with the day of the week.
    ends_in_weekday = len(numbers) == 2 and len(parts) == 4 and not parts[3].isdigit()
    return tuple(parts[:3] if ends_in_weekday else parts)


def _language(dates: Iterable[str], place: str) -> str:
    fields = (field for cell in dates for field in _fields(cell))
    return find_language((field for field in fields if not field.isdigit()), place)


def _offset(zone: str) -> float:
    """Seconds ahead of UTC; NaN for an unknown zone."""
    if not zone:
        return 0.0
    if match := re.search(r"([-+])([0-9]{1,2}?):?([0-9]{2})?$", zone):
        return float(match[1] + "60") * (60 * int(match[2]) + int(match[3] or 0))
    hours = (hour for hour, names in _ZONES.items() if zone.casefold() in names.split())
    return 3600.0 * next(hours, math.nan)


def _respelt(text: str) -> str:
    text = text.strip()
    for pattern, spelling in _RESPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    return text


def looks_dated(text: str) -> bool:
    """Whether a cell is a date, with or without a time of day."""
    if not 6 <= len(text) <= 80 or re.fullmatch(r"\D*|\s*-?[0-9]*[.,]?[0-9]*\s*", text):
        return False
    day = re.sub(_CLOCK, "", _respelt(text))
    return not (math.isnan(_day(day, True)) and math.isnan(_day(day, False)))


def looks_like_clock(text: str) -> bool:
    return len(text) < 40 and bool(re.match(_CLOCK, re.sub(_WHOLE_DAYS, r"\2", text.strip())))


def holds_dates(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype in (pl.Datetime, pl.Date)
    return mostly(looks_dated, column, 5)


def holds_clock(column: pl.Series) -> bool:
    """Whether a column has times of day or durations, without dates."""
    if column.dtype != pl.String:
        return column.dtype in (pl.Time, pl.Duration)
    return mostly(looks_like_clock, column, 5)


def holds_times(column: pl.Series) -> bool:
    return holds_dates(column) or holds_clock(column)


def parse_iso(column: pl.Series) -> pl.Series | None:
    """The library's own quick reading, if every cell is an ISO time without an offset."""
    if not (len(column) and (match := re.fullmatch(_ISO, column[0] or ""))):
        return None
    spelling = f"%Y-%m-%d{match[1]}%H:%M:%S{'%.f' if match[2] else ''}"
    parsed = column.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    return parsed if parsed.null_count() == column.null_count() else None


def parse_times(
    column: pl.Series, place: str, day_first: bool | None = None, usual: bool | None = None
) -> Times:
    """Read a column of dates, times of day or numbers.

    The order of day and month is `day_first` if given, else what the dates show, else `usual`.
    """
    if column.dtype == pl.String:
        parsed = parse_iso(column)
        if parsed is None:
            return _parse_text(column, place, day_first, usual)
        column = parsed
    if column.dtype in (pl.Time, pl.Duration):
        seconds = column.cast(pl.Duration("us")).to_physical().to_numpy() / 1e6
        return Times(_past_midnight(seconds) if column.dtype == pl.Time else seconds, dated=False)
    if column.dtype == pl.Date:
        column = column.cast(pl.Datetime("us"))
    if not isinstance(column.dtype, pl.Datetime):
        numbers = column.cast(pl.Float64, strict=False).to_numpy()
        return Times(np.where(np.abs(numbers) < NO_READING, numbers, np.nan), dated=False)
    seconds = column.dt.epoch("us").to_numpy() / 1e6
    if column.dtype.time_zone is None:
        return Times(seconds)
    return Times(seconds, offsets=zone_offsets(column))


def _parse_text(column: pl.Series, place: str, day_first: bool | None, usual: bool | None) -> Times:
    # A long export gives each time once for every tag.
    spellings, rows = factorized(column)
    text = spellings.extend_constant(None, 1).str.strip_chars()
    for pattern, spelling in _RESPELLINGS.items():
        text = text.str.replace(pattern, spelling.replace("\\", "$"))
    rows = np.where(rows < 0, len(spellings), rows)
    dated = not holds_clock(column)
    clock, offsets = _read_clock(text if dated else text.str.replace(_WHOLE_DAYS, "$2"))
    place = f"{place}, column {column.name!r}"
    if dated:
        cells, positions = distinct_cells(text.str.replace(_CLOCK, ""))
        dates = [str(cell or "") for cell in cells]
        if day_first is None:
            day_first = _find_order(dates, usual, place)
        language = _language(dates, place)
        days = np.array([_day(cell, bool(day_first), language) for cell in dates])[positions]
        wall = days + np.where(clock >= DAY + 3600, np.inf, np.nan_to_num(clock))
    else:
        days = text.str.extract(_WHOLE_DAYS).cast(pl.Float64).fill_null(0).to_numpy()
        is_negative = text.str.starts_with("-").fill_null(False).to_numpy()
        wall = np.where(is_negative, -clock, clock + DAY * days)
    instants = wall if offsets is None else wall - offsets
    for position in np.flatnonzero(~np.isfinite(instants[:-1])).tolist():
        if not is_status(cell := spellings[position], among_numbers=True):
            raise FaultwiseError(
                f"{place}, data row {np.argmax(rows == position) + 1}: {cell[:60]!r} is not a "
                "time; correct it, or name the time column with --time"
            )
    seconds = instants[rows] if dated else _past_midnight(instants[rows])
    return Times(seconds, dated, None if offsets is None else offsets[rows], day_first)


def _read_clock(text: pl.Series) -> tuple[Floats, Floats | None]:
    """The seconds since midnight at the end of each cell, and its offset if any cell has one.

    A cell without a clock gives NaN, and one such as 08:75 gives infinity.
    """
    hour, minute, second, half, zone = text.str.extract_groups(_CLOCK).struct.unnest()
    hours, minutes = hour.cast(pl.Float64).to_numpy(), minute.cast(pl.Float64).to_numpy()
    seconds = second.str.replace("[,:]", ".").cast(pl.Float64).fill_null(0).to_numpy()
    afternoon = half.str.contains("(?i)p").cast(pl.Float64).to_numpy()
    hours = np.where(np.isnan(afternoon), hours, hours % 12 + 12 * afternoon)
    clock = np.where(
        (minutes > 59) | (seconds >= 61), np.inf, 3600 * hours + 60 * minutes + seconds
    )
    if not zone.count():
        return clock, None
    zones, rows = distinct_cells(zone)
    return clock, np.array([_offset(str(name or "")) for name in zones])[rows]


def _find_order(dates: list[str], usual: bool | None, place: str) -> bool | None:
    by_day, by_month = (np.array([_day(cell, order) for cell in dates]) for order in (True, False))
    day_only = np.isnan(by_month) > np.isnan(by_day)
    month_only = np.isnan(by_day) > np.isnan(by_month)
    if day_only.any() or month_only.any():
        return bool(day_only.sum() >= month_only.sum())
    doubtful = [dates[row] for row in np.flatnonzero(np.abs(by_day - by_month) > 0)]
    if not doubtful or usual is not None:
        return usual
    if all(cell.count(".") == 2 for cell in doubtful):
        return True
    raise FaultwiseError(
        f"{place}: the date {doubtful[0]!r} is ambiguous, as its day may come first or second; "
        "say which with --day-first or --month-first"
    )


def _past_midnight(clock: Floats) -> Floats:
    """Start a new day wherever a time of day falls back by more than half of one."""
    if ((clock < 0) | (clock >= DAY + 3600)).any():
        # These are durations, which fall back only where a run starts over.
        return clock
    known = np.flatnonzero(~np.isnan(clock))
    days = np.zeros(len(clock))
    days[known[1:]] = np.diff(clock[known]) < -DAY / 2
    return clock + DAY * np.cumsum(days)


def from_epoch(numbers: Floats) -> Floats:
    """Seconds since 1970, from Unix time in any of its units or from a spreadsheet's days."""
    seconds = numbers / 1000.0 ** np.digitize(numbers, (1e11, 1e14, 1e17))
    is_serial = (numbers > 35_000) & (numbers < 70_000)
    return np.where(is_serial, np.round((numbers - _SERIAL_EPOCH) * DAY, 2), seconds)


def is_epoch(numbers: Floats) -> bool:
    """Whether numbers, read by `from_epoch`, all fall between 1998 and 2096."""
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < 2 or not is_recent(from_epoch(numbers[:1])):
        return False
    if numbers.max() < 1e5 and not has_day_fractions(numbers):
        # Rows of one time, as in a long export, are no step.
        steps = np.abs(np.diff(numbers))
        if not (steps.any() and np.median(steps[steps > 0]) < 0.05):
            return False
    return is_recent(from_epoch(numbers))


def is_recent(seconds: Floats) -> bool:
    return bool(((seconds > 9e8) & (seconds < 4e9)).all())


def has_day_fractions(numbers: Floats) -> bool:
    """Whether long decimals are whole seconds of a day, as .8333333333 is 20:00:00."""
    seconds = numbers[np.isfinite(numbers)] * DAY
    is_long = np.abs(numbers - np.round(numbers, 5)) > 1e-7
    return bool(is_long.any() and (np.abs(seconds - np.rint(seconds)) < 0.01).all())


def seconds_of(value: object, day_first: bool | None) -> float:
    """One date or duration as `parse_times` reads it."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    moment = value
    if not isinstance(moment, datetime):
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            return _seconds_of_text(str(value), day_first)
    return moment.timestamp() if moment.tzinfo else (moment - _MIDNIGHT).total_seconds()


def _seconds_of_text(cell: str, usual: bool | None) -> float:
    """`_parse_text` for one cell, without the cost of a column."""
    text = _respelt(cell[:100])
    if not text.startswith("-") and (match := re.search(_CLOCK, text)):
        hour, minute, second, half, zone = match.groups("")
        hours = int(hour) % 12 + 12 * ("p" in half.lower()) if half else int(hour)
        seconds = float(re.sub("[,:]", ".", second) or 0)
        day = text[: match.start()]
        midnight = _day(day, *_spelling_of(day, usual)) if day else 0.0
        moment = midnight + 3600 * hours + 60 * int(minute) + seconds - _offset(zone)
        if hours <= 24 and int(minute) < 60 and seconds < 61 and not math.isnan(moment):
            return moment
    return float(parse_times(pl.Series("time", [cell]), "the sample", usual=usual).seconds[0])


@lru_cache(maxsize=64)
def _spelling_of(day: str, usual: bool | None) -> tuple[bool, str]:
    return bool(_find_order([day], usual, "the sample")), _language([day], "the sample")
