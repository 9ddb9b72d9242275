"""The diagnoser's speed beside gradient boosting, and what it makes of faults it was not taught.

python -m benchmarks.diagnoser [speed] [turbine] [unknown] [mishaps]
"""

import itertools
import time
import warnings

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import faultwise as fw
from benchmarks.machines import FAULTS, MACHINES
from benchmarks.measure import cpu_seconds, peak_megabytes, run_parts, show
from benchmarks.plants import FAULT_NAMES, RECORDS, recorded, runs
from benchmarks.turbines import FOLDER

_LEFT_OUT = (1, 2, 4, 5, 6, 7, 14, 17, 18)


def as_arrays(runs):
    table = pl.concat(runs, how="vertical_relaxed")
    return table.select(pl.selectors.numeric()).to_numpy(), table["fault"].to_numpy().astype(str)


def unknown():
    training, test = recorded("tennessee-eastman")
    rows = []
    for fault in _LEFT_OUT:
        model = fw.Diagnoser().fit(training[:fault] + training[fault + 1 :], label="fault")
        given = model.diagnose(test[fault]).filter(test[fault]["fault"] != "normal")["diagnosis"]
        others = given.filter(given != "unknown").mode()
        rows.append([f"IDV{fault}", f"{(given == 'unknown').mean():.0%}", others.min() or ""])
    show("Tennessee Eastman with one fault left out", ["fault", "unknown", "most often else"], rows)


def speed():
    training, test = recorded("tennessee-eastman")
    model, boosting = fw.Diagnoser(), HistGradientBoostingClassifier(random_state=0)
    fit = cpu_seconds(lambda: model.fit(training, label="fault"))
    memory = peak_megabytes()
    start = time.perf_counter()
    model.fit(training, label="fault")
    middle = time.perf_counter()
    boosting.fit(*as_arrays(training))
    waits = middle - start, time.perf_counter() - middle
    peer_fit = cpu_seconds(lambda: boosting.fit(*as_arrays(training)), 2)
    samples = list(itertools.chain.from_iterable(run.drop("fault").to_dicts() for run in test))
    monitor, (values, _) = fw.Monitor(model), as_arrays(test)
    step = cpu_seconds(lambda: all(map(monitor.step, samples))) / len(samples)
    some = values[:: len(values) // 50, None]
    peer_step = cpu_seconds(lambda: list(map(boosting.predict, some))) / len(some)
    batch, peer_batch = (
        cpu_seconds(lambda: model.diagnose(test)),
        cpu_seconds(lambda: boosting.predict(values)),
    )
    rows = [
        ["fit, CPU s", fit, peer_fit, peer_fit / fit, "≥ 2"],
        ["fit, s on the clock", *waits, waits[1] / waits[0], ""],
        ["one row, CPU µs", 1e6 * step, round(1e6 * peer_step), peer_step / step, "≥ 300"],
        ["all test rows, CPU s", batch, peer_batch, peer_batch / batch, "≥ 4"],
        ["peak memory, MB", round(memory), "", "", "under 1,000"],
    ]
    show("Tennessee Eastman", ["what", "Faultwise", "boosting", "ratio", "target"], rows)


def turbine():
    table = pl.read_parquet(FOLDER / "R80711.parquet")[:30_000]
    ours = cpu_seconds(lambda: fw.Diagnoser().fit(table), 2)
    memory, values = peak_megabytes(), table.select(pl.selectors.float()).to_numpy()

    def boost():
        for target in range(values.shape[1]):
            rows = values[~np.isnan(values[:, target])]
            others = rows[:, (np.arange(rows.shape[1]) != target) & ~np.isnan(rows).all(axis=0)]
            HistGradientBoostingRegressor(random_state=0).fit(others, rows[:, target])

    peer = cpu_seconds(boost, 1)
    header = ["Faultwise, CPU s", "a boosting regressor per signal", "ratio", "peak MB", "target"]
    row = [ours, peer, peer / ours, round(memory), "≥ 1, under 1 GB"]
    show("Fit on 30,000 rows of 30 signals", header, [row])


def mishaps():
    rows = []
    for machine in MACHINES:
        rng = np.random.default_rng(len(RECORDS))
        model = fw.Diagnoser().fit(runs(machine, rng, 4), label="fault")
        both = []
        for first, second in itertools.permutations(range(FAULTS), 2):
            sizes = np.zeros((700, FAULTS))
            sizes[150:, first], sizes[350:, second] = rng.uniform(0.7, 1.4, 2)
            named = model.diagnose(machine(rng, sizes))["faults"][400:].str.split("+")
            both.extend(
                {*faults} == {FAULT_NAMES[first + 1], FAULT_NAMES[second + 1]} for faults in named
            )
        test = runs(machine, rng, 3)
        with warnings.catch_warnings(action="ignore", category=fw.LogWarning):
            absent = [
                model.evaluate([run.drop(column) for run in test])
                for column in test[0].drop("fault").columns
            ]
        macro, alarms = np.array([(found.macro_f1, found.false_alarms) for found in absent]).T
        rows.append([machine.__name__, f"{np.mean(both):.0%}", macro.mean(), f"{alarms.max():.1%}"])
    header = ["machine", "both of two faults", "macro-F1 with a column absent", "most false alarms"]
    show("After four runs a fault", header, rows)


if __name__ == "__main__":
    run_parts(__doc__, speed, turbine, unknown, mishaps)
