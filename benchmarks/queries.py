"""Static queries beside compiled-knowledge and pyAgrum, with new evidence on every leaf.

python -m benchmarks.queries [speed] [large] [largest] [accuracy] [start] [sampling] [--tiny]
"""

import multiprocessing
import re
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pyagrum

import faultwise as fw
from benchmarks.measure import DATA, cpu_seconds, run_parts, show
from faultwise.circuit.sampling import sample

SMALL, LARGE = ["alarm", "hepar2", "win95pts", "pathfinder"], ["andes", "water"]
LARGEST = ["munin2", "munin4", "barley", "link", "munin1"]
FIRST_ANSWER = """
import sys, time, faultwise as fw
network = fw.read_network(sys.argv[1])
start = time.process_time()
fw.compile(network).query({})
print(time.process_time() - start)
"""
PYAGRUM_SCRIPT = """
import sys, pyagrum
network = pyagrum.loadBN(sys.argv[1])
engine = pyagrum.LazyPropagation(network)
engine.setEvidence({"HRBP": "HIGH"})
engine.makeInference()
for name in network.names():
    print(name, engine.posterior(name).tolist())
"""


def path_of(name):
    return str(DATA / "networks" / f"{name}.bif")


def load(name, rows):
    """A network, and the states of its leaves in forward samples."""
    network = fw.read_network(path_of(name))
    parents = {parent for parent, _ in network.arcs}
    columns = {
        node.name: pl.Series(node.states).gather(states)
        for node, states in zip(network, sample(network, rows), strict=True)
        if node.name not in parents
    }
    return network, pl.DataFrame(columns)


def each(call, cases):
    """Microseconds of CPU time for one call."""

    def work():
        for case in cases:
            call(case)

    return cpu_seconds(work) / len(cases) * 1e6


class CompiledKnowledge:
    def __init__(self, network, back_end):
        from ck.circuit_compiler import NamedCircuitCompiler
        from ck.pgm import PGM
        from ck.pgm_circuit import marginals_program
        from ck.pgm_compiler import NamedPGMCompiler

        model = PGM()
        self.variables = {node.name: model.new_rv(node.name, node.states) for node in network}
        for node in network:
            family = [self.variables[name] for name in (node.name, *node.parents)]
            model.new_factor(*family).set_dense().set_flat(*np.moveaxis(node.table, -1, 0).ravel())
        # MarginalsProgram has no argument for its back end.
        chosen = partial(marginals_program.compile_results, compiler=NamedCircuitCompiler[back_end])
        start = time.process_time()
        with patch.object(marginals_program, "compile_results", chosen):
            self.program = marginals_program.MarginalsProgram(NamedPGMCompiler.FE_MIN_FILL(model))
        self.call = partial(self.program.marginal_for_rvs, model.rvs)
        self.call(())
        self.first_answer = time.process_time() - start

    def condition(self, evidence):
        return tuple(self.variables[name](state) for name, state in evidence.items())


def first_answer(name):
    """In a new process, so that importing LLVM and making the interpreter are counted."""
    return float(subprocess.check_output([sys.executable, "-c", FIRST_ANSWER, path_of(name)]))


def pyagrum_query(name, engine_type):
    network = pyagrum.loadBN(path_of(name))
    engine = engine_type(network)
    engine.setNumberOfThreads(1)

    def query(evidence):
        engine.setEvidence(evidence)
        engine.makeInference()
        return {node: engine.posterior(node) for node in network.names()}

    return query


def speed(tiny):
    single, batch, first = [], [], []
    for name in ["asia"] if tiny else SMALL:
        network, table = load(name, 20 if tiny else 50_000)
        cases, circuit = table[:2000].to_dicts(), fw.compile(network)
        peer = CompiledKnowledge(network, "LLVM_STACK")
        theirs = np.concatenate(peer.call(peer.condition(cases[0])))
        np.testing.assert_allclose(circuit.query(cases[0]).probabilities, theirs, atol=1e-9)

        call, ours = each(peer.call, list(map(peer.condition, cases))), each(circuit.query, cases)
        circuit.generate_code()
        generated = each(circuit.query, cases)
        single.append([name, circuit.program.terms, ours, generated, call, call / ours, "≥ 2"])

        compute = peer.program._program_buffer.compute
        kernel = cpu_seconds(lambda run=compute: [run() for _ in range(2000)]) / 2000 * 1e6
        for kind, frame in (
            ("polars", table),
            ("pandas", pd.DataFrame(table.to_dict(as_series=False))),
        ):
            row = cpu_seconds(partial(circuit.query_batch, frame)) / len(frame) * 1e6
            batch.append([name, kind, table.n_unique(), row, kernel, kernel / row, "≥ 10"])
        seconds = first_answer(name)
        first.append([name, seconds, peer.first_answer, peer.first_answer / seconds, "> 1"])
    single.append(["geometric mean", *[""] * 4, geometric_mean(row[5] for row in single), "≥ 5"])
    verdict = ["ratio", "target"]
    header = ["network", "multiply-adds", "query", "after generate_code", "peer's call", *verdict]
    show("query beside compiled-knowledge, µs", header, single)
    header = ["network", "table of text", "distinct rows", "query_batch", "peer's kernel", *verdict]
    show("query_batch beside compiled-knowledge, µs a row", header, batch)
    show("First answer, s", ["network", "Faultwise", "compiled-knowledge", *verdict], first)


def large(tiny):
    single, first = [], []
    for name in ["asia"] if tiny else LARGE:
        network, table = load(name, 8)
        cases = table.to_dicts()
        ours = each(fw.compile(network).query, cases * 20)
        engines = (pyagrum.LazyPropagation, pyagrum.ShaferShenoyInference)
        theirs = min(each(pyagrum_query(name, engine), cases) for engine in engines)
        single.append([name, ours / 1000, theirs / 1000, theirs / ours, "≥ 30"])
        seconds, peer = first_answer(name), CompiledKnowledge(network, "CYTHON_VM").first_answer
        first.append([name, seconds, peer, peer / seconds, "> 1"])
    header = ["network", "query", "faster engine", "ratio", "target"]
    show("query beside pyAgrum, ms", header, single)
    show("First answer, s", ["network", "Faultwise", "compiled-knowledge", *header[3:]], first)


def _answers(name, cases, engine):
    """In a process of its own: seconds for each answer, peak memory, and the last posteriors."""
    resource.setrlimit(resource.RLIMIT_DATA, (6 * 2**30,) * 2)
    marks = [time.process_time()]
    if engine:
        query = pyagrum_query(name, getattr(pyagrum, engine))
    else:
        query = fw.compile(fw.read_network(path_of(name))).query
    for case in cases:
        answer = query(case)
        marks.append(time.process_time())
    found = {n: p.tolist() if engine else list(p.values()) for n, p in answer.items()}
    # ru_maxrss would count what the parent held when this process began.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return np.diff(marks), int(peak) // 1024, found


def largest(tiny):
    def apart(*job):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            try:
                return fresh.submit(_answers, *job).result()
            except Exception as error:  # pyAgrum's want of memory has no class of its own.
                print(job[0], job[2], "failed:", error)

    rows = []
    for name in ["asia"] if tiny else LARGEST:
        cases = load(name, 4)[1].to_dicts()
        seconds, peak, ours = apart(name, cases, None)
        rows.append([name, seconds[0], seconds[1:].mean(), peak, *[""] * 4])
        engines = ("LazyPropagation", "ShaferShenoyInference")
        if peers := list(filter(None, (apart(name, cases, engine) for engine in engines))):
            spent, peaks, answers = zip(*peers, strict=True)
            gap = max(abs(np.subtract(ours[node], answers[0][node])).max() for node in ours)
            first, later = min(s[0] for s in spent), min(s[1:].mean() for s in spent)
            rows[-1][4:] = first, later, min(peaks), gap
    header = ["network", "first, with reading", "later", "MB"]
    header += ["pyAgrum's first", "later", "MB", "largest difference"]
    show("The largest networks beside pyAgrum's better engine within 6 GB, s", header, rows)


def accuracy(tiny):
    rows = []
    for name in ["asia"] if tiny else SMALL + LARGE:
        network, table = load(name, 10)
        circuit, peer = fw.compile(network), pyagrum_query(name, pyagrum.LazyPropagation)
        errors = []
        for evidence, row in zip(
            table.to_dicts(), circuit.query_batch(table).to_dicts(), strict=True
        ):
            ours = circuit.query(evidence)
            for node, theirs in peer(evidence).items():
                for state, chance in zip(network[node].states, theirs.tolist(), strict=True):
                    errors.append(abs(ours[node][state] - chance))
                    errors.append(abs(row.get(f"{node}={state}", chance) - chance))
        rows.append([name, max(errors), "≤ 1e-6"])
    show("query and query_batch against pyAgrum", ["network", "largest difference", "target"], rows)


def process_seconds(words, repeats):
    spent = []
    for _ in range(repeats):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)
        spent.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(spent)


def start(tiny):
    repeats = 1 if tiny else 5
    ours = process_seconds(["-m", "faultwise", "query", path_of("alarm"), "HRBP=HIGH"], repeats)
    theirs = process_seconds(["-c", PYAGRUM_SCRIPT, path_of("alarm")], repeats)
    header = ["faultwise query", "pyAgrum script", "ratio", "target"]
    show("One query on alarm as a whole process, s", header, [[ours, theirs, ours / theirs, "≤ 3"]])


def sampling(tiny):
    network, table = load("asia" if tiny else "munin1", 5)
    exact, sampler = fw.compile(network), fw.compile(network, "sampling")
    cases = table.to_dicts()
    worst = max(
        np.abs(
            np.subtract(sampler.query(case).probabilities, exact.query(case).probabilities)
        ).max()
        for case in cases
    )
    row = [network.name, each(sampler.query, cases) / 1e6, worst]
    show("Sampling", ["network", "seconds a query", "largest error"], [row])


if __name__ == "__main__":
    run_parts(__doc__, speed, large, largest, accuracy, start, sampling, tiny=True)
