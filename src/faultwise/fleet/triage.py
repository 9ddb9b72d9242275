"""From an asset's cases to whether it needs a visit."""

from collections.abc import Sequence

from faultwise.errors import counted
from faultwise.fleet.findings import Finding, Findings
from faultwise.fleet.outcomes import HEALTHY, VISIT, WATCH, Outcome
from faultwise.fleet.sisters import compared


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
    elif findings.doubt:
        status, why = WATCH, findings.doubt
    else:
        status = WATCH if findings.is_restless else HEALTHY
        why = overall if plain.episodes else f"no alarm in {plain.rows:,} rows"
        why += f"; {counted(len(findings.cases), 'closed case')}" * bool(findings.cases)
    return Outcome(asset, status, why, lead.standing if lead else plain, findings=findings)


def among_sisters(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Each asset's triage again, now that its cases can be compared with the others'."""
    marked = compared({one.asset: one.findings for one in outcomes if one.findings})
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
