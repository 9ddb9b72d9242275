"""From rows to a calibrated model, and an account of what it can and cannot do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from faultwise.arrays import Bools, Floats, Records
from faultwise.cores import in_threads
from faultwise.diagnoser.calibration.cross_validation import FoldModel
from faultwise.diagnoser.calibration.thresholds import calibrate
from faultwise.diagnoser.episodes import Headroom
from faultwise.diagnoser.evidence.coverage import find_loads, least_readings, load_ranges
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.healthy.curves import find_curves
from faultwise.diagnoser.healthy.fitting import fit_healthy
from faultwise.diagnoser.healthy.inputs import Inputs
from faultwise.diagnoser.healthy.plan import Problem
from faultwise.diagnoser.hypotheses.directions import Sensors, fit_hypotheses
from faultwise.diagnoser.hypotheses.faults import Component, blamed_by, components_of
from faultwise.diagnoser.hypotheses.likelihood import Hypotheses
from faultwise.diagnoser.knowledge.applying import Applied, apply, model_layout
from faultwise.diagnoser.knowledge.background import Background
from faultwise.diagnoser.knowledge.laws import Blocks
from faultwise.diagnoser.knowledge.priors import Priors
from faultwise.diagnoser.labels.fitting import fit_labels, standards_of
from faultwise.diagnoser.labels.pool import Labels
from faultwise.diagnoser.model import Model
from faultwise.diagnoser.results.diagnosis import follow_rows
from faultwise.diagnoser.results.summary import caveats_of, findings, performance
from faultwise.diagnoser.settings import DEFAULTS, settings_for
from faultwise.diagnoser.stepping import Results, evidence_of
from faultwise.diagnoser.training import FEWEST_ROWS, FOLDS, History, Training
from faultwise.diagnoser.upkeep.screening import Stretch, suspect_stretches
from faultwise.diagnoser.upkeep.tolerances import with_tolerances
from faultwise.errors import FaultwiseError, counted, listing
from faultwise.indicators.expressions.derivation import HOLDS, Stages
from faultwise.logs import Layout
from faultwise.progress import Progress

MOST_INPUTS = 1_000
MOST_LABELS = 200
_FEWEST_HEALTHY = 20
_CONFIRMING = 0.7
_HIGH_LOAD = 0.99  # the quantile of the healthy readings


class Task(NamedTuple):
    history: History
    layout: Layout
    background: Background
    false_alarms: float
    seed: int
    summary: Sequence[str]
    """What was read."""
    screened: Bools | None = None
    """Of one asset, the healthy rows that are left out if the others contradict them."""
    describe: Callable[[int, int], str] | None = None
    """A span of rows in the log's own terms."""


def fit(task: Task, progress: Progress) -> Fitted:
    _check_size(task.history, task.layout)
    rows = task.history.rows
    # The matrices are small, so threads serve whole folds better than they would each product.
    with threadpool_limits(1, "blas"):
        applied = apply(task.background, task.layout, Blocks(rows.values, rows.elapsed, rows.sound))
        priors = Priors(
            model_layout(applied.derivation, applied.laws), task.background, applied.laws
        )
        values, states = applied.derivation.of(rows.values, rows.elapsed)
        rows = replace(rows, labels=np.where(states == HOLDS, rows.labels, -1))
        screened = rows.healthy & (False if task.screened is None else task.screened)
        suspects = _contradicted(values, rows.settled, screened, priors) if screened.any() else []
        while True:
            labels = rows.labels.copy()
            for start, stop, *_ in suspects:
                labels[start:stop][screened[start:stop]] = -1
            notes = (*applied.notes, *(_note(task, own, screened, priors) for own in suspects))
            history = replace(task.history, rows=replace(rows, labels=labels))
            derived = replace(history.rows, values=values).only(states == HOLDS)
            own = task._replace(history=history), applied._replace(notes=notes)
            fitted = _fitted(*own, priors, derived, progress)
            confirmed = [own for own in suspects if _alarms_on(fitted, rows, own, screened)]
            if len(confirmed) == len(suspects):
                progress("Fitted", 1.0)
                return fitted
            suspects = confirmed


def _contradicted(values: Floats, healthy: Bools, screened: Bools, priors: Priors) -> list[Stretch]:
    signals = priors.layout.signals[: len(priors.layout.signals) - len(priors.laws)]
    numeric = np.flatnonzero([not signal.states for signal in signals])
    return list(suspect_stretches(values, healthy, screened, numeric, priors.is_input))


def _alarms_on(fitted: Fitted, rows: Training, stretch: Stretch, screened: Bools) -> bool:
    """On most rows of some quarter of it."""
    span = slice(stretch.start, stretch.stop)
    steps = rows.elapsed[span].astype(float)
    results = Results.of(fitted.model, span.stop - span.start)
    steps[0] = 0.0
    follow_rows(fitted, rows.values[span], steps, results)
    decisions = results.decisions[screened[span]]
    quarters = np.array_split((decisions["diagnosis"] > 0) & (decisions["status"] == 0), 4)
    return any(own.sum() > _CONFIRMING * len(own) for own in quarters)


def _note(task: Task, stretch: Stretch, screened: Bools, priors: Priors) -> str:
    start, stop, at, size = stretch
    signal, rows = priors.layout.signals[at], counted(screened[start:stop].sum(), "row")
    span = f" ({task.describe(start, stop)}; --keep-all keeps them)" if task.describe else ""
    return (
        f"Left out, as the rest of the log contradicts them: {rows}{span}, where {signal.name} is "
        f"off by up to {size:+.3g} {signal.unit or ''}"
    ).strip()


def _fitted(
    task: Task, applied: Applied, priors: Priors, derived: Training, progress: Progress
) -> Fitted:
    history, _, background, false_alarms, seed, summary, *_ = task
    derivation, laws, notes = applied
    training, labels = derived.learnable(history.names)
    progress("Searching for which signals explain which", 0.0)
    problem = Problem.of(training, priors, seed)
    problem = problem.with_laws(find_curves(problem))
    sensors = [problem.inputs.name(position) for position in problem.inputs.sensors]
    given = set(compress(priors.layout.names, priors.is_input))
    components = components_of(background.parts, sensors, given)
    model, fold_models = fit_folds(problem, derivation.packed, components, seed, progress)
    progress("Calibrating on rows that each fit did not see", 0.8)
    out_of_fold, kept = calibrate(model, fold_models, training, false_alarms)
    summary = [*summary, *notes, *findings(problem, model)]
    summary += performance(training, out_of_fold, kept, false_alarms)
    caveats = list(caveats_of(training, labels, out_of_fold))
    if rare := [label for label in history.names if label not in labels]:
        caveats.append(f"Not learnt, with under {FEWEST_ROWS} rows each: {listing(rare)}")
    for group in (fault.members for fault in blamed_by(laws) if fault.members[1:]):
        caveats.append(f"The rules cannot tell apart: {listing(group, 20)}")
    fitted = Fitted(
        background,
        derivation,
        laws,
        problem.inputs,
        components,
        labels,
        model,
        false_alarms,
        seed,
        tuple(summary),
        tuple(caveats),
        dict(_headrooms(problem)),
        history.sampled(),
    )
    return with_tolerances(fitted)


def _headrooms(problem: Problem) -> Iterator[tuple[str, Headroom]]:
    training, names = problem.training, problem.inputs.layout.names
    for entry in problem.priors.background.signals:
        if entry.column in names and (entry.low, entry.high) != (None, None):
            readings = training.values[problem.working, names.index(entry.column)]
            if not np.isnan(readings).all():
                low, high = np.nanquantile(readings, (1 - _HIGH_LOAD, _HIGH_LOAD)).tolist()
                pairs = (entry.low, low), (entry.high, high)
                below, above = (None if limit is None else limit - usual for limit, usual in pairs)
                yield entry.column, Headroom(below, above, entry.low, entry.high)


def _check_size(history: History, layout: Layout) -> None:
    if (healthy := np.count_nonzero(history.rows.healthy)) < _FEWEST_HEALTHY:
        raise FaultwiseError(
            f"only {healthy} rows are healthy ({history.names[0]!r}), and a fit needs "
            f"{_FEWEST_HEALTHY}; give a longer log, or check --normal"
        )
    if (count := len(Inputs(layout))) > MOST_INPUTS:
        raise FaultwiseError(
            f"{count:,} signals and states, and a model takes {MOST_INPUTS:,}; "
            "fit one for each part of the plant, or --ignore some columns"
        )
    if len(history.names) > MOST_LABELS:
        raise FaultwiseError(
            f"{len(history.names):,} different labels, and a model takes {MOST_LABELS}; "
            "check that --label names the column of faults"
        )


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
    undirected = Hypotheses.blank(sensors.sensor_traits, sensors.kinds, count)
    if count > 1:
        blank = blank._replace(standards=standards_of(problem))

    def fit_without(fold: int) -> Model | FoldModel:
        progress("Fitting relations and faults", 0.2 + 0.6 * fold / FOLDS)
        chosen = (training.folds != fold) & (training.labels >= 0)
        healthy, trace = fit_healthy(problem, settings, chosen)
        loads = load_ranges(values[chosen], signals, numeric[problem.priors.is_input[numeric]])
        model = Model(settings, stages, healthy, loads, undirected, blank)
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
