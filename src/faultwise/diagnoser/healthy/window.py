"""The latest values of each input, with an imputed value and its variance for each gap."""

import numpy as np

from faultwise.arrays import Floats, Records
from faultwise.compiled import strict
from faultwise.diagnoser.healthy.regressions import CELLS, LAGS, SPANS, Window, mean_kept, median

# An imputed value errs the same way row after row, so averaging does not remove its error. Its
# variance is counted once for each row of the gap, up to this many times.
_MOST_REPEATS = 10.0

CHANNEL = np.dtype(
    [
        ("mean", "f8"),
        ("variance", "f8"),
        ("persistence", "f8"),  # the lag-one correlation
        ("wander", "f8", (len(SPANS),)),  # the uncertainty of each running mean, given one row
    ]
)


def fresh_window(channels: int) -> Window:
    return Window(np.zeros(channels * CELLS), np.ones(channels * CELLS), np.zeros(channels))


@strict.subkernel
def take_in(channels: Records, window: Window, inputs: Floats, elapsed: int) -> None:
    """Move the window on to a new row. An `elapsed` of 0 starts a run."""
    values, uncertainty, absence = window
    for channel in range(len(channels)):
        now, reading = channel * CELLS, inputs[channel]
        if elapsed == 1 and not np.isnan(reading):
            for lag in range(LAGS - 1, 0, -1):
                values[now + lag] = values[now + lag - 1]
                uncertainty[now + lag] = uncertainty[now + lag - 1]
        else:
            _impute(channels, window, channel, reading, elapsed)
        if not np.isnan(reading):
            values[now], uncertainty[now], absence[channel] = reading, 0.0, 0.0
    smooth(channels, values, uncertainty, elapsed)


@strict.inlined
def stand_in(
    channels: Records, window: Window, channel: int, expected: float, variance: float, share: float
) -> None:
    """Put what a relation expects in the place of a missing value, if that is the surer one."""
    repeats = max(1.0 / share, min(window.absence[channel], _MOST_REPEATS))
    unsure = repeats * variance / channels[channel].variance
    if unsure < window.uncertainty[channel * CELLS]:
        window.values[channel * CELLS], window.uncertainty[channel * CELLS] = expected, unsure


@strict.subkernel
def _impute(channels: Records, window: Window, channel: int, reading: float, elapsed: int) -> None:
    """A value that was not read is the AR(1) forecast from the new reading, or else the last."""
    values, uncertainty, absence = window
    mean, persistence, now = channels[channel].mean, channels[channel].persistence, channel * CELLS
    latest = values[now]
    sureness = 1.0 - uncertainty[now] / min(max(absence[channel], 1.0), _MOST_REPEATS)
    absence[channel] = absence[channel] + 1.0 if elapsed else _MOST_REPEATS
    for lag in range(LAGS - 1, -1, -1):
        if 0 < elapsed <= lag:
            values[now + lag] = values[now + lag - elapsed]
            uncertainty[now + lag] = uncertainty[now + lag - elapsed]
        elif not np.isnan(reading):
            kept = persistence**lag
            values[now + lag], uncertainty[now + lag] = mean + kept * (reading - mean), 1 - kept**2
        else:
            kept = persistence ** (elapsed - lag) if elapsed else 0.0
            values[now + lag] = mean + kept * (latest - mean)
            repeats = min(absence[channel], _MOST_REPEATS)
            uncertainty[now + lag] = repeats * (1.0 - kept * kept * sureness)


@strict.subkernel
def smooth(channels: Records, values: Floats, uncertainty: Floats, elapsed: int) -> None:
    """Update the running means. In a gap, or before a run, the course is not known."""
    for at, span in enumerate(SPANS):
        kept = mean_kept(span, elapsed)
        for channel in range(len(channels)):
            now, mean = channel * CELLS, channel * CELLS + LAGS + at
            value, unsure = values[now], uncertainty[now]
            if elapsed == 1 and uncertainty[now + 1] < 1.0:
                before = values[now + 1]
                earlier = values[now + 2] if uncertainty[now + 2] < 1.0 else before
                value = median(value, before, earlier)
            if elapsed != 1:
                unsure += (1.0 - kept) * channels[channel].wander[at]
            values[mean] = value + kept * (values[mean] - value)
            uncertainty[mean] = min(
                kept * kept * uncertainty[mean] + (1.0 - kept) * unsure, _MOST_REPEATS
            )
