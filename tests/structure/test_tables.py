import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import faultwise as fw
from faultwise.logs import LogOptions
from faultwise.structure import Knowledge, arc_strength, compare_structures, score_structure
from faultwise.structure.dataset import read_dataset
from tests.structure import naive

WORDS = np.array(["high", "low", "none", "odd"])


@pytest.fixture(scope="module")
def known():
    codes, _, graph = naive.random_data(8, 3000, 3)
    arcs = [(f"v{parent}", f"v{child}") for child, own in enumerate(graph) for parent in own]
    return {f"v{index}": column for index, column in enumerate(codes)}, arcs


def test_every_kind_of_table_gives_the_same_graph(known, tmp_path):
    codes, _ = known
    words = {name: WORDS[column] for name, column in codes.items()}
    untidy = {
        name: [w.upper() if i % 9 else f" {w}" for i, w in enumerate(c)]
        for name, c in words.items()
    }
    pl.DataFrame(words).write_csv(tmp_path / "words.csv", separator=";")
    expected = fw.learn_structure(pl.DataFrame(codes))
    for table in (
        pd.DataFrame(codes),
        pd.DataFrame(codes).astype(float),
        pd.DataFrame(codes).astype("Int64"),
        pd.DataFrame(codes).astype(str),
        pd.DataFrame(words),
        pd.DataFrame(words).astype("category"),
        pd.DataFrame(untidy),
        pl.DataFrame(words),
        pl.DataFrame(words).cast(pl.Categorical),
        [pl.DataFrame(words)[:1000], pl.DataFrame(words)[1000:, ::-1]],
        tmp_path / "words.csv",
    ):
        found = fw.learn_structure(table)
        assert (found.arcs, found.score) == (expected.arcs, pytest.approx(expected.score))
    assert score_structure(pl.DataFrame(codes), expected.arcs) == pytest.approx(expected.score)


def test_pandas_without_its_private_iterator_gives_the_same_codes(known, monkeypatch):
    table = pd.DataFrame(known[0]).astype({"v0": "category", "v1": str, "v2": float})
    expected = read_dataset(table)
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    found = read_dataset(table)
    assert (found.states, found.codes.tolist()) == (expected.states, expected.codes.tolist())


def test_the_hash_seed_does_not_change_the_graph(known, tmp_path):
    pl.DataFrame({name: WORDS[column] for name, column in known[0].items()}).write_csv(
        tmp_path / "t.csv"
    )
    script = "import faultwise as fw, sys; print(fw.learn_structure(sys.argv[1]).arcs)"
    expected = f"{fw.learn_structure(tmp_path / 't.csv').arcs}\n"
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    command = [sys.executable, "-c", script, tmp_path / "t.csv"]
    assert subprocess.check_output(command, env=environment, text=True) == expected


def test_partial_rows_count_even_if_no_row_is_complete(known):
    codes, _ = known
    random = np.random.default_rng(0)
    blank = random.random((8, 3000)) < 0.1
    blank[random.integers(8, size=3000), np.arange(3000)] = True
    found = fw.learn_structure(pd.DataFrame(codes).mask(blank.T))
    full = fw.learn_structure(pd.DataFrame(codes))
    assert compare_structures(found.arcs, full.arcs).distance == 0


def test_an_integer_column_with_a_gap_has_two_states(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n0,x\n1,y\n,x\n1,y\n")
    data = read_dataset(tmp_path / "t.csv")
    assert (data.states[0], data.codes[0].tolist()) == (("0", "1"), [0, 1, -1, 1])


def test_small_integers_are_states_unless_said_to_be_numeric():
    table = pl.DataFrame({"gear": [-1, 0, 1, 2, 3] * 10})
    assert read_dataset(table).states == (("-1", "0", "1", "2", "3"),)
    assert read_dataset(table, LogOptions(numeric=["gear"]), bins=2).notes == ("Binned: gear",)


def test_many_integer_levels_are_states_among_codes_but_binned_among_measurements():
    random = np.random.default_rng(0)
    table = pl.DataFrame({"level": random.integers(60, size=2000)})
    assert read_dataset(table).sizes.tolist() == [60]
    assert read_dataset(table.with_columns(flow=random.normal(size=2000))).sizes.tolist() == [4, 4]


def test_a_spike_or_a_common_value_does_not_bend_the_bins():
    values = np.random.default_rng(0).normal(50, 2, 1000)
    values[3] = 276
    data = read_dataset(pl.DataFrame({"heat": values, "power": values * (np.arange(1000) >= 700)}))
    assert np.bincount(data.codes[0]).tolist() == [250] * 4
    assert np.bincount(data.codes[1]).tolist() == [700, 100, 100, 100]


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_odd_columns_are_noted_and_the_fit_goes_on(frame):
    table = frame({"row": range(40), "a": [0, 1] * 20, "k": [5] * 40, "void": [None] * 40})
    assert fw.learn_structure(table).notes == (
        "Left out, a row counter: row",
        "Left out, empty: void",
        "Constant: k",
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pl.DataFrame({"id": [f"n{i}" for i in range(300)]}), "'id' has 300 states.*--ignore"),
        (pl.DataFrame({"a": []}), "no "),
        ([], "empty"),
    ],
)
def test_a_table_that_cannot_be_learned_from_says_why(table, message):
    with pytest.raises(fw.FaultwiseError, match=message):
        fw.learn_structure(table)


def test_no_transition_crosses_runs_or_gaps():
    runs = [pl.DataFrame({"a": np.arange(rows) % 2}) for rows in (5, 8)]
    assert fw.learn_structure(runs, dynamic=True).rows == 11
    broken = pl.DataFrame({"time": [0, 1, 2, 3, 50, 51, 52], "a": [0, 1, 0, 1, 0, 1, 1]})
    assert fw.learn_structure(broken, dynamic=True).rows == 5


def test_two_slices_are_learned_and_knowledge_reaches_the_slice_before():
    random = np.random.default_rng(0)
    wear = np.cumsum(random.random(3000) < 0.1) % 2
    flips = random.random((2, 3000)) < 0.1
    table = pl.DataFrame(
        {"wear": wear, "noise": wear ^ flips[0], "heat": np.roll(wear, 1) ^ flips[1]}
    )
    found = fw.learn_structure(table, dynamic=True)
    assert found.arcs == [("wear", "noise")]
    assert found.temporal_arcs == [("wear", "wear"), ("wear", "heat")]
    knowledge = Knowledge(forbidden=[("wear[t-1]", "heat")])
    found = fw.learn_structure(table, dynamic=True, knowledge=knowledge)
    assert ("wear", "heat") not in found.temporal_arcs


def test_arc_strength_is_the_same_on_any_number_of_threads_and_tells_directions():
    random = np.random.default_rng(0)
    a, b, d, noise = random.random((4, 1000)) < 0.4
    table = pl.DataFrame({"a": a, "b": b, "c": a | b, "d": d, "e": d | noise})
    arcs = arc_strength(table, 8, threads=1, effort=0.3)
    assert arcs == arc_strength(table, 8, threads=3, effort=0.3)
    sure = {(arc.parent, arc.child): arc.direction for arc in arcs if arc.strength == 1}
    assert sure.keys() == {("a", "c"), ("b", "c"), ("d", "e")}
    assert min(sure["a", "c"], sure["b", "c"]) > 0.8 > sure["d", "e"]


def test_arc_strength_covers_the_slice_before():
    wear = np.cumsum(np.random.default_rng(0).random(1000) < 0.1) % 2
    (arc,) = arc_strength(pl.DataFrame({"wear": wear}), 3, dynamic=True)
    assert (arc.parent, arc.child, arc.strength, arc.direction) == ("wear[t-1]", "wear", 1, 1)


def test_the_time_budget_and_ctrl_c_also_end_a_search_with_blanks(known):
    table = pd.DataFrame(known[0]).mask(np.random.default_rng(0).random((3000, 8)) < 0.1)
    assert fw.learn_structure(table, seconds=0).stopped == "ran out of time"

    def press(stage, share):
        if 0.5 < share < 1:
            raise KeyboardInterrupt

    found = fw.learn_structure(table, progress=press)
    assert found.stopped == "was interrupted"
    assert found.arcs


def either():
    random = np.random.default_rng(0)
    first, second = random.random((2, 1000)) < 0.5
    return np.column_stack([first, second, (first | second) ^ (random.random(1000) < 0.05)])


@pytest.mark.parametrize("kind", [bool, int, float, str, object])
def test_an_array_is_a_table_with_numbered_columns(kind):
    values, arcs = either().astype(kind), [("x0", "x2"), ("x1", "x2")]
    assert fw.learn_structure(values).arcs == arcs
    assert fw.learn_structure([values[:500], values[500:]]).arcs == arcs


def test_knowledge_may_name_numbered_columns_by_their_numbers():
    found = fw.learn_structure(pd.DataFrame(either()), knowledge=Knowledge(required=[(2, 0)]))
    assert ("2", "0") in found.arcs
    assert compare_structures(found, found.arcs).distance == 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_parents": 2}, r"knowledge=Knowledge\(max_parents="),
        ({"ontology": "plant.ttl"}, "keyword of learn_network"),
        ({"sead": 1}, "did you mean 'seed'"),
        ({"seed": None}, "seed must be"),
        ({"knowledge": {"required": []}}, "must be a Knowledge"),
    ],
)
def test_a_stray_keyword_is_told_where_it_belongs(keywords, message):
    with pytest.raises(fw.FaultwiseError, match=message):
        fw.learn_structure(either(), **keywords)


def test_a_two_slice_graph_scores_as_the_search_found():
    values = np.cumsum(~either()[:, 2:] & either()[:, :1], axis=0) % 2
    found = fw.learn_structure(values, dynamic=True)
    assert found.temporal_arcs == [("x0", "x0")]
    assert score_structure(values, [("x0[t-1]", "x0")], dynamic=True) == pytest.approx(found.score)


def test_arcs_between_unrelated_slow_signals_are_weak():
    random = np.random.default_rng(0)
    slow = np.cumsum(random.random((6, 4000)) < 0.01, axis=1) % 2
    table = np.column_stack([*slow, slow[0] ^ (random.random(4000) < 0.02)])
    true, *false = arc_strength(table, 20, effort=0.2)
    assert ({true.parent, true.child}, true.strength) == ({"x0", "x6"}, 1)
    assert sum(arc.strength for arc in false) / 20 < 0.2


def test_measurements_in_whole_units_are_binned_and_codes_are_not():
    random = np.random.default_rng(0)
    inlet = random.integers(20, 200, 2000)
    table = pl.DataFrame({"inlet": inlet, "outlet": inlet + random.integers(5, size=2000)})
    assert len(fw.learn_structure(table).arcs) == 1
    assert len(fw.learn_network(table % 30)["inlet"].states) == 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 2.5}, "and whole, not 2.5"),
        ({"effort": "2"}, "effort must be above 0, not '2'"),
        ({"knowledge": fw.Knowledge(prior={("a", "a[t-1]"): "high"})}, "'high' is no number"),
        ({"dynamic": True}, "the name of another's earlier slice"),
    ],
)
def test_a_wrong_setting_or_name_is_refused(options, message):
    table = pl.DataFrame(either()[:, :2], schema=["a", "a[t-1]"], orient="row")
    with pytest.raises(fw.FaultwiseError, match=message):
        fw.learn_structure(table, **options)


@pytest.mark.parametrize("keys", [["a"], ["c", "a"], ["a", "b", "c"]])
def test_sorting_a_table_does_not_weaken_its_arcs(keys):
    a, flip, c = np.random.default_rng(0).random((3, 3000)) < [[0.5], [0.4], [0.5]]
    table = pl.DataFrame({"a": a, "b": a ^ flip, "c": c}).sort(keys, maintain_order=True)
    best = arc_strength(table, 8, effort=0.2)[0]
    assert ({best.parent, best.child}, best.strength) == ({"a", "b"}, 1)


def test_the_summary_counts_one_arc_in_the_singular():
    twins = pl.DataFrame({"a": [0, 1] * 20, "b": [0, 1] * 20})
    assert str(fw.learn_structure(twins)).startswith("2 variables and 1 arc from 40 rows;")
