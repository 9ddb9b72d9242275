"""When a fault's alarms amount to a case. Time is counted in rows that were assessed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints

LAPSE = 100
"""Alarms that are no further apart make one burst."""
LEAST_EVIDENCE = 20.0
"""Nats, that a burst needs to open a case: 30 rows at a probability of a half, or 6 at 0.98."""
FORGOTTEN = 5_000
"""After so long without such a burst, the fault's next one opens a new case."""
_LEAST_PATIENCE, _MOST_PATIENCE = 20, 1_000
_MOST_SURE = 0.98


class Grouping(NamedTuple):
    rows: slice
    """Of the fault's alarms."""
    bursts: Ints
    """Bursts x 2: the first and last alarm of each that would open a case."""
    evidence: float
    is_open: bool


def evidence_of(probabilities: Floats, is_network: bool) -> Floats:
    """A diagnoser is set to raise some false alarms. A network is not, so one sure row suffices."""
    nats = -np.log1p(-np.minimum(probabilities, _MOST_SURE))
    return np.where(probabilities >= _MOST_SURE, LEAST_EVIDENCE, nats) if is_network else nats


def patience(longest_lapse: float) -> float:
    """How long a case stays open after its last alarm: twice as long as it has lapsed before."""
    return min(max(2 * longest_lapse, _LEAST_PATIENCE), _MOST_PATIENCE)


def group_alarms(ticks: Ints, evidence: Floats, now: int) -> Iterator[Grouping]:
    """The cases among one fault's alarms. Later rows never move the start of one."""
    firsts = np.flatnonzero(np.diff(ticks, prepend=-2 * LAPSE) > LAPSE)
    bursts = np.column_stack([firsts, np.append(firsts[1:], len(ticks)) - 1])
    bursts = bursts[np.add.reduceat(evidence, firsts) >= LEAST_EVIDENCE]
    breaks = np.flatnonzero(ticks[bursts[1:, 0]] - ticks[bursts[:-1, 1]] > FORGOTTEN) + 1
    for own in np.split(bursts, breaks) if len(bursts) else ():
        stop = int(np.searchsorted(ticks, ticks[own[-1, 1]] + FORGOTTEN, "right"))
        later = bursts[bursts[:, 0] > own[-1, 1], 0]
        rows = slice(int(own[0, 0]), min([stop, *later[:1].tolist()]))
        lapse = np.diff(ticks[own[0, 0] : own[-1, 1] + 1]).max(initial=0)
        is_open = now - ticks[rows][-1] <= patience(lapse)
        yield Grouping(rows, own, float(evidence[rows].sum()), bool(is_open))
