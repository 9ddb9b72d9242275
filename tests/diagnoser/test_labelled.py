import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.plants import two_tank
from tests.diagnoser.pump import FAULTS, changed, healthy_run, labelled_runs, run, share


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_in_one_steady_episode_that_ends_with_it(labelled, fault):
    [episode] = labelled.examine(run(600, 50, fault, 200, 400)).episodes
    assert (episode.diagnosis, episode.faults) == (fault, fault)
    assert 200 <= episode.start < 215
    assert 400 <= episode.stop < 420
    assert episode.probability > 0.9


def test_healthy_runs_stay_within_the_false_alarm_rate(labelled):
    found = labelled.diagnose([healthy_run(1000, seed) for seed in range(60, 66)])
    assert share(found["diagnosis"], "normal") >= 0.99


def test_the_reasons_name_the_signals_that_the_fault_moves(labelled):
    [episode] = labelled.examine(run(500, 51, "bearing", 200)).episodes
    assert "casing high" in episode.because or "power " in episode.because


def test_a_fault_never_seen_is_unknown(labelled):
    found = labelled.diagnose(run(600, 52, "surge", 200))
    assert share(found["diagnosis"][200:], "unknown") > 0.8


@pytest.mark.parametrize("column", ["flow", "head", "casing"])
def test_a_failed_sensor_is_named_and_not_taken_for_a_labelled_fault(labelled, column):
    log = changed(healthy_run(700, 53), column, 200, None, lambda values: values + 9)
    assert share(labelled.diagnose(log)["diagnosis"][200:], column) > 0.85


def test_a_sensor_that_fails_during_a_labelled_fault_is_named_beside_it(labelled):
    log = changed(run(800, 54, "wear", 200), "motor", 400, None, lambda values: values + 15)
    assert share(labelled.diagnose(log)["faults"][450:], "wear+motor") > 0.9


def test_a_lone_spike_raises_no_alarm(labelled):
    log = changed(healthy_run(500, 55), "casing", 250, 251, lambda _: 276.0)
    assert labelled.examine(log).episodes == []


def test_a_spike_in_training_does_not_bend_the_fit(labelled):
    runs = labelled_runs()
    runs[0] = changed(runs[0], "casing", 50, 51, lambda _: 276.0)
    scales = (
        {equation.signal: equation.scale for equation in model.equations}["casing"]
        for model in (labelled, fw.Diagnoser().fit(runs, label="fault"))
    )
    assert next(scales) == pytest.approx(next(scales), rel=0.1)


def blanked(table, part, seed):
    rng = np.random.default_rng(seed)
    return table.with_columns(
        pl.when(pl.Series(rng.random(len(table)) >= part)).then(pl.col(name))
        for name in table.columns[:-1]
    )


def test_rows_with_blank_cells_still_teach():
    runs = [blanked(table, 0.2, seed) for seed, table in enumerate(labelled_runs())]
    model = fw.Diagnoser().fit(runs, label="fault")
    assert (
        model.evaluate([run(500, 56 + n, fault, 200) for n, fault in enumerate(FAULTS)]).macro_f1
        > 0.9
    )


def test_missing_readings_weaken_the_evidence_and_keep_the_false_alarm_rate(labelled):
    sparse = labelled.diagnose(blanked(healthy_run(1500, 57), 0.3, 0))
    assert share(sparse["faults"], "") >= 0.99
    assert share(sparse["diagnosis"], "normal") >= 0.95
    assert labelled.examine(healthy_run(1500, 57).drop("speed")).episodes == []
    found = labelled.diagnose(blanked(run(600, 58, "blockage", 200), 0.2, 0))
    assert share(found["diagnosis"][240:], "blockage") > 0.95


def test_faults_that_cannot_be_told_apart_or_from_health_are_reported():
    runs = labelled_runs(("wear", "wear", "harmless"))
    runs[1::3] = (
        table.with_columns(pl.col("fault").replace("wear", "twin")) for table in runs[1::3]
    )
    model = fw.Diagnoser().fit(runs, label="fault")
    caveats = "\n".join(model.caveats)
    assert "Cannot be told from health on most rows: harmless" in caveats
    assert "wear cannot be told from twin" in caveats or "twin cannot be told from wear" in caveats
    last = model.diagnose(run(500, 60, "wear", 200)).row(-1, named=True)
    assert last["probability"] < 0.8
    assert {"wear", "twin"} == {last["diagnosis"], last["alternatives"].split()[0]}


def test_a_label_with_too_few_rows_is_reported_and_left_out():
    model = fw.Diagnoser().fit([*labelled_runs(), run(200, 61, "surge", 197)], label="fault")
    assert "Not learnt, with under 8 rows each: surge" in model.caveats
    assert set(model.signatures) == set(FAULTS)


def test_a_state_explains_the_signals_that_it_switches():
    def with_valve(table, seed):
        is_open = (
            np.random.default_rng(seed).random(len(table) // 25 + 1).repeat(25)[: len(table)] < 0.5
        )
        return table.with_columns(
            pl.col("flow") + 8 * is_open, valve=np.where(is_open, "open", "shut")
        )

    runs = [with_valve(table, seed) for seed, table in enumerate(labelled_runs())]
    model = fw.Diagnoser().fit(runs, label="fault")
    assert model.evaluate(with_valve(run(600, 62, "wear", 300), 99)).macro_f1 > 0.95


def test_the_units_of_a_column_do_not_matter(labelled):
    def converted(table):
        return table.with_columns(pl.col("head") * 9810 + 101_325, pl.col("power") / 1e4)

    log = run(600, 63, "wear", 300)
    model = fw.Diagnoser().fit(list(map(converted, labelled_runs())), label="fault")
    assert (
        share(model.diagnose(converted(log))["diagnosis"], labelled.diagnose(log)["diagnosis"])
        > 0.99
    )


def test_twelve_faults_of_two_tanks_are_told_apart_by_a_nonlinear_model():
    model = fw.Diagnoser().fit(two_tank.simulate(26, 400, noise=0.005), label="fault")
    evaluation = model.evaluate(two_tank.simulate(13, 400, noise=0.005, seed=1))
    assert evaluation.macro_f1 > 0.9
    assert evaluation.false_alarms < 0.02
    assert "Nonlinear relations for: P2" in repr(model)


def test_tennessee_eastman_is_diagnosed_with_few_false_alarms(shared_data):
    training, test = (
        sorted((shared_data / "tennessee-eastman" / p).iterdir()) for p in ("train", "test")
    )
    evaluation = fw.Diagnoser().fit(training, label="fault").evaluate(test)
    assert evaluation.macro_f1 >= 0.80
    assert evaluation.false_alarms <= 0.02


@pytest.mark.parametrize("column", ["speed", "ambient", "flow", "head", "power", "casing"])
def test_an_absent_column_raises_no_labelled_fault(column):
    model = fw.Diagnoser().fit(labelled_runs(("bearing", "blockage")), label="fault")
    found = model.examine([healthy_run(400, seed).drop(column) for seed in range(60, 64)])
    assert not found.rows["diagnosis"].is_in(["bearing", "blockage"]).any()


def test_work_orders_opened_late_and_closed_early_teach_as_much():
    runs = [run(500, seed, FAULTS[seed % 3], 250, 400) for seed in range(12)]
    inexact = (
        pl.when(pl.int_range(500).is_between(270, 396)).then("fault").otherwise(pl.lit("normal"))
    )
    model = fw.Diagnoser().fit([log.with_columns(fault=inexact) for log in runs], label="fault")
    for fault in FAULTS:
        [episode] = model.examine(run(600, 50, fault, 200, 400)).episodes
        assert episode.diagnosis == fault
        assert episode.start < 212


@pytest.mark.parametrize("column", run(2, 0).drop("fault").columns)
def test_no_absent_column_raises_alarms(labelled, column):
    logs = [healthy_run(800, seed).drop(column) for seed in range(70, 73)]
    with pytest.warns(fw.LogWarning, match=column):
        assert share(labelled.diagnose(logs)["diagnosis"], "normal") >= 0.99


def test_two_labelled_faults_at_once_are_both_named_until_they_end(labelled):
    healthy, first, second = (
        run(900, 57, *fault).drop("fault")
        for fault in ((), ("blockage", 150, 700), ("bearing", 350, 700))
    )
    found = labelled.diagnose(first + second - healthy, probabilities=True)
    assert share(found["faults"][200:350], "blockage") == 1
    assert found["faults"][420:700].is_in(["blockage+bearing", "bearing+blockage"]).mean() > 0.9
    assert found["P(bearing)"][500:700].mean() > 0.8
    assert share(found["diagnosis"][720:], "normal") == 1


def test_a_clear_fault_that_follows_a_repair_is_named_at_once(labelled):
    log = pl.concat([run(700, 57, "wear", 100)[:400], run(700, 57, "bearing", 400)[400:]])
    first, second = labelled.examine(log).episodes
    assert (first.diagnosis, second.diagnosis) == ("wear", "bearing")
    assert 400 <= second.start < 410


def test_a_label_returns_after_a_stretch_at_an_extreme_load(labelled):
    found = labelled.diagnose(run(700, 52, "wear", 100))["diagnosis"]
    assert share(found[110:], "wear") > 0.85
