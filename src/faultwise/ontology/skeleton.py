"""The skeleton at a threshold, its orientation, and what a search is told (sections 4.3, 4.4)."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.files import PathLike
from faultwise.logs import match_columns, write_table
from faultwise.logs.deferred import pl
from faultwise.logs.forms import Form
from faultwise.structure.knowledge import Arc

MAX_LISTED_EDGES = 1_000_000

_NATS_AT_FULL_DEPENDENCE = 2.0
_FAVOURED_NEIGHBOURS = 32
_YES, _NO = ("yes", "y", "true", "1", "1.0", "x"), ("no", "n", "false", "0", "0.0")


class Edge(NamedTuple):
    source: str
    target: str
    directed: bool
    dependence: float


@dataclass(frozen=True, eq=False)
class Skeleton:
    """A partly directed graph over columns, held as matrices because it may be complete."""

    columns: tuple[str, ...]
    strength: Floats
    """The dependence across each edge, both ways round, and 0 where there is no edge."""
    directed: Bools
    """[i, j] is true where the edge is the arc i → j."""

    @classmethod
    def at_threshold(
        cls, columns: Sequence[str], dependences: Floats, order: Bools, threshold: float
    ) -> "Skeleton":
        """Keep each pair with dependence ≥ k, and orient it by ≺ (Algorithm 2)."""
        # 1.2 + 1.2 + 1.2 + 1.4 must count as 5, whatever the rounding.
        strength = np.where(dependences >= threshold - 1e-12, dependences, 0)
        np.fill_diagonal(strength, 0)
        return cls(tuple(columns), strength, order & (strength > 0))

    @property
    def edges(self) -> list[Edge]:
        """Each edge once, the strongest first."""
        if (count := np.count_nonzero(self.strength) // 2) > MAX_LISTED_EDGES:
            raise FaultwiseError(f"{count:,} edges are too many to list; raise the threshold")
        undirected = np.triu(self.strength > 0) & ~self.directed.T
        sources, targets = np.nonzero(self.directed | undirected)
        ranks = np.argsort(-self.strength[sources, targets].round(9), kind="stable")
        return [
            Edge(
                self.columns[i],
                self.columns[j],
                bool(self.directed[i, j]),
                float(self.strength[i, j]),
            )
            for i, j in zip(sources[ranks], targets[ranks], strict=True)
        ]

    def start(self, parents: int) -> list[Arc]:
        """An acyclic graph with each column's strongest few parents, oriented ones first.

        The paper keeps every edge, but a table grows exponentially with its parents.
        """
        rank = self._ranks()
        arcs = []
        for child in range(len(self.columns)):
            candidates = np.flatnonzero((rank < rank[child]) & (self.strength[child] > 0))
            keys = -self.strength[child, candidates].round(9), ~self.directed[candidates, child]
            best = candidates[np.lexsort(keys)[:parents]]
            arcs += [(self.columns[parent], self.columns[child]) for parent in best]
        return arcs

    def oriented(self, arcs: Sequence[Arc]) -> list[Arc]:
        """Those of the arcs whose direction is known, and not arbitrary."""
        at = {column: position for position, column in enumerate(self.columns)}
        return [(parent, child) for parent, child in arcs if self.directed[at[parent], at[child]]]

    def log_prior(self, one_way: bool) -> dict[Arc, float]:
        """A bonus in nats for arcs along each column's strongest edges: it settles close calls.

        With `one_way`, an arc against its edge's direction gets none. That decides every tie of a
        greedy search, and so moves it to another local optimum, as often worse as better.
        """
        bonuses = {}
        for column, strength in enumerate(self.strength):
            strongest = np.argsort(-strength, kind="stable")[:_FAVOURED_NEIGHBOURS]
            for other in strongest[strength[strongest] > 0]:
                bonus = _NATS_AT_FULL_DEPENDENCE * min(1.0, float(strength[other]))
                for parent, child in ((column, other), (other, column)):
                    if not (one_way and self.directed[child, parent]):
                        bonuses[self.columns[parent], self.columns[child]] = bonus
        return bonuses

    def cycle(self) -> list[str]:
        """The columns along one directed cycle, or none. Only a corrected skeleton can have one."""
        blocked = self._ranks() < 0
        if not blocked.any():
            return []
        trail = [int(blocked.argmax())]
        while (parent := int((self.directed[:, trail[-1]] & blocked).argmax())) not in trail:
            trail.append(parent)
        return [self.columns[at] for at in reversed(trail[trail.index(parent) :])]

    def _ranks(self) -> Ints:
        """Each column's place in an order that all arcs follow; -1 on or after a cycle."""
        waiting_for = self.directed.sum(axis=0)
        rank = np.full(len(self.columns), -1)
        for place in range(len(rank)):
            free = np.flatnonzero((waiting_for == 0) & (rank < 0))
            if not free.size:
                break
            rank[free[0]] = place
            waiting_for -= self.directed[free[0]]
        return rank


def write_skeleton(skeleton: Skeleton, path: PathLike) -> None:
    """Write one row for each edge: from, to, directed (yes or no) and dependence."""
    rows = [
        (edge.source, edge.target, "yes" if edge.directed else "no", round(edge.dependence, 6))
        for edge in skeleton.edges
    ]
    schema = {"from": pl.String, "to": pl.String, "directed": pl.String, "dependence": pl.Float64}
    write_table(pl.DataFrame(rows, schema, orient="row"), path)


def read_skeleton(path: PathLike, columns: Sequence[str], absent: Set[str]) -> Skeleton:
    """Read a corrected skeleton. Left blank, an edge is directed and has dependence 1.

    Edges at `absent` columns are dropped: the export has every bound column, and a log may not.
    """
    rows = Form.of(path).rows(("from", "to"), ("directed", "dependence"), ("dependence",))
    rows = [row for row in rows if absent.isdisjoint(row[:2])]
    found = match_columns(list(dict.fromkeys(end for row in rows for end in row[:2])), columns)
    named = set(found.values())
    at = {column: i for i, column in enumerate(column for column in columns if column in named)}
    strength = np.zeros((len(at), len(at)))
    directed = np.zeros(strength.shape, dtype=bool)
    for source, target, answer, dependence in rows:
        place = f"{path}: the edge from {source!r} to {target!r}"
        for end in (source, target):
            if end not in found:
                raise FaultwiseError(f"{place}: no column {end!r}; {suggestion(end, columns)}")
        i, j = at[found[source]], at[found[target]]
        if i == j:
            raise FaultwiseError(f"{place} joins a column to itself; delete that row")
        if answer.casefold() not in ("", *_YES, *_NO):
            raise FaultwiseError(f"{place}: directed is {answer!r}; write yes or no")
        strength[i, j] = strength[j, i] = max(_dependence(dependence, place), strength[i, j])
        directed[i, j] |= answer.casefold() not in _NO
    skeleton = Skeleton(tuple(at), strength, directed & (strength > 0))
    if cycle := skeleton.cycle():
        raise FaultwiseError(
            f"{path}: the arcs form a cycle through {listing(cycle)}; "
            "reverse one, or set its directed to no"
        )
    return skeleton


def _dependence(cell: str, place: str) -> float:
    try:
        if 0 <= (value := float(cell or 1)) < np.inf:
            return value
    except ValueError:
        pass
    raise FaultwiseError(f"{place}: the dependence is {cell!r}; write a number from 0 to 1")
