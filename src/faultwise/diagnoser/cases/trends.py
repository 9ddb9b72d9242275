"""A deviation's trend, and when it will reach a limit."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from faultwise.arrays import Floats

_MOST_BLOCKS, _FEWEST_BLOCKS = 12, 4
_COVERAGE = 0.8
_SLOW_SHARE = 0.5
_LATEST_SHARE, _MOST_LATEST = 0.1, 64


class Trend(NamedTuple):
    """size = level + slope * (time - centre)"""

    centre: float
    level: float
    slope: float
    level_error: float
    """This and the next are half the width of an 80% interval."""
    slope_error: float

    def at(self, time: float) -> float:
        return self.level + self.slope * (time - self.centre)

    def reaching(self, size: float) -> tuple[float, float, float] | None:
        """When the line gets there, at the earliest and at the latest, by Fieller's theorem.

        None unless it clearly moves that way.
        """
        gap, square = size - self.level, self.slope**2 - self.slope_error**2
        if square <= 0 or size * self.slope <= 0:
            return None
        reach = np.sqrt((gap * self.slope_error) ** 2 + square * self.level_error**2)
        earliest, latest = ((gap * self.slope + side * reach) / square for side in (-1, 1))
        return self.centre + gap / self.slope, self.centre + earliest, self.centre + latest


def trend_of(times: Floats, sizes: Floats, wander: float) -> Trend | None:
    """Least squares on the medians of a few blocks, whose errors follow a first-order process.

    Part of the healthy `wander` of a level is too slow to show in those errors.
    """
    count = min(len(sizes) // 2, _MOST_BLOCKS)
    if count < _FEWEST_BLOCKS or times[-1] <= times[0]:
        return None
    x, y = (np.array([np.median(b) for b in np.array_split(own, count)]) for own in (times, sizes))
    centre, level = x.mean(), y.mean()
    spread = np.sum((x - centre) ** 2) + 1e-300
    slope = (x - centre) @ y / spread
    errors = y - level - slope * (x - centre)
    # Fitting a line takes about 4/n from the errors' lag-one correlation.
    correlation = np.clip(
        errors[1:] @ errors[:-1] / (errors @ errors + 1e-300) + 4 / count, 0.0, 0.8
    )
    variance = errors @ errors / (count - 2) * (1 + correlation) / (1 - correlation)
    variance += count * (_SLOW_SHARE * wander) ** 2
    reach = stdtrit(count - 2, (1 + _COVERAGE) / 2) * np.sqrt(variance)
    return Trend(
        *map(float, (centre, level, slope, reach / np.sqrt(count), reach / np.sqrt(spread)))
    )


def latest_size(sizes: Floats) -> float:
    count = int(np.clip(_LATEST_SHARE * len(sizes), 3, _MOST_LATEST))
    return float(np.median(sizes[-count:]))
