"""From rows to a calibrated model, and an account of what it can and cannot do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from faultwise.arrays import Bools, Floats
from faultwise.diagnoser.calibration.thresholds import calibrate
from faultwise.diagnoser.episodes import Room
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.healthy.curves import find_curves
from faultwise.diagnoser.healthy.inputs import Inputs
from faultwise.diagnoser.healthy.plan import Problem
from faultwise.diagnoser.history import History
from faultwise.diagnoser.hypotheses.blame import blamed_by
from faultwise.diagnoser.hypotheses.components import components_of
from faultwise.diagnoser.knowledge.applying import apply, model_layout
from faultwise.diagnoser.knowledge.background import Background
from faultwise.diagnoser.knowledge.derivation import HOLDS
from faultwise.diagnoser.knowledge.laws import Sample
from faultwise.diagnoser.knowledge.priors import Priors
from faultwise.diagnoser.learning import fit_folds
from faultwise.diagnoser.results.account import caveats_of, findings, performance
from faultwise.diagnoser.training import FEWEST_ROWS, Training
from faultwise.diagnoser.upkeep.screening import contradicted
from faultwise.diagnoser.upkeep.tolerances import tolerating
from faultwise.errors import FaultwiseError, counted, listing
from faultwise.logs import Layout
from faultwise.progress import Progress

MOST_INPUTS = 1_000
MOST_LABELS = 200
_FEWEST_HEALTHY = 20
_HIGH_LOAD = 0.99  # the quantile of the healthy readings


class Task(NamedTuple):
    history: History
    layout: Layout
    background: Background
    false_alarms: float
    seed: int
    summary: Sequence[str]
    """What was read."""
    doubted: Bools | None = None
    """Of one asset, the healthy rows that are left out if the others contradict them."""
    describe: Callable[[int, int], str] | None = None
    """A span of rows in the log's own terms."""


def fit(task: Task, progress: Progress) -> Fitted:
    history, layout, background, false_alarms, seed, summary, *_ = task
    _check_size(history, layout)
    rows = history.rows
    # The matrices are small, so threads serve whole folds better than they would each product.
    with threadpool_limits(1, "blas"):
        sample = Sample(rows.values, rows.elapsed, rows.sound)
        derivation, laws, notes = apply(background, layout, sample)
        priors = Priors(model_layout(derivation, laws), background, laws)
        values, states = derivation.of(rows.values, rows.elapsed)
        rows = replace(rows, labels=np.where(states == HOLDS, rows.labels, -1))
        rows, screened = _screened(task, rows, values, priors)
        derived = replace(rows, values=values).only(states == HOLDS)
        training, labels = derived.learnable(history.names)
        progress("Searching for which signals explain which", 0.0)
        problem = Problem.of(training, priors, seed)
        problem = problem.with_laws(find_curves(problem))
        sensors = [problem.inputs.name(position) for position in problem.inputs.sensors]
        given = set(compress(priors.layout.names, priors.is_input))
        components = components_of(background.parts, sensors, given)
        model, trials = fit_folds(problem, derivation.packed, components, seed, progress)
        progress("Calibrating on rows that each fit did not see", 0.8)
        unseen, kept = calibrate(model, trials, training, false_alarms)
    summary = [*summary, *notes, *screened, *findings(problem, model)]
    summary += performance(training, unseen, kept, false_alarms)
    caveats = list(caveats_of(training, labels, unseen))
    if rare := [label for label in history.names if label not in labels]:
        caveats.append(f"Not learnt, with under {FEWEST_ROWS} rows each: {listing(rare)}")
    for group in (fault.members for fault in blamed_by(laws) if fault.members[1:]):
        caveats.append(f"The rules cannot tell apart: {listing(group, 20)}")
    progress("Fitted", 1.0)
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
        dict(_rooms(problem)),
        replace(history, rows=rows).sampled(),
    )
    return tolerating(fitted)


def _screened(
    task: Task, rows: Training, values: Floats, priors: Priors
) -> tuple[Training, list[str]]:
    if task.doubted is None or not task.doubted.any():
        return rows, []
    signals, labels, notes = priors.layout.signals, rows.labels.copy(), []
    numeric = np.flatnonzero([not s.states for s in signals[: len(signals) - len(priors.laws)]])
    for start, stop, at, size in contradicted(values, rows.settled, task.doubted, numeric):
        if not priors.is_input[at]:
            own = start + np.flatnonzero(task.doubted[start:stop] & (labels[start:stop] == 0))
            labels[own] = -1
            span = f" ({task.describe(start, stop)})" if task.describe else ""
            notes.append(
                f"Left out, as the rest of the log contradicts them: {counted(len(own), 'row')}"
                f"{span}, where {signals[at].name} is off by up to {size:+.3g}"
                f"{f' {signals[at].unit}' if signals[at].unit else ''} (--keep-all keeps them)"
            )
    return replace(rows, labels=labels), notes


def _rooms(problem: Problem) -> Iterator[tuple[str, Room]]:
    training, names = problem.training, problem.inputs.layout.names
    for entry in problem.priors.background.signals:
        if entry.column in names and (entry.low, entry.high) != (None, None):
            readings = training.values[problem.working, names.index(entry.column)]
            if not np.isnan(readings).all():
                low, high = np.nanquantile(readings, (1 - _HIGH_LOAD, _HIGH_LOAD)).tolist()
                pairs = (entry.low, low), (entry.high, high)
                below, above = (None if limit is None else limit - usual for limit, usual in pairs)
                yield entry.column, Room(below, above, entry.low, entry.high)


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
