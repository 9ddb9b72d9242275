"""A dynamic network's rates and sensor noise by EM, with its own numbers as the prior.

The E step is the smoother. Each table that is fitted gets a deterministic child whose state is the
cell of that table in use. Its smoothed posterior, summed over the steps, is the expected count.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError
from faultwise.filtering.engines.engine import SHORT_GAP, Readings
from faultwise.filtering.engines.smoothing import smoothed_steps
from faultwise.filtering.model import compiled
from faultwise.network import MISSING, DynamicNetwork, Network, Node
from faultwise.progress import Progress, silent

_MOST_STEPS, _BLOCK = 20_000, 2_000
_MOST_ITERATIONS = 20
_SETTLED = 0.02  # the largest change of a probability's logarithm
_MOST_CELLS = 256  # of a table that is fitted
_LEAST_PRIOR = 10.0  # equivalent sample size, in steps


class Known(NamedTuple):
    """On some rows, a node is in one of some states."""

    node: str
    states: tuple[str, ...]
    rows: Ints


class Observed(NamedTuple):
    codes: Mapping[str, Ints]
    """Each read node's state on each row, or -1."""
    known: Sequence[Known]
    elapsed: Ints
    """Steps since the row before, and 0 where a run starts."""


def fit_rates(
    network: DynamicNetwork, observed: Observed, progress: Progress = silent
) -> tuple[DynamicNetwork, int]:
    """Fit the later tables of the failing and the read nodes. Also gives the rows used.

    A probability of 0 stays 0. The given table is a Dirichlet prior, worth the steps in which it
    expects one unusual event, so one failure in the log weighs as much as the engineer's rate.
    """
    given = {
        node.name: node
        for node in network.later
        if (node.name in observed.codes or (node.faults and node.previous))
        and node.table.size <= _MOST_CELLS
        and node.table.max(axis=-1).min() < 1
    }
    constraints, codes = _constraints(network, observed)
    rows, elapsed = _spread_rows(observed.elapsed)
    codes = {name: own[rows] for name, own in codes.items()}
    for iteration in range(_MOST_ITERATIONS * bool(given)):
        progress("Fitting the network's rates", iteration / _MOST_ITERATIONS)
        extended = _extended(network, constraints, constraints)
        counts = expected_counts(extended, [*given], codes, elapsed)
        tables = {name: _posterior_mean(given[name].table, counts[name]) for name in given}
        ratios = [(tables[n] + 1e-300) / (network.later[n].table + 1e-300) for n in given]
        network = _with_tables(network, tables)
        if max(np.abs(np.log(own)).max() for own in ratios) < _SETTLED:
            break
    return network, len(rows)


def expected_counts(
    network: DynamicNetwork, names: Sequence[str], codes: Mapping[str, Ints], elapsed: Ints
) -> dict[str, Floats]:
    """The E step, for some later tables. A node with codes counts only where it was read."""
    cells = [_cell_node(network.later[name], _unused(f"cell of {name}", network)) for name in names]
    firsts = [
        replace(cell, table=np.eye(len(cell.states))[0], parents=(), previous=())
        if cell.previous or not _is_alike(network, name)
        else cell
        for name, cell in zip(names, cells, strict=True)
    ]
    model = compiled(_extended(network, firsts, cells))
    plant, read = model.plant, sorted(codes, key=model.plant.positions.__getitem__)
    positions = np.array([plant.positions[name] for name in read], np.int64)
    readings = Readings(
        plant.starts, positions, np.array([codes[n] for n in read], np.int16), elapsed
    )
    if model.whole.engine.method == "particle":
        raise FaultwiseError("it is too large to be smoothed, which EM needs; split it")
    # counted[table, row] has a last column for row -1, which is any step within a gap.
    counted = np.ones((len(names), len(elapsed) + 1), bool)
    for own, name, first, cell in zip(counted, names, firsts, cells, strict=True):
        if name in codes:
            own[:] = np.append(codes[name] >= 0, False)
        own[:-1] &= (elapsed > 0) | (first is cell)
    sizes = [len(cell.states) for cell in cells]
    counts, owners = np.zeros(sum(sizes)), np.repeat(range(len(names)), sizes)
    wanted = plant.entries(cell.name for cell in cells)
    for columns, rows, posteriors in smoothed_steps(model.whole.engine, readings, wanted):
        counts[columns] += (posteriors * counted[np.ix_(owners[columns], rows)].T).sum(axis=0)
    tables = zip(names, np.split(counts, np.cumsum(sizes)[:-1]), strict=True)
    return {name: own.reshape(network.later[name].table.shape) for name, own in tables}


def _is_alike(network: DynamicNetwork, name: str) -> bool:
    first, later = network.first[name], network.later[name]
    return first.parents == later.parents and np.array_equal(first.table, later.table)


def _unused(name: str, network: DynamicNetwork) -> str:
    return _unused(f"{name}'", network) if name in network.later else name


def _cell_node(node: Node, name: str) -> Node:
    cells = np.eye(node.table.size).reshape(*node.table.shape, -1)
    states = tuple(map(str, range(node.table.size)))
    return Node(name, states, cells, (*node.parents, node.name), node.previous)


def _constraints(network: DynamicNetwork, observed: Observed) -> tuple[list[Node], dict[str, Ints]]:
    """A child for each known set of states, which is read as true on that set's rows."""
    nodes, codes = list[Node](), dict(observed.codes)
    for number, (name, states, rows) in enumerate(observed.known):
        table = np.eye(2)[[int(state in states) for state in network.later[name].states]]
        constraint = _unused(f"{name} in set {number}", network)
        nodes.append(Node(constraint, ("no", "yes"), table, (name,)))
        codes[constraint] = np.full(len(observed.elapsed), MISSING)
        codes[constraint][rows] = 1
    return nodes, codes


def _extended(
    network: DynamicNetwork, first: Sequence[Node], later: Sequence[Node]
) -> DynamicNetwork:
    """With more nodes, and without formulas, whose states are known already."""
    slices = ((*network.first, *first), (*network.later, *later))
    return DynamicNetwork(*(Network(tuple(replace(n, formula="") for n in own)) for own in slices))


def _with_tables(network: DynamicNetwork, tables: Mapping[str, Floats]) -> DynamicNetwork:
    """Replace later tables, and those of slice 0 that were the same."""

    def changed(whole: Network, names: Sequence[str]) -> Network:
        new = {name: replace(whole[name], table=tables[name]) for name in names}
        return replace(whole, nodes=tuple(new.get(node.name, node) for node in whole))

    shared = [name for name in tables if _is_alike(network, name)]
    return DynamicNetwork(changed(network.first, shared), changed(network.later, [*tables]))


def _posterior_mean(prior: Floats, counts: Floats) -> Floats:
    unusual = np.maximum(1 - prior.max(axis=-1, keepdims=True), 1e-12)
    totals = (counts + prior * np.maximum(1 / unusual, _LEAST_PRIOR)) * (prior > 0)
    return totals / totals.sum(axis=-1, keepdims=True)


def _spread_rows(elapsed: Ints) -> tuple[Ints, Ints]:
    """Evenly spread blocks of a long log, and their own `elapsed`. A long gap starts a run."""
    elapsed = np.where(elapsed > SHORT_GAP, 0, elapsed)
    blocks = (np.cumsum(np.maximum(elapsed, 1)) - 1) // _BLOCK
    kept = np.linspace(0, blocks[-1], math.ceil(_MOST_STEPS / _BLOCK)).round()
    rows = np.flatnonzero(np.isin(blocks, kept))
    return rows, np.where(np.diff(rows, prepend=-2) == 1, elapsed[rows], 0)
