from functools import cache, partial

import numpy as np
import pytest

from faultwise.errors import FaultwiseError
from faultwise.structure import (
    Constraints,
    DiscreteScore,
    GaussianScore,
    Knowledge,
    PublishedSettings,
    search,
)
from tests.structure import naive

METHODS = ["immune", "hill-climb", PublishedSettings(generations=40, mutation=0.05)]


def problem(variables, seed, rows=500):
    codes, sizes, _ = naive.random_data(variables, rows, seed)
    return DiscreteScore(codes, sizes), cache(partial(naive.family_score, codes, sizes))


def total(family, graph):
    return sum(family(child, parents) for child, parents in enumerate(graph))


@pytest.mark.parametrize("seed", range(4))
def test_hill_climbing_ends_where_no_single_move_helps(seed):
    score, family = problem(9, seed)
    start = naive.matrix(naive.random_data(9, 1, seed + 10)[2])[::-1, ::-1]
    found = search(score, Constraints(start=start), "hill-climb")
    assert naive.is_acyclic(found.parents)
    assert found.score == pytest.approx(total(family, found.parents))
    assert max(total(family, near) for near in naive.neighbours(found.parents)) < found.score + 1e-5


@pytest.mark.parametrize("seed", range(4))
def test_hill_climbing_ends_where_no_allowed_move_helps_the_score_with_its_prior(seed):
    (score, family), random = problem(8, seed), np.random.default_rng(seed)
    allowed, prior = random.random((8, 8)) < 0.8, random.normal(size=(8, 8)) * 8
    found = search(score, Constraints(allowed=allowed, prior=prior, max_parents=2), "hill-climb")
    for near in naive.neighbours(found.parents):
        arcs = naive.matrix(near)
        if (arcs <= allowed).all() and arcs.sum(axis=0).max() <= 2:
            assert total(family, near) + prior[arcs].sum() < found.score + 1e-5


@pytest.mark.parametrize("seed", range(6))
def test_the_default_finds_the_best_of_all_graphs(seed):
    score, family = problem(7, seed)
    assert search(score, seed=seed).score == pytest.approx(naive.best_score(7, family))


def test_the_default_passes_hill_climbing_from_the_true_graph_on_many_variables():
    codes, sizes, graph = naive.random_data(130, 2000, 0)
    score = DiscreteScore(codes, sizes)
    reference = search(score, Constraints(start=naive.matrix(graph)), "hill-climb").score
    found = search(score)
    assert naive.is_acyclic(found.parents)
    assert found.score > reference * 1.0001 > search(score, method="hill-climb").score


def test_the_default_finds_parents_that_only_help_together():
    codes = np.random.default_rng(0).integers(2, size=(30, 1000))
    codes[7] = codes[3] ^ codes[20]
    score = DiscreteScore(codes, np.full(30, 2))
    assert search(score).score > search(score, method="hill-climb").score + 600


@pytest.mark.parametrize("vaccines", ["both", "local", "root", "none"])
def test_each_published_variant_comes_close_to_the_best_graph(vaccines):
    score, family = problem(5, 1)
    found = search(score, method=PublishedSettings(vaccines))
    assert found.score == pytest.approx(total(family, found.parents))
    assert found.score == pytest.approx(naive.best_score(5, family), rel=0.01)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(8))
def test_every_search_honours_random_constraints(method, seed):
    score, family = problem(12, seed)
    random = np.random.default_rng(seed)
    required = naive.matrix(naive.random_data(12, 1, seed + 50)[2])[::-1, ::-1][:, :9]
    required = required & (random.random((12, 9)) < 0.5)
    allowed, prior = required | (random.random((12, 9)) < 0.7), random.normal(size=(12, 9)) * 5
    rules = Constraints(9, allowed=allowed, required=required, prior=prior, max_parents=2)
    found = search(score, rules, method, seed=seed)
    arcs = naive.matrix(found.parents, 12)
    assert naive.is_acyclic(found.parents)
    assert (required <= arcs).all()
    assert (arcs <= allowed).all()
    assert arcs.sum(axis=0).max() <= 2
    assert found.score == pytest.approx(total(family, found.parents) + prior[arcs].sum())


@pytest.mark.parametrize("method", METHODS)
def test_no_reversal_produces_a_forbidden_arc(method):
    a, c, noise = np.random.default_rng(0).normal(size=(3, 500))
    score = GaussianScore(np.cov([a + c + noise, a, c]), 500)
    knowledge = Knowledge(start=[("A", "B")], forbidden=[("B", "A")])
    assert 1 not in search(score, knowledge.constraints("ABC"), method).parents[0]


@pytest.mark.parametrize("method", METHODS)
def test_a_prior_decides_between_equivalent_graphs_and_can_add_an_arc(method):
    score = GaussianScore(np.array([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]]), 100)
    knowledge = Knowledge(prior={("B", "A"): 0.5, ("A", "C"): 9})
    assert search(score, knowledge.constraints("ABC"), method).parents == ((1,), (), (0,))


def test_tiers_keep_arcs_from_running_backwards():
    score = GaussianScore(np.eye(3) + 2, 500)
    knowledge = Knowledge(tiers=[["C"], ["A"], ["B"]])
    assert search(score, knowledge.constraints("ABC")).parents == ((2,), (0, 2), ())


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        (Knowledge(required=[("A", "B"), ("B", "A")]), "A -> B -> A form a cycle"),
        (Knowledge(required=[("A", "A")]), "cycle"),
        (Knowledge(required=[("A", "B")], start=[("B", "A")]), "start graph with the required"),
        (Knowledge(required=[("A", "B")], forbidden=[("A", "B")]), "A -> B is forbidden"),
        (Knowledge(start=[("A", "B")], tiers=[["B"], ["A"]]), "against the tiers"),
        (Knowledge(required=[("A", "C"), ("B", "C")], max_parents=1), "C has 2 parents"),
        (Knowledge(tiers=[["A"], ["A"]]), "A is in two tiers"),
        (Knowledge(forbidden=[("a", "B")]), "did you mean 'A'"),
        (Knowledge(required=("AB", "BC")), "pairs"),
        (Knowledge(prior={("A", "B"): np.inf}), "finite"),
    ],
)
def test_contradictions_are_named(knowledge, message):
    with pytest.raises(FaultwiseError, match=message):
        search(GaussianScore(np.eye(3), 10), knowledge.constraints("ABC"))


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_repeats_the_whole_search(method):
    score, _ = problem(15, 0)
    assert search(score, method=method, seed=3) == search(score, method=method, seed=3)


def test_progress_ends_and_says_why():
    calls = []
    search(problem(10, 0)[0], progress=lambda *call: calls.append(call))
    shares = [share for _, share in calls]
    assert calls[-1] == ("the search converged", 1)
    assert shares == sorted(shares)


@pytest.mark.parametrize("method", ["immune", "published"])
def test_ctrl_c_gives_the_best_graph_so_far(method):
    (score, family), calls = problem(15, 0), []

    def press(stage, share):
        calls.append(stage)
        if len(calls) == 10:
            raise KeyboardInterrupt

    found = search(score, method=method, progress=press)
    assert found.interrupted
    assert naive.is_acyclic(found.parents)
    assert found.score == pytest.approx(total(family, found.parents))
    assert found.score > total(family, [()] * 15)


def test_a_spent_time_budget_gives_a_graph():
    found = search(problem(30, 0)[0], seconds=0)
    assert found.stopped == "ran out of time"
    assert any(found.parents)


def test_a_full_cache_ends_the_search_with_a_sound_graph(monkeypatch):
    monkeypatch.setattr("faultwise.structure.scores.cache._MOST_BYTES", 16_000)
    score, family = problem(20, 0)
    found = search(score)
    assert found.stopped == "filled its cache"
    assert found.score == pytest.approx(total(family, found.parents))


@pytest.mark.parametrize("method", METHODS)
def test_one_variable_has_no_arcs(method):
    assert search(GaussianScore(np.eye(1), 10), method=method).parents == ((),)


def test_many_rows_are_searched_in_a_sample_first(monkeypatch):
    monkeypatch.setattr("faultwise.structure.searches._MANY_ROWS", 4000)
    (score, family), calls = problem(7, 0, rows=8000), []
    found = search(score, progress=lambda *call: calls.append(call))
    assert found.score == pytest.approx(naive.best_score(7, family))
    assert calls[0][0] == "searching a sample of the rows"
    assert [share for _, share in calls] == sorted(share for _, share in calls)

    def press(stage, share):
        if 0.05 < share < 0.5:
            raise KeyboardInterrupt

    found = search(score, progress=press)
    assert found.interrupted
    assert found.score == pytest.approx(total(family, found.parents))
    assert any(found.parents)
