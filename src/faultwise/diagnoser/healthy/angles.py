"""Signals that wrap, such as a wind direction: finding them, and choosing each reading's branch."""

from collections.abc import Mapping, Sequence

import numpy as np

from faultwise.arrays import Floats, Records
from faultwise.compiled import strict
from faultwise.logs import Signal
from faultwise.logs.names import words

# An angle lies within half a period of its `anchor`'s reading plus `offset`. With no anchor, or no
# reading of it, it lies within half a period of its `centre`.
ANGLE = np.dtype(
    [("signal", "i8"), ("anchor", "i8"), ("period", "f8"), ("centre", "f8"), ("offset", "f8")]
)
_WORDS = {"direction", "heading", "azimuth", "yaw", "angle"}
_HEAT = {"temp", "temperature", "c", "f", "k", "celsius", "fahrenheit"}
_TIED = 0.8  # the mean resultant length of two angles' difference


def find_angles(values: Floats, signals: Sequence[Signal], known: Mapping[str, float]) -> Records:
    """For rows x signals in order of time. Anchors come before the angles that follow them."""
    angles: list[tuple[int, int, float, float, float]] = []
    for at, signal in enumerate(signals):
        period = 0.0 if signal.states else known.get(signal.name) or _period(values[:, at], signal)
        if not period:
            continue
        centre, anchor, offset = _circular_mean(values[:, at], period)[0], -1, 0.0
        for other, its_anchor, its_period, _, _ in angles:
            difference, length = _circular_mean(values[:, at] - values[:, other], period)
            if anchor < 0 and its_anchor < 0 and its_period == period and length > _TIED:
                anchor, offset = other, difference
        # Of the equivalent centres, take the one among the log's own numbers.
        centre += period * bool(np.nanmin(values[:, at]) >= 0 > centre)
        if anchor >= 0:
            anchor_centre = next(angle[3] for angle in angles if angle[0] == anchor)
            offset += period * round((centre - anchor_centre - offset) / period)
        angles.append((at, anchor, period, centre, offset))
    return np.array(angles, ANGLE)


def _period(readings: Floats, signal: Signal) -> float:
    """360 or 2π if the readings cross from one end of such a range to the other, or else 0."""
    readings = readings[~np.isnan(readings)]
    if len(readings) < 3:
        return 0.0
    low, high, steps = readings.min(), readings.max(), np.abs(np.diff(readings))
    for period in (2 * np.pi, 360.0):
        slack = 0.01 * period
        if any(end - slack <= low and high <= end + period + slack for end in (0, -period / 2)):
            wraps = np.count_nonzero(steps > 0.9 * period)
            leaps = np.count_nonzero(np.abs(steps / period - 0.5) < 0.25)
            # A signal that switches between two ends has few distinct values next to them.
            crossed = np.unique(readings[1:][steps > 0.9 * period])
            if (
                wraps > leaps
                and len(crossed) > min(int(wraps) // 2, 2)
                and high - low > 0.97 * period
            ):
                return period
    named = {*words(signal.name), signal.unit}
    is_named = (signal.unit in ("°", "deg") or _WORDS & named) and not _HEAT & named
    return 360.0 if is_named and high - low <= 360 and np.median(steps) < 20 else 0.0


def _circular_mean(readings: Floats, period: float) -> tuple[float, float]:
    """The mean direction, and the mean resultant length."""
    turns = readings[~np.isnan(readings)] / period
    mean = np.exp(2j * np.pi * turns).mean() if len(turns) else 0j
    return float(np.angle(mean) / (2 * np.pi) * period), float(abs(mean))


@strict.subkernel
def unwrap(angles: Records, row: Floats) -> None:
    for at in range(len(angles)):
        angle = angles[at]
        middle = row[angle.anchor] + angle.offset if angle.anchor >= 0 else np.nan
        middle = angle.centre if np.isnan(middle) else middle
        row[angle.signal] -= angle.period * np.rint((row[angle.signal] - middle) / angle.period)
