"""A model's condition, rules and steady relations, as formulas over the log's columns."""

from collections.abc import Iterable, Iterator
from functools import cache, reduce

import numpy as np

from faultwise.arrays import Floats, Record
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.healthy.inputs import LARGEST, READING
from faultwise.diagnoser.healthy.regressions import CELLS, LAGS, SPANS, Regressions
from faultwise.errors import FaultwiseError
from faultwise.indicators.expressions.expression import (
    ONE,
    ZERO,
    Expression,
    apply,
    constant,
    scaled,
    signal,
    weighted_sum,
)
from faultwise.indicators.expressions.formulas import FormulaWriter, when
from faultwise.indicators.expressions.parsing import MEAN, SMOOTH

_TURNS = 2  # either way, by which an angle may lie from its middle
_FIRST_SPAN = 4.0  # of the mean from which a run's baseline is taken
_LEAST_BETWEEN = 4.0  # times the variance of that mean, for runs to have baselines
_FOR_EVER = 1e12  # a lag this slow keeps its first value


def clipped(value: Expression, low: float, high: float) -> Expression:
    return apply("min", apply("max", value, constant(low)), constant(high))


def smoothed(value: Expression, span: float) -> Expression:
    return apply(SMOOTH, value, constant(span))


class Residuals:
    """What `healthy.residuals.observe` computes, without imputation, and with simpler baselines."""

    def __init__(self, fitted: Fitted, taken: Iterable[str] = ()) -> None:
        self._fitted, self._healthy = fitted, fitted.model.healthy
        self.writer = writer = FormulaWriter(fitted.layout.signals, taken)
        derivation, names = fitted.derivation, fitted.inputs.layout.names
        columns = [signal(at) for at in range(len(fitted.layout.signals))]
        called = dict(zip(derivation.sources, names, strict=True))
        called |= {len(columns) + stage: "judged" for stage in derivation.condition}
        for stage in derivation.stages:
            name = called.get(len(columns), "lagging" if stage.span else "applies")
            own = stage._replace(expression=_over(stage.expression, columns))
            columns.append(writer.define_stage(name, own))
        self._gates = [columns[len(fitted.layout.signals) + at] for at in derivation.condition]
        self._signals = [columns[source] for source in derivation.sources]
        for angle in fitted.inputs.angles:
            self._signals[angle["signal"]] = self._unwrapped(angle)
        self._ranges = dict(self._input_ranges())
        self._modes = self._likeliest_modes()
        self._input, self._cell = cache(self._write_input), cache(self._write_cell)
        self._expected, self.in_group = cache(self._write_expected), cache(self._write_group)

    def of_rule(self, rule: int) -> Expression:
        """How far its left side is too high."""
        return self._judged(self._signals[len(self._signals) - len(self._fitted.laws) + rule])

    def of_relation(self, relation: int) -> Expression:
        """The reading less what is expected of it, in its own unit and whatever the mode."""
        groups = range(len(self._healthy.traits))
        parts = [self._error(group, relation) for group in groups]
        if len(parts) > 1:
            parts = [self.in_group(group) * parts[group] for group in groups]
        return self._judged(_total(parts))

    def deviation(self, group: int, relation: int) -> Expression:
        """The error over its standard deviation. Missing outside the modes of its `group`."""
        healthy, settings = self._healthy, self._fitted.model.settings[0]
        which, traits = self._number(group, relation), healthy.traits[group, relation]
        scale, low, high = healthy.steady.equations[which]["scale"], traits["low"], traits["high"]
        variance = ONE
        if (noise := healthy.noise.equations[which])["last"] > noise["first"]:
            variance = apply("exp", clipped(self._sum(healthy.noise, which), 0, 50))
        elif noise["intercept"] > 0:
            variance = constant(np.exp(min(noise["intercept"], 50)))
        if -LARGEST < low <= high < LARGEST:
            pair = self._input(self._fitted.channels[relation]), self._expected(group, relation)
            above, below = apply("min", *pair) - constant(high), constant(low) - apply("max", *pair)
            excess = apply("max", apply("max", above, below), ZERO)
            variance += scaled(settings["extrapolation_error"] / scale, excess) ** 2
        weights = np.sqrt(healthy.local[:, 0, relation]["steady"]) / scale
        error = self._error(group, relation)
        if len(healthy.traits) > 1:
            error *= when(self.in_group(group))
        whole = self._by_mode(weights) * self._less_baseline(self._judged(error), traits, scale)
        return whole if variance == ONE else whole / apply("sqrt", variance)

    def _less_baseline(self, error: Expression, traits: Record, scale: float) -> Expression:
        """A run's baseline is its first mean error, shrunk and bounded as the model's would be."""
        between, within = traits["run_variance"], traits["long_variance"] / (2 * _FIRST_SPAN - 1)
        if between <= _LEAST_BETWEEN * within:
            return error
        most = self._fitted.model.settings[0]["outlier"] * np.sqrt(1 + between) * scale
        first = smoothed(apply(MEAN, error, constant(_FIRST_SPAN)), _FOR_EVER)
        return error - scaled(between / (between + within), clipped(first, -most, most))

    def _judged(self, value: Expression) -> Expression:
        """Missing where the condition fails, or an input that it reads is beyond its range."""
        ranges = (self._ranges[at] for at in sorted(self.writer.reads(value) & self._ranges.keys()))
        return reduce(Expression.__mul__, (*self._gates, *ranges), value)

    def _input_ranges(self) -> Iterator[tuple[int, Expression]]:
        model, names = self._fitted.model, self._fitted.inputs.layout.names
        for load in model.loads[model.loads["is_input"] > 0]:
            at, low, high = load["signal"], load["low"], load["high"]
            margin, value = model.settings[0]["input_margin"] * (high - low), self._signals[at]
            is_out = apply(
                "any",
                apply("less", value, constant(low - margin)),
                apply("less", constant(high + margin), value),
            )
            within = self.writer.define(f"{names[at]} in range", when(apply("not", is_out)))
            yield self._fitted.derivation.sources[at], within

    def _number(self, group: int, relation: int) -> int:
        return group * len(self._fitted.channels) + relation

    def _error(self, group: int, relation: int) -> Expression:
        return self._input(self._fitted.channels[relation]) - self._expected(group, relation)

    def _write_expected(self, group: int, relation: int) -> Expression:
        healthy, which = self._healthy, self._number(group, relation)
        if len(healthy.context.cycle.profile) > 1:
            raise FaultwiseError(
                "this model follows the phase of a cycle, which a network's formulas cannot "
                "count; use the model itself"
            )
        local = healthy.local[:, 0, relation]["mean"] * healthy.steady.equations[which]["scale"]
        whole = weighted_sum(
            (1, self._sum(healthy.steady, which)), (local.any(), self._by_mode(local))
        )
        return self.writer.define(f"expected {self._fitted.subjects[relation]}", whole)

    def _sum(self, regressions: Regressions, which: int) -> Expression:
        equation = regressions.equations[which]
        terms = regressions.terms[equation["first"] : equation["last"]][["slope", "cell"]].tolist()
        return weighted_sum((equation["intercept"], ONE), *((w, self._cell(c)) for w, c in terms))

    def _write_cell(self, cell: int) -> Expression:
        position, lag = divmod(cell, CELLS)
        now = self._input(position)
        if lag < LAGS:
            return now.delayed(lag)
        pair, span = (now, now.delayed(1)), SPANS[lag - LAGS]
        median = apply(
            "max", apply("min", *pair), apply("min", apply("max", *pair), now.delayed(2))
        )
        name = f"mean {self._name(position)} over {span}"
        return self.writer.define(
            name, smoothed(reduce(Expression.__mul__, self._gates, median), span)
        )

    def _name(self, position: int) -> str:
        inputs = self._fitted.inputs
        return inputs.name(position) + ("" if position < inputs.plain_count else " by its law")

    def _write_input(self, position: int) -> Expression:
        inputs = self._fitted.inputs
        if (law := position - inputs.plain_count) >= 0:
            value = clipped(_over(inputs.laws[law].expected, self._signals), *inputs.limits[law])
            return self.writer.define(self._name(position), value)
        value, offsets = self._plain(position), self._healthy.context.modes.offsets[:, position]
        if not offsets.any():
            return value
        return self.writer.define(f"centred {self._name(position)}", value - self._by_mode(offsets))

    def _plain(self, position: int) -> Expression:
        recipe = self._fitted.inputs.recipe
        value, state = self._signals[recipe.signals[position]], recipe.states[position]
        return value if state == READING else apply("equal", value, constant(state))

    def _unwrapped(self, angle: Record) -> Expression:
        """Within half a period of its middle. Formulas cannot round, so turns are counted."""
        name, period = self._fitted.inputs.layout.names[angle["signal"]], float(angle["period"])
        value, middle = self._signals[angle["signal"]], constant(angle["centre"])
        if angle["anchor"] >= 0:
            middle = self._signals[angle["anchor"]] + constant(angle["offset"])
        away = self.writer.define(f"turns of {name}", (value - middle) / constant(period))
        halves = [constant(turn + 0.5) for turn in range(-_TURNS, _TURNS)]
        turns = _total(apply("less", half, away) for half in halves) - constant(_TURNS)
        is_near = when(apply("less", abs(away), constant(_TURNS + 0.5)))
        return self.writer.define(f"unwrapped {name}", (value - constant(period) * turns) * is_near)

    def _likeliest_modes(self) -> list[Expression]:
        """For each mode, whether its Cauchy densities fit best."""
        modes, costs = self._healthy.context.modes, []
        if len(modes.groups) == 1:
            return [ONE]
        for mode, (centres, sharpness) in enumerate(zip(*modes[:2], strict=True), 1):
            terms = [constant(-np.log(sharpness[sharpness > 0]).sum())]
            for at in np.flatnonzero(sharpness).tolist():
                z = constant(sharpness[at]) * (self._plain(at) - constant(centres[at]))
                terms.append(apply("log", ONE + z**2))
            costs.append(self.writer.define(f"distance from mode {mode}", _total(terms)))
        least = self.writer.define("least distance", reduce(lambda *c: apply("min", *c), costs))
        return [
            self.writer.define(f"in mode {mode}", apply("equal", cost, least))
            for mode, cost in enumerate(costs, 1)
        ]

    def _write_group(self, group: int) -> Expression:
        return self._by_mode(1.0 * (self._healthy.context.modes.groups == group))

    def _by_mode(self, values: Floats) -> Expression:
        if len(set(values)) == 1:
            return constant(values[0])
        return weighted_sum(*zip(values, self._modes, strict=True))


def _over(expression: Expression, signals: list[Expression]) -> Expression:
    """With these in the place of its signals."""
    return expression.replacing(
        lambda node: signals[node.index].delayed(node.lag) if node.operator == "signal" else node
    )


def _total(terms: Iterable[Expression]) -> Expression:
    return reduce(Expression.__add__, terms)
