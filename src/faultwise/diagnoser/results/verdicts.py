"""What to report after each row: the diagnosis, its rivals and its reasons, as numbers."""

import numpy as np

from faultwise.arrays import Floats, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.evidence.coverage import ASSESSED, NEW_LOAD, UNREAD
from faultwise.diagnoser.hypotheses.likelihood import (
    BLAMED,
    DRIFT,
    ERRATIC,
    OFFSET,
    STUCK,
    Observation,
    Work,
    misfit_of,
)
from faultwise.diagnoser.hypotheses.search import EMPTY, best_sensor
from faultwise.diagnoser.hypotheses.support import TELLING
from faultwise.diagnoser.model import SHOWN, Memory, Model, Scratch
from faultwise.diagnoser.results.reasons import SYMPTOMS, give_reasons, pick
from faultwise.diagnoser.results.sizes import size_of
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
_LEAST_SURENESS = 0.25  # of a fault whose signs have lapsed, and often come back
_CLEARLY_WORSE = 1.5
_ABOVE_SENSORS, _ABOVE_BLAMED = 1e40, 1e80


@strict.subkernel
def conclude(
    model: Model,
    memory: Memory,
    scratch: Scratch,
    observed: Observation,
    row: Record,
    is_brief: bool,
) -> None:
    """Write the memory's verdict. A brief one has no probabilities and no reasons."""
    settings, verdict, unknown = model.settings[0], memory.verdict[0], len(observed.evidence)
    last = verdict.diagnosis if row.elapsed else 0
    faults = _reported(memory.belief, settings, last)
    is_blind = row.status == UNREAD or (row.status != ASSESSED and faults[0] >= unknown)
    faults, verdict.status = (EMPTY, row.status) if is_blind else (faults, ASSESSED)
    believed, faults = (
        faults,
        _beyond_tolerance(model, memory, observed, scratch.search.work, faults),
    )
    strength = _name_faults(observed, scratch, faults, last, verdict)
    if is_brief:
        return
    chances, ranking = memory.probabilities, scratch.ranking
    sureness = min(max(strength**2 / (1.0 + strength**2), _LEAST_SURENESS), settings.most_sureness)
    _state_probabilities(
        model.labels.confusion, memory.belief, observed.evidence, sureness, chances
    )
    for fault in believed:
        if fault != NONE and not has(faults, fault):
            chances[0], chances[fault] = (
                min(chances[0] + chances[fault] * (faults[0] == NONE), 1.0),
                0.0,
            )
    verdict.probability = 1.0 if is_blind else chances[verdict.diagnosis]
    for fault in range(len(chances)):
        is_named = fault == verdict.diagnosis or has(faults, fault)
        ranking[fault] = 0.0 if is_named or is_blind else chances[fault]
    pick(ranking, _WORTH_NAMING, verdict.alternatives)
    for place in range(SHOWN):
        rival = verdict.alternatives[place]
        verdict.percents[place] = 100 * chances[rival] + 0.5 if rival >= 0 else 0
    give_reasons(
        model, memory, observed, best_sensor(scratch.search), verdict.diagnosis != last, ranking
    )
    if verdict.status == NEW_LOAD:
        verdict.because[0] = row.load
    first = verdict.because[0] // SYMPTOMS if verdict.diagnosis else -1
    verdict.size = size_of(
        model, memory, observed, scratch.search.work, believed, verdict.diagnosis, first
    )


@strict.inlined
def _beyond_tolerance(
    model: Model, memory: Memory, observed: Observation, work: Work, faults: Faults
) -> Faults:
    """A harmless fault is still believed, and so explains its relations, but is not reported."""
    tolerances, first, believed = model.hypotheses.tolerances, len(observed.evidence) + 1, faults
    for place in range(MOST_FAULTS - 1, -1, -1):
        is_listed, is_within = False, True
        for at in range(len(tolerances)):
            own = tolerances[at]
            if own.fault == believed[place]:
                sign, bounds = (
                    observed.signs[own.relation],
                    observed.sensitivities[0, first + own.relation],
                )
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
    observed: Observation, scratch: Scratch, faults: Faults, last: int, verdict: Record
) -> float:
    """A label comes first, then what rules blame, then sensors. Gives the weakest's strength."""
    unknown, statistics = len(observed.evidence), scratch.search.work.statistics
    verdict.diagnosis, verdict.mode, most, weakest = 0, -1, -np.inf, np.inf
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
            verdict.diagnosis, verdict.mode, most = fault, mode, rank
    verdict.faults[0], listed = verdict.diagnosis or -1, 1
    for place in range(1, MOST_FAULTS):
        verdict.faults[place] = -1
    for fault in faults:
        if fault != NONE and fault != verdict.diagnosis:
            verdict.faults[listed], listed = fault, listed + 1
    return weakest if weakest < np.inf else 1.0


@strict.inlined
def _mode_of(statistics: Floats, sensitivities: Floats) -> tuple[int, float]:
    """A sensor that sticks or is erratic also jumps, and any of them also leaves its level."""
    mode, strength = DRIFT if sensitivities[DRIFT] else STUCK, 0.0
    for own in (DRIFT, OFFSET, ERRATIC, STUCK):
        ratio = abs(statistics[own]) * sensitivities[own]
        mode, strength = (own if ratio > TELLING else mode), max(strength, min(ratio, 1e30))
    return mode, strength


@strict.subkernel
def _state_probabilities(
    confusion: Floats, belief: Records, evidence: Floats, sureness: float, chances: Floats
) -> None:
    """The filter is too sure of itself, so ask what was true when it said so on held-out rows."""
    unknown = len(evidence)
    for fault in range(len(chances)):
        chances[fault] = 0.0
    for kept in range(len(belief)):
        faults, chance = faults_of(belief[kept]), belief[kept].chance
        if chance < 1e-6:
            break
        said = 0
        for fault in faults:
            if unknown < fault < NONE:
                chances[fault] += chance * sureness
            elif RECOVERY < fault < unknown and said:
                weaker = fault if evidence[fault] < evidence[said] else said
                chances[weaker] += chance * confusion[weaker, weaker]
                said += fault - weaker
            elif fault <= unknown:
                said = fault
        if not said and unknown < max(faults[0], faults[1] * (faults[0] == RECOVERY)) < NONE:
            chance *= 1.0 - sureness
        for truth in range(unknown + 1):
            chances[truth] += chance * confusion[said, truth]
    for fault in range(unknown):
        chances[fault] = min(chances[fault], 1.0)
