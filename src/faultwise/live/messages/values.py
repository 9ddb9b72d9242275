"""Numbers, times, units and qualities, read as the cells of a log are.

A log shows its decimal mark and its order of day and month somewhere among its rows. A stream has
only its past, so what that has shown is kept for the values that could be read both ways.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from faultwise.errors import FaultwiseError
from faultwise.live.models import StreamModel
from faultwise.live.options import MOST_NAME_LENGTH, WatchOptions
from faultwise.live.reporting import Reporter
from faultwise.logs import SampleReader
from faultwise.logs.cells.numbers import is_status, parse_number
from faultwise.logs.cells.quality import good_readings
from faultwise.logs.deferred import pl
from faultwise.logs.names import words

_MOST_QUALITIES = 64
_DAY_AND_MONTH = re.compile(r"\D*(\d\d?)[-/.](\d\d?)[-/.]\d\d")


class Locale:
    def __init__(self, model: StreamModel, options: WatchOptions, reporter: Reporter) -> None:
        self._units, self._options, self._reporter = model.units, options, reporter
        layout = model.layout
        self.decimal = options.decimal or layout.decimal
        self.day_first = layout.day_first if options.day_first is None else options.day_first
        self._readers = {
            order: SampleReader(replace(layout, day_first=order)).seconds
            for order in (None, True, False)
        }

    def seconds(self, cell: Any, key: str) -> float | None:
        """None for a blank or a status word."""
        if type(cell) is str and cell[4:5] != "-" and self._options.day_first is None:
            found = _DAY_AND_MONTH.match(cell)
            first, second = map(int, found.groups()) if found else (0, 0)
            if min(first, second) <= 12 < max(first, second) <= 31:
                self.day_first = first > second
        seconds = self._readers[self.day_first](cell)
        if seconds is None and cell is not None and not is_status(str(cell), among_numbers=True):
            raise FaultwiseError(f"{key!r} must be a time, not {cell!r:.40}")
        return seconds

    def with_numbers(self, readings: Mapping[str, Any]) -> dict[str, Any]:
        """The readings, with each numeric signal's text as a number where it is one."""
        texts = {
            name: cell
            for name, cell in readings.items()
            if type(cell) is str and name in self._units
        }
        if self._options.decimal is None:
            for name, text in texts.items():
                self._note_mark(text, self._units[name])
        numbers = dict(readings)
        for name, text in texts.items():
            if not math.isnan(number := parse_number(text, self.decimal, self._units[name])):
                numbers[name] = number
            elif not math.isnan(parse_number(text, ",", self._units[name])):
                numbers[name] = None
                self._reporter.once(
                    ",",
                    f"the comma of {text!r} may mark decimals or thousands; such values are "
                    "missing until another shows which, or --decimal says",
                )
        return numbers

    def _note_mark(self, text: str, unit: str | None) -> None:
        mark = "," if text.rfind(",") > text.rfind(".") else "."
        is_other = mark != self.decimal and text.count(mark) == 1
        if is_other and parse_number(text, ".", unit) == parse_number(text, ",", unit):
            self.decimal = mark


def in_unit(value: Any, given: Any, wanted: str | None) -> Any:
    """A reading in another unit than training's is read as a cell with that written after it."""
    if value is None or not (wanted and given and type(given) is str) or given == wanted:
        return value
    factor = parse_number(f"1 {given[: MOST_NAME_LENGTH + 1]}", ".", wanted)
    is_number = type(value) in (int, float) and not math.isnan(factor)
    return value * factor if is_number else f"{value} {given}"


class Qualities:
    """Judges a quality as its column in a log is judged: among those that have come so far."""

    def __init__(self) -> None:
        self._verdicts: dict[str, dict[str, bool]] = {}

    def is_bad(self, key: str, cell: Any) -> bool:
        if cell is None or type(cell) is bool:
            return cell is False
        name = "".join(words(key)[-1:])
        verdicts, text = self._verdicts.setdefault(name, {}), str(cell)[:MOST_NAME_LENGTH]
        if text not in verdicts:
            cells = [*[*verdicts][:_MOST_QUALITIES], text]
            verdicts = self._verdicts[name] = dict(zip(cells, _are_bad(name, cells), strict=True))
        return verdicts[text]


def _are_bad(name: str, cells: Sequence[str]) -> list[bool]:
    good = good_readings(pl.Series(range(len(cells))), pl.Series(name, cells))
    return [False] * len(cells) if good is None else good.is_null().to_list()
