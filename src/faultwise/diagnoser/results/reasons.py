"""The relations to give as reasons: those that the diagnosis moves, and that show it on a chart."""

import numpy as np

from faultwise.arrays import Floats, Ints, Record
from faultwise.compiled import strict
from faultwise.diagnoser.hypotheses.likelihood import (
    DRIFT,
    ERRATIC,
    OFFSET,
    OWN,
    RAISED,
    STUCK,
    Observation,
    along,
)
from faultwise.diagnoser.labels.features import SHIFT, SIZE, VOLATILITY
from faultwise.diagnoser.model import SHOWN, Memory, Model

# A reason is `relation * SYMPTOMS + symptom`.
SYMPTOMS = 5
HIGH, LOW, UNSTEADY, STILL, OFF_COURSE = range(SYMPTOMS)
_NOTABLE = 0.15  # of the strongest reason
_PLAIN_LEVEL, _VISIBLE_LEVEL, _PLAIN_VOLATILITY = 2.0, 1.0, 0.4


@strict.subkernel
def pick(scores: Floats, least: float, picked: Ints) -> None:
    """The positions of the highest scores above `least`, which are then struck out."""
    for place in range(len(picked)):
        best, most = -1, least
        for position in range(len(scores) if not place or picked[place - 1] >= 0 else 0):
            if scores[position] > most:
                best, most = position, scores[position]
        picked[place] = best
        if best >= 0:
            scores[best] = 0.0


@strict.subkernel
def give_reasons(
    model: Model, memory: Memory, observed: Observation, lead: int, is_new: bool, ranking: Floats
) -> None:
    """`lead` is the sensor that would best explain the levels alone, if any."""
    verdict, credits, signs = memory.verdict[0], memory.credits, observed.signs
    fault, unknown, mode = verdict.diagnosis, len(observed.evidence), verdict.mode
    if not fault:
        for place in range(SHOWN):
            verdict.because[place] = -1
        return
    signatures, own = model.labels.signatures, fault - unknown - 1
    for which in range(len(credits)):
        ranking[which] = fault == unknown
        if fault < unknown:
            moved = abs(signatures[fault, SHIFT, which]) + abs(signatures[fault, SIZE, which])
            ranking[which] = min(moved + abs(signatures[fault, VOLATILITY, which]), 1.0)
    for position in range(observed.starts[fault], observed.starts[fault + 1] * (fault > unknown)):
        slope = observed.slopes[position]
        is_moved = along(slope, signs) > 0.0 if slope.role >= RAISED else slope.steady != 0.0
        ranking[slope.relation] = slope.role == OWN or (is_moved and mode != ERRATIC)
    most, kept = 0.0, 0.0 if is_new else 1.0 - 1.0 / model.settings[0].long_span
    for which in range(len(credits)):
        sign = signs[which]
        shown = np.sqrt(np.sqrt(sign.weight) * abs(sign.level)) ** 3 + 4.0 * sign.volatility + 0.1
        credits[which] = ranking[which] = kept * credits[which] + ranking[which] * shown
        most = max(most, credits[which])
    if 0 <= own < len(credits) and (mode > DRIFT or credits[own] > 0.05 * most):
        ranking[own] = np.inf  # what the sensor itself does comes first
    source = lead - unknown - 1
    if fault < unknown and 0 <= source < len(credits) and abs(signs[source].level) > _PLAIN_LEVEL:
        ranking[source] = np.inf if credits[source] else 0.0  # the others may only follow it
    pick(ranking[: len(credits)], _NOTABLE * most, verdict.because)
    for place in range(SHOWN):
        which = verdict.because[place]
        if which >= 0:
            has_jumped = which == own and mode == OFFSET
            level = signs[which].jump if has_jumped else signs[which].level
            symptom = _symptom(level, memory.sensors[which], mode)
            symptom = STILL if which == own and mode == STUCK else symptom
            verdict.because[place] = which * SYMPTOMS + symptom


@strict.inlined
def _symptom(level: float, sensor: Record, mode: int) -> int:
    if mode == ERRATIC or (sensor.volatility > _PLAIN_VOLATILITY and abs(level) < _PLAIN_LEVEL):
        return UNSTEADY
    if abs(level) > _VISIBLE_LEVEL or mode >= 0:
        return HIGH if level > 0.0 else LOW
    return STILL if sensor.volatility < -_PLAIN_VOLATILITY else OFF_COURSE
