"""What labelled faults are recognised by: smoothed residuals, and the signals' own course."""

import numpy as np

from faultwise.arrays import Floats, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.healthy.residuals import USUAL_UNREST

# Each kind is a row of kinds x relations. Those before MEAN are of residuals.
KINDS = 11
SHIFT, SIZE, UNREST, LONG_SHIFT, LONG_UNREST, BIAS = range(6)
MEAN, SPREAD, TREND, READING, PLAIN_MEAN = range(6, KINDS)
_FARTHEST = 30.0  # standard deviations, for a reading

COURSE = np.dtype(
    [
        *((name, "f8") for name in ("shift", "long_shift", "unrest", "long_unrest", "bias")),
        *((name, "f8") for name in ("quick_mean", "mean", "slow_mean", "variance")),
        ("counts", "f8", (3,)),  # of the deviations, innovations and readings behind these
        ("freshness", "f8", (3,)),  # the weight of each, which outlasts a brief gap
    ]
)


@strict.inlined
def squashed(value: float) -> float:
    """asinh, which keeps a fault's look alike over a wide range of sizes."""
    return np.copysign(np.log(abs(value) + np.sqrt(1.0 + value * value)), value)


@strict.inlined
def _first_gain(course: Record, source: int, weight: float, fading: float, kept: float) -> float:
    """One over the count, so that a smoothed value is a plain mean until its span has passed."""
    course.counts[source] = fading * course.counts[source] + weight
    course.freshness[source] = max(weight, kept * fading * course.freshness[source])
    return 1.0 / (course.counts[source] + 0.1)


@strict.subkernel
def update_features(
    settings: Record,
    usual: Floats,
    residuals: Records,
    readings: Floats,
    courses: Records,
    fading: float,
    features: Floats,
) -> None:
    """`readings` are standardised. A feature is 0 at its `usual` value, and where it is unknown."""
    quick, middle = 1.0 / settings.quick_span, 1.0 / settings.middle_span
    slow, kept = 1.0 / settings.long_span, 1.0 - 1.0 / settings.gap_span
    for at in range(len(residuals)):
        residual, course, reading = residuals[at], courses[at], readings[at]
        if not fading:
            course.shift = course.long_shift = course.unrest = course.long_unrest = 0.0
            course.bias = course.quick_mean = course.mean = course.slow_mean = 0.0
            course.variance = 0.0

        weight, shift = residual.weight, squashed(0.5 * residual.deviation)
        first = _first_gain(course, 0, weight, fading, kept)
        if weight > 0.5 and abs(course.shift) > max(1.5, 3.0 * abs(shift)):
            course.shift = course.long_shift = shift  # a large fault or a spike has just ended
        course.shift += weight * max(quick, first) * (shift - course.shift)
        course.long_shift += weight * max(slow, first) * (shift - course.long_shift)

        weight, innovation = residual.innovation_weight, residual.innovation
        first = _first_gain(course, 1, weight, fading, kept)
        root = np.sqrt(1.0 + weight * innovation * innovation)
        unrest = 2.0 * np.log(root) - USUAL_UNREST
        course.unrest += weight * max(quick, first) * (unrest - course.unrest)
        course.long_unrest += weight * max(middle, first) * (unrest - course.long_unrest)
        course.bias += weight * max(middle, first) * (innovation / np.sqrt(root) - course.bias)

        is_read = not np.isnan(reading)
        first = _first_gain(course, 2, 1.0 * is_read, fading, kept)
        reading = min(max(reading, -_FARTHEST), _FARTHEST) if is_read else course.quick_mean
        if is_read:
            course.quick_mean += max(quick, first) * (reading - course.quick_mean)
            course.mean += max(middle, first) * (reading - course.mean)
            course.slow_mean += max(0.5 * slow, first) * (reading - course.slow_mean)
            course.variance += max(slow, first) * ((reading - course.mean) ** 2 - course.variance)

        values = (
            course.shift,
            abs(course.shift),
            course.unrest,
            course.long_shift,
            course.long_unrest,
            course.bias,
            squashed(course.mean),
            np.log(1e-4 + course.variance),
            squashed(course.quick_mean - course.slow_mean),
            reading,
            course.mean,
        )
        for kind, source in enumerate((0, 0, 1, 0, 1, 1, 2, 2, 2, 2, 2)):
            place = kind * len(residuals) + at
            features[place] = course.freshness[source] * (values[kind] - usual[kind, at])
