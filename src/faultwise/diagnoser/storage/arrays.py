"""A model's arrays. Compiled code checks no bounds, so each size and position is checked here."""

import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultwise.arrays import Records
from faultwise.diagnoser.evidence.coverage import LOAD
from faultwise.diagnoser.evidence.sensors import SENSOR_TRAITS
from faultwise.diagnoser.healthy.context import Context, Cycle, Modes
from faultwise.diagnoser.healthy.inputs import Inputs
from faultwise.diagnoser.healthy.regressions import CELLS, CHANNEL, EQUATION, TERM, Regressions
from faultwise.diagnoser.healthy.residuals import LOCAL, RELATION, Healthy
from faultwise.diagnoser.hypotheses.likelihood import (
    BROKEN,
    GATED,
    MODES,
    SLOPE,
    TOLERANCE,
    Hypotheses,
)
from faultwise.diagnoser.labels.features import KINDS, LONG_SHIFT, READING
from faultwise.diagnoser.labels.pool import FAMILIES, MEMBERS, NODE, Forest, Labels
from faultwise.diagnoser.model import Model
from faultwise.filtering.fault_sets import CHAIN
from faultwise.indicators.expressions.derivation import Stages

_EXTREME = 1e150  # whose square overflows
_UNBOUNDED = ("rest", "longest_hold")  # a sensor may have neither
_POSITIVE = ("scale", "slow_scale", "variance", "period", "duration", "level_toll", "unrest_toll")


def require(condition: Any) -> None:
    if not np.all(condition):
        raise ValueError("the arrays do not fit together")


def within(positions: NDArray[Any], limit: float) -> bool:
    return bool(np.all((positions >= 0) & (positions < limit)))


class Members:
    """The arrays of an archive, by name."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive

    def array(self, name: str, kind: Any, *shape: int) -> NDArray[Any]:
        """One length may be -1."""
        stored = np.frombuffer(self.archive.read(name), np.dtype(kind).newbyteorder("<"))
        for field in stored.dtype.names or [None]:
            numbers = stored[field] if field else stored
            # One NaN would spread through the belief, and no alarm would ever be raised.
            require(field in _UNBOUNDED or np.abs(numbers, dtype=float) < _EXTREME)
            require(field not in _POSITIVE or numbers > 0)
        return stored.astype(kind).reshape(shape)

    def regressions(self, name: str, count: int, targets: int, inputs: int) -> Regressions:
        equations = self.array(f"{name}.equations", EQUATION, count)
        terms = self.array(f"{name}.terms", TERM, -1)
        edges = np.append(0, equations["last"])
        require(np.array_equal(equations["first"], edges[:-1]) and edges[-1] == len(terms))
        require(np.diff(edges) >= 0)
        require(within(equations["channel"], targets) and within(terms["cell"], inputs * CELLS))
        return Regressions(equations, terms)


def read_model(
    members: Members, settings: Records, stages: Stages, inputs: Inputs, labels: int, others: int
) -> Model:
    """`others` counts the components and the blamed faults."""
    healthy, loads = _healthy(members, inputs), members.array("loads", LOAD, -1)
    require(within(loads["signal"], len(inputs.layout.signals)))
    groups, relations = healthy.traits.shape
    hypotheses = _hypotheses(members, groups, relations, labels, labels + 1 + relations + others)
    return Model(settings, stages, healthy, loads, hypotheses, _labels(members, inputs, labels))


def _healthy(members: Members, inputs: Inputs) -> Healthy:
    count, context = inputs.plain_count, _context(members, inputs.plain_count)
    channels = members.array("healthy.channels", CHANNEL, -1, len(inputs))
    require(
        within(context.modes.groups, len(channels)) and np.abs(channels["autocorrelation"]) <= 1
    )
    steady, dynamic, noise = (
        members.regressions(f"healthy.{kind}", len(channels) * count, count, len(inputs))
        for kind in ("steady", "dynamic", "noise")
    )
    traits = members.array("healthy.traits", RELATION, len(channels), count)
    cells = len(context.modes.groups), len(context.cycle.profile), count
    local = members.array("healthy.local", LOCAL, *cells)
    return Healthy(inputs.recipe, context, channels, steady, dynamic, noise, traits, local)


def _context(members: Members, count: int) -> Context:
    marker = members.array("healthy.context.cycle.marker", np.int64, -1)
    is_continuous = members.array("healthy.context.cycle.is_continuous", np.int64, 1)
    values = members.array("healthy.context.cycle.values", np.float64, -1)
    starts = members.array("healthy.context.cycle.starts", np.int64, len(values) + 1)
    profile = members.array("healthy.context.cycle.profile", np.float64, -1, count)
    require(within(marker, count) and len(values) and starts[0] == 0 < starts[-1] == len(profile))
    require(np.diff(starts) > 0)
    groups = members.array("healthy.context.modes.groups", np.int64, -1)
    centres, sharpness, offsets = (
        members.array(f"healthy.context.modes.{name}", np.float64, max(len(groups), 1), count)
        for name in ("centres", "sharpness", "offsets")
    )
    require(len(groups))
    return Context(
        Cycle(marker, is_continuous, values, starts, profile),
        Modes(centres, sharpness, offsets, groups),
    )


def _hypotheses(
    members: Members, groups: int, relations: int, labels: int, faults: int
) -> Hypotheses:
    chains = members.array("hypotheses.chains", CHAIN, faults)
    starts = members.array("hypotheses.starts", np.int64, groups, faults + 1)
    slopes = members.array("hypotheses.slopes", SLOPE, -1)
    require([within(chains[chance], 1) for chance in ("initial", "share", "recovery")])
    require(within(starts, len(slopes) + 1) and within(slopes["relation"], relations))
    kinds = members.array("hypotheses.kinds", np.int64, faults)
    tolerances = members.array("hypotheses.tolerances", TOLERANCE, -1)
    require(within(slopes["role"], BROKEN + 1) and GATED not in kinds[labels + 1 + relations :])
    require(within(tolerances["relation"], relations) and within(tolerances["fault"], faults))
    return Hypotheses(
        chains,
        starts,
        slopes,
        members.array("hypotheses.sensor_traits", SENSOR_TRAITS, groups, relations),
        kinds,
        members.array("hypotheses.sensitivities", np.float64, labels, faults, len(MODES)),
        tolerances,
    )


def _labels(members: Members, inputs: Inputs, count: int) -> Labels:
    relations, features = inputs.plain_count, KINDS * inputs.plain_count
    labels = Labels(
        members.array("labels.standards", np.float64, 2, relations),
        members.array("labels.usual", np.float64, KINDS, relations),
        members.regressions("labels.changes", -1, relations, len(inputs)),
        members.array("labels.starts", np.int64, FAMILIES * count + 1),
        members.array("labels.logistic", np.float32, LONG_SHIFT * relations + 1, count),
        members.array("labels.discriminant", np.float32, (KINDS - READING) * relations + 1, count),
        _forest(members, features, count),
        members.array("labels.weights", np.float64, 2, len(MEMBERS)),
        members.array("labels.margins", np.float64, count),
        members.array("labels.signatures", np.float64, count, LONG_SHIFT, relations),
        members.array("labels.confusion", np.float64, count + 1, count + 1),
    )
    require(within(labels.starts, len(labels.changes.equations) + 1))
    require((labels.confusion >= 0) & (labels.confusion <= 1))
    return labels


def _forest(members: Members, features: int, count: int) -> Forest:
    roots = members.array("labels.forest.roots", np.int64, 2, -1)
    nodes = members.array("labels.forest.nodes", NODE, -1)
    votes = members.array("labels.forest.votes", np.float32, -1, count)
    is_leaf, places = nodes["feature"] < 0, np.arange(len(nodes))
    require(within(roots, len(nodes)) and within(nodes["below"][is_leaf], len(votes)))
    for side in ("below", "above"):  # children come after their parent, so that every path ends
        require(is_leaf | ((nodes[side] > places) & (nodes[side] < len(nodes))))
    require(nodes["feature"] < features)
    return Forest(roots, nodes, votes)
