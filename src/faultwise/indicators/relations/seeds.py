"""Relations of free form, bred on healthy rows, from which a search for a split can start."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from faultwise.arrays import Ints
from faultwise.indicators.expressions.expression import (
    ONE,
    Expression,
    rounded_within,
    weighted_sum,
)
from faultwise.indicators.genetic.programs import BLOCK
from faultwise.indicators.genetic.search import Evolution
from faultwise.indicators.relations.healthy import spread_out

_UNEXPLAINED = 0.05
_ATTEMPTS = 3


def bred_relations(evolution: Evolution, targets: Iterable[Expression]) -> list[Expression]:
    """`target - a*e - b` for each target that some `e` over the other terminals explains.

    A count of wrong verdicts is flat until an expression is exactly right, so it gives a search
    little to climb. The closeness of a fit does not have that fault.
    """
    series, relations = evolution.series, []
    for target in targets:
        others = [
            leaf for leaf in evolution.terminals if not set(leaf.signals) & set(target.signals)
        ]
        known = np.isfinite([leaf.evaluate(series) for leaf in (target, *others)]).all(axis=0)
        rows = np.flatnonzero(known)
        fitting, testing = np.array_split(spread_out(rows, 2 * BLOCK), 2)
        wanted = target.evaluate(series, testing)
        if (
            not others
            or len(testing) < 30
            or not np.ptp(wanted)
            or not np.ptp(target.evaluate(series, fitting))
        ):
            continue
        search = replace(evolution, terminals=others)
        best, least = None, _UNEXPLAINED * wanted.var()
        for _ in range(_ATTEMPTS):
            residual = _residual(target, search.regress(target, fitting), evolution, fitting)
            error = np.mean(residual.evaluate(series, testing) ** 2) if residual else np.inf
            if error < least:
                best, least = residual, error / 1.5
            if least < 1e-12 * wanted.var() or not error < 0.3 * wanted.var():
                break
        relations += [best] if best else []
    return relations


def _residual(
    target: Expression, cause: Expression, evolution: Evolution, rows: Ints
) -> Expression | None:
    x, y = (part.evaluate(evolution.series, rows) for part in (cause, target))
    if not np.isfinite(x).all() or not x.std():
        return None
    slope = np.mean((x - x.mean()) * y) / x.var()
    slack = 0.02 * np.std(y - slope * x) + 1e-6 * y.std()
    slope = rounded_within(slope, slack / x.std())
    offset = rounded_within(float(np.mean(y - slope * x)), slack)
    return weighted_sum((1, target), (-slope, cause), (-offset, ONE))
