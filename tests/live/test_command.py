import io
import json
import os
import pty
import signal
import sys
import time
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from rich.console import Console

from faultwise.cli import main
from faultwise.cli.watch_view import frame
from faultwise.errors import FaultwiseError
from faultwise.live.reporting import Reporter
from faultwise.live.tracking.assets import Asset

HOSTILE = '[red]\x1b[2J\x9b2J\n"=1+1'


def text_of(messages):
    return b"".join(json.dumps(message).encode() + b"\n" for message in messages)


def test_each_reply_comes_at_once_and_kill_9_loses_nothing(start, two_assets, watch, tmp_path):
    expected = watch(two_assets).replies
    first = start("--state", tmp_path / "state", bufsize=0)
    for sample, reply in zip(two_assets[:250], expected, strict=False):
        first.stdin.write(text_of([sample]))
        assert json.loads(first.stdout.readline()) == reply
    first.stdin.write(text_of(two_assets[250:400]))
    first.stdout.readline()
    first.kill()
    first.wait()

    second = start("--state", tmp_path / "state")
    output, errors = second.communicate(b"oops\n" + text_of(two_assets), timeout=60)
    replies = list(map(json.loads, output.splitlines()))
    assert 200 <= len(replies) <= 351
    assert replies == expected[-len(replies) :]
    assert errors.startswith(b"faultwise: line 1: not JSON")
    assert second.returncode == 0


@pytest.mark.parametrize("words", [[], ["--json"]])
def test_names_cannot_steer_a_terminal(model_file, samples, monkeypatch, words):
    ours, theirs = pty.openpty()
    sample = samples[0] | {"asset": HOSTILE}
    with os.fdopen(theirs, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        patch.setenv("TERM", "xterm")
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text_of([sample, sample]))))
        patch.setattr(sys, "stdout", terminal)
        patch.setattr(sys, "stderr", terminal)
        assert main(["watch", str(model_file), *words]) == 0
        print("the end", flush=True)
        shown = b""
        while b"the end" not in shown:
            shown += os.read(ours, 2**16)
    os.close(ours)
    assert b"normal" in shown
    assert b"[red]" in shown
    assert (b'"diagnosis"' in shown) == bool(words)
    assert b"\x1b[2J" not in shown
    assert "\x9b" not in shown.decode()


def test_the_view_puts_faulty_assets_first_and_fits_the_screen(samples, watch):
    healthy = [samples[0] | {"asset": f"pump {n}"} for n in range(50)]
    watcher = watch([*healthy, *(s | {"asset": "worst"} for s in samples[:150])]).watcher
    console = Console(file=io.StringIO(), width=80)
    console.print(frame(watcher, "pump.fw", 20))
    lines = console.file.getvalue().splitlines()
    assert "200 samples, 1 of 51 assets faulty" in lines[0]
    assert lines[3].split()[:2] == ["worst", "flow"]
    assert len(lines) < 20
    assert lines[-1].endswith("more")


def test_the_view_marks_a_second_fault_whose_name_holds_a_plus():
    chances = {"leak": 0.9, "A+ phase": 0.8, "wear": 0.1}
    reply = {"diagnosis": "leak", "probability": 0.9, "faults": "leak+A+ phase"}
    model = SimpleNamespace(normal="normal", faults=chances)
    belief = SimpleNamespace(probabilities=lambda: chances)
    asset = Asset("", model, belief, reply=reply | {"mode": "", "because": ""})
    table = frame(
        SimpleNamespace(assets={"": asset}, reporter=Reporter(print)), "", 20
    ).renderables[2]
    styles = {str(cell): cell.style for cell in table.columns[0].cells}
    assert styles == {"leak": "red", "A+ phase": "red", "wear": "yellow"}


def test_prometheus_serves_probabilities_on_loopback(samples, watch):
    parser = pytest.importorskip("prometheus_client.parser")
    from faultwise.live.prometheus import serving_metrics

    found = watch([b"oops", *(s | {"asset": HOSTILE} for s in samples[:150])], probabilities=True)
    with serving_metrics(found.watcher, "0") as url:
        assert url.startswith("http://127.0.0.1:")
        with build_opener(ProxyHandler({})).open(url) as response:
            page = response.read().decode()
        taken = url.split("/")[2]
        with (
            pytest.raises(FaultwiseError, match="another address"),
            serving_metrics(found.watcher, taken),
        ):
            pass
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in parser.text_string_to_metric_families(page)
        for sample in family.samples
    }
    assert values["faultwise_fault_probability", HOSTILE, "flow"] == found.replies[-1]["P(flow)"]
    assert values["faultwise_alarm", HOSTILE] == 1
    assert values["faultwise_size", HOSTILE, "flow"] == found.replies[-1]["size"]
    assert values["faultwise_open_case", HOSTILE, "flow"] == 1
    assert values["faultwise_samples_total", HOSTILE] == 150
    assert values["faultwise_skipped_total", "malformed"] == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--subscribe a/+", "needs a broker"),
        ("--period 0", "above 0"),
        ("--state MODEL", "also an input"),
        ("--prometheus web", "PORT or HOST:PORT"),
    ],
)
def test_a_bad_option_is_named(model_file, capsys, words, cause):
    words = [str(model_file) if word == "MODEL" else word for word in words.split()]
    assert main(["watch", str(model_file), *words]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("is_network", [False, True])
def test_ctrl_c_ends_the_wait_for_a_line(start, model_file, network, samples, readings, is_network):
    process = start(
        model=network if is_network else model_file,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    sample = (readings if is_network else samples)[0] | {"time": samples[0]["time"]}
    process.stdin.write(json.dumps(sample).encode() + b"\n")
    process.stdin.flush()
    process.stdout.readline()
    while psutil.Process(process.pid).status() != psutil.STATUS_SLEEPING:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert (process.wait(120), process.stderr.read()) == (130, b"")
