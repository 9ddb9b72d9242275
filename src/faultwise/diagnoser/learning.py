"""Fitting every stage of the model, on all rows and without each fold."""

from collections.abc import Sequence

import numpy as np

from faultwise.arrays import Records
from faultwise.cores import in_threads
from faultwise.diagnoser.calibration.fold_models import FoldModel, evidence_of
from faultwise.diagnoser.evidence.coverage import find_loads, least_readings, load_ranges
from faultwise.diagnoser.healthy.fitting import fit_healthy
from faultwise.diagnoser.healthy.plan import Problem
from faultwise.diagnoser.hypotheses.components import Component
from faultwise.diagnoser.hypotheses.directions import Sensors, blank_hypotheses, fit_hypotheses
from faultwise.diagnoser.labels.fitting import fit_labels, standards_of
from faultwise.diagnoser.labels.pool import Labels
from faultwise.diagnoser.model import Model
from faultwise.diagnoser.settings import DEFAULTS, settings_for
from faultwise.diagnoser.training import FOLDS
from faultwise.indicators.expressions.derivation import Stages
from faultwise.progress import Progress


def fit_folds(
    problem: Problem, stages: Stages, components: Sequence[Component], seed: int, progress: Progress
) -> tuple[Model, list[FoldModel]]:
    """Neither the model nor those of the folds have thresholds yet."""
    training, inputs, count = problem.training, problem.inputs, problem.training.label_count
    ordered = inputs.subjects[problem.plan.channels]
    numeric = ordered[
        np.isin(ordered, np.setdiff1d(inputs.subjects[inputs.sensors], inputs.angles["signal"]))
    ]
    values = training.without_spikes(training.values)
    signals, beyond = find_loads(values, numeric, training.healthy)
    settings, sensors = _settings(problem, beyond), Sensors.of(problem, components)
    blank = Labels.blank(inputs.plain_count, count)
    if count > 1:
        blank = blank._replace(standards=standards_of(problem))

    def fit_without(fold: int) -> Model | FoldModel:
        progress("Fitting relations and faults", 0.2 + 0.6 * fold / FOLDS)
        chosen = (training.folds != fold) & (training.labels >= 0)
        healthy, trace = fit_healthy(problem, settings, chosen)
        loads = load_ranges(values[chosen], signals, numeric[problem.priors.is_input[numeric]])
        model = Model(settings, stages, healthy, loads, blank_hypotheses(sensors, count), blank)
        _, signs, _, features = evidence_of(model, inputs, training.values, training.elapsed, True)
        error = settings["slope_error"][0]
        model = model._replace(
            hypotheses=fit_hypotheses(problem, healthy, sensors, error, signs, chosen)
        )
        if count > 1:
            model = model._replace(
                labels=fit_labels(problem, blank, trace.innovation, features, chosen, seed)
            )
        return FoldModel.of(model, inputs, training, fold) if fold < FOLDS else model

    # The last number is no fold's, so that fit sees every row.
    *fold_models, model = in_threads(fit_without, range(FOLDS + 1))
    assert isinstance(model, Model)
    return model, [fold_model for fold_model in fold_models if isinstance(fold_model, FoldModel)]


def _settings(problem: Problem, beyond: int) -> Records:
    training = problem.training
    # Short runs are an asset's early life, and what follows them may be wear.
    lengths = np.bincount(training.runs[training.healthy])
    span = min(DEFAULTS["baseline_span"], np.median(lengths[lengths > 0]) / 2)
    return settings_for(
        training.has_process_faults,
        baseline_span=max(span, 1.0),
        least_beyond=beyond,
        least_readings=least_readings(training.values),
    )
