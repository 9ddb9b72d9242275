"""Faults that excuse other relations, and so must be borne out by signs of their own."""

import numpy as np

from faultwise.arrays import Floats, Record
from faultwise.compiled import strict
from faultwise.diagnoser.hypotheses.likelihood import (
    BLAMED,
    DRIFT,
    ERRATIC,
    OFFSET,
    RAISED,
    RESIDUAL,
    SIGNED,
    STUCK,
    Observation,
    along,
    misfit_cost,
)

TELLING = 0.5
"""The share of its bound from which a statistic is a sign."""
_PLAIN_BREACH, _MOST_CREDIT = 2.5, 1.5  # standard errors; times that


@strict.subkernel
def weigh_support(observed: Observation, settings: Record, supports: Floats) -> None:
    """Fill the row's costs, and each such fault's strongest sign over its bound."""
    first, least = len(observed.evidence) + 1, np.inf
    for fault in range(first, len(observed.kinds)):
        kind, support, silence = observed.kinds[fault], 0.0, 0.0
        if kind == SIGNED:
            sign, own = observed.signs[fault - first], observed.sensitivities[0, fault]
            level = abs(sign.level) * np.sqrt(sign.weight) * own[DRIFT]
            support = max(level, abs(sign.jump) * own[OFFSET])
            support = max(support, sign.volatility * own[ERRATIC], sign.hold * own[STUCK])
        elif kind == BLAMED:
            support, silence = _breaches(observed, fault, first)
        elif kind != RESIDUAL:
            continue
        supports[fault] = support
        observed.costs[fault] = settings.silent_rule * silence if support > TELLING else np.inf
        if kind == BLAMED:
            least = min(least, observed.costs[fault])
    # Rules that hold only tell blamed faults apart. The best of those is preferred to a sensor.
    for fault in range(first, len(observed.kinds) * (least < np.inf)):
        if observed.kinds[fault] == BLAMED:
            observed.costs[fault] -= least + settings.blame_discount * misfit_cost(settings, 1.0)


@strict.inlined
def _breaches(observed: Observation, fault: int, first: int) -> tuple[float, float]:
    """Its worst rule's breach over the bound, and how many of its other rules hold."""
    support, silence, spared = 0.0, 0.0, 0.0
    for position in range(observed.starts[fault], observed.starts[fault + 1]):
        slope = observed.slopes[position]
        if slope.role >= RAISED:
            breach = along(slope, observed.signs)
            own = 1.0 - min(max(breach / _PLAIN_BREACH, 0.0), _MOST_CREDIT)
            own *= min(2.0 * observed.signs[slope.relation].weight, 1.0)
            strength = breach * observed.sensitivities[0, first + slope.relation, DRIFT]
            if strength > support:
                support, spared = strength, own
            silence += own
    return min(support, 1e30), silence - spared
