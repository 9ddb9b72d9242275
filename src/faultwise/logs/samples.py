"""One live sample at a time, read as a row of a table would be."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from numbers import Number
from operator import itemgetter
from typing import Any

import numpy as np

from faultwise.arrays import Floats
from faultwise.logs.cells.numbers import (
    LEAST_CODE,
    NO_DATA_CODES,
    NO_READING,
    is_code,
    is_status,
    parse_number,
)
from faultwise.logs.cells.states import StateCodes, state_name
from faultwise.logs.layout import Layout
from faultwise.logs.names import match_columns
from faultwise.logs.timing.timeline import share_periods
from faultwise.logs.timing.times import from_epoch, seconds_of

Sample = Mapping[str, Any]


class SampleReader:
    """Turns mappings of column to raw value into rows of `Log.values`."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        signals = layout.signals
        self._names = layout.names
        self._numeric = [signal for signal in signals if not signal.states]
        self._get_numbers = _getter([signal.name for signal in self._numeric])
        # One call writes every number to its place, and skips the places of states.
        slots = "".join("8x" if signal.states else "d" for signal in signals)
        self._write_numbers = struct.Struct(slots).pack_into
        self._categorical = [
            (position, signal.name, _state_reader(signal.states))
            for position, signal in enumerate(signals)
            if signal.states
        ]
        self._spellings = lru_cache(maxsize=256)(self._match_keys)

    def __reduce__(self) -> tuple[type[SampleReader], tuple[Layout]]:
        return SampleReader, (self.layout,)

    def read(self, sample: Sample, out: Floats | None = None) -> Floats:
        """Fill `out`, a contiguous float64 array with one place per signal, or else a new array."""
        row: Any = np.empty(len(self._names)) if out is None else out
        try:
            numbers = self._get_numbers(sample)
            # One call fails on None or text, and is too large or NaN if any number is.
            size = math.hypot(*numbers)
            if size < LEAST_CODE or (size < NO_READING and NO_DATA_CODES.isdisjoint(numbers)):
                self._write_numbers(row, 0, *numbers)
                for position, name, read_state in self._categorical:
                    row[position] = read_state(sample[name])
                return row
        except (KeyError, TypeError, OverflowError):
            pass
        return self._read_untidy(sample, row)

    def _read_untidy(self, sample: Sample, row: Any) -> Floats:
        keys = self._spellings(tuple(sample.keys()))
        cells = [sample.get(keys.get(signal.name, signal.name)) for signal in self._numeric]
        numbers = [
            cell
            if type(cell) is float and abs(cell) < NO_READING
            else self._number(cell, signal.unit)
            for cell, signal in zip(cells, self._numeric, strict=True)
        ]
        if not NO_DATA_CODES.isdisjoint(numbers):
            numbers = [
                math.nan if is_code(number, signal.span) else number
                for number, signal in zip(numbers, self._numeric, strict=True)
            ]
        self._write_numbers(row, 0, *numbers)
        for position, name, read_state in self._categorical:
            cell = sample.get(keys.get(name, name))
            row[position] = read_state(str(cell) if isinstance(cell, list | dict) else cell)
        return row

    def _number(self, cell: Any, unit: str | None = None) -> float:
        if isinstance(cell, str):
            return parse_number(cell, self.layout.decimal, unit)
        try:
            number = float(cell)
        except (TypeError, ValueError, OverflowError):
            return math.nan
        return number if abs(number) < NO_READING else math.nan

    def _match_keys(self, keys: tuple[Any, ...]) -> dict[str, Any]:
        wanted = [*self._names, *filter(None, (self.layout.time, self.layout.run))]
        by_text = {str(key): key for key in keys}
        return {name: by_text[text] for name, text in match_columns(wanted, [*by_text]).items()}

    def _cell(self, sample: Sample, name: str | None) -> Any:
        if name is None:
            return None
        if name in sample:
            return sample[name]
        return sample.get(self._spellings(tuple(sample.keys())).get(name, name))

    def time(self, sample: Sample) -> float | None:
        """The sample's time on the scale of `Log.times`, if it has one."""
        cell = self._cell(sample, self.layout.time)
        return None if cell is None else self.seconds(cell)

    def seconds(self, cell: Any) -> float | None:
        """A time cell on the scale of `Log.times`."""
        # A stream's usual times, numbers and ISO dates, come first and by the shortest way.
        kind = type(cell)
        if kind is float or kind is int:
            if 1e5 < cell < 1e11 or (not self.layout.dated and abs(cell) < NO_READING):
                return float(cell)
            if 1e11 <= cell < 19e12:
                return cell / 1000.0
        elif kind is str and cell[13:14] == ":" and cell[4:5] == "-":
            seconds = seconds_of(cell, self.layout.day_first)
            return None if math.isnan(seconds) else seconds
        is_number = isinstance(cell, Number) or (isinstance(cell, str) and ":" not in cell)
        seconds = self._number(cell) if is_number else math.nan
        if math.isnan(seconds) or (self.layout.dated and 19e12 < seconds < 21e12):
            seconds = math.nan if is_status(str(cell)) else seconds_of(cell, self.layout.day_first)
        elif self.layout.dated and not 1e5 < seconds < 1e11:
            seconds = float(from_epoch(np.array([seconds]))[0])
        return None if math.isnan(seconds) else seconds

    def elapsed(self, previous: float | None, time: float | None) -> float:
        """The sampling periods between two times."""
        if previous is None or time is None or self.layout.period is None:
            return 1
        return share_periods(time - previous, self.layout.period)

    def run(self, sample: Sample) -> str | None:
        """The sample's run, if it names one."""
        return (self.layout.run and state_name(self._cell(sample, self.layout.run))) or None

    def unreadable(self, sample: Sample) -> list[str]:
        """The signals whose values are given yet taken as missing, as an unseen state is."""
        gaps = (self._names[position] for position in np.flatnonzero(np.isnan(self.read(sample))))
        return [name for name in gaps if state_name(self._cell(sample, name))]


def _getter(names: list[str]) -> Callable[[Sample], Sequence[Any]]:
    return itemgetter(*names) if len(names) > 1 else lambda sample: [sample[n] for n in names]


def _state_reader(states: Sequence[str]) -> Callable[[Any], float]:
    codes = StateCodes(states)

    @lru_cache(maxsize=256, typed=True)
    def read_state(cell: object) -> float:
        code = codes(cell)
        return math.nan if code < 0 else float(code)

    return read_state
