"""What the ways of keeping a network's belief have in common.

A belief is one flat array: a header, the marginals of the health nodes, and whatever else its
engine must remember. Evidence is one flat array too, with a likelihood for every state of every
node. Engines hold nothing that changes, so any number of monitors can share one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from faultwise.arrays import Bools, Floats, Ints
from faultwise.circuit.states import StateIndex
from faultwise.compiled import lean_kernel
from faultwise.errors import FaultwiseError
from faultwise.graphs import reachable
from faultwise.network import DynamicNetwork, Network, fold
from faultwise.network.slices import has_two_slices

LOG_LIKELIHOOD, STEPS, HEADER = 0, 1, 2
"""A belief starts with log P(last sample | earlier ones) and the number of steps taken."""

MOST_STEPS = 1_000_000
"""The longest gap or forecast."""
SHORT_GAP = 64
"""Up to so many steps at which nothing was read are taken one by one."""
# In a longer gap, a belief has settled when a short one changes each entry by less than this share.
_SETTLED, _NOTHING = 1e-8, 1e-30

Observation = tuple[Floats, tuple[str, ...]]
"""A sample's evidence, and a message for each value that is no state and was taken as missing."""
Cluster = tuple[str, ...]
Joints = Mapping[Cluster, Floats]
"""A belief as independent clusters of nodes, each with a table that has an axis for each node."""


class Plant:
    """A dynamic network, with the place of each node's states in an array of evidence."""

    def __init__(self, network: DynamicNetwork | Network) -> None:
        network = _over_time(network)
        self.network, self.nodes = network, network.later.nodes
        self.index = StateIndex(network.later)
        self.positions = self.index.positions
        self.sizes = dict(zip(self.positions, self.index.sizes, strict=True))
        self.starts = np.array(self.index.starts)
        self.places = self.lay_out(self.sizes)
        persistent = set(network.persistent)
        self.health = tuple(n.name for n in self.nodes if n.faults or n.name in persistent)
        """The nodes that a belief holds: the persistent ones, and any others with faults."""
        causes = {p for node in self.nodes for p in node.previous if p != node.name}
        alone = (n.name for n in self.nodes if n.previous == (n.name,) and not n.parents)
        self.ageing = set(alone) - causes
        """The nodes that are Markov chains of their own: a step involves no other node."""
        parents = {parent for node in self.nodes for parent in node.parents}
        separating = parents - self.ancestral_set(persistent)
        self.can_separate = np.array([name in separating for name in self.sizes])
        """The nodes that, while they are read, d-separate their causes from their effects.

        None has a persistent effect, so a step at which nothing is read does no harm.
        """

    def causes(self, name: str) -> set[str]:
        """A node's parents in either slice, but for its own past."""
        first, later = self.network.first[name], self.network.later[name]
        return {*first.parents, *later.parents, *later.previous} - {name}

    def ancestral_set(self, names: Iterable[str]) -> set[str]:
        """Some nodes and all their ancestors."""
        return reachable(names, self.causes)

    def lay_out(self, names: Iterable[str], start: int = 0) -> dict[str, int]:
        """Where each node's states begin, if they follow each other from `start`."""
        places = {}
        for name in names:
            places[name], start = start, start + self.sizes[name]
        return places

    def entries(self, names: Iterable[str], places: Mapping[str, int] | None = None) -> Ints:
        """The index of each state of these nodes, by default in an array of evidence."""
        starts = self.places if places is None else places
        indices = [starts[name] + state for name in names for state in range(self.sizes[name])]
        return np.array(indices, np.int64)

    def transitions(self, names: Iterable[str], steps: int = 1) -> Floats:
        """The tables of some `ageing` nodes over so many steps, end to end."""
        tables = (np.linalg.matrix_power(self.network.later[name].table, steps) for name in names)
        return np.concatenate([[], *(table.ravel() for table in tables)])

    def no_evidence(self) -> Floats:
        return np.ones(self.starts[-1])


def check_steps(steps: object) -> int:
    if not (isinstance(steps, int | np.integer) and 1 <= steps <= MOST_STEPS):
        raise FaultwiseError(
            f"steps must be a whole number from 1 to {MOST_STEPS:,}, not {steps!r}"
        )
    return int(steps)


def _over_time(network: object) -> DynamicNetwork:
    """A static network takes each sample afresh, unless it spells out two slices."""
    if isinstance(network, DynamicNetwork):
        return network
    if not isinstance(network, Network):
        raise FaultwiseError(f"this needs a network, not {network!r:.60}; use read_network first")
    is_marked = any(node.faults for node in network)
    if has_two_slices(network) and not is_marked:
        return fold(network)
    return DynamicNetwork(network, network)


class Readings(NamedTuple):
    """A log as states."""

    starts: Ints
    """`Plant.starts`."""
    positions: Ints
    """The nodes that have a column."""
    codes: Ints
    """codes[column, row] is a state, or negative where missing."""
    elapsed: Ints
    """The steps since the row before, or 0 where a run starts."""

    def of_rows(self, rows: slice) -> "Readings":
        codes = np.ascontiguousarray(self.codes[:, rows])
        return self._replace(codes=codes, elapsed=self.elapsed[rows])

    def evidence(self, row: int) -> Floats:
        evidence = np.ones(self.starts[-1])
        _set_evidence(self, row, True, evidence)
        return evidence

    def nodes_read(self, rows: slice) -> Bools:
        read = np.zeros(len(self.starts) - 1, bool)
        read[self.positions] = (self.codes[:, rows] >= 0).any(axis=1)
        return read

    def nodes_always_read(self, rows: slice) -> Bools:
        """Blank rows do not count, so where all rows are blank this holds of every node."""
        is_read = self.codes[:, rows] >= 0
        always = np.full(len(self.starts) - 1, not is_read.any())
        always[self.positions] = is_read[:, is_read.any(axis=0)].all(axis=1)
        return always

    def runs(self) -> list[slice]:
        starts = np.flatnonzero(self.elapsed == 0).tolist()
        return [slice(*ends) for ends in pairwise([*starts, len(self.elapsed)])]

    def change_points(self, separating: Bools) -> list[int]:
        """The rows that start a run, give a column its first reading in one, or are the first
        with a reading to lack one of these nodes."""
        rows = []
        for run in self.runs():
            is_read = self.codes[:, run] >= 0
            lacks = ~is_read[separating[self.positions]] & is_read.any(axis=0)
            rows += [run.start + row for row in (0, *np.vstack([is_read, lacks]).argmax(axis=1))]
        return rows


class Engine(ABC):
    """One way of keeping the belief about some nodes that are independent of all the others."""

    method: str
    plant: Plant
    names: Collection[str]
    places: Mapping[str, int]
    """Where each health node's marginal begins in a belief."""
    holds_joint = False
    """Whether a belief alone gives the joint distribution of the health nodes, for `restrict`."""
    hypothesis_size = 0
    """The entries that room for one more hypothesis adds to a belief."""

    @property
    def parts(self) -> Sequence["Engine"]:
        """The engines of its independent groups."""
        return [self]

    @abstractmethod
    def start(self) -> Floats:
        """The belief before any sample."""

    @abstractmethod
    def advance(self, belief: Floats, evidence: Floats) -> None:
        """Move a belief one step on, in place. Impossible evidence is noted and left out."""

    @abstractmethod
    def follow(self, belief: Floats, readings: Readings, wanted: Ints, results: Floats) -> None:
        """Advance through a log, and set results[:, row] = belief[wanted] after each row."""

    @abstractmethod
    def infer(self, belief: Floats, evidence: Floats, posteriors: Floats) -> float:
        """Fill in every node's posterior one step on, and return log P(evidence)."""

    def wait(self, belief: Floats, steps: int) -> None:
        """Move a belief on by steps at which nothing was read, ready for `advance`."""
        nothing, codes = np.zeros(0, np.int64), np.zeros((0, 1), np.int16)
        while steps:
            earlier, taken = belief[HEADER:].copy(), min(steps, SHORT_GAP)
            gap = Readings(self.plant.starts, nothing, codes, np.array([taken]))
            self.follow(belief, gap, nothing, np.zeros((0, 1)))
            steps -= taken
            if steps and np.allclose(belief[HEADER:], earlier, _SETTLED, _NOTHING):
                # Only whole short gaps are skipped, since the belief may go round in a cycle.
                belief[STEPS] += steps - steps % SHORT_GAP
                steps %= SHORT_GAP

    def restrict(self, beliefs: Floats, allowed: Floats) -> Floats:
        """The probability, under each row of `beliefs`, that all nodes are in states allowed.

        `allowed` is laid out as the beliefs are. It is left holding the marginals, given that.
        """
        raise NotImplementedError

    def adopt(self, joints: Joints, steps: float) -> Floats:
        """The belief to go on from, after some steps under smaller clusters."""
        raise NotImplementedError

    def padded(self, belief: Floats, more: int) -> Floats:
        """A belief that was saved with room for so many fewer hypotheses, as one of our own."""
        return belief

    def accepted(self, belief: Floats, evidence: Floats) -> Floats:
        """The evidence without what the step that led to `belief` left out as impossible."""
        if belief[LOG_LIKELIHOOD] == -np.inf:
            evidence = evidence.copy()
            evidence[self.plant.entries(self.names)] = 1
        return evidence

    def is_valid(self, belief: Floats) -> bool:
        """Whether an array of the right length, from outside, is safe to go on from."""
        return bool(np.isfinite(belief[STEPS:]).all() and belief[STEPS:].min() >= 0)


class GroupEngine(Engine):
    """Independent groups, each with an engine of its own. Their beliefs follow the header."""

    def __init__(self, parts: Sequence[Engine]) -> None:
        self._parts, self.plant = parts, parts[0].plant
        self.names = list(self.plant.sizes)
        methods = {part.method for part in parts}
        self.method = next(name for name in ("particle", "mixture", "exact") if name in methods)
        self.holds_joint = all(part.holds_joint for part in parts)
        self.hypothesis_size = sum(part.hypothesis_size for part in parts)
        ends = accumulate((len(part.start()) for part in parts), initial=HEADER)
        self._spans = [slice(*pair) for pair in pairwise(ends)]
        self.places = {
            name: span.start + place
            for part, span in zip(parts, self._spans, strict=True)
            for name, place in part.places.items()
        }

    @property
    def parts(self) -> Sequence[Engine]:
        return self._parts

    def start(self) -> Floats:
        return np.concatenate([np.zeros(HEADER), *(part.start() for part in self.parts)])

    def advance(self, belief: Floats, evidence: Floats) -> None:
        belief[LOG_LIKELIHOOD] = 0
        for part, own in self._shares(belief):
            own[STEPS] = belief[STEPS]
            part.advance(own, evidence)
            belief[LOG_LIKELIHOOD] += own[LOG_LIKELIHOOD]
        belief[STEPS] += 1

    def follow(self, belief: Floats, readings: Readings, wanted: Ints, results: Floats) -> None:
        is_total = wanted == LOG_LIKELIHOOD
        results[is_total] = 0
        for part, span in zip(self.parts, self._spans, strict=True):
            is_own = (span.start <= wanted) & (wanted < span.stop)
            own = np.append(wanted[is_own] - span.start, LOG_LIKELIHOOD)
            found = np.empty((len(own), results.shape[1]))
            belief[span][STEPS] = belief[STEPS]
            part.follow(belief[span], readings, own, found)
            results[is_own] = found[:-1]
            results[is_total] += found[-1]
        belief[STEPS] = belief[self._spans[0]][STEPS]

    def infer(self, belief: Floats, evidence: Floats, posteriors: Floats) -> float:
        total = 0.0
        for part, own in self._shares(belief.copy()):
            own[STEPS] = belief[STEPS]
            total += part.infer(own, evidence, posteriors)
        return total

    def wait(self, belief: Floats, steps: int) -> None:
        for part, own in self._shares(belief):
            own[STEPS] = belief[STEPS]
            part.wait(own, steps)
        belief[STEPS] += steps

    def restrict(self, beliefs: Floats, allowed: Floats) -> Floats:
        spans = zip(self.parts, self._spans, strict=True)
        return np.prod([part.restrict(beliefs[:, own], allowed[:, own]) for part, own in spans], 0)

    def adopt(self, joints: Joints, steps: float) -> Floats:
        return np.concatenate([[0, steps], *(part.adopt(joints, steps) for part in self.parts)])

    def padded(self, belief: Floats, more: int) -> Floats:
        sizes = [len(part.start()) - more * part.hypothesis_size for part in self.parts]
        header, *shares = np.split(belief, np.cumsum([HEADER, *sizes[:-1]]))
        pairs = zip(self.parts, shares, strict=True)
        return np.concatenate([header, *(part.padded(own, more) for part, own in pairs)])

    def accepted(self, belief: Floats, evidence: Floats) -> Floats:
        for part, own in self._shares(belief):
            evidence = part.accepted(own, evidence)
        return evidence

    def is_valid(self, belief: Floats) -> bool:
        return belief[STEPS] >= 0 and all(part.is_valid(own) for part, own in self._shares(belief))

    def _shares(self, belief: Floats) -> Iterator[tuple[Engine, Floats]]:
        return zip(self._parts, (belief[span] for span in self._spans), strict=True)


@register_jitable(inline="always")
def follow_log(
    step: Callable[[Any, Floats, Floats], object],
    slices: tuple[Any, Any],
    belief: Floats,
    readings: Readings,
    wanted: Ints,
    results: Floats,
) -> None:
    """`Engine.follow`, by step(slices[0], ...) where a run starts and step(slices[1], ...) later.

    A kernel that calls this inlines it, for one that took `step` as an argument cannot be cached.
    """
    evidence = np.ones(readings.starts[-1])
    for row in range(len(readings.elapsed)):
        if readings.elapsed[row] == 0:
            belief[STEPS] = 0
        for ahead in range(max(readings.elapsed[row], 1), 0, -1):
            _set_evidence(readings, row, ahead == 1, evidence)
            step(slices[int(belief[STEPS] > 0)], evidence, belief)
        _record(belief, wanted, results, row)


@lean_kernel
def _set_evidence(readings: Readings, row: int, is_read: bool, evidence: Floats) -> None:
    """Set the indicators of the nodes that have a column: to a row, or to nothing read."""
    for column in range(len(readings.positions)):
        node = readings.positions[column]
        code = readings.codes[column, row] if is_read else -1
        first = readings.starts[node]
        for state in range(readings.starts[node + 1] - first):
            evidence[first + state] = code < 0 or code == state


@lean_kernel
def _record(belief: Floats, wanted: Ints, results: Floats, row: int) -> None:
    for column in range(len(wanted)):
        results[column, row] = belief[wanted[column]]
