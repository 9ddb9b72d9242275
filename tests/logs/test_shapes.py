"""Long exports and files for each point are told by their shape, whatever their headings."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from faultwise.errors import FaultwiseError
from faultwise.logs import LogOptions, read_log, read_log_as

UNITS = {"supply": "°F", "mixed": "°F", "fan": "W"}
TAGS = tuple(UNITS)
TIMES = [datetime(2025, 3, 14) + timedelta(minutes=5 * row) for row in range(120)]
SECONDS = [time.replace(tzinfo=UTC).timestamp() for time in TIMES]
VALUES = np.round(np.random.default_rng(0).normal([55, 68, 600], 1, (120, 3)), 2)


def lines(template, tags=TAGS, by_tag=True):
    cells = [(row, key) for key, tag in enumerate(TAGS) if tag in tags for row in range(120)]
    return [
        template.format(
            t=TIMES[row],
            unix=int(SECONDS[row]),
            days=SECONDS[row] / 86_400 + 25_569,
            n=n,
            tag=TAGS[key],
            unit=UNITS[TAGS[key]],
            x=VALUES[row, key],
            top=VALUES[row, key] + row % 7,
        )
        for n, (row, key) in enumerate(cells if by_tag else sorted(cells))
    ]


def saved(path, *rows):
    path.write_text("\n".join(rows), encoding="utf-8")
    return path


def points(folder, header, template):
    return [
        saved(folder / f"{tag}.csv", header.format(unit=unit), *lines(template, [tag]))
        for tag, unit in UNITS.items()
    ]


def assert_is_the_table(log):
    assert (log.layout.names, log.values.tolist()) == (TAGS, VALUES.tolist())
    assert log.times.tolist() == SECONDS


@pytest.mark.parametrize("by_tag", [True, False])
@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("entity_id,state,last_changed", "{tag},{x},{t:%Y-%m-%dT%H:%M:%S}.000Z"),
        ("a,b,c", "{x},{t},{tag}"),
        ("时间,测点,数值", "{t},{tag},{x}"),
        ("id,when,what,how much,site", "{n},{t},{tag},{x},north"),
        ("Date,Time,Kanal,Istwert", "{t:%Y-%m-%d},{t:%H:%M},{tag},{x}"),
        ("clock,topic,payload", "{unix},{tag},{x}"),
        ("stamp,what,x", "{days:.10f},{tag},{x}"),
        ("ts,key,dbl", "{unix}000,{tag},{x}"),
        ("Year,Month,Day,Hour,Minute,what,x", "{t:%Y,%m,%d,%H,%M},{tag},{x}"),
        ("statistic_id,start,mean,max", "{tag},{t},{x},{top}"),
        ("SourceTime,Node,Data,StatusCode", "{t},{tag},{x},Good"),
        ("time,label,y", "{t},{tag},{x}"),
        ("time,device_id,y", "{t},{tag},{x}"),
    ],
)
def test_a_long_export_gives_a_signal_for_each_tag(tmp_path, header, template, by_tag):
    path = saved(tmp_path / "log.csv", header, *lines(template, by_tag=by_tag))
    log = read_log(path)
    assert_is_the_table(log)
    assert_is_the_table(read_log_as(log.layout, path))


def test_a_model_knows_its_tags_in_an_export_too_short_to_show_a_shape(tmp_path):
    rows = lines("{tag},{x},{t}", by_tag=False)
    layout = read_log(saved(tmp_path / "log.csv", "a,b,c", *rows)).layout
    log = read_log_as(layout, saved(tmp_path / "log.csv", "a,b,c", *rows[:3]))
    assert log.values.tolist() == VALUES[:1].tolist()


def test_entities_with_jitter_and_lapses_are_lined_up(tmp_path):
    rows = [
        f"{tag},{'unavailable' if row == 7 else VALUES[row, key]},{time}.{row * key % 10}"
        for key, tag in enumerate(TAGS)
        for row, time in enumerate(TIMES)
    ]
    log = read_log(saved(tmp_path / "log.csv", "entity_id,state,last_changed", *rows))
    np.testing.assert_array_equal(
        log.values, np.where(np.arange(120)[:, None] == 7, np.nan, VALUES)
    )


@pytest.mark.parametrize("asset", ["machine_id", "where"])
def test_a_long_export_of_two_assets_gives_a_run_for_each(tmp_path, asset):
    rows = [*lines("{t},north,{tag},{x}"), *lines("{t},south,{tag},{x}1")]
    log = read_log(saved(tmp_path / "log.csv", f"time,{asset},what,x", *rows))
    assert (log.run_names, log.layout.names) == (("north", "south"), TAGS)
    assert log.values[:120].tolist() == VALUES.tolist()


@pytest.mark.parametrize("spell", [20, 1])
def test_a_mode_that_moves_the_only_sensor_is_no_tag(spell):
    is_high = np.random.default_rng(1).random(120 // spell).repeat(spell) < 0.5
    mode, flow = np.where(is_high, "high", "low"), VALUES[:, 0] + 500 * is_high
    log = read_log(pl.DataFrame({"time": TIMES, "mode": mode, "flow": flow}))
    assert log.layout.names == ("mode", "flow")


@pytest.mark.parametrize("asset", ["pump", "turbine_name"])
def test_like_assets_with_one_sensor_stay_runs(asset):
    names, flow = np.repeat(["north", "south"], 120), VALUES[:, :2].T.ravel()
    log = read_log(pl.DataFrame({"time": TIMES * 2, asset: names, "flow": flow}))
    assert (log.run_names, log.layout.names) == (("north", "south"), ("flow",))


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("Timestamp,Value ({unit})", "{t},{x}"),
        ("Timestamp,Value\uff08{unit}\uff09", "{t},{x}"),
        ("Timestamp,Waarde [{unit}]", "{t},{x}"),
        ("Timestamp,Messwert in {unit}", "{t},{x}"),
        ("Timestamp,Value_{unit}", "{t},{x}"),
        ("Timestamp,{unit}", "{t},{x}"),
        ("Timestamp,Trend", "{t},{x} {unit}"),
        ("Timestamp,Value,Unit", "{t},{x},{unit}"),
        ("Timestamp,Flags,Status,Value ({unit})", "{t},none,ok,{x}"),
    ],
)
def test_a_point_whose_heading_does_not_name_it_is_named_by_its_file(tmp_path, header, template):
    files = points(tmp_path, header, template)
    log = read_log(files)
    assert_is_the_table(log)
    assert_is_the_table(read_log_as(log.layout, files[::-1]))
    assert read_log_as(log.layout, files[:2]).values[:, :2].tolist() == VALUES[:, :2].tolist()


def test_the_statistics_of_each_point_stay_apart(tmp_path):
    files = points(tmp_path, "Timestamp,Mean ({unit}),Max ({unit})", "{t},{x},{top}")
    log = read_log(files)
    assert log.layout.names[:3] == ("supply Mean (°F)", "supply Max (°F)", "mixed Mean (°F)")
    assert log.values[:, ::2].tolist() == VALUES.tolist()
    assert read_log_as(log.layout, files).values.tolist() == log.values.tolist()


def test_a_file_of_labels_keeps_its_heading_among_points(tmp_path):
    files = points(tmp_path, "Timestamp,Messwert in {unit}", "{t},{x}")
    rows = (f"{time},{'leak' if row >= 90 else 'ok'}" for row, time in enumerate(TIMES))
    files.append(saved(tmp_path / "findings.csv", "Timestamp,State", *rows))
    log = read_log(files, LogOptions(label="State"))
    assert_is_the_table(log)
    assert log.labels.tolist() == read_log_as(log.layout, files).labels.tolist()
    assert log.labels.sum() == 30


def test_points_of_one_name_from_two_folders_are_not_pooled(tmp_path):
    files = []
    for asset in ("north", "south"):
        (tmp_path / asset).mkdir()
        files += points(tmp_path / asset, "Timestamp,Value ({unit})", "{t},{x}")
    with pytest.raises(FaultwiseError, match="cover the same period under one name"):
        read_log(files)


@pytest.mark.parametrize("text", ["", "Timestamp,Value\n", "Timestamp,Value\nNo data\n"])
@pytest.mark.parametrize("position", [0, 3])
def test_a_point_without_rows_is_left_out_with_a_note(tmp_path, text, position):
    files = points(tmp_path, "Timestamp,Value", "{t},{x}")
    files.insert(position, saved(tmp_path / "setpoint.csv", text))
    log = read_log(files)
    assert_is_the_table(log)
    assert f"no rows: {files[position]}" in log.describe()


@pytest.mark.parametrize("states", [("FALSE", "TRUE"), ("Off", "On"), ("0", "1"), ("20.5", "22")])
@pytest.mark.parametrize("lead", [0, 1])
@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_a_change_logged_as_old_then_new_holds_until_the_next(tmp_path, states, lead, step):
    rows = []
    for change, time in enumerate(TIMES[10::20]):
        old, new = states[change % 2], states[1 - change % 2]
        rows += [f"{time - timedelta(seconds=lead)},{old}", f"{time},{new}"]
    damper = saved(tmp_path / "damper.csv", "Timestamp,Value", *rows[::step])
    log = read_log([*points(tmp_path, "Timestamp,Value", "{t},{x}"), damper])
    held = np.unique(log.values[:, 3], return_inverse=True)[1]
    assert held.tolist() == [(row + 10) // 20 % 2 for row in range(120)]


@pytest.mark.parametrize("cells", ["1.5,2", ",", "Bad,#N/A"])
def test_a_log_with_nothing_to_learn_from_says_what_was_expected(tmp_path, cells):
    path = saved(tmp_path / "log.csv", "time,a,b", *(f"{time},{cells}" for time in TIMES))
    with pytest.raises(FaultwiseError, match="expected a column of numbers or states that vary"):
        read_log(path)
    with pytest.raises(FaultwiseError, match="nothing to learn from"):
        read_log(path, LogOptions(numeric=["a"]))


def test_a_table_of_whole_numbers_is_wide():
    counts = np.random.default_rng(0).integers(0, 30, (3000, 3))
    frame = pl.DataFrame(counts, TAGS).with_columns(time=np.arange(3000) % 100)
    assert read_log(frame).values.tolist() == counts.tolist()


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(TAGS)])
def test_typed_tags_are_found_beside_cells_that_are_no_readings(kind):
    wide = pl.DataFrame(VALUES, TAGS).with_columns(when=pl.Series(TIMES))
    long = wide.unpivot(index="when", variable_name="what", value_name="x")
    assert_is_the_table(read_log(long.cast({"what": kind}).with_columns(notes=pl.lit([1]))))


def logged(seconds, names, values, heading="what"):
    times = [TIMES[0] + timedelta(seconds=float(second)) for second in seconds]
    return pl.DataFrame({"when": times, heading: names, "x": values}).sort("when")


@pytest.mark.parametrize("heading", ["what", "entity_id"])
@pytest.mark.parametrize("clocks", ["staggered", "own periods", "even", "on change"])
def test_like_tags_that_share_no_times_are_not_mixed(heading, clocks):
    random, rows = np.random.default_rng(2), np.arange(200)[:, None]
    values = random.normal(20, 1, (200, 3))
    seconds = {
        "staggered": 60 * rows + [0, 7, 14] + random.random((200, 3)),
        "own periods": rows * [60, 45, 90] + [0, 7, 14],
        "even": 60 * rows + [0, 20, 40],
        "on change": random.exponential(60, (200, 3)).cumsum(0),
    }[clocks]
    if clocks in ("even", "on change"):
        values = 20 + np.sin(rows / 20 + [0, 2, 4]) + values / 50
    log = read_log(logged(seconds.ravel(), TAGS * 200, values.ravel(), heading))
    assert sorted(log.layout.names) == sorted(TAGS)


def test_numbered_tags_that_share_no_times_are_not_mixed():
    seconds = 60 * np.arange(120)[:, None] + [0, 5, 10]
    log = read_log(logged(seconds.ravel(), [101, 102, 103] * 120, VALUES.ravel()))
    assert (log.layout.names, log.values.tolist()) == (("101", "102", "103"), VALUES.tolist())


@pytest.mark.parametrize("names", [TAGS, (1, 2, 3)])
@pytest.mark.parametrize("clock", ["even", "with gaps", "uneven"])
def test_a_shift_or_a_product_is_no_tag(names, clock):
    random, rows = np.random.default_rng(3), np.arange(600)
    seconds = {"even": rows, "with gaps": rows + rows // 15 * 6}.get(clock)
    if seconds is None:
        seconds, rows = random.exponential(1, 600).cumsum(), random.integers(0, 3, 600)
    table = logged(3600 * seconds, [names[row % 3] for row in rows], random.normal(20, 1, 600))
    assert read_log(table).layout.names == ("what", "x")


def test_a_rare_state_with_an_odd_reading_makes_no_tags():
    random = np.random.default_rng(4)
    names, values = random.choice(["red", "blue"], 300).tolist(), random.normal(20, 1, 300)
    names[150], values[150] = "trial", 25
    table = logged(random.exponential(60, 300).cumsum(), names, values)
    assert read_log(table).layout.names == ("what", "x")


@pytest.mark.parametrize("cell", ["{}50 W", "{}.5 bar", "{},5"])
def test_a_reading_that_cycles_through_few_values_is_no_tag(tmp_path, cell):
    rows = [
        f"{t};{cell.format(1 + row * 7 % 15)};{VALUES[row, 0] + 9 * (row % 15):.2f}".replace(
            ".", ","
        )
        for row, t in enumerate(TIMES)
    ]
    assert read_log(saved(tmp_path / "log.csv", "time;a;b", *rows)).layout.names == ("a", "b")


def test_a_column_for_each_type_of_value_beside_unix_times(tmp_path):
    cells = ["supply,,{0},", "running,{3},,", "fan,,,{2:.0f}"]
    rows = [
        f"{int(second)}000,{cell.format(*VALUES[row], row % 50 < 30)}"
        for row, second in enumerate(SECONDS)
        for cell in cells
    ]
    log = read_log(saved(tmp_path / "log.csv", "ts,key,bool_v,dbl_v,long_v", *rows))
    assert (log.layout.names, log.times.tolist()) == (("supply", "running", "fan"), SECONDS)


@pytest.mark.parametrize("heading", ["Average", "Mean (°F)"])
def test_like_points_under_the_name_of_a_statistic_are_not_pooled(tmp_path, heading):
    log = read_log(points(tmp_path, f"Timestamp,{heading}", "{t},{x}")[:2])
    assert log.layout.names == TAGS[:2]
