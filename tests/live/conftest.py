import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.live import Watcher, WatchOptions


def pump_log(rows, seed, leak=None):
    """Four sensors on one load and a valve, read every ten seconds."""
    random = np.random.default_rng(seed)
    load = np.sin(np.arange(rows) / 9 + seed) + random.normal(0, 0.3, rows)
    names = ("flow", "head", "power", "speed")
    columns = {n: (i + 1) * load + random.normal(0, 0.05, rows) for i, n in enumerate(names)}
    if leak:
        columns["flow"][slice(*leak)] += 2
    times = np.datetime64("2026-03-01T00:00:00") + np.arange(rows) * 10
    valve = random.choice(["open", "shut"], rows)
    return pl.DataFrame({"time": times.astype(str), **columns, "valve": valve})


@pytest.fixture(scope="session")
def make_log():
    return pump_log


@pytest.fixture(scope="session")
def verdicts():
    """The diagnoses in some replies, or in a table from `diagnose`, without the keys they echo."""

    def extract(replies):
        rows = replies.to_dicts() if isinstance(replies, pl.DataFrame) else replies
        return [(row["diagnosis"], row["probability"], row["because"], row["size"]) for row in rows]

    return extract


@pytest.fixture(scope="session")
def model():
    return fw.Diagnoser().fit(pump_log(1500, 0))


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "pump.fw"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def log():
    return pump_log(300, 1, leak=(100, 200))


@pytest.fixture
def samples(log):
    return log.to_dicts()


@pytest.fixture(scope="session")
def two_assets(log):
    """Interleaved. The second is still faulty at the end."""
    logs = {"a": log, "b": pump_log(300, 2, leak=(220, 300))}
    return [
        {"asset": name, **own.row(i, named=True)} for i in range(300) for name, own in logs.items()
    ]


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """A component file."""
    path = tmp_path_factory.mktemp("network") / "cooling.toml"
    path.write_text(
        "[components]\n"
        'battery = { type = "power_source" }\n'
        'pump = { type = "pump", power = "battery", failure = 0.002, recovery = 0.1 }\n'
        'volts = { type = "sensor", measures = "battery", thresholds = [24] }\n'
        'flow = { type = "sensor", measures = "pump", thresholds = [5] }\n'
    )
    return path


@pytest.fixture
def readings():
    """For the network. The flow stops, and three samples are lost soon after."""
    steps = [step for step in range(27) if step not in (12, 13, 14)]
    return [{"time": 5 * n, "volts": 27.4, "flow": 0.2 if n > 10 else 41.0} for n in steps]


@pytest.fixture
def watch(model):
    """Watch some messages in batches, from start to clean finish. One may come with its topic."""

    def run(messages, model=model, state=None, batch=7, **options):
        pairs = [m if isinstance(m, tuple) else (None, m) for m in messages]
        topics = [topic for topic, _ in pairs]
        lines = [m if isinstance(m, bytes) else json.dumps(m).encode() for _, m in pairs]
        replies, said = [], []
        with Watcher(model, WatchOptions(**options), state, said.append) as watcher:
            for at in range(0, len(lines), batch):
                replies += watcher.take(lines[at : at + batch], topics[at : at + batch])
                watcher.delivered()
            replies += watcher.finish()
        return SimpleNamespace(replies=[reply for _, reply in replies], said=said, watcher=watcher)

    return run


@pytest.fixture
def start(model_file):
    """Start `faultwise watch` as a process, which does not outlive the test."""
    started = []

    def launch(*words, model=model_file, **options):
        command = [sys.executable, "-m", "faultwise", "watch", model, *map(str, words)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, **pipes | options))
        return started[-1]

    yield launch
    for process in started:
        with process:
            process.kill()
