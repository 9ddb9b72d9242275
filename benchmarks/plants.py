"""Every plant that the diagnoser is judged on, as tables to fit and tables to diagnose."""

from functools import partial

import numpy as np
import polars as pl

from benchmarks import reactor
from benchmarks.machines import FAULTS, MACHINES
from benchmarks.measure import DATA
from faultwise.logs import read_table
from faultwise.plants import two_tank

FAULT_NAMES = np.array(["normal", *(f"fault{number}" for number in range(FAULTS))])


def joined(runs):
    """One table, with a column that numbers the runs."""
    numbered = (run.with_columns(run=at) for at, run in enumerate(runs))
    return pl.concat(numbered, how="vertical_relaxed")


def recorded(name):
    parts = (sorted((DATA / name / part).glob("*.csv")) for part in ("train", "test"))
    return [[read_table(path) for path in paths] for paths in parts]


def field(name):
    return [
        pl.read_parquet(DATA / "field" / name / f"{part}.parquet") for part in ("train", "test")
    ]


def log(machine, rng, spells, sloppy=False):
    """Each spell is healthy rows, then faulty rows, and which fault, or -1 for none."""
    sizes, labels = [], []
    for healthy, faulty, fault in spells:
        size = rng.uniform(0.6, 1.5) * (np.arange(FAULTS) == fault)
        sizes += [np.zeros((healthy, FAULTS)), np.tile(size, (faulty, 1))]
        late, early = rng.integers((25, 6)) * sloppy
        labels += [0] * (healthy + late) + [fault + 1] * (faulty - late - early) + [0] * early
    return machine(rng, np.vstack(sizes)).with_columns(fault=pl.Series(FAULT_NAMES[labels]))


def runs(machine, rng, each, whole=False):
    onsets = rng.integers(120, 300, each * (FAULTS + 1)) * (not whole)
    spells = [(onset, 600 - onset, at % (FAULTS + 1) - 1) for at, onset in enumerate(onsets)]
    return [log(machine, rng, [spell]) for spell in spells]


def long_log(machine, rng, each, sloppy=False):
    faults = rng.permutation(each * FAULTS) % FAULTS
    spells = [(*rng.integers((200, 100), (700, 300)), fault) for fault in faults]
    return [log(machine, rng, spells, sloppy)]


RECORDS = {
    "four runs a fault": lambda *plant: (runs(*plant, 4), runs(*plant, 5)),
    "one run a fault": lambda *plant: (runs(*plant, 1), runs(*plant, 5)),
    "runs faulty throughout": lambda *plant: (runs(*plant, 4, True), runs(*plant, 5, True)),
    "one long log": lambda *plant: (long_log(*plant, 3), long_log(*plant, 5)),
    "labelled late": lambda *plant: (long_log(*plant, 3, True), long_log(*plant, 5)),
}


def simulated(machine, record):
    return RECORDS[record](machine, np.random.default_rng(list(RECORDS).index(record)))


FIELD = ("flow-rig", "oil-wells", "hydraulic-pump", "air-handler", "lathe", "aircraft", "reactor")
HEALTHY_ONLY = ("flow-rig", "oil-wells", "hydraulic-pump", "etcher", "lathe", "aircraft")
LABELLED = {
    **{name: partial(field, name) for name in FIELD},
    **{name: partial(recorded, name) for name in ("tennessee-eastman", "skab")},
    "two tanks": lambda: [two_tank.simulate(n, 600, noise=0.005, seed=n) for n in (39, 52)],
    "stirred reactor": lambda: (reactor.simulate(32, 600, 0), reactor.simulate(48, 600, 1)),
    **{
        f"{machine.__name__}, {record}": partial(simulated, machine, record)
        for record in RECORDS
        for machine in MACHINES
    },
}
