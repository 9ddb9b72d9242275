"""The filters' speed beside pyAgrum's loop, their error, their honesty and their memory.

python -m benchmarks.filters [speed] [accuracy] [particles] [honesty] [agreement] [memory] [--tiny]
"""

import re
import resource
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import polars as pl

import faultwise as fw
from benchmarks.measure import cpu_seconds, run_parts, show
from faultwise.filtering import diagnose_log
from faultwise.network import prune
from tests.filtering.plants import (
    branches,
    chain_plant,
    fault_matrix,
    shared_alarm,
    simulate,
    tangle,
)

ENGINES = ("ShaferShenoyInference", "LazyPropagation")


class AgrumLoop:
    """One reused engine on the pruned network, with the marginals fed back by hand."""

    def __init__(self, network, belief, engine):
        import pyagrum

        uniform = {name: np.full(len(p), 1 / len(p)) for name, p in belief.items()}
        pruned, self.net = prune(network, uniform), pyagrum.BayesNet()
        for node in pruned:
            self.net.add(pyagrum.LabelizedVariable(node.name, "", list(node.states)))
        for node in pruned:
            # pyAgrum's tables list the parent added last first.
            for parent in reversed(node.parents):
                self.net.addArc(parent, node.name)
            self.net.cpt(node.name).fillWith(node.table.ravel().tolist())
        self.engine, self.belief = getattr(pyagrum, engine)(self.net), belief
        self.engine.setNumberOfThreads(1)
        self.engine.setTargets({f"{name}_1" for name in belief})

    def step(self, sample):
        evidence = {f"{name}_0": marginal for name, marginal in self.belief.items()}
        self.engine.updateEvidence(evidence | {f"{name}_1": v for name, v in sample.items()})
        self.engine.makeInference()
        self.belief = {name: self.engine.posterior(f"{name}_1").tolist() for name in self.belief}
        return self.belief


def started(network, sample, engine=ENGINES[0]):
    """A factored monitor and pyAgrum's loop, both after the first sample."""
    monitor = fw.Monitor(network, "factored")
    first = monitor.step(sample)
    belief = {name: list(first[name].values()) for name in network.persistent}
    return monitor, AgrumLoop(network, belief, engine)


def per_step(follower, samples, passes, shown=(), reset=None):
    """Each step is followed by a look at one probability of each node `shown`."""

    def work():
        for _ in range(passes):
            if reset:
                reset()
            for sample in samples:
                now = follower.step(sample)
                for name in shown:
                    now[name]["ok"]

    return cpu_seconds(work) / (passes * len(samples))


def speed(tiny):
    rows = []
    for stages, targets in ((2, (200, 30)),) if tiny else ((12, (200, 30)), (126, (500, 10))):
        network = chain_plant(stages)
        samples = simulate(network, 5 if tiny else 200, seed=0)
        loops = (started(network, samples[0], engine)[1] for engine in ENGINES)
        peer = min(per_step(loop, samples[1:], 1) for loop in loops)
        for method, target, passes in zip(("factored", "auto"), targets, (20, 2), strict=True):
            monitor = fw.Monitor(network, method)
            monitor.step(samples[0]), monitor.step(samples[1]), monitor.step(samples[2])
            one, every = (
                per_step(monitor, samples, passes, shown, monitor.reset)
                for shown in (["part1"], network.persistent)
            )
            figures = peer * 1e6, one * 1e6, peer / one, every * 1e6, peer / every
            rows.append((4 * stages, method, *figures, target))
    header = ("Nodes", "Filter", "pyAgrum, µs", "One node read", "Ratio", "All health", "Ratio")
    show("step(sample)[node][state] with every sensor read, µs", (*header, "Target"), rows)


def faulty_runs(network, faults, runs, read=None):
    """Runs in which, besides those that come by chance, some faults start at random steps."""
    random = np.random.default_rng(0)
    for seed in range(runs):
        forced = [
            (random.integers(5, 60), name, random.integers(1, len(network.later[name].states)))
            for name in random.choice(network.persistent, faults, replace=False)
        ]
        yield pl.DataFrame(simulate(network, 100, seed, read, forced))


def accuracy(tiny):
    runs, alarm, chain = 1 if tiny else 10, shared_alarm(), chain_plant(4)
    matrix, wearing = fault_matrix(17, 11, seed=0), chain_plant(4, rate=0.01, recovery=0.05)
    confirmed = pl.DataFrame({"alarm": ["on"] * 50, "check": [None] * 40 + ["on"] * 10})
    silent = list(faulty_runs(chain, 2, runs, ["reading1", "reading3"]))
    flickering, tangled = fault_matrix(15, 10, 1, 0.01, 0.05), tangle(1, 10, 8, stay=0.95)
    cases = [
        ("Shared symptom", alarm, [confirmed]),
        ("Double faults, 8 health nodes", chain, list(faulty_runs(chain, 2, runs))),
        ("Double faults, 17 parts, 11 alarms", matrix, list(faulty_runs(matrix, 2, runs))),
        ("Chain, faults at 0.01 a step", wearing, list(faulty_runs(wearing, 0, runs))),
        ("15 parts, faults at 0.01 a step", flickering, list(faulty_runs(flickering, 0, runs))),
        ("Random tables, 10 health nodes", tangled, list(faulty_runs(tangled, 0, runs))),
    ]
    judged = [(*case, fw.Monitor(case[1], "exact").run(case[2])) for case in cases]
    # A plant's first four stages are the small plant, and no reading bears on the others.
    exact = fw.Monitor(chain, "exact").run(silent)
    judged.append(("504 nodes, 2 sensors read", chain_plant(8 if tiny else 126), silent, exact))
    for rate, recovery in ((1e-4, 0.01), (1e-3, 0.0)):
        title = f"252 nodes, all read, faults at {rate:g}"
        judged.append((title, *branching(3 if tiny else 21, rate, recovery, runs)))
    rows = []
    for title, network, logs, exact in judged:
        tables = (fw.Monitor(network, m).run(logs) for m in ("auto", "mixture", "factored"))
        errors = [abs(t.select(exact.columns).to_numpy() - exact.to_numpy()).max(1) for t in tables]
        rows.append((title, *(float(e.max()) for e in errors), float((errors[1] > 0.01).mean())))
    header = ("Plant", "Default (target 0.01)", "Mixture", "Factored", "Mixture's rows past 0.01")
    show("Largest error of any health posterior", header, rows)


def branching(chains, rate, recovery, runs):
    """A plant past the exact limit, its runs, and the exact posteriors of all chains but the first.

    The flow that feeds them is read, so each is independent of the rest and has a small twin.
    """
    network = chain_plant(3 * chains, rate, recovery, length=3)
    read = ["flow0", *(f"reading{stage}" for stage in range(1, 3 * chains))]
    logs = list(faulty_runs(network, 2, runs, read))
    twin, columns = fw.Monitor(chain_plant(4, rate, recovery), "exact"), {}
    for before in range(2, 3 * chains - 1, 3):
        own = {f"reading{at}": f"reading{before + at}" for at in (1, 2, 3)}
        table = twin.run([log.select("flow0", **own) for log in logs])
        for column in table:
            kind, stage, state = re.fullmatch(r"(\D+)(\d)(=.+)", column.name).groups()
            if int(stage):
                columns[f"{kind}{before + int(stage)}{state}"] = column
    return network, logs, pl.DataFrame(columns)


def particles(tiny):
    """Faults start after 300 steps. Each run has a log and a particle seed of its own."""
    quiet, runs, rows = (10, 1, []) if tiny else (300, 5, [])

    def lines(count, **rates):
        read = ["bus.voltage", *(f"flow{at}" for at in range(count))]
        return branches(count, **rates), read, ["pump1"]

    matrix, chain = fault_matrix(17, 8, 1, 1e-4), chain_plant(5, 1e-4)
    cases = [
        ("Shared symptom", shared_alarm(), ["alarm"], ["A"], 1000),
        ("Two faults at once, 17 parts", matrix, None, ["part2", "part5"], 1000),
        ("Chain, 2 of 5 sensors read", chain, ["reading2", "reading4"], ["part1"], 1000),
        ("10 pump lines", *lines(10), 1000),
        ("10 pump lines, no recovery", *lines(10, recovery=0), 1000),
        ("30 pump lines", *lines(30), 1000),
        ("30 pump lines", *lines(30), 5000),
    ]
    for title, network, read, faulty, count in cases:
        errors, seconds = np.zeros((2, runs)), np.zeros(2)
        # Given the bus, the lines are independent, and the default is exact to 1e-6 on them.
        reference = fw.Monitor(network)
        for run in range(runs):
            forced = [(quiet, name, 1) for name in faulty]
            log = pl.DataFrame(simulate(network, quiet + 30, 10 + run, read, forced))
            exact = reference.run(log).to_numpy()
            for at, resample in enumerate(("distinct", "joint")):
                options = {"particles": count, "seed": run, "resample": resample}
                monitor = fw.Monitor(network, "particle", **options)
                monitor.run(log[:2])
                start = time.process_time()
                errors[at, run] = abs(monitor.run(log).to_numpy() - exact).max()
                seconds[at] += (time.process_time() - start) / (runs * len(log))
        figures = np.column_stack([errors.max(axis=1), 1e3 * seconds]).ravel().tolist()
        rows.append((title, len(network.later), count, *figures))
    header = ("Plant", "Nodes", "Particles", "Default (target 0.05)", "ms", "The paper's", "ms")
    show("Particles' largest error of any health posterior, and a step's time", header, rows)


def honesty(tiny):
    rows = []
    for stages, rate in ((3, 0.003), (14, 0.001)):
        network = chain_plant(stages, rate, recovery=0.05)
        truth = pl.DataFrame(simulate(network, 200 if tiny else 20_000, 0, network.later.by_name))
        table = diagnose_log(network, truth.select("^reading.*$"))
        is_faulty = {name: (truth[name] != "ok").to_numpy() for name in network.persistent}
        is_faulty["normal"] = ~np.any(list(is_faulty.values()), axis=0)
        is_right = [is_faulty[name][row] for row, name in enumerate(table["diagnosis"])]
        band = (pl.col("probability") * 5).ceil().cast(int).alias("fifth")
        bands = table.with_columns(right=np.array(is_right)).group_by(band)
        means = bands.agg(pl.len(), pl.mean("probability", "right")).sort("fifth").drop("fifth")
        title = f"{4 * stages} nodes, {fw.Monitor(network).method}"
        rows += [(title, *row) for row in means.rows()]
    header = ("Plant", "Rows", "Mean stated", "Right")
    show("Diagnoses of runs drawn from the network itself, by fifths of probability", header, rows)


def agreement(tiny):
    rows = []
    for stages in (2,) if tiny else (12, 126):
        network = chain_plant(stages)
        first, *samples = simulate(network, 30, seed=0, forced=[(10, "part1", 2)])
        (monitor, loop), worst = started(network, first), 0.0
        for sample in samples:
            ours = monitor.step(sample)
            for name, theirs in loop.step(sample).items():
                worst = max(worst, np.abs(np.subtract(list(ours[name].values()), theirs)).max())
        rows.append((4 * stages, float(worst), 1e-6))
    show("Factored posteriors against pyAgrum's", ("Nodes", "Difference", "Target"), rows)


def memory(tiny):
    network, steps, rows = chain_plant(6), 2000 if tiny else 1_000_000, []
    samples = simulate(chain_plant(6, recovery=0.1), 1000, seed=0)
    for method in ("factored", "auto"):
        monitor, stream, held = fw.Monitor(network, method), cycle(samples), []
        for count in (1000, steps - 1000):
            for sample in islice(stream, count):
                monitor.step(sample)
            held.append(resident_megabytes())
        rows.append((monitor.method, *held, "flat"))
    show("Resident memory, MB", ("Filter", "At 1,000 steps", f"At {steps:,}", "Target"), rows)


def resident_megabytes():
    """Memory in use now, on Linux. The peak would hide growth below that of compiling."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


if __name__ == "__main__":
    run_parts(__doc__, speed, accuracy, particles, honesty, agreement, memory, tiny=True)
