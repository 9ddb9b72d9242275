"""From a log to a calibrated model, and an account of what it can and cannot do."""

from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from faultwise.diagnoser.calibration.thresholds import calibrate
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.healthy.curves import find_curves
from faultwise.diagnoser.healthy.inputs import Inputs
from faultwise.diagnoser.healthy.plan import Problem
from faultwise.diagnoser.hypotheses.components import Component, components_of
from faultwise.diagnoser.learning import fit_folds
from faultwise.diagnoser.results.account import caveats_of, findings, performance
from faultwise.diagnoser.training import FEWEST_ROWS, Training
from faultwise.errors import FaultwiseError, listing
from faultwise.logs import Log
from faultwise.progress import Progress
from faultwise.structure import Knowledge

if TYPE_CHECKING:
    from faultwise.ontology import Description

MOST_INPUTS = 1_000
MOST_LABELS = 200
_FEWEST_HEALTHY = 20


def fit(
    log: Log, description: "Description | None", false_alarms: float, seed: int, progress: Progress
) -> Fitted:
    plain = Inputs(log.layout)
    _check_size(log, plain)
    training, labels = Training.of(log)
    summary = log.describe().splitlines()
    knowledge, components = Knowledge(), tuple[Component, ...]()
    if description:
        sensors = [plain.name(position) for position in plain.sensors]
        equipment = description.equipment(sensors)
        knowledge, components = equipment.knowledge, components_of(equipment, sensors)
        summary += [f"Bound to components: {len(equipment.components)} columns", *equipment.notes]
    progress("Searching for which signals explain which", 0.0)
    # The matrices are small, so threads serve whole folds better than they would each product.
    with threadpool_limits(1, "blas"):
        problem = Problem.of(training, log.layout, knowledge, seed)
        problem = problem.with_laws(find_curves(problem))
        model, trials = fit_folds(problem, components, seed, progress)
        progress("Calibrating on rows that each fit did not see", 0.8)
        unseen, kept = calibrate(model, trials, training, false_alarms)
    summary += [*findings(problem, model), *performance(training, unseen, kept, false_alarms)]
    caveats = list(caveats_of(training, labels, unseen))
    if rare := [label for label in log.label_names if label not in labels]:
        caveats.append(f"Not learnt, with under {FEWEST_ROWS} rows each: {listing(rare)}")
    progress("Fitted", 1.0)
    return Fitted(
        problem.inputs,
        components,
        labels,
        model,
        false_alarms,
        seed,
        tuple(summary),
        tuple(caveats),
    )


def _check_size(log: Log, inputs: Inputs) -> None:
    healthy = len(log) if log.labels is None else np.count_nonzero(log.labels == 0)
    if healthy < _FEWEST_HEALTHY:
        raise FaultwiseError(
            f"only {healthy} rows are healthy ({log.label_names[0]!r}), and a fit needs "
            f"{_FEWEST_HEALTHY}; give a longer log, or check --normal"
        )
    if len(inputs) > MOST_INPUTS:
        raise FaultwiseError(
            f"{len(inputs):,} signals and states, and a model takes {MOST_INPUTS:,}; "
            "fit one for each part of the plant, or --ignore some columns"
        )
    if len(log.label_names) > MOST_LABELS:
        raise FaultwiseError(
            f"{len(log.label_names):,} different labels, and a model takes {MOST_LABELS}; "
            "check that --label names the column of faults"
        )
