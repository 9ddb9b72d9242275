"""What each column is taken for, and how rows are ordered, labelled and read again."""

import argparse
import pickle
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from faultwise.cli.options import add_log_options, log_options
from faultwise.errors import FaultwiseError
from faultwise.logs import (
    Layout,
    LogOptions,
    SampleReader,
    Signal,
    encode_states,
    read_log,
    read_log_as,
)
from faultwise.logs.timing.times import parse_times, seconds_of

START = datetime(2026, 3, 13)
STEPS = np.arange(300)
NOISE = np.random.default_rng(0).normal(size=300)


def plant(rows=300, **columns):
    return pl.DataFrame({"x": NOISE[:rows], **columns}, strict=False)


def hours(*numbers):
    return [START + timedelta(hours=float(number)) for number in numbers]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("k", STEPS),
        ("k", STEPS % 60),
        ("k", 299 - STEPS),
        ("Unnamed: 0", np.random.default_rng(0).permutation(300)),
        ("k", np.round(5000 + STEPS / 6, 2)),
        ("operating_hours", 5000 + STEPS // 60),
        ("FQ101", np.cumsum(np.abs(NOISE))),
        ("k", [f"B-{step // 50}" for step in STEPS]),
        ("k", [f"row {step}" for step in STEPS]),
        ("operator_id", STEPS // 7 % 4),
        ("hour", STEPS // 6 % 24),
        ("fault", STEPS // 150),
        ("k", np.full(300, 2.5)),
        ("k", [None] * 300),
    ],
)
def test_counters_identifiers_and_constants_are_left_out_and_said_to_be(name, values):
    log = read_log(plant(**{name: values}))
    assert log.layout.names == ("x",)
    assert name in log.describe().splitlines()[-1]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("k", 20 + 0.01 * STEPS + 0.05 * NOISE),
        ("k", 20 + 0.01 * STEPS + 0.001 * NOISE),
        ("k", np.round(20 + 0.01 * STEPS, 1)),
        ("k", 60 - 40 * np.exp(-STEPS / 100)),
        ("tool_wear", np.cumsum(np.abs(NOISE))),
        ("k", np.round(1500 + 5 * NOISE).astype(int)),
        ("particle_count", np.round(50 + 5 * NOISE).astype(int)),
        ("T", 20 + np.cumsum(NOISE)),
        ("run", STEPS // 20 % 2),
        ("machine", np.where(STEPS < 100, "on", "off")),
        ("mode_id", STEPS // 20 % 3),
    ],
)
def test_slow_whole_and_switching_sensors_are_kept(name, values):
    log = read_log(plant(**{name: values}))
    assert (log.layout.names, len(log.run_names)) == (("x", name), 1)


def test_the_time_since_the_last_row_is_no_sensor():
    waits = np.where(STEPS % 50 == 7, 4, 1)
    log = read_log(plant(when=hours(*np.cumsum(waits)), since=60 * waits))
    assert (log.layout.names, log.layout.time) == (("x",), "when")
    assert log.elapsed.tolist() == waits.tolist()


def test_inferred_types_are_shown_and_can_be_overridden():
    frame = plant(8, gear=[-1, 0, 1, 2, 3, 0, 2, 1], lamp=[0, 1, None, 1, 0, 0, 1, 0])
    log = read_log(frame)
    assert "Numeric (2): x, gear\nCategorical (1): lamp (0, 1)" in log.describe()
    assert np.isnan(log.values).sum() == 1
    signals = read_log(frame, LogOptions(categorical="GEAR", numeric="lamp")).layout.signals
    assert signals[1:] == (Signal("gear", ("-1", "0", "1", "2", "3")), Signal("lamp"))
    with pytest.raises(FaultwiseError, match="no column 'gaer' for --ignore; did you mean 'gear'"):
        read_log(frame, LogOptions(ignore="gaer"))


def test_runs_are_files_or_a_column_and_no_step_crosses_them():
    first, second = plant(5, y=NOISE[5:10]), plant(8, y=NOISE[10:18])
    files = read_log([first, second.select(Y="y", x="x")])
    column = read_log(pl.concat([first, second]).with_columns(batch=np.repeat([7, 3], [5, 8])))
    assert files.starts.tolist() == column.starts.tolist() == [0, 5, 13]
    assert files.values.tolist() == column.values.tolist()
    assert column.run_names == ("7", "3")


def test_assets_that_share_times_are_separate_runs():
    log = read_log(plant(8, time=hours(0, 0, 1, 1, 2, 2, 3, 3), where=["north", "south"] * 4))
    assert log.run_names == ("north", "south")
    assert log.order.tolist() == [0, 2, 4, 6, 1, 3, 5, 7]


def test_a_clock_that_starts_over_begins_a_run():
    assert read_log(plant(20, time=[*range(12), *range(8)])).starts.tolist() == [0, 12, 20]


def test_shuffled_rows_are_sorted_and_can_be_put_back():
    shuffle = np.random.default_rng(1).permutation(300)
    frame = plant(time=hours(*STEPS))[shuffle]
    log = read_log(frame)
    assert log.values[:, 0].tolist() == NOISE.tolist()
    assert log.values[log.input_order, 0].tolist() == frame["x"].to_list()
    assert log.keys.equals(frame[["time"]])


def test_offsets_make_one_time_line_and_a_gap_is_not_one_step():
    times = ["00:00+01:00", "01:00+01:00", "03:00+02:00", "05:00+02:00"]
    log = read_log(plant(4, time=[f"2026-03-29T{time}" for time in times]))
    assert log.elapsed.tolist() == [1, 1, 1, 2]
    assert log.times[0] == datetime(2026, 3, 28, 23, tzinfo=UTC).timestamp()


def test_jitter_is_not_a_gap():
    log = read_log(plant(time=STEPS + 10 * (STEPS >= 200) + 0.25 * np.tanh(NOISE)))
    assert log.elapsed.tolist() == [11 if step == 200 else 1 for step in STEPS]


def test_one_file_settles_the_order_of_day_and_month_for_the_others_and_for_later():
    vague, plain = (plant(2, time=[f"{d}/03/2026 10:00", f"{d}/03/2026 11:00"]) for d in (2, 13))
    log = read_log([vague, plain])
    assert log.times[0] == datetime(2026, 3, 2, 10, tzinfo=UTC).timestamp()
    assert read_log_as(log.layout, vague).times[0] == log.times[0]


@pytest.mark.parametrize(
    ("labels", "normal", "names"),
    [
        (["leak", "OK", " ok", None, "OK"], None, ("OK", "leak")),
        ([3, 0, 0, None, 0], None, ("0", "3")),
        ([1.0, 0.0, 0.0, np.nan, 0.0], None, ("0", "1")),
        ([True, False, False, None, False], None, ("False", "True")),
        ([2, 1, 1, None, 1], "1.0", ("1", "2")),
    ],
)
def test_the_normal_label_comes_first(labels, normal, names):
    log = read_log(plant(5, state=labels), LogOptions(label="State", normal=normal))
    assert (log.label_names, log.labels.tolist()) == (names, [1, 0, 0, -1, 0])


def test_a_doubtful_normal_label_must_be_named():
    frame = plant(3, state=["a", None, "b"])
    with pytest.raises(FaultwiseError, match=r"which of a, b means healthy.*--normal"):
        read_log(frame, LogOptions(label="state"))
    assert read_log(frame, LogOptions(label="state", normal="")).labels.tolist() == [1, 0, 2]


def test_events_label_rows_and_excluded_periods_become_gaps():
    frame = plant(10, time=hours(*range(10)))
    events = pl.DataFrame(
        {
            "Start": hours(2, 8, -9),
            "End": [*hours(3), None, *hours(-8)],
            "Fault": ["leak", "wear", "old"],
        }
    )
    options = LogOptions(events=events, exclude=pl.DataFrame({"from": hours(5), "to": hours(6)}))
    log = read_log(frame, options)
    assert log.label_names == ("normal", "leak", "wear")
    assert log.labels.tolist() == [0, 0, 1, 1, 0, 0, 2, 2]
    assert log.elapsed.tolist() == [1, 1, 1, 1, 1, 3, 1, 1]
    assert read_log_as(log.layout, frame, options).labels.tolist() == [
        0,
        0,
        1,
        1,
        0,
        -1,
        -1,
        0,
        2,
        2,
    ]


def test_an_event_keeps_to_its_asset_and_to_the_wall_clock_and_fills_its_last_day(tmp_path):
    times = [f"2026-03-{day}:30:00+02:00" for day in ("12T23", "13T00", "13T23", "14T00")]
    (tmp_path / "events.csv").write_text("unit;start;end;fault\nB;13/03/2026;13/03/2026;leak\n")
    frame = plant(8, time=times * 2, unit=["A"] * 4 + ["B"] * 4)
    log = read_log(frame, LogOptions(events=tmp_path / "events.csv"))
    assert log.labels.tolist() == [0, 0, 0, 0, 0, 1, 1, 0]


def test_a_later_log_is_read_by_the_layout_whatever_its_columns():
    trained = read_log(plant(4, y=NOISE[4:8], valve=["open", "shut"] * 2))
    layout = Layout.from_json(trained.layout.to_json())
    assert layout == trained.layout
    later = pl.DataFrame({"VALVE ": ["Shut", "stuck"], "extra": [1, 2], "X": ["Bad", "1"]})
    log = read_log_as(layout, later)
    np.testing.assert_array_equal(log.values, [[np.nan, np.nan, 1], [1, np.nan, np.nan]])
    assert log.warnings == [
        "Absent, taken as missing: y",
        "Cells taken as missing: x (1: 'Bad'), valve (1: 'stuck')",
    ]
    with pytest.raises(FaultwiseError, match="none of the model's signals"):
        read_log_as(layout, later[["extra"]])


@pytest.mark.parametrize(
    "damage", ["[]", "{}", '{"signals": [{"name": 1, "states": []}], "label_names": ["a"]}']
)
def test_a_damaged_layout_is_refused(damage):
    with pytest.raises(FaultwiseError, match="damaged"):
        Layout.from_json(damage)


@pytest.mark.parametrize("decimal", [".", ","])
def test_a_sample_is_read_as_its_row_of_a_table(decimal):
    signals = (Signal("a"), Signal("v", ("0", "1", "open")), Signal("b", unit="bar"))
    layout = Layout(signals, decimal=decimal)
    reader, chance = pickle.loads(pickle.dumps(SampleReader(layout))), random.Random(0)
    cells = [
        1.5,
        -2,
        0,
        1.0,
        True,
        None,
        np.nan,
        np.inf,
        -3.4e38,
        "Bad",
        "",
        "1.5",
        " 1,5",
        "1,234",
        "1.234",
    ]
    cells += ["1e3", "inf", "2 bar", "2 psi", "OPEN ", "stuck", "1_0", "\u22124", "+.5", "1 234,5"]
    for _ in range(150):
        sample = {chance.choice([name, name.upper()]): chance.choice(cells) for name in "avb"}
        sample.pop(chance.choice("avbxyz"), None)
        table = pl.DataFrame({name: [cell] for name, cell in sample.items()})
        expected = read_log_as(layout, table, LogOptions(decimal=decimal)).values[0]
        np.testing.assert_array_equal(reader.read(sample), expected, err_msg=str(sample))


@pytest.mark.parametrize(
    "time",
    [
        START,
        "2026-03-13T02:00:00+02:00",
        "13/03/2026 00:00",
        1773360000,
        "1773360000000",
        20260313000000,
    ],
)
def test_a_sample_gives_its_time_in_seconds(time):
    reader = SampleReader(read_log(plant(4, time=hours(0, 1, 2, 3))).layout)
    assert reader.time({"Time": time}) == START.replace(tzinfo=UTC).timestamp()
    assert reader.time({"x": 1.0}) is None
    assert [reader.elapsed(0, seconds) for seconds in (0, 4500, 7200)] == [1, 1.25, 2]


def test_command_options_become_log_options():
    parser = argparse.ArgumentParser()
    add_log_options(parser)
    given = parser.parse_args(["--label", "f", "--ignore", "a", "--ignore", "b", "--month-first"])
    assert log_options(given) == LogOptions(label="f", ignore=("a", "b"), day_first=False)


@pytest.mark.parametrize(
    ("pattern", "label", "signals", "period"),
    [
        ("tennessee-eastman/train/*.csv", "fault", 52, None),
        ("skab/train/*.csv", "fault", 8, 1),
        ("la-haute-borne/*.parquet", None, 30, 600),
        ("la-haute-borne/export-sample.csv", None, 112, 600),
    ],
)
def test_real_logs_keep_every_sensor(shared_data, pattern, label, signals, period):
    log = read_log(sorted(shared_data.glob(pattern)), LogOptions(label=label))
    assert (len(log.layout.signals), log.layout.period) == (signals, period)


@pytest.mark.parametrize("form", ["({})", "{}-"])
@pytest.mark.parametrize("mark", ".,")
def test_negative_numbers_may_be_written_as_in_a_ledger(tmp_path, form, mark):
    cells = [cell.replace(".", mark) for cell in ("1.5", form.format(2.25), form.format(3), "0.5")]
    (tmp_path / "log.csv").write_text("a;b\n" + "".join(f"{cell};{cell}\n" for cell in cells))
    log = read_log(tmp_path / "log.csv")
    assert log.values[:, 0].tolist() == [1.5, -2.25, -3, 0.5]
    assert SampleReader(log.layout).read({"a": cells[1], "b": cells[2]}).tolist() == [-2.25, -3]


def test_a_live_time_is_read_as_in_a_table():
    chance = random.Random(0)
    days = ["", "13/03/2026 ", "03/13/26 ", "02.03.2026 ", "Fri, 13 Mar 2026 ", "2026/3/2_"]
    clocks = ["8:05", "12:05:09,5 AM", "12:05 pm", "24:00:00", "08:05:09:250", "08:05:09 +0530"]
    for _ in range(40):
        cell, day_first = chance.choice(days) + chance.choice(clocks), chance.random() < 0.5
        expected = parse_times(pl.Series([cell]), "a table", usual=day_first).seconds[0]
        assert seconds_of(cell, day_first) == expected, cell


@pytest.mark.parametrize("rows", [5, 6000])
@pytest.mark.parametrize(
    ("states", "cells", "codes"),
    [
        (("m", "M", "k"), ["M", "m", " K", None, "x"], [1, 0, 2, -1, -2]),
        (("0", "1"), ["WAHR", "off", "1,0", "Yes", "2"], [1, 0, 1, 1, -2]),
        (("45", "4_5"), ["45.0", "4 5", "4_5", "", "4.5"], [0, 1, 1, -1, -2]),
    ],
)
def test_a_state_is_found_by_any_spelling_that_leaves_no_doubt(states, cells, codes, rows):
    column = pl.Series(cells * (rows // 5))
    assert encode_states(column, states).tolist() == codes * (rows // 5)


def test_a_time_of_day_passes_midnight_over_a_blank_cell():
    log = read_log(plant(4, time=["23:58", "23:59", None, "00:01"]))
    assert (log.order.tolist(), log.times[-1]) == ([0, 1, 2, 3], 86_460)


def test_a_huge_cell_is_no_state_label_run_or_name():
    huge = "x" * 1001
    frame = plant(9, valve=["a", "b", "a", "b", "a", "b", "a", "b", huge])
    log = read_log(frame)
    assert (log.layout.signals[1].states, log.unreadable[0].cells) == (("a", "b"), 1)
    for options in (LogOptions(label="valve", normal="a"), LogOptions(run="valve")):
        with pytest.raises(FaultwiseError, match="over the limit of 1,000 characters"):
            read_log(frame, options)
    with pytest.raises(FaultwiseError, match=r"column name.*over the limit"):
        read_log(frame.rename({"x": huge}))
