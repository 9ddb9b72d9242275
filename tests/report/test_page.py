"""The pages as their reader meets them, opened as files in Chromium and in Firefox."""

import csv
import re
import shutil
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from benchmarks.report import plant
from faultwise.cli import main
from faultwise.diagnoser.cases.table import case_line
from faultwise.diagnoser.cases.verdicts import read_verdicts
from faultwise.logs import write_table
from faultwise.report import asset
from faultwise.report import page as writer

MARKUP = '</script><a href="//x"><img src=x onerror=alert(1)>{{7*7}}%{x}&amp;$a$'
FORMULA = '=1+1, "é"'


def rows_of(page, part):
    """The text of each cell, with plain spaces."""
    script = "rows => rows.map((row) => [...row.cells].map((cell) => cell.innerText))"
    rows = page.eval_on_selector_all(f"{part} tbody tr", script)
    return [[" ".join(cell.split()) for cell in row] for row in rows]


def text_of(page, part):
    return " ".join(page.inner_text(part).split())


def boxes_of(page, parts):
    return page.eval_on_selector_all(
        parts, "all => all.map((one) => one.getBoundingClientRect().toJSON())"
    )


def stretches_of(page, path):
    """The points of each piece of a path, as shares of its plot's width and height from the top."""
    steps, width = page.eval_on_selector(
        path, "path => [path.getAttribute('d'), path.ownerSVGElement.viewBox.baseVal.width]"
    )
    pieces = (re.findall(r"(-?[\d.]+),(-?[\d.]+)", piece) for piece in steps.split("M")[1:])
    return [np.array(piece, float) / (width, 100) for piece in pieces]


def values_of(page, plot, heights):
    """What a reader takes from the plot's own labels."""
    script = "all => all.map((one) => [parseFloat(one.style.top) / 100, one.textContent])"
    (top, first), *_, (other, last) = page.eval_on_selector_all(f"{plot} .value", script)
    first, last = (
        float(text.replace(",", "").replace("\N{MINUS SIGN}", "-")) for text in (first, last)
    )
    return first + (heights - top) * (last - first) / (other - top)


def type_into(page, box, text):
    page.locator(box).select_text()
    page.keyboard.press("Backspace")
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def set_period(page, start, end):
    for box, text in (("#from", start), ("#to", end)):
        type_into(page, box, text)


def click_middle(page, part):
    page.eval_on_selector(part, "one => one.scrollIntoView({block: 'center'})")
    [box] = boxes_of(page, part)
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def saved(page, downloads):
    """Firefox does not tell its driver of a download, so look for the file."""
    before = set(downloads.iterdir())
    page.click("#save")
    for _ in range(400):
        fresh = [path for path in set(downloads.iterdir()) - before if path.suffix in ("", ".csv")]
        if fresh and fresh[0].stat().st_size:
            return shutil.copy(fresh[0], downloads.parent / "saved.csv")
        page.wait_for_timeout(50)
    raise AssertionError("nothing was saved")


def test_cases_come_first_and_sort_and_show_their_trend_and_limit(opened, drifting):
    page, row = opened(drifting), drifting.cases.row(0, named=True)
    days, size, trend = re.search(r"for (\S+) d .* by (\S+) °C, (\S+) a", case_line(row)).groups()
    first, second = rows_of(page, "#case-list")
    assert first[2:6] == [
        f"{days} days {row['episodes']} episode{'s' * (row['episodes'] > 1)}",
        f"2025-01-07 23:59 since {row['first']:%Y-%m-%d}",
        f"{size} °C",
        f"{trend} °C a day",
    ]
    assert first[6].startswith(f"{row['limit_at']:%Y-%m-%d}")
    assert f"Total time {days} days" in text_of(page, "#case")
    upper, lower = ".main .plot:nth-child(2)", ".main .plot:nth-child(4)"
    [limit] = stretches_of(page, f"{upper} .limit.line")
    assert values_of(page, upper, limit[:, 1]) == pytest.approx(9, abs=0.02)
    [ahead], [room] = (stretches_of(page, f"{lower} .line.{kind}") for kind in ("ahead", "limit"))
    assert ahead[-1, 1] == pytest.approx(room[0, 1], abs=0.002)
    assert values_of(page, lower, ahead[0, 1]) == pytest.approx(6 * 0.72, abs=0.1)
    page.click("#case-list th:has-text('Total time') button")
    page.click("#case-list th:has-text('Total time') button")
    assert rows_of(page, "#case-list") == [second, first]
    page.click("#case-list a:text('s6')")
    assert page.evaluate("document.activeElement.id") == "case"
    assert re.search(r"s6 (1\.[89]\d?|2) below expected", text_of(page, "#case .main"))
    page.keyboard.press("Escape")
    assert page.is_hidden("#case")
    assert page.evaluate("document.activeElement.textContent") == "s6"


def test_verdicts_last_and_are_saved_as_the_table_that_update_reads(opened, downloads, tmp_path):
    def named(log):
        return log.select("time", "s0", "s1", "s2", pl.col("s3").alias(FORMULA), "s4", "s5")

    row, model = pl.int_range(1500), fw.Diagnoser().fit(named(plant(1000, 1)))
    log = plant(1500, 2).with_columns(
        pl.col("s3") + 2 * (row > 900), pl.col("s5") + 2 * row.is_between(200, 400)
    )
    found = model.examine(named(log))
    assert found.cases["fault"].to_list() == [FORMULA, "s5"]
    page = opened(found)
    page.fill("#case-list tr:nth-child(1) input", "Harmless")
    page.fill("#case-list tr:nth-child(2) input", f" {FORMULA} ")
    page.reload()
    page.wait_for_selector("body[data-ready]")
    path = saved(page, downloads)
    assert page.inner_text("#verdict-count") == "2 verdicts saved in report-cases.csv"
    verdicts = [(own.case, own.verdict) for own in read_verdicts(path)]
    assert verdicts == list(zip(found.cases["case"], ["harmless", FORMULA], strict=True))
    write_table(
        found.cases.with_columns(verdict=pl.Series(["Harmless", FORMULA])), tmp_path / "own.csv"
    )
    cells, wanted = (
        list(csv.reader(file.read_text("utf-8-sig").splitlines()))
        for file in (path, tmp_path / "own.csv")
    )
    assert cells == wanted
    assert FORMULA in model.update(named(log), cases=path).fitted.labels
    assert not any(cell.startswith("=") for line in cells for cell in line)


def test_a_gap_breaks_lines_and_bars_and_counts_for_nothing(opened, scripted):
    log = plant(9000, 2).with_columns(pl.col("s3") - 2)
    page = opened(scripted(pl.concat([log[:1200], log[5520:]]), [(1000, 1400), (2000, 2600)]))
    assert [row[2] for row in rows_of(page, "#episode-list")] == ["10 hours", "6.67 hours"]
    assert rows_of(page, "#case-list")[0][2] == "16.7 hours 2 episodes"
    assert len(stretches_of(page, "#timeline .bar")) == 3
    assert "No rows in the log" in text_of(page, "#timeline")
    page.click("#episode-list tr:nth-child(2) a")
    assert "6.67 hours without 3 days that the log lacks" in text_of(page, "dialog")
    before, after = stretches_of(page, "dialog path.measured")
    assert after[0, 0] - before[-1, 0] == pytest.approx(4320 / 5120, abs=0.01)
    # The diagnosis says "high", but the caption says what the chart shows.
    assert re.match(r"s3 (1\.9\d|2|2\.0\d) °C below expected", text_of(page, "dialog figcaption"))


def test_a_chart_holds_the_logs_own_values_and_says_why_a_line_is_missing(opened, scripted):
    log = plant(300, 2).with_columns(pl.col("s5") + 1e7)
    is_idle = pl.int_range(300) >= 150
    found = scripted(log, [(100, 140)], beside=["s5"])
    rows = found.rows.with_columns(
        diagnosis=pl.when(is_idle).then(pl.lit("not assessed")).otherwise("diagnosis"),
        because=pl.when(is_idle).then(pl.lit("a stop")).otherwise("because"),
    )
    page = opened(replace(found, rows=rows))
    assert text_of(page, "#unassessed-reasons") == "2.5 hours, for a stop"
    [idle] = stretches_of(page, "#timeline .absent")
    assert (idle[:, 0].min(), idle[:, 0].max()) == pytest.approx((0.5, 1), abs=0.01)
    click_middle(page, "#timeline .second")
    assert text_of(page, "dialog h3") == "s5"
    assert "Present with it s3" in text_of(page, "dialog")
    assert "No expected line where rows were not assessed" in text_of(page, "dialog")
    page.click("text=Open its case")
    set_period(page, "2025-01-01 03:00", "")
    assert page.locator("#case .main path.expected").count() == 0
    [line] = stretches_of(page, "#case .main path.measured")
    readings = values_of(page, "#case .main .plot", line[-120:, 1])
    np.testing.assert_allclose(readings, log["s5"][180:], rtol=0, atol=0.01)


def test_one_period_holds_for_the_whole_page_and_stays_in_view(opened, scripted):
    page = opened(scripted(plant(30_000, 2), [(1000, 9000), (20_000, 20_001), (25_000, 25_003)]))
    set_period(page, "2025-01-14", "2025-01-14")
    words = "2025-01-14 00:00 to 2025-01-14 23:59"
    assert page.inner_text("#episode-count") == f"1 of 3 episodes: {words}"
    assert page.inner_text("#case-count") == f"0 of 1 case: {words}"
    assert rows_of(page, "#episode-list") == [["2025-01-14 21:20", "s3 in no case", "60 s", "90%"]]
    assert all("14 Jan 2025" in text_of(page, f"{part} .times") for part in ("#case", "#timeline"))
    type_into(page, "#to", "2025-02-30")
    assert "Write a date such as" in page.inner_text("#trouble")
    page.click("text=Whole log")
    page.eval_on_selector("#timeline .tall", "lane => lane.scrollIntoView()")
    [bar], [axis] = (boxes_of(page, part) for part in ("#period", "#timeline .times"))
    assert bar["top"] == 0
    assert axis["top"] == pytest.approx(bar["bottom"], abs=1)
    page.eval_on_selector("#timeline .bar", "bar => bar.scrollIntoView({block: 'center'})")
    [plot] = boxes_of(page, "#timeline .plot:has(.bar)")
    page.mouse.move(plot["x"] + 0.6 * plot["width"], plot["y"] + 9)
    page.mouse.down()
    page.mouse.move(plot["x"] + 0.7 * plot["width"], plot["y"] + 9, steps=3)
    page.mouse.up()
    assert re.match(
        "1 of 3 episodes: 2025-01-13 .* to 2025-01-15", page.inner_text("#episode-count")
    )
    click_middle(page, "#timeline .bar")
    assert "When 2025-01-14 21:20 Lasted 60 s How sure 90%" in text_of(page, "dialog")
    assert "s4 (8%)" in text_of(page, "dialog")
    page.evaluate("history.back()")
    page.wait_for_selector("dialog", state="hidden")
    assert page.inner_text("#episode-count").startswith("1 of 3")
    page.press("#episode-list a", "Enter")
    assert page.evaluate("document.activeElement.closest('dialog').open")
    page.keyboard.press("Enter")
    page.wait_for_selector("dialog", state="hidden")
    assert page.evaluate("document.activeElement.textContent") == "2025-01-14 21:20"


def test_runs_lie_end_to_end_and_each_keeps_its_own_rows(opened, scripted):
    log = plant(200, 2).with_columns(pl.when(False).then("time"), run=1 + pl.int_range(200) // 100)
    page = opened(scripted(log, [(110, 140)]))
    assert rows_of(page, "#episode-list")[0][::2] == ["run 2, rows 11 to 40", "30 rows"]
    assert text_of(page, "#timeline .times") == "run 1 run 2"
    page.select_option("#run", label="run 2")
    set_period(page, "21", "60")
    assert page.inner_text("#episode-count") == "1 episode: run 2, rows 21 to 60"


def test_the_model_says_what_explains_each_signal_and_can_be_searched(opened, scripted, model):
    page = opened(scripted(plant(200, 2), []))
    assert page.inner_text("h1") == "No fault found"
    page.fill("#model-search", "S3")
    [own] = [one for one in model.equations if one.signal == "s3"]
    count = sum("s3" in (one.signal, *one.reads) for one in model.equations)
    assert rows_of(page, "#signal-list")[0][:2] == [
        "s3",
        f"Explained by {', '.join(own.reads)} Formula",
    ]
    assert page.inner_text("#signal-count") == f"{count} of 10 signals: matching “S3”"
    page.click("#signal-list summary")
    assert own.formula in text_of(page, "#signal-list")


def test_an_evaluation_leads_with_its_worst_scores_and_fits_a_phone(opened):
    names = [f"{MARKUP} {letter} of the same long name" for letter in "AB"]

    def labelled(seed):
        stage = pl.int_range(1800) // 100 % 6
        return plant(1800, seed).select(
            "time", "s0", "s1", "s4",
            pl.col("s2") + 0.2 * (stage == 5),
            (pl.col("s3") + 5 * (stage == 2)).alias(f"s{MARKUP}"),
            run=pl.format("{} <b>r</b>", pl.int_range(1800) // 600),
            fault=stage.replace_strict({2: names[0], 5: names[1]}, default="normal"),
        )  # fmt: skip

    evaluation = fw.Diagnoser().fit(labelled(1), label="fault").evaluate(labelled(2))
    page = opened(evaluation, title=MARKUP, width=390)
    assert page.inner_text("h1") == f"Macro-F1 {evaluation.macro_f1:.3f}"
    assert page.inner_text("header b") == MARKUP
    worst = [score.label for score in sorted(evaluation.scores, key=lambda score: score.f1)]
    assert [row[0] for row in rows_of(page, "#score-list")] == worst
    page.click("#score-list th:has-text('Label') button")
    assert [row[0] for row in rows_of(page, "#score-list")] == [*names, "normal"]
    assert "On rows not seen" in page.text_content("details:has(summary:has-text('From training'))")
    assert set(names) < set(page.locator("#timeline .name").all_inner_texts())
    page.click("#case-list a")
    page.click("#scores summary")
    assert page.locator("img, a[href^='//']").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for axis in ("#timeline", "#case .main"):
        labels = boxes_of(page, f"{axis} .times span")
        assert len(labels) > 1
        assert all(left["right"] < right["left"] for left, right in pairwise(labels))


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_paper_gets_the_list_that_was_on_screen(opened, drifting):
    page = opened(drifting)
    page.select_option("#fault", label="s6")
    screen = page.inner_text("#episode-count"), rows_of(page, "#episode-list")
    assert re.fullmatch(r"\d+ of \d+ episodes: s6", screen[0])
    page.fill("#case-list input", "harmless")
    page.set_viewport_size({"width": 700, "height": 800})
    page.emulate_media(media="print")
    assert (page.inner_text("#episode-count"), rows_of(page, "#episode-list")) == screen
    assert rows_of(page, "#case-list")[0][-1] == "harmless"
    assert page.evaluate("document.documentElement.scrollWidth") == 700
    sizes = "all => all.filter((one) => one.innerText).map((one) => getComputedStyle(one).fontSize)"
    assert min(float(size[:-2]) for size in page.eval_on_selector_all("main *", sizes)) >= 11


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_a_full_page_says_what_it_left_out(opened, scripted, monkeypatch):
    monkeypatch.setattr(writer, "MOST_BYTES", 0)
    monkeypatch.setattr(asset, "_BUDGETS", [asset.Budget(9000, 9000), asset.Budget(960, 100)])
    page = opened(scripted(plant(3000, 2), [(start, start + 2) for start in range(0, 3000, 6)]))
    assert page.inner_text("#episode-count") == "100 of 500 episodes"
    assert "no room for the shortest 400 episodes" in text_of(page, "#episode-list")
    page.click("#episode-list >> text=Show all")
    page.click("#episode-list tr:last-child a")
    assert "no room for the signals" in text_of(page, "dialog")


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
@pytest.mark.parametrize("command", ["diagnose", "evaluate"])
def test_a_component_file_gets_a_report_too(opened, pump, tmp_path, command):
    own = {"diagnose": ["-o", str(tmp_path / "out.csv")], "evaluate": ["--label", "fault"]}
    assert main([command, *pump, *own[command], "--report", str(tmp_path / "report.html")]) == 0
    page = opened(tmp_path / "report.html")
    page.click("#case-list a")
    assert "pump failed" in text_of(page, "#case")
    assert "time 31 to 50" in text_of(page, "#case")
    assert set(page.locator("figcaption").all_inner_texts()) == {"flow low", "pressure low"}
    assert "The model gives no expected value" in text_of(page, "#case")
    assert "low < 2 ≤ high" in page.inner_text("#model")
    assert page.locator("#scores").count() == (command == "evaluate")


@pytest.fixture(scope="module")
def farm(model, tmp_path_factory):
    """Three assets, of which one has a fault, and a fourth whose log cannot be read."""
    folder = tmp_path_factory.mktemp("farm")
    (folder / "logs").mkdir()
    for seed, name in enumerate(["a", "b #2 é", "c"]):
        offset = 2 * (pl.int_range(3000) > 2000) * (seed == 1)
        plant(3000, seed + 2).with_columns(pl.col("s3") + offset).write_parquet(
            folder / "logs" / f"{name}.parquet"
        )
    (folder / "logs" / "d.csv").write_text("")
    model.save(folder / "model.fw")
    return folder


@pytest.fixture(scope="module")
def summary(farm):
    return fw.diagnose_fleet(
        farm / "model.fw", farm / "logs", farm / "out", reports=True, workers=1
    )


def test_a_fleets_page_ranks_cases_compares_sisters_and_links_to_assets(
    opened, farm, summary, downloads
):
    page = opened(farm / "out" / "summary.html")
    assert page.inner_text("h1") == "1 open case, on 1 of 4 assets"
    assert [row[:2] for row in rows_of(page, "#asset-list")] == [
        [one.asset, one.status] for one in summary.outcomes
    ]
    page.click("#case-list >> text=sisters")
    assert page.locator("#sister-lanes .name").all_inner_texts()[0] == "b #2 é"
    for lane, size in ((2, 2), (3, 0), (4, 0)):
        plot = f"#sister-lanes .lane:nth-child({lane})"
        heights = stretches_of(page, f"{plot} path.difference")[-1][-20:, 1]
        assert values_of(page, plot, heights).mean() == pytest.approx(size, abs=0.15)
    page.fill("#case-list input", "normal")
    path = saved(page, downloads)
    assert read_verdicts(path) == [(summary.cases["case"][0], "normal", "b #2 é")]
    page.click("#case-list a:text('s3')")
    page.wait_for_selector("body[data-ready]:has(#case)")
    assert page.evaluate("document.activeElement.id") == "case"
    assert (page.inner_text("header b"), text_of(page, "#case h3")[:2]) == ("b #2 é", "s3")
    page.click("text=The fleet")
    page.wait_for_selector("#sisters")


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_a_fleet_whose_assets_keep_time_differently_gives_each_its_own(opened, model, tmp_path):
    log = plant(900, 2).with_columns(pl.col("s3") + 2 * (pl.int_range(900) >= 600))
    logs = {
        "plain": log,
        "zoned": log.with_columns(pl.col("time").dt.replace_time_zone("UTC")),
        "counted": log.drop("time"),
    }
    fw.diagnose_fleet(model, logs, tmp_path / "out", reports=True, workers=1)
    page = opened(tmp_path / "out" / "summary.html")
    rows = {row[1].split()[0]: row[3:5] for row in rows_of(page, "#case-list")}
    assert rows["plain"] == rows["zoned"]
    assert re.match(r"4\.9\d? hours .*2025-01-01 14:59", " ".join(rows["plain"]))
    assert re.match(r"29\d rows .* 900", " ".join(rows["counted"]))
    assert "do not fit this axis: 1 asset" in text_of(page, "#sisters")


def test_a_fleet_that_fails_whole_says_so(farm, tmp_path):
    shutil.copytree(farm / "logs", tmp_path / "logs", ignore=shutil.ignore_patterns("*.parquet"))
    fw.diagnose_fleet(
        farm / "model.fw", tmp_path / "logs", tmp_path / "out", reports=True, workers=1
    )
    assert "No asset could be diagnosed" in (tmp_path / "out" / "summary.html").read_text("utf-8")


def test_a_fleets_page_never_outlives_its_run(farm, tmp_path):
    shutil.copytree(farm / "logs", tmp_path / "logs", ignore=shutil.ignore_patterns("[bcd]*"))
    for reports in (True, True, False):
        fw.diagnose_fleet(
            farm / "model.fw", tmp_path / "logs", tmp_path / "out", reports=reports, workers=1
        )
        assert (tmp_path / "out" / "summary.html").exists() == reports


@pytest.fixture(scope="module")
def backtest_page(farm):
    book, path = farm / "failures.csv", farm / "backtest.html"
    book.write_text(
        "asset,time,component\nb #2 é,2025-01-03 01:00,s3\nc,2025-01-02 12:00,s5\n", "utf-8"
    )
    given = [farm / "model.fw", farm / "logs", "--failures", book, "--report", path, "--workers", 1]
    assert main(["backtest", *map(str, given)]) == 0
    return path


def test_a_backtests_page_sets_warnings_against_failures(opened, backtest_page):
    page = opened(backtest_page)
    assert page.inner_text("h1") == "Warned of 1 of 2 failures"
    warned, missed = rows_of(page, "#failure-list")
    assert re.fullmatch(r"15\.\d hours", warned[3])
    assert missed[:4] == ["c", "2025-01-02 12:00", "s5", "none"]
    [bar], [mark] = (
        stretches_of(page, f"#timeline path.{kind}") for kind in ("warning", "failure")
    )
    assert bar[:, 0].max() == pytest.approx(mark[0, 0], abs=0.002)
    assert page.locator("#timeline path.missed").count() == 1
    set_period(page, "2025-01-02 13:00", "")
    assert rows_of(page, "#failure-list") == [warned]
