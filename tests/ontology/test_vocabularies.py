"""Things with several names, the standard vocabularies' links, and relations that give none."""

import pickle

import pytest

from faultwise.cli import main
from faultwise.ontology import read_equipment

PARTS = ":w brick:hasPart :a . :v brick:hasPart :b ."


@pytest.mark.parametrize(
    "same",
    [
        ":a owl:sameAs :b .",
        ":b owl:sameAs :a .",
        ":a owl:sameAs :c . :b owl:sameAs :c .",
        ":a owl:sameAs [ owl:sameAs :b ] .",
    ],
)
def test_names_that_are_declared_the_same_are_one_component(read, same):
    ontology = pickle.loads(pickle.dumps(read(PARTS + same)))
    assert len(ontology.components) == 3
    assert ontology.dependence("a", "b") == 1
    assert ontology.dependence("w", "v") == pytest.approx(1 / 2.4)
    assert not ontology.unused


def test_things_that_are_the_same_as_one_literal_stay_apart(read):
    ontology = read(PARTS + ':a owl:sameAs "n/a" . :b owl:sameAs "n/a" .')
    assert len(ontology.components) == 4
    assert ontology.dependence("w", "v") == 0


def test_columns_bound_to_two_names_of_one_thing_share_a_component(read):
    ontology = read(PARTS + ':a owl:sameAs :b . :b rdfs:label "Feed pump" .')
    equipment = read_equipment(ontology, {"x": "a", "y": "b", "z": "Feed pump"})
    assert list(equipment.members.values()) == [("x", "y", "z")]


def test_a_property_that_is_the_same_as_a_known_one_links(read):
    ontology = read(":has owl:sameAs brick:hasPart . :w :has :a .")
    assert ontology.dependence("w", "a") == pytest.approx(1 / 1.2)


@pytest.mark.parametrize(
    ("relation", "weight"),
    [
        ("<http://www.w3.org/ns/sosa/isSubSystemOf>", 1.2),
        ("<http://www.w3.org/ns/sosa/hasSubSystem>", 1.2),
        ("<http://www.w3.org/ns/ssn/hasSubSystem>", 1.2),
        ("brick:meters", 1),
        ("brick:isMeteredBy", 1),
        ("brick:hasSubMeter", 1.4),
        ("brick:isSubMeterOf", 1.4),
        ("brick:controls", 1.4),
        ("brick:isControlledBy", 1.4),
    ],
)
def test_a_standard_relation_links_with_no_set_up(read, relation, weight):
    assert read(f":a {relation} :b .").dependence("a", "b") == pytest.approx(1 / weight)


def test_inspect_names_the_relations_that_it_did_not_use(read, tmp_path, capsys):
    text = PARTS + ':w :drives :v . :a :drives :b . :a :cools :v . :a :maker "Acme" . :a a :Pump .'
    assert read(text).unused == {":drives": 2, ":cools": 1}
    assert main(["ontology", "inspect", str(tmp_path / "plant.ttl")]) == 0
    _, unused = capsys.readouterr().out.split("Not used")
    assert ":drives" in unused
    assert "hasPart" not in unused
