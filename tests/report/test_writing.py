"""What goes into the page, checked without a browser."""

import os
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from statistics import fmean, median, multimode

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from benchmarks.report import plant
from faultwise.cli import main
from faultwise.diagnoser import examine_network
from faultwise.filtering import diagnose_log
from faultwise.report import fleet, write_member_report
from faultwise.report.axis import Places
from faultwise.report.cases import episode_card, find_episodes, percents
from faultwise.report.models import view_model
from faultwise.report.series import comparison_of, even_edges, thin


def test_episodes_equal_those_of_a_plain_loop(scripted):
    random = np.random.default_rng(0)
    found = scripted([plant(200, 2), plant(200, 3)], [])
    names = random.choice(["normal", "a", "b"], 100, p=[0.2, 0.6, 0.2]).repeat(4)
    modes, chances = random.choice(["x", "y", "z"], 400), random.random(400)
    rows = found.rows.with_columns(diagnosis=names, mode=modes, probability=chances)
    wanted = []
    for (_, name), group in groupby(range(400), lambda row: (row // 200, names[row])):
        if name != "normal":
            own = list(group)
            chance = pytest.approx(median(chances[own]))
            wanted.append((own[0], own[-1] + 1, name, chance, multimode(modes[own])[0]))
    assert [episode[1:6] for episode in replace(found, rows=rows).episodes] == wanted


def test_the_pages_episodes_are_those_that_the_cases_count(model):
    found = model.examine(plant(20_000, 3, faults=150))
    lanes, episodes = find_episodes(found)
    assert len(found.case_list) > 5
    for number, case in enumerate(found.case_list):
        own = episodes.filter(case=number)
        rows = np.concatenate([np.arange(*span) for span in own.select("start", "stop").rows()])
        assert (len(own), rows.tolist()) == (case.episodes, case.rows.tolist())
    named = {
        (lanes[lane].fault, row)
        for lane, start, stop in episodes.select("lane", "start", "stop").rows()
        for row in range(start, stop)
    }
    alarms = np.flatnonzero(~found.rows["diagnosis"].is_in(["normal", "not assessed"])).tolist()
    assert named == {(fault, row) for row in alarms for fault in found.faults_on(row)}


def test_an_episodes_figures_can_all_be_true(scripted):
    random = np.random.default_rng(0)
    chances = random.choice([0.25, 0.255, 0.745, 0.75, 0.9], 3000)
    rivals = pl.Series([f"normal ({1 - chance + 1e-9:.2f})" for chance in chances])
    spans = [(start, start + random.integers(1, 9)) for start in range(0, 3000, 10)]
    found = scripted(plant(3000, 2), spans, probability=pl.Series(chances), alternatives=rivals)
    lanes, episodes = find_episodes(found)
    assert episodes["probability"].equals(found.episode_table["probability"])
    for chance, *rows in episodes.select("probability", "median_row", "reason_row").rows():
        percent = int(percents(np.array(chance)))
        [(name, rival)] = episode_card(found, lanes[0], percent, *rows).alternatives
        assert name == "normal"
        assert percent + rival <= 100


def test_percents_are_those_that_the_terminal_prints():
    chances = np.random.default_rng(0).random(5000)
    printed = [int(f"{round(chance, 3):.2f}".replace(".", "")) for chance in chances.tolist()]
    assert percents(chances).tolist() == printed


def test_thinning_equals_a_plain_loop_and_keeps_a_spike(scripted):
    log = plant(9000, 2)
    readings = log["s3"].to_numpy().copy()
    readings[4321], readings[5000:5100] = 99, np.nan
    found = scripted(log.with_columns(s3=readings), [])
    is_assessed = np.random.default_rng(0).random(9000) < np.repeat([0.5, 0, 1], 3000)
    own, edges = comparison_of(found, "s3", is_assessed), even_edges(0, 9000, 700)
    series = thin(own, Places(found), edges)
    unit, wanted = 10.0**series.exponent, []
    for start, stop in pairwise(edges):
        rows = [row for row in range(start, stop) if np.isfinite(readings[row])]
        compared = [row for row in rows if is_assessed[row] and np.isfinite(own.expected[row])]
        differences = [readings[row] - own.expected[row] for row in compared]
        wanted.append(
            (
                fmean(readings[compared or rows] if rows else [np.nan]),
                fmean(differences or [np.nan]),
            )
        )
    lines = unit * np.column_stack([series.measured, series.difference])
    np.testing.assert_allclose(lines, wanted, atol=unit)
    assert unit * np.nanmax(series.measured + series.above) == pytest.approx(99, abs=unit)


def test_a_large_fleets_sisters_are_means_of_its_outlines(scripted, tmp_path, monkeypatch):
    monkeypatch.setattr(fleet, "_IN_FLEET", 2 * 3 * 32)
    logs = [plant(320, 2), plant(320, 3)]
    for number, log in enumerate(logs):
        write_member_report(scripted(log, []), tmp_path / f"{number}.html", "a", "summary.html")
    outlines = [fleet.read_outline(tmp_path / f"{number}.html") for number in range(2)]
    together = fleet.side_by_side(outlines, ["s7", "no signal"])
    first, *others = together["signals"]
    assert (first.name, len(others), together["omitted"]) == ("s7", 2, 7)
    means = pl.concat(logs)["s7"].to_numpy().reshape(-1, 10).mean(axis=1)
    np.testing.assert_allclose(first.measured * 10.0**first.exponent, means, atol=0.002)


def test_runs_that_overlap_in_time_lie_end_to_end(scripted):
    log = plant(200, 2)
    in_turn = Places(scripted([log[:100], log[150:]], []))
    assert [run.shift for run in in_turn.axis.runs] == [0, 0]
    assert in_turn.gap_spans(9).length.tolist() == [50 * 60]
    together = Places(scripted([log[:100], log[20:100]], []))
    assert np.diff(together.starts).tolist() == [60] * 179
    assert not len(together.gaps)


def test_faults_with_one_signature_are_named_as_a_pair():
    log = plant(2400, 1).select("s0", "s1", "s3")
    stage = pl.int_range(2400) // 150 % 4
    log = log.with_columns(
        pl.col("s3") + 3 * (stage % 2),
        fault=stage.replace_strict({1: "wear", 3: "rust"}, default="normal"),
    )
    view = view_model(fw.Diagnoser().fit(log, label="fault").examine(log))
    assert "The same signature: rust and wear" in view.limits
    assert [own.lookalikes for own in view.signatures[:2]] == [["wear"], ["rust"]]


def test_the_page_is_the_same_whatever_examine_was_asked_for(model, tmp_path):
    log = plant(1000, 2, faults=5)
    fw.write_report(model.examine(log), tmp_path / "a.html")
    fw.write_report(model.examine(log, probabilities=True, expected=True), tmp_path / "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


@pytest.mark.parametrize("rows", [1, 2, 50])
def test_tiny_logs_with_gaps_and_absent_columns_get_a_page(scripted, tmp_path, rows):
    log = plant(rows, 2).drop("s3")
    log = log.with_columns(pl.when(pl.int_range(rows) != 1).then("time"))
    fw.write_report(scripted(log, [(0, rows)]), tmp_path / "page.html")
    assert "Absent, taken as missing: s3" in (tmp_path / "page.html").read_text("utf-8")


def test_a_network_can_examine_a_pipe(pump):
    reading, writing = os.pipe()
    os.write(writing, Path(pump[1]).read_bytes())
    os.close(writing)
    found = examine_network(fw.read_network(pump[0]), f"/dev/fd/{reading}")
    os.close(reading)
    assert [episode[1:4] for episode in found.episodes] == [(30, 50, "pump")]


def test_examining_a_network_gives_its_table(pump):
    network = fw.read_network(pump[0])
    found = examine_network(network, pump[1], probabilities=True)
    assert found.table().drop("size").equals(diagnose_log(network, pump[1], probabilities=True))


def test_a_network_says_what_the_log_cannot_show(pump):
    network = fw.read_network(pump[0])
    with pytest.raises(fw.FaultwiseError, match="'pressure', which the log lacks"):
        examine_network(network, pl.read_csv(pump[1]).drop("pressure"))
    Path(pump[0]).write_text(Path(pump[0]).read_text().replace('column = "pressure"', ""))
    with pytest.warns(UserWarning, match="no column feeds 'meter2'"):
        found = examine_network(fw.read_network(pump[0]), pl.read_csv(pump[1]).drop("pressure"))
    assert view_model(found).limits[0] == "No reading in this log depends on meter2.health"


def test_a_report_never_replaces_a_log_or_the_table(pump, tmp_path, capsys):
    before, page = Path(pump[1]).read_bytes(), str(tmp_path / "page.html")
    for output, report, remedy in (
        (str(tmp_path / "out.csv"), pump[1], "also an input"),
        (str(tmp_path / "out.csv"), str(tmp_path / "other.csv"), "end its name in .html"),
        (page, page, "also the output"),
    ):
        assert main(["diagnose", *pump, "-o", output, "--report", report]) != 0
        assert remedy in capsys.readouterr().err
    assert Path(pump[1]).read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 2


def test_a_table_is_refused_with_the_remedy(model, tmp_path):
    with pytest.raises(fw.FaultwiseError, match="`examine` or `evaluate`"):
        fw.write_report(model.diagnose(plant(9, 2)), tmp_path / "page.html")


def test_the_demo_says_where_its_report_is(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    page = tmp_path / "two-tank-report.html"
    assert page.resolve().as_uri() in capsys.readouterr().out
    assert "pump_worn" in page.read_text("utf-8")
