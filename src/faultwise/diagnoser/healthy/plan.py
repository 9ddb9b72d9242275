"""What all the fits on different folds share: the inputs, their order, and what each may read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, Records, thinned
from faultwise.diagnoser.healthy.context import Context, Cycle, Modes, find_cycle, find_modes
from faultwise.diagnoser.healthy.inputs import READING, Inputs, find_angles
from faultwise.diagnoser.healthy.regressions import CELLS, LAGS, SPANS
from faultwise.diagnoser.healthy.selection import (
    MOST_ROWS,
    Design,
    Request,
    design_of,
    gain_over,
    penalty,
    select,
    validation_rows,
)
from faultwise.diagnoser.knowledge.priors import Priors
from faultwise.diagnoser.training import FEWEST_ROWS, Training
from faultwise.indicators import Relation, find_relations
from faultwise.sampling import without_spikes
from faultwise.structure import Constraints, GaussianScore, search

_FINEST_SCALE = 1e-4  # of a signal's spread, for logs without noise
_LAW_BONUS = 1e4  # nats: what a law reads comes before what it explains
_COPY = 0.999  # the squared correlation of two columns' changes
_MOST_COMPARED = 2_000
_INERTIA_GAIN = 1.5
_FEWEST_SPANS = 40  # of healthy rows, for a running mean over that span to be tried


class Plan(NamedTuple):
    """The relations to fit, causes first, and the cells that each may read."""

    channels: Ints
    steady: Bools
    dynamic: Bools
    floors: Floats
    """The least variance of each relation's error."""
    gain_weights: Floats
    """How many times its gain each cell counts in a steady relation."""

    def targets(self) -> Floats:
        targets = np.zeros(self.steady.shape)
        targets[np.arange(len(self.channels)), self.channels * CELLS] = 1.0
        return targets


@dataclass(frozen=True, eq=False)
class Problem:
    training: Training
    inputs: Inputs
    context: Context
    places: Records
    series: Floats
    """Rows x inputs, less the means of each row's mode and phase, and without spikes."""
    copies: Ints
    """For each plain input, the one that it merely repeats, or -1."""
    plan: Plan
    priors: Priors

    @classmethod
    def of(cls, training: Training, priors: Priors, seed: int) -> "Problem":
        signals, rules = priors.layout.signals, len(priors.laws)
        angles = find_angles(training.values, signals[: len(signals) - rules], priors.periods)
        inputs = Inputs(priors.layout, angles=angles, rule_count=rules)
        series = training.without_spikes(inputs.of(training.values, training.elapsed))
        cycle = find_cycle(
            series, inputs.subjects, inputs.sensors, training.elapsed, training.settled
        )
        cycles = [Cycle.none(len(inputs)), cycle][: 1 + (len(cycle.profile) > 1)]
        found = [cls._given(training, inputs, cycle, priors, seed) for cycle in cycles]
        # A plant may repeat itself and yet be better described by its laws.
        return min(found, key=cls._misfit) if found[1:] else found[0]

    @classmethod
    def _given(
        cls, training: Training, inputs: Inputs, cycle: Cycle, priors: Priors, seed: int
    ) -> "Problem":
        context = _find_context(training, inputs, cycle)
        places, series = _centred(training, inputs, context)
        working = training.settled & (context.modes.groups[places["mode"]] == 0)
        # Of two copies, an input is the original.
        is_input = priors.is_input[inputs.subjects[inputs.sensors]]
        copies = _find_copies(series, inputs.sensors[np.argsort(~is_input, kind="stable")])
        if not context.is_centred:
            laws = _find_laws(series, inputs, copies, training, working)
            inputs = inputs.with_laws(laws, training.values, training.elapsed, working)
            _, series = _centred(training, inputs, context)
        design = design_of(series, training.elapsed, working)
        names = [inputs.name(at) for at in inputs.sensors]
        order = _causes_first(design, inputs, priors.knowledge(names).constraints(names), seed)
        order = sorted(priors.ordered(order, inputs.subjects), key=lambda at: copies[at] >= 0)
        plan = _plan(inputs, [*order, *inputs.rules.tolist()], series, copies, priors)
        plan = _with_inertia(plan, series, training, working)
        return cls(training, inputs, context, places, series, copies, plan, priors)

    def _misfit(self) -> float:
        """Minus twice the log-likelihood of a healthy row, by the dynamic relations."""
        design, plan = self.design(validation_rows(self.training.settled)), self.plan
        penalties = np.full(len(plan.channels), penalty(design.rows, len(design.means)))
        fits = select(design, Request(plan.targets(), plan.dynamic, penalties))
        optimism = 2 * len(self.context.cycle.profile) / self.training.settled.sum()
        return float(np.sum(np.log(np.fmax(fits.variances, plan.floors)) + optimism))

    @cached_property
    def groups(self) -> Ints:
        """Each row's set of relations."""
        return self.context.modes.groups[self.places["mode"]]

    @cached_property
    def working(self) -> Bools:
        """The healthy rows of the plant at work."""
        return self.training.settled & (self.groups == 0)

    def design(self, rows: Bools, runs: Ints | None = None, most: int = MOST_ROWS) -> Design:
        return design_of(self.series, self.training.elapsed, rows, runs, most)

    def with_laws(self, more: Sequence[Relation]) -> "Problem":
        if not more:
            return self
        training = self.training
        inputs = self.inputs.with_laws(more, training.values, training.elapsed, self.working)
        _, series = _centred(self.training, inputs, self.context)
        plan = _plan(inputs, self.plan.channels.tolist(), series, self.copies, self.priors)
        plan = _with_inertia(plan, series, self.training, self.working)
        return replace(self, inputs=inputs, series=series, plan=plan)


def _find_context(training: Training, inputs: Inputs, cycle: Cycle) -> Context:
    series, healthy = inputs.of(training.values, training.elapsed), training.settled
    _, series = Context(cycle, Modes.one(len(inputs))).of(series, training.elapsed)
    starts = ((training.elapsed == 0) | ~np.roll(healthy, 1))[healthy]
    return Context(cycle, find_modes(without_spikes(series[healthy]), inputs.sensors, starts))


def _centred(training: Training, inputs: Inputs, context: Context) -> tuple[Records, Floats]:
    places, series = context.of(inputs.of(training.values, training.elapsed), training.elapsed)
    return places, training.without_spikes(series, places["mode"])


def _find_copies(series: Floats, sensors: Ints) -> Ints:
    """A column exported twice, perhaps in another unit, repeats even its original's noise."""
    copies = np.full(series.shape[1], -1)
    changes = np.diff(thinned(series, _MOST_COMPARED)[:, sensors], axis=0)
    read = (~np.isnan(changes)).astype(float)
    changes = np.nan_to_num(changes)
    # squares[a, b] sums a's squared changes over the rows that also have b's.
    products, squares = changes.T @ changes, (changes**2).T @ read
    alike = products**2 > _COPY * squares * squares.T
    alike &= (changes != 0).sum(axis=0) > FEWEST_ROWS
    for copy, original in zip(*np.nonzero(np.tril(alike, -1)), strict=True):
        pair = series[:, sensors[[original, copy]]]
        first, second = np.diff(pair[~np.isnan(pair).any(axis=1)], axis=0).T
        is_exact = (first @ second) ** 2 > _COPY * (first @ first) * (second @ second)
        if is_exact and max(copies[sensors[[original, copy]]]) < 0:
            copies[sensors[copy]] = sensors[original]
    return copies


def _find_laws(
    series: Floats, inputs: Inputs, copies: Ints, training: Training, working: Bools
) -> list[Relation]:
    rows, sensors = np.flatnonzero(working), inputs.sensors[copies[inputs.sensors] < 0]
    values = np.full((len(rows), len(inputs.layout.signals)), np.nan)
    values[:, inputs.subjects[sensors]] = series[np.ix_(rows, sensors)]
    starts = np.flatnonzero((np.diff(rows, prepend=-2) > 1) | (training.elapsed[rows] != 1))
    return find_relations(values, starts)


def _causes_first(design: Design, inputs: Inputs, known: Constraints, seed: int) -> list[int]:
    """The plain inputs, in an order of the best graph that the structure search finds."""
    sensors = inputs.sensors
    states = np.flatnonzero(inputs.recipe.states != READING).tolist()
    if len(sensors) < 2:
        return [*states, *sensors]
    now = sensors * CELLS
    spread = np.sqrt(design.covariance.diagonal()[now]) + 1e-150
    correlation = design.covariance[np.ix_(now, now)] / np.outer(spread, spread)
    np.fill_diagonal(correlation, 1.0)
    smoothness = design.covariance[now, now + 1] / spread**2
    # Inertia smooths, so where the score cannot tell, the rougher signal is taken for the cause.
    prior = 0.5 * np.sign(smoothness - smoothness[:, None])
    place = {signal: at for at, signal in enumerate(inputs.subjects[sensors].tolist())}
    for law in inputs.laws:
        if not law.measured.reach:
            prior[[place[signal] for signal in law.expected.signals], place[law.target]] += (
                _LAW_BONUS
            )
    known = replace(
        known,
        prior=prior if known.prior is None else prior + known.prior,
        max_parents=known.max_parents or 8,
    )
    rows = np.median([design.effective_rows(design.cells[cell]) for cell in now])
    found = search(GaussianScore(correlation, max(rows, 10.0)), known, seed=seed, effort=0.5)
    if found.interrupted:
        raise KeyboardInterrupt
    sorter, ready, order = TopologicalSorter(dict(enumerate(found.parents))), list[int](), []
    sorter.prepare()
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=lambda at: (-smoothness[at], -at))
        order.append(ready.pop())
        sorter.done(order[-1])
    return [*states, *sensors[order].tolist()]


def _plan(inputs: Inputs, order: list[int], series: Floats, copies: Ints, priors: Priors) -> Plan:
    plain = inputs.plain_count
    rank = np.full(len(inputs), plain)
    rank[order] = np.arange(plain)
    steady = np.repeat(rank < np.arange(plain)[:, None], CELLS, axis=1)
    cells = np.arange(len(inputs) * CELLS)
    dynamic = steady | ((cells % CELLS > 0) & (cells < plain * CELLS))
    for position, law in enumerate(inputs.laws, plain):
        own = inputs.subjects[order] == law.target
        dynamic[own, position * CELLS : (position + 1) * CELLS] = True
        steady[own, position * CELLS : (position + 1) * CELLS] = (
            not law.measured.reach and law.target not in law.expected.signals
        )
    dynamic &= cells % CELLS < LAGS
    # A copy says nothing about its original, so it reads that alone, and nothing reads it.
    for copy in np.flatnonzero(copies >= 0):
        for allowed in (steady, dynamic):
            allowed[:, cells // CELLS == copy] = False
            allowed[rank[copy]] = cells == copies[copy] * CELLS
    # An input reads only inputs. A rule's residual reads only its own past, and nothing reads it.
    signals, sources = inputs.subjects[order], inputs.subjects[cells // CELLS]
    is_given = priors.is_input[inputs.subjects]
    is_given[plain:] = [priors.is_input[list(law.signals)].all() for law in inputs.laws]
    is_rule = np.isin(np.arange(len(inputs.layout.signals)), inputs.subjects[inputs.rules])
    barred = priors.is_input[signals, None] & ~is_given[cells // CELLS]
    barred |= (is_rule[signals, None] | is_rule[sources]) & (signals[:, None] != sources)
    floors = np.maximum(_rounding_variances(series[:, order]), priors.noises[signals] ** 2)
    gain_weights = priors.gain_weights[np.ix_(signals, sources)].astype(np.float32)
    gain_weights[:, plain * CELLS :] = gain_weights.max(axis=1, keepdims=True)
    return Plan(np.array(order), steady & ~barred, dynamic & ~barred, floors, gain_weights)


def _with_inertia(plan: Plan, series: Floats, training: Training, working: Bools) -> Plan:
    """Running means overfit a short log, so they are allowed only after a cross-validated gain."""
    design = design_of(series, training.elapsed, validation_rows(working))
    spans = np.tile([*[0] * LAGS, *SPANS], series.shape[1])
    prompt = plan.steady & (spans == 0)
    inert = plan.steady & (spans * _FEWEST_SPANS <= working.sum())
    penalties = np.full(len(prompt), penalty(design.rows / 4, len(spans)))
    plain, rich = (
        select(design, Request(plan.targets(), may, penalties)) for may in (prompt, inert)
    )
    for at in np.flatnonzero(plain.variances > _INERTIA_GAIN * rich.variances).tolist():
        own = plan.channels[at] * CELLS
        before, after = (design.cells[[own, *fits.terms(at)]] for fits in (plain, rich))
        if gain_over(before, after, design.positions, training) > _INERTIA_GAIN:
            prompt[at] = inert[at]
    return plan._replace(steady=prompt)


def _rounding_variances(series: Floats) -> Floats:
    ranked = np.sort(thinned(series, 20_000), axis=0)
    steps = np.diff(ranked, axis=0)
    resolution = np.min(steps, axis=0, where=steps > 0, initial=np.inf)
    span = np.sum(steps, axis=0, where=steps > 0)
    span = np.where(span > 0, span, np.abs(np.nan_to_num(ranked[0])) + 0.01)
    return np.maximum(
        np.where(resolution < np.inf, resolution**2 / 12, 0), (_FINEST_SCALE * span) ** 2
    )
