"""An asset's messages of one tag each, turned into messages of a whole row."""

import zlib
from dataclasses import dataclass, field
from typing import Any

import orjson

from faultwise.live.clocks import past_midnight
from faultwise.live.messages import Message
from faultwise.live.models import Watched
from faultwise.live.scans import Reading, Row, Scans

# A scan without times is over after this much of a period.
_LONGEST_TURN = 0.9


@dataclass(slots=True)
class _Turns:
    """Numbers the scans of readings that have no time. No scan has a tag twice."""

    number: int = 0
    began: float = 0.0
    tags: list[str] = field(default_factory=list)
    last: list[str] = field(default_factory=list)
    order: list[str] = field(default_factory=list)
    """Of the tags, once two scans in a row have had the same."""

    def number_of(self, tag: str, now: float, period: float | None) -> int:
        tags, order = self.tags, self.order
        is_over = tag in tags or (period and now - self.began > _LONGEST_TURN * period)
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
    scans: Scans
    turns: _Turns | None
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
        return cls(scans, None if is_timed else _Turns(), message.run)

    def suits(self, message: Message) -> bool:
        is_first_timed = self.turns is not None and message.stamp[0] is not None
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
            if self.turns:
                period = model.period if model.layout.dated else None
                time: float = self.turns.number_of(name, now, period)
            else:
                time = (latest or 0.0) if stamp[0] is None else stamp[0]
            if self.alone and self.alone.tag != name:
                scans.reopen(self.alone)
            reading = Reading(time, name, message.readings.get(name), header)
            scans.add(reading, name not in model.units, may_be_replay)
            self.alone = None

    def take(
        self, model: Watched, asset: str, everything: bool
    ) -> tuple[list[Message], list[Reading]]:
        """The rows that are closed, and the readings that came too late."""
        scans = self.scans
        if scans.open and not self.is_tagged and len(self.heard()) == 1:
            self.alone, everything = next(reversed(scans.open.values())), True
        rows, late = scans.take(everything)
        return [self._message(model, asset, row) for row in rows], late

    def heard(self) -> list[str]:
        return [name for name, tag in self.scans.tags.items() if tag.count]

    def _message(self, model: Watched, asset: str, row: Row) -> Message:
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
        return [self.scans.to_json(), self.turns, self.run, self.is_tagged, alone]

    @classmethod
    def from_json(cls, saved: list[Any]) -> "Assembly":
        scans, turns, run, is_tagged, alone = saved
        turns, alone = turns and _Turns(**turns), alone and Reading(*alone)
        return cls(Scans.from_json(scans), turns, run, is_tagged, alone)
