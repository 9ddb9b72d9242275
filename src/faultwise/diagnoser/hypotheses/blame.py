"""The faults that rules blame."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Records
from faultwise.diagnoser.hypotheses.likelihood import BROKEN, FREE, LOWERED, RAISED, SLOPE
from faultwise.diagnoser.knowledge.laws import Law

_BEYOND_RULES = 2.0  # since a fault may move several signals, whose effects on a rule cancel
_ANY_SIZE = 1e9


class Blamed(NamedTuple):
    """Faults with one signature, which cannot be told apart."""

    members: tuple[str, ...]
    signature: tuple[int, ...]
    """For each rule, how they break it, or 0."""

    @property
    def name(self) -> str:
        return " or ".join(self.members)


def blamed_by(laws: Sequence[Law]) -> tuple[Blamed, ...]:
    """A rule that is broken in a way for which it names no fault gives its own name."""
    signatures: dict[str, list[int]] = defaultdict(lambda: [0] * len(laws))
    for at, law in enumerate(laws):
        high, low = (
            (law.high or (law.name,)) * law.may_rise,
            (law.low or (law.name,)) * law.may_fall,
        )
        for fault in dict.fromkeys((*high, *low)):
            signatures[fault][at] = (
                LOWERED if fault not in high else BROKEN if fault in low else RAISED
            )
    groups = defaultdict(list)
    for fault, signature in signatures.items():
        groups[tuple(signature)].append(fault)
    return tuple(Blamed(tuple(members), signature) for signature, members in groups.items())


def slopes_of(blamed: Sequence[Blamed], reads: Bools, effects: Floats) -> Records:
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
