"""One tag to a message or topic gives the rows of the long export that has the same readings."""

import random
from datetime import datetime, timedelta

import polars as pl
import pytest

import faultwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::faultwise.LogWarning")
NUMBERS = ("flow", "head", "power", "speed")


def long_form(samples, delay=lambda row, tag: 0):
    """In the order of time. A delay of None drops the reading."""
    readings = []
    for row, sample in enumerate(samples):
        for tag in (*NUMBERS, "valve"):
            if (seconds := delay(row, tag)) is not None:
                time = datetime.fromisoformat(sample["time"]) + timedelta(seconds=seconds)
                stamp = time.isoformat(timespec="milliseconds")
                readings.append({"time": stamp, "tag": tag, "value": sample[tag]})
    return sorted(readings, key=lambda reading: reading["time"])


def exported(readings):
    return pl.DataFrame([reading | {"value": str(reading["value"])} for reading in readings])


def chance(*seed):
    return random.Random(repr(seed)).random()


def steady_valve(samples):
    return [s | {"valve": ("open", "shut")[n // 40 % 2]} for n, s in enumerate(samples)]


DELAYS = {
    "one time": lambda row, tag: 0,
    "a moment apart": lambda row, tag: chance(row, tag) / 2,
    "lost readings": lambda row, tag: None if chance(row, tag) < 0.1 else 0,
    "lost rows": lambda row, tag: None if row % 40 > 35 else 0,
    "a slow tag": lambda row, tag: None if tag == "head" and row % 6 else 0,
    "a tag that stops": lambda row, tag: None if tag == "head" and row > 50 else 0,
    "a tag that starts late": lambda row, tag: None if tag == "head" and row < 50 else 0,
    "a state as it changes": lambda row, tag: None if tag == "valve" and row % 40 else 0,
    "a state between rows": lambda row, tag: 0 if tag != "valve" else None if row % 40 else -4,
    "own clocks": lambda row, tag: 2 * (*NUMBERS, "valve").index(tag) + 0.5,
}


@pytest.mark.parametrize("batch", [1, 7, 10_000])
@pytest.mark.parametrize("delay", DELAYS)
def test_tags_give_what_their_long_export_gives(model, samples, watch, verdicts, delay, batch):
    readings = long_form(steady_valve(samples), DELAYS[delay])
    found = watch(readings, batch=batch)
    assert verdicts(found.replies) == verdicts(model.diagnose(exported(readings)))
    assert not sum(found.watcher.reporter.skipped.values())


FORMS = {
    "other keys": lambda r: {"ts": r["time"], "name": r["tag"].upper(), "v": r["value"]},
    "any keys": lambda r: {"time": r["time"], "was": r["tag"], "wieviel": r["value"]},
    "home assistant": lambda r: {
        "entity_id": f"sensor.{r['tag']}",
        "state": str(r["value"]),
        "last_changed": r["time"],
    },
    "a path": lambda r: r | {"tag": f"Plant/Line 1/{r['tag']}", "unit": "x", "quality": "Good"},
    "as a key": lambda r: {"time": r["time"], r["tag"]: r["value"]},
    "nested": lambda r: {"meta": {"tag": r["tag"], "time": r["time"]}, "value": r["value"]},
    "topic": lambda r: (f"p1/{r['tag']}", {"time": r["time"], "value": r["value"]}),
    "topic and key": lambda r: (f"p1/{r['tag']}", {"time": r["time"], r["tag"]: r["value"]}),
    "topic above a value": lambda r: (f"p1/{r['tag']}/state", str(r["value"]).encode()),
    "bare value": lambda r: (f"p1/{r['tag']}", str(r["value"]).encode()),
    "no time": lambda r: {"tag": r["tag"], "value": r["value"]},
}


@pytest.mark.parametrize("batch", [1, 7])
@pytest.mark.parametrize("form", FORMS)
def test_a_tag_may_be_named_by_a_value_a_key_or_a_topic(samples, watch, verdicts, form, batch):
    found = watch(list(map(FORMS[form], long_form(samples))), batch=batch)
    # A first message with one signal as its key cannot be told from a sample, and is answered.
    extra = (form, batch) == ("as a key", 1)
    assert verdicts(found.replies[extra:]) == verdicts(watch(samples).replies)
    assert not found.said


def test_a_row_is_answered_as_soon_as_it_has_every_tag(samples, watch, tmp_path):
    assert len(watch(long_form(samples)[:19], state=tmp_path / "state", batch=1).replies) == 3


def test_a_list_of_tags_in_one_message_is_a_row(samples, watch, verdicts):
    messages = [
        {"timestamp": s["time"], "values": [{"id": f"PLC.{t}", "v": s[t]} for t in list(s)[1:]]}
        for s in samples
    ]
    assert verdicts(watch(messages).replies) == verdicts(watch(samples).replies)


def test_each_asset_has_its_own_rows(two_assets, watch, verdicts):
    by_key = [r | {"asset": s["asset"]} for s in two_assets for r in long_form([s])]
    by_topic = [(f"{r['asset']}/{r['tag']}", {"ts": r["time"], "v": r["value"]}) for r in by_key]
    for messages in (by_key, by_topic):
        replies = watch(messages).replies
        for first, name in enumerate("ab"):
            own = [reply for reply in replies if reply["asset"] == name]
            assert verdicts(own) == verdicts(watch(two_assets[first::2]).replies)


def test_a_bad_quality_is_a_gap_and_other_tags_are_ignored(samples, watch, verdicts):
    messages = []
    for reading in long_form(samples):
        is_bad = reading["tag"] == "head" and reading["time"][18:20] == "0." and len(messages) % 3
        quality = {"value": 0, "quality": "Bad"} if is_bad else {"quality": "Good"}
        messages += [reading | quality, reading | {"tag": "door"}]
    heads = [m for m in messages if m["tag"] == "head"]
    blank = [
        s | {"head": None} if m["quality"] == "Bad" else s
        for s, m in zip(samples, heads, strict=True)
    ]
    found = watch(messages)
    assert verdicts(found.replies) == verdicts(watch(blank).replies)
    [remark] = found.said
    assert "'door', none of the model's signals" in remark


@pytest.mark.parametrize("batch", [1, 7, 10_000])
@pytest.mark.parametrize("days", [6, -6])
def test_a_stray_time_on_one_tag_costs_at_most_a_row(samples, watch, batch, days):
    readings = long_form(samples)
    stray = datetime.fromisoformat(readings[252]["time"]) + timedelta(days=days)
    readings[252]["time"] = stray.isoformat()
    answered = {reply["time"][:19] for reply in watch(readings, batch=batch).replies}
    assert len({sample["time"] for sample in samples} - answered) <= 1


@pytest.mark.parametrize("batch", [1, 7, 10_000])
@pytest.mark.parametrize("delay", ["one time", "a slow tag", "a state as it changes"])
def test_tags_go_on_through_the_autumn_hour(make_log, watch, verdicts, batch, delay):
    samples = steady_valve(make_log(800, 1, leak=(400, 500)).to_dicts())
    again = [s | {"time": samples[n]["time"]} for n, s in enumerate(samples[360:])]
    summer, winter = (long_form(part, DELAYS[delay]) for part in (samples[:360], again))
    found = watch(summer + winter, batch=batch)
    assert verdicts(found.replies) == verdicts(watch(long_form(samples, DELAYS[delay])).replies)


@pytest.mark.parametrize("delay", ["one time", "lost readings", "a state as it changes"])
@pytest.mark.parametrize(("stop", "again"), [(503, 503), (503, 0), (500, 252), (502, 501)])
def test_a_restart_within_a_row_changes_nothing(samples, watch, tmp_path, delay, stop, again):
    readings = long_form(steady_valve(samples), DELAYS[delay])
    runs = [watch(part, state=tmp_path / "state") for part in (readings[:stop], readings[again:])]
    replies, expected = runs[0].replies + runs[1].replies, watch(readings).replies
    # The last rows stay open in the state file if they lack a tag.
    assert replies == expected[: max(len(replies), 297)]


def test_a_reading_in_another_unit_is_not_taken_as_it_stands(make_log, samples, watch, verdicts):
    model = fw.Diagnoser().fit(make_log(600, 0).rename({"head": "head [bar]"}))
    for unit, same in (("bar", samples), ("psi", [s | {"head": None} for s in samples])):
        found = watch([reading | {"unit": unit} for reading in long_form(samples)], model)
        assert verdicts(found.replies) == verdicts(watch(same, model).replies)
    assert "psi', which the model cannot read" in found.said[0]


@pytest.mark.parametrize(
    "form",
    [
        lambda s, r: [s | {"head": {"value": r[1]["value"], "unit": "mbar"}}],
        lambda s, r: [s | {"head": {"v": str(r[1]["value"]), "uom": "mbar"}}],
        lambda s, r: [reading | {"u": "mbar"} for reading in r],
        lambda s, r: [reading | {"attributes": {"unit_of_measurement": "mbar"}} for reading in r],
    ],
)
def test_a_unit_is_heeded_wherever_it_stands(make_log, samples, watch, verdicts, form):
    model = fw.Diagnoser().fit(make_log(600, 0).rename({"head": "head [bar]"}))
    sent = [m for s in samples for m in form(s, long_form([s | {"head": 1000 * s["head"]}]))]
    assert verdicts(watch(sent, model).replies) == verdicts(watch(samples, model).replies)


def test_a_network_takes_tags_too(network, readings, watch):
    tags = [{"time": r["time"], "tag": t, "value": r[t]} for r in readings for t in list(r)[1:]]
    assert watch(tags, network).replies == watch(readings, network).replies


def test_a_stream_of_one_signal_is_answered_sample_by_sample(samples, watch, verdicts, tmp_path):
    alone = [{"time": s["time"], "flow": s["flow"]} for s in samples]
    blank = [dict.fromkeys(samples[0]) | sample for sample in alone]
    for batch in (1, 7):
        found = watch(alone, state=tmp_path / str(batch), batch=batch)
        assert verdicts(found.replies) == verdicts(watch(blank).replies)
