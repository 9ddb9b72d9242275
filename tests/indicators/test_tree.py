import os
import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import sympy
from sklearn.utils.estimator_checks import parametrize_with_checks

from faultwise import FaultwiseError, IndicatorTree
from faultwise.cli import main
from faultwise.plants import polybox, subtractor, two_tank

SMALL = {"population": 300, "generations": 8}


@pytest.fixture(scope="module")
def box():
    return IndicatorTree().fit(polybox.simulate(4000), "fault")


@pytest.fixture(scope="module")
def tank():
    return IndicatorTree().fit(two_tank.simulate(26), "fault")


@parametrize_with_checks([IndicatorTree(), IndicatorTree(method="dt4x+", **SMALL)])
def test_it_is_a_scikit_learn_classifier(estimator, check):
    check(estimator)


def test_the_polybox_gives_both_relations_and_reports_its_groups(box):
    a, b, c, d, e, f, g = sympy.symbols(polybox.SIGNALS)
    assert {named.to_sympy() for named in box.indicators_} == {f - a * c - b * d, g - b * d - c * e}
    assert set(map(frozenset, box.groups_)) == set(map(frozenset, polybox.GROUPS))
    fresh = polybox.simulate(2000, seed=1)
    assert all(map(tuple.__contains__, box.predict_groups(fresh), fresh["fault"]))
    assert box.evaluate(fresh).by_group == 1


def test_signatures_path_and_drawing_tell_the_same_story(box):
    name = next(named.name for named in box.indicators_ if "f" in named.signals)
    fires = box.signatures().filter(pl.col(name) == 1)["fault"]
    assert set(fires) == {"M1", "M2", "A1"}
    row = pl.DataFrame([[1, 1, 1, 1, 1, 9, 2]], polybox.SIGNALS, orient="row")
    explanation = box.explain(row)
    assert sorted((step.answer, step.value) for step in explanation.steps) == [
        (False, 0),
        (True, 7),
    ]
    assert set(explanation.labels) == {"M1", "A1"}
    assert all(step.question in box.export_text() for step in explanation.steps)
    assert box.residuals(row)[name].item() == 7


@pytest.mark.parametrize("method", ["dt4x", "dt4x+"])
def test_the_published_methods_reach_the_polybox_ceiling(method):
    tree = IndicatorTree(method=method).fit(polybox.simulate(2000), "fault")
    score = tree.evaluate(polybox.simulate(seed=1))
    assert score.accuracy > 0.785
    assert score.false_alarms == 0


@pytest.mark.parametrize("method", ["dt4x", "dt4x+"])
def test_the_published_methods_tell_the_tank_faults_apart(method):
    tree = IndicatorTree(method=method, random_state=1).fit(two_tank.simulate(26, seed=1), "fault")
    assert tree.groups_ == []
    assert tree.evaluate(two_tank.simulate(26, seed=99)).accuracy > 0.97


@pytest.mark.parametrize("method", ["auto", "dt4x", "dt4x+"])
def test_the_subtractor_reaches_its_ceiling(method):
    tree = IndicatorTree(method=method).fit(subtractor.simulate(4000), "fault")
    score = tree.evaluate(subtractor.simulate(100_000, seed=1))
    assert score.accuracy == pytest.approx(subtractor.ceiling(), abs=0.003)


def test_tank_faults_are_named_wherever_they_have_an_effect(tank):
    runs = two_tank.simulate(26, seed=1, effect=True)
    rows = pl.concat(runs)
    right = tank.predict(runs) == rows["fault"].to_numpy()
    assert right[rows["effect"].to_numpy()].mean() > 0.998
    assert tank.evaluate(runs).false_alarms < 0.001


def test_running_means_find_small_faults_in_noise():
    train, fresh = (two_tank.simulate(26, noise=0.005, seed=seed) for seed in (0, 1))
    tree = IndicatorTree().fit(train, "fault")
    assert "mean(" in tree.export_text()
    assert tree.evaluate(fresh).accuracy > 0.96


def test_a_prediction_uses_only_earlier_rows_of_its_run(tank):
    first, second = two_tank.simulate(8, 400, seed=2)[6:]
    together = tank.predict([first, second])
    assert together[400:700].tolist() == tank.predict(second[:300]).tolist()
    woven = pl.concat([first, second])[np.arange(800).reshape(2, -1).T.ravel()]
    assert tank.predict(woven, runs=np.arange(800) % 2)[1::2].tolist() == together[400:].tolist()


def test_units_and_irrelevant_columns_leave_the_verdicts_alike():
    def disguised(table, seed):
        junk = np.random.default_rng(seed).lognormal(size=len(table))
        return table.with_columns(pl.col("c") * 6894.76, pl.col("f") / 3600, junk=junk)

    train, fresh = (polybox.simulate(4000, plant=1, noise=0.001, seed=seed) for seed in (0, 1))
    plain, other = (IndicatorTree().fit(table, "fault") for table in (train, disguised(train, 0)))
    assert (plain.predict(fresh) == other.predict(disguised(fresh, 1))).mean() > 0.97
    assert other.evaluate(disguised(fresh, 1)).by_group > 0.99
    assert "junk" not in other.summary()


def test_a_threshold_grows_with_noise_that_does():
    def plant(seed):
        random = np.random.default_rng(seed)
        speed, worn = 10 ** random.uniform(0, 1, 3000), random.random(3000) < 0.3
        power = speed**3 * (1 + 0.1 * worn) * random.normal(1, 0.005, 3000)
        return np.column_stack([speed, power]), worn

    assert IndicatorTree(normal=False).fit(*plant(0)).score(*plant(1)) > 0.97


def test_a_relation_that_is_zero_everywhere_is_not_asked_about():
    table = polybox.simulate(2000).with_columns(copy=2 * pl.col("a"))
    for method in ("auto", "dt4x"):
        tree = IndicatorTree(method=method, **SMALL).fit(table, "fault")
        assert all(column.abs().max() > 0.01 for column in tree.residuals(table))


def test_genetic_search_finds_a_law_that_no_shape_covers():
    def plant(seed):
        random = np.random.default_rng(seed)
        a, b, c = random.uniform(-2, 2, (3, 3000))
        broken = random.random(3000) < 0.4
        out = np.sign(a * b - c) * a + broken * random.uniform(0.1, 0.3, 3000) * np.sign(b)
        return np.column_stack([a, b, c, out]), broken

    assert IndicatorTree(normal=False).fit(*plant(0)).score(*plant(1)) > 0.99


def test_rows_with_gaps_still_count_and_do_not_merge_faults():
    table = polybox.simulate(8000)
    values = table.drop("fault").to_numpy(writable=True)
    values[np.random.default_rng(0).random(values.shape) < 0.2] = np.nan
    tree = IndicatorTree().fit(values, table["fault"])
    fresh = polybox.simulate(2000, seed=1)
    assert tree.evaluate(fresh.drop("fault").to_numpy(), fresh["fault"]).by_group > 0.99
    assert all("normal" not in group for group in tree.groups_)


def test_frames_of_either_kind_in_any_column_order_give_the_same(box):
    fresh = polybox.simulate(300, seed=1)
    shuffled = fresh.select(fresh.columns[::-1]).to_pandas()
    assert box.predict(shuffled).tolist() == pickle.loads(pickle.dumps(box)).predict(fresh).tolist()
    assert type(box.residuals(shuffled)) is type(shuffled)
    with pytest.raises(FaultwiseError, match="reads f, which the table lacks"):
        box.predict(fresh.drop("f"))


def test_a_column_of_words_takes_part_as_bits():
    random = np.random.default_rng(0)
    valve, head = random.choice(["OPEN", "SHUT"], 1000), random.uniform(1, 9, 1000)
    leak = random.random(1000) < 0.3
    table = pl.DataFrame(
        {"valve": valve, "head": head, "flow": (valve == "OPEN") * head + 0.2 * leak}
    )
    tree = IndicatorTree(normal=0).fit(table, leak.astype(int))
    assert "valve=" in tree.indicators_[0].text
    assert tree.predict(table).tolist() == leak.tolist()
    with pytest.warns(UserWarning, match="taken as missing: valve"):
        assert tree.predict(table[:1].with_columns(valve=pl.lit("STUCK"))).tolist() == [0]


def test_whole_number_labels_stay_numbers():
    table = polybox.simulate(1000).with_columns(fault=(pl.col("fault") != "normal").cast(int))
    assert IndicatorTree().fit(table, "fault").predict(table).tolist() == table["fault"].to_list()


def test_a_list_of_arrays_is_a_list_of_runs():
    runs = two_tank.simulate(4, 400, faults=["tank_2_leak"])
    arrays = [run.drop("fault").to_numpy() for run in runs]
    tree = IndicatorTree().fit(arrays, [run["fault"] for run in runs])
    assert tree.score(arrays, pl.concat(runs)["fault"]) > 0.999


def test_a_seed_gives_the_same_tree_under_any_hash_seed(tmp_path):
    subtractor.simulate(500).write_csv(log := tmp_path / "log.csv")
    command = [sys.executable, "-m", "faultwise", "indicators", log, "--label", "fault"]
    first, second = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": x}) for x in "12"
    )
    assert b"r1 = " in first
    assert first == second


def test_progress_ends_and_says_why():
    calls = []
    IndicatorTree().fit(
        subtractor.simulate(500), "fault", progress=lambda *call: calls.append(call)
    )
    assert calls[-1] == ("no indicator splits any leaf further", 1.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "dt4"}, "did you mean 'dt4x'"),
        ({"normal": "norml"}, "did you mean 'normal'"),
        ({"population": 0}, "population must be a whole number from 2 to 1,000,000, not 0"),
        ({"epsilon": -1}, "epsilon must be a number above 0"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    table = polybox.simulate(100)
    with pytest.raises(FaultwiseError, match=message):
        IndicatorTree(**options).fit(table.drop("fault"), table["fault"])


def test_the_command_prints_indicators_groups_and_a_score(tmp_path, capsys):
    train, fresh = tmp_path / "train.csv", tmp_path / "fresh.csv"
    polybox.simulate(2000).write_csv(train, separator=";")
    polybox.simulate(500, seed=1).write_csv(fresh)
    assert main(["indicators", str(train), "--label", "fault", "--test", str(fresh)]) == 0
    printed = capsys.readouterr().out
    for part in ("= f - a*c - b*d", "Not told apart", "by group 1.000"):
        assert part in printed
    assert main(["indicators", str(train)]) == 1
    assert "--label" in capsys.readouterr().err


def pump(seed, speeds, openings, noise):
    """The pump's curve and the valve's hold together, so neither gives flow or head alone."""
    random = np.random.default_rng(seed)
    labels = random.choice(["ok", "ok", "wear", "clog"], 2000)
    speed, valve = random.uniform(*speeds, 2000), random.uniform(*openings, 2000)
    passage = 40 * valve * np.where(labels == "clog", 0.8, 1)
    head = 5e-6 * np.where(labels == "wear", 0.8, 1) * speed**2 / (1 + 2e-4 * passage**2)
    values = np.column_stack([speed, valve, head, passage * np.sqrt(head)])
    return values * random.normal(1, noise, values.shape), labels


@pytest.mark.parametrize("noise", [0, 0.002])
def test_laws_that_hold_together_stay_quiet_beyond_the_range_seen(noise):
    tree = IndicatorTree().fit(*pump(0, (900, 2400), (0.45, 1), noise))
    read = {indicator.signals for indicator in tree.indicators_}
    assert read == {("x0", "x2", "x3"), ("x1", "x2", "x3")}
    assert tree.evaluate(*pump(1, (900, 3000), (0.2, 1), noise)).false_alarms < 0.01
