"""An expression that stays near zero on healthy rows, and how near."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from faultwise.arrays import Bools, Floats
from faultwise.indicators.expressions import notation
from faultwise.indicators.expressions.expression import (
    LOGIC,
    ONE,
    Expression,
    constant,
    rounded,
    signal,
    summands,
    weighted_sum,
)
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.trees.baselines import next_baseline

# Twice the 98th percentile is 4.7 deviations of Gaussian noise, and a few wrong labels leave it be.
_QUANTILE, _MARGIN = 0.98, 2.0
_RESOLUTION = 1e-4  # of a term's spread; a relation's printed constants are good to less than this
_WORTHWHILE_GROWTH = 0.02  # nats a row


@dataclass(frozen=True)
class Indicator:
    """The mean of `expression` over `window` rows, which counts as zero up to `limit`."""

    expression: Expression
    limit: Expression | None = None
    """None for a plain reading, which has no healthy value."""
    window: int = 1

    def values(self, series: Series) -> Floats:
        return series.running_mean(self.expression.evaluate(series), self.window)


@dataclass(frozen=True)
class Question:
    """Is the indicator above `bound` (`direction` 1), below its negative (-1), or either (0)?"""

    indicator: Indicator
    direction: int
    bound: Expression

    def answers(self, values: Floats, bounds: Floats) -> Bools:
        """A missing value answers no."""
        return (self.direction * values if self.direction else np.abs(values)) > bounds


def calibrated(
    expression: Expression, healthy: Series, window: int = 1, least: float = 0.0
) -> Indicator | None:
    """With a limit from the noise on healthy rows, or None if too few of them give a value."""
    if expression.operator in LOGIC:
        return Indicator(expression, constant(0.5))
    values = expression.evaluate(healthy)
    known = np.isfinite(values) & (healthy.ages >= window - 1)
    if known.sum() < 5 * window:
        return None
    means = healthy.running_mean(values, window)[known]
    errors = np.abs(means)
    terms = [term.evaluate(healthy)[known] for _, term in summands(expression)]
    spread = min(
        (spread for term in terms if (spread := term.std()) > 1e-12 * abs(term[0])), default=0
    )
    floor = _RESOLUTION * spread + 1e-9 * max(np.abs(term).mean() for term in terms) or 1e-9
    limit = _MARGIN * np.quantile(errors, _QUANTILE)
    runs = np.cumsum(healthy.ages == 0)[known]
    floor = max(floor, least, next_baseline(np.clip(means, -limit, limit), runs, expression))
    may_grow = window == 1 and limit > floor and len(expression.signals) > 1
    if may_grow and (growing := _growing_limit(expression, healthy, known, errors)):
        return Indicator(expression, growing)
    return Indicator(expression, constant(rounded(max(limit, floor), 2)), window)


def _growing_limit(
    expression: Expression, healthy: Series, known: Bools, errors: Floats
) -> Expression | None:
    """`a + b*size`, if the noise clearly grows with the size of a signal or of the terms."""
    sizes = [abs(signal(index)) for index in expression.signals]
    terms = [notation.simplified(abs(term)) for _, term in summands(expression) if term.signals]
    sizes.append(reduce(add, terms))
    clipped = np.minimum(errors, _MARGIN * np.quantile(errors, _QUANTILE))
    least = _misfit(clipped, np.ones(len(errors))) - max(_WORTHWHILE_GROWTH, 5 / len(errors))
    best = None
    for size in sizes:
        values = size.evaluate(healthy)[known]
        if not 0 < (mean := values.mean()) < np.inf:
            continue
        for steady in (0.02, 0.1, 0.3, 0.6):
            shape = steady + (1 - steady) / mean * values
            if (misfit := _misfit(clipped, shape)) < least:
                scale = _MARGIN * np.quantile(errors / shape, _QUANTILE)
                parts = (
                    (rounded(scale * steady, 2), ONE),
                    (rounded(scale * (1 - steady) / mean, 2), size),
                )
                # A longer formula must do clearly better than one signal.
                best, least = weighted_sum(*parts), misfit - _WORTHWHILE_GROWTH / 4
    return best


def _misfit(errors: Floats, shape: Floats) -> float:
    """The negative log likelihood a row of Gaussian errors whose spread follows `shape`."""
    return float(np.log(shape).mean() + np.log(np.mean((errors / shape) ** 2)) / 2)
