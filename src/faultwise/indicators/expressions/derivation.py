"""From a log's row to a model's, through stages: expressions, first-order lags and conditions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints, Record, Records
from faultwise.compiled import strict
from faultwise.indicators.expressions.expression import Expression, constant, signal, stored_number
from faultwise.indicators.expressions.parsing import MEAN, SMOOTH, UNKNOWN, WHEN
from faultwise.indicators.online import STACK_SIZE, Programs, evaluate_row, pack, push_row
from faultwise.logs import Layout

HOLDS, FAILS, SETTLING = range(3)
_TIME_CONSTANTS = 3.0  # until a first-order lag has forgotten its start
LARGEST = 1e30

STAGE = np.dtype([("span", "f8"), ("settle", "f8"), ("first_wait", "f8"), ("warm_up", "f8")])
PROGRESS = np.dtype(
    [
        ("value", "f8"),
        ("wait", "f8"),  # periods until the stage has a value
        ("unread", "f8"),  # periods since its expression last had one
    ]
)


class Stage(NamedTuple):
    """A derived column. Its expression reads the log's signals, and after those earlier stages."""

    expression: Expression
    span: float = 1.0
    """The time constant of a first-order lag, in periods. 0 makes the stage a condition."""
    settle: float = 0.0
    """A condition is 1 once it has held for so many periods, and else missing."""
    first_wait: float = 0.0
    """The same at the start of a run."""
    warm_up: float = _TIME_CONSTANTS
    """For so many time constants after it starts, a lag has no value."""


def hoisted(
    expression: Expression, unknowns: Sequence[float], width: int, stages: list[Stage]
) -> Expression:
    """With values for its unknowns, and with each lag and condition added to `stages`."""

    def change(node: Expression) -> Expression:
        if node.operator == UNKNOWN:
            return constant(unknowns[node.index])
        if node.operator not in (MEAN, SMOOTH, WHEN):
            return node
        inside, rows = node.operands[0], [abs(operand.value) for operand in node.operands[1:]]
        stage = Stage(inside, 0.0, *rows) if node.operator == WHEN else Stage(inside, max(*rows, 1))
        stages.append(stage._replace(warm_up=0.0) if node.operator == SMOOTH else stage)
        return signal(width + len(stages) - 1)

    return expression.replacing(change)


class Stages(NamedTuple):
    programs: Programs
    records: Records
    sources: Ints
    """For each of the model's signals, its column among the log's signals and the stages."""
    condition: Ints
    """The stage that says whether a row is to be assessed, if any."""
    shape: Ints
    """How many rows the expressions read, and how many signals the log has."""


class Derived(NamedTuple):
    """What the stages carry from row to row."""

    recent: Floats
    progress: Records
    stack: Floats
    readings: Floats
    """The model's row."""

    @classmethod
    def of(cls, stages: Stages) -> "Derived":
        (depth, width), count = stages.shape, len(stages.records)
        return cls(
            np.zeros((depth, width + count)),
            np.zeros(count, PROGRESS),
            np.zeros(STACK_SIZE * bool(count)),
            np.zeros(len(stages.sources)),
        )


@dataclass(frozen=True, eq=False)
class Derivation:
    layout: Layout
    """Of the log."""
    sources: tuple[int, ...]
    stages: Sequence[Stage] = ()
    condition: tuple[int, ...] = ()

    @classmethod
    def none(cls, layout: Layout) -> "Derivation":
        return cls(layout, tuple(range(len(layout.signals))))

    @cached_property
    def packed(self) -> Stages:
        depth = 1 + max((stage.expression.reach for stage in self.stages), default=0)
        return Stages(
            pack([stage.expression for stage in self.stages]),
            np.array([stage[1:] for stage in self.stages], STAGE),
            np.array(self.sources, np.int64),
            np.array(self.condition, np.int64),
            np.array([depth, len(self.layout.signals)], np.int64),
        )

    def of(
        self, values: Floats, elapsed: Ints, memory: Derived | None = None
    ) -> tuple[Floats, Ints]:
        """Rows x the model's signals, and whether the condition HOLDS on each row.

        With a `memory`, the rows follow those that it was last given.
        """
        states = np.zeros(len(values), np.int64)
        if not self.stages:
            is_whole = len(self.sources) == values.shape[1]
            return values if is_whole else np.take(values, self.sources, axis=1), states
        readings = np.empty((len(values), len(self.sources)))
        _derive_rows(
            self.packed, memory or Derived.of(self.packed), values, elapsed, readings, states
        )
        return readings, states

    def to_json(self) -> dict[str, Any]:
        stages = [[stage.expression.to_json(), *stage[1:]] for stage in self.stages]
        return {"sources": self.sources, "stages": stages, "condition": self.condition}

    @classmethod
    def from_json(cls, stored: dict[str, Any], layout: Layout) -> "Derivation":
        """Raises ValueError for what a kernel could not safely run."""
        width = len(layout.signals)
        stages = [
            Stage(Expression.from_json(expression, column), *map(stored_number, numbers))
            for column, (expression, *numbers) in enumerate(stored["stages"], width)
        ]
        sources, condition = (tuple(map(int, stored[key])) for key in ("sources", "condition"))
        if not (
            all(0 <= source < width + len(stages) for source in sources)
            and all(0 <= stage < len(stages) for stage in condition)
            and all(stage.span == 0 or stage.span >= 1 for stage in stages)
        ):
            raise ValueError("the stages do not fit together")
        return cls(layout, sources, stages, condition)


@strict.subkernel
def derive_row(stages: Stages, derived: Derived, row: Floats, elapsed: int) -> int:
    """Fill the model's row, and give the condition's state. An `elapsed` of 0 starts a run."""
    recent, progress, stack, readings = derived
    push_row(recent, row, elapsed)
    for at in range(len(progress)):
        value = evaluate_row(stages.programs, at, recent, stack)
        recent[0, len(row) + at] = advance(stages.records[at], progress[at], value, elapsed)
    for at in range(len(readings)):
        readings[at] = recent[0, stages.sources[at]]
    if len(stages.condition) and np.isnan(recent[0, len(row) + stages.condition[0]]):
        return SETTLING if progress[stages.condition[0]].value == 1.0 else FAILS
    return HOLDS


@strict.inlined
def advance(stage: Record, progress: Record, value: float, elapsed: int) -> float:
    """A stage's value, given its expression's."""
    is_read = abs(value) < LARGEST
    if stage.span == 1.0:
        return value if is_read else np.nan
    if not stage.span:
        wait = progress.wait if elapsed else stage.first_wait
        if is_read and value:
            wait -= max(elapsed - 1, 0)
            progress.value, progress.wait = 1.0, max(wait - 1.0, 0.0)
            return 1.0 if wait <= 0.0 else np.nan
        # While a condition cannot be told, the plant may have stopped for as long.
        progress.value = 0.0
        progress.wait = stage.settle if is_read else min(wait + 1.0, stage.settle)
        return np.nan
    progress.unread = progress.unread + elapsed if elapsed else LARGEST
    if not is_read:
        return np.nan
    if progress.unread > stage.span:
        progress.value, progress.wait = value, stage.warm_up * (stage.span - 1.0)
    else:
        kept = 1.0 - 1.0 / stage.span
        kept = kept if progress.unread == 1.0 else kept**progress.unread
        progress.value = value + kept * (progress.value - value)
        progress.wait = max(progress.wait - progress.unread, 0.0)
    progress.unread = 0.0
    return progress.value if progress.wait < 1.0 else np.nan


def staged(stage: Stage, values: Floats, elapsed: Ints) -> Floats:
    """A stage's value on every row, given its expression's."""
    out = np.array(values, np.float64)
    _advance_rows(np.array([stage[1:]], STAGE), np.zeros(1, PROGRESS), elapsed, out)
    return out


@strict.lean_kernel
def _advance_rows(stage: Records, progress: Records, elapsed: Ints, values: Floats) -> None:
    for row in range(len(values)):
        values[row] = advance(stage[0], progress[0], values[row], elapsed[row])


@strict.lean_kernel
def _derive_rows(
    stages: Stages, derived: Derived, values: Floats, elapsed: Ints, readings: Floats, states: Ints
) -> None:
    for row in range(len(values)):
        states[row] = derive_row(stages, derived, values[row], elapsed[row])
        for at in range(readings.shape[1]):
            readings[row, at] = derived.readings[at]
