"""Expressions over signals and their past. They are data, and are never run as code."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError
from faultwise.indicators.expressions.series import Series

MOST_NODES = 400
MOST_DEPTH = 64
LONGEST_LAG = 64


def _logic(combine: Callable[..., Any]) -> Callable[..., Floats]:
    """Any value but zero is true, and a gap stays a gap."""
    return lambda *bits: np.where(np.isnan(sum(bits)), np.nan, combine(*bits))


def _compared(compare: Callable[..., Any]) -> Callable[..., Floats]:
    return lambda first, last: np.where(np.isnan(first + last), np.nan, compare(first, last))


def _kleene(decisive: bool) -> Callable[..., Floats]:
    """`or` if True, and else `and`, where one decisive operand outweighs a gap in the other."""

    def combine(first: Floats, last: Floats) -> Floats:
        settled = [~np.isnan(bit) & ((bit != 0) == decisive) for bit in (first, last)]
        rest = np.where(np.isnan(first + last), np.nan, not decisive)
        return np.where(settled[0] | settled[1], decisive, rest)

    return combine


BINARY: dict[str, Callable[..., Floats]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": lambda base, exponent: base**exponent,
    "and": _logic(np.logical_and),
    "or": _logic(np.logical_or),
    "xor": _logic(np.logical_xor),
}
UNARY: dict[str, Callable[..., Floats]] = {
    "not": _logic(np.logical_not),
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sign": np.sign,
    "exp": np.exp,
    "log": np.log,
}
FUNCTIONS = BINARY | UNARY
LOGIC = ("and", "or", "xor", "not")

# The kernels number the operators in this order.
OPERATORS = (*FUNCTIONS, "signal", "constant")
ADD, SUB, MUL, DIV, POW, AND, OR, XOR, NOT, SQRT, ABS, SIGN, EXP, LOG, SIGNAL, CONSTANT = range(16)

# Those that people write, and no search tries.
WRITTEN_BINARY: dict[str, Callable[..., Floats]] = {
    "min": np.minimum,
    "max": np.maximum,
    "less": _compared(np.less),
    "equal": _compared(np.equal),
    "all": _kleene(False),
    "any": _kleene(True),
}
WRITTEN_UNARY: dict[str, Callable[..., Floats]] = {
    name: getattr(np, name) for name in ("sin", "cos", "tan", "tanh")
}
CODES = (*OPERATORS, *WRITTEN_BINARY, *WRITTEN_UNARY)
MIN, MAX, LESS, EQUAL, ALL, ANY, SIN, COS, TAN, TANH = range(len(OPERATORS), len(CODES))
_EVERY = FUNCTIONS | WRITTEN_BINARY | WRITTEN_UNARY


@dataclass(frozen=True, slots=True)
class Expression:
    """An operator on operands, a constant `value`, or the signal `index` as it was `lag` ago."""

    operator: str
    operands: tuple["Expression", ...] = ()
    value: float = 0.0
    index: int = 0
    lag: int = 0

    def __add__(self, other: "Expression") -> "Expression":
        return apply("add", self, other)

    def __sub__(self, other: "Expression") -> "Expression":
        return apply("sub", self, other)

    def __mul__(self, other: "Expression") -> "Expression":
        return apply("mul", self, other)

    def __truediv__(self, other: "Expression") -> "Expression":
        return apply("div", self, other)

    def __pow__(self, exponent: float) -> "Expression":
        return self if exponent == 1 else apply("pow", self, constant(exponent))

    def __abs__(self) -> "Expression":
        return apply("abs", self)

    def postfix(self) -> Iterator["Expression"]:
        """Every node, operands first."""
        for operand in self.operands:
            yield from operand.postfix()
        yield self

    @property
    def signals(self) -> tuple[int, ...]:
        """The columns that it reads."""
        return tuple(sorted({node.index for node in self.postfix() if node.operator == "signal"}))

    @property
    def reach(self) -> int:
        """How many rows back it reads."""
        return max(node.lag for node in self.postfix())

    def delayed(self, rows: int) -> "Expression":
        if self.operator == "signal":
            return signal(self.index, self.lag + rows)
        return replace(self, operands=tuple(operand.delayed(rows) for operand in self.operands))

    def replacing(self, change: Callable[["Expression"], "Expression"]) -> "Expression":
        """With every node changed, operands first."""
        operands = tuple(operand.replacing(change) for operand in self.operands)
        return change(replace(self, operands=operands))

    def evaluate(self, series: Series, rows: Ints | None = None) -> Floats:
        """The value on every row, or on the given ones. NaN where a reading is missing."""
        with np.errstate(all="ignore"):
            values = self._values(series, rows)
        return values if values.ndim else np.full(len(series if rows is None else rows), values)

    def _values(self, series: Series, rows: Ints | None) -> Any:
        if self.operator == "signal":
            return series.read(self.index, self.lag, rows)
        if self.operator == "constant":
            return np.float64(self.value)
        return _EVERY[self.operator](*[part._values(series, rows) for part in self.operands])

    def to_json(self) -> Any:
        """A number, `["signal", index, lag]`, or `[operator, operand, ...]`."""
        if self.operator == "constant":
            return self.value
        if self.operator == "signal":
            return ["signal", self.index, self.lag]
        return [self.operator, *(operand.to_json() for operand in self.operands)]

    @staticmethod
    def from_json(stored: Any, signal_count: int) -> "Expression":
        """The reverse of `to_json`, which refuses whatever a kernel could not safely run."""
        nodes = 0

        def build(item: Any, depth: int) -> Expression:
            nonlocal nodes
            nodes += 1
            if nodes > MOST_NODES or depth > MOST_DEPTH:
                raise damaged(f"it has over {MOST_NODES} parts or {MOST_DEPTH} levels")
            match item:
                case ["signal", int(index), int(lag)]:
                    if 0 <= index < signal_count and 0 <= lag <= LONGEST_LAG:
                        return signal(index, lag)
                    raise damaged("it reads a signal or a lag that the model does not have")
                case [str(name), *operands] if name in _EVERY:
                    if len(operands) == 1 + (name in BINARY or name in WRITTEN_BINARY):
                        return apply(name, *(build(operand, depth + 1) for operand in operands))
                    raise damaged(f"{name} has {len(operands)} operands")
            return constant(stored_number(item))

        return build(stored, 1)


def damaged(cause: str) -> FaultwiseError:
    return FaultwiseError(f"a stored relation is damaged: {cause}; fit the model again")


def stored_number(item: Any) -> float:
    if type(item) not in (int, float) or not abs(item) < 1e308:
        raise damaged("a part of it is neither a finite number nor a known operator")
    return float(item)


def signal(index: int, lag: int = 0) -> Expression:
    return Expression("signal", index=int(index), lag=int(lag))


def difference(index: int) -> Expression:
    """The change since the row before."""
    return signal(index) - signal(index, 1)


def constant(value: float) -> Expression:
    return Expression("constant", value=float(value))


def apply(operator: str, *operands: Expression) -> Expression:
    return Expression(operator, operands)


ZERO, ONE = constant(0), constant(1)


def scaled(factor: float, term: Expression) -> Expression:
    """`factor * term`, with the factor in front, or left out if it is 1."""
    if factor == 1:
        return term
    if term.operator == "constant":
        return constant(factor * term.value)
    if term.operator in ("mul", "div"):
        return apply(term.operator, scaled(factor, term.operands[0]), term.operands[1])
    return constant(factor) * term


def weighted_sum(*terms: tuple[float, Expression]) -> Expression:
    """The sum of weights times terms, written with minus signs and without zeros."""
    total = ZERO
    for weight, term in terms:
        if weight and total is ZERO:
            total = scaled(weight, term)
        elif weight:
            total = apply("add" if weight > 0 else "sub", total, scaled(abs(weight), term))
    return total


def is_difference(node: Expression) -> bool:
    if node.operator != "sub" or node.operands[0].operator != "signal":
        return False
    return node.operands[1] == node.operands[0].delayed(1)


def summands(node: Expression, sign: int = 1) -> Iterator[tuple[int, Expression]]:
    """The terms of a sum, each with its sign. A signal's change is one term."""
    if node.operator in ("add", "sub") and not is_difference(node):
        yield from summands(node.operands[0], sign)
        yield from summands(node.operands[1], sign if node.operator == "add" else -sign)
    else:
        yield sign, node


def rounded(value: float, digits: int) -> float:
    """To so many significant digits, so that the printed constant is the one in use."""
    return float(f"{value:.{digits}g}") if math.isfinite(value) else value


def rounded_within(value: float, slack: float) -> float:
    """The number with the fewest digits that is no farther than `slack` from `value`."""
    choices = (0.0, *(rounded(value, digits) for digits in range(1, 16)))
    return next((near for near in choices if abs(near - value) <= slack), float(value))


def simplified(node: Expression) -> Expression:
    """Without redundant parts, such as `x - x`, `1*x` and `abs(abs(x))`."""
    if not node.operands:
        return node
    operands = [simplified(operand) for operand in node.operands]
    first, last = operands[0], operands[-1]
    if all(operand.operator == "constant" for operand in operands):
        folded = _folded(node.operator, [operand.value for operand in operands])
        if folded is not None:
            return folded
    match node.operator:
        case "add" | "sub":
            return _collected(apply(node.operator, *operands))
        case "xor" if first == last:
            return ZERO
        case "mul" | "and" if ZERO in operands:
            return ZERO
        case "div" if last == ONE:
            return first
        case "mul" if last.operator == "constant":
            return scaled(last.value, first)
        case "mul" if first == ONE:
            return last
        case "mul" if first == last:
            return first**2
        case "abs" if first.operator in ("abs", "sqrt", "exp", *LOGIC):
            return first
        case "sign" | "sqrt" if first.operator in LOGIC:
            return first
    return apply(node.operator, *operands)


def _collected(total: Expression) -> Expression:
    """A sum with like terms added up, and the negative ones last."""
    weights: dict[Expression, float] = defaultdict(float)
    for sign, term in summands(total):
        if term.operator == "constant":
            weights[ONE] += sign * term.value
        else:
            weights[term] += sign
    terms = sorted(weights, key=lambda term: (weights[term] < 0, term == ONE))
    return weighted_sum(*((weights[term], term) for term in terms))


def _folded(name: str, values: list[float]) -> Expression | None:
    with np.errstate(all="ignore"):
        value = FUNCTIONS[name](*np.array(values))
    return constant(rounded(float(value), 7)) if np.isfinite(value) else None
