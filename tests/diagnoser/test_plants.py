"""What real plants do: they stop, cycle, repeat columns and change their logging."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from benchmarks import machines, plants
from tests.diagnoser.pump import changed, healthy_run, labelled_runs, run, share, wander

pytestmark = pytest.mark.filterwarnings("ignore::faultwise.LogWarning")


def pump(rows, seed):
    return machines.pump(np.random.default_rng(seed), np.zeros((rows, machines.FAULTS)))


def raised(log, column, size, start=300):
    return changed(log, column, start, None, lambda values: values + size)


def alarms(found):
    return (~found["diagnosis"].is_in(["normal", "not assessed"])).mean()


@pytest.fixture(scope="module")
def pump_model():
    return fw.Diagnoser().fit(pump(6000, 0))


def test_the_error_of_imputing_an_absent_column_is_no_fault():
    rng = np.random.default_rng(5)
    model = fw.Diagnoser().fit(plants.runs(machines.motor, rng, 2), label="fault")
    logs = [machines.motor(rng, np.zeros((600, machines.FAULTS))) for _ in range(3)]
    for column in logs[0].columns:
        assert alarms(model.diagnose([log.drop(column) for log in logs])) <= 0.01


def test_an_absent_column_is_not_blamed_for_a_fault(pump_model):
    logs = [log.drop("fault") for log in plants.runs(machines.pump, np.random.default_rng(5), 2)]
    for column in logs[0].columns:
        assert column not in pump_model.diagnose([log.drop(column) for log in logs])["diagnosis"]


@pytest.mark.parametrize("stopped", [0.2, 0.5, 0.8])
def test_an_offset_is_named_at_any_share_of_stops(stopped):
    def stopping(log):
        running = pl.int_range(pl.len()) % 300 >= 300 * stopped
        return log.with_columns(pl.col("speed", "flow", "delivery", "head", "power") * running)

    model = fw.Diagnoser().fit(stopping(pump(9000, 0)))
    assert "Operating modes: 2" in repr(model)
    assert alarms(model.diagnose(stopping(pump(1500, 1)))) < 0.03
    log = stopping(raised(pump(1500, 1), "flow", 0.3))
    assert (
        share(model.diagnose(log)[300:].filter(log["speed"][300:] > 0)["diagnosis"], "flow") > 0.8
    )


@pytest.mark.parametrize("factor", [1.0, 14.5])
def test_a_column_exported_twice_is_noted_and_hides_no_fault(factor):
    def doubled(log):
        return log.with_columns(again=pl.col("head") * factor)

    model = fw.Diagnoser().fit(doubled(pump(6000, 0)))
    assert "again repeats head" in repr(model)
    both, one = (
        doubled(raised(pump(700, 1), "head", 0.5)),
        raised(doubled(pump(700, 1)), "head", 0.5),
    )
    for log in (both, one):
        assert model.diagnose(log)["diagnosis"][320:].is_in(["head", "again"]).mean() > 0.95


def test_blank_rows_are_not_assessed_and_the_diagnosis_then_resumes(labelled):
    log = run(500, 59, "wear", 100)
    for column in log.columns[:-1]:
        log = changed(log, column, 300, 340, lambda _: np.nan)
    with pytest.warns(fw.LogWarning, match="Not assessed: 40 of 500 rows, mostly for too few"):
        found = labelled.diagnose(log)
    assert found[300:340].select("diagnosis", "faults", "because").unique().rows() == [
        ("not assessed", "", "too few readings")
    ]
    assert share(found["diagnosis"][340:], "wear") == 1
    assert [episode.diagnosis for episode in labelled.examine(log).episodes] == ["wear", "wear"]


def test_rows_that_are_not_assessed_are_no_false_alarms(labelled):
    log = healthy_run(300, 60)
    for column in log.columns[:-1]:
        log = changed(log, column, 50, None, lambda _: np.nan)
    evaluation = labelled.evaluate(log)
    assert (evaluation.false_alarms, evaluation.false_episodes) == (0, 0)
    assert evaluation.macro_f1 < 0.5


def test_a_load_never_seen_is_not_assessed_and_blames_no_part(unlabelled):
    found = unlabelled.diagnose(run(800, 73, load=np.clip(np.arange(800) - 300, 0, 100) * 0.008))
    assert alarms(found) < 0.02
    assert share(found["diagnosis"][450:], "not assessed") > 0.95
    assert found["because"][-1].startswith("an operating point that training never saw")


def test_an_offset_is_named_with_two_fifths_of_the_cells_blank():
    def sparse(log, seed):
        rng = np.random.default_rng(seed)
        return log.select(
            pl.when(pl.Series(rng.random(len(log)) > 0.4)).then(c) for c in log.columns
        )

    model = fw.Diagnoser().fit(sparse(pump(6000, 0), 0))
    found = model.diagnose(sparse(raised(pump(1200, 1), "head", 0.15), 1))
    assert share(found["diagnosis"][400:], "head") > 0.8
    assert alarms(found[:300]) < 0.03


def test_a_dead_band_from_after_the_fit_raises_no_alarms(pump_model):
    def held(values, band):
        values = values.copy()
        for row in range(1, len(values)):
            if abs(values[row] - values[row - 1]) < band:
                values[row] = values[row - 1]
        return values

    log, noises = pump(3000, 2), (0.003, 0.003, 0.1, 0.01, 0.01, 0.02, 0.006, 0.15, 0.15)
    log = pl.DataFrame(
        {c.name: held(c.to_numpy(), 3 * n) for c, n in zip(log, noises, strict=True)}
    )
    assert alarms(pump_model.diagnose(log)) <= 0.02
    assert share(pump_model.diagnose(raised(log, "head", 0.6))["diagnosis"][330:], "head") > 0.9


def timed(log, minutes):
    start = datetime(2026, 1, 1)
    times = pl.datetime_range(start, start + timedelta(minutes=len(log) - 1), "1m", eager=True)
    return log.with_columns(time=times)[::minutes]


@pytest.mark.parametrize(("learnt", "met"), [(1, 10), (10, 1)])
def test_a_labelled_model_serves_rows_at_another_rate(learnt, met):
    faults = ("wear", "bearing", "blockage")
    history = [timed(run(400 * learnt, n, faults[n % 3], 200 * learnt), learnt) for n in range(12)]
    model = fw.Diagnoser().fit(history, label="fault")
    logs = [timed(run(3000, 50 + n, fault, 1500), met) for n, fault in enumerate(faults)]
    evaluation = model.evaluate(logs)
    assert evaluation.macro_f1 > 0.93
    assert evaluation.false_alarms < 0.01
    stepped = [answer["diagnosis"] for answer in map(fw.Monitor(model).step, logs[0].to_dicts())]
    assert stepped == model.diagnose(logs[0])["diagnosis"].to_list()


def test_a_set_point_that_never_moved_is_the_finding_and_not_what_follows_it():
    model = fw.Diagnoser().fit(pump(3000, 0).with_columns(setpoint=40.0, leak=0.0))
    assert "Constant, so any change is a finding: " in repr(model)
    log = pump(700, 1).with_columns(setpoint=40.0, leak=0.0)
    assert alarms(model.diagnose(log)) < 0.02
    assert share(model.diagnose(raised(log, "leak", 50))["faults"][320:], "leak") == 1
    moved = raised(raised(log, "setpoint", 5), "water", 5, 303)
    assert share(model.diagnose(moved)["faults"][320:], "setpoint") == 1


@pytest.mark.parametrize("prevailing", [0, 90, 180])
def test_an_angle_is_diagnosed_alike_wherever_north_lies(prevailing):
    def site(rows, seed, offset=0):
        rng = np.random.default_rng(seed)
        speed, wind = 8 + 2 * wander(rng, rows, 50), prevailing + 30 * wander(rng, rows, 200)
        nacelle = rng.normal(wind, 3) + offset * (np.arange(rows) >= 300)
        angles = {"wind direction": rng.normal(wind, 2) % 360, "nacelle (°)": nacelle % 360}
        return pl.DataFrame({"speed": speed, "power": rng.normal(100 * speed, 20), **angles})

    found = fw.Diagnoser().fit(site(4000, 0)).diagnose(site(800, 3, 30))
    assert share(found["diagnosis"][320:], "nacelle (°)") > 0.95
    assert alarms(found[:300]) == 0


def test_a_reading_is_named_for_as_long_as_it_is_frozen(pump_model):
    log = changed(pump(2500, 3), "air", 300, None, lambda values: values[0])
    assert {*pump_model.diagnose(log)["diagnosis"][330:]} - {"not assessed"} == {"air"}


@pytest.mark.parametrize("faults", [("wear", "bearing"), ("wear",)])
def test_a_column_that_mirrors_the_labels_is_left_out_with_a_note(faults):
    name = "Fault Detection Ground Truth"
    logs = [
        log.with_columns((pl.col("fault") != "normal").cast(int).alias(name))
        for log in labelled_runs(faults)
    ]
    model = fw.Diagnoser().fit(logs, label="fault")
    assert name not in model.fitted.layout.names
    assert any("Left out" in line and name in line for line in model.fitted.summary)


def test_a_small_change_in_a_cycle_shows_against_its_phase():
    def cycles(count, seed, extra=0.0):
        rng, phase = np.random.default_rng(seed), np.tile(np.arange(40), count)
        smoothers = np.random.default_rng(0).normal(size=(4, 40))
        table = {f"s{at}": rng.normal(course[phase], 0.05) for at, course in enumerate(smoothers)}
        table["s2"] += extra
        return pl.DataFrame({"run": np.repeat(np.arange(count), 40), **table})

    model = fw.Diagnoser().fit(cycles(60, 1))
    assert "A cycle of 40 rows: each run" in repr(model)
    assert alarms(model.diagnose(cycles(30, 2))) < 0.02
    found = model.examine(cycles(10, 3, 0.3), expected=True)
    assert share(found.rows["diagnosis"], "s2") > 0.7
    _, measured, expected, _ = found.comparison(model.fitted.subjects.index("s2"))
    assert np.nanmean(measured - expected) == pytest.approx(0.3, abs=0.05)


def test_what_fit_prints_covers_the_false_alarms_of_new_runs(labelled):
    [line] = [line for line in labelled.fitted.summary if line.startswith("On new occasions")]
    most = float(line.split(" to ")[1].split("%")[0]) / 100
    assert (
        alarms(labelled.diagnose([healthy_run(800, seed) for seed in range(80, 90)])) <= most < 0.1
    )


def batches(count, seed, seconds=60):
    """A recipe of three named steps, over and over in one log."""
    rng, minutes = np.random.default_rng(seed), np.arange(0, count * 90, seconds / 60)
    phase = minutes % 90
    signals = {
        name: rng.normal(np.sin(phase / span), 0.02)
        for name, span in zip("pqw", (2, 3, 5), strict=True)
    }
    step = np.array(["fill", "heat", "drain"])[(phase // 30).astype(int)]
    return pl.DataFrame(
        {
            "time": np.datetime64("2026-01-01", "ms") + np.rint(minutes * 60_000).astype(int),
            "step": step,
            **signals,
        }
    )


@pytest.fixture(scope="module")
def batch_model():
    return fw.Diagnoser().fit(batches(40, 0))


def test_steps_may_be_named_in_words(batch_model):
    assert "3 steps by step" in repr(batch_model)
    assert (
        share(batch_model.diagnose(raised(batches(8, 1), "q", 0.3))["diagnosis"][320:], "q") > 0.95
    )


@pytest.mark.parametrize(
    "log",
    [
        batches(10, 2)[17:],
        batches(10, 2).filter(np.random.default_rng(0).random(900) > 0.1),
        batches(10, 2).with_columns(pl.when(pl.int_range(900) % 7 > 0).then("step")),
        *(batches(10, 2, seconds) for seconds in (30, 50, 90)),
    ],
)
def test_a_phase_that_is_not_known_raises_no_alarm(batch_model, log):
    assert alarms(batch_model.diagnose(log)) < 0.02


def test_a_signal_on_its_own_clock_counts_among_faster_rows():
    model = fw.Diagnoser().fit(timed(healthy_run(18_000, 1).drop("fault"), 6))
    log = timed(raised(healthy_run(900, 2), "flow", 8), 1)
    found = model.diagnose(log.with_columns(pl.when(pl.int_range(900) % 6 == 3).then("flow")))
    assert share(found["diagnosis"][400:], "flow") == 1


def test_a_frozen_feed_is_not_assessed(unlabelled):
    log = healthy_run(300, 3)
    found = unlabelled.diagnose(log[np.minimum(np.arange(300), 100)])
    assert {*found["because"][110:]} == {"readings that have all stopped changing"}


def test_a_failed_sensor_that_goes_blank_is_not_named_for_ever(unlabelled):
    log = changed(raised(healthy_run(900, 4), "motor", 9), "motor", 400, None, lambda _: np.nan)
    found = unlabelled.diagnose(log)
    assert found["because"][390].startswith("motor high")
    assert share(found["diagnosis"][700:], "normal") == 1


def test_a_stuck_sensor_is_named_beside_a_moved_set_point():
    model = fw.Diagnoser().fit(pump(3000, 0).with_columns(setpoint=40.0))
    log = raised(pump(700, 1).with_columns(setpoint=40.0), "setpoint", 5)
    found = model.diagnose(changed(log, "flow", 400, None, lambda values: values[0]))
    assert share(found["faults"][460:], "setpoint+flow") > 0.95


def test_degrees_of_heat_are_no_angle():
    log = healthy_run(500, 5).rename({"casing": "oil_temp_deg_C", "motor": "motor temp [deg]"})
    assert "Angles" not in repr(fw.Diagnoser().fit(log.drop("fault")))


@pytest.mark.parametrize(
    "mirror",
    [
        pl.when(pl.int_range(pl.len()) % 20 > 0).then(pl.col("fault") != "normal"),
        pl.col("fault") == "wear",
        pl.when(pl.col("fault") != "normal").then(pl.col("fault").str.len_chars()),
    ],
)
def test_a_mirror_may_have_blanks_or_show_one_fault(mirror):
    logs = [log.with_columns(mirror.alias("Fault Ground Truth")) for log in labelled_runs()[:6]]
    assert "Fault Ground Truth" not in fw.Diagnoser().fit(logs, label="fault").fitted.layout.names
