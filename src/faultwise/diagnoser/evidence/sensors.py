"""The signs that show in one sensor's own readings: a jump that holds, noise, and repeats.

A sensor's impulse is the least-squares estimate of its change on this row, from the innovations.
"""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.healthy.residuals import USUAL_VOLATILITY
from faultwise.filtering.fault_sets import MOST_FAULTS

_MOST_VOLATILITY = 60.0  # the squared impulse beyond which a row counts no more
_HELD, _HOLDING = 0.45, 0.2  # the share of a jump that must remain, and more for it to count fully
_OUTGROWN = 3.0  # times a jump: an offset that the jump no longer accounts for
_UNSETTLED = 3.0
_SMALL, _SMALL_KEPT = 0.7, 0.995  # times the healthy wander; of such a jump, from row to row
_RETURN = 0.4  # the share of a jump that the jump back may leave
_WANDER = 3.0  # standard errors
_LOOSE = 0.05  # of the information on a sensor, in its own relation
_MORE_REPEATS = 0.2
_DEAD_BAND_HOLDS = 10.0

# A sensor is numbered as the relation that explains its signal.
SENSOR_TRAITS = np.dtype(
    [
        ("scale", "f8"),  # the healthy spread of the relation's level
        ("weight", "f8"),  # less than 1 if held-out levels spread further; 0 for weather or load
        ("trust", "f8"),  # less than 1 in a mode that training seldom saw
        ("may_stick", "i8"),
        ("rest", "f8"),  # a value at which it may stay for any time, or NaN
        ("repeats", "f8"),  # the usual share of its readings that equal the last
    ]
)
SENSOR = np.dtype(
    [
        ("reading", "f8"),
        ("unread", "f8"),  # rows since that
        ("hold", "f8"),  # readings for which it has repeated
        ("repeats", "f8"),  # their recent share, less the usual one
        ("bias", "f8"),  # the recent mean of the innovation, as a lasting offset may keep it up
        ("side", "f8"),  # the sign of the last innovation if that was an outlier, or else 0
        ("volatility", "f8"),  # the recent mean of log(1 + impulse**2), less the usual one
        ("quick_volatility", "f8"),  # the same over fewer rows, so that calm soon shows
        ("jump", "f8"),  # the last sudden change, in its own unit, while that holds
        ("before", "f8"),  # its offset at that time
        ("held", "f8"),  # the mean share of the jump that has remained
        ("age", "f8"),
    ]
)
SIGNS = np.dtype(
    [
        (name, "f4")
        for name in ("level", "slow_level", "weight", "jump", "volatility", "hold", "is_unread")
    ]
)


class Impulses(NamedTuple):
    """Work space: the innovations that are left to explain, and each sensor's part in them."""

    left: Floats
    weights: Floats
    sizes: Floats
    """In the sensor's unit."""
    squares: Floats
    """Of the same in standard errors."""
    is_taken: Floats


@strict.subkernel
def count_repeats(
    sensor_traits: Records, settings: Record, readings: Floats, sensors: Records, elapsed: int
) -> bool:
    """Gives whether most sensors repeat more than they did, as behind a historian's dead band."""
    watched, repeating = 0, 0
    for which in range(len(sensors)):
        trait, sensor, reading = sensor_traits[which], sensors[which], readings[which]
        if not elapsed:
            sensor.reading, sensor.hold, sensor.repeats = np.nan, 0.0, 0.0
        if trait.may_stick and not np.isnan(reading):
            same = reading == sensor.reading and reading != trait.rest
            sensor.hold, sensor.reading = (sensor.hold + 1.0) * same, reading
            sensor.repeats += (same - trait.repeats - sensor.repeats) / settings.long_span
        watched += trait.may_stick
        repeating += trait.may_stick and sensor.repeats > _MORE_REPEATS * (1.0 - trait.repeats)
    return repeating > max(watched / 2, 2)


@strict.subkernel
def is_stale(sensor_traits: Records, settings: Record, sensors: Records) -> bool:
    """Whether every reading has frozen, as when a gateway repeats its last values."""
    frozen = 0
    for which in range(len(sensors)):
        trait, sensor = sensor_traits[which], sensors[which]
        if trait.may_stick and not sensor.unread and sensor.reading != trait.rest:
            if sensor.hold < settings.quick_span:
                return False
            frozen += trait.repeats < 0.5
    return frozen >= MOST_FAULTS


@strict.subkernel
def attribute_impulses(
    slopes: Records,
    starts: Ints,
    settings: Record,
    residuals: Records,
    sensors: Records,
    impulses: Impulses,
) -> float:
    """Explain the innovations by the sensors, the best first. Gives the variance that is left.

    That is far above 1 when many readings leap at once, as at a start or a stop.
    """
    left, weights, sizes, squares, is_taken = impulses
    limit, common = settings.outlier**2, 1.0
    for which in range(len(sensors)):
        residual, sensor = residuals[which], sensors[which]
        left[which], is_taken[which] = residual.innovation - sensor.bias, 0.0
        weights[which] = residual.innovation_weight * residual.reliability
        side = np.sign(left[which]) if weights[which] * left[which] ** 2 > limit else 0.0
        rate = weights[which] / settings.quick_span if not side else 1.0 * (side == sensor.side)
        sensor.bias, sensor.side = sensor.bias + rate * left[which], side
    for turn in range(MOST_FAULTS + 1):
        best, most = -1, 0.5 * limit
        for which in range(len(sensors)):
            if is_taken[which]:
                continue
            score, information = 0.0, 1e-300
            for position in range(starts[which], starts[which + 1]):
                slope = slopes[np.uint32(position)]
                weighted = slope.instant * weights[slope.relation]
                score += weighted * left[slope.relation]
                information += weighted * slope.instant
            sizes[which] = score / information
            squares[which] = score * sizes[which] if residuals[which].weight else 0.0
            if squares[which] > most:
                best, most = which, squares[which]
        if best < 0 or turn == MOST_FAULTS:
            break
        is_taken[best] = 1.0
        for position in range(starts[best], starts[best + 1]):
            slope = slopes[position]
            part = slope.instant * sizes[best]
            left[slope.relation] -= part
            weights[slope.relation] /= 1.0 + (settings.slope_error * part) ** 2
        if not turn:
            total = 0.0
            for which in range(len(sensors)):
                total += min(weights[which] * left[which] ** 2, limit)
            common = max(total / len(sensors), 1.0)
    return common


@strict.inlined
def follow_jump(
    sensor: Record, settings: Record, impulse: float, offsets: tuple[float, float, float]
) -> None:
    """Track a step change. `impulse` is 0 unless it was sudden.

    An opposite impulse cancels it, and a larger one replaces it. It is dropped once the mean share
    of it that remains falls to `_HELD`.
    """
    offset, offset_now, wander = offsets
    if impulse and abs(sensor.jump + impulse) < _RETURN * abs(sensor.jump):
        sensor.jump = 0.0
    elif abs(impulse) > abs(sensor.jump):
        # A jump back from beyond the healthy wander is a repair.
        sensor.jump = impulse
        sensor.before = offset if offset * impulse > 0.0 or abs(offset) < wander else 0.0
        sensor.held, sensor.age = _HELD, 1.0
    elif sensor.jump:
        sensor.age = min(sensor.age + 1.0, settings.gap_span)
        remains = (offset_now - sensor.before) / sensor.jump
        remains = min(max(remains, 0.0), 1.0) if offset_now / sensor.jump < _OUTGROWN else 0.0
        sensor.held += (remains - sensor.held) / sensor.age
        sensor.before *= 1.0 - 1.0 / settings.gap_span
        # Healthy wander would keep a small jump alive for ever.
        sensor.jump *= (sensor.held > _HELD) * (
            _SMALL_KEPT if abs(sensor.jump) < _SMALL * wander else 1.0
        )


@strict.inlined
def offsets_of(
    slopes: Records, own: int, sensor_traits: Records, residuals: Records, signs: Records
) -> tuple[float, float, float]:
    """A sensor's least-squares offset by the levels and by this row, and its healthy wander.

    Other relations may follow a jump only after a while, so they serve only where its own is loose.
    """
    total = alone = 0.0
    for position in range(len(slopes)):
        part = slopes[position].steady ** 2 * sensor_traits[slopes[position].relation].weight
        total, alone = total + part, alone + part * (slopes[position].relation == own)
    alone *= residuals[own].weight  # it is loose too while its terms are missing
    score, score_now, information = 0.0, 0.0, 1e-300
    for position in range(len(slopes)):
        slope = slopes[position]
        trait, residual = sensor_traits[slope.relation], residuals[slope.relation]
        weighted = slope.steady * residual.precision * (trait.weight > 0.0)
        weighted *= slope.relation == own or alone <= _LOOSE * total
        score += weighted * signs[slope.relation].level
        score_now += weighted * residual.deviation / trait.scale
        information += weighted * slope.steady
    return score / information, score_now / information, _WANDER / np.sqrt(information)


@strict.subkernel
def note_signs(
    slopes: Records,
    starts: Ints,
    sensor_traits: Records,
    settings: Record,
    residuals: Records,
    sensors: Records,
    impulses: Impulses,
    has_dead_band: bool,
    is_settled: bool,
    signs: Records,
) -> None:
    """Add each sensor's jump, volatility and hold to `signs`, which has the levels already.

    Until the plant has settled in its mode, only a very plain jump is noted.
    """
    common = attribute_impulses(slopes, starts, settings, residuals, sensors, impulses)
    precision = 1.0 / (1.0 + has_dead_band * settings.dead_band_variance)
    quick, middle = 1.0 / settings.quick_span, 1.0 / settings.middle_span
    for which in range(len(sensors)):
        sensor, square = sensors[which], impulses.squares[which] * precision
        sensor.unread = 0.0 if residuals[which].weight else sensor.unread + 1.0
        if sensor.unread > settings.gap_span:  # its signs are no longer known to last
            sensor.jump = sensor.hold = 0.0
        if residuals[which].weight:
            volatility = np.log(1.0 + min(square, _MOST_VOLATILITY)) - USUAL_VOLATILITY
            sensor.volatility += middle * (volatility - sensor.volatility)
            sensor.quick_volatility += quick * (volatility - sensor.quick_volatility)
            is_return = impulses.sizes[which] * sensor.jump < 0.0
            limit = settings.outlier * (1.0 if is_settled or is_return else _UNSETTLED)
            is_sudden = impulses.is_taken[which] and square > common * limit**2
            if is_sudden or sensor.jump:
                own = slopes[starts[which] : starts[which + 1]]
                offsets = offsets_of(own, which, sensor_traits, residuals, signs)
                follow_jump(sensor, settings, impulses.sizes[which] * is_sudden, offsets)
        else:
            sensor.volatility *= 1.0 - 1.0 / settings.gap_span
        signs[which].jump = sensor.jump * min(max((sensor.held - _HELD) / _HOLDING, 0.0), 1.0)
        signs[which].volatility = (
            sensor_traits[which].trust
            * max(min(sensor.volatility, 1.5 * sensor.quick_volatility), 0.0) ** 2
        )
        signs[which].hold = (
            sensor_traits[which].trust * sensor.hold / (_DEAD_BAND_HOLDS if has_dead_band else 1.0)
        )
