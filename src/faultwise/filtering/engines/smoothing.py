"""Forward-backward smoothing, P(state | the whole run), with checkpoints to bound the memory."""

import math
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import kernel, subkernel
from faultwise.errors import FaultwiseError
from faultwise.filtering.engines.clusters import Ancestry, ProductEngine, Products
from faultwise.filtering.engines.engine import STEPS, Engine, Readings
from faultwise.filtering.engines.inference import CircuitArrays, add_scaled, load, solve
from faultwise.network import MISSING


def smooth(engine: Engine, readings: Readings) -> Floats:
    """P(state | the whole run) for each state of the health nodes, with a column for each row."""
    if engine.method == "particle":
        raise FaultwiseError(
            'particles forget their past, so they cannot smooth; use method="auto" on a network '
            "whose slice can be compiled"
        )
    wanted = engine.plant.entries(engine.plant.health)
    results = np.zeros((len(wanted), len(readings.elapsed)))
    for columns, rows, posteriors in smoothed_steps(engine, readings, wanted):
        results[np.ix_(columns, rows[rows >= 0])] = posteriors[rows >= 0].T
    return results


def smoothed_steps(
    engine: Engine, readings: Readings, wanted: Ints
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """The smoothed posteriors of the `wanted` entries of the evidence, a block at a time.

    A block is positions in `wanted`, each step's row or -1 within a gap, and [step, position].
    """
    for part in cast(Sequence[ProductEngine], engine.parts):
        _, columns, own = np.intersect1d(wanted, part.circuits.entries, return_indices=True)
        for run in readings.runs() if len(columns) else ():
            for rows, posteriors in _forward_backward(part, readings, run):
                yield columns, rows, posteriors[:, own]


def _forward_backward(
    engine: ProductEngine, readings: Readings, run: slice
) -> Iterator[tuple[Ints, Floats]]:
    """Each segment's rows and posteriors, last first. Of n beliefs, only sqrt(n) are kept."""
    elapsed = np.maximum(readings.elapsed[run], 1)
    rows = np.full(elapsed.sum(), -1)
    rows[elapsed.cumsum() - 1] = np.arange(run.start, run.stop)
    segments = np.array_split(rows, math.isqrt(len(rows)))

    checkpoints = [engine.start()]
    for segment in segments[:-1]:
        checkpoints.append(checkpoints[-1].copy())
        engine.follow(checkpoints[-1], _steps(readings, segment), rows[:0], np.empty((0, 0)))

    circuits, smoothed = engine.circuits, None
    starts = np.cumsum([0, *circuits.sizes])
    for segment in reversed(segments):
        belief, steps, records = checkpoints.pop(), _steps(readings, segment), []
        for step in range(len(segment)):
            before, belief, evidence = belief, belief.copy(), steps.evidence(step)
            engine.advance(belief, evidence)
            records.append((before, engine.accepted(belief, evidence), engine.ancestry()))
        filtered = engine.products(belief)
        smoothed = smoothed or filtered
        posteriors = np.zeros((len(segment), len(circuits.entries)))
        for (before, evidence, ancestry), own in zip(records[::-1], posteriors[::-1], strict=True):
            circuit = (circuits.full if before[STEPS] else circuits.first).circuit
            tilts = _tilts(starts, ancestry, filtered.factors, smoothed.factors)
            filtered = engine.products(before)
            smoothed = Products(
                *_step_back(circuit, evidence, ancestry, tilts, filtered, smoothed.weights, own)
            )
        yield segment, posteriors


def _steps(readings: Readings, rows: Ints) -> Readings:
    codes = np.ascontiguousarray(np.where(rows < 0, MISSING, readings.codes[:, rows]), np.int16)
    return readings._replace(codes=codes, elapsed=np.ones(len(rows), np.int64))


@kernel
def _tilts(starts: Ints, ancestry: Ancestry, filtered: Floats, smoothed: Floats) -> Floats:
    """The backward message of each piece: its child's smoothed factors over its filtered ones.

    The ratios of each cluster, which begin at `starts`, are scaled to a largest of 1.
    """
    tilts = np.zeros(ancestry.masks.shape)
    for piece, child in enumerate(ancestry.children):
        for cluster in range(len(starts) - 1):
            states, peak = range(starts[cluster], starts[cluster + 1]), 0.0
            for state in states:
                if filtered[child, state] > 0:
                    tilts[piece, state] = smoothed[child, state] / filtered[child, state]
                    peak = max(peak, tilts[piece, state])
            if peak > 0:
                for state in states:
                    tilts[piece, state] *= ancestry.masks[piece, state] / peak
    return tilts


@kernel
def _step_back(
    circuit: CircuitArrays,
    evidence: Floats,
    ancestry: Ancestry,
    tilts: Floats,
    before: Products,
    weights: Floats,
    posteriors: Floats,
) -> tuple[Floats, Floats]:
    """Fill in every node's smoothed posterior, and give the smoothed products of the step before.

    `weights` are this step's smoothed ones.
    """
    parents, carried = ancestry.parents, tilts.shape[1]
    results, shares = np.zeros((len(parents), len(circuit.outputs))), np.zeros(len(parents))
    load(circuit, evidence)
    solve(circuit, before.factors, parents, tilts, results, True)
    for piece, parent in enumerate(parents):
        results[piece, 0] += np.log(before.weights[parent])
    _share_out(weights, ancestry.children, results[:, 0], shares)

    masses, factors = np.zeros(len(before.weights)), np.zeros(before.factors.shape)
    for piece, parent in enumerate(parents):
        masses[parent] += shares[piece]
    for piece, parent in enumerate(parents):
        if shares[piece] > 0:
            nodes = results[piece, 1 + carried :]
            add_scaled(posteriors, shares[piece], nodes)
            add_scaled(factors[parent], shares[piece] / masses[parent], nodes[len(posteriors) :])
    return masses, factors


@subkernel
def _share_out(weights: Floats, children: Ints, logs: Floats, shares: Floats) -> None:
    """Divide each product's weight among the pieces that went into it, as exp(logs)."""
    total = 0.0
    for piece, child in enumerate(children):
        if logs[piece] > -np.inf:
            inverse_share = 0.0
            for other in range(len(children)):
                if children[other] == child:
                    inverse_share += np.exp(logs[other] - logs[piece])
            shares[piece] = weights[child] / inverse_share
            total += shares[piece]
    for piece in range(len(shares)):
        shares[piece] /= total
