"""Analytical redundancy relations, found by sparse regression on healthy rows."""

import heapq
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError
from faultwise.indicators.expressions.expression import Expression, difference, signal
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.relations.fitting import (
    FittingRows,
    best_sum,
    best_timing,
    penalty,
    select,
    written_out,
)
from faultwise.indicators.relations.relation import Relation
from faultwise.indicators.relations.screening import (
    FEWEST_WINDOWS,
    MOST_REGRESSORS,
    HealthyRows,
    Screened,
    Screener,
)
from faultwise.indicators.relations.subsets import EXACT, is_spurious, standardised
from faultwise.indicators.relations.terms import Term, TermFactor, complexity, is_linear, plain

_PROMISING = 0.5  # the share of variance that a screen may leave
_HOLDS = (0.25, 0.5)  # what a relation may leave on held-out runs: of a signal, of its change
_CLEAR_GAIN = 1.5
_SEARCH_WINDOWS = 500
_ENOUGH_TO_JUDGE = 50
_FINAL_WINDOWS = 3000
_FULL_SEARCHES = 40  # for static and for dynamic laws each, which bounds the time on wide logs
_MOST_RIVALS = 12
_LONGEST_DELAY = 3
_SHORT = 3.0  # the complexity of about two products


def find_relations(
    values: Floats,
    starts: Sequence[int] | Ints = (0,),
    *,
    linear: bool = False,
    dynamic: bool = True,
) -> list[Relation]:
    """The relations that healthy rows x signals obey, given the first row of each run.

    Each holds on held-out runs clearly better than a linear fit. `linear` adds the linear ones,
    and `dynamic=False` leaves out those that read earlier rows. NaN is a gap.
    """
    values = np.asarray(values)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise FaultwiseError(
            f"values has shape {values.shape} and type {values.dtype}; give numbers, rows x signals"
        )
    if any(not 0 <= start <= len(values) for start in starts):
        raise FaultwiseError(f"starts must be rows from 0 to {len(values) - 1}, one for each run")
    return relations_of(Series.of(values, starts), linear, dynamic)


def relations_of(
    series: Series, linear: bool, dynamic: bool, *, implicit: bool = False
) -> list[Relation]:
    """With `implicit`, laws may share a target or form a loop, where that makes them shorter."""
    if len(series) < 3 * FEWEST_WINDOWS:
        return []
    with np.errstate(all="ignore"):
        healthy = HealthyRows.of(series, dynamic)
        if len(healthy.varying) < 2:
            return []
        search = _Search(healthy, linear)
        laws = search.static_laws()
        if implicit:
            laws = search.shortened(laws)
        if healthy.slow:
            laws += search.dynamic_laws(laws)
    return [law.relation for law in laws if linear or not law.linear]


class _Law(NamedTuple):
    relation: Relation
    cost: float
    size: float
    linear: bool
    tuned: bool
    """Whether it has fitted exponents or the like, with which a fit can imitate another shape."""

    @property
    def is_long(self) -> bool:
        return not self.linear and (self.tuned or self.size > _SHORT)

    def or_shorter(self, rival: "_Law | None") -> "_Law":
        """The rival, if it is no longer and fits well enough for what it saves."""
        if rival is None or rival.size > self.size:
            return self
        return rival if rival.cost + rival.size < self.cost + self.size - 0.1 else self


@dataclass
class _Search:
    healthy: HealthyRows
    wants_linear: bool
    searches_left: int = 0
    users: dict[int, set[int]] = field(default_factory=dict)
    """For each signal, the targets whose laws depend on it, directly or not."""

    def static_laws(self) -> list[_Law]:
        """Best first. No signal is explained by what it explains, so no law comes twice."""
        screener = Screener(self.healthy, 0)
        if screener.rows.shape[1] < FEWEST_WINDOWS:
            return []
        self.searches_left = _FULL_SEARCHES
        self.users = {x: {x} for x in self.healthy.varying}
        screenings = {x: screener.screen(x, self.users[x]) for x in self.healthy.varying}
        queue = sorted(map(_rank, screenings.values()))
        laws: dict[int, _Law] = {}
        while queue:
            screened = screenings[-heapq.heappop(queue)[1]]
            barred = self.users[screened.target]
            if screened.target in laws or screened.left > _PROMISING:
                continue
            if barred & {*screened.regressors, *screened.linear_regressors}:
                screenings[screened.target] = screener.screen(screened.target, barred)
            elif law := self._law(screener, screened, barred, 0):
                law = self._best_solved(law, screenings, laws)
                laws[law.relation.target] = law
                for users in self.users.values():
                    if not users.isdisjoint(law.relation.expected.signals):
                        users |= self.users[law.relation.target]
            else:
                continue
            heapq.heappush(queue, _rank(screenings[screened.target]))
        return [self._from_causes(law, laws) for law in laws.values()]

    def _from_causes(self, law: _Law, laws: dict[int, _Law]) -> _Law:
        """Refit on the causes of its regressors: a fit that mixes laws blurs their signatures."""
        reads = set(law.relation.expected.signals)
        causes = {x for y in reads & set(laws) for x in laws[y].relation.expected.signals}
        if law.linear or not causes & reads or self.searches_left <= 0:
            return law
        regressors = sorted(reads - set(laws) | causes - reads)[:MOST_REGRESSORS]
        rival = self._searched(law.relation.target, regressors, regressors, 0)
        return law.or_shorter(rival)

    def _best_solved(
        self, law: _Law, screenings: dict[int, Screened], laws: dict[int, _Law]
    ) -> _Law:
        """A law that is long when solved for one signal may be short when solved for another."""
        signals = set(law.relation.signals)
        rivals = sorted(screenings[x] for x in law.relation.expected.signals if x not in laws)
        twins = {x for x in laws if laws[x].relation.expected.signals == (law.relation.target,)}
        for screened in rivals[:2] if not law.linear and law.size > _SHORT else ():
            others = sorted((signals | twins) - {screened.target})[:MOST_REGRESSORS]
            if self.searches_left > 0 and self.users[screened.target].isdisjoint(others):
                law = law.or_shorter(self._searched(screened.target, others, others, 0))
        return law

    def shortened(self, laws: list[_Law]) -> list[_Law]:
        """Trade each long law for a shorter one that says the same, given the others.

        Where two laws hold together, as a pump's curve and its valve's do, solving for one signal
        after another leaves a long fit, which holds only over the range seen.
        """
        self.searches_left = _FULL_SEARCHES
        laws = list(laws)
        for place, law in sorted(enumerate(laws), key=lambda entry: -entry[1].size):
            if not law.is_long:
                continue
            others = [other.relation for other in laws[:place] + laws[place + 1 :]]
            rivals = [law]
            most = min(self.searches_left, _MOST_RIVALS)
            for target, regressors in _eliminations(law.relation, others)[:most]:
                rival = law.or_shorter(self._searched(target, regressors, regressors, 0))
                if rival is not law and _is_independent(rival.relation, others, self.healthy):
                    rivals.append(rival)
            laws[place] = min(rivals, key=lambda rival: (rival.size, rival.cost))
        return laws

    def dynamic_laws(self, static: list[_Law]) -> list[_Law]:
        """How each slow signal changes, given the row before."""
        screener = Screener(self.healthy, 1)
        if screener.rows.shape[1] < FEWEST_WINDOWS:
            return []
        self.searches_left = _FULL_SEARCHES
        tight = [law for law in static if self._is_tight(law.relation)]
        # A second sensor of the same quantity would only give each law twice.
        copies = {law.relation.target for law in tight if law.linear and law.size < 2}
        targets = [x for x in self.healthy.slow if x not in copies]
        laws = {}
        for screened in sorted(screener.screen(x, copies) for x in targets):
            if screened.left <= _PROMISING and (law := self._law(screener, screened, copies, 1)):
                laws[screened.target] = law
        # Where all signals of a static law have dynamic ones, the worst follows from the rest.
        ties = [set(law.relation.signals) for law in tight]
        for tied in ties:
            if tied <= set(laws):
                targets.remove(worst := max(sorted(tied), key=lambda x: laws[x].cost))
                del laws[worst]
        if self.wants_linear:
            targets.sort(key=lambda x: laws[x].cost if x in laws else np.inf)
            for position, target in enumerate(targets[:_FULL_SEARCHES]):
                later = set(targets[position:]).union(*(tied for tied in ties if target in tied))
                law = self._delay_law(target, copies, later)
                if law and (target not in laws or law.cost + 0.3 < laws[target].cost):
                    laws[target] = law
        return list(laws.values())

    def _is_tight(self, relation: Relation) -> bool:
        """Whether it leaves nothing but the sensors' white noise."""
        series = self.healthy.series
        errors = relation.residual.evaluate(series)
        return relation.unexplained < 1e-6 or series.autocorrelation(errors) < 0.3

    def _law(
        self, screener: Screener, screened: Screened, barred: Collection[int], lag: int
    ) -> _Law | None:
        seems_linear = screened.linear_left < max(1.15 * screened.left, 2 * EXACT)
        if not seems_linear and self.searches_left > 0:
            regressors = screener.regressors(screened, barred)
            return self._searched(screened.target, regressors, screened.linear_regressors, lag)
        if not self.wants_linear and (lag or len(screened.linear_regressors) > 3):
            return None
        sample = self._sample(screened.target, screened.linear_regressors, lag, lag)
        terms = [(plain(x, lag),) for x in screened.linear_regressors]
        if len(sample) < 2 * FEWEST_WINDOWS or not terms:
            return None
        fits = select(sample.without_outliers(terms), terms)
        return self._validated(sample.measured, min(fits).terms, ()) if fits else None

    def _searched(
        self, target: int, regressors: Sequence[int], rivals: Sequence[int], lag: int
    ) -> _Law | None:
        """The best law over the regressors, judged against a linear fit on them and the rivals."""
        self.searches_left -= 1
        sample = self._sample(target, regressors, lag, lag)
        if len(sample) < 2 * FEWEST_WINDOWS or not regressors:
            return None
        linear_terms = [(plain(x, lag),) for x in sorted({*regressors, *rivals})]
        terms = (best_timing(sample, regressors) if lag else best_sum(sample, regressors, 0)).terms
        law = self._validated(sample.measured, terms, linear_terms)
        if law and (law.linear or law.relation.gain >= _CLEAR_GAIN):
            return law
        fits = select(sample, [(plain(x, lag),) for x in regressors])
        return self._validated(sample.measured, min(fits).terms, ()) if fits else None

    def _delay_law(
        self, target: int, barred: Collection[int], barred_now: Collection[int]
    ) -> _Law | None:
        """A linear law over the last few rows, as controllers and transport delays give."""
        signals = [x for x in self.healthy.varying if x not in barred]
        # Means over a window would let a signal's own past predict most of its change.
        sample = self._sample(target, signals, 1, _LONGEST_DELAY, width=1)
        terms: list[Term] = [(TermFactor("change", x),) for x in signals if x not in barred_now]
        for x in signals:
            terms += [(plain(x, lag),) for lag in range(x in barred_now, _LONGEST_DELAY + 1)]
        if len(sample) < 2 * FEWEST_WINDOWS or not (fits := select(sample, terms)):
            return None
        fits = select(sample.without_outliers(min(fits).terms), terms) or fits
        return self._validated(sample.measured, min(fits).terms, ())

    def _sample(
        self, target: int, regressors: Sequence[int], lag: int, reach: int, width: int | None = None
    ) -> FittingRows:
        among = ~self.healthy.held_out
        rows = self.healthy.windows([target, *regressors], reach, among, _SEARCH_WINDOWS, width)
        return FittingRows(self.healthy.series, rows, difference(target) if lag else signal(target))

    def _validated(
        self, measured: Expression, terms: Sequence[Term], linear_terms: Sequence[Term]
    ) -> _Law | None:
        """The law, if constants fitted on some runs hold on the others; then refitted on all."""
        healthy = self.healthy
        factors = [factor for term in terms for factor in term]
        reads = {*measured.signals, *(x for factor in factors for x in factor.signals)}
        if len(reads) < 2:
            return None
        reach = max(measured.reach, *(factor.expression().reach for factor in factors))
        signals = [*reads, *(term[0].x for term in linear_terms)]
        fitting, testing, whole = (
            FittingRows(healthy.series, healthy.windows(signals, reach, among, most), measured)
            for among, most in (
                (~healthy.held_out, _SEARCH_WINDOWS),
                (healthy.held_out, _SEARCH_WINDOWS),
                (np.ones_like(healthy.held_out), _FINAL_WINDOWS),
            )
        )
        if min(len(fitting), len(testing)) < FEWEST_WINDOWS:
            return None
        left = _held_out_share(fitting, testing, terms)
        # Few held-out rows can agree by luck, so they must agree more closely.
        if not left <= _HOLDS[measured.reach] * min(1, len(testing) / _ENOUGH_TO_JUDGE) ** 2:
            return None
        if is_spurious(fitting.errors(terms), standardised(fitting.target), short=True):
            return None
        linear = all(map(is_linear, terms))
        gain = 1.0 if linear else _held_out_share(fitting, testing, linear_terms) / left
        expected = written_out(whole, terms)
        if expected is None or not (linear or _stays_in_range(measured, expected, healthy.series)):
            return None
        relation = Relation(measured, expected, left, float(np.nan_to_num(gain, posinf=1 / EXACT)))
        size = sum(map(complexity, terms))
        cost = float(np.log(left)) + penalty(len(fitting)) * size
        tuned = any(factor.tunable for factor in factors)
        return _Law(relation, cost, size, linear, tuned) if len(relation.signals) > 1 else None


def _rank(screened: Screened) -> tuple[float, int]:
    """Tight fits first. Logs tend to list causes before effects, so ties go to the later one."""
    return round(float(np.log(screened.left)) + 0.3 * len(screened.regressors), 1), -screened.target


def _eliminations(law: Relation, others: list[Relation]) -> list[tuple[int, list[int]]]:
    """The targets and regressors that remain when another law removes a signal from this one."""
    known = [set(relation.signals) for relation in others]
    remaining = {
        tuple(sorted((other | {*law.signals}) - {shared}))
        for other in known
        if not other <= {*law.signals}
        for shared in other & {*law.signals}
    }
    return [
        (target, [x for x in signals if x != target])
        for signals in sorted(remaining, key=lambda signals: (len(signals), signals))
        if len(signals) <= MOST_REGRESSORS and not any(other <= {*signals} for other in known)
        for target in reversed(signals)
    ]


def _is_independent(law: Relation, others: list[Relation], healthy: HealthyRows) -> bool:
    """Whether, at most healthy rows, its gradient lies outside the span of the other laws'."""
    relations = [*others, law]
    signals = sorted({x for relation in relations for x in relation.signals})
    rows = healthy.windows(signals, 0, np.ones_like(healthy.held_out), FEWEST_WINDOWS, 1)[0]
    steps = np.zeros((len(signals) + 1, len(healthy.series.columns)))
    steps[range(len(signals)), signals] = 1e-5 * np.nanstd(healthy.series.columns[signals], axis=1)
    apart = 0
    for readings in healthy.series.columns[:, rows].T:
        values = np.array([relation.evaluate(readings + steps) for relation in relations])
        slopes = (values[:, :-1] - values[:, -1:]).T
        slopes = np.nan_to_num(slopes / np.linalg.norm(slopes, axis=0), posinf=0, neginf=0)
        spanned = slopes[:, :-1] @ np.linalg.lstsq(slopes[:, :-1], slopes[:, -1])[0]
        apart += bool(np.linalg.norm(slopes[:, -1] - spanned) > 0.05)
    return apart > len(rows) / 2


def _stays_in_range(measured: Expression, expected: Expression, series: Series) -> bool:
    """Whether no healthy row, however rare, is expected far outside all that was measured."""
    leaves = {node for node in (measured - expected).postfix() if node.operator == "signal"}
    rows = np.flatnonzero(np.isfinite([leaf.evaluate(series) for leaf in leaves]).all(axis=0))
    seen, predicted = measured.evaluate(series, rows), expected.evaluate(series, rows)
    return bool((np.abs(predicted - seen.mean()) <= 2 * np.ptp(seen)).all())


def _held_out_share(fitting: FittingRows, testing: FittingRows, terms: Sequence[Term]) -> float:
    """The share of variance left, but for the worst few windows, which may be mislabelled."""
    fitting = fitting.without_outliers(terms)
    errors = np.sort((testing.target - fitting.predictions(terms, testing)) ** 2)
    swings = np.sort((testing.target - testing.target.mean()) ** 2)
    kept = len(errors) - len(errors) // 30
    return max(float(errors[:kept].sum() / swings[:kept].sum()), EXACT)
