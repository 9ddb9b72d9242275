"""Symbolic classification and symbolic regression, by genetic programming."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.cores import usable_cores
from faultwise.indicators.expressions.expression import (
    BINARY,
    LOGIC,
    ONE,
    OPERATORS,
    Expression,
    apply,
    constant,
    rounded_within,
    simplified,
    weighted_sum,
)
from faultwise.indicators.expressions.series import Series
from faultwise.indicators.genetic.programs import (
    BLOCK,
    FIRST_COLUMN,
    REGRESSION,
    Examples,
    Goal,
    Population,
    Primitives,
    arrange,
    empty_population,
    with_own_scratch,
)
from faultwise.sampling import spread_out

_ARITHMETIC = ("add", "sub", "mul") * 3 + ("div", "div", "sqrt", "abs", "sign", "exp", "log")
_CONSTANTS = tuple(map(constant, (1, 2, 0.5, 3, 10, 0.1)))
_PARSIMONY = 0.01  # loss for each node, so that of equal programs the shortest wins
_BLOCKS_FOR_A_THREAD = 4000
_UNEXPLAINED = 0.05
_ATTEMPTS = 3


@dataclass(frozen=True)
class GeneticSearch:
    """A seeded search for expressions over the `terminals`."""

    series: Series
    terminals: Sequence[Expression]
    random: np.random.Generator
    population: int
    generations: int
    patience: int

    def classify(self, groups: Sequence[Ints], goal: Goal) -> Expression:
        """Symbolic classification: an expression that is zero on the first rows, not the second.

        Any further groups are non-target classes, each of which it should keep together.
        """
        return self._search([self._columns(rows) for rows in groups], goal, 0.0)

    def regress(self, target: Expression, rows: Ints) -> Expression:
        """Symbolic regression: the expression most correlated with `target`, on one block."""
        values = target.evaluate(self.series, rows)
        columns = np.vstack([self._columns(rows), (values - values.mean()) / values.std()])
        return self._search([columns], Goal(REGRESSION), np.log(2e-5))

    def _columns(self, rows: Ints) -> Floats:
        return np.array([leaf.evaluate(self.series, rows) for leaf in self._leaves])

    @property
    def _leaves(self) -> tuple[Expression, ...]:
        return (*self.terminals, *_CONSTANTS)

    def _primitives(self, columns: Floats) -> Primitives:
        """Logic operators join in as far as the terminals are bits."""
        count = len(self.terminals)
        bits = (np.isin(columns[:count], (0, 1)) | np.isnan(columns[:count])).all(axis=1).mean()
        operators = _ARITHMETIC + (*LOGIC, "xor") * int(np.ceil(12 * bits**2))
        terminals = [*range(count)] * int(np.ceil(30 / count)) + [*range(count, len(self._leaves))]
        return Primitives(
            np.array([OPERATORS.index(name) for name in operators], np.int16),
            np.array(terminals, np.int16) + np.int16(FIRST_COLUMN),
            self.random.integers(2**63, size=1).astype(np.uint64),
        )

    def _search(self, groups: Sequence[Floats], goal: Goal, perfect: float) -> Expression:
        # Many trees need no search, and should not wait for numba.
        from faultwise.indicators.genetic.breeding import breed

        primitives, examples = self._primitives(groups[0]), arrange(groups)
        threads = self.population * min(len(examples.groups), 4) // _BLOCKS_FOR_A_THREAD
        threads = min(threads, usable_cores(), 8)
        copies = [examples, *(with_own_scratch(examples) for _ in range(threads - 1))]
        parents, children = empty_population(self.population), empty_population(self.population)
        fitness, losses = np.empty(0), np.empty(self.population)
        record, stalled = np.inf, 0
        with ThreadPoolExecutor(len(copies)) as pool:
            for _ in range(self.generations):
                breed(parents, fitness, primitives, children)
                parents, children = children, parents
                _score_all(pool, parents, copies, goal, record, losses)
                fitness = losses + _PARSIMONY * parents.lengths
                best = int(fitness.argmin())
                stalled = 0 if fitness[best] < record - 1e-3 else stalled + 1
                record = min(record, float(fitness[best]))
                # A perfect program gets a little longer, in which to shed redundant parts.
                if stalled >= (min(2, self.patience) if losses[best] <= perfect else self.patience):
                    break
        return simplified(decoded(parents.codes[best, : parents.lengths[best]], self._leaves))


def _score_all(
    pool: ThreadPoolExecutor,
    population: Population,
    copies: Sequence[Examples],
    goal: Goal,
    cutoff: float,
    losses: Floats,
) -> None:
    from faultwise.indicators.genetic.scoring import score

    def score_share(thread: int) -> None:
        share = slice(*(len(losses) * end // len(copies) for end in (thread, thread + 1)))
        programs = Population(population.codes[share], population.lengths[share])
        score(programs, copies[thread], goal, cutoff, losses[share])

    others = pool.map(score_share, range(1, len(copies)))
    score_share(0)
    list(others)


def decoded(codes: Ints, leaves: Sequence[Expression]) -> Expression:
    """A program as an expression. In a program, roots and logarithms ignore the sign."""
    stack: list[Expression] = []
    for code in codes.tolist():
        if code >= FIRST_COLUMN:
            stack.append(leaves[code - FIRST_COLUMN])
        elif (name := OPERATORS[code]) in BINARY:
            stack[-2:] = [apply(name, *stack[-2:])]
        else:
            stack[-1] = apply(name, abs(stack[-1]) if name in ("sqrt", "log") else stack[-1])
    return stack[0]


def evolved_relations(search: GeneticSearch, targets: Iterable[Expression]) -> list[Expression]:
    """`target - a*e - b` for each target that some `e` over the other terminals explains."""
    series, relations = search.series, []
    for target in targets:
        others = [leaf for leaf in search.terminals if not set(leaf.signals) & set(target.signals)]
        known = np.isfinite([leaf.evaluate(series) for leaf in (target, *others)]).all(axis=0)
        rows = np.flatnonzero(known)
        fitting, testing = np.array_split(spread_out(rows, 2 * BLOCK), 2)
        wanted = target.evaluate(series, testing)
        if not others or len(testing) < 30:
            continue
        if not np.ptp(wanted) or not np.ptp(target.evaluate(series, fitting)):
            continue
        own = replace(search, terminals=others)
        best, least = None, _UNEXPLAINED * wanted.var()
        for _ in range(_ATTEMPTS):
            residual = _residual(target, own.regress(target, fitting), series, fitting)
            error = np.mean(residual.evaluate(series, testing) ** 2) if residual else np.inf
            if error < least:
                best, least = residual, error / 1.5
            if least < 1e-12 * wanted.var() or not error < 0.3 * wanted.var():
                break
        relations += [best] if best else []
    return relations


def _residual(
    target: Expression, cause: Expression, series: Series, rows: Ints
) -> Expression | None:
    x, y = (part.evaluate(series, rows) for part in (cause, target))
    if not np.isfinite(x).all() or not x.std():
        return None
    slope = np.mean((x - x.mean()) * y) / x.var()
    slack = 0.02 * np.std(y - slope * x) + 1e-6 * y.std()
    slope = rounded_within(slope, slack / x.std())
    offset = rounded_within(float(np.mean(y - slope * x)), slack)
    return weighted_sum((1, target), (-slope, cause), (-offset, ONE))
