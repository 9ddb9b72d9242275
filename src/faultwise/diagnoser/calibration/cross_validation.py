"""Cross-validation: a model fitted without each fold, and its out-of-fold evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, Records
from faultwise.cores import in_threads
from faultwise.diagnoser.calibration.bounds import label_bounds, level_weights
from faultwise.diagnoser.calibration.stacking import fit_weights, pooled
from faultwise.diagnoser.evidence.coverage import ASSESSED
from faultwise.diagnoser.healthy.inputs import Inputs
from faultwise.diagnoser.model import Model, RowEvidence
from faultwise.diagnoser.stepping import FILTER, MEASURE, Batch, Results, evidence_of, follow_afresh
from faultwise.diagnoser.training import Training, preferred_or_all

_LEAD_UP = 1_000  # rows, for a run's baselines and levels to settle


def leading_up(chosen: Bools, runs: Ints, rows: int) -> Bools:
    """The chosen rows, and so many before each in its run."""
    count = len(chosen)
    upcoming = np.minimum.accumulate(np.where(chosen, np.arange(count), 2 * count)[::-1])[::-1]
    return (upcoming - np.arange(count) <= min(rows, count)) & (
        runs == runs[upcoming % max(count, 1)]
    )


class FoldModel(NamedTuple):
    model: Model
    inputs: Inputs
    evidence: RowEvidence
    positions: Ints
    """Where each row of the evidence stands among the training rows."""

    @classmethod
    def of(cls, model: Model, inputs: Inputs, training: Training, fold: int) -> "FoldModel":
        held_out = (training.folds == fold) & (training.labels >= 0)
        positions = np.flatnonzero(leading_up(held_out, training.runs, _LEAD_UP))
        elapsed = np.where(np.diff(positions, prepend=-2) == 1, training.elapsed[positions], 0)
        evidence = evidence_of(model, inputs, training.values[positions], elapsed)
        return cls(model, inputs, evidence, positions).within(held_out)

    def within(self, chosen: Bools) -> "FoldModel":
        """Only these training rows. The filter starts afresh after each that is left out."""
        kept = chosen[self.positions]
        rows, signs, scores, features = self.evidence
        rows, positions = rows[kept], self.positions[kept]
        rows["elapsed"][np.diff(positions, prepend=-2) > 1] = 0
        evidence = RowEvidence(rows, signs[kept], scores[kept], features)
        return self._replace(evidence=evidence, positions=positions)

    def statistics(self, labels: Ints) -> Floats:
        """Rows x faults x modes: what each row's true label leaves unexplained."""
        results = Results.of(self.model, len(self.positions), statistics=True)
        return self._filter(labels[self.positions], results, MEASURE).statistics

    def diagnoses(self) -> Ints:
        """With the thresholds that the model has now. A row that is not assessed gets -1."""
        results = Results.of(self.model, len(self.positions))
        decisions = self._filter(np.zeros(0, np.int64), results, FILTER).decisions
        return np.where(decisions["status"], -1, decisions["diagnosis"])

    def _filter(self, labels: Ints, results: Results, task: int) -> Results:
        rows = Batch(np.zeros((0, 0)), self.evidence.rows["elapsed"].astype(float), labels)
        return follow_afresh(self.model, self.inputs, rows, self.evidence, results, task)


class Thresholds(NamedTuple):
    bounds: Floats
    """Faults x modes, in health."""
    margins: Floats


@dataclass(frozen=True, eq=False)
class HeldOut:
    model: Model
    fold_models: Sequence[FoldModel]
    training: Training
    statistics: Floats
    """Rows x faults x modes: what each row's true label leaves."""
    evidence: Floats
    """Rows x labels, by the pool."""
    is_assessed: Bools
    seen: Floats
    """The share of healthy rows on which each sensor was read."""
    allowances: Floats
    """Labels x faults x modes: the bounds that each label's own rows call for."""

    @classmethod
    def of(cls, model: Model, fold_models: Sequence[FoldModel], training: Training) -> "HeldOut":
        """Also gives all the models their weights, of the levels and of the pool's members."""
        labels, models = training.labels, [model, *(fold_model.model for fold_model in fold_models)]

        def gathered(parts: Sequence[Records]) -> Records:
            whole = np.zeros((len(labels), *parts[0].shape[1:]), parts[0].dtype)
            for fold_model, part in zip(fold_models, parts, strict=True):
                whole[fold_model.positions] = part
            return whole

        rows, signs, scores = (
            gathered([t.evidence[part] for t in fold_models]) for part in range(3)
        )
        is_assessed = rows["status"] == ASSESSED
        healthy, groups = (
            preferred_or_all(is_assessed, training.settled),
            range(len(model.healthy.traits)),
        )
        weights = np.stack(
            [
                level_weights(model, signs[preferred_or_all(rows["group"] == at, healthy)], at)
                for at in groups
            ]
        )
        for own in models:
            own.hypotheses.sensor_traits["weight"] *= weights
        for fold_model in fold_models:
            fold_model.evidence.signs["weight"] *= weights[fold_model.evidence.rows["group"]]
        statistics = gathered(
            in_threads(lambda fold_model: fold_model.statistics(labels), fold_models)
        )

        allowances = np.zeros_like(model.hypotheses.sensitivities)
        for label in range(1, training.label_count):
            allowances[label] = label_bounds(statistics[labels == label], training.label_count)
        if training.label_count > 1:
            clear = training.sound | (labels > 0)
            occasions = np.median(training.occasion_counts[1:])
            weights = fit_weights(scores[clear], labels[clear], occasions)
            for own in models:
                own.labels.weights[:] = weights
        evidence = pooled(model.labels.weights.astype(np.float32), scores)
        signals = fold_models[0].inputs.subjects[model.healthy.steady.equations["channel"]]
        seen = 1 - np.isnan(training.values[healthy]).mean(axis=0)[signals[: signs.shape[1]]]
        return cls(
            model, fold_models, training, statistics, evidence, is_assessed, seen, allowances
        )

    def diagnoses(self, thresholds: Thresholds, fold_models: Sequence[FoldModel]) -> Ints:
        """Give every model these thresholds, and run the filter. Any other row gets 0."""
        for own in (self.model, *(fold_model.model for fold_model in fold_models)):
            own.hypotheses.sensitivities[:] = 1 / np.maximum(thresholds.bounds, self.allowances)
            own.labels.margins[:] = thresholds.margins
        predicted = np.zeros(len(self.training.labels), np.int64)
        for fold_model, diagnoses in zip(
            fold_models, in_threads(FoldModel.diagnoses, fold_models), strict=True
        ):
            predicted[fold_model.positions] = diagnoses
        return predicted
