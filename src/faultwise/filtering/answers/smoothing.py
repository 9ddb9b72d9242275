"""Each step's belief in the light of a whole finished run."""

import math
from collections.abc import Iterator

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import kernel, subkernel
from faultwise.errors import FaultwiseError
from faultwise.filtering.engines.dynamic_circuit import Circuit, load, solve
from faultwise.filtering.engines.engine import STEPS, Engine, Readings
from faultwise.filtering.engines.groups import GroupEngine
from faultwise.filtering.engines.joints import add_scaled
from faultwise.filtering.engines.products import Descent, ProductEngine, Products
from faultwise.network import MISSING


def smooth(engine: Engine, readings: Readings) -> Floats:
    """P(state | the whole run) for each state of the health nodes, with a column for each row."""
    parts = engine.parts if isinstance(engine, GroupEngine) else [engine]
    compiled = [part for part in parts if isinstance(part, ProductEngine)]
    if len(compiled) < len(parts):
        raise FaultwiseError(
            'particles forget their past, so they cannot smooth; use method="auto" on a network '
            "whose slice can be compiled"
        )
    wanted = engine.plant.entries(engine.plant.health)
    results = np.zeros((len(wanted), len(readings.elapsed)))
    for part in compiled:
        _, columns, own = np.intersect1d(wanted, part.circuits.entries, return_indices=True)
        for run in readings.runs():
            for rows, posteriors in backwards(part, readings, run):
                results[np.ix_(columns, rows[rows >= 0])] = posteriors[rows >= 0][:, own].T
    return results


def backwards(
    engine: ProductEngine, readings: Readings, run: slice
) -> Iterator[tuple[Ints, Floats]]:
    """Filter a run, then go back through it. Only about the square root of its steps is kept.

    Each stretch of steps gives their rows, or -1 within a gap, and every node's posteriors.
    """
    elapsed = np.maximum(readings.elapsed[run], 1)
    rows = np.full(elapsed.sum(), -1)
    rows[elapsed.cumsum() - 1] = np.arange(run.start, run.stop)
    stretches = np.array_split(rows, math.isqrt(len(rows)))

    checkpoints = [engine.start()]
    for stretch in stretches[:-1]:
        checkpoints.append(checkpoints[-1].copy())
        engine.follow(checkpoints[-1], _steps(readings, stretch), rows[:0], np.empty((0, 0)))

    circuits, smoothed = engine.circuits, None
    starts = np.cumsum([0, *circuits.sizes])
    for stretch in reversed(stretches):
        belief, steps, records = checkpoints.pop(), _steps(readings, stretch), []
        for step in range(len(stretch)):
            before, belief, evidence = belief, belief.copy(), steps.evidence(step)
            engine.advance(belief, evidence)
            records.append((before, engine.accepted(belief, evidence), engine.descent()))
        filtered = engine.products(belief)
        smoothed = smoothed or filtered
        posteriors = np.zeros((len(stretch), len(circuits.entries)))
        for (before, evidence, descent), own in zip(records[::-1], posteriors[::-1], strict=True):
            circuit = (circuits.full if before[STEPS] else circuits.first).circuit
            tilts = _tilts(starts, descent, filtered.factors, smoothed.factors)
            filtered = engine.products(before)
            smoothed = Products(
                *_step_back(circuit, evidence, descent, tilts, filtered, smoothed.weights, own)
            )
        yield stretch, posteriors


def _steps(readings: Readings, rows: Ints) -> Readings:
    codes = np.ascontiguousarray(np.where(rows < 0, MISSING, readings.codes[:, rows]), np.int16)
    return readings._replace(codes=codes, elapsed=np.ones(len(rows), np.int64))


@kernel
def _tilts(starts: Ints, descent: Descent, filtered: Floats, smoothed: Floats) -> Floats:
    """What the future says of each piece: its product's smoothed factors over its filtered ones.

    The ratios of each cluster, which begin at `starts`, are scaled to a largest of 1.
    """
    tilts = np.zeros(descent.masks.shape)
    for piece, home in enumerate(descent.homes):
        for cluster in range(len(starts) - 1):
            states, peak = range(starts[cluster], starts[cluster + 1]), 0.0
            for state in states:
                if filtered[home, state] > 0:
                    tilts[piece, state] = smoothed[home, state] / filtered[home, state]
                    peak = max(peak, tilts[piece, state])
            if peak > 0:
                for state in states:
                    tilts[piece, state] *= descent.masks[piece, state] / peak
    return tilts


@kernel
def _step_back(
    circuit: Circuit,
    evidence: Floats,
    descent: Descent,
    tilts: Floats,
    before: Products,
    weights: Floats,
    posteriors: Floats,
) -> tuple[Floats, Floats]:
    """Fill in every node's smoothed posterior, and give the smoothed products of the step before.

    `weights` are this step's smoothed ones.
    """
    parents, carried = descent.parents, tilts.shape[1]
    results, shares = np.zeros((len(parents), len(circuit.outputs))), np.zeros(len(parents))
    load(circuit, evidence)
    solve(circuit, before.factors, parents, tilts, results, True)
    for piece, parent in enumerate(parents):
        results[piece, 0] += np.log(before.weights[parent])
    _share_out(weights, descent.homes, results[:, 0], shares)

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
def _share_out(weights: Floats, homes: Ints, logs: Floats, shares: Floats) -> None:
    """Divide each product's weight among the pieces that went into it, as exp(logs)."""
    total = 0.0
    for piece, home in enumerate(homes):
        if logs[piece] > -np.inf:
            rivals = 0.0
            for other in range(len(homes)):
                if homes[other] == home:
                    rivals += np.exp(logs[other] - logs[piece])
            shares[piece] = weights[home] / rivals
            total += shares[piece]
    for piece in range(len(shares)):
        shares[piece] /= total
