"""Likelihood weighting: draw each node given its parents, and weigh by the evidence.

A static query draws from a proposal that loopy belief propagation has shifted towards the evidence.
"""

import math
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.batch import answer_table, row_by_row
from faultwise.circuit.program import log_of
from faultwise.circuit.states import Estimates, Findings, StateIndex
from faultwise.compiled import kernel, subkernel
from faultwise.errors import FaultwiseError, listing
from faultwise.network import MISSING, Network
from faultwise.sampling import splitmix

SOFT = -2
"""In `observed`: the node's evidence is a likelihood for each state."""

_PARTICLES_AT_ONCE = 2048
_MOST_DRAWS_PER_SAMPLE = 100
# With a smaller share of the samples asked for, a few weights decide the answer.
_LEAST_SHARE = 0.02
_LEAST_PROPOSAL = 1e-200
_ROUNDS = 4
# Loops make the messages overconfident. Raising them to this power avoids heavy-tailed weights.
_TEMPERING = 0.85
_LEAST_MESSAGE = 1e-300


class SamplerTables(NamedTuple):
    """One slice of a network as flat arrays. Node i is the network's i-th."""

    order: Ints
    """The nodes, parents first."""
    state_starts: Ints
    parent_starts: Ints
    parents: Ints
    """Rows of `states`. With n nodes, node i of the slice before is n + i."""
    strides: Ints
    """How far each parent's state moves in its child's table."""
    table_starts: Ints
    probabilities: Floats
    log_probabilities: Floats
    cumulative: Floats


def sampler_tables(network: Network) -> SamplerTables:
    rows = {node.name: position for position, node in enumerate(network)}
    parents, strides, cumulative = [], [], []
    for node in network:
        parents.append([len(network) + rows[name] for name in node.previous])
        parents[-1] += [rows[name] for name in node.parents]
        strides += [math.prod(node.table.shape[axis:]) for axis in range(1, node.table.ndim)]
        # Ending on exactly 1 means that a last state of probability 0 is never drawn.
        running = node.table.cumsum(axis=-1)
        cumulative.append((running / running[..., -1:]).ravel())
    probabilities = np.concatenate([node.table.ravel() for node in network])
    return SamplerTables(
        order=np.array([rows[node.name] for node in network.parents_first]),
        state_starts=np.cumsum([0, *(len(node.states) for node in network)]),
        parent_starts=np.cumsum([0, *map(len, parents)]),
        parents=np.array([row for family in parents for row in family], np.int64),
        strides=np.array(strides, np.int64),
        table_starts=np.cumsum([0, *(node.table.size for node in network)]),
        probabilities=probabilities,
        log_probabilities=log_of(probabilities),
        cumulative=np.concatenate(cumulative),
    )


def random_stream(seed: int | None) -> Ints:
    """The state that `uniform` advances."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


_mixed = subkernel(splitmix)


@kernel
def uniform(stream: Ints) -> float:
    """The next number in [0, 1), by SplitMix64."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    return np.int64(_mixed(stream[0]) >> np.uint64(11)) * 2.0**-53


@kernel
def propagate(
    tables: SamplerTables,
    observed: Ints,
    likelihoods: Floats,
    states: Ints,
    log_weights: Floats,
    stream: Ints,
) -> None:
    """Draw states[node, particle] for one slice, and add the evidence to the log weights.

    An observed state x weighs P(x | parents). Under soft evidence L, x is drawn in proportion to
    P(x | parents) L(x) and weighs their sum. Unsigned indices spare the test for negative ones.
    """
    particles = len(log_weights)
    rows = np.empty(particles, np.uint32)
    for node in tables.order:
        rows[:] = 0
        for link in range(tables.parent_starts[node], tables.parent_starts[node + 1]):
            parent, stride = states[tables.parents[link]], np.int32(tables.strides[link])
            for particle in range(particles):
                rows[particle] += parent[particle] * stride
        drawn, table = states[node], tables.table_starts[node]
        first, last = tables.state_starts[node], tables.state_starts[node + 1]
        if observed[node] == MISSING:
            _draw(tables.cumulative[table:], last - first, rows, drawn, stream)
        elif observed[node] == SOFT:
            weights = likelihoods[first:last]
            _draw_soft(tables.probabilities[table:], weights, rows, drawn, log_weights, stream)
        else:
            drawn[:] = observed[node]
            column = tables.log_probabilities[table + observed[node] :]
            for particle in range(particles):
                log_weights[particle] += column[rows[particle]]


@kernel
def _draw(cumulative: Floats, size: int, rows: Ints, drawn: Ints, stream: Ints) -> None:
    """Count the thresholds passed, since a search's branches cannot be predicted."""
    for particle in range(len(rows)):
        chance, state = uniform(stream), 0
        for below in range(size - 1):
            state += chance >= cumulative[np.uint64(rows[particle] + below)]
        drawn[particle] = state


@kernel
def _draw_soft(
    table: Floats, likelihood: Floats, rows: Ints, drawn: Ints, log_weights: Floats, stream: Ints
) -> None:
    running = np.empty(len(likelihood))
    for particle in range(len(rows)):
        total = 0.0
        for state in range(len(likelihood)):
            total += table[np.uint64(rows[particle] + state)] * likelihood[state]
            running[state] = total
        chance, state = uniform(stream) * total, 0
        for below in range(len(likelihood) - 1):
            state += chance >= running[below]
        drawn[particle] = state
        log_weights[particle] += np.log(total)


def sample(network: Network, rows: int, seed: int | None = 0) -> Ints:
    """Forward samples, as states[node, row]."""
    states = np.empty((len(network), rows), np.int32)
    unobserved = np.full(len(network), MISSING, np.int32)
    tables, stream = sampler_tables(network), random_stream(seed)
    propagate(tables, unobserved, np.ones(0), states, np.zeros(rows), stream)
    return states


class Sampler:
    """Draws until the effective sample size is `samples`. The seed fixes each answer."""

    def __init__(self, network: Network, samples: int, seed: int | None) -> None:
        if samples < 1:
            raise FaultwiseError(f"samples must be 1 or more, not {samples}")
        if seed is not None and seed < 0:
            raise FaultwiseError(f"seed must be 0 or more, not {seed}")
        self.network, self.samples, self.seed = network, samples, seed
        self._index = StateIndex(network)
        self._tables = sampler_tables(network)

    def __repr__(self) -> str:
        return f"<Sampler {self.network.name!r}: {self.samples:,} effective samples>"

    def query(self, evidence: Findings | None = None) -> Estimates:
        """As `Circuit.query`, with a standard error."""
        return self._solve(self._index.log_indicators(evidence))

    def query_batch(self, table: Any, *, surprise: bool = False, strict: bool = True) -> Any:
        """As `Circuit.query_batch`. Each distinct row is sampled by itself."""
        solve_rows = partial(row_by_row, self._index, self._solve)
        return answer_table(self._index, table, solve_rows, self._solve, surprise, strict)

    def _solve(self, log_indicators: Floats) -> Estimates:
        index, stream = self._index, random_stream(self.seed)
        observed, proposal, corrections = self._proposal(log_indicators)
        states = np.empty((len(self.network), _PARTICLES_AT_ONCE), np.int32)
        counts = _WeightedCounts(self._tables.state_starts)
        while (
            counts.effective < self.samples and counts.draws < self.samples * _MOST_DRAWS_PER_SAMPLE
        ):
            log_weights = np.zeros(_PARTICLES_AT_ONCE)
            propagate(self._tables, observed, proposal, states, log_weights, stream)
            _add_by_state(corrections, self._tables.state_starts, states, log_weights)
            counts.add(states, log_weights)
        if counts.effective < self.samples * _LEAST_SHARE:
            names = [self.network.nodes[at].name for at in index.observed(log_indicators)]
            raise FaultwiseError(
                f"the evidence on {listing(names)} is impossible or too rare to sample "
                f"({counts.draws:,} draws were worth {counts.effective:.0f}); drop or soften some"
            )
        return Estimates(index, counts.posteriors().tolist(), counts.log_mean(), counts.effective)

    def _proposal(self, log_indicators: Floats) -> tuple[Ints, Floats, Floats]:
        """How each node is drawn, the proposal's likelihoods, and log(true / proposed) of each."""
        index = self._index
        wanted = log_indicators + _log_lambdas(index, log_indicators)
        possible = wanted > -np.inf
        proposal = np.maximum(index.rescaled(wanted)[0], _LEAST_PROPOSAL * possible)
        observed = np.full(len(self.network), SOFT, np.int32)
        for position, span in enumerate(index.spans):
            if possible[span].sum() == 1:
                observed[position] = possible[span].argmax()
            elif proposal[span].min() > 1 - 1e-9:
                observed[position], proposal[span] = MISSING, 1
        return observed, proposal, log_indicators - log_of(np.where(possible, proposal, 1))


class _WeightedCounts:
    """Sums of weights, in units of the largest weight so far."""

    def __init__(self, state_starts: Ints) -> None:
        self.draws = 0
        self._starts = state_starts
        self._log_unit = -math.inf
        self._by_state = np.zeros(state_starts[-1])
        self._total = self._squares = 0.0

    @property
    def effective(self) -> float:
        """(sum of w)^2 / sum of w^2"""
        return self._total**2 / self._squares if self._total else 0.0

    def add(self, states: Ints, log_weights: Floats) -> None:
        self.draws += len(log_weights)
        log_unit = max(self._log_unit, float(log_weights.max()))
        if log_unit == -math.inf:
            return
        shrink, weights = math.exp(self._log_unit - log_unit), np.exp(log_weights - log_unit)
        self._log_unit = log_unit
        self._total = self._total * shrink + float(weights.sum())
        self._squares = self._squares * shrink**2 + float(weights @ weights)
        self._by_state *= shrink
        _add_by_particle(weights, self._starts, states, self._by_state)

    def posteriors(self) -> Floats:
        totals = np.add.reduceat(self._by_state, self._starts[:-1])
        return self._by_state / totals.repeat(np.diff(self._starts))

    def log_mean(self) -> float:
        return self._log_unit + math.log(self._total / self.draws)


@kernel
def _add_by_state(by_state: Floats, starts: Ints, states: Ints, by_particle: Floats) -> None:
    """Add to each particle the numbers of the states that it drew."""
    for node in range(len(states)):
        for particle in range(len(by_particle)):
            by_particle[particle] += by_state[np.uint64(starts[node] + states[node, particle])]


@kernel
def _add_by_particle(by_particle: Floats, starts: Ints, states: Ints, by_state: Floats) -> None:
    """Add to each state the numbers of the particles that drew it."""
    for particle in range(len(by_particle)):
        for node in range(len(states)):
            by_state[np.uint64(starts[node] + states[node, particle])] += by_particle[particle]


def _log_lambdas(index: StateIndex, log_indicators: Floats) -> Floats:
    """Pearl's lambda by loopy belief propagation: about log P(evidence on descendants | state).

    It is -inf only for a state that the evidence rules out, so sampling by it stays unbiased.
    """
    nodes = index.network.nodes
    order = [index.positions[node.name] for node in index.network.parents_first]
    own = [log_indicators[span] for span in index.spans]
    priors: dict[int, Floats] = {}
    upward: dict[int, dict[int, Floats]] = defaultdict(dict)

    def from_below(node: int, without: int | None = None) -> Floats:
        others = (log for child, log in upward[node].items() if child != without)
        return _exp_keeping_support(sum(others, own[node]))

    def downward(node: int) -> list[Floats]:
        parents = index.families[node][:-1]
        return [
            _exp_keeping_support(log_of(priors[p]) + log_of(from_below(p, node))) for p in parents
        ]

    for _ in range(_ROUNDS):
        for node in order:
            priors[node] = _sum_out(nodes[node].table, downward(node), keep=None)
        for node in reversed(order):
            messages = [*downward(node), from_below(node)]
            for axis, parent in enumerate(index.families[node][:-1]):
                upward[parent][node] = log_of(_sum_out(nodes[node].table, messages, keep=axis))
    below = [sum(upward[node].values(), np.zeros(size)) for node, size in enumerate(index.sizes)]
    return _TEMPERING * log_of(np.concatenate([_exp_keeping_support(logs) for logs in below]))


def _exp_keeping_support(logs: Floats) -> Floats:
    """Weights whose largest is 1, none of them rounded to 0."""
    if (peak := logs.max()) == -np.inf:
        return np.zeros(len(logs))
    return np.where(logs > -np.inf, np.maximum(np.exp(logs - peak), _LEAST_MESSAGE), 0)


def _sum_out(table: Floats, messages: list[Floats], keep: int | None) -> Floats:
    """Weigh each axis but `keep` by its message, and sum it out. No positive sum becomes 0."""
    for axis in reversed(range(len(messages))):
        if axis != keep:
            table = np.moveaxis(table, axis, -1)
            possible = table @ (messages[axis] > 0) > 0
            table = np.maximum(table @ messages[axis], _LEAST_MESSAGE * possible)
    return table
