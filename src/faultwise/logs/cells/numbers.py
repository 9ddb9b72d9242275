"""Cells that hold a number, however it is written, and the words and codes for "no reading"."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError
from faultwise.logs.cells.units import conversion
from faultwise.logs.deferred import pl
from faultwise.logs.names import folded

# polars and `re` both read these patterns, so that a table and a live sample agree.
_GROUPING = {".": "[, '\u2019\u00a0\u202f\u2009]", ",": "[. '\u2019\u00a0\u202f\u2009]"}
_UNIT = "[%°µμΩA-Za-z][%°µμΩA-Za-z/²³·]{0,8}[23]?"
# The true minus sign, and the full-width forms of East Asian keyboards.
_PLAIN = {"\u2212": "-"} | {chr(0xFEE0 + ord(sign)): sign for sign in "0123456789+-.,"}
_TO_PLAIN = str.maketrans(_PLAIN)
# Ledgers write -5 as (5) or as 5-.
_LEDGER_MINUS = r"^(?:\(([0-9][0-9.,]*)\)|([0-9][0-9.,]*)-)$"
_EITHER = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}(?:[^0-9.,eE]|$)"

# Controllers mark a failed reading with the largest float that they have.
NO_READING = 1e30

_STATUS = (
    "|-|--|---|\u2013|\u2014|?|.|*|***|na|n/a|n.a.|nan|-nan|nat|<na>|null|(null)|\\n|inf|-inf|+inf"
    "|infinity|-infinity|bad|badinput|baddata|badvalue|badquality|nodata|novalue|noresult|nosample"
    "|missing|invalid|undefined|i/otimeout|timeout|commfail|scanoff|calcfailed|ptcreated|configure"
    "|intfshut|notconnect|overrange|underrange|outofserv|arcoff-line"
)
_NO_STATE = frozenset(_STATUS.split("|"))
# Among numbers these mean "no reading" too, but among words they may be states.
_NO_NUMBER = _NO_STATE | {
    "none",
    "error",
    "err",
    "shutdown",
    "offline",
    "unknown",
    "failed",
    "unavailable",
}

# No-data codes, which historians and controllers write where they have no reading. A power of
# 9999 kW may be real, so one counts only outside the span of the signal's readings in training.
_NINES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99_999, 999_999, 9_999_999)
_INTEGER_ENDS = (32_767, -32_767, -32_768, 65_535, 2**31 - 1, -(2**31), 2**32 - 1)
_IN_TENTHS = (3276.7, -3276.7, -3276.8, 6553.5)
_OF_LOGGERS = (-999.25, -6999, -7999)
NO_DATA_CODES = frozenset(
    map(float, (*_NINES, *(-nines for nines in _NINES), *_INTEGER_ENDS, *_IN_TENTHS, *_OF_LOGGERS))
)
LEAST_CODE = min(map(abs, NO_DATA_CODES))

_SORTED_CODES = np.array(sorted(NO_DATA_CODES))
_SPAN_MARGIN = 0.05

Span = tuple[float, float]


def is_status(text: str, among_numbers: bool = False) -> bool:
    """Whether a cell is a historian's or a spreadsheet's way to say that it has no reading."""
    key = folded(text)
    if key.startswith("#") and not key[-1].isdigit():
        return True
    return key in (_NO_NUMBER if among_numbers else _NO_STATE)


def _pattern(decimal: str) -> str:
    whole = f"[1-9][0-9]{{0,2}}(?:{_GROUPING[decimal]}[0-9]{{2,3}})*{_GROUPING[decimal]}[0-9]{{3}}"
    digits = f"(?:{whole}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"^([-+]?(?:{digits})(?:[eE][-+]?[0-9]+)?)[ \u00a0\u202f]?({_UNIT})?$"


_PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}


def _plain_text(text: str) -> str:
    text = text.strip() if text.isascii() else text.strip().translate(_TO_PLAIN)
    return re.sub(_LEDGER_MINUS, r"-\1\2", text) if text.endswith((")", "-")) else text


def _plain_texts(column: pl.Series) -> pl.Series:
    text = column.str.strip_chars().str.replace_many(_PLAIN)
    return text.str.replace(_LEDGER_MINUS, "-${1}${2}")


def parse_number(text: str, decimal: str | None, unit: str | None = None) -> float:
    """One cell as `parse_numbers` reads it."""
    text = _plain_text(text)
    if decimal is None and "," in text and re.match(_EITHER, text):
        return math.nan
    for mark in _marks(decimal):
        if (match := re.match(_PATTERNS[mark], text)) and (factor := conversion(match[2], unit)):
            number = factor * float(re.sub(_GROUPING[mark], "", match[1]).replace(",", "."))
            return number if abs(number) < NO_READING else math.nan
    return math.nan


def parse_numbers(column: pl.Series, decimal: str | None, unit: str | None = None) -> pl.Series:
    """Floats, with null for a cell that holds no number.

    `decimal` settles 1,234 and 1.234. A cell that can be read in only one way is read that way.
    One that has a unit is converted to `unit`, and is null if more than a prefix differs.
    """
    if column.dtype == pl.Float64:
        return column
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype != pl.String:
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            return column.cast(pl.Float64)
        column = column.cast(pl.String)
    plain = column
    if decimal == ",":
        pointed = pl.first().str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        plain = column.to_frame().select(pointed).to_series()
    numbers = plain.cast(pl.Float64, strict=False)
    for mark in _marks(decimal):
        if numbers.null_count() == column.null_count():
            break
        rows = np.flatnonzero(np.isnan(numbers.to_numpy()))
        rest = column[rows]
        if not rest.str.contains(r"\d").any():
            break
        digits, suffix = _plain_texts(rest).str.extract_groups(_PATTERNS[mark]).struct.unnest()
        digits = digits.str.replace_all(_GROUPING[mark], "").str.replace(",", ".", literal=True)
        factors = {written: conversion(written, unit) for written in suffix.unique()}
        scale = suffix.replace_strict(factors, return_dtype=pl.Float64)
        numbers = numbers.scatter(rows, digits.cast(pl.Float64, strict=False) * scale)
    return numbers


def _marks(decimal: str | None) -> str:
    return ",." if decimal == "," else ".,"


def probe(column: pl.Series, size: int = 64) -> list[str]:
    """A few filled cells from all along a text column."""
    filled = column.drop_nulls() if column.has_nulls() else column
    return filled[_spread(len(filled), size)].to_list()


def mostly(test: Callable[[str], bool], column: pl.Series, size: int) -> bool:
    """Whether more than half of a `probe` passes a test."""
    cells = probe(column, size)
    return 2 * sum(map(test, cells)) > len(cells)


@lru_cache(maxsize=64)
def _spread(rows: int, size: int) -> pl.Series:
    """Evenly spaced positions. A slice would cost a polars query for each column."""
    return pl.Series(np.arange(0, rows, rows // size + 1, dtype=np.uint32))


def texts_with_digits(frame: pl.DataFrame) -> list[pl.Series]:
    """The text columns that may hold numbers or dates."""
    texts = (column for column in frame.get_columns() if column.dtype == pl.String)
    return [column for column in texts if not _only_words(set(probe(column)))]


def _only_words(cells: set[str]) -> bool:
    no_digits = not re.search(r"\d", "".join(cells))
    return no_digits and not all(is_status(cell, among_numbers=True) for cell in cells)


def may_hold_numbers(column: pl.Series) -> bool:
    """A quick test that spares columns of words and dates a full pass."""
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    cells = set(probe(column, 200))
    readings = map(_plain_text, cells)
    numbers = (re.match(_PATTERNS[mark], cell) for cell in readings for mark in ".,")
    return any(numbers) or all(is_status(cell, among_numbers=True) for cell in cells)


def written_unit(column: pl.Series, decimal: str | None) -> str | None:
    """The unit after the numbers of a text column, as in "2.5 bar", if most agree on one.

    Of units that differ only by a prefix, it is the commonest.
    """
    pattern = re.compile(_PATTERNS[decimal or "."])
    matches = list(filter(None, map(pattern.match, map(_plain_text, probe(column)))))
    units = [match[2] for match in matches if match[2]]
    unit = max(units, key=units.count, default="")
    if 2 * sum(bool(conversion(other, unit)) for other in units) <= len(matches):
        return None
    # 2yr and 5yr are states.
    digits = {match[1] for match in matches}
    measured = len(digits) > 12 or re.search("[.,]", "".join(digits)) or unit[0] in "%°"
    return unit if measured else None


def written_units(column: pl.Series) -> list[str]:
    """Each unit that follows a number of a text column, with "" for none."""
    units = column.str.extract(f"^\\s*[-+]?[0-9][0-9.,]*\\s?({_UNIT}|)\\s*$")
    return units.drop_nulls().unique(maintain_order=True).to_list()


def is_numeric(column: pl.Series, numbers: pl.Series) -> bool:
    """Whether the words of a text column are gaps among readings, and not states."""
    if numbers.count() in (0, column.count()):
        return numbers.count() > 0
    others = column.filter(numbers.is_null()).drop_nulls().rename("word").value_counts()
    if len(others) > 1000:
        return numbers.count() > others["count"].sum()
    words = sum(count for word, count in others.rows() if not is_status(word, among_numbers=True))
    if words <= 0.05 * numbers.count():
        return True
    # A few whole numbers beside a common word, such as 0, 1, 2 and "many", are states.
    measured = numbers.n_unique() > 12 or bool((numbers != numbers.round()).any())
    return measured and len(others) <= 12 and words <= 20 * numbers.count()


def find_decimal(columns: Sequence[pl.Series], usual: str | None, place: str) -> str | None:
    """The decimal mark that some text columns show, or else the `usual` one."""
    if not columns:
        return usual
    cells = pl.concat(columns)
    commas, points = _shown_marks(cells)
    if not (commas or points):
        marked = cells.filter(cells.str.contains("[0-9][.,][0-9]"))
        commas, points = _shown_marks(marked.filter(~_plain_texts(marked).str.contains(_EITHER)))
    if commas > points:
        return ","
    rows = cells.str.contains(",", literal=True).arg_true()
    doubtful = rows.filter(_plain_texts(cells.gather(rows)).str.contains(_EITHER))
    if points:
        return "." if len(doubtful) else None
    if len(doubtful) and usual is None:
        column = columns[doubtful[0] // len(columns[0])]
        raise FaultwiseError(
            f"{place}: the comma of {cells[doubtful[0]]!r} in {column.name!r} may mark decimals or "
            "thousands; say which with --decimal , or --decimal ."
        )
    return usual


def _shown_marks(cells: pl.Series) -> tuple[int, int]:
    """How many of some cells can be read only with a decimal comma, and only with a point."""
    texts = [text for text in map(_plain_text, probe(cells, 500)) if not re.match(_EITHER, text)]
    commas, points = ({t for t in texts if re.match(_PATTERNS[mark], t)} for mark in ",.")
    return len(commas - points), len(points - commas)


def find_span(values: Floats) -> Span:
    """The range of the readings that cannot be codes, with a margin."""
    span = _range(values)
    if max(map(abs, span)) >= LEAST_CODE:
        span = _range(values[~np.isin(values, _SORTED_CODES)])
        if span == (0, 0) and (values == 0).any():
            # A controller's switch is on when every bit of its word is.
            return 0.0, _range(values)[1]
    margin = _SPAN_MARGIN * (span[1] - span[0])
    return span[0] - margin, span[1] + margin


def _range(values: Floats) -> Span:
    low, high = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    return (0.0, 0.0) if np.isnan(low) else (float(low), float(high))


def coded_rows(values: Floats, span: Span) -> Ints:
    outside = np.flatnonzero((values < span[0]) | (values > span[1]))
    return outside[np.isin(values[outside], _SORTED_CODES)] if len(outside) else outside


def is_code(number: float, span: Span | None) -> bool:
    """`coded_rows` for one reading."""
    return number in NO_DATA_CODES and span is not None and not span[0] <= number <= span[1]
