"""Which sensors belong to which component, and when the component is the one to name."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from faultwise.diagnoser.knowledge.background import Part

_MOST_MOVING_TOGETHER = 12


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


def gathering(components: Sequence[Component], deviating: Collection[int]) -> list[Component]:
    """The components to name for these sensors: each the smallest that holds most of the rest."""
    left, named = set(deviating), list[Component]()
    while True:
        counts = [len(left.intersection(component.sensors)) for component in components]
        met = [at for at, component in enumerate(components) if counts[at] >= component.quorum]
        if not met:
            return named
        named.append(components[max(met, key=counts.__getitem__)])
        left -= set(named[-1].sensors)
