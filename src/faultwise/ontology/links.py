"""Which relations carry dependence (the paper's section 4.2), and the links that they give."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from numbers import Real
from typing import NamedTuple

from faultwise.errors import FaultwiseError, suggestion
from faultwise.ontology.names import local_name
from faultwise.ontology.rdf import SMALLER
from faultwise.ontology.statements import Implication, Statement, StepBudget, is_named

MAX_LINKS = 1_000_000
_OPPOSITES = {
    "has-part": "part-of",
    "part-of": "has-part",
    "feeds": "fed-by",
    "fed-by": "feeds",
    "undirected": "undirected",
}


@dataclass(frozen=True)
class Relation:
    """What a property means for the plant."""

    weight: float = 1.0
    """The length of its links: the lower, the stronger. An infinite weight turns it off."""
    direction: str = "undirected"
    """Read as "subject has-part object"; also part-of, feeds, fed-by or undirected."""

    def __post_init__(self) -> None:
        if not (isinstance(self.weight, Real) and float(self.weight) > 0):
            raise FaultwiseError(f"a relation's weight must be above 0, not {self.weight!r}")
        if self.direction not in _OPPOSITES:
            remedy = suggestion(self.direction, _OPPOSITES)
            raise FaultwiseError(f"a relation has no direction {self.direction!r}; {remedy}")

    @property
    def inverse(self) -> "Relation":
        return Relation(self.weight, _OPPOSITES[self.direction])


# Each vocabulary has moved between namespaces, and files in use have all of them.
VOCABULARIES = re.compile(
    r"https?://(w3id\.org/(seas/|(def/)?saref|rec#)|saref\.etsi\.org/"
    r"|(brickschema|buildsys)\.org/|www\.w3\.org/ns/(ssn|sosa)/)"
)

_CONTAINS = Relation(1.0, "has-part")
_HAS_SUBSYSTEM = Relation(1.2, "has-part")
_CONNECTED = Relation(1.4)
_FEEDS = Relation(_CONNECTED.weight, "feeds")
_STANDARD = (
    ("contains", "isContainedIn", _CONTAINS),
    ("isLocationOf", "hasLocation", _CONTAINS),
    ("isLocationOf", "locatedIn", _CONTAINS),
    ("hasPoint", "isPointOf", _CONTAINS),
    ("hosts", "isHostedBy", _CONTAINS),
    ("hasSubSystem", "subSystemOf", _HAS_SUBSYSTEM),
    ("hasSubSystem", "isSubSystemOf", _HAS_SUBSYSTEM),
    ("hasPart", "isPartOf", _HAS_SUBSYSTEM),
    ("hasSpace", "isSpaceOf", _HAS_SUBSYSTEM),
    ("consistsOf", "isPartOf", _HAS_SUBSYSTEM),
    ("connectedTo", "connectedTo", _CONNECTED),
    ("feeds", "isFedBy", _FEEDS),
    ("controls", "isControlledBy", _FEEDS),
    ("hasSubMeter", "isSubMeterOf", _FEEDS),
    # A meter is as near to its load as a point is, but one meter may serve several loads.
    ("meters", "isMeteredBy", Relation(_CONTAINS.weight)),
    # SEAS also spells a connection out, in two steps or in four; both add up to connectedTo.
    ("connectedThrough", "connectsSystem", Relation(_CONNECTED.weight / 2)),
    ("connectsAt", "connectionPointOf", Relation(_CONNECTED.weight / 4)),
    ("connectsSystemThrough", "connectsSystemAt", Relation(_CONNECTED.weight / 4)),
)
_MEANINGS = {back: relation.inverse for _, back, relation in _STANDARD} | {
    forth: relation for forth, _, relation in _STANDARD
}


def select_relations(
    properties: Iterable[str],
    implications: Iterable[Implication],
    chosen: Mapping[str, Relation],
    standard: bool,
) -> dict[str, Relation]:
    """The meaning of every selected property. A choice reaches its inverses and sub-properties."""
    built_in = {
        iri: _MEANINGS[local_name(iri)]
        for iri in sorted(properties)
        if VOCABULARIES.match(iri) and local_name(iri) in _MEANINGS
    }
    derived = defaultdict(list)
    for source, implied, inverted in (*sorted(implications), *_standard_inverses(built_in)):
        derived[source].append((implied, inverted))
    selected: dict[str, Relation] = {}
    for seeds in (chosen, built_in if standard else {}):
        waiting = deque(seeds.items())
        while waiting:
            iri, relation = waiting.popleft()
            if iri not in selected:
                selected[iri] = relation
                waiting.extend(
                    (implied, relation.inverse if inverted else relation)
                    for implied, inverted in derived[iri]
                )
    return {iri: relation for iri, relation in selected.items() if relation.weight < float("inf")}


def _standard_inverses(iris: Iterable[str]) -> Iterable[Implication]:
    """Files seldom come with the vocabulary that declares these."""
    for iri in iris:
        name = local_name(iri)
        for forth, back, _ in _STANDARD:
            if name in (forth, back):
                yield iri, iri.removesuffix(name) + (back if name == forth else forth), True


class Link(NamedTuple):
    """Two IRIs, with the whole or the feeder first."""

    source: str
    target: str
    weight: float
    direction: str
    """has-part, feeds or undirected."""
    property: str
    inherited: bool = False


def stated_link(statement: Statement, relations: Mapping[str, Relation]) -> Link:
    relation = relations[statement.property]
    relation = relation.inverse if statement.inverted else relation
    ends = statement.subject, statement.object
    if relation.direction in ("part-of", "fed-by"):
        ends, relation = (statement.object, statement.subject), relation.inverse
    return Link(*ends, relation.weight, relation.direction, statement.property)


def inferred_links(
    statements: Iterable[Statement],
    relations: Mapping[str, Relation],
    subclasses: Mapping[str, Sequence[str]],
    types: Mapping[str, Sequence[str]],
) -> list[Link]:
    """Each statement's link, and the same between the subclasses and instances of its two ends.

    `rdfs:subClassOf` is never a link itself: all parts descend from some "System", and would be
    two steps apart.
    """
    stated = {statement: stated_link(statement, relations) for statement in statements}
    descendants = _Descendants(stated.values(), subclasses, types)
    links, derived, count = [], [], 0
    for statement, link in stated.items():
        subject, filler = statement.subject, statement.object
        # "A pump connects only to equipment" gives a type, as a vocabulary's own axioms do.
        generic = statement.form != "instance" and subject in descendants.all(filler)
        if generic and statement.form == "only":
            continue
        links.append(link)
        if generic or (VOCABULARIES.match(subject) and VOCABULARIES.match(filler)):
            continue
        filler_is_whole = link.direction == "has-part" and link.source == filler
        ends = {
            filler: descendants.all(filler) if filler_is_whole else descendants.unplaced(filler),
            subject: descendants.all(subject),
        }
        if inherited := len(ends[subject]) * len(ends[filler]) - 1:
            derived.append((link, ends[link.source], ends[link.target]))
            count += inherited
    if len(links) + count > MAX_LINKS:
        raise FaultwiseError(
            f"the ontology implies more than {MAX_LINKS:,} links; {SMALLER}, "
            "or choose fewer relations"
        )
    return links + [
        Link(*pair, link.weight, link.direction, link.property, inherited=True)
        for link, sources, targets in derived
        for pair in product(sources, targets)
        if pair != link[:2]
    ]


class _Descendants:
    """The subclasses of a class, at any remove, and their instances with no link of their own.

    Instances that are linked must not inherit: one turbine's gearbox is not in another's nacelle.
    """

    def __init__(
        self,
        links: Collection[Link],
        subclasses: Mapping[str, Sequence[str]],
        types: Mapping[str, Sequence[str]],
    ) -> None:
        linked = {end for link in links for end in link[:2]}
        placed = {link.target for link in links if link.direction == "has-part"}
        direct = defaultdict(set, {iri: set(below) for iri, below in subclasses.items()})
        for instance, classes in types.items():
            if is_named(instance) and instance not in linked:
                for iri in classes:
                    direct[iri].add(instance)
        free = {iri: below - placed for iri, below in direct.items()}
        budget = StepBudget()
        self.all = cache(lambda iri: budget.reachable(iri, direct))
        self.unplaced = cache(lambda iri: budget.reachable(iri, free))
        """Less those that are placed in a whole: a gearbox's bearing is not the generator's."""
