"""A fleet's ranking, shared changes, verdicts and backtests."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.cli import main
from tests.diagnoser.pump import changed, healthy_run, share

pytestmark = pytest.mark.usefixtures("inline")
START, ROWS = datetime(2026, 1, 1), 1200


def dated(table, start=START):
    times = [start + timedelta(hours=n) for n in range(len(table))]
    return table.drop("fault").with_columns(time=pl.Series(times))


def pump(seed, *offsets):
    """Each offset is a signal, its size, and its first and last rows."""
    log = dated(healthy_run(ROWS, seed))
    for signal, size, start, stop in offsets:
        log = changed(log, signal, start, stop, lambda values, size=size: values + size)
    return log


@pytest.fixture(scope="module")
def model():
    return fw.Diagnoser().fit(dated(healthy_run(3000, 1), datetime(2025, 1, 1)))


@pytest.fixture
def farm(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logs = {
        "007": pump(2, ("casing", 3, 600, None)),
        "=b": pump(3, ("flow", 4, 300, 500)),
        "c": pump(4),
    }
    Path("models").mkdir(), Path("logs").mkdir()
    for name, log in logs.items():
        log.write_parquet(f"logs/{name}.parquet")
        model.save(f"models/{name.replace('=', '%3D')}.fw")
    return logs


def ranked(model, folder, **logs):
    return {one.asset: one for one in fw.diagnose_fleet(model, logs, folder).outcomes}


def test_a_visit_needs_an_open_case_and_the_weightiest_comes_first(model, tmp_path):
    begun = pump(4, ("motor", 4, 1100, None))
    first = model.diagnose(begun)["diagnosis"].index_of("motor")
    found = ranked(
        model,
        tmp_path,
        sound=pump(4),
        mended=pump(4, ("flow", 4, 300, 500)),
        begun=begun[: first + 2],
        new=pump(4, ("motor", 4, 1100, None)),
        old=pump(4, ("casing", 3, 600, None)),
        mute=pump(4, ("power", np.nan, 1000, None)),
    )
    assert [(name, one.status) for name, one in found.items()] == [
        *(("old", "visit"), ("new", "visit"), ("mute", "watch"), ("mended", "watch")),
        *(("begun", "watch"), ("sound", "healthy")),
    ]
    assert "no reading of power since 2026-02-11 16:00" in found["mute"].why
    assert found["old"].standing.size == pytest.approx(3, rel=0.15)


def test_since_is_when_that_diagnosis_was_first_made(model, tmp_path):
    log = pump(4, ("flow", 4, 300, 700), ("casing", 3, 700, None))
    first = model.diagnose(log).filter(pl.col("faults").str.contains("casing"))["time"][0]
    standing = ranked(model, tmp_path, a=log)["a"].standing
    assert (standing.diagnosis, standing.since) == ("casing", str(first))
    assert first >= START + timedelta(hours=700)


@pytest.mark.parametrize(
    ("own", "sisters", "is_shared"),
    [
        (3, [(3, 600), (3, 600), (0, 600)], True),
        (3, [(3, 600), (0, 600), (0, 600)], False),
        (3, [(-3, 600)] * 3, False),
        (9, [(3, 600)] * 3, False),
    ],
)
def test_a_change_that_most_sisters_show_is_shared(model, tmp_path, own, sisters, is_shared):
    logs = {f"s{n}": pump(5 + n, ("casing", *offset, None)) for n, offset in enumerate(sisters)}
    found = ranked(model, tmp_path, own=pump(4, ("casing", own, 600, None)), **logs)["own"]
    assert (found.standing.shared, found.status) == (is_shared, "watch" if is_shared else "visit")


@pytest.mark.parametrize(("start", "is_shared"), [(600, True), (0, False)])
def test_a_sister_counts_under_its_threshold_if_it_changed_then(model, tmp_path, start, is_shared):
    """The sisters' model is far less touchy, as one from a noisier history is."""
    noisy = dated(healthy_run(3000, 1), datetime(2025, 1, 1))
    steps = np.repeat(np.random.default_rng(0).normal(0, 1.5, 60), 50)
    (models := tmp_path / "models").mkdir()
    model.save(models / "own.fw")
    fw.Diagnoser().fit(changed(noisy, "casing", 0, None, lambda v: v + steps)).save(models / "a.fw")
    shutil.copy(models / "a.fw", models / "b.fw")
    logs = {name: pump(4, ("casing", 1.5, start, None)) for name in "ab"}
    logs["own"] = pump(4, ("casing", 1.5, 600, None))
    cases = fw.diagnose_fleet(models, logs, tmp_path / "out").cases.filter(fault="casing")
    assert cases.select("asset", "shared").rows() == [("own", is_shared)]


def test_an_own_fault_leads_a_shared_one(model, tmp_path):
    logs = {name: pump(4 + n, ("casing", 3, 600, None)) for n, name in enumerate("abc")}
    logs["c"] = changed(logs["c"], "flow", 1100, None, lambda values: values + 4)
    summary = fw.diagnose_fleet(model, logs, tmp_path)
    assert summary.table().select("asset", "status", "diagnosis").row(0) == ("c", "visit", "flow")
    assert summary.cases["shared"].to_list() == [False, True, True, True]


def test_one_table_holds_all_cases_and_unchanged_assets_are_reused(farm, model, inline):
    words = ["diagnose", "models", "logs", "-o", "out", "--cases", "out/cases.csv"]
    assert main(words) == 0
    written = Path("out/cases.csv").read_bytes()
    assert main(words) == 0
    assert (len(inline), Path("out/cases.csv").read_bytes()) == (3, written)
    cases = fw.diagnose_fleet("models", "logs", "out").cases
    assert cases["asset"].to_list() == ["007", "=b"]
    assert cases.drop("asset", "shared")[:1].equals(model.examine(farm["007"]).cases.drop("asset"))
    assert b",'=b," in written
    released = (Path(__file__).parents[1] / "diagnoser/format1/results/summary.csv").read_text()
    assert Path("out/summary.csv").read_text().startswith(released.splitlines()[0])


def test_assets_with_and_without_dates_share_a_table(model, tmp_path):
    log = pump(2, ("casing", 3, 600, None))
    zoned = log.with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    summary = fw.diagnose_fleet(model, {"a": log, "b": log.drop("time"), "c": zoned}, tmp_path)
    assert sorted(summary.cases["asset"]) == ["a", "b", "c"]


def judged(**verdicts):
    main(["diagnose", "models", "logs", "-o", "out", "--cases", "cases.csv"])
    cases = pl.read_csv("cases.csv", infer_schema=False)
    cases = cases.with_columns(verdict=pl.col("fault").replace_strict(verdicts, default=None))
    cases.write_csv("cases.csv")
    return cases


def test_verdicts_reach_their_own_assets_and_no_input_changes(farm, contents, capsys):
    judged(casing="normal")
    Path("logs/c.parquet").unlink()
    before = contents(Path("models")), Path("cases.csv").read_bytes()
    assert main(["update", "models", "logs", "--cases", "cases.csv", "-o", "new"]) == 0
    out, err = capsys.readouterr()
    assert "casing, called normal" in out
    assert "Not updated, so copied: c.fw" in err
    assert (contents(Path("models")), Path("cases.csv").read_bytes()) == before
    later = pump(9, ("casing", 3, 0, None))
    for name, is_named in (("007", False), ("%3Db", True), ("c", True)):
        named = share(fw.load(f"new/{name}.fw").diagnose(later)["diagnosis"], "casing")
        assert named > 0.9 if is_named else named < 0.05


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("diagnose models logs -o out --cases cases.csv", "1 verdict would be lost"),
        ("diagnose models logs -o out --cases logs/c.parquet", "would be lost"),
        ("diagnose models logs -o out --cases out/summary.csv", "also a result"),
        ("diagnose models logs -o out --cases cases.pdf", "end its name in .csv"),
        ("update models logs -o models", "also an input"),
        ("update models logs -o new.fw", "name a folder"),
        ("update models logs -o new --cases stray.csv", "there is no log of 'z'"),
        ("fit logs -o new --like models", "takes one model"),
        ("fit logs -o models --like models/c.fw", "also an input"),
        ("backtest models logs/c.parquet --failures cases.csv", "needs a folder of assets"),
        ("backtest models logs --failures cases.csv -o logs/c.parquet", "also an input"),
    ],
)
def test_a_slip_is_refused_before_any_work(farm, inline, capsys, words, message):
    judged(casing="normal").with_columns(asset=pl.lit("z")).write_csv("stray.csv")
    inline.clear()
    assert main(words.split()) == 1
    assert message in capsys.readouterr().err
    assert not inline


def test_a_verdict_on_an_unknown_case_fails_its_asset(farm):
    cases = pl.DataFrame({"case": ["gone"], "asset": ["c"], "verdict": ["normal"]})
    [failed] = fw.update_fleet("models", {"c": "logs/c.parquet"}, "new", cases=cases).failed
    assert "no such case" in failed.why


def test_new_assets_start_from_their_sisters(farm):
    Path("short").mkdir()
    pump(6, ("casing", 3, 0, None))[:200].write_csv("short/d.csv")
    assert main(["fit", "short", "-o", "new", "--like", "models/c.fw"]) == 0
    model = fw.load("new/d.fw")
    assert "of its sisters" in repr(model)
    assert share(model.diagnose(pump(7, ("casing", 3, 0, None)))["diagnosis"], "normal") > 0.9


def test_a_fleets_backtest_is_that_of_its_assets(farm, model, capsys):
    Path("logs/book.csv").write_text(
        "asset,time,component\n007,2026-02-10 00:00,casing\nc,2026-02-10 00:00,casing\n"
    )
    Path("logs/broken.csv").write_text("")
    result = fw.backtest("models", "logs", "logs/book.csv")
    alone = fw.backtest(model, "logs/007.parquet", "logs/book.csv")
    assert result.failures.filter(asset="007").drop("chance").equals(alone.failures.drop("chance"))
    assert (result.warned, result.needless["asset"].to_list()) == (1, ["=b"])
    assert result.asset_years == pytest.approx(3 * ROWS / 24 / 365.25)
    assert result.notes[-1].startswith("Left out, broken")
    halves = {"007": [farm["007"][800:], farm["007"][:800]]}
    assert (
        fw.backtest(model, halves, "logs/book.csv")
        .failures["warning"]
        .equals(alone.failures["warning"])
    )
    assert main(["backtest", "models", "logs", "--failures", "logs/book.csv"]) == 0
    assert "Warned of 1 of 2 failures" in capsys.readouterr().out
