"""Each relation's level: an exponentially weighted moving average (EWMA) of its deviations."""

import numpy as np

from faultwise.arrays import Record, Records
from faultwise.compiled import strict

LEVEL = np.dtype(
    [
        ("mean", "f8"),
        ("slow_mean", "f8"),  # the same of earlier rows, over a longer span
        ("support", "f8"),  # the precision behind the mean, where 1 is the usual
        ("scatter", "f8"),  # the mean square of the deviations about it
        ("side", "f8"),  # the sign of the last deviation if that was an outlier, or else 0
    ]
)


@strict.inlined
def gap_decay(settings: Record, elapsed: int) -> float:
    """The share of a smoothed value's support that outlasts the periods before this row."""
    return 1.0 if elapsed == 1 else np.exp((1 - elapsed) / settings.gap_span) if elapsed else 0.0


@strict.subkernel
def update_levels(settings: Record, residuals: Records, levels: Records, fading: float) -> None:
    """S += a * (p - S), then m += a * p * (d - m) / S, for a deviation d of precision p.

    One outlier is a spike, and is left out. Two on one side are a step, and restart the mean.
    """
    rate, unread = 1.0 / settings.level_span, 1.0 - 1.0 / settings.gap_span
    for which in range(len(residuals)):
        residual, level = residuals[which], levels[which]
        level.support *= fading
        if not residual.precision:
            level.support *= unread
            continue
        gap = residual.deviation - level.mean
        square = gap * gap * residual.precision
        limit = settings.outlier**2 * max(level.scatter, 1.0)
        # A large scatter would hide the return to 0, so that counts as an outlier too.
        has_ended = abs(level.mean) > max(settings.outlier, 3.0 * abs(residual.deviation))
        side = np.sign(gap) if square > limit or has_ended else 0.0
        level.scatter += rate * (min(square, limit) - level.scatter)
        if side and side == level.side:
            level.mean, level.support = residual.deviation, 2 * rate * residual.precision
            level.slow_mean, level.scatter, side = 0.0, 1.0, 0.0
        elif not side:
            level.slow_mean += level.support * (level.mean - level.slow_mean) / settings.long_span
            level.support += rate * (residual.precision - level.support)
            level.mean += rate * residual.precision * gap / level.support
        level.side = side
