"""Replay the paper's scenario on the fuel system with every filter.

python -m benchmarks.fuel_system [STEPS]
"""

import sys

import numpy as np

import faultwise as fw
from benchmarks.measure import cpu_seconds, show
from faultwise.network import prune, unroll
from faultwise.plants import fuel

SEEDS = 20
FILTERS = {
    "exact": ("exact", {}),
    "auto": ("auto", {}),
    "mixture": ("mixture", {}),
    "factored (the paper's circuit)": ("factored", {}),
    **{
        f"{count:,} particles, {variant}": ("particle", {"particles": count, **options})
        for count in (500, 1000)
        for variant, options in (
            ("the default", {}),
            ("the paper's, pruned", {"resample": "joint"}),
            ("the paper's, whole network", {"pruned": False}),
            ("the paper's, with its step 4", {"resample": "marginals"}),
        )
    },
}


def replay(monitor, samples):
    monitor.reset()
    return [monitor.step(sample) for sample in samples]


def main(steps=50):
    network, log = fuel.network(), fuel.scenario(steps)
    samples = log.drop("step").to_dicts()
    faults = [f"{node.name}={fault}" for node in network.later for fault in node.faults]
    truth = np.zeros((steps, len(faults)), dtype=bool)
    truth[:, faults.index("pump1=failed")] = np.isin(log["step"], fuel.FAULTY_STEPS)
    exact = fw.Monitor(network, "exact").run(log).select(faults).to_numpy()
    rows = []
    for title, (method, options) in FILTERS.items():
        seeds = range(SEEDS if method == "particle" else 1)
        monitors = [fw.Monitor(network, method, seed=seed, **options) for seed in seeds]
        beliefs = np.array([monitor.run(log).select(faults).to_numpy() for monitor in monitors])
        right = ((beliefs > 0.5) == truth).all(axis=(1, 2))
        error = float(np.abs(beliefs - exact).max(axis=(1, 2)).mean())
        seconds = cpu_seconds(lambda monitor=monitors[0]: replay(monitor, samples))
        rows.append((title, f"{right.sum()} of {len(right)}", error, 1e6 * seconds / steps))
    sizes = f"{len(unroll(network))} nodes, {len(prune(network))} after pruning (paper: 70 and 50)"
    show(
        f"Fuel system, {sizes}. Target: pump 1 alone is named, at steps 11-13 and 31-34 only",
        ["Filter", "Runs right at every step", "Largest error, mean over runs", "µs a step"],
        rows,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
