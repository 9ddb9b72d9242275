import numpy as np
import polars as pl
import pytest
from numba import njit

import faultwise as fw
from faultwise.filtering.particles.sweep import resample
from tests.filtering import plants


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("network", "read", "faulty"),
    [
        (plants.shared_alarm(), ["alarm"], ["A"]),
        (plants.fault_matrix(14, 7, 0, rate=1e-4), None, ["part3", "part7"]),
        (plants.branches(3), ["flow0", "flow1", "flow2"], ["pump1"]),
    ],
)
def test_every_explanation_of_a_late_symptom_keeps_its_probability(network, read, faulty, seed):
    forced = [(200, name, 1) for name in faulty]
    log = pl.DataFrame(plants.simulate(network, 220, seed, read, forced))
    found = fw.Monitor(network, "particle", particles=200, seed=seed).run(log).to_numpy()
    assert abs(found - fw.Monitor(network, "exact").run(log).to_numpy()).max() < 0.02


def test_a_symptom_does_not_cost_the_rest_of_a_large_plant_its_doubts():
    # Given the bus voltage the lines are independent, so each has a small exact twin.
    network, twin = plants.branches(12, initial=0.01), fw.Monitor(plants.branches(1, initial=0.01))
    healthy = {"bus.voltage": "high"} | {f"flow{at}": "high" for at in range(12)}
    log = pl.DataFrame([healthy] * 40 + [healthy | {"flow9": "low"}] * 10)
    found = fw.Monitor(network, "particle").run(log)
    for at in range(12):
        exact = twin.run(log.select("bus.voltage", flow0=f"flow{at}"))
        for column in ("pump{}=failed", "switch{}=stuck_closed", "flow{}.health=stuck_low"):
            assert abs(found[column.format(at)] - exact[column.format(0)]).max() < 0.02


def test_few_particles_estimate_the_likelihood_without_bias():
    network = plants.tangle(2, persistent=4)
    sample = {"reading0": "a", "reading2": "b"}
    exact = fw.Monitor(network, "exact").step(sample)
    steps = [
        fw.Monitor(network, "particle", particles=4, seed=seed).step(sample) for seed in range(400)
    ]
    weights = np.array([step.probability for step in steps])
    assert weights.std() > 0
    assert weights.mean() == pytest.approx(exact.probability, rel=0.1)
    for name in ("part1", "reading1"):
        estimate = np.average([step[name]["a"] for step in steps], weights=weights)
        assert estimate == pytest.approx(exact[name]["a"], abs=0.05)


def test_resampling_keeps_the_heavy_particles_and_every_expected_weight():
    random, call = np.random.default_rng(0), njit(lambda *given: resample(*given))
    weights, rarities = random.dirichlet(np.full(30, 0.3)) + 1e-3, random.exponential(2, 30)
    total, offsets = np.zeros(30), (np.arange(5000) + 0.5) / 5000
    for offset in offsets:
        kept, places = weights.copy(), np.zeros(30, np.int32)
        assert call(kept, rarities, 10, offset, places) == 10
        assert kept[(best := (weights * (1 + rarities)).argmax())] == weights[best]
        total += kept * (places >= 0)
    assert total / len(offsets) == pytest.approx(weights, rel=0.02)


def test_particles_that_have_all_lost_a_state_start_again():
    first, later = plants.health("part", ("ok", "failed"), 0.5)
    monitor = fw.Monitor(plants.dynamic([first], [later]), "particle", particles=1)
    monitor.step({"part": "failed"})
    repaired = monitor.step({"part": "ok"})
    assert repaired.impossible
    assert repaired["part"]["ok"] == 1


def test_the_default_goes_on_from_a_belief_of_the_papers_filter():
    network = plants.shared_alarm(rate=0.05)
    papers, exact = fw.Monitor(network, "particle", resample="joint"), fw.Monitor(network)
    for monitor in (papers, exact):
        monitor.step({"alarm": "off"}), monitor.step({})
    default = fw.Monitor(network, "particle")
    default.restore(papers.state())
    expected = exact.step({"alarm": "on"})["A"]
    assert default.step({"alarm": "on"})["A"] == pytest.approx(expected, abs=0.1)
