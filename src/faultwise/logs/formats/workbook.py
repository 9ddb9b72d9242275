"""Excel workbooks."""

from __future__ import annotations

import io
import math
import re
import zipfile
import zlib
from dataclasses import replace

from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.logs.deferred import pl
from faultwise.logs.formats.sheet import HEAD_ROWS, Sheet, find_header, under_header
from faultwise.logs.limits import (
    MOST_BYTES,
    MOST_SHEET_CELLS,
    MOST_UNPACKED_BYTES,
    check_shape,
    most_unpacked,
)
from faultwise.logs.names import match_columns

_DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_MOST_CELLS_ANYWAY = 2_000_000
_MOST_NOTE_ROWS = 20
# The library spells a duration as the date that long after the workbook's epoch, 1900 or 1904.
_NEAR_EPOCH = r"^(189[0-9]|19[0-4][0-9])-[0-9]{2}-[0-9]{2} [0-9]{2}:"
_ADDRESS = rb"""r(?<!\wr)\s*=\s*["']"""
_NOT_EMPTY = rb"""(?!"(?: s="[0-9]+")?/>)"""


def read_workbook(content: bytes, place: str, wanted: str | None) -> Sheet:
    import fastexcel

    try:
        copy, most_cells = _checked_copy(content, place)
        book = fastexcel.read_excel(copy)
        sheets = {}
        for name in _candidates(book.sheet_names, wanted, place):
            sheet = sheets[name] = book.load_sheet(name, header_row=None, dtypes="string")
            # Any number of sheets may point to one part of the archive.
            check_shape(place, sheet.height, sheet.width, most_cells)
            most_cells -= sheet.height * sheet.width
        shown = {n: s for n, s in sheets.items() if s.visible == "visible"} or sheets
        name = _main_sheet({n: (s.height, s.width) for n, s in shown.items()}, place)
        texts = pl.DataFrame(sheets[name])
        numbers = pl.DataFrame(book.load_sheet(name, header_row=None, dtypes="float"))
        flags = pl.DataFrame(book.load_sheet(name, header_row=None, dtypes="boolean"))
        if any(column.str.contains(_NEAR_EPOCH).any() for column in texts):
            spans = pl.DataFrame(book.load_sheet(name, header_row=None, dtypes="duration"))
            texts = pl.DataFrame(list(map(_with_durations, texts, spans)))
    except FaultwiseError:
        raise
    except (fastexcel.FastExcelError, *_DAMAGED_ARCHIVE) as error:
        raise FaultwiseError(
            f"{place}: this is not a readable xlsx workbook; save it again as xlsx or CSV"
        ) from error
    cells = texts
    if height := len(texts):
        # Concatenated, all the columns take one set of polars queries.
        exact = _exact_text(*(pl.concat(kind.get_columns()) for kind in (texts, numbers, flags)))
        cells = pl.DataFrame({str(c): exact.slice(c * height, height) for c in range(texts.width)})
    header = find_header(cells.head(HEAD_ROWS).fill_null("").rows(), place)
    table = under_header(header, cells.slice(header.first_data_row), place)
    notes = (f"{place}: read the sheet {name!r}",) if len(sheets) > 1 else ()
    return replace(table, notes=table.notes + notes)


def _candidates(names: list[str], wanted: str | None, place: str) -> list[str]:
    if wanted is None:
        return names
    if found := match_columns([wanted], names):
        return [found[wanted]]
    raise FaultwiseError(f"{place}: no sheet {wanted!r}; {suggestion(wanted, names)}")


def _main_sheet(shapes: dict[str, tuple[int, int]], place: str) -> str:
    """The one sheet that is much larger than any notes beside it.

    A shorter sheet with as many columns may be the rest of the log, such as this month so far.
    """
    height, width = max(shapes.values(), key=math.prod, default=(0, 0))
    large = [
        name
        for name, (rows, columns) in shapes.items()
        if 3 * rows * columns >= height * width or (columns == width and rows > _MOST_NOTE_ROWS)
    ]
    if len(large) != 1:
        raise FaultwiseError(f"{place}: choose one of the sheets {listing(large)} with --sheet")
    return large[0]


def _exact_text(texts: pl.Series, numbers: pl.Series, flags: pl.Series) -> pl.Series:
    """Cells as text that reads back as what the workbook holds.

    The library rounds a number that it gives as text. It gives a flag for every true number and
    for no text, so 1.234 can be marked as a fraction.
    """
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    exact = numbers.cast(pl.String).zip_with(rounded, texts)
    marked = exact.str.replace(r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$", "${1}0")
    return marked.zip_with(flags.is_not_null(), exact)


def _with_durations(texts: pl.Series, spans: pl.Series) -> pl.Series:
    """Times of day and durations as h:mm:ss, with as many hours as they have."""
    is_duration = texts.str.contains(_NEAR_EPOCH).fill_null(False) & spans.is_not_null()
    if not is_duration.any():
        return texts
    length = spans.dt.total_milliseconds()
    hours = (length.abs() // 3_600_000).cast(pl.String).str.zfill(2)
    rest = (length.abs() % 3_600_000).cast(pl.Datetime("ms")).dt.to_string(":%M:%S%.f")
    spelt = ("-" + hours).zip_with(length < 0, hours) + rest
    return spelt.zip_with(is_duration, texts).rename(texts.name)


def _checked_copy(content: bytes, place: str) -> tuple[bytes, int]:
    """The archive's XML, stored plainly, so that the library reads only what was checked here.

    Also gives the most cells that its sheets may span.
    """
    copy = io.BytesIO()
    longest_text = shared_cells = 0
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(copy, "w") as plain:
        parts = {
            p.filename: p for p in archive.infolist() if p.filename.endswith((".xml", ".rels"))
        }
        limit = min(MOST_UNPACKED_BYTES, most_unpacked(len(content)))
        if (size := sum(part.file_size for part in parts.values())) > limit:
            raise FaultwiseError(
                f"{place}: unpacks to over the limit of {limit:,} bytes; save it as CSV or Parquet"
            )
        if "xl/workbook.xml" not in parts or any(
            part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            for part in parts.values()
        ):
            raise zipfile.BadZipFile
        # A filled cell takes some twenty bytes, so more cells than bytes are nearly all blank.
        most_cells = min(MOST_SHEET_CELLS, max(_MOST_CELLS_ANYWAY, size))
        for name, part in parts.items():
            with archive.open(part) as member:
                xml = member.read(part.file_size)
            if b"<!DOCTYPE" in xml:
                raise FaultwiseError(f"{place}: {name} declares XML entities; save it as CSV")
            if name.lower().endswith("sharedstrings.xml"):
                # The library reserves room for as many texts as the file claims.
                xml = xml.replace(b"uniqueCount", b"claimed", 1)
                longest_text = max(map(len, re.split(rb"</(?:\w+:)?si>", xml)[1:]), default=0)
            elif b"sheetData" in xml:
                rows, columns = _extent(xml)
                if rows * columns > most_cells:
                    raise FaultwiseError(
                        f"{place}: a sheet reaches row {rows:,} and column {columns:,}, over the "
                        f"limit of {most_cells:,} cells; delete stray cells, or save it as CSV"
                    )
                shared_cells += xml.count(b'"s"') + xml.count(b"'s'")
            plain.writestr(name, xml)
    if longest_text * shared_cells > MOST_BYTES // 4:
        raise FaultwiseError(f"{place}: repeats very long texts in many cells; remove them")
    return copy.getvalue(), most_cells


def _extent(xml: bytes) -> tuple[int, int]:
    """The library fills the whole rectangle out to the furthest cell that holds anything."""
    height = width = 0
    if re.search(rb"""<(?:c[\s>](?!r=")|\w+:c[\s>])""", xml):
        # A cell without an address follows the one before it, even an empty one.
        rows = re.split(rb"<(?:\w+:)?row\b", xml)
        height, width = len(rows), max(len(re.findall(rb"[<:]c[\s/>]", row)) for row in rows)
        letter, counted = rb"[A-Za-z]*", b""
    else:
        letter, counted = rb"[A-Za-z]+", _NOT_EMPTY
    names = set(re.findall(_ADDRESS + rb"([A-Za-z]{1,7})[0-9]++" + counted, xml))
    numbers = set(re.findall(_ADDRESS + letter + rb"0*([0-9]{1,12})[0-9]*+" + counted, xml))
    columns = (
        sum((code - 64) * 26**power for power, code in enumerate(reversed(name.upper())))
        for name in names
    )
    return max([height, *map(int, numbers)]), max([width, *columns])
