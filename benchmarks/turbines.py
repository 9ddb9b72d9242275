"""Two real turbines at La Haute Borne, with faults put into their temperatures."""

import itertools

import numpy as np
import polars as pl

import faultwise as fw
from benchmarks.measure import DATA
from faultwise.logs import read_table

FOLDER = DATA / "la-haute-borne"
_KNOWLEDGE = {
    "ontology": DATA / "ontologies/WindTurbineOntology-1.3.ttl",
    "bind": FOLDER / "bindings.csv",
}
_SETTINGS = {
    "ontology": (_KNOWLEDGE, False),
    "no ontology": ({}, False),
    "ontology, fitted on the last 70%": (_KNOWLEDGE, True),
}
_ROWS, _EVERY, _SIZE = 288, 1_000, 10.0


def spoiled(table, columns, kind):
    """The table with a fault in these columns at evenly spread places, and those rows."""
    since = (np.arange(len(table)) - 300) % _EVERY
    rows = (since < _ROWS) & (np.arange(len(table)) - since + _ROWS < len(table))
    for column in columns:
        values = table[column].to_numpy()
        faulty = {
            "offset": values + _SIZE,
            "drift": values + _SIZE * (since + 1) / _ROWS,
            "stuck": values[np.arange(len(table)) - since * rows],
        }[kind]
        table = table.with_columns(pl.Series(column, np.where(rows, faulty, values)))
    return table, rows


def named(model, table, columns, kind, components, field):
    """The share of faulty rows on which each column, or its component, is named."""
    table, rows = spoiled(table, columns, kind)
    given = model.diagnose(table)[field].filter(rows).str.split("+")
    hits = (given.list.contains(name) | given.list.contains(components[name]) for name in columns)
    return np.all([hit.to_numpy() for hit in hits], axis=0).mean()


CASES = list(itertools.product(_SETTINGS, sorted(FOLDER.glob("*.parquet"))))
HEADER = [
    "turbine",
    "false alarms",
    "10 °C offset",
    "drift to 10 °C",
    "stuck",
    "both of two offsets",
]


def figures(case):
    setting, path = case
    components = dict(read_table(_KNOWLEDGE["bind"]).iter_rows())
    temperatures = [column for column in components if column != "Cm_avg"]
    pairs = [
        pair for pair in itertools.combinations(temperatures, 2) if len({c[0] for c in pair}) == 2
    ]
    table, (knowledge, backwards) = pl.read_parquet(path), _SETTINGS[setting]
    cut = int(0.7 * len(table))
    history, rest = (table[-cut:], table[:-cut]) if backwards else (table[:cut], table[cut:])
    model = fw.Diagnoser().fit(history, **knowledge)
    shares = [
        (model.diagnose(rest)["faults"] != "").mean(),
        *(
            np.mean([named(model, rest, [c], kind, components, "diagnosis") for c in temperatures])
            for kind in ("offset", "drift", "stuck")
        ),
        np.mean([named(model, rest, p, "offset", components, "faults") for p in pairs[::3]]),
    ]
    return [f"{path.stem}, {setting}", *(f"{share:.1%}" for share in shares)]
