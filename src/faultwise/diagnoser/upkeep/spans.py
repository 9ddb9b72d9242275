"""Which rows of a log a case has touched, and whether it lasts."""

import numpy as np

from faultwise.arrays import Bools
from faultwise.diagnoser.cases.finding import Case
from faultwise.diagnoser.cases.spells import LAPSE
from faultwise.diagnoser.fitted import UNKNOWN
from faultwise.diagnoser.results.diagnosis import Diagnosis

_ONSET_SPAN = 16  # levels, over which a deviation is averaged to find where it began
_GROWN, _LATEST_SHARE = 0.5, 0.15  # of a case's size; of its rows


def asset_of(found: Diagnosis, case: Case) -> tuple[int, int]:
    return next(own[1:] for own in found.assets if own[1] <= case.rows[0] < own[2])


def settled_from(found: Diagnosis, case: Case) -> int:
    """The row from which a case has had its present size."""
    first, last = found.clock[case.rows[[0, -1]]]
    growth = case.trend and (abs(case.trend.slope) - 2 * case.trend.slope_error) * (last - first)
    has_grown = bool(growth and case.size and growth > _GROWN * abs(case.size))
    return int(case.rows[int((1 - _LATEST_SHARE) * len(case.rows)) * has_grown])


def in_spells(case: Case, count: int, margin: int = 0) -> Bools:
    inside = np.zeros(count, bool)
    for first, last in case.spells.tolist():
        inside[max(first - margin, 0) : last + 1 + margin] = True
    return inside


def touched_by(found: Diagnosis, case: Case) -> Bools:
    """The rows that a case may have touched: from its onset, and to the end if it is open."""
    start, stop = asset_of(found, case)
    inside = in_spells(case, len(found.log), LAPSE // 4)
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


def lasts(case: Case) -> bool:
    """Whether the plant is still as the case found it, though perhaps under the threshold."""
    if case.is_open or not (case.deviations and case.size):
        return case.is_open
    later = case.deviations.sizes[case.deviations.rows > case.spells[-1, 1]]
    return not len(later) or bool(np.median(later) / case.size > 0.5)
