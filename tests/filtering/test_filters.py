import gc
import itertools
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.filtering import diagnose_log
from faultwise.network import DynamicNetwork, Network, NetworkWarning, Node, prune, unroll
from tests.filtering import plants

METHODS = ["exact", "factored", "mixture", "particle"]
ALARM_THEN_CHECK = [{"alarm": "on"}] * 40 + [{"alarm": "on", "check": "on"}] * 10


def patchy_samples(network, steps, seed):
    """Any node may be read, missing or softly read."""
    random = np.random.default_rng(seed)
    samples = plants.simulate(network, steps, seed, read=list(network.later.by_name))
    for sample in samples:
        for name in list(sample):
            if (draw := random.random()) < 0.6:
                del sample[name]
            elif draw < 0.7:
                sample[name] = random.uniform(0.1, 2, len(network.later[name].states)).tolist()
    return samples


def worst_error(monitor, network, samples, joints):
    snapshots = [monitor.step(sample) for sample in samples]
    return max(
        abs(list(snapshot[name].values()) - plants.marginal(network, joint, name)).max()
        for snapshot, joint in zip(snapshots, joints, strict=True)
        for name in snapshot
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("method", "options", "tolerance"),
    [
        ("exact", {}, 1e-12),
        ("factored", {}, 1e-12),
        ("mixture", {"hypotheses": 64}, 1e-3),
        ("particle", {}, 1e-12),
        ("particle", {"particles": 40_000, "resample": "joint"}, 0.03),
    ],
)
def test_every_posterior_equals_enumeration(method, options, tolerance, seed):
    network = plants.tangle(seed, stay=0.5 * (seed % 2), zeros=0.1 * (seed % 3))
    samples = patchy_samples(network, 8, seed)
    joints = plants.enumerate_steps(network, samples, factored=method == "factored")
    monitor = fw.Monitor(network, method, **options)
    assert worst_error(monitor, network, samples, joints) < tolerance


def test_exact_filter_equals_a_query_on_the_unrolled_network():
    network = plants.tangle(3)
    samples = patchy_samples(network, 4, 0)
    evidence = {f"{n}_{t}": v for t, sample in enumerate(samples) for n, v in sample.items()}
    answer, monitor = fw.compile(unroll(network, 4)).query(evidence), fw.Monitor(network)
    *_, last = map(monitor.step, samples)
    assert last["part1"] == pytest.approx(answer["part1_3"])


def test_factored_step_is_a_query_on_the_pruned_network():
    network = plants.chain_plant(2, rate=0.05)
    monitor = fw.Monitor(network, "factored")
    before, now = monitor.step({"reading1": "low"}), monitor.step({"reading1": "none"})
    belief = {name: np.array(list(before[name].values())) for name in network.persistent}
    answer = fw.compile(prune(network, belief)).query({"reading1_1": "none"})
    assert now["part0"] == pytest.approx(answer["part0_1"])


@pytest.mark.parametrize(
    ("method", "accused"), [("auto", 0.009), ("mixture", 0.009), ("factored", 0.974)]
)
def test_only_the_papers_filter_accuses_the_healthy_part(method, accused):
    *_, last = map(fw.Monitor(plants.shared_alarm(), method).step, ALARM_THEN_CHECK)
    assert last["A"]["failed"] > 0.999
    assert last["B"]["failed"] == pytest.approx(accused, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_mixture_follows_double_faults_with_shared_symptoms(seed):
    network = plants.fault_matrix(10, 7, seed)
    forced = [(10, f"part{seed}", 1), (25, f"part{seed + 4}", 1)]
    log = pl.DataFrame(plants.simulate(network, 60, seed, forced=forced))
    exact, mixed = (fw.Monitor(network, m).run(log).to_numpy() for m in ("exact", "mixture"))
    assert abs(exact - mixed).max() < 0.01


def test_silent_sensors_of_a_large_plant_use_up_no_hypotheses():
    small, monitor = plants.chain_plant(3), fw.Monitor(plants.chain_plant(126), "mixture")
    forced = [(10, "part1", 2), (25, "sensor0", 2)]
    log = pl.DataFrame(plants.simulate(small, 50, 0, ["reading0", "reading2"], forced))
    exact = fw.Monitor(small, "exact").run(log)
    assert abs(monitor.run(log).select(exact.columns).to_numpy() - exact.to_numpy()).max() < 0.002


def test_auto_is_exact_while_few_sensors_of_a_large_plant_have_spoken():
    small, large = (plants.chain_plant(stages, 0.02, 0.05) for stages in (3, 14))
    samples = plants.simulate(small, 30, 0)
    for step, sample in enumerate(samples):
        sample |= dict.fromkeys(["reading0"] * (step < 5) + ["reading2"] * (step < 12))
    monitor, exact = fw.Monitor(large), fw.Monitor(small, "exact").run(pl.DataFrame(samples))
    table = monitor.run([pl.DataFrame(samples)] * 2).tail(30)
    assert table.select(exact.columns).to_numpy() == pytest.approx(exact.to_numpy())
    for sample, expected in zip(samples, table.to_numpy(), strict=True):
        restored = fw.Monitor(monitor.model)
        restored.restore(monitor.state())
        monitor = restored
        assert monitor.step(sample).health == pytest.approx(expected)
        assert monitor.method == "exact"


def test_auto_hands_its_joint_belief_to_a_mixture_when_many_sensors_speak():
    network = plants.side_by_side(plants.chain_plant(8), plants.shared_alarm())
    few, many = {"reading2.0": "none", "alarm.1": "on"}, {"reading0.0": "full"}
    many |= {f"reading{at}.0": "none" for at in range(2, 7)}
    samples = [few] * 20 + [many] * 5
    monitor, reference = fw.Monitor(network), fw.Monitor(network, "mixture", hypotheses=128)
    stepped = np.array([monitor.step(sample).health for sample in samples])
    assert monitor.method == "mixture"
    assert abs(stepped - reference.run(pl.DataFrame(samples)).to_numpy()).max() < 0.003
    assert monitor.run(pl.DataFrame(samples)).to_numpy() == pytest.approx(stepped)


def test_auto_is_exact_group_by_group():
    monitor = fw.Monitor(plants.side_by_side(*[plants.shared_alarm()] * 40))
    *_, last = (monitor.step({f"{n}.7": v for n, v in s.items()}) for s in ALARM_THEN_CHECK)
    assert monitor.method == "exact"
    assert last["B.7"]["failed"] == pytest.approx(0.009, abs=1e-3)


def test_small_groups_stay_exact_beside_a_large_one():
    monitor = fw.Monitor(plants.side_by_side(plants.chain_plant(8), plants.shared_alarm()))
    log = pl.DataFrame({"alarm.1": ["on"] * 6, **{f"reading{at}.0": "low" for at in range(8)}})
    alone = fw.Monitor(plants.shared_alarm()).run(pl.DataFrame({"alarm": ["on"] * 6}))
    table = monitor.run([log, log], details=True).tail(6)
    snapshots = [monitor.step(row) for row in log.to_dicts()]
    assert monitor.method == "mixture"
    assert table["A.1=failed"].to_list() == pytest.approx(alone["A=failed"].to_list())
    assert table["surprise"].to_list() == pytest.approx([s.surprise for s in snapshots])
    assert snapshots[-1]["flow3.0"]["low"] > 0.5
    assert monitor.smooth(log)["A.1=failed"][0] > 0.4


def test_exact_refuses_a_large_plant_and_names_the_remedy():
    with pytest.raises(fw.FaultwiseError, match=r'past the limit .* method="auto"'):
        fw.Monitor(plants.chain_plant(126), "exact")


@pytest.mark.parametrize("method", METHODS)
def test_run_gives_the_answers_of_step(method):
    network = plants.chain_plant(2, rate=0.02, recovery=0.1)
    samples = plants.simulate(network, 30, 1)
    samples[4]["reading0"] = None
    monitor = fw.Monitor(network, method)
    table = monitor.run([pl.DataFrame(samples[:9]), pl.DataFrame(samples)]).tail(30)
    stepped = [monitor.step(sample)["part1"]["worn"] for sample in samples]
    assert table["part1=worn"].to_list() == pytest.approx(stepped, abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_gap_is_several_steps(method):
    network = plants.shared_alarm(rate=0.05)
    slow, quick = fw.Monitor(network, method), fw.Monitor(network, method)
    *_, expected = map(slow.step, [{"alarm": "off"}] * 3 + [{}, {}, {}, {"check": "off"}])
    for _ in range(3):
        quick.step({"alarm": "off"})
    assert quick.step({"check": "off"}, steps=4)["B"] == pytest.approx(expected["B"])
    shuffled = {"time": [60, 0, 10, 20], "alarm": [None, "off", "off", "off"]}
    table = quick.run(pl.DataFrame(shuffled | {"check": ["off", None, None, None]}))
    assert table["B=failed"][0] == pytest.approx(expected["B"]["failed"])


@pytest.mark.parametrize("method", METHODS)
def test_an_impossible_sample_is_flagged_and_left_out(method):
    network = plants.shared_alarm(rate=0.05, error=0.0)
    monitor, twin = fw.Monitor(network, method), fw.Monitor(network, method)
    monitor.step({"alarm": "off"}), twin.step({"alarm": "off"})
    flagged, skipped = monitor.step({"alarm": "off", "check": "on"}), twin.step({})
    assert flagged.impossible
    assert flagged.surprise == np.inf
    assert flagged["alarm"] == pytest.approx(skipped["alarm"], abs=0.04)
    assert not monitor.step({"alarm": "on"}).flagged
    with pytest.warns(NetworkWarning, match="rules out the readings in row 2"):
        monitor.run(pl.DataFrame({"alarm": ["off", "off"], "check": ["off", "on"]}))


def test_an_unknown_value_is_flagged_and_taken_as_missing():
    network = plants.shared_alarm()
    snapshot = fw.Monitor(network).step({"alarm": "stuck", "check": " ON", "time": 3})
    assert snapshot.flagged
    assert "no state 'stuck'" in snapshot.unknown[0]
    assert snapshot["A"] == fw.Monitor(network).step({"check": "on", "alarm": float("nan")})["A"]


def test_a_misspelt_key_is_told():
    with pytest.warns(NetworkWarning, match="did you mean 'alarm'"):
        fw.Monitor(plants.shared_alarm()).step({"alarms": "on", "check": "on"})


def test_raw_numbers_go_through_thresholds():
    network = plants.shared_alarm()
    alarm = replace(network.first["alarm"], column="volts", edges=(24.0,))
    raw = DynamicNetwork(
        *(
            Network(tuple(alarm if node.name == "alarm" else node for node in nodes))
            for nodes in (network.first, network.later)
        )
    )
    monitor, plain = fw.Monitor(raw), fw.Monitor(network)
    for volts, state in [(27.4, "on"), (24, "on"), (float("inf"), None), (3.0, "off")]:
        assert monitor.step({"volts": volts})["A"] == pytest.approx(
            plain.step({"alarm": state})["A"]
        )


@pytest.mark.parametrize("method", METHODS)
def test_hundreds_of_unlikely_readings_do_not_underflow(method):
    first, later = plants.health("part", ("ok", "failed"), 0.1)
    table = np.array([[1 - 1e-3, 1e-3], [1 - 1.01e-3, 1.01e-3]])
    alarms = [Node(f"alarm{at}", ("off", "on"), table, ("part",)) for at in range(200)]
    monitor = fw.Monitor(plants.dynamic([first, *alarms], [later]), method)
    monitor.step({}), monitor.step({})
    snapshot = monitor.step({alarm.name: "on" for alarm in alarms})
    odds = (1 - 0.9**3) / 0.9**3 * 1.01**200
    assert snapshot["part"]["failed"] == pytest.approx(odds / (1 + odds))


@pytest.mark.parametrize("method", ["exact", "mixture"])
def test_a_long_run_neither_grows_nor_forgets_a_state(method):
    monitor = fw.Monitor(plants.shared_alarm(), method)
    table = monitor.run(pl.DataFrame({"check": ["on"] * 100_000 + ["off"] * 200}))
    assert np.isfinite(table.to_numpy()).all()
    assert table["A=failed"][99_999] == pytest.approx(1)
    assert table["A=failed"][-1] < 0.01


@pytest.mark.parametrize("method", ["factored", "mixture"])
def test_stepping_holds_on_to_no_memory(method):
    monitor = fw.Monitor(plants.shared_alarm(error=0.0), method)
    samples = [{"alarm": "off", "time": 1.5}] * 20 + [
        {"alarm": "?!"},
        {"A": "ok"},
        {"alarm": [1, 0]},
    ]
    samples += [{"alarm": "off", "check": None}, {"alarm": "off", "check": "on"}]
    held = []
    for sample in samples * 2:
        monitor.step(sample)
    tracemalloc.start()
    for _ in range(2):
        for sample in samples * 200:
            monitor.step(sample)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    # Python's own caches wander by some kilobytes. One object a step would be 200.
    assert held[1] - held[0] < 80_000


def test_the_papers_particles_survive_evidence_that_kills_them_all():
    network = plants.shared_alarm(rate=1e-7, error=0.0)
    monitor = fw.Monitor(network, "particle", particles=200, resample="joint")
    monitor.step({"alarm": "off"})
    rescued = monitor.step({"alarm": "on"})
    assert not rescued.impossible
    assert rescued["A"]["failed"] + rescued["B"]["failed"] == pytest.approx(1, abs=0.01)
    monitor.step({"check": "on"})
    assert monitor.step({"alarm": "on", "check": "off"})["B"]["failed"] == pytest.approx(1)


def test_the_papers_particles_are_seeded_and_pruning_changes_nothing():
    network = plants.chain_plant(2, rate=0.05)
    log = pl.DataFrame(plants.simulate(network, 20, 0))
    pruned, whole, other = (
        fw.Monitor(network, "particle", **options).run(log)
        for options in ({"resample": "joint"}, {"pruned": False}, {"resample": "joint", "seed": 1})
    )
    assert pruned.equals(whole)
    assert not pruned.equals(other)


def test_resampling_from_marginals_tends_to_the_factored_filter():
    network, log = plants.shared_alarm(rate=0.01), pl.DataFrame({"alarm": ["on"] * 12})
    drawn = fw.Monitor(network, "particle", particles=20_000, resample="marginals").run(log)
    factored = fw.Monitor(network, "factored").run(log)
    failed = ["A=failed", "B=failed"]
    assert sum(drawn[failed].row(-1)) == pytest.approx(sum(factored[failed].row(-1)), abs=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_belief_goes_on_in_another_monitor(method, tmp_path):
    monitor = fw.Monitor(plants.shared_alarm(rate=0.01), method)
    fresh = monitor.step({"alarm": "on"})["A"]
    monitor.step({"alarm": "on"})
    np.savez(tmp_path / "belief.npz", **monitor.state())
    shared, copied = fw.Monitor(monitor.model), pickle.loads(pickle.dumps(monitor))
    with np.load(tmp_path / "belief.npz") as saved:
        shared.restore(saved)
    expected = monitor.step({"check": "off"})["B"]
    for other in (shared, copied):
        assert other.step({"check": "off"})["B"] == pytest.approx(expected)
    monitor.reset()
    assert monitor.step({"alarm": "on"})["A"] == fresh


def test_a_foreign_or_damaged_belief_is_refused():
    monitor = fw.Monitor(plants.shared_alarm(), "particle")
    with pytest.raises(fw.FaultwiseError, match="another model"):
        monitor.restore(fw.Monitor(plants.shared_alarm()).state())
    state = monitor.state()
    state["belief"][-1] = 7
    with pytest.raises(fw.FaultwiseError, match="damaged"):
        monitor.restore(state)


@pytest.mark.parametrize("method", ["factored", "mixture"])
def test_monitors_in_threads_share_one_model(method):
    network = plants.chain_plant(8, rate=0.01)
    model = fw.Monitor(network, method).model

    def follow(seed):
        monitor = fw.Monitor(model)
        return [monitor.step(s)["part2"] for s in plants.simulate(network, 40, seed)]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(follow, range(3))) == list(map(follow, range(3)))


def test_any_model_that_starts_a_filter_can_be_monitored():
    class Counter:
        method, counts = "counting", itertools.count()
        run = reset = state = restore = None

        def start_filter(self):
            return self

        def step(self, sample, steps=1):
            return next(self.counts)

    monitor = fw.Monitor(Counter())
    assert (monitor.method, monitor.step({}), monitor.step({})) == ("counting", 0, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: fw.Monitor(net, "exakt"), "did you mean 'exact'"),
        (lambda net: fw.Monitor(net, "particle", particles=0), "particles must be a whole number"),
        (lambda net: fw.Monitor(net, hypothesis=3), "did you mean 'hypotheses'"),
        (lambda net: fw.Monitor(net).restore("belief.npz"), "no saved belief"),
        (lambda net: diagnose_log("plant.bif", "log.csv"), "use read_network"),
        (lambda net: fw.Monitor("plant.bif"), "needs a network or a diagnoser"),
        (lambda net: fw.Monitor(net).step(["on"]), "must map nodes to readings"),
        (lambda net: fw.Monitor(net).step({}, steps=0), "steps must be a whole number"),
        (lambda net: fw.Monitor(net).step({})["C"], "there is no node 'C'"),
        (lambda net: fw.Monitor(net).run(pl.DataFrame({"x": [1]})), "no column feeds a node"),
    ],
)
def test_bad_input_names_its_remedy(call, message):
    with pytest.raises(fw.FaultwiseError, match=message):
        call(plants.shared_alarm())
