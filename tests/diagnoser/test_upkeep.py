from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.cli import main
from faultwise.diagnoser.cases.bursts import FORGOTTEN, LAPSE, LEAST_EVIDENCE, group_alarms
from faultwise.diagnoser.cases.verdicts import read_verdicts
from faultwise.logs import LogOptions
from tests.diagnoser.pump import changed, run, share

pytestmark = pytest.mark.filterwarnings("ignore::faultwise.LogWarning")
START, SHEET = datetime(2026, 1, 1), pl.DataFrame({"column": ["motor"], "unit": "°C", "high": 80})


def hours(rows, seed, first=0, fault="normal", start=0, **offsets):
    """A row an hour, with each of `offsets` added from row `start`."""
    times = pl.Series([START + timedelta(hours=first + row) for row in range(rows)])
    log = run(rows, seed, fault, start).drop("fault").with_columns(time=times)
    is_on = np.arange(rows) >= start
    return log.with_columns(pl.col(name) + size * is_on for name, size in offsets.items())


def ramp(rows, start, per_day):
    return np.maximum(np.arange(rows) - start, 0) * per_day / 24


def named(model, log, fault):
    return share(model.diagnose(log)["diagnosis"][-300:], fault)


def judged(model, log, **verdicts):
    cases = model.examine(log).cases
    assert set(verdicts) <= set(cases["fault"])
    return cases.with_columns(verdict=pl.col("fault").replace_strict(verdicts, default=None))


@pytest.fixture(scope="module")
def model():
    return fw.Diagnoser().fit(hours(4000, 1), signals=SHEET)


def test_a_drift_is_one_case_with_its_size_trend_and_limit(model):
    log = hours(1200, 2, 4000, motor=ramp(1200, 200, 0.2))
    [case] = model.examine(log).cases.to_dicts()
    assert (case["fault"], case["signal"], case["unit"], case["open"]) == (
        "motor",
        "motor",
        "°C",
        1,
    )
    assert case["size"] == pytest.approx(0.2 * 1000 / 24, rel=0.1)
    assert case["per_day"] == pytest.approx(0.2, rel=0.05)
    room = 80 - hours(4000, 1)["motor"].quantile(0.99)
    truth = log["time"][200] + timedelta(days=room / 0.2)
    assert abs(case["limit_at"] - truth) < timedelta(days=5)
    assert case["limit_earliest"] < case["limit_at"] < case["limit_latest"]
    assert model.examine(log[:600]).cases["case"].to_list() == [case["case"]]
    assert model.diagnose(log)["size"][-1] == pytest.approx(case["size"], rel=0.1)


def test_an_alarm_that_comes_and_goes_is_one_case_whose_duration_leaves_out_gaps(model):
    log = hours(1500, 3, motor=4.0 * (np.arange(1500) % 400 >= 200) * (np.arange(1500) < 1200))
    [case] = model.examine(pl.concat([log[:250], log[350:]])).cases.to_dicts()
    assert case["episodes"] == 3
    assert case["duration"] / timedelta(hours=1) == pytest.approx(500, abs=20)


def test_a_repaired_fault_is_closed_and_a_silent_signal_is_a_case(model):
    log = changed(hours(800, 4), "flow", 100, 300, lambda values: values + 4)
    cases = model.examine(changed(log, "casing", 700, None, lambda _: np.nan)).cases
    assert cases.select("fault", "open").rows() == [("casing", True), ("flow", False)]
    assert cases["mode"][0] == "silent"
    assert model.examine(hours(800, 4)).cases.is_empty()


def test_without_dates_a_case_counts_rows_and_each_run_is_an_asset(unlabelled):
    log = hours(600, 5, flow=ramp(600, 100, 0.24)).drop("time")
    cases = unlabelled.examine([log, log]).cases
    assert cases["case"].n_unique() == cases["asset"].n_unique() == 2
    assert cases["last"].to_list() == [600, 600]
    assert cases["per_row"][0] == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize("seed", range(20))
def test_cases_begin_where_a_plain_loop_says_however_long_the_log(seed):
    rng = np.random.default_rng(seed)
    ticks = np.cumsum(rng.choice([1, 60, 300, 3000], 600, p=[0.92, 0.03, 0.03, 0.02]))
    evidence, firsts, burst, last = rng.uniform(0, 2, 600), [], 0, -np.inf
    for at in range(600):
        burst = at if at and ticks[at] - ticks[at - 1] > LAPSE else burst
        if evidence[burst : at + 1].sum() >= LEAST_EVIDENCE:
            firsts += [burst] * bool(ticks[burst] - last > FORGOTTEN)
            last = ticks[at]
        if at % 100 == 99:
            found = group_alarms(ticks[: at + 1], evidence[: at + 1], ticks[at])
            assert [own.rows.start for own in found] == firsts


def test_neither_a_fit_nor_an_update_swallows_a_growing_fault(model):
    log = hours(6000, 1, motor=ramp(6000, 4200, 0.1))
    refit, update = fw.Diagnoser().fit(log[:5500]), model.update(log[4000:5500])
    assert "where motor is off by" in repr(refit)
    assert "Stays: motor" in repr(update)
    assert named(refit, log[5500:], "motor") == named(update, log[5500:], "motor") == 1
    assert "contradicts" not in repr(model) + repr(fw.Diagnoser().fit(log[:5500], keep_all=True))


def test_harmless_silences_a_case_up_to_its_size_and_stays_so(model):
    log = hours(700, 6, 4000, start=100, motor=3)
    new = model.update(log, judged(model, log, motor="Harmless"))
    assert "Vanishes: motor, called harmless" in repr(new)
    for own in (new, new.update(hours(700, 7, 5000, motor=3))):
        assert named(own, hours(500, 8, start=100, motor=3), "normal") > 0.97
        assert named(own, hours(500, 8), "normal") > 0.97
        assert named(own, hours(500, 8, start=100, motor=6), "motor") > 0.97
        assert named(own, hours(500, 8, start=100, motor=-3), "motor") > 0.97
        assert named(own, hours(500, 8, start=100, motor=3, flow=4), "flow") > 0.97
        assert own.fitted.headrooms.keys() == {"motor"}


def test_normal_moves_one_baseline_and_leaves_other_open_cases_out(model):
    log = hours(700, 9, 4000, start=100, motor=-5, flow=3)
    new = model.update(log, judged(model, log, motor="normal"))
    assert named(new, hours(500, 10, motor=-5), "normal") > 0.97
    assert named(new, hours(500, 10), "motor") > 0.97
    assert named(new, hours(500, 10, motor=-5, flow=3), "flow") > 0.97
    again = new.update(pl.concat([hours(4000, 1), log]))
    assert named(again, hours(500, 10, motor=-5), "normal") > 0.97


def test_any_other_verdict_is_learnt_as_a_label_and_kept(model):
    log = hours(900, 11, 4000, "wear", 300)
    cases = model.examine(log).cases.with_columns(verdict=pl.lit("worn impeller"))
    new = model.update(log, cases).update(hours(500, 12, 5000))
    assert named(new, hours(600, 13, 0, "wear", 200), "worn impeller") > 0.95
    assert named(new, hours(600, 13, start=200, motor=3), "motor") > 0.95


def test_a_follower_goes_on_with_the_updated_model(model):
    log, old = hours(400, 14, 4000, motor=4), fw.Monitor(model)
    for sample in log[:300].to_dicts():
        old.step(sample)
    new = fw.Monitor(model.update(log[:300]))
    new.restore(old.state())
    assert [new.step(sample)["diagnosis"] for sample in log[300:].to_dicts()][10:] == ["motor"] * 90


def test_a_new_asset_starts_from_its_sisters():
    sisters = fw.Diagnoser().fit([hours(3000, 15, motor=2), hours(3000, 16, motor=-1, flow=1)])
    own = {"motor": 5, "casing": -3}
    new = fw.Diagnoser().fit(hours(150, 17, **own), like=sisters)
    assert share(new.diagnose(hours(2000, 18, **own))["diagnosis"], "normal") > 0.95
    assert named(new, hours(500, 19, **own | {"motor": 8}), "motor") > 0.95


def test_the_commands_lose_neither_verdicts_nor_models(model, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("old.fw")
    hours(600, 20, 4000, start=100, motor=3).write_csv("log.csv")
    diagnose = ["diagnose", "old.fw", "log.csv", "-o", "out.csv", "--cases", "cases.csv"]
    update = ["update", "old.fw", "log.csv", "--cases", "cases.csv", "-o"]
    assert main(diagnose) == main(diagnose) == 0
    cases = pl.read_csv("cases.csv").with_columns(verdict=pl.lit("harmless"))
    spaced = cases.with_columns(pl.col("case").str.replace_all(" ", "\N{NO-BREAK SPACE}"))
    spaced.write_csv("cases.csv", separator=";")
    assert (main(diagnose), main([*update, "old.fw"]), main([*update, "new.fw"])) == (1, 1, 0)
    assert fw.load("new.fw").examine("log.csv").cases.is_empty()
    cases.with_columns(case=pl.lit("pump from 2020")).write_csv("cases.csv")
    assert main([*update, "other.fw"]) == 1
    errors = capsys.readouterr().err
    assert "1 verdict would be lost" in errors
    assert "no such case" in errors


def test_the_training_rows_lie_beside_the_model_and_not_in_it(model, labelled, tmp_path):
    model.save(path := tmp_path / "m.fw")
    assert path.stat().st_size < 20_000 < (tmp_path / "m.fw.rows").stat().st_size
    np.testing.assert_equal(
        fw.load(path).fitted.history.rows.values, model.fitted.history.rows.values
    )
    labelled.save(other := tmp_path / "other.fw")
    (tmp_path / "other.fw.rows").replace(tmp_path / "m.fw.rows")
    log = hours(600, 21)
    assert fw.load(path).diagnose(log).equals(model.diagnose(log))
    assert "from these logs alone" in repr(fw.load(path).update(log))
    with pytest.raises(fw.FaultwiseError, match="would forget"):
        fw.load(other).update(log)


def test_a_fault_that_grows_on_two_signals_is_not_taken_for_the_weather():
    log = hours(3000, 22, motor=ramp(3000, 2400, 0.3), casing=ramp(3000, 2400, 0.3))
    inputs = pl.DataFrame({"column": ["speed", "ambient"], "role": "input"})
    assert "contradicts" in repr(fw.Diagnoser().fit(log, signals=inputs))


def test_harmless_bounds_every_signal_of_a_fault_and_hides_no_other():
    rules = [
        {"holds": f"{name} ~ ambient + k*speed", "high": "heat"} for name in ("casing", "motor")
    ]
    inputs = pl.DataFrame({"column": ["speed", "ambient"], "role": "input"})
    old, sizes = (
        fw.Diagnoser().fit(hours(3000, 1), rules=rules, signals=inputs),
        {"casing": 4, "motor": 3},
    )
    log = hours(700, 23, 4000, start=100, **sizes)
    new = old.update(log, judged(old, log, heat="harmless"))
    assert named(new, hours(500, 24, **sizes), "normal") > 0.97
    assert named(new, hours(500, 24, **sizes | {"motor": 30}), "heat") > 0.97
    assert named(new, hours(500, 24, **sizes, flow=8), "flow") > 0.97


def test_normal_on_a_drift_or_on_a_case_that_is_over_does_not_blind_the_signal(model):
    log = hours(1000, 25, 4000, motor=ramp(1000, 200, 0.18))
    new = model.update(log, judged(model, log, motor="normal"))
    assert named(new, hours(500, 26, motor=5.6), "normal") > 0.97
    assert named(new, hours(500, 26), "motor") > 0.97
    log = changed(hours(1000, 25, 4000), "motor", 200, 500, lambda values: values + 5)
    new = model.update(log, judged(model, log, motor="normal"))
    assert named(new, hours(500, 26, motor=-3), "motor") > 0.97


def test_every_row_of_a_table_of_cases_counts_however_it_was_saved(tmp_path):
    lines = ["case;asset;first;verdict"]
    lines += [f"Öl {day} from 2026-02-0{day} 02:40;P1;0{day}/02/2026;" for day in (1, 2, 3)]
    lines += ["Total;P1;07/02/2026;Harmless", "Total;P2;07/02/2026;normal"]
    (path := tmp_path / "cases.csv").write_text("\n".join(lines), encoding="cp1252")
    options = LogOptions(encoding="cp1252")
    assert read_verdicts(path, options, ["P1"]) == [("Total", "harmless", "P1")]
    with pytest.raises(fw.FaultwiseError, match="several assets"):
        read_verdicts(path, options, ["P3"])


@pytest.mark.parametrize("slip", ["harmles", "OK", "false alarm", "?", "N/A"])
def test_a_slip_is_not_learnt_as_a_fault(slip):
    with pytest.raises(fw.FaultwiseError, match="is no verdict"):
        read_verdicts(pl.DataFrame({"case": ["a"], "verdict": [slip]}))
