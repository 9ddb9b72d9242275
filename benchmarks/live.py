"""`faultwise watch` beside a bare Python loop and a bare subscription, and one step of a monitor.

python -m benchmarks.live [rate] [lockstep] [memory] [step] [opcua] [--samples N]

Each figure is by the wall clock, from the first reply to the last, so start-up is left out.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import polars as pl

import faultwise as fw
from benchmarks.measure import cpu_seconds, show

BARE_LOOP = """
import json, sys
reply = json.loads(sys.argv[1])
for line in sys.stdin:
    json.loads(line)
    sys.stdout.write(json.dumps(reply) + "\\n")
    sys.stdout.flush()
"""
BARE_SUBSCRIPTION = """
import asyncio, sys
from pathlib import Path
from asyncua import Client
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

class Counter:
    count = 0
    def datachange_notification(self, node, value, data):
        self.count += 1
        if self.count % 10 == 0:
            print(flush=True)

async def main(url, folder):
    client = Client(url, timeout=60, watchdog_intervall=60)
    files = await client.setup_self_signed_certificate(folder / "bare.pem", folder / "bare.der")
    await client.set_security(SecurityPolicyBasic256Sha256, *files)
    async with client:
        nodes = [client.get_node_from_string(f"ns=1;s=sensor_{n}") for n in range(10)]
        subscription = await client.create_subscription(100, Counter())
        await subscription.subscribe_data_change_many(nodes, queuesize=10_000, sampling_interval=0)
        await asyncio.Future()

asyncio.run(main(sys.argv[1], Path(sys.argv[2])))
"""
PARTS = ("rate", "lockstep", "memory", "step", "opcua")
START = np.datetime64("2026-01-01T00:00:00")


def plant(signals, rows, seed, faulty=False):
    """Noisy mixtures of three slow causes. If `faulty`, a sensor is off in 100 rows of 1,000."""
    random = np.random.default_rng(seed)
    causes = np.sin(np.arange(rows)[:, None] / [7, 19, 43]) + random.normal(0, 0.3, (rows, 3))
    values = causes @ np.random.default_rng(0).normal(size=(3, signals))
    values += random.normal(0, 0.05, values.shape)
    for number, start in enumerate(range(900, rows, 1000) if faulty else ()):
        values[start : start + 100, number % signals] += 1.0
    table = pl.DataFrame(values.round(4), [f"sensor_{n}" for n in range(signals)], orient="row")
    return table.insert_column(0, pl.Series("time", (START + np.arange(rows)).astype(str)))


def write_stream(path, samples, assets):
    """The assets take turns. Each is at its own point of one long run."""
    row = np.arange(samples)
    turn, asset = np.divmod(row, assets)
    log = plant(10, samples, 1, faulty=True)[(asset * (samples // assets) + turn) % samples]
    log.with_columns(asset=pl.format("pump-{}", pl.Series(asset))).write_ndjson(path)
    return path


@contextmanager
def running(command, source):
    with subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE) as process:
        yield process


def piped_rate(command, stream):
    with (
        running(["cat", stream], None) as feeder,
        running(command, feeder.stdout) as process,
    ):
        process.stdout.read1(2**20)
        start, count = time.perf_counter(), 0
        while chunk := process.stdout.read1(2**20):
            count, stop = count + chunk.count(b"\n"), time.perf_counter()
    return count / (stop - start)


def lockstep_rate(command, stream):
    """Each line is sent only when the last has been answered."""
    with stream.open("rb") as source, running(command, subprocess.PIPE) as process:
        for count, line in enumerate(islice(source, 30_000)):
            process.stdin.write(line)
            process.stdin.flush()
            process.stdout.readline()
            if not count:
                start = time.perf_counter()
        return count / (time.perf_counter() - start)


def compare(title, rate_of, watch, streams, folder):
    head = b"".join(islice(streams[1].open("rb"), 2_000))
    replies = subprocess.run(watch, input=head, capture_output=True, check=True).stdout.splitlines()
    mean = np.mean([*map(len, replies)])
    usual = min(replies, key=lambda reply: abs(len(json.dumps(json.loads(reply))) - mean))

    def best(command, assets):
        rates = []
        for _ in range(3):
            (folder / "state").unlink(missing_ok=True)
            rates.append(rate_of(command, streams[assets]))
        return max(rates)

    bare = best([sys.executable, "-c", BARE_LOOP, usual], 1)
    one, many = best(watch, 1), best(watch, 1000)
    kept = [best([*watch, "--state", folder / "state"], assets) for assets in streams]
    rows = [
        ("bare loop", bare, "", ""),
        ("watch, one asset", one, f"{one / bare:.2f} of the bare loop", "at least 0.33"),
        ("watch, 1,000 assets", many, f"{many / one:.2f} of one asset", "at least 0.5"),
        ("one asset, with --state", kept[0], f"{kept[0] / one:.2f} of that without", ""),
        ("1,000 assets, with --state", kept[1], f"{kept[1] / many:.2f} of that without", ""),
    ]
    header = ("", "samples a second", "ratio", "target")
    show(title, header, [(name, f"{rate:,.0f}", *rest) for name, rate, *rest in rows])


def memory(watch, folder, samples):
    stream, marks = write_stream(folder / "long.jsonl", samples, 1), []
    with running(["cat", stream], None) as feeder, running(watch, feeder.stdout) as process:
        for count, _ in enumerate(process.stdout, 1):
            # The last mark comes early enough for the process to be still there.
            if count in (samples // 10, samples // 2, samples - 2_000):
                resident = subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])
                marks.append((f"{count:,}", f"{int(resident) / 1024:.1f}", "flat"))
    show("Resident memory of watch", ("samples", "MB", "target"), marks)


def step(samples):
    rows = []
    for signals, target in ((10, ""), (52, "about 40")):
        monitor = fw.Monitor(fw.Diagnoser().fit(plant(signals, 3_000, 0)))
        stream = list(islice(cycle(plant(signals, 2_000, 1, faulty=True).to_dicts()), samples))
        spent = cpu_seconds(lambda monitor=monitor, stream=stream: list(map(monitor.step, stream)))
        rows.append((signals, spent / samples * 1e6, target))
    show("Monitor(diagnoser).step", ("signals", "microseconds", "target"), rows)


async def subscribed_rates(command_for, log, folder):
    """Values a second that reach a client from asyncua's server, and a CPU second of the client.

    The client writes a line for each row. The server writes as fast as it can, but stays within
    its queues, so that nothing is lost.
    """
    from asyncua import Server, ua
    from asyncua.crypto.cert_gen import setup_self_signed_certificate
    from cryptography.x509 import ExtendedKeyUsageOID

    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"opc.tcp://127.0.0.1:{probe.getsockname()[1]}"
    server, key, certificate = Server(), folder / "server.pem", folder / "server.der"
    await server.init()
    uri, uses = server.get_application_uri(), [ExtendedKeyUsageOID.SERVER_AUTH]
    await setup_self_signed_certificate(key, certificate, uri, socket.gethostname(), uses, {})
    await server.load_private_key(key)
    await server.load_certificate(certificate)
    server.set_endpoint(url)
    server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    nodes = [ua.NodeId(name, 1) for name in log.columns[1:]]
    for node in nodes:
        name = ua.QualifiedName(node.Identifier)
        await server.nodes.objects.add_variable_with_id(node, name, ua.Variant.double(0.0))

    async def write(stamp, *values):
        moment = datetime.fromisoformat(f"{stamp}Z")
        for node, value in zip(nodes, values, strict=True):
            reading = ua.DataValue(ua.Variant.double(value), SourceTimestamp=moment)
            await server.write_attribute_value(node, reading)

    def cpu_of(process):
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    await write(*log.row(0))
    async with server:
        settings = os.environ | {"XDG_CONFIG_HOME": str(folder)}
        client = await asyncio.create_subprocess_exec(
            *command_for(url), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=settings
        )
        await client.stdout.readuntil()
        start, spent = time.perf_counter(), cpu_of(client)
        for row in range(1, len(log) + 5_000):
            if row < len(log):
                await write(*log.row(row))
                await asyncio.sleep(0)
            if row > 5_000:
                await client.stdout.readuntil()
        seconds, spent = time.perf_counter() - start, cpu_of(client) - spent
        client.terminate()
        await client.communicate()
    return (len(log) - 1) * len(nodes) / np.array([seconds, spent])


def opcua(watch, folder, samples):
    log = plant(10, samples, 1, faulty=True)
    # A bare subscription hears only of changes, so no value may repeat.
    log = log.with_columns(pl.exclude("time") + pl.int_range(pl.len()) % 2 * 1e-6)

    def best(command_for):
        rates = [asyncio.run(subscribed_rates(command_for, log, folder)) for _ in range(3)]
        return np.max(rates, axis=0)

    bare = best(lambda url: [sys.executable, "-c", BARE_SUBSCRIPTION, url, folder])
    ours = best(lambda url: [*watch, "--opcua", url])
    rows = [
        ("bare subscription", *(f"{rate:,.0f}" for rate in bare), ""),
        ("watch --opcua", *(f"{rate:,.0f}" for rate in ours), ""),
        ("ratio", *(f"{ratio:.2f}" for ratio in ours / bare), "at least 0.5"),
    ]
    header = ("", "values a second", "values a CPU second of the client", "target")
    show("10 signals over OPC UA, encrypted, on loopback", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--samples", type=int, default=1_000_000, help="a fifth go to each rate")
    arguments = parser.parse_args()
    parts, samples = arguments.parts or PARTS, arguments.samples
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fw.Diagnoser().fit(plant(10, 3_000, 0)).save(folder / "model.fw")
        watch = [sys.executable, "-m", "faultwise", "watch", folder / "model.fw"]
        streams = {n: write_stream(folder / f"{n}.jsonl", samples // 5, n) for n in (1, 1000)}
        if "rate" in parts:
            compare("10 signals, through a pipe", piped_rate, watch, streams, folder)
        if "lockstep" in parts:
            compare("The same, one line at a time", lockstep_rate, watch, streams, folder)
        if "memory" in parts:
            memory(watch, folder, samples)
        if "step" in parts:
            step(samples // 50)
        if "opcua" in parts:
            opcua(watch, folder, samples // 100)


if __name__ == "__main__":
    main()
