"""What a sensor that has not been read for a while leaves of the levels that read it.

Its imputed value errs the same way in each of them, row after row, which looks like its own drift.
"""

import numpy as np

from faultwise.arrays import Ints, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.healthy.regressions import CELLS, Window
from faultwise.diagnoser.model import Model

_LARGEST_ERROR = 2.0  # standard deviations of the imputed value


@strict.subkernel
def allow_for_unread(
    model: Model, starts: Ints, settings: Record, window: Window, group: int, signs: Records
) -> None:
    """Take out each such sensor's direction at its least-squares size, as a nuisance parameter."""
    for which in range(len(signs)):
        channel = model.healthy.steady.equations[which].channel
        signs[which].is_unread = window.absence[channel] > settings.level_span
        if signs[which].is_unread:
            variance = model.healthy.channels[group, channel].variance
            limit = _LARGEST_ERROR * np.sqrt(window.uncertainty[channel * CELLS] * variance)
            slopes = model.hypotheses.slopes[starts[which] : starts[which + 1]]
            _take_out(slopes, which, limit, signs)


@strict.inlined
def _take_out(slopes: Records, own: int, limit: float, signs: Records) -> None:
    """z -= D * size, where size = sum(w * D * z) / sum(w * D**2), within the limit.

    Each level's variance 1 / w grows by (D * size * the slope's relative error)**2. The sensor's
    own relation keeps the level that it had when it was last read.
    """
    score, slow_score, information = 0.0, 0.0, 1e-300
    for position in range(len(slopes)):
        slope, sign = slopes[position], signs[slopes[position].relation]
        weighted = slope.steady * sign.weight * (slope.relation != own)
        score, slow_score = score + weighted * sign.level, slow_score + weighted * sign.slow_level
        information += weighted * slope.steady
    size = min(max(score / information, -limit), limit)
    slow_size = min(max(slow_score / information, -limit), limit)
    for position in range(len(slopes)):
        slope, sign = slopes[position], signs[slopes[position].relation]
        steady = slope.steady * (slope.relation != own)
        sign.level -= steady * size
        sign.slow_level -= steady * slow_size
        sign.weight /= 1.0 + sign.weight * (slope.error * steady * size) ** 2
