"""An equation that healthy rows obey."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from faultwise.arrays import Floats, Ints
from faultwise.indicators.expressions import notation
from faultwise.indicators.expressions.expression import Expression, damaged, stored_number, summands
from faultwise.indicators.expressions.series import Series


@dataclass(frozen=True)
class Relation:
    """`measured = expected`, where `measured` is one signal or its change since the row before."""

    measured: Expression
    expected: Expression
    unexplained: float
    """The share of the variance of `measured` that is left on held-out runs."""
    gain: float
    """How many times more variance a linear fit leaves there."""

    @property
    def residual(self) -> Expression:
        """`measured - expected`, written out term by term."""
        return _subtracted(self.measured, self.expected)

    @property
    def target(self) -> int:
        """The column that it explains."""
        return self.measured.signals[0]

    @property
    def signals(self) -> tuple[int, ...]:
        """The columns that it reads, the target among them."""
        return self.residual.signals

    @property
    def reach(self) -> int:
        """How many rows back it reads."""
        return self.residual.reach

    def evaluate(self, values: Floats, starts: Sequence[int] | Ints = (0,)) -> Floats:
        """The residual on rows x signals, given the first row of each run."""
        return self.residual.evaluate(Series.of(values, starts))

    def text(self, names: Sequence[str]) -> str:
        return f"{notation.text(self.measured, names)} = {notation.text(self.expected, names)}"

    def to_json(self) -> dict[str, Any]:
        return {
            "measured": self.measured.to_json(),
            "expected": self.expected.to_json(),
            "unexplained": self.unexplained,
            "gain": self.gain,
        }

    @classmethod
    def from_json(cls, stored: Any, signal_count: int) -> "Relation":
        match stored:
            case {"measured": left, "expected": right, "unexplained": share, "gain": gain}:
                measured = Expression.from_json(left, signal_count)
                expected = Expression.from_json(right, signal_count)
                if len(measured.signals) == 1:
                    return cls(measured, expected, stored_number(share), stored_number(gain))
        raise damaged("it is not an equation for one signal")


def _subtracted(total: Expression, part: Expression) -> Expression:
    for sign, term in summands(part):
        if positive := _without_minus(term):
            sign, term = -sign, positive
        total = total - term if sign > 0 else total + term
    return total


def _without_minus(term: Expression) -> Expression | None:
    """The negative of a product that opens with a negative constant."""
    if term.operator == "constant" and term.value < 0:
        return Expression("constant", value=-term.value)
    if term.operator in ("mul", "div") and (head := _without_minus(term.operands[0])):
        idle = term.operator == "mul" and head.operator == "constant" and head.value == 1
        return term.operands[1] if idle else Expression(term.operator, (head, term.operands[1]))
    return None
