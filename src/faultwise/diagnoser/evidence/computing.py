"""From a row of readings to its evidence."""

from faultwise.arrays import Floats, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.evidence.coverage import NEW_PHASE, STALE, assess
from faultwise.diagnoser.evidence.levels import gap_decay, update_levels
from faultwise.diagnoser.evidence.sensors import count_repeats, is_stale, note_signs
from faultwise.diagnoser.evidence.unread import allow_for_unread
from faultwise.diagnoser.healthy.regressions import CELLS
from faultwise.diagnoser.healthy.residuals import observe
from faultwise.diagnoser.labels.features import READING, update_features
from faultwise.diagnoser.labels.pool import (
    BESIDE,
    DISCRIMINANT,
    DYNAMICS,
    LOGISTIC,
    OPERATING_POINT,
    RESIDUAL_TREES,
    discount_unread,
    score_changes,
    score_linear,
    score_trees,
    temper,
)
from faultwise.diagnoser.model import Memory, Model, RowEvidence, Scratch

_MOST_SLIP, _SLIP_SHARE = 0.3, 0.04  # periods; of the phase


@strict.subkernel
def compute_evidence(
    model: Model,
    memory: Memory,
    scratch: Scratch,
    values: Floats,
    elapsed: int,
    evidence: RowEvidence,
    at: int,
) -> None:
    """Take in a row, and write place `at` of the evidence."""
    settings, observer, hypotheses = model.settings[0], memory.observer, model.hypotheses
    row, signs, residuals = evidence.rows[at], evidence.signs[at], observer.residuals
    place, excursion = observer.place[0], memory.excursion[0]
    was_away = excursion.left > 0 or place.is_new
    observe(model.healthy, settings, observer, values, elapsed)
    row.elapsed, row.group = elapsed, model.healthy.context.modes.groups[place.mode]
    # A cycle's profile holds only for rows that keep time with it.
    memory.clock[0].slip *= place.phase > 0
    place.is_new |= abs(memory.clock[0].slip) > _MOST_SLIP + _SLIP_SHARE * place.phase
    row.status = assess(model.loads, settings, observer.recent[0], elapsed, excursion)
    row.status, row.load = row.status or NEW_PHASE * place.is_new, excursion.load
    if not elapsed or (was_away and not excursion.left and not place.is_new):
        _restart(memory.levels, memory.sensors)

    sensor_traits, levels = hypotheses.sensor_traits[row.group], memory.levels[row.group]
    equations, signals = model.healthy.steady.equations, model.healthy.recipe.signals
    for which in range(len(residuals)):
        scratch.readings[which] = values[signals[equations[which].channel]]
        signs[which].level = levels[which].mean / sensor_traits[which].scale
    row.has_dead_band = count_repeats(
        sensor_traits, settings, scratch.readings, memory.sensors, elapsed
    )
    starts = hypotheses.starts[row.group, len(model.labels.margins) + 1 :]
    note_signs(
        hypotheses.slopes,
        starts,
        sensor_traits,
        settings,
        residuals,
        memory.sensors,
        scratch.impulses,
        row.has_dead_band,
        place.dwell > settings.quick_span,
        signs,
    )
    if not row.status and is_stale(sensor_traits, settings, memory.sensors):
        row.status = STALE
    fading = gap_decay(settings, elapsed)
    update_levels(settings, residuals, levels, fading)
    _note_levels(sensor_traits, levels, row.has_dead_band * settings.dead_band_variance, signs)
    allow_for_unread(model, starts, settings, observer.window, row.group, signs)
    if len(memory.smoothers):
        features = evidence.features[min(at, len(evidence.features) - 1)]
        _score_labels(model, memory, scratch, settings, fading, features, evidence.scores[at])


@strict.subkernel
def _restart(levels: Records, sensors: Records) -> None:
    """Forget what another run, or a load that the model does not know, made of the signals."""
    for which in range(len(sensors)):
        for group in range(len(levels)):
            level = levels[group, which]
            level.mean = level.slow_mean = level.support = level.scatter = level.side = 0.0
        sensor = sensors[which]
        sensor.bias = sensor.side = sensor.volatility = sensor.quick_volatility = sensor.jump = 0.0


@strict.inlined
def _note_levels(sensor_traits: Records, levels: Records, added: float, signs: Records) -> None:
    """In units of their healthy spread, which a dead band's lasting errors add variance to."""
    for which in range(len(signs)):
        scale = sensor_traits[which].scale
        signs[which].level = levels[which].mean / scale
        signs[which].slow_level = levels[which].slow_mean / scale
        weight = (
            levels[which].support * sensor_traits[which].weight * sensor_traits[which].trust ** 2
        )
        signs[which].weight = weight / (1.0 + added / scale**2) if added else weight


@strict.subkernel
def _score_labels(
    model: Model,
    memory: Memory,
    scratch: Scratch,
    settings: Record,
    fading: float,
    features: Floats,
    scores: Floats,
) -> None:
    labels, residuals, window = model.labels, memory.observer.residuals, memory.observer.window
    readings, errors, count = scratch.readings, scratch.errors, scores.shape[1]
    for which in range(len(residuals)):
        reading = window.values[model.healthy.steady.equations[which].channel * CELLS]
        readings[which] = (reading - labels.standards[0, which]) / labels.standards[1, which]
    update_features(settings, labels.usual, residuals, readings, memory.smoothers, fading, features)
    for member in range(len(scores)):
        out = scores[member]
        if not (labels.weights[0, member] or labels.weights[1, member]):
            continue
        if member in (DYNAMICS, OPERATING_POINT):
            for which in range(len(residuals)):
                residual = residuals[which]
                if member == DYNAMICS:
                    errors[which, 0] = residual.innovation
                    errors[which, 1] = residual.innovation_weight
                else:
                    channel = model.healthy.steady.equations[which].channel
                    errors[which, 0] = readings[which]
                    errors[which, 1] = not window.absence[channel]
            starts = labels.starts[member * count :]
            score_changes(labels.changes, starts, settings.freedom, window, errors, out)
            if member == DYNAMICS:
                starts, shared = labels.starts[BESIDE * count :], scratch.evidence
                score_changes(labels.changes, starts, settings.freedom, window, errors, shared)
                for label in range(count):
                    out[label] -= max(shared[label], 0.0)
        elif member == LOGISTIC:
            score_linear(labels.logistic, features[: len(labels.logistic) - 1], out)
        elif member == DISCRIMINANT:
            score_linear(labels.discriminant, features[READING * len(residuals) :], out)
        else:
            score_trees(labels.forest, member - RESIDUAL_TREES, features, scratch.paths, out)
        temper(settings, out)
    discount_unread(labels.signatures, settings, memory.smoothers, scores)
