"""From an ontology and bindings to components, dependences and a structure prior."""

from faultwise.ontology.bindings import Suggestion, suggest_bindings, write_suggestions
from faultwise.ontology.equipment import Description, Equipment, PriorOptions, read_equipment
from faultwise.ontology.graph import Ontology, read_ontology
from faultwise.ontology.links import Relation
from faultwise.ontology.skeleton import Edge, Skeleton, write_skeleton

__all__ = [
    "Description",
    "Edge",
    "Equipment",
    "Ontology",
    "PriorOptions",
    "Relation",
    "Skeleton",
    "Suggestion",
    "read_equipment",
    "read_ontology",
    "suggest_bindings",
    "write_skeleton",
    "write_suggestions",
]
