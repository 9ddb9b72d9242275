"""What an ontology states, by SPARQL (the paper's Algorithm 1, and what real files need besides).

The queries are constants. Users' text reaches them only as a bound term.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from itertools import islice, product
from typing import Any, NamedTuple

from pyoxigraph import Literal, NamedNode, Store, Variable

from faultwise.errors import FaultwiseError
from faultwise.graphs import connected_components, reachable
from faultwise.ontology.rdf import SMALLER

MAX_STEPS = 2_000_000

_PREFIXES = {
    "owl": "http://www.w3.org/2002/07/owl#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
}
_W3C = (*_PREFIXES.values(), "http://www.w3.org/2001/XMLSchema#")
_MOST_ROWS_PER_TRIPLE = 10

_ALGORITHM_1 = """SELECT DISTINCT ?subject ?property ?object {
    ?subject rdfs:subClassOf ?restriction .
    ?restriction a owl:Restriction ; owl:onProperty ?property ;
        owl:someValuesFrom | owl:allValuesFrom ?object .
    FILTER (isIRI(?subject) && isIRI(?property) && isIRI(?object)) }"""

# No `a owl:Restriction`: SEAS leaves it out.
_RESTRICTIONS = """SELECT ?restriction ?property ?inverted ?filler ?universal {
    { ?restriction owl:allValuesFrom ?filler }
    UNION { ?restriction owl:someValuesFrom | owl:hasValue | owl:onClass ?filler }
    ?restriction owl:onProperty ?on .
    OPTIONAL { ?on owl:inverseOf ?inverted FILTER isBlank(?on) }
    OPTIONAL { ?restriction owl:allValuesFrom ?universal }
    BIND (COALESCE(?inverted, ?on) AS ?property)
    FILTER isIRI(?property)
    FILTER NOT EXISTS {
        ?restriction owl:qualifiedCardinality | owl:maxQualifiedCardinality ?most
        FILTER (STR(?most) = "0") } }"""

_SUPERCLASSES = """SELECT ?class ?super {
    ?class rdfs:subClassOf | owl:equivalentClass | ^owl:equivalentClass ?super }"""
_SAME = """SELECT ?one ?other {
    ?one owl:sameAs | ^owl:sameAs ?other FILTER (!isLiteral(?one) && !isLiteral(?other)) }"""
_OPERANDS = """SELECT ?expression ?operand {
    ?expression owl:unionOf | owl:intersectionOf | owl:oneOf | rdf:first | rdf:rest ?operand }"""
_UNIONS = """SELECT ?class ?list {
    { ?class owl:unionOf | owl:disjointUnionOf ?list }
    UNION { ?class owl:equivalentClass / owl:unionOf ?list }
    FILTER isIRI(?class) }"""
_INTERSECTIONS = """SELECT ?class ?list {
    { ?class owl:intersectionOf ?list }
    UNION { ?class owl:equivalentClass / owl:intersectionOf ?list }
    UNION { ?class rdfs:subClassOf / owl:intersectionOf ?list }
    FILTER isIRI(?class) }"""
_TYPES = "SELECT ?instance ?class { ?instance a ?class }"
_INSTANCE_TRIPLES = """SELECT ?subject ?property ?object {
    ?subject ?property ?object FILTER (isIRI(?object) || isBlank(?object)) }"""
_PROPERTIES = """SELECT DISTINCT ?property {
    { ?subject ?property ?object FILTER (!isLiteral(?object)) }
    UNION { ?restriction owl:onProperty ?property }
    UNION { ?property a owl:ObjectProperty }
    UNION { ?property rdfs:subPropertyOf | ^rdfs:subPropertyOf | owl:inverseOf | ^owl:inverseOf
        | owl:equivalentProperty | ^owl:equivalentProperty ?other }
    FILTER isIRI(?property) }"""
_USES = """SELECT ?property (COUNT(*) AS ?count) {
    { ?subject ?property ?object FILTER (!isLiteral(?object))
      FILTER NOT EXISTS { ?subject a owl:Ontology } }
    UNION { ?restriction owl:onProperty ?property } } GROUP BY ?property"""
_SAME_WAY = """SELECT ?source ?heir {
    ?heir rdfs:subPropertyOf | owl:equivalentProperty | ^owl:equivalentProperty ?source }"""
_OTHER_WAY = "SELECT ?source ?heir { ?heir owl:inverseOf | ^owl:inverseOf ?source }"
_LABELS = """SELECT ?thing ?label {
    ?thing rdfs:label | skos:prefLabel | skos:altLabel ?label FILTER isLiteral(?label) }"""
_IMPORTS = """SELECT DISTINCT ?import {
    ?ontology owl:imports ?import
    FILTER NOT EXISTS { ?import a owl:Ontology }
    FILTER NOT EXISTS { ?loaded owl:versionIRI ?import } }"""
_NOT_THINGS = """SELECT ?subject { ?subject a ?class
    FILTER (?class IN (owl:Ontology, owl:AnnotationProperty, owl:DatatypeProperty, rdf:Property))
    }"""

Implication = tuple[str, str, bool]
"""A property, another that takes its meaning from it, and whether that is the other way round."""


class StepBudget:
    """Bounds the work of searches, as n triples can imply n² facts."""

    def __init__(self) -> None:
        self._steps = 0

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise FaultwiseError(
                f"following the ontology's classes and parts takes more than {MAX_STEPS:,} steps; "
                + SMALLER
            )

    def reachable(self, start: str, onward: Mapping[str, Collection[str]]) -> set[str]:
        """The start and all that can be reached from it."""

        def neighbours(node: str) -> Collection[str]:
            self.spend(len(found := onward.get(node, ())))
            return found

        return reachable([start], neighbours)


def grouped(pairs: Iterable[tuple[str, ...]]) -> dict[str, list[str]]:
    """The distinct second members, in order, for each first."""
    groups = defaultdict(list)
    for key, value in sorted(set(pairs)):
        groups[key].append(value)
    return dict(groups)


class Statement(NamedTuple):
    subject: str
    property: str
    object: str
    form: str = "some"
    """`some` or `only` for a restriction on a class, `instance` for a plain triple."""
    inverted: bool = False


def is_named(node: str) -> bool:
    """Whether a node has an IRI of the user's, and so may be a component."""
    return not node.startswith(("_:", *_W3C))


def _node(term: Any) -> str | None:
    """Whatever has no IRI, be it blank, a literal or a triple, is anonymous."""
    if term is None:
        return None
    return term.value if isinstance(term, NamedNode) else f"_:{term}"


def _label(term: Any) -> str | None:
    return term.value if isinstance(term, Literal) else _node(term)


class Statements:
    """Queries of an RDF store. Results hold IRIs, and "_:…" for blank nodes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._budget = StepBudget()
        # A join could give as many rows as the square of the triples.
        self._most_rows = _MOST_ROWS_PER_TRIPLE * len(store)
        self.aliases: dict[str, str] = {}
        """For each name of a thing that has several, the one that results use."""
        self.properties = {iri for (iri,) in self._select(_PROPERTIES)}
        self._same = grouped(pairs := self._select(_SAME))
        for group in map(set, connected_components(self._same, pairs)):
            if self.properties.isdisjoint(group):
                chosen = min(group, key=lambda node: (not is_named(node), node))
                self.aliases |= dict.fromkeys(group - {chosen}, chosen)
            else:
                self.properties |= set(filter(is_named, group))
        self._operands = grouped(row for row in self._select(_OPERANDS) if not is_named(row[0]))
        self._superclasses = self._select(_SUPERCLASSES)
        self.types = grouped(self._select(_TYPES))

    def as_published(self) -> Iterator[Statement]:
        return (Statement(*row) for row in self._select(_ALGORITHM_1))

    def restrictions(self, properties: Container[str]) -> Iterator[Statement]:
        """Restrictions, expanded through unions and intersections on either side."""
        restricted: dict[str, set[str]] = defaultdict(set)
        for subject, expression in (*self._superclasses, *self._select(_INTERSECTIONS)):
            if not is_named(expression):
                subjects, restrictions = self._classes(subject), self._operands_of(expression)
                self._budget.spend(len(subjects) * len(restrictions))
                for restriction in restrictions:
                    restricted[restriction].update(subjects)
        for instance, classes in self.types.items():
            for expression in classes:
                if expression.startswith("_:") and is_named(instance):
                    restricted[expression].add(instance)
        for restriction, relation, inverted, filler, universal in self._select(_RESTRICTIONS):
            if relation not in properties:
                continue
            form = "only" if universal else "some"
            subjects = [*restricted[restriction], *filter(is_named, [restriction])]
            targets = self._classes(filler)
            self._budget.spend(len(subjects) * len(targets))
            for subject, target in product(subjects, targets):
                yield Statement(subject, relation, target, form, bool(inverted))

    def instance_triples(self, properties: Iterable[str]) -> Iterator[Statement]:
        for iri in filter(is_named, properties):
            for subject, _, target in self._select(_INSTANCE_TRIPLES, property=NamedNode(iri)):
                yield Statement(subject, iri, target, "instance")

    def subclasses(self) -> dict[str, list[str]]:
        """The direct subclasses of each named class. Equivalent classes are each other's."""
        pairs = [(above, below) for below, above in self._superclasses]
        for union, members in self._select(_UNIONS):
            pairs += [(union, member) for member in self._classes(members)]
        for intersection, members in self._select(_INTERSECTIONS):
            pairs += [(member, intersection) for member in self._classes(members)]
        return grouped(pair for pair in pairs if all(map(is_named, pair)))

    def things(self) -> set[str]:
        """Every declared class and instance."""
        others = {iri for (iri,) in self._select(_NOT_THINGS)} | self.properties
        classes = {iri for classes in self.types.values() for iri in classes}
        classes.update(self.aliases.values(), *self._superclasses)
        return set(filter(is_named, (self.types.keys() | classes) - others))

    def implications(self) -> list[Implication]:
        same = [(one, other, False) for one in self.properties for other in self._same.get(one, ())]
        return same + [
            (source, heir, query is _OTHER_WAY)
            for query in (_SAME_WAY, _OTHER_WAY)
            for source, heir in self._select(query)
        ]

    def uses(self) -> dict[str, int]:
        """How many triples and restrictions relate things by each of the user's properties."""
        return {
            iri: int(count) for iri, count in self._select(_USES, spell=_label) if is_named(iri)
        }

    def labels(self) -> dict[str, list[str]]:
        return grouped(self._select(_LABELS, spell=_label))

    def missing_imports(self) -> list[str]:
        return sorted(iri for (iri,) in self._select(_IMPORTS))

    def _operands_of(self, expression: str) -> set[str]:
        return self._budget.reachable(expression, self._operands)

    def _classes(self, expression: str) -> list[str]:
        return list(filter(is_named, self._operands_of(expression)))

    def _select(
        self, query: str, spell: Callable[[Any], str | None] = _node, **bound: NamedNode
    ) -> list[tuple[Any, ...]]:
        terms: Any = {Variable(name): term for name, term in bound.items()}
        rows: Any = self._store.query(query, prefixes=_PREFIXES, substitutions=terms)
        found = [tuple(map(spell, row)) for row in islice(rows, self._most_rows)]
        if len(found) == self._most_rows:
            raise FaultwiseError(
                "a restriction or class has very many definitions at once; give each its own node"
            )
        if self.aliases:
            return [tuple(self.aliases.get(str(node), node) for node in row) for row in found]
        return found
