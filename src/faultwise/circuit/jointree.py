"""From the scopes of some factors to a binary join (junction) tree, before any table is allocated.

A set of variables is an integer with one bit for each.
"""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

# No table over this many neighbours fits anywhere, so their fill-in is not worth counting.
_HOPELESS_DEGREE = 30
HOPELESS_SIZE = 10**13
"""No machine holds a tree of this many entries, so one that reaches it is left unfinished."""
# Annealing costs about as much as a few thousand queries, and never much over a second.
_ROTATIONS_PER_ENTRY = 4
# Hasty annealing costs less than compiling the program.
_HASTY_ROTATIONS_PER_ENTRY = 0.25
# Rough annealing costs about as much as two passes over dense tables.
_ROUGH_ROTATIONS_PER_ENTRY = 0.012
_MOST_ROTATIONS = 300_000
_SWEEPS = range(20, 600)


@dataclass(frozen=True)
class JoinTree:
    """Vertices are the factors, then the clusters. A cluster multiplies its two children and sums
    out whatever is not in its separator."""

    children: tuple[tuple[int, int], ...]
    separators: tuple[int, ...]
    """For each vertex, the variables that it shares with the rest of the tree."""
    size: int
    """The entries of all clusters, or of the largest factor if that is more."""
    is_rough: bool = False
    """Whether it was annealed only briefly."""

    def upward(self) -> Iterator[tuple[int, int, int]]:
        """Each cluster with its two children, children first and the root last."""
        factor_count = len(self.children) + 1
        order = [len(self.separators) - 1] if self.children else []
        for vertex in order:
            order += [
                child for child in self.children[vertex - factor_count] if child >= factor_count
            ]
        for vertex in reversed(order):
            yield vertex, *self.children[vertex - factor_count]

    def reordered(self, order: Sequence[int]) -> "JoinTree":
        """The same tree, for when the first factors are listed in this order of theirs."""
        moved = {old: new for new, old in enumerate(order)}
        children = tuple((moved.get(a, a), moved.get(b, b)) for a, b in self.children)
        separators = (*(self.separators[old] for old in order), *self.separators[len(order) :])
        return JoinTree(children, separators, self.size)


def members(variables: int) -> Iterator[int]:
    while variables:
        lowest = variables & -variables
        yield lowest.bit_length() - 1
        variables ^= lowest


class _Entries(dict[int, int]):
    """The number of joint states of any set of variables, remembered once asked for."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._by_size: dict[int, int] = defaultdict(int)
        for variable, size in enumerate(sizes):
            self._by_size[size] |= 1 << variable

    def __missing__(self, variables: int) -> int:
        entries = 1
        for size, group in self._by_size.items():
            entries *= size ** (variables & group).bit_count()
        self[variables] = entries
        return entries


def join_tree(
    sizes: Sequence[int],
    scopes: Sequence[Sequence[int]],
    is_quick: bool = False,
    rough: Container[int] = (),
) -> JoinTree:
    """A small join tree for factors over `scopes`, where variable v has `sizes[v]` states.

    A quick search anneals less. A tree whose size after triangulation is in `rough` gets least.
    """
    entries = _Entries(sizes)
    uses = Counter(variable for scope in scopes for variable in scope)
    shared = [sum(1 << variable for variable in scope if uses[variable] > 1) for scope in scopes]
    tree = _GrowingTree(shared, entries)
    for variable in _elimination_order(shared, entries):
        tree.eliminate(variable)
        if tree.size > HOPELESS_SIZE:
            return JoinTree((), (), tree.size)
    tree.join_components()
    effort = _HASTY_ROTATIONS_PER_ENTRY if is_quick else _ROTATIONS_PER_ENTRY
    is_rough = tree.size in rough
    tree.anneal(_ROUGH_ROTATIONS_PER_ENTRY if is_rough else effort)
    # A factor's own variables are summed out before it reaches any cluster.
    largest = max(math.prod(sizes[variable] for variable in scope) for scope in scopes)
    return JoinTree(tuple(tree.children), tuple(tree.separators), max(tree.size, largest), is_rough)


def _elimination_order(scopes: Sequence[int], entries: _Entries) -> Iterator[int]:
    """An order of variable elimination, by min-fill and then by smallest cluster."""
    neighbours: dict[int, int] = defaultdict(int)
    for scope in scopes:
        for variable in members(scope):
            neighbours[variable] |= scope & ~(1 << variable)

    def score(variable: int) -> tuple[float, int, int]:
        around = neighbours[variable]
        degree = around.bit_count()
        if degree > _HOPELESS_DEGREE:
            return math.inf, degree, variable
        linked = sum((around & neighbours[other]).bit_count() for other in members(around))
        return degree * (degree - 1) - linked, entries[around | 1 << variable], variable

    scores = {variable: score(variable) for variable in neighbours}
    queue = sorted(scores.values())
    while scores:
        best = heapq.heappop(queue)
        variable = best[2]
        if scores.get(variable) != best:
            continue
        yield variable
        del scores[variable]
        touched = around = neighbours.pop(variable)
        beside_one = 0
        for other in members(around):
            neighbours[other] = (neighbours[other] | around) & ~(1 << other | 1 << variable)
            if 0 < best[0] < math.inf:
                # A new edge changes the fill-in only of those beside both its ends.
                touched |= beside_one & neighbours[other]
                beside_one |= neighbours[other]
        for other in members(touched):
            if (fresh := score(other)) != scores[other]:
                scores[other] = fresh
                heapq.heappush(queue, fresh)


class _GrowingTree:
    """A forest of factors that is joined, two vertices at a time, into one tree."""

    def __init__(self, scopes: Sequence[int], entries: _Entries) -> None:
        self.separators = list(scopes)
        self.children: list[tuple[int, int]] = []
        self.size = 0
        self._entries = entries
        self._holders: dict[int, set[int]] = defaultdict(set)
        for vertex, scope in enumerate(scopes):
            for variable in members(scope):
                self._holders[variable].add(vertex)

    def eliminate(self, variable: int) -> None:
        """Join all that mention `variable`, each time the smallest with its cheapest partner."""
        scopes, entries = self.separators, self._entries
        alike = defaultdict(list)
        for vertex in sorted(self._holders[variable]):
            alike[scopes[vertex]].append(vertex)
        bucket = [self._join_evenly(group) for group in alike.values()]
        while len(bucket) > 1:
            bucket.sort(key=lambda vertex: entries[scopes[vertex]])
            smallest = bucket.pop(0)
            costs = [entries[scopes[smallest] | scopes[vertex]] for vertex in bucket]
            bucket.append(self._join(smallest, bucket.pop(costs.index(min(costs)))))

    def join_components(self) -> None:
        joined = {child for pair in self.children for child in pair}
        self._join_evenly([v for v in range(len(self.separators)) if v not in joined])

    def anneal(self, rotations_per_entry: float) -> None:
        """Shrink the tree by rotations ((a, b), c) -> ((a, c), b), with effort to suit its size."""
        scopes, children, entries = self.separators, self.children, self._entries
        size, first = self.size, len(scopes) - len(children)
        rotations = min(int(size * rotations_per_entry), _MOST_ROTATIONS)
        sweeps = min(rotations // max(len(children), 1), _SWEEPS.stop)
        if sweeps < _SWEEPS.start:
            return
        best = size, scopes.copy(), children.copy()
        chance = random.Random(0).random
        for sweep in range(sweeps):
            inverse_temperature = 3 + 25 * sweep / sweeps
            for cluster, pair in enumerate(children):
                inner, c = pair if chance() < 0.5 else pair[::-1]
                if inner < first:
                    inner, c = c, inner
                    if inner < first:
                        continue
                a, b = children[inner - first] if chance() < 0.5 else children[inner - first][::-1]
                separator = (scopes[a] | scopes[c]) & (scopes[b] | scopes[first + cluster])
                old = entries[scopes[a] | scopes[b]] + entries[scopes[inner] | scopes[c]]
                new = entries[scopes[a] | scopes[c]] + entries[separator | scopes[b]]
                if new <= old or chance() < (old / new) ** inverse_temperature:
                    children[inner - first], children[cluster] = (a, c), (inner, b)
                    scopes[inner] = separator
                    size += new - old
            if size < best[0]:
                best = size, scopes.copy(), children.copy()
        self.size, self.separators, self.children = best

    def _join_evenly(self, vertices: list[int]) -> int:
        """A balanced subtree is shallow, so the processor can overlap its products."""
        for position in range(0, 2 * len(vertices) - 2, 2):
            vertices.append(self._join(vertices[position], vertices[position + 1]))
        return vertices[-1]

    def _join(self, left: int, right: int) -> int:
        vertex, separator = len(self.separators), 0
        cluster = self.separators[left] | self.separators[right]
        self.size += self._entries[cluster]
        for variable in members(cluster):
            holders = self._holders[variable]
            holders -= {left, right}
            if holders:
                holders.add(vertex)
                separator |= 1 << variable
        self.separators.append(separator)
        self.children.append((left, right))
        return vertex
