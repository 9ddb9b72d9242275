"""Forward selection of regressions' terms by the Gaussian BIC, and their cross-validation."""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints, forward_filled, thinned
from faultwise.compiled import strict
from faultwise.diagnoser.healthy.regressions import (
    CELLS,
    EQUATION,
    LAGS,
    SPANS,
    TERM,
    Regressions,
    forgetting_factor,
    median,
)
from faultwise.diagnoser.training import Training

MOST_TERMS = 20
MOST_ROWS = 20_000
_MOST_CLOCKS = 4
_LONGEST_BATCH = 50
_ROWS_PER_TERM = 8
_OUTLIER = 6.0  # scales from the fit
_EXACT = 1e-9  # a share of variance that is rounding error

_VALIDATION_ROWS = 4_000
FEWEST_VALIDATED = 100


class Design(NamedTuple):
    """Some rows' windows, centred."""

    cells: Floats
    """Cells x rows; NaN where there was no reading."""
    means: Floats
    covariance: Floats
    """With each gap filled from the row before, which is good enough to choose terms by."""
    gap_share: Floats
    """Of each cell's rows."""
    positions: Ints
    """Of its rows in the series."""

    @classmethod
    def of(cls, cells: Floats, positions: Ints, runs: Ints | None = None) -> "Design":
        """Centres the cells in place. Given the rows' `runs`, each is centred by itself."""
        means = _centre(cells)
        if runs is not None:
            for block in np.split(cells, np.flatnonzero(np.diff(runs)) + 1, axis=1):
                _centre(block)
        gaps = np.isnan(cells)
        filled = cells.copy() if gaps.any() else cells
        for cell in np.flatnonzero(gaps.any(axis=1)):
            filled[cell] = np.nan_to_num(forward_filled(cells[cell]))
        covariance = filled @ filled.T
        covariance /= len(positions)  # in place, as 1,000 signals make it 200 MB
        return cls(cells, means, covariance, gaps.mean(axis=1), positions)

    @property
    def rows(self) -> int:
        return int(self.cells.shape[1])

    def effective_rows(self, target: Floats) -> float:
        """The effective sample size of a series, by batch means: n * var(x) / (b * var(means))."""
        target, batch = np.nan_to_num(target), min(max(self.rows // 8, 1), _LONGEST_BATCH)
        means = target[: self.rows // batch * batch].reshape(-1, batch).mean(axis=1)
        memory = batch * means.var() / max(target.var(), 1e-300)
        return float(self.rows / np.clip(memory, 1.0, batch))


def design_of(
    series: Floats, elapsed: Ints, chosen: Bools, runs: Ints | None = None, most: int = MOST_ROWS
) -> Design:
    """The windows of the chosen rows. With `runs`, each run is centred by itself."""
    follows = [np.ones(len(series), bool)]
    for lag in range(1, LAGS):
        follows.append(follows[-1] & np.roll(elapsed == 1, lag - 1))
    whole = chosen & follows[-1]
    rows = np.flatnonzero(whole if whole.sum() > 0.7 * chosen.sum() else chosen)
    rows = thinned(rows, most).copy()
    cells = np.empty((series.shape[1] * CELLS, len(rows)))
    for lag in range(LAGS):
        cells[lag::CELLS] = series[np.maximum(rows - lag, 0)].T
        cells[lag::CELLS, ~follows[lag][rows]] = np.nan
    _fill_means(series, elapsed, rows, np.full((CELLS, series.shape[1]), np.nan), cells)
    return Design.of(cells, rows, None if runs is None else runs[rows])


@strict.lean_kernel
def _fill_means(series: Floats, elapsed: Ints, rows: Ints, latest: Floats, cells: Floats) -> None:
    """The running means at these rows, with each gap held. `latest` is work space."""
    channels, filled = series.shape[1], 0
    for row in range(rows[-1] + 1 if len(rows) else 0):
        for channel in range(channels):
            value = series[row, channel]
            if not elapsed[row] or np.isnan(latest[0, channel]):
                for cell in range(CELLS):
                    latest[cell, channel] = value
            latest[2, channel], latest[1, channel] = latest[1, channel], latest[0, channel]
            if not np.isnan(value):
                latest[0, channel] = value
        for at, span in enumerate(SPANS):
            rate = 1.0 - forgetting_factor(span, elapsed[row])
            for channel in range(channels):
                middle = median(latest[0, channel], latest[1, channel], latest[2, channel])
                latest[LAGS + at, channel] += rate * (middle - latest[LAGS + at, channel])
        if rows[filled] == row:
            for cell in range(LAGS, CELLS):
                for channel in range(channels):
                    cells[channel * CELLS + cell, filled] = latest[cell, channel]
            filled += 1


def _centre(cells: Floats) -> Floats:
    read = ~np.isnan(cells)
    means = np.sum(cells, axis=1, where=read) / np.maximum(read.sum(axis=1), 1)
    cells -= means[:, None]
    return means


class Request(NamedTuple):
    """Regressions to fit, one a row."""

    targets: Floats
    """Each as a weighted sum of cells: one channel, or what another regression leaves of it."""
    allowed: Bools
    penalties: Floats
    """What a term must gain, in twice the log-likelihood per row."""
    robust: bool = False
    """Whether to leave out the rows that lie far from the fit."""
    gain_weights: Floats | None = None
    """How many times its gain each cell counts, if not once."""


class Fits(NamedTuple):
    cells: Ints
    """Fits x MOST_TERMS, and -1 past the last term."""
    slopes: Floats
    intercepts: Floats
    variances: Floats

    def terms(self, which: int) -> Ints:
        return self.cells[which][self.cells[which] >= 0]

    def where(self, condition: Bools, other: "Fits") -> "Fits":
        """These fits where the condition holds, and the other's elsewhere."""
        return Fits(
            *(np.where(condition, a.T, b.T).T.copy() for a, b in zip(self, other, strict=True))
        )

    def packed(self, channels: Ints, spreads: Floats, kept: Bools | None = None) -> Regressions:
        """`spreads` is how far each cell may lie from a blind guess, squared."""
        rows = np.arange(len(channels)) if kept is None else np.flatnonzero(kept)
        used = self.cells[rows] >= 0
        counts = used.sum(axis=1)
        equations = np.zeros(len(rows), EQUATION)
        equations["channel"] = channels[rows]
        equations["last"] = np.cumsum(counts)
        equations["first"] = equations["last"] - counts
        equations["intercept"] = self.intercepts[rows]
        equations["scale"] = np.sqrt(self.variances[rows])
        terms = np.zeros(counts.sum(), TERM)
        terms["cell"], terms["slope"] = self.cells[rows][used], self.slopes[rows][used]
        added = terms["slope"] ** 2 * spreads[terms["cell"]]
        terms["imputation_variance"] = np.minimum(
            added / np.repeat(self.variances[rows], counts), 1e30
        )
        return Regressions(equations, terms)


def penalty(rows: float, choices: int) -> float:
    """The BIC penalty of a term, per row: (log n + log p) / n, for p candidate terms."""
    return float((np.log(max(rows, 2.0)) + np.log(choices)) / max(rows, 2.0))


def select(design: Design, request: Request) -> Fits:
    """A target on a slower clock is fitted on its own rows, since filled gaps would blur it."""
    fits, clocks = _select(design, request), dict[bytes, list[int]]()
    for which in np.flatnonzero((request.targets != 0) @ (design.gap_share > 0.5)).tolist():
        unread = np.isnan(design.cells[request.targets[which] != 0].sum(axis=0))
        clocks.setdefault(unread.tobytes(), []).append(which)
    for clock in sorted(clocks, key=lambda clock: -len(clocks[clock]))[:_MOST_CLOCKS]:
        read, some = ~np.frombuffer(clock, bool), clocks[clock]
        if read.sum() >= _ROWS_PER_TERM * 3:
            own = Design.of(design.cells[:, read] + design.means[:, None], design.positions[read])
            penalties = request.penalties[some] * design.rows / own.rows
            gain_weights = None if request.gain_weights is None else request.gain_weights[some]
            targets, allowed = request.targets[some], request.allowed[some]
            found = _select(own, Request(targets, allowed, penalties, request.robust, gain_weights))
            for whole, part in zip(fits, found, strict=True):
                whole[some] = part
    return fits


def _select(design: Design, request: Request) -> Fits:
    count = len(request.targets)
    fits = Fits(
        np.full((count, MOST_TERMS), -1, np.int64),
        np.zeros((count, MOST_TERMS)),
        np.zeros(count),
        np.zeros(count),
    )
    # A law lacks a value wherever any of its signals does.
    most_gaps = max(0.5, 1 - (1 - float(np.median(design.gap_share))) ** 3)
    allowed = request.allowed & (design.gap_share < most_gaps)
    cross = _weighted_rows(request.targets, design.covariance)
    fits.variances[:] = np.einsum("ij,ij->i", cross, request.targets)
    most = min(MOST_TERMS, design.rows // _ROWS_PER_TERM)
    gain_weights = np.multiply(allowed, 1 if request.gain_weights is None else request.gain_weights)
    _forward(
        design.covariance,
        cross,
        gain_weights.astype(np.float32, "C"),
        request.penalties,
        most,
        fits,
    )
    gappy = np.append(design.gap_share > 0, False)
    partial = gappy[fits.cells].any(axis=1) | ((request.targets != 0) @ gappy[:-1])
    for which in np.flatnonzero(partial | request.robust).tolist():
        _refit(design, request, fits, which)
    fits.intercepts[:] += request.targets @ design.means
    fits.intercepts[:] -= (fits.slopes * design.means[fits.cells]).sum(axis=1)
    # Akaike's final prediction error.
    terms = (fits.cells >= 0).sum(axis=1) + 1
    fits.variances[:] *= (design.rows + terms) / np.maximum(design.rows - terms, 1)
    return fits


def _weighted_rows(weights: Floats, matrix: Floats) -> Floats:
    """weights @ matrix. Most targets are one cell each, which spares a product of cubic cost."""
    targets, cells = np.nonzero(weights)
    if not np.array_equal(targets, np.arange(len(weights))):
        return weights @ matrix
    return weights[targets, cells, None] * matrix[cells]


def residuals(design: Design, targets: Floats, fits: Fits, which: int) -> Floats:
    """What a fit leaves on each row, up to a constant; NaN where it lacks a reading."""
    own, cells = np.flatnonzero(targets[which]), fits.terms(which)
    left = targets[which, own] @ design.cells[own]
    return left - fits.slopes[which, : len(cells)] @ design.cells[cells]


def _refit(design: Design, request: Request, fits: Fits, which: int) -> None:
    """Least squares on the rows that have every reading, shedding terms until there are enough."""
    own = np.flatnonzero(request.targets[which])
    target = request.targets[which, own] @ design.cells[own]
    cells = fits.terms(which)
    while True:
        table = np.vstack([design.cells[cells], target])
        table = table[:, ~np.isnan(table.sum(axis=0))]
        if not len(cells) or table.shape[1] >= _ROWS_PER_TERM * (len(cells) + 1):
            break
        cells = cells[:-1]
    fits.cells[which, len(cells) :], fits.slopes[which] = -1, 0.0
    if table.shape[1] < 2:
        return
    for last_pass in (not request.robust, True):
        means = table.mean(axis=1)
        centred = table - means[:, None]
        moments = centred @ centred.T
        norms = np.sqrt(moments.diagonal()[:-1]) + 1e-150
        correlation = moments[:-1, :-1] / np.outer(norms, norms) + _EXACT * np.eye(len(cells))
        slopes = np.linalg.solve(correlation, moments[:-1, -1] / norms) / norms
        squares = (centred[-1] - slopes @ centred[:-1]) ** 2
        usual = squares <= _OUTLIER**2 * squares.mean()
        if last_pass or usual.all():
            break
        table = table[:, usual]
    fits.slopes[which, : len(cells)] = slopes
    fits.intercepts[which] = means[-1] - slopes @ means[:-1]
    fits.variances[which] = squares.mean()


@strict.kernel
def _forward(
    covariance: Floats,
    cross: Floats,
    gain_weights: Floats,
    penalties: Floats,
    most: int,
    fits: Fits,
) -> None:
    """Add the term that explains most while it pays its penalty, by a growing Cholesky factor."""
    size = len(covariance)
    factor, left, loads = np.empty((MOST_TERMS, size)), np.empty(size), np.empty(MOST_TERMS)
    for which in range(len(cross)):
        for cell in range(size):
            left[cell] = covariance[cell, cell]
        variance, count = fits.variances[which], 0
        floor = _EXACT * variance
        while count < most and variance > floor:
            best, gain = -1, 0.0
            for cell in range(size):
                if gain_weights[which, cell] and left[cell] > _EXACT * covariance[cell, cell]:
                    explained = gain_weights[which, cell] * cross[which, cell] ** 2 / left[cell]
                    if explained > gain:
                        best, gain = cell, explained
            if best < 0 or variance - gain > variance * np.exp(-penalties[which]):
                break
            root = np.sqrt(left[best])
            loads[count] = cross[which, best] / root
            for cell in range(size):
                entry = covariance[best, cell]
                for earlier in range(count):
                    entry -= factor[earlier, best] * factor[earlier, cell]
                factor[count, cell] = entry / root
                cross[which, cell] -= factor[count, cell] * loads[count]
                left[cell] -= factor[count, cell] ** 2
            fits.cells[which, count] = best
            variance, count = variance - gain / gain_weights[which, best], count + 1
        fits.variances[which] = max(variance, 0.0)
        for term in range(count - 1, -1, -1):
            load = loads[term]
            for later in range(term + 1, count):
                load -= factor[term, fits.cells[which, later]] * fits.slopes[which, later]
            fits.slopes[which, term] = load / factor[term, fits.cells[which, term]]


def validation_rows(healthy: Bools) -> Bools:
    """Enough of the healthy rows to try a richer relation on."""
    rows, chosen = np.flatnonzero(healthy), np.zeros(len(healthy), bool)
    chosen[thinned(rows, _VALIDATION_ROWS)] = True
    return chosen


def gain_over(plain: Floats, rich: Floats, rows: Ints, training: Training) -> float:
    """How many times less error the rich terms leave. Row 0 of each table is the signal.

    They must gain in all, within runs and in most folds: terms that only tell runs apart would
    mislead within one.
    """
    whole = ~np.isnan(plain.sum(axis=0) + rich.sum(axis=0))
    if whole.sum() < FEWEST_VALIDATED:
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
