"""Each fault's episodes, as its cases count them, and the alarms that amount to no case."""

from typing import NamedTuple

import numpy as np
import polars as pl

from faultwise.arrays import Ints
from faultwise.diagnoser import NOT_ASSESSED, Diagnosed
from faultwise.diagnoser.cases.finding import SILENT, alarms_by_fault


class Lane(NamedTuple):
    fault: str
    silent: bool


class Episodes(NamedTuple):
    lanes: list[Lane]
    """The most pressing first."""
    table: pl.DataFrame
    """In order of time: lane, case (or -1), start, stop, probability, typical and telling.

    The probability is the median of the rows on which the fault is the diagnosis, and null for one
    that is only present beside another. `typical` is the row whose probability is nearest to that
    and no lower, so that its alternatives fit beside it. `telling` has the commonest reasons.
    """


def find_episodes(found: Diagnosed) -> Episodes:
    is_alarm = ~found.rows["diagnosis"].is_in([found.normal, NOT_ASSESSED]).to_numpy()
    alarms = alarms_by_fault(found, np.flatnonzero(is_alarm))
    lanes: dict[Lane, list[int]] = {}
    for number, case in enumerate(found.case_list):
        lanes.setdefault(Lane(case.fault, case.mode == SILENT), []).append(number)
    for fault in sorted(alarms, key=lambda fault: -len(alarms[fault])):
        lanes.setdefault(Lane(fault, False), [])
    parts = [_rows_of(found, Lane("", False), 0, np.zeros(0, np.int64), [])]
    for number, (lane, cases) in enumerate(lanes.items()):
        own = (found.case_list[case].rows for case in cases)
        rows = np.sort(np.concatenate(list(own))) if lane.silent else alarms[lane.fault]
        parts.append(_rows_of(found, lane, number, rows, cases))
    return Episodes(list(lanes), _grouped(pl.concat(parts)))


def _rows_of(
    found: Diagnosed, lane: Lane, number: int, rows: Ints, cases: list[int]
) -> pl.DataFrame:
    owners = np.full(len(rows), -1)
    for case in cases:
        owners[np.searchsorted(rows, found.case_list[case].rows)] = case
    is_first = (np.diff(rows, prepend=-2) > 1) | (np.diff(owners, prepend=-2) != 0)
    is_first |= np.isin(rows, [start for _, start, _ in found.assets])
    leads = (pl.col("diagnosis") == lane.fault) & (not lane.silent)
    return found.rows.select("diagnosis", "probability", "because")[rows].select(
        pl.when(leads).then("probability").alias("probability"),
        pl.when(leads).then("because").alias("because"),
        lane=pl.Series(np.full(len(rows), number)),
        case=pl.Series(owners),
        row=pl.Series(rows),
        is_first=pl.Series(is_first),
    )


def _grouped(rows: pl.DataFrame) -> pl.DataFrame:
    row, chance = pl.col("row"), pl.col("probability")
    excess = chance - chance.median().over("episode")
    return (
        rows.with_columns(episode=pl.col("is_first").cum_sum())
        .with_columns(
            excess=pl.when(excess >= 0).then(excess).otherwise(np.inf),
            uses=pl.col("because").count().over("episode", "because"),
        )
        .group_by("episode", maintain_order=True)
        .agg(
            pl.col("lane", "case").first(),
            start=row.first(),
            stop=row.last() + 1,
            probability=chance.median(),
            typical=row.first() + pl.col("excess").arg_min(),
            telling=row.first() + pl.col("uses").arg_max(),
        )
        .drop("episode")
        .sort("start", "lane")
    )
