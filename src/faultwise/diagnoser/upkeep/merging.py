"""A model's earlier rows and a new log, as one history that follows the verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools
from faultwise.diagnoser.cases.bursts import LAPSE
from faultwise.diagnoser.cases.finding import SILENT, Case
from faultwise.diagnoser.cases.verdicts import HARMLESS, NORMAL
from faultwise.diagnoser.evidence.coverage import IDLE, STALE, UNSETTLED
from faultwise.diagnoser.fitted import UNKNOWN, Fitted
from faultwise.diagnoser.results.diagnosis import Diagnosis
from faultwise.diagnoser.training import NO_HISTORY, History, Training
from faultwise.diagnoser.upkeep.rebasing import explained, rebased
from faultwise.diagnoser.upkeep.tolerances import without_tolerances
from faultwise.errors import FaultwiseError, listing

_ONSET_SPAN = 16  # levels, over which a deviation is averaged to find where it began
_GROWN, _LATEST_SHARE = 0.5, 0.15  # of a case's size; of its rows


class Merged(NamedTuple):
    history: History
    screened: Bools
    """The rows on which nothing has been decided, and that may so be screened."""
    left_out: int


def merged(found: Diagnosis, verdicts: Mapping[int, str]) -> Merged:
    """`verdicts` are by place among the cases. Each `normal` is a new baseline."""
    old, fresh = found.fitted, History.of(found.log)
    earlier, cases = _earlier(old, fresh), found.case_list
    labelled = [verdict for verdict in verdicts.values() if verdict not in (NORMAL, HARMLESS)]
    names = tuple(dict.fromkeys((*fresh.names, *earlier.names[1:], *labelled)))
    is_judged = ~np.isin(found.results.decisions["status"], (STALE, IDLE, UNSETTLED))
    is_usable = fresh.rows.healthy & is_judged

    # What was once called harmless raises no alarm, and yet is not health.
    hidden = (
        Diagnosis.of(without_tolerances(old), found.log).case_list
        if old.background.tolerances
        else []
    )
    is_touched = _touched(found, [*cases, *hidden])
    labels = np.where(fresh.rows.healthy & (is_touched | ~is_judged), -1, fresh.rows.labels)
    kept, rows = _without_repeats(earlier, replace(fresh.rows, labels=labels), names)

    others = [case for at, case in enumerate(cases) if verdicts.get(at) != NORMAL]
    for at in sorted(verdicts, key=lambda at: cases[at].rows[0]):
        own = is_usable & in_bursts(cases[at], len(labels))
        if verdicts[at] == NORMAL:
            kept, rows = _with_baseline(found, cases[at], others, kept, rows, is_usable)
            own &= ~_touched(found, others) & (
                np.arange(len(own)) >= settled_from(found, cases[at])
            )
            rows = replace(rows, labels=np.where(own, 0, rows.labels))
        elif verdicts[at] != HARMLESS:
            rows = replace(rows, labels=np.where(own, names.index(verdicts[at]), rows.labels))

    is_one_run = len(earlier.rows.run_starts) == 1 == len(found.assets)
    has_labels = old.history.rows.has_process_faults if old.history else len(old.labels) > 1
    kept = replace(kept, labels_lead=has_labels or bool(np.any(fresh.rows.labels > 0)))
    history = History(kept, earlier.names).followed_by(History(rows, names), is_one_run)
    screened = np.append(np.zeros(len(kept.labels), bool), ~is_touched & is_one_run)
    return Merged(history, screened, int(np.count_nonzero(is_usable & (rows.labels < 0))))


def _touched(found: Diagnosis, cases: Sequence[Case]) -> Bools:
    rows = np.zeros(len(found.log), bool)
    for case in cases:
        if case.mode != SILENT:
            rows |= touched_by(found, case)
    return rows


def _earlier(old: Fitted, fresh: History) -> History:
    if old.history:
        return old.history
    met = {fresh.names[label] for label in np.unique(fresh.rows.labels[fresh.rows.labels > 0])}
    if lost := [label for label in old.labels[1:] if label not in met]:
        raise FaultwiseError(
            f"{NO_HISTORY}, so it would forget {listing(lost)}; give the logs that it was fitted "
            "to as well, or restore that file"
        )
    return replace(fresh, rows=fresh.rows.only(np.zeros(len(fresh.rows.labels), bool)))


def _without_repeats(
    earlier: History, fresh: Training, names: Sequence[str]
) -> tuple[Training, Training]:
    """A row that is given again counts among the new, with what earlier verdicts made of it."""
    old, values, labels = earlier.rows, fresh.values.copy(), fresh.labels.copy()
    _, known, again = np.intersect1d(old.keys, fresh.keys, return_indices=True)
    codes = np.array([0, *map(names.index, earlier.names[1:]), -1])[old.labels[known]]
    is_moved = (np.abs(values[again] - old.values[known]) > 0).any(axis=1)
    values[again] = old.values[known]
    labels[again] = np.where(is_moved | (codes != 0), codes, labels[again])
    return old.only(~np.isin(old.keys, fresh.keys)), replace(fresh, values=values, labels=labels)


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
    (start, stop), places = asset_of(found, case), np.arange(len(is_usable))
    is_new = is_usable & (settled_from(found, case) <= places) & (places < stop)
    is_prior = (start <= places) & (places < case.rows[0])
    prior = kept.followed_by(rows.only(is_prior), len(kept.run_starts) == 1)
    moved = rebased(prior, replace(rows, labels=np.where(is_new, 0, -1)), *columns).values
    values = rows.values.copy()
    values[is_prior] = moved[len(kept.labels) :]
    return replace(kept, values=moved[: len(kept.labels)]), replace(rows, values=values)


def asset_of(found: Diagnosis, case: Case) -> tuple[int, int]:
    return next(own[1:] for own in found.assets if own[1] <= case.rows[0] < own[2])


def settled_from(found: Diagnosis, case: Case) -> int:
    """The row from which a case has had its present size."""
    first, last = found.clock[case.rows[[0, -1]]]
    growth = case.trend and (abs(case.trend.slope) - 2 * case.trend.slope_error) * (last - first)
    has_grown = bool(growth and case.size and growth > _GROWN * abs(case.size))
    return int(case.rows[int((1 - _LATEST_SHARE) * len(case.rows)) * has_grown])


def in_bursts(case: Case, count: int, margin: int = 0) -> Bools:
    inside = np.zeros(count, bool)
    for first, last in case.bursts.tolist():
        inside[max(first - margin, 0) : last + 1 + margin] = True
    return inside


def touched_by(found: Diagnosis, case: Case) -> Bools:
    """The rows that a case may have touched: from its onset, and to the end if it is open."""
    start, stop = asset_of(found, case)
    inside = in_bursts(case, len(found.log), LAPSE // 4)
    if case.fault != UNKNOWN:
        inside[max(_onset(case), start) : stop if case.is_open else case.bursts[-1, 1]] = True
    inside[:start] = inside[stop:] = False
    return inside


def _onset(case: Case) -> int:
    """The change point by a backward CUSUM, since a drift begins long before its alarm."""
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


def lasts(case: Case) -> bool:
    """Whether the plant is still as the case found it, though perhaps under the threshold."""
    if case.is_open or not (case.deviations and case.size):
        return case.is_open
    later = case.deviations.sizes[case.deviations.rows > case.bursts[-1, 1]]
    return not len(later) or bool(np.median(later) / case.size > 0.5)
