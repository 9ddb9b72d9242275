"""What the compiled filters share: a belief that is a weighted sum of products over clusters."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import kernel
from faultwise.filtering.boxed import Box, bound, boxed
from faultwise.filtering.engines.dynamic_circuit import (
    FLOOR,
    DynamicCircuit,
    SliceCircuit,
    load,
    solve,
)
from faultwise.filtering.engines.engine import SHORT_GAP, STEPS, Engine, Readings
from faultwise.filtering.engines.joints import add_scaled, marginalise, predict, restrict


class Products(NamedTuple):
    weights: Floats
    factors: Floats
    """A row for each product: the distribution of each cluster in turn."""


class Descent(NamedTuple):
    """How one step made its products from those before. There is a row for each piece."""

    parents: Ints
    """The product that the piece came from."""
    masks: Floats
    """1 for the states that the piece allows."""
    homes: Ints
    """The product that the piece went into."""


class ProductEngine(Engine):
    _step: Callable[[Box, Floats, Floats], bool]
    """`advance`, as a kernel. It returns False at once if its circuit cannot take the evidence."""

    def __init__(self, circuits: DynamicCircuit) -> None:
        self.circuits, self.plant, self.names = circuits, circuits.plant, circuits.names
        self.places = circuits.places
        self.holds_joint = set(self.plant.network.persistent).issuperset(self.places)

    @abstractmethod
    def terms(self, beliefs: Floats) -> Products:
        """Those of one belief or of a row of each, with the weights that are 0 last."""

    def products(self, belief: Floats) -> Products:
        weights, factors = self.terms(belief)
        count = np.count_nonzero(weights)
        return Products(weights[:count], factors[:count])

    @abstractmethod
    def descent(self) -> Descent:
        """The record of this thread's last `advance`."""

    def advance(self, belief: Floats, evidence: Floats) -> None:
        # As `cheapest`, but the step itself looks at the evidence, which saves a call.
        chosen = self.circuits.lean if belief[STEPS] else self.circuits.first
        if not (chosen.step or self._bind(chosen))(evidence, belief):
            self._bind(self.circuits.full)(evidence, belief)

    def _bind(self, chosen: SliceCircuit) -> Callable[[Floats, Floats], bool]:
        chosen.step = chosen.step or bound(self._step, self._box(chosen))
        return chosen.step

    def _boxes(self, readings: Readings) -> tuple[Box, Box]:
        """Those for a log's first steps, and for its later ones."""
        first, later = (self.circuits.cheapest(readings.evidence(), steps) for steps in (0, 1))
        return self._box(first), self._box(later)

    def _box(self, chosen: SliceCircuit) -> Box:
        chosen.box = chosen.box or boxed(self._arguments(chosen))
        return chosen.box

    @abstractmethod
    def _arguments(self, chosen: SliceCircuit) -> tuple[Any, ...]:
        """What `_step` finds in its box, for this thread."""

    def infer(self, belief: Floats, evidence: Floats, posteriors: Floats) -> float:
        weights, factors = self.products(belief)
        circuits = self.circuits
        circuit = (circuits.full if belief[STEPS] else circuits.first).circuit
        parents, tilts = np.arange(len(weights)), np.ones_like(factors)
        results = np.zeros((len(weights), len(circuit.outputs)))
        load(circuit, evidence)
        solve(circuit, factors, parents, tilts, results, True)
        logs = results[:, 0] + np.log(weights)
        total = float(np.logaddexp.reduce(logs))
        if total > -np.inf:
            nodes = results[:, 1 + circuits.carried :][:, : len(circuits.entries)]
            posteriors[circuits.entries] = np.exp(logs - total) @ nodes
        return total

    def wait(self, belief: Floats, steps: int) -> None:
        """Nodes that only age cross a gap at once, by a power of their tables."""
        names = [name for name in self.plant.network.persistent if name in self.places]
        if steps <= SHORT_GAP or not self.plant.ageing.issuperset(names):
            super().wait(belief, steps)
            return
        axes, transitions = self.circuits.axes_of(names), self.plant.transitions(names, steps)
        for tables in self.products(belief).factors:
            least = np.minimum(tables, FLOOR)
            predict(axes, transitions, tables, np.empty(len(tables)))
            np.maximum(tables, least, out=tables)
        belief[STEPS] += steps

    def narrow(self, beliefs: Floats, allowed: Floats) -> Floats:
        weights, factors = map(np.ascontiguousarray, self.terms(beliefs))
        marginals = np.ascontiguousarray(allowed[:, : self._marginals_end])
        probabilities = _narrow(self._axes, weights, factors, marginals)
        allowed[:, : self._marginals_end] = marginals
        return probabilities

    @cached_property
    def _axes(self) -> Ints:
        return self.circuits.axes_of(self.circuits.axes)

    @cached_property
    def _marginals_end(self) -> int:
        return max((axis.place + axis.states for axis in self.circuits.axes.values()), default=0)


@kernel
def _narrow(axes: Ints, weights: Floats, factors: Floats, allowed: Floats) -> Floats:
    totals = np.zeros(len(weights))
    tables, mean = np.empty(factors.shape[2]), np.empty(factors.shape[2])
    for row in range(len(weights)):
        mean[:] = 0.0
        for product in range(weights.shape[1]):
            if weights[row, product] > 0:
                tables[:] = 0.0
                add_scaled(tables, 1.0, factors[row, product])
                weight = weights[row, product] * restrict(axes, allowed[row], tables)
                add_scaled(mean, weight, tables)
                totals[row] += weight
        marginalise(axes, mean, allowed[row])
        for place in range(allowed.shape[1] if totals[row] else 0):
            allowed[row, place] /= totals[row]
    return totals
