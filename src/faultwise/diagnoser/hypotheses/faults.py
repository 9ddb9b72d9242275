"""The faults besides labels and sensors, and how often each fault comes and goes.

Durations are in sampling periods of the training log.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Records
from faultwise.diagnoser.hypotheses.likelihood import BROKEN, FREE, LOWERED, RAISED, SLOPE
from faultwise.diagnoser.knowledge.background import Part
from faultwise.diagnoser.knowledge.laws import Law
from faultwise.filtering.fault_sets import CHAIN, RECOVERY

_MOST_MOVING_TOGETHER = 12

_BEYOND_RULES = 2.0  # since a fault may move several signals, whose effects on a rule cancel
_ANY_SIZE = 1e9

_DURATION, _RECOVERY_DURATION = 5_000.0, 40.0
_LABEL_SHARE, _OTHER_SHARE = 0.05, 0.02  # of all time, for all labels and for all sensors
_DRIVER_SHARE = 0.1  # settles a tie between a signal and one that merely explains it
_RECOVERY_CHANCE = 0.5


class Component(NamedTuple):
    name: str
    sensors: tuple[int, ...]
    quorum: int
    """How many of them must deviate to point at the component and not at themselves."""


def components_of(
    parts: Sequence[Part], sensors: Sequence[str], inputs: Collection[str]
) -> tuple[Component, ...]:
    """Smallest first. One with both sensors and parts comes twice: alone, and with its parts."""
    places = {name: at for at, name in enumerate(sensors) if name not in inputs}
    found = dict[tuple[int, ...], Component]()
    for name, members, own in parts:
        for columns in (own, members):
            positions = tuple(sorted(places[column] for column in columns if column in places))
            if 2 <= len(positions) <= min(_MOST_MOVING_TOGETHER, len(sensors) - 1):
                # Two faults in a large whole, or one that the user never named, may be chance.
                quorum = max(2 if own else min(3, len(positions)), (len(positions) + 1) // 2)
                found.setdefault(positions, Component(name, positions, quorum))
    return tuple(sorted(found.values(), key=lambda component: len(component.sensors)))


def components_for(components: Sequence[Component], deviating: Collection[int]) -> list[Component]:
    """The components to name for these sensors: each the smallest that holds most of the rest."""
    left, named = set(deviating), list[Component]()
    while True:
        counts = [len(left.intersection(component.sensors)) for component in components]
        met = [at for at, component in enumerate(components) if counts[at] >= component.quorum]
        if not met:
            return named
        named.append(components[max(met, key=counts.__getitem__)])
        left -= set(named[-1].sensors)


class AmbiguityGroup(NamedTuple):
    """Faults with one signature, which cannot be told apart."""

    members: tuple[str, ...]
    signature: tuple[int, ...]
    """For each rule, how they break it, or 0."""

    @property
    def name(self) -> str:
        return " or ".join(self.members)


def blamed_by(laws: Sequence[Law]) -> tuple[AmbiguityGroup, ...]:
    """A rule that is broken in a way for which it names no fault gives its own name."""
    signatures: dict[str, list[int]] = defaultdict(lambda: [0] * len(laws))
    for at, law in enumerate(laws):
        high = (law.high or (law.name,)) * law.may_rise
        low = (law.low or (law.name,)) * law.may_fall
        for fault in dict.fromkeys((*high, *low)):
            signatures[fault][at] = (
                LOWERED if fault not in high else BROKEN if fault in low else RAISED
            )
    groups = defaultdict(list)
    for fault, signature in signatures.items():
        groups[tuple(signature)].append(fault)
    return tuple(AmbiguityGroup(tuple(members), signature) for signature, members in groups.items())


def slopes_of(blamed: Sequence[AmbiguityGroup], reads: Bools, effects: Floats) -> Records:
    """Faults x relations, from rules x movable sensors, and each sensor's effect on each relation.

    Nobody has said which of a rule's signals a fault moves. So each relation gets the most that any
    of them would move it, if that signal alone broke the rule by one unit.
    """
    slopes, first = np.zeros((len(blamed), len(effects)), SLOPE), len(effects) - len(reads)
    sizes = reads / np.maximum(np.abs(effects[first:]), 1 / _ANY_SIZE)
    for own, fault in zip(slopes, blamed, strict=True):
        moves = np.abs(effects) * sizes[np.flatnonzero(fault.signature)].max(axis=0)
        own["spread"] = np.minimum(_BEYOND_RULES * moves.max(axis=1), _ANY_SIZE)
        own["role"] = FREE * (own["spread"] > 0)
        own["role"][first:], own["spread"][first:] = fault.signature, 0.0
    return slopes


def chains_of(initial: Floats, is_driver: Bools) -> Records:
    """For labels with these shares of the runs' first rows, `unknown`, sensors and components."""
    labels = len(initial)
    chains = np.zeros(labels + 1 + len(is_driver), CHAIN)
    chains["share"][1:labels] = _LABEL_SHARE / max(labels - 1, 1)
    chains["share"][labels] = _OTHER_SHARE / 4
    chains["share"][labels + 1 :] = (
        np.where(is_driver, _DRIVER_SHARE, 1) * _OTHER_SHARE / len(is_driver)
    )
    chains["initial"], chains["duration"] = chains["share"], _DURATION
    chains["initial"][1:labels] = np.clip(initial[1:], chains["share"][1:labels], 0.4)
    chains["recovery"][1:labels] = _RECOVERY_CHANCE
    chains["duration"][RECOVERY] = _RECOVERY_DURATION
    return chains
