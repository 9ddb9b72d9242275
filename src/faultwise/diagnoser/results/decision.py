"""What to report after each row, as numbers: the diagnosis, its rivals, reasons and size."""

import numpy as np

from faultwise.arrays import Floats, Ints, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.evidence.coverage import ASSESSED, NEW_LOAD, UNREAD
from faultwise.diagnoser.hypotheses.likelihood import (
    BLAMED,
    DRIFT,
    ERRATIC,
    FITTED,
    GATE,
    OFFSET,
    OWN,
    RAISED,
    STUCK,
    Observation,
    Workspace,
    along,
    misfit_of,
    project,
)
from faultwise.diagnoser.hypotheses.search import EMPTY, best_sensor
from faultwise.diagnoser.labels.features import SHIFT, SIZE, VOLATILITY
from faultwise.diagnoser.model import SHOWN, Memory, Model, Scratch
from faultwise.filtering.fault_sets import (
    MOST_FAULTS,
    NONE,
    RECOVERY,
    Faults,
    faults_of,
    has,
    without,
)

_WORTH_NAMING = 0.005
_LEAST_RELIABILITY = 0.25  # of a fault whose signs have lapsed, and often come back
_CLEARLY_WORSE = 1.5
_ABOVE_SENSORS, _ABOVE_BLAMED = 1e40, 1e80

# A reason is `relation * SYMPTOMS + symptom`.
SYMPTOMS = 5
HIGH, LOW, UNSTEADY, STILL, OFF_COURSE = range(SYMPTOMS)
_LEAST_REASON = 0.15  # of the strongest reason
_PLAIN_LEVEL, _VISIBLE_LEVEL, _PLAIN_VOLATILITY = 2.0, 1.0, 0.4

_LEAST_SUPPORT = 0.02


@strict.subkernel
def decide(
    model: Model,
    memory: Memory,
    scratch: Scratch,
    observed: Observation,
    row: Record,
    is_brief: bool,
) -> None:
    """Write the memory's decision. A brief one has no probabilities and no reasons."""
    settings, decision, unknown = model.settings[0], memory.decision[0], len(observed.evidence)
    last = decision.diagnosis if row.elapsed else 0
    faults = _reported(memory.belief, settings, last)
    is_unassessed = row.status == UNREAD or (row.status != ASSESSED and faults[0] >= unknown)
    faults, decision.status = (EMPTY, row.status) if is_unassessed else (faults, ASSESSED)
    believed = faults
    faults = _beyond_tolerance(model, memory, observed, scratch.search.work, faults)
    strength = _name_faults(observed, scratch, faults, last, decision)
    if is_brief:
        return
    chances, ranking = memory.probabilities, scratch.ranking
    reliability = min(
        max(strength**2 / (1.0 + strength**2), _LEAST_RELIABILITY), settings.most_probability
    )
    _state_probabilities(
        model.labels.confusion, memory.belief, observed.evidence, reliability, chances
    )
    for fault in believed:
        if fault != NONE and not has(faults, fault):
            chances[0] = min(chances[0] + chances[fault] * (faults[0] == NONE), 1.0)
            chances[fault] = 0.0
    decision.probability = 1.0 if is_unassessed else chances[decision.diagnosis]
    for fault in range(len(chances)):
        is_named = fault == decision.diagnosis or has(faults, fault)
        ranking[fault] = 0.0 if is_named or is_unassessed else chances[fault]
    pick(ranking, _WORTH_NAMING, decision.alternatives)
    for place in range(SHOWN):
        rival = decision.alternatives[place]
        decision.percents[place] = 100 * chances[rival] + 0.5 if rival >= 0 else 0
    give_reasons(
        model, memory, observed, best_sensor(scratch.search), decision.diagnosis != last, ranking
    )
    if decision.status == NEW_LOAD:
        decision.because[0] = row.load
    first = decision.because[0] // SYMPTOMS if decision.diagnosis else -1
    decision.size = size_of(
        model, memory, observed, scratch.search.work, believed, decision.diagnosis, first
    )


@strict.inlined
def _beyond_tolerance(
    model: Model, memory: Memory, observed: Observation, work: Workspace, faults: Faults
) -> Faults:
    """A harmless fault is still believed, and so explains its relations, but is not reported."""
    tolerances, first, believed = model.hypotheses.tolerances, len(observed.evidence) + 1, faults
    for place in range(MOST_FAULTS - 1, -1, -1):
        is_listed, is_within = False, True
        for at in range(len(tolerances)):
            own = tolerances[at]
            if own.fault == believed[place]:
                sign = observed.signs[own.relation]
                bounds = observed.sensitivities[0, first + own.relation]
                size = size_of(model, memory, observed, work, believed, own.fault, own.relation)
                is_listed, is_within = True, is_within and own.low <= size <= own.high
                is_within &= sign.hold * bounds[STUCK] <= 1.0 or own.mode in (STUCK, -1)
                is_within &= sign.volatility * bounds[ERRATIC] <= 1.0 or own.mode not in (
                    DRIFT,
                    OFFSET,
                )
        if is_listed and is_within:
            faults = without(faults, place)
    return faults


@strict.inlined
def _reported(belief: Records, settings: Record, last: int) -> Faults:
    """The likeliest set, where health and the last diagnosis each give way only to a clear lead."""
    healthy, best, most = 0.0, EMPTY, 0.0
    for kept in range(len(belief)):
        faults, chance = faults_of(belief[kept]), belief[kept].chance
        faults = without(faults, 0) if faults[0] == RECOVERY else faults
        if faults[0] == NONE:
            healthy += chance
        elif chance * (settings.hysteresis if has(faults, last) else 1.0) > most:
            best, most = faults, chance * (settings.hysteresis if has(faults, last) else 1.0)
    odds = 1.0 / settings.hysteresis if last else 1.0
    return best if 1.0 - healthy > odds * healthy else EMPTY


@strict.subkernel
def _name_faults(
    observed: Observation, scratch: Scratch, faults: Faults, last: int, decision: Record
) -> float:
    """A label comes first, then what rules blame, then sensors. Gives the weakest's strength."""
    unknown, statistics = len(observed.evidence), scratch.search.work.statistics
    decision.diagnosis, decision.mode, most, weakest = 0, -1, -np.inf, np.inf
    for place in range(MOST_FAULTS):
        fault, mode = faults[place], -1
        if fault == NONE:
            break
        rank = _ABOVE_BLAMED * (fault != unknown)
        if fault < unknown:  # of two labels, the last diagnosis has a lead of one nat
            rank *= 1.0 + 1e-3 * max(observed.evidence[fault] + (fault == last), -100.0)
        elif observed.kinds[fault] == BLAMED:
            strength = scratch.supports[fault]
            rank = _ABOVE_SENSORS * (1.0 + strength * (_CLEARLY_WORSE if fault == last else 1.0))
            weakest = min(weakest, strength)
        elif fault > unknown:
            misfit_of(observed, without(faults, place), scratch.search.work)
            label = faults[0] if faults[0] < unknown else 0
            mode, strength = _mode_of(statistics[fault], observed.sensitivities[label, fault])
            rank = strength * (_CLEARLY_WORSE if fault == last else 1.0)
            weakest = min(weakest, strength)
        if rank > most:
            decision.diagnosis, decision.mode, most = fault, mode, rank
    decision.faults[0], listed = decision.diagnosis or -1, 1
    for place in range(1, MOST_FAULTS):
        decision.faults[place] = -1
    for fault in faults:
        if fault != NONE and fault != decision.diagnosis:
            decision.faults[listed], listed = fault, listed + 1
    return weakest if weakest < np.inf else 1.0


@strict.inlined
def _mode_of(statistics: Floats, sensitivities: Floats) -> tuple[int, float]:
    """A sensor that sticks or is erratic also jumps, and any of them also leaves its level."""
    mode, strength = DRIFT if sensitivities[DRIFT] else STUCK, 0.0
    for own in (DRIFT, OFFSET, ERRATIC, STUCK):
        ratio = abs(statistics[own]) * sensitivities[own]
        mode, strength = (own if ratio > GATE else mode), max(strength, min(ratio, 1e30))
    return mode, strength


@strict.subkernel
def _state_probabilities(
    confusion: Floats, belief: Records, evidence: Floats, reliability: float, chances: Floats
) -> None:
    """Calibrate the filter's belief by its confusion matrix on held-out rows."""
    unknown = len(evidence)
    for fault in range(len(chances)):
        chances[fault] = 0.0
    for kept in range(len(belief)):
        faults, chance = faults_of(belief[kept]), belief[kept].chance
        if chance < 1e-6:
            break
        predicted = 0
        for fault in faults:
            if unknown < fault < NONE:
                chances[fault] += chance * reliability
            elif RECOVERY < fault < unknown and predicted:
                weaker = fault if evidence[fault] < evidence[predicted] else predicted
                chances[weaker] += chance * confusion[weaker, weaker]
                predicted += fault - weaker
            elif fault <= unknown:
                predicted = fault
        if not predicted and unknown < max(faults[0], faults[1] * (faults[0] == RECOVERY)) < NONE:
            chance *= 1.0 - reliability
        for truth in range(unknown + 1):
            chances[truth] += chance * confusion[predicted, truth]
    for fault in range(unknown):
        chances[fault] = min(chances[fault], 1.0)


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
    decision, credits, signs = memory.decision[0], memory.credits, observed.signs
    fault, unknown, mode = decision.diagnosis, len(observed.evidence), decision.mode
    if not fault:
        for place in range(SHOWN):
            decision.because[place] = -1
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
    pick(ranking[: len(credits)], _LEAST_REASON * most, decision.because)
    for place in range(SHOWN):
        which = decision.because[place]
        if which >= 0:
            has_jumped = which == own and mode == OFFSET
            level = signs[which].jump if has_jumped else signs[which].level
            symptom = _symptom(level, memory.sensors[which], mode)
            symptom = STILL if which == own and mode == STUCK else symptom
            decision.because[place] = which * SYMPTOMS + symptom


@strict.inlined
def _symptom(level: float, sensor: Record, mode: int) -> int:
    if mode == ERRATIC or (sensor.volatility > _PLAIN_VOLATILITY and abs(level) < _PLAIN_LEVEL):
        return UNSTEADY
    if abs(level) > _VISIBLE_LEVEL or mode >= 0:
        return HIGH if level > 0.0 else LOW
    return STILL if sensor.volatility < -_PLAIN_VOLATILITY else OFF_COURSE


@strict.inlined
def level_of(model: Model, memory: Memory, group: int, which: int) -> float:
    place, healthy = memory.observer.place[0], model.healthy
    scale = healthy.steady.equations[group * memory.levels.shape[1] + which].scale
    precision = healthy.local[place.mode, place.cell, which].steady
    return float(memory.levels[group, which].mean * scale / np.sqrt(precision))


@strict.subkernel
def size_of(
    model: Model,
    memory: Memory,
    observed: Observation,
    work: Workspace,
    faults: Faults,
    fault: int,
    which: int,
) -> float:
    """A sensor's least-squares offset, beside the other faults. Else the level of one relation.

    A sensor's own relation may be loose, while those that read it are close.
    """
    if 0 <= fault - len(observed.evidence) - 1 < len(observed.signs):
        misfit_of(observed, faults, work)
        for place in range(MOST_FAULTS):
            if faults[place] == fault:
                return float(work.moments[place, FITTED])
    group = model.healthy.context.modes.groups[memory.observer.place[0].mode]
    return level_of(model, memory, group, which) if which >= 0 else np.nan


@strict.subkernel
def note_sizes(
    model: Model,
    memory: Memory,
    observed: Observation,
    work: Workspace,
    faults: Faults,
    out: Floats,
) -> None:
    """Each relation's level, and each sensor's offset beside these faults, where it was read."""
    faults = without(faults, 0) if faults[0] == RECOVERY else faults
    misfit_of(observed, faults, work)
    group = model.healthy.context.modes.groups[memory.observer.place[0].mode]
    for which in range(len(observed.signs)):
        if memory.levels[group, which].support > _LEAST_SUPPORT:
            fault = len(observed.evidence) + 1 + which
            first, last = observed.starts[fault], observed.starts[fault + 1]
            score, information = project(observed.slopes, first, last, work.left, work.weights)
            out[0, which] = level_of(model, memory, group, which)
            out[1, which] = score / information
            for place in range(MOST_FAULTS):
                if faults[place] == fault:
                    out[1, which] = work.moments[place, FITTED]
