"""What goes into the page, checked without a browser."""

import os
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median, multimode

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from benchmarks.report import plant
from faultwise.cli import main
from faultwise.diagnoser import examine_network
from faultwise.filtering import diagnose_log
from faultwise.report.findings import find_findings
from faultwise.report.models import view_model
from faultwise.report.series import details, overview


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


def test_thinning_equals_a_plain_loop_and_keeps_a_spike(scripted):
    log = plant(9000, 2)
    readings = log["s3"].to_numpy().copy()
    readings[4321], readings[5000:5100] = 99, np.nan
    found = scripted(log.with_columns(s3=readings), [(3000, 7000)])
    lines = details(found, [0], 10_000).arrays
    edges = [*np.searchsorted(found.clock, lines["at"]), 9000]
    assert {3000, 7000} < set(edges)
    stretches = [pl.Series(readings[a:b], nan_to_null=True) for a, b in pairwise(edges)]
    means = np.array([stretch.mean() for stretch in stretches], float)
    np.testing.assert_allclose(lines["measured"], means, atol=1e-5)
    assert np.nanmax(lines["high"]) == 99


def test_the_health_line_keeps_one_row_and_breaks_at_a_long_silence(scripted):
    log = plant(40_000, 2)
    lines = overview(
        scripted(pl.concat([log[:9000], log[12_000:]]), [(777, 778)]), [], False
    ).arrays
    [peak] = np.flatnonzero(lines["health"] == 90)
    assert np.diff(lines["healthAt"])[peak] == 60
    minutes = (lines["healthAt"] - lines["healthAt"][0]) / 60
    assert minutes[np.isnan(lines["health"])].tolist() == [9000, 40_000]


def test_a_fault_at_the_end_of_an_earlier_run_of_one_clock_is_not_present(scripted):
    log = plant(200, 2)
    in_turn, side_by_side = [log[:100], log[100:]], [log[:100], log[:100]]
    assert not find_findings(scripted(in_turn, [(90, 100)]), 9)[0].is_present
    assert find_findings(scripted(side_by_side, [(90, 100)]), 9)[0].is_present


def test_a_second_fault_at_the_same_time_has_its_own_span(scripted):
    found = scripted(plant(100, 2).drop("time"), [(10, 20)])
    rows = found.rows.with_columns(pl.col("faults").replace("s3", "s3+s5"))
    values, lines = overview(replace(found, rows=rows), [], False)
    assert [values["names"][fault] for fault in lines["alsoFault"]] == ["s5"]
    assert (*lines["alsoFrom"], *lines["alsoTo"]) == (11, 21)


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


def test_a_blank_time_column_leaves_row_numbers(scripted, tmp_path):
    found = scripted(plant(50, 2).with_columns(pl.when(False).then("time")), [(10, 20)])
    fw.write_report(found, tmp_path / "page.html")
    assert "rows 11 to 20" in (tmp_path / "page.html").read_text("utf-8")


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
    assert found.table().equals(diagnose_log(network, pump[1], probabilities=True))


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
