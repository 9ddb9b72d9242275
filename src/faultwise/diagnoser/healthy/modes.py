"""Finding operating modes: clusters of rows, such as stops, that several signals set well apart."""

import warnings

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.healthy.context import Modes

MOST_MODES = 8
_MOST_ROWS, _BLOCK = 10_000, 25
_FEWEST_ROWS, _LEAST_SHARE = 30, 0.01
# Separation is the distance of two means over the sum of the standard deviations. Cutting a
# uniform distribution in two gives 1.7.
_APART = 3.0
_FEWEST_SIGNALS = 3
_FEWEST_VISITS = 3
_BRIEF = 4  # rows a visit, below which modes share their relations


def find_modes(series: Floats, numeric: Ints, starts: Bools) -> Modes:
    """For healthy rows x plain inputs, in order of time; `starts` marks each stretch's first."""
    kept = np.arange(len(series)) // _BLOCK % (1 + len(series) // _MOST_ROWS) == 0
    values, stretches = series[kept], np.cumsum(starts)[kept]
    telling = np.zeros(series.shape[1], bool)
    waiting, found = list[Ints]([np.arange(len(values))]), list[Ints]()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        while waiting:
            rows = waiting.pop(0)
            room = len(found) + len(waiting) + 2 <= MOST_MODES
            if room and (split := _split(values[:, numeric], rows, stretches)):
                waiting += split[:2]
                telling[numeric[split[2]]] = True
            else:
                found.append(rows)
        if len(found) == 1:
            return Modes.one(series.shape[1])
        spreads = np.nan_to_num([np.nanstd(values[rows], axis=0) for rows in found])
        centres = np.array([np.nanmean(values[rows], axis=0) for rows in found])
        overall = np.nan_to_num(np.nanstd(values, axis=0)) + 1e-300
    spreads = np.maximum(spreads, 0.01 * overall)
    sharpness = np.where(telling & ~np.isnan(centres).any(axis=0), 1 / spreads, 0.0)
    # The plant at work comes first: the common mode in which the signals vary most.
    activity = (spreads / overall > 0.01).sum(axis=1) + np.array([*map(len, found)]) / len(values)
    order, centres = np.argsort(-activity), np.nan_to_num(centres)
    if len(values) > _BRIEF * sum(_visits(rows, stretches) for rows in found):
        return Modes(centres[order], sharpness[order], 0 * centres, np.arange(len(found)))
    return Modes(centres[order], sharpness[order], centres[order], np.zeros(len(found), np.int64))


def _visits(rows: Ints, stretches: Ints) -> int:
    return 1 + int(np.count_nonzero((np.diff(rows) > 1) | (np.diff(stretches[rows]) > 0)))


def _split(values: Floats, rows: Ints, stretches: Ints) -> tuple[Ints, Ints, Bools] | None:
    """The two sides of the cut that most signals support, and those signals."""
    fewest = max(_FEWEST_ROWS, int(_LEAST_SHARE * len(values)))
    best, most = None, min(_FEWEST_SIGNALS, max(values.shape[1], 2)) - 1
    own = values[rows]
    cuts = [_best_cut(column, fewest) for column in own.T]
    for at in sorted(range(len(cuts)), key=lambda at: -cuts[at][0])[:8]:
        if cuts[at][0] < _APART:
            break
        sides = own[:, at] <= cuts[at][1], own[:, at] > cuts[at][1]
        means = [np.nanmean(own[side], axis=0) for side in sides]
        spreads = np.array([np.nanstd(own[side], axis=0) for side in sides])
        gap = np.abs(means[0] - means[1])
        apart = gap > _APART * spreads.sum(axis=0) + 1e-9 * np.abs(means[0])
        # A cluster that was met once is a setting, unless signals are still in it, as in a stop.
        still = (spreads <= 1e-6 * gap) & apart & (spreads.max(axis=0) > 1e-6 * gap)
        recurs = all(
            _visits(rows[side], stretches) >= _FEWEST_VISITS or still.sum(axis=1).max() > 1
            for side in sides
        )
        if recurs and apart.sum() > most:
            best, most = (rows[sides[0]], rows[sides[1]], apart), apart.sum()
    return best


def _best_cut(readings: Floats, fewest: int) -> tuple[float, float]:
    """The greatest separation of the readings below a value from those above it, and that value."""
    ranked = np.sort(readings[~np.isnan(readings)])
    below = np.flatnonzero(np.diff(ranked) > 0) + 1
    below = below[(below >= fewest) & (below <= len(ranked) - fewest)]
    if not len(below):
        return 0.0, 0.0
    z = (ranked - ranked.mean()) / ranked.std()
    sums, squares, above = np.cumsum(z)[below - 1], np.cumsum(z * z)[below - 1], len(z) - below
    low, high = sums / below, -sums / above
    variances = squares / below - low**2, (len(z) - squares) / above - high**2
    separation = (high - low) / (np.sqrt(np.maximum(variances, 1e-6)).sum(axis=0))
    return float(separation.max()), float(ranked[below[separation.argmax()] - 1])
