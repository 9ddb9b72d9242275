import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.circuit import TooLargeError
from faultwise.circuit.sampling import propagate, random_stream, sample, sampler_tables
from faultwise.network import MISSING, Network, Node
from tests.circuit import naive


def test_forward_samples_follow_the_joint_distribution():
    network = naive.random_network(2, count=5)
    expected = naive.joint(network, {})
    shares = np.zeros_like(expected)
    np.add.at(shares, tuple(sample(network, 100_000)), 1e-5)
    np.testing.assert_allclose(shares, expected, atol=0.006)
    assert not shares[expected == 0].any()


def test_a_slice_is_drawn_given_the_slice_before():
    flip = Network((Node("bit", ("0", "1"), [[0, 1], [1, 0]], previous=("bit",)),))
    states, observed = np.array([[9, 9, 9], [0, 1, 0]], np.int32), np.array([MISSING], np.int32)
    propagate(sampler_tables(flip), observed, np.ones(0), states, np.zeros(3), random_stream(0))
    assert states[0].tolist() == [1, 0, 1]


def test_estimates_agree_with_enumeration_within_their_standard_error():
    for seed in range(25):
        network = naive.random_network(seed)
        evidence = naive.random_evidence(network, seed)
        masses, answer = (
            naive.joint(network, evidence),
            fw.compile(network, "sampling").query(evidence),
        )
        expected = naive.all_marginals(network, masses)
        np.testing.assert_allclose(answer.probabilities, expected, atol=4 * answer.standard_error)
        assert answer.probability == pytest.approx(masses.sum(), rel=0.04)


def test_the_seed_fixes_the_estimate():
    def estimate(seed):
        return fw.compile(naive.two_parts(), "sampling", seed=seed).query({"lamp": "dark"})

    assert estimate(1) == estimate(1) != estimate(2)


def test_rare_evidence_is_reached_and_does_not_underflow():
    evidence = {f"sensor{at}": "alarm" for at in range(200)}
    answer = fw.compile(naive.many_sensors(200), "sampling").query(evidence)
    assert answer["part"]["failed"] == pytest.approx(1)
    assert answer.log_probability == pytest.approx(np.log(0.5) + 200 * np.log(0.002), abs=0.05)


def test_evidence_that_no_draw_meets_is_an_error():
    sampler = fw.compile(naive.two_parts(), "sampling", samples=100)
    with pytest.raises(fw.FaultwiseError, match="bulb, lamp is impossible or too rare"):
        sampler.query({"bulb": "blown", "lamp": "lit"})


def test_a_sampled_batch_is_close_to_the_exact_one():
    table = pl.DataFrame(
        {"lamp": ["dark", "lit", "dark", "lit"], "bulb": [None, "ok", None, "blown"]}
    )
    exact, sampled = (
        fw.compile(naive.two_parts(), method).query_batch(table, strict=False)
        for method in ("exact", "sampling")
    )
    assert sampled.columns == exact.columns
    np.testing.assert_allclose(sampled.to_numpy(), exact.to_numpy(), atol=0.02)


def test_munin1_is_refused_under_a_limit_and_then_sampled(shared_data):
    network = fw.read_network(shared_data / "networks" / "munin1.bif")
    with pytest.raises(TooLargeError):
        fw.compile(network, limit=10**7)
    parents = {parent for parent, _ in network.arcs}
    world = zip(network, sample(network, 1)[:, 0], strict=True)
    evidence = {node.name: node.states[state] for node, state in world if node.name not in parents}
    assert fw.compile(network, "sampling", samples=1000).query(evidence).effective_samples >= 1000
