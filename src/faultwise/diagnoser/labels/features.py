"""What labelled faults are recognised by: EWMAs of residuals and of readings."""

import numpy as np

from faultwise.arrays import Floats, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.healthy.residuals import USUAL_VOLATILITY

# Each kind is a row of kinds x relations. Those before MEAN are of residuals.
# `update_features` gives their values in this order.
KINDS = 11
SHIFT, SIZE, VOLATILITY, LONG_SHIFT, LONG_VOLATILITY, BIAS = range(6)
MEAN, SPREAD, TREND, READING, PLAIN_MEAN = range(6, KINDS)
_FARTHEST = 30.0  # standard deviations, for a reading

SMOOTHER = np.dtype(
    [
        *(
            (name, "f8")
            for name in ("shift", "long_shift", "volatility", "long_volatility", "bias")
        ),
        *((name, "f8") for name in ("quick_mean", "mean", "slow_mean", "variance")),
        ("counts", "f8", (3,)),  # of the deviations, innovations and readings behind these
        ("freshness", "f8", (3,)),  # the weight of each, which outlasts a brief gap
    ]
)


@strict.inlined
def asinh(value: float) -> float:
    """Linear near 0 and logarithmic beyond, so a fault's size barely turns its features."""
    return np.copysign(np.log(abs(value) + np.sqrt(1.0 + value * value)), value)


@strict.inlined
def _first_gain(smoother: Record, source: int, weight: float, fading: float, kept: float) -> float:
    """One over the count, so that a smoothed value is a plain mean until its span has passed."""
    smoother.counts[source] = fading * smoother.counts[source] + weight
    smoother.freshness[source] = max(weight, kept * fading * smoother.freshness[source])
    return 1.0 / (smoother.counts[source] + 0.1)


@strict.subkernel
def update_features(
    settings: Record,
    usual: Floats,
    residuals: Records,
    readings: Floats,
    smoothers: Records,
    fading: float,
    features: Floats,
) -> None:
    """`readings` are standardised, and imputed where missing.

    A feature is 0 at its `usual` value, and where its residual is unknown.
    """
    quick, middle = 1.0 / settings.quick_span, 1.0 / settings.middle_span
    slow, kept = 1.0 / settings.long_span, 1.0 - 1.0 / settings.gap_span
    for at in range(len(residuals)):
        residual, smoother, reading = residuals[at], smoothers[at], readings[at]
        if not fading:
            smoother.shift = smoother.long_shift = smoother.volatility = (
                smoother.long_volatility
            ) = 0.0
            smoother.bias = smoother.quick_mean = smoother.mean = smoother.slow_mean = 0.0
            smoother.variance = 0.0

        weight, shift = residual.weight, asinh(0.5 * residual.deviation)
        first = _first_gain(smoother, 0, weight, fading, kept)
        if weight > 0.5 and abs(smoother.shift) > max(1.5, 3.0 * abs(shift)):
            smoother.shift = smoother.long_shift = shift  # a large fault or a spike has just ended
        smoother.shift += weight * max(quick, first) * (shift - smoother.shift)
        smoother.long_shift += weight * max(slow, first) * (shift - smoother.long_shift)

        weight, innovation = residual.innovation_weight, residual.innovation
        first = _first_gain(smoother, 1, weight, fading, kept)
        root = np.sqrt(1.0 + weight * innovation * innovation)
        volatility = 2.0 * np.log(root) - USUAL_VOLATILITY
        smoother.volatility += weight * max(quick, first) * (volatility - smoother.volatility)
        smoother.long_volatility += (
            weight * max(middle, first) * (volatility - smoother.long_volatility)
        )
        smoother.bias += weight * max(middle, first) * (innovation / np.sqrt(root) - smoother.bias)

        first = _first_gain(smoother, 2, 1.0, fading, kept)
        reading = min(max(reading, -_FARTHEST), _FARTHEST)
        smoother.quick_mean += max(quick, first) * (reading - smoother.quick_mean)
        smoother.mean += max(middle, first) * (reading - smoother.mean)
        smoother.slow_mean += max(0.5 * slow, first) * (reading - smoother.slow_mean)
        smoother.variance += max(slow, first) * ((reading - smoother.mean) ** 2 - smoother.variance)

        values = (
            smoother.shift,
            abs(smoother.shift),
            smoother.volatility,
            smoother.long_shift,
            smoother.long_volatility,
            smoother.bias,
            asinh(smoother.mean),
            np.log(1e-4 + smoother.variance),
            asinh(smoother.quick_mean - smoother.slow_mean),
            reading,
            smoother.mean,
        )
        for kind, source in enumerate((0, 0, 1, 0, 1, 1, 2, 2, 2, 2, 2)):
            place = kind * len(residuals) + at
            features[place] = smoother.freshness[source] * (values[kind] - usual[kind, at])
