from itertools import combinations

import numba
import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.filtering.engines.clusters import ClusterEngine
from faultwise.filtering.engines.merging import merge, new_merger
from faultwise.network import DynamicNetwork, Network, Node, System
from tests.filtering import plants

merge_in_a_kernel = numba.njit(lambda *arguments: merge(*arguments))


def failing(network, count, steps, also=()):
    forced = [(5 + 4 * at, f"pump{at}", 1) for at in range(count - 1)]
    read = [*(f"flow{at}" for at in range(count)), *also]
    return pl.DataFrame(plants.simulate(network, steps, 0, read, forced))


@pytest.mark.parametrize("rates", [{}, {"failure": 0.01, "recovery": 0.1}, {"recovery": 0}])
@pytest.mark.parametrize("method", ["auto", "mixture"])
def test_many_ambiguous_faults_at_once_are_followed_exactly(rates, method):
    # Given the bus voltage the lines are independent, so each has a small exact twin.
    network, twin = plants.branches(10, **rates), fw.Monitor(plants.branches(1, **rates), "exact")
    log, monitor = failing(network, 10, 60, also=["bus.voltage"]), fw.Monitor(network, method)
    for call in ("run", "smooth"):
        found = getattr(monitor, call)(log)
        for at in range(10):
            exact = getattr(twin, call)(log.select("bus.voltage", flow0=f"flow{at}"))
            for column in ("pump{}=failed", "switch{}=stuck_open", "flow{}.health=stuck_low"):
                assert abs(found[column.format(at)] - exact[column.format(0)]).max() < 1e-6


@pytest.mark.parametrize("lapse", [None, "missing", "soft"])
@pytest.mark.parametrize("seed", range(2))
def test_regions_are_kept_apart_only_while_the_node_between_them_is_read(monkeypatch, seed, lapse):
    network = plants.chain_plant(3, 0.02, 0.05, length=1)
    samples = plants.simulate(network, 12, seed, ["flow0", "reading0", "reading1", "reading2"])
    samples[0] = samples[4] = {}
    if lapse:
        samples[7]["flow0"] = [1, 0.5, 0] if lapse == "soft" else None
    exact = fw.Monitor(network, "exact")
    monkeypatch.setattr("faultwise.filtering.methods.AUTO_EXACT_SIZE", 0)
    monitor = fw.Monitor(network)
    for step, sample in enumerate(samples):
        state, monitor = monitor.state(), fw.Monitor(monitor.model)
        monitor.restore(state)
        found, expected = monitor.step(sample, 1 + step % 3), exact.step(sample, 1 + step % 3)
        assert found.probabilities == pytest.approx(expected.probabilities, abs=1e-12)
        assert (len(monitor.state()["belief"]) > 3**6) == (bool(lapse) and step >= 7)
    if lapse != "soft":
        logs = [pl.DataFrame(samples)] * 2
        for call in ("run", "smooth"):
            found, expected = (getattr(one, call)(logs).to_numpy() for one in (monitor, exact))
            assert found == pytest.approx(expected, abs=1e-12)


def test_a_belief_saved_with_fewer_hypotheses_goes_on():
    network = plants.side_by_side(plants.chain_plant(3), plants.shared_alarm())
    few, many = (fw.Monitor(network, "mixture", hypotheses=count) for count in (32, 48))
    sample = {"reading2.0": "none", "alarm.1": "on"}
    for _ in range(5):
        few.step(sample)
    many.restore({name: few.state()[name] for name in ("belief", "read", "model")})
    assert many.step(sample).health == pytest.approx(few.step(sample).health, abs=1e-12)
    with pytest.raises(fw.FaultwiseError, match="another model, method or options"):
        few.restore(many.state())


@pytest.mark.parametrize("seed", range(3))
def test_merging_makes_the_cheapest_merge_each_time(seed):
    random, count = np.random.default_rng(seed), 24
    factors, weights = random.dirichlet(np.ones(3), (count, 4)), random.random(count) ** 3 + 0.01
    weights[random.integers(count)] = 0
    results, children = np.zeros((2 * count, 13)), np.zeros(count, np.int64)
    results[::2, 1:] = factors.reshape(count, 12)
    merge_in_a_kernel(new_merger(np.arange(0, 13, 3), count), weights, results, 9, children)

    def cost(pair):
        masses = [weights[group].sum() for group in pair]
        a, b = (np.average(factors[group], 0, weights[group]) for group in pair)
        distances = abs(a - b)[:, 1:].sum(axis=1)
        return np.sqrt(np.prod(masses) / sum(masses)) * np.triu(np.outer(*[distances] * 2), 1).sum()

    groups = [[piece] for piece in np.flatnonzero(weights).tolist()]
    while len(groups) > 9:
        kept, gone = min(combinations(groups, 2), key=cost)
        groups.remove(gone)
        kept += gone
    found = [np.flatnonzero(children == child).tolist() for child in range(9)]
    assert found == [*map(sorted, groups)]


def test_lines_that_share_an_unread_bus_are_close_to_exact():
    network = plants.branches(3, failure=0.005)
    log = failing(network, 3, 40)
    exact, mixed = (fw.Monitor(network, m).run(log).to_numpy() for m in ("exact", "mixture"))
    assert abs(exact - mixed).max() < 1e-3


def test_a_mixture_takes_over_the_doubts_of_an_exact_belief():
    network = plants.branches(6)
    early = [{"flow0": "low", "switch1.voltage": "low", "bus.voltage": "high"}] * 10
    late = [{f"flow{at}": "high" for at in range(2, 6)} | {"bus.voltage": "high"}] * 3
    # A first sample without the bus voltage, which would otherwise keep the lines apart.
    early = [{"flow0": "low"}, *early]
    staged, mixed = fw.Monitor(network), fw.Monitor(network, "mixture")
    for sample in early + late:
        assert staged.step(sample).health == pytest.approx(mixed.step(sample).health, abs=1e-6)
        assert staged.method == ("exact" if sample in early else "mixture")


@pytest.mark.parametrize("method", ["exact", "factored", "mixture", "particle"])
@pytest.mark.parametrize("recovery", [0.0, 0.2])
def test_skipping_the_settled_part_of_a_gap_changes_nothing(method, recovery):
    network = plants.fault_matrix(3, 2, 0, recovery=recovery)
    gaps = [1] * 20 + [64] * 12 + [1000, 1]
    times = np.cumsum(gaps)
    sparse = pl.DataFrame({"time": times, "reading0": "on"})
    filled = pl.DataFrame({"time": np.arange(1, times[-1] + 1)}).join(sparse, "time", "left")
    monitor = fw.Monitor(network, method)
    expected = monitor.run(filled.sort("time"))[times - 1].to_numpy()
    assert monitor.run(sparse).to_numpy() == pytest.approx(expected, rel=1e-9)
    now = monitor.step({"reading0": "on"})
    *_, stepped = map(monitor.step, [{}] * 1000)
    assert now.forecast(1000).health == pytest.approx(stepped.health, rel=1e-9)


def test_a_gap_in_a_plant_with_inner_dynamics_settles_to_the_same_belief():
    network = plants.tangle(4, stay=0.9)
    now = (monitor := fw.Monitor(network)).step({"reading0": "a"})
    *_, stepped = map(monitor.step, [{}] * 2000)
    assert now.forecast(2000).health == pytest.approx(stepped.health, rel=1e-6)
    assert now.forecast(1_000_000).health == pytest.approx(stepped.health, rel=1e-6)


def test_a_large_plant_crosses_the_longest_gap_and_can_still_be_healthy():
    monitor = fw.Monitor(plants.chain_plant(30), "mixture")
    now = monitor.step({f"reading{at}": "full" for at in range(30)})
    assert now.forecast(500)["part9"]["ok"] == pytest.approx(now["part9"]["ok"] * 0.998**500)
    assert 0 < now.forecast(1_000_000)["part9"]["ok"] < 1e-200


@pytest.mark.parametrize("seed", range(3))
def test_a_joint_belief_with_long_strides_equals_enumeration(seed):
    ageing, tangle = plants.chain_plant(2, 0.05, 0.1), plants.tangle(seed, 2, 1)
    merged = plants.side_by_side(ageing, tangle)
    both = Node(
        "both", ("off", "on"), plants.noisy(np.eye(3, dtype=int), 2, 0.1), ("flow1.0", "part0.0")
    )
    sizes = len(merged.later["part0.1"].states)
    link = Node(
        "link", ("a", "b"), plants.noisy(np.eye(2, sizes, dtype=int), 2, 0.1), ("both", "part0.1")
    )
    network = plants.dynamic([*merged.first, both, link], merged.later)
    samples = plants.simulate(network, 5, seed, ["reading1.0", "reading0.1", "link"])
    monitor = fw.Monitor(network, "exact")
    assert monitor.model.whole.engine.circuits.lean.predicted
    for sample, joint in zip(samples, plants.enumerate_steps(network, samples), strict=True):
        now = monitor.step(sample)
        for name in network.persistent:
            assert list(now[name].values()) == pytest.approx(plants.marginal(network, joint, name))


@pytest.mark.parametrize("seed", range(4))
def test_a_mixture_stays_close_where_parts_fail_and_recover_often(seed):
    network = plants.chain_plant(4, rate=0.01, recovery=0.05)
    log = pl.DataFrame(plants.simulate(network, 100, seed))
    exact, mixed = (fw.Monitor(network, m).run(log).to_numpy() for m in ("exact", "mixture"))
    assert abs(exact - mixed).max() < 0.01


@pytest.mark.parametrize(("method", "before"), [("exact", []), ("mixture", [{"reading3": "full"}])])
def test_faults_behind_a_few_of_many_sensors_are_followed_closely(method, before):
    # Given the first flow, the chains are independent. Each is read at its third stage.
    network, twin = plants.chain_plant(42, 1e-4), fw.Monitor(plants.chain_plant(4, 1e-4), "exact")
    ends = [3, 9, 16, 23, 30]
    forced = [(5 + 3 * at, f"part{end - 1}", 2) for at, end in enumerate(ends)]
    read = ["flow0", *(f"reading{end}" for end in ends)]
    samples, monitor = plants.simulate(network, 30, 0, read, forced), fw.Monitor(network)
    samples = before + samples
    log = pl.DataFrame(samples)
    found = monitor.run(log)
    for end in ends:
        exact = twin.run(log.select("flow0", reading3=f"reading{end}"))
        for back in range(3):
            error = found[f"part{end - back}=failed"] - exact[f"part{3 - back}=failed"]
            assert abs(error).max() < 1e-3
    for sample, expected in zip(samples, found.to_numpy(), strict=True):
        restored = fw.Monitor(monitor.model)
        restored.restore(monitor.state())
        monitor = restored
        assert monitor.step(sample).health == pytest.approx(expected)
    assert monitor.method == method
    assert monitor.step({"reading8": "full"})["part8"]["failed"] < 0.1


@pytest.mark.parametrize("recovery", [0.0, 0.01])
def test_an_exact_belief_leaps_a_long_gap_in_few_steps(monkeypatch, recovery):
    system = System("tanks")
    for at in range(2):
        system.add(f"pump{at}", "pump", recovery=recovery, failure=0.001)
        system.add(f"tank{at}", "tank", inflow=f"pump{at}", recovery=recovery, fill=0.002)
        system.add(f"level{at}", "sensor", measures=f"tank{at}", failure=0)
    monitor = fw.Monitor(system.network(), "exact")
    now = monitor.step({"level0": "low", "level1": "high"})
    taken, follow = [], ClusterEngine.follow
    for _ in range(4):
        stepped = monitor.step({}, steps=1000)

    def counted(engine, belief, readings, *rest):
        taken.append(readings.elapsed.sum())
        follow(engine, belief, readings, *rest)

    monkeypatch.setattr(ClusterEngine, "follow", counted)
    assert now.forecast(4000).health == pytest.approx(stepped.health, rel=1e-6)
    assert 0 < sum(taken) < 1000
    if not recovery:
        ok = now["pump0"]["ok"] * 0.999**100_000
        assert now.forecast(100_000)["pump0"]["ok"] == pytest.approx(ok, rel=1e-6, abs=0)


def test_a_leap_keeps_the_phase_of_a_cycle():
    states, turn = ("a", "b", "c"), np.roll(np.eye(3), 1, axis=1)
    first = [Node(name, states, [1, 0, 0]) for name in ("wheel", "echo")]
    later = [
        Node("wheel", states, turn, previous=("wheel",)),
        Node("echo", states, np.tile(np.eye(3), (3, 1, 1)), previous=("echo", "wheel")),
    ]
    now = fw.Monitor(DynamicNetwork(Network(first), Network(later))).step({})
    for steps in (5000, 5001, 999_998):
        assert now.forecast(steps)["echo"][states[(steps - 1) % 3]] == pytest.approx(1)
