import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import orjson
import pytest

import faultwise as fw
from faultwise.diagnoser import examine_network
from faultwise.diagnoser.cases.bursts import evidence_of, group_alarms
from faultwise.live import Watcher, WatchOptions
from faultwise.live.tracking.cases import Cases
from faultwise.plants import fuel
from tests.diagnoser.pump import healthy_run, labelled_runs
from tests.diagnoser.test_format1 import timed

FAULTS = ("=A1+B2", "pump", "unknown")


def random_stream(rng):
    """The faults of each sample, or None if it was not assessed; and its probability."""
    for _ in range(60):
        faults = rng.permutation(FAULTS)[: rng.choice([1, 1, 2])].tolist()
        yield from [(faults, rng.uniform(0.4, 1))] * rng.choice([1, 3, 10, 40])
        yield from [(None, 0.0)] * rng.choice([0, 0, 150])
        yield from [([], 0.9)] * rng.choice([5, 20, 21, 99, 100, 400, 2500])


@pytest.mark.parametrize("seed", range(6))
def test_the_open_cases_are_those_of_the_log_so_far(seed):
    rng, is_network = np.random.default_rng(seed), seed % 2 == 1
    model = SimpleNamespace(normal="normal", faults=FAULTS, is_network=is_network)
    stream, cases, told, seen = list(random_stream(rng)), Cases(), {}, set()
    chances = np.array([chance for _, chance in stream])
    is_assessed = np.array([faults is not None for faults, _ in stream])
    is_clear = is_assessed & [(faults or [""])[0] != "unknown" for faults, _ in stream]
    named = {f: np.flatnonzero([f in (faults or ()) for faults, _ in stream]) for f in FAULTS}
    ticks = {f: np.cumsum(is_assessed if f == "unknown" else is_clear) for f in FAULTS}

    def open_in_batch(row):
        for fault in FAULTS:
            if len(rows := named[fault][named[fault] <= row]):
                clock, evidence = ticks[fault], evidence_of(chances[rows], is_network)
                for own in group_alarms(clock[rows], evidence, clock[row]):
                    yield from [(fault, rows[own.rows.start])] * own.is_open

    for row, (faults, chance) in enumerate(stream):
        diagnosis = "not assessed" if faults is None else (faults or ["normal"])[0]
        reply = {"diagnosis": diagnosis, "probability": float(chance)}
        before = dict(told)
        events = cases.step(reply | {"faults": "+".join(faults or ())}, model, row, {})
        for event in events:
            if event["event"] == "start":
                assert event["diagnosis"] not in told
                told[event["diagnosis"]] = event["since"]
            else:
                assert told.pop(event["diagnosis"]) == event["since"]
        if events:
            assert before == dict(open_in_batch(row - 1))
            cases = Cases.from_json(orjson.loads(orjson.dumps(cases)))
        if events or row % 97 == 0:
            assert told == dict(open_in_batch(row))
        seen |= told.items()
    assert len(seen) >= 3


def test_events_tell_of_the_cases_of_the_batch_diagnosis(model, log, samples, watch):
    [case] = model.examine(log).case_list
    start, end = watch(samples, episodes=True).replies
    assert (start["event"], end["event"]) == ("start", "end")
    for event in (start, end):
        assert (event["diagnosis"], event["since"]) == ("flow", log["time"][int(case.rows[0])])
    assert end["samples"] == len(case.rows)
    assert 1 < start["size"] < 2.4


def test_a_blip_is_no_event(model, log, samples, watch):
    first = model.diagnose(log)["diagnosis"].index_of("flow")
    assert not watch(samples[: first + 3], episodes=True).replies


def test_a_brief_fault_that_a_network_is_sure_of_is_a_case(watch):
    log = fuel.scenario().head(15)
    [start] = watch(log.to_dicts(), fuel.network(), sequence="step", episodes=True).replies
    assert (start["event"], start["diagnosis"], start["since"]) == ("start", "pump1", 11)
    assert examine_network(fuel.network(), log).cases["fault"].to_list() == ["pump1"]


def test_every_line_has_the_size_that_diagnose_gives(model, log, samples, watch):
    assert [r["size"] for r in watch(samples).replies] == model.diagnose(log)["size"].to_list()


@pytest.fixture(scope="module")
def updated(model, make_log):
    return model.update(make_log(600, 5))


@pytest.mark.parametrize("is_folder", [False, True])
@pytest.mark.parametrize("is_killed", [False, True])
def test_an_updated_model_goes_on_with_the_clock_and_the_open_case(
    model, updated, samples, watch, tmp_path, is_folder, is_killed
):
    samples, state = [sample | {"asset": "a"} for sample in samples], tmp_path / "state"
    path = tmp_path if is_folder else tmp_path / "a.fw"
    model.save(tmp_path / "a.fw")
    [start] = watch(samples[:150], path, state, episodes=True).replies
    if is_killed:
        with pytest.raises(SystemExit), Watcher(path, WatchOptions(), state) as watcher:  # noqa: PT012
            watcher.take([json.dumps(sample).encode() for sample in samples[150:160]])
            watcher.delivered()
            raise SystemExit
    updated.save(tmp_path / "a.fw")
    found = watch(samples, path, state, episodes=True)
    assert [(e["event"], e["since"]) for e in found.replies] == [("end", start["since"])]
    assert found.watcher.assets["a"].samples == len(samples)
    assert all("repeated or late" in line for line in found.said)


def test_a_state_does_not_go_back_to_an_earlier_model(model, updated, samples, watch, tmp_path):
    for own in (model, updated):
        watch(samples[:9], own, tmp_path / "state")
    with pytest.raises(fw.FaultwiseError, match="another model"):
        watch([], model, tmp_path / "state")


@pytest.mark.parametrize("is_updated", [False, True])
def test_an_episode_that_version_0_1_started_gets_its_end(watch, tmp_path, is_updated):
    files = Path(__file__).parents[1] / "diagnoser/format1"
    model, state = fw.load(files / "labelled.fw"), shutil.copy(files / "watch.state", tmp_path)
    if is_updated:
        model = model.update([timed(run) for run in labelled_runs()], label="fault")
    healthy = timed(healthy_run(500, 52)).drop("fault").cast({"time": str})[300:].to_dicts()
    events = watch([sample | {"asset": "a"} for sample in healthy], model, state, episodes=True)
    assert [(e["event"], e["diagnosis"]) for e in events.replies] == [("end", "wear")]
    assert events.replies[0]["since"] < healthy[0]["time"]
