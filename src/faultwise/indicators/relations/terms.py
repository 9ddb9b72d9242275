"""The library of terms: shapes that physical laws take."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, permutations
from operator import mul
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats
from faultwise.indicators.expressions.expression import (
    ONE,
    Expression,
    apply,
    constant,
    signal,
    weighted_sum,
)

_PLAIN_POWERS = (1.0, 2.0, -1.0, 0.5, 3.0, -2.0)


class TermFactor(NamedTuple):
    """A function of signal `x`, and perhaps `y`, with one constant `k` that a fit can tune."""

    shape: str
    x: int
    k: float = 1.0
    y: int | None = None
    lag: int = 0

    def expression(self) -> Expression:
        x = signal(self.x, self.lag)
        y = ONE if self.y is None else signal(self.y, self.lag)
        match self.shape:
            case "power" if self.k == 0.5:
                return apply("sqrt", abs(x))
            case "power":
                return (x if float(self.k).is_integer() else abs(x)) ** self.k
            case "change":
                return x - x.delayed(1)
            case "drag":
                return x * abs(x)
            case "sign":
                return apply("sign", x)
            case "log":
                return apply("log", abs(x))
            case "exp":
                return apply("exp", weighted_sum((self.k, x)))
            case "arrhenius":
                return apply("exp", constant(self.k) / x)
            case "share":
                return x / weighted_sum((1, x), (self.k, y))
            case "reciprocal":
                return ONE / weighted_sum((1, x), (self.k, y))
            case "norm":
                return apply("sqrt", weighted_sum((1, x**2), (abs(self.k), y**2)))
        gap = weighted_sum((1, x), (-self.k, y))
        if self.shape == "gap":
            return abs(gap)
        root = apply("sqrt", abs(gap))
        return root if self.shape == "root" else apply("sign", gap) * root

    @property
    def tunable(self) -> bool:
        if self.shape == "power":
            return self.k not in _PLAIN_POWERS
        return self.shape not in ("change", "drag", "sign", "log")

    @property
    def signals(self) -> tuple[int, ...]:
        return (self.x,) if self.y is None else (self.x, self.y)

    @property
    def complexity(self) -> float:
        """Its part in a term's complexity, where a whole linear term counts one."""
        return 0.3 * len(self.signals) + 0.15 * (not self.linear) + 0.3 * self.tunable

    @property
    def linear(self) -> bool:
        return self.shape in ("power", "change") and self.k == 1


Term = tuple[TermFactor, ...]
"""A product of factors."""


def plain(x: int, lag: int = 0) -> TermFactor:
    return TermFactor("power", x, lag=lag)


def complexity(term: Term) -> float:
    return 0.7 + sum(factor.complexity for factor in term)


def is_linear(term: Term) -> bool:
    return len(term) == 1 and term[0].linear


def term_expression(term: Term) -> Expression:
    """The product, with negative powers written as a division."""
    below = [factor for factor in term if factor.shape == "power" and factor.k < 0]
    sums = [factor for factor in term if factor.shape == "reciprocal"]
    above = [factor.expression() for factor in term if factor not in below + sums]
    product = reduce(mul, above) if above else ONE
    for factor in below:
        product = product / factor._replace(k=-factor.k).expression()
    for factor in sums:
        product = product / factor.expression().operands[1]
    return product


def starting_factors(signals: Sequence[int], readings: Floats, lag: int) -> list[TermFactor]:
    """Every shape that suits the readings, with first guesses at constants in their units."""
    by_signal = dict(zip(signals, readings, strict=True))
    smooth = [
        x for x in signals if len(np.unique(by_signal[x][:: 1 + readings.shape[1] // 500])) > 2
    ]
    factors = [TermFactor("power", x) for x in signals]
    for x in smooth:
        factors += _of_one_signal(x, by_signal[x])
    for x, y in permutations(smooth, 2):
        factors += _of_two_signals(x, y, by_signal[x], by_signal[y])
    return [factor._replace(lag=lag) for factor in factors]


def _of_one_signal(x: int, values: Floats) -> Iterator[TermFactor]:
    low, mean, spread = values.min(), values.mean(), values.std()
    yield from (TermFactor("power", x, k) for k in (2.0, 3.0))
    yield from (TermFactor("exp", x, k / spread) for k in (-0.6, 0.6))
    if np.mean(values < -0.05 * spread) < 0.03:
        yield TermFactor("power", x, 0.5)
    else:
        yield from (TermFactor("drag", x), TermFactor("sign", x), TermFactor("signed root", x, 0.0))
    yield TermFactor("root", x, low - 0.3 * spread)
    yield TermFactor("gap", x, mean)
    if low > 0:
        yield from (
            TermFactor("power", x, -1.0),
            TermFactor("power", x, -2.0),
            TermFactor("log", x),
        )
        yield from (
            TermFactor("arrhenius", x, -0.6 * mean**2 / spread),
            TermFactor("share", x, mean),
        )


def _of_two_signals(x: int, y: int, first: Floats, second: Floats) -> Iterator[TermFactor]:
    gap = first - second
    if x < y:
        balance = float(np.linalg.norm(first) / np.linalg.norm(second))
        yield TermFactor("norm", x, balance * balance, y)
        for k in (1.0, balance) if gap.min() < 0 < gap.max() else (balance,):
            yield from (TermFactor("signed root", x, k, y), TermFactor("gap", x, k, y))
    if gap.min() >= 0:
        yield TermFactor("root", x, 1.0, y)
    if first.min() > 0 and second.min() > 0:
        # The two may be in different units, so the readings bound the constant between them.
        yield TermFactor("root", x, 0.9 * (first / second).min(), y)
        yield TermFactor("share", x, first.mean() / second.mean(), y)
        if x < y:
            yield TermFactor("reciprocal", x, first.mean() / second.mean(), y)


def products(factors: Sequence[TermFactor]) -> list[Term]:
    """Each factor alone and times another signal, and the short products of plain powers."""
    powers = [factor for factor in factors if factor.shape == "power" and not factor.tunable]
    linear = [factor for factor in powers if factor.linear]
    terms: list[Term] = [(factor,) for factor in factors]
    terms += [
        (first, factor)
        for factor in factors
        if factor not in powers
        for first in linear
        if first.x != factor.x or factor.shape == "exp"
    ]
    terms += [
        (first, second)
        for first, second in combinations(powers, 2)
        if first.x != second.x and (1 in (first.k, second.k) or {first.k, second.k} <= {2, 0.5, -1})
    ]
    terms += [
        (first, second, third)
        for first, second in combinations(linear, 2)
        for third in powers
        if third.x not in (first.x, second.x) and (third.k == -1 or third in linear)
        if third.k == -1 or third.x > second.x
    ]
    return terms
