"""The diagnoser on every plant, with one set of defaults, beside the plain baselines.

python -m benchmarks.yardstick [PART...] [--no-baselines] [--without PLANT...]

The parts are field, tuned, machines, healthy, absent, failures and turbines.
"""

import argparse
import itertools
import re
import runpy
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import faultwise as fw
from benchmarks import plants, turbines
from benchmarks.machines import MACHINES
from benchmarks.measure import DATA, show
from faultwise.logs import read_table

BASELINES = runpy.run_path(str(DATA.parent / "baselines.py"))
_SURE = 0.9
_EARLY_FLIGHTS, _LAPSE = 50, 3


def in_alarm(found):
    return ~found["diagnosis"].is_in(BASELINES["NO_ALARM"]).to_numpy()


def in_parallel(work, jobs):
    with ProcessPoolExecutor(2, get_context("spawn"), warnings.simplefilter, ("ignore",)) as pool:
        return list(pool.map(work, jobs))


def printed_limit(model):
    return float(re.search(r"expect 0% to (\d+)%", repr(model))[1]) / 100


def labelled(job):
    """Macro-F1, false alarms, their limit, sure labels, those that are right; the peer's two."""
    name, with_baselines = job
    training, test = plants.LABELLED[name]()
    model = fw.Diagnoser().fit(training, label="fault")
    tables = [plants.joined(part) if isinstance(part, list) else part for part in (training, test)]
    blind = [run.drop("fault") for run in test] if isinstance(test, list) else test.drop("fault")
    found, truth, labels = model.diagnose(blind), tables[1]["fault"].cast(str), model.fitted.labels
    sure = (found["probability"] >= _SURE) & found["diagnosis"].is_in(labels[1:])
    right = (found["diagnosis"] == truth).filter(sure).sum()
    score, best = BASELINES["score"], (np.nan, np.nan)
    if with_baselines:
        numeric = [table.drop(pl.selectors.temporal()) for table in tables]
        with threadpool_limits(1):
            best = max(
                score(said, truth, labels) for _, said in BASELINES["plain_baselines"](*numeric)
            )
    return *score(found["diagnosis"], truth, labels), printed_limit(model), sure.sum(), right, *best


def show_labelled(title, names, figures):
    rows = [
        [
            name,
            f"{f1:.3f}",
            f"{alarms:.1%}",
            f"{limit:.0%}",
            f"{right / max(sure, 1):.0%} of {sure:,.0f}",
            f"{peer:.3f} / {its:.1%}",
        ]
        for name, (f1, alarms, limit, sure, right, peer, its) in zip(names, figures, strict=True)
    ]
    f1, _, _, sure, right, peer, _ = np.mean(figures, axis=0)
    rows.append(["Mean", f"{f1:.3f}", "", "", f"{right / sure:.0%}", f"{peer:.3f}"])
    header = [
        "plant",
        "macro-F1",
        "false alarms",
        "printed limit",
        "right, of labels at 0.9",
        "best plain baseline",
    ]
    show(title, header, rows)


def recorded(title, names, options):
    names = [name for name in names if name not in options.without]
    show_labelled(title, names, in_parallel(labelled, [(n, options.baselines) for n in names]))


def field(options):
    recorded("Field plants, labelled", plants.FIELD, options)


def tuned(options):
    names = ("tennessee-eastman", "skab", "two tanks", "stirred reactor")
    recorded("Other labelled plants", names, options)


def machines(options):
    pairs = itertools.product(plants.RECORDS, MACHINES)
    jobs = [(f"{machine.__name__}, {record}", options.baselines) for record, machine in pairs]
    figures = np.reshape(in_parallel(labelled, jobs), (len(plants.RECORDS), len(MACHINES), -1))
    show_labelled("Mean of four machines", plants.RECORDS, figures.mean(axis=1))


def from_health(name):
    training, test = plants.field(name)
    model = fw.Diagnoser().fit(training.filter(fault="normal").drop("fault"))
    alarms = test.select("fault", alarm=in_alarm(model.diagnose(test.drop("fault"))))
    shares = dict(alarms.group_by("fault").mean().iter_rows())
    false_alarms = shares.pop("normal")
    return np.mean([*shares.values()]), false_alarms, printed_limit(model)


def without_each_column(name):
    """The most false alarms, of a labelled model and of one from healthy rows."""
    training, test = plants.field(name)
    blind, is_healthy = test.drop("fault"), (test["fault"] == "normal").to_numpy()
    columns = blind.select(pl.selectors.numeric() - pl.selectors.matches("^(run|time)$")).columns
    models = (
        fw.Diagnoser().fit(training, label="fault"),
        fw.Diagnoser().fit(training.filter(fault="normal").drop("fault")),
    )
    return [
        max(in_alarm(model.diagnose(blind.drop(column)))[is_healthy].mean() for column in columns)
        for model in models
    ]


def absent(options):
    names = [name for name in plants.FIELD if name not in options.without]
    figures = in_parallel(without_each_column, names)
    rows = [[name, *map("{:.1%}".format, own)] for name, own in zip(names, figures, strict=True)]
    show("Most false alarms with one column absent", ["plant", "labelled", "healthy only"], rows)


def skab_file(path):
    table = read_table(path)
    found = fw.Diagnoser().fit(table.drop("fault")[:400]).diagnose(table.drop("fault"))
    return np.array([(table["fault"] != "normal").to_numpy(), in_alarm(found)])[:, 400:]


def healthy(options):
    names = [name for name in plants.HEALTHY_ONLY if name not in options.without]
    figures = in_parallel(from_health, names)
    rows = [
        [n, f"{d:.2f}", f"{a:.1%}", f"{limit:.0%}"]
        for n, (d, a, limit) in zip(names, figures, strict=True)
    ]
    rows.append(["Mean", f"{np.mean(figures, axis=0)[0]:.2f}", "", ""])
    show(
        "Field plants, healthy rows only",
        ["plant", "detection", "false alarms", "printed limit"],
        rows,
    )
    truth, alarms = np.hstack(in_parallel(skab_file, sorted((DATA / "skab").glob("*/*.csv"))))
    row = [
        f"{2 * np.sum(truth & alarms) / (truth.sum() + alarms.sum()):.3f}",
        f"{alarms[~truth].mean():.1%}",
    ]
    show("SKAB, from the first 400 rows of each file", ["F1", "false alarms"], [row])


def lead_of(alarms):
    """The length of the alarm that lasts to the last row, with brief lapses forgiven."""
    return ("".join("01"[alarm] for alarm in alarms[::-1].tolist()) + "0" * _LAPSE).index(
        "0" * _LAPSE
    )


def idle_turbine(path):
    later = pl.read_parquet(path.parents[1] / "later" / path.name)
    ratio = pl.col("theoretical_performance_ratio").is_between(50, 150)
    producing = later.select(
        ((pl.col("Grd_Prod_Pwr_Avg") > 44) & ratio).fill_null(False)
    ).to_series()
    found = fw.Diagnoser().fit(path).diagnose(later)
    idle = found["diagnosis"].filter(~producing)
    blamed = ~idle.is_in([*BASELINES["NO_ALARM"], "unknown"])
    shares = blamed, idle == "unknown", idle == "not assessed", in_alarm(found.filter(producing))
    return [path.stem, *(f"{share.mean():.1%}" for share in shares)]


def failures(_):
    training, test = plants.field("turbofans")
    test = test.with_columns(alarm=in_alarm(fw.Diagnoser().fit(training).diagnose(test)))
    leads = [lead_of(engine["alarm"].to_numpy()) for engine in test.partition_by("run")]
    early = test.filter(pl.col("time") <= _EARLY_FLIGHTS)["alarm"].mean()
    show(
        "Turbofans", ["median lead, flights", "false alarms"], [[np.median(leads), f"{early:.1%}"]]
    )
    header = [
        "turbine",
        "idle: a part",
        "idle: unknown",
        "idle: not assessed",
        "producing: in alarm",
    ]
    paths = sorted((DATA / "field/wind-farm/history").iterdir())
    show("Wind farm", header, in_parallel(idle_turbine, paths))


def offsets(_):
    title = "La Haute Borne: faulty rows on which the column or its component is named"
    show(title, turbines.HEADER, in_parallel(turbines.figures, turbines.CASES))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (field, tuned, machines, healthy, absent, failures)}
    parts["turbines"] = offsets
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--baselines", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--without", nargs="*", default=())
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for chosen in arguments.parts:
        parts[chosen](arguments)
