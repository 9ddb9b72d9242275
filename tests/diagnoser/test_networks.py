"""A fitted model as a network, and an engineer's network fitted to a log."""

import io
import json
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.cli import main
from faultwise.diagnoser import examine_network
from faultwise.diagnoser.healthy.residuals import trace_of
from faultwise.diagnoser.networks.levels import columns_of
from faultwise.diagnoser.networks.residuals import Residuals
from faultwise.filtering import diagnose_log, to_c
from faultwise.indicators.expressions.formulas import read_formulas
from faultwise.logs import read_log_as
from tests.diagnoser.pump import FAULTS, changed, healthy_run, run, share, wander
from tests.filtering.compiled_c import built, needs_cc, replayed

RULES = [
    {"name": "delivery", "holds": "flow ~ a*speed", "low": ["clogged"]},
    {"holds": "casing ~ ambient + a*speed", "high": ["hot bearing"]},
]


def named(network, log):
    return diagnose_log(network, log.drop("fault", strict=False))["faults"]


def timed(log):
    start = datetime(2026, 1, 1)
    return log.with_columns(time=pl.Series([start + timedelta(minutes=m) for m in range(len(log))]))


def plain(rows, seed):
    return healthy_run(rows, seed).drop("fault")


def stopping(rows, seed):
    running = pl.int_range(pl.len()) % 300 >= 120
    return plain(rows, seed).with_columns(pl.col("speed", "flow", "head", "power") * running)


def switching(rows, seed):
    gear = np.random.default_rng(seed).integers(2, size=rows)
    return plain(rows, seed).with_columns(pl.col("speed", "flow", "head") * (1 + 9 * gear))


def turning(rows, seed):
    rng = np.random.default_rng(seed)
    wind, duty = 60 * wander(rng, rows, 50), np.arange(rows) // 70 % 3
    return plain(rows, seed).with_columns(
        wind_direction=wind % 360,
        yaw_angle=(wind + 20 + rng.normal(size=rows)) % 360,
        duty=np.array(["low", "mid", "high"])[duty],
        motor=pl.col("motor") + 2 * duty,
    )


@pytest.mark.parametrize("plant", [plain, stopping, switching, turning])
def test_the_formulas_give_the_models_own_residuals(plant):
    fitted = fw.Diagnoser().fit(plant(3000, 1)).fitted
    healthy, inputs = fitted.model.healthy, fitted.inputs
    assert {
        plain: inputs.laws,
        stopping: len(healthy.traits) > 1,
        switching: healthy.context.modes.offsets.any(),
        turning: len(inputs.angles) == 2,
    }[plant]
    residuals, count = Residuals(fitted), len(fitted.channels)
    texts = [("", residuals.writer.text(residuals.of_relation(at), "part")) for at in range(count)]
    derivation = read_formulas(residuals.writer.named, texts, fitted.layout)
    values, elapsed = read_log_as(fitted.layout, plant(900, 2)).values, np.sign(np.arange(900))
    found, _ = derivation.of(columns_of(values, fitted.layout, derivation.layout), elapsed)

    traits, local = healthy.traits.copy(), healthy.local.copy()
    traits["run_variance"], local["steady"] = 0.0, 1.0
    bare = healthy._replace(traits=traits, local=local)
    deviations = trace_of(bare, fitted.model.settings, inputs, values, elapsed).deviation
    places, _ = healthy.context.of(inputs.of(values, elapsed), elapsed)
    groups = healthy.context.modes.groups[places["mode"]]
    scales = healthy.steady.equations["scale"].reshape(-1, count)[groups]
    np.testing.assert_allclose((found / scales)[600:], deviations[600:], 1e-4, 1e-4)


@pytest.mark.parametrize("has_history", [True, False])
def test_the_network_names_each_label(labelled, has_history):
    fitted = labelled.fitted if has_history else replace(labelled.fitted, history=None)
    network = fw.Diagnoser()._holding(fitted).network()
    for seed, fault in enumerate(FAULTS, 50):
        found = named(network, run(400, seed, fault, 200))
        assert share(found[:200], "") > 0.97
        assert share(found[210:], fault) > 0.95


def test_a_model_of_release_01_has_a_network():
    network = fw.load(Path(__file__).parent / "format1" / "labelled.fw").network()
    found = named(network, timed(run(400, 50, "wear", 200)))
    assert share(found[:200], "") > 0.95
    assert share(found[210:], "wear") > 0.95


@pytest.mark.parametrize("plant", [plain, stopping])
def test_the_network_names_a_sensor_in_any_mode(plant):
    network = fw.Diagnoser().fit(plant(4000, 1)).network()
    assert share(named(network, plant(900, 2)), "") > 0.97
    log = changed(plant(900, 2), "casing", 200, None, lambda values: values + 3)
    assert share(named(network, log)[220:], "casing") > 0.9


def test_rules_name_their_faults_and_nothing_is_read_while_stopped_or_out_of_range():
    sheet = pl.DataFrame({"column": ["speed", "ambient"], "role": "input"})
    model = fw.Diagnoser().fit(stopping(4000, 1), rules=RULES, when="speed > 0.1", signals=sheet)
    network = model.network()
    assert "speed" not in network.later["plant fault"].states
    log = changed(stopping(900, 2), "flow", 450, None, lambda values: values - 3)
    found = named(network, log)
    assert share(found[:450], "") > 0.97
    assert share(found[470:].filter(log["speed"][470:] > 0.1), "clogged") > 0.95
    for unread in (log[:100].with_columns(flow=pl.lit(9.0)), run(100, 3, load=1).drop("fault")):
        assert fw.Monitor(network).run(unread)["plant fault=normal"].min() > 0.9


def test_a_maintainers_questions_work_on_raw_readings(labelled):
    monitor, log = fw.Monitor(labelled.network()), run(300, 50, "bearing", 200).drop("fault")
    for sample in log.with_columns(casing=None).to_dicts():
        now = monitor.step(sample)
    assert now.faults()[0][:2] == ("plant fault", "bearing")
    assert now.forecast(5000)["plant fault"]["bearing"] < 0.5
    assert "casing residual" in [test.node for test in now.next_tests()]
    after, hindsight = (call(log)["plant fault=bearing"] for call in (monitor.run, monitor.smooth))
    assert after[200] < 0.5 < hindsight[201]


def test_each_run_has_its_own_baseline():
    def shifted(seed, offset):
        return plain(400, seed).with_columns(pl.col("casing") + offset)

    network = fw.Diagnoser().fit([shifted(n, 2.0 * (n - 5)) for n in range(11)]).network()
    found = named(network, changed(shifted(50, 7.0), "casing", 250, None, lambda own: own + 6))
    assert share(found[:250], "") > 0.97
    assert share(found[270:], "casing") > 0.9


def test_a_cycle_is_refused_and_not_left_out():
    rng, phase = np.random.default_rng(0), np.arange(40)
    shapes = {"a": np.sin(phase), "b": phase % 7, "c": phase > 20}
    cycles = [
        pl.DataFrame({name: shape + 0.05 * rng.normal(size=40) for name, shape in shapes.items()})
        for _ in range(30)
    ]
    with pytest.raises(fw.FaultwiseError, match="phase of a cycle"):
        fw.Diagnoser().fit(cycles).network()


@needs_cc
def test_the_c_equals_the_monitor_on_raw_readings_with_gaps(labelled, tmp_path):
    network, rng = labelled.network(), np.random.default_rng(0)
    monitor = fw.Monitor(network)
    log = run(400, 50, "wear", 150, 300).select(monitor.model.samples.columns)
    rows, steps = log.to_numpy().copy(), rng.choice([1] * 20 + [2, 7], 400).tolist()
    rows[rng.random(rows.shape) < 0.03] = np.nan
    samples = (dict(zip(log.columns, row, strict=True)) for row in rows.tolist())
    expected = np.array([monitor.step(*pair).health for pair in zip(samples, steps, strict=True)])
    found, taken = replayed(built(to_c(network), tmp_path), rows, steps, expected.shape[1])
    assert taken.all()
    np.testing.assert_allclose(found, expected, 0, 1e-9)


def watched(model, log, monkeypatch, capfd):
    lines = log.with_columns(pl.col("time").dt.to_string("%FT%T")).write_ndjson()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    capfd.readouterr()
    assert main(["watch", model, "--json"]) == 0
    output, errors = capfd.readouterr()
    assert not errors
    return pl.DataFrame([json.loads(line) for line in output.splitlines()])


@pytest.mark.parametrize("suffix", [".xdsl", ".net", ".bif"])
def test_an_exported_model_diagnoses_and_watches_raw_logs(tmp_path, monkeypatch, capfd, suffix):
    monkeypatch.chdir(tmp_path)
    model = fw.Diagnoser().fit(timed(plain(2000, 1)))
    model.save("pump.fw")
    log = timed(changed(plain(600, 2), "head", 300, None, lambda values: values + 2))
    log = log.filter(pl.int_range(600) % 50 != 7)
    log.write_csv("new.csv")
    assert main(["export", "pump.fw", "-o", "pump.c"]) == 0
    assert main(["export", "pump.fw", "-o", f"pump{suffix}"]) == 0
    assert main(["diagnose", f"pump{suffix}", "new.csv", "-o", "o.csv", "--report", "o.html"]) == 0
    found = pl.read_csv("o.csv").fill_null("")
    assert found["faults"].to_list() == named(model.network(), log).to_list()
    assert found["faults"][-1] == "head"
    assert "power residual=" in found["because"][-1]
    replies = watched(f"pump{suffix}", log, monkeypatch, capfd)
    np.testing.assert_allclose(replies["probability"], found["probability"], atol=1e-3)


ENGINEERED = """
[templates.part]
faults = ["worn"]
outputs.sign.states = ["low", "high"]
outputs.sign.rules = [{ when = { health = "worn" }, then = "high" }, { then = "low" }]

[components.bearing]
type = "part"
failure = 0.001

[components.pump]
type = "pump"
failure = 0.001

[components.heat]
type = "sensor"
measures = "bearing"
column = "residual(casing)"
thresholds = [1.0]
failure = 0

[components.output]
type = "sensor"
measures = "pump"
column = "delivery"
thresholds = [-0.5]
failure = 0

[components.turning]
type = "sensor"
measures = "pump"
column = "Speed"
thresholds = [0.1]
noise = 0.4
failure = 0
"""


@pytest.fixture
def engineered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plant.toml").write_text(ENGINEERED)
    Path("rules.toml").write_text('[[rule]]\nname = "delivery"\nholds = "flow ~ a*speed"\n')
    runs = (run(250, seed, ("bearing", "wear")[seed % 2], 150, 200) for seed in range(8))
    history = pl.concat(own.with_columns(batch=seed) for seed, own in enumerate(runs))
    history = history.with_columns(pl.col("fault").replace("wear", "pump failed"))
    timed(history).write_csv("history.csv")
    return ["fit", "history.csv", "--run", "batch", "--label", "fault", "--rules", "rules.toml"]


def test_a_network_is_fed_fitted_stored_and_used(engineered, monkeypatch, capfd):
    assert main([*engineered, "--network", "plant.toml", "-o", "m.fw"]) == 0
    network = fw.load("m.fw").network()
    for name in ("bearing", "pump"):
        rates = network.later[name].table
        assert (rates[0, 1], rates[1, 0]) == pytest.approx((5 / 2800, 5 / 300), rel=0.25)
    assert network.later["output"].table[1, 0] == pytest.approx(0.05, rel=0.4)
    assert network.later["heat"].formula == "`residual(casing)`"
    capfd.readouterr()
    assert main(["show", "m.fw"]) == 0
    assert "bearing worn: a step, fails 0.00" in capfd.readouterr().out

    log = timed(run(300, 50, "bearing", 150))
    log.write_csv("new.csv")
    outputs = ["-o", "out.csv", "--report", "out.html", "--cases", "cases.csv"]
    assert main(["diagnose", "m.fw", "new.csv", *outputs]) == 0
    found = pl.read_csv("out.csv")
    assert found.select("diagnosis", "mode", "because").row(-1) == ("bearing", "worn", "heat=high")
    assert fw.load("m.fw").evaluate("new.csv").macro_f1 > 0.98
    replies = watched("m.fw", log.drop("fault"), monkeypatch, capfd)
    assert replies["diagnosis"].to_list() == found["diagnosis"].to_list()
    assert fw.Monitor(fw.load("m.fw")).smooth(log)["bearing=worn"][151] > 0.9
    assert main(["update", "m.fw", "new.csv", "-o", "new.fw"]) != 0
    assert "network would be lost" in capfd.readouterr().err


def test_an_engineers_formula_may_use_residuals_and_rules(engineered):
    text = ENGINEERED.replace('column = "residual(casing)"', 'formula = "warm + 0*delivery"')
    Path("plant.toml").write_text(f'[formulas]\nwarm = "smooth(residual(`Casing`), 3)"\n{text}')
    model = fw.Diagnoser().fit(plain(1500, 1), rules="rules.toml", network="plant.toml")
    found = model.diagnose(run(300, 50, "bearing", 150).drop("fault"))["diagnosis"]
    assert (share(found[:150], "normal"), share(found[160:], "bearing")) == (1, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("residual(casing)", "residual(casin)", "no relation explains 'casin'; did you mean"),
        ('"delivery"', '"deliver"', "it reads 'deliver', which is no signal of the log, rule or"),
        ("thresholds = [1.0]", "", "needs thresholds for residual.casing.; 99% of healthy rows"),
        ("thresholds = [0.1]", "", "node 'turning' has no state"),
    ],
)
def test_a_network_that_does_not_fit_the_log_is_refused(engineered, old, new, message):
    Path("plant.toml").write_text(ENGINEERED.replace(old, new))
    with pytest.raises(fw.FaultwiseError, match=f"--network: .*{message}"):
        fw.Diagnoser().fit(plain(600, 1), rules="rules.toml", network="plant.toml")


def test_a_column_of_labels_is_no_evidence(labelled):
    log = healthy_run(100, 50).with_columns(fault=pl.lit("wear"))
    assert share(diagnose_log(labelled.network(), log)["diagnosis"], "normal") == 1


def test_a_network_does_not_call_unjudged_rows_healthy_and_has_a_report(tmp_path):
    model = fw.Diagnoser().fit(run(2000, 1).drop("fault"), when="speed > 0")
    log = changed(run(400, 2).drop("fault"), "flow", 100, None, lambda values: values + 5)
    found = examine_network(model.network(), changed(log, "speed", 300, None, lambda _: 0.0))
    assert set(found.rows["diagnosis"][300:]) == {"not assessed"}
    assert found.cases.select("fault", "open").rows() == [("flow", True)]
    assert found.thresholds("speed") == ()
    fw.write_report(found, tmp_path / "page.html")
