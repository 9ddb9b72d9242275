"""Where a row lies: its operating mode, and its phase in a cycle or batch step."""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints, Record, Records
from faultwise.compiled import strict

PLACE = np.dtype(
    [
        ("mode", "i8"),
        ("dwell", "i8"),  # periods since its set of relations took over
        ("cell", "i8"),  # the row of the cycle's profile
        ("step", "i8"),
        ("phase", "i8"),  # periods since the step began
        ("is_new", "i8"),  # whether the phase is not known, or the cycle has none like it
        ("is_lost", "i8"),  # whether the step's start was missed
        ("was_blank", "i8"),  # the marker, on the last row
    ]
)


class Cycle(NamedTuple):
    """Without a cycle, there is one step of one phase, whose profile is 0."""

    marker: Ints
    """The inputs of the signal that tells the step, if any. Without one, each run is a cycle."""
    is_continuous: Ints
    """Whether cycles follow each other in a run, which may then start at any phase."""
    values: Floats
    """The marker's value in each step."""
    starts: Ints
    """Step s has the cells from starts[s] to starts[s + 1]."""
    profile: Floats
    """Cells x plain inputs: the healthy mean."""

    @classmethod
    def none(cls, inputs: int) -> "Cycle":
        return cls(
            np.zeros(0, np.int64),
            np.zeros(1, np.int64),
            np.zeros(1),
            np.arange(2),
            np.zeros((1, inputs)),
        )


class Modes(NamedTuple):
    """Each table is modes x plain inputs."""

    centres: Floats
    sharpness: Floats
    """One over the spread about the centre, and 0 for an input that tells no modes apart."""
    offsets: Floats
    """The means that are taken out where modes share their relations."""
    groups: Ints
    """Each mode's set of relations. Set 0 is that of the plant at work."""

    @classmethod
    def one(cls, inputs: int) -> "Modes":
        centres, sharpness, offsets = np.zeros((3, 1, inputs))
        return cls(centres, sharpness, offsets, np.zeros(1, np.int64))


class Context(NamedTuple):
    cycle: Cycle
    modes: Modes

    @property
    def is_centred(self) -> bool:
        """Whether relations read departures from a mean that changes from row to row."""
        return bool(self.cycle.profile.any() or self.modes.offsets.any())

    def of(self, series: Floats, elapsed: Ints) -> tuple[Records, Floats]:
        """Each row's place, and its inputs less their means there."""
        places, centred = np.zeros(len(series), PLACE), series.copy()
        _locate_rows(self, np.zeros(1, PLACE), elapsed, centred, places)
        return places, centred


@strict.subkernel
def locate(context: Context, place: Record, inputs: Floats, elapsed: int) -> None:
    """Move `place` on to this row, and centre the inputs. An `elapsed` of 0 starts a run."""
    cycle, modes = context
    if len(cycle.profile) > 1:
        _advance_phase(cycle, place, inputs, elapsed)
        for at in range(cycle.profile.shape[1]):
            inputs[at] -= cycle.profile[place.cell, at]
    group = modes.groups[place.mode]
    if len(modes.groups) > 1:
        place.mode = _likeliest_mode(modes, inputs, place.mode if elapsed else 0)
        for at in range(modes.offsets.shape[1]):
            inputs[at] -= modes.offsets[place.mode, at]
    place.dwell = place.dwell + elapsed if elapsed and group == modes.groups[place.mode] else 0


@strict.inlined
def _advance_phase(cycle: Cycle, place: Record, inputs: Floats, elapsed: int) -> None:
    step, code = place.step if elapsed else 0, 0.0
    for at in range(len(cycle.marker)):
        code += (at + 1) * inputs[cycle.marker[at]]
    if len(cycle.marker) and not np.isnan(code):
        step = -1
        for known in range(len(cycle.values)):
            if cycle.values[known] == code:
                step = known
    if not elapsed:
        place.phase, place.is_lost = 0, cycle.is_continuous[0]
    elif step != place.step:
        place.phase, place.is_lost = 0, elapsed > 1 or place.was_blank
    else:
        place.phase += elapsed
    place.step, place.was_blank = step, np.isnan(code)
    first, length = cycle.starts[max(step, 0)], cycle.starts[step + 1] - cycle.starts[max(step, 0)]
    place.cell = first + max(min(place.phase, length - 1), 0)
    place.is_new = place.is_lost or step < 0 or place.phase >= 2 * length + 2


@strict.inlined
def _likeliest_mode(modes: Modes, inputs: Floats, last: int) -> int:
    """By independent Cauchy densities, so that one failed sensor cannot outvote the others."""
    best, least = last, np.inf
    for mode in range(len(modes.groups)):
        cost, read = 0.0, False
        for at in range(modes.centres.shape[1]):
            sharpness = modes.sharpness[mode, at]
            if sharpness and not np.isnan(inputs[at]):
                z = (inputs[at] - modes.centres[mode, at]) * sharpness
                cost, read = cost + np.log((1.0 + z * z) / sharpness), True
        if read and cost < least:
            best, least = mode, cost
    return best


@strict.lean_kernel
def _locate_rows(
    context: Context, place: Records, elapsed: Ints, series: Floats, places: Records
) -> None:
    for row in range(len(series)):
        locate(context, place[0], series[row], elapsed[row])
        places[row] = place[0]
