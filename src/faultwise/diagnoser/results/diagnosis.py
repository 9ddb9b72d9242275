"""A log as a learned model diagnoses it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.cores import in_threads
from faultwise.diagnoser.diagnosed import Diagnosed
from faultwise.diagnoser.episodes import Comparison, Deviations
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.healthy.inputs import READING
from faultwise.diagnoser.model import Memory, RowEvidence, Scratch
from faultwise.diagnoser.results.decision import SYMPTOMS
from faultwise.diagnoser.results.overview import directions_of
from faultwise.diagnoser.results.wording import Wording
from faultwise.diagnoser.stepping import DIAGNOSE, STRIDE, Batch, Results, follow
from faultwise.diagnoser.training import steps_of
from faultwise.logs import Log
from faultwise.progress import Progress, silent

_CHUNK = 5_000


def results_of(
    fitted: Fitted, log: Log, probabilities: bool, expected: bool, progress: Progress = silent
) -> Results:
    results = Results.of(fitted.model, len(log), probabilities, expected, levels=True)
    follow_rows(fitted, log.values, _steps(log), results, progress)
    return results


def _steps(log: Log) -> Floats:
    """As in training, but with their fractions."""
    steps = steps_of(log).astype(float)
    if log.times is not None and log.layout.period:
        parts = np.diff(log.times, prepend=np.nan) / log.layout.period
        return np.where((steps > 0) & (parts > 0), np.minimum(parts, steps + 1), steps)
    return steps


def follow_rows(
    fitted: Fitted, values: Floats, steps: Floats, results: Results, progress: Progress = silent
) -> None:
    """Fill the results, with whole runs shared out among threads."""
    model, rows = fitted.model, Batch(values, steps, np.zeros(0, np.int64))
    done = 0

    def follow_runs(span: tuple[int, int]) -> None:
        nonlocal done
        state = Memory.of(model, fitted.inputs), Scratch.of(model)
        for start in range(*span, _CHUNK):
            part = slice(start, min(start + _CHUNK, span[1]))
            chunk, own = Batch._make(a[part] for a in rows), Results._make(a[part] for a in results)
            own = own._replace(levels=results.levels[start // STRIDE :])
            follow(model, *state, chunk, RowEvidence.of(model), own, np.array([DIAGNOSE]))
            done += part.stop - start
            progress("Diagnosing", done / len(steps))

    starts = np.flatnonzero(steps == 0)
    _, firsts = np.unique(starts // _CHUNK, return_index=True)
    in_threads(follow_runs, list(pairwise([*starts[firsts].tolist(), len(steps)])))
    progress(f"Diagnosed {len(steps):,} rows", 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Diagnosed):
    """Its signals are relations: positions in `Diagnoser.equations`."""

    fitted: Fitted
    results: Results
    wording: Wording

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        log: Log,
        probabilities: bool = False,
        expected: bool = False,
        progress: Progress = silent,
        wording: Wording | None = None,
    ) -> "Diagnosis":
        results = results_of(fitted, log, probabilities, expected, progress)
        wording = wording or Wording(fitted)
        return cls(
            log, wording.table(results.decisions), fitted.labels[0], fitted, results, wording
        )

    @cached_property
    def probabilities(self) -> dict[str, Floats]:
        """Of health and of each fault, if they were asked for."""
        found: dict[str, Floats] = {}
        if self.results.probabilities.shape[1] > 1:
            for name, own in zip(self.fitted.candidates, self.results.probabilities.T, strict=True):
                found[name] = np.maximum(own, found[name]) if name in found else own
        return found

    @property
    def fault_chance(self) -> Floats:
        return np.clip(1 - self.results.probabilities[:, 0], 0, 1)

    def signals_behind(self, rows: Ints) -> list[tuple[int, ...]]:
        decisions = self.results.decisions[rows]
        reasons = np.where(
            decisions["status"][:, None], -1, decisions["because"] // SYMPTOMS
        ).tolist()
        return [tuple(relation for relation in own if relation >= 0) for own in reasons]

    def faults_on(self, row: int) -> list[str]:
        return self.wording.names(tuple(self.results.decisions["faults"][row].tolist()))

    def deviations(self, fault: str, rows: Ints) -> Deviations | None:
        """A sensor is shown by its offset, and any other fault by its commonest reason."""
        fitted, names = self.fitted, self.fitted.candidates
        first = len(fitted.labels) + 1
        leading = rows[(self.rows["diagnosis"].gather(rows) == fault).to_numpy()]
        reasons = self.results.decisions["because"][leading, 0] // SYMPTOMS
        counts = np.bincount(reasons[reasons >= 0], minlength=len(fitted.channels))
        own = np.flatnonzero(np.array(names[first : first + len(counts)], object) == fault)
        if len(own):
            return self.levels(int(own[counts[own].argmax()]), as_offset=True)
        return self.levels(int(counts.argmax())) if counts.any() else None

    def levels(self, relation: int, as_offset: bool = False) -> Deviations:
        """A relation's level or, `as_offset`, the offset of its sensor by all relations."""
        return self._levels(relation, as_offset)

    @cached_property
    def _levels(self) -> Callable[[int, bool], Deviations]:
        return cache(self._find_levels)

    def _find_levels(self, relation: int, as_offset: bool) -> Deviations:
        sizes = self.results.levels[:, int(as_offset), relation]
        signal = self.fitted.subjects[relation]
        read = np.flatnonzero(~np.isnan(sizes))
        unit = self.fitted.inputs.signal(self.fitted.channels[relation]).unit
        model = self.fitted.model
        scales = model.healthy.steady.equations["scale"], model.hypotheses.sensor_traits["scale"][0]
        wander = float(scales[0][relation] * scales[1][relation])
        if as_offset:
            wander = min(
                wander, 1 / (np.linalg.norm(directions_of(self.fitted)[relation]) + 1e-300)
            )
        # A run may begin within a stride, so a level's row is known only to within one.
        rows = read * STRIDE + STRIDE - 1
        return Deviations(
            signal, unit, rows, sizes[read].astype(float), wander, self.fitted.headrooms.get(signal)
        )

    @property
    def signals(self) -> tuple[str, ...]:
        return self.fitted.subjects

    def _comparison(self, signal: int) -> Comparison:
        inputs, equation = self.fitted.inputs, self.fitted.model.healthy.steady.equations[signal]
        position = equation["channel"]
        source = inputs.layout.signals[inputs.recipe.signals[position]]
        if source.states:
            source = replace(source, name=inputs.name(position), states=("no", "yes"))
        return Comparison(
            source, self.measured(signal), self.expected(signal), float(equation["scale"])
        )

    def measured(self, relation: int) -> Floats:
        """The readings that `expected` stands beside."""
        recipe = self.fitted.inputs.recipe
        position = self.fitted.channels[relation]
        values, state = self._derived[:, recipe.signals[position]], recipe.states[position]
        return values if state == READING else np.where(np.isnan(values), np.nan, values == state)

    def expected(self, relation: int) -> Floats:
        """What a healthy plant would have read. It takes a second pass if it was not asked for."""
        return self._expected[:, relation]

    @cached_property
    def _derived(self) -> Floats:
        return self.fitted.derivation.of(self.log.values, steps_of(self.log))[0]

    @cached_property
    def _expected(self) -> Floats:
        if self.results.expected.size:
            return self.results.expected
        return results_of(self.fitted, self.log, probabilities=False, expected=True).expected
