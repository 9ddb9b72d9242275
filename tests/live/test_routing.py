import shutil

import pytest

import faultwise as fw
from faultwise.live import Watcher

NAMES = ("Pump 1", "north/2")


@pytest.fixture(scope="module")
def logs(make_log):
    """The second pump has other signals."""
    other = {"flow": "rate", "head": "lift"}
    return {
        NAMES[0]: (make_log(600, 0), make_log(150, 1, leak=(60, 120))),
        NAMES[1]: (make_log(600, 4).rename(other), make_log(150, 5, leak=(9, 70)).rename(other)),
    }


@pytest.fixture(scope="module")
def folder(logs, tmp_path_factory):
    path = tmp_path_factory.mktemp("fleet") / "models"
    fw.fit_fleet({name: history for name, (history, _) in logs.items()}, path, workers=1)
    return path


@pytest.fixture(scope="module")
def stream(logs):
    return [
        (name, log.row(row, named=True)) for row in range(150) for name, (_, log) in logs.items()
    ]


def tags(sample):
    return [({"time": sample["time"], "value": sample[tag]}, tag) for tag in list(sample)[1:]]


FORMS = {
    "key": lambda name, s: [s | {"asset": name}],
    "another key": lambda name, s: [s | {"device": name}],
    "nested": lambda name, s: [{"meta": {"asset": name}, "data": s}],
    "an object": lambda name, s: [{"time": s["time"], name: dict([*s.items()][1:])}],
    "topic": lambda name, s: [(name, s)],
    "tags": lambda name, s: [m | {"asset": name, "tag": tag} for m, tag in tags(s)],
    "tag paths": lambda name, s: [m | {"tag": f"{name}/{tag}"} for m, tag in tags(s)],
    "tag topics": lambda name, s: [(f"{name}/{tag}", m) for m, tag in tags(s)],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_asset_is_diagnosed_by_its_own_model(folder, logs, stream, watch, verdicts, form):
    found = watch([message for pair in stream for message in FORMS[form](*pair)], folder)
    for (name, (_, log)), file in zip(logs.items(), ("Pump 1.fw", "north%2F2.fw"), strict=True):
        own = [reply for reply in found.replies if name in reply.values()]
        assert verdicts(own) == verdicts(fw.load(folder / file).diagnose(log))
    assert not found.said


def test_an_asset_without_a_sound_model_is_reported_and_others_go_on(
    folder, stream, watch, tmp_path
):
    shutil.copytree(folder, copy := tmp_path / "models")
    shutil.copy(folder / "Pump 1.fw", tmp_path / "outside.fw")
    (copy / "broken.fw").write_text("x")
    sample = stream[0][1]
    names = ("pump 3", "../outside", "broken", "PUMP 1")
    found = watch([sample, *(sample | {"asset": name} for name in names)], copy)
    assert [reply["asset"] for reply in found.replies] == ["PUMP 1"]
    causes = ("names no asset", "did you mean 'Pump 1'", "no model of '../outside'", "broken.fw")
    assert all(cause in remark for cause, remark in zip(causes, found.said, strict=True))


def test_a_reading_or_a_remark_does_not_choose_the_model(folder, stream, watch, tmp_path):
    for name in "12":
        shutil.copy(folder / "Pump 1.fw", tmp_path / f"{name}.fw")
    others = [{"pump_on": 1, "pump": 2}, {"pump_on": 1, "pump_id": 3}, {"pump": 3, "spare": "a/1"}]
    found = watch([stream[0][1] | keys for keys in others], tmp_path)
    assert [*found.watcher.assets] == ["2"]
    assert ["no model of '3'" in remark for remark in found.said] == [True, True]


def test_a_restart_goes_on_and_only_a_refitted_model_starts_over(
    folder, logs, stream, watch, tmp_path
):
    shutil.copytree(folder, copy := tmp_path / "models")
    expected, state = watch(stream, copy).replies, tmp_path / "state"
    runs = [watch(part, copy, state) for part in (stream[:101], stream[:200])]
    assert runs[0].replies + runs[1].replies == expected[:200]
    fw.Diagnoser().fit(logs[NAMES[0]][0].head(500)).save(copy / "Pump 1.fw")
    found = watch(stream, copy, state)
    assert found.replies[1::2] == expected[201::2]
    assert found.replies[::2] == watch(stream[200::2], copy).replies
    assert found.said[0] == "beliefs start over under the new models of Pump 1"


def test_a_restart_keeps_the_order_of_day_and_month(folder, stream, watch, tmp_path):
    times = ["28/02/2026 23:59:50", "01/03/2026 00:00:00"]
    messages = [(NAMES[0], stream[0][1] | {"time": time}) for time in times]
    for part in (messages[:1], [], messages[1:]):
        found = watch(part, folder, tmp_path / "state")
    assert found.replies == watch(messages, folder).replies[1:]


def test_a_folder_without_models_is_refused(tmp_path):
    with pytest.raises(fw.FaultwiseError, match="holds no model"):
        Watcher(tmp_path)
