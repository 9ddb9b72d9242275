"""What is kept about each asset, and how a message changes its clock, belief and cases."""

from base64 import b64encode
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson

from faultwise.errors import FaultwiseError, listing
from faultwise.filtering.protocol import NOT_ASSESSED, State
from faultwise.live.messages.reader import Message
from faultwise.live.models import Belief, Reply, StreamModel
from faultwise.live.options import MOST_ASSETS, MOST_BELIEF_BYTES, WatchOptions
from faultwise.live.reporting import Reporter
from faultwise.live.tracking.cases import Cases
from faultwise.live.tracking.clocks import Clock, Order, PeriodEstimate, past_midnight
from faultwise.live.tracking.scans import Assembly
from faultwise.logs.names import folded
from faultwise.logs.timing.timeline import share_periods

_PLAIN = ("name", "is_run", "reply", "samples", "onset", "since", "seen")
Replies = list[tuple[str, Reply]]
"""Each reply, after the name of its asset."""
_ROWS_TO_SEE_ALL_TAGS = 10


@dataclass(slots=True, eq=False)
class Asset:
    name: str
    model: StreamModel
    belief: Belief
    is_run: bool = False
    """Whether its name came from the run key. Runs end, so these may be forgotten."""
    clock: Clock = field(default_factory=Clock)
    reply: Reply | None = None
    """The reply to the last sample, unless the belief has started over since."""
    samples: int = 0
    onset: int = 0
    """How many samples came before the present diagnosis."""
    since: Any = None
    """The time or number, as it was sent, of the first sample with this diagnosis."""
    seen: float = 0.0
    """When the last message came, by this computer's clock."""
    assembly: Assembly | None = None
    """Gathers its rows, where its readings come one tag at a time."""
    earlier: State | None = None
    """The belief before the last sample, if that came first or after a gap, to undo a stray one."""
    is_refitted: bool = False
    """Whether it was saved under another model, of which this one is no update."""
    cases: Cases = field(default_factory=Cases)

    @property
    def is_in_alarm(self) -> bool:
        reply = self.reply
        return reply is not None and reply["diagnosis"] not in (self.model.normal, NOT_ASSESSED)

    def to_bytes(self) -> bytes:
        """A line of JSON, and the bytes of the beliefs' arrays."""
        header = {name: getattr(self, name) for name in (*_PLAIN, "clock", "cases")}
        header["model"] = self.model.fingerprint
        header["assembly"] = self.assembly and self.assembly.to_json()
        states = {"arrays": self.belief.state(), "earlier": self.earlier or {}}
        for key, state in states.items():
            header[key] = [(name, a.dtype.str, a.shape, a.nbytes) for name, a in state.items()]
        arrays = (a.tobytes() for state in states.values() for a in state.values())
        line = orjson.dumps(header, default=lambda records: b64encode(records).decode())
        return b"".join([line, b"\n", *arrays])

    @staticmethod
    def name_in(saved: bytes) -> str:
        return orjson.loads(saved.partition(b"\n")[0])["name"]

    @classmethod
    def from_bytes(cls, saved: bytes, model: StreamModel) -> "Asset":
        """Under a model that was updated or fitted again, the clock and the cases go on."""
        line, _, rest = saved.partition(b"\n")
        header = orjson.loads(line)
        plain = {name: header[name] for name in _PLAIN}
        asset = cls(
            model=model, belief=model.start(), clock=Clock.from_json(header["clock"]), **plain
        )
        if "cases" in header:
            asset.cases = Cases.from_json(header["cases"])
        elif asset.reply and asset.is_in_alarm:
            asset.cases = Cases.of_episode(asset.reply, asset.since, asset.samples - asset.onset)
        if (owner := header.get("model", model.fingerprint)) != model.fingerprint:
            asset.reply, asset.is_refitted = None, owner not in model.ancestors
        if asset.is_refitted:
            return asset
        states: dict[str, dict[str, Any]] = {"arrays": {}, "earlier": {}}
        for key, state in states.items():
            for name, kind, shape, size in header.get(key, ()):
                state[name], rest = np.frombuffer(rest[:size], kind).reshape(shape), rest[size:]
        asset.belief.restore(states["arrays"])
        asset.earlier = states["earlier"] or None
        if assembly := header.get("assembly"):
            asset.assembly = Assembly.from_json(assembly)
        return asset


class Late(Exception):
    """A message that has counted already, or that a later one has overtaken."""


class Tracker:
    def __init__(
        self, model: StreamModel | None, options: WatchOptions, reporter: Reporter
    ) -> None:
        """`model` is that of all assets, if they share one."""
        self._options, self._reporter = options, reporter
        size = sum(array.nbytes for array in model.start().state().values()) if model else 1
        self._most_assets = options.most_assets or min(MOST_ASSETS, MOST_BELIEF_BYTES // size or 1)
        self.assets: dict[str, Asset] = {}
        self._by_folded_name: dict[str, Asset] = {}
        self._runs = OrderedDict[Asset, None]()
        """The assets that are runs, the longest silent first."""
        self.period = PeriodEstimate(options.period)
        """Used where the model does not know its period."""
        self._assembling: dict[Asset, None] = {}
        """The assets that have had a reading of one tag since their rows were last closed."""
        self.changed: set[Asset] = set()
        """The assets that have had a message since this was last emptied."""
        self.has_read = False
        """Whether a model has understood any value yet."""

    def add(self, asset: Asset) -> None:
        self.assets[asset.name] = self._by_folded_name[folded(asset.name)] = asset
        self.has_read |= asset.samples > 0
        if asset.is_run:
            self._runs[asset] = None

    def answer(self, message: Message, now: float, replies: Replies) -> None:
        """Add a message's replies. Those of single readings come with `close_rows`."""
        asset = self.assets.get(message.asset) or self._find(message)
        self.changed.add(asset)
        asset.seen = now
        if asset.is_run:
            self._runs.move_to_end(asset)
        if not ((message.signal or asset.assembly) and self._assemble(asset, message, replies)):
            self._count(asset, message, replies)

    def close_rows(self, replies: Replies, everything: bool = False) -> None:
        for asset in [*(self.assets.values() if everything else self._assembling)]:
            self._close_rows(asset, replies, everything)
        self._assembling.clear()

    def _assemble(self, asset: Asset, message: Message, replies: Replies) -> bool:
        """Whether a message has gone into a row."""
        if message.is_reset:
            self._close_rows(asset, replies, everything=not asset.clock.passed)
            return False
        may_begin = message.is_tag or asset.assembly or not asset.samples
        if asset.assembly and not asset.assembly.suits(message):
            self._close_rows(asset, replies, everything=True)
            asset.assembly = None
        if message.signal and may_begin and not asset.assembly:
            asset.assembly = Assembly.starting_with(message)
        if not asset.assembly:
            self._tell_lacking(asset, [*filter(None, [message.signal])])
            return False
        if (alone := asset.assembly.alone) and alone.tag != message.signal and asset.earlier:
            # That reading was not a sample after all, and will count with its row.
            asset.belief.restore(asset.earlier)
        asset.assembly.add(message, asset.seen, asset.clock.is_resumed)
        self._assembling[asset] = None
        return True

    def _close_rows(self, asset: Asset, replies: Replies, everything: bool) -> None:
        if not (assembly := asset.assembly):
            return
        rows, late = assembly.take(asset.model, asset.name, everything)
        for reading in late:
            what = f"reading {reading.tag!r}"
            self._reporter.late(str(_late(what, asset.name, reading.header[-1])))
        for row in rows:
            try:
                self._count(asset, row, replies)
            except Late as error:
                self._reporter.late(str(error))
            except FaultwiseError as error:
                self._reporter.malformed(str(error))
        if everything or (
            rows and asset.samples >= (2 if assembly.alone else _ROWS_TO_SEE_ALL_TAGS)
        ):
            self._tell_lacking(asset, assembly.heard())

    def _tell_lacking(self, asset: Asset, heard: list[str]) -> None:
        if heard and (lacking := asset.model.lacking({name: name for name in heard}, ())):
            self._reporter.once(listing(lacking), f"has no {listing(lacking)}; taken as missing")

    def _count(self, asset: Asset, message: Message, replies: Replies) -> None:
        clock, last = asset.clock, asset.clock.last[0]
        if message.is_time_of_day:
            message.stamp = past_midnight(message.stamp, clock.last)
        if message.is_reset:
            if not clock.admits_reset(message.stamp):
                raise _late("reset", message.asset, message.when)
            self._restart(asset, message, replies)
            if not message.readings:
                return
        if message.run and message.run != clock.run:
            if not clock.begins_run(message.run, message.stamp):
                raise _late("sample", message.asset, message.when)
            self._restart(asset, message, replies)
        elif (order := clock.place(message.stamp, message.checksum)) is not Order.NEXT:
            if order is Order.LATE:
                raise _late("sample", message.asset, message.when)
            last = self._go_back(asset, message, order)
        self._diagnose(asset, message, self._steps(asset, message, last, replies), replies)

    def _go_back(self, asset: Asset, message: Message, order: Order) -> float | None:
        """Report a step back, and give the time of the sample that this one follows, if known."""
        whose, clock = f" of {asset.name!r}" if asset.name else "", asset.clock
        if order is Order.STARTS_OVER:
            what = "count" if message.stamp[0] in (None, clock.last[0]) else "clock"
            remark = f"the {what}{whose} has gone back to {message.when}; its samples count"
            if what == "clock":
                self._reporter.remark(remark)
            else:
                self._reporter.once("count", remark)
            return None
        self._reporter.remark(f"the stream{whose} goes on from before its last stamp, a stray one")
        if asset.earlier:
            asset.belief.restore(asset.earlier)
            return clock.history.position(2)
        return None

    def _steps(self, asset: Asset, message: Message, last: float | None, replies: Replies) -> float:
        """The model's steps from the asset's sample at time `last` to this one."""
        clock, model, time = asset.clock, asset.model, message.stamp[0]
        if time is None or last is None or not (clock.was_timed and asset.reply):
            return 1
        if model.is_learnt:
            return share_periods(time - last, model.period) if model.period else 1
        if (steps := self.period.steps(time - last)) <= (most := model.most_steps):
            return steps
        if not clock.confirms_leap(message.stamp):
            raise FaultwiseError(
                f"follows a gap of {steps:,} steps, past the limit of {most:,}; "
                "if the next sample agrees, the belief starts over"
            )
        self._restart(asset, message, replies)
        return 1

    def _diagnose(self, asset: Asset, message: Message, steps: float, replies: Replies) -> None:
        model, options, belief = asset.model, self._options, asset.belief
        asset.earlier = belief.state() if steps > 2 or not asset.samples else None
        reply = belief.answer(message.readings, steps, message.echo.copy())
        asset.clock.advance(message.stamp, message.checksum)
        unread = [*model.unreadable(belief, message.readings)] if model.has_gaps(belief) else ()
        for subject, reason in unread:
            self._reporter.unreadable(subject, reason)
        if not self.has_read:
            cells = (cell for key, cell in message.readings.items() if key not in message.echo)
            self.has_read = sum(cell is not None for cell in cells) > len(unread)
        if options.probabilities:
            reply |= {f"P({fault})": chance for fault, chance in belief.probabilities().items()}

        if asset.reply is None or reply["diagnosis"] != asset.reply["diagnosis"]:
            asset.onset, asset.since = asset.samples, message.when
        asset.reply = reply
        asset.samples += 1
        events = asset.cases.step(reply, model, message.when, message.echo)
        if not options.episodes:
            replies.append((message.asset, reply))
        elif events:
            replies += [(message.asset, event) for event in events]

    def _restart(self, asset: Asset, message: Message, replies: Replies) -> None:
        events = asset.cases.reset(message.echo)
        if self._options.episodes:
            replies += [(message.asset, event) for event in events]
        asset.reply = asset.earlier = None
        asset.belief.reset()

    def _find(self, message: Message) -> Asset:
        """The asset under another spelling of its name, or else a new one."""
        name = message.asset
        if known := self._by_folded_name.get(folded(name)):
            return known
        if not message.readings:
            others = listing(map(repr, self.assets)) or "none yet"
            raise FaultwiseError(f"resets {name!r}, which is no asset; there are {others}")
        if len(self.assets) >= self._most_assets:
            self._forget_a_run(name)
        self.add(asset := Asset(name, message.model, message.model.start(), message.is_run))
        return asset

    def _forget_a_run(self, newcomer: str) -> None:
        if not self._runs:
            raise FaultwiseError(
                f"{newcomer!r} would pass the limit of {self._most_assets:,} assets; "
                "check the asset key, or raise --most-assets"
            )
        stalest, _ = self._runs.popitem(last=False)
        del self.assets[stalest.name], self._by_folded_name[folded(stalest.name)]
        self.changed.discard(stalest)
        self._assembling.pop(stalest, None)


def _late(what: str, asset: str, when: object) -> Late:
    whose, at = f" of {asset!r}" if asset else "", "" if when is None else f" at {when}"
    return Late(f"the {what}{whose}{at} is repeated or late")
