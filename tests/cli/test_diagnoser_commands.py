import os
import subprocess
import sys

import polars as pl
import pytest

from faultwise.cli import main
from faultwise.logs import write_table
from tests.diagnoser.pump import labelled_runs, run


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = (table.with_columns(batch=pl.lit(f"b{n}")) for n, table in enumerate(labelled_runs()))
    pl.concat(runs).write_csv("history.csv")
    run(400, 40, "wear", 200).write_csv("new.csv")
    return tmp_path


FIT = ["fit", "history.csv", "--label", "fault", "--run", "batch", "-o"]


def test_fit_diagnose_and_evaluate_work_together(folder, capsys):
    assert main([*FIT, "pump.fw"]) == 0
    assert "Numeric (7): speed, ambient" in capsys.readouterr().out
    assert main(["diagnose", "pump.fw", "new.csv", "-o", "out.csv"]) == 0
    assert "open    wear from row 20" in capsys.readouterr().out
    assert pl.read_csv("out.csv")["diagnosis"].gather([0, 399]).to_list() == ["normal", "wear"]
    assert main(["evaluate", "pump.fw", "new.csv"]) == 0
    assert "False alarms: 0.00% of 200 healthy rows" in capsys.readouterr().out


def test_work_orders_label_the_rows_and_excluded_periods_are_left_out(folder, capsys):
    log = pl.concat(labelled_runs()).with_row_index("time")
    log.drop("fault").write_csv("timed.csv")
    periods = log.group_by(pl.col("fault").rle_id().alias("id")).agg(
        pl.first("fault"), start=pl.min("time"), end=pl.max("time")
    )
    periods.filter(pl.col("fault") != "normal").select("start", "end", "fault").write_csv(
        "orders.csv"
    )
    (folder / "stops.csv").write_text("start,end\n0,49\n")
    assert (
        main(["fit", "timed.csv", "--events", "orders.csv", "--exclude", "stops.csv", "-o", "m.fw"])
        == 0
    )
    assert f"{len(log) - 50:,} rows" in capsys.readouterr().out
    main(["diagnose", "m.fw", "new.csv", "-o", "out.csv"])
    assert pl.read_csv("out.csv")["diagnosis"][-1] == "wear"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit", "history.csv", "--label", "fualt", "-o", "out"], "did you mean 'fault'"),
        (["fit", "absent.csv", "-o", "out"], "absent.csv"),
        ([*FIT, "history.csv"], "also an input"),
        ([*FIT, "nowhere/out"], "does not exist"),
        (["diagnose", "new.csv", "new.csv", "-o", "out"], "new.csv: not a Faultwise model"),
    ],
)
def test_bad_input_gives_one_line_and_writes_nothing(folder, capsys, words, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(words) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_hash_seed_does_not_change_the_model(folder):
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-m", "faultwise", *FIT, seed], env=environment, check=True)
    assert (folder / "1").read_bytes() == (folder / "2").read_bytes()


def test_the_demo_names_the_faults_that_it_simulated(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    said = capsys.readouterr().out.split("What Faultwise says")[1]
    assert all(fault in said for fault in ("tank_1_leak", "pump_worn", "level_2_reads_high"))


@pytest.mark.parametrize(
    "command",
    [
        "",
        "demo",
        "fit",
        "diagnose",
        "evaluate",
        "watch",
        "query",
        "export",
        "learn",
        "indicators",
        "ontology",
    ],
)
def test_help_imports_no_numeric_library(command):
    words = [sys.executable, "-X", "importtime", "-m", "faultwise", *command.split(), "--help"]
    finished = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "usage: faultwise" in finished.stdout
    assert not any(name in finished.stderr for name in ("numpy", "polars", "numba"))


@pytest.mark.parametrize("name", ["old.csv", "old.parquet"])
def test_a_forgotten_output_name_does_not_cost_a_log(folder, capsys, name):
    main(["fit", "new.csv", "--label", "fault", "-o", "m.fw"])
    write_table(run(50, 1), name)
    before = (folder / name).read_bytes()
    assert main(["fit", "-o", name, "new.csv"]) == 1
    assert "end its name in .fw" in capsys.readouterr().err
    assert main(["diagnose", "m.fw", "-o", name, "new.csv"]) == 1
    assert "this is a log, and would be lost" in capsys.readouterr().err
    assert (folder / name).read_bytes() == before
    again = ["diagnose", "m.fw", "new.csv", "--probabilities", "-o", f"out-{name}"]
    assert [main(again), main(again)] == [0, 0]


@pytest.mark.parametrize("command", [["fit"], ["update", "m.fw"]])
@pytest.mark.parametrize("name", ["old.pq", "old.dat", "old.xlsm", "old"])
def test_no_model_replaces_a_log_whatever_its_suffix(folder, capsys, command, name):
    (folder / name).write_bytes(before := (folder / "new.csv").read_bytes())
    assert main([*command, "-o", name, "new.csv"]) == 1
    assert "end its name in .fw" in capsys.readouterr().err
    assert (folder / name).read_bytes() == before


def test_evaluate_says_when_every_row_is_excluded(folder, capsys):
    run(300, 40, "wear", 200).with_row_index("time").write_csv("timed.csv")
    (folder / "stops.csv").write_text("start,end\n0,999\n")
    main(["fit", "timed.csv", "--label", "fault", "-o", "m.fw"])
    assert main(["evaluate", "m.fw", "timed.csv", "--exclude", "stops.csv"]) == 1
    assert "--exclude leaves no rows" in capsys.readouterr().err
