"""From a log's diagnoses to its cases."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from faultwise.arrays import Bools, Floats, Ints, thinned
from faultwise.diagnoser.cases.bursts import LAPSE, evidence_of, group_alarms
from faultwise.diagnoser.cases.trends import Trend, latest_size, trend_of
from faultwise.diagnoser.episodes import Deviations, DiagnosedRows
from faultwise.diagnoser.fitted import UNKNOWN

SILENT = "silent"
"""The mode of a signal that has no readings while the others have."""
_LATEST_ROWS, _MOST_CONSULTED = 200, 5_000
_FEWEST_SILENT, _SILENT_GAPS = 20, 10  # rows; times a signal's usual gap


class Case(NamedTuple):
    """One problem on one asset. Times are those of `Diagnosed.clock`."""

    name: str
    asset: str
    fault: str
    mode: str
    rows: Ints
    """Those of the sorted log on which it is named."""
    bursts: Ints
    """Bursts x 2: the first and last row of each that would by itself have opened a case."""
    is_open: bool
    evidence: float
    """The sum over its rows of -log(1 - probability)."""
    probability: float
    because: str
    deviations: Deviations | None = None
    """Of the signal that shows it best, over the whole log."""
    size: float | None = None
    trend: Trend | None = None
    limit: tuple[float, float, float] | None = None
    """When the reading will reach its limit at high load; at the earliest; at the latest."""

    @property
    def episodes(self) -> int:
        return 1 + int(np.count_nonzero(np.diff(self.rows) > 1))


def urgency(case: Case) -> tuple[bool, bool, float]:
    """Open cases first, and of those the ones with a name, by their evidence."""
    return not case.is_open, case.fault == UNKNOWN or case.mode == SILENT, -case.evidence


def find_cases(found: DiagnosedRows) -> list[Case]:
    is_assessed = found.is_assessed
    # While much is wrong at once, no case is known to have ended.
    is_clear = is_assessed & (found.rows["diagnosis"] != UNKNOWN).to_numpy()
    ticks = np.cumsum(is_assessed, dtype=np.int64), np.cumsum(is_clear, dtype=np.int64)
    probabilities, cases = found.rows["probability"].to_numpy(), list[Case]()
    edges = np.array([start for _, start, _ in found.assets[1:]], np.int64)
    for fault, alarms in alarms_by_fault(found).items():
        clock = ticks[fault != UNKNOWN]
        parts = np.split(alarms, np.searchsorted(alarms, edges))
        for (asset, _, stop), rows in zip(found.assets, parts, strict=True):
            if len(rows):
                evidence = evidence_of(probabilities[rows], found.is_network)
                for own, bursts, total, is_open in group_alarms(
                    clock[rows], evidence, clock[stop - 1]
                ):
                    name = _name(found, asset, fault, rows[own.start])
                    case = Case(
                        name, asset, fault, "", rows[own], rows[bursts], is_open, total, 0, ""
                    )
                    cases.append(_sized(found, _described(found, case)))
    return sorted([*cases, *_silences(found)], key=urgency)


def alarms_by_fault(found: DiagnosedRows) -> dict[str, Ints]:
    alarms = np.flatnonzero(found.is_alarm)
    texts = found.rows.select("diagnosis", "faults")[alarms].with_columns(row=pl.Series(alarms))
    parts = defaultdict(list)
    for rows in texts.group_by("diagnosis", "faults").agg("row")["row"]:
        for fault in found.faults_on(rows[0]):
            parts[fault].append(rows.to_numpy())
    return {fault: np.unique(np.concatenate(parts[fault])) for fault in sorted(parts)}


def _name(found: DiagnosedRows, asset: str, problem: str, first: int) -> str:
    owner = f"{asset}: " * (len(found.assets) > 1 or found.log.layout.run in found.log.keys.columns)
    return f"{owner}{problem} from {found.describe_span(first, first + 1)}"


def _described(found: DiagnosedRows, case: Case) -> Case:
    """By the latest rows on which it was the diagnosis, since a visit is for what is wrong now."""
    latest = found.rows[case.rows[-_MOST_CONSULTED:]]
    own = latest.filter(diagnosis=case.fault).tail(_LATEST_ROWS)
    mode, because = (str(own[text].mode().min() or "") for text in ("mode", "because"))
    chances = (own if len(own) else latest)["probability"].to_numpy()
    return case._replace(mode=mode, because=because, probability=float(np.median(chances)))


def _sized(found: DiagnosedRows, case: Case) -> Case:
    deviations = found.deviations(case.fault, thinned(case.rows, _MOST_CONSULTED))
    if deviations is None:
        return case
    # A level lags, so it is read up to the last burst's end. Any later blips would dilute it.
    span = slice(*np.searchsorted(deviations.rows, (case.rows[0], case.bursts[-1, 1] + 1)))
    rows, sizes = deviations.rows[span], deviations.sizes[span]
    if not len(sizes):
        size = found.rows["size"].gather(case.rows).median()
        return case._replace(deviations=deviations, size=size if isinstance(size, float) else None)
    # Between alarms a fault that goes with the load is small, which is not what a planner asks.
    named = sizes[case.rows[np.searchsorted(case.rows, rows)] == rows]
    named = named if len(named) else sizes
    # The last rows of a case that is over are its recovery.
    size = latest_size(named) if case.is_open else float(np.median(named))
    trend = trend_of(found.clock[rows], sizes, deviations.wander)
    because = case.because or f"{deviations.signal} {'high' if size > 0 else 'low'}"
    case = case._replace(deviations=deviations, size=size, trend=trend, because=because)
    room = deviations.room and (deviations.room.above if size > 0 else deviations.room.below)
    if not (case.is_open and isinstance(room, float)):
        return case
    now = float(found.clock[case.rows[-1]])
    times = trend.reaching(room) if trend else None
    if times is None and (size - room) * size >= 0:
        times = now, now, now
    return case._replace(limit=times)


def _silences(found: DiagnosedRows) -> Iterator[Case]:
    log = found.log
    for signal in np.flatnonzero(np.isnan(log.values.sum(axis=0))).tolist():
        name, is_blank = log.layout.names[signal], np.isnan(log.values[:, signal])
        for asset, start, stop in found.assets:
            rows = start + np.flatnonzero(found.is_assessed[start:stop])
            if len(gaps := _long_gaps(is_blank[rows])):
                own = np.concatenate([rows[first:last] for first, last in gaps])
                title = _name(found, asset, f"{name} {SILENT}", own[0])
                bursts, is_open = rows[gaps - (0, 1)], bool(gaps[-1, 1] == len(rows))
                because = f"{name} has no readings"
                yield Case(title, asset, name, SILENT, own, bursts, is_open, len(own), 1.0, because)


def _long_gaps(is_blank: Bools) -> Ints:
    """Starts and stops. A signal that has been read that seldom all along is not silent."""
    edges = np.concatenate([[-1], np.flatnonzero(~is_blank), [len(is_blank)]])
    lengths: Floats = np.diff(edges) - 1
    usual = np.quantile(lengths[1:-1], 0.9, method="lower") if len(lengths) > 2 else 0
    least = np.full(len(lengths), max(LAPSE, _SILENT_GAPS * usual))
    least[-1] = max(_FEWEST_SILENT, 2 * lengths[:-1][lengths[:-1] < least[0]].max(initial=0))
    return np.column_stack([edges[:-1] + 1, edges[1:]])[lengths >= least]
