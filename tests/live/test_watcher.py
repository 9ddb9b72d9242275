import io
import json
import random
import tracemalloc
from datetime import datetime, timedelta
from types import SimpleNamespace

import polars as pl
import pytest

from faultwise import read_network
from faultwise.filtering import diagnose_log
from faultwise.live import Watcher, serve_pipe
from faultwise.live.options import MOST_LINE_BYTES
from faultwise.live.pipe import waiting_lines

RESET = {"reset": True}


def without(keys, rows):
    return [{key: value for key, value in row.items() if key not in keys.split()} for row in rows]


def test_replies_equal_diagnose_across_gaps_and_blanks(model, log, watch):
    row = pl.int_range(pl.len())
    log = log.with_columns(head=pl.when(row % 9 > 0).then("head")).filter(row % 40 < 36)
    expected, found = model.diagnose(log), watch(log.to_dicts())
    assert list(found.replies[0]) == expected.columns
    assert without("time", found.replies) == expected.drop("time").to_dicts()
    assert [reply["time"] for reply in found.replies] == log["time"].to_list()
    assert {reply["diagnosis"] for reply in found.replies} >= {"normal", "flow"}
    assert not found.said


def test_probabilities_equal_those_of_diagnose(model, log, samples, watch):
    expected = model.diagnose(log, probabilities=True).drop("time").row(150, named=True)
    found = watch(samples[:151], probabilities=True).replies[-1:]
    assert without("time", found)[0] == pytest.approx(expected, abs=1e-6)


def test_a_network_answers_as_diagnose_does_across_a_gap(network, readings, watch):
    expected = diagnose_log(read_network(network), pl.DataFrame(readings), probabilities=True)
    found = watch(readings, network, probabilities=True).replies
    assert found == [pytest.approx(row | {"size": None}) for row in expected.to_dicts()]
    assert found[-1]["diagnosis"] != "normal"


def test_a_network_skips_one_sample_from_far_ahead_and_starts_over_at_two(network, readings, watch):
    found = watch([*readings[:9], readings[9] | {"time": 1e9}, *readings[9:]], network)
    assert found.replies == watch(readings, network).replies
    assert "past the limit of 1,000,000" in found.said[0]
    later = [reading | {"time": reading["time"] + 10**9} for reading in readings[:5]]
    found = watch([*readings, *later], network)
    assert found.replies[len(readings) :] == watch(later[1:], network).replies


@pytest.mark.parametrize("key", ["asset", "Asset_ID", "run", "Pump No", "vehicle", "lot"])
def test_each_asset_has_its_own_belief(two_assets, watch, key):
    named = [
        {key: s["asset"], **rest}
        for s, rest in zip(two_assets, without("asset", two_assets), strict=True)
    ]
    together = watch(named).replies
    for first in (0, 1):
        assert together[first::2] == watch(named[first::2]).replies


def test_a_new_run_restarts_its_asset_and_an_old_run_is_a_replay(samples, watch):
    first, second = ([{"asset": "a", "run": r, **s} for s in samples[:150]] for r in (1, 2))
    replies = without("run", watch([*first, *second[:9], *first, *second]).replies)
    assert replies == 2 * without("run", watch(first).replies)


@pytest.mark.parametrize("keys", [{"site_id": "north"}, {"batch": 7}, {"run": True}])
def test_other_keys_and_other_spellings_of_a_name_do_not_mix_up_assets(two_assets, watch, keys):
    spelt = (str.upper, str, "{} ".format)
    named = [s | keys | {"device": spelt[n % 3](s["asset"])} for n, s in enumerate(two_assets)]
    found = watch(without("asset", named))
    assert without(f"device {' '.join(keys)}", found.replies) == without(
        "asset", watch(two_assets).replies
    )
    assert len(found.watcher.assets) == 2


def comma(value):
    return f"{value:.3f}".replace(".", ",")


SPELLINGS = {
    "text": lambda s, n: {k: f" {v}" for k, v in s.items()},
    "commas": lambda s, n: s | {k: comma(s[k]) + "0" * (n == 0) for k in list(s)[1:5]},
    "status": lambda s, n: (
        s | {"head": ["Bad", "#N/A", None, "", 3.4e38, s["head"]][min(n % 30, 5)]}
    ),
    "blank time": lambda s, n: s | {"time": {20: "Bad", 21: None, 22: ""}.get(n, s["time"])},
    "case": lambda s, n: {k.title(): v for k, v in (s | {"valve": s["valve"].upper()}).items()},
    "day first": lambda s, n: s | {"time": f"{moment(s):%d/%m/%Y %H:%M:%S}"},
    "month first": lambda s, n: s | {"time": f"{moment(s):%m/%d/%y %I:%M:%S %p}"},
    "two halves": lambda s, n: s | {"date": f"{moment(s):%d.%m.%Y}", "time": f"{moment(s):%X}"},
    "offsets": lambda s, n: s | {"time": f"{moment(s, n % 2):%FT%X}+0{n % 2}:00"},
    "equal times": lambda s, n: s | {"time": s["time"][:-2] + "00"},
}


def moment(sample, hours=0):
    """So that the stream passes from 28 February into 1 March, which can be read both ways."""
    return datetime.fromisoformat(sample["time"]) + timedelta(hours=hours, minutes=-20)


@pytest.mark.filterwarnings("ignore::faultwise.LogWarning")
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_values_as_people_send_them_give_what_diagnose_gives(
    model, samples, watch, tmp_path, spelling
):
    sent = [SPELLINGS[spelling](s, n) for n, s in enumerate(samples) if n % 50 < 45]
    cells = [{key: None if v is None else str(v) for key, v in s.items()} for s in sent]
    pl.DataFrame(cells).write_csv(tmp_path / "log.csv")
    expected = model.diagnose(tmp_path / "log.csv")[:, -6:].to_dicts()
    # The restart and the replay must change nothing.
    found = [watch(part, state=tmp_path / "state") for part in (sent[:130], sent[100:])]
    replies = [reply for run in found for reply in run.replies]
    assert [{key: reply[key] for key in expected[0]} for reply in replies] == expected


def test_a_network_reads_decimal_commas(network, readings, watch):
    sent = [r | {key: comma(r[key]) for key in ("volts", "flow")} for r in readings]
    expected = watch(readings, network).replies
    assert watch(sent, network, decimal=",").replies == expected
    assert watch([sent[0] | {"volts": "27,4"}, *sent[1:]], network).replies == expected
    [remark] = watch(sent, network).said
    assert "'27,400' may mark decimals or thousands" in remark


def test_a_sensor_that_a_network_never_gets_is_told_once(network, readings, watch):
    found = watch([{"flow": r["flow"], f"volt {n}": 27} for n, r in enumerate(readings)], network)
    assert found.said == ["line 1: has no volts; taken as missing"]


def test_untidy_samples_give_the_same_replies(samples, watch):
    untidy = [
        {f" {k.upper()}": str(v) for k, v in reversed(s.items())} | {"x": [1]} for s in samples
    ]
    lines = [b"\xef\xbb\xbf" + json.dumps(sample).encode() + b"\r" for sample in untidy]
    replies = watch([b"", *lines, b" \r"]).replies
    assert [[*reply.values()] for reply in replies] == [
        [*r.values()] for r in watch(samples).replies
    ]


@pytest.mark.parametrize("scale", [1, 1000, 10**9])
def test_unix_times_count_as_dates_do(log, watch, scale):
    log = log.filter(pl.int_range(pl.len()) % 40 < 36)
    unix = log.with_columns(pl.col("time").str.to_datetime().dt.epoch("s") * scale)
    assert without("time", watch(unix.to_dicts()).replies) == without(
        "time", watch(log.to_dicts()).replies
    )


def test_a_time_of_day_runs_past_midnight(samples, watch):
    times = ["23:59:40", "23:59:50", "00:00:00", "23:59:50", "00:00:10"]
    found = watch([s | {"time": time} for s, time in zip(samples, times, strict=False)])
    assert [reply["time"] for reply in found.replies] == times[:3] + times[4:]


def test_nan_and_unseen_states_are_missing_and_the_latter_is_told_once(samples, watch):
    odd = watch([s | {"head": float("nan"), "valve": "stuck"} for s in samples])
    assert odd.replies == watch([s | {"head": None, "valve": None} for s in samples]).replies
    [remark] = odd.said
    assert "'valve' is 'stuck'" in remark


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"flow": 1', "not JSON"),
        (b"\xff\xfe{", "not JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"flow": NaN, "asset": "\\ud800"}', "not JSON"),
        (b"[1, 2]", "not a JSON object"),
        (b"{}", "none of the model's signals"),
        (b'{"flow": 1, "time": "soon"}', "is not a time"),
        (b'{"flow": 1, "time": [1]}', "time"),
        (b'{"flow": 1, "seq": "x"}', "must be a sequence number"),
        (b'{"flow": 1, "asset": {}}', "must be a number, or text"),
        (b'{"flow": 1, "asset": "%s"}' % (b"x" * 201), "at most 200 characters"),
        (b'{"flow": %s1%s}' % (b"[" * 1000, b"]" * 1000), "nested too deeply"),
        (b'{"flow": 1, "time": %s%s}' % (b"[" * 1000, b"]" * 1000), "must be a number, or text"),
        (b'{"flow": 1%s}' % b"".join(b',"%d":0' % n for n in range(20_000)), "20,000 keys"),
        (b'{"reset": "true"}', 'is written "reset": true'),
        (b'{"reset": true, "asset": "nobody"}', "which is no asset"),
        (b" " * MOST_LINE_BYTES + b"{}", "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_line_is_reported_and_changes_nothing(samples, watch, line, cause):
    found = watch([*samples[:5], line, *samples[5:10]])
    assert found.replies == watch(samples[:10]).replies
    assert found.said[-1].startswith("line 6: ")
    assert cause in found.said[-1]


@pytest.mark.parametrize("kind", ["diagnoser", "network"])
def test_no_value_under_any_key_stops_the_stream(
    model, network, samples, readings, watch, kind, tmp_path
):
    model, good = (model, samples[0]) if kind == "diagnoser" else (network, readings[0])
    good = without("time", [good])[0]
    values = [None, True, -1, 0, 2**63, 2**70, 1e308, -1e300, [], [0, 0], [[1]], [1, "x"], {}]
    values += [{"a": None}, "", "\0", "Bad", "1,5", "9:99", "2026-13-45T00:00:00"]
    values += ["0001-01-01T00:00:00+23:00"]
    keys, choose = (
        [*good, "asset", "run", "time", "seq", "reset"],
        random.Random(0).choice,
    )
    fuzzed = [good | {choose(keys): choose(values) for _ in range(2)} for _ in range(400)]
    found = watch([*fuzzed, good | {"asset": "last"}], model, tmp_path / "state")
    assert found.replies[-1] == watch([good | {"asset": "last"}], model).replies[0]
    assert watch([], model, tmp_path / "state").watcher.assets.keys() == found.watcher.assets.keys()


def test_a_reset_restarts_one_asset_and_ends_its_case(two_assets, watch):
    messages = [*two_assets[:300], RESET | {"asset": "a"}, *two_assets[300:]]
    replies = watch(messages).replies
    assert replies[300::2] == watch(two_assets[300::2]).replies
    assert replies[1::2] == watch(two_assets[1::2]).replies
    last = watch(messages[:301], episodes=True).replies[-1]
    assert (last["event"], last["asset"], last["diagnosis"]) == ("end", "a", "flow")


@pytest.mark.parametrize("stamp", ["time", "seq"])
@pytest.mark.parametrize("is_reset_stamped", [False, True])
def test_any_replay_leaves_the_same_belief(samples, watch, stamp, is_reset_stamped):
    if stamp == "seq":
        samples = [s | {"seq": n} for n, s in enumerate(without("time", samples))]
    reset = RESET | ({stamp: samples[119][stamp]} if is_reset_stamped else {})
    messages = [*samples[100:120], reset, *samples[120:140]]
    expected = watch(messages).replies
    for stop in range(15, 26):
        for again in (0, *range(15, stop)):
            replies = watch([*messages[:stop], *messages[again:]]).replies
            assert replies[-1] == expected[-1], (stop, again)
            if is_reset_stamped or (stop > 21 and again != 20):
                assert replies == expected, (stop, again)


def test_late_samples_are_reported_and_a_long_replay_is_counted(samples, watch):
    found = watch([*samples[:50], samples[3], samples[50], *samples[:60]])
    assert found.replies == watch(samples[:60]).replies
    assert (
        found.said[0] == "line 51: the sample at 2026-03-01T00:00:30 is repeated or late; skipped"
    )
    assert len(found.said) == 12
    assert found.said[-1].startswith("51 lines in a row")


@pytest.mark.parametrize("role", ["asset", "run", "time", "sequence"])
def test_a_mistyped_key_is_reported_and_not_taken_for_none(samples, watch, role):
    found = watch(samples[:2], **{role: "typo"})
    assert not found.replies
    assert found.said[0].startswith(f"line 1: has no key 'typo' for --{role}, but time, flow")


def test_a_reset_needs_no_time_even_where_the_key_is_named(samples, watch):
    found = watch([*samples[:3], RESET, *samples[:3]], time="time")
    assert (found.replies[3:], found.said) == (found.replies[:3], [])


def test_numbers_part_equal_times_and_may_start_over_as_time_goes_on(samples, watch):
    stamps = [(0, 7), (0, 8), (0, 8), (1, 0), (1, 1)]
    found = watch([samples[row] | {"seq": number} for row, number in stamps])
    assert [reply["seq"] for reply in found.replies] == [7, 8, 0, 1]


def test_a_reset_frees_an_asset_from_a_wrong_clock(samples, watch):
    wrong = [sample | {"time": f"2099-01-01T00:00:{n}0"} for n, sample in enumerate(samples[:2])]
    found = watch([*wrong, samples[1], RESET, *samples[2:9]])
    assert found.replies[2:] == watch(samples[2:9]).replies


def test_assets_past_the_limit_are_refused_but_old_runs_make_room(samples, watch, tmp_path):
    found = watch([samples[0] | {"asset": n} for n in range(4)], most_assets=3)
    assert len(found.replies) == 3
    assert "limit of 3 assets" in found.said[0]
    for row, run in enumerate([0, 1, 2, 0, 3, 4]):
        watch([samples[row] | {"run": run}], state=tmp_path / "s", most_assets=3)
    assert sorted(watch([], state=tmp_path / "s").watcher.assets) == ["0", "3", "4"]


def test_large_beliefs_lower_the_limit_on_assets(model, samples, watch, monkeypatch):
    size = sum(array.nbytes for array in model.start_filter().state().values())
    monkeypatch.setattr("faultwise.live.tracking.assets.MOST_BELIEF_BYTES", 2 * size)
    messages = [samples[0] | {"asset": n} for n in range(4)]
    assert [len(watch(messages, most_assets=most).replies) for most in (None, 3)] == [2, 3]


def test_lines_are_whole_however_the_bytes_come_and_an_endless_one_is_cut():
    text = b"one\n\ntwo\r\n" + b"x" * (3 * MOST_LINE_BYTES) + b"\nlast"
    for size in (4093, 2**16):
        *short, long, last = (
            line for lines in waiting_lines(io.BytesIO(text), size) for line in lines
        )
        assert (short, last) == ([b"one", b"", b"two\r"], b"last")
        assert MOST_LINE_BYTES < len(long) <= MOST_LINE_BYTES + size
    endless = SimpleNamespace(read1=lambda size: b"x" * size)
    assert len(next(waiting_lines(endless, 2**16))[0]) > MOST_LINE_BYTES
    assert [*waiting_lines(io.BytesIO(b"abc\nde\n"), 2)] == [[b"abc"], [b"de"]]


def test_memory_does_not_grow_with_the_stream(model, samples):
    text = b"".join(json.dumps(sample).encode() + b"\n" for sample in without("time", samples))
    watcher, used = Watcher(model), []
    tracemalloc.start()
    for _ in range(3):
        serve_pipe(watcher, io.BytesIO(text * 10), len)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[2] - used[1] < 3 * 3000


@pytest.mark.parametrize("kind", ["diagnoser", "network"])
def test_memory_does_not_grow_with_ever_new_keys_and_words(model, network, kind):
    watcher = Watcher(model if kind == "diagnoser" else network, complain=len)
    watcher.take([b'{"flow": 1}', b'{"flow": "x"}'])
    tracemalloc.start()
    for n in range(60):
        long = f"{n:x<100000}"
        sample = {"flow": long, "valve": long, long: 1, f"key {n}": long}
        assert watcher.take([json.dumps(sample).encode()])
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert used < 3 * 2**20
