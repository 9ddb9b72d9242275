"""What rules, roles and arcs gain, and what a rule costs.

python -m benchmarks.knowledge [machines air_handler added lathe cost]
"""

import time
import warnings

import numpy as np
import polars as pl

import faultwise as fw
from benchmarks import laws, plants
from benchmarks.machines import MACHINES
from benchmarks.measure import DATA, run_parts, show
from benchmarks.yardstick import BASELINES, in_alarm


def inputs(*names):
    return pl.DataFrame({"column": names, "role": "input"})


def scored(model, test, labels):
    f1, alarms = BASELINES["score"](
        model.diagnose(test.drop("fault"))["diagnosis"], test["fault"], labels
    )
    return f"{f1:.3f} / {alarms:.1%}"


def machines():
    rows = []
    for machine in MACHINES:
        name, rng = machine.__name__, np.random.default_rng(21)
        healthy = [plants.log(machine, rng, [(600, 0, -1)]).drop("fault") for _ in range(16)]
        test, rules = plants.joined(plants.runs(machine, rng, 5)), laws.LAWS[name]
        sheets = None, inputs(*laws.INPUTS[name])
        models = (fw.Diagnoser().fit(healthy, rules=rules, signals=sheet) for sheet in sheets)
        rows.append([name, *(scored(model, test, plants.FAULT_NAMES) for model in models)])
    show("From healthy logs and laws", ["machine", "macro-F1 / false alarms", "with inputs"], rows)


def air_handler():
    training, test = plants.field("air-handler")
    model = fw.Diagnoser().fit(
        training.filter(fault="normal").drop("fault"), rules=laws.AIR_HANDLER
    )
    row = [scored(model, test, training["fault"].unique())]
    show(
        "The air handler, with the shipped rules and no labels", ["macro-F1 / false alarms"], [row]
    )


def added():
    rows = []
    for name, knowledge in laws.FIELD.items():
        training, test = plants.field(name)
        known = knowledge | (
            {"signals": inputs(*knowledge["signals"])} if "signals" in knowledge else {}
        )
        models = (fw.Diagnoser().fit(training, label="fault", **own) for own in ({}, known))
        rows.append([name, *(scored(model, test, training["fault"].unique()) for model in models)])
    show("Labelled plants", ["plant", "without knowledge", "with"], rows)


def lathe():
    rows, (training, test) = [], plants.field("lathe")
    nodes = pl.read_csv(DATA / "field/lathe/expert-nodes.csv")
    effects = [
        *nodes.filter(type="Alarm")["label"],
        *(n for n in nodes["label"] if n[:2] in ("M_", "SL")),
    ]
    for arcs in (None, laws.FIELD["lathe"]["arcs"]):
        model = fw.Diagnoser().fit(training.filter(fault="normal").drop("fault"), arcs=arcs)
        found = model.diagnose(test.drop("fault")).with_columns(test["fault"])
        found = found.with_columns(alarm=in_alarm(found))
        shares = dict(found.select("fault", "alarm").group_by("fault").mean().iter_rows())
        named = found.filter(pl.col("alarm") & (pl.col("fault") != "normal"))["diagnosis"]
        figures = shares.pop("normal"), np.mean([*shares.values()])
        figures += (named.is_in(effects).mean(), (named == "unknown").mean())
        rows.append(["with" if arcs else "without", *(f"{figure:.1%}" for figure in figures)])
    header = ["arcs", "false alarms", "detection", "an alarm or lamp is named", "unknown"]
    show("The lathe, from healthy rows", header, rows)


def cost():
    rows = []
    for machine in MACHINES:
        log, rules = (
            machine(np.random.default_rng(0), np.zeros((20_000, 6))),
            laws.LAWS[machine.__name__],
        )
        times = np.full((2, 2), np.inf)
        for at in (0, 1) * 3:
            start = time.process_time()
            model = fw.Diagnoser().fit(log, rules=rules if at else None, keep_all=True)
            middle = time.process_time()
            model.examine(log)
            times[at] = np.minimum(times[at], (middle - start, time.process_time() - middle))
        ratios = (times[1] - times[0]) / len(rules) / (times[0] / log.width)
        rows.append([machine.__name__, *(f"{ratio:.2f}" for ratio in ratios)])
    show("A rule's cost over a learnt relation's", ["machine", "in a fit", "in a step"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, machines, air_handler, added, lathe, cost)
