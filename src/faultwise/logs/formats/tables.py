"""Opening a table, whatever holds it."""

from __future__ import annotations

import gzip
import mmap
import os
import zlib
from collections.abc import Callable, Collection
from dataclasses import replace
from io import BufferedIOBase, BytesIO
from pathlib import Path

from faultwise.errors import FaultwiseError, listing
from faultwise.logs.cells.numbers import (
    find_decimal,
    is_numeric,
    may_hold_numbers,
    parse_numbers,
    texts_with_digits,
    written_unit,
)
from faultwise.logs.cells.quality import good_readings
from faultwise.logs.cells.units import conversion
from faultwise.logs.deferred import pl
from faultwise.logs.exports.historian import widened
from faultwise.logs.formats.delimited import Content, read_delimited
from faultwise.logs.formats.frames import Table, check_frame, from_pandas, is_pandas
from faultwise.logs.formats.sheet import Sheet, without_empty_rows
from faultwise.logs.layout import Layout
from faultwise.logs.limits import MOST_BYTES, check_names, check_shape, most_unpacked
from faultwise.logs.names import distinct_names, match_columns, require_column, split_unit
from faultwise.logs.options import DEFAULTS, LogOptions
from faultwise.logs.timing.times import holds_dates, parse_iso, parse_times


def read_table(source: Table | Sheet, options: LogOptions = DEFAULTS) -> pl.DataFrame:
    """A tidy table, in which numbers and dates are typed and words stay as they are spelled.

    A gap is null or, among floats, NaN. Columns in `options.ignore` are dropped.
    """
    sheet = open_sheet(source, options)
    frame = sheet.frame

    def named(option: str) -> list[str]:
        names = getattr(options, option)
        return [require_column(name, frame.columns, option, sheet.name) for name in names]

    as_text, as_numbers, ignored = named("categorical"), named("numeric"), named("ignore")
    typed = [frame[name].cast(pl.String) for name in as_text]
    typed += [
        parse_numbers(frame[name], sheet.decimal, unit_of(frame[name], sheet))
        for name in as_numbers
    ]
    free = (c for c in sheet.untyped if c.name not in (*as_text, *as_numbers, *ignored))
    typed += [column for c in free if (column := _typed(c, sheet, options)) is not None]
    frame = frame.with_columns(typed) if typed else frame
    frame = frame.drop(ignored) if ignored else frame
    # Without a clock, a row of empty cells may be a step at which nothing was observed.
    if sheet.is_file and any(column.dtype == pl.Datetime for column in typed):
        return without_empty_rows(frame)
    return frame


def _typed(column: pl.Series, sheet: Sheet, options: LogOptions) -> pl.Series | None:
    if (times := parse_iso(column)) is not None:
        return times
    if holds_dates(column):
        return parse_times(column, sheet.name, options.day_first).as_local(column.name)
    if not may_hold_numbers(column):
        return None
    numbers = parse_numbers(column, sheet.decimal, unit_of(column, sheet))
    if not is_numeric(column, numbers):
        return None
    numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    if column.filter(numbers.is_not_null()).str.contains(r"^\s*[-+]?[0-9]{1,18}\s*$").all():
        return column.str.strip_chars().cast(pl.Int64, strict=False)
    return numbers


def unit_of(column: pl.Series, sheet: Sheet) -> str | None:
    """The unit in which `read_table` gives a column: its heading's, unless its cells differ."""
    stated = sheet.units.get(column.name) or split_unit(column.name)[1]
    written = written_unit(column, sheet.decimal) if column.dtype == pl.String else None
    return stated if conversion(written, stated) else written


def open_sheet(
    source: Table | Sheet,
    options: LogOptions,
    name: str = "the table",
    known: Layout | None = None,
    signals: Collection[str] = (),
) -> Sheet:
    """The named columns of a file or frame, in wide form, and their decimal mark.

    What the table leaves open is taken to be as in the `known` layout. A sheet is already open.
    `signals` are the columns that a network without a layout expects.
    """
    if isinstance(source, Sheet):
        return source
    usual_decimal = known.decimal if known else None
    sheet = open_as_found(source, options, name, usual_decimal)
    sheet = widened(
        sheet, options, known.period if known else None, known.names if known else signals
    )
    check_names(sheet.name, "column name", sheet.frame.columns)
    sheet = _without_bad_readings(sheet, options)
    sheet = replace(sheet, untyped=texts_with_digits(sheet.frame))
    return replace(sheet, decimal=options.decimal or _decimal(sheet, options, usual_decimal))


def open_as_found(
    source: Table, options: LogOptions, name: str, usual_decimal: str | None = None
) -> Sheet:
    """The named columns, before they are taken for a log."""
    if isinstance(source, str | os.PathLike):
        sheet = _open_file(Path(source).expanduser(), options, options.decimal or usual_decimal)
        sheet = replace(sheet, is_file=True)
    elif is_pandas(source):
        sheet = Sheet(name, from_pandas(source))
    else:
        frame = source.collect() if isinstance(source, pl.LazyFrame) else source
        check_frame(frame)
        sheet = Sheet(name, frame)
    check_shape(sheet.name, *sheet.frame.shape)
    if "^" in "".join(names := sheet.frame.columns):
        sheet = replace(sheet, frame=pl.DataFrame(sheet.frame.get_columns(), distinct_names(names)))
    return sheet


def _without_bad_readings(sheet: Sheet, options: LogOptions) -> Sheet:
    """Apply each column such as `Flow Quality` to its `Flow`, and drop it."""
    columns = sheet.frame.columns
    qualities = [name for name in columns if name.lower().endswith("quality")]
    if not qualities:
        return sheet
    claimed = match_columns(options.named_columns, columns).values()
    stems = {name[: -len("quality")].rstrip(" ._-/:"): name for name in qualities}
    checked = {}
    for stem, signal in match_columns(list(stems), columns).items():
        if (name := stems[stem]) not in claimed:
            checked[name] = good_readings(sheet.columns[signal], sheet.columns[name])
    applied = {name: values for name, values in checked.items() if values is not None}
    if not applied:
        return sheet
    kept = sheet.columns | {values.name: values for values in applied.values()}
    frame = pl.DataFrame([column for name, column in kept.items() if name not in applied])
    note = f"{sheet.name}: bad readings are gaps, by {listing(applied, 3)}"
    return replace(sheet, frame=frame, notes=(*sheet.notes, note))


def _decimal(sheet: Sheet, options: LogOptions, usual: str | None) -> str | None:
    words = [*options.ignore, *options.categorical, *filter(None, (options.label, options.run))]
    skipped = match_columns(words, sheet.frame.columns).values()
    texts = (column for column in sheet.untyped if column.name not in skipped)
    return find_decimal(list(filter(may_hold_numbers, texts)), usual, sheet.name)


def _open_file(path: Path, options: LogOptions, decimal: str | None) -> Sheet:
    if path.is_dir():
        raise FaultwiseError(f"{path}: this is a folder; name its files, as in {path / '*.csv'}")
    try:
        content = _content(path)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FaultwiseError(f"{path}: this gzip file is damaged; export it again") from error
    except OSError as error:
        cause = error.strerror or error
        raise FaultwiseError(f"{path}: cannot be read: {cause}; check the file's name") from error
    if content[:4] == b"PAR1" or content[-5:] == b"\0PAR1":
        from faultwise.logs.formats.parquet import read_parquet

        return Sheet(str(path), read_parquet(content[:], str(path)))
    if content[:4] == b"PK\x03\x04":
        from faultwise.logs.formats.workbook import read_workbook

        return read_workbook(content[:], str(path), options.sheet)
    if content[:4] == b"\xd0\xcf\x11\xe0":
        raise FaultwiseError(f"{path}: this workbook is old or locked; save it as xlsx or CSV")
    return read_delimited(content, path, options.encoding, decimal)


def _content(path: Path) -> Content:
    if path.is_char_device() and not str(path).endswith("stdin"):
        raise FaultwiseError(f"{path}: this is a device; name a file")
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        _check_bytes(path, size, MOST_BYTES)
        if file.peek(2)[:2] == b"\x1f\x8b":
            packed = BytesIO(_read_all(file, path, lambda: MOST_BYTES))
            # The limit grows with the bytes taken so far, so a bomb is refused at its start.
            unpacking = gzip.GzipFile(fileobj=packed)
            return _read_all(unpacking, path, lambda: most_unpacked(packed.tell()))
        if size:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return _read_all(file, path, lambda: MOST_BYTES)


def _read_all(stream: BufferedIOBase, path: Path, limit: Callable[[], int]) -> bytes:
    content = BytesIO()
    while content.write(stream.read(2**20)):
        _check_bytes(path, content.tell(), limit())
    return content.getvalue()


def _check_bytes(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise FaultwiseError(
            f"{path}: its content is over the limit of {limit:,} bytes; split it into shorter runs"
        )
