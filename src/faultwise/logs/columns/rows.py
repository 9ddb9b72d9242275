"""Several tables as one series of runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError
from faultwise.logs.cells.encoding import distinct_cells
from faultwise.logs.cells.states import state_key, state_name
from faultwise.logs.deferred import pl
from faultwise.logs.formats.sheet import Sheet
from faultwise.logs.layout import Layout
from faultwise.logs.limits import check_names
from faultwise.logs.names import distinct_names, match_columns
from faultwise.logs.options import LogOptions
from faultwise.logs.timing.timeline import (
    agreed_order,
    find_run,
    find_time,
    read_times,
    sort_rows,
    steps_within,
    without_outliers,
)
from faultwise.logs.timing.times import Times, from_epoch


@dataclass(frozen=True)
class SortedRows:
    order: Ints
    """The position in the input of each sorted row."""
    starts: Ints
    run_names: tuple[str, ...]
    run_aliases: tuple[tuple[str, ...], ...]
    """What a table of periods may call each run."""
    times: Times | None
    """In sorted order."""
    time_column: str | None
    run_column: str | None
    keys: pl.DataFrame
    used: frozenset[str]
    """The columns that gave a time or a run."""

    @cached_property
    def waits(self) -> Floats | None:
        """The time since the run's previous row."""
        return steps_within(self.times.seconds, self.starts) if self.times else None

    @cached_property
    def uneven_waits(self) -> Floats | None:
        """`waits`, unless they are all alike, when no column can be seen to follow them."""
        if self.waits is None or not len(waits := self.waits[self.waits > 0]):
            return None
        return self.waits if waits.max() > 1.05 * waits.min() else None

    def sorted(self, values: Floats) -> Floats:
        """From input order to the order of run and time."""
        return (
            values
            if self._is_input_order and len(values) == len(self.order)
            else values[self.order]
        )

    @cached_property
    def _is_input_order(self) -> bool:
        return bool((self.order == np.arange(len(self.order))).all())


def joined(sheets: Sequence[Sheet], name: str) -> pl.Series:
    """One column from all tables, in input order, with gaps where a table lacks it."""
    parts = [
        sheet.columns[name]
        if name in sheet.columns
        else pl.Series(name, dtype=pl.Null).clear(len(sheet.frame))
        for sheet in sheets
    ]
    if len(parts) == 1:
        return parts[0]
    kinds = {part.dtype for part in parts if part.dtype != pl.Null}
    kind = kinds.pop() if len(kinds) == 1 else pl.String()
    return pl.concat([part.cast(kind) for part in parts], rechunk=True)


def arrange(sheets: Sequence[Sheet], options: LogOptions, known: Layout | None) -> SortedRows:
    """Find each table's times and runs, and sort its rows."""
    if known:
        options = replace(options, numeric=known.names)
    time_names = [
        _known_column(sheet, options.time, known.time if known else None)
        or find_time(sheet.frame, options, sheet.name)
        for sheet in sheets
    ]
    run_names = [
        _known_column(sheet, options.run, known.run if known else None)
        or find_run(sheet.frame, time, options, sheet.name)
        for sheet, time in zip(sheets, time_names, strict=True)
    ]
    clocks = read_clocks(sheets, time_names, options.day_first, known)
    orders, lengths, names, aliases, seconds, offset = [], [], [], [], [], 0
    for sheet, run, clock in zip(sheets, run_names, clocks, strict=True):
        values, groups = (
            _groups(sheet.frame[run]) if run else ([""], np.zeros(len(sheet.frame), int))
        )
        check_names(sheet.name, "run", values)
        seconds.append(without_outliers(clock) if clock else np.full(len(groups), np.nan))
        runs = sort_rows(groups, seconds[-1] if clock else None)
        orders.append(runs.order + offset)
        lengths.append(runs.lengths)
        offset += len(sheet.frame)
        path = Path(sheet.name)
        for value in (values[group] for group in runs.groups):
            names.append(value if value and len(sheets) == 1 else f"{path.name} {value}")
            aliases.append((value, path.name, path.stem, sheet.name))
    order = np.concatenate(orders)
    time_column, run_column = (next(filter(None, found), None) for found in (time_names, run_names))
    times = _concatenate(clocks, [len(sheet.frame) for sheet in sheets])
    keys = [joined(sheets, run_column)] if run_column else []
    if time_column and times:
        is_plain = not times.dated and set(time_names) == {time_column}
        keys.append(joined(sheets, time_column) if is_plain else times.as_series(time_column))
        offsets = None if times.offsets is None else times.offsets[order]
        times = replace(times, seconds=np.concatenate(seconds)[order], offsets=offsets)
    return SortedRows(
        order=order,
        starts=np.append(0, np.cumsum(np.concatenate(lengths))),
        run_names=tuple(distinct_names(names)),
        run_aliases=tuple(aliases),
        times=times,
        time_column=time_column,
        run_column=run_column,
        keys=pl.DataFrame(keys),
        used=frozenset(filter(None, time_names + run_names)),
    )


def _known_column(sheet: Sheet, option: str | None, name: str | None) -> str | None:
    return match_columns([name], sheet.frame.columns).get(name) if name and option is None else None


def _groups(column: pl.Series) -> tuple[list[str], Ints]:
    """Each row's run. A blank cell continues the run above it, as under merged cells."""
    cells, rows = distinct_cells(column.forward_fill())
    names: dict[str, str] = {}
    for cell in cells:
        names.setdefault(state_key(cell), state_name(cell))
    codes = {key: code for code, key in enumerate(names)}
    return list(names.values()), np.array([codes[state_key(cell)] for cell in cells])[rows]


def read_clocks(
    sheets: Sequence[Sheet],
    names: Sequence[str | None],
    day_first: bool | None,
    known: Layout | None,
) -> list[Times | None]:
    def read(usual: bool | None) -> list[Times | None]:
        return [
            read_times(sheet.frame, name, sheet.name, day_first, usual, sheet.decimal)
            if name
            else None
            for sheet, name in zip(sheets, names, strict=True)
        ]

    try:
        clocks = read(known.day_first if known else None)
    except FaultwiseError:
        frames, places = [sheet.frame for sheet in sheets], [sheet.name for sheet in sheets]
        clocks = read(agreed_order(frames, names, places))
    for sheet, name, clock in zip(sheets, names, clocks, strict=True):
        if clock and np.isnan(clock.seconds).all() and sheet.frame[str(name)].count():
            raise FaultwiseError(
                f"{sheet.name}: column {name!r} holds no times; name the right one with --time"
            )
    if known and known.dated:
        return [
            Times(from_epoch(clock.seconds))
            if clock and not clock.dated and np.nanmax(clock.seconds, initial=0) > 9e8
            else clock
            for clock in clocks
        ]
    return clocks


def _concatenate(clocks: list[Times | None], heights: list[int]) -> Times | None:
    present = [clock for clock in clocks if clock]
    if not present:
        return None
    filled = [c or Times(np.full(rows, np.nan)) for c, rows in zip(clocks, heights, strict=True)]
    seconds = np.concatenate([clock.seconds for clock in filled])
    offsets = None
    if any(clock.offsets is not None for clock in present):
        offsets = np.nan_to_num(np.concatenate([clock.wall for clock in filled]) - seconds)
    day_first = next((clock.day_first for clock in present if clock.day_first is not None), None)
    return Times(seconds, present[0].dated, offsets, day_first)
