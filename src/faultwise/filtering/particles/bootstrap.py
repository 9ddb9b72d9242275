"""The paper's bootstrap particle filter: likelihood weighting, with resampling."""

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
from faultwise.filtering.engines.engine import (
    HEADER,
    LOG_LIKELIHOOD,
    STEPS,
    Plant,
    Readings,
    follow_log,
)
from faultwise.filtering.engines.inference import condition
from faultwise.filtering.particles.engine import ParticleEngine, step_stream, weights_and_states
from faultwise.network import MISSING

# When no particle survives, unlikely health states are proposed up to 10 ** this times as often.
_MOST_BOOSTS = 9


class Bootstrap(NamedTuple):
    """How particles are drawn and kept."""

    first: SamplerTables
    later: SamplerTables
    entries: Ints
    """Those of its own nodes, in the plant's evidence."""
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
        self._setup = Bootstrap(
            first=sampler_tables(self.slices[0]),
            later=sampler_tables(self.slices[1]),
            entries=self.entries,
            health=self.health,
            carried=self.carried,
            size=size,
            from_marginals=resample == "marginals",
            seed=random_stream(seed),
        )

    def advance(self, belief: Floats, evidence: Floats) -> None:
        _advance(self._setup, evidence, belief)

    def follow(self, belief: Floats, readings: Readings, wanted: Ints, results: Floats) -> None:
        _follow((self._setup, self._setup), belief, readings, wanted, results)

    def infer(self, belief: Floats, evidence: Floats, posteriors: Floats) -> float:
        after = belief.copy()
        states = _advance(self._setup, evidence, after)
        marginals = np.empty(len(self.entries))
        weights, every_node = self.particles(after)[0], np.arange(len(self.names))
        _marginals(states, weights, every_node, self._setup.later.state_starts, marginals)
        posteriors[self.entries] = marginals
        return float(after[LOG_LIKELIHOOD])


@kernel
def _particles(setup: Bootstrap, belief: Floats) -> tuple[Floats, Floats]:
    return weights_and_states(belief, setup.size, len(setup.carried))


@kernel
def _follow(
    slices: tuple[Bootstrap, Bootstrap],
    belief: Floats,
    readings: Readings,
    wanted: Ints,
    results: Floats,
) -> None:
    follow_log(_advance, slices, belief, readings, wanted, results)


@kernel
def _advance(setup: Bootstrap, all_evidence: Floats, belief: Floats) -> Ints:
    """One step. It returns states[node, particle]."""
    evidence = np.empty(len(setup.entries))
    for entry in range(len(evidence)):
        evidence[entry] = all_evidence[setup.entries[entry]]
    stream = step_stream(setup.seed, belief[STEPS])
    weights, kept = _particles(setup, belief)
    nodes, starts = len(setup.later.order), setup.later.state_starts
    states = np.zeros((2 * nodes, setup.size), np.int32)
    tables = setup.later if belief[STEPS] else setup.first
    if belief[STEPS] == 0:
        weights[:] = 1 / setup.size
    else:
        _resample(setup, belief, states[nodes:], stream)

    log_likelihood = _weigh(setup, tables, evidence, belief, states, stream)
    belief[LOG_LIKELIHOOD] = log_likelihood
    if log_likelihood == -np.inf:
        # The particles may all have lost a state to which the plant cannot return.
        log_likelihood = _weigh(setup, setup.first, evidence, belief, states, stream)
    if log_likelihood == -np.inf:
        _weigh(setup, tables, np.ones(len(evidence)), belief, states, stream)

    belief[STEPS] += 1
    _marginals(states, weights, setup.health, starts, belief[HEADER:])
    for row in range(len(setup.carried)):
        drawn = states[setup.carried[row]]
        for particle in range(setup.size):
            kept[row, particle] = drawn[particle]
    return states


@kernel
def _resample(setup: Bootstrap, belief: Floats, before: Ints, stream: Ints) -> None:
    """Systematic resampling, once the effective sample size has halved; or the paper's step 4.

    That draws each node from its marginal, which is to resample and then shuffle each node apart.
    """
    weights, kept = _particles(setup, belief)
    ancestors = np.arange(setup.size)
    squares = 0.0
    for weight in weights:
        squares += weight * weight
    if setup.from_marginals or squares * setup.size > 2:
        offset, ancestor, passed = uniform(stream), 0, weights[0]
        for particle in range(setup.size):
            while passed <= (particle + offset) / setup.size and ancestor < setup.size - 1:
                ancestor += 1
                passed += weights[ancestor]
            ancestors[particle] = ancestor
        weights[:] = 1 / setup.size
    for row in range(len(setup.carried)):
        if setup.from_marginals and row < len(setup.health):
            for last in range(setup.size - 1, 0, -1):
                other = int(uniform(stream) * (last + 1))
                ancestors[last], ancestors[other] = ancestors[other], ancestors[last]
        drawn = before[setup.carried[row]]
        for particle in range(setup.size):
            drawn[particle] = kept[row, np.uint64(ancestors[particle])]


@kernel
def _weigh(
    setup: Bootstrap,
    tables: SamplerTables,
    evidence: Floats,
    belief: Floats,
    states: Ints,
    stream: Ints,
) -> float:
    """Draw a slice, condition the weights on the evidence, and return its log probability.

    While every weight is 0, unlikely health states are proposed more often, with importance
    weights to match.
    """
    weights, starts = _particles(setup, belief)[0], tables.state_starts
    for boosts in range(_MOST_BOOSTS):
        proposal, tilt = evidence.copy(), np.ones(len(evidence))
        place = HEADER
        for node in setup.health:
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
        logs = np.zeros(setup.size)
        propagate(tables, _observed(starts, proposal), proposal, states, logs, stream)
        for node in setup.health[: len(setup.health) if boosts else 0]:
            for particle in range(setup.size):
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
def _marginals(states: Ints, weights: Floats, nodes: Ints, starts: Ints, marginals: Floats) -> None:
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
