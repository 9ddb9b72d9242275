"""From an asset's diagnosis to its findings, while a worker still holds its rows."""

import json
from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
import polars as pl

from faultwise.arrays import Ints
from faultwise.diagnoser import NOT_ASSESSED, Diagnosed, Diagnosis
from faultwise.diagnoser.cases.backtest import timelines_of
from faultwise.diagnoser.cases.finding import SILENT, Case
from faultwise.fleet.outcomes import BlockLevels, Finding, Findings, Standing

_RECENT_ROWS = 20
# Alarms come in bursts, so a healthy asset's share scatters well above the rate that was asked for.
_EXCESS = 3
_BLOCKS = 64


def findings_of(found: Diagnosed, asset: str, false_alarms: float) -> Findings:
    order = _oldest_first(found)
    alarms = found.is_alarm[order]
    starts = np.flatnonzero(np.diff(alarms, prepend=False) & alarms)
    totals = len(starts), round(float(alarms.mean()), 4), len(alarms), _when(found, order[-1])
    plain = Standing(found.normal, None, "", "", "", "", "", 0, *totals)
    present = next(name for name, start, stop in found.assets if start <= order[-1] < stop)
    is_open = [case.is_open and case.asset == present for case in found.case_list]
    table = found.cases.with_columns(asset=pl.lit(asset), open=pl.Series(is_open, dtype=pl.Boolean))
    plain = plain._replace(open_cases=sum(is_open))
    cases = [
        _finding(found, case, row, plain)
        for case, row in zip(found.case_list, table.iter_rows(named=True), strict=True)
    ]
    concern, latest = "", found.rows[order[-_RECENT_ROWS:]]
    if alarms[-1]:
        rows = order[starts[-1] :]
        rows = rows[(found.rows["diagnosis"].gather(rows) == latest["diagnosis"][-1]).to_numpy()]
        row, since = latest.row(-1, named=True), _when(found, rows[0])
        plain = plain._replace(
            **{name: row[name] for name in ("diagnosis", "mode", "because", "alternatives")},
            probability=round(row["probability"], 3),
            since=since,
            until=plain.latest,
            fault_rows=len(rows),
        )
        concern = f"{plain.diagnosis} ({plain.probability:.2f}) has only just begun, at {since}"
    elif (latest["diagnosis"] == NOT_ASSESSED).all():
        plain = plain._replace(diagnosis=NOT_ASSESSED)
        concern = f"not assessed of late, for {_commonest(latest['because'])}"
    has_excess_alarms = plain.alarm_share > _EXCESS * false_alarms
    timelines = json.dumps(timelines_of(found))
    return Findings(
        cases, _packed(table), plain, concern, has_excess_alarms, _levels(found), timelines
    )


def _oldest_first(found: Diagnosed) -> Ints:
    """The rows of the sorted log. With dates, the run that ends last comes last."""
    starts = found.log.starts
    runs = np.split(np.arange(len(found.log)), starts[1:-1])
    if found.is_dated:
        runs = [runs[at] for at in np.argsort(found.clock[starts[1:] - 1], kind="stable")]
    return np.concatenate(runs)


def _when(found: Diagnosed, row: int) -> str:
    """A time, or else a row of the asset's table."""
    place, times = int(found.log.order[row]), found.time_key
    return f"row {place + 1}" if times is None or times[place] is None else str(times[place])


def _finding(found: Diagnosed, case: Case, row: dict[str, Any], plain: Standing) -> Finding:
    rivals = found.rows["alternatives"].gather(case.rows[-_RECENT_ROWS:])
    standing = plain._replace(
        **{name: row[name] for name in ("probability", "signal", "size", "unit")},
        per_day=row.get("per_day"),
        diagnosis=case.fault,
        mode=case.mode,
        since=_when(found, case.rows[0]),
        until=_when(found, case.rows[-1]),
        because=case.because,
        alternatives="" if case.mode == SILENT else _commonest(rivals),
        fault_rows=len(case.rows),
        case=case.name,
        limit_at=None if row["limit_at"] is None else str(row["limit_at"]),
    )
    bursts = found.clock[case.bursts].tolist() if found.is_dated else []
    return Finding(standing, row["open"], case.mode == SILENT, case.evidence, bursts)


def _levels(found: Diagnosed) -> BlockLevels | None:
    start, stop = float(found.clock.min()), float(found.clock.max())
    if not (isinstance(found, Diagnosis) and found.is_dated and start < stop):
        return None
    means = np.full((len(found.signals), _BLOCKS), np.nan, "<f4")
    blocks = np.minimum((found.clock - start) / (stop - start) * _BLOCKS, _BLOCKS - 1).astype(int)
    for relation, out in enumerate(means):
        own = found.levels(relation)
        counts = np.bincount(blocks[own.rows], minlength=_BLOCKS)
        sums = np.bincount(blocks[own.rows], own.sizes, _BLOCKS)
        np.divide(sums, counts, out=out, where=counts > 0)
    return BlockLevels(start, stop, list(found.signals), b64encode(means.tobytes()).decode())


def _commonest(words: pl.Series) -> str:
    return str(words.cast(pl.String).mode().min() or "")


def _packed(table: pl.DataFrame) -> str:
    table.write_parquet(file := BytesIO(), statistics=False)
    return b64encode(file.getvalue()).decode()
