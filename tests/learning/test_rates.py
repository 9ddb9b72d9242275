import itertools

import numpy as np
import pytest

from faultwise.learning.rates import Known, Observed, expected_counts, fit_rates
from faultwise.network import System


def plant(failure=0.05, recovery=0.2, noise=0.1):
    system = System()
    system.add("mains", "power_source", failure=failure, recovery=recovery)
    system.add("meter", "sensor", measures="mains", noise=noise, failure=0)
    return system.network()


def simulated(rows, failure, recovery, noise):
    rng, failed = np.random.default_rng(0), np.zeros(rows, bool)
    for row in range(1, rows):
        failed[row] = rng.random() < (1 - recovery if failed[row - 1] else failure)
    return failed, 1 - (failed ^ (rng.random(rows) < noise))


def test_expected_counts_equal_enumeration_across_a_gap_and_a_blank():
    network, read = plant(), [1, 0, -1, 0, -1, 1]
    start, move = network.first["mains"].table, network.later["mains"].table
    meter = network.later["meter"].table
    moves, readings, total = np.zeros((2, 2)), np.zeros((2, 2)), 0.0
    for path in itertools.product((0, 1), repeat=6):
        pairs = list(itertools.pairwise(path))
        seen = [(1 - state, code) for state, code in zip(path, read, strict=True) if code >= 0]
        weight = start[path[0]] * np.prod([move[p] for p in pairs] + [meter[p] for p in seen])
        total += weight
        for table, cells in ((moves, pairs), (readings, seen)):
            np.add.at(table, tuple(zip(*cells, strict=True)), weight)
    codes, elapsed = {"meter": np.array([1, 0, 0, -1, 1])}, np.array([0, 1, 2, 1, 1])
    counts = expected_counts(network, ["mains", "meter"], codes, elapsed)
    assert counts["mains"] == pytest.approx(moves / total)
    assert counts["meter"] == pytest.approx(readings / total)


@pytest.mark.parametrize("is_labelled", [False, True])
def test_em_finds_the_rates_and_the_noise_from_a_wrong_prior(is_labelled):
    failed, read = simulated(4000, 0.01, 0.05, 0.08)
    states = (("ok",), ~failed), (("failed",), failed)
    known = [Known("mains", own, np.flatnonzero(rows)) for own, rows in states] * is_labelled
    observed = Observed({"meter": read}, known, np.minimum(np.arange(4000), 1))
    network, _ = fit_rates(plant(0.002, 0.01, 0.02), observed)
    rates = network.later["mains"].table
    assert (rates[0, 1], rates[1, 0]) == pytest.approx((0.01, 0.05), rel=0.35)
    assert network.first["meter"].table[1, 0] == pytest.approx(0.08, rel=0.15)


def test_a_short_quiet_log_leaves_a_rare_rate_and_a_zero_as_they_were():
    observed = Observed({"meter": np.ones(200, int)}, [], np.minimum(np.arange(200), 1))
    rates = fit_rates(plant(1e-5, 0), observed)[0].later["mains"].table
    assert rates[0, 1] == pytest.approx(1e-5, rel=0.01)
    assert rates[1, 0] == 0
