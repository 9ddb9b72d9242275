import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import faultwise as fw
from faultwise.diagnoser.healthy.regressions import CELLS
from faultwise.diagnoser.hypotheses.faults import Component, components_for
from faultwise.plants import turbine
from tests.diagnoser.pump import changed, healthy_run, run, share

FAILURES = {
    "offset": lambda values: values + 8,
    "drift": lambda values: values + np.linspace(0, 10, len(values)),
    "stuck": lambda values: values[0],
    "erratic": lambda values: values + 3 * np.random.default_rng(0).normal(size=len(values)),
}


@pytest.mark.parametrize("mode", FAILURES)
@pytest.mark.parametrize("column", ["flow", "casing"])
def test_a_failing_sensor_is_named_with_its_mode(unlabelled, column, mode):
    found = unlabelled.diagnose(changed(healthy_run(900, 70), column, 300, 600, FAILURES[mode]))
    assert share(found["faults"][400:600], column) > 0.9
    assert share(found["mode"][400:600], mode) > 0.8
    assert share(found["diagnosis"][:300], "normal") == 1
    assert share(found["diagnosis"][630:], "normal") == 1


def test_a_sensor_that_drives_the_others_is_blamed_alone(unlabelled):
    log = changed(healthy_run(600, 71), "speed", 300, None, lambda values: values + 0.1)
    assert share(unlabelled.diagnose(log)["faults"][330:], "speed") > 0.95


def test_a_nonlinear_indicator_shows_in_the_reasons(unlabelled):
    log = changed(healthy_run(500, 76), "power", 300, None, lambda values: values + 2)
    assert unlabelled.diagnose(log)["because"][-1].startswith("power above 10*speed**3")


def test_two_faults_at_once_are_both_named(unlabelled):
    log = changed(healthy_run(700, 72), "flow", 300, None, FAILURES["offset"])
    log = changed(log, "motor", 300, None, lambda values: values - 8)
    faults = unlabelled.diagnose(log)["faults"][330:]
    assert faults.is_in(["flow+motor", "motor+flow"]).mean() > 0.95


def test_a_load_never_seen_is_not_a_fault(unlabelled):
    log = run(800, 73, load=np.clip(np.arange(800) - 300, 0, 100) * 0.004)
    assert sum(e.stop - e.start for e in unlabelled.examine(log).episodes) < 0.02 * len(log)


def test_a_higher_false_alarm_rate_finds_smaller_drifts():
    history = healthy_run(3000, 74).drop("fault")
    log = changed(healthy_run(900, 75), "flow", 100, None, lambda v: v + np.linspace(0, 1, len(v)))
    strict, lax = (
        fw.Diagnoser(false_alarms=rate).fit(history).diagnose(log) for rate in (0.0005, 0.1)
    )
    assert 0 < share(strict["diagnosis"], "flow") < share(lax["diagnosis"], "flow")


@pytest.fixture(scope="module")
def turbine_model(tmp_path_factory):
    files = turbine.write_example(tmp_path_factory.mktemp("turbine"))
    return fw.Diagnoser().fit(files.healthy, ontology=files.ontology, bind=files.bindings)


@pytest.mark.parametrize(
    ("faults", "named"),
    [
        ([("gearbox_oil_temp", "offset")], {"gearbox_oil_temp"}),
        ([("plt:Gearbox", "overheating")], {"plt:Gearbox"}),
        ([("plt:Generator", "overheating"), ("hub_temp", "offset")], {"plt:Generator", "hub_temp"}),
    ],
)
def test_one_sensor_points_to_itself_and_several_to_their_component(turbine_model, faults, named):
    log = turbine.simulate(8, faults=[turbine.Fault(*fault, 400) for fault in faults], seed=3)
    found = turbine_model.diagnose(log)["faults"].filter(log["fault"] != "normal")
    assert np.mean([set(text.split("+")) == named for text in found]) > 0.8


def test_another_years_weather_is_not_a_fault(turbine_model):
    assert (
        share(turbine_model.diagnose(turbine.simulate(365, seed=4))["diagnosis"], "normal") > 0.98
    )


def test_sensors_gather_under_the_smallest_component_that_holds_most_of_them():
    bearings, gearbox = Component("bearings", (0, 1), 2), Component("gearbox", (0, 1, 2, 3), 2)
    assert components_for([bearings, gearbox], {0}) == []
    assert components_for([bearings, gearbox], {0, 1, 9}) == [bearings]
    assert components_for([bearings, gearbox], {0, 1, 2}) == [gearbox]


def warming(rows, seed):
    """A bearing that follows the load slowly, and a vibration whose noise grows with it."""
    rng = np.random.default_rng(seed)
    load = np.repeat(rng.uniform(0.2, 1, rows // 20), 20)
    heat = lfilter([1 / 25], [1, -24 / 25], load - load[0]) + load[0]
    noise = rng.normal(size=(3, rows))
    bearing, shaking = 30 + 40 * heat + 0.2 * noise[1], 5 * load + load**3 * noise[2]
    return pl.DataFrame({"load": load + 0.003 * noise[0], "bearing": bearing, "shaking": shaking})


def test_a_signal_with_inertia_is_held_to_the_running_mean_of_its_cause():
    model = fw.Diagnoser().fit(warming(6000, 0))
    [equation] = [equation for equation in model.equations if equation.signal == "bearing"]
    assert "mean(load, 30)" in equation.formula
    assert equation.scale < 0.5
    log = changed(warming(1000, 1), "bearing", 400, None, lambda v: v + np.linspace(0, 4, len(v)))
    assert share(model.diagnose(log)["diagnosis"][750:], "bearing") > 0.95


def test_a_relation_counts_for_less_where_it_is_looser():
    noise = fw.Diagnoser().fit(warming(6000, 0).drop("bearing")).fitted.model.healthy.noise
    explained = noise.equations[1]
    [term] = noise.terms[explained["first"] : explained["last"]]
    assert term["cell"] // CELLS != explained["channel"]
    assert term["slope"] > 0


def test_a_drift_is_stated_less_surely_at_its_bound_than_far_beyond(unlabelled):
    log = changed(healthy_run(900, 9), "casing", 200, None, lambda v: v + np.linspace(0, 6, len(v)))
    stated = unlabelled.diagnose(log).filter(diagnosis="casing")["probability"]
    assert stated[:10].mean() < 0.8
    assert 0.95 < stated[-1] < 1


def test_sensors_logged_on_every_other_row_do_not_hide_an_offset():
    def thinned(log):
        read = pl.int_range(pl.len()) % 2 == 0
        return log.with_columns(pl.when(read).then(pl.col("ambient", "casing", "motor", "head")))

    model = fw.Diagnoser().fit(thinned(healthy_run(2000, seed=1)).drop("fault"))
    log = thinned(changed(healthy_run(400, 90), "flow", 200, 400, lambda flow: flow + 8))
    assert share(model.diagnose(log)[220:].filter(diagnosis="flow")["mode"], "offset") > 0.9


def test_a_sensor_on_a_much_slower_clock_is_still_explained():
    slow = pl.when(pl.int_range(pl.len()) % 10 == 0).then("casing")
    model = fw.Diagnoser().fit(healthy_run(4000, 1).drop("fault").with_columns(slow))
    log = changed(healthy_run(700, 9), "casing", 300, None, lambda values: values + 4)
    found = model.diagnose(log.with_columns(slow))["diagnosis"]
    assert share(found[:300], "normal") == 1
    assert share(found[400:], "casing") > 0.95
