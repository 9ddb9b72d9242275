"""Whether an asset needs a visit: by its cases, and by whether its sisters show the same change."""

from base64 import b64decode
from collections.abc import Mapping, Sequence

import numpy as np

from faultwise.arrays import Floats
from faultwise.errors import counted
from faultwise.fleet.assets import natural
from faultwise.fleet.outcomes import HEALTHY, VISIT, WATCH, BlockLevels, Finding, Findings, Outcome

_FEWEST, _MOST_COMPARED = 2, 30
_LEAST_SHARE = 0.5  # of the case's own change
_LATEST_SHARE = 0.25  # of the case's blocks


def triage(asset: str, findings: Findings) -> Outcome:
    plain, lead = findings.standing, findings.lead
    overall = f"alarms on {plain.alarm_share:.1%} of {plain.rows:,} rows, and none now"
    if lead and lead.is_open:
        is_urgent = not (lead.standing.shared or lead.is_silent)
        status, why = VISIT if is_urgent else WATCH, _described(lead)
        if plain.open_cases > 1:
            why += f"; and {counted(plain.open_cases - 1, 'more open case')}"
    elif lead:
        status, why = WATCH, f"{overall}; the main case was {_described(lead)}"
    elif findings.concern:
        status, why = WATCH, findings.concern
    else:
        status = WATCH if findings.has_excess_alarms else HEALTHY
        why = overall if plain.episodes else f"no alarm in {plain.rows:,} rows"
        why += f"; {counted(len(findings.cases), 'closed case')}" * bool(findings.cases)
    return Outcome(asset, status, why, lead.standing if lead else plain, findings=findings)


def triage_with_sisters(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Each asset's triage again, now that its cases can be compared with the others'."""
    marked = _with_shared_cases({one.asset: one.findings for one in outcomes if one.findings})
    return [
        triage(one.asset, marked[one.asset])._replace(
            notes=one.notes, files=one.files, reused=one.reused
        )
        if one.findings
        else one
        for one in outcomes
    ]


def _described(case: Finding) -> str:
    own = case.standing
    span = f"since {own.since}" if case.is_open else f"from {own.since} to {own.until}"
    if case.is_silent:
        line = f"no reading of {own.diagnosis} {span}"
    else:
        line = f"{own.diagnosis} ({own.probability:.2f}{', ' * bool(own.mode)}{own.mode})"
        line += f", in alarm {span} ({counted(own.fault_rows, 'row')})"
        if own.size is not None:
            line += f", with {own.signal} off by {own.size:+.3g} {own.unit or ''}".rstrip()
        line += f", at its limit by {own.limit_at[:16]}" if own.limit_at else ""
        line += f", because {own.because}" if own.because else ""
    return f"shared with most sisters: {line}" if own.shared else line


def _with_shared_cases(fleet: Mapping[str, Findings]) -> dict[str, Findings]:
    """Mark the shared cases. In a large fleet, an evenly spaced sample of sisters is compared."""
    names = sorted(fleet, key=lambda name: (natural(name), name))
    sample = names[:: -(-len(names) // _MOST_COMPARED) or 1]
    marked = {}
    for name, own in fleet.items():
        sisters = [fleet[other] for other in sample if other != name]
        cases = [
            case._replace(standing=case.standing._replace(shared=_is_shared(case, own, sisters)))
            for case in own.cases
        ]
        marked[name] = own._replace(cases=cases)
    return marked


def _is_shared(case: Finding, own: Findings, sisters: Sequence[Findings]) -> bool:
    if not case.bursts or len(sisters) < _FEWEST:
        return False
    first, last = case.bursts[0][0], case.bursts[-1][1]
    present = [
        s for s in sisters if not s.levels or (s.levels.start <= last and first <= s.levels.stop)
    ]
    times = _latest_blocks(case, own.levels)
    ours = _change(own.levels, case, times)
    # Block means dilute a brief case, which is then compared only with the sisters' cases.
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
    if (ours.diagnosis, case.is_silent) != (theirs.diagnosis, other.is_silent) or not other.bursts:
        return False
    if ours.size and (
        ours.signal != theirs.signal or (theirs.size or 0) / ours.size < _LEAST_SHARE
    ):
        return False
    (first, last), (start, stop) = ((c.bursts[0][0], c.bursts[-1][1]) for c in (case, other))
    is_as_recent = other.is_open or not case.is_open
    return is_as_recent and min(last, stop) - max(first, start) >= _LEAST_SHARE * (last - first)


def _edges(levels: BlockLevels) -> Floats:
    blocks = len(levels.means) * 3 // 16 // max(len(levels.signals), 1)
    return np.linspace(levels.start, levels.stop, blocks + 1)


def _latest_blocks(case: Finding, levels: BlockLevels | None) -> Floats:
    """The middles of the case's last blocks, since a fault may follow a change that was shared."""
    if levels is None:
        return np.zeros(0)
    edges, bursts = _edges(levels), np.array(case.bursts)
    stood = ((bursts[:, :1] <= edges[1:]) & (bursts[:, 1:] >= edges[:-1])).any(axis=0)
    middles = ((edges[1:] + edges[:-1]) / 2)[stood]
    return middles[int(len(middles) * (1 - _LATEST_SHARE)) :]


def _change(levels: BlockLevels | None, case: Finding, times: Floats) -> Floats:
    """The level of the case's signal at those times, and its rise since before the case; or NaN."""
    if levels is None or case.standing.signal not in levels.signals:
        return np.full(2, np.nan)
    table = np.frombuffer(b64decode(levels.means), "<f4").reshape(len(levels.signals), -1)
    means, edges = table[levels.signals.index(case.standing.signal)], _edges(levels)
    blocks = np.searchsorted(edges, times[(edges[0] < times) & (times <= edges[-1])]) - 1
    during, before = (
        own[~np.isnan(own)] for own in (means[blocks], means[edges[1:] < case.bursts[0][0]])
    )
    if not len(during):
        return np.full(2, np.nan)
    return during.mean() - np.array([0.0, np.median(before) if len(before) else 0.0])
