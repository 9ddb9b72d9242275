import io
import json
import sys

import pytest

import faultwise as fw
from faultwise.cli import main
from faultwise.live import Watcher, serve_pipe


def signals(sample):
    return {key: value for key, value in sample.items() if key != "time"}


NESTINGS = {
    "one object": lambda s: {"Time": s["time"], "ENERGY": signals(s)},
    "some": lambda s: {k: s[k] for k in list(s)[:3]} | {"x": {k: s[k] for k in list(s)[3:]}},
    "deep": lambda s: {"header": {"timestamp": s["time"]}, "a": {"b": {"c": signals(s)}}},
    "values": lambda s: s | {k: {"value": v, "unit": "x"} for k, v in signals(s).items()},
    "telegraf": lambda s: {"fields": signals(s), "name": "pump", "timestamp": s["time"]},
    "a list": lambda s: [s],
    "a list within": lambda s: {"gateway": 1, "records": [{"ts": s["time"], "values": signals(s)}]},
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_nested_keys_feed_the_signals_that_they_end_with(samples, watch, verdicts, nesting):
    samples = [sample for n, sample in enumerate(samples) if n % 40 < 36]
    found = watch(list(map(NESTINGS[nesting], samples)))
    assert verdicts(found.replies) == verdicts(watch(samples).replies)
    assert not found.said


@pytest.mark.parametrize("between", [".", "_", "/"])
def test_a_whole_path_tells_keys_of_one_name_apart(make_log, log, watch, verdicts, between):
    paths = {"flow": ("in", "p"), "head": ("out", "p"), "power": ("ENERGY", "Power")}
    names = {name: between.join(path) for name, path in paths.items()}
    model = fw.Diagnoser().fit(make_log(600, 0).rename(names))
    messages = [
        {k: v for k, v in s.items() if k not in paths}
        | {outer: {inner: s[name]} for name, (outer, inner) in paths.items()}
        for s in log.to_dicts()
    ]
    assert verdicts(watch(messages, model).replies) == verdicts(model.diagnose(log.rename(names)))


def test_a_name_that_stands_twice_feeds_nothing_and_is_reported(samples, watch, verdicts):
    rest = [{key: value for key, value in s.items() if key != "head"} for s in samples]
    found = watch([s | {"in": {"head": 1}, "out": {"head": 2}} for s in rest])
    assert verdicts(found.replies) == verdicts(watch(rest).replies)
    assert "in.head, out.head could each be 'head'" in found.said[0]


def test_objects_that_feed_one_signal_by_turns_are_reported(two_assets, watch):
    found = watch([{s["asset"]: {k: s[k] for k in list(s)[2:]}} for s in two_assets])
    [remark] = found.said
    assert "b.flow feeds 'flow', as a.flow did" in remark


def test_a_nested_key_may_name_the_asset(two_assets, watch, verdicts):
    expected = verdicts(watch(two_assets).replies)
    for nest, options in (
        (lambda name: {"device": {"id": name}}, {}),
        (lambda name: {"tags": {"asset": name}}, {}),
        (lambda name: {"meta": {"who": name}}, {"asset": "meta.who"}),
    ):
        messages = [{k: s[k] for k in list(s)[1:]} | nest(s["asset"]) for s in two_assets]
        assert verdicts(watch(messages, **options).replies) == expected


@pytest.mark.parametrize(
    "line",
    [
        '{"time": 1, "pressure": 2}',
        '{"ENERGY": {"Voltage": 230}}',
        '{"tag": "door", "value": 1}',
        '[{"tag": "door", "value": 1}]',
        "time,flow,head",
    ],
)
def test_a_stream_that_feeds_no_signal_is_an_error(model_file, monkeypatch, capsys, line):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{line}\n".encode() * 3)))
    assert main(["watch", str(model_file)]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert "no signal was fed by 3 messages; expected the model's signals (flow, head" in last


def test_a_stream_with_no_readable_value_is_an_error(model, samples):
    for value in ("high", [1, 2], {"min": 1}):
        line = json.dumps(dict.fromkeys(signals(samples[0]), value)).encode() + b"\n"
        with pytest.raises(fw.FaultwiseError, match="no signal was fed by 3 messages"):
            serve_pipe(Watcher(model, complain=len), io.BytesIO(line * 3), len)


def test_an_endless_stream_that_feeds_no_signal_is_given_up(model):
    class Endless:
        def read1(self, size):
            return b'{"pressure": 2}\n' * 100

    with pytest.raises(fw.FaultwiseError, match="no signal was fed by 1,000 messages"):
        serve_pipe(Watcher(model, complain=len), Endless(), len)


def test_an_empty_stream_and_a_pure_replay_are_no_error(model, samples, tmp_path):
    text = b"".join(json.dumps(sample).encode() + b"\n" for sample in samples[:9])
    sent = []
    for part in (b"", text, b"oops\n" + text):
        with Watcher(model, state=tmp_path / "state", complain=len) as watcher:
            serve_pipe(watcher, io.BytesIO(part), sent.append)
    assert b"".join(sent).count(b"\n") == 9
