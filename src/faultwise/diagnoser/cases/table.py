"""Cases as a table, and as lines of text."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from faultwise.arrays import Floats, thinned
from faultwise.diagnoser.cases.finding import Case
from faultwise.diagnoser.episodes import DiagnosedRows
from faultwise.errors import counted
from faultwise.logs.timing.durations import describe_seconds

_DAY = 86_400.0
_FARTHEST = 100 * 365 * _DAY


def row_lengths(found: DiagnosedRows) -> Floats:
    """The time that each row stands for: until the next, unless that comes after a gap."""
    steps = np.diff(found.clock, append=np.inf)
    sample = thinned(steps, 10_000)
    sample = sample[(sample > 0) & (sample < np.inf)]
    period = found.log.layout.period or 1.0
    usual, long = np.quantile(sample, (0.5, 0.75)) if len(sample) else (period, period)
    # Rows at uneven times have long steps that are no gaps.
    most = 4 * long if long > 1.1 * usual else 1.5 * usual
    return np.where((steps >= 0) & (steps <= most), steps, usual)


def cases_table(found: DiagnosedRows, cases: Sequence[Case]) -> pl.DataFrame:
    def column(kind: Any, values: Iterator[Any]) -> pl.Series:
        return pl.Series(list(values), dtype=kind)

    lengths = row_lengths(found) if cases else np.ones(1)
    unit = _DAY if found.is_dated else float(np.median(lengths[:10_000]))
    durations = column(pl.Float64, (lengths[case.rows].sum() for case in cases))
    columns = {
        "case": column(pl.String, (case.name for case in cases)),
        "asset": column(pl.String, (case.asset for case in cases)),
        "fault": column(pl.String, (case.fault for case in cases)),
        "mode": column(pl.String, (case.mode for case in cases)),
        "first": times_of(found, [found.clock[case.rows[0]] for case in cases]),
        "last": times_of(found, [found.clock[case.rows[-1]] for case in cases]),
        "open": column(pl.Boolean, (case.is_open for case in cases)),
        "duration": (durations * 1e6).round().cast(pl.Duration("us"))
        if found.is_dated
        else durations,
        "episodes": column(pl.Int64, (case.episodes for case in cases)),
        "probability": column(pl.Float64, (round(case.probability, 3) for case in cases)),
        "because": column(pl.String, (case.because for case in cases)),
        "signal": column(pl.String, (case.deviations and case.deviations.signal for case in cases)),
        "size": column(pl.Float64, (case.size for case in cases)).round_sig_figs(4),
        "unit": column(pl.String, (case.deviations and case.deviations.unit for case in cases)),
        "per_day" if found.is_dated else "per_row": column(
            pl.Float64, (case.trend and case.trend.slope * unit for case in cases)
        ).round_sig_figs(3),
    }
    for at, name in enumerate(("limit_at", "limit_earliest", "limit_latest")):
        columns[name] = times_of(found, [case.limit and case.limit[at] for case in cases], True)
    return pl.DataFrame(columns).with_columns(verdict=pl.lit(None, pl.String))


def times_of(found: DiagnosedRows, clocks: Sequence[Any], is_rough: bool = False) -> pl.Series:
    """Values of `clock`, in the type and the zone of the log's own times."""
    values, key = pl.Series(clocks, dtype=pl.Float64), found.time_key
    if key is None or not isinstance(key.dtype, pl.Datetime):
        is_whole = key is None or key.dtype.is_integer()
        return values.round().cast(pl.Int64, strict=False) if is_whole else values
    values = values.set(values.abs().fill_null(0) > found.clock[-1] + _FARTHEST, None)
    times = ((values / 60).round() * 60e6 if is_rough else (values * 1e6).round()).cast(pl.Int64)
    if zone := key.dtype.time_zone:
        return times.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    return times.cast(pl.Datetime("us"))


def case_line(row: dict[str, Any], steps: str = "") -> str:
    """A row of the table, for a terminal. `steps` is the unit of a log without dates."""
    mode = f", {row['mode']}" if row["mode"] else ""
    length = row["duration"]
    length = (
        f"{length:,.6g} {steps}".strip()
        if isinstance(length, float)
        else describe_seconds(length.total_seconds())
    )
    line = (
        f"{'open' if row['open'] else 'closed':6}  {row['case']} ({row['probability']:.2f}{mode})"
    )
    line += f": in alarm for {length} in {counted(row['episodes'], 'episode')}"
    if row["size"] is not None:
        unit, per = f" {row['unit']}" if row["unit"] else "", "day" if "per_day" in row else "row"
        line += f"; {row['signal']} is off by {row['size']:+.3g}{unit}"
        line += f", {row[f'per_{per}']:+.2g} a {per}" if row[f"per_{per}"] is not None else ""
    if row["limit_at"] is not None:
        line += f"; at its limit by {str(row['limit_at'])[:16]}"
    return line + (f"; because {row['because']}" if row["because"] else "")
