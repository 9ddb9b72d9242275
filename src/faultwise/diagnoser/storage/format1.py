"""A model of format 1, in today's terms. See docs/model-file.md."""

import numpy as np

from faultwise.arrays import Floats, Ints, Records
from faultwise.diagnoser.evidence.coverage import LOAD
from faultwise.diagnoser.evidence.sensors import SENSOR_TRAITS
from faultwise.diagnoser.healthy.context import Context, Cycle, Modes
from faultwise.diagnoser.healthy.inputs import Inputs
from faultwise.diagnoser.healthy.regressions import CHANNEL, Regressions, joined
from faultwise.diagnoser.healthy.residuals import LOCAL, RELATION, USUAL_VOLATILITY, Healthy
from faultwise.diagnoser.hypotheses.faults import chains_of
from faultwise.diagnoser.hypotheses.likelihood import (
    DRIFT,
    ERRATIC,
    MODES,
    OFFSET,
    OWN,
    SLOPE,
    STUCK,
    TOLERANCE,
    Hypotheses,
    packed,
)
from faultwise.diagnoser.labels.features import LONG_SHIFT
from faultwise.diagnoser.labels.pool import (
    DYNAMICS,
    FAMILIES,
    ISOLATION,
    LOGISTIC,
    OPERATING_POINT,
    Labels,
)
from faultwise.diagnoser.model import Model
from faultwise.diagnoser.settings import DEFAULTS, settings_for
from faultwise.diagnoser.storage.arrays import Members, require, within
from faultwise.indicators.expressions.derivation import Derivation


def floats(names: str) -> list[tuple[str, str]]:
    return [(name, "f8") for name in names.split()]


_TRAITS = np.dtype(floats("run_variance long_variance slow_scale low high"))
_FAULT = np.dtype(floats("toll reach least_share"))
_SLOPE = np.dtype([("relation", "u4"), ("error", "f4"), *floats("steady instant")])
_SUSPECT = np.dtype(
    [
        *(("input", "i8"), ("first", "i4"), ("last", "i4")),
        *floats("longest_hold rest favour leap least_jump level_toll unrest_toll"),
    ]
)
_UNTEMPERED = 1e6
_SHORTEST_HOLD = 8  # the bound of a sensor that never repeated a reading
_DISTRUST = 4.0  # for each unit of variance that a label added to a level
# What keeps such a model's false alarms where they were, under today's filter.
_ROOM, _LABELLED_ROOM, _MARGIN, _RARITY = (1.5, 1.8, 1.5, 1.0), 2.0, 0.1, 0.04


def read_model(members: Members, inputs: Inputs, labels: int, components: int) -> Model:
    count = inputs.plain_count
    traits = members.array("relations.traits", _TRAITS, count)
    healthy = _healthy(members, inputs, traits)
    planes = members.array("known.signatures", np.float64, 4, labels, LONG_SHIFT, count)
    suspects = members.array("lineup.suspects", _SUSPECT, 1 + len(inputs.sensors) + components)[1:]
    faults = suspect_faults(inputs, healthy.steady.equations["channel"], labels, components)
    return Model(
        settings_for(labels > 1, confidence=_UNTEMPERED),
        Derivation.none(inputs.layout).packed,
        healthy,
        np.zeros(0, LOAD),
        _hypotheses(members, suspects, faults, traits["slow_scale"], planes[2, :, 0], components),
        _labels(members, inputs, planes),
    )


def suspect_faults(inputs: Inputs, channels: Ints, labels: int, components: int) -> Ints:
    """The fault of each of format 1's suspects: the numeric signals, then the components."""
    require(np.array_equal(np.sort(channels), np.arange(len(channels))))
    homes = np.argsort(channels)[inputs.sensors]
    return labels + 1 + np.append(homes, len(channels) + np.arange(components))


def _healthy(members: Members, inputs: Inputs, stored: Records) -> Healthy:
    count = inputs.plain_count
    steady, dynamic, noise = (
        members.regressions(f"relations.{kind}", count, count, len(inputs))
        for kind in ("steady", "dynamic", "noise")
    )
    channels = members.array("relations.channels", CHANNEL, 1, len(inputs))
    require(np.abs(channels["autocorrelation"]) <= 1)
    traits, local = np.zeros((1, count), RELATION), np.ones((1, 1, count), LOCAL)
    traits[0], local["mean"] = stored[list(RELATION.names or ())], 0.0
    context = Context(Cycle.none(count), Modes.one(count))
    return Healthy(inputs.recipe, context, channels, steady, dynamic, noise, traits, local)


def _hypotheses(
    members: Members, suspects: Records, faults: Ints, scales: Floats, shifts: Floats, parts: int
) -> Hypotheses:
    labels, count = shifts.shape
    table = np.zeros((labels + 1 + count + parts, count), SLOPE)
    stored = members.array("lineup.slopes", _SLOPE, -1)
    require(within(stored["relation"], count))
    fields = ["error", "steady", "instant"]
    for fault, suspect in zip(faults, suspects, strict=True):
        own = stored[suspect["first"] : suspect["last"]]
        table[fields][fault, own["relation"]] = own[fields]
        table["spread"][fault, own["relation"]] = 1.0
    squares = members.array("known.spreads", np.float64, labels, 2, count)[1:, 0]
    table["steady"][1:labels] = 2 * np.sinh(shifts[1:]) / scales * (squares > 1)
    table["spread"][1:labels] = _DISTRUST * np.maximum(squares - 1, 0)
    table["error"][1:labels] = DEFAULTS["slope_error"]

    sensors, homes = suspects[: len(suspects) - parts], faults[: len(faults) - parts] - labels - 1
    table["role"][labels + 1 + homes, homes] = OWN
    sensor_traits = np.zeros((1, count), SENSOR_TRAITS)
    sensor_traits["scale"] = scales
    sensor_traits["weight"][0, homes] = table["steady"][labels + 1 + homes, homes] != 0
    sensor_traits["may_stick"][0, homes] = np.isfinite(sensors["longest_hold"])
    sensor_traits["trust"], sensor_traits["rest"][0, homes] = 1.0, sensors["rest"]
    sensor_traits["repeats"][0, homes] = sensors["longest_hold"] > _SHORTEST_HOLD

    sensitivities = np.zeros((labels, len(table), len(MODES)))
    sensitivities[:, faults, DRIFT] = (2 * suspects["level_toll"]) ** -0.5
    own = sensitivities[0, labels + 1 :]
    own[homes, OFFSET] = 1 / np.maximum(sensors["least_jump"], 1e-300)
    own[homes, ERRATIC] = 1 / np.maximum(2 * (sensors["unrest_toll"] - USUAL_VOLATILITY) ** 2, 1)
    own[homes, STUCK] = np.nan_to_num(1 / np.maximum(sensors["longest_hold"], 1))
    sensitivities /= np.multiply(_ROOM, _LABELLED_ROOM if labels > 1 else 1.0)
    is_driver = np.pad(sensor_traits["weight"][0] == 0, (0, parts))
    chains, kinds = chains_of(np.zeros(labels), is_driver), np.zeros(len(table), np.int64)
    chains["share"] *= _RARITY
    chains["initial"] *= _RARITY
    return Hypotheses(
        chains, *packed(table[None]), sensor_traits, kinds, sensitivities, np.zeros(0, TOLERANCE)
    )


def _labels(members: Members, inputs: Inputs, planes: Floats) -> Labels:
    (slopes, offsets, centres, _), relations = planes, inputs.plain_count
    count = len(centres)
    confusion = members.array("known.confusion", np.float64, count + 1, count + 1)
    require((confusion >= 0) & (confusion <= 1))
    labels = Labels.blank(relations, count)._replace(confusion=confusion)
    if count == 1:
        return labels
    bases = members.regressions("known.bases", 2 * relations, relations, len(inputs)).equations
    labels.standards[:] = bases["intercept"][relations:], bases["scale"][relations:]
    labels.usual[:LONG_SHIFT], labels.signatures[:] = centres[0], centres - centres[0]
    labels.logistic[:-1] = slopes.reshape(count, -1).T
    labels.logistic[-1] = np.sum(offsets + slopes * centres[0], axis=(1, 2))
    dynamics, setting, signature = members.array("known.view_weights", np.float64, 3)
    labels.weights[:, [DYNAMICS, LOGISTIC]] = dynamics, signature
    labels.weights[ISOLATION, OPERATING_POINT] = setting
    labels.margins[:] = members.array("known.faults", _FAULT, count)["toll"] + _MARGIN

    changes = members.regressions("known.changes", -1, len(bases), len(inputs))
    starts = members.array("known.starts", np.int64, count * FAMILIES + 1)
    require(within(starts, len(changes.equations) + 1))
    blocks = [
        _standardised(changes, slice(*starts[label * FAMILIES + family :][:2]), bases, relations)
        for family in range(FAMILIES)
        for label in range(count)
    ]
    edges = np.cumsum([0, *(len(block.equations) for block in blocks)])
    return labels._replace(changes=joined(blocks), starts=edges)


def _standardised(changes: Regressions, part: slice, bases: Records, relations: int) -> Regressions:
    """Changes were in each signal's unit, and are now in the scale of what they change."""
    equations = changes.equations[part].copy()
    if not len(equations):
        return joined([])
    first, scales = equations["first"][0], bases["scale"][equations["channel"]]
    terms = changes.terms[first : equations["last"][-1]].copy()
    terms["slope"] /= np.repeat(scales, equations["last"] - equations["first"])
    equations["intercept"] /= scales
    equations["scale"] /= scales
    equations["first"] -= first
    equations["last"] -= first
    equations["channel"] %= relations
    return Regressions(equations, terms)
