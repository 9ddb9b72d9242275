import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.logs import LogOptions
from faultwise.structure import DiscreteScore, arc_strength, score_structure
from faultwise.structure.scores.autocorrelation import Autocorrelation, measure
from tests.structure import naive
from tests.structure.test_scores import check_family


def pairs(table, **keywords):
    return set(map(frozenset, fw.learn_structure(table, effort=0.2, **keywords).arcs))


@pytest.mark.parametrize("score", ["bic", "bdeu", "k2"])
def test_unrelated_slow_series_get_no_arcs(score):
    table = naive.timed(naive.slow_series(8, 5000, 0))
    assert not pairs(table, score=score)
    assert len(pairs(table, score=score, options=LogOptions(ignore=["time"]))) > 5


def test_a_counter_is_a_clock_only_if_it_is_named_like_one():
    table = naive.timed(naive.slow_series(8, 5000, 1)).drop("time")
    assert not pairs(table.with_row_index("time"))
    assert pairs(table.with_row_index("index")) == pairs(table) != set()


@pytest.mark.parametrize("blanks", [0, 0.1])
def test_true_arcs_between_slow_series_are_found(blanks):
    values, true = naive.related(naive.slow_series(8, 5000, 2), 0.85)
    values[np.random.default_rng(0).random(values.shape) < blanks] = np.nan
    assert pairs(naive.timed(values)) == true


def test_a_weak_arc_between_quick_series_is_found_beside_slow_ones():
    quick = naive.slow_series(2, 5000, 3, memory=0) @ [[1, 0.2], [0, 1]]
    table = naive.timed(np.hstack([quick, naive.slow_series(6, 5000, 4)]))
    assert pairs(table) == {frozenset({"x0", "x1"})}
    assert fw.learn_structure(table).notes[-1].endswith("evidence: x2, x3, x4, x5, x6, x7")


def test_a_few_episodes_of_a_fault_are_tied_to_their_symptom():
    fault = np.arange(5000) % 1700 > 1400
    values = naive.slow_series(3, 5000, 5, memory=0.9)
    values[:, 0] += 4 * fault
    table = naive.timed(values).with_columns(worn=pl.Series(fault))
    assert pairs(table) == {frozenset({"worn", "x0"})}


def test_a_clock_changes_nothing_for_independent_rows():
    table = naive.timed(naive.related(naive.slow_series(8, 2000, 6, memory=0), 0.3)[0])
    with_clock, without = fw.learn_structure(table), fw.learn_structure(table.drop("time"))
    assert (with_clock.arcs, with_clock.score) == (without.arcs, without.score)


def test_equivalent_graphs_score_the_same_and_as_the_search_found():
    table = naive.timed(naive.related(naive.slow_series(6, 2000, 7), 0.9)[0])
    forward = score_structure(table, [("x0", "x1"), ("x1", "x2"), ("x0", "x2")])
    assert score_structure(table, [("x1", "x0"), ("x2", "x1"), ("x2", "x0")]) == pytest.approx(
        forward
    )
    found = fw.learn_structure(table)
    assert score_structure(table, found.arcs) == pytest.approx(found.score)


def test_a_resample_is_not_discounted_twice():
    values = naive.slow_series(2, 5000, 8) @ [[1, 2], [0, 1]]
    assert arc_strength(naive.timed(values), 5, effort=0.2)[0].strength == 1


@pytest.mark.parametrize("kind", ["bic", "bdeu", "k2"])
def test_every_neighbour_pays_for_its_own_effective_parameters(kind):
    codes, sizes, _ = naive.random_data(7, 900, 1)
    codes[5], sizes[5] = codes[0], sizes[0]
    random = np.random.default_rng(0)
    series = Autocorrelation(random.random((7, 3)) * [1, 1, 0], random.random(3))

    def expected(parents):
        counts = series.lags[0] * np.prod(1 + series.lags[list(parents)], axis=0)
        return naive.family_score(codes, sizes, 0, parents, kind) - counts @ series.penalties

    for parents in [(), (1,), (4, 2, 3)]:
        check_family(DiscreteScore(codes, sizes, kind, series=series), parents, expected)


def test_a_markov_chain_has_the_autocorrelation_of_its_transitions():
    random = np.random.default_rng(0)
    drawn = random.choice(3, 200_000, p=[0.6, 0.3, 0.1])
    codes = drawn[np.cumsum(random.random(200_000) < 0.1)]
    codes[random.random(200_000) < 0.2] = -1
    series = measure(np.array([codes, drawn, np.zeros_like(drawn)]))
    assert series.lags[0, :5] == pytest.approx(2 * 0.9 ** np.arange(1, 6), rel=0.05)
    assert not series.lags[1:].any()
    # The sum of 0.81 ** |lag| is 9.5.
    count = series.penalties @ (series.lags[0] / 2) ** 2 / (np.log(200_000 / 9.5) / 2)
    assert 1 + count == pytest.approx(9.5, rel=0.1)
