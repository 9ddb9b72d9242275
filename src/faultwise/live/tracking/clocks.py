"""Telling an asset's new samples from repeated and late ones, and counting the steps between.

A clock that goes back and a replay differ only in their readings. So each sample leaves a record
of its position, which is its time or else its number, and of the checksum of its readings.
"""

import math
import struct
import sys
from base64 import b64decode
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultwise.live.messages.reader import Stamp
from faultwise.logs.timing.timeline import count_periods_once, find_period
from faultwise.logs.timing.times import DAY

_HOUR = 3600.0
_FIRST_KEPT, _LAST_KEPT = 64, 1024
_DROPPED_AT_ONCE = 256
_RECORD = np.dtype([("position", "<f8"), ("checksum", "<u4")])
_SIZE = _RECORD.itemsize
_FULL = (_FIRST_KEPT + _LAST_KEPT + _DROPPED_AT_ONCE) * _SIZE
_COMPARED = 32

_record_of = struct.Struct("<dI").pack

UNSTAMPED: Stamp = (None, None)
_REMEMBERED = 32
_MOST_TIES = 1_000
# Distances, in usual steps.
_NEAR, _FAR = 4, 10
_YEAR = 365 * DAY
_LEAST_WAITS, _MOST_WAITS = 5, 200


@dataclass(slots=True)
class ClockHistory:
    """The records of an asset's samples, in a fixed amount of memory."""

    records: bytearray = field(default_factory=bytearray)
    """Of the first samples and the last ones."""
    dropped: int = 0
    """How many records there were between those."""
    span: tuple[float | None, float] | None = None
    """The positions of the dropped records. It has no lower end if the first are unknown."""
    hour: tuple[float, int] | None = None
    """The last dropped record that was the first of its hour."""

    def add(self, position: float, checksum: int) -> bool:
        """Whether older records were dropped to make room."""
        self.records += _record_of(position, checksum)
        if len(self.records) < _FULL:
            return False
        self._drop()
        return True

    def _drop(self) -> None:
        table = self._table()[_FIRST_KEPT - 1 : _FIRST_KEPT + _DROPPED_AT_ONCE + 1]
        positions = table["position"]
        if len(firsts := np.flatnonzero(np.diff(positions // _HOUR))):
            self.hour = table[firsts[-1] + 1].item()
        lowest = self.span[0] if self.span else math.inf
        if lowest is not None:
            lowest = min(lowest, float(positions[1:].min()))
        self.span = lowest, float(positions[-2:].min())
        self.dropped += _DROPPED_AT_ONCE
        del self.records[_FIRST_KEPT * _SIZE : (_FIRST_KEPT + _DROPPED_AT_ONCE) * _SIZE]

    def _table(self, last: int = 0) -> NDArray[np.void]:
        return np.frombuffer(bytes(self.records[-last * _SIZE :]), _RECORD)

    def is_early(self, record: bytes) -> bool:
        """Whether a record is among the first, so that dropped ones came after it."""
        return self.records.find(record, 0, _FIRST_KEPT * _SIZE) >= 0

    def may_have_dropped(self, position: float) -> bool:
        if self.span is None:
            return False
        lowest, highest = self.span
        return (lowest is None or lowest <= position) and position <= highest

    @property
    def lacks_start(self) -> bool:
        return self.span is not None and self.span[0] is None

    def bounds(self) -> tuple[float, float]:
        positions = self._table()["position"]
        return float(positions.min(initial=math.inf)), float(positions.max(initial=-math.inf))

    def position(self, back: int) -> float | None:
        """Of the sample that is `back` before the next."""
        if len(self.records) < back * _SIZE:
            return None
        return struct.unpack_from("<d", self.records, len(self.records) - back * _SIZE)[0]

    def step(self) -> float:
        """The usual distance between the last samples; 0 if none is known."""
        steps = np.diff(self._table(_COMPARED)["position"])
        steps = np.sort(steps[steps > 0])
        return float(steps[(len(steps) - 1) // 2]) if len(steps) else 0.0

    def tells_samples_apart(self) -> bool:
        """Whether readings vary, unlike those of a machine at rest or of a few switches."""
        checksums = self._table(_COMPARED)["checksum"].tolist()
        return len(set(checksums)) == len(checksums)


def follows(stamp: Stamp, last: Stamp) -> bool:
    """Time decides before the number, since a sender that restarts may count from 0 again."""
    (time, number), (last_time, last_number) = stamp, last
    if time != last_time and time is not None and last_time is not None:
        return time > last_time
    if number is not None and last_number is not None:
        return number > last_number
    return time is None or last_time is None


def past_midnight(stamp: Stamp, last: Stamp) -> Stamp:
    """A bare time of day belongs to the day that brings it nearest to the last one."""
    time, number = stamp
    if time is None or last[0] is None:
        return stamp
    return time + DAY * round((last[0] - time) / DAY), number


class Order(Enum):
    """Where a sample stands to those that have counted."""

    NEXT = auto()
    LATE = auto()
    """It has counted already, or a later one has overtaken it."""
    STARTS_OVER = auto()
    """It is new, and the clock or the count has gone back."""
    AFTER_STRAY = auto()
    """It goes on from the sample before the last, whose stamp was wrong."""


def _position(stamp: Stamp) -> float | None:
    return stamp[1] if stamp[0] is None else stamp[0]


@dataclass(slots=True)
class Clock:
    """State files hold these fields by name."""

    last: Stamp = UNSTAMPED
    """Of the latest sample that counted."""
    was_timed: bool = False
    """Whether the latest sample had a time of its own."""
    history: ClockHistory = field(default_factory=ClockHistory)
    highest: float | None = None
    """Once the clock has gone back: up to here, a later stamp may be a replay too."""
    peak: float | None = None
    """Where the count last wrapped, or the hour was repeated."""
    is_resumed: bool = False
    """Whether no sample has counted since a restart, after which a replay is expected."""
    passed: Stamp | None = None
    """Of the latest message, if that was skipped."""
    passed_checksum: int = 0
    passed_is_new: bool = False
    """Whether that message had certainly not counted."""
    unchecked: int = 0
    """How many more samples of the present replay may lack a record."""
    leap: Stamp | None = None
    """Of a sample that lay too far ahead, if none has counted since."""
    wrong_times: list[float] = field(default_factory=list)
    resets: list[Stamp] = field(default_factory=list)
    """Where the latest resets came."""
    run: str = ""
    earlier_runs: dict[str, Stamp] = field(default_factory=dict)

    def place(self, stamp: Stamp, checksum: int) -> Order:
        """Place a sample in the order. Unless it is late, `advance` is to follow."""
        if self.highest is None and self.passed is None and follows(stamp, self.last):
            return Order.NEXT
        position, last = _position(stamp), self.last[stamp[0] is None]
        if position is None or last is None:
            return Order.NEXT
        if follows(stamp, self.last):
            order = self._place_ahead(position, last, checksum)
        else:
            order = self._place_behind(stamp, position, last, checksum)
        if order is Order.LATE:
            self.passed, self.passed_checksum = stamp, checksum
        elif order is not Order.NEXT:
            self.highest = self.history.bounds()[1]
        if order is Order.AFTER_STRAY:
            self.wrong_times = [*self.wrong_times, last][-_REMEMBERED:]
        return order

    def _place_ahead(self, position: float, last: float, checksum: int) -> Order:
        self.passed_is_new, record = False, _record_of(position, checksum)
        if self.highest is not None and position <= self.highest and position != last:
            if record in self.history.records and self._is_replay(record):
                return self._replayed(record)
        elif self.highest is not None and position > self.highest and not self.passed:
            self.highest = None
        if self._goes_on_unchecked(position, last):
            return Order.LATE
        return Order.LATE if self.unchecked and position in self.wrong_times else Order.NEXT

    def _place_behind(self, stamp: Stamp, position: float, last: float, checksum: int) -> Order:
        history, record = self.history, _record_of(position, checksum)
        first = _position(self.passed) if self.passed and self.passed_is_new else None
        self.passed_is_new = False
        is_recorded = record in history.records or (position, checksum) == history.hour
        if is_recorded and self.passed:
            return self._replayed(record)
        repeats = self._wraps(stamp) or self._repeats_hour(stamp[0], last)
        if is_recorded and (not repeats or self._is_replay(record)):
            return self._replayed(record)
        if self._goes_on_unchecked(position, last):
            return Order.LATE
        is_tie, is_second = stamp[1] is None, first is not None and first < position
        if position == last and not repeats and (is_tie or not is_second):
            return Order.NEXT if is_tie and history.position(_MOST_TIES) != last else Order.LATE
        if repeats:
            self.peak = last
            return Order.STARTS_OVER
        if self._may_have_counted(position):
            self.unchecked = self.unchecked or history.dropped
            return Order.LATE
        self.unchecked = 0
        # One new sample from the past may be late or stray itself, so it takes two as a rule.
        if self._shows_stray(position, last):
            return Order.AFTER_STRAY
        if first is not None and is_second:
            before = history.position(2)
            return Order.AFTER_STRAY if before is None or before < first else Order.STARTS_OVER
        self.passed_is_new = True
        return Order.LATE

    def _is_replay(self, record: bytes) -> bool:
        """Whether a known record is a replay: steady readings repeat it when a counter wraps."""
        if self.history.tells_samples_apart():
            return True
        if (position := _position(self.passed or UNSTAMPED)) is None:
            return False
        passed, records = _record_of(position, self.passed_checksum), self.history.records
        return passed + record in records and not records.endswith(passed)

    def _replayed(self, record: bytes) -> Order:
        history = self.history
        precedes_dropped = history.is_early(record) or record not in history.records
        self.unchecked = history.dropped if precedes_dropped else 0
        return Order.LATE

    def _goes_on_unchecked(self, position: float, last: float) -> bool:
        """Whether a replay is going through an earlier turn of the count or the hour."""
        passed = _position(self.passed or UNSTAMPED)
        if not self.unchecked or passed is None or self.peak is None or position > self.peak:
            return False
        if position > last and not 0 <= position - passed <= _NEAR * self.history.step():
            return False
        self.unchecked -= 1
        return True

    def _wraps(self, stamp: Stamp) -> bool:
        """Whether a count has gone back to its start, as when it overflows or its sender boots."""
        (time, number), (last_time, last) = stamp, self.last
        if number is None or last is None or time not in (None, last_time) or number >= last:
            return False
        # Where no record would show a replay, only an overflow will do.
        is_full = last >= 255 and int(last + 1).bit_count() == 1
        if not is_full and ((self.history.lacks_start and self.is_resumed) or time != last_time):
            return False
        is_first = time is None and number == self.history.bounds()[0]
        return is_first or (number < _FIRST_KEPT and number <= last / 8)

    def _repeats_hour(self, time: float | None, last: float) -> bool:
        """Whether the clock was put back by an hour on the hour, as at the end of summer time."""
        if time is None or not (last - _HOUR < time < last and time // _HOUR == last // _HOUR):
            return False
        history = self.history
        if history.may_have_dropped(time) and (history.hour or (0,))[0] // _HOUR != time // _HOUR:
            return False
        return time + _HOUR - last <= min(_NEAR * history.step(), _HOUR / 2 + history.step() / 2)

    def _may_have_counted(self, position: float) -> bool:
        """Whether a sample without a record is taken for a replay: only where one is expected."""
        history = self.history
        if not (self.is_resumed or self.unchecked):
            return False
        if history.lacks_start and history.may_have_dropped(position):
            return True
        if 0 <= position < _FIRST_KEPT * history.step():
            return False
        # A replay may begin before the first sample that counted.
        is_before = self.is_resumed and 0 < history.bounds()[0] - position < _YEAR
        return is_before or history.may_have_dropped(position)

    def _shows_stray(self, position: float, last: float) -> bool:
        """Whether a new sample lies much nearer to the one before the last than to the last."""
        if (before := self.history.position(2)) is None:
            return last - position > _HOUR
        return 0 < _FAR * (position - before) < last - position

    def advance(self, stamp: Stamp, checksum: int) -> None:
        """Count a sample."""
        (time, number), (last_time, last_number) = stamp, self.last
        position = number if time is None and last_time is None else time
        if position is not None and self.history.add(position, checksum) and self.highest:
            self.highest = self.history.bounds()[1]
        self.last = last_time if time is None else time, last_number if number is None else number
        self.was_timed, self.passed, self.leap = time is not None, None, None
        self.is_resumed, self.unchecked = False, 0

    def confirms_leap(self, stamp: Stamp) -> bool:
        """Whether this is the second sample in a row from far ahead."""
        first, self.leap = self.leap, stamp
        return first is not None and follows(stamp, first)

    def begins_run(self, run: str, stamp: Stamp) -> bool:
        """Change to another run, unless this is a replay of an earlier one."""
        if not follows(stamp, self.earlier_runs.get(run, UNSTAMPED)):
            self.passed, self.passed_is_new = stamp, False
            return False
        self.earlier_runs.pop(run, None)
        runs = [*self.earlier_runs.items(), (self.run, self.last)][-_REMEMBERED:]
        self.run, self.last, self.earlier_runs = run, UNSTAMPED, dict(runs)
        self.history, self.highest, self.peak, self.wrong_times = ClockHistory(), None, None, []
        return True

    def admits_reset(self, stamp: Stamp) -> bool:
        """Whether a reset is new. One without a stamp starts the clock over as well."""
        position, last = _position(stamp), self.last[stamp[0] is None]
        if position is None:
            # In a replay, it comes straight after the same sample as it did before.
            if self.passed in self.resets:
                return False
            stamp, self.last, self.highest = self.last, UNSTAMPED, None
        elif self.last == UNSTAMPED:
            return True
        elif stamp in self.resets and (self.passed or not follows(stamp, self.last)):
            return False
        elif last is not None and not follows(stamp, self.last) and follows(self.last, stamp):
            goes_back = self._wraps(stamp) or self._repeats_hour(stamp[0], last)
            if not (goes_back or self._shows_stray(position, last)):
                return False
        self.resets = [*self.resets, stamp][-_REMEMBERED:]
        return True

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Clock":
        """JSON has no tuples, and stamps are compared as tuples."""
        history = _history_of(fields)
        clock = cls(**fields, history=history)
        for name in ("last", "passed", "leap"):
            setattr(clock, name, fields[name] and tuple(fields[name]))
        clock.resets = list(map(tuple, fields["resets"]))
        clock.earlier_runs = {run: tuple(last) for run, last in fields["earlier_runs"].items()}
        return clock


def _history_of(fields: dict[str, Any]) -> ClockHistory:
    """Take the history out of a saved clock."""
    if saved := fields.pop("history", None):
        span, hour = (saved[name] and tuple(saved[name]) for name in ("span", "hour"))
        return ClockHistory(bytearray(b64decode(saved["records"])), saved["dropped"], span, hour)
    # Version 0.1 kept only the checksums of the samples at the last time.
    ties, before, (time, number) = fields.pop("ties"), fields.pop("before"), fields["last"]
    if (position := _position((time, number))) is None:
        return ClockHistory()
    known = [(before, 0)] * (before is not None) + [(position, checksum) for checksum in ties]
    records = bytearray().join(_record_of(*pair) for pair in known)
    if time is not None and before is None and not fields["resets"]:
        return ClockHistory(records)
    return ClockHistory(records, sys.maxsize, (None, position if before is None else before))


class PeriodEstimate:
    """The usual time between samples, for a model that does not know it, from the first ones."""

    def __init__(self, period: float | None) -> None:
        self.period, self.is_known = period, period is not None
        self.waits: list[float] = []

    def steps(self, wait: float) -> int:
        if wait > 0 and not self.is_known:
            self.learn(wait)
        return count_periods_once(wait, self.period) if self.period else 1

    def learn(self, wait: float) -> None:
        self.waits.append(wait)
        if len(self.waits) >= _LEAST_WAITS:
            self.period = find_period(np.array(self.waits))
        self.is_known = len(self.waits) >= _MOST_WAITS
