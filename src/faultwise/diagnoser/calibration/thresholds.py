"""Setting the thresholds by running the filter on held-out occasions."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from faultwise.arrays import Bools, Floats, Ints
from faultwise.cores import in_threads
from faultwise.diagnoser.calibration.bounds import healthy_bounds, label_bounds, level_weights
from faultwise.diagnoser.calibration.stacking import fit_weights, pooled
from faultwise.diagnoser.calibration.trials import Trial, leading_up
from faultwise.diagnoser.hypotheses.likelihood import OFFSET
from faultwise.diagnoser.model import Model
from faultwise.diagnoser.training import FEWEST_ROWS, Training

SENSOR_SHARE = 0.2  # of the false alarms, in a model with labels
LEAST_MARGIN, FEW, UNSEEN, PRICE, SOFT = 0.2, 0.0, 0.002, 0.05, 1.0
_SPAN = 16  # the rows that evidence is averaged over: about the filter's own memory
_LINGERING = 60  # faulty rows that are filtered before a repair
_LEAST_HEALTHY_ODDS = 1 / 3
_NOVEL_SHARE = 0.02  # of rows, that are taken to have a fault which no label describes
UNMET = 0.05
BOUND_STEP, MARGIN_STEP, _PATIENCE = 1.3, 0.25, 8
WIDEN = 2.5
DEBUG = {}
NESTED = True


class Thresholds(NamedTuple):
    bounds: Floats
    """Faults x modes, in health."""
    margins: Floats


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What each training row showed to the model that did not see it."""

    model: Model
    trials: Sequence[Trial]
    training: Training
    statistics: Floats
    evidence: Floats
    is_assessed: Bools
    seen: Floats
    """The share of healthy rows on which each sensor was read."""
    allowances: Floats
    """Labels x faults x modes: the bounds that each label's own rows call for."""

    @classmethod
    def of(cls, model: Model, trials: Sequence[Trial], training: Training) -> "HeldOut":
        """Also gives all the models their weights, of the levels and of the pool's members."""
        labels, models = training.labels, [model, *(trial.model for trial in trials)]

        def gathered(parts: Sequence[Floats]) -> Floats:
            whole = np.zeros((len(labels), *parts[0].shape[1:]), parts[0].dtype)
            whole[np.concatenate([trial.positions for trial in trials])] = np.concatenate(parts)
            return whole

        is_assessed = gathered([trial.evidence.rows["status"] for trial in trials]) == 0
        signs = gathered([trial.evidence.signs for trial in trials])
        groups = gathered([trial.evidence.rows["group"] for trial in trials])
        rows = _enough(is_assessed, training.settled)
        sets = range(len(model.hypotheses.gauges))
        weights = np.stack(
            [level_weights(model, signs[_enough(groups == at, rows)], at) for at in sets]
        )
        seen = 1 - np.isnan(training.values[rows]).mean(axis=0)[trials[0].inputs.subjects]
        seen = seen[model.healthy.steady.equations["channel"][: signs.shape[1]]]
        for own in models:
            own.hypotheses.gauges["weight"] *= weights
        for trial in trials:
            trial.evidence.signs["weight"] *= weights[trial.evidence.rows["group"]]
        DEBUG["trusts"] = weights
        statistics = gathered(in_threads(lambda trial: trial.statistics(labels), trials))
        allowances = np.zeros_like(model.hypotheses.sensitivities)
        for label in range(1, training.label_count):
            allowances[label] = label_bounds(statistics[labels == label])
        # A labelled fault may well make readings jump.
        allowances[1:, training.label_count + 1 :, OFFSET] = np.inf
        scores, rows = gathered([t.evidence.scores for t in trials]), training.sound | (labels > 0)
        if training.label_count > 1:
            occasions = np.median(training.occasion_counts[1:])
            weights = fit_weights(scores[rows], labels[rows], occasions)
            for own in models:
                own.labels.weights[:] = weights
        evidence = pooled(model.labels.weights.astype(np.float32), scores)
        return cls(model, trials, training, statistics, evidence, is_assessed, seen, allowances)

    def thresholds(self, chosen: Bools, rate: float) -> Thresholds:
        """From the chosen rows alone, on which they keep to the rate."""
        training = self.training
        healthy = _enough(chosen, training.settled)
        rows, is_labelled = _enough(self.is_assessed, healthy), training.label_count > 1
        bounds = healthy_bounds(
            self.model, self.statistics[rows], self.seen, rate * SENSOR_SHARE**is_labelled
        )
        found = Thresholds(bounds * WIDEN**is_labelled, np.zeros(training.label_count))
        near = leading_up(healthy, training.runs, _LINGERING)
        trials = [trial.within(near) for trial in self.trials]
        self._raise_bounds(found.bounds, trials, healthy, rate * SENSOR_SHARE**is_labelled)
        if is_labelled:
            self._raise_margins(found, trials, healthy, rate)
        return found

    def _raise_bounds(
        self, bounds: Floats, trials: Sequence[Trial], healthy: Bools, rate: float
    ) -> None:
        """With the labels out of the way, raise those behind most alarms until few are left."""
        alone = Thresholds(bounds, np.full(self.training.label_count, 1e6))
        for attempt in itertools.count():
            rows = np.flatnonzero(healthy & (self.diagnoses(alone, trials) > 0))
            strengths = (np.abs(self.statistics[rows]) / bounds).reshape(len(rows), bounds.size)
            causes = strengths.argmax(axis=1)
            if not len(loud := _loudest(causes, rate * healthy.sum())):
                DEBUG.update(attempts=attempt)
                return
            for cause in loud:
                bounds.flat[cause] *= BOUND_STEP * max(
                    np.median(strengths[causes == cause, cause]), 1
                )
            bounds *= BOUND_STEP ** max(attempt - _PATIENCE, 0)  # an alarm may outlast its cause

    def _raise_margins(
        self, found: Thresholds, trials: Sequence[Trial], healthy: Bools, rate: float
    ) -> None:
        """Each gives up recall for false alarms at one price, which rises until few are left."""
        labels, grid = self.training.labels, np.arange(LEAST_MARGIN, 16, 0.2)
        means = uniform_filter1d(self.evidence, _SPAN, axis=0)

        def above(values: Floats) -> Floats:
            return 1 - np.searchsorted(np.sort(values), grid) / len(values)

        recalls = np.array([above(means[labels == label, label]) for label in range(len(means.T))])
        alarms = np.array([above(own) for own in means[healthy].T])
        alarms += (UNSEEN + FEW / self.training.occasion_counts[0]) * np.exp(-grid / SOFT)

        def suffices(step: float) -> bool:
            found.margins[:] = grid[np.argmax(recalls - PRICE / rate * 2**step * alarms, axis=1)]
            return bool(np.mean(self.diagnoses(found, trials)[healthy] > 0) <= rate)

        low, high = 0.0, 0.0
        while high < 60 and not suffices(high):
            low, high = high, 2 * high + 1
        while high - low > 0.5:
            middle = (low + high) / 2
            low, high = (low, middle) if suffices(middle) else (middle, high)
        suffices(high)
        DEBUG.update(shift=high, margins=found.margins[:12])

    def diagnoses(self, thresholds: Thresholds, trials: Sequence[Trial]) -> Ints:
        """Of each training row, and 0 for any that these trials lack."""
        for own in (self.model, *(trial.model for trial in trials)):
            own.hypotheses.sensitivities[:] = 1 / np.maximum(thresholds.bounds, self.allowances)
            own.labels.margins[:] = thresholds.margins
        said = np.zeros(len(self.training.labels), np.int64)
        for trial, diagnoses in zip(trials, in_threads(Trial.diagnoses, trials), strict=True):
            said[trial.positions] = diagnoses
        return said


def calibrate(
    model: Model, trials: Sequence[Trial], training: Training, rate: float
) -> tuple[Ints, float]:
    """Set the model's thresholds and probabilities.

    Gives each row's diagnosis with thresholds from the other folds alone, and the share of held-out
    false alarms that the model's own thresholds leave.
    """
    held_out, unseen = HeldOut.of(model, trials, training), np.zeros(len(training.labels), np.int64)
    for fold, trial in enumerate(trials if NESTED else ()):
        unseen += held_out.diagnoses(held_out.thresholds(training.folds != fold, rate), [trial])
    thresholds = held_out.thresholds(training.labels >= 0, rate)
    while np.mean((said := held_out.diagnoses(thresholds, trials))[training.settled] > 0) > rate:
        thresholds = Thresholds(thresholds.bounds * BOUND_STEP, thresholds.margins + MARGIN_STEP)
    model.labels.confusion[:] = _confusion(said, training)
    return unseen, float(np.mean(said[training.settled] > 0))


def _enough(preferred: Bools, rows: Bools) -> Bools:
    return preferred & rows if np.count_nonzero(preferred & rows) >= FEWEST_ROWS else rows


def _loudest(causes: Ints, allowed: float) -> Ints:
    """The fewest causes without which no more than so many rows are left."""
    kinds, counts = np.unique(causes, return_counts=True)
    order = np.argsort(counts, kind="stable")
    return kinds[order][np.cumsum(counts[order]) > allowed]


def _confusion(said: Ints, training: Training) -> Floats:
    """Said x true, over the labels and `unknown`. Each row adds up to 1."""
    unknown, truth = training.label_count, training.labels
    counts, rows = (
        np.zeros((unknown + 1, unknown + 1)),
        (truth >= 0) & (said >= 0) & (said <= unknown),
    )
    np.add.at(counts, (said[rows], truth[rows]), 1.0)
    # A log gathered to show faults may have far fewer healthy rows than any plant in use.
    counts[:, 0] *= max(1.0, _LEAST_HEALTHY_ODDS * np.sum(truth > 0) / np.sum(truth == 0))
    counts[unknown, unknown] = _NOVEL_SHARE * len(truth)
    counts += 5 * np.eye(len(counts)) + 1 / len(counts)
    # Few occasions do not show all the mistakes that there are to make.
    unmet = UNMET / training.occasion_counts * (unknown > 1)
    unmet = np.array([unmet.mean(), *unmet[1:], unmet.mean()])[:, None]
    return (1 - unmet) * counts / counts.sum(axis=1, keepdims=True) + unmet / len(counts)
