import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from faultwise import FaultwiseError
from faultwise.live import Watcher, WatchOptions


def encoded(messages):
    return [json.dumps(message).encode() for message in messages]


def crash_copy(state, folder):
    """The files as a process that is killed now would leave them."""
    folder.mkdir()
    for file in state.parent.glob(f"{state.name}*"):
        shutil.copy(file, folder)
    return folder / state.name


@pytest.mark.parametrize("episodes", [False, True])
def test_a_restart_goes_on_where_it_stopped(two_assets, watch, tmp_path, episodes):
    parts = (two_assets[:301], two_assets[:500], two_assets[500:])
    runs = [watch(part, state=tmp_path / "state", episodes=episodes) for part in parts]
    assert [r for run in runs for r in run.replies] == watch(two_assets, episodes=episodes).replies
    assert len({run.watcher.identity for run in runs}) == 1
    assert [file.name for file in tmp_path.iterdir()] == ["state"]


def test_a_network_goes_on_with_its_belief_and_its_period(network, readings, watch, tmp_path):
    runs = [watch(part, network, tmp_path / "state") for part in (readings[:12], readings)]
    assert runs[0].replies + runs[1].replies == watch(readings, network).replies


def test_a_network_with_other_rates_is_another_model(network, readings, watch, tmp_path):
    watch(readings, network, tmp_path / "state")
    (tmp_path / "other.toml").write_text(network.read_text().replace("0.002", "0.003"))
    with pytest.raises(FaultwiseError, match="another model"):
        watch([], tmp_path / "other.toml", tmp_path / "state")


@pytest.mark.parametrize("seconds_between_saves", [-1, 1e9])
@pytest.mark.parametrize("is_delivered", [False, True])
def test_a_crash_loses_no_sample_and_no_reply(
    model, two_assets, watch, tmp_path, monkeypatch, is_delivered, seconds_between_saves
):
    monkeypatch.setattr("faultwise.live.watcher._SECONDS_BETWEEN_SAVES", seconds_between_saves)
    with Watcher(model, state=tmp_path / "state") as watcher:
        watcher.take(encoded(two_assets[:250]))
        watcher.delivered()
        watcher.take(encoded(two_assets[250:260]))
        if is_delivered:
            watcher.delivered()
        state = crash_copy(tmp_path / "state", tmp_path / "crashed")
    first = 260 if is_delivered else 250
    assert watch(two_assets, state=state).replies == watch(two_assets).replies[first:]


def test_a_torn_write_costs_only_its_own_batch(model, samples, watch, tmp_path):
    with Watcher(model, state=tmp_path / "state") as watcher:
        watcher.take(encoded(samples[:100]))
        watcher.delivered()
        watcher.take(encoded(samples[100:200]))
        state = crash_copy(tmp_path / "state", tmp_path / "crashed")
    journal = state.with_name("state-wal")
    journal.write_bytes(journal.read_bytes()[:-1000])
    assert watch(samples, state=state).replies == watch(samples).replies[100:]


def test_a_redelivery_without_a_stamp_counts_once_even_after_a_restart(model, tmp_path):
    line, said = b'{"flow": 1, "head": 2, "power": 3, "speed": 4, "valve": "open"}', []
    for receipts, count in (
        ([(1, False), (2, False), (2, True)], 2),
        ([(2, True), (3, True), (1, False)], 4),
    ):
        with Watcher(model, WatchOptions(), tmp_path / "state", said.append) as watcher:
            watcher.take([line] * 3, ["a"] * 3, receipts)
            assert watcher.assets["a"].samples == count
    assert said == ["a message from 'a': was delivered before; skipped"] * 2


def test_a_state_is_tied_to_its_model_and_keys(network, samples, watch, tmp_path):
    watch(samples[:9], state=tmp_path / "state")
    for other in ({"model": network}, {"asset": "pump"}):
        with pytest.raises(FaultwiseError, match="another model, or other options"):
            watch([], state=tmp_path / "state", **other)
    assert watch([], state=tmp_path / "state", episodes=True).watcher.assets[""].samples == 9


def test_two_watches_cannot_share_a_state(model, tmp_path):
    with Watcher(model, state=tmp_path / "state"), pytest.raises(FaultwiseError, match="in use"):
        Watcher(model, state=tmp_path / "state")


def test_a_file_that_is_no_state_is_left_as_it_was(model, tmp_path):
    (tmp_path / "log.csv").write_text("flow,head\n1,2\n")
    (tmp_path / "tiny").write_text("x")
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("create table notes (text)")
    for file in list(tmp_path.iterdir()):
        before = file.read_bytes()
        with pytest.raises(FaultwiseError, match="not a state file"):
            Watcher(model, state=file)
        assert file.read_bytes() == before


def test_a_damaged_belief_is_refused(samples, watch, tmp_path):
    state = tmp_path / "state"
    watch(samples[:9], state=state)
    state.write_bytes(state.read_bytes().replace(b'"samples":9', b'"samples":8'))
    with pytest.raises(FaultwiseError, match="damaged"):
        watch([], state=state)


def test_no_flipped_bit_gives_another_belief(model, two_assets, tmp_path):
    def beliefs(watcher):
        return {name: (a.samples, a.belief.probabilities()) for name, a in watcher.assets.items()}

    with Watcher(model, state=tmp_path / "state") as watcher:
        watcher.take(encoded(two_assets[:220]))
    with pytest.raises(KeyboardInterrupt), Watcher(model, state=tmp_path / "state") as watcher:  # noqa: PT012
        watcher.take(encoded(two_assets[220:260]))
        raise KeyboardInterrupt
    sound, pick, refusals = (tmp_path / "state").read_bytes(), random.Random(0), 0
    for number, at in enumerate(pick.sample([at for at, byte in enumerate(sound) if byte], 60)):
        damaged = bytearray(sound)
        damaged[at] ^= 1 << pick.randrange(8)
        (state := tmp_path / str(number)).write_bytes(damaged)
        try:
            with Watcher(model, state=state) as resumed:
                assert beliefs(resumed) == beliefs(watcher)
        except FaultwiseError:
            refusals += 1
    assert refusals > 30


@pytest.mark.parametrize("again", [0, 20, 37, 43, 46])
def test_a_state_of_version_0_1_goes_on(watch, tmp_path, again):
    """It was saved after 40 lines of the stream, and has 6 more in its journal."""
    folder = shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "format1")
    lines, network = (folder / "stream.jsonl").read_bytes().splitlines(), folder / "cooling.toml"
    found, expected = watch(lines[again:], network, folder / "watch.state"), watch(lines, network)
    assert found.replies == [pytest.approx(reply) for reply in expected.replies[46:]]
    assert [asset.samples for asset in found.watcher.assets.values()] == [20] * 3
    assert not watch(lines[9:], network, folder / "watch.state").replies
