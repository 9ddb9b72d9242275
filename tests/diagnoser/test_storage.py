import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest

import faultwise as fw
from faultwise.arrays import arrays_in
from faultwise.diagnoser.healthy.regressions import EQUATION, TERM
from faultwise.diagnoser.labels.pool import NODE
from faultwise.diagnoser.storage import file as storage
from tests.diagnoser.pump import labelled_runs, run


@pytest.fixture
def saved(labelled, tmp_path):
    labelled.save(tmp_path / "pump.fw")
    return tmp_path / "pump.fw"


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path.with_name("other.fw"), "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return path.with_name("other.fw")


@pytest.mark.parametrize("kind", ["labelled", "unlabelled"])
def test_a_loaded_model_gives_identical_results(kind, request, tmp_path):
    model, log = request.getfixturevalue(kind), run(400, 95, "wear", 200)
    model.save(tmp_path / "model.fw")
    loaded = fw.load(tmp_path / "model.fw")
    assert loaded.diagnose(log, probabilities=True).equals(model.diagnose(log, probabilities=True))
    assert repr(loaded) == repr(model)


def test_the_same_logs_and_seed_give_the_same_file(saved, tmp_path):
    fw.Diagnoser().fit(labelled_runs(), label="fault").save(tmp_path / "again.fw")
    assert (tmp_path / "again.fw").read_bytes() == saved.read_bytes()


def test_a_newer_file_asks_for_an_upgrade(saved):
    newer = rewritten(
        saved, "manifest.json", lambda text: json.dumps(json.loads(text) | {"version": 3})
    )
    with pytest.raises(fw.FaultwiseError, match=r"other\.fw: is in format 3.*upgrade"):
        fw.load(newer)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-200], lambda _: b"", lambda data: data[:900] + b"??" + data[902:]],
)
def test_a_damaged_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(fw.FaultwiseError, match="damaged"):
        fw.load(saved)


def test_a_file_that_unpacks_too_far_is_refused_unread(saved, monkeypatch):
    monkeypatch.setattr(storage, "MOST_BYTES", 1000)
    with pytest.raises(fw.FaultwiseError, match="more than any model"):
        fw.load(saved)


def test_altered_arrays_are_refused_or_run_without_a_crash(saved):
    rng, log, refused = np.random.default_rng(0), run(60, 96, "wear", 20), 0

    def scrambled(content):
        altered = np.frombuffer(content, np.uint8).copy()
        altered[rng.integers(len(altered), size=6)] = rng.integers(256, size=6)
        return altered.tobytes()

    with zipfile.ZipFile(saved) as archive:
        names = [member.filename for member in archive.infolist() if member.file_size] * 2
    for name in names:
        refused += 1
        with suppress(fw.FaultwiseError), np.errstate(all="ignore"):
            assert len(fw.load(rewritten(saved, name, scrambled)).diagnose(log)) == 60
            refused -= 1
    assert 0 < refused < len(names)


def with_field(kind, field, value):
    def change(content):
        table = np.frombuffer(content, kind).copy()
        table[field] = value
        return table.tobytes()

    return change


def with_entries(**entries):
    return lambda text: json.dumps(json.loads(text) | entries)


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("healthy.steady.terms", with_field(TERM, "slope", np.nan)),
        ("healthy.dynamic.equations", with_field(EQUATION, "scale", 0.0)),
        ("manifest.json", with_entries(summary=["\ud800"])),
        ("labels.forest.nodes", with_field(NODE, "below", 0)),
        ("manifest.json", with_entries(settings={})),
        ("manifest.json", with_entries(seed=-1)),
    ],
)
def test_values_that_no_fit_gives_are_refused(saved, member, change):
    with pytest.raises(fw.FaultwiseError, match="damaged"):
        fw.load(rewritten(saved, member, change))


@pytest.mark.parametrize("extreme", [1e308, -1e308, 1e140, 5e-324])
def test_extreme_values_are_refused_or_leave_the_probabilities_finite(saved, labelled, extreme):
    log = run(40, 96, "wear", 20)
    for name, array in arrays_in(labelled.fitted.model, ""):
        for field in array.dtype.names or [None]:
            altered = array.copy()
            numbers = altered[field] if field else altered
            derived = (".settings", ".stages", ".healthy.recipe")
            if numbers.dtype == float and not name.startswith(derived):
                numbers[...] = extreme
                with suppress(fw.FaultwiseError), np.errstate(all="ignore"):
                    model = fw.load(rewritten(saved, name[1:], lambda _, a=altered: a.tobytes()))
                    assert model.diagnose(log)["probability"].is_between(0, 1).all(), (name, field)


def test_a_change_to_the_dynamics_cannot_point_past_the_relations(saved, labelled):
    beyond = with_field(EQUATION, "channel", len(labelled.equations))
    with pytest.raises(fw.FaultwiseError, match="damaged"):
        fw.load(rewritten(saved, "labels.changes.equations", beyond))


def test_settings_given_as_numpy_numbers_can_be_saved(tmp_path):
    model = fw.Diagnoser(false_alarms=np.float32(0.25), seed=np.int64(3))
    model.fit(run(100, 1).drop("fault")).save(tmp_path / "model.fw")
    loaded = fw.load(tmp_path / "model.fw")
    assert (loaded.false_alarms, loaded.seed) == (0.25, 3)


def test_an_altered_state_is_refused_or_still_diagnoses(labelled):
    follower, samples = labelled.start_filter(), run(40, 97, "wear", 10).to_dicts()
    for sample in samples:
        follower.step(sample)
    state, refused = follower.state(), 0
    for word in range(len(state["memory"]) // 8):
        block = state["memory"].copy()
        block.view(np.int64)[word] = 1 << 20
        try:
            follower.restore(state | {"memory": block})
        except fw.FaultwiseError:
            refused += 1
        else:
            assert follower.step(samples[0])["diagnosis"] in (
                *labelled.fitted.candidates,
                "not assessed",
            )
    assert refused
    for part in ("memory", "clock"):
        with pytest.raises(fw.FaultwiseError, match="damaged"):
            follower.restore(state | {part: np.array(["a", "b"])})
