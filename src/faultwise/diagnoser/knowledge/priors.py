"""The background as arrays over the model's signals, for the fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csgraph

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.knowledge.background import FULL_PRIOR, Background
from faultwise.diagnoser.knowledge.laws import Law
from faultwise.diagnoser.knowledge.sheet import INPUT, MEASURED
from faultwise.logs import Layout
from faultwise.structure import Knowledge

_ARC_PRIOR = 20.0  # nats
_ARC_WEIGHT = 2.0  # times its gain that a term along a known arc counts


@dataclass(frozen=True, eq=False)
class Priors:
    layout: Layout
    """The model's, whose last signals are the residuals of the `laws`."""
    background: Background = field(default_factory=Background)
    laws: Sequence[Law] = ()

    def _has_role(self, role: str) -> Bools:
        named = {entry.column for entry in self.background.signals if entry.role == role}
        return np.array([name in named for name in self.layout.names])

    @cached_property
    def is_input(self) -> Bools:
        return self._has_role(INPUT)

    @cached_property
    def is_measured(self) -> Bools:
        return self._has_role(MEASURED)

    @cached_property
    def noises(self) -> Floats:
        """The least tolerance of each inequality's residual, and 0 for any other signal."""
        plain = len(self.layout.signals) - len(self.laws)
        return np.array([0.0] * plain + [law.noise for law in self.laws])

    @cached_property
    def periods(self) -> dict[str, float]:
        return {entry.column: entry.wraps for entry in self.background.signals if entry.wraps}

    def _matrix(self, weights: dict[tuple[str, str], float]) -> Floats:
        places = {name: at for at, name in enumerate(self.layout.names)}
        matrix = np.zeros((len(places), len(places)))
        for (source, target), weight in weights.items():
            if source != target and source in places and target in places:
                matrix[places[source], places[target]] = weight
        return matrix

    @cached_property
    def arcs(self) -> Bools:
        """Causes x effects."""
        return (self._matrix(dict.fromkeys(self.background.arcs, 1.0)) > 0) & ~self.is_input

    @cached_property
    def upstream(self) -> Bools:
        """[a, b] if the arcs lead from a to b, and not back."""
        if not self.arcs.any():
            return self.arcs
        reaches = np.isfinite(csgraph.shortest_path(self.arcs, unweighted=True))
        return reaches & ~reaches.T

    @cached_property
    def gain_weights(self) -> Floats:
        """Effects x causes: how many times its gain a term counts when terms are chosen."""
        search = self.background.search
        nats = self._matrix(dict.fromkeys(search.start, FULL_PRIOR) | dict(search.prior))
        known = np.maximum(np.minimum(np.maximum(nats, nats.T) / FULL_PRIOR, 1), self.arcs.T)
        # Where a signal's causes were named, any other must do that much better.
        others = np.where(self.arcs.any(axis=0), 1 / _ARC_WEIGHT, 1.0)[:, None]
        return np.where(known > 0, _ARC_WEIGHT**known, others)

    def knowledge(self, names: Sequence[str]) -> Knowledge:
        """For a structure search over some of the signals."""
        search, given = self.background.search, set(names)
        prior = {**search.prior, **dict.fromkeys(self.background.arcs, _ARC_PRIOR)}
        own = Knowledge(
            start=[arc for arc in search.start if given >= {*arc}],
            required=[arc for arc in search.required if given >= {*arc}],
            prior={arc: nats for arc, nats in prior.items() if len(given & {*arc}) == 2},
        )
        inputs = given.intersection(np.array(self.layout.names)[self.is_input].tolist())
        if not inputs or inputs == given:
            return own
        own = replace(own, required=[arc for arc in own.required if arc[1] not in inputs])
        return Knowledge(tiers=[sorted(inputs), sorted(given - inputs)]).advised(own)

    def ordered(self, channels: Sequence[int], subjects: Ints) -> list[int]:
        """The same order, but with the inputs first, and each signal after its known causes."""
        signals = subjects[list(channels)].tolist()
        depths, ranked = self.upstream.sum(axis=0), dict[int, None]()
        # A rebased signal's old rows were made from the other signals, so it comes after them.
        tiers = np.isin(self.layout.names, self.background.rebased) - 2 * self.is_input
        for signal in sorted(signals, key=tiers.__getitem__):
            causes = np.flatnonzero(self.upstream[:, signal]).tolist()
            ranked |= dict.fromkeys([*sorted(causes, key=depths.__getitem__), signal])
        places = {signal: place for place, signal in enumerate(ranked)}
        return sorted(channels, key=lambda channel: places[int(subjects[channel])])
