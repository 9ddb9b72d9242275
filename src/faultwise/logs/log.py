"""A log as arrays, ready for a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import counted, listing
from faultwise.logs.deferred import pl
from faultwise.logs.layout import Layout


@dataclass(frozen=True)
class LeftOut:
    column: str
    reason: str


@dataclass(frozen=True)
class Unreadable:
    """Cells of a signal that were taken as missing: unseen states, or words among numbers."""

    column: str
    cells: int
    examples: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Log:
    """Rows sorted by run, then by time."""

    layout: Layout
    values: Floats
    """Rows x signals, in C order. NaN is missing, and a state is its position in `states`."""
    starts: Ints
    """Run r is rows starts[r] to starts[r + 1]."""
    run_names: tuple[str, ...]
    elapsed: Ints
    """Sampling periods since the run's previous row, at least 1."""
    times: Floats | None
    """On the scale of `layout.period`."""
    labels: Ints | None
    """Positions in `label_names`; -1 where a row has no label or lies in an excluded period."""
    label_names: tuple[str, ...]
    """The normal label first. For a known layout, its labels come before any new ones."""
    order: Ints
    """Each row's position in the input tables, taken end to end."""
    input_rows: int
    """How many rows those tables have, with any that were left out."""
    keys: pl.DataFrame
    """The input's run and time columns, in input order, to set beside results."""
    excluded: Bools | None = None
    """The rows in excluded periods, where such rows were kept."""
    left_out: tuple[LeftOut, ...] = ()
    absent: tuple[str, ...] = ()
    """Signals of the layout that some table lacks."""
    likely: Mapping[str, str] = field(default_factory=dict)
    """For an absent signal, an unknown column with a similar name."""
    unreadable: tuple[Unreadable, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def input_order(self) -> Ints:
        """Index results by this to put them back in the order of the input."""
        return np.argsort(self.order, kind="stable")

    def without(self, columns: Sequence[LeftOut]) -> Log:
        if not columns:
            return self
        names = {entry.column for entry in columns}
        kept = [at for at, name in enumerate(self.layout.names) if name not in names]
        return replace(
            self,
            layout=replace(self.layout, signals=tuple(self.layout.signals[at] for at in kept)),
            values=np.take(self.values, kept, axis=1),
            left_out=(*self.left_out, *columns),
        )

    @property
    def warnings(self) -> list[str]:
        """A line on absent columns and a line on unreadable cells, where there are any."""
        lines = []
        if self.absent:
            hints = listing((f"{new!r} to {old!r}" for old, new in self.likely.items()), 3)
            remedy = f"; if it is the same signal, rename {hints}" if hints else ""
            lines.append(f"Absent, taken as missing: {listing(self.absent)}{remedy}")
        if self.unreadable:
            cells = (
                f"{entry.column} ({entry.cells:,}: {listing(map(repr, entry.examples), 3)})"
                for entry in self.unreadable
            )
            lines.append(f"Cells taken as missing: {listing(cells, 5)}")
        return lines

    def describe(self) -> str:
        """A few lines that say what each column was taken for, and what was left out and why."""
        layout = self.layout
        runs = counted(len(self.run_names), "run") + (f" by {layout.run}" if layout.run else "")
        lines = [f"{counted(len(self), 'row')} in {runs}", f"Time: {self._describe_time()}"]
        if self.labels is not None:
            counts = np.bincount(self.labels + 1, minlength=len(self.label_names) + 1)
            shares = [f"{n} ({c:,})" for n, c in zip(self.label_names, counts[1:], strict=True)]
            blank = f"; {counted(counts[0], 'row')} unlabelled" if counts[0] else ""
            lines.append(f"Labels from {layout.label or 'events'}: {listing(shares)}{blank}")
        numeric = [signal.name for signal in layout.signals if not signal.states]
        if numeric:
            lines.append(f"Numeric ({len(numeric)}): {listing(numeric, 20)}")
        states = [f"{s.name} ({listing(s.states, 5)})" for s in layout.signals if s.states]
        if states:
            lines.append(f"Categorical ({len(states)}): {listing(states, 20)}")
        for reason in dict.fromkeys(entry.reason for entry in self.left_out):
            columns = (entry.column for entry in self.left_out if entry.reason == reason)
            lines.append(f"Left out, {reason}: {listing(columns, 20)}")
        return "\n".join([*lines, *self.warnings, *self.notes])

    def _describe_time(self) -> str:
        time, period = self.layout.time, self.layout.period
        if time is None or period is None:
            return time or "no column; rows are taken in order, evenly spaced"
        step = f"{period:g}"
        if self.layout.dated:
            step = f"{step} s" if period < 120 else str(timedelta(seconds=round(period)))
        gaps = np.count_nonzero(self.elapsed > 1)
        return f"{time}, a row every {step}" + (f", {counted(gaps, 'gap')}" if gaps else "")
