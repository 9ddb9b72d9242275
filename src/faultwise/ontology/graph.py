"""The weighted graph of an ontology, and the dependence and order that follow from it."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError, listing
from faultwise.files import PathLike
from faultwise.ontology.links import Link, Relation, inferred_links, select_relations, stated_link
from faultwise.ontology.names import Names, local_name
from faultwise.ontology.rdf import Triples, read_triples
from faultwise.ontology.statements import Statements, StepBudget, grouped, is_named

_DISTANCES_AT_ONCE = 4_000_000


class Ontology:
    """Components and the links between them. Made by `read_ontology`."""

    def __init__(
        self,
        links: Iterable[Link],
        names: Names,
        notes: Sequence[str] = (),
        unused: Mapping[str, int] | None = None,
    ) -> None:
        self.links = tuple(sorted(set(links)))
        self.names = names
        self.notes = tuple(notes)
        self.unused = dict(unused or {})
        """The relations that the files use but that give no links, and how often each is used."""
        ends = (end for link in self.links for end in link[:2])
        self._index = {iri: at for at, iri in enumerate(sorted({*names.iris, *ends}))}
        self._graph = self._matrix(("has-part", "feeds", "undirected"), both_ways=True)
        self._lengths_from = lru_cache(maxsize=64)(lambda at: dijkstra(self._graph, indices=at))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Ontology, (self.links, self.names, self.notes, self.unused)

    def __repr__(self) -> str:
        return f"Ontology({len(self.components)} components, {len(self.links)} links)"

    @cached_property
    def components(self) -> tuple[str, ...]:
        """The short names of all that has a link."""
        return tuple(self.names.short(iri) for iri in sorted(self.names.linked))

    def dependence(self, first: str, second: str) -> float:
        """1 / the semantic distance, a shortest path (equation 2); 1 with itself, 0 with none."""
        start, end = self._positions([first, second])
        return 1.0 if start == end else float(1 / self._lengths_from(int(start))[end])

    def dependences(self, components: Sequence[str] | None = None) -> Floats:
        """The dependence of every pair of the given components, or of `self.components`."""
        named = self.components if components is None else components
        lengths = _lengths(self._graph, self._positions(named))
        lengths[lengths == 0] = 1
        # Sums taken from either end can differ in the last place.
        return np.reciprocal(np.minimum(lengths, lengths.T), out=lengths)

    def order(self, components: Sequence[str]) -> Bools:
        """The paper's ≺: [i, j] is true where i is a whole of j or, failing that, feeds it.

        Components on a cycle are left unordered, so the result is acyclic.
        """
        at = self._positions(components)
        holds = np.isfinite(_lengths(self._matrix(["has-part"]), at))
        leads = np.isfinite(_lengths(self._matrix(["has-part", "feeds"]), at))
        return (holds & ~holds.T) | (leads & ~leads.T)

    def path(self, first: str, second: str) -> list[str]:
        """The components along a shortest path, or none."""
        start, end = self._positions([first, second])
        lengths, before = dijkstra(self._graph, indices=end, return_predecessors=True)
        steps = [start] if np.isfinite(lengths[start]) else []
        while steps and steps[-1] != end:
            steps.append(before[steps[-1]])
        iris = list(self._index)
        return [self.names.short(iris[at]) for at in steps]

    def islands(self, components: Sequence[str] | None = None) -> list[list[str]]:
        """The components in groups with no path between them, the largest first."""
        named = self.components if components is None else components
        labels = connected_components(self._graph, directed=False)[1][self._positions(named)]
        groups: dict[int, list[str]] = {}
        for name, label in zip(named, labels.tolist(), strict=True):
            groups.setdefault(label, []).append(name)
        return sorted(groups.values(), key=len, reverse=True)

    def misspelling(self, component: str) -> str | None:
        """A component with nearly the same name and no path to this one, as a typo would leave."""
        iri = self.names.find(component)
        lengths = self._lengths_from(self._index[iri])
        apart = {
            local_name(other): other
            for other in sorted(self.names.linked)
            if np.isinf(lengths[self._index[other]])
        }
        name = local_name(iri)
        # Room_101 and Room_102 are two things.
        alike = [other for other in apart if _digits(other) == _digits(name)]
        near = get_close_matches(name, alike, n=1, cutoff=0.85)
        return self.names.short(apart[near[0]]) if near else None

    def wholes(self, iris: Iterable[str]) -> dict[str, set[str]]:
        """For each IRI, itself and everything that it is a part of, at any remove."""
        parts = (link for link in self.links if link.direction == "has-part")
        direct, budget = grouped((link.target, link.source) for link in parts), StepBudget()
        return {iri: budget.reachable(iri, direct) for iri in iris}

    def _positions(self, components: Sequence[str]) -> Ints:
        return np.array([self._index[self.names.find(name)] for name in components], dtype=np.int32)

    def _matrix(self, directions: Collection[str], both_ways: bool = False) -> Any:
        lightest: dict[tuple[int, int], float] = {}
        for link in self.links:
            if link.direction in directions:
                ends = self._index[link.source], self._index[link.target]
                for pair in (ends, ends[::-1]) if both_ways else (ends,):
                    lightest[pair] = min(link.weight, lightest.get(pair, np.inf))
        pairs = np.array(list(lightest), dtype=np.int32).reshape(-1, 2)
        weights = np.array(list(lightest.values()), dtype=float)
        return csr_array((weights, tuple(pairs.T)), shape=(len(self._index),) * 2)


def _digits(name: str) -> list[str]:
    return [letter for letter in name if letter.isdigit()]


def _lengths(graph: Any, positions: Ints) -> Floats:
    """Shortest paths among some nodes, without holding their paths to all the others at once."""
    lengths = np.empty((len(positions), len(positions)))
    step = max(1, _DISTANCES_AT_ONCE // max(1, graph.shape[0]))
    for start in range(0, len(positions), step):
        rows = slice(start, start + step)
        lengths[rows] = dijkstra(graph, indices=positions[rows])[:, positions]
    return lengths


def read_ontology(
    files: PathLike | Iterable[PathLike],
    *more: PathLike,
    relations: Mapping[str, Relation | float] | None = None,
    standard: bool = True,
    infer: bool = True,
) -> Ontology:
    """Read one or several Turtle, RDF/XML, N-Triples or JSON-LD files. Nothing is fetched.

    `relations` adds properties to the standard ones or changes them; a bare number is a weight,
    and keeps a standard property's direction. `standard=False` uses those properties alone.
    `infer=False` runs only the paper's query.
    """
    paths = [files, *more] if isinstance(files, str | os.PathLike) else [*files, *more]
    if not paths:
        raise FaultwiseError("the list of ontologies is empty; name at least one file")
    if not isinstance(relations, Mapping | None):
        raise FaultwiseError('give each relation its weight, as in relations={"ex:drives": 1.4}')
    triples = read_triples(paths)
    try:
        return _interpreted(triples, relations or {}, standard, infer)
    except FaultwiseError as error:
        raise FaultwiseError(f"{listing(paths)}: {error}") from None


def _interpreted(
    triples: Triples, relations: Mapping[str, Relation | float], standard: bool, infer: bool
) -> Ontology:
    store, prefixes = triples
    if not len(store):
        raise FaultwiseError("there are no triples; name an ontology file")
    statements = Statements(store)
    labels = statements.labels()
    properties = Names(statements.properties, prefixes, labels)
    selected = _selected(statements, properties, relations, standard)
    subclasses = statements.subclasses()
    if infer:
        found = [*statements.restrictions(selected), *statements.instance_triples(selected)]
        links = inferred_links(found, selected, subclasses, statements.types)
    else:
        found = list(statements.as_published())
        links = [stated_link(one, selected) for one in found if one.property in selected]
    links = [link for link in links if link.source != link.target]
    linked = {end for link in links for end in link[:2] if is_named(end)}
    things = statements.things().union(linked, subclasses, *subclasses.values())
    notes = []
    if imports := statements.missing_imports():
        notes.append(
            f"imports are not fetched; name their files to use them: {listing(imports, 3)}"
        )
    if not links:
        known = listing(properties.short(iri) for iri in properties.iris if is_named(iri))
        notes.append(f"no known relation links any components; choose among: {known or 'none'}")
    uses = sorted(statements.uses().items(), key=lambda use: (-use[1], use[0]))
    unused = {properties.short(iri): count for iri, count in uses if iri not in selected}
    aliases = {iri: same for iri, same in statements.aliases.items() if is_named(iri)}
    return Ontology(links, Names(things, prefixes, labels, linked, aliases), notes, unused)


def _selected(
    statements: Statements,
    properties: Names,
    relations: Mapping[str, Relation | float],
    standard: bool,
) -> dict[str, Relation]:
    implications = statements.implications()
    usual = select_relations(properties.iris, implications, {}, standard=True)
    chosen = {}
    for name, meaning in relations.items():
        iri = properties.find(name, "relation")
        direction = usual.get(iri, Relation()).direction
        chosen[iri] = meaning if isinstance(meaning, Relation) else Relation(meaning, direction)
    return select_relations(properties.iris, implications, chosen, standard)
