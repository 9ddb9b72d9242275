"""Tables for a given graph: smoothed counts, and EM where cells are blank."""

import math
from dataclasses import replace

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit import TooLargeError
from faultwise.circuit.counts import FamilyCounter
from faultwise.circuit.layout import StateIndex
from faultwise.errors import FaultwiseError
from faultwise.network import Network
from faultwise.progress import Progress, silent
from faultwise.structure.blanks import Completion, count_family, smoothed

_MOST_ITERATIONS = 200
_LEAST_GAIN_PER_ROW = 1e-5
_LARGEST_CIRCUIT = 1 << 20
"""EM runs the circuit on every row in every iteration; past this size, sampling is quicker."""
_BURN_IN, _DRAWS = 20, 40


def check_smoothing(smoothing: float) -> None:
    if not 0 <= smoothing < math.inf:
        raise FaultwiseError(f"smoothing must be 0 or more, not {smoothing}")


def fit_tables(
    network: Network, codes: Ints, smoothing: float, seed: int = 0, progress: Progress = silent
) -> Network:
    """The same static network, with tables learned from codes[node, row], where -1 is a gap."""
    layout = StateIndex(network)
    sizes, families = np.array(layout.sizes), [tuple(family) for family in layout.families]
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
