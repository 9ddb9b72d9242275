"""Fitting a rule to healthy rows: its constants, its lag, its settling time and its tolerance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.knowledge.rules import Rule
from faultwise.diagnoser.knowledge.settling import ages_since, settling_time
from faultwise.errors import FaultwiseError, listing
from faultwise.indicators import Series
from faultwise.indicators.expressions.derivation import Stage, hoisted, staged
from faultwise.indicators.expressions.expression import (
    ONE,
    ZERO,
    Expression,
    apply,
    constant,
    rounded,
    signal,
)
from faultwise.indicators.expressions.parsing import MEAN, UNKNOWN, Parser
from faultwise.logs import Layout
from faultwise.logs.timing.durations import describe_periods, periods_in

FEWEST_ROWS = 20
_BLOCK, _MOST_BLOCKS = 1_000, 8
_LONGEST_SPAN, _FIRST_SPAN = 200.0, 5.0
_LAG_GAIN = 1.1  # by which a lag must cut the error
_SLACK = 0.03  # the weight of the room that an inequality leaves, against its breaches
_NOISES = 3.0  # times the noise, within which an error is no evidence against a rule
_MOST_BREACHES = 0.1
_ROUGH = 0.02  # of a side's size: the error that any sensor may have
_UNEXPLAINED = 0.7  # of a side's spread
_STARTS = (1.0, 0.1, 10.0, -1.0)


class BrokenRuleError(FaultwiseError):
    """Healthy rows contradict a rule."""


class Law(NamedTuple):
    """A rule as it was fitted."""

    name: str
    formula: str
    """With its constants' values, its lag and its condition."""
    high: tuple[str, ...]
    low: tuple[str, ...]
    slopes: dict[str, float]
    """How its residual follows each signal that it reads; 0 in an inequality."""
    noise: float
    """Of an inequality's sides, which is the least tolerance; 0 for an equality."""
    may_rise: bool
    may_fall: bool

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Law":
        return cls(
            str(stored["name"]),
            str(stored["formula"]),
            tuple(map(str, stored["high"])),
            tuple(map(str, stored["low"])),
            {name: float(slope) for name, slope in dict(stored["slopes"]).items()},
            float(stored["noise"]),
            bool(stored["may_rise"]),
            bool(stored["may_fall"]),
        )


@dataclass(frozen=True, eq=False)
class Blocks:
    """Blocks of a log's rows, with their past."""

    values: Floats
    elapsed: Ints
    usable: Bools

    def where(self, condition: Expression) -> "Blocks":
        """A few blocks, spread over those in which the condition holds on usable rows."""
        holds = self.usable & (self.evaluate(condition) > 0)
        blocks = np.unique(np.flatnonzero(holds) // _BLOCK)
        count = int(np.ceil(_MOST_BLOCKS * len(blocks) * _BLOCK / 2 / max(holds.sum(), 1)))
        count = min(max(count, _MOST_BLOCKS), 4 * _MOST_BLOCKS, len(blocks))
        chosen = blocks[np.linspace(0, len(blocks) - 1, count).astype(int)]
        rows = np.flatnonzero(np.isin(np.arange(len(holds)) // _BLOCK, chosen))
        elapsed = np.where(np.diff(rows, prepend=-2) == 1, self.elapsed[rows], 0)
        return Blocks(self.values[rows], elapsed, self.usable[rows])

    @cached_property
    def series(self) -> Series:
        return Series.of(self.values, np.flatnonzero(self.elapsed != 1))

    def evaluate(self, expression: Expression, unknowns: Sequence[float] = ()) -> Floats:
        stages: list[Stage] = []
        whole = hoisted(expression, unknowns, self.values.shape[1], stages)
        series = self.series
        for stage in stages:
            column = staged(stage, stage.expression.evaluate(series), self.elapsed)
            series = replace(series, columns=[*series.columns, column])  # type: ignore[arg-type]
        return whole.evaluate(series)


def _typical(errors: Floats) -> float:
    """Infinite if most rows have no value."""
    read = np.abs(errors[np.isfinite(errors)])
    return float(np.quantile(read, 0.8)) if 3 * len(read) > len(errors) else np.inf


class _Fit(NamedTuple):
    sides: list[Expression]
    unknowns: Floats
    error: float


class Fitting:
    """One rule on one log."""

    def __init__(self, rule: Rule, layout: Layout, whole: Blocks) -> None:
        self._rule, self._layout = rule, layout
        parser = Parser(layout.signals, rule.place, may_fit=True)
        self._sides, self._marks = parser.law(rule.holds)
        self._names, self._is_equality = parser.unknowns, self._marks == ["~"]
        self._read = sorted({column for side in self._sides for column in side.signals})
        if not self._read:
            raise FaultwiseError(
                f"{rule.place}: it reads no column; put one in `backticks`, such as "
                f"`{layout.names[0]}`"
            )
        when = Parser(layout.signals, f"{rule.place}, when")
        self._condition = when.condition(rule.when) if rule.when else ONE
        self._sample = whole.where(self._condition)
        self._truth = self._sample.evaluate(self._condition)

    def fit(self, stages: list[Stage]) -> Law | None:
        """Adds the rule's stages, its residual last. None if it applies to too few rows."""
        rule, sample = self._rule, self._sample
        settle = periods_in(rule.settle, self._layout, rule.place) if rule.settle else 0.0
        if (rows := self._rows(settle)).sum() < FEWEST_ROWS:
            return None
        fit = self._best(rows)
        if not rule.settle:
            is_on = self._truth > 0
            starts = is_on & ((sample.elapsed == 0) | ~np.roll(is_on, 1))
            ages = ages_since(starts, sample.elapsed)[rows]
            errors = sample.evaluate(self._residual(fit.sides), fit.unknowns.tolist())[rows]
            errors -= np.nanmedian(errors)
            if settle := settling_time(np.nan_to_num(errors) ** 2, ages):
                fit = self._solved(fit.sides, fit.unknowns, rows := self._rows(settle))
        values = [rounded(value, 6) for value in fit.unknowns.tolist()]
        slopes = self._slopes(fit.sides, values, rows)
        noise = self._check(fit.sides, values, rows, slopes)
        width = len(self._layout.signals)
        residual = hoisted(self._residual(fit.sides), values, width, stages)
        if rule.when or settle:
            stages.append(Stage(hoisted(self._condition, (), width, stages), 0.0, settle, settle))
            residual *= signal(width + len(stages) - 1)
        stages.append(Stage(residual))
        formula = "".join(self._formula(fit.sides, values, settle))
        name = rule.name or " ".join(rule.holds.replace("`", "").split())
        ways = self._marks != [">="], self._marks != ["<="]
        for key, faults, is_possible in zip(("high", "low"), rule[5:7], ways, strict=True):
            if faults and not is_possible and not {*faults} <= {*rule.high} & {*rule.low}:
                raise FaultwiseError(
                    f"{rule.place}: its left side cannot be too {key}; list its faults as `blames`"
                )
        return Law(
            name, formula, rule.high, rule.low, slopes, noise * (not self._is_equality), *ways
        )

    def _rows(self, settle: float) -> Bools:
        sample = self._sample
        holds = staged(Stage(ONE, 0.0, settle, settle), self._truth, sample.elapsed) > 0
        return holds & sample.usable & ~np.isnan(sample.values[:, self._read]).any(axis=1)

    def _residual(self, sides: Sequence[Expression], slack: float = 0.0) -> Expression:
        """How far the left side, or the middle one of three, is too high."""
        if self._is_equality:
            return sides[0] - sides[1]
        own, others = (sides[1], sides[::2]) if sides[2:] else (sides[0], sides[1:])
        is_rising = self._marks[0] == "<="
        breaches = []
        for other, is_upper in zip(others[::-1], (is_rising, not is_rising), strict=False):
            room = constant(slack) * (own - other) if slack else ZERO
            breaches.append(apply("max" if is_upper else "min", own - other, room))
        if len(breaches) == 1:
            return breaches[0]
        # For a fit, the room on one side must not cancel that on the other.
        return (breaches[0] ** 2 + breaches[1] ** 2) ** 0.5 if slack else breaches[0] + breaches[1]

    def _best(self, rows: Bools) -> _Fit:
        """The rule as written, unless one side clearly follows the other with a first-order lag."""
        lags = [node for side in self._sides for node in side.postfix() if node.operator == MEAN]
        spans = {lag.operands[1].index for lag in lags if lag.operands[1].operator == UNKNOWN}
        starts = [
            np.array([_FIRST_SPAN if at in spans else start for at in range(len(self._names))])
            for start in _STARTS
        ]
        best = self._solved(self._sides, starts[0], rows)
        for start in starts[1:] if self._names else ():
            if best.error > _NOISES * self._noise(best.sides, best.unknowns.tolist(), rows):
                best = min(best, self._solved(self._sides, start, rows), key=lambda fit: fit.error)
        if not np.isfinite(best.error):
            raise BrokenRuleError(
                f"{self._rule.place}: it has no value on most healthy rows; look for a division "
                "by zero or the root of a negative number, and give it a `when`"
            )
        is_open = self._is_equality and all(side.signals for side in self._sides) and not lags
        for at in (1, 0) * is_open:
            sides = list(self._sides)
            sides[at] = apply(MEAN, sides[at], Expression(UNKNOWN, index=len(self._names)))
            lagged = self._solved(sides, np.append(best.unknowns, _FIRST_SPAN), rows)
            if 1 < (span := abs(lagged.unknowns[-1])) < _LONGEST_SPAN:
                # Both errors are averaged, since a lag would gain by merely smoothing the noise.
                before, after = (self._slow_error(fit, rows, 3 * span) for fit in (best, lagged))
                if _LAG_GAIN * after < before:
                    return lagged
        return best

    def _slow_error(self, fit: _Fit, rows: Bools, span: float) -> float:
        errors = self._sample.evaluate(self._residual(fit.sides), fit.unknowns.tolist())[rows]
        errors = errors[np.isfinite(errors)]
        return _typical(
            np.convolve(errors - np.median(errors), np.ones(round(span)) / span, "same")
        )

    def _solved(self, sides: list[Expression], start: Floats, rows: Bools) -> _Fit:
        """By least squares, and then with large errors weighed down."""
        from scipy.optimize import least_squares

        residual, chosen = self._residual(sides, _SLACK), np.flatnonzero(rows)

        def errors_at(unknowns: Floats) -> Floats:
            return self._sample.evaluate(residual, unknowns.tolist())[chosen]

        def balanced(unknowns: Floats, scale: float, reach: float) -> Floats:
            """Rows without a value count as the others do, so that losing rows gains nothing."""
            errors = errors_at(unknowns) / scale
            read = np.isfinite(errors)
            if 3 * read.sum() <= len(read):
                return np.full(len(read), 1e3)
            errors = reach * np.arcsinh(np.where(read, errors, 0.0) / reach)
            return errors * np.sqrt(len(read) / read.sum())

        for reach in ((30.0, 2.0) if self._is_equality else (30.0,)) if len(start) else ():
            if 0 < (scale := _typical(errors_at(start))) < np.inf:
                found = least_squares(
                    balanced, start, args=(scale, reach), method="lm", ftol=1e-4, max_nfev=200
                )
                start = found.x if np.isfinite(found.x).all() else start
        return _Fit(sides, start, _typical(errors_at(start)))

    def _noise(self, sides: Sequence[Expression], values: Sequence[float], rows: Bools) -> float:
        """Of the gap between two sides, from its changes, and at least 1% of their spread."""
        first, second = (self._sample.evaluate(side, values)[rows] for side in sides[:2])
        read = np.isfinite(first - second)
        if read.sum() < 2:
            return 0.0
        first, second = first[read], second[read]
        noise = np.quantile(np.abs(np.diff(first - second)), 0.68) / np.sqrt(2)
        return float(max(noise, 0.01 * max(first.std(), second.std()), 1e-6 * np.abs(first).max()))

    def _check(
        self,
        sides: Sequence[Expression],
        values: Sequence[float],
        rows: Bools,
        slopes: dict[str, float],
    ) -> float:
        """Refuses a rule that healthy rows break. Gives its noise."""
        errors = self._sample.evaluate(self._residual(sides), values)[rows]
        own = self._sample.evaluate(sides[len(sides) - 2], values)[rows]
        other = self._sample.evaluate(sides[-1], values)[rows]
        read = np.isfinite(errors)
        errors, noise = errors[read], self._noise(sides, values, rows)
        size = max(np.median(np.abs(side[read])) for side in (own, other))
        # A controller may hold both sides still, while their terms move and cancel.
        terms = np.abs([*slopes.values()]) * self._sample.values[rows][:, self._read].std(axis=0)
        spread = max(np.sort([0, *terms])[-2], *(np.std(side[read]) for side in (own, other)))
        allowed = max(_NOISES * noise, _ROUGH * size * self._is_equality)
        breaches, bias = np.abs(errors) > allowed, np.median(errors)
        evidence = f"{breaches.mean():.0%} of {len(errors):,} healthy rows break it"
        if not self._is_equality and breaches.mean() > _MOST_BREACHES:
            cause = f"{evidence}, typically by {np.median(np.abs(errors[breaches])):.3g}"
        elif self._is_equality and abs(bias) > max(allowed, _NOISES * errors.std()):
            side = "high" if bias > 0 else "low"
            cause = f"{evidence}: its left side is {abs(bias):.3g} too {side} throughout"
        elif self._is_equality and breaches.mean() > 0.25 and errors.std() > _UNEXPLAINED * spread:
            cause = (
                f"{evidence}: its sides differ by ±{errors.std():.3g}, and vary by ±{spread:.3g}"
            )
        else:
            return noise
        fitted = f" ({listing(self._names)}, being no columns, were fitted)" * bool(self._names)
        raise BrokenRuleError(
            f"{self._rule.place}: {cause}{fitted}; correct it, add a constant, or give it a `when`"
        )

    def _slopes(
        self, sides: Sequence[Expression], values: Sequence[float], rows: Bools
    ) -> dict[str, float]:
        sample, residual, slopes = self._sample, self._residual(sides), {}
        usual = sample.evaluate(residual, values)
        for column in self._read:
            step = 0.01 * np.std(sample.values[rows, column]) + 1e-9

            def moved(node: Expression, column: int = column, step: float = step) -> Expression:
                is_own = node.operator == "signal" and node.index == column
                return node + constant(step) if is_own else node

            changes = (sample.evaluate(residual.replacing(moved), values) - usual)[rows] / step
            is_smooth = self._is_equality and not self._layout.signals[column].states
            slope = np.median(changes[np.isfinite(changes)]) if is_smooth else 0.0
            slopes[self._layout.names[column]] = float(np.nan_to_num(slope))
        return slopes

    def _formula(
        self, sides: Sequence[Expression], values: Sequence[float], settle: float
    ) -> Iterator[str]:
        rule, layout = self._rule, self._layout
        yield " ".join(rule.holds.split())
        if self._names:
            pairs = zip(self._names, values, strict=False)
            yield ", with " + ", ".join(f"{name} = {value:.4g}" for name, value in pairs)
        if len(values) > len(self._names):
            side = "left" if sides[0] is self._sides[0] else "right"
            yield f", the {side} side lagging by {describe_periods(abs(values[-1]), layout)}"
        if rule.when:
            yield f", when {' '.join(rule.when.split())}"
        if settle:
            yield f", after {describe_periods(settle, layout)}"
