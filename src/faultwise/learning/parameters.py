"""Tables for a given graph: smoothed counts, and EM where cells are blank."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit import TooLargeError
from faultwise.circuit.factors import SIZE_LIMIT, Factor, compile_factors
from faultwise.circuit.native import LANES
from faultwise.circuit.runners import RowRunner
from faultwise.circuit.states import StateIndex
from faultwise.errors import FaultwiseError
from faultwise.network import Network
from faultwise.progress import Progress, silent
from faultwise.structure.blanks import Completion, count_family, smoothed

_MOST_ITERATIONS = 200
_LEAST_GAIN_PER_ROW = 1e-5
_LARGEST_CIRCUIT = 1 << 20
"""EM runs the circuit on every row in every iteration; past this size, sampling is quicker."""
_BURN_IN, _DRAWS = 20, 40
# Posteriors are summed while they are still in the processor's cache.
_POSTERIORS_AT_ONCE = 2**19
_LEAST_ROWS_AT_ONCE = 4 * LANES


class FamilyCounter:
    """The E step: expected family counts, by a circuit that takes the tables as inputs."""

    def __init__(self, network: Network, limit: int = SIZE_LIMIT) -> None:
        index, count = StateIndex(network), len(network)
        factors = [Factor((position,)) for position in range(count)]
        factors += [Factor(family) for family in index.families]
        program = compile_factors(index.sizes, factors, range(count, 2 * count), limit)
        self._runner = RowRunner(program, index.sizes)
        self._shapes = [node.table.shape for node in network]
        self._ends = np.cumsum([node.table.size for node in network])

    def expect(
        self, tables: Sequence[Floats], states: Ints, weights: Floats | None = None
    ) -> tuple[list[Floats], float]:
        """The sum over rows of weight * P(family | row), shaped as `tables`, and of log P(row).

        `states` is indexed [node, row], with -1 for a gap. An impossible row adds no counts.
        """
        parameters = np.concatenate([np.ravel(table) for table in tables])
        weights = np.ones(states.shape[1]) if weights is None else np.asarray(weights, float)
        counts, log_likelihood = np.zeros(len(parameters)), 0.0
        step = max(_POSTERIORS_AT_ONCE // len(parameters) // LANES * LANES, _LEAST_ROWS_AT_ONCE)
        for start in range(0, len(weights), step):
            logs, posteriors = self._runner.run(states[:, start : start + step], parameters)
            shares = weights[start : start + step]
            posteriors[:, np.isneginf(logs)] = 0
            counts += np.einsum("pr,r->p", posteriors, shares)
            log_likelihood += float(logs[shares > 0] @ shares[shares > 0])
        flat = np.split(counts, self._ends[:-1])
        return list(map(np.reshape, flat, self._shapes)), log_likelihood


def check_smoothing(smoothing: float) -> None:
    if not 0 <= smoothing < math.inf:
        raise FaultwiseError(f"smoothing must be 0 or more, not {smoothing}")


def fit_tables(
    network: Network, codes: Ints, smoothing: float, seed: int = 0, progress: Progress = silent
) -> Network:
    """The same static network, with tables learned from codes[node, row], where -1 is a gap."""
    index = StateIndex(network)
    sizes, families = np.array(index.sizes), [tuple(family) for family in index.families]
    counts = [
        count_family(own[:, (own >= 0).all(axis=0)], sizes[list(family)], tuple(range(len(own))))
        for family in families
        for own in [codes[list(family)]]
    ]
    if (codes < 0).any():
        try:
            counter = FamilyCounter(network, _LARGEST_CIRCUIT)
        except TooLargeError:
            counts = _sampled_counts(Completion(codes, sizes, seed), families, progress)
        else:
            partial = (codes < 0).any(axis=0)
            whole = codes[:, ~partial]
            known = [count_family(whole, sizes, family) for family in families]
            counts = _expected_counts(
                counter, counts, known, codes[:, partial], smoothing, progress
            )
    tables = (smoothed(own, smoothing) for own in counts)
    nodes = (replace(node, table=table) for node, table in zip(network, tables, strict=True))
    return replace(network, nodes=tuple(nodes))


def _expected_counts(
    counter: FamilyCounter,
    start: list[Floats],
    known: list[Floats],
    partial: Ints,
    smoothing: float,
    progress: Progress,
) -> list[Floats]:
    """EM: add the partial rows' expected counts to the `known` ones, until the tables settle."""
    distinct, repeats = np.unique(partial, axis=1, return_counts=True)
    # EM cannot leave a probability of 0, nor tell apart the states of a node that is never seen.
    random = np.random.default_rng(0)
    tables = [smoothed(own + random.random(own.shape)) for own in start]
    counts, last = start, -math.inf
    for iteration in range(_MOST_ITERATIONS):
        progress("learning the tables", iteration / _MOST_ITERATIONS)
        expected, objective = counter.expect(tables, distinct, repeats.astype(float))
        for own, table in zip(known, tables, strict=True):
            weights = own + smoothing / table.shape[-1]
            objective += float(weights[weights > 0] @ np.log(table[weights > 0]))
        counts = [own + more for own, more in zip(known, expected, strict=True)]
        if objective - last < _LEAST_GAIN_PER_ROW * partial.shape[1]:
            break
        tables, last = [smoothed(own, smoothing) for own in counts], objective
    return counts


def _sampled_counts(
    completion: Completion, families: list[tuple[int, ...]], progress: Progress
) -> list[Floats]:
    """Stochastic EM: the mean counts over many fillings of the blanks."""
    parents = tuple(family[:-1] for family in families)
    totals = completion.redraw(parents)
    for draw in range(_BURN_IN + _DRAWS):
        progress("learning the tables", draw / (_BURN_IN + _DRAWS))
        for total, counts in zip(totals, completion.redraw(parents), strict=True):
            total[...] = total + counts / _DRAWS if draw >= _BURN_IN else 0
    return totals
