"""Numbers and times as a stream spells them.

A log shows its decimal mark and its order of day and month somewhere among its rows. A stream has
only its past, so what that has shown is kept for the values that could be read both ways.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from faultwise.errors import FaultwiseError
from faultwise.live.models import Watched
from faultwise.live.options import WatchOptions
from faultwise.live.reporting import Reporter
from faultwise.logs import SampleReader
from faultwise.logs.cells.numbers import is_status, parse_number

_DAY_AND_MONTH = re.compile(r"\D*(\d\d?)[-/.](\d\d?)[-/.]\d\d")


class Spelling:
    def __init__(self, model: Watched, options: WatchOptions, reporter: Reporter) -> None:
        self._units, self._told, self._reporter, layout = (
            model.units,
            options,
            reporter,
            model.layout,
        )
        self.decimal = options.decimal or layout.decimal
        self.day_first = layout.day_first if options.day_first is None else options.day_first
        self._readers = {
            order: SampleReader(replace(layout, day_first=order)).seconds
            for order in (None, True, False)
        }

    def seconds(self, cell: Any, key: str) -> float | None:
        """None for a blank or a status word."""
        if type(cell) is str and cell[4:5] != "-" and self._told.day_first is None:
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
        if self._told.decimal is None:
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
