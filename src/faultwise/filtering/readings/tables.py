"""Logs as the states of a network's nodes, in the order of run and time."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError, listing
from faultwise.filtering.engines.engine import MOST_STEPS, Readings
from faultwise.filtering.readings.samples import SampleEncoder
from faultwise.logs import Layout, LogOptions, Signal, read_table
from faultwise.logs.cells.numbers import written_units
from faultwise.logs.cells.units import conversion, match_convertible
from faultwise.logs.columns.rows import arrange
from faultwise.logs.columns.signals import read_signal
from faultwise.logs.deferred import pl
from faultwise.logs.formats.frames import as_list, is_pandas
from faultwise.logs.formats.sheet import Sheet
from faultwise.logs.formats.tables import open_sheet
from faultwise.logs.names import split_unit
from faultwise.logs.options import DEFAULTS
from faultwise.logs.timing.timeline import count_periods, find_period
from faultwise.network import MISSING, NetworkWarning
from faultwise.network.evidence import EncodedTable


@dataclass(frozen=True)
class EncodedLog:
    readings: Readings
    flagged: Bools
    """The rows, in input order, with a value that is no state."""
    order: Ints | None
    """Each row's position in the input, where that is not its own."""
    keys: Any
    """The run and time columns in input order, as a polars frame, where there are any."""

    def in_input_order(self, results: NDArray[Any]) -> NDArray[Any]:
        """Results with a column for each row."""
        return results if self.order is None else results[..., np.argsort(self.order)]


def encode_logs(
    samples: SampleEncoder, logs: Any, options: LogOptions, *, needs_columns: bool = False
) -> EncodedLog:
    """Each table is a run, or several if it has a run column. A gap in time is several steps.

    With `needs_columns`, a node's `column` that no table has is an error, and not a warning.
    """
    tables, encoder = as_list(logs), samples.encoder
    if not tables:
        raise FaultwiseError("no log was given; give at least one table")
    formulas = samples.formulas
    is_plain = options == DEFAULTS and all(_holds_only_readings(samples, t) for t in tables)
    is_plain &= not formulas
    sheets = [] if is_plain else tidy_sheets(samples, tables, options)
    frames = [sheet.frame for sheet in sheets] or tables
    places = [sheet.name for sheet in sheets] or ["the table"] * len(tables)
    encoded = [encoder.encode_table(frame) for frame in frames]
    for place, table in zip(places, encoded, strict=True):
        if not (table.positions or any(map(samples.is_read, table.unused))):
            known = listing(samples.sources)
            raise FaultwiseError(f"{place}: no column feeds a node; name them as in {known}")
    if needs_columns:
        _check_columns(samples, encoded, frames, places[0])
    for place, table, frame in zip(places, encoded, frames, strict=True):
        samples.note_unused(table.unused, alone=False)
        if unfed := _unfed_sensors(samples, table.positions, frame.columns):
            message = f"{place}: no column feeds {listing(unfed)}; taken as never read"
            warnings.warn(message, NetworkWarning, stacklevel=3)
        for message in table.unknown:
            warnings.warn(f"{place}: taken as missing: {message}", NetworkWarning, stacklevel=3)

    encoded = list(map(encoder.with_defaults, encoded))
    derived = formulas.positions if formulas else []
    positions = np.unique([*derived, *(at for table in encoded for at in table.positions)])
    starts = np.cumsum([0, *map(len, frames)])
    codes = np.full((len(positions), starts[-1]), MISSING, np.int16)
    for start, table in zip(starts, encoded, strict=False):
        codes[positions.searchsorted(table.positions), start : start + len(table.flagged)] = (
            table.codes
        )
    elapsed, order, keys = np.ones(starts[-1], np.int64), None, None
    if sheets := [sheet for sheet in sheets if len(sheet.frame)]:
        order, starts, elapsed, keys = _time_line(samples, sheets, options)
        codes = np.ascontiguousarray(codes[:, order])
    elapsed[starts[starts < len(elapsed)]] = 0
    flagged = np.concatenate([table.flagged for table in encoded])
    if formulas and sheets:
        values = np.column_stack([_numbers(sheets, signal) for signal in formulas.layout.signals])
        codes[positions.searchsorted(derived)] = formulas.codes(values[order], elapsed)
    return EncodedLog(
        Readings(samples.plant.starts, positions, codes, elapsed), flagged, order, keys
    )


def _numbers(sheets: Sequence[Sheet], signal: Signal) -> Floats:
    values, unreadable = read_signal(sheets, signal)
    if unreadable:
        cells = f"{unreadable.cells:,} of column {signal.name!r}"
        message = f"cells taken as missing: {cells}, such as {unreadable.examples[0]!r}"
        warnings.warn(message, NetworkWarning, stacklevel=4)
    return values


def _unfed_sensors(
    samples: SampleEncoder, fed: Collection[int], columns: Collection[str]
) -> list[str]:
    """Only the nodes with a column or thresholds are expected in a log. Others may be tests."""
    nodes = map(samples.plant.nodes.__getitem__, samples.plant.index.others(fed))
    sensors = (n for n in nodes if (n.column or n.edges) and not (n.default or n.formula))
    absent = (name for name in samples.columns if name not in columns)
    return [repr(name) for name in (*(n.column or n.name for n in sensors), *absent)]


def _check_columns(
    samples: SampleEncoder, tables: Sequence[EncodedTable], frames: Sequence[Any], place: str
) -> None:
    """A fault that only an absent column would show could never be found."""
    absent = samples.encoder.unfed_columns({at for t in tables for at in t.positions})
    absent += [n for n in samples.columns if not any(n in f.columns for f in frames)]
    if absent:
        unused = [c for table in tables for c in table.unused if c not in samples.columns]
        near = "".join(f" (did you mean {n!r}?)" for n in get_close_matches(absent[0], unused, 1))
        raise FaultwiseError(
            f"{place}: the model reads {listing(map(repr, absent))}, which the log lacks{near}; "
            "correct the model's `column`, or add the column, blank if it was not measured"
        )


def tidy_sheets(samples: SampleEncoder, tables: Sequence[Any], options: LogOptions) -> list[Sheet]:
    """Each table, read once, with its numbers and times typed. A sheet is taken to be tidy."""
    sheets, sources = [], samples.sources
    for number, table in enumerate(tables, 1):
        name = f"table {number}" if len(tables) > 1 else "the table"
        sheet = open_sheet(table, options, name, _known_layout(samples, sources), sources)
        sheets.append(sheet if sheet is table else _typed(samples, sheet, options))
    return sheets


def _known_layout(samples: SampleEncoder, columns: Sequence[str]) -> Layout | None:
    """How the log that a network was learnt from kept its times, runs and numbers."""
    layout = samples.plant.network.later.layout
    if not (layout and layout.period):
        return None
    return replace(layout, signals=tuple(map(Signal, dict.fromkeys(columns))))


def _typed(samples: SampleEncoder, sheet: Sheet, options: LogOptions) -> Sheet:
    encoder, raw = samples.encoder, samples.columns
    sheet = sheet.renamed(match_convertible(raw, list(sheet.columns))) if raw else sheet
    unfed = encoder.unfed_columns(encoder.sources(sheet.columns))
    unused = [column for column in sheet.columns if not samples.is_read(column)]
    sheet = sheet.renamed(match_convertible(unfed, unused))
    units = {
        column: unit
        for column in sheet.columns
        for at in encoder.positions(column)
        if (unit := split_unit(encoder.readers[at].source)[1])
    }
    # States keep their spelling, even where they look like numbers or dates. Thresholds without a
    # unit could be meant in either W or kW, so cells of both are left for the node to refuse.
    untyped = [
        column
        for column in sheet.untyped
        if not _names_states(samples, column.name)
        and (column.name not in raw or encoder.positions(column.name))
        and (column.name in units or not (encoder.positions(column.name) and _units_vary(column)))
    ]
    frame = read_table(replace(sheet, untyped=untyped, units={**units, **sheet.units}), options)
    for column in untyped:
        if encoder.positions(column.name) and frame[column.name].null_count() > column.null_count():
            _numbers([sheet], Signal(column.name, unit=units.get(column.name)))  # warns of them
    # What a heading, a row or a column of units states is converted to the thresholds' unit.
    factors = {name: conversion(sheet.units.get(name), unit) for name, unit in units.items()}
    for name, factor in factors.items():
        if name in frame.columns and frame[name].dtype.is_numeric() and factor not in (1, None):
            frame = frame.with_columns(frame[name] * factor)
    converted = {name: unit for name, unit in units.items() if name in raw and factors[name]}
    return replace(
        sheet, frame=frame, untyped=(), is_file=False, units={**sheet.units, **converted}
    )


def _units_vary(column: pl.Series) -> bool:
    return sum(map(bool, written_units(column))) > 1


def _names_states(samples: SampleEncoder, column: str) -> bool:
    return any(not samples.plant.nodes[at].edges for at in samples.encoder.positions(column))


def _holds_only_readings(samples: SampleEncoder, table: Any) -> bool:
    """Such a frame has no times, runs or quality codes, and needs no tidying."""
    if is_pandas(table):
        is_frame = table.index.nlevels == 1 and table.index.dtype.kind not in "Mm"
    else:
        is_frame = isinstance(table, pl.DataFrame)
    return is_frame and all(map(samples.encoder.positions, table.columns))


def _time_line(
    samples: SampleEncoder, sheets: list[Sheet], options: LogOptions
) -> tuple[Ints, Ints, Ints, Any]:
    read = [c for sheet in sheets for c in sheet.frame.columns if samples.is_read(c)]
    known = _known_layout(samples, read)
    rows = arrange(sheets, replace(options, numeric=list(dict.fromkeys(read))), known)
    elapsed: Ints = np.ones(len(rows.order), np.int64)
    if rows.waits is not None:
        elapsed = count_periods(rows.waits, known.period if known else find_period(rows.waits))
    if elapsed.max() > MOST_STEPS:
        row, ends = rows.order[elapsed.argmax()], np.cumsum([len(s.frame) for s in sheets])
        sheet = sheets[at := int(ends.searchsorted(row, "right"))]
        raise FaultwiseError(
            f"{sheet.name}: row {row - ends[at] + len(sheet.frame) + 1} follows a gap of "
            f"{elapsed.max():,} steps, past the limit of {MOST_STEPS:,}; start a new run there"
        )
    return rows.order, rows.starts, elapsed, rows.keys
