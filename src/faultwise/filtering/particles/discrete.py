"""The default particle filter, whose particles are distinct and keep rare explanations."""

from collections import defaultdict
from dataclasses import replace
from itertools import count, pairwise

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.sampling import random_stream, sampler_tables
from faultwise.filtering.engines.engine import (
    HEADER,
    LOG_LIKELIHOOD,
    SHORT_GAP,
    STEPS,
    Plant,
    Readings,
    follow_log,
)
from faultwise.filtering.particles.engine import ParticleEngine, step_stream
from faultwise.filtering.particles.sweep import Belief, Schedule, sweep
from faultwise.network import Network

# A step is taken again if it multiplies a state's probability by more than this.
_RISE = 2.0
# The state's quota is then this many times its new probability.
_RISEN_QUOTA = 10.0
_NO_POSTERIORS = np.zeros(0)


class DiscreteParticleEngine(ParticleEngine):
    """Particles beyond the distinct states that are possible have no weight."""

    def __init__(self, plant: Plant, names: list[str], size: int, seed: int) -> None:
        super().__init__(plant, names, size, pruned=True)
        self._seed = random_stream(seed)
        self._first, self._later = (_schedule(own, self.health) for own in self.slices)
        starts = self._later.tables.state_starts
        self._owners = np.arange(len(names)).repeat(np.diff(starts))
        self._health_entries = np.flatnonzero(np.isin(self._owners, self.health))
        self._no_quotas = np.zeros(starts[-1]), np.zeros(0, np.int64)

    def advance(self, belief: Floats, evidence: Floats) -> None:
        self._step(self._later, evidence, belief)

    def follow(self, belief: Floats, readings: Readings, wanted: Ints, results: Floats) -> None:
        follow_log(self._step, (self._first, self._later), belief, readings, wanted, results)

    def infer(self, belief: Floats, evidence: Floats, posteriors: Floats) -> float:
        after, marginals = belief.copy(), np.zeros(len(self.entries))
        self._step(self._later, evidence, after, marginals)
        posteriors[self.entries] = marginals
        return float(after[LOG_LIKELIHOOD])

    def wait(self, belief: Floats, steps: int) -> None:
        """Where each persistent node depends only on its own past, a long gap is one step."""
        plant, nodes = self.plant, list(self.slices[1])
        if steps < SHORT_GAP or {*self.names} & {*plant.network.persistent} - plant.ageing:
            super().wait(belief, steps)
            return
        for at, node in enumerate(nodes):
            if node.name in plant.ageing:
                table = plant.transitions([node.name], steps).reshape(node.table.shape)
                nodes[at] = replace(node, table=table)
        self._step(_schedule(Network(tuple(nodes)), self.health), plant.no_evidence(), belief)
        belief[STEPS] += steps - 1

    def _step(
        self, later: Schedule, evidence: Floats, belief: Floats, posteriors: Floats = _NO_POSTERIORS
    ) -> None:
        """Move the belief on, and fill in `posteriors` unless it is empty."""
        own, usual = evidence[self.entries], later if belief[STEPS] else self._first
        if not belief[STEPS]:
            marginals, weights, _ = self._views(belief)
            marginals[:], weights[:], weights[0] = 1, 0, 1
        found = self._weigh(usual, own, belief, posteriors)
        # The particles may all have lost a state to which the plant cannot return.
        if found == -np.inf and self._weigh(self._first, own, belief, posteriors) == -np.inf:
            self._weigh(usual, np.ones(len(own)), belief, posteriors)
        belief[LOG_LIKELIHOOD] = found
        belief[STEPS] += 1

    def _weigh(
        self, nodes: Schedule, evidence: Floats, belief: Floats, posteriors: Floats
    ) -> float:
        """Sweep a slice, and return log P(evidence).

        States that the evidence has made much likelier rest on the few particles that held them
        before. The sweep is then repeated, with a quota for them from its start.
        """
        stream, copy = step_stream(self._seed, belief[STEPS]), belief.copy()
        after, before = self._views(belief), self._views(copy)
        found, has_surplus = sweep(nodes, evidence, after, self._no_quotas, posteriors, stream)
        if found == -np.inf or not has_surplus:
            return found
        has_risen = after.marginals > _RISE * before.marginals + 1 / self.size
        if not has_risen.any():
            return found
        entries, quotas = self._health_entries[has_risen], np.zeros(len(evidence))
        quotas[entries] = _RISEN_QUOTA * after.marginals[has_risen]
        owners, again = np.unique(self._owners[entries]), np.zeros(len(posteriors))
        favoured = np.concatenate([owners, owners + len(self.names)])
        better, _ = sweep(nodes, evidence, before, (quotas, favoured), again, stream)
        if better == -np.inf:
            return found
        belief[:], posteriors[:] = copy, again
        return better

    def _views(self, belief: Floats) -> Belief:
        return Belief(belief[HEADER : HEADER + self.marginal_count], *self.particles(belief))


def _schedule(network: Network, health: Ints) -> Schedule:
    """The order in which a particle takes the nodes of a slice, and how long it keeps each."""
    tables, size = sampler_tables(network), len(network)
    parents = [tables.parents[start:end].tolist() for start, end in pairwise(tables.parent_starts)]
    order = _leaves_early([[p for p in own if p < size] for own in parents], tables.order.tolist())
    last_turns = {parent: turn for turn, node in enumerate(order) for parent in parents[node]}
    last_turns |= dict.fromkeys(health.tolist(), size)

    columns, fresh, free = np.full(2 * size, -1), count(), list[int]()
    closed: dict[int, list[int]] = defaultdict(list)
    for node in sorted(node for node in last_turns if node >= size):
        columns[node] = next(fresh)
        closed[last_turns[node]].append(columns[node])
    for turn, node in enumerate(order):
        columns[node] = free.pop() if free else next(fresh)
        (closed[last_turns[node]] if node in last_turns else free).append(columns[node])
        free += closed[turn]
    return Schedule(
        tables=tables._replace(order=np.array(order)),
        health=health,
        most_states=int(np.diff(tables.state_starts).max()),
        columns=columns,
        turns=np.concatenate([np.argsort(order), np.full(size, -1)]),
        last_turns=np.array([last_turns.get(node, -1) for node in range(2 * size)]),
        is_leaf=~np.isin(range(size), tables.parents),
        closed_starts=np.cumsum([0, *(len(closed[turn]) for turn in range(size))]),
        closed=np.array([column for turn in range(size) for column in closed[turn]], np.int64),
        multipliers=np.random.default_rng(0).integers(2**64, size=next(fresh), dtype=np.uint64) | 1,
    )


def _leaves_early(parents: list[list[int]], parents_first: list[int]) -> list[int]:
    """Next comes the leaf that lacks the fewest ancestors, after those ancestors.

    Leaves are what is usually read, so a new fault meets its evidence before it can be thinned out.
    """
    ancestors: dict[int, set[int]] = {}
    for node in parents_first:
        ancestors[node] = {node}.union(*(ancestors[parent] for parent in parents[node]))
    inner = {parent for own in parents for parent in own}
    lacking = {node: ancestors[node] for node in parents_first if node not in inner}

    def depth_first(node: int) -> list[int]:
        """The parent with the most ancestors comes first, so that the others wait the least."""
        found, pending = [], [node]
        while pending:
            waiting = [parent for parent in parents[pending[-1]] if parent not in taken]
            if waiting:
                pending.append(max(waiting, key=depths.__getitem__))
            else:
                taken.add(pending[-1])
                found.append(pending.pop())
        return found

    depths, taken = {node: len(own) for node, own in ancestors.items()}, set[int]()
    order: list[int] = []
    while lacking:
        leaf = min(lacking, key=lambda leaf: len(lacking[leaf]))
        del lacking[leaf]
        order += (added := depth_first(leaf))
        for own in lacking.values():
            own.difference_update(added)
    return order
