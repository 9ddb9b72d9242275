"""Whether the model can speak for a row: it has readings, and lies where training has been."""

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, Record, Records
from faultwise.compiled import strict

ASSESSED, UNREAD, NEW_PHASE, NEW_LOAD = range(4)
# A signal that moves with the plant's load, and the range that it may take.
LOAD = np.dtype([("signal", "i8"), ("low", "f8"), ("high", "f8")])

_MOST_ROWS = 5_000
_TOGETHER = 0.7  # the correlation of two signals that follow one load
_WIDESPREAD = 0.2  # of the other signals
_BEYOND = 0.25  # of the load signals


def find_loads(values: Floats, numeric: Ints, healthy: Bools) -> tuple[Ints, int]:
    """The load signals among rows x signals, and how many must leave their ranges at once."""
    rows = values[healthy][:: 1 + healthy.sum() // _MOST_ROWS, numeric]
    read = ~np.isnan(rows).all(axis=0)
    rows, numeric = rows[:, read], numeric[read]
    centred = np.nan_to_num(rows - np.nanmean(rows, axis=0))
    centred /= np.linalg.norm(centred, axis=0) + 1e-150
    partners = np.count_nonzero(np.abs(centred.T @ centred) > _TOGETHER, axis=0) - 1
    chosen = numeric[partners >= max(_WIDESPREAD * (len(numeric) - 1), 2)]
    return chosen, max(int(np.ceil(_BEYOND * len(chosen))), 3)


def load_ranges(values: Floats, signals: Ints) -> Records:
    low, high = np.fmin.reduce(values[:, signals]), np.fmax.reduce(values[:, signals])
    loads = np.zeros(len(signals), LOAD)
    loads["signal"], loads["low"], loads["high"] = signals, low, high
    return loads


def least_readings(values: Floats) -> float:
    """A quarter of the usual number, unless the training rows often had fewer."""
    rare, usual = np.quantile(np.count_nonzero(~np.isnan(values), axis=1), (0.05, 0.5))
    return float(max(min(rare, usual / 4), 1.0))


@strict.subkernel
def cover(loads: Records, settings: Record, row: Floats, is_new_phase: bool) -> tuple[int, int]:
    """A row's status and, at a new load, the load signal that lies farthest out."""
    read = 0
    for signal in range(len(row)):
        read += not np.isnan(row[signal])
    if read < settings.least_readings:
        return UNREAD, 0
    beyond, farthest, most = 0, 0, 0.0
    for at in range(len(loads)):
        load = loads[at]
        excess = max(row[load.signal] - load.high, load.low - row[load.signal])
        if excess > 0.0:
            beyond, share = beyond + 1, excess / (load.high - load.low)
            if share > most:
                farthest, most = at, share
    if beyond >= settings.least_beyond and most > settings.range_margin:
        return NEW_LOAD, farthest
    return (NEW_PHASE if is_new_phase else ASSESSED), 0
