import pandas as pd
import polars as pl
import pytest

import faultwise as fw
from faultwise.cli import main
from faultwise.filtering import diagnose_log
from faultwise.network import NetworkWarning, unroll, write_network
from tests.filtering import plants

COOLING = """
[components]
battery = { type = "power_source" }
pump = { type = "pump", power = "battery" }
volts = { type = "sensor", measures = "battery", column = "Bus (V)", thresholds = [24] }
flow = { type = "sensor", measures = "pump", thresholds = [5] }
"""


@pytest.fixture
def monitor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cooling.toml").write_text(COOLING)
    return fw.Monitor(fw.read_network("cooling.toml"))


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize(
    ("cell", "state"),
    [
        ("21,5", "low"),
        ("21.5 V", "low"),
        ("900 mV", "low"),
        ("0.1 kV", "high"),
        ("1,024.5", "high"),
        (3.4e38, None),
    ],
)
def test_a_raw_number_means_what_it_does_in_any_log(monitor, frame, cell, state):
    expected = fw.Monitor(monitor.model).step({"volts": state, "flow": 1}).health
    table = monitor.run(frame({"Bus (V)": [cell], "flow": [1]}))
    assert table.to_numpy()[0] == pytest.approx(expected)
    assert monitor.step({"Bus (V)": cell, "flow": 1}).health == pytest.approx(expected)


def test_another_unit_is_not_taken_for_that_of_the_thresholds(monitor):
    assert "give a plain number" in monitor.step({"Bus (V)": "900 mA"}).unknown[0]


def test_a_sensor_without_its_column_is_told(monitor):
    with pytest.warns(NetworkWarning, match="no column feeds 'flow'"):
        monitor.run(pl.DataFrame({"Bus (V)": [27.0], "FT-101": [0.1]}))


def test_a_table_is_no_sample(monitor):
    with pytest.raises(fw.FaultwiseError, match="use run"):
        monitor.step(pd.DataFrame({"flow": [0.1, 0.2]}))


def test_with_every_sensor_read_the_next_test_looks_inside(monitor):
    *_, now = map(monitor.step, [{"volts": 27, "flow": 0.1}] * 5)
    assert now.next_tests()[0].node == "pump.flow"


def test_two_slices_are_joined_unasked(tmp_path):
    network, log = plants.tangle(0), pl.DataFrame({"reading0": ["a", "b", "b"]})
    write_network(unroll(network), tmp_path / "plant.bif")
    found = fw.Monitor(fw.read_network(tmp_path / "plant.bif")).run(log)
    assert found.to_numpy() == pytest.approx(fw.Monitor(network).run(log).to_numpy())


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ("flow=0.1 --next-test", 0, "pump.flow"),
        ("volts=27,4", 1, "write 27.4"),
        ("--table log.csv -o log.csv", 1, "also an input"),
    ],
)
def test_query_takes_a_component_file(monitor, capsys, words, status, text):
    pl.DataFrame({"flow": [0.1]}).write_csv("log.csv")
    assert main(["query", "cooling.toml", *words.split()]) == status
    assert text in "".join(capsys.readouterr())


MISSPELT = pl.DataFrame({"Buss (V)": [20.0, 20.5] * 5, "flow": [0.1, 0.2] * 5})


def test_a_diagnosis_without_a_column_of_the_model_is_refused(monitor, capsys):
    MISSPELT.write_csv("log.csv")
    assert main(["diagnose", "cooling.toml", "log.csv", "-o", "out.csv"]) == 1
    told = capsys.readouterr()
    assert "reads 'Bus (V)', which the log lacks (did you mean 'Buss (V)'" in told.err
    assert "No fault" not in told.out
    with pytest.warns(NetworkWarning, match="no column feeds 'Bus"):
        monitor.run(MISSPELT.drop("Buss (V)"))


def test_a_blank_column_says_that_a_sensor_was_not_read(monitor):
    MISSPELT.with_columns(pl.lit(None).alias("Bus (V)")).drop("Buss (V)").write_csv("log.csv")
    with pytest.warns(NetworkWarning, match="no reading of 'Bus"):
        assert diagnose_log(monitor.model, "log.csv")["because"][-1] == "flow=low"


def test_a_log_without_a_usable_reading_is_not_called_healthy(monitor):
    blank = pl.DataFrame({"Bus (V)": ["Bad"] * 5, "flow": [None] * 5})
    with pytest.raises(fw.FaultwiseError, match="no reading that the model can use"):
        diagnose_log(monitor.model, blank)


@pytest.mark.parametrize(
    "text",
    [
        "Bus (V),flow\n21000 mV,1\n27 V,1\n",
        "Bus (mV),flow\n21000,1\n27000,1\n",
        "Bus,flow\nkV,l/s\n0.021,1\n0.027,1\n",
    ],
)
def test_a_column_in_another_prefix_meets_the_thresholds_in_theirs(monitor, tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    expected = monitor.run(pl.DataFrame({"Bus (V)": [21, 27], "flow": [1, 1]}))
    assert monitor.run("log.csv").to_numpy() == pytest.approx(expected.to_numpy())
