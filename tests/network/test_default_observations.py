"""GeNIe's observations that have a default state, and those that are not ranked as tests."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.cli import main
from faultwise.network import Network

SIGN = """<cpt id="{}" diagtype="observation" {}><state id="seen"/><state id="unseen" {}/>
<parents>pump</parents><probabilities>0.1 0.9 0.8 0.2</probabilities></cpt>"""
PUMP = f"""<smile version="1.0" id="n"><nodes>
<cpt id="pump" diagtype="target"><state id="ok"/><state id="worn" fault="true"/>
<probabilities>0.9 0.1</probabilities></cpt>
{SIGN.format("alarm", "", 'default="true"')}{SIGN.format("noise", "", "")}
{SIGN.format("smell", "", "")}{SIGN.format("gauge", 'ranked="true"', "")}</nodes></smile>"""
WITH_DEFAULT = 0.1 * 0.8 * 0.2 / (0.1 * 0.8 * 0.2 + 0.9 * 0.1 * 0.9)
WITHOUT = 0.1 * 0.8 / (0.1 * 0.8 + 0.9 * 0.1)


@pytest.fixture
def network(tmp_path):
    (tmp_path / "pump.xdsl").write_text(PUMP)
    return fw.read_network(tmp_path / "pump.xdsl")


@pytest.mark.parametrize(
    ("alarm", "worn"),
    [({}, WITH_DEFAULT), ({"alarm": "unseen"}, WITH_DEFAULT), ({"alarm": None}, WITHOUT)],
)
def test_a_default_is_evidence_unless_its_node_is_mentioned(network, alarm, worn):
    evidence = {"noise": "seen", **alarm}
    table = pl.DataFrame([evidence], schema=dict.fromkeys(evidence, pl.String))
    circuit, monitor = fw.compile(network), fw.Monitor(network)
    found = [
        circuit.query(evidence)["pump"]["worn"],
        circuit.query_batch(table)["pump=worn"][0],
        monitor.run(table)["pump=worn"][0],
        monitor.step(evidence)["pump"]["worn"],
    ]
    np.testing.assert_allclose(found, worn)


def test_a_default_counts_in_a_query_without_evidence(network):
    assert fw.compile(network).query()["pump"]["worn"] == pytest.approx(0.02 / 0.83)


def test_only_ranked_observations_are_offered_as_tests(network):
    circuit = fw.compile(network)
    assert [test.node for test in circuit.next_tests({"noise": "seen"})] == ["gauge"]
    assert [test.node for test in fw.Monitor(network).step({}).next_tests()] == ["gauge"]
    assert [test.node for test in circuit.next_tests({}, tests=["smell"])] == ["smell"]


def test_a_file_that_ranks_no_observation_offers_them_all(tmp_path):
    (tmp_path / "pump.xdsl").write_text(PUMP.replace('ranked="true"', ""))
    tests = fw.compile(fw.read_network(tmp_path / "pump.xdsl")).next_tests({})
    assert {test.node for test in tests} == {"noise", "smell", "gauge"}


@pytest.mark.parametrize("suffix", [".bif", ".bifxml", ".net", ".xdsl"])
@pytest.mark.parametrize("role", ["observation", ""])
def test_defaults_and_ranks_come_back_from_every_format(network, tmp_path, suffix, role):
    written = Network([node if node.faults else replace(node, role=role) for node in network])
    fw.write_network(written, tmp_path / f"again{suffix}")
    again = fw.read_network(tmp_path / f"again{suffix}")
    assert [(n.default, n.ranked) for n in again] == [(n.default, n.ranked) for n in written]


def test_query_lists_the_defaults_that_it_entered(network, tmp_path, capsys):
    assert main(["query", str(tmp_path / "pump.xdsl"), "noise=seen"]) == 0
    assert "alarm=unseen" in capsys.readouterr().out
    assert main(["query", str(tmp_path / "pump.xdsl"), "noise=seen", "alarm="]) == 0
    assert f"{WITHOUT:.4f}" in capsys.readouterr().out


def test_genies_fuel_system_blames_the_filters_as_with_its_defaults_entered(shared_data):
    circuit = fw.compile(fw.read_network(shared_data / "network-formats/EngineFuelSystem.xdsl"))
    answer = circuit.query({"FuelPressDrop": "Present"})
    assert answer["FuelFilters"]["Defective"] == pytest.approx(0.084, abs=5e-4)
    offered = {test.node for test in circuit.next_tests({})}
    assert offered == {"FuelSightGlass", "Visual", "PressGauge", "LoadTest"}
