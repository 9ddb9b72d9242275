"""A table of cases, as a page lists it and saves it."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl

from faultwise.logs import write_table


class CaseTable(NamedTuple):
    rows: list[dict[str, object]]
    """With times in seconds, and `trend` for `per_day` or `per_row`."""
    cells: list[list[str]]
    """The headings and the rows as `diagnose --cases` writes them, without the verdicts."""


def case_table(cases: pl.DataFrame) -> CaseTable:
    table = cases.drop("verdict", strict=False)
    with TemporaryDirectory() as folder:
        write_table(table, path := Path(folder, "cases.csv"))
        with path.open(encoding="utf-8", newline="") as file:
            cells = list(csv.reader(file))
    rate = "per_day" if "per_day" in table.columns else "per_row"
    plain = in_seconds(table).rename({rate: "trend"}).drop("because")
    return CaseTable(plain.to_dicts(), cells)


def in_seconds(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(
        pl.selectors.datetime().dt.epoch("us") / 1e6,
        pl.selectors.duration().dt.total_microseconds() / 1e6,
    )
