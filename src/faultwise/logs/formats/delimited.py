"""CSV and its relatives. A clean file costs one call of the library."""

from __future__ import annotations

import codecs
import csv
import io
import mmap
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import webencodings

from faultwise.errors import FaultwiseError
from faultwise.logs.cells.numbers import probe
from faultwise.logs.deferred import pl
from faultwise.logs.formats.sheet import (
    HEAD_ROWS,
    Header,
    Sheet,
    find_header,
    under_header,
    without_footer,
)
from faultwise.logs.limits import MOST_CELLS, MOST_LINE_BYTES, check_shape
from faultwise.logs.names import distinct_names

Content = bytes | mmap.mmap
_LETTER = re.compile(r"[^\W\d]")
_SEPARATORS = "\t;|,"


def read_delimited(
    content: Content, path: Path, encoding: str | None, decimal: str | None
) -> Sheet:
    if len(content) > MOST_LINE_BYTES and not re.search(b"[\r\n]", content[:MOST_LINE_BYTES]):
        raise FaultwiseError(
            f"{path}: the first line is over the limit of {MOST_LINE_BYTES:,} bytes; "
            "give a table with one row per line"
        )
    if encoding is None and decimal != ",":
        frame = _read_clean(content, path)
        if frame is not None:
            return without_footer(Sheet(str(path), frame))
    try:
        return _read_untidy(_decode(content[:], encoding, str(path)), str(path))
    except csv.Error as error:
        raise FaultwiseError(f"{path}: {error}; check that every quote is closed") from error


def _for_polars(content: Content, path: Path) -> bytes | Path:
    """The path, which spares a copy, unless the bytes are at hand or the name is not Unicode."""
    is_nameable = str(path.absolute()).isprintable()
    return path.absolute() if is_nameable and not isinstance(content, bytes) else content[:]


def _read_clean(content: Content, path: Path) -> pl.DataFrame | None:
    """Read a header with rows straight under it; None if the file is anything else."""
    if not (found := _clean_head(content)):
        return None
    separator, kinds = found
    _check_size(content, len(kinds), str(path))
    # A column that starts with whole numbers may have fractions later.
    for whole in (pl.Int64, pl.Float64)[: 1 + (int in kinds.values())]:
        types = {str: pl.String(), float: pl.Float64(), int: whole()}
        try:
            frame = pl.read_csv(
                _for_polars(content, path),
                has_header=False,
                skip_lines=1,
                separator=separator,
                schema={name: types[kind] for name, kind in kinds.items()},
                glob=False,
            )
        except pl.exceptions.PolarsError:
            continue
        return _if_clean(frame, [name for name, kind in kinds.items() if kind is str], content)
    return None


def _clean_head(content: Content) -> tuple[str, dict[str, type]] | None:
    """The separator and each column's type, from the header, the first row and a later one."""
    lines: list[bytes] = []
    start = 0
    while len(lines) < 6 and (end := content.find(b"\n", start, start + MOST_LINE_BYTES)) > 0:
        lines.append(content[start:end].rstrip(b"\r"))
        start = end + 1
    try:
        texts = [lines[0].decode("utf-8-sig"), lines[1].decode(), lines[5].decode()]
        separator = next((mark for mark in _SEPARATORS if all(mark in t for t in texts)), ",")
        header, first, later = csv.reader(texts, delimiter=separator, strict=True)
    except (IndexError, ValueError, csv.Error):
        return None
    if not 1 < len(header) == len(first) == len(later) or "\0" in texts[0]:
        return None
    if not all(map(_LETTER.search, header[not header[0] :])):
        return None
    kinds: dict[str, type] = {}
    for name, cell, other in zip(distinct_names(header), first, later, strict=True):
        kind, other_kind = _kind(cell or other), _kind(other or cell)
        if (kind is str) != (other_kind is str):
            return None
        kinds[name] = kind if kind is other_kind else float
    return separator, kinds


def _kind(cell: str) -> type:
    try:
        float(cell)
    except ValueError:
        return str
    return int if cell.lstrip("-").isdigit() else float


def _if_clean(frame: pl.DataFrame, texts: list[str], content: Content) -> pl.DataFrame | None:
    # A blank line, a remark or a second header leaves one of these traces.
    if all(column.has_nulls() for column in map(frame.to_series, range(1, frame.width))):
        return None
    if texts and content.find(b"\0") >= 0:
        return None
    if len(texts) == frame.width and (frame.to_series(0) == texts[0]).any():
        return None
    if len(texts) < frame.width:
        cells = "\n".join(cell for name in texts for cell in probe(frame[name], 20))
        if re.search(r"(?m)^\W?[0-9.]+,[0-9]", cells):
            return None
    if texts and (content.find(b" ", content.find(b"\n")) > 0 or content.find(b'"') >= 0):
        return frame.with_columns(
            pl.nth([frame.get_column_index(name) for name in texts])
            .str.strip_chars()
            .replace("", None)
        )
    return frame


def _check_size(content: Content, columns: int, place: str) -> None:
    """Short rows are filled out with gaps, so a small file can stand for a vast table."""
    most_cells = min(MOST_CELLS, max(20_000_000, 4 * len(content)))
    rows = 0
    if len(content) * columns > 2 * most_cells:
        for start in range(0, len(content), 2**18):
            block = np.frombuffer(content[start : start + 2**18], np.uint8)
            rows += int(np.count_nonzero(block == ord("\n")))
    check_shape(place, rows, columns, most_cells)


def _decode(content: bytes, encoding: str | None, place: str) -> str:
    name = encoding or "UTF-8"
    try:
        "".encode(name)  # Refuses a codec that is not for text, such as zlib.
        unmarked = webencodings.Encoding(name, codecs.lookup(name))
        text: str = webencodings.decode(content, unmarked, errors="strict")[0]
    except LookupError as error:
        raise FaultwiseError(f"{place}: {error}; try --encoding cp1252") from error
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise FaultwiseError(
            f"{place}, line {line}: this is not {getattr(error, 'encoding', name)} text; "
            "save it as UTF-8, or name its encoding, as in --encoding cp1252"
        ) from error
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text[:100].partition("\n")[0]:
        raise FaultwiseError(
            f"{place}: this is not a text table; give CSV, TSV, Parquet or xlsx, "
            "or name the encoding, as in --encoding utf-16-le"
        )
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")


def _read_untidy(text: str, place: str) -> Sheet:
    if text.lstrip()[:2] in ('{"', "[{", "<?", "<!", "<h"):
        raise FaultwiseError(f"{place}: this is JSON or markup; give CSV, TSV, Parquet or xlsx")
    if declared := re.match(r'"?sep=([^\n])"?[,;\t]*\n', text):
        text = text[declared.end() - 1 :]
    lines = [line + "\n" for line in text[: 2 * MOST_LINE_BYTES].split("\n", HEAD_ROWS)[:HEAD_ROWS]]
    separator = declared[1] if declared else _find_separator(lines)
    reader = _reader(iter(lines), separator)
    head, ends = [], [0]
    for row in reader:
        check_shape(place, 0, len(row))
        head.append(row)
        ends.append(reader.line_num)  # type: ignore[attr-defined]
    header = find_header(head, place)
    skipped = ends[header.first_data_row]
    body = text[sum(map(len, lines[:skipped])) :]
    return under_header(header, _read_body(body, separator, header, skipped, place), place)


def _reader(lines: Iterator[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_separator(lines: list[str]) -> str:
    """The mark that splits most lines into the same number of cells.

    Decimal commas split the readings evenly too, but not the header, so other marks win a tie.
    """
    filled = [line for line in lines if line.strip() and not line.startswith("#")]

    def evenly_split(separator: str) -> float:
        try:
            widths = Counter(map(len, _reader(iter(filled), separator)))
        except csv.Error:
            return 0
        usual = max((count for width, count in widths.items() if width > 1), default=0)
        return usual + 0.01 * (len(filled) - widths[1])

    separator = max(_SEPARATORS, key=evenly_split)
    # One column of decimal commas has no separator at all.
    is_single = bool(filled) and separator not in filled[0]
    if is_single and all(re.fullmatch(r"-?\d+(,\d+)?\s*", line) for line in filled[1:]):
        return ";"
    if evenly_split(separator) < 1 and evenly_split(" ") >= max(2, 0.9 * len(filled)):
        return " "
    return separator


def _read_body(body: str, separator: str, header: Header, skipped: int, place: str) -> pl.DataFrame:
    width = len(header.cells)
    schema = {str(column): pl.String for column in range(width)}
    # In a single column, an empty line is a gap and not spacing.
    content = (re.sub(r"\n(?:[ ]*\n)+", "\n", body) if width > 1 else body).lstrip("\n").encode()
    _check_size(content, width, place)
    if (
        separator != " "
        and separator.isascii()
        and b' "' not in content
        and content.count(b'"') % 2 == 0
    ):
        try:
            return pl.read_csv(content, has_header=False, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            pass
    # The standard library is slower, but takes stray quotes and ragged rows, and knows its line.
    reader = _reader(io.StringIO(body), separator, strict=body.count('"') % 2 == 1)
    parts = [pl.DataFrame(schema=schema)]
    rows = _padded_rows(reader, width, skipped, place)
    while part := list(islice(rows, 10_000)):
        parts.append(pl.DataFrame(part, schema=schema, orient="row"))
    return pl.concat(parts)


def _padded_rows(
    reader: Iterator[list[str]], width: int, skipped: int, place: str
) -> Iterator[list[str]]:
    for row in reader:
        if any(cell.strip() for cell in row[width:]):
            line = skipped + reader.line_num  # type: ignore[attr-defined]
            raise FaultwiseError(
                f"{place}, line {line}: {len(row)} cells under a header of {width}; "
                "name every column, and put quotes around cells that hold the separator"
            )
        if len(row) > 1 or width == 1 or "".join(row).strip():
            yield row[:width] + [""] * (width - len(row))
