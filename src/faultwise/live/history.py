"""Which samples of an asset have counted, as far as a fixed amount of memory can say.

A clock that goes back and a replay differ only in their readings. So each sample leaves a record
of its position, which is its time or else its number, and of the checksum of its readings.
"""

import math
import struct
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

HOUR = 3600.0
FIRST_KEPT, LAST_KEPT = 64, 1024
_DROPPED_AT_ONCE = 256
_RECORD = np.dtype([("position", "<f8"), ("checksum", "<u4")])
_SIZE = _RECORD.itemsize
_FULL = (FIRST_KEPT + LAST_KEPT + _DROPPED_AT_ONCE) * _SIZE
_COMPARED = 32

record_of = struct.Struct("<dI").pack


@dataclass(slots=True)
class History:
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
        self.records += record_of(position, checksum)
        if len(self.records) < _FULL:
            return False
        self._drop()
        return True

    def _drop(self) -> None:
        table = self._table()[FIRST_KEPT - 1 : FIRST_KEPT + _DROPPED_AT_ONCE + 1]
        positions = table["position"]
        if len(firsts := np.flatnonzero(np.diff(positions // HOUR))):
            self.hour = table[firsts[-1] + 1].item()
        lowest = self.span[0] if self.span else math.inf
        if lowest is not None:
            lowest = min(lowest, float(positions[1:].min()))
        self.span = lowest, float(positions[-2:].min())
        self.dropped += _DROPPED_AT_ONCE
        del self.records[FIRST_KEPT * _SIZE : (FIRST_KEPT + _DROPPED_AT_ONCE) * _SIZE]

    def _table(self, last: int = 0) -> NDArray[np.void]:
        return np.frombuffer(bytes(self.records[-last * _SIZE :]), _RECORD)

    def is_early(self, record: bytes) -> bool:
        """Whether a record is among the first, so that dropped ones came after it."""
        return self.records.find(record, 0, FIRST_KEPT * _SIZE) >= 0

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
