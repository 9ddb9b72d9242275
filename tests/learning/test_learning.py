from pathlib import Path

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.cli import main
from faultwise.learning import learn_parameters, log_likelihood, sample
from faultwise.learning.parameters import FamilyCounter
from faultwise.network import Network, Node, unroll
from faultwise.ontology import read_equipment
from faultwise.plants import turbine
from faultwise.structure import compare_structures
from tests.circuit import naive

STATES = ("no", "yes")
PUMP = Network(
    (
        Node("wear", STATES, [0.7, 0.3]),
        Node("load", STATES, [0.5, 0.5]),
        Node(
            "heat", STATES, [[[0.95, 0.05], [0.6, 0.4]], [[0.3, 0.7], [0.1, 0.9]]], ("wear", "load")
        ),
        Node("alarm", STATES, [[0.9, 0.1], [0.2, 0.8]], ("heat",)),
    )
)


def largest_error(network):
    return max(np.abs(network[node.name].table - node.table).max() for node in PUMP)


def test_a_sampled_network_is_learned_back():
    learned, unseen = fw.learn_network(sample(PUMP, 5000)), sample(PUMP, 2000, seed=1)
    assert compare_structures(learned.arcs, PUMP.arcs).distance == 0
    assert largest_error(learned) < 0.04
    assert log_likelihood(learned, unseen) == pytest.approx(log_likelihood(PUMP, unseen), abs=0.01)


@pytest.mark.parametrize(("smoothing", "expected"), [(0, [1, 0]), (2, [0.8, 0.2])])
def test_tables_are_smoothed_counts_and_unseen_cases_are_uniform(smoothing, expected):
    table = pl.DataFrame({node.name: ["no"] * 3 for node in PUMP})
    learned = learn_parameters(PUMP, table, smoothing=smoothing)
    assert learned["alarm"].table == pytest.approx(np.array([expected, [0.5, 0.5]]))


@pytest.mark.parametrize("largest_circuit", [1 << 20, 1])
@pytest.mark.parametrize("smoothing", [0, 1])
def test_em_is_unbiased_where_dropping_rows_is_not(monkeypatch, largest_circuit, smoothing):
    monkeypatch.setattr("faultwise.learning.parameters._LARGEST_CIRCUIT", largest_circuit)
    hidden = (pl.col("alarm") == "yes") & (pl.int_range(pl.len()) % 3 > 0)
    table = sample(PUMP, 12_000).with_columns(pl.when(~hidden).then("heat").alias("heat"))
    assert largest_error(learn_parameters(PUMP, table, smoothing=smoothing)) < 0.03
    assert largest_error(learn_parameters(PUMP, table.drop_nulls())) > 0.1


def test_likelihood_sums_out_blanks_and_refuses_unknown_states():
    table = pl.DataFrame({"wear": ["yes", None], "heat": ["yes", None]})
    assert log_likelihood(PUMP, table) == pytest.approx(np.log(0.3 * 0.8) / 2)
    with pytest.raises(fw.FaultwiseError, match="stuck"):
        log_likelihood(PUMP, pl.DataFrame({"wear": ["stuck"]}))


@pytest.mark.parametrize("suffix", [".bif", ".xdsl", ".net", ".xmlbif"])
def test_a_learned_file_answers_queries_on_raw_values(tmp_path, suffix, capsys):
    random = np.random.default_rng(0)
    worn = random.random(2000) < 0.25
    table = pl.DataFrame({"worn": worn.astype(int), "oil heat": random.normal(-5 + 20 * worn, 2)})
    table.with_columns(site=pl.lit("north")).write_csv(tmp_path / "log.csv")
    assert main(["learn", str(tmp_path / "log.csv"), "-o", str(tmp_path / f"n{suffix}")]) == 0
    assert "Binned: oil heat" in capsys.readouterr().out
    network = fw.read_network(tmp_path / f"n{suffix}")
    assert fw.compile(network).query({"oil heat": 16.2, "site": "north"})["worn"]["1"] > 0.9
    assert fw.compile(network).query({"oil heat": -6})["worn"]["1"] < 0.01
    # Other tools refuse a node with one state.
    assert min(len(node.states) for node in network) == 2


def test_a_network_over_two_slices_can_be_monitored():
    random = np.random.default_rng(0)
    wear = np.cumsum(random.random((40, 100)) < 0.05, axis=1) % 2
    noise = np.where(
        random.random(wear.shape) < 0.1, np.nan, wear ^ (random.random(wear.shape) < 0.2)
    )
    runs = [
        pl.DataFrame({"wear": own, "noise": heard}) for own, heard in zip(wear, noise, strict=True)
    ]
    network = fw.learn_network(runs, dynamic=True)
    assert network.later["wear"].previous == ("wear",)
    assert network.later["wear"].table.diagonal() == pytest.approx([0.95, 0.95], abs=0.02)
    monitor = fw.Monitor(network)
    beliefs = [monitor.step({"noise": 1})["wear"]["1"] for _ in range(8)]
    assert beliefs[0] < 0.5 < 0.9 < beliefs[-1]


def test_one_run_is_enough_to_read_a_sensor_in_slice_zero():
    random = np.random.default_rng(0)
    wear = np.cumsum(random.random(3000) < 0.05) % 2
    table = pl.DataFrame({"wear": wear, "noise": wear ^ (random.random(3000) < 0.1)})
    first = fw.learn_network(table, dynamic=True).first
    assert first["noise"].table.diagonal() == pytest.approx([0.9, 0.9], abs=0.03)


def test_an_ontology_steers_the_search_from_python_and_from_the_command(tmp_path):
    files = turbine.write_example(tmp_path)
    table = pl.read_csv(files.healthy).gather_every(100)
    table.write_csv(tmp_path / "few.csv")
    described = {"ontology": files.ontology, "bind": files.bindings}
    informed = fw.learn_network(table, **described)
    words = ["learn", str(tmp_path / "few.csv"), "-o", str(tmp_path / "n.bif")]
    assert main([*words, "--ontology", str(files.ontology), "--bind", str(files.bindings)]) == 0
    assert set(fw.read_network(tmp_path / "n.bif").arcs) == set(informed.arcs)
    prior = read_equipment(files.ontology, files.bindings).knowledge
    steered = fw.learn_structure(table, knowledge=prior)
    assert steered.score > fw.learn_structure(table).score
    assert f"score {steered.score:,.1f}" in informed.description


@pytest.mark.parametrize("option", ["--start", "--ontology"])
def test_the_command_never_writes_over_an_input(tmp_path, capsys, option):
    sample(PUMP, 50).write_csv(tmp_path / "t.csv")
    (given := tmp_path / "plant.xml").write_text("an engineer's work")
    assert main(["learn", str(tmp_path / "t.csv"), option, str(given), "-o", str(given)]) == 1
    assert "also an input" in capsys.readouterr().err
    assert given.read_text() == "an engineer's work"


@pytest.mark.parametrize(
    "rule",
    [
        ["--forbid", "wear", "heat"],
        ["--require", "alarm", "wear"],
        ["--tier", "alarm", "--tier", "wear"],
        ["--max-parents", "1"],
    ],
)
def test_a_start_from_an_ontology_gives_way_to_the_users_rules(tmp_path, monkeypatch, rule):
    monkeypatch.chdir(tmp_path)
    sample(PUMP, 500).write_csv("t.csv")
    Path("p.ttl").write_text(
        "@prefix : <urn:p#> . @prefix seas: <https://w3id.org/seas/> ."
        ":Pump seas:hasSubSystem :Seal . :Seal seas:hasSubSystem :Probe ."
    )
    Path("b.csv").write_text("column,component\nwear,Pump\nheat,Seal\nalarm,Probe\n")
    words = ["learn", "t.csv", "-o", "n.bif", "--ontology", "p.ttl", "--bind", "b.csv", *rule]
    assert main([*words, "--scenario", "start"]) == 0
    assert main([*words, "--scenario", "enforce"]) == 1


def test_the_command_honours_knowledge_and_prints_strengths(tmp_path, capsys):
    sample(PUMP, 2000).write_csv(tmp_path / "t.csv")
    words = ["learn", str(tmp_path / "t.csv"), "-o", str(tmp_path / "n.bif"), "--bootstrap", "2"]
    assert main([*words, "--require", "alarm", "heat", "--max-parents", "1"]) == 0
    assert fw.read_network(tmp_path / "n.bif")["heat"].parents == ("alarm",)
    assert "1.00       1.00  alarm -> heat" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "n.txt"], "end the name in"),
        (["-o", "absent/n.bif"], "does not exist"),
        (["-o", "n.bif", "--forbid", "waer", "heat"], "did you mean 'wear'"),
        (["-o", "n.bif", "--bins", "1"], "bins must be"),
        (["-o", "n.bif", "--vaccines", "root"], "needs --method published"),
        (["-o", "n.bif", "--bootstrap", "0"], "--bootstrap must be"),
    ],
)
def test_the_command_refuses_in_one_line_and_writes_nothing(
    tmp_path, monkeypatch, capsys, words, message
):
    monkeypatch.chdir(tmp_path)
    sample(PUMP, 50).write_csv("t.csv")
    assert main(["learn", "t.csv", *words]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_held_out_runs_are_scored_by_a_two_slice_network():
    random = np.random.default_rng(0)
    worn = np.cumsum(random.random((5, 400)) < 0.05, axis=1) % 2
    runs = [pl.DataFrame({"wear": run, "noise": run ^ (random.random(400) < 0.1)}) for run in worn]
    network = fw.learn_network(runs[:3], dynamic=True)
    held_out = [run[:4].with_columns(pl.col("wear").shift()) for run in runs[3:]]
    as_one_row = pl.DataFrame(
        {f"{name}_{step}": run[name][step] for name in run.columns for step in range(4)}
        for run in held_out
    )
    expected = log_likelihood(unroll(network, 4), as_one_row) / 4
    assert log_likelihood(network, held_out) == pytest.approx(expected)
    with pytest.raises(fw.FaultwiseError, match="no state"):
        log_likelihood(network, runs[3] + 5)


def test_expected_counts_equal_enumeration_as_the_tables_change():
    for seed in range(6):
        network = naive.random_network(seed)
        states, weights = naive.states_with_gaps(network, 13, seed), np.arange(13.0)
        counter = FamilyCounter(network)
        counter.expect([np.full_like(node.table, 0.5) for node in network], states)
        counts, log_likelihood = counter.expect([node.table for node in network], states, weights)
        cases = pl.DataFrame(naive.as_columns(network, states)).to_dicts()
        joints = [naive.joint(network, evidence) for evidence in cases]
        assert log_likelihood == pytest.approx(weights @ np.log([j.sum() for j in joints]))
        for node, found in zip(network, counts, strict=True):
            families = [naive.marginal(network, j, *node.parents, node.name) for j in joints]
            np.testing.assert_allclose(found, np.tensordot(weights, families, 1), atol=1e-12)


def test_counts_survive_underflow():
    network = naive.many_sensors(200)
    states = np.array([[-1], *[[1]] * 200])
    counts, _ = FamilyCounter(network).expect([node.table for node in network], states)
    np.testing.assert_allclose(counts[1], [[0, 0], [0, 1]], atol=1e-12)


def test_whole_rows_are_looked_up_with_the_filters_result():
    rng = np.random.default_rng(0)
    valve = np.cumsum(rng.random(300) < 0.2) % 2
    flow = np.roll(valve, 1) ^ (rng.random(300) < 0.1)
    log = pl.DataFrame({"valve": valve, "flow": flow, "time": np.arange(300)})
    runs = [log[:120].reverse(), log[120:]]
    network = fw.learn_network(runs, dynamic=True)
    bits = fw.Monitor(network).run(runs, details=True)["surprise"]
    assert log_likelihood(network, runs) == pytest.approx(-np.log(2) * bits.mean())
