"""The filter for groups too large to keep exactly: a weighted sum of factored beliefs.

The factored filter errs only where a step makes health nodes depend on each other. So each step
runs every product through the circuit, measures that dependence, and splits the products where it
is greatest into two pieces, "node in these states" and "node in the others". Splitting is exact.
The pieces that lose least by it are then merged again. A node that depends on no other costs no
product, however uncertain it is, and no state that is possible is ever dropped.

Dependence is measured by finite differences, with a probe: a second run, with every node's states
slightly tilted. A node that is independent of the rest moves by its own tilt and no more.

Splits and merges are ranked by Hellinger's measure, in which weights count by their square roots,
so that rare combinations of faults keep their true odds.

A "node" here may be a small cluster of health nodes, taken as one with all their joint states.
"""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.circuit.native import LANES
from faultwise.compiled import kernel, subkernel
from faultwise.filtering.engines.clusters import Ancestry, ProductEngine, Products, joined
from faultwise.filtering.engines.dynamic_circuit import DynamicCircuit, SliceCircuit
from faultwise.filtering.engines.engine import (
    LOG_LIKELIHOOD,
    STEPS,
    Cluster,
    Joints,
    Readings,
    follow_log,
)
from faultwise.filtering.engines.inference import (
    Box,
    CircuitArrays,
    add_scaled,
    condition,
    floored,
    is_blank,
    load,
    marginalise,
    read_lane,
    run,
    solve,
)
from faultwise.filtering.engines.merging import Merger, keep_apart, merge, new_merger

_PROBE = 0.01
_SPLITS_PER_PRODUCT = 2
# The least dependence worth a split: while there is room to spare, and otherwise.
_NEGLIGIBLE, _SERIOUS = 1e-6, 2e-4
# One run splits only the pieces whose dependence is within this factor of the greatest.
_SAME_ORDER = 0.1
# Without a split no merge is needed, but products that have grown alike are merged this often.
_STEPS_BETWEEN_MERGES = 16
# Each piece takes two lanes, itself and its probe.
_SPLITS_PER_RUN = LANES // 2
# Below this, a product that the circuit could not tell from 0 might matter.
_LOG_SAFE = -200 * np.log(10)
# What is left of a probability after subtraction, as a share of it, when the truth is 0.
_ROUNDING = 1e-13
# A joint table with less dependence than this is taken as the product of its marginals.
_INDEPENDENT = 1e-12


class Pieces(NamedTuple):
    """One step's workspace."""

    starts: Ints
    """Where each node's states begin."""
    joined: Ints
    """The axes of the health nodes within clusters."""
    probe: Floats
    parents: Ints
    masks: Floats
    """1 for the states that each piece allows."""
    results: Floats
    """log P(evidence) and the nodes' posteriors: row 2p for piece p, and 2p + 1 for its probe."""
    lane_parents: Ints
    lane_tilts: Floats
    """The inputs of one run."""
    weights: Floats
    dependences: Floats
    """Within each piece, the greatest dependence of one state on the other nodes."""
    pivots: Ints
    """That state."""
    wholes: Ints
    """The pieces being split in one run."""
    children: Ints
    follows: Bools
    """The states that go with the pivot in a split."""
    merger: Merger


class _Workspace(threading.local):
    def __init__(self, circuits: DynamicCircuit, most: int) -> None:
        starts, entries = np.cumsum([0, *circuits.sizes]), circuits.carried
        # Uneven tilts keep covariances from cancelling. Any such numbers would do.
        probe = 1 - _PROBE * (0.5 + np.arange(entries) * (5**0.5 - 1) / 2 % 1)
        probe[starts[:-1]] = 1
        self.pieces = Pieces(
            starts=starts,
            joined=circuits.axes_of(circuits.joined),
            probe=probe,
            parents=np.zeros(most, np.int64),
            masks=np.ones((most, entries)),
            lane_parents=np.zeros(LANES, np.int64),
            lane_tilts=np.zeros((LANES, entries)),
            results=np.zeros((2 * most, 1 + entries)),
            weights=np.zeros(most),
            dependences=np.zeros(most),
            pivots=np.zeros(most, np.int64),
            wholes=np.zeros(_SPLITS_PER_RUN, np.int64),
            children=np.zeros(most, np.int64),
            follows=np.zeros(entries, bool),
            merger=new_merger(starts, most),
        )


class MixtureEngine(ProductEngine):
    """After the mean of its products, a belief holds their weights, and then their factors."""

    method = "mixture"

    def __init__(self, circuits: DynamicCircuit, hypotheses: int) -> None:
        super().__init__(circuits)
        self._hypotheses, self.hypothesis_size = hypotheses, 1 + circuits.carried
        self._step = _advance
        splits = max(_SPLITS_PER_PRODUCT * hypotheses, _SPLITS_PER_RUN)
        self._workspace = _Workspace(circuits, hypotheses + splits)

    def start(self) -> Floats:
        circuits, hypotheses = self.circuits, self._hypotheses
        belief = np.zeros(circuits.first_table + circuits.carried * (1 + hypotheses) + hypotheses)
        weights, factors = self.terms(belief)
        weights[0], factors[0] = 1, circuits.uniform()
        return belief

    def follow(self, belief: Floats, readings: Readings, wanted: Ints, results: Floats) -> None:
        _follow(self._boxes(readings), belief, readings, wanted, results)

    def _arguments(self, chosen: SliceCircuit) -> tuple[CircuitArrays, Pieces, int]:
        return chosen.circuit, self._workspace.pieces, self._hypotheses

    def terms(self, beliefs: Floats) -> Products:
        hypotheses, carried = self._hypotheses, self.circuits.carried
        terms = beliefs[..., self.circuits.first_table + carried :]
        factors = terms[..., hypotheses:].reshape(*beliefs.shape[:-1], hypotheses, carried)
        return Products(terms[..., :hypotheses], factors)

    def ancestry(self) -> Ancestry:
        pieces = self._workspace.pieces
        kept = np.flatnonzero(pieces.children >= 0)
        return Ancestry(pieces.parents[kept], pieces.masks[kept], pieces.children[kept])

    def adopt(self, joints: Joints, steps: float) -> Floats:
        belief, circuits, sizes = self.start(), self.circuits, self.plant.sizes
        belief[STEPS] = steps
        weights, factors = self.terms(belief)
        products = _as_products(_grouped(joints, circuits.clusters), self._hypotheses)
        for at, (weight, marginals) in enumerate(products):
            parts = {p: table.reshape([sizes[n] for n in p]) for p, table in marginals.items()}
            weights[at] = weight
            factors[at] = np.concatenate([joined(c, parts).ravel() for c in circuits.clusters])
        return belief

    def padded(self, belief: Floats, more: int) -> Floats:
        end = self.circuits.first_table + self.circuits.carried + self._hypotheses - more
        spare = np.zeros(more * self.circuits.carried)
        return np.concatenate([belief[:end], np.zeros(more), belief[end:], spare])

    def is_valid(self, belief: Floats) -> bool:
        return super().is_valid(belief) and abs(self.products(belief).weights.sum() - 1) < 1e-6


@kernel
def _follow(
    slices: tuple[Box, Box], belief: Floats, readings: Readings, wanted: Ints, results: Floats
) -> None:
    follow_log(_advance, slices, belief, readings, wanted, results)


@kernel
def _advance(step: Box, evidence: Floats, belief: Floats) -> bool:
    circuit, pieces, hypotheses = step.contents
    if not is_blank(evidence, circuit.unread):
        return False
    carried = len(pieces.probe)
    first_weight = len(belief) - hypotheses * (1 + carried)
    weights = belief[first_weight : first_weight + hypotheses]
    factors = belief[first_weight + hypotheses :].reshape(hypotheses, carried)
    count = 1
    if belief[STEPS] == 0:
        weights[0] = 1
    else:
        while count < len(weights) and weights[count] > 0:
            count += 1

    load(circuit, evidence)
    careful = count < 0  # A literal False would compile the callees once more.
    log_likelihood = _condition_products(circuit, pieces, weights[:count], factors, careful)
    if log_likelihood < _LOG_SAFE:
        careful = count > 0
        log_likelihood = _condition_products(circuit, pieces, weights[:count], factors, careful)
    if log_likelihood == -np.inf:
        load(circuit, np.ones(len(evidence)))
        _condition_products(circuit, pieces, weights[:count], factors, careful)
    products, count = count, _split(circuit, pieces, count, factors, careful)
    if count > products or belief[STEPS] % _STEPS_BETWEEN_MERGES == 0:
        merge(pieces.merger, pieces.weights[:count], pieces.results, hypotheses, pieces.children)
    else:
        keep_apart(pieces.weights[:count], pieces.children)

    belief[first_weight - carried :] = 0.0
    _gather(pieces, count, weights, factors)
    mean = belief[first_weight - carried : first_weight]
    for product in range(hypotheses):
        if weights[product]:
            add_scaled(mean, weights[product], factors[product])
    marginalise(pieces.joined, mean.copy(), belief)
    belief[LOG_LIKELIHOOD] = log_likelihood
    belief[STEPS] += 1
    return True


@subkernel
def _condition_products(
    circuit: CircuitArrays, pieces: Pieces, weights: Floats, factors: Floats, careful: bool
) -> float:
    """Make one piece of each product, and return log P(evidence).

    This is `solve`, with each product loaded once for its two runs.
    """
    count, values, probe = len(weights), circuit.values, pieces.probe
    tilts = values[len(circuit.sources) :]
    priors = tilts[len(probe) :]
    for first in range(0, count, LANES):
        lanes = min(LANES, count - first)
        for lane in range(lanes):
            factor = factors[first + lane]
            for entry in range(len(probe)):
                priors[entry, lane] = factor[entry]
        for probed in range(2):
            for entry in range(len(probe)):
                tilt = probe[entry] if probed else 1.0
                for lane in range(LANES):
                    tilts[entry, lane] = tilt
            run(circuit.address, circuit.code, values)
            for lane in range(lanes):
                read_lane(
                    circuit, np.int64(lane), pieces.results[2 * (first + lane) + probed], careful
                )
    pieces.masks[:count] = 1.0
    logs = pieces.dependences  # Free until the pieces are measured.
    for piece in range(count):
        pieces.parents[piece] = piece
        pieces.weights[piece], logs[piece] = weights[piece], pieces.results[2 * piece, 0]
    return condition(pieces.weights[:count], logs)


@subkernel
def _measure_dependence(pieces: Pieces, first: int, stop: int, least: float) -> None:
    """Find the state that the probe moved furthest beyond its own tilt, for its probability."""
    starts, probe = pieces.starts, pieces.probe
    for piece in range(first, stop):
        plain, probed = pieces.results[2 * piece, 1:], pieces.results[2 * piece + 1, 1:]
        weight = pieces.weights[piece] / _PROBE**2
        # Starting from the `least` that is worth a split makes the branch below a rare one.
        greatest, pivot = least**2 / weight, np.int64(-1)
        for node in range(len(starts) - 1 if weight else 0):
            states = range(np.uint64(starts[node]), np.uint64(starts[node + 1]))
            total = 0.0
            for entry in states:
                total += plain[entry] * probe[entry]
            for entry in states:
                moved = probed[entry] * total - plain[entry] * probe[entry]
                if moved * moved > greatest * plain[entry] and plain[entry] > 0:
                    greatest, pivot = moved * moved / plain[entry], np.int64(entry)
        pieces.dependences[piece] = np.sqrt(weight * greatest) if pivot >= 0 else 0.0
        pieces.pivots[piece] = pivot


@subkernel
def _split(
    circuit: CircuitArrays, pieces: Pieces, count: int, factors: Floats, careful: bool
) -> int:
    """Split the most dependent pieces, a few for each run of the circuit, while there is room."""
    # Merging leaves over half of the products in use only where each of them matters.
    wholes, spare = pieces.wholes, len(factors) * 5 // 6 if 2 * count <= len(factors) else 0
    _measure_dependence(pieces, 0, count, _NEGLIGIBLE if count < spare else _SERIOUS)
    for _ in range(len(pieces.weights) // 3):
        first, worthwhile = count, _NEGLIGIBLE if count < spare else _SERIOUS
        least = worthwhile
        while count < min(first + _SPLITS_PER_RUN, len(pieces.weights)):
            whole = 0
            for piece in range(first):
                if pieces.dependences[piece] > pieces.dependences[whole]:
                    whole = piece
            if pieces.dependences[whole] <= least:
                break
            least = max(least, pieces.dependences[whole] * _SAME_ORDER)
            pieces.dependences[whole], wholes[count - first] = 0.0, whole
            _split_states(pieces, whole, count)
            count += 1
        if count == first:
            break
        parents, tilts = pieces.lane_parents[: 2 * (count - first)], pieces.lane_tilts
        for lane in range(len(parents)):
            parents[lane], mask = pieces.parents[first + lane // 2], pieces.masks[first + lane // 2]
            for entry in range(len(mask)):
                tilts[lane, entry] = mask[entry] * (pieces.probe[entry] if lane % 2 else 1.0)
        solve(circuit, factors, parents, tilts, pieces.results[2 * first :], careful)
        for part in range(first, count):
            whole = wholes[part - first]
            _subtract(pieces, whole, part)
            _measure_dependence(pieces, whole, whole + 1, worthwhile)
        _measure_dependence(pieces, first, count, worthwhile)
    return count


@subkernel
def _split_states(pieces: Pieces, whole: int, part: int) -> None:
    """Split the states that moved as the pivot did from the rest. `part` gets the less likely."""
    pivot, masks, probe = pieces.pivots[whole], pieces.masks, pieces.probe
    plain, probed = pieces.results[2 * whole, 1:], pieces.results[2 * whole + 1, 1:]
    node = 0
    while pieces.starts[node + 1] <= pivot:
        node += 1
    states = range(pieces.starts[node], pieces.starts[node + 1])
    total = 0.0
    for entry in states:
        total += plain[entry] * probe[entry]
    lead = probed[pivot] * total / (plain[pivot] * probe[pivot]) - 1

    pieces.parents[part], kept, taken = pieces.parents[whole], masks[whole], masks[part]
    for entry in range(len(kept)):
        taken[entry] = kept[entry]
    alike = 0.0
    for entry in states:
        moved = probed[entry] * total / (plain[entry] * probe[entry]) - 1
        pieces.follows[entry] = entry == pivot or moved / lead > 0.5
        alike += plain[entry] * pieces.follows[entry]
    for entry in states:
        excluded = whole if pieces.follows[entry] == (alike < 0.5) else part
        masks[excluded, entry] = 0.0


@subkernel
def _subtract(pieces: Pieces, whole: int, part: int) -> None:
    """The circuit is linear, so what is left of `whole` needs no run of its own."""
    pieces.weights[part] = 0.0
    if pieces.results[2 * part + 1, 0] == -np.inf:
        return
    for row in range(2):
        rest, taken = pieces.results[2 * whole + row], pieces.results[2 * part + row]
        share = np.exp(taken[0] - rest[0])
        rest[0] += np.log1p(-share)
        scale = 1 / (1 - share)
        rest, taken = rest[1:], taken[1:]
        for entry in range(len(rest)):
            left = rest[entry] - share * taken[entry]
            rest[entry] = left * scale if left > _ROUNDING * rest[entry] else 0.0
        if row == 0:
            pieces.weights[part] = pieces.weights[whole] * share
            pieces.weights[whole] *= 1 - share


@subkernel
def _gather(pieces: Pieces, count: int, weights: Floats, factors: Floats) -> None:
    """Add to each product the weighted mean of the pieces that were merged into it."""
    for piece in range(count):
        if pieces.children[piece] >= 0:
            weights[pieces.children[piece]] += pieces.weights[piece]
    for piece in range(count):
        child = pieces.children[piece]
        if child >= 0:
            posterior, factor = pieces.results[2 * piece, 1:], factors[child]
            share = pieces.weights[piece] / weights[child]
            for entry in range(len(factor)):
                factor[entry] = floored(factor[entry] + share * posterior[entry])


def _grouped(joints: Joints, clusters: Sequence[Cluster]) -> dict[tuple[Cluster, ...], Floats]:
    """The joints over these clusters' nodes, with one axis for the nodes of each cluster."""
    tables = {}
    for part, joint in joints.items():
        shares = (tuple(name for name in cluster if name in part) for cluster in clusters)
        if axes := tuple(filter(None, shares)):
            shape = [math.prod(joint.shape[part.index(name)] for name in axis) for axis in axes]
            order = [part.index(name) for axis in axes for name in axis]
            tables[axes] = joint.transpose(order).reshape(shape)
    return tables


def _as_products(
    joints: Mapping[tuple[Cluster, ...], Floats], most: int
) -> list[tuple[float, Mapping[Cluster, Floats]]]:
    """At most so many weighted products of marginals, whose sum is close to the joints' product.

    As in a mixture's step, the piece that hides the most dependence is split, again and again.
    """
    pieces = [(1.0, {part: _Joint.of(joint) for part, joint in joints.items()})]
    while len(pieces) < most:
        losses = {
            (at, part): weight * joint.dependence
            for at, (weight, parts) in enumerate(pieces)
            for part, joint in parts.items()
        }
        at, part = max(losses, key=losses.__getitem__)
        if losses[at, part] < _INDEPENDENT:
            break
        weight, parts = pieces.pop(at)
        for side in parts[part].sides():
            pieces.append((weight * side.sum(), parts | {part: _Joint.of(side / side.sum())}))
    return [
        (
            weight,
            {n: m for part, j in parts.items() for n, m in zip(part, j.marginals, strict=True)},
        )
        for weight, parts in pieces
    ]


class _Joint(NamedTuple):
    table: Floats
    marginals: list[Floats]
    dependence: float
    """How far the node that depends most on the others is from being independent of them."""
    axis: int

    @classmethod
    def of(cls, table: Floats) -> "_Joint":
        axes = range(table.ndim)
        marginals = [table.sum(tuple({*axes} - {axis}), keepdims=True) for axis in axes]
        gaps = [abs(table - marginals[a] * table.sum(a, keepdims=True)).sum() for a in axes]
        return cls(table, [m.ravel() for m in marginals], max(gaps), int(np.argmax(gaps)))

    def sides(self) -> tuple[Floats, Floats]:
        """The table where that node is in its likeliest state, and where it is not."""
        states: Ints = np.indices(self.table.shape, sparse=True)[self.axis]
        is_likeliest: Bools = states == self.marginals[self.axis].argmax()
        return self.table * is_likeliest, self.table * ~is_likeliest
