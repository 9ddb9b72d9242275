import numpy as np
import pytest

from faultwise.errors import FaultwiseError
from faultwise.structure import Constraints, DiscreteScore, GaussianScore, search
from faultwise.structure.scores import discrete
from faultwise.structure.scores.cache import families_of, new_cache
from tests.structure import naive


def check_family(score, parents, expected):
    """Variable 0 with these parents has the right score, and exactly the moves that it should."""
    cache = new_cache(score, Constraints(targets=1).resolve(len(score))[0])
    family = cache.families[families_of(cache, [parents])[0]]
    assert family["score"] == pytest.approx(expected(parents), abs=1e-6)
    moves = cache.moves[family["deletions"] : family["end"]]
    toggled = {other: expected(sorted(set(parents) ^ {other})) for other in range(1, len(score))}
    useful = {x: s for x, s in toggled.items() if x in parents or s > family["score"] + 1e-6}
    assert dict(moves[["variable", "score"]].tolist()) == pytest.approx(useful, abs=1e-6)
    assert (np.diff(moves["score"][len(parents) :]) <= 0).all()


@pytest.fixture(params=[0, 10**5], ids=["sorted", "intersected"])
def either_count(request, monkeypatch):
    monkeypatch.setattr(discrete, "_INTERSECTIONS", request.param)


@pytest.mark.usefixtures("either_count")
@pytest.mark.parametrize("kind", ["bic", "bdeu", "k2"])
@pytest.mark.parametrize(("variables", "rows", "states"), [(6, 1, 3), (8, 4001, 4), (70, 700, 9)])
def test_discrete_scores_equal_plain_counting(kind, variables, rows, states):
    codes, sizes, _ = naive.random_data(variables, rows, rows, states)
    codes[-1], sizes[-1] = codes[0], sizes[0]
    codes[2], sizes[2] = 0, 1
    for parents in [(), (1,), (3, 1), (4, 2, 3)]:
        check_family(
            DiscreteScore(codes, sizes, kind, 3.0),
            parents,
            lambda own: naive.family_score(codes, sizes, 0, own, kind, 3.0),
        )


@pytest.mark.parametrize("rows", [7, 128, 640, 1024, 1025])
def test_a_search_that_counts_both_ways_equals_one_that_only_sorts(rows, monkeypatch):
    score = DiscreteScore(*naive.random_data(30, rows, rows, 5)[:2], "k2")
    found = search(score, method="hill-climb")
    monkeypatch.setattr(discrete, "_INTERSECTIONS", 0)
    assert search(score, method="hill-climb") == found


@pytest.mark.usefixtures("either_count")
def test_counters_do_not_overflow_on_long_runs_of_one_state():
    codes = np.repeat([[0, 1, 1], [0, 1, 0]], [70_000, 80_000, 3], axis=1)
    sizes = np.array([2, 2])
    check_family(
        DiscreteScore(codes, sizes), (), lambda own: naive.family_score(codes, sizes, 0, own)
    )


def test_the_gaussian_score_equals_least_squares():
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 7)) @ random.normal(size=(7, 7)) * 10.0 ** np.arange(-3, 4)
    for parents in [(), (2,), (5, 1, 3, 6)]:
        score = GaussianScore(np.cov(values.T, bias=True), len(values))
        check_family(score, parents, lambda own: naive.regression_score(values, 0, own))


def test_duplicate_and_constant_sensors_are_harmless():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    values = np.array([a, a, 3 * a, np.zeros(500), b, a + b, b + noise])
    found = search(GaussianScore(np.cov(values), 500))
    assert np.isfinite(found.score)
    assert naive.is_acyclic(found.parents)
    arcs = naive.matrix(found.parents)
    assert arcs[:3, :3].sum() == 2
    assert not arcs[3].any()
    assert not arcs[:, 3].any()
    assert arcs.sum(axis=0).max() == 2


def test_fewer_rows_than_variables_do_not_give_exact_fits():
    values = np.random.default_rng(0).normal(size=(30, 10))
    found = search(GaussianScore(np.cov(values), 10), effort=0.1)
    assert max(map(len, found.parents)) <= 4


def test_five_parents_of_twenty_states_are_refused_before_any_table_is_made():
    score = DiscreteScore(np.random.default_rng(0).integers(20, size=(6, 100)), np.full(6, 20))
    required = naive.matrix([(1, 2, 3, 4, 5), (), (), (), (), ()])
    with pytest.raises(FaultwiseError, match=r"variable 0 would have over .* cells"):
        search(score, Constraints(required=required))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DiscreteScore(np.array([[0, 2]]), np.array([2])), "outside"),
        (lambda: DiscreteScore(np.array([[0, -1]]), np.array([2])), "outside"),
        (lambda: DiscreteScore(np.array([[0, 1]]), np.array([2]), "bde"), "did you mean 'bdeu'"),
        (lambda: GaussianScore(np.full((2, 2), np.nan), 5), "finite"),
        (lambda: GaussianScore(np.eye(2), 0), "rows"),
    ],
)
def test_bad_data_is_named(make, message):
    with pytest.raises(FaultwiseError, match=message):
        make()
