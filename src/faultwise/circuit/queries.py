"""Exact queries on a static network, by its program or by the dense tables of its join tree."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any, NoReturn

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.batch import answer_table, distinct_rows, often_repeats, row_by_row
from faultwise.circuit.c_source import c_query
from faultwise.circuit.dense import DenseTree
from faultwise.circuit.factors import SIZE_LIMIT, check_size
from faultwise.circuit.jointree import JoinTree
from faultwise.circuit.native import BREAK_EVEN_RUNS, interpreter, straight_line, worth_generating
from faultwise.circuit.program import SMALLEST_TRUSTED, Program, evaluate_logs
from faultwise.circuit.questions import (
    Explanation,
    ImpossibleEvidenceError,
    NextTest,
    candidate_costs,
    conflict,
    explanation,
    marginal_map,
    most_probable_explanation,
    rank_tests,
)
from faultwise.circuit.runners import QueryRunner, RowResults, RowRunner, observation
from faultwise.circuit.states import Findings, Posteriors, StateIndex
from faultwise.errors import FaultwiseError
from faultwise.network import Network

_COLUMN_SETS_KEPT = 8
_MOST_BRANCHES = 50_000
DENSE_LIMIT = 10**10
"""The most entries, over all clusters. A query then takes some seconds."""
DEFERRED_SIZES = range(2_000_000, SIZE_LIMIT)
"""The entries, before annealing, at which making a program would delay the first answer."""
# Making the program takes about as long as this many queries on the tables.
_BREAK_EVEN_QUERIES = 50


class Circuit:
    """Exact inference: one pass up for P(evidence), one pass down for every posterior.

    `tree` is the network's `StateIndex.plan`, if known.
    """

    def __init__(
        self, network: Network, limit: int = SIZE_LIMIT, *, tree: JoinTree | None = None
    ) -> None:
        self.network = network
        self._limit = limit
        self._index = index = StateIndex(network)
        self._tree = tree or index.plan()
        check_size(self._tree, limit)
        self._runs_until_generated = BREAK_EVEN_RUNS
        self._no_evidence = np.ones(index.starts[-1]).tobytes()
        self._has_defaults = bool(index.encoder.defaults)

    def __reduce__(self) -> tuple[Any, ...]:
        return Circuit, (self.network, self._limit)

    def __repr__(self) -> str:
        sizes = f"{len(self.network)} nodes, {self.program.terms:,} multiply-adds"
        return f"<Circuit {self.network.name!r}: {sizes}>"

    @cached_property
    def program(self) -> Program:
        """For every posterior. It is made on first use, since a table needs one of its own."""
        return self._index.program(self._tree, ())

    def query(self, evidence: Findings | None = None) -> Posteriors:
        """Every posterior. A value is a state, a weight for each state, or None if missing."""
        if self._has_defaults:
            return self._solve(self._index.log_indicators(evidence))
        # The usual case, states spelt exactly, costs two look-ups a reading and one native call.
        known, runner = self._observations, self._runner
        try:
            seen = b"".join([known[key][value] for key, value in evidence.items()])  # type: ignore[union-attr]
        except (KeyError, TypeError, AttributeError):
            return self._solve(self._index.log_indicators(evidence))
        self._runs_until_generated -= 1
        if not self._runs_until_generated:
            self.generate_code()
        results = runner.new_results()
        probability = runner.answer(self._no_evidence, seen, len(seen), results)
        if probability < SMALLEST_TRUSTED:
            return self._solve(self._index.log_indicators(evidence))
        return Posteriors(self._index, results, math.log(probability))

    def query_once(self, evidence: Findings | None = None) -> Posteriors:
        """As `query`, without making native code: sooner for a process with one question."""
        logs = self._index.log_indicators(evidence)
        return self._solve_in_logs(logs) or self._refuse(logs)

    def query_batch(
        self, table: Any, *, surprise: bool = False, strict: bool = True, threads: int | None = None
    ) -> Any:
        """For each row, a column "node=state" for each state of each node not in `table`.

        An impossible row or a value that is no state is an error. Without `strict`, the row is NaN
        or the value is missing, and a column "flagged" says so.
        """
        solve_rows = partial(self._solve_rows, threads)
        return answer_table(self._index, table, solve_rows, self._solve, surprise, strict)

    def explain(
        self, evidence: Findings | None = None, over: Iterable[str] | None = None
    ) -> Explanation:
        """The most probable joint state of all nodes, or of those in `over`."""
        index, logs = self._index, self._index.log_indicators(evidence)
        log_evidence = self._solve(logs).log_probability
        if over is None:
            states, log_joint = self._most_probable_explanation(logs)
        else:
            positions = index.find(over)
            states, log_joint, is_proven = marginal_map(
                index, lambda more: self._solve_if_possible(logs + more), positions, _MOST_BRANCHES
            )
            if not is_proven:
                raise FaultwiseError(
                    f"no joint state of these {len(positions)} nodes stands out among "
                    f"{_MOST_BRANCHES:,} hypotheses; name fewer nodes, or none to explain them all"
                )
        return explanation(index, states, log_joint - log_evidence)

    def next_tests(
        self,
        evidence: Findings | None = None,
        *,
        about: Iterable[str] | None = None,
        tests: Iterable[str] | Mapping[str, float] | None = None,
    ) -> list[NextTest]:
        """Nodes to observe next, by information gain per cost, best first.

        The gain is `about` the nodes with fault states unless others are named. `tests` names the
        candidates, or maps them to costs. By default they are the other nodes without evidence:
        those marked as observations, while any of them is unread.
        """
        index, logs = self._index, self._index.log_indicators(evidence)
        nodes = self.network.nodes
        targets = index.find([n.name for n in nodes if n.faults] if about is None else about)
        if not targets:
            raise FaultwiseError(
                "the network marks no state as a fault; name the nodes in question with "
                "about=[...] (--fault NODE=STATE)"
            )
        costs = candidate_costs(index, logs, targets, tests)
        return rank_tests(index, self._solve, logs, targets, costs)

    def generate_code(self) -> None:
        """Make the quickest native code now, so that no later query pauses for it."""
        self._runs_until_generated = -1
        back_end = straight_line if worth_generating(self.program, BREAK_EVEN_RUNS) else interpreter
        self._runner = QueryRunner(back_end(self.program))

    def to_c(self, name: str = "circuit") -> str:
        """Self-contained C99 that defines `<name>_query` and allocates nothing."""
        return c_query(self.network, self.program, name)

    @cached_property
    def _observations(self) -> dict[Any, dict[Any, bytes]]:
        index = self._index
        return {
            key: {None: b""}
            | {value: observation(index.spans[position], state) for value, state in states.items()}
            for key, (position, states) in index.encoder.exact.items()
        }

    @cached_property
    def _runner(self) -> QueryRunner:
        return QueryRunner(interpreter(self.program))

    @cached_property
    def _row_runner(self) -> Any:
        """A program for each set of columns, which spends nothing on their own posteriors."""
        index, tree = self._index, self._tree

        @lru_cache(_COLUMN_SETS_KEPT)
        def for_columns(observed: tuple[int, ...]) -> RowRunner:
            sizes = [index.sizes[position] for position in observed]
            return RowRunner(index.program(tree, observed), sizes)

        return for_columns

    def _solve_rows(
        self, threads: int | None, observed: tuple[int, ...], states: Ints
    ) -> RowResults:
        runner: RowRunner = self._row_runner(observed)
        sizes = [self._index.sizes[position] for position in observed]
        if not often_repeats(states, sizes):
            return runner.run(states, threads=threads)
        unique, inverse = distinct_rows(states, sizes)
        return runner.run(states.take(unique, 1), threads=threads).of_rows(inverse)

    def _solve(self, log_indicators: Floats) -> Posteriors:
        return self._solve_if_possible(log_indicators) or self._refuse(log_indicators)

    def _refuse(self, log_indicators: Floats) -> NoReturn:
        raise ImpossibleEvidenceError(conflict(self._index, self._is_possible, log_indicators))

    def _solve_if_possible(self, log_indicators: Floats) -> Posteriors | None:
        return self._solve_in_range(log_indicators) or self._solve_in_logs(log_indicators)

    def _solve_in_range(self, log_indicators: Floats) -> Posteriors | None:
        """None where P(evidence) may have underflowed."""
        indicators, log_scale = self._index.rescaled(log_indicators)
        results = self._runner.new_results()
        probability = self._runner.answer(indicators.tobytes(), b"", 0, results)
        if probability < SMALLEST_TRUSTED:
            return None
        return Posteriors(self._index, results, math.log(probability) + log_scale)

    def _solve_in_logs(self, log_indicators: Floats) -> Posteriors | None:
        index, (log_probability, logs) = self._index, self._log_masses(log_indicators)
        if log_probability == -np.inf:
            return None
        totals = np.logaddexp.reduceat(logs, index.starts[:-1])
        posteriors = np.exp(logs - totals.repeat(index.sizes))
        return Posteriors(index, posteriors.tolist(), log_probability)

    def _log_masses(self, log_indicators: Floats) -> tuple[float, Floats]:
        """log P(evidence), and log P(state, evidence) for each state."""
        logs = evaluate_logs(self.program, log_indicators)[self.program.outputs]
        return float(logs[0]), logs[1:]

    def _is_possible(self, log_indicators: Floats) -> bool:
        logs = evaluate_logs(self.program, log_indicators, np.maximum)
        return bool(logs[self.program.outputs[0]] > -np.inf)

    def _most_probable_explanation(self, log_indicators: Floats) -> tuple[dict[int, int], float]:
        return most_probable_explanation(self._index, self.program, log_indicators)


class DenseCircuit(Circuit):
    """For a join tree that is too large for a program, so it has no native code and no C."""

    def __init__(self, network: Network, tree: JoinTree) -> None:
        super().__init__(network, DENSE_LIMIT, tree=tree)
        index = self._index
        self._dense = DenseTree(index.sizes, index.factors(range(len(network))), tree)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.network, self._tree)

    def __repr__(self) -> str:
        sizes = f"{len(self.network)} nodes, {self._tree.size:,} entries in dense tables"
        return f"<Circuit {self.network.name!r}: {sizes}>"

    @cached_property
    def program(self) -> Program:
        raise FaultwiseError(
            f"past {SIZE_LIMIT:,} entries a circuit is kept as tables, with no program or C; "
            f"compile it with limit={self._tree.size}, which takes up to 150 bytes an entry"
        )

    def query(self, evidence: Findings | None = None) -> Posteriors:
        return self._solve(self._index.log_indicators(evidence))

    def query_once(self, evidence: Findings | None = None) -> Posteriors:
        return self.query(evidence)

    def generate_code(self) -> None:
        """There is none to make, and no later query pauses."""

    def _solve_rows(
        self, threads: int | None, observed: tuple[int, ...], states: Ints
    ) -> RowResults:
        """One row at a time, which bounds the memory."""
        return row_by_row(self._index, self._solve_if_possible, observed, states)

    def _solve_in_range(self, log_indicators: Floats) -> Posteriors | None:
        index = self._index
        indicators, log_scale = index.rescaled(log_indicators)
        probability, slopes = self._dense.derivatives(indicators)
        if probability < SMALLEST_TRUSTED:
            return None
        masses = indicators * slopes
        posteriors = masses / np.add.reduceat(masses, index.starts[:-1]).repeat(index.sizes)
        return Posteriors(index, posteriors.tolist(), math.log(probability) + log_scale)

    def _log_masses(self, log_indicators: Floats) -> tuple[float, Floats]:
        if not self._is_possible(log_indicators):
            return -np.inf, log_indicators
        log_probability, log_slopes = self._dense.log_derivatives(log_indicators)
        return log_probability, log_indicators + log_slopes

    def _is_possible(self, log_indicators: Floats) -> bool:
        return self._dense.has_term(log_indicators > -np.inf)

    def _most_probable_explanation(self, log_indicators: Floats) -> tuple[dict[int, int], float]:
        log_term, states = self._dense.largest_term(log_indicators)
        return dict(enumerate(states)), log_term


class DeferredCircuit(DenseCircuit):
    """Answers from dense tables at first, and from a program once it has had many queries."""

    _queries_left = _BREAK_EVEN_QUERIES

    @cached_property
    def program(self) -> Program:
        return self._compiled.program

    def query(self, evidence: Findings | None = None) -> Posteriors:
        return super().query(evidence) if self._queries_left > 0 else self._compiled.query(evidence)

    def query_once(self, evidence: Findings | None = None) -> Posteriors:
        logs = self._index.log_indicators(evidence)
        return super()._solve_if_possible(logs) or self._refuse(logs)

    def query_batch(
        self, table: Any, *, surprise: bool = False, strict: bool = True, threads: int | None = None
    ) -> Any:
        """As `Circuit.query_batch`."""
        return self._compiled.query_batch(table, surprise=surprise, strict=strict, threads=threads)

    def generate_code(self) -> None:
        """Make the program now, so that no later query pauses for it."""
        self._queries_left = 0
        self._compiled.generate_code()

    @cached_property
    def _compiled(self) -> Circuit:
        return Circuit(self.network)

    def _solve_if_possible(self, log_indicators: Floats) -> Posteriors | None:
        self._queries_left -= 1
        if self._queries_left >= 0:
            return super()._solve_if_possible(log_indicators)
        return self._compiled._solve_if_possible(log_indicators)
