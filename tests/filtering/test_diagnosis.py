import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.diagnoser import examine_network
from faultwise.filtering import Diagnostician, diagnose_log
from faultwise.learning import sample
from faultwise.logs import LogOptions
from faultwise.network import Network, NetworkWarning, Node
from tests.filtering import plants


@pytest.mark.parametrize("method", ["exact", "mixture"])
def test_a_log_is_diagnosed_as_its_samples_are(method):
    network = plants.side_by_side(plants.chain_plant(3, 0.01, 0.05), plants.shared_alarm(0.02))
    samples = plants.simulate(network, 60, 3, ["reading1.0", "reading2.0", "alarm.1"])
    monitor = fw.Monitor(network, method)
    judge, table = Diagnostician(monitor.model), diagnose_log(monitor.model, pl.DataFrame(samples))
    assert table["diagnosis"].n_unique() > 2
    for row, snapshot in zip(table.rows(), map(monitor.step, samples), strict=True):
        assert row == pytest.approx(tuple(judge.diagnose(snapshot)))


@pytest.mark.parametrize("method", ["exact", "mixture", "auto"])
def test_narrowing_a_belief_equals_running_its_step_again(method):
    large = plants.chain_plant(8 if method == "auto" else 3, 0.01)
    network = plants.side_by_side(large, plants.shared_alarm(0.02))
    read = [node.name for node in network.later if node.name.startswith(("reading", "alarm"))]
    monitor = fw.Monitor(network, method)
    *_, now = map(monitor.step, plants.simulate(network, 20, 1, read))
    model, random = monitor.model, np.random.default_rng(0)
    allowed = (random.random(len(model.columns)) < 0.7) | (now.health > 0.3)
    known = np.zeros(len(now.evidence))
    known[model.health_entries[~allowed]] = -np.inf
    (probability,), (health,) = now.restrict(allowed[None])
    expected, tolerance = now.given(known), 1e-12 if method == "exact" else 5e-3
    assert probability == pytest.approx(expected.probability, abs=tolerance)
    assert abs(health - np.array(expected.probabilities)[model.health_entries]).max() < tolerance


def test_health_is_not_named_where_either_of_two_rivals_is_likelier():
    network = plants.shared_alarm(rate=0.02)
    row = diagnose_log(network, pl.DataFrame({"alarm": ["on"]})).row(0, named=True)
    assert (row["diagnosis"], row["alternatives"]) == ("A", "B (0.41)")


def test_stated_probabilities_are_honest():
    network = plants.chain_plant(3, rate=0.01, recovery=0.1)
    read = [node.name for node in network.later]
    truth = pl.DataFrame(plants.simulate(network, 4000, 0, read))
    table = diagnose_log(network, truth.select("^reading.*$"))
    is_faulty = {name: (truth[name] != "ok").to_numpy() for name in network.persistent}
    is_faulty["normal"] = ~np.any(list(is_faulty.values()), axis=0)
    is_right = np.array([is_faulty[name][row] for row, name in enumerate(table["diagnosis"])])
    stated = table["probability"].to_numpy()
    for low, high in ((0.3, 0.6), (0.6, 0.85), (0.85, 0.95), (0.95, 1.0)):
        rows = (low < stated) & (stated <= high)
        assert is_right[rows].mean() == pytest.approx(stated[rows].mean(), abs=0.06)


def test_a_static_network_tells_rivals_apart_in_any_order_of_rows():
    network = plants.shared_alarm(rate=0.05).first
    log = sample(network, 300, seed=0).select("alarm", "check")
    monitor = fw.Monitor(network)
    judge, table = Diagnostician(monitor.model), diagnose_log(network, log)
    assert set(table["diagnosis"]) == {"normal", "A", "B"}
    for row, snapshot in zip(table.rows(), map(monitor.step, log.to_dicts()), strict=True):
        assert row == pytest.approx(tuple(judge.diagnose(snapshot)))


@pytest.mark.parametrize("clock", ["", "t", "date"])
def test_an_empty_row_does_not_shift_the_diagnoses(clock, tmp_path):
    times = {"": "x", "t": "{}", "date": "2026-03-01 10:00:{:02}"}[clock]
    rows = [f"{times.format(at)},{'on' if at >= 6 else 'off'},off" for at in range(10)]
    rows.insert(2, ",,")
    (tmp_path / "log.csv").write_text(
        "\n".join([f"{'time' if clock else 'note'},alarm,check", *rows])
    )
    found = examine_network(plants.shared_alarm(rate=0.05), tmp_path / "log.csv")
    is_ringing = found.log.values[:, 0] == 1
    assert is_ringing.sum() == 4
    assert (found.rows["diagnosis"] == "B").to_list() == is_ringing.tolist()


def test_a_run_column_named_like_a_result_is_kept():
    log = pl.DataFrame({"mode": ["taxi", "taxi", "cruise"], "alarm": "off"})
    table = diagnose_log(plants.shared_alarm(), log, LogOptions(run="mode"))
    assert table["mode (log)"].to_list() == log["mode"].to_list()


def test_states_that_look_like_numbers_keep_their_spelling(tmp_path):
    part = Node("part", ("ok", "failed"), np.array([0.9, 0.1]), faults=("failed",))
    code = Node("code", ("1.1", "1.10"), plants.noisy([0, 1], 2, 0.01), ("part",))
    (tmp_path / "log.csv").write_text("time,code\n1,1.1\n2,1.10\n3,E\n")
    with pytest.warns(UserWarning, match="no state 'E'"):
        table = diagnose_log(Network((part, code)), tmp_path / "log.csv")
    assert table["diagnosis"].to_list() == ["normal", "part", "normal"]


def _pump(folder, name, readings):
    (folder / "plant.toml").write_text(
        f'[components."{name}"]\ntype = "pump"\nfailure = 0.01\n'
        f'[components.flow]\ntype = "sensor"\nmeasures = "{name}"\nthresholds = [5]\n'
    )
    (folder / "log.csv").write_text("flow\n" + "\n".join(map(str, readings)))
    return examine_network(fw.read_network(folder / "plant.toml"), folder / "log.csv")


def test_a_fault_with_a_plus_in_its_name_is_one_case(tmp_path):
    assert _pump(tmp_path, "a+b", [40] * 20 + [0] * 60).cases["fault"].to_list() == ["a+b"]


def test_a_word_among_the_numbers_of_a_node_is_reported(tmp_path):
    with pytest.warns(NetworkWarning, match="1 of column 'flow', such as 'oops'"):
        _pump(tmp_path, "pump", [40] * 60 + ["oops"] + [40] * 60)
