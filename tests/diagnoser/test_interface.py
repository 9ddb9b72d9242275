import math
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import faultwise as fw
from tests.diagnoser.pump import changed, healthy_run, labelled_runs, run

COLUMNS = ["diagnosis", "probability", "mode", "faults", "alternatives", "because", "size"]


def timed(table):
    seconds = np.arange(len(table)) * 60 + 7200 * (np.arange(len(table)) > 250)
    return table.with_columns(
        time=pl.Series([datetime(2026, 1, 1) + timedelta(seconds=int(s)) for s in seconds])
    )


def test_steps_give_the_answers_of_a_whole_log():
    model = fw.Diagnoser().fit(list(map(timed, labelled_runs())), label="fault")
    log = changed(timed(run(500, 80, "wear", 150, 350)), "motor", 400, 410, lambda _: np.nan)
    monitor = fw.Monitor(model)
    stepped = [monitor.step(sample) for sample in log.to_dicts()]
    assert (
        stepped
        == model.diagnose(log).select(COLUMNS).to_dicts()
        == monitor.run(log).select(COLUMNS).to_dicts()
    )


def test_a_diagnosis_uses_only_earlier_rows_of_its_own_run(labelled):
    first = changed(run(400, 81, "bearing", 100), "flow", 390, None, lambda values: values + 50)
    second = changed(run(400, 82, "wear", 200), "motor", 2, 100, lambda values: values + 12)
    together = labelled.diagnose([first, second]).select(COLUMNS)
    assert together[400:].equals(labelled.diagnose(second))
    assert together[:250].equals(labelled.diagnose(first[:250]))


def test_rows_out_of_order_are_answered_in_the_order_given():
    model = fw.Diagnoser().fit(list(map(timed, labelled_runs())), label="fault")
    log, order = timed(run(400, 83, "wear", 200)), np.random.default_rng(0).permutation(400)
    assert model.diagnose(log[order]).equals(model.diagnose(log)[order])


def test_columns_may_come_in_any_order_with_extras(labelled):
    log = run(300, 84, "wear", 100)
    other = log.select(reversed(log.columns)).with_columns(note=pl.lit("ok"))
    assert labelled.diagnose(other).equals(labelled.diagnose(log))


def test_a_pandas_frame_gives_a_pandas_frame_with_its_index(labelled):
    log = run(300, 85, "wear", 100).to_pandas().set_axis(range(1000, 1300))
    found = labelled.diagnose(log)
    assert isinstance(found, pd.DataFrame)
    assert list(found.columns) == COLUMNS
    assert found.loc[1299, "diagnosis"] == "wear"


def test_each_faults_probability_is_given_on_request(labelled):
    found = labelled.diagnose(run(300, 86, "wear", 100), probabilities=True)
    assert found["P(wear)"][-1] == pytest.approx(found["probability"][-1])
    assert found["P(flow)"][-1] < 0.01
    total = found.select(pl.sum_horizontal(pl.selectors.starts_with("P("))).to_series()
    assert total.to_numpy() == pytest.approx(1, abs=0.05)


def test_wild_readings_leave_the_belief_finite_and_it_recovers(labelled):
    rng, monitor = np.random.default_rng(0), fw.Monitor(labelled)
    for sample in healthy_run(300, 87).to_dicts():
        sample[rng.choice(list(sample))] = rng.choice(
            [1e29, -1e29, 0.0, 1e-300, math.inf, None, "Bad"]
        )
        assert 0 <= monitor.step(sample)["probability"] <= 1
    *_, last = map(monitor.step, healthy_run(300, 88).to_dicts())
    assert last["diagnosis"] == "normal"


@pytest.mark.parametrize("seed", range(12))
def test_any_small_log_fits_and_gives_probabilities(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(30, 200))
    makers = {
        "noise": lambda: rng.normal(size=rows),
        "steps": lambda: rng.integers(-1, 4, rows),
        "state": lambda: rng.choice(["a", "b", "c"], rows),
        "gappy": lambda: np.where(rng.random(rows) < 0.7, np.nan, rng.normal(size=rows)),
        "rare": lambda: (np.arange(rows) == rows - 2) * 5.5,
    }
    kinds = rng.choice(list(makers), rng.integers(1, 5))
    table = pl.DataFrame({f"{kind} {n}": makers[kind]() for n, kind in enumerate(kinds)})
    table = table.with_columns(
        twin=pl.first(), fault=np.where(np.arange(rows) < max(21, rows - 40), "ok", "bad")
    )
    model = fw.Diagnoser().fit(table, label="fault" if seed % 2 else None)
    assert model.diagnose(table)["probability"].is_between(0, 1).all()


def test_a_printed_equation_gives_the_values_that_the_model_expects(unlabelled):
    log = healthy_run(200, 89)
    found = unlabelled.examine(log, expected=True)
    names = {name: log[name].to_numpy() for name in log.columns[:-1]}
    names |= {
        "lag": lambda values, rows=1: np.roll(values, rows),
        "sqrt": np.sqrt,
        "exp": np.exp,
        "log": np.log,
    }
    for position, equation in enumerate(unlabelled.equations):
        printed = np.broadcast_to(eval(equation.formula, names), len(log))
        assert printed[5:] == pytest.approx(found.expected(position)[5:], abs=0.2 * equation.scale)


def test_evaluation_counts_rows_episodes_and_delays(labelled):
    log = run(900, 90, "wear", 200, 400)
    log = changed(log, "motor", 600, 700, lambda values: values + 12)
    given, evaluation = labelled.diagnose(log)["diagnosis"], labelled.evaluate(log)
    _, wear = evaluation.scores
    assert wear.recall == pytest.approx((given[200:400] == "wear").mean())
    assert wear.precision == pytest.approx(
        (given[200:400] == "wear").sum() / (given == "wear").sum()
    )
    assert (wear.named, wear.episodes, wear.delay) == (1, 1, (given == "wear").arg_max() - 200)
    assert evaluation.false_episodes == 1
    assert evaluation.false_alarms == pytest.approx(
        (given.filter(log["fault"] == "normal") != "normal").mean()
    )


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: fw.Diagnoser(false_alarms=2), "above 0 and up to 0.5"),
        (lambda: fw.Diagnoser().diagnose(healthy_run(50, 0)), "has not been fitted"),
        (
            lambda: fw.Diagnoser().fit(run(100, 0, "wear", 10), label="fault"),
            "only 10 rows are healthy",
        ),
        (lambda: fw.Diagnoser().fit(healthy_run(100, 0), bind={}), "ontology and bind go together"),
    ],
)
def test_a_mistake_names_its_remedy(act, message):
    with pytest.raises(fw.FaultwiseError, match=message):
        act()


def test_a_state_is_given_as_a_reason_in_plain_words():
    def with_valve(log):
        valve = pl.when(pl.col("fault") == "normal").then(pl.lit("open")).otherwise(pl.lit("shut"))
        return log.select("speed", "ambient", "fault", valve=valve)

    logs = [with_valve(run(200, seed, "wear", 100)) for seed in range(5)]
    because = fw.Diagnoser().fit(logs[1:], label="fault").diagnose(logs[0])["because"][-1]
    assert because.startswith(("valve is shut", "valve is not open"))
