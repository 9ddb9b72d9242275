"""Many rows at once."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import faultwise as fw
from faultwise.circuit import native, runners
from faultwise.circuit.batch import distinct_rows
from tests.circuit import naive


def assert_batch_equals_queries(network, count, **options):
    table = pl.DataFrame(naive.as_columns(network, naive.states_with_gaps(network, count, 0)[:3]))
    circuit = fw.compile(network)
    found = circuit.query_batch(table, surprise=True, **options)
    assert len(found) == count
    for evidence, row in zip(table.to_dicts(), found.to_dicts(), strict=True):
        answer = circuit.query(evidence)
        hidden = [name for name in answer if name not in evidence]
        expected = {f"{n}={state}": p for n in hidden for state, p in answer[n].items()}
        assert row == pytest.approx(expected | {"surprise": answer.surprise})


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 43])
def test_a_batch_equals_one_query_a_row(count):
    for seed in range(4):
        assert_batch_equals_queries(naive.random_network(seed), count)


def test_threads_and_generated_code_change_nothing(monkeypatch):
    monkeypatch.setattr(runners, "_TERMS_PER_THREAD", 1)
    monkeypatch.setattr(native, "BREAK_EVEN_RUNS", 2)
    assert_batch_equals_queries(naive.random_network(1), 101, threads=3)


def test_native_code_outlives_the_cache_that_it_came_from(monkeypatch):
    monkeypatch.setattr(runners, "_block_loop", runners._block_loop.__wrapped__)
    monkeypatch.setattr(runners, "_query_function", runners._query_function.__wrapped__)
    assert_batch_equals_queries(naive.random_network(1), 20)


def test_generated_code_of_many_functions_equals_the_interpreter(shared_data, monkeypatch):
    network = fw.read_network(shared_data / "networks" / "alarm.bif")
    monkeypatch.setattr(native, "BREAK_EVEN_RUNS", 1)
    assert_batch_equals_queries(network, 20)


def test_a_pandas_frame_comes_back_with_its_index_and_other_columns_are_ignored():
    table = pd.DataFrame({"serial": [7, 8], "lamp": ["dark", "lit"]}, index=["x", "y"])
    found = fw.compile(naive.two_parts()).query_batch(table)
    assert list(found.columns[:3]) == ["bulb=ok", "bulb=blown", "battery=ok"]
    assert found["bulb=blown"].to_dict() == pytest.approx({"x": 0.1 / 0.28, "y": 0})


def test_a_misspelt_column_is_pointed_out():
    table = pd.DataFrame({"serial": [7], "lamp": ["dark"], "Volt": [12]})
    with pytest.warns(UserWarning, match="'Volt' feeds no node.*'volts'") as warned:
        fw.compile(naive.two_parts()).query_batch(table)
    assert len(warned) == 1


def test_rows_that_underflow_are_still_answered():
    table = pl.DataFrame({f"sensor{at}": ["quiet", "alarm", None] for at in range(300)})
    found = fw.compile(naive.many_sensors(300)).query_batch(table)
    odds = np.array([(0.998 / 0.999) ** 300, 2.0**300, 1])
    np.testing.assert_allclose(found["part=ok"], 1 / (1 + odds))


def test_bad_rows_are_named_or_flagged():
    circuit = fw.compile(naive.two_parts())
    table = pl.DataFrame({"lamp": ["lit", "lit", "dim"], "bulb": ["ok", "blown", "ok"]})
    with pytest.raises(fw.FaultwiseError, match=r"row 3.*no state 'dim'"):
        circuit.query_batch(table)
    with pytest.raises(fw.FaultwiseError, match=r"row 2: .*bulb=blown, lamp=lit together"):
        circuit.query_batch(table[:2])
    found = circuit.query_batch(table, strict=False)
    assert found["flagged"].to_list() == [False, True, True]
    np.testing.assert_allclose(found["battery=flat"], [0, np.nan, 0.2])


def test_a_table_that_names_no_node_is_refused():
    with pytest.raises(fw.FaultwiseError, match=r"none of the columns \(x\) names a node"):
        fw.compile(naive.two_parts()).query_batch(pl.DataFrame({"x": [1]}))


@pytest.mark.parametrize(("columns", "rows"), [(1, 0), (1, 1), (3, 500), (40, 3000), (90, 3000)])
def test_distinct_rows_are_those_that_sorting_finds(columns, rows):
    random = np.random.default_rng(columns)
    sizes = random.choice([1, 2, 3, 300], columns)
    # Rows that differ from the first in one cell, so that every digit must count.
    states = np.tile(random.integers(-1, sizes)[:, None], rows).astype(np.int16)
    changed = random.integers(columns, size=rows)
    states[changed, np.arange(rows)] = random.integers(-1, sizes[changed])
    kinds, inverse = distinct_rows(states, sizes.tolist())
    assert np.array_equal(states[:, kinds[inverse]], states)
    assert len(kinds) == len({*map(tuple, states.T.tolist())})


def test_a_table_of_repeated_rows_gives_each_its_own_answer():
    cases = pl.DataFrame(
        {"lamp": ["dark", "lit", None, "lit"], "bulb": ["ok", "ok", None, "blown"]}
    )
    picks = np.random.default_rng(0).integers(4, size=5000)
    ask = partial(fw.compile(naive.two_parts()).query_batch, surprise=True, strict=False)
    assert ask(cases[picks]).equals(ask(cases)[picks])
