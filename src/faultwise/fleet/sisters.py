"""Which cases are changes that most of an asset's sisters show at the same time."""

from base64 import b64decode
from collections.abc import Mapping, Sequence

import numpy as np

from faultwise.arrays import Floats
from faultwise.fleet.assets import natural
from faultwise.fleet.findings import Finding, Findings, Levels

_FEWEST, _MOST_ASKED = 2, 30
_LEAST_SHARE = 0.5  # of the case's own change
_LATEST_SHARE = 0.25  # of the case's blocks


def compared(fleet: Mapping[str, Findings]) -> dict[str, Findings]:
    """The same, with the shared cases marked. A large fleet is judged by an even sample."""
    names = sorted(fleet, key=lambda name: (natural(name), name))
    asked = names[:: -(-len(names) // _MOST_ASKED) or 1]
    marked = {}
    for name, own in fleet.items():
        sisters = [fleet[other] for other in asked if other != name]
        cases = [
            case._replace(standing=case.standing._replace(shared=_is_shared(case, own, sisters)))
            for case in own.cases
        ]
        marked[name] = own._replace(cases=cases)
    return marked


def _is_shared(case: Finding, own: Findings, sisters: Sequence[Findings]) -> bool:
    if not case.spells or len(sisters) < _FEWEST:
        return False
    first, last = case.spells[0][0], case.spells[-1][1]
    present = [
        s for s in sisters if not s.levels or (s.levels.start <= last and first <= s.levels.stop)
    ]
    times = _latest_blocks(case, own.levels)
    ours = _change(own.levels, case, times)
    # Blocks dilute a brief case, and then only the sisters' own cases can speak.
    is_seen = case.standing.size and np.all(ours / case.standing.size >= _LEAST_SHARE)
    count = sum(
        any(_is_alike(case, other) for other in sister.cases)
        or bool(is_seen and np.all(_change(sister.levels, case, times) / ours >= _LEAST_SHARE))
        for sister in present
    )
    return count >= _FEWEST and 2 * count > len(present)


def _is_alike(case: Finding, other: Finding) -> bool:
    """The same fault, at least half as large, over at least half of this one's time."""
    ours, theirs = case.standing, other.standing
    if (ours.diagnosis, case.is_silent) != (theirs.diagnosis, other.is_silent) or not other.spells:
        return False
    if ours.size and (
        ours.signal != theirs.signal or (theirs.size or 0) / ours.size < _LEAST_SHARE
    ):
        return False
    (first, last), (start, stop) = ((c.spells[0][0], c.spells[-1][1]) for c in (case, other))
    is_as_recent = other.is_open or not case.is_open
    return is_as_recent and min(last, stop) - max(first, start) >= _LEAST_SHARE * (last - first)


def _edges(levels: Levels) -> Floats:
    blocks = len(levels.means) * 3 // 16 // max(len(levels.signals), 1)
    return np.linspace(levels.start, levels.stop, blocks + 1)


def _latest_blocks(case: Finding, levels: Levels | None) -> Floats:
    """The middles of those in which it stood of late, since a shared change may hide a fault."""
    if levels is None:
        return np.zeros(0)
    edges, spells = _edges(levels), np.array(case.spells)
    stood = ((spells[:, :1] <= edges[1:]) & (spells[:, 1:] >= edges[:-1])).any(axis=0)
    middles = ((edges[1:] + edges[:-1]) / 2)[stood]
    return middles[int(len(middles) * (1 - _LATEST_SHARE)) :]


def _change(levels: Levels | None, case: Finding, times: Floats) -> Floats:
    """The level of the case's signal at those times, and its rise since before the case; or NaN."""
    if levels is None or case.standing.signal not in levels.signals:
        return np.full(2, np.nan)
    table = np.frombuffer(b64decode(levels.means), "<f4").reshape(len(levels.signals), -1)
    means, edges = table[levels.signals.index(case.standing.signal)], _edges(levels)
    blocks = np.searchsorted(edges, times[(edges[0] < times) & (times <= edges[-1])]) - 1
    during, before = (
        own[~np.isnan(own)] for own in (means[blocks], means[edges[1:] < case.spells[0][0]])
    )
    if not len(during):
        return np.full(2, np.nan)
    return during.mean() - np.array([0.0, np.median(before) if len(before) else 0.0])
