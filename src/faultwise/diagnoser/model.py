"""The groups of arrays that a step of diagnosis works on."""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints, Records
from faultwise.diagnoser.evidence.coverage import EXCURSION
from faultwise.diagnoser.evidence.levels import LEVEL
from faultwise.diagnoser.evidence.sensors import SENSOR, SIGNS, Impulses
from faultwise.diagnoser.healthy.inputs import Inputs
from faultwise.diagnoser.healthy.residuals import Healthy, Observer
from faultwise.diagnoser.hypotheses.likelihood import Hypotheses
from faultwise.diagnoser.hypotheses.search import MOST_KEPT, Search
from faultwise.diagnoser.labels.features import KINDS, SMOOTHER
from faultwise.diagnoser.labels.pool import MEMBERS, Labels
from faultwise.filtering.fault_sets import MOST_FAULTS, healthy_belief
from faultwise.indicators.expressions.derivation import Derived, Stages

SHOWN = 3
"""How many alternatives, and how many reasons."""
DECISION = np.dtype(
    [
        ("probability", "f8"),
        ("size", "f8"),  # a sensor's offset, or else the level of the first reason
        ("diagnosis", "i4"),  # a fault, or 0 for health
        ("status", "i4"),  # of the row's coverage, unless a label is named all the same
        ("mode", "i4"),  # -1 for none, and each list is padded with -1
        ("faults", "i4", (MOST_FAULTS,)),
        ("alternatives", "i4", (SHOWN,)),
        ("percents", "i4", (SHOWN,)),  # of the alternatives
        ("because", "i4", (SHOWN,)),
        ("padding", "i4"),  # left unnamed, its bytes could be anything
    ]
)
CLOCK = np.dtype(
    [
        ("waited", "f8"),  # periods since the last row that was taken in
        ("slip", "f8"),  # those lost to rounding since the cycle's step began
        ("idle", "f8"),  # those for which the condition has not held
        ("is_under_way", "f8"),  # whether a row of this run has been taken in
    ]
)
ROW = np.dtype(
    [
        ("elapsed", "i8"),  # 0 at the start of a run
        ("group", "i4"),  # its set of relations
        ("status", "i4"),
        ("load", "i4"),  # the load signal behind that
        ("has_dead_band", "i4"),
    ]
)


class Model(NamedTuple):
    """What a fit learnt, which no step changes."""

    settings: Records
    stages: Stages
    healthy: Healthy
    loads: Records
    hypotheses: Hypotheses
    labels: Labels

    @property
    def sizes(self) -> tuple[int, int, int]:
        """How many relations, labels and faults it has."""
        return self.healthy.traits.shape[1], len(self.labels.margins), len(self.hypotheses.chains)


class Memory(NamedTuple):
    """All that is carried from one row to the next."""

    clock: Records
    pending: Floats
    """Each signal's latest reading since the last row that was taken in."""
    derived: Derived
    excursion: Records
    observer: Observer
    levels: Records
    """Sets of relations x relations."""
    sensors: Records
    smoothers: Records
    belief: Records
    decision: Records
    credits: Floats
    """Each relation's recent part in the evidence for the diagnosis."""
    probabilities: Floats
    """Of health, and of each fault."""

    @classmethod
    def of(cls, model: Model, inputs: Inputs) -> "Memory":
        relations, labels, faults = model.sizes
        return cls(
            np.zeros(1, CLOCK),
            np.zeros(model.stages.shape[1]),
            Derived.of(model.stages),
            np.zeros(1, EXCURSION),
            Observer.of(inputs),
            np.zeros(model.healthy.traits.shape, LEVEL),
            np.zeros(relations, SENSOR),
            np.zeros(relations * (labels > 1), SMOOTHER),
            healthy_belief(MOST_KEPT),
            np.zeros(1, DECISION),
            np.zeros(relations),
            np.zeros(faults),
        )


class RowEvidence(NamedTuple):
    """What each row showed. It does not depend on the belief, so a fit can filter it again."""

    rows: Records
    signs: Records
    """Rows x relations."""
    scores: Floats
    """Rows x members x labels."""
    features: Floats
    """Rows x features, or one row where they are not kept."""

    @classmethod
    def of(cls, model: Model, rows: int = 1, features: bool = False) -> "RowEvidence":
        relations, labels, _ = model.sizes
        return cls(
            np.zeros(rows, ROW),
            np.zeros((rows, relations), SIGNS),
            np.zeros((rows, len(MEMBERS), labels), np.float32),
            np.zeros((rows if features and labels > 1 else 1, KINDS * relations), np.float32),
        )


class Scratch(NamedTuple):
    """Work space, which carries nothing from one row to the next."""

    readings: Floats
    errors: Floats
    paths: Ints
    impulses: Impulses
    evidence: Floats
    costs: Floats
    supports: Floats
    search: Search
    ranking: Floats

    @classmethod
    def of(cls, model: Model) -> "Scratch":
        relations, labels, faults = model.sizes
        return cls(
            np.zeros(relations),
            np.zeros((relations, 2)),
            np.zeros(model.labels.forest.roots.shape[1], np.int64),
            Impulses(*np.zeros((len(Impulses._fields), relations))),
            np.zeros(labels),
            np.zeros(faults),
            np.zeros(faults),
            Search.of(relations, faults),
            np.zeros(faults),
        )
