"""A table of cases, as a page lists it and saves it."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from faultwise.arrays import Floats, Ints
from faultwise.logs import write_table

_TIMES = pl.selectors.matches("^(first|last|limit_.*)$")
_PERCENTS = np.array([*(round(100 * round(count / 1000, 2)) for count in range(1001)), -1])


class CaseTable(NamedTuple):
    rows: list[dict[str, Any]]
    """With dates in seconds, `dated` to say so, `percent`, and `trend` for a day or a row."""
    cells: list[list[str]]
    """The headings and the rows as `diagnose --cases` writes them, without the verdicts."""


def case_table(cases: pl.DataFrame) -> CaseTable:
    if cases.is_empty():
        return CaseTable([], [])
    table = cases.drop("verdict")
    with TemporaryDirectory() as folder:
        write_table(table, path := Path(folder, "cases.csv"))
        with path.open(encoding="utf-8", newline="") as file:
            cells = list(csv.reader(file))
    dated = pl.lit(table["first"].dtype == pl.Datetime)
    if table["first"].dtype == pl.String:  # a fleet whose assets keep time in different ways
        dates = _TIMES.str.head(19).str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False)
        table = table.with_columns(pl.col("first").str.contains(":").alias("dated")).with_columns(
            (dates.dt.epoch("us") / 1e6).fill_null(_TIMES.cast(pl.Float64, strict=False))
        )
        dated = pl.col("dated")
    rates = [name for name in ("per_day", "per_row") if name in table.columns]
    plain = in_seconds(table).with_columns(
        dated=dated, trend=pl.coalesce(rates), percent=percents(table["probability"].to_numpy())
    )
    return CaseTable(plain.drop("because", *rates).to_dicts(), cells)


def percents(probabilities: Floats) -> Ints:
    """As a table of cases and then the terminal round them; -1 where there is none."""
    thousandths = np.nan_to_num(np.rint(1000 * probabilities.clip(0, 1)), nan=-1)
    return _PERCENTS[thousandths.astype(np.int64)]


def in_seconds(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(
        pl.selectors.datetime().dt.epoch("us") / 1e6,
        pl.selectors.duration().dt.total_microseconds() / 1e6,
    )
