"""A wind farm's year: cases, updates and sisters, on three real turbines.

python -m benchmarks.farm [cases drift limits verdicts sisters idle bearings backtests speed]
"""

import tempfile
import time
import warnings
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

import faultwise as fw
from benchmarks import plants
from benchmarks.measure import DATA, run_parts, show
from benchmarks.turbines import spoiled

TURBINES = ("T01", "T06", "T11")
WHEN = "Grd_Prod_Pwr_Avg > 44 and 50 <= theoretical_performance_ratio <= 150"
PRODUCING = (
    (pl.col("Grd_Prod_Pwr_Avg") > 44) & pl.col("theoretical_performance_ratio").is_between(50, 150)
).fill_null(False)
INPUTS = ("Amb_WindSpeed_Avg", "Amb_Temp_Avg", "Grd_Prod_Pwr_Avg")
BEARING, RATE, LIMIT = "Gear_Bear_Temp_Avg", 0.2, 100.0
TIME = pl.col("Timestamp")


def log(turbine, part):
    return pl.read_parquet(DATA / "field/wind-farm" / part / f"{turbine}.parquet")


def months(turbine, first, last):
    return log(turbine, "later").filter(TIME.dt.month().is_between(first, last))


@cache
def model(turbine):
    sheet = pl.DataFrame({"column": [BEARING], "high": [LIMIT]})
    return fw.Diagnoser().fit(log(turbine, "history"), when=WHEN, signals=sheet)


def named(fitted, table, fault=None):
    """The share of producing rows that name the fault, or that are in any alarm."""
    faults = fitted.diagnose(table).filter(table.select(PRODUCING).to_series())["faults"]
    return (faults.str.contains(fault, literal=True) if fault else faults != "").mean()


def offset(table, column, size):
    return table.with_columns(pl.col(column) + size)


def in_spells(fitted, table, column):
    """The same for offsets of 10 °C that come and go, as at La Haute Borne."""
    table, rows = spoiled(table, [column], "offset")
    faults = fitted.diagnose(table)["faults"].filter(
        table.select(PRODUCING).to_series() & pl.Series(rows)
    )
    return faults.str.contains(column, literal=True).mean()


def drifting(table, start, rate):
    days = (TIME - start).dt.total_seconds().clip(0) / 86_400
    return table.with_columns(pl.col(BEARING) + rate * days)


def cases():
    found = [model(turbine).examine(log(turbine, "later")) for turbine in TURBINES]
    rows = [[t, len(f.episodes), len(f.cases)] for t, f in zip(TURBINES, found, strict=True)]
    show("Seven raw months, with --when", ["turbine", "episodes", "cases"], rows)


def drift():
    rows, start = [], datetime(2017, 7, 1, tzinfo=UTC)
    for turbine in TURBINES:
        first, last = (drifting(months(turbine, *own), start, RATE) for own in ((6, 9), (10, 10)))
        whole = pl.concat([log(turbine, "history"), first], how="vertical_relaxed")
        refits = fw.Diagnoser().fit(whole, when=WHEN), model(turbine).update(first)
        case = model(turbine).examine(first).cases.filter(fault=BEARING).row(0, named=True)
        size = RATE * (case["last"] - start) / timedelta(days=1)
        shares = [f"{named(own, last, BEARING):.1%}" for own in (model(turbine), *refits)]
        errors = case["size"] / size - 1, case["per_day"] / RATE - 1
        rows.append([turbine, *shares, *(f"{error:+.0%}" for error in errors)])
    header = ["turbine", "named", "after fit", "after update", "size error", "trend error"]
    show("A bearing that warms by 0.2 °C a day from July, in October", header, rows)


def limits():
    rng, held = np.random.default_rng(0), []
    for turbine in TURBINES * 20:
        start = datetime(2017, 6, 1, tzinfo=UTC) + timedelta(days=rng.uniform(0, 120))
        rate = np.exp(rng.uniform(np.log(0.08), np.log(0.6)))
        stop = start + timedelta(days=rng.uniform(7, 16) / rate)
        table = drifting(log(turbine, "later").filter(TIME.is_between(start, stop)), start, rate)
        room = LIMIT - log(turbine, "history")[BEARING].quantile(0.99)
        own = model(turbine).examine(table).cases.filter(fault=BEARING).drop_nulls("limit_latest")
        for case in own.iter_rows(named=True):
            truth = start + timedelta(days=room / rate)
            held.append(case["limit_earliest"] <= truth <= case["limit_latest"])
    row = [f"{len(held)} of 60", f"{np.mean(held):.0%}"]
    show("80% intervals for the limit", ["drifts with one", "that hold the truth"], [row])


def verdicts():
    rows = []
    for turbine, fault, verdict, month, size in (
        ("T01", "HVTrafo_Phase3_Temp_Avg", "normal", 9, 10),
        ("T06", "Cont_Top_Temp_Avg", "harmless", 11, -25),
    ):
        own, later = months(turbine, month, month), months(turbine, month + 1, 12)
        table = model(turbine).examine(own).cases
        table = table.with_columns(verdict=pl.when(fault=fault).then(pl.lit(verdict)))
        new = model(turbine).update(own, table)
        shares = [named(fitted, later, fault) for fitted in (model(turbine), new)]
        shares += [named(new, offset(later, fault, side * size), fault) for side in (1, -1)]
        rows.append([turbine, verdict, *(f"{share:.1%}" for share in shares)])
    header = ["turbine", "verdict", "named before", "after", "with an offset", "the other way"]
    show("The months after a verdict", header, rows)


def sisters():
    rows = []
    for turbine in TURBINES:
        others = [log(other, "history") for other in TURBINES if other != turbine]
        fortnight = log(turbine, "history").filter(TIME.max() - TIME < timedelta(days=14))
        like = fw.Diagnoser().fit(fortnight, like=fw.Diagnoser().fit(others, when=WHEN))
        pair = model(turbine), like
        shares = [named(own, log(turbine, "later")) for own in pair]
        june = months(turbine, 6, 6)
        heat = [name for name in june.columns if "Temp" in name and name not in INPUTS]
        shares += [np.mean([in_spells(own, june, name) for name in heat]) for own in pair]
        shares += [np.mean([named(own, offset(june, n, 10), n) for n in heat]) for own in pair]
        rows.append([turbine, *(f"{share:.1%}" for share in shares)])
    kinds = ("in alarm", "10 °C in spells", "10 °C throughout")
    header = ["turbine", *(f"{kind}, {own}" for kind in kinds for own in ("own", "like"))]
    show("A turbine from its sisters and a fortnight", header, rows)


def idle():
    rows, sheet = [], pl.DataFrame({"column": INPUTS, "role": "input"})
    for turbine in TURBINES:
        later, marked = (
            log(turbine, "later"),
            fw.Diagnoser().fit(log(turbine, "history"), signals=sheet),
        )
        is_idle = ~later.select(PRODUCING).to_series()
        alarms = [
            own.diagnose(later)["faults"].filter(is_idle) != "" for own in (model(turbine), marked)
        ]
        rows.append([turbine, *(f"{own.mean():.1%}" for own in alarms)])
    show("Idle rows in alarm", ["turbine", "with --when", "with the inputs marked"], rows)


def bearings():
    rows, (training, test) = [], plants.field("bearings")
    for (run,), own in test.group_by("run", maintain_order=True):
        case = fw.Diagnoser().fit(training.filter(run=run)).examine(own).cases.row(0, named=True)
        lead = (own["time"].max() - case["first"]) / timedelta(days=1)
        rows.append([run, case["fault"], case["signal"], f"{lead:.1f}"])
    show("The first-ranked case", ["test", "fault", "signal", "days ahead"], rows)


def backtests():
    field = DATA / "field"
    with tempfile.TemporaryDirectory() as folder:
        for turbine in TURBINES:
            model(turbine).save(f"{folder}/{turbine}.fw")
        logbook = field / "wind-farm/logbook.csv"
        found = [fw.backtest(folder, field / "wind-farm/later", failures=logbook, horizon="60d")]
    with tempfile.TemporaryDirectory() as folder:
        parts = plants.field("bearings")
        training, test = (
            {run: own.drop("run") for (run,), own in p.group_by("run")} for p in parts
        )
        fw.fit_fleet(training, folder)
        found += [fw.backtest(folder, test, failures=field / "bearings/failures.csv", horizon="5d")]
    training, test = plants.field("turbofans")
    logbook = field / "turbofans/failures.csv"
    found += [fw.backtest(fw.Diagnoser().fit(training), test, failures=logbook, horizon=50)]
    for name, own in zip(("Wind farm", "Bearings", "Turbofans"), found, strict=True):
        print(name, *own.totals(), sep="\n")


def speed():
    later = log("T01", "later")
    span = later["Timestamp"].max() - later["Timestamp"].min() + timedelta(minutes=10)
    table = pl.concat(later.with_columns(TIME + span * at) for at in range(33))[:1_000_000]
    fitted, start = model("T01"), time.perf_counter()
    found = fitted.examine(table)
    found.table()
    middle, count = time.perf_counter(), len(found.cases)
    row = [f"{middle - start:.1f} s", f"{time.perf_counter() - middle:.2f} s", count]
    show("1,000,000 rows", ["diagnose", "its cases", "cases"], [row])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, cases, drift, limits, verdicts, sisters, idle, bearings, backtests, speed)
