"""Where each row lies on a page's one axis of time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser import Diagnosed
from faultwise.diagnoser.cases.table import row_lengths
from faultwise.diagnoser.episodes import stretches


class Spans(NamedTuple):
    start: Floats
    length: Floats


class Run(NamedTuple):
    name: str
    start: float
    shift: float
    """A place less the log's own time."""


class Axis(NamedTuple):
    """What a page's script needs to turn a place into a time."""

    start: float
    end: float
    step: float
    """The usual length of a row."""
    dated: bool
    column: str | None
    """The name of the log's times."""
    zone: str | None
    runs: list[Run]


class Places:
    """A row's place is its time, but runs that overlap in time are laid end to end."""

    def __init__(self, found: Diagnosed) -> None:
        clock, starts, key = found.clock, found.log.starts[:-1], found.time_key
        self.lengths, self.runs = row_lengths(found), found.run_of(np.arange(len(clock)))
        starts = np.union1d(starts, np.flatnonzero(np.diff(clock) < 0) + 1)
        jumps = clock[starts[1:] - 1] + self.lengths[starts[1:] - 1] - clock[starts[1:]]
        shifts = np.cumsum([0.0, *(jumps * (not found.has_one_clock))])
        self.starts = clock + np.repeat(shifts, np.diff(starts, append=len(clock)))
        self.ends = self.starts + self.lengths
        self._elapsed = np.append(0.0, np.cumsum(self.lengths))
        step = float(np.median(self.lengths[:10_000])) or float(self.lengths.max()) or 1.0
        silences = self.starts[1:] - self.ends[:-1]
        gaps = np.flatnonzero(silences > step / 4)
        self.gaps: Ints = gaps[np.argsort(-silences[gaps], kind="stable")] + 1
        """The rows that come after a gap, the longest first."""
        names = (_run_title(found.log.run_names[run]) for run in self.runs[starts])
        self.axis = Axis(
            self.starts[0],
            self.ends[-1],
            step,
            found.is_dated,
            None if key is None else key.name,
            None if key is None else getattr(key.dtype, "time_zone", None),
            list(map(Run, names, self.starts[starts], shifts)),
        )

    def spans(self, starts: Ints, stops: Ints) -> Spans:
        return Spans(self.starts[starts], self.ends[stops - 1] - self.starts[starts])

    def durations(self, starts: Ints, stops: Ints) -> Floats:
        """Without the gaps in the log."""
        return (self._elapsed[stops] - self._elapsed[starts]).round(6)

    def spans_by_code(
        self, codes: Ints | Bools, most: int, cuts: ArrayLike = 0
    ) -> dict[int, Spans]:
        """The `most` longest stretches of rows with one code above 0, split at gaps and `cuts`."""
        codes = codes.astype(np.int64)
        edges = stretches(codes, np.union1d(cuts, [0, len(codes), *self.gaps[:most].tolist()]))
        kept = np.flatnonzero(codes[edges[:-1]] > 0)
        kept = kept[longest(np.diff(edges)[kept], most)]
        starts, stops = edges[kept], edges[kept + 1]
        own = codes[starts]
        return {
            code: self.spans(starts[own == code], stops[own == code])
            for code in np.unique(own).tolist()
        }

    def gap_spans(self, most: int) -> Spans:
        rows = np.sort(self.gaps[:most])
        return Spans(self.ends[rows - 1], self.starts[rows] - self.ends[rows - 1])


def axis_over(times: Sequence[float], is_dated: bool) -> Axis:
    """For a page that has times but no rows."""
    step = 60.0 if is_dated else 1.0
    start, end = min(times, default=0.0) // step * step, max(times, default=0.0) // step * step
    return Axis(start, end + step, step, is_dated, "time", None, [Run("", start, 0.0)])


def longest(lengths: Floats | Ints, most: int) -> Ints:
    """The positions of the `most` longest, in order."""
    return np.sort(np.argsort(-lengths, kind="stable")[:most])


def _run_title(name: str) -> str:
    """A bare number would not say what it counts."""
    return f"run {name}" if name.isdecimal() else name
