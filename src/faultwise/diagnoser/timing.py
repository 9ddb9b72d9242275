"""A log's rows in its own times, runs and assets."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from faultwise.arrays import Floats, Ints
from faultwise.logs import Log


@dataclass(frozen=True, eq=False, repr=False)
class Timed:
    """Everything is in the order of `log`: by run, then by time."""

    log: Log

    @cached_property
    def time_key(self) -> pl.Series | None:
        """The log's time column, in input order."""
        times = self.log.times
        return None if times is None or np.isnan(times).all() else self.log.keys.to_series(-1)

    @property
    def is_dated(self) -> bool:
        return self.time_key is not None and self.time_key.dtype == pl.Datetime

    @cached_property
    def clock(self) -> Floats:
        """Each row's time or, where the log has none, its number from 1 in its run."""
        log = self.log
        if self.time_key is None:
            return np.arange(1.0, len(log) + 1) - np.repeat(log.starts[:-1], np.diff(log.starts))
        return pl.Series(log.times, nan_to_null=True).forward_fill().backward_fill().to_numpy()

    @cached_property
    def has_one_clock(self) -> bool:
        """Whether the runs follow each other in time, so that `clock` can serve as one axis."""
        return bool(np.all(self.clock[1:] >= self.clock[:-1]))

    @cached_property
    def assets(self) -> list[tuple[str, int, int]]:
        """Each one's name, and its rows' start and stop. Files that follow in time are one."""
        log, names = self.log, self.log.run_names
        if log.layout.run not in log.keys.columns and self.is_dated and self.has_one_clock:
            return [(Path(names[0]).stem if len(names) == 1 else "", 0, len(log))]
        starts = log.starts.tolist()
        return list(zip(names, starts, starts[1:], strict=False))

    def run_of(self, rows: Ints) -> Ints:
        return np.searchsorted(self.log.starts, rows, "right") - 1

    def describe_span(self, start: int, stop: int) -> str:
        """By the log's own times or, where it has none, by rows counted from 1 in their run."""
        ends, key = sorted({start, stop - 1}), self.time_key
        if key is None:
            numbers = " to ".join(f"{number:.0f}" for number in self.clock[ends])
            return f"row{'s' * (len(ends) - 1)} {numbers}"
        span = " to ".join(map(_moment, key.gather(self.log.order[ends])))
        if isinstance(key.dtype, pl.Datetime):
            return f"{span} {key.dtype.time_zone or ''}".strip()
        return f"{key.name} {span}"


def _moment(time: object) -> str:
    if isinstance(time, datetime):
        text = time.replace(tzinfo=None).isoformat(" ", "milliseconds")
        return text.removesuffix(".000").removesuffix(":00")
    return f"{time:.12g}" if isinstance(time, float) else "?" if time is None else str(time)
