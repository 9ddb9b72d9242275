"""The demo's plants, written out as the files that a user would have."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from faultwise.logs import write_table
from faultwise.plants import pump, turbine, two_tank
from faultwise.plants.two_tank import Episode

_NOISE = 0.005
_TANK_FAULTS = (
    Episode("tank_1_leak", 300, 600),
    Episode("level_2_reads_high", 900, 1200),
    Episode("pump_worn", 1500, 1800),
)


class Example(NamedTuple):
    story: str
    training: Path
    options: dict[str, Any]
    """For `fit`."""
    new_run: Path
    truth: list[str]


def write_example(plant: str, folder: Path) -> Example:
    folder.mkdir(parents=True, exist_ok=True)
    return {"two-tank": _two_tanks, "turbine": _turbine, "pump": _pump}[plant](folder)


def _two_tanks(folder: Path) -> Example:
    training, new_run = folder / "two-tank-history.csv", folder / "two-tank-new-run.csv"
    runs = two_tank.simulate(39, 600, noise=_NOISE)
    write_table(
        pl.concat(run.select(pl.lit(n).alias("run"), pl.all()) for n, run in enumerate(runs, 1)),
        training,
    )
    write_table(two_tank.play([_TANK_FAULTS], 1800, noise=_NOISE, seed=1)[0], new_run)
    return Example(
        f"A simulated two-tank plant under PI control: {len(runs)} noisy runs with "
        f"{len(two_tank.FAULTS)} labelled faults.",
        training,
        {"label": "fault"},
        new_run,
        [f"rows {fault.start + 1} to {fault.stop}: {fault.fault}" for fault in _TANK_FAULTS],
    )


def _turbine(folder: Path) -> Example:
    files = turbine.write_example(folder)
    times = pl.read_csv(files.faulty, columns=[0]).to_series()
    return Example(
        "A simulated wind turbine: a year of healthy logs and an ontology, with no labels.",
        files.healthy,
        {"ontology": str(files.ontology), "bind": str(files.bindings)},
        files.faulty,
        [
            f"{times[fault.start]} to {times[fault.span][-1]}: {fault.target}, {fault.mode}"
            for fault in turbine.EXAMPLE_FAULTS
        ],
    )


def _pump(folder: Path) -> Example:
    training, new_run, sheet, rules = (
        folder / f"pump-{name}"
        for name in ("history.csv", "new-run.csv", "signals.csv", "rules.toml")
    )
    sizes, truth = np.zeros((2_700, len(pump.FAULTS))), []
    for start, fault in ((300, "blockage"), (1_100, "leak"), (1_900, "friction")):
        sizes[start : start + 400, pump.FAULTS.index(fault)] = 1.0
        truth.append(f"rows {start + 1} to {start + 400}: {fault}")
    rng = np.random.default_rng(0)
    write_table(pump.simulate(rng, np.zeros((30_000, len(pump.FAULTS)))), training)
    write_table(pump.simulate(rng, sizes), new_run)
    write_table(pl.DataFrame({"column": ["speed", "valve", "air"], "role": "input"}), sheet)
    rules.write_text('use = "pump"\n\n[columns]\nbearing = "casing"\nambient = "air"\n')
    return Example(
        "A simulated pump: healthy logs and its laws, with no example of any fault.",
        training,
        {"signals": str(sheet), "rules": str(rules)},
        new_run,
        truth,
    )
