"""A table, or a list of runs, as codes of states: a column's own values, or bins of them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError, listing
from faultwise.logs import LogOptions, Table, encode_states, find_states, read_log, read_table
from faultwise.logs.cells.encoding import factorized, find_bands
from faultwise.logs.cells.states import MISSING, state_key, state_name, state_order
from faultwise.logs.deferred import pl
from faultwise.logs.formats.frames import as_list, is_pandas
from faultwise.logs.names import match_columns
from faultwise.logs.options import DEFAULTS
from faultwise.logs.timing.timeline import find_time
from faultwise.structure.scores.autocorrelation import Autocorrelation, measure
from faultwise.structure.scores.discrete import MOST_STATES

BINS = 4
_FEW_LEVELS = 12
"""Beside measurements, whole numbers with more levels than this are measurements too."""
_MOST_CODES = 100
_FIRST_ROWS = 2000


class _Column(NamedTuple):
    name: str
    states: Sequence[object]
    """The values themselves. They become names only when a network needs them."""
    codes: Ints
    edges: tuple[float, ...] = ()


def _whole_numbers(name: str, values: Any) -> _Column | None:
    """Small whole numbers as states, with NaN as a gap. None if they are measurements."""
    known = values[~np.isnan(values)] if values.dtype.kind == "f" else values
    if not len(known) or not -MOST_STATES <= known.min() <= known.max() <= MOST_STATES:
        return None
    if values.dtype.kind == "f" and (np.floor(known) < known).any():
        return None
    levels, codes = factorized(values)
    # Numbers that stand for many states start near 0. Whole degrees or per cent are measurements.
    if len(levels) > (_MOST_CODES if 0 <= levels[0] <= 2 else _FEW_LEVELS):
        return None
    states = levels.astype(bool if values.dtype.kind == "b" else int).tolist()
    return _Column(name, states, codes.astype(np.int16))


def _distinct_numbers(name: str, values: Floats) -> _Column:
    """Each number as a state of its own."""
    levels, codes = factorized(values)
    return _Column(name, levels.tolist(), codes)


def _binned(name: str, values: Floats, bins: int) -> _Column:
    """Bins of nearly equal counts. Spikes cannot stretch them, and equal values share a bin."""
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    below, edges, cut = np.cumsum(counts), [], -1
    for left in range(bins, 1, -1):
        if cut + 2 >= len(levels):
            break
        # What one common value does not use of the bins is shared among the rest.
        used = below[cut] if cut >= 0 else 0
        cut += 1 + int(np.abs(below[cut + 1 : -1] - used - (below[-1] - used) / left).argmin())
        edges.append(_round_between(float(levels[cut]), float(levels[cut + 1])))
    texts = [state_name(edge) for edge in edges]
    middle = [f"{low}_to_{high}" for low, high in pairwise(texts)]
    codes = find_bands(values, edges)
    return _Column(name, [f"below_{texts[0]}", *middle, f"from_{texts[-1]}"], codes, tuple(edges))


def _round_between(low: float, high: float) -> float:
    """A number of few digits that parts two neighbouring values."""
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
    return next((edge for edge in rounded if low < edge <= high), high)


def _counts_rows(values: Any) -> bool:
    """Whether the numbers rise in equal steps, as a row counter or a clock does."""
    if len(values) <= _FEW_LEVELS or not values[0] < values[1] < values[2]:
        return False
    return bool(np.allclose(np.diff(values), values[1] - values[0], atol=0))


def _ready_columns(frame: Any) -> list[_Column] | None:
    """The columns of a frame that holds nothing but tidy states. None if it needs parsing."""
    named: Iterable[tuple[object, Any]]
    if is_pandas(frame):
        named, read = zip(frame.columns.tolist(), _arrays(frame), strict=True), _from_pandas
    elif "polars" in sys.modules and isinstance(frame, sys.modules["polars"].DataFrame):
        named, read = ((series.name, series) for series in frame), _from_polars
    else:
        return None
    columns, rows = [], len(frame)
    for name, series in named:
        column = read(str(name), series) if rows else None
        if column is None or (len(column.states) == rows and _counts_rows(column.codes)):
            return None
        columns.append(column)
    return columns if len({column.name for column in columns}) == len(columns) else None


def _arrays(frame: Any) -> Iterable[Any]:
    """Each column's values. Wrapping them in series would add a third to a small search."""
    if hasattr(type(frame), "_iter_column_arrays"):  # pandas does not document it
        return frame._iter_column_arrays()
    return (series.values for _, series in frame.items())


def _from_pandas(name: str, values: Any, /) -> _Column | None:
    kind, pd = values.dtype, sys.modules["pandas"]
    if isinstance(kind, pd.CategoricalDtype):
        return _Column(name, kind.categories, values.codes)
    if isinstance(kind, np.dtype) and kind.kind in "iubf":
        return _whole_numbers(name, values)
    if kind.kind != "O":
        return None
    return _words(name, *factorized(pd.Series(values, dtype=kind, copy=False)))


def _from_polars(name: str, series: Any, /) -> _Column | None:
    pl, kind = sys.modules["polars"], series.dtype
    if kind == pl.Enum:
        return _Column(name, *factorized(series))
    if kind.is_integer() or kind.is_float() or (kind == pl.Boolean and not series.has_nulls()):
        return _whole_numbers(name, series.to_numpy())
    return _words(name, *factorized(series)) if kind in (pl.String, pl.Categorical) else None


def _words(name: str, values: Any, codes: Ints) -> _Column | None:
    """Words as states, unless they may be numbers, dates or spellings of one another."""
    if not 0 < len(values) <= min(MOST_STATES, len(codes) // 2):
        return None
    words = list(values)
    if not all(isinstance(word, str) and word and word == word.strip() for word in words):
        return None
    keys = [state_key(word) for word in words]
    numbers = [word.replace(",", ".").lstrip("+-").replace(".", "").isdecimal() for word in words]
    if len(set(keys)) < len(keys) or (any(numbers) and not all(map(str.isdecimal, words))):
        return None
    order = sorted(range(len(keys)), key=lambda at: state_order(keys[at]))
    ranks = np.array([*np.argsort(order), MISSING], np.int16)
    return _Column(name, [words[at] for at in order], ranks[codes])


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
    if not dynamic and options is DEFAULTS and (ready := _ready_columns(tables)):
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
        name for name, values in numbers.items() if name not in chosen and _counts_rows(values)
    ]
    made = _from_numbers({n: v for n, v in numbers.items() if n not in counters}, options, bins)
    for series in frame.drop(list(numbers)):
        states = find_states(series)
        made[series.name] = _Column(series.name, states, encode_states(series, states))
    notes = [f"Left out, a row counter: {listing(counters)}"] if counters else []
    dataset = _gather([made[name] for name in frame.columns if name in made], notes)
    clock = find_time(frame.select(counters), options, "") if counters else None
    return _with_autocorrelation(dataset) if clock else dataset


def _from_log(sources: list[Table], options: LogOptions, bins: int, dynamic: bool) -> Dataset:
    log = read_log(sources, options)
    signals = dict(zip(log.layout.signals, log.values.T, strict=True))
    made = _from_numbers({s.name: v for s, v in signals.items() if not s.states}, options, bins)
    columns = [
        _Column(signal.name, signal.states, np.nan_to_num(values, nan=MISSING).astype(np.int32))
        if signal.states
        else made[signal.name]
        for signal, values in signals.items()
    ]
    if log.labels is not None:
        columns.append(_Column(log.layout.label or "fault", log.label_names, log.labels))
    keys = [
        f"{key} as the {role}" for role in ("time", "run") if (key := getattr(log.layout, role))
    ]
    notes = [f"Took {' and '.join(keys)}"] if keys else []
    notes += [f"Left out, {entry.reason}: {entry.column}" for entry in log.left_out]
    dataset = _gather(columns, [*notes, *log.warnings, *log.notes])
    if not dynamic:
        return _with_autocorrelation(dataset) if log.layout.time else dataset
    follows = log.elapsed == 1
    follows[log.starts[:-1]] = False
    if not follows.any():
        raise FaultwiseError("no row comes one step after another; two slices need longer runs")
    return replace(dataset, first_rows=log.starts[:-1], later_rows=np.flatnonzero(follows))


def _with_autocorrelation(dataset: Dataset) -> Dataset:
    series = measure(dataset.codes)
    slow = [name for name, own in zip(dataset.names, series.lags, strict=True) if own.any()]
    if not slow:
        return dataset
    note = f"Alike from row to row, so their arcs need more evidence: {listing(slow, 20)}"
    return replace(dataset, series=series, notes=(*dataset.notes, note))


def _from_numbers(numbers: dict[str, Floats], options: LogOptions, bins: int) -> dict[str, _Column]:
    chosen = set(match_columns(options.numeric, list(numbers)).values())
    measured = any(
        _whole_numbers(name, values) is None and np.isfinite(values).any()
        for name, values in numbers.items()
    )
    columns = {}
    for name, values in numbers.items():
        known = values[np.isfinite(values)]
        most = max(_FEW_LEVELS * (known == known.round()).all(), bins) if measured else MOST_STATES
        most = 1 if name in chosen else most
        # Most measurements show many levels in the first rows, which spares a sort of all.
        few = all(len(np.unique(part)) <= most for part in (known[:_FIRST_ROWS], known))
        columns[name] = _distinct_numbers(name, values) if few else _binned(name, values, bins)
    return columns


def _gather(columns: list[_Column], notes: list[str]) -> Dataset:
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
