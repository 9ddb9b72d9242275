"""The default particle filter, whose particles are distinct and keep rare explanations."""

from dataclasses import replace

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.sampling import random_stream
from faultwise.filtering.engines.engine import (
    HEADER,
    LOG_LIKELIHOOD,
    SHORT_GAP,
    STEPS,
    Plant,
    Readings,
    set_evidence,
)
from faultwise.filtering.particles.schedule import Schedule, schedule
from faultwise.filtering.particles.sweep import Belief, sweep
from faultwise.filtering.particles.weighted import ParticleEngine, step_stream
from faultwise.network import Network

# A step is taken again if it multiplies a state's probability by more than this.
_RISE = 2.0
# The state's quota is then this many times its new probability.
_RISEN_QUOTA = 10.0


class DiscreteParticleEngine(ParticleEngine):
    """Particles beyond the distinct states that are possible have no weight."""

    def __init__(self, plant: Plant, names: list[str], size: int, seed: int) -> None:
        super().__init__(plant, names, size, pruned=True)
        self._seed = random_stream(seed)
        self._first, self._later = (
            schedule(Network(tuple(network[name] for name in names)), self.health)
            for network in (plant.network.first, plant.network.later)
        )
        starts = self._later.tables.state_starts
        self._owners = np.arange(len(names)).repeat(np.diff(starts))
        self._health_entries = np.flatnonzero(np.isin(self._owners, self.health))
        self._no_quotas = np.zeros(starts[-1]), np.zeros(0, np.int64)

    def advance(self, belief: Floats, evidence: Floats) -> None:
        self._step(self._later, belief, evidence, np.zeros(0))

    def follow(self, belief: Floats, readings: Readings, wanted: Ints, results: Floats) -> None:
        evidence = self.plant.no_evidence()
        for row, elapsed in enumerate(readings.elapsed.tolist()):
            if not elapsed:
                belief[STEPS] = 0
            for ahead in range(max(elapsed, 1), 0, -1):
                set_evidence(readings, row, ahead == 1, evidence)
                self.advance(belief, evidence)
            results[:, row] = belief[wanted]

    def infer(self, belief: Floats, evidence: Floats, posteriors: Floats) -> float:
        after, marginals = belief.copy(), np.zeros(len(self.entries))
        self._step(self._later, after, evidence, marginals)
        posteriors[self.entries] = marginals
        return float(after[LOG_LIKELIHOOD])

    def wait(self, belief: Floats, steps: int) -> None:
        """Where each persistent node depends only on its own past, a long gap is one step."""
        plant, nodes = self.plant, [self.plant.network.later[name] for name in self.names]
        if steps < SHORT_GAP or {*self.names} & {*plant.network.persistent} - plant.ageing:
            super().wait(belief, steps)
            return
        for at, node in enumerate(nodes):
            if node.name in plant.ageing:
                table = plant.transitions([node.name], steps).reshape(node.table.shape)
                nodes[at] = replace(node, table=table)
        leap = schedule(Network(tuple(nodes)), self.health)
        self._step(leap, belief, plant.no_evidence(), np.zeros(0))
        belief[STEPS] += steps - 1

    def _step(self, later: Schedule, belief: Floats, evidence: Floats, posteriors: Floats) -> None:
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
