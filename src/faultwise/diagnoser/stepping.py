"""One step of diagnosis after another: evidence, likelihoods, the filter, and a decision."""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.evidence.computing import compute_evidence
from faultwise.diagnoser.evidence.coverage import ASSESSED, IDLE, UNREAD, UNSETTLED
from faultwise.diagnoser.healthy.inputs import READING, Inputs
from faultwise.diagnoser.healthy.regressions import CELLS
from faultwise.diagnoser.hypotheses.likelihood import (
    MODES,
    Observation,
    check_signs,
    misfit_cost,
    misfit_of,
)
from faultwise.diagnoser.hypotheses.search import weigh_sets
from faultwise.diagnoser.labels.pool import pool
from faultwise.diagnoser.model import DECISION, Memory, Model, RowEvidence, Scratch
from faultwise.diagnoser.results.decision import decide, note_sizes
from faultwise.filtering.fault_sets import NONE, faults_of, update
from faultwise.indicators.expressions.derivation import FAILS, HOLDS, derive_row

# What to do with the rows. A fit computes their evidence once, and then filters it many times.
DIAGNOSE, EVIDENCE, FILTER, MEASURE = range(4)
STRIDE = 8
_LEAST_CHANCE = 1e-7
_QUICK, _DUE = 0.5, 0.95  # periods


class Batch(NamedTuple):
    values: Floats
    steps: Floats
    """Periods since the row before, and 0 where a run starts."""
    labels: Ints
    """To MEASURE, the true ones."""


class Results(NamedTuple):
    decisions: Records
    probabilities: Floats
    """Rows x faults, or fewer columns where they are not wanted."""
    expected: Floats
    """Rows x relations, likewise."""
    statistics: Floats
    """Rows x faults x modes, likewise."""
    levels: Floats
    """After every STRIDE rows, each relation's level and each sensor's offset, in their units."""

    @classmethod
    def of(
        cls,
        model: Model,
        rows: int,
        probabilities: bool = False,
        expected: bool = False,
        statistics: bool = False,
        levels: bool = False,
    ) -> "Results":
        """The probability of health, which comes first, is kept even where the others are not."""
        relations, _, faults = model.sizes
        return cls(
            np.zeros(rows, DECISION),
            np.zeros((rows, faults if probabilities else 1), np.float32),
            np.zeros((rows, relations * expected), np.float32),
            np.zeros((rows, faults * statistics, len(MODES)), np.float32),
            np.full((rows // STRIDE * levels, 2, relations), np.nan, np.float32),
        )


def evidence_of(
    model: Model, inputs: Inputs, values: Floats, elapsed: Ints, features: bool = False
) -> RowEvidence:
    evidence = RowEvidence.of(model, len(values), features)
    rows = Batch(values, elapsed.astype(float), np.zeros(0, np.int64))
    follow_afresh(model, inputs, rows, evidence, Results.of(model, 0), EVIDENCE)
    return evidence


def follow_afresh(
    model: Model, inputs: Inputs, rows: Batch, evidence: RowEvidence, results: Results, task: int
) -> Results:
    memory = Memory.of(model, inputs)
    follow(model, memory, Scratch.of(model), rows, evidence, results, np.array([task]))
    return results


@strict.lean_kernel
def follow(
    model: Model,
    memory: Memory,
    scratch: Scratch,
    rows: Batch,
    evidence: RowEvidence,
    results: Results,
    task: Ints,
) -> None:
    """To DIAGNOSE, the rows are a log's, and the evidence needs just one. Else they are derived."""
    for row in range(len(rows.steps)):
        at, elapsed = row, int(rows.steps[row])
        if task[0] == MEASURE:
            _label_statistics(
                model, scratch, evidence, at, rows.labels[row], results.statistics[row]
            )
            continue
        if task[0] == DIAGNOSE:
            at, elapsed = 0, _derive_when_due(model, memory, rows.values[row], rows.steps[row])
        if task[0] != FILTER and elapsed >= 0:
            readings = memory.derived.readings if task[0] == DIAGNOSE else rows.values[row]
            compute_evidence(model, memory, scratch, readings, elapsed, evidence, at)
        if task[0] == EVIDENCE:
            continue
        if elapsed >= 0:
            _filter_row(model, memory, scratch, evidence, at, task[0] == FILTER)
        results.decisions[row] = memory.decision[0]
        for fault in range(results.probabilities.shape[1]):
            results.probabilities[row, fault] = memory.probabilities[fault]
        if results.expected.shape[1]:
            _note_expected(model, memory, elapsed >= 0, results.expected[row])
        if row % STRIDE == STRIDE - 1 and len(results.levels) and not memory.decision[0].status:
            observed = _observed_of(model, scratch, evidence, at)
            leader = faults_of(memory.belief[0])
            out = results.levels[row // STRIDE]
            note_sizes(model, memory, observed, scratch.search.work, leader, out)


@strict.inlined
def _derive_when_due(model: Model, memory: Memory, values: Floats, step: float) -> int:
    """Periods since the last row that was judged, or -1 if this one is not to be."""
    clock = memory.clock[0]
    is_fresh, elapsed = not (clock.waited and step), _periods_due(clock, step)
    for signal in range(len(values)):
        if is_fresh or not np.isnan(values[signal]):
            memory.pending[signal] = values[signal]
    if elapsed < 0:
        return elapsed
    if not elapsed:
        clock.idle = clock.is_under_way = 0.0
    state = derive_row(model.stages, memory.derived, memory.pending, elapsed)
    if state != HOLDS:
        # To the model, as to its fit, the time for which the condition fails is a gap.
        clock.idle += elapsed
        memory.decision[0].status = IDLE if state == FAILS else UNSETTLED
        memory.decision[0].probability = 1.0
        return -1
    elapsed = int((elapsed + clock.idle) * clock.is_under_way)
    clock.idle, clock.is_under_way = 0.0, 1.0
    return elapsed


@strict.inlined
def _periods_due(clock: Record, step: float) -> int:
    """Whole periods since the last row taken in, or -1 if rows come too fast to take this one."""
    waited = clock.waited = clock.waited + step if step else 0.0
    if 0.0 < step <= _QUICK and waited < _DUE:
        return -1
    periods = max(int(np.rint(waited)), 1) if step else 0
    clock.waited, clock.slip = 0.0, clock.slip + waited - periods
    return periods


@strict.inlined
def _observed_of(model: Model, scratch: Scratch, evidence: RowEvidence, at: int) -> Observation:
    hypotheses = model.hypotheses
    return Observation(
        hypotheses.slopes,
        hypotheses.starts[evidence.rows[at].group],
        hypotheses.sensitivities,
        hypotheses.kinds,
        evidence.signs[at],
        scratch.evidence,
        scratch.costs,
        evidence.rows[at].status == ASSESSED,
    )


@strict.subkernel
def _filter_row(
    model: Model, memory: Memory, scratch: Scratch, evidence: RowEvidence, at: int, is_brief: bool
) -> None:
    settings, row, proposal = model.settings[0], evidence.rows[at], scratch.search.proposal
    observed = _observed_of(model, scratch, evidence, at)
    # The pool never saw rows from behind a dead band.
    penalty = misfit_cost(settings, 1.0) if row.has_dead_band else 0.0
    pool(model.labels, settings, evidence.scores[at], penalty, scratch.evidence)
    for kept in range(0 if row.elapsed else len(memory.belief)):
        memory.belief[kept].chance = not kept
        for place in range(len(memory.belief[kept].faults)):
            memory.belief[kept].faults[place] = NONE
    check_signs(observed, settings, scratch.supports)
    weigh_sets(observed, settings, memory.belief, scratch.search)
    for place in range(proposal.size[0] if row.status == UNREAD else 0):
        proposal.sets[place].log_likelihood = 0.0
    chains = model.hypotheses.chains
    update(chains, memory.belief, proposal, float(row.elapsed), _LEAST_CHANCE, scratch.ranking)
    decide(model, memory, scratch, observed, row, is_brief)


@strict.subkernel
def _label_statistics(
    model: Model, scratch: Scratch, evidence: RowEvidence, at: int, label: int, out: Floats
) -> None:
    """The statistics that a row's true label leaves."""
    faults = (label if label > 0 else NONE, NONE, NONE)
    misfit_of(_observed_of(model, scratch, evidence, at), faults, scratch.search.work)
    for fault in range(len(out)):
        for mode in range(len(MODES)):
            out[fault, mode] = scratch.search.work.statistics[fault, mode]


@strict.subkernel
def _note_expected(model: Model, memory: Memory, is_taken: bool, out: Floats) -> None:
    """In the log's own terms, as relations may read departures from a mode's or a phase's mean."""
    recipe, observer = model.healthy.recipe, memory.observer
    for which in range(len(out)):
        channel, residual = model.healthy.steady.equations[which].channel, observer.residuals[which]
        reading, state = memory.derived.readings[recipe.signals[channel]], recipe.states[channel]
        reading = reading if state == READING else 1.0 * (reading == state)
        error = observer.window.values[channel * CELLS] - residual.expected
        out[which] = reading - error if is_taken and residual.weight > 0.5 else np.nan
