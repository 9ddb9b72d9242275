"""Inputs that trip other tools, and that cross several packages."""

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.network import DynamicNetwork, Network, Node, unroll


def persistent_pair():
    """A -> B, and each also depends on its own past."""
    states, given_a = ("ok", "bad"), [[0.9, 0.1], [0.3, 0.7]]
    first = [Node("A", states, [0.8, 0.2]), Node("B", states, given_a, parents=["A"])]
    later = [
        Node("A", states, [[0.95, 0.05], [0.1, 0.9]], previous=["A"]),
        Node("B", states, [given_a, [[0.4, 0.6], [0.05, 0.95]]], parents=["A"], previous=["B"]),
    ]
    return DynamicNetwork(Network(first), Network(later))


def test_two_persistent_nodes_with_evidence_at_some_steps_equal_the_unrolled_network():
    network = persistent_pair()
    monitor = fw.Monitor(network)
    *_, last = map(monitor.step, [{"B": "bad"}, {}, {}, {"B": "ok"}, {}])
    answer = fw.compile(unroll(network, 5)).query({"B_0": "bad", "B_3": "ok"})
    assert last["A"] == pytest.approx(answer["A_4"])
    assert last["B"] == pytest.approx(answer["B_4"])


def test_a_hundred_thousand_steps_equal_a_batch_run():
    network = persistent_pair()
    readings = np.random.default_rng(0).choice(["ok", "bad"], 100_000).tolist()
    monitor = fw.Monitor(network)
    stepped = [monitor.step({"B": reading})["A"]["bad"] for reading in readings]
    batch = fw.Monitor(network).run(pl.DataFrame({"B": readings}))["A=bad"].to_numpy()
    np.testing.assert_allclose(stepped, batch, equal_nan=False)


@pytest.mark.parametrize("suffix", [".bif", ".bifxml", ".net", ".xdsl"])
def test_states_0_and_1_give_the_same_answers_once_saved_and_reloaded(suffix, tmp_path):
    random = np.random.default_rng(0)
    worn = random.random(500) < 0.3
    table = pl.DataFrame({"worn": worn, "noisy": worn ^ (random.random(500) < 0.1)}).cast(pl.Int64)
    network = fw.learn_network(table)
    fw.write_network(network, tmp_path / f"net{suffix}")
    before, after = fw.compile(network), fw.compile(fw.read_network(tmp_path / f"net{suffix}"))
    for reading in (1, 1.0, "1"):
        answer = after.query({"noisy": reading})["worn"]
        assert answer == pytest.approx(before.query({"noisy": 1})["worn"])
        assert answer["1"] > 0.5


def test_a_constant_sensor_a_repeated_log_and_an_unseen_state_change_no_diagnosis():
    random = np.random.default_rng(0)
    load, is_open = random.normal(size=400), random.random(400) < 0.5
    flow = load + is_open + 0.1 * random.normal(size=400)
    log = pl.DataFrame({"load": load, "flow": flow, "valve": np.where(is_open, "open", "shut")})
    plain, padded = fw.Diagnoser().fit(log), fw.Diagnoser().fit([log.with_columns(spare=2.5)] * 2)
    summary = "\n".join(padded.fitted.summary)
    assert "Constant, so any change is a finding: spare" in summary
    assert "given twice: 400 rows" in summary
    found = padded.diagnose(log.with_columns(spare=2.5))
    assert found["diagnosis"].equals(plain.diagnose(log)["diagnosis"])
    with pytest.warns(fw.LogWarning, match="valve.*'stuck'"):
        unseen = plain.diagnose(log.with_columns(valve=pl.lit("stuck")))
    assert unseen.equals(plain.diagnose(log.with_columns(valve=pl.lit(None, pl.String))))
