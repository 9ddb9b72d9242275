"""Filters whose belief is a product of joint distributions, one for each cluster of health nodes.

With a cluster for each node this is the paper's factored (Boyen-Koller) filter. With one for each
independent group it is exact. The mixture keeps a weighted sum of such products.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import kernel
from faultwise.filtering.engines.dynamic_circuit import DynamicCircuit, SliceCircuit
from faultwise.filtering.engines.engine import (
    SHORT_GAP,
    STEPS,
    Engine,
    Joints,
    Readings,
    follow_log,
)
from faultwise.filtering.engines.inference import (
    FLOOR,
    Box,
    CircuitArrays,
    bound,
    boxed,
    filter_step,
    load,
    predict,
    restrict,
    solve,
)

_LONG_GAP = 1024  # from here on, Arnoldi's method costs less than the steps
_STRIDE = 8  # steps in each of its matrix-vector products
_MOST_VECTORS = 48
_TOLERANCE, _NOTHING = 1e-8, 1e-14

_Slice = tuple[CircuitArrays, Ints, Floats, Ints, int]
"""A circuit, the axes to predict before it runs, their transitions, the axes to sum after it, and
the entries of all tables."""


class Products(NamedTuple):
    weights: Floats
    factors: Floats
    """A row for each product: the distribution of each cluster in turn."""


class Ancestry(NamedTuple):
    """How one step split and merged the products. There is a row for each piece of a split."""

    parents: Ints
    """The product that the piece came from."""
    masks: Floats
    """1 for the states that the piece allows."""
    children: Ints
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
    def ancestry(self) -> Ancestry:
        """The record of this thread's last `advance`."""

    def advance(self, belief: Floats, evidence: Floats) -> None:
        # The step itself checks whether `lean` can take the evidence, which saves a call.
        chosen = self.circuits.lean if belief[STEPS] else self.circuits.first
        if not (chosen.step or self._bind(chosen))(evidence, belief):
            self._bind(self.circuits.full)(evidence, belief)

    def _bind(self, chosen: SliceCircuit) -> Callable[[Floats, Floats], bool]:
        chosen.step = chosen.step or bound(self._step, self._box(chosen))
        return chosen.step

    def _boxes(self, readings: Readings) -> tuple[Box, Box]:
        """Those for a log's first steps, and for its later ones."""
        return self._box(self.circuits.first), self._box(self.circuits.later(readings.positions))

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

    def restrict(self, beliefs: Floats, allowed: Floats) -> Floats:
        weights, factors = map(np.ascontiguousarray, self.terms(beliefs))
        marginals = np.ascontiguousarray(allowed[:, : self._marginals_end])
        probabilities = restrict(self._axes, weights, factors, marginals)
        allowed[:, : self._marginals_end] = marginals
        return probabilities

    @cached_property
    def _axes(self) -> Ints:
        return self.circuits.axes_of(self.circuits.axes)

    @cached_property
    def _marginals_end(self) -> int:
        return max((axis.place + axis.states for axis in self.circuits.axes.values()), default=0)


class ClusterEngine(ProductEngine):
    def __init__(self, circuits: DynamicCircuit, method: str) -> None:
        super().__init__(circuits)
        self.method, self._step = method, filter_step

    def start(self) -> Floats:
        return np.concatenate([np.zeros(self.circuits.first_table), self.circuits.uniform()])

    def follow(self, belief: Floats, readings: Readings, wanted: Ints, results: Floats) -> None:
        _follow(self._boxes(readings), belief, readings, wanted, results)

    def wait(self, belief: Floats, steps: int) -> None:
        """An exact step with nothing read is a linear map, so a long gap is a power of it."""
        persistent = self.places.keys() & self.plant.network.persistent
        if self.method == "exact" and steps > _LONG_GAP and not persistent <= self.plant.ageing:
            # Ordinary steps before and after damp the transients and the approximation's error.
            super().wait(belief, SHORT_GAP)
            strides = (steps - 2 * SHORT_GAP) // _STRIDE
            steps -= SHORT_GAP + strides * _STRIDE * self._extrapolate(belief, strides)
        super().wait(belief, steps)

    def _extrapolate(self, belief: Floats, strides: int) -> bool:
        """Move on by so many strides, if that can be done accurately."""
        circuits, sizes = self.circuits, self.circuits.sizes
        tables, firsts = belief[circuits.first_table :], np.cumsum([0, *sizes[:-1]])

        def moved(weights: Floats) -> Floats:
            totals, other = np.add.reduceat(weights, firsts).repeat(sizes), belief.copy()
            other[circuits.first_table :] = weights / totals
            self.wait(other, _STRIDE)
            return other[circuits.first_table :] * totals

        def stride(signed: Floats) -> Floats:
            return moved(tables + signed.clip(0)) - moved(tables + (-signed).clip(0))

        if (found := _arnoldi_power(stride, tables, strides)) is None:
            return False
        found = np.where((tables > 0) | (found != 0), np.maximum(np.abs(found), FLOOR), 0)
        # The nodes that only age are known exactly, however rare their states: keep those shares.
        ageing = [name for name in circuits.axes if name in self.plant.ageing]
        transitions = self.plant.transitions(ageing, strides * _STRIDE)
        predict(circuits.axes_of(ageing), transitions, tables, np.empty(len(tables)))
        parts = zip(self.joints(belief).items(), np.split(found, firsts[1:]), strict=True)
        for (cluster, aged), part in parts:
            others = tuple(axis for axis, name in enumerate(cluster) if name not in ageing)
            table = part.reshape(aged.shape)
            table /= np.maximum(table.sum(others, keepdims=True), FLOOR)
            table *= np.maximum(aged.sum(others, keepdims=True), FLOOR)
        tables[:] = found
        belief[STEPS] += strides * _STRIDE
        return True

    def terms(self, beliefs: Floats) -> Products:
        weights = np.ones((*beliefs.shape[:-1], 1))
        return Products(weights, beliefs[..., None, self.circuits.first_table :])

    def ancestry(self) -> Ancestry:
        only = np.zeros(1, np.int64)
        return Ancestry(only, np.ones((1, self.circuits.carried)), only)

    def joints(self, belief: Floats) -> Joints:
        circuits, sizes = self.circuits, self.plant.sizes
        tables = np.split(self.products(belief).factors[0], np.cumsum(circuits.sizes[:-1]))
        return {
            cluster: table.reshape([sizes[name] for name in cluster])
            for cluster, table in zip(circuits.clusters, tables, strict=True)
        }

    def adopt(self, joints: Joints, steps: float) -> Floats:
        belief = self.start()
        belief[STEPS], start = steps, self.circuits.first_table
        for cluster, size in zip(self.circuits.clusters, self.circuits.sizes, strict=True):
            belief[start : (start := start + size)] = joined(cluster, joints).ravel()
        return belief

    def _arguments(self, chosen: SliceCircuit) -> _Slice:
        circuits, transitions = self.circuits, self.plant.transitions(chosen.predicted)
        predicted, summed = circuits.axes_of(chosen.predicted), circuits.axes_of(circuits.joined)
        return chosen.circuit, predicted, transitions, summed, circuits.carried


@kernel
def _follow(
    slices: tuple[Box, Box], belief: Floats, readings: Readings, wanted: Ints, results: Floats
) -> None:
    follow_log(filter_step, slices, belief, readings, wanted, results)


def joined(cluster: Sequence[str], joints: Joints) -> Floats:
    """The joint distribution of a cluster that is a union of some in `joints`."""
    parts = [part for part in joints if part[0] in cluster]
    names = [name for part in parts for name in part]
    product = reduce(np.multiply.outer, (joints[part] for part in parts))
    return product.transpose([names.index(name) for name in cluster])


def _arnoldi_power(apply: Callable[[Floats], Floats], start: Floats, times: int) -> Floats | None:
    """Probabilities after `times` applications, by Arnoldi's method. None if it does not converge.

    The map is projected on a Krylov subspace, where its power is that of a small matrix. Scaling
    by the square root of `start` keeps the relative error of rare states small.
    """
    scale = np.sqrt(start + _NOTHING)
    basis = np.empty((_MOST_VECTORS + 1, len(start)))
    projected = np.zeros((_MOST_VECTORS + 1, _MOST_VECTORS))
    length = np.linalg.norm(start / scale)
    basis[0], last = start / scale / length, np.full(len(start), np.inf)
    for size in range(1, _MOST_VECTORS + 1):
        known, rest = basis[:size], apply(basis[size - 1] * scale) / scale
        for _ in range(2):  # rounding leaves one pass short of orthogonal
            projected[:size, size - 1] += (shares := known @ rest)
            rest -= shares @ known
        projected[size, size - 1] = left = np.linalg.norm(rest)
        with np.errstate(all="ignore"):  # an early projection may grow without bound
            weights = np.linalg.matrix_power(projected[:size, :size], times)[:, 0]
            estimate = length * scale * (weights @ known)
            agrees = left < _NOTHING or np.allclose(estimate, last, _TOLERANCE, _NOTHING)
            # Early projections may also shrink to nothing, and agree on that.
            if agrees and np.isclose(estimate.sum(), start.sum()):
                return estimate
        if left < _NOTHING:
            break
        basis[size], last = rest / left, estimate
    return None
