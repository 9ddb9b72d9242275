"""How large a fault is, in the unit of the signal that shows it."""

import numpy as np

from faultwise.arrays import Floats
from faultwise.compiled import strict
from faultwise.diagnoser.hypotheses.likelihood import SIZE, Observation, Work, misfit_of, project
from faultwise.diagnoser.model import Memory, Model
from faultwise.filtering.fault_sets import MOST_FAULTS, RECOVERY, Faults, without

_LEAST_SUPPORT = 0.02


@strict.inlined
def level_of(model: Model, memory: Memory, group: int, which: int) -> float:
    place, healthy = memory.observer.place[0], model.healthy
    scale = healthy.steady.equations[group * memory.levels.shape[1] + which].scale
    precision = healthy.local[place.mode, place.cell, which].steady
    return float(memory.levels[group, which].mean * scale / np.sqrt(precision))


@strict.subkernel
def size_of(
    model: Model,
    memory: Memory,
    observed: Observation,
    work: Work,
    faults: Faults,
    fault: int,
    which: int,
) -> float:
    """A sensor's least-squares offset, beside the other faults. Else the level of one relation.

    A sensor's own relation may be loose, while those that read it are close.
    """
    if 0 <= fault - len(observed.evidence) - 1 < len(observed.signs):
        misfit_of(observed, faults, work)
        for place in range(MOST_FAULTS):
            if faults[place] == fault:
                return float(work.moments[place, SIZE])
    group = model.healthy.context.modes.groups[memory.observer.place[0].mode]
    return level_of(model, memory, group, which) if which >= 0 else np.nan


@strict.subkernel
def note_sizes(
    model: Model, memory: Memory, observed: Observation, work: Work, faults: Faults, out: Floats
) -> None:
    """Each relation's level, and each sensor's offset beside these faults, where it was read."""
    faults = without(faults, 0) if faults[0] == RECOVERY else faults
    misfit_of(observed, faults, work)
    group = model.healthy.context.modes.groups[memory.observer.place[0].mode]
    for which in range(len(observed.signs)):
        if memory.levels[group, which].support > _LEAST_SUPPORT:
            fault = len(observed.evidence) + 1 + which
            first, last = observed.starts[fault], observed.starts[fault + 1]
            push, information = project(observed.slopes, first, last, work.left, work.weights)
            out[0, which], out[1, which] = level_of(model, memory, group, which), push / information
            for place in range(MOST_FAULTS):
                if faults[place] == fault:
                    out[1, which] = work.moments[place, SIZE]
