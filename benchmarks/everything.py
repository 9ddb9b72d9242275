"""Every command and public call, on a small input and on one ten times the usual size.

    python -m benchmarks.everything [--tiny] [WORD ...]

Each job is a whole process, start-up included. WORDs choose the jobs whose names hold one of them.
The inputs are generated here, and no default was tuned on them. After an install or a change to a
kernel, run --tiny first, so that no compiling is timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import show


class Size(NamedTuple):
    rows: int
    """Of each log and stream, with 12 signals. The table of queries has a tenth as many."""
    nodes: int
    """Of the network, and of the ontology."""
    assets: int


TINY, SMALL = Size(1200, 8, 2), Size(2000, 10, 2)
LARGE = Size(100_000, 500, 20)
"""Ten times the usual 10,000 rows, 50 nodes and 2 assets."""

SIGNALS = [f"stage{stage}_temp" for stage in range(12)]
PLANT = "--ontology plant.ttl --bind bindings.csv"

COMMANDS = [
    "--help",
    "demo",
    "fit labelled.csv --label fault -o model.fw",
    f"fit healthy.csv {PLANT} -o healthy.fw",
    "diagnose model.fw today.csv -o out.csv",
    "diagnose model.fw today.csv -o out.parquet --report out.html",
    "diagnose system.toml flows.csv -o out.csv",
    "evaluate model.fw today.csv",
    "watch model.fw",
    "fit fleet -o models --redo",
    "diagnose models fleet -o results --redo",
    "query net.bif n7=bad --explain --next-test",
    "query net.bif n7=bad --method sampling",
    "query net.bif --table cases.csv -o out.csv",
    "export net.bif -o out.xdsl",
    "export net.bif -o out.c",
    "learn healthy.csv -o out.bif",
    "indicators labelled.csv --label fault",
    "ontology inspect plant.ttl",
    "ontology suggest plant.ttl --log healthy.csv -o suggested.csv",
    "ontology skeleton plant.ttl --bind bindings.csv -o skeleton.csv",
    "fit healthy.csv --rules rules.toml --when stage0_temp>75 -o ruled.fw",
    "fit healthy.csv --like healthy.fw -o like.fw",
    "show model.fw",
    "export model.fw -o out.c",
    "diagnose healthy.fw today.csv -o out.parquet --cases out-cases.csv",
    "update healthy.fw today.csv -o updated.fw",
    "backtest healthy.fw today.csv --failures failures.csv --horizon 100",
]

PRELUDE = """
import json
import faultwise as fw
from importlib import import_module
part = lambda name: import_module(f"faultwise.{name}")
net = lambda: fw.read_network("net.bif")
samples = lambda path: map(json.loads, open(path))
"""
CALLS = {
    "read_log": "part('logs').read_log('labelled.csv')",
    "read_table, write_table": "logs = part('logs')\n"
    "logs.write_table(logs.read_table('today.csv'), 'out.csv')",
    "Diagnoser.fit, save": "fw.Diagnoser().fit('healthy.csv').save('out.fw')",
    "load, diagnose": "fw.load('model.fw').diagnose('today.csv')",
    "evaluate, write_report": "found = fw.load('model.fw').evaluate('today.csv')\n"
    "fw.write_report(found, 'out.html')",
    "Monitor.step, learned": "m = fw.Monitor(fw.load('model.fw'))\n"
    "for sample in samples('today.jsonl'): m.step(sample)",
    "Monitor.step, run, smooth": "m = fw.Monitor(fw.read_network('system.toml'))\n"
    "for sample in samples('flows.jsonl'): m.step(sample)\n"
    "m.run('flows.csv'), m.smooth('flows.csv')",
    "fit_fleet, diagnose_fleet": "fw.fit_fleet('fleet', 'm', redo=True)\n"
    "fw.diagnose_fleet('m', 'fleet', 'r', redo=True)",
    "read_network, write_network, draw": "n = net(); fw.write_network(n, 'out.net'); n.draw()",
    "compile, query, query_batch": "c = fw.compile(net()); c.query({'n7': 'bad'})\n"
    "c.query_batch('cases.csv')",
    "learn_structure, Knowledge": "known = fw.Knowledge(max_parents=3)\n"
    "fw.learn_structure('healthy.csv', knowledge=known)",
    "learn_network, log_likelihood": "n = fw.learn_network('healthy.csv', dynamic=True)\n"
    "part('learning').log_likelihood(n, 'today.csv')",
    "sample, learn_parameters": "n, learning = net(), part('learning')\n"
    "learning.learn_parameters(n, learning.sample(n, 10_000))",
    "arc_strength": "part('structure').arc_strength('healthy.csv', resamples=4)",
    "IndicatorTree": "fw.IndicatorTree().fit('labelled.csv', 'fault').predict('today.csv')",
    "read_ontology": "fw.read_ontology('plant.ttl').dependence('p:Stage0', 'p:Stage7')",
}

MAKERS = {"model.fw": COMMANDS[2], "healthy.fw": COMMANDS[3], "models": COMMANDS[9]}
"""The jobs whose output other jobs read."""

JOBS = {command: ["-m", "faultwise", *command.split()] for command in COMMANDS} | {
    name: ["-c", PRELUDE + code] for name, code in CALLS.items()
}


def kiln(rows, seed, faulty=True):
    """Heated stages in a row, each following the load and the stage before. Three can foul."""
    import numpy as np
    import polars as pl
    from scipy.signal import lfilter

    random = np.random.default_rng(seed)
    load, air = lfilter([0.2], [1, -0.98], random.normal(size=(2, rows)))
    block = np.arange(rows) // 100
    fouled = np.where(faulty & (block % 2 == 1), 2 + 3 * (block // 2 % 3), -1)
    columns, heat = {"time": 10 * np.arange(rows)}, air
    for stage, name in enumerate(SIGNALS):
        heat = 0.6 * heat + np.cos(stage) * load + 0.1 * load**2 + 1.5 * (fouled == stage)
        columns[name] = (80 + heat + random.normal(0, 0.1, rows)).round(3)
    if faulty:
        columns["fault"] = [f"fouled_{stage}" if stage >= 0 else "normal" for stage in fouled]
    return pl.DataFrame(columns)


def write_networks(size):
    import numpy as np
    import polars as pl

    from faultwise.learning import sample
    from faultwise.network import Network, Node, write_network

    random, nodes = np.random.default_rng(4), []
    for at in range(size.nodes):
        parents = [f"n{parent}" for parent in random.permutation(range(max(at - 5, 0), at))[:2]]
        table = random.dirichlet([3, 1, 1], (3,) * len(parents))
        faults = ["bad"] if at < 3 else []
        nodes.append(Node(f"n{at}", ["ok", "poor", "bad"], table, parents=parents, faults=faults))
    write_network(Network(nodes), "net.bif")
    sample(Network(nodes), size.rows // 10)[:, 3:23].write_csv("cases.csv")

    parts = ['[components.bus]\ntype = "power_source"']
    for line in range(3):
        parts += [
            f'[components.pump{line}]\ntype = "pump"\npower = "bus"\nrecovery = 0.01',
            f'[components.flow{line}]\ntype = "sensor"\nmeasures = "pump{line}"\nthresholds = [5]',
        ]
    Path("system.toml").write_text("\n".join(parts))
    stopped = np.arange(size.rows) // 100 % 10
    flows = pl.DataFrame({f"flow{line}": 40.5 * (stopped != 3 * line + 1) for line in range(3)})
    flows.write_csv("flows.csv")
    flows.write_ndjson("flows.jsonl")


def write_inputs(size):
    kiln(size.rows, 1).write_csv("labelled.csv")
    kiln(size.rows, 2, faulty=False).write_csv("healthy.csv")
    today = kiln(size.rows, 3)
    today.write_csv("today.csv")
    today.drop("fault").write_ndjson("today.jsonl")
    Path("failures.csv").write_text("time,component\n1900,stage2\n")
    law = "stage1_temp ~ a + b*stage0_temp + c*stage2_temp + d*stage3_temp"
    Path("rules.toml").write_text(f'[[rule]]\nholds = "{law}"\nhigh = ["fouled"]\n')
    Path("fleet").mkdir()
    for asset in range(size.assets):
        kiln(size.rows // size.assets, 10 + asset, faulty=False).write_csv(f"fleet/kiln{asset}.csv")
    write_networks(size)
    lines = ["@prefix p: <https://example.org/kiln/> . @prefix seas: <https://w3id.org/seas/> ."]
    lines += [
        f"p:Stage{at // 3} seas:hasSubSystem p:Stage{at + 1} ." for at in range(size.nodes + 4)
    ]
    Path("plant.ttl").write_text("\n".join(lines))
    bound = (f"{name},p:Stage{stage}\n" for stage, name in enumerate(SIGNALS))
    Path("bindings.csv").write_text("column,component\n" + "".join(bound))


def prepared(folder, size):
    """Inputs are made in another process, as a child's peak memory starts at its parent's."""
    folder.mkdir()
    code = f"import os; from {__spec__.name} import *; os.chdir({str(folder)!r}); "
    subprocess.run([sys.executable, "-c", f"{code}write_inputs({size})"], check=True)
    return folder


def measured(name, folder):
    """Seconds on the wall, and the peak megabytes of the largest process."""
    for made, maker in MAKERS.items():
        if name != maker and made in " ".join(JOBS[name]) and not (folder / made).exists():
            measured(maker, folder)
    with (folder / "today.jsonl").open() as stream, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        pipes = {"stdin": stream, "stdout": subprocess.DEVNULL, "stderr": errors}
        process = subprocess.Popen([sys.executable, *JOBS[name]], cwd=folder, **pipes)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode:
            errors.seek(0)
            print(f"FAILED {name}: {errors.read()[-600:]}", file=sys.stderr)
            return float("nan"), float("nan")
    return seconds, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--tiny", action="store_true", help="compile, and see that every job works")
    arguments = parser.parse_args()
    names = [name for name in JOBS if any(word in name for word in arguments.words or [""])]
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.tiny:
            tiny = prepared(Path(scratch, "tiny"), TINY)
            for name in names:
                measured(name, tiny)
                print(f"ran {name}", file=sys.stderr)
            return
        folders = prepared(Path(scratch, "small"), SMALL), prepared(Path(scratch, "large"), LARGE)
        header = ["job", "small s", "large s", "growth", "small MB", "large MB", "growth"]
        show(f"{SMALL} against {LARGE}", header, (compared(name, folders) for name in names))


def compared(name, folders):
    (small, low), (large, high) = (measured(name, folder) for folder in folders)
    return name, small, large, large / small, f"{low:.0f}", f"{high:.0f}", high / low


if __name__ == "__main__":
    main()
