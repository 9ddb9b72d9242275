"""A table as found in a file, and where its rows begin and end among titles and footers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

from faultwise.errors import FaultwiseError, counted
from faultwise.logs.cells.numbers import is_status, mostly
from faultwise.logs.deferred import pl
from faultwise.logs.names import distinct_names, split_unit
from faultwise.logs.timing.times import looks_dated, looks_like_clock

HEAD_ROWS = 200
_SUMMARY = (
    r"(?i)(grand |sub)?(totals?|sum|summe|mean|average|avg|mittelwert|median|min(imum)?"
    r"|max(imum)?|count|std\.? ?(dev)?|gesamt|somme|moyenne)\s*:?"
)
_READING = re.compile(
    r"[-+\u2212]?[.,]?[0-9][0-9.,'\u2019\s]*([eE][-+]?[0-9]+)?\s?[%°]?[A-Za-z/]{0,5}"
)
# Campbell, InfluxDB and Ignition describe their tables in rows that are as wide as the header.
_PREAMBLES = ("TOA5", "TOACI1", "#group", "#datatype", "#default", "#NAMES", "#TYPES", "#ROWS")
_STATISTICS = frozenset({"", "avg", "smp", "min", "max", "tot", "std", "wvc", "tmx", "tmn"})


class EmptyFileError(FaultwiseError):
    """A file has not even a header."""


@dataclass(frozen=True)
class Sheet:
    """Named columns, whose cells may still be text."""

    name: str
    frame: pl.DataFrame
    units: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    notes: tuple[str, ...] = ()
    is_file: bool = False
    untyped: Sequence[pl.Series] = ()
    """The text columns that may hold numbers or dates."""
    footer: pl.DataFrame | None = None
    """The last rows, which were taken for totals or remarks."""

    @cached_property
    def columns(self) -> dict[str, pl.Series]:
        """By name. The frame's own look-up costs a pass over all its names."""
        return {column.name: column for column in self.frame.get_columns()}

    def renamed(self, matches: Mapping[str, str]) -> Sheet:
        """With each column under the name that it matches. A heading's unit outlasts it."""
        names = {column: name for name, column in matches.items() if column != name}
        if not names:
            return self
        units = {name: unit for column, name in names.items() if (unit := split_unit(column)[1])}
        units |= {names.get(column, column): unit for column, unit in self.units.items()}
        untyped = [column.rename(names.get(column.name, column.name)) for column in self.untyped]
        return replace(self, frame=self.frame.rename(names), units=units, untyped=untyped)


@dataclass(frozen=True)
class Header:
    cells: Sequence[str]
    units: Sequence[str]
    first_data_row: int


@dataclass(frozen=True)
class _Line:
    number: int
    cells: dict[int, str]

    @property
    def breadth(self) -> int:
        """The number of distinct cells."""
        return len(set(self.cells.values()))

    def is_wordy(self, valued: set[int]) -> bool:
        cells = [cell for column, cell in self.cells.items() if column in valued]
        return sum(map(_is_word, cells)) > sum(map(_is_value, cells))


def _is_value(cell: str) -> bool:
    return len(cell) < 80 and bool(
        _READING.fullmatch(cell) or looks_dated(cell) or looks_like_clock(cell)
    )


def _is_word(cell: str) -> bool:
    return not (_is_value(cell) or is_status(cell, among_numbers=True))


def find_header(head: Sequence[Sequence[str]], place: str) -> Header:
    """Find the names and units among a table's first rows.

    The header is the fullest row above the readings. Rows of words under it are units.
    """
    filled = ({c: cell.strip() for c, cell in enumerate(row) if cell.strip()} for row in head)
    lines = [_Line(number, cells) for number, cells in enumerate(filled) if cells]
    described = {line.number for line in lines if line.cells.get(0) in _PREAMBLES}
    described |= {line.number + 1 for line in lines if line.cells.get(0) == "#TYPES"}
    lines = [line for line in lines if line.number not in described]
    if not lines:
        raise EmptyFileError(f"{place}: there is no table here; give one with a header and rows")
    later = lines[len(lines) // 2 :][-20:]
    valued = _valued_columns(later)
    above = _above_readings(lines, later, valued)
    # The first cell may be blank, as it is over an exported index.
    widest = max(len({0, *line.cells}) for line in above)
    full = [line for line in above if len({0, *line.cells}) == widest]
    full = [line for line in full if line.is_wordy(valued)] or full
    # A row of group names repeats itself, and the names under it do not.
    is_group = bool(valued) and len(full) > 1 and 3 * full[0].breadth <= 2 * full[1].breadth
    full = full[is_group:]
    top = full[0]
    # Details of the export can be as wide as a narrow table, but are set apart from it.
    for line in full[1:] if valued else ():
        if not "".join(head[line.number - 1]).strip() or top.cells.get(0, "").endswith(":"):
            top = line
    _check_is_header([top.cells.get(column, "") for column in sorted(valued)], place)
    below = lines[lines.index(top) + 1 :]
    under = list(takewhile(lambda line: _holds_units(line, later, valued), below))
    first_data_row = (under or [top])[-1].number + 1
    while first_data_row in described:
        first_data_row += 1
    return Header(head[top.number], _units([head[line.number] for line in under]), first_data_row)


def _units(rows: list[Sequence[str]]) -> Sequence[str]:
    """Of the rows under the names: descriptions are longer, and "Avg" says how it was logged."""
    rows = [row for row in rows if not {cell.lower() for cell in row} <= _STATISTICS]
    return min(rows, key=lambda row: len("".join(row)), default=())


def _valued_columns(lines: list[_Line]) -> set[int]:
    """The columns of numbers and times."""
    votes: Counter[int] = Counter()
    for line in lines:
        for column, cell in line.cells.items():
            votes[column] += 2 if _is_value(cell) else -_is_word(cell)
    return set(+votes)


def _above_readings(lines: list[_Line], later: list[_Line], valued: set[int]) -> list[_Line]:
    usual = sorted(len(line.cells) for line in later)[len(later) // 2]
    for position, line in enumerate(lines if valued else ()):
        # A date or a number among the details of the export does not start the readings.
        ahead = lines[position : max(position + 1, min(position + 4, len(lines) // 2 + 1))]
        if len(line.cells) >= usual and not any(other.is_wordy(valued) for other in ahead):
            return lines[: position or 1]
    return lines


def _holds_units(line: _Line, later: list[_Line], valued: set[int]) -> bool:
    if valued and all(not cell.strip("-[]() ") for cell in line.cells.values()):
        return True
    states = {pair for other in later if other is not line for pair in other.cells.items()}
    is_data = any(
        looks_dated(cell) or (column not in valued and (column, cell) in states)
        for column, cell in line.cells.items()
    )
    return line.is_wordy(valued) and not is_data


def _check_is_header(over_readings: list[str], place: str) -> None:
    count = len(over_readings)
    numbered = (list(map(str, range(first, first + count))) for first in (0, 1))
    if count and all(map(_is_value, over_readings)) and over_readings not in numbered:
        raise FaultwiseError(
            f"{place}: the first row holds readings ({over_readings[0]!r}, ...) and no names; "
            "add a header row that names the columns"
        )


def under_header(header: Header, body: pl.DataFrame, place: str) -> Sheet:
    """Name the columns of text below a header, and drop all that is not data."""
    cells = [*header.cells, *[""] * body.width][: body.width]
    body.columns = distinct_names(cells)
    body = body.select(pl.all().str.strip_chars().replace("", None))
    margins = [
        c.name for c, cell in zip(body, cells, strict=True) if not (cell.strip() or c.count())
    ]
    units = {
        name: unit.strip(" []()")
        for name, unit in zip(body.columns, header.units, strict=False)
        if unit.strip(" []()-")
    }
    repeats = [
        pl.all_horizontal(
            pl.nth(column).fill_null("") == cell.strip()
            for column, cell in enumerate(row[: min(8, body.width)])
        )
        for row in (cells, header.units)
        if row is cells or (body.width > 1 and units)
    ]
    if body.width > 1:
        alone = pl.all_horizontal(pl.nth(range(1, min(body.width, 50))).is_null())
        repeats.append(alone & pl.nth(0).str.contains("^(# |//|-{3}|={3})").fill_null(False))
    body = body.filter(~pl.any_horizontal(repeats)).drop(margins)
    return without_footer(Sheet(place, body, units))


def without_footer(sheet: Sheet) -> Sheet:
    """Drop the totals, remarks and empty rows that end a report."""
    frame = sheet.frame
    if frame.is_empty():
        return sheet
    end, dropped = len(frame), 0
    while end and len(frame) - end < 50:
        filled = [
            (column, cell) for column, cell in enumerate(frame.row(end - 1)) if cell is not None
        ]
        if filled and not _is_footer(frame, end - 1, filled):
            break
        dropped += bool(filled)
        end -= 1
    if end == len(frame):
        return sheet
    notes = (f"{sheet.name}: skipped a footer of {counted(dropped, 'row')}",) if dropped else ()
    return replace(sheet, frame=frame.head(end), notes=notes, footer=frame.slice(end))


def _is_footer(frame: pl.DataFrame, row: int, filled: list[tuple[int, object]]) -> bool:
    def above(column: int) -> pl.Series:
        return frame.to_series(column).head(row)

    texts = [(column, cell) for column, cell in filled if isinstance(cell, str)]
    if not (row and texts):
        return False
    for column, cell in texts:
        if re.fullmatch(_SUMMARY, cell) and cell not in above(column):
            # "Max" may be a state that comes up last, but not in a column of readings.
            return "total" in cell.lower() or mostly(_is_value, above(column), 9)
    column, cell = texts[0]
    if column != filled[0][0] or is_status(cell, among_numbers=True) or looks_dated(cell):
        return False
    if mostly(looks_dated, above(column), 9):
        return _is_word(cell) or len(filled) == 1
    if column or frame.width == 1 or (len(filled) > 1 and len(filled) >= frame.width - 1):
        return False
    if mostly(_is_value, above(column), 9):
        return _is_word(cell)
    is_remark = " " in cell or cell.startswith(("#", "`"))
    return len(filled) == 1 and is_remark and cell not in above(0)


def without_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    if not (frame.width and all(column.has_nulls() for column in frame)):
        return frame
    return frame.filter(pl.any_horizontal(pl.all().is_not_null()))
