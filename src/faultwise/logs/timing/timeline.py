"""Which columns give the time and the run, and the order of rows that follows from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError
from faultwise.logs.cells.encoding import distinct_cells, find_states
from faultwise.logs.cells.numbers import may_hold_numbers, parse_numbers
from faultwise.logs.cells.states import is_switch, state_name
from faultwise.logs.deferred import pl
from faultwise.logs.names import first_named, match_columns, require_column, words
from faultwise.logs.options import LogOptions
from faultwise.logs.timing.months import find_language, lowered, month_number
from faultwise.logs.timing.times import (
    DAY,
    Times,
    from_epoch,
    has_day_fractions,
    holds_clock,
    holds_dates,
    is_epoch,
    parse_times,
)

TIME_NAMES = (
    "timestamp datetime time zeit zeitstempel unixtime epoch times timesec timeseconds timems"
    " timemin timeh timehours elapsedtime simtime timestampms timestamputc tstamp horodatage date"
)
_DOUBTFUL_TIME_NAMES = "t ts tsec elapsed elapseds seconds secs minutes xvalue"
_RUN_WORDS = (
    "run batch lot experiment trial episode session flight asset unit machine turbine device"
    " equipment vehicle serial"
)
_ASSET_WORDS = "pump engine motor test plant site line well station tool file case series"
ID_WORDS = ("id", "no", "nr", "num", "number", "name", "tag", "uuid", "guid")

# A step counts as two periods only from here on, which leaves room for jitter at both its ends.
_GAP = 1.7
_MOST_PERIODS = 2**31 - 1
_DECADE = 3652 * DAY

_DATE_FIELDS = ("year yr yyyy yy jahr", "month mon mo monat", "day dy dd tag")
_CLOCK_FIELDS = {"hour hr hh stunde": 3600, "minute min": 60, "second sec ss sekunde": 1}
_JOINED = "Timestamp"


def find_time(frame: pl.DataFrame, options: LogOptions, place: str) -> str | None:
    """The column that the user named, or else the obvious one."""
    if options.time is not None:
        return require_column(options.time, frame.columns, "time", place) if options.time else None
    free = _unclaimed(frame, options)
    not_numbers = [column for column in free if not column.dtype.is_numeric()]
    for holds_times in (holds_dates, holds_clock):
        if columns := list(filter(holds_times, not_numbers)):
            # A date of last service has few values beside the time of each sample.
            return max(columns, key=lambda column: column.n_unique() if columns[1:] else 0).name
    names = [column.name for column in free]
    if (name := first_named(names, TIME_NAMES)) and may_hold_numbers(frame[name]):
        return name
    name = first_named(names, _DOUBTFUL_TIME_NAMES)
    if name and len(frame) > 2 and may_hold_numbers(frame[name]):
        steps = np.diff(parse_numbers(frame[name], None).to_numpy())
        period = np.median(np.nan_to_num(steps))
        if period > 0 and np.mean(np.abs(steps - period) <= 0.01 * period) >= 0.7:
            return name
    return None


def find_epoch_time(frame: pl.DataFrame, options: LogOptions) -> str | None:
    """The column of Unix times or spreadsheet days with the most values, whatever its name."""
    stamps = {}
    for column in filter(may_hold_numbers, _unclaimed(frame, options)):
        first = parse_numbers(column.head(20), None).to_numpy()
        may_be_times = (first > 9e8).all() or has_day_fractions(first)
        if may_be_times and is_epoch(parse_numbers(column, None).to_numpy()):
            stamps[column.name] = column.n_unique()
    return max(stamps, key=stamps.__getitem__, default=None)


def _unclaimed(frame: pl.DataFrame, options: LogOptions) -> list[pl.Series]:
    claimed = set(match_columns(options.named_columns, frame.columns).values())
    return [column for column in frame.get_columns() if column.name not in claimed]


def read_times(
    frame: pl.DataFrame,
    name: str,
    place: str,
    day_first: bool | None,
    usual: bool | None = None,
    decimal: str | None = None,
) -> Times:
    """A time column, joined with its other half where date and time of day are apart."""
    column = frame[name]
    if column.dtype.is_integer() and column.is_between(19e12, 21e12).all():
        column = column.cast(pl.String)
    if (
        may_hold_numbers(column)
        and not column.head(9).cast(pl.String).str.contains("^(19|20)[0-9]{6}T?[0-9]{6}Z?$").any()
    ):
        numbers = parse_times(parse_numbers(column, decimal), place)
        return Times(from_epoch(numbers.seconds)) if is_epoch(numbers.seconds) else numbers
    times = parse_times(column, place, day_first, usual)
    if times.dated and np.nansum(times.wall % DAY):
        return times
    is_other_half = holds_clock if times.dated else holds_dates
    halves = [other for other in frame if other.name != name and is_other_half(other)]
    if not halves:
        return times
    other = parse_times(halves[0], place, day_first, usual)
    day, clock = (times, other) if times.dated else (other, times)
    seconds = day.wall // DAY * DAY + clock.wall % DAY
    if (hours := halves[0] if times.dated else column).dtype == pl.String:
        # 24:00 ends its day.
        seconds += DAY * hours.str.starts_with("24:").fill_null(False).to_numpy()
    if clock.offsets is not None:
        seconds -= clock.offsets
    return Times(seconds, offsets=clock.offsets, day_first=day.day_first)


def agreed_order(
    frames: Sequence[pl.DataFrame], names: Sequence[str | None], places: Sequence[str]
) -> bool | None:
    """The order of day and month that any of several tables shows."""
    for frame, name, place in zip(frames, names, places, strict=True):
        try:
            if name and (order := read_times(frame, name, place, None).day_first) is not None:
                return order
        except FaultwiseError:
            continue
    return None


def with_one_time(frame: pl.DataFrame, options: LogOptions, signals: Sequence[str]) -> pl.DataFrame:
    """A `Timestamp` in place of columns such as Year, Month, Day and Hour.

    Those that are `signals` or in `options` also stay.
    """
    date = [name for spellings in _DATE_FIELDS if (name := first_named(frame.columns, spellings))]
    if len(date) < 3 or options.time is not None or first_named(frame.columns, _JOINED.lower()):
        return frame
    if any(map(holds_dates, frame)):
        return frame
    clock = _clock_fields(frame)
    if not clock and (time := find_time(frame, options, "")) and not holds_clock(frame[time]):
        return frame
    seconds = sum(clock.values(), _midnights(*(frame[name] for name in date)))
    if np.isnan(seconds).mean() > 0.5:
        return frame
    kept = match_columns([*options.named_columns, *signals], frame.columns).values()
    fields = [name for name in (*date, *clock) if name not in kept]
    return frame.drop(fields).with_columns(Times(seconds).as_series(_JOINED))


def _midnights(year: pl.Series, month: pl.Series, day: pl.Series) -> Floats:
    years, months, days = (
        parse_numbers(field, None).cast(pl.Int64, strict=False).cast(pl.String)
        for field in (year, month, day)
    )
    if not months.count():
        cells = distinct_cells(month)
        names = [lowered(state_name(cell)).rstrip(".") for cell in cells.values]
        language = find_language(names, f"column {month.name!r}")
        months = pl.Series([str(month_number(name, language)) for name in names])[cells.rows]
    spelling = "%Y-%m-%d" if (years.str.len_bytes() > 2).any() else "%y-%m-%d"
    text = years.str.zfill(2) + "-" + months + "-" + days
    return parse_times(text.str.to_date(spelling, strict=False), "").seconds


def _clock_fields(frame: pl.DataFrame) -> dict[str, Floats]:
    """The seconds that the hour, the minute and the second each add, as far as they are given."""
    fields: dict[str, Floats] = {}
    for spellings, length in _CLOCK_FIELDS.items():
        if not (name := first_named(frame.columns, spellings)) or holds_clock(frame[name]):
            break
        counts = parse_numbers(frame[name], None).to_numpy()
        counts = np.where(np.isfinite(counts), counts, np.nan)
        if length == 3600 and (counts >= 100).any():
            # Weather stations write 13:30 as the hour 1330.
            return {name: counts // 100 * 3600 + counts % 100 * 60}
        # A column called Min may be the least reading.
        if ((counts < 0) | (counts > 60)).any() or (length == 60 and (counts % 1 > 0).any()):
            break
        fields[name] = counts * length
    return fields


@lru_cache(maxsize=4096)
def named_like_run(name: str) -> bool:
    """Whether a name is such as `run`, `batch_id`, `Wind_turbine_name` or `pump_no`."""
    *before, last = words(name) or [""]
    kinds = _RUN_WORDS.split()
    if last in ID_WORDS:
        return bool(before) and before[-1] in kinds + _ASSET_WORDS.split()
    return any(last in (kind, kind + "id") for kind in kinds) and (not before or last in kinds[:6])


def named_like_asset(name: str) -> bool:
    return named_like_run(name) or bool(set(words(name)) & set(_ASSET_WORDS.split()))


def holds_names(column: pl.Series) -> bool:
    """Whether a column's cells could be identifiers: text or whole numbers."""
    if column.dtype == pl.String:
        return not column.head(100).str.contains("^-?[0-9]*[.,][0-9]*[1-9]").any()
    if column.dtype.is_float():
        return bool((column.drop_nans() % 1 == 0).all())
    return column.dtype.is_integer() or column.dtype in (pl.Categorical, pl.Enum)


def find_run(frame: pl.DataFrame, time: str | None, options: LogOptions, place: str) -> str | None:
    """The column that the user named, or one that is called a run or separates equal times."""
    if options.run is not None:
        return require_column(options.run, frame.columns, "run", place) if options.run else None
    free = [column for column in _unclaimed(frame, options) if column.name != time]
    named = [c for c in free if named_like_run(c.name) and holds_names(c) and _has_long_runs(c)]
    if time and frame[time].n_unique() < 0.7 * len(frame) and not holds_clock(frame[time]):
        others = [c for c in free if c.dtype == pl.String or words(c.name) == ["id"]]
        for column in named + [c for c in others if _has_long_runs(c) and not holds_clock(c)]:
            if pl.DataFrame([column, frame[time]]).n_unique() > 0.99 * len(frame):
                return column.name
    return max(named, key=lambda column: column.n_unique()).name if named else None


def _has_long_runs(column: pl.Series) -> bool:
    count = column.n_unique()
    if count in (2, 3) and is_switch(states := find_states(column)):
        # A pump's run flag comes and goes; runs 0 and 1 follow each other.
        return states == ("0", "1") and column.drop_nulls().rle_id().max() == 1
    return 0 < 3 * count <= column.count()


@dataclass(frozen=True)
class Runs:
    """The rows of one table in the order of run, then time."""

    order: Ints
    lengths: Ints
    groups: Ints
    """The group that each run belongs to."""


def sort_rows(groups: Ints, seconds: Floats | None) -> Runs:
    """Sort by group and time. A clock that starts over begins a new run."""
    order = np.argsort(groups, kind="stable")
    begins = np.diff(groups[order], prepend=-1) != 0
    if seconds is not None:
        times = _forward_filled(seconds[order])
        steps = np.where(begins, 0, np.diff(times, prepend=0))
        if (steps < 0).any():
            newest_first = (steps < 0).sum() > 9 * (steps > 0).sum()
            if not newest_first:
                begins |= _restarts(np.cumsum(begins), times, steps < 0)
            ties = np.arange(len(times)) * (-1 if newest_first else 1)
            order = order[np.lexsort((ties, times, np.cumsum(begins)))]
    firsts = np.flatnonzero(begins)
    return Runs(order, np.diff(firsts, append=len(order)), groups[order[firsts]])


def without_outliers(times: Times) -> Floats:
    """The seconds, with a gap for a date far from nearly all others, as 9999-12-31 or 1970-01-01.

    Such a date is a placeholder, a slip or a clock that has been reset. Its row keeps its place.
    """
    seconds = times.seconds
    if not times.dated or not np.fmax.reduce(seconds) - np.fmin.reduce(seconds) > _DECADE:
        return seconds
    low, high = np.nanquantile(seconds, (0.05, 0.95), method="nearest")
    margin = max(_DECADE, high - low)
    return np.where((seconds < low - margin) | (seconds > high + margin), np.nan, seconds)


def _forward_filled(seconds: Floats) -> Floats:
    """A row without a time stays behind the row before it."""
    if not np.isnan(seconds).any():
        return seconds
    filled = pl.Series(seconds, nan_to_null=True).forward_fill().backward_fill()
    return filled.fill_null(0).to_numpy()


def _restarts(runs: Ints, times: Floats, goes_back: Bools) -> Bools:
    """Where time goes back and repeats itself, as in runs pasted together or at summer's end."""
    if 5 * goes_back.sum() > len(times):
        return np.zeros_like(goes_back)
    rows = pl.DataFrame({"run": runs, "time": times})
    seen = ~rows.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    return goes_back & seen & np.append(seen[1:] & (np.diff(times) >= 0), False)


def steps_within(values: Floats, starts: Ints) -> Floats:
    """Each row's change since the row before it; NaN at the start of a run."""
    steps = np.diff(values, prepend=np.nan)
    steps[starts[:-1]] = np.nan
    return steps


def find_period(steps: Floats) -> float | None:
    """The usual step. Under jitter, the mean of single steps is far closer than their median."""
    steps = steps[steps > 0]
    if not len(steps):
        return None
    median = np.quantile(steps, 0.5, method="lower")
    if np.mean(steps == median) <= 0.5:
        median = steps[(steps > (2 - _GAP) * median) & (steps < _GAP * median)].mean()
    return float(f"{median:.7g}")


def count_periods(steps: Floats, period: float | None) -> Ints:
    if period is None:
        return np.ones(len(steps), np.int64)
    periods = np.minimum(steps / period, _MOST_PERIODS)
    return np.where(periods >= _GAP, np.rint(periods), 1).astype(np.int64)


def count_periods_once(step: float, period: float) -> int:
    """`count_periods` for one step, without the cost of an array."""
    periods = step / period
    return round(min(periods, _MOST_PERIODS)) if periods >= _GAP else 1


def share_periods(step: float, period: float) -> float:
    """A step in sampling periods, not rounded; 1 if time did not advance."""
    return min(step / period, _MOST_PERIODS) if step > 0 else 1.0
