"""Structure learning beside PyBNesian: python -m benchmarks.structure [PART]... [--tiny]

Times are CPU seconds from a pandas frame of categories, once the code is compiled.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import faultwise as fw
from benchmarks.measure import DATA, cpu_seconds, peak_megabytes, show
from faultwise.circuit.sampling import sample
from faultwise.network import Network, Node
from faultwise.structure import Knowledge, compare_structures, score_structure
from tests.structure.naive import related, slow_series, timed

NETWORKS = ("asia", "child", "insurance", "alarm", "hepar2", "win95pts", "andes")
BEST_KNOWN = {"nltcs": -98_489, "plants": -230_812, "dna": -129_955}
SYNTHETIC = {"1,000 variables": (1000, 2, 4), "4 to 16 states": (50, 4, 16)}


def random_network(variables, fewest, most):
    """Up to three parents a node, among the 60 before it, with Dirichlet tables."""
    random, nodes = np.random.default_rng(0), []
    for index in range(variables):
        near = nodes[-60:]
        count = min(len(near), random.choice(4, p=[0.12, 0.4, 0.35, 0.13]))
        parents = [near[at] for at in random.choice(len(near), count, replace=False)]
        states = [f"s{state}" for state in range(random.integers(fewest, most + 1))]
        shape = [len(parent.states) for parent in parents]
        table = random.dirichlet(np.full(len(states), 1.5 / len(states)), shape)
        nodes.append(Node(f"x{index}", states, table, [parent.name for parent in parents]))
    return Network(tuple(nodes))


def drawn(name, rows, seed):
    """A network, and a sample of it with shuffled columns."""
    if name in SYNTHETIC:
        network = random_network(*SYNTHETIC[name])
    else:
        network = fw.read_network(DATA / "networks" / f"{name}.bif")
    codes = sample(network, rows, seed)
    columns = {
        node.name: pd.Categorical.from_codes(codes[at], pd.Index(node.states, dtype=object))
        for at in np.random.default_rng(seed).permutation(len(network))
        for node in [network.nodes[at]]
    }
    return network, pd.DataFrame(columns)


def peer(frame):
    import pybnesian

    return pybnesian.hc(frame, bn_type=pybnesian.DiscreteBNType(), score="bic", operators=["arcs"])


def reference(network, frame):
    """The BIC of hill climbing started at the true network."""
    return fw.learn_structure(frame, "hill-climb", knowledge=Knowledge(start=network.arcs)).score


def speed(options):
    greedy, default = [], []
    for name in options.networks:
        network, frame = drawn(name, options.rows, options.seed)
        found, best = fw.learn_structure(frame), reference(network, frame)
        repeats = 1 if len(network) > 100 else 5
        theirs = cpu_seconds(partial(peer, frame), repeats)
        climbing = cpu_seconds(partial(fw.learn_structure, frame, "hill-climb"), 5)
        immune = cpu_seconds(partial(fw.learn_structure, frame), min(repeats, 3))
        greedy.append([name, theirs, climbing, theirs / climbing, ">= 10"])
        limit = "<= 20" if len(network) <= 100 else "<= 2"
        gaps = [
            round(score - best)
            for score in (score_structure(frame, peer(frame).arcs()), found.score)
        ]
        default.append([name, immune, immune / theirs, limit, *gaps, f">= {0.0005 * best:.0f}"])
    show("Hill climbing", ["network", "PyBNesian s", "ours s", "times as fast", "target"], greedy)
    header = ["network", "s", "x PyBNesian", "target", "PyBNesian's BIC", "our BIC", "target"]
    show("The default; BIC is above hill climbing from the true network", header, default)


def quality(options):
    rows = []
    for name in (*options.networks, *options.others):
        gaps, distances, families = [], [], []
        for seed in range(options.samples if name in NETWORKS else 1):
            network, frame = drawn(name, options.rows, options.seed + seed)
            found, best = fw.learn_structure(frame), reference(network, frame)
            gaps.append(round(found.score - best))
            distances.append(compare_structures(found.arcs, network.arcs).distance)
            families.append(found.families)
        rows.append([name, gaps, f">= {0.0005 * best:.0f}", distances, max(families)])
    header = ["network", "BIC above the reference", "target", "distance", "families scored"]
    show("The default on fresh samples", header, rows)


def tables(options):
    rows = []
    for name in list(BEST_KNOWN)[: 1 if options.tiny else None]:
        score = fw.learn_structure(pd.read_csv(DATA / "binary-tables" / f"{name}.csv")).score
        rows.append([name, f"{score:,.1f}", f">= {BEST_KNOWN[name]:,}"])
    show("Real tables", ["table", "BIC", "target"], rows)


def million(options):
    _, frame = drawn("alarm", options.many_rows, options.seed)
    fw.learn_structure(frame.head(100), "hill-climb")
    theirs = cpu_seconds(partial(peer, frame), 1)
    ours = cpu_seconds(partial(fw.learn_structure, frame, "hill-climb"))
    header = ["PyBNesian s", "ours s", "times as fast", "target"]
    show(f"Hill climbing, {len(frame):,} rows", header, [[theirs, ours, theirs / ours, ">= 5"]])


def _peak(name, rows, seed):
    network, frame = drawn(name, rows, seed)
    best = reference(network, frame)
    found = []
    seconds = cpu_seconds(lambda: found.append(fw.learn_structure(frame)), 1)
    gap = [round(found[0].score - best), f">= {0.0005 * best:.0f}"]
    return [name, f"{rows:,}", round(peak_megabytes()), "< 1000", seconds, *gap]


def memory(options):
    cases = [("alarm", options.many_rows), ("1,000 variables", options.rows)]
    rows = []
    for name, count in cases[: 1 if options.tiny else None]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            rows.append(fresh.submit(_peak, name, count, options.seed).result())
    header = ["data", "rows", "peak MB", "target", "s", "BIC above the reference", "target"]
    show("The default at scale, as a whole process", header, rows)


def slow(options):
    rows, seeds = [], range(options.seed, options.seed + (1 if options.tiny else 20))
    for correlation in (0, 0.5, 0.7, 0.9):
        counts = []
        for seed in seeds:
            values, true = related(slow_series(8, options.rows, seed), correlation)
            true, table = true if correlation else set(), timed(values)
            for own in (table, table.drop("time")):
                found = set(map(frozenset, fw.learn_structure(own).arcs))
                counts.append((len(found & true), len(found - true)))
        with_time, without = np.array(counts[::2]), np.array(counts[1::2])
        means = [*with_time.mean(axis=0), with_time[:, 1].max(), *without.mean(axis=0)]
        rows.append([correlation, *means])
    header = ["correlation", "true arcs", "false", "at most", "true, without the clock", "false"]
    show("Eight AR(1) series at 0.98, with four true arcs or none", header, rows)


def main():
    parts = {part.__name__: part for part in (speed, quality, tables, slow, million, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--tiny", action="store_true", help="only see that it runs")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--samples", type=int, default=3)
    options = parser.parse_args()
    options.networks = ("child",) if options.tiny else NETWORKS
    options.others = () if options.tiny else ("water", "pathfinder", "munin1", "4 to 16 states")
    options.rows, options.many_rows = (500, 2000) if options.tiny else (5000, 1_000_000)
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
