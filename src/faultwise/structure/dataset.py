"""A table, or a list of runs, as codes of states."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError, listing
from faultwise.logs import LogOptions, Table, encode_states, find_states, read_log, read_table
from faultwise.logs.cells.states import MISSING, state_name
from faultwise.logs.deferred import pl
from faultwise.logs.formats.frames import as_list
from faultwise.logs.names import match_columns
from faultwise.logs.options import DEFAULTS
from faultwise.logs.timing.timeline import find_time
from faultwise.structure.autocorrelation import Autocorrelation, measure
from faultwise.structure.columns import (
    FEW_LEVELS,
    Column,
    binned,
    counts_rows,
    distinct_numbers,
    ready_columns,
    whole_numbers,
)
from faultwise.structure.discrete import MOST_STATES

BINS = 4
_GLANCE = 2000


@dataclass(frozen=True, eq=False)
class Dataset:
    names: tuple[str, ...]
    levels: tuple[Sequence[object], ...]
    edges: tuple[tuple[float, ...], ...]
    """Empty unless the variable was binned."""
    codes: Ints
    """Indexed [variable, row], with -1 for a gap."""
    notes: tuple[str, ...] = ()
    first_rows: Ints | None = None
    """With two slices, the rows that begin a run."""
    later_rows: Ints | None = None
    """With two slices, the rows that come one step after the row above."""
    series: Autocorrelation | None = None
    """With one slice, how alike successive rows are, if they follow in time and are at all."""

    @cached_property
    def sizes(self) -> Ints:
        return np.array([len(levels) for levels in self.levels])

    @cached_property
    def states(self) -> tuple[tuple[str, ...], ...]:
        return tuple(tuple(map(state_name, levels)) for levels in self.levels)

    @property
    def transitions(self) -> Ints:
        """The codes of each later row, followed by those of the row before it."""
        assert self.later_rows is not None
        return np.vstack([self.codes[:, self.later_rows], self.codes[:, self.later_rows - 1]])


def read_dataset(
    tables: Table | Sequence[Table],
    options: LogOptions = DEFAULTS,
    *,
    bins: int = BINS,
    dynamic: bool = False,
) -> Dataset:
    """Words, categories and small whole numbers are states. Other numbers are binned."""
    if bins not in range(2, MOST_STATES + 1) or isinstance(bins, float):
        raise FaultwiseError(f"bins must be from 2 to {MOST_STATES}, and whole, not {bins!r}")
    if any(isinstance(table, np.ndarray) for table in as_list(tables)):
        runs = list(map(as_frame, as_list(tables)))
        tables = runs if len(runs) > 1 else runs[0]
    if not dynamic and options is DEFAULTS and (ready := ready_columns(tables)):
        return _gather(ready, [])
    sources = as_list(tables)
    if dynamic or options.time or options.run or options.label or options.events is not None:
        return _from_log(sources, options, bins, dynamic)
    frames = [read_table(source, options) for source in sources]
    for source, frame in zip(sources, frames, strict=True):
        if frame.is_empty() and isinstance(source, str | os.PathLike):
            raise FaultwiseError(f"{source}: there are no rows to learn from; give some readings")
    if any(kind.is_temporal() for frame in frames for kind in frame.dtypes):
        return _from_log(sources, options, bins, dynamic)
    return _from_frame(_stack(frames), options, bins)


def as_frame(table: Table) -> Table:
    """An array's columns are named x0, x1 and so on."""
    if not isinstance(table, np.ndarray):
        return table
    if table.ndim != 2:
        raise FaultwiseError(f"an array of shape {table.shape} is no table; give rows x variables")
    columns = table.T.tolist() if table.dtype == object else table.T
    return pl.DataFrame({f"x{index}": own for index, own in enumerate(columns)}, strict=False)


def _stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    if not frames:
        raise FaultwiseError("the list of tables is empty; give at least one")
    for index, frame in enumerate(frames[1:], 1):
        same = match_columns(frames[0].columns, frame.columns)
        frames[index] = frame.rename({column: name for name, column in same.items()})
    return pl.concat(frames, how="diagonal_relaxed")


def _from_frame(frame: pl.DataFrame, options: LogOptions, bins: int) -> Dataset:
    """Rows without a clock: each column is a variable, whatever its name."""
    numbers = {
        series.name: series.cast(pl.Float64).to_numpy()
        for series in frame
        if series.dtype.is_numeric()
    }
    chosen = match_columns(options.numeric, frame.columns).values()
    counters = [
        name for name, values in numbers.items() if name not in chosen and counts_rows(values)
    ]
    made = _from_numbers({n: v for n, v in numbers.items() if n not in counters}, options, bins)
    for series in frame.drop(list(numbers)):
        states = find_states(series)
        made[series.name] = Column(series.name, states, encode_states(series, states))
    notes = [f"Left out, a row counter: {listing(counters)}"] if counters else []
    dataset = _gather([made[name] for name in frame.columns if name in made], notes)
    clock = find_time(frame.select(counters), options, "") if counters else None
    return _in_time(dataset) if clock else dataset


def _from_log(sources: list[Table], options: LogOptions, bins: int, dynamic: bool) -> Dataset:
    log = read_log(sources, options)
    signals = dict(zip(log.layout.signals, log.values.T, strict=True))
    made = _from_numbers({s.name: v for s, v in signals.items() if not s.states}, options, bins)
    columns = [
        Column(signal.name, signal.states, np.nan_to_num(values, nan=MISSING).astype(np.int32))
        if signal.states
        else made[signal.name]
        for signal, values in signals.items()
    ]
    if log.labels is not None:
        columns.append(Column(log.layout.label or "fault", log.label_names, log.labels))
    keys = [
        f"{key} as the {role}" for role in ("time", "run") if (key := getattr(log.layout, role))
    ]
    notes = [f"Took {' and '.join(keys)}"] if keys else []
    notes += [f"Left out, {entry.reason}: {entry.column}" for entry in log.left_out]
    dataset = _gather(columns, [*notes, *log.warnings, *log.notes])
    if not dynamic:
        return _in_time(dataset) if log.layout.time else dataset
    follows = log.elapsed == 1
    follows[log.starts[:-1]] = False
    if not follows.any():
        raise FaultwiseError("no row comes one step after another; two slices need longer runs")
    return replace(dataset, first_rows=log.starts[:-1], later_rows=np.flatnonzero(follows))


def _in_time(dataset: Dataset) -> Dataset:
    series = measure(dataset.codes)
    slow = [name for name, own in zip(dataset.names, series.lags, strict=True) if own.any()]
    if not slow:
        return dataset
    note = f"Alike from row to row, so their arcs need more evidence: {listing(slow, 20)}"
    return replace(dataset, series=series, notes=(*dataset.notes, note))


def _from_numbers(numbers: dict[str, Floats], options: LogOptions, bins: int) -> dict[str, Column]:
    chosen = set(match_columns(options.numeric, list(numbers)).values())
    measured = any(
        whole_numbers(name, values) is None and np.isfinite(values).any()
        for name, values in numbers.items()
    )
    columns = {}
    for name, values in numbers.items():
        known = values[np.isfinite(values)]
        most = max(FEW_LEVELS * (known == known.round()).all(), bins) if measured else MOST_STATES
        most = 1 if name in chosen else most
        # The first rows give most measurements away, which spares sorting all of them twice.
        few = all(len(np.unique(part)) <= most for part in (known[:_GLANCE], known))
        columns[name] = distinct_numbers(name, values) if few else binned(name, values, bins)
    return columns


def _gather(columns: list[Column], notes: list[str]) -> Dataset:
    sizes = [len(column.states) for column in columns]
    for column, size in zip(columns, sizes, strict=True):
        if size > MOST_STATES:
            raise FaultwiseError(
                f"column {column.name!r} has {size:,} states, past the limit of {MOST_STATES}; "
                "leave it out with --ignore, or merge its states"
            )
    for what, names in (
        ("Left out, empty", [c.name for c, size in zip(columns, sizes, strict=True) if not size]),
        ("Constant", [c.name for c, size in zip(columns, sizes, strict=True) if size == 1]),
        ("Binned", [column.name for column in columns if column.edges]),
    ):
        notes += [f"{what}: {listing(names, 20)}"] if names else []
    kept = [column for column, size in zip(columns, sizes, strict=True) if size]
    if not kept or not len(kept[0].codes):
        raise FaultwiseError("the table has no values to learn from; give rows of readings")
    codes = np.array([column.codes for column in kept], np.int16)
    if codes.min() < 0:
        blanks = zip(kept, np.count_nonzero(codes < 0, axis=1), strict=True)
        counted = (f"{column.name} ({count:,})" for column, count in blanks if count)
        notes.append(f"Blank or unreadable cells: {listing(counted)}")
    return Dataset(
        names=tuple(column.name for column in kept),
        levels=tuple(column.states for column in kept),
        edges=tuple(column.edges for column in kept),
        codes=codes,
        notes=tuple(notes),
    )
