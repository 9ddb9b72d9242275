"""From tables to a `Log`: once to learn a layout, and afterwards by that layout."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError, listing
from faultwise.logs.cells.states import state_name
from faultwise.logs.cells.units import match_convertible
from faultwise.logs.columns.labels import LabelColumn, read_labels, read_periods
from faultwise.logs.columns.repeats import without_repeats
from faultwise.logs.columns.rows import SortedRows, arrange, joined
from faultwise.logs.columns.signals import choose_signal, read_signal
from faultwise.logs.deferred import pl
from faultwise.logs.exports.joining import side_by_side
from faultwise.logs.formats.frames import Table, as_list
from faultwise.logs.formats.sheet import EmptyFileError, Sheet, without_empty_rows
from faultwise.logs.formats.tables import open_sheet
from faultwise.logs.layout import Layout
from faultwise.logs.limits import check_shape
from faultwise.logs.log import LeftOut, Log
from faultwise.logs.names import match_columns, require_column
from faultwise.logs.options import DEFAULTS, LogOptions
from faultwise.logs.timing.timeline import count_periods, find_period, steps_within, with_one_time


@dataclass(frozen=True)
class _GroundTruth:
    """What is known of each sorted row besides its readings."""

    labels: LabelColumn | None
    excluded: Bools | None
    notes: tuple[str, ...]


def read_log(
    sources: Table | Sequence[Table | Sequence[Table]],
    options: LogOptions = DEFAULTS,
    keep_constant: bool = False,
    wanted: Sequence[str] = (),
) -> Log:
    """Read logs to learn from, and decide what each column is.

    Excluded rows are dropped, and so are rows that were given twice. In a list of lists, each
    holds one asset's tables, and only those may be joined side by side. Any `wanted` column is
    read as a signal, even if it is also ignored.
    """
    sheets, columns = _open(sources, options, None)
    place = _place(sheets)
    ignored, numeric, categorical = (
        {require_column(name, columns, option, place) for name in getattr(options, option)}
        for option in ("ignore", "numeric", "categorical")
    )
    label = require_column(options.label, columns, "label", place) if options.label else None
    rows = arrange(sheets, options, None)
    truth = _read_truth(sheets, rows, label, options, None)
    period = None if rows.waits is None else find_period(rows.waits)
    labels = truth.labels.codes if truth.labels else None
    if truth.excluded is not None:
        labels = None if labels is None else labels[~truth.excluded]
        rows, skips = _without(rows, truth.excluded, place)
    kept = set(match_columns(wanted, columns).values())
    choices = [
        LeftOut(name, "ignored")
        if name in ignored - kept
        else choose_signal(sheets, name, rows, numeric, categorical, keep_constant, name in kept)
        for name in columns
        if name != label and name not in rows.used
    ]
    left_out = tuple(choice for choice in choices if isinstance(choice, LeftOut))
    taken = [choice for choice in choices if not isinstance(choice, LeftOut)]
    if not taken:
        reasons = listing(f"{entry.column} ({entry.reason})" for entry in left_out) or "no others"
        raise FaultwiseError(
            f"{place}: no column is a sensor: {reasons}; expected a column of numbers or states "
            "that vary from row to row, or one named with --numeric"
        )
    if not any(np.fmin.reduce(values) < np.fmax.reduce(values) for _, (values, _) in taken):
        names = listing(signal.name for signal, _ in taken)
        raise FaultwiseError(
            f"{place}: there is nothing to learn from, as no signal ({names}) has two different "
            "readings; give a log in which some vary"
        )
    layout = Layout(
        signals=tuple(signal for signal, _ in taken),
        time=rows.time_column,
        run=rows.run_column,
        label=label,
        period=period,
        dated=bool(rows.times and rows.times.dated),
        label_names=truth.labels.names
        if truth.labels
        else (state_name(options.normal) or "normal",),
        blank_is_normal=bool(truth.labels and truth.labels.blank_is_normal),
        day_first=rows.times.day_first if rows.times else None,
        decimal=next((sheet.decimal for sheet in sheets if sheet.decimal), None),
    )
    log = _assemble(layout, sheets, rows, [values for _, (values, _) in taken], truth)
    unreadable = tuple(entry for _, (_, entry) in taken if entry)
    log = replace(log, labels=labels, left_out=left_out, unreadable=unreadable)
    if truth.excluded is not None:
        log = replace(log, elapsed=np.maximum(log.elapsed, skips))
    return without_repeats(_without_unused_labels(log))


def read_log_as(
    layout: Layout, sources: Table | Sequence[Table | Sheet], options: LogOptions = DEFAULTS
) -> Log:
    """Read logs as an earlier one was read. Every row is kept; an excluded one has no label."""
    sheets, columns = _open(sources, options, layout)
    for sheet in sheets:
        if not set(layout.names) & set(sheet.frame.columns):
            raise FaultwiseError(
                f"{sheet.name}: has none of the model's signals ({listing(layout.names, 4)}), but "
                f"{listing(sheet.frame.columns, 4)}; give a log of the same plant"
            )
    label = layout.label if layout.label in columns else None
    if options.label:
        label = require_column(options.label, columns, "label", _place(sheets))
    ignored = [
        require_column(n, [*columns, *layout.names], "ignore", _place(sheets))
        for n in options.ignore
    ]
    sheets = (
        [replace(s, frame=s.frame.drop(ignored, strict=False)) for s in sheets]
        if ignored
        else sheets
    )
    rows = arrange(sheets, options, layout)
    truth = _read_truth(sheets, rows, label, options, layout)
    readings = [read_signal(sheets, signal) for signal in layout.signals]
    unreadable = tuple(entry for _, entry in readings if entry)
    values = [rows.sorted(readings.pop(0)[0]) for _ in layout.signals]
    log = _assemble(layout, sheets, rows, values, truth)
    if truth.excluded is not None and log.labels is not None:
        log.labels[truth.excluded] = -1
    notes = log.notes + _period_notes(log)
    others = [name for name in columns if name not in (*layout.names, *rows.used, label)]
    likely = {name: found for name in log.absent[:20] if (found := _nearest(name, others))}
    return replace(log, excluded=truth.excluded, unreadable=unreadable, notes=notes, likely=likely)


def _nearest(name: str, columns: Sequence[str]) -> str | None:
    """The column that an absent one may have been renamed to."""
    return next(iter(get_close_matches(name, columns, 1)), None)


def _open(
    sources: Table | Sequence[Table | Sheet | Sequence[Table]],
    options: LogOptions,
    known: Layout | None,
) -> tuple[list[Sheet], list[str]]:
    """The tables, with one spelling for each column, and all the columns that they have."""
    given = as_list(sources)
    is_nested = any(isinstance(entry, list | tuple) for entry in given)
    assets = list(map(as_list, given)) if is_nested else [given]
    if not (count := sum(map(len, assets))):
        raise FaultwiseError("no log was given; give at least one table")
    names = (f"table {number}" if count > 1 else "the table" for number in range(1, count + 1))
    opened = (sheet for own in assets for sheet in _open_asset(own, names, options, known))
    spellings = [*known.names, *filter(None, (known.time, known.run, known.label))] if known else []
    sheets: list[Sheet] = []
    columns: dict[str, None] = {}
    for sheet in opened:
        matches = match_convertible(spellings, sheet.frame.columns)
        sheets.append(sheet.renamed(matches))
        frame = sheets[-1].frame
        spellings += [column for column in frame.columns if column not in matches]
        columns.update(dict.fromkeys(frame.columns))
        check_shape(_place(sheets), sum(len(sheet.frame) for sheet in sheets), len(columns))
    return sheets, list(columns)


def _open_asset(
    tables: Sequence[Table | Sheet], names: Iterator[str], options: LogOptions, known: Layout | None
) -> list[Sheet]:
    sheets: list[Sheet] = []
    cells, empty, headless = 0, [], None
    for table in tables:
        try:
            sheet = _with_plain_cells(open_sheet(table, options, next(names), known))
        except EmptyFileError as error:
            headless, sheet = error, Sheet(str(table), pl.DataFrame())
        frame = without_empty_rows(sheet.frame) if sheet.is_file else sheet.frame
        if frame.is_empty() or (len(tables) > 1 and sheet.is_file and _is_remark(frame)):
            empty.append(sheet.name)
            continue
        frame = with_one_time(frame, options, known.names if known else ())
        sheets.append(replace(sheet, frame=frame))
        cells += frame.height * frame.width
        check_shape(_place(sheets), cells // frame.width, frame.width)
    tidy = side_by_side(sheets, options, known)
    if headless and len(tidy) == len(sheets):
        # Among points, one may have logged nothing. Among runs, an export has failed.
        raise headless
    if not empty:
        return tidy
    if not sheets:
        raise FaultwiseError(f"{listing(empty, 1)}: has no rows; give a log with at least one")
    first, *rest = tidy
    return [replace(first, notes=(f"Left out, no rows: {listing(empty, 20)}", *first.notes)), *rest]


def _is_remark(frame: pl.DataFrame) -> bool:
    """Whether all that stands under the header is one cell such as "No data"."""
    cells = [cell for cell in frame.row(0) if cell is not None] if len(frame) == 1 else []
    return len(cells) == 1 < frame.width and not any(map(str.isdigit, str(cells[0])))


def _with_plain_cells(sheet: Sheet) -> Sheet:
    frame = sheet.frame
    coded = (pl.Categorical, pl.Enum)
    if any(isinstance(kind, coded) for kind in frame.dtypes):
        frame = frame.with_columns(c.cast(pl.String) for c in frame if isinstance(c.dtype, coded))
    odd = [
        name
        for name, kind in zip(frame.columns, frame.dtypes, strict=True)
        if kind.is_nested() or isinstance(kind, pl.Object | pl.Binary)
    ]
    if not odd:
        return replace(sheet, frame=frame)
    note = f"Left out, neither numbers nor words: {listing(odd)}"
    return replace(sheet, frame=frame.drop(odd), notes=(*sheet.notes, note))


def _place(sheets: Sequence[Sheet]) -> str:
    return listing((sheet.name for sheet in sheets), 1)


def _read_truth(
    sheets: Sequence[Sheet],
    rows: SortedRows,
    label: str | None,
    options: LogOptions,
    known: Layout | None,
) -> _GroundTruth:
    events, outages = (
        None if table is None else read_periods(table, rows, options, option)
        for option, table in (("events", options.events), ("exclude", options.exclude))
    )
    if events and not known and (events.of_row < 0).all():
        raise FaultwiseError(
            f"{_place(sheets)}: no row lies in any period of --events; check their dates and runs"
        )
    column = joined(sheets, label).gather(rows.order) if label else None
    labels = read_labels(column, events, options.normal, known, _place(sheets))
    notes = [note for periods in (events, outages) if periods for note in periods.notes]
    if outages:
        notes.append(f"Excluded: {np.count_nonzero(outages.of_row >= 0):,} rows")
    return _GroundTruth(labels, outages.of_row >= 0 if outages else None, tuple(notes))


def _without(rows: SortedRows, excluded: Bools, place: str) -> tuple[SortedRows, Ints]:
    """The rows that remain, and how many places each lies after the one before it."""
    kept = np.flatnonzero(~excluded)
    if not len(kept):
        raise FaultwiseError(f"{place}: --exclude leaves no rows; shorten its periods")
    starts = np.searchsorted(kept, rows.starts)
    names = tuple(name for name, size in zip(rows.run_names, np.diff(starts), strict=True) if size)
    starts = np.unique(starts)
    skips = np.diff(kept, prepend=0)
    skips[starts[:-1]] = 1
    times = rows.times and replace(rows.times, seconds=rows.times.seconds[kept], offsets=None)
    return replace(rows, order=rows.order[kept], starts=starts, run_names=names, times=times), skips


def _without_unused_labels(log: Log) -> Log:
    """Forget the faults that no row has, such as those of events outside the log."""
    if log.labels is None:
        return log
    is_used = np.bincount(log.labels + 1, minlength=len(log.label_names) + 1)[1:] > 0
    is_used[0] = True
    names = tuple(name for name, used in zip(log.label_names, is_used, strict=True) if used)
    labels = np.append(np.cumsum(is_used) - 1, -1)[log.labels]
    return replace(
        log, layout=replace(log.layout, label_names=names), labels=labels, label_names=names
    )


def _assemble(
    layout: Layout,
    sheets: Sequence[Sheet],
    rows: SortedRows,
    columns: list[Floats],
    truth: _GroundTruth,
) -> Log:
    values = np.empty((len(rows.order), len(columns)))
    # A block of rows at a time stays in the cache while its columns are written.
    for start in range(0, len(values), 4096):
        block = slice(start, start + 4096)
        np.stack([column[block] for column in columns], axis=1, out=values[block])
    waits = np.zeros(len(values)) if rows.waits is None else rows.waits
    present = set.intersection(*(set(sheet.frame.columns) for sheet in sheets))
    notes = [note for sheet in sheets for note in sheet.notes]
    return Log(
        layout=layout,
        values=values,
        starts=rows.starts,
        run_names=rows.run_names,
        elapsed=count_periods(waits, layout.period),
        times=rows.times.seconds if rows.times else None,
        labels=truth.labels.codes if truth.labels else None,
        label_names=truth.labels.names if truth.labels else layout.label_names,
        order=rows.order,
        input_rows=sum(len(sheet.frame) for sheet in sheets),
        keys=rows.keys,
        absent=tuple(name for name in layout.names if name not in present),
        notes=(*notes[:3], *truth.notes),
    )


def _period_notes(log: Log) -> tuple[str, ...]:
    usual = log.layout.period
    if usual and log.times is None:
        return (f"No times such as {log.layout.time!r}, so rows are taken as evenly spaced",)
    period = None if log.times is None else find_period(steps_within(log.times, log.starts))
    if usual and period and len(log) > 20 and not 0.7 < period / usual < 1.4:
        return (f"Rows are {period / usual:.3g} times as far apart as those the model learnt from",)
    return ()
