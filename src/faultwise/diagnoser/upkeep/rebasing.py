"""Moving old rows to the new baseline of a few signals, so that their seasons are kept.

Each of those signals is regressed on the others, before and after the change. On an old row it then
reads what the new regression expects, plus the row's own error.
"""

from dataclasses import replace

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, forward_filled
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.training import Training
from faultwise.sampling import without_spikes

_FEWEST_ROWS = 20
_PRIOR_ROWS = 100  # new rows that the old regression is worth
_CHANGED = 4.0  # times the spread of the old blocks' mean errors
_FEWEST_BLOCKS, _MOST_BLOCKS = 8, 50
_MOST_CHANGED = 8
_UNEXPLAINED = 0.7  # of a signal's spread
_RESTING_SHARE = 0.05


def explained(fitted: Fitted) -> Bools:
    """The relations whose signals follow others, unlike the weather and the load."""
    healthy, count = fitted.model.healthy, len(fitted.channels)
    spreads = np.sqrt(healthy.channels["variance"][0, fitted.channels])
    is_close = healthy.steady.equations["scale"][:count] < _UNEXPLAINED * spreads
    return is_close & (fitted.model.hypotheses.sensor_traits["weight"][0] > 0)


def rebased(old: Training, new: Training, certain: Ints, possible: Ints, others: Ints) -> Training:
    """The old rows as the plant of the new healthy rows would have given them.

    The `certain` columns have changed, and so have those of the `possible` ones that clearly
    stray. The `others` may explain them.
    """
    columns = np.unique(np.concatenate([certain, possible, others]))
    before, after = old.values[:, columns], without_spikes(new.values[new.healthy][:, columns])
    if min(old.healthy.sum(), len(after)) < _FEWEST_ROWS:
        return old
    known = without_spikes(before[old.healthy])
    read = np.ma.masked_invalid(known)
    means, spreads = read.mean(axis=0).filled(0.0), read.std(axis=0).filled(0.0)
    spreads = np.where(spreads > 0, spreads, 1.0)
    before, after, known = (
        np.nan_to_num(forward_filled((table - means) / spreads)) for table in (before, after, known)
    )
    covariance = known.T @ known / len(known) + 1e-6 * np.eye(len(columns))
    changed = _changed(
        known, after, covariance, *(np.isin(columns, c) for c in (certain, possible))
    )
    # What never varied explains nothing.
    usable = list(np.setdiff1d(np.flatnonzero(covariance.diagonal() > 0.5), changed))
    now = before.copy()
    for at in changed:
        prior = covariance[np.ix_(usable, usable)]
        slopes = np.linalg.solve(prior, covariance[usable, at])
        terms, errors = after[:, usable], after[:, at] - after[:, usable] @ slopes
        centred = terms - terms.mean(axis=0)
        change = np.linalg.solve(centred.T @ centred + _PRIOR_ROWS * prior, centred.T @ errors)
        errors -= terms @ change
        usual = np.std(known[:, at] - known[:, usable] @ slopes)
        growth = max(errors.std() / usual, 1.0) if usual > 1e-3 else 1.0
        own = before[:, at] - before[:, usable] @ slopes
        now[:, at] = now[:, usable] @ (slopes + change) + errors.mean() + growth * own
        usable += [at] * bool(covariance[at, at] > 0.5)
    return moved(old, columns[changed], ((now - before) * spreads)[:, changed])


def _changed(
    known: Floats, after: Floats, covariance: Floats, certain: Bools, possible: Bools
) -> list[int]:
    """By backward elimination: the signal that strays most, given those that are left."""
    count = int(np.clip(len(known) // len(after), _FEWEST_BLOCKS, _MOST_BLOCKS))
    blocks = np.array([block.mean(axis=0) for block in (*np.array_split(known, count), after)])
    changed = np.flatnonzero(certain).tolist()
    while len(changed) < _MOST_CHANGED:
        left = np.setdiff1d(np.arange(len(covariance)), changed)
        errors = blocks[:, left] @ np.linalg.inv(covariance[np.ix_(left, left)])
        scores = possible[left] * np.abs(errors[-1]) / (errors[:-1].std(axis=0) + 1e-9)
        if scores.max(initial=0) < _CHANGED:
            break
        changed.append(int(left[scores.argmax()]))
    return changed


def moved(rows: Training, columns: Ints, moves: Floats) -> Training:
    """A reading that repeats, or rests at 0, must still do so, or the real one would seem stuck."""
    readings, values = rows.values[:, columns], rows.values.copy()
    changes = np.diff(readings, axis=0, prepend=np.nan) != 0
    moves = np.nan_to_num(forward_filled(np.where(changes, moves, np.nan)))
    share = np.mean(readings == 0, axis=0)
    values[:, columns] += np.where(
        (readings == 0) & (share > _RESTING_SHARE) & (share < 1), 0, moves
    )
    return replace(rows, values=values)
