"""Refitting a model on a new log, by the verdicts on its cases."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from faultwise.arrays import Bools
from faultwise.diagnoser.cases.finding import SILENT, Case
from faultwise.diagnoser.cases.spells import LAPSE
from faultwise.diagnoser.cases.verdicts import HARMLESS, NORMAL, Verdict
from faultwise.diagnoser.episodes import NOT_ASSESSED
from faultwise.diagnoser.evidence.coverage import IDLE, STALE, UNSETTLED
from faultwise.diagnoser.fitted import UNKNOWN, Fitted
from faultwise.diagnoser.fitting import Task, fit
from faultwise.diagnoser.history import NO_HISTORY, History
from faultwise.diagnoser.results.diagnosis import Diagnosis
from faultwise.diagnoser.training import Training
from faultwise.diagnoser.upkeep.aligning import explained
from faultwise.diagnoser.upkeep.rebasing import rebased
from faultwise.diagnoser.upkeep.tolerances import intolerant, tolerances_for, tolerating
from faultwise.errors import FaultwiseError, counted, listing, suggestion
from faultwise.logs import Log
from faultwise.progress import Progress

_MOST_ANCESTORS = 100
_MOST_CHANGES = 20
_ONSET_SPAN = 16  # levels, over which a deviation is averaged to find where it began
_UNRULY = ("stuck", "erratic")


def update(old: Fitted, log: Log, verdicts: Sequence[Verdict], progress: Progress) -> Fitted:
    progress("Diagnosing with the model as it is", 0.0)
    before = Diagnosis.of(old, log)
    judged = _matched(before, verdicts)
    history, doubted, notes = _merged(before, judged)
    summary = [f"Updated with {log.describe().splitlines()[0]}", *log.warnings, *log.notes, *notes]
    cases = [before.case_list[at] for at, verdict in judged.items() if verdict == NORMAL]
    moved = {*old.background.rebased, *(case.fault for case in cases if _lasts(case))}
    background = replace(old.background, rebased=tuple(sorted(moved & {*old.layout.names})))
    task = Task(history, old.layout, background, old.false_alarms, old.seed, summary, doubted)
    new = fit(task, progress)
    # A stuck or erratic sensor has no baseline to move.
    tolerated = [
        before.case_list[at]
        for at, verdict in judged.items()
        if verdict == HARMLESS or (verdict == NORMAL and before.case_list[at].mode in _UNRULY)
    ]
    if tolerated:
        plain = Diagnosis.of(new, log)
        new = tolerating(
            new, [t for case in tolerated for t in tolerances_for(case, before, plain)]
        )
    changes = tuple(_changes(before, Diagnosis.of(new, log), judged))
    ancestors = (*old.ancestors, old.fingerprint.hex())[-_MOST_ANCESTORS:]
    return replace(new, ancestors=ancestors, changes=changes)


def _matched(found: Diagnosis, verdicts: Sequence[Verdict]) -> dict[int, str]:
    """The verdict on each case that has one, by its place among the cases."""
    places = {case.name: at for at, case in enumerate(found.case_list)}
    judged = {}
    for name, verdict, _ in verdicts:
        if name not in places:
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


def _merged(found: Diagnosis, judged: Mapping[int, str]) -> tuple[History, Bools, list[str]]:
    """The old rows and the new, labelled and rebased; the rows that may be screened; and notes."""
    old, fresh = found.fitted, History.of(found.log)
    earlier = _earlier(old, fresh)
    names = list(dict.fromkeys((*fresh.names, *earlier.names[1:])))
    values, labels = fresh.rows.values.copy(), fresh.rows.labels.copy()
    is_healthy, is_decided = labels == 0, np.zeros(len(labels), bool)
    labels[is_healthy & np.isin(found.results.verdicts["status"], (STALE, IDLE, UNSETTLED))] = -1
    is_usable = labels == 0
    cases = {at: case for at, case in enumerate(found.case_list) if case.mode != SILENT}
    # What was called harmless raises no alarm, and yet is not health.
    hidden = Diagnosis.of(intolerant(old), found.log).case_list if old.background.tolerances else []
    for case in (*cases.values(), *(case for case in hidden if case.mode != SILENT)):
        labels[is_healthy & _span(found, case)] = -1
    notes = [f"Left out, as part of a case: {counted(np.sum(is_usable & (labels < 0)), 'row')}"]

    notes += [f"Learnt from these logs alone, as {NO_HISTORY}"] * (not old.history)

    # A row that is given again keeps what earlier verdicts made of it.
    _, known, again = np.intersect1d(earlier.rows.keys, fresh.rows.keys, return_indices=True)
    codes = np.array([0, *map(names.index, earlier.names[1:]), -1])[earlier.rows.labels[known]]
    is_moved = (np.abs(values[again] - earlier.rows.values[known]) > 0).any(axis=1)
    values[again] = earlier.rows.values[known]
    labels[again] = np.where(is_moved | (codes != 0), codes, labels[again])
    kept = earlier.rows.only(~np.isin(earlier.rows.keys, fresh.rows.keys))

    rows = replace(fresh.rows, values=values, labels=labels)
    for at, verdict in sorted(judged.items(), key=lambda pair: found.case_list[pair[0]].rows[0]):
        if at not in cases or verdict == HARMLESS:
            continue
        case, own = cases[at], is_usable & _spells(cases[at], len(labels))
        if verdict != NORMAL:
            names += [verdict] * (verdict not in names)
            labels[own] = names.index(verdict)
            continue
        others = [other for place, other in cases.items() if judged.get(place) != NORMAL]
        if _lasts(case):
            kept, rows = _with_baseline(found, case, others, kept, rows, is_usable)
        for other in others:
            own &= ~_span(found, other)
        labels[own], is_decided = 0, is_decided | own
    is_one_run = len(earlier.rows.run_starts) == 1 == len(found.assets)
    history = replace(earlier, rows=kept).followed_by(History(rows, tuple(names)), is_one_run)
    has_labels = old.history.rows.has_process_faults if old.history else len(old.labels) > 1
    leads = has_labels or bool(np.any(fresh.rows.labels > 0))
    doubted = np.append(np.zeros(len(kept.labels), bool), ~is_decided & is_one_run)
    return replace(history, rows=replace(history.rows, labels_lead=leads)), doubted, notes


def _earlier(old: Fitted, fresh: History) -> History:
    if old.history:
        return old.history
    met = {fresh.names[label] for label in np.unique(fresh.rows.labels[fresh.rows.labels > 0])}
    if lost := [label for label in old.labels[1:] if label not in met]:
        raise FaultwiseError(
            f"{NO_HISTORY}, so it would forget {listing(lost)}; restore that file, or give the "
            "logs that it was fitted to as well"
        )
    return replace(fresh, rows=fresh.rows.only(np.zeros(len(fresh.rows.labels), bool)))


def _spells(case: Case, count: int, margin: int = 0) -> Bools:
    inside = np.zeros(count, bool)
    for first, last in case.spells.tolist():
        inside[max(first - margin, 0) : last + 1 + margin] = True
    return inside


def _span(found: Diagnosis, case: Case) -> Bools:
    """The rows that a case may have touched: from its onset, and to the end if it is open."""
    start, stop = next(own[1:] for own in found.assets if own[1] <= case.rows[0] < own[2])
    inside = _spells(case, len(found.log), LAPSE // 4)
    if case.fault != UNKNOWN:
        inside[max(_onset(case), start) : stop if case.is_open else case.spells[-1, 1]] = True
    inside[:start] = inside[stop:] = False
    return inside


def _onset(case: Case) -> int:
    """Where its deviation last had the other sign, since a drift begins long before its alarm."""
    first = int(case.rows[0])
    if not (case.deviations and case.size):
        return first
    count = int(np.searchsorted(case.deviations.rows, first))
    # The sum since each row, of the deviation less a tenth of the size at which it was named.
    sizes = np.sign(case.size) * case.deviations.sizes
    named = np.median(sizes[count : count + _ONSET_SPAN]) if count < len(sizes) else 0.0
    sums = np.cumsum((np.minimum(sizes[:count], named) - 0.1 * named)[::-1])
    return (
        int(case.deviations.rows[count - 1 - sums.argmax()]) if count and sums.max() > 0 else first
    )


def _lasts(case: Case) -> bool:
    """Whether the plant is still as the case found it, though perhaps under the threshold."""
    if case.is_open or not (case.deviations and case.size):
        return case.is_open
    later = case.deviations.sizes[case.deviations.rows > case.spells[-1, 1]]
    return not len(later) or bool(np.median(later) / case.size > 0.5)


def _with_baseline(
    found: Diagnosis,
    case: Case,
    others: Sequence[Case],
    kept: Training,
    rows: Training,
    is_usable: Bools,
) -> tuple[Training, Training]:
    """The old rows, and the new ones from before the case, moved to its baseline."""
    fitted, names = found.fitted, found.log.layout.names
    sources = np.array(fitted.derivation.sources)[fitted.inputs.subjects[fitted.channels]]
    is_free = np.isin(fitted.channels, fitted.inputs.sensors)
    is_free &= ~np.isin(fitted.subjects, [own.fault for own in others if own.fault != case.fault])
    own = np.array([at for at in sources[is_free] if names[at] == case.fault], np.int64)
    columns = own, sources[is_free & explained(fitted)], sources[is_free]
    start, stop = next(asset[1:] for asset in found.assets if asset[1] <= case.rows[0] < asset[2])
    places = np.arange(len(is_usable))
    target = replace(
        rows, labels=np.where(is_usable & (case.rows[0] <= places) & (places < stop), 0, -1)
    )
    is_prior = (start <= places) & (places < case.rows[0])
    prior = kept.followed_by(rows.only(is_prior), len(kept.run_starts) == 1)
    if len(prior.labels):
        moved = rebased(prior, target, *columns).values
        rows.values[is_prior] = moved[len(kept.labels) :]
        kept = replace(kept, values=moved[: len(kept.labels)])
    return kept, rows


def _changes(before: Diagnosis, after: Diagnosis, judged: Mapping[int, str]) -> Iterator[str]:
    """For each fault with a case under either model, on how many of the log's rows it is named."""
    counts = [Counter[str](), Counter[str]()]
    for count, found in zip(counts, (before, after), strict=True):
        for case in found.case_list:
            count[case.fault] += len(case.rows) * (case.mode != SILENT)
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
