import subprocess
import sys
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest

from faultwise import FaultwiseError
from faultwise.indicators import Series, find_relations
from faultwise.indicators.relations.logic import logic_relations
from faultwise.indicators.relations.subsets import Columns, SubsetSearch
from faultwise.plants import two_tank

NAMES = ("a", "b", "c", "d", "y")
LAWS = {
    "y = a*c + b*d": lambda a, b, c, d: a * c + b * d,
    "y = 0.02*a**3": lambda a, b, c, d: 0.02 * a**3,
    "y = 3*exp(-0.4*d) + 1": lambda a, b, c, d: 3 * np.exp(-0.4 * d) + 1,
    "y = 2*abs(b)**0.8*abs(c)**0.4": lambda a, b, c, d: 2 * b**0.8 * c**0.4,
    "y = sqrt(a**2 + b**2)": lambda a, b, c, d: np.hypot(a, b),
}


def plant(law, seed=0, noise=0.0, rows=1000):
    random = np.random.default_rng(seed)
    inputs = random.uniform(1, 10, (4, rows))
    return np.column_stack([*inputs, law(*inputs)]) * random.normal(1, noise, (rows, 5))


@pytest.mark.parametrize("text", LAWS)
def test_an_exact_law_is_printed_as_written(text):
    assert [relation.text(NAMES) for relation in find_relations(plant(LAWS[text]))] == [text]


@pytest.mark.parametrize(
    "law",
    [
        lambda a, b, c, d: d * np.sqrt(15 * a + 160 - 15 * b),
        lambda a, b, c, d: a / (b + c),
        lambda a, b, c, d: (a * b + c * d) / (a + c),
        lambda a, b, c, d: np.maximum(a, b),
    ],
)
def test_a_noisy_law_in_mixed_units_holds_on_fresh_rows(law):
    units = [1e-3, 50, 1, 1e4, 0.2]
    (relation,) = find_relations(plant(law, noise=0.001) * units)
    fresh = plant(law, seed=1) * units
    assert relation.evaluate(fresh).std() < 0.03 * fresh[:, relation.target].std()
    assert relation.gain > 20


def test_gaps_spikes_and_a_constant_sensor_do_not_bend_the_fit():
    values = np.column_stack([plant(LAWS["y = a*c + b*d"], rows=2000), np.full(2000, 7.0)])
    values[np.random.default_rng(1).random(values.shape) < 0.2] = np.nan
    values[::400, 0] = 276
    values[50::200, 4] += 20
    assert [r.text((*NAMES, "k")) for r in find_relations(values)] == ["y = a*c + b*d"]


def test_a_mass_balance_is_found_and_reads_the_past_only():
    values = pl.concat(two_tank.simulate(4, faults=())).drop("fault").to_numpy(writable=True)
    relations = find_relations(values, range(0, 4000, 1000))
    (balance,) = (r for r in relations if r.text(two_tank.SIGNALS).startswith("diff(P1)"))
    assert "lag(Ub)*sqrt(abs(lag(P1) - lag(P2)))" in balance.text(two_tank.SIGNALS)
    assert (balance.reach, balance.unexplained < 1e-9) == (1, True)
    np.testing.assert_array_equal(balance.evaluate(values[:50]), balance.evaluate(values)[:50])


def test_linear_relations_come_only_on_request():
    values = plant(lambda a, b, c, d: 2 * a + 3 * b)
    assert find_relations(values) == []
    assert [r.text(NAMES) for r in find_relations(values, linear=True)] == ["y = 2*a + 3*b"]


@pytest.mark.parametrize("rows", [0, 5, 40, 2000])
def test_nothing_is_found_in_noise_or_random_walks(rows):
    noise = np.random.default_rng(rows).standard_normal((rows, 20))
    assert find_relations(noise, linear=True) == find_relations(noise.cumsum(axis=0)) == []


@pytest.mark.parametrize("seed", range(12))
def test_any_floats_give_laws_that_are_finite_on_the_healthy_rows(seed):
    random = np.random.default_rng(seed)
    values = plant(lambda a, b, c, d: a / b + np.log(c), seed, rows=1500)
    values[random.integers(1500, size=3), random.integers(3, size=3)] = 0
    values *= 10.0 ** random.choice([0, 0, 0, -160, 160], 5)
    values[random.integers(1500, size=2), 3] = np.inf, -1e308
    for relation in find_relations(np.column_stack([values, values[:, 0]]), linear=True):
        known = (np.abs(values[:, 3]) < 1e300) | (3 not in relation.signals)
        assert np.isfinite(relation.evaluate(np.column_stack([values, values[:, 0]])))[known].all()


def test_one_law_is_found_among_many_signals():
    values = np.random.default_rng(0).uniform(1, 10, (1000, 120))
    values[:, 70] = values[:, 3] * values[:, 101]
    assert [relation.signals for relation in find_relations(values)] == [(3, 70, 101)]


def test_nothing_nonlinear_is_found_in_tennessee_eastman(shared_data):
    runs = map(pl.read_csv, sorted((shared_data / "tennessee-eastman" / "train").glob("*.csv")))
    healthy = pl.concat([run.filter(fault="normal") for run in runs], how="vertical_relaxed")
    assert find_relations(healthy.select(pl.selectors.numeric()).to_numpy()) == []


def test_the_beam_finds_the_subset_that_enumeration_does():
    random = np.random.default_rng(0)
    columns = random.standard_normal((12, 80)) + 2 * random.standard_normal(80)
    target = columns[[2, 5, 9]].T @ [1, -1, 0.5] + 0.1 * random.standard_normal(80)

    def cost(subset):
        design = np.column_stack([np.ones(80), *columns[list(subset)]])
        return np.log(np.linalg.lstsq(design, target)[1][0] / (80 * target.var())) + 0.2 * len(
            subset
        )

    search = SubsetSearch(Columns(columns), target, np.full(12, 0.2))
    best = search.beam(3, 4)[2][0]
    assert best == min(combinations(range(12), 3), key=cost)
    assert search.cost(best) == pytest.approx(cost(best))


@pytest.mark.parametrize("misread", [0, 0.01])
def test_any_truth_table_gives_a_formula_that_flags_the_wrong_output(misread):
    random = np.random.default_rng(0)
    inputs = np.array(list(product((0, 1), repeat=4)))
    for _ in range(15):
        outputs = random.permutation(np.arange(16) < 7)
        rows = np.tile(np.column_stack([inputs, outputs]), (50, 1))
        (relation,) = logic_relations(Series.of(rows ^ (random.random(rows.shape) < misread)))
        assert not relation.evaluate(Series.of(rows)).any()
        assert relation.evaluate(Series.of(rows ^ [0, 0, 0, 0, 1])).all()


def test_relations_need_no_heavy_library():
    script = (
        "import sys, faultwise.indicators; print({'numba', 'sklearn', 'sympy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("values", "starts", "message"),
    [(np.ones(50), [0], r"shape \(50,\)"), (np.ones((50, 2)), [0, 70], "from 0 to 49")],
)
def test_rows_or_starts_that_do_not_fit_are_refused(values, starts, message):
    with pytest.raises(FaultwiseError, match=message):
        find_relations(values, starts)
