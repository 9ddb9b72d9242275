"""The log-likelihood of a set of faults: what it leaves unexplained, and what its faults cost.

Fault 0 is recovery. Then come the labels, `unknown`, a sensor for each relation, components, and
the faults that rules blame.
"""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints, Record, Records
from faultwise.compiled import strict
from faultwise.filtering.fault_sets import CHAIN, MOST_FAULTS, NONE, RECOVERY, Faults

MODES = ("drift", "offset", "erratic", "stuck")
DRIFT, OFFSET, ERRATIC, STUCK = range(len(MODES))
_LARGEST_LABEL = 5.0  # times its usual size
_SATURATION, _SLOW_SATURATION = 16.0, 4.0  # the most that one squared level adds to their mean
_SWEEPS = 12
_TARGET, FITTED = MOST_FAULTS, MOST_FAULTS + 1  # the last columns of the normal equations

# What a relation is to a fault.
READ = 0  # it reads the sensor
OWN = 1  # it explains the sensor
FREE = 2  # it may move with the fault's rules
HIDDEN = 3  # it may do anything
RAISED, LOWERED, BROKEN = 4, 5, 6  # it is a rule that the fault breaks up, down or either way
# What each of those explains of the relation's sensor: 1 its volatility, 2 its jump, 3 its hold.
_COVERS = (1, 3, 2, 3, 1, 1, 1)
# Kinds of fault.
PLAIN = 0
CONSTANT = 1  # a signal that never moved in training
GATED = 2  # weighed only when a statistic of its own is high
BLAMED = 3  # by rules
RESIDUAL = 4  # stands for a rule's statistic, and is never named
# A fault that is not reported while each of its listed deviations stays within limits.
TOLERANCE = np.dtype(
    [("fault", "i8"), ("relation", "i8"), ("mode", "i8"), ("low", "f8"), ("high", "f8")]
)

# What one unit of a fault adds to a relation's level for good, and to its innovation at once.
SLOPE = np.dtype(
    [
        ("relation", "u4"),
        ("role", "u4"),
        ("steady", "f8"),
        ("instant", "f8"),
        ("error", "f4"),  # the share by which `steady` may be wrong
        # The variance that a label adds to the level, whatever its size. For a sensor, 1 if the
        # dynamic relation reads it at any lag. For a blamed fault, the standard deviation that each
        # unit of its worst breach adds.
        ("spread", "f4"),
    ]
)

GATE = 0.5
"""The share of its bound from which a statistic counts as high."""
_PLAIN_BREACH, _MOST_CREDIT = 2.5, 1.5  # standard errors; times that


class Hypotheses(NamedTuple):
    chains: Records
    starts: Ints
    """Sets of relations x (faults + 1): where each fault's slopes start."""
    slopes: Records
    sensor_traits: Records
    """Sets of relations x relations."""
    kinds: Ints
    sensitivities: Floats
    """Labels x faults x modes: one over each statistic's bound while that label holds."""
    tolerances: Records

    @classmethod
    def blank(cls, sensor_traits: Records, kinds: Ints, labels: int) -> "Hypotheses":
        """With no directions, which is enough to follow the levels that they are fitted on."""
        faults = labels + 1 + len(kinds)
        return cls(
            np.zeros(faults, CHAIN),
            np.zeros((len(sensor_traits), faults + 1), np.int64),
            np.zeros(0, SLOPE),
            sensor_traits.copy(),
            np.pad(kinds, (labels + 1, 0)),
            np.zeros((labels, faults, len(MODES))),
            np.zeros(0, TOLERANCE),
        )


def packed(tables: Records) -> tuple[Ints, Records]:
    """The starts and the slopes in use, of sets x faults x relations."""
    tables["relation"] = np.arange(tables.shape[2])
    used = (tables["steady"] != 0) | (tables["spread"] > 0) | (tables["role"] > 0)
    ends = np.cumsum(used.sum(axis=2)).reshape(tables.shape[:2])
    return np.column_stack([np.append(0, ends[:-1, -1]), ends]), tables[used]


class Workspace(NamedTuple):
    left: Floats
    """The levels, less what the set explains."""
    weights: Floats
    covered: Ints
    columns: Floats
    moments: Floats
    statistics: Floats
    """Faults x modes. Those of `unknown` are of all relations together."""

    @classmethod
    def of(cls, relations: int, faults: int) -> "Workspace":
        return cls(
            np.zeros(relations),
            np.zeros(relations),
            np.zeros(relations, np.int64),
            np.zeros((MOST_FAULTS, relations)),
            np.zeros((MOST_FAULTS, MOST_FAULTS + 2)),
            np.zeros((faults, len(MODES))),
        )


class Observation(NamedTuple):
    """What the likelihoods of one row are made from."""

    slopes: Records
    starts: Ints
    sensitivities: Floats
    kinds: Ints
    signs: Records
    evidence: Floats
    """Of each label, by the pool."""
    costs: Floats
    """What each fault costs on this row, beyond the usual."""
    is_in_range: bool
    """Whether training has been where the row lies. If not, it bears on labels alone."""


class Misfit(NamedTuple):
    strength: float
    """The largest statistic that is left, over its bound."""
    strongest: int
    """The sensor or component with that statistic, and the two that would explain most."""
    best: int
    rival: int


@strict.subkernel
def misfit_of(observed: Observation, faults: Faults, work: Workspace) -> Misfit:
    """Also leaves every statistic in the work space."""
    slopes, starts, sensitivities, kinds, signs, evidence, costs, _ = observed
    left, weights, covered, _, _, statistics = work
    unknown = len(evidence)
    _explain_away(observed, faults, work)
    first, second = (faults[0] if faults[0] < unknown else 0), faults[1]
    second = second if second < unknown else first

    _note_joint(signs, work, statistics[unknown])

    # Nobody knows how the levels follow a set point that has never been moved.
    has_moved_constant, has_jumped = False, False
    for fault in faults:
        has_moved_constant |= fault != NONE and kinds[fault] == CONSTANT
    for which in range(len(left)):
        has_jumped |= covered[which] == 3 and (
            signs[which].jump != 0.0 or signs[which].volatility > 1.0
        )
    strongest, best, rival = NONE, NONE, NONE
    strength, most, best_size, rival_size = 0.0, 0.0, 0.0, 0.0
    for fault in range(unknown, len(statistics)):
        which = fault - unknown - 1
        if which >= 0:
            score, information = project(slopes, starts[fault], starts[fault + 1], left, weights)
            size = statistics[fault, DRIFT] = score / np.sqrt(information)
            if abs(size) > rival_size and costs[fault] < np.inf:
                rival, rival_size = fault, abs(size)
            if rival_size > best_size:
                best, best_size, rival, rival_size = rival, rival_size, best, best_size
            if which < len(left):
                sign = signs[which]
                jump = abs(sign.jump) * (covered[which] < 2)
                if jump and has_jumped:  # it may only echo that jump
                    jump = min(jump, max(2.0 * np.sign(sign.jump) * score / information, 0.0))
                statistics[fault, OFFSET] = jump
                statistics[fault, ERRATIC] = sign.volatility * (covered[which] < 1)
                statistics[fault, STUCK] = sign.hold * (covered[which] < 3)
        own = 0.0
        for mode in range(
            ERRATIC * has_moved_constant, len(MODES) * (which >= 0 or not has_moved_constant)
        ):
            sensitivity = min(sensitivities[first, fault, mode], sensitivities[second, fault, mode])
            own = max(own, abs(statistics[fault, mode]) * sensitivity)
        strength = max(strength, own)
        if which >= 0 and own > most and costs[fault] < np.inf:
            strongest, most = fault, own
    return Misfit(strength, strongest, best, rival)


@strict.inlined
def _note_joint(signs: Records, work: Workspace, out: Floats) -> None:
    """Means over the relations, each without its largest term, which is a sensor's own finding."""
    left, weights, covered = work.left, work.weights, work.covered
    squares = products = volatilities = most_square = most_product = most_volatility = 0.0
    for which in range(len(left)):
        square = weights[which] * left[which] ** 2
        square /= 1.0 + square / _SATURATION
        # w * z * z_slow is about w * mu^2 under a small shift mu, and falls to 0 when z does.
        product = weights[which] * left[which] * signs[which].slow_level * (not covered[which])
        product /= 1.0 + abs(product) / _SLOW_SATURATION
        volatility = signs[which].volatility * (not covered[which])
        squares, most_square = squares + square, max(most_square, square)
        products, most_product = products + product, max(most_product, product)
        volatilities, most_volatility = volatilities + volatility, max(most_volatility, volatility)
    out[DRIFT] = (squares - most_square) / len(left)
    out[OFFSET] = max(products - most_product, 0.0) / len(left)
    out[ERRATIC] = (volatilities - most_volatility) / len(left)


@strict.inlined
def project(
    slopes: Records, first: int, last: int, left: Floats, weights: Floats
) -> tuple[float, float]:
    """(sum of w*d*z, sum of w*d^2), for levels z with weights w and a fault's direction d.

    Their ratio is its least-squares size, and the first over the root of the second is the
    generalised likelihood ratio (GLR) or score test.
    """
    score, information = 0.0, 1e-300
    for position in range(first, last):
        slope = slopes[np.uint32(position)]
        weighted = slope.steady * weights[slope.relation]
        score = score + weighted * left[slope.relation]
        information = information + weighted * slope.steady
    return score, information


@strict.inlined
def _explain_away(observed: Observation, faults: Faults, work: Workspace) -> None:
    """Take out the faults' directions, at the sizes that fit best together."""
    slopes, starts, _, _, signs, evidence, _, _ = observed
    left, weights, covered, columns, moments, _ = work
    for which in range(len(left)):
        left[which], weights[which], covered[which] = signs[which].level, signs[which].weight, 0
    count = (faults[0] != NONE) + (faults[1] != NONE) + (faults[2] != NONE)
    for at in range(count):
        for which in range(len(left)):
            columns[at, which] = 0.0
        breach = 0.0
        for position in range(starts[faults[at]], starts[faults[at] + 1]):
            slope = slopes[np.uint32(position)]
            columns[at, slope.relation] = slope.steady
            if faults[at] < len(evidence):
                weights[slope.relation] /= 1.0 + weights[slope.relation] * slope.spread
            else:
                covered[slope.relation] = max(covered[slope.relation], _COVERS[slope.role])
                if slope.role >= RAISED and along(slope, signs) > 0.0:
                    breach = max(breach, abs(signs[slope.relation].level))
                if slope.role == HIDDEN or (slope.role >= RAISED and along(slope, signs) > 0.0):
                    weights[slope.relation] = 0.0
        for position in range(starts[faults[at]], starts[faults[at] + 1] * (breach > 0.0)):
            slope = slopes[np.uint32(position)]
            weights[slope.relation] /= 1.0 + weights[slope.relation] * (slope.spread * breach) ** 2
    for at in range(count):
        first, last = starts[faults[at]], starts[faults[at] + 1]
        moments[at, _TARGET], moments[at, at] = project(slopes, first, last, left, weights)
        moments[at, FITTED] = 0.0
        for other in range(at):
            cross, _ = project(slopes, first, last, columns[other], weights)
            moments[at, other] = moments[other, at] = cross
    # Gauss-Seidel on the normal equations, since a label's size has limits.
    for _ in range(_SWEEPS if count > 1 else 1):
        for at in range(count):
            rest = moments[at, _TARGET]
            for other in range(count):
                rest -= (other != at) * moments[at, other] * moments[other, FITTED]
            moments[at, FITTED] = rest / moments[at, at]
            if faults[at] < len(evidence):
                moments[at, FITTED] = min(max(moments[at, FITTED], 0.0), _LARGEST_LABEL)
    for at in range(count):
        for position in range(starts[faults[at]], starts[faults[at] + 1]):
            slope = slopes[np.uint32(position)]
            part = slope.steady * moments[at, FITTED]
            left[slope.relation] -= part
            weights[slope.relation] /= 1.0 + weights[slope.relation] * (slope.error * part) ** 2


@strict.inlined
def along(slope: Record, signs: Records) -> float:
    """The t-statistic of a rule's level, in the direction in which a fault breaks it."""
    sign = signs[slope.relation]
    size = sign.level * np.sqrt(sign.weight)
    return abs(size) if slope.role == BROKEN else size if slope.role == RAISED else -size


@strict.subkernel
def best_label(observed: Observation, work: Workspace) -> int:
    """The label whose direction would explain most of what `misfit_of` left."""
    best, most, starts = NONE, 0.0, observed.starts
    for label in range(1, len(observed.evidence)):
        score, information = project(
            observed.slopes, starts[label], starts[label + 1], work.left, work.weights
        )
        if score > most * np.sqrt(information):
            best, most = label, score / np.sqrt(information)
    return best


@strict.inlined
def misfit_cost(settings: Record, strength: float) -> float:
    """w/8 * log(1 + (s/knee)^8): about 0 below the knee, and w * log(s/knee) above it."""
    return (
        settings.misfit_weight / 8 * np.log(1.0 + min(strength / settings.misfit_knee, 1e30) ** 8)
    )


@strict.inlined
def log_likelihood_bound(
    evidence: Floats, settings: Record, fault_cost: float, faults: Faults
) -> float:
    """A set's log-likelihood if it explains everything. Each fault costs a statistic at its bound.

    A label brings the pool's evidence instead, unless a failed sensor may have misled the pool.
    """
    first, second, third = faults
    unknown, count = len(evidence), (first != NONE) + (second != NONE) + (third != NONE)
    if first == RECOVERY:
        # A plant on its way back may look a little like any fault.
        likeness = 0.0
        for label in range(1, unknown):
            likeness = max(likeness, min(evidence[label], 0.5 * settings.label_ceiling))
        return likeness - settings.recovery_cost - fault_cost * (count - 1)
    if first < unknown and count == 1:
        return float(evidence[first])
    if second < unknown and count == 2:
        return max(evidence[first], evidence[second], -fault_cost) - fault_cost
    return -fault_cost * (count - (first < unknown) * (1.0 - settings.label_beside))


@strict.subkernel
def check_signs(observed: Observation, settings: Record, supports: Floats) -> None:
    """Fill the row's costs, and each such fault's strongest sign over its bound.

    A sensor that is not being read counts as gated, so that others' levels alone cannot blame it.
    """
    first, least = len(observed.evidence) + 1, np.inf
    for fault in range(first, len(observed.kinds)):
        kind, support, holding = observed.kinds[fault], 0.0, 0.0
        observed.costs[fault] = 0.0
        is_unread = fault - first < len(observed.signs) and observed.signs[fault - first].is_unread
        if kind == GATED or (is_unread and kind != RESIDUAL):
            sign, own = observed.signs[fault - first], observed.sensitivities[0, fault]
            level = abs(sign.level) * np.sqrt(sign.weight) * own[DRIFT]
            support = max(level, abs(sign.jump) * own[OFFSET])
            support = max(support, sign.volatility * own[ERRATIC], sign.hold * own[STUCK])
        elif kind == BLAMED:
            support, holding = _breaches(observed, fault, first)
        elif kind != RESIDUAL:
            continue
        supports[fault] = support
        observed.costs[fault] = settings.silent_rule * holding if support > GATE else np.inf
        if kind == BLAMED:
            least = min(least, observed.costs[fault])
    # Rules that hold only tell blamed faults apart. The best of those is preferred to a sensor.
    for fault in range(first, len(observed.kinds) * (least < np.inf)):
        if observed.kinds[fault] == BLAMED:
            observed.costs[fault] -= least + settings.blame_discount * misfit_cost(settings, 1.0)


@strict.inlined
def _breaches(observed: Observation, fault: int, first: int) -> tuple[float, float]:
    """Its worst rule's breach over the bound, and how many of its other rules hold."""
    support, holding, spared = 0.0, 0.0, 0.0
    for position in range(observed.starts[fault], observed.starts[fault + 1]):
        slope = observed.slopes[position]
        if slope.role >= RAISED:
            breach = along(slope, observed.signs)
            own = 1.0 - min(max(breach / _PLAIN_BREACH, 0.0), _MOST_CREDIT)
            own *= min(2.0 * observed.signs[slope.relation].weight, 1.0)
            strength = breach * observed.sensitivities[0, first + slope.relation, DRIFT]
            if strength > support:
                support, spared = strength, own
            holding += own
    return min(support, 1e30), holding - spared
