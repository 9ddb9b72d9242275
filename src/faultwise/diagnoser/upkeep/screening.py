"""Stretches of a supposedly healthy log that the rest of it contradicts.

Each signal is regressed on all the others without a window of blocks, and is compared there. That
only finds suspects: the model that is fitted without one must also raise the alarm on it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, forward_filled, thinned
from faultwise.sampling import without_spikes

_BLOCKS, _FEWEST_ROWS, _MOST_ROWS, _MOST_SIGNALS = 40, 1_000, 40_000, 200
# In blocks. A long stretch is rather a season or a repair, unless it is still growing at the end.
_LENGTHS, _LONGEST, _LONGEST_GROWTH = (1, 2, 3, 4, 6, 8, 12, 16), 10, 24
_GROWTH = 1.5  # its last third's error over its first's
_SUSPECT, _SUSPECT_END, _LEANS = 7.0, 4.0, 1.0  # times the spread of the other blocks' mean errors
_NEW_LOAD = 0.25  # of the range of the other blocks' means
_ROW_SHARE = 0.5  # of the rows' own scatter, that counts in that spread
_MOST_OUTLYING, _MOST_STRETCHES = 3, 3
_MOST_GAPS = 0.2
_FEWEST_VALUES = 8


class Stretch(NamedTuple):
    start: int
    stop: int
    signal: int
    size: float
    """Of its worst block, in the signal's unit."""


class _Blocks(NamedTuple):
    means: Floats
    moments: Floats
    """Blocks x signals x signals, about zero."""
    may_fail: Bools
    """False for an input."""

    def errors(self, rest: Bools, signals: Ints) -> tuple[Floats, Floats]:
        """Blocks x signals: the mean errors of a fit to the rest, and their usual size."""
        means = self.means[:, signals] - (centre := self.means[rest][:, signals].mean(axis=0))
        moments = (rest @ self.moments.reshape(_BLOCKS, -1)).reshape(self.moments.shape[1:])
        covariance = moments[np.ix_(signals, signals)] / rest.sum() - np.outer(centre, centre)
        precision = np.linalg.inv(covariance + 1e-6 * np.eye(len(signals)))
        errors = means @ precision / precision.diagonal()
        squares = np.mean(errors[rest] ** 2, axis=0) + _ROW_SHARE**2 / precision.diagonal()
        return errors, np.sqrt(squares)

    def scores(self, window: Bools, rest: Bools, signals: Ints) -> Floats:
        errors, usual = self.errors(rest & ~window, signals)
        return self.may_fail[signals] * np.abs(np.median(errors[window], axis=0)) / usual


def suspect_stretches(
    values: Floats, healthy: Bools, screened: Bools, numeric: Ints, is_input: Bools
) -> Iterator[Stretch]:
    """For one asset's rows x signals in order of time. Only `doubted` rows can be left out."""
    rows = np.flatnonzero(healthy)
    if len(rows) < _FEWEST_ROWS:
        return
    rows = thinned(rows, _MOST_ROWS)
    table = without_spikes(values[np.ix_(rows, numeric[:_MOST_SIGNALS])])
    varies = [len(np.unique(own[~np.isnan(own)])) >= _FEWEST_VALUES for own in table.T]
    usable = np.flatnonzero(varies & (np.isnan(table).mean(axis=0) < _MOST_GAPS))
    if not len(usable):
        return
    table = table[:, usable]
    spreads = np.nanstd(table, axis=0)
    table = (table - np.nanmean(table, axis=0)) / spreads
    parts = np.array_split(np.nan_to_num(forward_filled(table)), _BLOCKS)
    blocks = _Blocks(
        np.array([part.mean(axis=0) for part in parts]),
        np.array([part.T @ part / len(part) for part in parts]),
        ~is_input[numeric[usable]],
    )
    edges = np.append(rows, len(values))[np.cumsum([0, *map(len, parts)])]
    is_open = np.logical_or.reduceat(screened, edges[:-1])
    rest = np.ones(_BLOCKS, bool)
    for _ in range(_MOST_STRETCHES):
        if not (found := _worst(blocks, rest, is_open)):
            return
        window, signal, size = found
        rest &= ~window
        first, last = np.flatnonzero(window)[[0, -1]]
        start, column = int(edges[first]) * bool(first), int(numeric[usable[signal]])
        yield Stretch(start, int(edges[last + 1]), column, float(size * spreads[signal]))


def _worst(blocks: _Blocks, rest: Bools, is_open: Bools) -> tuple[Bools, int, float] | None:
    places, signals = np.arange(_BLOCKS), np.arange(blocks.means.shape[1])
    windows = [
        (stop - length <= places) & (places < stop)
        for length in _LENGTHS
        for stop in range(_BLOCKS, length - 1, -max(length // 2, 1))
        if length <= _LONGEST or stop == _BLOCKS
    ]
    room = _LONGEST_GROWTH - np.count_nonzero(~rest)
    windows = [own for own in windows if (rest & is_open)[own].all() and own.sum() <= room]
    thresholds = [_SUSPECT_END if window[-1] else _SUSPECT for window in windows]
    scores = [
        blocks.scores(w, rest, signals).max() / b for w, b in zip(windows, thresholds, strict=True)
    ]
    for at in np.argsort(scores)[::-1].tolist():
        if scores[at] < 1:
            break
        outlying = _outlying(blocks, windows[at], rest, thresholds[at])
        grown = [_grown(blocks, windows[at], rest, own, outlying) for own in outlying]
        if grown := [own for own in grown if own[0].any()]:
            return max(grown, key=lambda own: int(own[0].sum()))
    return None


def _outlying(blocks: _Blocks, window: Bools, rest: Bools, threshold: float) -> list[int]:
    """The signals that stray most, each given those that are left. None at a new load."""
    signals, outlying = np.arange(blocks.means.shape[1]), list[int]()
    own, others = np.median(blocks.means[window], axis=0), blocks.means[rest & ~window]
    low, high = others.min(axis=0), others.max(axis=0)
    excess = np.maximum(own - high, low - own) / (high - low + 1e-12)
    while len(outlying) < min(_MOST_OUTLYING, max(len(own) // 3, 1)):
        if (scores := blocks.scores(window, rest, signals)).max() < threshold:
            break
        outlying.append(int(signals[scores.argmax()]))
        signals = np.delete(signals, scores.argmax())
    return [] if np.count_nonzero(excess[signals] > _NEW_LOAD) > len(signals) / 8 else outlying


def _grown(
    blocks: _Blocks, window: Bools, rest: Bools, signal: int, outlying: list[int]
) -> tuple[Bools, int, float]:
    """With the blocks beside it that lean the same way, as a fault's beginning does."""
    signals = np.append(signal, np.setdiff1d(np.arange(blocks.means.shape[1]), outlying))
    while True:
        errors, usual = (own[..., 0] for own in blocks.errors(rest & ~window, signals))
        size = errors[window][np.abs(errors[window]).argmax()]
        leans = np.sign(size) * errors > _LEANS * usual
        more = (np.convolve(window, (1, 1, 1), "same") > 0) & ~window & rest & leans
        if not more.any() or np.count_nonzero(window | more | ~rest) > _LONGEST_GROWTH:
            break
        window = window | more
    window = window & (np.cumsum(window & leans) > 0)
    if window.sum() > _LONGEST:
        early, _, late = (abs(part.mean()) for part in np.array_split(errors[window], 3))
        window &= window[-1] and late > _GROWTH * early
    return window & (np.count_nonzero(window | ~rest) <= _LONGEST_GROWTH), signal, float(size)
