"""Files that release 0.1 wrote: models, a fleet's folders and a watch's state."""

import io
import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

import faultwise as fw
from faultwise.cli import main
from faultwise.plants import turbine
from tests.diagnoser.pump import FAULTS, changed, healthy_run, run, share

FILES = Path(__file__).parent / "format1"
EARLIER_MACRO_F1 = 0.989  # of release 0.1, on the runs below


def timed(log):
    start = datetime(2026, 1, 1)
    return log.with_columns(time=pl.Series([start + timedelta(minutes=m) for m in range(len(log))]))


def test_a_labelled_model_keeps_its_parts_and_its_score():
    model = fw.load(FILES / "labelled.fw")
    assert set(model.signatures) == set(FAULTS)
    assert {e.signal for e in model.equations} == set(healthy_run(2, 0).drop("fault").columns)
    evaluation = model.evaluate(
        [timed(run(600, 50 + n, FAULTS[n % 3], 200, 450)) for n in range(6)]
    )
    assert evaluation.macro_f1 > EARLIER_MACRO_F1 - 0.03
    assert evaluation.false_alarms < 0.03


@pytest.mark.parametrize(
    ("mode", "change"), [("offset", lambda v: v + 8), ("stuck", lambda v: v[0])]
)
def test_a_model_of_health_still_names_a_sensor_and_its_mode(mode, change):
    found = fw.load(FILES / "healthy.fw").diagnose(
        changed(healthy_run(900, 70), "flow", 300, 600, change)
    )
    assert share(found["faults"][350:600], "flow") > 0.95
    assert share(found["mode"][350:600], mode) > 0.9
    assert share(found["diagnosis"][:300], "normal") == 1


def test_a_model_with_an_ontology_still_names_a_component():
    log = turbine.simulate(8, faults=[turbine.Fault("plt:Gearbox", "overheating", 400)], seed=3)
    found = fw.load(FILES / "turbine.fw").diagnose(log)["faults"].filter(log["fault"] != "normal")
    assert share(found, "plt:Gearbox") > 0.8


def test_a_migrated_model_is_saved_in_the_new_format_unchanged(tmp_path):
    model, log = fw.load(FILES / "labelled.fw"), timed(run(400, 95, "wear", 200))
    model.save(tmp_path / "again.fw")
    again = fw.load(tmp_path / "again.fw")
    assert again.diagnose(log).equals(model.diagnose(log))
    assert again.fitted.fingerprint == model.fitted.fingerprint


def test_a_watch_resumes_each_asset_where_it_stopped(tmp_path, monkeypatch, capsys):
    logs = {
        "a": run(400, 50, "wear", 200),
        "b": changed(healthy_run(400, 51), "motor", 200, None, lambda values: values + 12),
        "c": healthy_run(400, 52),
    }
    lines = [
        json.dumps(timed(log).drop("fault").row(row, named=True) | {"asset": name}, default=str)
        for row in range(300, 330)
        for name, log in logs.items()
    ]
    (stream := tmp_path / "stream.jsonl").write_text("\n".join(lines))
    state = shutil.copy(FILES / "watch.state", tmp_path)
    with stream.open() as samples:
        monkeypatch.setattr("sys.stdin", samples)
        assert main(["watch", str(FILES / "labelled.fw"), "--state", state]) == 0
    replies = pl.read_ndjson(io.StringIO(capsys.readouterr().out))
    assert len(replies) == len(lines)
    assert sorted(replies.select("asset", "diagnosis").unique().rows()) == [
        ("a", "wear"),
        ("b", "motor"),
        ("c", "normal"),
    ]


def test_a_fleets_folders_are_used_and_brought_up_to_date(tmp_path):
    models, results = (
        shutil.copytree(FILES / name, tmp_path / name) for name in ("models", "results")
    )
    (logs := tmp_path / "logs").mkdir()
    timed(healthy_run(500, 7)).drop("fault").write_csv(logs / "north.csv")
    faulty = changed(healthy_run(500, 8), "flow", 200, None, lambda values: values + 8)
    timed(faulty).drop("fault").write_csv(logs / "south.csv")
    assert main(["diagnose", str(models), str(logs), "-o", str(results)]) == 0
    last = {
        name: pl.read_csv(results / f"{name}.csv")["diagnosis"][-1] for name in ("north", "south")
    }
    assert last == {"north": "normal", "south": "flow"}
