"""The paper's particle filter: likelihood weighting, with resampling."""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.sampling import (
    SOFT,
    SamplerTables,
    propagate,
    random_stream,
    sampler_tables,
    uniform,
)
from faultwise.compiled import kernel, lean_kernel
from faultwise.filtering.belief import condition
from faultwise.filtering.engines.engine import (
    HEADER,
    LOG_LIKELIHOOD,
    STEPS,
    Plant,
    Readings,
    record,
    set_evidence,
    steps_to,
)
from faultwise.filtering.particles.weighted import ParticleEngine, step_stream, weights_and_states
from faultwise.network import MISSING, Network

# When no particle survives, unlikely health states are proposed up to 10 ** this times as often.
_MOST_BOOSTS = 9


class Swarm(NamedTuple):
    """How particles are drawn and kept."""

    first: SamplerTables
    later: SamplerTables
    health: Ints
    carried: Ints
    """The nodes whose states a particle keeps."""
    size: int
    from_marginals: bool
    seed: Ints


class BootstrapEngine(ParticleEngine):
    """Particles are drawn from the prior, so a state rarer than one in `size` is seldom held."""

    def __init__(
        self, plant: Plant, names: list[str], size: int, seed: int, pruned: bool, resample: str
    ) -> None:
        super().__init__(plant, names, size, pruned)
        first, later = (
            sampler_tables(Network(tuple(network[name] for name in names)))
            for network in (plant.network.first, plant.network.later)
        )
        from_marginals = resample == "marginals"
        self._swarm = Swarm(
            first, later, self.health, self.carried, size, from_marginals, random_stream(seed)
        )

    def advance(self, belief: Floats, evidence: Floats) -> None:
        _advance(self._swarm, evidence[self.entries], belief)

    def follow(self, belief: Floats, readings: Readings, wanted: Ints, results: Floats) -> None:
        _follow(self._swarm, self.entries, belief, readings, wanted, results)

    def infer(self, belief: Floats, evidence: Floats, posteriors: Floats) -> float:
        after = belief.copy()
        states = _advance(self._swarm, evidence[self.entries], after)
        marginals = np.empty(len(self.entries))
        weights, every_node = self.particles(after)[0], np.arange(len(self.names))
        _tally(states, weights, every_node, self._swarm.later.state_starts, marginals)
        posteriors[self.entries] = marginals
        return float(after[LOG_LIKELIHOOD])


@kernel
def _particles(swarm: Swarm, belief: Floats) -> tuple[Floats, Floats]:
    return weights_and_states(belief, swarm.size, len(swarm.carried))


@kernel
def _follow(
    swarm: Swarm, entries: Ints, belief: Floats, readings: Readings, wanted: Ints, results: Floats
) -> None:
    evidence, own = np.ones(readings.starts[-1]), np.empty(len(entries))
    for row in range(len(readings.elapsed)):
        for ahead in range(steps_to(readings, row, belief), 0, -1):
            set_evidence(readings, row, ahead == 1, evidence)
            for entry in range(len(entries)):
                own[entry] = evidence[entries[entry]]
            _advance(swarm, own, belief)
        record(belief, wanted, results, row)


@kernel
def _advance(swarm: Swarm, evidence: Floats, belief: Floats) -> Ints:
    """One step. It returns states[node, particle]."""
    stream = step_stream(swarm.seed, belief[STEPS])
    weights, kept = _particles(swarm, belief)
    nodes, starts = len(swarm.later.order), swarm.later.state_starts
    states = np.zeros((2 * nodes, swarm.size), np.int32)
    tables = swarm.later if belief[STEPS] else swarm.first
    if belief[STEPS] == 0:
        weights[:] = 1 / swarm.size
    else:
        _resample(swarm, belief, states[nodes:], stream)

    log_likelihood = _weigh(swarm, tables, evidence, belief, states, stream)
    belief[LOG_LIKELIHOOD] = log_likelihood
    if log_likelihood == -np.inf:
        # The particles may all have lost a state to which the plant cannot return.
        log_likelihood = _weigh(swarm, swarm.first, evidence, belief, states, stream)
    if log_likelihood == -np.inf:
        _weigh(swarm, tables, np.ones(len(evidence)), belief, states, stream)

    belief[STEPS] += 1
    _tally(states, weights, swarm.health, starts, belief[HEADER:])
    for row in range(len(swarm.carried)):
        drawn = states[swarm.carried[row]]
        for particle in range(swarm.size):
            kept[row, particle] = drawn[particle]
    return states


@kernel
def _resample(swarm: Swarm, belief: Floats, before: Ints, stream: Ints) -> None:
    """Systematic resampling, once half the particles are spent; or the paper's step 4.

    That draws each node from its marginal, which is to resample and then shuffle each node apart.
    """
    weights, kept = _particles(swarm, belief)
    ancestors = np.arange(swarm.size)
    squares = 0.0
    for weight in weights:
        squares += weight * weight
    if swarm.from_marginals or squares * swarm.size > 2:
        offset, ancestor, passed = uniform(stream), 0, weights[0]
        for particle in range(swarm.size):
            while passed <= (particle + offset) / swarm.size and ancestor < swarm.size - 1:
                ancestor += 1
                passed += weights[ancestor]
            ancestors[particle] = ancestor
        weights[:] = 1 / swarm.size
    for row in range(len(swarm.carried)):
        if swarm.from_marginals and row < len(swarm.health):
            for last in range(swarm.size - 1, 0, -1):
                other = int(uniform(stream) * (last + 1))
                ancestors[last], ancestors[other] = ancestors[other], ancestors[last]
        drawn = before[swarm.carried[row]]
        for particle in range(swarm.size):
            drawn[particle] = kept[row, np.uint64(ancestors[particle])]


@kernel
def _weigh(
    swarm: Swarm,
    tables: SamplerTables,
    evidence: Floats,
    belief: Floats,
    states: Ints,
    stream: Ints,
) -> float:
    """Draw a slice, condition the weights on the evidence, and return its log probability.

    While every particle dies, health states that were unlikely are proposed more often, and
    weighed less by as much.
    """
    weights, starts = _particles(swarm, belief)[0], tables.state_starts
    for boosts in range(_MOST_BOOSTS):
        proposal, tilt = evidence.copy(), np.ones(len(evidence))
        place = HEADER
        for node in swarm.health:
            first, size = starts[node], starts[node + 1] - starts[node]
            # Slice 0 has no belief before it, so there the first row of the table stands in.
            usual = belief[place:]
            if belief[STEPS] == 0:
                usual = tables.probabilities[tables.table_starts[node] :]
            for state in range(size):
                if boosts and usual[state] < 0.5:
                    tilt[first + state] = 10.0**boosts
                    proposal[first + state] *= 10.0**boosts
            place += size
        logs = np.zeros(swarm.size)
        propagate(tables, _observed(starts, proposal), proposal, states, logs, stream)
        for node in swarm.health[: len(swarm.health) if boosts else 0]:
            for particle in range(swarm.size):
                logs[particle] -= np.log(tilt[starts[node] + states[node, particle]])
        log_likelihood = condition(weights, logs)
        if log_likelihood > -np.inf:
            return log_likelihood
    return -np.inf


@kernel
def _observed(starts: Ints, evidence: Floats) -> Ints:
    """For each node, the state that was read, or MISSING, or SOFT."""
    observed = np.full(len(starts) - 1, SOFT, np.int32)
    for node in range(len(observed)):
        size, ones, zeros, read = starts[node + 1] - starts[node], 0, 0, 0
        for state in range(size):
            zeros += evidence[starts[node] + state] == 0
            if evidence[starts[node] + state] == 1:
                ones, read = ones + 1, state
        if ones == size:
            observed[node] = MISSING
        elif ones == 1 and zeros == size - 1:
            observed[node] = read
    return observed


@lean_kernel
def _tally(states: Ints, weights: Floats, nodes: Ints, starts: Ints, marginals: Floats) -> None:
    """The paper's equation 1: the weighted share of the particles in each state of `nodes`."""
    place = 0
    for node in nodes:
        drawn = states[node]
        for state in range(starts[node + 1] - starts[node]):
            total = 0.0
            for particle in range(len(weights)):
                total += weights[particle] * (drawn[particle] == state)
            marginals[place] = total
            place += 1
