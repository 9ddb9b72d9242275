from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.cli import main
from faultwise.diagnoser.cases.backtest import Alarms, Criteria, Timeline, score
from faultwise.diagnoser.cases.logbook import asset_column, concerned
from faultwise.logs import LogOptions
from tests.diagnoser.pump import changed, healthy_run

START = datetime(2026, 1, 1)
NAMES = ["Gen_Bear_Temp", "Gen_Phase1_Temp", "Gear_Bear_Temp", "bearing1_std", "bearing3_std"]


def timeline(*alarms, stretches=((0, 1000),)):
    cases = [
        Alarms(f"case {n}", fault, "", False, bursts) for n, (fault, *bursts) in enumerate(alarms)
    ]
    return Timeline("a", ["a"], stretches, 1000, 1, None, ["pump", "valve"], {}, cases)


def scored(own, *failures, horizon=100, notice=0, costs=(None, None, None)):
    book = pl.DataFrame(failures, ["time", "component"], orient="row")
    return score([own], book, Criteria.of(horizon, notice, *costs), LogOptions())


@pytest.mark.parametrize(
    ("bursts", "warning"),
    [
        ([(470, 490)], 30),
        ([(100, 110), (480, 600)], 20),
        ([(100, 110), (505, 600)], None),
        ([(100, 450)], 100),
    ],
)
def test_only_a_burst_within_the_horizon_warns(bursts, warning):
    result = scored(timeline(("pump", *bursts)), (500, "pump"))
    assert result.failures["warning"].to_list() == [warning]
    assert len(result.needless) == (warning is None)


def test_a_warning_needs_its_notice_and_does_not_reach_past_a_repair():
    own = timeline(("pump", (470, 490)))
    assert scored(own, (500, "pump"), notice=40).warned == 0
    result = scored(own, (520, "pump"), (500, "pump"), (500, "pump"))
    assert result.failures["warning"].to_list() == [30, None]


def test_a_warning_concerns_the_component_or_is_said_not_to():
    result = scored(timeline(("valve", (470, 490))), (500, "Pump seal"), (510, "hpc"))
    assert result.failures.select("case", "any_case").rows() == [(None, False), ("case 0", True)]
    assert "Any case was counted for hpc" in repr(result)


@pytest.mark.parametrize(
    ("component", "parts", "names"),
    [
        ("GENERATOR", {}, NAMES[:2]),
        ("GENERATOR_BEARING", {}, NAMES[:1]),
        ("bearing3_inner_race", {}, NAMES[4:]),
        ("transformer", {}, []),
        ("Gearbox", {"nacelle/gearbox": ["TT4"], "x": NAMES[2:3]}, ["TT4", "nacelle/gearbox"]),
    ],
)
def test_a_component_is_found_by_its_words_or_by_the_sheet(component, parts, names):
    assert concerned(component, NAMES, parts) == set(names)


@pytest.mark.parametrize(("heading", "found"), [("trial", None), ("run", None), ("unit", "unit")])
def test_numbered_runs_are_not_taken_for_numbered_assets(heading, found):
    assert asset_column(pl.DataFrame({heading: [1, 2]}), {"1", "2"}) == found


def test_chance_is_the_share_of_the_logged_time_in_which_a_failure_would_be_warned_of():
    bursts = [(50, 60), (2300, 2480)]
    own = timeline(("pump", *bursts), stretches=((0, 500), (2000, 2500)))
    result = scored(own, (2400, "pump"), costs=(100, 20, 5))
    is_alarm = np.zeros(1000, bool)
    is_alarm[50:60] = is_alarm[800:980] = True
    share = np.mean([np.roll(is_alarm, shift)[:100].any() for shift in range(1000)])
    assert result.chance.warned == result.chance.as_good == pytest.approx(share, abs=0.04)
    assert result.saving == 80
    assert result.chance.saving == pytest.approx(80 * share - 5 * (1 - share), abs=4)


def test_an_alarm_that_never_ends_scores_no_better_than_chance():
    result = scored(timeline(("pump", (0, 999))), (300, "pump"), (800, "pump"))
    assert (result.warned, result.chance.warned, result.chance.as_good) == (2, 2, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def dated(table):
        times = [START + timedelta(hours=n) for n in range(len(table))]
        return table.drop("fault").with_columns(
            time=pl.Series(times).dt.replace_time_zone("Etc/GMT-2")
        )

    folder = tmp_path_factory.mktemp("backtest")
    fw.Diagnoser().fit(dated(healthy_run(3000, 1))).save(folder / "pump.fw")
    log = changed(dated(healthy_run(1500, 2)), "casing", 720, 960, lambda values: values + 3)
    changed(log, "flow", 100, 200, lambda values: values + 4).write_parquet(folder / "P7.parquet")
    (folder / "book.csv").write_text(
        "Pump_ID;Component;Timestamp;Remarks\np7;CASING;10.02.2026 00:00;hot\n"
        "P7;=motor;25.02.2026 08:00;\nP9;CASING;25.02.2026 08:00;\nP7;CASING;25.02.2020 08:00;\n"
    )
    return folder


def test_the_command_reads_a_logbook_as_people_keep_it(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    words = "backtest pump.fw P7.parquet --failures book.csv --horizon 20d -o out.csv"
    assert main([*words.split(), "--failure-cost", "1000", "--visit-cost", "50"]) == 0
    out = capsys.readouterr().out
    for told in ("1 of 2 failures", "1 needless", "Saving: 950", "No log of: P9", ": 1 failure"):
        assert told in out
    table = pl.read_csv("out.csv")
    assert table["component"].to_list() == ["CASING", "'=motor"]
    # The offset began 240 hours before, and a case needs some rows of it.
    assert 225 < table["warning"][0] / 3600 <= 235


@pytest.mark.parametrize(
    ("book", "options", "message"),
    [
        ({"asset": "P9", "time": "2026-02-10"}, {}, "it names P9, and the logs are of P7"),
        ({"asset": "P7", "time": "2020-02-10"}, {}, "none of its failures falls"),
        ({"asset": "P7", "time": 12}, {}, "give its times as dates"),
        ({"asset": "P7", "remark": "hot"}, {}, "times 'time'"),
        ({"time": "2026-02-10"}, {"horizon": "soon"}, "no length of time"),
        ({"time": "2026-02-10"}, {"notice": "90d"}, "shorter than --horizon"),
        ({"time": "2026-02-10"}, {"visit_cost": 5}, "give --failure-cost"),
        ({"time": "2026-02-10"}, {"failure_cost": -5}, "0 or more"),
    ],
)
def test_a_slip_is_a_clear_error(folder, book, options, message):
    with pytest.raises(fw.FaultwiseError, match=message):
        fw.backtest(folder / "pump.fw", folder / "P7.parquet", pl.DataFrame([book]), **options)
