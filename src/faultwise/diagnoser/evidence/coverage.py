"""Whether the model can speak for a row: it has readings, and lies where training has been."""

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, Record, Records, thinned
from faultwise.compiled import strict

ASSESSED, UNREAD, NEW_PHASE, NEW_LOAD, STALE, IDLE, UNSETTLED = range(7)
# A signal that moves with the plant's load, and the range that it may take. Causes come first, and
# after all those the signals that the user marked as inputs.
LOAD = np.dtype([("signal", "i8"), ("is_input", "i8"), ("low", "f8"), ("high", "f8")])
EXCURSION = np.dtype(
    [
        ("left", "f8"),  # periods until the plant has settled from a new load
        ("load", "i8"),  # the load signal that lay farthest out
    ]
)

_MOST_ROWS = 5_000
_CORRELATED = 0.7  # the correlation of two signals that follow one load
_LEAST_PARTNERS = 0.2  # of the other signals
_BEYOND, _CAUSES = 0.15, 1 / 3  # of the load signals


def find_loads(values: Floats, numeric: Ints, healthy: Bools) -> tuple[Ints, int]:
    """Those of the numeric signals that follow the load, and how many must stray at once."""
    rows = thinned(values[healthy], _MOST_ROWS)[:, numeric]
    read = ~np.isnan(rows).all(axis=0)
    rows, numeric = rows[:, read], numeric[read]
    centred = np.nan_to_num(rows - np.nanmean(rows, axis=0))
    centred /= np.linalg.norm(centred, axis=0) + 1e-150
    partners = np.count_nonzero(np.abs(centred.T @ centred) > _CORRELATED, axis=0) - 1
    chosen = numeric[partners >= max(_LEAST_PARTNERS * (len(numeric) - 1), 2)]
    return chosen, max(int(np.ceil(_BEYOND * len(chosen))), 3)


def load_ranges(values: Floats, found: Ints, inputs: Ints) -> Records:
    signals = np.append(found, inputs[~np.isnan(values[:, inputs]).all(axis=0)])
    low, high = np.fmin.reduce(values[:, signals]), np.fmax.reduce(values[:, signals])
    loads = np.zeros(len(signals), LOAD)
    loads["signal"], loads["low"], loads["high"] = signals, low, high
    loads["is_input"][len(found) :] = True
    return loads


def least_readings(values: Floats) -> float:
    """A quarter of the usual number, unless the training rows often had fewer."""
    rare, usual = np.quantile(np.count_nonzero(~np.isnan(values), axis=1), (0.05, 0.5))
    return float(max(min(rare, usual / 4), 1.0))


@strict.subkernel
def assess(loads: Records, settings: Record, row: Floats, elapsed: int, excursion: Record) -> int:
    """A row's status. After a new load, the plant gets as long to settle, up to the long span.

    A hot component also takes several signals out of their ranges, but none of the first causes.
    """
    read = 0
    for signal in range(len(row)):
        read += not np.isnan(row[signal])
    excursion.left = max(excursion.left - elapsed, 0.0) if elapsed else 0.0
    if read < settings.least_readings:
        return UNREAD
    beyond, first, found, farthest, most, total, is_new = 0, len(loads), 0, 0, 0.0, 0.0, False
    for at in range(len(loads)):
        load = loads[at]
        found += not load.is_input
        excess = max(row[load.signal] - load.high, load.low - row[load.signal])
        if excess > 0.0:
            share = excess / (load.high - load.low)
            if not load.is_input:
                beyond, first, total = beyond + 1, min(first, at), total + share
                if share > most:
                    farthest, most = at, share
            elif share > settings.input_margin and not is_new:
                farthest, is_new = at, True
    is_wide = beyond >= settings.least_beyond and total > settings.range_margin
    if is_new or (is_wide and first < _CAUSES * found):
        excursion.left, excursion.load = min(excursion.left + 2.0, settings.long_span), farthest
    return NEW_LOAD if excursion.left else ASSESSED
