import os
import random
import shutil
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

import faultwise as fw
from faultwise.cli import main
from faultwise.fleet.assets import file_stem
from faultwise.fleet.ledger import Ledger
from faultwise.plants import fuel, turbine
from tests.diagnoser import pump

pytestmark = pytest.mark.usefixtures("inline")


def statuses(summary):
    return [(outcome.asset, outcome.status) for outcome in summary.outcomes]


def dated(frame, start):
    return frame.with_columns(
        time=pl.Series([start + timedelta(minutes=n) for n in range(len(frame))])
    )


def test_the_summary_ranks_who_needs_a_visit_and_says_why(here):
    rows = pl.read_csv("out/summary.csv")
    assert rows["asset"].to_list() == ["tank-10", "tank-2", "tank-1"]
    assert rows["status"].to_list()[:2] == ["visit", "watch"]
    assert rows["diagnosis"].to_list()[:2] == ["level_2_reads_high", "pump_worn"]
    assert "in alarm since row 2" in rows["why"][0]
    assert rows["because"][0] in rows["why"][0]


def test_an_assets_table_is_what_diagnose_gives_it_alone(here):
    assert main(["diagnose", "models/tank-2.fw", "week/tank-2.csv", "-o", "alone.csv"]) == 0
    assert Path("alone.csv").read_bytes() == Path("out/tank-2.csv").read_bytes()


def test_bad_assets_do_not_stop_the_rest_or_keep_an_old_diagnosis(here, capsys):
    Path("week/tank-1.csv").write_bytes(b"PAR1 not really")
    Path("week/empty").mkdir()
    for name in ("new.csv", "twin.csv", "TWIN.tsv", "photo.jpg", ".hidden.csv", "~$tank-1.xlsx"):
        shutil.copy("week/tank-2.csv", Path("week", name))
    assert main(["diagnose", "models", "week", "-o", "out"]) == 3
    out, err = capsys.readouterr()
    assert "1 to visit, 1 to watch, 4 failed" in out
    for cause in ("is damaged", "add its logs", "no model of it", "have one name", "photo.jpg"):
        assert cause in err
    assert not Path("out/tank-1.csv").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("week/tank-1.csv").write_text(""),
        lambda: Path("week/tank-1.csv").unlink(),
        lambda: Path("models/tank-1.fw").unlink(),
    ],
    ids=["failed", "removed", "no model"],
)
def test_a_table_that_is_not_of_this_run_is_set_aside_and_never_lost(here, plant, change):
    table = Path("out/tank-1.csv").read_bytes()
    Path("out/mine.csv").write_text("not the fleet's")
    for times in (1, 2):
        os.utime("out/tank-1.csv", (0, datetime(2026, 3, 1, 8).timestamp()))
        change()
        assert fw.diagnose_fleet("models", "week", "out").notes[-1].endswith("earlier: tank-1.csv")
        assert {path.stem for path in Path("out").glob("*.csv")} == {
            *("mine", "summary", "tank-2", "tank-10")
        }
        assert [path.read_bytes() for path in Path("out/earlier").iterdir()] == [table] * times
        for folder in ("week", "models"):
            shutil.copytree(plant / folder, folder, dirs_exist_ok=True)
        fw.diagnose_fleet("models", "week", "out")
    assert Path("out/earlier/tank-1 2026-03-01 08.00.00.csv").exists()


def test_tables_in_an_earlier_format_are_set_aside_and_models_are_not(here):
    for format in ("csv", "tsv"):
        fw.diagnose_fleet("models", "week", "models", format=format)
    kinds = Counter(path.suffix for path in Path("models").glob("tank*"))
    assert (kinds, len([*Path("models/earlier").iterdir()])) == (
        {".fw": 3, ".rows": 3, ".tsv": 3},
        3,
    )
    assert Path("models/fit-summary.csv").exists()


def test_a_result_that_cannot_be_written_leaves_the_earlier_one(here, contents, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    before = contents(here / "out")
    monkeypatch.setattr(shutil, "copyfile", fail)
    with pytest.raises(fw.FaultwiseError, match="No space left"):
        fw.diagnose_fleet("models", "week", "out", redo=True)
    assert contents(here / "out") == before


def test_a_failed_refit_keeps_the_old_model_and_says_so(here):
    Path("history/tank-1/run 0.csv").write_text("")
    summary = fw.fit_fleet("history", "models", label="fault")
    assert len(summary.failed) == 1
    assert summary.notes == ("Not fitted now, so the earlier model stays: tank-1.fw",)
    assert fw.load("models/tank-1.fw").equations


@pytest.mark.parametrize(
    ("change", "options", "redone"),
    [
        (lambda: os.utime("week/tank-1.csv"), {}, []),
        (lambda: shutil.copy2("week/tank-2.csv", "week/tank-1.csv"), {}, ["tank-1"]),
        (lambda: shutil.copy2("models/tank-1.fw", "models/tank-2.fw"), {}, ["tank-2"]),
        (lambda: Path("out/tank-10.csv").unlink(), {}, ["tank-10"]),
        (lambda: Path("out/tank-10.csv").write_text("cut"), {}, ["tank-10"]),
        (lambda: Path("out/.faultwise/tank-1.csv.json").write_text("{"), {}, ["tank-1"]),
        (lambda: None, {"probabilities": True}, ["tank-1", "tank-10", "tank-2"]),
        (lambda: None, {"decimal": "."}, ["tank-1", "tank-10", "tank-2"]),
        (lambda: None, {"redo": True}, ["tank-1", "tank-10", "tank-2"]),
    ],
)
def test_a_rerun_redoes_only_what_changed(here, inline, change, options, redone):
    change()
    fw.diagnose_fleet("models", "week", "out", **options)
    fresh = list(inline)
    fw.diagnose_fleet("models", "week", "again", **options)
    assert sorted(fresh) == redone
    assert Path("out/summary.csv").read_bytes() == Path("again/summary.csv").read_bytes()


def test_a_refit_follows_new_runs_and_settings(here, inline):
    shutil.rmtree("history/tank-10")
    shutil.copy("history/tank-1/run 0.csv", "history/tank-2/run 9.csv")
    fw.fit_fleet("history", "models", label="fault")
    assert inline == ["tank-2"]
    fw.fit_fleet({"tank-1": "history/tank-1"}, "models", label="fault", false_alarms=0.02)
    assert inline == ["tank-2", "tank-1"]
    assert fw.load("models/tank-1.fw").false_alarms == 0.02


def test_a_refit_follows_the_bindings_and_the_ontology(tmp_path, inline):
    files = turbine.write_example(tmp_path)
    fleet = {"T1": pl.read_csv(files.healthy, n_rows=600)[:, -7:]}
    edits = [
        (files.bindings, lambda text: text, 1),
        (files.ontology, lambda text: text + "\n# A comment\n", 1),
        (files.bindings, lambda text: "\n".join(text.splitlines()[:-1]), 2),
        (files.ontology, lambda text: text + '<urn:a> rdfs:label "a" .\n', 3),
    ]
    for file, edit, fits in edits:
        file.write_text(edit(file.read_text()))
        summary = fw.fit_fleet(fleet, tmp_path / "m", ontology=files.ontology, bind=files.bindings)
        assert (summary.failed, len(inline)) == ([], fits)
    assert fw.load(tmp_path / "m/T1.fw").fitted.components


def test_a_shared_model_leaves_out_bad_assets_and_serves_all(here):
    Path("history/broken.csv").write_text("")
    Path("history/stores.csv").write_text("stock,fault\n1.5,normal\n2.5,normal\n7.1,normal\n")
    assert main(["fit", "history", "-o", "all.fw", "--label", "fault"]) == 3
    assert "10,800 rows in 27 runs" in repr(model := fw.load("all.fw"))
    assert statuses(fw.diagnose_fleet(model, "week", "new"))[0] == ("tank-10", "visit")


@pytest.mark.parametrize("output", ["models", "all.fw"])
def test_a_work_order_labels_only_the_asset_that_it_names(here, output):
    Path("fleet").mkdir()
    for name in ("tank-1", "tank-10"):
        dated(pl.read_csv(f"week/{name}.csv"), datetime(2026, 3, 1)).write_csv(f"fleet/{name}.csv")
    Path("fleet/orders.csv").write_text("Tank,start,end,fault\nTANK-10,2026-03-01 04:10,,leak\n")
    summary = fw.fit_fleet("fleet", output, events="fleet/orders.csv")
    assert statuses(summary) == [("tank-1", "fitted"), ("tank-10", "fitted")]
    if output == "models":
        assert fw.load("models/tank-1.fw").fitted.labels == ("normal",)
    assert "leak (150)" in repr(fw.load("models/tank-10.fw" if output == "models" else output))


def test_the_latest_run_is_found_by_its_dates_and_not_its_name(here):
    healthy, faulty = (pl.read_csv(f"week/{name}.csv") for name in ("tank-1", "tank-10"))
    model = fw.Diagnoser().fit(
        [
            dated(pl.read_csv(run), datetime(2025, 1, 1))
            for run in Path("history/tank-10").iterdir()
        ],
        label="fault",
    )
    march, april = datetime(2026, 3, 1), datetime(2026, 4, 1)
    fleet = {
        "repaired": [dated(healthy, april), dated(faulty, march)],
        "faulty": [dated(faulty, april).reverse().to_pandas(), dated(healthy, march)],
    }
    summary = fw.diagnose_fleet(model, fleet, "new", format="parquet")
    assert statuses(summary) == [("faulty", "visit"), ("repaired", "watch")]
    assert summary.outcomes[0].standing.latest == "2026-04-01 06:39:00"
    assert len(pl.read_parquet("new/faulty.parquet")) == 800


def test_an_asset_whose_sensor_is_silent_is_not_called_healthy(here):
    pl.read_csv("week/tank-1.csv").drop("y2").write_csv("week/tank-1.csv")
    (found,) = (o for o in fw.diagnose_fleet("models", "week", "out").outcomes if not o.reused)
    assert found.status != "healthy"
    assert "y2" in found.notes[0]


def test_a_report_is_written_on_request_and_never_left_stale(here):
    fleet = {"<script>alert(1)</script>": "week/tank-10.csv"}
    table, page = (
        fw.diagnose_fleet("models/tank-10.fw", fleet, "new", reports=True).outcomes[0].files
    )
    text = Path("new", page).read_text()
    assert "level_2_reads_high" in text
    assert "&lt;script&gt;alert(1)" in text
    assert "<script>alert(1)" not in text
    shutil.copy("week/tank-1.csv", "week/tank-10.csv")
    fw.diagnose_fleet("models/tank-10.fw", fleet, "new")
    assert Path("new", table).exists()
    assert not Path("new", page).exists()


def test_an_engineered_network_serves_a_fleet(tmp_path):
    scenario = fuel.scenario()
    summary = fw.diagnose_fleet(fuel.MODEL_FILE, {"a": scenario[:5], "b": scenario}, tmp_path)
    assert statuses(summary)[0][0] == "b"
    assert statuses(summary)[1] == ("a", "healthy")


def test_a_fitted_networks_warnings_become_its_assets_notes(tmp_path):
    (plant := tmp_path / "plant.toml").write_text(
        '[components.pump]\ntype = "pump"\nfailure = 0.001\n'
        '[components.meter]\ntype = "sensor"\nmeasures = "pump"\ncolumn = "switch"\n'
    )
    log = pump.run(300, 1).select("speed", "flow", switch=pl.Series(["high"] * 290 + ["low"] * 10))
    model = fw.Diagnoser().fit(log, network=plant)
    spoilt = log.with_columns(pl.col("switch").replace("low", "jammed"))
    [outcome] = fw.diagnose_fleet(model, {"a": spoilt}, tmp_path / "out").outcomes
    assert "jammed" in " ".join(outcome.notes)


def test_an_assets_name_steers_no_path_and_stays_text(here, capsys):
    names = ["../up", str(here / "abs"), "=1+1", "summary", "..", "a\\b", "\x1b[2J", "é" * 300]
    before = set(here.rglob("*"))
    summary = fw.diagnose_fleet("models/tank-1.fw", dict.fromkeys(names, "week/tank-1.csv"), "new")
    assert sorted(summary.table()["asset"]) == sorted(names)
    assert all(path.is_relative_to(here / "new") for path in set(here.rglob("*")) - before)
    assert len(list(Path("new").glob("[!.]*.csv"))) == len(names) + 1
    assert "'=1+1" in pl.read_csv("new/summary.csv")["asset"]

    for name in ("\x1b[2J\nvisit", os.fsdecode(b"K\xfchler")):
        shutil.copy("week/tank-1.csv", f"week/{name}.csv")
    assert main(["diagnose", "models/tank-1.fw", "week", "-o", "new"]) == 0
    assert r"\x1b[2J\nvisit" in capsys.readouterr().out


def test_different_names_get_different_plain_files():
    pick = random.Random(0)
    names = {"".join(pick.choices("a./\\%2F :\0\n~é", k=pick.randint(1, 5))) for _ in range(3000)}
    stems = set(map(file_stem, names))
    assert len(stems) == len(names)
    assert not any(set(stem) & set("/\\:\0\n") or stem[0] == "." for stem in stems)
    assert file_stem("Kühler 2 (west)") == "Kühler 2 (west)"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("diagnose models week -o week", "would mix with the logs"),
        ("fit history -o history/tank-1", "would mix with the logs"),
        ("diagnose models week -o last-week", "it would be lost"),
        ("diagnose models out -o out", "also an input"),
        ("diagnose models week -o new.csv", "name a folder"),
        ("diagnose models week history -o new", "give one folder"),
        ("diagnose week week -o new", "holds no model"),
        ("diagnose nothing week -o new", "not found"),
        ("diagnose models week -o new --workers 0", "1 or more"),
        ("diagnose models week -o new --format xls", "choose from csv"),
        ("fit week/tank-1.csv -o new --workers 2", "needs a folder"),
    ],
)
def test_a_slip_is_refused_before_any_work(here, inline, capsys, words, message):
    shutil.copytree("week", "last-week")
    assert main(words.split()) == 1
    assert message in capsys.readouterr().err
    assert not inline


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit history -o models --label fault --false-alarms 5", "false alarms must be a share"),
        ("fit history -o all.fw --label fault --false-alarms 0", "false alarms must be a share"),
        ("fit history -o models --label fault --seed -1", "0 or more, not -1"),
        ("diagnose week/tank-1.csv week -o out", "not a Faultwise model"),
        ("diagnose broken.toml week -o out", "broken.toml"),
    ],
)
def test_a_slip_that_touches_all_assets_is_told_once_and_costs_no_result(
    here, inline, contents, capsys, words, message
):
    Path("broken.toml").write_text("[components")
    before = contents(here / "models"), contents(here / "out")
    assert main(words.split()) == 1
    (told,) = capsys.readouterr().err.splitlines()
    assert message in told
    assert (contents(here / "models"), contents(here / "out")) == before


def test_one_assets_damaged_model_fails_only_that_asset(here):
    Path("models/tank-1.fw").write_text("cut")
    assert [one.asset for one in fw.diagnose_fleet("models", "week", "out").failed] == ["tank-1"]


def test_results_inside_the_fleets_folder_are_no_asset(here):
    for output in ("week/results", "week/results", "new"):
        assert len(fw.diagnose_fleet("models", "week", output).outcomes) == 3


def test_two_runs_cannot_share_an_output_folder(here):
    with Ledger(Path("out")).held(), pytest.raises(fw.FaultwiseError, match="another run"):
        fw.diagnose_fleet("models", "week", "out")
