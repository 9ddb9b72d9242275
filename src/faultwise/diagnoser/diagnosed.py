"""A diagnosed log as users get it: its rows and episodes, its cases, and its picture."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from faultwise.diagnoser.episodes import DiagnosedRows

if TYPE_CHECKING:
    from faultwise.diagnoser.cases.finding import Case
    from faultwise.drawing import Svg

_SIGNALS_DRAWN, _EPISODES_CONSULTED = 4, 200


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosed(DiagnosedRows):
    @cached_property
    def case_list(self) -> "list[Case]":
        """The most pressing first."""
        from faultwise.diagnoser.cases.finding import find_cases

        return find_cases(self)

    @cached_property
    def cases(self) -> pl.DataFrame:
        """One row for each problem on each asset, however often its alarm comes and goes."""
        from faultwise.diagnoser.cases.table import cases_table

        return cases_table(self, self.case_list)

    def draw(self) -> "Svg":
        """The chance of a fault and the signals that mattered most, with the episodes shaded."""
        from faultwise.drawing import Panel, Span, draw_series

        table = self.episode_table
        weights = Counter[int]()
        for episode in self.episodes_at(self.longest(_EPISODES_CONSULTED)):
            for place, position in enumerate(episode.signals, 1):
                weights[position] += (episode.stop - episode.start) // place**2
        panels = [Panel("Chance of a fault", {"": self.fault_chance}, limits=(0, 1))]
        for position, _ in weights.most_common(_SIGNALS_DRAWN):
            signal, measured, expected, _ = self.comparison(position)
            lines = {"measured": measured} | ({} if expected is None else {"expected": expected})
            panels.append(Panel(signal.name, lines))
        times = self.clock if self.has_one_clock else np.arange(1, len(self.log) + 1)
        if self.has_one_clock and self.is_dated:
            times = (times * 1000).astype("datetime64[ms]")
        # Labels go to whichever comes first, so blips must not crowd out the long episodes.
        least = len(self.log) / 100 if len(table) > _SIGNALS_DRAWN else 0
        spans = [
            Span(start, stop, name if stop - start >= least else "")
            for start, stop, name, _ in table.iter_rows()
        ]
        return draw_series(panels, times, spans)

    def _repr_svg_(self) -> str:
        return self.draw().text

    def __repr__(self) -> str:
        sizes = f"{len(self.log):,} rows, {len(self.episode_table):,} fault episodes"
        return f"<{type(self).__name__}: {sizes}>"
