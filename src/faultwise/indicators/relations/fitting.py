"""Sparse regression of one target on a library of terms, whose inner constants are fitted too."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.indicators.expressions.expression import (
    ONE,
    Expression,
    rounded,
    rounded_within,
    weighted_sum,
)
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.relations.subsets import (
    EXACT,
    Columns,
    SubsetSearch,
    least_squares,
    standardised,
)
from faultwise.indicators.relations.terms import (
    Term,
    TermFactor,
    complexity,
    is_linear,
    plain,
    products,
    starting_factors,
    term_expression,
)

MOST_TERMS = 6
_BEAM_WIDTH = 4
_LARGEST_WEIGHT = 5.0  # of a standardised nonlinear term; a larger one is penalised
_OUTLIER_SHARE = 0.03


def penalty(samples: int, least: float = 0.2) -> float:
    """The fall in log variance that a term must bring. Chance brings more in a small sample."""
    return max(least, 16 / samples)


class LawFit(NamedTuple):
    cost: float
    terms: tuple[Term, ...]
    left: float
    """The share of the target's variance that the terms leave."""


@dataclass(frozen=True)
class FittingRows:
    """Windows of rows, one in each column of `rows`, over which every quantity is averaged.

    An equation that is linear in its terms holds for their means too, and means carry less
    noise. That matters most for differences, whose noise cancels along a window.
    """

    series: Series
    rows: Ints
    measured: Expression
    _factors: dict[TermFactor, Floats] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return self.rows.shape[1]

    def means(self, expression: Expression) -> Floats:
        values = expression.evaluate(self.series, self.rows.ravel())
        with np.errstate(all="ignore"):
            return values.reshape(self.rows.shape).mean(axis=0)

    @cached_property
    def target(self) -> Floats:
        return self.means(self.measured)

    def factor(self, factor: TermFactor) -> Floats:
        if factor not in self._factors:
            self._factors[factor] = factor.expression().evaluate(self.series, self.rows.ravel())
        return self._factors[factor]

    def columns(self, terms: Sequence[Term]) -> Floats:
        columns = np.empty((len(terms), len(self)))
        averaging = np.full(len(self.rows), 1 / len(self.rows))
        for column, term in zip(columns, terms, strict=True):
            product = self.factor(term[0])
            for factor in term[1:]:
                product = product * self.factor(factor)
            np.dot(averaging, product.reshape(self.rows.shape), out=column)
        return columns

    def errors(self, terms: Sequence[Term]) -> Floats:
        """What least squares leaves of the target, scaled so that its square is the share left."""
        return self._regression(terms)[1]

    def _regression(self, terms: Sequence[Term]) -> tuple[Floats, Floats]:
        columns, target = standardised(self.columns(terms)), standardised(self.target)
        weights = least_squares(columns, target)
        return weights, target - weights @ columns

    def predictions(self, terms: Sequence[Term], other: "FittingRows") -> Floats:
        """The target of another sample, by the weights that fit this one."""
        columns = self.columns(terms)
        means = columns.mean(axis=1, keepdims=True)
        scales = columns.std(axis=1, keepdims=True) * np.sqrt(len(self)) + 1e-300
        weights = least_squares((columns - means) / scales, self.target - self.target.mean())
        return self.target.mean() + weights @ ((other.columns(terms) - means) / scales)

    def fit(self, terms: Iterable[Term]) -> LawFit:
        terms = tuple(dict.fromkeys(terms))
        weights, errors = self._regression(terms)
        left = max(float(errors @ errors), EXACT)
        # Large nonlinear terms that cancel each other fit the range seen, but extrapolate badly.
        sizes = (abs(w) for w, term in zip(weights, terms, strict=True) if not is_linear(term))
        excess = 4 * np.log(max([_LARGEST_WEIGHT, *sizes]) / _LARGEST_WEIGHT)
        cost = np.log(left) + penalty(len(self)) * sum(map(complexity, terms)) + excess
        return LawFit(cost, terms, left)

    def without_outliers(self, terms: Sequence[Term]) -> "FittingRows":
        """Without the few windows, if any, that the terms miss by far more than the rest."""
        sample = self
        for _ in range(3):
            errors = np.abs(sample.errors(terms))
            kept = errors <= 3 * np.quantile(errors, 1 - _OUTLIER_SHARE) + EXACT
            if kept.all():
                break
            sample = FittingRows(self.series, sample.rows[:, kept], self.measured)
        return sample


def select(sample: FittingRows, terms: Sequence[Term]) -> list[LawFit]:
    """The best few sums of each length, with the constants inside the terms as they are."""
    penalties = penalty(len(sample)) * np.array([complexity(term) for term in terms])
    search = SubsetSearch(Columns(sample.columns(terms)), sample.target, penalties)
    levels = search.beam(MOST_TERMS, _BEAM_WIDTH)
    subsets = [subset for size, level in enumerate(levels) for subset in level[: max(1, 2 - size)]]
    # A nonlinear term can win by imitating two linear ones, so sums that hold all those compete.
    linear_terms = tuple(index for index, term in enumerate(terms) if is_linear(term))
    if len(linear_terms) < len(terms) and search.cost(linear_terms) < np.inf:
        subsets += [search.pruned(level[0]) for level in search.beam(3, _BEAM_WIDTH, linear_terms)]
    return [sample.fit(terms[index] for index in subset) for subset in dict.fromkeys(subsets)]


def best_sum(sample: FittingRows, signals: Sequence[int], lag: int) -> LawFit:
    """Choose terms, tune their constants, and choose again with the tuned ones on offer."""
    readings = np.array([sample.series.read(x, lag, sample.rows.ravel()) for x in signals])
    # All healthy rows decide which shapes suit, so that none divides by a zero the sample missed.
    everywhere = sample.series.columns[list(signals)]
    factors = starting_factors(signals, everywhere[:, np.isfinite(everywhere).all(axis=0)], lag)
    best = _tuned(sample, sample.fit(_power_law(sample, signals, readings, lag)))
    # Plain products go first, before subtler shapes can imitate their sums.
    best = min([best, *select(sample, products([plain(x, lag) for x in signals]))])
    if best.left < 2 * EXACT and not _tunable(best.terms):
        return best
    for _ in range(3):
        fits = select(sample, products(factors))
        if all(fit.left > 2 * EXACT for fit in fits):
            fits = [_tuned(sample, fit) for fit in (*fits, best)]
        # Among the few factors that have shown promise, look-alikes no longer hide the best sum.
        promising = [factor for fit in sorted(fits)[:3] for term in fit.terms for factor in term]
        shortlist = list(dict.fromkeys([*(plain(x, lag) for x in signals), *promising]))
        leader = _pruned(sample, min([*fits, *select(sample, products(shortlist)), best]))
        gained, best = best.cost - leader.cost, leader
        cleaner = sample.without_outliers(best.terms)
        fresh = [factor for factor in shortlist if factor not in factors]
        if gained < 0.1 or best.left < 2 * EXACT or (cleaner is sample and not fresh):
            break
        sample, best, factors = cleaner, cleaner.fit(best.terms), factors + fresh
    return best


def best_timing(sample: FittingRows, signals: Sequence[int]) -> LawFit:
    """`best_sum` for a change, where logs differ in which row holds the cause of a step."""
    best = best_sum(sample, signals, 1)
    if best.left < 2 * EXACT:
        return best
    inputs = [{x} for x in signals if x not in sample.measured.signals]
    for moved in (*inputs, set().union(*inputs), set(signals)):
        terms = [
            tuple(f._replace(lag=0) if moved.issuperset(f.signals) else f for f in term)
            for term in best.terms
        ]
        rival = sample.fit(terms)
        if rival.cost < best.cost - 0.3:
            best = _pruned(sample, _tuned(sample, rival))
    return best


def _power_law(
    sample: FittingRows, signals: Sequence[int], readings: Floats, lag: int
) -> list[Term]:
    """One product of free powers and exponentials, which is a sum after taking logarithms."""
    target = sample.measured.evaluate(sample.series, sample.rows.ravel())
    if target.min() <= 0:
        return []
    forms: dict[TermFactor, Floats] = {}
    for x, values in zip(signals, readings, strict=True):
        forms[TermFactor("exp", x, lag=lag)] = values
        if values.min() > 0:
            forms[TermFactor("power", x, lag=lag)] = np.log(values)
            forms[TermFactor("arrhenius", x, lag=lag)] = 1 / values
    factors, columns = list(forms), np.array(list(forms.values()))
    penalties = penalty(len(sample)) * np.array([1.0 + (f.shape != "power") / 4 for f in factors])
    search = SubsetSearch(Columns(columns), np.log(target), penalties)
    chosen = list(search.best(MOST_TERMS, 2))
    slopes = least_squares(search.columns.values[chosen], np.log(target))
    slopes /= columns[chosen].std(axis=1) * np.sqrt(len(target))
    term = tuple(factors[x]._replace(k=float(k)) for x, k in zip(chosen, slopes, strict=True))
    return [term] if term else []


def _with_constants(terms: Sequence[Term], constants: dict[TermFactor, float]) -> list[Term]:
    """The terms with new constants. A factor keeps one constant in all terms and at all lags."""
    return [
        tuple(f._replace(k=constants.get(f._replace(lag=0), f.k)) for f in term) for term in terms
    ]


def _tunable(terms: Sequence[Term]) -> list[TermFactor]:
    return list(dict.fromkeys(f._replace(lag=0) for term in terms for f in term if f.tunable))


def _tuned(sample: FittingRows, fit: LawFit) -> LawFit:
    """Variable projection: Gauss-Newton on the inner constants, least squares on the outer."""
    for _ in range(12):
        factors = [factor for factor in _tunable(fit.terms) if factor.k]
        if not 0 < len(factors) <= 4 or fit.left <= EXACT:
            break
        errors = sample.errors(fit.terms)
        perturbed = (
            _with_constants(fit.terms, {factor: factor.k * (1 + 1e-6)}) for factor in factors
        )
        slopes = np.array([(errors - sample.errors(terms)) / 1e-6 for terms in perturbed])
        steps = np.clip(np.linalg.lstsq(slopes.T, errors, rcond=1e-8)[0], -2, 2)
        before = fit
        for length in (1.0, 0.3, 0.05):
            moved = {f: f.k * (1 + length * step) for f, step in zip(factors, steps, strict=True)}
            fit = min(before, sample.fit(_with_constants(before.terms, moved)))
            if fit is not before:
                break
        if fit.left > 0.98 * before.left:
            break
    return fit


def _pruned(sample: FittingRows, fit: LawFit) -> LawFit:
    """Backward elimination, with the constants tuned again at each step."""
    while len(fit.terms) > 1:
        shorter = min(sample.fit(t for t in fit.terms if t != dropped) for dropped in fit.terms)
        shorter = _tuned(sample, shorter)
        if shorter.cost >= fit.cost:
            break
        fit = shorter
    return fit


def written_out(sample: FittingRows, terms: Sequence[Term]) -> Expression | None:
    """The fitted sum, each constant cut to its significant digits.

    None if a term overflows or divides by zero on the sample.
    """
    sample = sample.without_outliers(terms)
    fit = _tuned(sample, sample.fit(terms))
    allowed = 1.01 * fit.left + EXACT / 10
    for factor in _tunable(fit.terms):
        shorter = (
            sample.fit(_with_constants(fit.terms, {factor: rounded(factor.k, digits)}))
            for digits in range(1, 9)
        )
        fit = next((near for near in shorter if near.left <= allowed), fit)

    terms = sorted(fit.terms, key=lambda term: (complexity(term), term[0].x))
    columns = np.vstack([np.ones(len(sample)), sample.columns(terms)])
    lengths = np.maximum(np.linalg.norm(columns, axis=1), 1e-300)
    if not np.isfinite(lengths).all():
        return None
    columns /= lengths[:, None]
    rest = sample.target.copy()
    noise = float(np.linalg.norm(sample.errors(terms))) if fit.left > EXACT else 0.0
    slack = max(0.1 * noise, 1e-7) * float(np.linalg.norm(rest - rest.mean()))
    weights = []
    # The constants still free make up for each rounding, so the first can move the farthest.
    for index, length in enumerate(lengths):
        inverse = np.linalg.pinv(columns[index:].T)[0]
        room = slack * float(np.linalg.norm(inverse)) / length
        weights.append(rounded_within(inverse @ rest / length, room))
        rest -= weights[-1] * length * columns[index]
    parts = [*zip(weights[1:], map(term_expression, terms), strict=True), (weights[0], ONE)]
    return weighted_sum(*sorted(parts, key=lambda part: part[0] < 0))
