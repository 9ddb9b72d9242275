"""A dynamic network's rates and sensor noise by EM, with its own numbers as the prior.

The E step is the smoother. Each table that is fitted gets a helper node whose state is a cell of
that table, so the helper's smoothed posterior, summed over the steps, is the expected count.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError
from faultwise.filtering.answers.smoothing import backwards
from faultwise.filtering.engines.engine import SHORT_GAP, Readings
from faultwise.filtering.engines.groups import GroupEngine
from faultwise.filtering.engines.products import ProductEngine
from faultwise.filtering.model import compiled
from faultwise.network import MISSING, DynamicNetwork, Network, Node
from faultwise.progress import Progress, silent

_MOST_STEPS, _BLOCK = 20_000, 2_000
_MOST_ITERATIONS = 20
_SETTLED = 0.02  # the largest change of a probability's logarithm
_MOST_CELLS = 256  # of a table that is fitted
_LEAST_PRIOR = 10.0  # imagined steps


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
    """With the later tables of its failing and its read nodes fitted, and how many rows it used.

    A probability of 0 stays 0. The given table counts as the time in which it expects one unusual
    event, so one failure in the log weighs as much as the engineer's rate.
    """
    given = {
        node.name: node
        for node in network.later
        if (node.name in observed.codes or (node.faults and node.previous))
        and node.table.size <= _MOST_CELLS
        and node.table.max(axis=-1).min() < 1
    }
    witnesses, codes = _witnesses(network, observed)
    rows, elapsed = _spread_rows(observed.elapsed)
    codes = {name: own[rows] for name, own in codes.items()}
    for iteration in range(_MOST_ITERATIONS * bool(given)):
        progress("Fitting the network's rates", iteration / _MOST_ITERATIONS)
        counts = expected_counts(_extended(network, witnesses, witnesses), [*given], codes, elapsed)
        tables = {name: _posterior_mean(given[name].table, counts[name]) for name in given}
        ratios = [(tables[n] + 1e-300) / (network.later[n].table + 1e-300) for n in given]
        network = _with_tables(network, tables)
        if max(np.abs(np.log(own)).max() for own in ratios) < _SETTLED:
            break
    return network, len(rows)


def expected_counts(
    network: DynamicNetwork, names: Sequence[str], codes: Mapping[str, Ints], elapsed: Ints
) -> dict[str, Floats]:
    """Of the cells of some later tables. A node that is read counts only on rows where it was."""
    helpers = [_helper(network.later[name], _unused(f"cell of {name}", network)) for name in names]
    firsts = [
        replace(helper, table=np.eye(len(helper.states))[0], parents=(), previous=())
        if helper.previous or not _is_alike(network, name)
        else helper
        for name, helper in zip(names, helpers, strict=True)
    ]
    model = compiled(_extended(network, firsts, helpers))
    plant, read = model.plant, sorted(codes, key=model.plant.positions.__getitem__)
    positions = np.array([plant.positions[name] for name in read], np.int64)
    readings = Readings(
        plant.starts, positions, np.array([codes[n] for n in read], np.int16), elapsed
    )
    engine = model.whole.engine
    counts = {name: np.zeros(network.later[name].table.size) for name in names}
    for part in engine.parts if isinstance(engine, GroupEngine) else [engine]:
        if not isinstance(part, ProductEngine):
            raise FaultwiseError("it is too large to be smoothed, which EM needs; split it")
        wanted = [
            (
                name,
                part.circuits.entries.searchsorted(plant.entries([helper.name])),
                first is helper,
            )
            for name, helper, first in zip(names, helpers, firsts, strict=True)
            if helper.name in part.names
        ]
        for run in readings.runs() if wanted else ():
            for rows, posteriors in backwards(part, readings, run):
                for name, entries, counts_first in wanted:
                    counted = _is_read(codes.get(name), rows) & (counts_first | (rows != run.start))
                    counts[name] += posteriors[counted][:, entries].sum(axis=0)
    return {name: own.reshape(network.later[name].table.shape) for name, own in counts.items()}


def _is_read(codes: Ints | None, rows: Ints) -> Bools:
    """A row of -1 is a step within a gap."""
    return np.ones(len(rows), bool) if codes is None else (rows >= 0) & (codes[rows] >= 0)


def _is_alike(network: DynamicNetwork, name: str) -> bool:
    first, later = network.first[name], network.later[name]
    return first.parents == later.parents and np.array_equal(first.table, later.table)


def _unused(name: str, network: DynamicNetwork) -> str:
    return _unused(f"{name}'", network) if name in network.later else name


def _helper(node: Node, name: str) -> Node:
    cells = np.eye(node.table.size).reshape(*node.table.shape, -1)
    states = tuple(map(str, range(node.table.size)))
    return Node(name, states, cells, (*node.parents, node.name), node.previous)


def _witnesses(network: DynamicNetwork, observed: Observed) -> tuple[list[Node], dict[str, Ints]]:
    """A child for each known set of states, which is read as true on that set's rows."""
    nodes, codes = list[Node](), dict(observed.codes)
    for number, (name, states, rows) in enumerate(observed.known):
        table = np.eye(2)[[int(state in states) for state in network.later[name].states]]
        witness = _unused(f"{name} in set {number}", network)
        nodes.append(Node(witness, ("no", "yes"), table, (name,)))
        codes[witness] = np.full(len(observed.elapsed), MISSING)
        codes[witness][rows] = 1
    return nodes, codes


def _extended(
    network: DynamicNetwork, first: Sequence[Node], later: Sequence[Node]
) -> DynamicNetwork:
    """With more nodes, and without formulas, whose states are known already."""
    slices = ((*network.first, *first), (*network.later, *later))
    return DynamicNetwork(*(Network(tuple(replace(n, formula="") for n in own)) for own in slices))


def _with_tables(network: DynamicNetwork, tables: Mapping[str, Floats]) -> DynamicNetwork:
    """Slice 0 follows where it had the same table."""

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
