"""Refitting a model on a new log, by the verdicts on its cases."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from faultwise.diagnoser.cases.finding import SILENT
from faultwise.diagnoser.cases.verdicts import HARMLESS, NORMAL, Verdict
from faultwise.diagnoser.episodes import NOT_ASSESSED
from faultwise.diagnoser.fitted import UNKNOWN, Fitted
from faultwise.diagnoser.fitting import Task, fit
from faultwise.diagnoser.knowledge.laws import BrokenRuleError
from faultwise.diagnoser.results.diagnosis import Diagnosis
from faultwise.diagnoser.results.overview import smallest_offsets
from faultwise.diagnoser.training import NO_HISTORY
from faultwise.diagnoser.upkeep.merging import lasts, merged, settled_from
from faultwise.diagnoser.upkeep.tolerances import tolerances_for, with_tolerances
from faultwise.errors import FaultwiseError, counted, listing, suggestion
from faultwise.logs import Log
from faultwise.progress import Progress

_MOST_ANCESTORS = 100
_MOST_CHANGES = 20
_DEGRADED = 3.0  # times the smallest offset that shows
_NO_SHIFTS = ("stuck", "erratic")


def update(old: Fitted, log: Log, verdicts: Sequence[Verdict], progress: Progress) -> Fitted:
    progress("Diagnosing with the model as it is", 0.0)
    before = Diagnosis.of(old, log)
    judged = _matched(before, verdicts)
    cases = {at: before.case_list[at] for at in judged if before.case_list[at].mode != SILENT}
    # Only a shift that lasts is a baseline. Any other would widen the bounds if it were learnt.
    actions = {
        at: HARMLESS
        if judged[at] == NORMAL and (case.mode in _NO_SHIFTS or not lasts(case))
        else judged[at]
        for at, case in cases.items()
    }
    history, screened, left_out = merged(before, actions)
    summary = [f"Updated with {log.describe().splitlines()[0]}", *log.warnings, *log.notes]
    summary.append(f"Left out, as part of a case: {counted(left_out, 'row')}")
    summary += [f"Learnt from these logs alone, as {NO_HISTORY}"] * (not old.history)
    shifts = [case for at, case in cases.items() if actions[at] == NORMAL]
    moved = {*old.background.rebased, *(case.fault for case in shifts)}
    background = replace(old.background, rebased=tuple(sorted(moved & {*old.layout.names})))
    task = Task(history, old.layout, background, old.false_alarms, old.seed, summary, screened)
    try:
        new = fit(task, progress)
    except BrokenRuleError as error:
        if not shifts:
            raise
        raise FaultwiseError(
            f"{str(error).rpartition('; ')[0]}, once {listing(case.name for case in shifts)} is "
            "normal; call that harmless, or fit again with another rule"
        ) from None
    tolerated = [case for at, case in cases.items() if actions[at] == HARMLESS]
    if tolerated:
        plain = Diagnosis.of(new, log)
        new = with_tolerances(
            new, [t for case in tolerated for t in tolerances_for(case, before, plain)]
        )
    starts = {case.fault: settled_from(before, case) for case in shifts}
    changes = (*_changes(before, Diagnosis.of(new, log), judged, starts), *_losses(old, new))
    ancestors = (*old.ancestors, old.fingerprint.hex())[-_MOST_ANCESTORS:]
    return replace(new, ancestors=ancestors, changes=changes)


def _matched(found: Diagnosis, verdicts: Sequence[Verdict]) -> dict[int, str]:
    """The verdict on each case that has one, by its place among the cases."""
    # A spreadsheet may turn spaces into no-break ones.
    places = {" ".join(case.name.split()): at for at, case in enumerate(found.case_list)}
    judged = {}
    for name, verdict, _ in verdicts:
        if (name := " ".join(name.split())) not in places:
            remedy = suggestion(name, places) if places else "it has none"
            raise FaultwiseError(
                f"the verdict on {name!r}: the log has no such case; {remedy.rstrip('?')}, or give "
                "the model and the logs from which the cases were written"
            )
        case = found.case_list[places[name]]
        if verdict.lower() in (UNKNOWN, NOT_ASSESSED) or (
            case.mode == SILENT and verdict not in (NORMAL, HARMLESS)
        ):
            raise FaultwiseError(
                f"the verdict on {name!r}: {verdict!r} cannot be learnt from it; leave it blank"
            )
        judged[places[name]] = NORMAL if verdict == found.normal else verdict
    return judged


def _changes(
    before: Diagnosis, after: Diagnosis, judged: Mapping[int, str], starts: Mapping[str, int]
) -> Iterator[str]:
    """On how many rows each fault with a case is named; one with a new baseline, from its start."""
    counts = [Counter[str](), Counter[str]()]
    for count, found in zip(counts, (before, after), strict=True):
        for case in found.case_list:
            count[case.fault] += int(np.sum(case.rows >= starts.get(case.fault, 0))) * (
                case.mode != SILENT
            )
    verdicts = {before.case_list[at].fault: verdict for at, verdict in judged.items()}
    faults = [fault for fault, _ in (counts[0] + counts[1]).most_common()]
    for fault in faults[:_MOST_CHANGES]:
        old, new = (count[fault] for count in counts)
        change = "Appears" if not old else "Vanishes" if not new else "Stays"
        verdict = f", called {verdicts[fault]}" if fault in verdicts else ""
        yield f"{change}: {fault}{verdict}, named on {counted(old, 'row')} and now on {new:,}"
    if faults[_MOST_CHANGES:]:
        yield f"and {counted(len(faults) - _MOST_CHANGES, 'lesser fault')}"
    if not faults:
        yield "The log has no case, before or after"


def _losses(old: Fitted, new: Fitted) -> Iterator[str]:
    before, after = (
        dict(zip(own.subjects, smallest_offsets(own)[0], strict=True)) for own in (old, new)
    )
    degraded = (name for name in before if after.get(name, 0) > _DEGRADED * before[name])
    if losses := [f"{name} (from {before[name]:.2g} to {after[name]:.2g})" for name in degraded]:
        yield f"Only larger drifts are now seen in: {listing(losses)}"
