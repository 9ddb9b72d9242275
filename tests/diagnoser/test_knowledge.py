import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import faultwise as fw
from benchmarks import machines
from faultwise.cli import main
from tests.diagnoser.pump import changed, run, share

pytestmark = pytest.mark.filterwarnings("ignore::faultwise.LogWarning")

RULES = [
    {"holds": "flow ~ k*speed", "low": ["wear", "blockage"]},
    {"holds": "head ~ k*speed**n", "low": ["wear"], "high": ["blockage"]},
    {"holds": "power ~ k*speed**3", "high": ["bearing", "seal"]},
    {"holds": "casing ~ ambient + k*speed", "high": ["bearing", "seal"]},
]
INPUTS = pl.DataFrame({"column": ["Speed", "ambient"], "role": "input"})


def healthy(rows=3000, seed=1):
    return run(rows, seed).drop("fault")


@pytest.fixture(scope="module")
def ruled():
    return fw.Diagnoser().fit(healthy(), rules=RULES, signals=INPUTS)


@pytest.mark.parametrize(
    ("fault", "name"), [("wear", "wear"), ("blockage", "blockage"), ("bearing", "bearing or seal")]
)
def test_rules_name_faults_by_their_joint_signature(ruled, fault, name):
    found = ruled.diagnose(run(500, 7, fault, 200))
    assert share(found["diagnosis"][:200], "normal") > 0.97
    assert share(found["diagnosis"][220:], name) > 0.95
    assert "does not hold" in found["because"][-1]


def test_a_fit_tells_the_constants_and_the_faults_that_share_a_signature(ruled):
    assert re.search(r"head ~ k\*speed\*\*n, with k = (20|19.99).*, n = (2|1.99)", repr(ruled))
    assert "cannot tell apart: bearing, seal" in ruled.show()


def test_a_sensor_in_no_rule_is_still_named_and_a_stuck_one_is_not_taken_for_a_fault(ruled):
    log = changed(healthy(500, 8), "motor", 200, None, lambda values: values + 4)
    assert share(ruled.diagnose(log)["diagnosis"][220:], "motor") > 0.95
    log = changed(healthy(500, 8), "head", 200, None, lambda values: values[0])
    assert share(ruled.diagnose(log)["diagnosis"][240:], "head") > 0.9


def test_a_lag_is_learnt():
    log = healthy().with_columns(
        oil=pl.col("speed").map_batches(lambda s: pl.Series(lfilter([0.1], [1, -0.9], s - 1)))
    )
    log = log.with_columns(oil=40 + 30 * pl.col("oil") + (pl.col("ambient") % 0.01))
    model = fw.Diagnoser().fit(log, rules=[{"holds": "oil ~ a + b*speed"}])
    assert "with a = 10, b = 30, the left side lagging by 10 rows" in repr(model)


def test_an_inequality_is_judged_only_where_it_applies_and_names_its_side():
    rule = {"holds": "ambient <= casing <= motor", "when": "speed > 0.9", "high": ["no cooling"]}
    model, log = fw.Diagnoser().fit(healthy(), rules=[rule]), healthy(600, 9)
    found = model.examine(changed(log, "casing", 200, None, lambda values: values + 20))
    residuals = found.comparison("ambient <= casing <= motor").measured
    assert np.isnan(residuals[log["speed"].to_numpy() <= 0.9]).all()
    assert np.nanmax(residuals[:200]) == 0
    assert share(found.rows["diagnosis"][220:].filter(log["speed"][220:] > 0.9), "no cooling") > 0.9


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"holds": "flow ~ k*ambient"}, "healthy rows break it: its sides differ"),
        ({"holds": "casing ~ motor"}, "too low throughout"),
        ({"holds": "motor <= casing"}, "100% of 1,000 healthy rows break it"),
        ({"holds": "flow ~ sqrt(-speed)"}, "no value on most healthy rows"),
        ({"holds": "flow + speed"}, "no law"),
        ({"holds": "x ~ y"}, "reads no column"),
        ({"holds": "flow ~ k*speed", "blame": ["x"]}, "did you mean 'blames'"),
        ({"holds": "flow ~ k*speed", "when": "sped > 0"}, "did you mean 'speed'"),
        ({"holds": "casing <= motor", "low": ["x"]}, "cannot be too low"),
    ],
)
def test_a_bad_rule_is_refused_with_its_place(rule, message):
    with pytest.raises(fw.FaultwiseError, match=f"the rules, rule 2.*{message}"):
        fw.Diagnoser().fit(healthy(1000), rules=[RULES[0], rule])


@pytest.mark.parametrize(
    ("machine", "name", "columns", "fault", "predicted"),
    [
        (machines.pump, "pump", {"bearing": "casing", "ambient": "air"}, 1, "blockage"),
        (machines.exchanger, "heat-exchanger", {}, 2, "bypass"),
    ],
)
def test_a_shipped_set_is_bound_to_the_users_columns(machine, name, columns, fault, predicted):
    rng, sizes = np.random.default_rng(0), np.zeros((6500, 6))
    sizes[6100:, fault] = 1
    log = machine(rng, sizes)
    rules = {"use": name, "columns": columns, "faults": {predicted: "mine"}}
    model = fw.Diagnoser().fit(log[:6000], rules=rules)
    assert len(model.fitted.laws) == 5
    assert share(model.diagnose(log)["diagnosis"][6150:], "mine") > 0.9


def test_a_shipped_rule_whose_signals_are_lacking_is_left_out_with_a_note():
    model = fw.Diagnoser().fit(healthy(1000), rules="pump")
    assert "for lack of valve, delivery, bearing" in repr(model)
    with pytest.raises(fw.FaultwiseError, match="no rule can be used"):
        fw.Diagnoser().fit(healthy(1000), rules="air-handler")


def test_an_input_reads_no_measured_signal_and_is_not_blamed_for_its_level(ruled):
    for equation in ruled.equations[:2]:
        assert equation.signal in ("speed", "ambient")
        assert set(equation.reads) <= {"speed", "ambient"}
    found = ruled.diagnose(changed(healthy(500, 10), "ambient", 200, None, lambda v: v - 2))
    assert not found["faults"].str.contains("ambient").any()


def test_an_input_beyond_its_range_is_not_assessed(ruled):
    log = healthy(300, 11).with_columns(pl.col("ambient", "casing", "motor") + 30)
    found = ruled.diagnose(log)
    assert share(found["diagnosis"], "not assessed") == 1
    assert found["because"][-1].startswith("ambient beyond the range")


def with_stops(log):
    stopped = np.arange(len(log)) % 200 >= 150
    times = [datetime(2026, 1, 1) + timedelta(minutes=row) for row in range(len(log))]
    return log.with_columns(
        *(pl.when(pl.Series(stopped)).then(0.0).otherwise(c).alias(c) for c in ("speed", "flow")),
        state=pl.Series(np.where(stopped, "stopped", "running")),
        time=pl.Series(times),
    )


def test_a_condition_and_its_settling_time_apply_to_logs_and_streams_alike(tmp_path):
    options = {"when": "state == 'running'", "settle": "5min", "ignore": "state", "rules": RULES}
    fw.Diagnoser().fit(with_stops(healthy()), **options).save(tmp_path / "m.fw")
    model, log = fw.load(tmp_path / "m.fw"), with_stops(run(600, 12, "wear", 300))
    found, place = model.diagnose(log).drop("time"), np.arange(600) % 200
    expected = (place >= 150) | ((place < 5) & (np.arange(600) > 5))
    assert (found["diagnosis"] == "not assessed").to_list() == expected.tolist()
    assert "state == 'running'" in found["because"][160]
    assert share(found["diagnosis"][410:550], "wear") > 0.95
    monitor, stepped = fw.Monitor(model), []
    for sample in log.to_dicts():
        stepped.append(monitor.step(sample))
        monitor.restore(monitor.state())
    assert stepped == found.to_dicts()


def test_a_settling_time_is_learnt():
    log = with_stops(healthy(6000))
    log = log.with_columns(pl.col("motor") - 8.0 * (np.arange(6000) % 200 < 12))
    assert "held for 12 min" in repr(fw.Diagnoser().fit(log, when="speed > 0"))


def test_a_condition_may_read_a_word_that_never_changed_in_training():
    log = with_stops(healthy())
    model = fw.Diagnoser().fit(log.filter(state="running"), when="state == 'running'")
    assert share(model.diagnose(log)["diagnosis"][150:200], "not assessed") == 1


def test_a_sheet_gives_components_units_and_angles_and_can_be_drafted(tmp_path, capsys):
    log, sheet, draft, model = (tmp_path / n for n in ("log.csv", "s.csv", "d.csv", "m.fw"))
    healthy().with_columns(vane=pl.col("ambient") * 10 % 100).write_csv(log)
    sheet.write_text(
        "Column;Role;Component;Unit;Wraps;High\ncasing;;unit/drive;°C;;80,5\nmotor;;unit/drive;;;\n"
        "vane;;;;100;\nambient;Input;;;;\npower;ignore;;;;\n",
        encoding="utf-8",
    )
    words = ["fit", log, "--signals", sheet, "--draft-signals", draft, "-o", model]
    assert main(list(map(str, words))) == 0
    fitted = fw.load(model)
    assert "power" not in fitted.fitted.layout.names
    assert fitted.signals().row(by_predicate=pl.col("column") == "casing")[2:] == (
        ("unit/drive", "°C", None, None, 80.5)
    )
    hot = healthy(400, 13).with_columns(vane=pl.col("ambient") * 10 % 100)
    hot = hot.with_columns(pl.col("casing", "motor") + 5.0 * (np.arange(400) > 200))
    assert share(fitted.diagnose(hot)["diagnosis"][230:], "unit/drive") > 0.9
    assert fw.Diagnoser().fit(log, signals=draft).signals().equals(fitted.signals())
    assert main(list(map(str, words))) == 1
    assert main(["show", str(model)]) == 0
    assert "an input" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("column,role\nsped,input", "no column 'sped'; did you mean 'speed'"),
        ("column,role\nspeed,inptu", "'speed'.*did you mean 'input'"),
        ("column,roles\nspeed,input", "did you mean 'role'"),
        ("column,max\nflow,50", "did you mean 'high'"),
        ("column,role\ncasng,ignore", "did you mean 'casing'"),
        ("column,low,high\nflow,5,1", "swap"),
        ("column,high\nflow,hot", "write a number"),
        ("column,role\nflow,input\nflow,ignore", "two rows"),
        ("name,role\nflow,input", "begin the file with the line column"),
    ],
)
def test_a_bad_sheet_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(fw.FaultwiseError, match=f"sheet.csv.*{message}"):
        fw.Diagnoser().fit(healthy(200), signals=tmp_path / "sheet.csv")


def test_the_smallest_offset_that_show_gives_is_seen(unlabelled):
    [line] = [line for line in unlabelled.show().splitlines() if line.startswith("motor")]
    size, log = float(line.split()[2]), healthy(900, 14)
    for times, expected in ((0.3, 0), (1.7, 1)):
        ramp = np.clip(np.arange(900) / 300, 0, 1) * times * size
        found = unlabelled.diagnose(log.with_columns(pl.col("motor") + ramp))
        assert share(found["diagnosis"][400:], "motor") == pytest.approx(expected, abs=0.1)


def test_a_known_arc_decides_between_two_terms_that_fit_alike():
    first, second = np.random.default_rng(0).normal(0, 0.0007, (2, 3000))
    log = healthy().with_columns(speed=pl.col("speed") + first, tacho=pl.col("speed") + second)
    for cause in ("speed", "tacho"):
        model = fw.Diagnoser().fit(log, arcs=[(cause, "flow")])
        assert next(own for own in model.equations if own.signal == "flow").reads[0] == cause


def test_of_switches_the_most_upstream_deviation_is_named():
    def log(rows, *onsets):
        names = ("lamp", "alarm", "filter_clogged")
        switches = {n: 1 * (np.arange(rows) >= at) for n, at in zip(names, onsets, strict=True)}
        return healthy(rows).with_columns(**{n: pl.Series(own) for n, own in switches.items()})

    arcs = pl.DataFrame({"cause": ["filter_clogged", "alarm"], "effect": ["alarm", "lamp"]})
    model = fw.Diagnoser().fit(log(2000, 9999, 9999, 9999), arcs=arcs)
    assert share(model.diagnose(log(300, 100, 100, 100))["faults"][120:], "filter_clogged") == 1
    assert share(model.diagnose(log(300, 100, 100, 999))["faults"][120:], "alarm") == 1
