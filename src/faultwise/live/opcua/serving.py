"""A server's data changes in, JSON lines out, across breaks and restarts of the server."""

import asyncio
import heapq
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import orjson
from asyncua import ua

from faultwise.errors import FaultwiseError, counted
from faultwise.live.models import StreamModel
from faultwise.live.opcua.nodes import Conversion, NodeTable
from faultwise.live.opcua.security import Server
from faultwise.live.opcua.session import Ended, Session
from faultwise.live.pipe import send_lines
from faultwise.live.tracking.scans import Reading, Scans
from faultwise.live.watcher import Watcher

_FIRST_RETRY, _LONGEST_RETRY = 0.5, 10.0
_QUIET_SECONDS = 2.0
_BAD = 1 << 31


def serve_opcua(
    watcher: Watcher,
    server: Server,
    send: Callable[[bytes], object],
    nodes: NodeTable | None = None,
) -> None:
    """Answer samples until interrupted. Only the first session may fail for good."""
    for role in ("asset", "run", "sequence"):
        if getattr(watcher.options, role):
            raise FaultwiseError(f"--{role} names a key of a message, and OPC UA has none; drop it")
    asyncio.run(_serve(watcher, server, send, nodes or {}))


async def _serve(
    watcher: Watcher, server: Server, send: Callable[[bytes], object], nodes: NodeTable
) -> None:
    def complain(remark: str) -> None:
        watcher.reporter.complain(f"{server}: {remark}")

    delay, told = 0.0, None
    while True:
        async with aclosing(Session(server, complain)) as session:
            try:
                await session.open(watcher, nodes)
            except Ended as refusal:
                if not delay:
                    raise FaultwiseError(f"{server}: {refusal}") from None
                if str(refusal) != told:
                    complain(told := str(refusal))
                delay = min(2 * delay, _LONGEST_RETRY)
            else:
                count = sum(len(source.nodes) for source in session.sources.values())
                complain(f"listening to {counted(count, 'variable')}")
                cause = await _follow(watcher, session, send)
                complain(f"{cause}; any changes meanwhile are lost; subscribing again")
                delay, told = _FIRST_RETRY, None
        await asyncio.sleep(delay)


async def _follow(watcher: Watcher, session: Session, send: Callable[[bytes], object]) -> Ended:
    assets = {
        asset: Changes(
            model,
            nodes,
            watcher.options.time or model.layout.time or "time",
            session.conversions[asset],
        )
        for asset, (model, nodes) in session.sources.items()
    }
    end = None
    while end is None:
        try:
            for asset, changes in (await session.receive()).items():
                assets[asset].add(changes, session.waited)
        except Ended as error:
            end = error
        lines, names = list[bytes](), list[str | None]()
        for asset, rows in assets.items():
            samples, late = rows.take(math.inf if end else session.waited)
            lines += map(orjson.dumps, samples)
            names += [asset or None] * len(samples)
            for reading in late:
                watcher.reporter.late(f"{reading.tag!r} at {reading.header} is repeated or late")
        if lines:
            send_lines(watcher, watcher.take(lines, names), send)
    return end


class Changes:
    """One asset's data changes, as rows. A value stands until the server sends another."""

    def __init__(
        self,
        model: StreamModel,
        signals: Iterable[str],
        time_key: str,
        conversions: Mapping[str, Conversion],
    ) -> None:
        self._conversions = conversions
        self._scans = Scans.of(model.period, ((name, True) for name in signals), by_exception=True)
        fed = {name: name for name in self._scans.tags}
        self._blank = dict.fromkeys([*fed, *model.lacking(fed, ())])
        self._time_key, self._unheard = time_key, set(fed)
        self._present: list[Reading] = []
        """The values with which the subscription began, until they have made a row."""
        self._last_heard = -math.inf

    def add(self, changes: Mapping[str, Sequence[ua.DataValue]], now: float) -> None:
        """Those of one notification, by signal and in the order sent."""
        self._last_heard = now
        series = [
            [_reading(name, value, self._conversions.get(name)) for value in own]
            for name, own in changes.items()
        ]
        self._present += [own.pop(0) for own in series if own[0].tag in self._unheard]
        self._unheard -= changes.keys()
        if any(series) or not self._unheard:
            self._begin()
        for reading in heapq.merge(*series, key=attrgetter("time")):
            self._scans.add(reading, holds=True)

    def _begin(self) -> None:
        if self._present:
            self._scans.begin_with(self._present)
        self._present = []

    def take(self, now: float) -> tuple[list[dict[str, Any]], list[Reading]]:
        """The samples that are complete, and the readings that came too late."""
        scans, timeout = self._scans, _QUIET_SECONDS
        if scans.is_spread or scans.lag:
            timeout += scans.period or scans.step
        # A row that lacks a signal is complete if no change follows.
        if is_quiet := now - self._last_heard > timeout:
            self._begin()
        rows, late = scans.take(everything=is_quiet)
        key, blank = self._time_key, self._blank
        return [{key: row.header, **blank, **row.held, **row.fresh} for row in rows], late


def _reading(name: str, value: ua.DataValue, conversion: Conversion | None) -> Reading:
    moment = _time_of(value)
    is_bad = value.StatusCode is not None and value.StatusCode.value & _BAD
    cell = None if is_bad or value.Value is None else value.Value.Value
    if not (cell is None or isinstance(cell, float | int | str)):
        cell = cell.Text if isinstance(cell, ua.LocalizedText) else str(cell)
    return Reading(moment.timestamp(), name, conversion.of(cell) if conversion else cell, moment)


def _time_of(value: ua.DataValue) -> datetime:
    """The source's time, or else the server's. The protocol's null time is the start of 1601."""
    for moment in (value.SourceTimestamp, value.ServerTimestamp):
        if moment and moment.year > 1601:
            return moment
    return datetime.now(UTC)
