"""A log with a diagnosis for each row, by any kind of model, and the episodes that they form."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError, counted, suggestion
from faultwise.filtering.protocol import NOT_ASSESSED as NOT_ASSESSED
from faultwise.logs import Log, Signal, match_columns

TEXTS = ("mode", "faults", "alternatives", "because")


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


class Episode(NamedTuple):
    """Rows `start` to `stop` of the sorted log, which are in alarm with one diagnosis."""

    run: str
    start: int
    stop: int
    diagnosis: str
    probability: float
    """The median."""
    mode: str
    """This and the next three are the commonest among its rows."""
    faults: str
    alternatives: str
    because: str
    signals: tuple[int, ...]
    """What stands behind `because`, as arguments for `Diagnosed.comparison`."""


class Comparison(NamedTuple):
    """A signal's readings beside what a healthy plant would have read, if the model says."""

    signal: Signal
    measured: Floats
    expected: Floats | None = None
    scale: float = 0.0
    """How far apart the two usually are."""


class Headroom(NamedTuple):
    """The deviations at which a signal, at the healthy end of its range, reaches its limits."""

    below: float | None
    above: float | None
    low: float | None
    """The limits themselves."""
    high: float | None


class Deviations(NamedTuple):
    """How far a signal lay from what was expected, on some of the rows that were assessed."""

    signal: str
    unit: str | None
    rows: Ints
    sizes: Floats
    wander: float
    """Their standard deviation in health."""
    room: Headroom | None


def stretches(codes: Ints, starts: Ints) -> Ints:
    """The edges of the stretches of equal codes, none of which crosses the start of a run."""
    return np.union1d(np.flatnonzero(np.diff(codes)) + 1, starts)


@dataclass(frozen=True, eq=False, repr=False)
class DiagnosedRows(Timed, ABC):
    rows: pl.DataFrame
    """diagnosis, probability, mode, faults, alternatives, because and size."""
    normal: str
    is_network: ClassVar[bool] = False

    @property
    @abstractmethod
    def probabilities(self) -> dict[str, Floats]:
        """Of each fault, if they were asked for."""

    @property
    @abstractmethod
    def fault_chance(self) -> Floats:
        """For each row, how likely a fault is."""

    @abstractmethod
    def signals_behind(self, rows: Ints) -> list[tuple[int, ...]]:
        """The signals that each of these rows gives as its reasons."""

    def thresholds(self, signal: str) -> tuple[float, ...]:
        """The readings at which a network's node changes its state."""
        return ()

    @abstractmethod
    def faults_on(self, row: int) -> list[str]:
        """The names in a row's `faults`."""

    @cached_property
    def is_assessed(self) -> Bools:
        return (self.rows["diagnosis"] != NOT_ASSESSED).to_numpy()

    @cached_property
    def is_alarm(self) -> Bools:
        return self.is_assessed & (self.rows["diagnosis"] != self.normal).to_numpy()

    def deviations(self, fault: str, rows: Ints) -> Deviations | None:
        """Those of the signal that best shows a fault on these rows, if the model gives sizes."""
        return None

    @property
    @abstractmethod
    def signals(self) -> tuple[str, ...]:
        """The names of what can be compared."""

    @abstractmethod
    def _comparison(self, signal: int) -> Comparison: ...

    def comparison(self, signal: str | int) -> Comparison:
        """For a signal's name, or its position in `signals`."""
        if not isinstance(signal, str):
            return self._comparison(signal)
        if not (found := match_columns([signal], self.signals)):
            raise FaultwiseError(f"no signal {signal!r}; {suggestion(signal, self.signals)}")
        return self._comparison(self.signals.index(found[signal]))

    @cached_property
    def remarks(self) -> tuple[str, ...]:
        """What was taken as missing, how the log was read, and what was not assessed."""
        reasons = self.rows.filter(diagnosis=NOT_ASSESSED)["because"]
        lines = [*self.log.warnings, *self.log.notes]
        if len(reasons):
            count = f"{len(reasons):,} of {counted(len(self.log), 'row')}"
            lines.append(f"Not assessed: {count}, mostly for {reasons.mode().min()!s}")
        return tuple(lines)

    @property
    def has_unassessed(self) -> bool:
        return NOT_ASSESSED in self.rows["diagnosis"]

    def table(self) -> pl.DataFrame:
        """One row per input row, in input order, after the log's run and time columns."""
        chances = [pl.Series(f"P({name})", own) for name, own in self.probabilities.items()]
        found = self.rows.hstack(chances)
        if np.any(np.diff(self.log.order) < 0):
            found = found[self.log.input_order]
        keys = [
            key.alias(f"{key.name} (log)") if key.name in found.columns else key
            for key in self.log.keys
        ]
        return pl.DataFrame([*keys, *found])

    @cached_property
    def episode_table(self) -> pl.DataFrame:
        """The start, stop, diagnosis and probability of every episode, however many there are."""
        stretch = pl.col("diagnosis").rle_id() + pl.Series(self.run_of(np.arange(len(self.log))))
        return (
            self.rows.select("diagnosis", "probability", stretch=stretch)
            .with_row_index()
            .filter(self.is_alarm)
            .group_by("stretch", maintain_order=True)
            .agg(
                start=pl.col("index").first().cast(pl.Int64),
                stop=pl.col("index").last().cast(pl.Int64) + 1,
                diagnosis=pl.col("diagnosis").first(),
                probability=pl.col("probability").median(),
            )
            .drop("stretch")
        )

    @cached_property
    def episodes(self) -> list[Episode]:
        return self.episodes_at(range(len(self.episode_table)))

    def longest(self, count: int) -> list[int]:
        """The rows of `episode_table` with the longest episodes, from the longest down."""
        table = self.episode_table
        return np.argsort((table["start"] - table["stop"]).to_numpy(), kind="stable")[
            :count
        ].tolist()

    def episodes_at(self, positions: Sequence[int]) -> list[Episode]:
        """These rows of `episode_table`, in full."""
        chosen = self.episode_table[np.array(positions, np.int64)]
        starts, stops = chosen["start"].to_numpy(), chosen["stop"].to_numpy()
        owners = np.repeat(np.arange(len(chosen)), stops - starts)
        rows = np.arange(len(owners)) + (stops - np.cumsum(stops - starts))[owners]
        typical = {text: _commonest(self.rows[text], rows, owners) for text in TEXTS}
        fields = (
            (self.log.run_names[run] for run in self.run_of(starts)),
            *chosen,
            *(self.rows[text].gather(typical[text]) for text in TEXTS),
            self.signals_behind(typical["because"]),
        )
        return list(map(Episode._make, zip(*fields, strict=True)))


def _commonest(texts: pl.Series, rows: Ints, owners: Ints) -> Ints:
    """For each owner, one of its rows that has its commonest text."""
    return (
        pl.DataFrame({"owner": owners, "row": rows, "text": texts.gather(rows)})
        .group_by("owner", "text")
        .agg(pl.len(), pl.col("row").min())
        .sort("owner", "len", "row", descending=[False, True, False])
        .unique("owner", keep="first", maintain_order=True)["row"]
        .to_numpy()
    )
