"""A time that is given in columns such as Year, Month, Day and Hour."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from faultwise.arrays import Floats
from faultwise.logs.cells.encoding import distinct_cells
from faultwise.logs.cells.numbers import parse_numbers
from faultwise.logs.cells.states import state_name
from faultwise.logs.deferred import pl
from faultwise.logs.names import first_named, match_columns
from faultwise.logs.options import LogOptions
from faultwise.logs.timing.months import find_language, lowered, month_number
from faultwise.logs.timing.timeline import find_time
from faultwise.logs.timing.times import Times, holds_clock, holds_dates, parse_times

_DATE = ("year yr yyyy yy jahr", "month mon mo monat", "day dy dd tag")
_CLOCK = {"hour hr hh stunde": 3600, "minute min": 60, "second sec ss sekunde": 1}
_JOINED = "Timestamp"


def with_one_time(frame: pl.DataFrame, options: LogOptions, signals: Sequence[str]) -> pl.DataFrame:
    """A `Timestamp` in place of the fields. Those that are `signals` or in `options` also stay."""
    date = [name for spellings in _DATE if (name := first_named(frame.columns, spellings))]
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
    for spellings, length in _CLOCK.items():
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
