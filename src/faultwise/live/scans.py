"""One asset's readings, which come a tag at a time, gathered into the rows of a long export.

`number_scans` says which readings share a row. What a stream adds is when a row is closed: once it
has every tag, once every tag has gone on to a later row, or once the stream has left it behind.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from faultwise.logs.exports.scans import number_scans

# In periods: how far apart one scan's stamps may lie, and how much it takes to know the tags' pace.
_MOMENT, _WARM_UP = 0.25, 3
_MOST_LAG = 1_000
_CONTEXT_ROWS = 12
_MOST_OPEN = 50_000
_MOST_COUNT = 400
_SELDOM = 10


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
    mark: float | None = None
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
    """Whether the sender vouches that a value stands until it sends another."""
    open: dict[tuple[float, str], Reading] = field(default_factory=dict)
    context: list[list[tuple[float, str]]] = field(default_factory=list)
    """The times and tags of the last closed rows."""
    arrivals: tuple[float, float] | None = None
    """The times of the last two readings. One may be stray, so the earlier marks the progress."""
    step: float = 0.0
    """The shortest time between a tag's readings of late."""
    lag: float = 0.0
    """How far behind the others a tag has been known to come."""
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
        if tag.mark is not None and time < tag.mark:
            self._go_back(name, tag.mark, time, may_be_replay)
        elif tag.mark is not None and time > tag.mark:
            self.step = min(time - tag.mark, 1.1 * self.step or math.inf)
        tag.count += key not in self.open
        tag.mark, self.open[key] = time, reading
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

    def _go_back(self, name: str, mark: float, time: float, may_be_replay: bool) -> None:
        others = [t.mark for n, t in self.tags.items() if n != name and t.mark is not None]
        is_alone = others and mark - max(others) > self.lag + _WARM_UP * self._pace()
        if is_alone and (mark, name) in self.open:
            self.late.append(self.open.pop((mark, name)))
            return
        # Open rows are still completed after a late reading or a replay, but not on a new clock.
        self._close(everything=not may_be_replay and mark - time > _CONTEXT_ROWS * self._pace())
        for tag in self.tags.values():
            tag.mark = None
        self.arrivals = None

    def _pace(self) -> float:
        return self.period or self.step

    def _close(self, everything: bool) -> None:
        if not self.open:
            return
        marks = [tag.mark for tag in self.tags.values() if tag.mark is not None]
        horizon = math.inf if everything else max(marks, default=-math.inf)
        due = sorted((r for r in self.open.values() if r.time <= horizon), key=attrgetter("time"))
        if due and not self._is_scan(due):
            due = self._close_passed(due, everything)
        if due and self._is_scan(due):
            self._emit(due, set())

    def _is_scan(self, readings: Sequence[Reading]) -> bool:
        """Whether these are one reading of every tag, a moment apart."""
        return (
            len(readings) == len(self.tags) > (0 if self.period else 1)
            and readings[-1].time - readings[0].time <= _MOMENT * self._pace()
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
        held, pace = self._held_tags(), self._pace()
        marks = [tag.mark for name, tag in self.tags.items() if name not in held]
        progress = min(self.arrivals) if self.arrivals else -math.inf
        passed = min(-math.inf if mark is None else mark for mark in marks)
        limit = max(passed, progress - max(self.lag, pace)) if pace else passed
        is_warming_up = not self.context and progress - due[0].time < _WARM_UP * pace
        if everything:
            limit = math.inf
        elif is_warming_up or limit <= due[0].time + _MOMENT * pace:
            return due
        past = [pair for row in self.context for pair in row]
        past = past if past and past[-1][0] < due[-1].time else []
        rows = self._number([*past, *(reading[:2] for reading in due)], held)
        closed = set(rows[: len(past)]) - {-1}
        numbered = list(zip(rows[len(past) :], due, strict=True))
        reached = [(row, r.time) for row, r in numbered if r.time <= limit and r.tag not in held]
        first_open, time = reached[-1] if reached else (0, limit)
        first_open += limit - time > pace
        rest = []
        for row, group in groupby(sorted(numbered, key=itemgetter(0)), itemgetter(0)):
            readings = [reading for _, reading in group]
            if row in closed and any(reading.tag not in held for reading in readings):
                self.is_spread |= readings[0].time - past[-1][0] > _MOMENT * pace
                self._refuse(readings)
            elif row in closed or (row < 0 and everything and not self.by_exception):
                self._note(readings)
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
        last, moment, context = own[-1], _MOMENT * self._pace(), self.context
        if context and last.time <= (closed := context[-1][-1][0]) + moment:
            # A whole row from the past is for the asset's clock to judge.
            is_whole = 2 * len(own) > len(context[-1]) and abs(last.time - closed) > moment
            if not (is_whole or len(own) >= len(context[-1]) > 1 or last.time > closed):
                self._refuse(readings)
                return
            if last.time <= closed:
                context.clear()
        self.is_spread |= last.time - own[0].time > moment > 0
        context[:] = *context[-_CONTEXT_ROWS:], [reading[:2] for reading in own]
        self._note(readings)
        fresh = {reading.tag: reading.value for reading in own}
        holding = self.tags if self.by_exception else held
        kept = {name: self.tags[name].value for name in holding if name not in fresh}
        self.ready.append(Row(last.time, last.header, fresh, kept))

    def _refuse(self, readings: list[Reading]) -> None:
        """Readings whose row has been closed. Later rows wait for a tag that is as far behind."""
        pace, progress = self._pace(), min(self.arrivals or (-math.inf,))
        for reading in readings:
            tag = self.tags[reading.tag]
            is_new = tag.time is None or tag.time < reading.time
            if is_new and (behind := progress - reading.time) < _MOST_LAG * pace:
                self.lag = max(self.lag, behind + pace)
            if not (is_new and tag.holds):
                self.late.append(reading)
        self._note(readings)

    def _note(self, readings: list[Reading]) -> None:
        """Take readings out of the open ones, and keep the values that may hold."""
        earliest = self.context[-1][0][0] - self._pace() if self.context else -math.inf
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
