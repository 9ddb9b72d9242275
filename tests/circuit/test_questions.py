"""Ranked faults, explanations and the next test."""

from dataclasses import replace

import numpy as np
import pytest

import faultwise as fw
from faultwise.network import Network, Node
from tests.circuit import naive


def test_faults_are_ranked_by_posterior():
    answer = fw.compile(naive.two_parts()).query({"lamp": "dark"})
    assert answer.faults() == [
        ("battery", "flat", pytest.approx(0.2 / 0.28)),
        ("bulb", "blown", pytest.approx(0.1 / 0.28)),
    ]
    assert answer.faults({"coin": "tails"}) == [("coin", "tails", pytest.approx(0.5))]


def test_a_network_without_fault_marks_asks_for_them():
    circuit = fw.compile(naive.random_network(0))
    for question in (circuit.query().faults, circuit.next_tests):
        with pytest.raises(fw.FaultwiseError, match="marks no state as a fault"):
            question()


@pytest.mark.parametrize("over", [None, ["n1", "n3", "n4", "n6"]])
def test_the_explanation_is_the_likeliest_joint_state(over):
    for seed in range(30):
        network = naive.random_network(seed)
        evidence = naive.random_evidence(network, seed)
        found = fw.compile(network).explain(evidence, over)
        assert set(found.states) == set(over or network.by_name)
        chances = naive.marginal(network, naive.joint(network, evidence), *found.states)
        chosen = tuple(network[name].index(state) for name, state in found.states.items())
        assert found.probability == pytest.approx(chances.max())
        assert chances[chosen] == pytest.approx(chances.max())


def test_the_explanation_lists_its_faults_and_does_not_underflow():
    evidence = {f"sensor{at}": "alarm" for at in range(200)}
    found = fw.compile(naive.many_sensors(200)).explain(evidence)
    assert found.faults == {"part": "failed"}
    assert found.probability == pytest.approx(1)


def test_the_likeliest_states_of_single_nodes_may_be_impossible_together():
    states = tuple(map(str, range(12)))
    cause = Node("cause", states, np.arange(50, 62) / 666)
    parts = [
        Node(f"part{s}", ("ok", "failed"), np.eye(2)[np.eye(12, dtype=int)[int(s)]], ("cause",))
        for s in states
    ]
    found = fw.compile(Network((cause, *parts))).explain(over=[part.name for part in parts])
    assert [name for name, state in found.states.items() if state == "failed"] == ["part11"]
    assert found.probability == pytest.approx(61 / 666)


def test_an_explanation_that_is_not_proven_is_refused(monkeypatch):
    monkeypatch.setattr("faultwise.circuit.queries._MOST_BRANCHES", 5)
    coins = Network([Node(f"coin{at}", ("heads", "tails"), [0.5, 0.5]) for at in range(8)])
    with pytest.raises(fw.FaultwiseError, match="no joint state of these 8 nodes stands out"):
        fw.compile(coins).explain(over=coins.by_name)


def mutual_information(pair):
    independent = np.outer(pair.sum(axis=1), pair.sum(axis=0))
    return (pair[pair > 0] * np.log2(pair[pair > 0] / independent[pair > 0])).sum()


def test_gain_is_the_mutual_information_with_the_nodes_in_question():
    checked = 0
    for seed in range(15):
        network = naive.random_network(seed)
        evidence = naive.random_evidence(network, seed)
        masses = naive.joint(network, evidence)
        for test in fw.compile(network).next_tests(evidence, about=["n0", "n1"]):
            pairs = [naive.marginal(network, masses, test.node, name) for name in ("n0", "n1")]
            assert test.gain == pytest.approx(sum(map(mutual_information, pairs)), abs=1e-9)
            checked += test.gain > 0
    assert checked > 10


def test_tests_are_ranked_by_gain_per_cost():
    circuit = fw.compile(naive.two_parts())
    assert [test.node for test in circuit.next_tests({"lamp": "dark"})] == ["volts", "coin"]
    for cost, best in ((0.1, "lamp"), (10, "volts")):
        assert circuit.next_tests(tests={"lamp": cost, "volts": 1})[0].node == best
    with pytest.raises(fw.FaultwiseError, match="cost of testing 'lamp' must be 0 or more"):
        circuit.next_tests(tests={"lamp": -1})


def test_only_marked_observations_are_offered_where_there_are_any():
    nodes = [replace(n, role="observation") if n.name == "coin" else n for n in naive.two_parts()]
    assert [test.node for test in fw.compile(Network(nodes)).next_tests()] == ["coin"]
