"""One asset's data changes, as rows. A value stands until the server sends another."""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from asyncua import ua

from faultwise.live.models import Watched
from faultwise.live.opcua.meanings import Meaning
from faultwise.live.scans import Reading, Scans

_QUIET_SECONDS = 2.0
_BAD = 1 << 31


class Changes:
    def __init__(
        self, model: Watched, signals: Iterable[str], time_key: str, meanings: Mapping[str, Meaning]
    ) -> None:
        self._meanings = meanings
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
            [_reading(name, value, self._meanings.get(name)) for value in own]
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
        scans, patience = self._scans, _QUIET_SECONDS
        if scans.is_spread or scans.lag:
            patience += scans.period or scans.step
        # A row that lacks a signal is complete if no change follows.
        if is_quiet := now - self._last_heard > patience:
            self._begin()
        rows, late = scans.take(everything=is_quiet)
        key, blank = self._time_key, self._blank
        return [{key: row.header, **blank, **row.held, **row.fresh} for row in rows], late


def _reading(name: str, value: ua.DataValue, meaning: Meaning | None) -> Reading:
    moment = _time_of(value)
    is_bad = value.StatusCode is not None and value.StatusCode.value & _BAD
    cell = None if is_bad or value.Value is None else value.Value.Value
    if not (cell is None or isinstance(cell, float | int | str)):
        cell = cell.Text if isinstance(cell, ua.LocalizedText) else str(cell)
    return Reading(moment.timestamp(), name, meaning.of(cell) if meaning else cell, moment)


def _time_of(value: ua.DataValue) -> datetime:
    """The source's time, or else the server's. The protocol's null time is the start of 1601."""
    for moment in (value.SourceTimestamp, value.ServerTimestamp):
        if moment and moment.year > 1601:
            return moment
    return datetime.now(UTC)
