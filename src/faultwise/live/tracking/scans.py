"""One asset's readings, which come a tag at a time, gathered into the rows of a long export.

`number_scans` says which readings share a row. What a stream adds is when a row is closed: once it
has every tag, or once the watermark has passed it. The watermark is the time that every tag has
reached or, if that is later, the stream's time less the allowed lateness.
"""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from faultwise.live.messages.reader import Message
from faultwise.live.models import StreamModel
from faultwise.live.tracking.clocks import past_midnight
from faultwise.logs.exports.scans import number_scans

# In periods: how far apart one scan's stamps may lie, and how long until the tags' rates are known.
_JITTER, _WARM_UP = 0.25, 3
_MOST_LAG = 1_000  # periods
_CONTEXT_ROWS = 12
_MOST_OPEN = 50_000
_MOST_COUNT = 400  # readings of a tag, at which all counts are halved
_SELDOM = 10  # a tag that comes this many times less often than another is held
# A scan without times is over after this much of a period.
_LONGEST_SCAN = 0.9


class Reading(NamedTuple):
    time: float
    tag: str
    value: Any
    header: Any = None
    """What a row takes from the reading that gives it its time."""


class Row(NamedTuple):
    time: float
    header: Any
    fresh: dict[str, Any]
    held: dict[str, Any]


@dataclass(slots=True)
class _Tag:
    holds: bool
    """Whether it may be sent only when it changes."""
    latest: float | None = None
    """The time of its latest reading, since the clock last went back."""
    count: float = 0
    repeats: float = 0
    time: float | None = None
    value: Any = None
    """With `time`, its latest reading in a closed row."""


@dataclass(slots=True)
class Scans:
    period: float | None
    """Of the model, if it has one."""
    tags: dict[str, _Tag]
    by_exception: bool = False
    """Whether the sender reports by exception, so that each value stands until the next."""
    open: dict[tuple[float, str], Reading] = field(default_factory=dict)
    context: list[list[tuple[float, str]]] = field(default_factory=list)
    """The times and tags of the last closed rows."""
    arrivals: tuple[float, float] | None = None
    """The times of the last two readings. One may be stray, so the earlier marks the progress."""
    step: float = 0.0
    """The shortest time between a tag's readings of late."""
    lag: float = 0.0
    """The allowed lateness: how far behind the others a tag has come."""
    is_spread: bool = False
    """Whether each tag has its own clock."""
    ready: list[Row] = field(default_factory=list)
    late: list[Reading] = field(default_factory=list)

    @classmethod
    def of(
        cls, period: float | None, expected: Iterable[tuple[str, bool]], by_exception: bool = False
    ) -> "Scans":
        """`expected` gives each tag that a row waits for, and whether it may hold."""
        return cls(period, {name: _Tag(holds) for name, holds in expected}, by_exception)

    def add(self, reading: Reading, holds: bool, may_be_replay: bool = False) -> None:
        time, name = key = reading[:2]
        tag = self.tags.get(name) or self.tags.setdefault(name, _Tag(holds))
        if tag.latest is not None and time < tag.latest:
            self._go_back(name, tag.latest, time, may_be_replay)
        elif tag.latest is not None and time > tag.latest:
            self.step = min(time - tag.latest, 1.1 * self.step or math.inf)
        tag.count += key not in self.open
        tag.latest, self.open[key] = time, reading
        self.arrivals = (self.arrivals[1] if self.arrivals else time), time
        is_behind = self.context and time < self.context[-1][0][0]
        if is_behind or len(self.open) > _MOST_OPEN:
            self._close(everything=len(self.open) > _MOST_OPEN)
        elif len(self.open) == len(self.tags):
            readings = sorted(self.open.values(), key=attrgetter("time"))
            if self._is_scan(readings):
                self._emit(readings, set())

    def take(self, everything: bool = False) -> tuple[list[Row], list[Reading]]:
        """The rows that can be closed, and the readings that came too late for theirs."""
        self._close(everything)
        taken, self.ready, self.late = (self.ready, self.late), [], []
        return taken

    def begin_with(self, present: Sequence[Reading]) -> None:
        """Take the values that stand, however long ago each changed. The first make a row."""
        is_first = all(tag.time is None for tag in self.tags.values())
        for time, name, value, _ in present:
            self.tags[name].time, self.tags[name].value = time, value
        if is_first:
            last = max(present, key=attrgetter("time"))
            self.ready.append(Row(last.time, last.header, {r.tag: r.value for r in present}, {}))

    def reopen(self, reading: Reading) -> None:
        """Take back a reading that was answered alone."""
        self.context.clear()
        self.open[reading[:2]] = reading

    def _go_back(self, name: str, latest: float, time: float, may_be_replay: bool) -> None:
        others = [t.latest for n, t in self.tags.items() if n != name and t.latest is not None]
        is_alone = others and latest - max(others) > self.lag + _WARM_UP * self._interval()
        if is_alone and (latest, name) in self.open:
            self.late.append(self.open.pop((latest, name)))
            return
        # Open rows are still completed after a late reading or a replay, but not on a new clock.
        self._close(
            everything=not may_be_replay and latest - time > _CONTEXT_ROWS * self._interval()
        )
        for tag in self.tags.values():
            tag.latest = None
        self.arrivals = None

    def _interval(self) -> float:
        return self.period or self.step

    def _close(self, everything: bool) -> None:
        if not self.open:
            return
        latest_times = [tag.latest for tag in self.tags.values() if tag.latest is not None]
        horizon = math.inf if everything else max(latest_times, default=-math.inf)
        due = sorted((r for r in self.open.values() if r.time <= horizon), key=attrgetter("time"))
        if due and not self._is_scan(due):
            due = self._close_passed(due, everything)
        if due and self._is_scan(due):
            self._emit(due, set())

    def _is_scan(self, readings: Sequence[Reading]) -> bool:
        """Whether these are one reading of every tag, within the jitter."""
        return (
            len(readings) == len(self.tags) > (0 if self.period else 1)
            and readings[-1].time - readings[0].time <= _JITTER * self._interval()
            and len({reading.tag for reading in readings}) == len(readings)
        )

    def _held_tags(self) -> set[str]:
        """As in a long export: the states that come only as they change, or very seldom."""
        most = max(tag.count for tag in self.tags.values())
        if self.by_exception and most <= _WARM_UP:
            return set()
        return {
            name
            for name, tag in self.tags.items()
            if tag.holds and (2 if tag.repeats <= 0.1 * tag.count else _SELDOM) * tag.count <= most
        }

    def _close_passed(self, due: list[Reading], everything: bool) -> list[Reading]:
        """Close the rows that no more readings will join, and give the other readings."""
        held, interval = self._held_tags(), self._interval()
        latest_times = [tag.latest for name, tag in self.tags.items() if name not in held]
        progress = min(self.arrivals) if self.arrivals else -math.inf
        passed = min(-math.inf if latest is None else latest for latest in latest_times)
        watermark = max(passed, progress - max(self.lag, interval)) if interval else passed
        is_warming_up = not self.context and progress - due[0].time < _WARM_UP * interval
        if everything:
            watermark = math.inf
        elif is_warming_up or watermark <= due[0].time + _JITTER * interval:
            return due
        past = [pair for row in self.context for pair in row]
        past = past if past and past[-1][0] < due[-1].time else []
        rows = self._number([*past, *(reading[:2] for reading in due)], held)
        closed = set(rows[: len(past)]) - {-1}
        numbered = list(zip(rows[len(past) :], due, strict=True))
        reached = [
            (row, r.time) for row, r in numbered if r.time <= watermark and r.tag not in held
        ]
        first_open, time = reached[-1] if reached else (0, watermark)
        first_open += watermark - time > interval
        rest = []
        for row, group in groupby(sorted(numbered, key=itemgetter(0)), itemgetter(0)):
            readings = [reading for _, reading in group]
            if row in closed and any(reading.tag not in held for reading in readings):
                self.is_spread |= readings[0].time - past[-1][0] > _JITTER * interval
                self._drop_late(readings)
            elif row in closed or (row < 0 and everything and not self.by_exception):
                self._consume(readings)
            elif 0 <= row < first_open or (row < 0 and everything):
                self._emit(readings, held)
            else:
                rest += readings
        return sorted(rest, key=attrgetter("time"))

    def _number(self, readings: Sequence[tuple[float, str]], held: set[str]) -> list[int]:
        codes = {name: code for code, name in enumerate(self.tags)}
        seconds = np.array([time for time, _ in readings], float)
        tags = np.array([codes[name] for _, name in readings])
        is_held = np.array([name in held for name in codes])[tags]
        if is_held.all():
            return [-1] * len(readings)
        return number_scans(seconds, np.zeros_like(tags), tags, is_held, self.period).tolist()

    def _emit(self, readings: list[Reading], held: set[str]) -> None:
        own = [reading for reading in readings if reading.tag not in held] or readings
        last, jitter, context = own[-1], _JITTER * self._interval(), self.context
        if context and last.time <= (closed := context[-1][-1][0]) + jitter:
            # A whole row from the past is for the asset's clock to judge.
            is_whole = 2 * len(own) > len(context[-1]) and abs(last.time - closed) > jitter
            if not (is_whole or len(own) >= len(context[-1]) > 1 or last.time > closed):
                self._drop_late(readings)
                return
            if last.time <= closed:
                context.clear()
        self.is_spread |= last.time - own[0].time > jitter > 0
        context[:] = *context[-_CONTEXT_ROWS:], [reading[:2] for reading in own]
        self._consume(readings)
        fresh = {reading.tag: reading.value for reading in own}
        holding = self.tags if self.by_exception else held
        kept = {name: self.tags[name].value for name in holding if name not in fresh}
        self.ready.append(Row(last.time, last.header, fresh, kept))

    def _drop_late(self, readings: list[Reading]) -> None:
        """Readings whose row has been closed. Later rows wait for a tag that is as far behind."""
        interval, progress = self._interval(), min(self.arrivals or (-math.inf,))
        for reading in readings:
            tag = self.tags[reading.tag]
            is_new = tag.time is None or tag.time < reading.time
            if is_new and (behind := progress - reading.time) < _MOST_LAG * interval:
                self.lag = max(self.lag, behind + interval)
            if not (is_new and tag.holds):
                self.late.append(reading)
        self._consume(readings)

    def _consume(self, readings: list[Reading]) -> None:
        """Take readings out of the open ones, and keep the values that may hold."""
        earliest = self.context[-1][0][0] - self._interval() if self.context else -math.inf
        for time, name, value, _ in readings:
            del self.open[time, name]
            tag = self.tags[name]
            if tag.time is None or time >= min(tag.time, earliest):
                is_repeat = tag.time is not None and time > tag.time and value == tag.value
                tag.repeats += is_repeat and not self.by_exception
                tag.time, tag.value = time, value
            if tag.count > _MOST_COUNT + len(self.open):
                for other in self.tags.values():
                    other.count, other.repeats = other.count / 2, other.repeats / 2

    def to_json(self) -> list[Any]:
        readings = list(map(tuple, self.open.values()))
        rest = self.arrivals, self.step, self.lag, self.is_spread
        return [self.period, self.tags, readings, self.context, *rest]

    @classmethod
    def from_json(cls, saved: list[Any]) -> "Scans":
        period, tags, readings, context, arrivals, step, lag, is_spread = saved
        scans = cls(period, {name: _Tag(**tag) for name, tag in tags.items()})
        scans.open = {(fields[0], fields[1]): Reading(*fields) for fields in readings}
        scans.context = [[(time, name) for time, name in row] for row in context]
        scans.arrivals = arrivals and tuple(arrivals)
        scans.step, scans.lag, scans.is_spread = step, lag, is_spread
        return scans


@dataclass(slots=True)
class _ScanCounter:
    """Numbers the scans of readings that have no time. No scan has a tag twice."""

    number: int = 0
    began: float = 0.0
    tags: list[str] = field(default_factory=list)
    last: list[str] = field(default_factory=list)
    order: list[str] = field(default_factory=list)
    """Of the tags, once two scans in a row have had the same."""

    def number_of(self, tag: str, now: float, period: float | None) -> int:
        tags, order = self.tags, self.order
        is_over = tag in tags or (period and now - self.began > _LONGEST_SCAN * period)
        if tags and tag in order and tags[-1] in order:
            is_over = is_over or order.index(tag) < order.index(tags[-1])
        if is_over and tags:
            self.order = tags if tags == self.last and len(tags) > 1 else order
            self.number, self.last, self.tags = self.number + 1, tags, []
        if not self.tags:
            self.began = now
        self.tags.append(tag)
        return self.number


@dataclass(slots=True)
class Assembly:
    """Turns an asset's messages of one tag each into messages of a whole row."""

    scans: Scans
    counter: _ScanCounter | None
    """Where the readings have no times."""
    run: str
    is_tagged: bool = False
    """Whether a tag or topic has named a signal. If not, these may be samples with gaps."""
    alone: Reading | None = None
    """The last reading, if it was answered at once since no other signal had come."""

    @classmethod
    def starting_with(cls, message: Message) -> "Assembly":
        model, is_timed = message.model, message.stamp[0] is not None
        expected = [(name, name not in model.units) for name in model.lacking({}, ())]
        scans = Scans.of(model.period if is_timed else 1.0, expected)
        return cls(scans, None if is_timed else _ScanCounter(), message.run)

    def suits(self, message: Message) -> bool:
        is_first_timed = self.counter is not None and message.stamp[0] is not None
        is_tag = self.is_tagged or message.signal is not None
        return is_tag and not is_first_timed and message.run in ("", self.run)

    def add(self, message: Message, now: float, may_be_replay: bool) -> None:
        model, scans, stamp = message.model, self.scans, message.stamp
        latest = scans.arrivals[1] if scans.arrivals else None
        if message.is_time_of_day:
            stamp = past_midnight(stamp, (latest, None))
        self.is_tagged |= message.is_tag
        header = stamp, message.is_time_of_day, message.echo, message.when
        for name in [message.signal] if message.signal else model.fed_by([*message.readings]):
            if self.counter:
                period = model.period if model.layout.dated else None
                time: float = self.counter.number_of(name, now, period)
            else:
                time = (latest or 0.0) if stamp[0] is None else stamp[0]
            if self.alone and self.alone.tag != name:
                scans.reopen(self.alone)
            reading = Reading(time, name, message.readings.get(name), header)
            scans.add(reading, name not in model.units, may_be_replay)
            self.alone = None

    def take(
        self, model: StreamModel, asset: str, everything: bool
    ) -> tuple[list[Message], list[Reading]]:
        """The rows that are closed, and the readings that came too late."""
        scans = self.scans
        if scans.open and not self.is_tagged and len(self.heard()) == 1:
            self.alone, everything = next(reversed(scans.open.values())), True
        rows, late = scans.take(everything)
        return [self._message(model, asset, row) for row in rows], late

    def heard(self) -> list[str]:
        return [name for name, tag in self.scans.tags.items() if tag.count]

    def _message(self, model: StreamModel, asset: str, row: Row) -> Message:
        (time, number), is_time_of_day, echo, when = row.header
        # A replay that begins later has other held values, so they are no part of the checksum.
        numbers = {name: value for name, value in row.fresh.items() if name in model.units}
        checksum = zlib.crc32(orjson.dumps(numbers or row.fresh, option=orjson.OPT_SORT_KEYS))
        return Message(
            model,
            asset,
            is_run=False,
            run=self.run,
            stamp=(time, number),
            is_time_of_day=is_time_of_day,
            is_reset=False,
            readings=row.held | row.fresh,
            checksum=checksum,
            echo=echo,
            when=when,
        )

    def to_json(self) -> list[Any]:
        alone = self.alone and tuple(self.alone)
        return [self.scans.to_json(), self.counter, self.run, self.is_tagged, alone]

    @classmethod
    def from_json(cls, saved: list[Any]) -> "Assembly":
        scans, counter, run, is_tagged, alone = saved
        counter, alone = counter and _ScanCounter(**counter), alone and Reading(*alone)
        return cls(Scans.from_json(scans), counter, run, is_tagged, alone)
