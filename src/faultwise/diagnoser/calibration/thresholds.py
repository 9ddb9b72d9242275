"""Setting the thresholds and the probabilities by running the filter on held-out occasions."""

from collections.abc import Sequence
from itertools import count

import numpy as np
from scipy.ndimage import uniform_filter1d

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.calibration.bounds import healthy_bounds
from faultwise.diagnoser.calibration.cross_validation import (
    FoldModel,
    HeldOut,
    Thresholds,
    leading_up,
)
from faultwise.diagnoser.model import Model
from faultwise.diagnoser.training import Training, preferred_or_all

# The share of the rate that sensors' bounds aim at, as new occasions stray more than held-out ones.
_RATE_SHARE, _LABELLED_RATE_SHARE = 0.4, 0.1
_LABELLED_ROOM = 2.5  # times the bounds, where labels carry the diagnosis
_BOUND_STEP, _PATIENCE = 1.3, 8
_BEFORE_REPAIR = 60  # faulty rows that are filtered before a repair
_SPAN = 16  # the rows that evidence is averaged over: about the filter's own memory
_MARGINS = np.arange(0.2, 16, 0.2)
_CLEAR_LOSS, _MOST_RESTORED = 0.05, 8
_NEVER = 1e6
_ALARM_COST = 0.05  # of a label's recall, for as many false alarms as were asked for
# Healthy rows that training lacks add (_UNSEEN + _UNSEEN_EACH / occasions) * exp(-margin) alarms.
_UNSEEN, _UNSEEN_EACH = 0.002, 0.01
_LEAST_HEALTHY_ODDS = 1 / 3
_NOVEL_SHARE = 0.02  # of rows, that are taken to have a fault which no label describes
_SINGLE_OCCASION = 0.05  # the chance that a label met once is wrong, whatever its held-out rows say


def calibrate(
    model: Model, fold_models: Sequence[FoldModel], training: Training, rate: float
) -> tuple[Ints, float]:
    """Set the model's thresholds and probabilities.

    Gives each row's diagnosis with thresholds from the other folds alone, and the share of held-out
    false alarms that the model's own thresholds leave, which is never above the rate.
    """
    held_out = HeldOut.of(model, fold_models, training)
    out_of_fold = np.zeros(len(training.labels), np.int64)
    for fold, fold_model in enumerate(fold_models):
        out_of_fold += held_out.diagnoses(
            thresholds_from(held_out, training.folds != fold, rate), [fold_model]
        )
    found = thresholds_from(held_out, training.labels >= 0, rate)
    while (
        kept := np.mean((predicted := held_out.diagnoses(found, fold_models))[training.settled] > 0)
    ) > rate:
        found = Thresholds(found.bounds * _BOUND_STEP, found.margins * _BOUND_STEP)
    model.labels.confusion[:] = _confusion(predicted, training)
    return out_of_fold, float(kept)


def thresholds_from(held_out: HeldOut, chosen: Bools, rate: float) -> Thresholds:
    """From the chosen healthy rows alone, on which they keep to the rate."""
    training = held_out.training
    healthy, is_labelled = preferred_or_all(chosen, training.settled), training.label_count > 1
    near = leading_up(healthy, training.runs, _BEFORE_REPAIR)
    fold_models = [fold_model.within(near) for fold_model in held_out.fold_models]
    aim = rate * (_LABELLED_RATE_SHARE if training.has_process_faults else _RATE_SHARE)
    statistics = held_out.statistics[preferred_or_all(held_out.is_assessed, healthy)]
    bounds = healthy_bounds(held_out.model, statistics, held_out.seen, aim)
    if not is_labelled:
        return Thresholds(_raised(held_out, bounds, fold_models, healthy, rate), np.zeros(1))
    room = _LABELLED_ROOM if training.has_process_faults else 1.0
    bounds = _raised(held_out, room * bounds, fold_models, healthy, aim)
    return Thresholds(bounds, _margins(held_out, bounds, fold_models, healthy, rate))


def _raised(
    held_out: HeldOut, bounds: Floats, fold_models: Sequence[FoldModel], healthy: Bools, rate: float
) -> Floats:
    """With the labels disabled, raise the bounds behind most alarms until few are left."""
    alone = Thresholds(bounds, np.full(held_out.training.label_count, _NEVER))
    for attempt in count():
        rows = np.flatnonzero(healthy & (held_out.diagnoses(alone, fold_models) > 0))
        strengths = (np.abs(held_out.statistics[rows]) / bounds).reshape(len(rows), bounds.size)
        causes = strengths.argmax(axis=1)
        if not len(main := _main_causes(causes, rate * healthy.sum())):
            break
        for cause in main:
            bounds.flat[cause] *= _BOUND_STEP * max(np.median(strengths[causes == cause, cause]), 1)
        bounds *= _BOUND_STEP ** max(attempt - _PATIENCE, 0)  # an alarm may outlast its cause
    return bounds


def _main_causes(causes: Ints, allowed: float) -> Ints:
    """The fewest causes without which no more than so many rows are left."""
    kinds, counts = np.unique(causes, return_counts=True)
    order = np.argsort(counts, kind="stable")
    return kinds[order][np.cumsum(counts[order]) > allowed]


def _margins(
    held_out: HeldOut, bounds: Floats, fold_models: Sequence[FoldModel], healthy: Bools, rate: float
) -> Floats:
    """Each label trades recall for false alarms at one cost.

    That cost and the least margin rise together, by doubling and then bisection, until the filter
    keeps to the rate. The labels that lost most recall by that get it back, if the rate allows.
    """
    training, means = held_out.training, uniform_filter1d(held_out.evidence, _SPAN, axis=0)
    recalls = np.array([_above(own[training.labels == at]) for at, own in enumerate(means.T)])
    alarms = np.array([_above(own) for own in means[healthy].T])
    alarms += (_UNSEEN + _UNSEEN_EACH / training.occasion_counts[0]) * np.exp(-_MARGINS)

    def places_at(step: float) -> Ints:
        gains = recalls - _ALARM_COST / rate * 2 ** (step / 2) * alarms
        return np.maximum(gains.argmax(axis=1), min(int(step), len(_MARGINS) - 1))

    def suffices(places: Ints) -> bool:
        predicted = held_out.diagnoses(Thresholds(bounds, _MARGINS[places]), fold_models)
        return bool(np.mean(predicted[healthy] > 0) <= rate)

    low, high = 0, 0
    while high < len(_MARGINS) and not suffices(places_at(high)):
        low, high = high, 2 * high + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(places_at(middle)) else (middle, high)
    places, first, labels = places_at(high), places_at(0), np.arange(len(recalls))
    losses = (recalls[labels, first] - recalls[labels, places]) * (labels > 0)
    for label in np.argsort(-losses)[: min(np.count_nonzero(losses > _CLEAR_LOSS), _MOST_RESTORED)]:
        for place in (first[label], (first[label] + places[label]) // 2):
            if suffices(tried := np.where(labels == label, place, places)):
                places = tried
                break
    return _MARGINS[places]


def _above(evidence: Floats) -> Floats:
    """The share of it that lies above each margin."""
    return 1 - np.searchsorted(np.sort(evidence), _MARGINS) / len(evidence)


def _confusion(predicted: Ints, training: Training) -> Floats:
    """Said x true, over the labels and `unknown`. Each row adds up to 1."""
    unknown, truth = training.label_count, training.labels
    counts = np.zeros((unknown + 1, unknown + 1))
    rows = (truth >= 0) & (predicted >= 0) & (predicted <= unknown)
    np.add.at(counts, (predicted[rows], truth[rows]), 1.0)
    # A log gathered to show faults may have far fewer healthy rows than any plant in use.
    counts[:, 0] *= max(1.0, _LEAST_HEALTHY_ODDS * np.sum(truth > 0) / np.sum(truth == 0))
    counts[unknown, unknown] = _NOVEL_SHARE * len(truth)
    counts += 5 * np.eye(len(counts)) + 1 / len(counts)
    error = _SINGLE_OCCASION / training.occasion_counts * (unknown > 1)
    error = np.array([error.mean(), *error[1:], error.mean()])[:, None]
    return (1 - error) * counts / counts.sum(axis=1, keepdims=True) + error / len(counts)
