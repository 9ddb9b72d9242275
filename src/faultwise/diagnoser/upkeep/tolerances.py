"""Silencing a harmless case up to about its size."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from faultwise.diagnoser.cases.finding import Case
from faultwise.diagnoser.episodes import Deviations
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.hypotheses.likelihood import MODES, TOLERANCE
from faultwise.diagnoser.knowledge.background import Tolerance
from faultwise.diagnoser.results.diagnosis import Diagnosis

_MARGIN, _TAIL = (
    1.25,
    0.02,
)  # times the size that the case reached on all but this share of its rows
_NOISE, _OTHERS_NOISE = 2.0, 6.0  # times the healthy wander, which is always tolerated
_SUCCESSOR = 0.25  # of the case's rows


def tolerances_for(case: Case, before: Diagnosis, after: Diagnosis) -> Iterator[Tolerance]:
    """For the case's fault, and for any to which the new model gives its rows instead."""
    fitted, shares = after.fitted, [_shares(found, case) for found in (before, after)]
    names = {
        name for name, share in shares[1].items() if share - shares[0].get(name, 0) > _SUCCESSOR
    }
    sensors = fitted.inputs.sensors
    for part in fitted.components:
        if part.name == case.fault:
            names |= {fitted.inputs.name(sensors[at]) for at in part.sensors}
    for name in sorted(names | {case.fault}):
        for deviations, noise in _shown_by(after, name):
            if len(rows := deviations.rows):
                nearest = np.searchsorted(rows, case.rows).clip(max=len(rows) - 1)
                low, high = np.quantile(deviations.sizes[nearest], (_TAIL, 1 - _TAIL)).tolist()
                limits = min(_MARGIN * low, -noise), max(_MARGIN * high, noise)
                yield Tolerance(name, deviations.signal, case.mode, *limits)


def _shown_by(found: Diagnosis, name: str) -> Iterator[tuple[Deviations, float]]:
    """A sensor's offset, or each level that another fault may move; and its noise."""
    fitted, hypotheses = found.fitted, found.fitted.model.hypotheses
    first, count = len(fitted.labels) + 1, len(fitted.channels)
    for fault in (at for at, own in enumerate(fitted.candidates) if at and own == name):
        if first <= fault < first + count:
            offsets = found.levels(fault - first, as_offset=True)
            yield offsets, _NOISE * offsets.wander
            continue
        moved = hypotheses.slopes["relation"][slice(*hypotheses.starts[0, fault : fault + 2])]
        for relation in range(count) if fault < first else moved.tolist():
            if hypotheses.sensor_traits["weight"][0, relation]:
                levels = found.levels(relation)
                yield levels, _OTHERS_NOISE * levels.wander


def _shares(found: Diagnosis, case: Case) -> dict[str, float]:
    faults = found.results.decisions["faults"][case.rows]
    counts = np.bincount(faults[faults > 0])
    names = found.fitted.candidates
    return {names[at]: counts[at] / len(faults) for at in np.flatnonzero(counts).tolist()}


def with_tolerances(fitted: Fitted, more: Sequence[Tolerance] = ()) -> Fitted:
    """The model with its background's tolerances in force, and these."""
    widest: dict[tuple[str, str], Tolerance] = {}
    for own in (*fitted.background.tolerances, *more):
        old = widest.get(own[:2], own)
        widest[own[:2]] = own._replace(low=min(own.low, old.low), high=max(own.high, old.high))
    tolerances = tuple(widest.values())
    records = [
        (
            fault,
            fitted.subjects.index(signal),
            MODES.index(mode) if mode in MODES else -1,
            low,
            high,
        )
        for name, signal, mode, low, high in tolerances
        for fault, candidate in enumerate(fitted.candidates)
        if fault and candidate == name and signal in fitted.subjects
    ]
    hypotheses = fitted.model.hypotheses._replace(tolerances=np.array(records, TOLERANCE))
    return replace(
        fitted,
        background=replace(fitted.background, tolerances=tolerances),
        model=fitted.model._replace(hypotheses=hypotheses),
    )


def without_tolerances(fitted: Fitted) -> Fitted:
    return with_tolerances(replace(fitted, background=replace(fitted.background, tolerances=())))
