"""From an asset's diagnoses to whether it needs a visit. Rows are only counted here."""

import numpy as np
import polars as pl

from faultwise.arrays import Ints
from faultwise.diagnoser import NOT_ASSESSED
from faultwise.fleet.outcomes import HEALTHY, VISIT, WATCH, Standing
from faultwise.logs import Log

RECENT_ROWS = 20
# Alarms come in bursts, so a healthy asset's share scatters well above the rate that was asked for.
_EXCESS = 3


def oldest_first(log: Log) -> Ints:
    """The input's rows, run by run. With dates, the run that ends last comes last."""
    runs = np.split(log.order, log.starts[1:-1])
    if log.times is not None and log.layout.dated:
        ends = np.nan_to_num(np.fmax.reduceat(log.times, log.starts[:-1]), nan=-np.inf)
        runs = [runs[at] for at in np.argsort(ends, kind="stable")]
    return np.concatenate(runs)


def silent_signals(log: Log, order: Ints) -> list[str]:
    """Those with no recent reading, unless they have been read that seldom all along."""
    rows = log.input_order[order]
    silent = []
    for at in np.flatnonzero(np.isnan(log.values[rows[-RECENT_ROWS:]]).all(axis=0)):
        read = np.flatnonzero(~np.isnan(log.values[rows, at]))
        if not len(read) or len(rows) - read[-1] > 2 * np.diff(read, prepend=-1).max():
            silent.append(log.layout.names[at])
    return silent


def triage(
    rows: pl.DataFrame, order: Ints, times: pl.Series | None, normal: str, false_alarms: float
) -> tuple[str, str, Standing]:
    """The status, the reason for it and the figures. `rows` and `times` are in input order."""

    def when(position: int) -> str:
        row = int(order[position])
        return f"row {row + 1}" if times is None or times[row] is None else str(times[row])

    alarms = (~rows["diagnosis"].is_in([normal, NOT_ASSESSED])).to_numpy()[order]
    starts, stops = np.flatnonzero(np.diff(alarms, prepend=False, append=False)).reshape(-1, 2).T
    share, recent = float(alarms.mean()), alarms[-RECENT_ROWS:]
    totals = len(starts), round(share, 4), len(alarms), when(-1)
    overall = f"alarms on {share:.1%} of {len(alarms):,} rows"
    is_present = 2 * recent.sum() >= RECENT_ROWS or recent.all()
    if not (is_present or alarms[-1] or share > _EXCESS * false_alarms):
        why = f"{overall}, and none now" if share else f"no alarm in {len(alarms):,} rows"
        latest = rows[order[-RECENT_ROWS:]]
        if (latest["diagnosis"] == NOT_ASSESSED).all():
            why = f"not assessed of late, for {_commonest(latest['because'])}; {why}"
            return WATCH, why, Standing(NOT_ASSESSED, None, "", "", "", "", "", 0, *totals)
        return HEALTHY, why, Standing(normal, None, "", "", "", "", "", 0, *totals)

    if is_present:
        start, stop = _latest_spell(starts, stops)
    else:
        chosen = -1 if alarms[-1] else int(np.argmax(stops - starts))
        start, stop = int(starts[chosen]), int(stops[chosen])
    span = order[start:stop][alarms[start:stop]]
    # A spell can change its diagnosis, and a visit is for what is wrong now.
    name = _commonest(rows["diagnosis"].gather(span[-RECENT_ROWS:] if is_present else span))
    own = rows[span].filter(pl.col("diagnosis") == name)
    own = own.tail(RECENT_ROWS) if is_present else own
    mode, because, alternatives, faults = (
        _commonest(own[column]) for column in ("mode", "because", "alternatives", "faults")
    )
    probability = round(float(np.median(own["probability"].to_numpy())), 3)
    since, until = when(start), when(stop - 1)
    fault = f"{faults or name} ({probability:.2f}{', ' if mode else ''}{mode})"
    if is_present:
        why = f"{fault}, in alarm since {since} ({len(span):,} rows)"
    elif alarms[-1]:
        why = f"{fault} has only just begun, at {since}"
    else:
        why = f"{overall}, and none now; the longest was {fault} from {since} to {until}"
    why += f", because {because}" if because else ""
    found = name, probability, mode, since, until, because, alternatives, len(span)
    return VISIT if is_present else WATCH, why, Standing(*found, *totals)


def _latest_spell(starts: Ints, stops: Ints) -> tuple[int, int]:
    """The last stretch of alarms, reaching back over short lulls."""
    breaks = np.flatnonzero(starts[1:] - stops[:-1] > RECENT_ROWS // 2)
    return int(starts[breaks[-1] + 1 if len(breaks) else 0]), int(stops[-1])


def _commonest(words: pl.Series) -> str:
    return str(words.cast(pl.String).mode().min() or "")
