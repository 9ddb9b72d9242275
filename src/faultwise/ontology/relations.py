"""Which relations carry dependence, how strongly and which way (the paper's section 4.2)."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real

from faultwise.errors import FaultwiseError, suggestion
from faultwise.ontology.names import local_name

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

Implication = tuple[str, str, bool]
"""A property, another that takes its meaning from it, and whether that is the other way round."""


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
    heirs = defaultdict(list)
    for source, heir, inverted in (*sorted(implications), *_standard_inverses(built_in)):
        heirs[source].append((heir, inverted))
    selected: dict[str, Relation] = {}
    for seeds in (chosen, built_in if standard else {}):
        waiting = deque(seeds.items())
        while waiting:
            iri, relation = waiting.popleft()
            if iri not in selected:
                selected[iri] = relation
                waiting.extend(
                    (heir, relation.inverse if inverted else relation)
                    for heir, inverted in heirs[iri]
                )
    return {iri: relation for iri, relation in selected.items() if relation.weight < float("inf")}


def _standard_inverses(iris: Iterable[str]) -> Iterable[Implication]:
    """Files seldom come with the vocabulary that declares these."""
    for iri in iris:
        name = local_name(iri)
        for forth, back, _ in _STANDARD:
            if name in (forth, back):
                yield iri, iri.removesuffix(name) + (back if name == forth else forth), True
