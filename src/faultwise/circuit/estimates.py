"""Static queries by likelihood weighting, for a network too large to compile."""

import math
from functools import partial
from typing import Any

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.batch import answer_table, row_by_row
from faultwise.circuit.guide import log_guide
from faultwise.circuit.layout import Readings, StateIndex
from faultwise.circuit.posteriors import Estimates
from faultwise.circuit.program import log_of
from faultwise.circuit.sampling import SOFT, propagate, random_stream, sampler_tables
from faultwise.compiled import kernel
from faultwise.errors import FaultwiseError, listing
from faultwise.network import MISSING, Network

_PARTICLES_AT_ONCE = 2048
_MOST_DRAWS_PER_SAMPLE = 100
# With a smaller share of the samples asked for, a few weights decide the answer.
_LEAST_SHARE = 0.02
_TINY = 1e-200


class Sampler:
    """Draws until the weights are worth `samples` independent ones. The seed fixes each answer."""

    def __init__(self, network: Network, samples: int, seed: int | None) -> None:
        if samples < 1:
            raise FaultwiseError(f"samples must be 1 or more, not {samples}")
        if seed is not None and seed < 0:
            raise FaultwiseError(f"seed must be 0 or more, not {seed}")
        self.network, self.samples, self.seed = network, samples, seed
        self._layout = StateIndex(network)
        self._tables = sampler_tables(network)

    def __repr__(self) -> str:
        return f"<Sampler {self.network.name!r}: {self.samples:,} effective samples>"

    def query(self, evidence: Readings | None = None) -> Estimates:
        """As `Circuit.query`, with a standard error."""
        return self._solve(self._layout.log_indicators(evidence))

    def query_batch(self, table: Any, *, surprise: bool = False, strict: bool = True) -> Any:
        """As `Circuit.query_batch`. Each distinct row is sampled by itself."""
        solve_rows = partial(row_by_row, self._layout, self._solve)
        return answer_table(self._layout, table, solve_rows, self._solve, surprise, strict)

    def _solve(self, log_indicators: Floats) -> Estimates:
        layout, stream = self._layout, random_stream(self.seed)
        observed, leaning, corrections = self._proposal(log_indicators)
        states = np.empty((len(self.network), _PARTICLES_AT_ONCE), np.int32)
        tally = _Tally(self._tables.state_starts)
        while (
            tally.effective < self.samples and tally.draws < self.samples * _MOST_DRAWS_PER_SAMPLE
        ):
            log_weights = np.zeros(_PARTICLES_AT_ONCE)
            propagate(self._tables, observed, leaning, states, log_weights, stream)
            _add_by_state(corrections, self._tables.state_starts, states, log_weights)
            tally.add(states, log_weights)
        if tally.effective < self.samples * _LEAST_SHARE:
            names = [self.network.nodes[at].name for at in layout.observed(log_indicators)]
            raise FaultwiseError(
                f"the evidence on {listing(names)} is impossible or too rare to sample "
                f"({tally.draws:,} draws were worth {tally.effective:.0f}); drop or soften some"
            )
        answer = Estimates(layout, tally.posteriors().tolist(), tally.log_mean())
        answer.effective_samples = tally.effective
        return answer

    def _proposal(self, log_indicators: Floats) -> tuple[Ints, Floats, Floats]:
        """How each node is drawn, the weights it leans by, and the logs that undo the leaning."""
        layout = self._layout
        wanted = log_indicators + log_guide(layout, log_indicators)
        possible = wanted > -np.inf
        leaning = np.maximum(layout.rescaled(wanted)[0], _TINY * possible)
        observed = np.full(len(self.network), SOFT, np.int32)
        for position, span in enumerate(layout.spans):
            if possible[span].sum() == 1:
                observed[position] = possible[span].argmax()
            elif leaning[span].min() > 1 - 1e-9:
                observed[position], leaning[span] = MISSING, 1
        return observed, leaning, log_indicators - log_of(np.where(possible, leaning, 1))


class _Tally:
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
