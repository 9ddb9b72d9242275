"""The filter that keeps one joint distribution for each cluster of health nodes.

With a cluster for each node it is the paper's factored filter. With one for each independent
group it is exact.
"""

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import kernel
from faultwise.filtering.boxed import Box
from faultwise.filtering.engines.conversion import joined
from faultwise.filtering.engines.dynamic_circuit import (
    FLOOR,
    Circuit,
    DynamicCircuit,
    SliceCircuit,
    floored,
    is_blank,
    load,
    solve,
)
from faultwise.filtering.engines.engine import (
    LOG_LIKELIHOOD,
    SHORT_GAP,
    STEPS,
    Joints,
    Readings,
    record,
    set_evidence,
    steps_to,
)
from faultwise.filtering.engines.joints import marginalise, predict
from faultwise.filtering.engines.krylov import power
from faultwise.filtering.engines.products import Descent, ProductEngine, Products

_LONG_GAP = 1024  # from here on, a leap costs less than the steps
_STRIDE = 8  # steps in each product of a leap

_Slice = tuple[Circuit, Ints, Floats, Ints, int]
"""A circuit, the axes to predict before it runs, their transitions, the axes to sum after it, and
the entries of all tables."""


class ClusterEngine(ProductEngine):
    def __init__(self, circuits: DynamicCircuit, method: str) -> None:
        super().__init__(circuits)
        self.method, self._step = method, _advance

    def start(self) -> Floats:
        return np.concatenate([np.zeros(self.circuits.first_table), self.circuits.uniform()])

    def follow(self, belief: Floats, readings: Readings, wanted: Ints, results: Floats) -> None:
        _follow(self._boxes(readings), belief, readings, wanted, results)

    def wait(self, belief: Floats, steps: int) -> None:
        """An exact step with nothing read is a linear map, so a long gap is a power of it."""
        persistent = self.places.keys() & self.plant.network.persistent
        if self.method == "exact" and steps > _LONG_GAP and not persistent <= self.plant.ageing:
            # True steps on either side wear off what is fleeting, and what the leap rounds.
            super().wait(belief, SHORT_GAP)
            strides = (steps - 2 * SHORT_GAP) // _STRIDE
            steps -= SHORT_GAP + strides * _STRIDE * self._leap(belief, strides)
        super().wait(belief, steps)

    def _leap(self, belief: Floats, strides: int) -> bool:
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

        if (found := power(stride, tables, strides)) is None:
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

    def descent(self) -> Descent:
        only = np.zeros(1, np.int64)
        return Descent(only, np.ones((1, self.circuits.carried)), only)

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
def _advance(step: Box, evidence: Floats, belief: Floats) -> bool:
    """The paper's steps 1 to 5: set the variables, evaluate, differentiate, and carry over."""
    circuit, predicted, transitions, summed, carried = step.contents
    if not is_blank(evidence, circuit.unread):
        return False
    tables, result = belief[len(belief) - carried :], np.empty((1, 1 + carried))
    posteriors, prior = result[0, 1:], tables.reshape(1, carried)
    only, no_tilt = np.zeros(1, np.int64), np.ones((1, carried))
    predict(predicted, transitions, tables, posteriors)
    load(circuit, evidence)
    solve(circuit, prior, only, no_tilt, result, True)
    belief[LOG_LIKELIHOOD] = result[0, 0]
    if result[0, 0] == -np.inf:
        load(circuit, np.ones(len(evidence)))
        solve(circuit, prior, only, no_tilt, result, True)
    belief[STEPS] += 1
    for entry in range(carried):
        tables[entry] = floored(posteriors[entry])
    marginalise(summed, posteriors, belief)
    return True


@kernel
def _follow(
    slices: tuple[Box, Box], belief: Floats, readings: Readings, wanted: Ints, results: Floats
) -> None:
    evidence = np.ones(readings.starts[-1])
    for row in range(len(readings.elapsed)):
        for ahead in range(steps_to(readings, row, belief), 0, -1):
            set_evidence(readings, row, ahead == 1, evidence)
            _advance(slices[int(belief[STEPS] > 0)], evidence, belief)
        record(belief, wanted, results, row)
