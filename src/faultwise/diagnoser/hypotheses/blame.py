"""The faults that rules blame, and what the known arcs add to a sensor's direction."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Ints
from faultwise.diagnoser.hypotheses.likelihood import BROKEN, FREE, HIDDEN, LOWERED, RAISED
from faultwise.diagnoser.knowledge.laws import Law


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


def roles_of(blamed: Sequence[Blamed], reads: Bools, involves: Bools) -> Ints:
    """Faults x relations, from rules x sensors and relations x sensors.

    Nobody has said what a fault does to the learnt relations of the signals in its rules.
    """
    roles = np.zeros((len(blamed), len(involves)), np.int64)
    for own, fault in zip(roles, blamed, strict=True):
        moved = reads[np.flatnonzero(fault.signature)].any(axis=0)
        own[involves[:, moved].any(axis=1)] = HIDDEN
        own[moved] = FREE
        own[len(own) - len(reads) :] = fault.signature
    return roles
