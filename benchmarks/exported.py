"""A fitted model's network beside the model itself, and its C beside its step in Python.

python -m benchmarks.exported [accuracy] [c]
"""

import ctypes
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import f1_score

import faultwise as fw
from benchmarks.laws import INPUTS, LAWS
from benchmarks.machines import FAULTS, MACHINES
from benchmarks.measure import cpu_seconds, run_parts, show
from benchmarks.plants import RECORDS, runs, simulated
from faultwise.filtering import diagnose_log, to_c

RULES = "healthy logs and rules"
_LOOP = """
void replay(const double *rows, long count, double *health)
{
    static model_belief belief;
    long row;

    model_reset(&belief);
    for (row = 0; row != count; ++row)
        model_read(&belief, rows + row * model_inputs, 1, health + row * model_outputs);
}
"""


def fitted(machine, record):
    """A model, and the runs to test it on."""
    if record != RULES:
        training, test = simulated(machine, record)
        return fw.Diagnoser().fit(training, label="fault"), test
    rng, name = np.random.default_rng(7), machine.__name__
    training = [machine(rng, np.zeros((600, FAULTS))) for _ in range(12)]
    sheet = pl.DataFrame({"column": INPUTS[name], "role": "input"})
    return fw.Diagnoser().fit(training, rules=LAWS[name], signals=sheet), runs(machine, rng, 5)


def accuracy():
    rows = []
    for record in (*RECORDS, RULES):
        scores = []
        for machine in MACHINES:
            model, test = fitted(machine, record)
            with warnings.catch_warnings(action="ignore", category=fw.LogWarning):
                own = model.evaluate(test, label="fault")
            truth = pl.concat(test)["fault"].to_numpy()
            modes = diagnose_log(model.network(), [run.drop("fault") for run in test])["faults"]
            given = modes.replace("", "normal").to_numpy()
            macro = f1_score(truth, given, labels=np.unique(truth), average="macro")
            alarms = np.mean(given[truth == "normal"] != "normal")
            scores.append([own.macro_f1, macro, macro - own.macro_f1, own.false_alarms, alarms])
        names = [*(machine.__name__ for machine in MACHINES), "mean"]
        for name, own in zip(names, [*scores, np.mean(scores, axis=0)], strict=True):
            rows.append(
                [record, name, *map("{:.3f}".format, own[:3]), *map("{:.1%}".format, own[3:])]
            )
    header = ["training", "machine", "model", "network", "gap", "model's alarms", "network's"]
    show("Macro-F1 and false alarms; the gap should be within 0.05", header, rows)


def c():
    rows = []
    for machine in MACHINES:
        for record in (next(iter(RECORDS)), RULES):
            model, test = fitted(machine, record)
            rows.append([machine.__name__, record, *_beside_python(model.network(), test)])
    header = ["machine", "training", "largest difference", "C, µs", "step, µs", "run, µs"]
    show("C (cc -O2) should be within 1e-9 of Python, and no slower than its step", header, rows)


def _beside_python(network, test):
    monitor = fw.Monitor(network)
    table = pl.concat(test)[:5_000].select(monitor.model.samples.columns)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.c").write_text(to_c(network) + _LOOP)
        command = ["cc", "-std=c99", "-O2", "-shared", "-fPIC", "model.c", "-o", "model.so", "-lm"]
        subprocess.run(command, cwd=folder, check=True)
        library = ctypes.CDLL(str(Path(folder, "model.so")))
    values, samples = np.ascontiguousarray(table.to_numpy()), table.to_dicts()
    expected = np.array([monitor.step(sample).health for sample in samples])
    found, count = np.empty_like(expected), ctypes.c_long(len(values))
    calls = (
        lambda: library.replay(values.ctypes, count, found.ctypes),
        lambda: list(map(monitor.step, samples)),
        lambda: monitor.run(table),
    )
    times = [1e6 * cpu_seconds(call) / len(values) for call in calls]
    return f"{np.abs(found - expected).max():.0e}", *times


if __name__ == "__main__":
    run_parts(__doc__, accuracy, c)
