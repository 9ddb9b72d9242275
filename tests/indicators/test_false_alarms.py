import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from faultwise import FaultwiseError, IndicatorTree
from faultwise.indicators import Series
from faultwise.indicators.trees.training import Training
from faultwise.plants import polybox

SMALL = {"population": 50, "generations": 2}


def heater(seed, rows):
    """Faults of any size down to nothing, and one that shifts a signal by less than its noise."""
    random = np.random.default_rng(seed)
    labels = random.choice(["ok", "arc", "loose"], rows)
    volts, amps = random.uniform(200, 240, rows), random.uniform(2, 20, rows)
    gain = random.normal(1 + 0.08 * random.random(rows) * (labels == "arc"), 0.01)
    hum = random.normal(0.7 * (labels == "loose"))
    return np.column_stack([volts, amps, gain * volts * amps, hum]), labels


def rig(seed, runs):
    """The room's temperature differs by run, and says nothing of either fault."""
    random, tables = np.random.default_rng(seed), []
    for run in range(runs):
        labels = np.where(np.arange(200) < 80, "ok", ("ok", "leak", "ghost")[run % 3])
        inflow = random.uniform(1, 5, 200)
        outflow = random.normal(inflow - 0.3 * (labels == "leak"), 0.03)
        room = random.normal(random.uniform(5, 30), 0.1, 200)
        tables.append(pl.DataFrame({"in": inflow, "out": outflow, "room": room, "fault": labels}))
    return tables


@pytest.fixture(scope="module")
def box():
    return IndicatorTree().fit(polybox.simulate(4000), "fault")


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_false_alarms_keep_to_the_rate_and_probabilities_are_honest(rate):
    tree = IndicatorTree(false_alarms=rate, **SMALL).fit(*heater(0, 4000))
    X, y = heater(1, 20_000)
    said, chances = tree.predict(X), tree.predict_proba(X)
    assert rate / 10 < (said[y == "ok"] != "ok").mean() < 1.5 * rate
    assert (said[y == "arc"] == "arc").mean() > 0.6
    assert tree.held_out_.false_alarms < 1.5 * rate
    truth, bands = y[:, None] == tree.classes_, np.digitize(chances, [0.2, 0.5, 0.8])
    surplus = np.bincount(bands.ravel(), (chances - truth).ravel())
    assert np.abs(surplus).sum() / chances.size < 0.015


@pytest.mark.parametrize("seed", range(3))
def test_a_baseline_that_differs_by_run_is_not_taken_for_a_fault(seed):
    tree = IndicatorTree(**SMALL).fit(rig(seed, 6), "fault")
    fresh = rig(99, 30)
    assert tree.evaluate(fresh).false_alarms < 0.01
    leaking = pl.concat(fresh)["fault"].to_numpy() == "leak"
    assert (tree.predict(fresh)[leaking] == "leak").mean() > 0.95
    assert ("ghost", "ok") in tree.groups_


def test_wrong_labels_do_not_silence_the_tree():
    table = polybox.simulate(4000)
    late = pl.when(pl.int_range(4000) % 25 == 0).then(pl.lit("normal")).otherwise("fault")
    tree = IndicatorTree(**SMALL).fit(table.with_columns(fault=late), "fault")
    assert tree.evaluate(polybox.simulate(2000, seed=1)).by_group > 0.98


def test_folds_keep_episodes_whole_unless_a_class_has_only_one():
    labels = np.repeat([0, 1, 0, 1, 0, 2], 30)
    folds = Training(Series.of(np.zeros((180, 1))), labels, 3, 0, True).folds(3).reshape(6, 30)
    assert [len(set(episode)) for episode in folds] == [1, 1, 1, 1, 1, 3]
    assert set(folds[::2, 0]) == {0, 1, 2}


def test_a_row_without_readings_is_unknown(box):
    blank = polybox.simulate(3, seed=1).drop("fault")
    blank = pl.concat([blank, blank.clear(1)])
    assert box.predict(blank).tolist() == [*box.predict(blank[:3]), "unknown"]
    assert set(box.predict_groups(blank)[3]) == {"unknown", *box.classes_}
    assert box.explain(blank, 3).labels[0] == "unknown"
    assert box.predict_proba(blank)[3].max() == pytest.approx(0.5, abs=0.03)


def test_among_numbers_an_unknown_row_is_minus_one():
    X, y = heater(0, 500)
    tree = IndicatorTree(**SMALL).fit(X, (y == "arc").astype(int))
    assert tree.predict(np.full((1, 4), np.nan)).tolist() == [-1]


def test_a_missing_reading_leaves_open_what_only_it_would_show(box):
    fresh = polybox.simulate(4000, seed=1).with_columns(g=pl.lit(None, pl.Float64))
    chances, truth = box.predict_proba(fresh), fresh["fault"].to_numpy()
    healthy = chances[truth == "normal", box.classes_.tolist().index("normal")]
    assert healthy == pytest.approx(5 / 7, abs=0.04)
    assert all(map(tuple.__contains__, box.predict_groups(fresh), truth))


def test_a_running_mean_of_nothing_but_gaps_is_a_gap():
    values = np.array([4.0, *[np.nan] * 5, 8.0])
    means = Series.of(values[:, None]).running_mean(values, 4)
    np.testing.assert_array_equal(means, [1, 1, 1, 1, np.nan, np.nan, 2])


def test_a_rate_that_is_no_share_is_refused():
    with pytest.raises(FaultwiseError, match=r"such as 0\.01, not 5"):
        IndicatorTree(false_alarms=5).fit(*heater(0, 50))


def test_the_command_loads_no_library_that_it_does_not_use(tmp_path):
    polybox.simulate(500).filter(pl.col("fault").is_in(["normal", "M1"])).write_csv(
        log := tmp_path / "log.csv"
    )
    script = (
        "import sys; from faultwise.cli import main;"
        f"main(['indicators', {str(log)!r}, '--label', 'fault']);"
        "print({'sklearn', 'scipy', 'sympy', 'numba'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "r1 = f - a*c - b*d" in printed
    assert printed.endswith("set()\n")


def winding(seed, runs):
    """Each run has one label and its own bias, which the room's temperature can seem to explain."""
    random, tables = np.random.default_rng(seed), []
    for run in range(runs):
        fault = ("ok", "hot", "ghost", "phantom")[run % 4]
        load, room = random.uniform(1, 5, 200), random.normal(random.uniform(5, 30), 0.1, 200)
        heat = random.normal(10 * load + random.normal(0, 1) + 25 * (fault == "hot"), 0.3)
        tables.append(pl.DataFrame({"load": load, "heat": heat, "room": room, "fault": fault}))
    return tables


def test_three_healthy_runs_that_agree_by_chance_raise_no_false_alarms():
    fresh = winding(99, 80)
    truth = pl.concat(fresh)["fault"].to_numpy()
    trees = (IndicatorTree(**SMALL).fit(winding(seed, 12), "fault") for seed in range(6))
    said = np.array([tree.predict(fresh) for tree in trees])
    assert (said[:, truth == "ok"] != "ok").mean() < 0.01
    assert (said[:, truth == "hot"] == "hot").mean() > 0.9
