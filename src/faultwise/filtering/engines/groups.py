"""Parts of a plant that never bear on each other, each followed by an engine of its own."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.filtering.engines.engine import (
    HEADER,
    LOG_LIKELIHOOD,
    STEPS,
    Engine,
    Joints,
    Plant,
    Readings,
)
from faultwise.graphs import connected_components


def independent_groups(
    plant: Plant, names: Iterable[str], known: Collection[str] = ()
) -> list[list[str]]:
    """The sets that no arc joins, among some nodes that include all their own parents.

    An arc from a node whose state is `known` joins nothing.
    """
    ordered = sorted(names, key=plant.positions.__getitem__)
    arcs = ((parent, name) for name in ordered for parent in plant.causes(name).difference(known))
    return connected_components(ordered, arcs)


def entangled_groups(plant: Plant, read: Iterable[str], known: Collection[str]) -> list[list[str]]:
    """The sets of nodes that may depend on each other, once these nodes have been read.

    Only a reading can make independent nodes depend on each other, and only its ancestors. A large
    plant's belief thus stays a product over small clusters while few of its sensors have spoken.
    It also does over the regions between the nodes `known`, which were read at every step.
    """
    # A persistent node remembers its causes, whether or not it is read.
    return independent_groups(plant, plant.lineage([*read, *plant.network.persistent]), known)


class GroupEngine(Engine):
    """After its header, a belief holds the whole belief of each part in turn."""

    def __init__(self, parts: Sequence[Engine]) -> None:
        self.parts, self.plant = parts, parts[0].plant
        self.names = list(self.plant.sizes)
        methods = {part.method for part in parts}
        self.method = next(name for name in ("particle", "mixture", "exact") if name in methods)
        self.holds_joint = all(part.holds_joint for part in parts)
        self.hypothesis_size = sum(part.hypothesis_size for part in parts)
        ends = accumulate((len(part.start()) for part in parts), initial=HEADER)
        self._spans = [slice(*pair) for pair in pairwise(ends)]
        self.places = {
            name: span.start + place
            for part, span in zip(parts, self._spans, strict=True)
            for name, place in part.places.items()
        }

    def start(self) -> Floats:
        return np.concatenate([np.zeros(HEADER), *(part.start() for part in self.parts)])

    def advance(self, belief: Floats, evidence: Floats) -> None:
        belief[LOG_LIKELIHOOD] = 0
        for part, own in self._shares(belief):
            own[STEPS] = belief[STEPS]
            part.advance(own, evidence)
            belief[LOG_LIKELIHOOD] += own[LOG_LIKELIHOOD]
        belief[STEPS] += 1

    def follow(self, belief: Floats, readings: Readings, wanted: Ints, results: Floats) -> None:
        is_total = wanted == LOG_LIKELIHOOD
        results[is_total] = 0
        for part, span in zip(self.parts, self._spans, strict=True):
            is_own = (span.start <= wanted) & (wanted < span.stop)
            own = np.append(wanted[is_own] - span.start, LOG_LIKELIHOOD)
            found = np.empty((len(own), results.shape[1]))
            belief[span][STEPS] = belief[STEPS]
            part.follow(belief[span], readings, own, found)
            results[is_own] = found[:-1]
            results[is_total] += found[-1]
        belief[STEPS] = belief[self._spans[0]][STEPS]

    def infer(self, belief: Floats, evidence: Floats, posteriors: Floats) -> float:
        total = 0.0
        for part, own in self._shares(belief.copy()):
            own[STEPS] = belief[STEPS]
            total += part.infer(own, evidence, posteriors)
        return total

    def wait(self, belief: Floats, steps: int) -> None:
        for part, own in self._shares(belief):
            own[STEPS] = belief[STEPS]
            part.wait(own, steps)
        belief[STEPS] += steps

    def narrow(self, beliefs: Floats, allowed: Floats) -> Floats:
        spans = zip(self.parts, self._spans, strict=True)
        return np.prod([part.narrow(beliefs[:, own], allowed[:, own]) for part, own in spans], 0)

    def adopt(self, joints: Joints, steps: float) -> Floats:
        return np.concatenate([[0, steps], *(part.adopt(joints, steps) for part in self.parts)])

    def padded(self, belief: Floats, more: int) -> Floats:
        sizes = [len(part.start()) - more * part.hypothesis_size for part in self.parts]
        header, *shares = np.split(belief, np.cumsum([HEADER, *sizes[:-1]]))
        pairs = zip(self.parts, shares, strict=True)
        return np.concatenate([header, *(part.padded(own, more) for part, own in pairs)])

    def accepted(self, belief: Floats, evidence: Floats) -> Floats:
        for part, own in self._shares(belief):
            evidence = part.accepted(own, evidence)
        return evidence

    def is_sound(self, belief: Floats) -> bool:
        return belief[STEPS] >= 0 and all(part.is_sound(own) for part, own in self._shares(belief))

    def _shares(self, belief: Floats) -> Iterator[tuple[Engine, Floats]]:
        return zip(self.parts, (belief[span] for span in self._spans), strict=True)
