"""How far one graph is from another."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from faultwise.network.model import causal_order
from faultwise.structure.knowledge import Arc


@dataclass(frozen=True)
class Difference:
    distance: int
    """Structural Hamming distance: the pairs that the two equivalence classes join differently."""
    added: list[Arc]
    lacking: list[Arc]
    reversed: list[Arc]
    """As the learned graph has them, whether or not data could tell their direction."""


class _HasArcs(Protocol):
    @property
    def arcs(self) -> Iterable[Arc]: ...


def compare_structures(
    learned: Iterable[Arc] | _HasArcs, true: Iterable[Arc] | _HasArcs
) -> Difference:
    """Each is a list of arcs, a structure or a network."""
    graphs: list[Any] = [getattr(graph, "arcs", graph) for graph in (learned, true)]
    ours, theirs = ({(parent, child) for parent, child in arcs} for arcs in graphs)
    differing = equivalence_class(ours) ^ equivalence_class(theirs)
    return Difference(
        distance=len({frozenset(arc) for arc in differing}),
        added=sorted(arc for arc in ours - theirs if arc[::-1] not in theirs),
        lacking=sorted(arc for arc in theirs - ours if arc[::-1] not in ours),
        reversed=sorted(arc for arc in ours if arc[::-1] in theirs),
    )


def equivalence_class(arcs: Iterable[Arc]) -> set[Arc]:
    """The CPDAG: the arcs of all graphs with the same independences, reversible ones both ways.

    This is Chickering's labelling of compelled arcs, child by child in topological order.
    """
    parents: dict[str, set[str]] = defaultdict(set)
    for parent, child in arcs:
        parents[child].add(parent)
    ranks = {node: rank for rank, node in enumerate(causal_order(parents))}
    compelled: dict[str, set[str]] = defaultdict(set)
    pairs: set[Arc] = set()
    for child in ranks:
        if not (own := parents[child]):
            continue
        last = max(own, key=ranks.__getitem__)
        shielded = compelled[last] <= own and own - {last} <= parents[last]
        compelled[child] = compelled[last] if shielded else own
        pairs |= {(parent, child) for parent in own}
        pairs |= {(child, parent) for parent in own - compelled[child]}
    return pairs
