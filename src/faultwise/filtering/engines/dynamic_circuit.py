"""The dynamic arithmetic circuit (DAC): one slice, with the belief before it as an input.

The health nodes are split into clusters. A circuit takes the evidence, then a tilt for each joint
state of each cluster (virtual evidence, usually 1), then each cluster's distribution in the
slice before (the temporal parameters). It gives the posterior of each cluster.
"""

import math
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.factors import SIZE_LIMIT, Factor, compile_factors, plan
from faultwise.circuit.jointree import JoinTree
from faultwise.circuit.native import NativeProgram, interpreter
from faultwise.filtering.engines.engine import HEADER, Cluster, Plant
from faultwise.filtering.engines.inference import Axis, Box, CircuitArrays
from faultwise.network import Network

# Shorter strides of a table are no quicker in vector instructions than in the circuit.
_LEAST_STRIDE = 16


class SliceCircuit(threading.local):
    """Gives each thread a workspace of its own. Nodes `predicted` must be moved on first."""

    def __init__(
        self, native: NativeProgram, sources: Ints, unread: Ints, predicted: Sequence[str]
    ) -> None:
        self.native, self.predicted = native, predicted
        self.box: Box | None = None
        """The circuit with whatever else its engine's step takes."""
        self.step: Callable[[Floats, Floats], bool] | None = None
        program = native.program
        self.circuit = CircuitArrays(
            native.address,
            native.code,
            native.workspace().reshape(-1, native.lanes),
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
        inner = set(self.names) - {*self._read}
        self._is_inner = np.array([name in inner for name in plant.sizes])
        self._inner = np.sort(plant.entries(inner))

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
        return np.array([self.axes[name] for name in names], np.int64).reshape(
            -1, len(Axis._fields)
        )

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

    def later(self, positions: Ints) -> SliceCircuit:
        """The cheapest circuit for a later slice that can take evidence on these nodes."""
        return self.full if self._is_inner[positions].any() else self.lean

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
