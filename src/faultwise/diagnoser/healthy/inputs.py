"""A log's signals as the numbers that relations read: readings, angles, states and laws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, Records
from faultwise.compiled import strict
from faultwise.indicators.online import STACK_SIZE, Programs, evaluate_row, pack, push_row
from faultwise.indicators.relations.relation import Relation
from faultwise.logs import Layout, Signal
from faultwise.logs.names import words
from faultwise.sampling import without_spikes

LARGEST = 1e30
READING = -1
"""In place of a state, for an input that is a numeric signal itself."""

# An angle lies within half a period of its `anchor`'s reading plus `offset`. With no anchor, or no
# reading of it, it lies within half a period of its `centre`.
ANGLE = np.dtype(
    [("signal", "i8"), ("anchor", "i8"), ("period", "f8"), ("centre", "f8"), ("offset", "f8")]
)
_ANGLE_WORDS = {"direction", "heading", "azimuth", "yaw", "angle"}
_TEMPERATURE_WORDS = {"temp", "temperature", "c", "f", "k", "celsius", "fahrenheit"}
_TIED = 0.8  # the mean resultant length of two angles' difference


class Recipe(NamedTuple):
    signals: Ints
    states: Ints
    """The state that makes each input 1, or READING."""
    angles: Records
    laws: Programs
    limits: Floats


@dataclass(frozen=True, eq=False)
class Inputs:
    """One input per numeric signal, one per state of the other signals, then one per law.

    A law's input is what it expects of its signal, which that signal's relations may use as a term.
    """

    layout: Layout
    laws: Sequence[Relation] = ()
    angles: Records = field(default_factory=lambda: np.zeros(0, ANGLE))
    limits: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    """Laws x 2. A law may explode where it was not learnt, so its value is kept within these."""
    rule_count: int = 0
    """How many of the last signals are the residuals of rules."""

    @cached_property
    def recipe(self) -> Recipe:
        pairs = [
            (position, state)
            for position, signal in enumerate(self.layout.signals)
            # Of two states, one says it all.
            for state in (range(len(signal.states) == 2, len(signal.states)) or [READING])
        ]
        signals, states = np.array(pairs, np.int64).T.copy()
        laws = pack([law.expected for law in self.laws])
        return Recipe(signals, states, self.angles, laws, self.limits)

    @property
    def plain_count(self) -> int:
        """How many inputs come before the laws."""
        return len(self.recipe.signals)

    def __len__(self) -> int:
        return self.plain_count + len(self.laws)

    @property
    def depth(self) -> int:
        """How many of the latest rows the laws read."""
        return 1 + max((law.reach for law in self.laws), default=0)

    @cached_property
    def subjects(self) -> Ints:
        """The signal that each input tells about."""
        return np.array([*self.recipe.signals, *(law.target for law in self.laws)], np.int64)

    @cached_property
    def sensors(self) -> Ints:
        """The inputs that are numeric signals."""
        return np.flatnonzero(self.recipe.states[: self.plain_count - self.rule_count] == READING)

    @cached_property
    def rules(self) -> Ints:
        """The inputs that are residuals of rules. Their relations come last, and in this order."""
        return np.arange(self.plain_count - self.rule_count, self.plain_count)

    def signal(self, position: int) -> Signal:
        return self.layout.signals[self.subjects[position]]

    def state(self, position: int) -> str | None:
        """The state that makes an input 1, unless it is a number."""
        states = self.signal(position).states if position < self.plain_count else ()
        return states[self.recipe.states[position]] if states else None

    def name(self, position: int) -> str:
        name, state = self.signal(position).name, self.state(position)
        return name if state is None else f"{name}={state}"

    def unlimited(self, laws: Sequence[Relation]) -> "Inputs":
        return replace(self, laws=laws, limits=np.tile([-LARGEST, LARGEST], (len(laws), 1)))

    def with_laws(
        self, more: Sequence[Relation], values: Floats, elapsed: Ints, healthy: Bools
    ) -> "Inputs":
        """Each law is limited to its range on the healthy rows, widened by that range each way."""
        free = self.unlimited([*self.laws, *more])
        seen = without_spikes(free.of(values, elapsed)[healthy, self.plain_count :])
        low, high = np.nan_to_num([np.fmin.reduce(seen), np.fmax.reduce(seen)])
        return replace(free, limits=np.column_stack([2 * low - high, 2 * high - low]))

    def of(self, values: Floats, elapsed: Ints) -> Floats:
        """Rows x inputs, for rows x signals."""
        inputs = np.empty((len(values), len(self)))
        recent = np.empty((self.depth, values.shape[1]))
        _derive_rows(self.recipe, values, elapsed, recent, np.empty(STACK_SIZE), inputs)
        return inputs


@strict.subkernel
def derive(
    recipe: Recipe, row: Floats, elapsed: int, recent: Floats, stack: Floats, inputs: Floats
) -> None:
    """Add a row to the `recent` ones and fill `inputs`. An `elapsed` of 0 starts a run."""
    push_row(recent, row, elapsed)
    unwrap(recipe.angles, recent[0])
    for position in range(len(recipe.signals)):
        value, state = recent[0, recipe.signals[position]], recipe.states[position]
        inputs[position] = value if state == READING or np.isnan(value) else value == state
    for law in range(len(recipe.laws.starts) - 1):
        value = evaluate_row(recipe.laws, law, recent, stack)
        limited = min(max(value, recipe.limits[law, 0]), recipe.limits[law, 1])
        inputs[len(recipe.signals) + law] = limited if abs(value) < LARGEST else np.nan


@strict.lean_kernel
def _derive_rows(
    recipe: Recipe, values: Floats, elapsed: Ints, recent: Floats, stack: Floats, inputs: Floats
) -> None:
    for row in range(len(values)):
        derive(recipe, values[row], elapsed[row], recent, stack, inputs[row])


def find_angles(values: Floats, signals: Sequence[Signal], known: Mapping[str, float]) -> Records:
    """For rows x signals in order of time. Anchors come before the angles that follow them."""
    angles: list[tuple[int, int, float, float, float]] = []
    for at, signal in enumerate(signals):
        period = 0.0 if signal.states else known.get(signal.name) or _period(values[:, at], signal)
        if not period:
            continue
        centre, anchor, offset = _circular_mean(values[:, at], period)[0], -1, 0.0
        for other, its_anchor, its_period, _, _ in angles:
            difference, length = _circular_mean(values[:, at] - values[:, other], period)
            if anchor < 0 and its_anchor < 0 and its_period == period and length > _TIED:
                anchor, offset = other, difference
        # Of the equivalent centres, take the one among the log's own numbers.
        centre += period * bool(np.nanmin(values[:, at]) >= 0 > centre)
        if anchor >= 0:
            anchor_centre = next(angle[3] for angle in angles if angle[0] == anchor)
            offset += period * round((centre - anchor_centre - offset) / period)
        angles.append((at, anchor, period, centre, offset))
    return np.array(angles, ANGLE)


def _period(readings: Floats, signal: Signal) -> float:
    """360 or 2π if the readings cross from one end of such a range to the other, or else 0."""
    readings = readings[~np.isnan(readings)]
    if len(readings) < 3:
        return 0.0
    low, high, steps = readings.min(), readings.max(), np.abs(np.diff(readings))
    for period in (2 * np.pi, 360.0):
        slack = 0.01 * period
        if any(end - slack <= low and high <= end + period + slack for end in (0, -period / 2)):
            wraps = np.count_nonzero(steps > 0.9 * period)
            leaps = np.count_nonzero(np.abs(steps / period - 0.5) < 0.25)
            # A signal that switches between two ends has few distinct values next to them.
            crossed = np.unique(readings[1:][steps > 0.9 * period])
            if (
                wraps > leaps
                and len(crossed) > min(int(wraps) // 2, 2)
                and high - low > 0.97 * period
            ):
                return period
    named = {*words(signal.name), signal.unit}
    is_named = (
        signal.unit in ("°", "deg") or _ANGLE_WORDS & named
    ) and not _TEMPERATURE_WORDS & named
    return 360.0 if is_named and high - low <= 360 and np.median(steps) < 20 else 0.0


def _circular_mean(readings: Floats, period: float) -> tuple[float, float]:
    """The mean direction, and the mean resultant length."""
    turns = readings[~np.isnan(readings)] / period
    mean = np.exp(2j * np.pi * turns).mean() if len(turns) else 0j
    return float(np.angle(mean) / (2 * np.pi) * period), float(abs(mean))


@strict.subkernel
def unwrap(angles: Records, row: Floats) -> None:
    for at in range(len(angles)):
        angle = angles[at]
        middle = row[angle.anchor] + angle.offset if angle.anchor >= 0 else np.nan
        middle = angle.centre if np.isnan(middle) else middle
        row[angle.signal] -= angle.period * np.rint((row[angle.signal] - middle) / angle.period)
