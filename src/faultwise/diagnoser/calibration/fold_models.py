"""Models fitted without one fold, and what they make of that fold."""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.healthy.inputs import Inputs
from faultwise.diagnoser.model import Evidence, Memory, Model, Scratch
from faultwise.diagnoser.stepping import FILTER, MEASURE, PERCEIVE, Batch, Results, follow
from faultwise.diagnoser.training import Training

_LEAD_UP = 1_000  # rows, for a run's baselines and levels to settle


def evidence_of(
    model: Model, inputs: Inputs, values: Floats, elapsed: Ints, features: bool = False
) -> Evidence:
    evidence = Evidence.of(model, len(values), features)
    rows = Batch(values, elapsed.astype(float), np.zeros(0, np.int64))
    _run(model, inputs, rows, evidence, Results.of(model, 0), PERCEIVE)
    return evidence


def _run(
    model: Model, inputs: Inputs, rows: Batch, evidence: Evidence, results: Results, task: int
) -> Results:
    memory = Memory.of(model, inputs)
    follow(model, memory, Scratch.of(model), rows, evidence, results, np.array([task]))
    return results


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
    evidence: Evidence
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
        evidence = Evidence(rows, signs[kept], scores[kept], features)
        return self._replace(evidence=evidence, positions=positions)

    def statistics(self, labels: Ints) -> Floats:
        """Rows x faults x modes: what each row's true label leaves unexplained."""
        results = Results.of(self.model, len(self.positions), statistics=True)
        return self._filter(labels[self.positions], results, MEASURE).statistics

    def diagnoses(self) -> Ints:
        """With the thresholds that the model has now. A row that is not assessed gets -1."""
        results = Results.of(self.model, len(self.positions))
        verdicts = self._filter(np.zeros(0, np.int64), results, FILTER).verdicts
        return np.where(verdicts["status"], -1, verdicts["diagnosis"])

    def _filter(self, labels: Ints, results: Results, task: int) -> Results:
        rows = Batch(np.zeros((0, 0)), self.evidence.rows["elapsed"].astype(float), labels)
        return _run(self.model, self.inputs, rows, self.evidence, results, task)
