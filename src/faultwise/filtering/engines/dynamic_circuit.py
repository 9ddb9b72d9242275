"""The dynamic arithmetic circuit (DAC): one slice, with the belief before it as an input.

The health nodes are split into clusters. A circuit takes the evidence, then a tilt for each joint
state of each cluster (a further likelihood, usually 1), then each cluster's distribution in the
slice before (the temporal parameters). It gives the posterior of each cluster.
"""

import math
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.calling import run
from faultwise.circuit.factors import SIZE_LIMIT, Factor, compile_factors, plan
from faultwise.circuit.jointree import JoinTree
from faultwise.circuit.native import NativeProgram, interpreter
from faultwise.circuit.program import SMALLEST_TRUSTED
from faultwise.compiled import lean_kernel, subkernel
from faultwise.filtering.boxed import Box
from faultwise.filtering.engines.engine import HEADER, Cluster, Plant
from faultwise.filtering.engines.joints import Axis, as_rows
from faultwise.network import Network

FLOOR = 1e-280
"""A probability stops falling here, for one that underflowed to 0 could never rise again."""
# Shorter stretches of a table are no quicker in vector instructions than in the circuit.
_LEAST_STRIDE = 16


class Circuit(NamedTuple):
    """A program and one thread's workspace, as kernels take them."""

    address: int
    code: Ints
    values: Floats
    """values[slot, lane]"""
    sources: Ints
    """The entry of the evidence that feeds each of the first inputs."""
    unread: Ints
    """The entries of the evidence that it has no input for."""
    outputs: Ints
    groups: Ints
    operands: Ints
    logs: Floats
    """Room for the logarithm of every slot."""


class SliceCircuit(threading.local):
    """Gives each thread a workspace of its own. Nodes `predicted` must be moved on first."""

    def __init__(
        self, machine: NativeProgram, sources: Ints, unread: Ints, predicted: Sequence[str]
    ) -> None:
        self.machine, self.predicted = machine, predicted
        self.box: Box | None = None
        """The circuit with whatever else its engine's step takes."""
        self.step: Callable[[Floats, Floats], bool] | None = None
        program = machine.program
        self.circuit = Circuit(
            machine.address,
            machine.code,
            machine.workspace().reshape(-1, machine.lanes),
            sources,
            unread,
            program.outputs,
            np.ascontiguousarray(program.groups, np.int64),
            program.operands,
            np.empty(program.slot_count),
        )


class DynamicCircuit:
    """The circuits of some independent nodes, each compiled when first needed.

    Their outputs are P(evidence) and the clusters' posteriors. `first` and `full` go on with the
    posteriors of all nodes, and of the clusters in the slice before.

    A belief holds its header, the marginals of the nodes in clusters of several, and the tables
    of all clusters. The nodes `known` are inside the plant, but read at every step.
    """

    def __init__(
        self,
        plant: Plant,
        names: Collection[str],
        clusters: Sequence[Cluster],
        lanes: int,
        known: Sequence[str] = (),
    ):
        self.plant, self.lanes = plant, lanes
        self.names = sorted(names, key=plant.positions.__getitem__)
        self.clusters = sorted(clusters, key=lambda cluster: len(cluster) > 1)
        self.joined = [name for cluster in clusters if len(cluster) > 1 for name in cluster]
        self.alone = [cluster[0] for cluster in clusters if len(cluster) == 1]
        self.sizes = [math.prod(map(plant.sizes.__getitem__, c)) for c in self.clusters]
        self.carried = sum(self.sizes)
        self.places = plant.lay_out([*self.joined, *self.alone], HEADER)
        self.first_table = HEADER + sum(plant.sizes[name] for name in self.joined)
        """Where the tables begin in a belief."""
        self.entries = plant.entries(self.names)

        later, health = plant.network.later, {*self.joined, *self.alone}
        parents = {parent for name in names for parent in later[name].parents}
        inside = health | {name for name in parents if later[name].parents}
        outer = [name for name in self.names if name not in inside]
        # An exact table is too large to run `full` for each inspection of one of its nodes.
        self._read = list(dict.fromkeys([*outer, *known, *(self.joined if lanes == 1 else ())]))
        """The nodes that are usually read: sensors and commands above all."""
        inner = plant.entries(set(self.names) - {*self._read})
        self._inner = np.sort(inner)

    def size(self, limit: int = SIZE_LIMIT) -> int:
        """The entries of the larger slice's join tree; past `limit`, perhaps only some of them."""
        if self.carried > limit:
            return self.carried
        slices = self.plant.network.first, self.plant.network.later
        return max(_tree(*self._factors(network, self.names)).size for network in slices)

    def uniform(self) -> Floats:
        return np.repeat(1 / np.array(self.sizes, float), self.sizes)

    @cached_property
    def axes(self) -> dict[str, Axis]:
        axes, start = {}, 0
        for cluster, size in zip(self.clusters, self.sizes, strict=True):
            stride = size
            for name in cluster:
                stride //= (states := self.plant.sizes[name])
                axes[name] = Axis(start, start + size, states, stride, self.places[name])
            start += size
        return axes

    def axes_of(self, names: Iterable[str]) -> Ints:
        return as_rows([self.axes[name] for name in names])

    def _predictable(self) -> list[str]:
        """The nodes that `predict` moves on more quickly than a circuit would."""
        candidates = (name for name in self.joined if name in self.plant.ageing)
        return [n for n in candidates if self.lanes == 1 and self.axes[n].stride >= _LEAST_STRIDE]

    @cached_property
    def first(self) -> SliceCircuit:
        return self._compile(self.plant.network.first, everything=True)

    @cached_property
    def full(self) -> SliceCircuit:
        return self._compile(self.plant.network.later, everything=True)

    @cached_property
    def lean(self) -> SliceCircuit:
        """Takes evidence only on the nodes that are usually read, and gives only the belief."""
        return self._compile(self.plant.network.later, everything=False)

    def cheapest(self, evidence: Floats, steps: float) -> SliceCircuit:
        """The cheapest circuit that can take this evidence, after so many steps."""
        if not steps:
            return self.first
        return self.lean if is_blank(evidence, self._inner) else self.full

    def _factors(
        self, network: Network, read: Sequence[str], predicted: Collection[str] = ()
    ) -> tuple[list[int], list[Factor]]:
        now = {name: at for at, name in enumerate(self.names)}
        earlier = [name for name in (*self.alone, *self.joined) if name not in predicted]
        before = now | {name: len(now) + at for at, name in enumerate(earlier)}
        factors = [Factor((now[name],)) for name in read]
        for variables in (now, before):
            factors += [Factor(tuple(variables[name] for name in c)) for c in self.clusters]
        for node in (network[name] for name in self.names if name not in predicted):
            family = [before[name] for name in node.previous]
            family += [now[name] for name in (*node.parents, node.name)]
            factors.append(Factor(tuple(family), node.table))
        return [self.plant.sizes[name] for name in (*now, *earlier)], factors

    def _compile(self, network: Network, everything: bool) -> SliceCircuit:
        read = self.names if everything else self._read
        tilts = range(len(read), len(read) + len(self.clusters))
        wanted = list(tilts)
        if everything:
            wanted += [*range(len(read)), *range(tilts.stop, tilts.stop + len(tilts))]
        predicted = [] if everything else self._predictable()
        sizes, factors = self._factors(network, read, set(predicted))
        program = compile_factors(sizes, factors, marginals=wanted, tree=_tree(sizes, factors))
        sources, unread = self.plant.entries(read), self._inner[:0] if everything else self._inner
        return SliceCircuit(interpreter(program, self.lanes), sources, unread, predicted)


def _tree(sizes: list[int], factors: list[Factor]) -> JoinTree:
    """Choosing a filter asks for the same trees as compiling it does, and each is a search."""
    return _tree_over(tuple(sizes), tuple(factor.variables for factor in factors))


@lru_cache(16)
def _tree_over(sizes: tuple[int, ...], scopes: tuple[tuple[int, ...], ...]) -> JoinTree:
    return plan(sizes, list(map(Factor, scopes)))


@lean_kernel
def is_blank(evidence: Floats, entries: Ints) -> bool:
    differing = 0
    for entry in entries:
        differing += evidence[entry] != 1.0
    return differing == 0


@lean_kernel
def load(circuit: Circuit, evidence: Floats) -> None:
    """Set the indicators, in every lane."""
    values, sources = circuit.values, circuit.sources
    for lane in range(values.shape[1]):
        for slot in range(len(sources)):
            values[slot, lane] = evidence[np.uint64(sources[slot])]


@lean_kernel
def solve(
    circuit: Circuit, priors: Floats, parents: Ints, tilts: Floats, results: Floats, careful: bool
) -> None:
    """results[r] = log P(evidence, tilts[r]) and the posteriors, from priors[parents[r]].

    A probability too small to trust counts as 0, unless `careful` finds it again in logarithms.
    """
    values, lanes = circuit.values, circuit.values.shape[1]
    first_tilt = len(circuit.sources)
    first_prior = first_tilt + tilts.shape[1]
    for first in range(0, len(parents), lanes):
        count = np.uint64(min(lanes, len(parents) - first))
        for lane in range(count):
            row = np.uint64(first) + lane
            tilt, prior = tilts[row], priors[np.uint64(parents[row])]
            tilt_slots, prior_slots = values[first_tilt:, lane], values[first_prior:, lane]
            for entry in range(len(tilt)):
                tilt_slots[entry], prior_slots[entry] = tilt[entry], prior[entry]
        run(circuit.address, circuit.code, values)
        for lane in range(count):
            read_lane(circuit, np.int64(lane), results[np.uint64(first) + lane], careful)


@subkernel
def read_lane(circuit: Circuit, lane: np.int64, result: Floats, careful: bool) -> None:
    """One row of `solve`'s results, after a run."""
    slots, outputs = circuit.values[:, lane], circuit.outputs
    total = slots[outputs[0]]
    if total >= SMALLEST_TRUSTED:
        scale = 1 / total
        for output in range(len(result)):
            result[output] = slots[outputs[output]] * scale
        result[0] = np.log(total)
    elif careful:
        _solve_in_logs(circuit, lane, result)
    else:
        result[0] = -np.inf


@subkernel
def _solve_in_logs(circuit: Circuit, lane: np.int64, result: Floats) -> None:
    logs = circuit.logs
    first_sum = len(logs)
    for group in range(len(circuit.groups)):
        first_sum -= circuit.groups[group, 1]
    for slot in range(first_sum):
        logs[slot] = np.log(circuit.values[slot, lane])
    slot, term = first_sum, 0
    for group in range(len(circuit.groups)):
        for _ in range(circuit.groups[group, 1]):
            total = -np.inf
            for _ in range(circuit.groups[group, 0]):
                product = logs[circuit.operands[term, 0]] + logs[circuit.operands[term, 1]]
                low, high = min(total, product), max(total, product)
                total = high if low == -np.inf else high + np.log1p(np.exp(low - high))
                term += 1
            logs[slot] = total
            slot += 1
    result[0] = logs[circuit.outputs[0]]
    for output in range(1, len(result)):
        log = logs[circuit.outputs[output]]
        result[output] = 0.0 if log == -np.inf else max(np.exp(log - result[0]), FLOOR)


@subkernel
def floored(probability: float) -> float:
    return max(probability, FLOOR) if probability > 0 else 0.0
