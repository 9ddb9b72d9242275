"""Times mean the same in any language, and keep their offset from any source."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import pytz
import xlsxwriter
from babel.dates import format_date
from dateutil import tz

from faultwise.errors import FaultwiseError
from faultwise.logs import LogOptions, SampleReader, read_log, read_table, write_table

FLOW = np.round(np.random.default_rng(0).normal(5, 1, 96), 2)
LANGUAGES = "it fr de de_AT es pt nl sv da nb fi pl cs hr hu ro tr ru uk el id ja zh ko hi ar"


def dated(days):
    return pl.DataFrame({"when": [f"{day} 08:00:00" for day in days], "x": FLOW[: len(days)]})


@pytest.mark.parametrize("pattern", ["dd-MMM-y", "d MMMM y", "long"])
@pytest.mark.parametrize("language", LANGUAGES.split())
def test_the_months_of_a_language_are_read(language, pattern):
    if language in ("ja", "zh", "ko"):
        pattern = "long"
    days = [datetime(2025, month, 3, 8, tzinfo=UTC) for month in range(1, 13)]
    log = read_log(dated([format_date(day.date(), pattern, language) for day in days]))
    assert log.times.tolist() == [day.timestamp() for day in days]


@pytest.mark.parametrize(
    ("text", "month"),
    [("03-mag-2025", 5), ("03-Mrz-25", 3), ("3 AOUT 2025", 8), ("3. Maerz 2025", 3)],
)
def test_a_month_is_read_alone_in_a_table_and_in_a_sample(text, month):
    log = read_log(pl.DataFrame({"when": [f"{text} 08:00", f"{text} 08:01"], "x": FLOW[:2]}))
    expected = datetime(2025, month, 3, 8, tzinfo=UTC).timestamp()
    assert log.times[0] == expected
    assert SampleReader(log.layout).time({"when": f"{text} 08:00"}) == expected


def test_a_month_that_two_languages_share_is_settled_by_the_others_or_refused():
    assert read_table(dated(["03-ruj-2025", "03-lis-2025"]))["when"][1].date() == date(2025, 10, 3)
    assert read_table(dated(["03-lis-2025", "03-gru-2025"]))["when"][0].date() == date(2025, 11, 3)
    with pytest.raises(FaultwiseError, match="'lis' is ambiguous, as it is 10 in Croatian and 11"):
        read_log(dated(["03-lis-2025", "04-lis-2025"]))


def test_times_in_no_language_are_left_out_for_that_reason():
    log = read_log(dated([f"{day}-qqq-2025" for day in range(1, 29)]))
    assert "times in an unknown spelling" in log.describe()


def as_parquet(frame, folder):
    frame.to_parquet(folder / "log.parquet")
    return folder / "log.parquet"


def written_again(frame, folder):
    write_table(read_table(frame), folder / "again.csv")
    return folder / "again.csv"


@pytest.mark.parametrize(
    "source",
    [
        lambda frame, _: frame,
        lambda frame, _: frame.set_index("time"),
        lambda frame, _: frame.astype({"time": object}),
        lambda frame, _: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame, _: frame.melt("time", var_name="tag"),
        lambda frame, _: [frame[["time", "flow"]], frame[["time", "head"]]],
        as_parquet,
        written_again,
    ],
    ids=["column", "index", "objects", "arrow", "long", "pieces", "parquet", "written"],
)
@pytest.mark.parametrize(
    "zone",
    [
        timezone(timedelta(hours=2)),
        timezone(timedelta(hours=5, minutes=30)),
        pytz.FixedOffset(-300),
        pytz.timezone("Europe/Berlin"),
        pytz.timezone("EST5EDT"),
        tz.gettz("Europe/Berlin"),
        tz.tzoffset(None, 20700),
        ZoneInfo("Asia/Kolkata"),
        ZoneInfo("CET"),
    ],
    ids=str,
)
def test_events_on_the_wall_clock_label_the_same_rows_from_any_source(tmp_path, zone, source):
    """Summer time begins in Berlin within these four days."""
    times = pd.date_range("2025-03-28", periods=96, freq="h", tz="UTC").tz_convert(zone)
    frame = pd.DataFrame({"time": times, "flow": FLOW, "head": FLOW[::-1]})
    (tmp_path / "events.csv").write_text("start,end,fault\n2025-03-30 12:00,2025-03-30 15:59,leak")
    log = read_log(source(frame, tmp_path), LogOptions(events=tmp_path / "events.csv"))
    assert log.times.tolist() == [time.timestamp() for time in times]
    assert log.labels.tolist() == [time.day == 30 and 12 <= time.hour < 16 for time in times]


def test_an_offset_that_no_named_zone_has_is_kept(tmp_path):
    times = pd.date_range("2025-03-28", periods=96, freq="h", tz=timezone(timedelta(minutes=-197)))
    frame = pd.DataFrame({"time": times, "flow": FLOW})
    events = pl.DataFrame({"start": ["2025-03-28 05:00"], "end": "2025-03-28 06:00", "fault": "x"})
    for source in (frame, as_parquet(frame, tmp_path)):
        labels = read_log(source, LogOptions(events=events)).labels
        assert np.flatnonzero(labels).tolist() == [5, 6]


@pytest.mark.parametrize("in_1904", [False, True])
@pytest.mark.parametrize("style", ["[h]:mm:ss", "[hh]:mm", "[mm]:ss"])
@pytest.mark.parametrize("step", [timedelta(minutes=45), timedelta(hours=24), timedelta(hours=31)])
def test_a_workbooks_durations_keep_their_days(tmp_path, step, style, in_1904):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx", {"date_1904": in_1904}) as book:
        sheet, duration = book.add_worksheet(), book.add_format({"num_format": style})
        sheet.write_row(0, 0, ["Elapsed", "flow"])
        sheet.write_column(1, 0, np.arange(96) * (step / timedelta(days=1)), duration)
        sheet.write_column(1, 1, FLOW)
    log = read_log(tmp_path / "log.xlsx")
    assert log.times.tolist() == [row * step.total_seconds() for row in range(96)]
    assert log.values[:, 0].tolist() == FLOW.tolist()


@pytest.mark.parametrize("spelling", ["{h}:00:00", "{d} days {r:02}:00:00", "{d}.{r:02}:00:00"])
def test_durations_as_text_keep_their_days(spelling):
    cells = [spelling.format(h=hour, d=hour // 24, r=hour % 24) for hour in range(96)]
    log = read_log(pl.DataFrame({"Elapsed": cells, "flow": FLOW}))
    assert log.times.tolist() == [3600 * hour for hour in range(96)]


@pytest.mark.parametrize("hours", [0.25, 2, 8])
def test_a_spreadsheets_days_are_dates_at_any_step(hours):
    days = np.round(45_728 + np.arange(96) * hours / 24, 10)
    log = read_log(pl.DataFrame({"time": days, "flow": FLOW}))
    first = datetime(2025, 3, 12, tzinfo=UTC).timestamp()
    assert log.times.tolist() == (first + 3600 * hours * np.arange(96)).tolist()


def test_seconds_of_the_day_are_no_spreadsheets_days():
    log = read_log(pl.DataFrame({"time": 45_728 + np.arange(96) / 10, "flow": FLOW}))
    assert (log.layout.dated, log.layout.period) == (False, 0.1)


@pytest.mark.parametrize("kind", [str, float])
@pytest.mark.parametrize(
    ("start", "end", "last"),
    [
        (45_729.0833333333, 45_729.375, 33),
        (45_729.0833333333, 45_729, 47),
        (1741831200, 1741856400, 33),
    ],
)
def test_events_may_be_given_in_numbers_for_a_dated_log(start, end, last, kind):
    times = [datetime(2025, 3, 12) + timedelta(hours=hour) for hour in range(96)]
    events = pl.DataFrame({"start": [kind(start)], "end": kind(end), "fault": "leak"})
    log = read_log(pl.DataFrame({"time": times, "flow": FLOW}), LogOptions(events=events))
    assert np.flatnonzero(log.labels).tolist() == list(range(26, last + 1))


@pytest.mark.parametrize("space", [" ", "\u00a0"])
@pytest.mark.parametrize("day", ["13/08/2025", "13 ago 2025"])
def test_the_half_of_the_day_may_be_written_with_a_space(day, space):
    cells = [f"{day} {clock}.{space}m." for clock in ("10:00 a", "11:00 a", "12:00 p", "1:00 p")]
    log = read_log(pl.DataFrame({"Fecha": cells, "x": [1.5, 0.2, 2.7, 0.9]}))
    assert (log.times % 86_400 / 3600).tolist() == [10, 11, 12, 13]
