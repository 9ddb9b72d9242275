"""Quadratic terms for the curvature that no sparse law describes."""

from functools import reduce
from itertools import combinations_with_replacement
from operator import add

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.healthy.plan import Problem
from faultwise.diagnoser.healthy.regressions import CELLS, LAGS
from faultwise.diagnoser.healthy.selection import (
    FEWEST_VALIDATED,
    Design,
    Request,
    design_of,
    gain_over,
    penalty,
    select,
    validation_rows,
)
from faultwise.diagnoser.training import Training
from faultwise.indicators import Relation
from faultwise.indicators.expressions.expression import Expression, constant, rounded, signal

_MOST_FACTORS = 8
_CLEAR_GAIN = 1.25  # by which they must cut the error on held-out rows


def find_curves(problem: Problem) -> list[Relation]:
    """For each steady relation where it pays, a sum of products of what it reads."""
    training, plan, inputs = problem.training, problem.plan, problem.inputs
    if problem.context.is_centred:
        return []
    chosen = validation_rows(problem.working)
    design = problem.design(chosen)
    cost, allowed = penalty(design.rows / 4, len(design.means)), plan.steady
    linear = select(design, Request(plan.targets(), allowed, np.full(len(allowed), cost)))
    # A signal with two states is 0 or 1, and so can switch a slope.
    numbers = [at for at in range(inputs.plain_count) if len(inputs.signal(at).states) in (0, 2)]
    curves = []
    for at, channel in enumerate(plan.channels):
        terms = linear.terms(at)
        factors = _factors(terms, allowed[at], numbers)
        if not (len(terms) and factors and channel in inputs.sensors):
            continue
        pairs = np.array(list(combinations_with_replacement(factors, 2)))
        effects = linear.slopes[at, : len(terms)] ** 2 * design.covariance.diagonal()[terms]
        # A signal with inertia follows a running mean of the curve, and any other its cell 0.
        if cell := np.bincount(np.where(terms % CELLS < LAGS, 0, terms % CELLS), effects).argmax():
            series = (problem.series[:, pairs // CELLS] - design.means[pairs]).prod(axis=2)
            products = design_of(np.ascontiguousarray(series), training.elapsed, chosen).cells[
                cell::CELLS
            ]
        else:
            products = design.cells[pairs].prod(axis=1)
        straight = design.cells[[channel * CELLS, *np.union1d(terms, np.add(factors, cell))]]
        if found := _products(straight, products, design.positions, training, cost):
            slopes, unexplained, gain = found
            centred = {
                now: signal(int(inputs.subjects[now // CELLS])) - _rounded(design.means[now])
                for now in factors
            }
            summands = [
                _rounded(s) * centred[a] * centred[b]
                for s, (a, b) in zip(slopes, pairs, strict=True)
                if s
            ]
            measured = signal(int(inputs.subjects[channel]))
            curves.append(Relation(measured, reduce(add, summands), unexplained, gain))
    return curves


def _factors(terms: Ints, readable: Bools, numbers: list[int]) -> list[int]:
    """The present cell of each input that the relation reads, then of the others that it may."""
    usable = [at for at in numbers if readable[at * CELLS]]
    others = usable if len(usable) <= 1.5 * _MOST_FACTORS else []
    ranked = [at for at in dict.fromkeys([*(terms // CELLS).tolist(), *others]) if at in usable]
    return [at * CELLS for at in ranked[:_MOST_FACTORS]]


def _rounded(value: float) -> Expression:
    return constant(rounded(float(value), 4))


def _products(
    straight: Floats, products: Floats, rows: Ints, training: Training, cost: float
) -> tuple[Floats, float, float] | None:
    """Each product's slope, the share of variance left, and the gain, if that is clear.

    `straight` holds the signal, then its linear terms.
    """
    table = np.vstack([straight, products])
    whole, size = ~np.isnan(table.sum(axis=0)), len(table)
    if whole.sum() < FEWEST_VALIDATED:
        return None
    design = Design.of(table[:, whole], rows[whole])
    fits = select(design, Request(np.eye(1, size), np.arange(size)[None] > 0, np.array([cost])))
    picked = fits.terms(0)
    if not np.any(picked >= len(straight)):
        return None
    cells = design.cells
    gain = gain_over(cells[: len(straight)], cells[[0, *picked]], design.positions, training)
    slopes = np.bincount(picked, fits.slopes[0, : len(picked)], size).astype(float)
    left = float(fits.variances[0] / design.covariance[0, 0])
    return (slopes[len(straight) :], left, gain) if gain > _CLEAR_GAIN else None
