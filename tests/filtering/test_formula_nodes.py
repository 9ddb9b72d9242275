import pickle

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.filtering import diagnose_log, to_c
from faultwise.network import NetworkWarning
from tests.filtering.compiled_c import built, needs_cc, replayed

MODEL = r"""
[columns]
duty = ["run", "stop"]

[formulas]
running = 'when(duty == "run", 2)'
"lack */ ??/" = "(flow - 40*lag(`speed [kHz]`))*running"

[components.battery]
type = "power_source"

[components.pump]
type = "pump"
power = "battery"
failure = 0.01

[components.volts]
type = "sensor"
measures = "battery"
thresholds = [24]
noise = 0
failure = 0

[components.lamp]
type = "sensor"
measures = "battery"
noise = 0
failure = 0

[components.flow]
type = "sensor"
measures = "pump"
formula = "smooth(`lack */ ??/`, 3)"
thresholds = [-5]
"""


@pytest.fixture
def network(tmp_path):
    (tmp_path / "pump.toml").write_text(MODEL)
    return fw.read_network(tmp_path / "pump.toml")


@pytest.fixture
def log():
    rng, rows = np.random.default_rng(0), np.arange(120)
    speed = 1 + 0.5 * np.sin(rows / 20)
    flow = 40 * speed * (rows % 40 < 30) - 15 * (rows > 80) + rng.normal(size=120)
    return pl.DataFrame(
        {
            "time": np.cumsum(rng.choice([1, 1, 1, 1, 1, 1, 2, 5], 120)),
            "duty": np.where(rows % 40 < 30, "run", "stop"),
            "flow": np.where(rng.random(120) < 0.1, np.nan, flow),
            "speed [kHz]": speed,
            "volts": rng.normal(28, 1, 120),
            "lamp": ["high"] * 120,
        }
    )


def stepped(monitor, log):
    steps = log["time"].diff().fill_null(1)
    return np.array(
        [monitor.step(*pair).health for pair in zip(log.to_dicts(), steps, strict=True)]
    )


def test_a_formula_turns_raw_columns_into_a_reading(network, log):
    found = diagnose_log(network, log)
    assert set(found["diagnosis"][:80]) == {"normal", "not assessed"}
    assert set(found["diagnosis"][30:40]) == {"not assessed"}
    assert (found["diagnosis"][95:110] == "pump").all()
    assert "flow=low" in found["because"]


def test_steps_equal_a_run_whatever_its_order_spelling_and_units(network, log):
    expected = stepped(fw.Monitor(network), log)
    other = log.rename({"flow": "FLOW", "speed [kHz]": "speed [Hz]"})
    other = other.with_columns(pl.col("speed [Hz]") * 1000).reverse()
    np.testing.assert_allclose(fw.Monitor(network).run(log), expected)
    np.testing.assert_allclose(fw.Monitor(network).run(other).reverse(), expected)
    np.testing.assert_allclose(fw.Monitor(network).run([log, log])[120:], expected)
    np.testing.assert_allclose(fw.Monitor(network).smooth(log)[-1], expected[-1:])


@pytest.mark.parametrize("suffix", [".xdsl", ".net", ".bif", ".bifxml"])
def test_formulas_survive_each_format(network, log, tmp_path, suffix):
    fw.write_network(network, tmp_path / f"pump{suffix}")
    again = fw.read_network(tmp_path / f"pump{suffix}")
    assert again.later.formulas == network.later.formulas
    np.testing.assert_allclose(fw.Monitor(again).run(log), fw.Monitor(network).run(log))


def test_a_saved_belief_carries_the_running_means(network, log):
    monitor, samples = fw.Monitor(network), log.to_dicts()
    for sample in samples[:85]:
        monitor.step(sample)
    copy, state = pickle.loads(pickle.dumps(monitor)), monitor.state()
    for sample in samples[85:95]:
        assert (copy.step(sample).health == monitor.step(sample).health).all()
    changed = fw.network.annotate(network, {"flow": {"formula": "smooth(`lack */ ??/`, 4)"}})
    with pytest.raises(fw.FaultwiseError, match="other formulas"):
        fw.Monitor(changed).restore(state)


def test_a_column_that_is_absent_or_unreadable_is_reported(network, log):
    with pytest.raises(fw.FaultwiseError, match=r"reads 'flow', which the log lacks .*'flows'"):
        diagnose_log(network, log.rename({"flow": "flows"}))
    with pytest.warns(NetworkWarning, match="no column feeds 'duty'"):
        fw.Monitor(network).run(log.drop("duty"))
    with pytest.warns(NetworkWarning, match="120 of column 'duty', such as 'purge'"):
        fw.Monitor(network).run(log.with_columns(duty=pl.lit("purge")))
    assert "'duty'" in fw.Monitor(network).step({"duty": "purge"}).unknown[0]


def test_a_query_does_not_take_a_raw_number_for_a_formulas_value(network):
    circuit = fw.compile(network.first)
    assert circuit.query({"flow": "low"})["pump"]["failed"] > 0.4
    with pytest.raises(fw.FaultwiseError, match="only a monitor works out its formula"):
        circuit.query({"flow": 3.0})


def test_a_formula_needs_thresholds_and_no_column(network):
    with pytest.raises(fw.FaultwiseError, match="give it thresholds"):
        fw.network.annotate(network, {"lamp": {"formula": "x"}})
    with pytest.raises(fw.FaultwiseError, match="remove its column"):
        fw.network.annotate(network, {"flow": {"formula": "x", "column": "x"}})


@needs_cc
@pytest.mark.parametrize("method", ["exact", "factored"])
def test_the_c_takes_raw_readings_and_equals_the_monitor(network, log, tmp_path, method):
    network = fw.network.annotate(network, {"pump.flow": {"column": "sight"}})
    log = log.with_columns(
        lamp=pl.when(pl.int_range(120) == 50).then(pl.lit("low")).otherwise("lamp"),
        sight=pl.when(pl.int_range(120) == 100).then(pl.lit("low")),
    )
    expected = stepped(fw.Monitor(network, method), log)
    codes = {"run": 0, "stop": 1, "low": 0, "high": 1}
    rows = log.select("duty", "flow", "speed [kHz]", "sight", "volts", "lamp")
    rows = rows.with_columns(pl.col(pl.String).replace_strict(codes, default=None)).to_numpy()
    source = to_c(network, method=method)
    assert 'readings[0]: "duty", 0 for "run", 1 for "stop"' in source
    assert "lack" not in source
    steps = log["time"].diff().fill_null(1)
    found, taken = replayed(built(source, tmp_path), rows, steps, expected.shape[1])
    assert np.flatnonzero(~taken).tolist() == [50]
    np.testing.assert_allclose(found, expected, 0, 1e-9)
