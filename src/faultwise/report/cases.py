"""The table of cases, each fault's episodes, and the card that explains either."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from faultwise.arrays import Floats, Ints
from faultwise.diagnoser import Diagnosed, Diagnosis
from faultwise.diagnoser.cases.finding import SILENT, Case, alarms_by_fault
from faultwise.diagnoser.results.decision import STILL, SYMPTOMS, UNSTEADY
from faultwise.logs import write_table

_TIMES = pl.selectors.matches("^(first|last|limit_.*)$")
_PERCENTS = np.array([*(round(100 * round(count / 1000, 2)) for count in range(1001)), -1])
_ALTERNATIVE = re.compile(r"(.+?) \(([01]\.\d\d)\)(?:; |$)", re.DOTALL)
_SYMPTOM_WORDS = {UNSTEADY: "unsteady", STILL: "too steady"}
_LATEST_ROWS = 5_000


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


class Lane(NamedTuple):
    fault: str
    silent: bool


class Episodes(NamedTuple):
    lanes: list[Lane]
    """The most pressing first."""
    table: pl.DataFrame
    """In order of time: lane, case (or -1), start, stop, probability, median_row and reason_row.

    The probability is the median of the rows on which the fault is the diagnosis, and null for one
    that is only present beside another. `median_row` has the nearest probability that is no lower,
    so that its alternatives fit beside the median. `reason_row` has the commonest reasons.
    """


def find_episodes(found: Diagnosed) -> Episodes:
    alarms = alarms_by_fault(found)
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
            median_row=row.first() + pl.col("excess").arg_min(),
            reason_row=row.first() + pl.col("uses").arg_max(),
        )
        .drop("episode")
        .sort("start", "lane")
    )


class Card(NamedTuple):
    mode: str
    alternatives: list[tuple[str, int]]
    """With their percents."""
    companions: list[str]
    """The other faults that are present."""
    remark: str
    """A reason that is about no signal."""
    signals: list[tuple[str, str]]
    """Those to draw, each with what the model says of it other than high or low."""


def episode_card(
    found: Diagnosed, lane: Lane, percent: int, median_row: int, reason_row: int
) -> Card:
    if lane.silent:
        return Card(SILENT, [], [], "", [(lane.fault, "no readings")])
    others = [name for name in found.faults_on(median_row) if name != lane.fault]
    signals = dict.fromkeys([lane.fault] * (lane.fault in found.signals), "")
    if percent < 0:  # the row's words are about another fault
        behind = {} if signals else dict(_signals_behind(found, reason_row))
        return Card("", [], others, "", list((signals | behind).items()))
    signals |= _signals_behind(found, reason_row)
    return Card(
        found.rows["mode"][median_row],
        _alternatives(found.rows["alternatives"][median_row], percent),
        others,
        "" if signals else found.rows["because"][reason_row],
        list(signals.items()),
    )


def case_card(found: Diagnosed, case: Case) -> Card:
    rows = case.rows[-_LATEST_ROWS:]
    own = found.rows.select("diagnosis", "probability", "because")[rows]
    leads = (own["diagnosis"] == case.fault).to_numpy()
    excess = own["probability"].to_numpy() - case.probability
    median_row = rows[::-1][np.where(leads & (excess >= 0), excess, np.inf)[::-1].argmin()]
    reason_row = rows[::-1][(own["because"] == case.because).to_numpy()[::-1].argmax()]
    percent = int(percents(np.array(case.probability))) if leads.any() else -1
    card = episode_card(
        found, Lane(case.fault, case.mode == SILENT), percent, int(median_row), int(reason_row)
    )
    first = {case.deviations.signal: ""} if case.deviations else {}
    return card._replace(mode=case.mode, signals=list((first | dict(card.signals)).items()))


def _alternatives(text: str, percent: int) -> list[tuple[str, int]]:
    """With percents. If only rounding takes their sum past 100, the largest is lowered."""
    alternatives = [
        (name, round(100 * float(chance))) for name, chance in _ALTERNATIVE.findall(text)
    ]
    excess = percent + sum(own for _, own in alternatives) - 100
    if 0 < excess <= (len(alternatives) + 1) / 2:
        alternatives[0] = alternatives[0][0], alternatives[0][1] - excess
    return [(name, own) for name, own in alternatives if own > 0]


def _signals_behind(found: Diagnosed, row: int) -> Iterator[tuple[str, str]]:
    [signals] = found.signals_behind(np.array([row]))
    for place, signal in enumerate(signals):
        name = found.signals[signal]
        if isinstance(found, Diagnosis):
            yield (
                name,
                _SYMPTOM_WORDS.get(found.results.decisions["because"][row, place] % SYMPTOMS, ""),
            )
        else:
            state = f"; {found.rows['because'][row]}".partition(f"; {name}=")[2]
            yield name, state.partition("; ")[0]
