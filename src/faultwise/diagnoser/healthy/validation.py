"""Whether a richer relation proves itself on rows that it was not fitted to."""

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.diagnoser.training import Training

_MOST_ROWS = 4_000
FEWEST_ROWS = 100


def validation_rows(healthy: Bools) -> Bools:
    """Enough of the healthy rows to try a richer relation on."""
    rows, chosen = np.flatnonzero(healthy), np.zeros(len(healthy), bool)
    chosen[rows[:: 1 + len(rows) // _MOST_ROWS]] = True
    return chosen


def gain_over(plain: Floats, rich: Floats, rows: Ints, training: Training) -> float:
    """How many times less error the rich terms leave. Row 0 of each table is the signal.

    They must gain in all, within runs and in most folds: terms that only tell runs apart would
    mislead within one.
    """
    whole = ~np.isnan(plain.sum(axis=0) + rich.sum(axis=0))
    if whole.sum() < FEWEST_ROWS:
        return 0.0
    folds, runs = training.folds[rows[whole]], training.runs[rows[whole]]
    before, after = (
        _squares(_held_out_errors(table[:, whole], folds), folds, runs) for table in (plain, rich)
    )
    gains = before / after
    return float(min(gains[0], gains[1], np.median(gains[2:])))


def _held_out_errors(table: Floats, folds: Ints) -> Floats:
    """Each row's error when row 0 of the table is regressed on the others in the other folds."""
    terms = np.vstack(
        [table[1:] / (table[1:].std(axis=1, keepdims=True) + 1e-150), np.ones(len(folds))]
    )
    errors = np.empty(len(folds))
    for fold in np.unique(folds):
        rest = terms[:, folds != fold]
        slopes = np.linalg.lstsq(rest @ rest.T, rest @ table[0, folds != fold])[0]
        errors[folds == fold] = table[0, folds == fold] - slopes @ terms[:, folds == fold]
    return errors


def _squares(errors: Floats, folds: Ints, runs: Ints) -> Floats:
    """Summed in all, about each run's mean, and in each fold."""
    means = np.bincount(runs, errors) / np.maximum(np.bincount(runs), 1)
    by_fold = np.bincount(folds, errors**2)[np.unique(folds)]
    return np.array([errors @ errors, np.sum((errors - means[runs]) ** 2), *by_fold]) + 1e-300
