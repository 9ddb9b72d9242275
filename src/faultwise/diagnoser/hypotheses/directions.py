"""The fault signature matrix: which relations each fault moves, and how far."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, Records, thinned
from faultwise.diagnoser.evidence.sensors import SENSOR_TRAITS
from faultwise.diagnoser.healthy.plan import Problem
from faultwise.diagnoser.healthy.regressions import CELLS, Regressions, as_matrix
from faultwise.diagnoser.healthy.residuals import Healthy
from faultwise.diagnoser.hypotheses.faults import (
    AmbiguityGroup,
    Component,
    blamed_by,
    chains_of,
    slopes_of,
)
from faultwise.diagnoser.hypotheses.likelihood import (
    BLAMED,
    CONSTANT,
    GATED,
    HIDDEN,
    OWN,
    PLAIN,
    RESIDUAL,
    SLOPE,
    Hypotheses,
    packed,
)
from faultwise.indicators import Series

_SLOPE_ROWS = 1_000
_CURVED_SLOPE_ERROR = 0.8  # as it changes with the operating point
_UNEXPLAINED = 0.7  # of a signal's spread, left by its relation
_DRIVING = 5  # times as much information from all relations as from a signal's own
_LIKE_SPREADS = 4
_FEWEST_VALUES = 8  # a sensor with fewer is a setting, or so coarse that staying put is normal
_RESTING_SHARE = 0.01
_AMPLE_SHARE = 0.25  # of the healthy rows, for a mode
_LEAST_SCALE = 0.2
_LABEL_SPREAD = 2.0  # times the variance that a label showed, as its next occasion will differ


class Sensors(NamedTuple):
    """What the training rows say of the sensors, whichever fold is held out."""

    responses: Floats
    """2 x inputs x relations: each input's response to a lasting offset, and to its first row."""
    spreads: Floats
    sensor_traits: Records
    """Sets of relations x relations, with the fields that no fit is needed for."""
    kinds: Ints
    """Of the sensors, the components and the blamed faults."""
    groups: list[list[int]]
    """The relations of each component's sensors."""
    blamed: Sequence[AmbiguityGroup]

    @classmethod
    def of(cls, problem: Problem, components: Sequence[Component]) -> "Sensors":
        inputs, training, channels = problem.inputs, problem.training, problem.plan.channels
        healthy = problem.series[training.healthy][:, channels]
        spreads = np.nanstd(np.where(np.isnan(healthy).all(axis=0), 0.0, healthy), axis=0)
        sensor_traits = np.zeros((problem.groups.max() + 1, len(channels)), SENSOR_TRAITS)
        sensor_traits["scale"], sensor_traits["weight"] = 1.0, 1
        shares = np.bincount(problem.groups[training.healthy], None, len(sensor_traits)) / len(
            healthy
        )
        sensor_traits["trust"] = np.sqrt(np.clip(shares / _AMPLE_SHARE, 0.05, 1))[:, None]
        readings = training.values[:, inputs.subjects[channels]]
        rests = [_repetition(column)[1] for column in readings[training.healthy].T]
        for group, own in enumerate(sensor_traits):
            rows = readings[training.healthy & (problem.groups == group)]
            own[["may_stick", "rest", "repeats"]] = list(map(_repetition, rows.T))
            own["rest"] = np.where(np.isnan(rests), own["rest"], rests)
        sensor_traits["may_stick"][:, inputs.rules] = False
        sensor_traits["trust"][:, inputs.rules] = 1.0
        homes = np.argsort(channels)[inputs.sensors]
        groups = [homes[list(part.sensors)].tolist() for part in components]
        blamed = blamed_by(problem.priors.laws)
        kinds = [*_kinds(problem, readings), *[PLAIN] * len(groups), *[BLAMED] * len(blamed)]
        return cls(_responses(problem), spreads, sensor_traits, np.array(kinds), groups, blamed)


def _kinds(problem: Problem, readings: Floats) -> Ints:
    priors, signals = problem.priors, problem.inputs.subjects[problem.plan.channels]
    low, high = np.fmin.reduce(readings), np.fmax.reduce(readings)
    kinds = np.where(low == high, CONSTANT, PLAIN)
    is_binary = ~((low < readings) & (readings < high)).any(axis=0)
    has_arcs = np.count_nonzero(priors.arcs | priors.arcs.T, axis=0)[signals] > 0
    kinds[(is_binary & has_arcs) | priors.is_input[signals]] = GATED
    kinds[problem.inputs.rules] = RESIDUAL
    return kinds


def _repetition(readings: Floats) -> tuple[bool, float, float]:
    """Whether a sensor can be told to stick, where it rests, and how often it repeats elsewhere."""
    readings = readings[~np.isnan(readings)]
    repeated = readings[1:][np.diff(readings) == 0]
    values, counts = np.unique(np.append(repeated, np.nan), return_counts=True)
    rest = values[counts.argmax()] if counts.max() > 1 + _RESTING_SHARE * len(readings) else np.nan
    share = np.count_nonzero(repeated != rest) / max(len(readings), 1)
    return len(np.unique(readings)) >= _FEWEST_VALUES, rest, share


def _responses(problem: Problem) -> Floats:
    inputs, training, channels = problem.inputs, problem.training, problem.plan.channels
    slopes = np.stack([np.eye(len(inputs))[:, channels]] * 2)
    rows = thinned(np.flatnonzero(problem.working), _SLOPE_ROWS)
    windows = np.maximum(rows[:, None] - np.arange(inputs.depth)[::-1], 0)
    values, starts = training.values[windows.ravel()], np.arange(len(rows)) * inputs.depth
    newest, signals = slice(inputs.depth - 1, None, inputs.depth), inputs.subjects[channels]
    for position, law in enumerate(inputs.laws, inputs.plain_count):
        usual = law.expected.evaluate(Series.of(values, starts))[newest]
        for signal in law.expected.signals:
            original = values[:, signal].copy()
            step = 0.01 * np.nanstd(original) + 1e-12
            for kind, moved in enumerate((slice(None), newest)):
                values[moved, signal] += step
                response = (law.expected.evaluate(Series.of(values, starts))[newest] - usual) / step
                values[:, signal] = original
                if len(response := response[np.isfinite(response)]):
                    slopes[kind, position, signals == signal] = np.median(response)
    for position, rule in zip(inputs.rules, problem.priors.laws, strict=True):
        slopes[0, position] += [rule.slopes.get(inputs.layout.names[at], 0.0) for at in signals]
    return slopes


def fit_hypotheses(
    problem: Problem,
    healthy: Healthy,
    sensors: Sensors,
    slope_error: float,
    signs: Records,
    chosen: Bools,
) -> Hypotheses:
    """`signs` holds each training row's levels, in the relations' own scales."""
    training, groups = problem.training, problem.groups
    hypotheses = Hypotheses.blank(sensors.sensor_traits, sensors.kinds, training.label_count)
    tables, scales = [], healthy.steady.equations["scale"].reshape(hypotheses.sensor_traits.shape)
    # An inequality that always had room says nothing of the sensors' lasting errors at its edge.
    is_inequality = problem.priors.noises[problem.inputs.subjects[problem.plan.channels]] > 0
    least = np.where(is_inequality, 1.0, _LEAST_SCALE)
    for group, sensor_traits in enumerate(hypotheses.sensor_traits):
        own = signs[chosen & training.sound & (groups == group)]
        squares = np.minimum(own["weight"] * own["level"] ** 2, 25.0).sum(axis=0, dtype=float)
        sensor_traits["scale"] = np.maximum(np.sqrt((squares + 1) / (len(own) + 1)), least)
        # What would pass unnoticed at work is no finding in a quieter mode.
        at_work = hypotheses.sensor_traits["scale"][0] * scales[0] / scales[group]
        sensor_traits["scale"] = np.maximum(sensor_traits["scale"], at_work)
        tables.append(
            _unlabelled_slopes(problem, healthy, sensors, group, sensor_traits, slope_error)
        )
    labelled = np.zeros((training.label_count + 1, signs.shape[1]), SLOPE)
    for label in range(1, training.label_count):
        rows = np.flatnonzero(chosen & (training.labels == label))
        sensor_traits = hypotheses.sensor_traits[groups[rows]]
        levels = signs["level"][rows] / sensor_traits["scale"]
        _fit_label(labelled[label], levels, signs["weight"][rows] * sensor_traits["weight"])
    starts, slopes = packed(np.stack([np.vstack([labelled, table]) for table in tables]))
    is_driver = np.pad(
        hypotheses.sensor_traits["weight"][0] == 0, (0, len(sensors.kinds) - len(least))
    )
    firsts = np.bincount(training.labels[training.run_starts] + 1, None, training.label_count + 1)
    chains = chains_of(firsts[1:] / (len(training.run_starts) + 1), is_driver)
    return hypotheses._replace(chains=chains, starts=starts, slopes=slopes)


def label_moments(levels: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean of a label's levels, and their variance about it when scaled to each row's size."""
    total = weights.sum(axis=0) + 1.0
    mean = (weights * levels).sum(axis=0) / total
    weighted = weights * mean / (1 + (weights * (levels - mean) ** 2).sum(axis=0) / total)
    sizes = np.maximum((weighted * levels).sum(axis=1) / (weighted @ mean + 1e-300), 0.0)
    return mean, (weights * (levels - np.outer(sizes, mean)) ** 2).sum(axis=0) / total


def _fit_label(slopes: Records, levels: Floats, weights: Floats) -> None:
    mean, variance = label_moments(levels, weights)
    spread = variance - 1
    moved = (np.abs(mean) > 1) | (spread > 1)
    slopes["steady"], slopes["spread"] = moved * mean, moved * _LABEL_SPREAD * np.maximum(spread, 0)


def _unlabelled_slopes(
    problem: Problem,
    healthy: Healthy,
    sensors: Sensors,
    group: int,
    sensor_traits: Records,
    error: float,
) -> Records:
    """Faults x relations: the sensors; components, whose sensors move together; the blamed."""
    (lasting, first), count = sensors.responses, len(sensor_traits)
    steady, dynamic = (
        _by_lag(own, group * count, count, len(lasting))
        for own in (healthy.steady, healthy.dynamic)
    )
    steady = steady.sum(axis=2) / sensor_traits["scale"][:, None]
    effects = steady @ lasting
    for copy in np.flatnonzero(problem.copies[problem.plan.channels] >= 0):
        # A copy fails with its original, unless it has failed alone.
        effects[copy, np.arange(count) != copy] = dynamic[copy, :, 0] = 0.0
    information = effects**2
    is_unexplained = healthy.steady.equations["scale"].reshape(-1, count)[group] > (
        _UNEXPLAINED * sensors.spreads
    )
    # Weather and load may go anywhere, so they are judged only by the signals that they drive.
    sensor_traits["weight"] = ~(
        is_unexplained & (information.sum(0) > _DRIVING * information.diagonal())
    )
    priors, rules = problem.priors, problem.inputs.rules
    signals = problem.inputs.subjects[problem.plan.channels]
    sensor_traits["weight"][priors.is_measured[signals]] = 1.0
    sensor_traits["weight"][priors.is_input[signals]] = 0.0

    members = np.hstack([np.eye(count), np.zeros((count, len(sensors.groups)))])
    for at, own in enumerate(sensors.groups, count):
        spreads = sensors.spreads[own]
        # Like spreads suggest one unit, in which a common cause moves them all about as far.
        members[own, at] = 1.0 if spreads.max() < _LIKE_SPREADS * spreads.min() else spreads
    table = np.zeros(members.shape, SLOPE)
    table["role"], table["steady"] = OWN * (members > 0), effects @ members
    table["instant"] = dynamic[:, :, 0] @ first @ members
    is_curved = np.abs(steady[:, count:]) @ np.abs(lasting[count:]) @ members > 0
    is_curved[rules] = True
    table["error"] = np.where(is_curved, _CURVED_SLOPE_ERROR, error)
    table["spread"] = np.abs(dynamic).sum(axis=2) @ np.abs(first) @ members > 0
    table["instant"][rules] = 0.0

    names = [problem.inputs.layout.names[signal] for signal in signals]
    reads = np.array([[name in law.slopes for name in names] for law in priors.laws], bool)
    reads = reads.reshape(len(rules), count)
    table["role"][rules] += np.uint32(HIDDEN) * (
        (reads @ members > 0) & (table["steady"][rules] == 0)
    )
    # A switch has no slope to follow, so whatever lies downstream of it may do anything.
    is_switch = (sensors.kinds[:count] == GATED) & ~priors.is_input[signals]
    table["role"][:, :count][priors.upstream[np.ix_(signals, signals)].T & is_switch] = HIDDEN
    blamed = slopes_of(sensors.blamed, reads & ~priors.is_input[signals], effects)
    return np.vstack([table.T, blamed])


def _by_lag(regressions: Regressions, first: int, count: int, inputs: int) -> Floats:
    own = regressions._replace(equations=regressions.equations[first : first + count])
    matrix = as_matrix(own, inputs * CELLS) / own.equations["scale"][:, None]
    return matrix.reshape(count, inputs, CELLS)
