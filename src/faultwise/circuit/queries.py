"""A static network compiled to a circuit, and the questions that it answers exactly."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.batch import answer_table
from faultwise.circuit.c_source import c_query
from faultwise.circuit.explanation import (
    Explanation,
    ImpossibleEvidenceError,
    conflict,
    explanation,
    most_probable_states,
    most_probable_world,
)
from faultwise.circuit.factors import SIZE_LIMIT, check_size
from faultwise.circuit.jointree import JoinTree
from faultwise.circuit.layout import Readings, StateIndex
from faultwise.circuit.machine import RUNS_TO_REPAY, interpreter, straight_line, worth_generating
from faultwise.circuit.next_test import NextTest, priced_tests, rank_tests
from faultwise.circuit.posteriors import Posteriors
from faultwise.circuit.program import SMALLEST_TRUSTED, Program, evaluate_logs
from faultwise.circuit.repeats import distinct_rows, often_repeats
from faultwise.circuit.rows import RowResults, RowRunner
from faultwise.circuit.single import SingleRunner, pick
from faultwise.errors import FaultwiseError
from faultwise.network import Network

_COLUMN_SETS_KEPT = 8


class Circuit:
    """Exact inference: one pass up for P(evidence), one pass down for every posterior.

    `tree` is the network's `StateIndex.plan`, if known.
    """

    def __init__(
        self, network: Network, limit: int = SIZE_LIMIT, *, tree: JoinTree | None = None
    ) -> None:
        self.network = network
        self._limit = limit
        self._layout = layout = StateIndex(network)
        self._tree = tree or layout.plan()
        check_size(self._tree, limit)
        self._runs_until_generated = RUNS_TO_REPAY
        self._no_evidence = np.ones(layout.starts[-1]).tobytes()
        self._has_defaults = bool(layout.encoder.defaults)

    def __reduce__(self) -> tuple[Any, ...]:
        return Circuit, (self.network, self._limit)

    def __repr__(self) -> str:
        sizes = f"{len(self.network)} nodes, {self.program.terms:,} multiply-adds"
        return f"<Circuit {self.network.name!r}: {sizes}>"

    @cached_property
    def program(self) -> Program:
        """For every posterior. It is made on first use, since a table needs one of its own."""
        return self._layout.program(self._tree, ())

    def query(self, evidence: Readings | None = None) -> Posteriors:
        """Every posterior. A value is a state, a weight for each state, or None if missing."""
        if self._has_defaults:
            return self._solve(self._layout.log_indicators(evidence))
        # The usual case, states spelt exactly, costs two look-ups a reading and one native call.
        known, runner = self._picks, self._runner
        try:
            picks = b"".join([known[key][value] for key, value in evidence.items()])  # type: ignore[union-attr]
        except (KeyError, TypeError, AttributeError):
            return self._solve(self._layout.log_indicators(evidence))
        self._runs_until_generated -= 1
        if not self._runs_until_generated:
            self.generate_code()
        results = runner.new_results()
        probability = runner.answer(self._no_evidence, picks, len(picks), results)
        if probability < SMALLEST_TRUSTED:
            return self._solve(self._layout.log_indicators(evidence))
        return Posteriors(self._layout, results, math.log(probability))

    def query_once(self, evidence: Readings | None = None) -> Posteriors:
        """As `query`, without making native code: sooner for a process with one question."""
        return self._solve_in_logs(self._layout.log_indicators(evidence))

    def query_batch(
        self, table: Any, *, surprise: bool = False, strict: bool = True, threads: int | None = None
    ) -> Any:
        """For each row, a column "node=state" for each state of each node not in `table`.

        An impossible row or a value that is no state is an error. Without `strict`, the row is NaN
        or the value is missing, and a column "flagged" says so.
        """

        def solve_rows(observed: tuple[int, ...], states: Ints) -> RowResults:
            runner: RowRunner = self._row_runner(observed)
            sizes = [self._layout.sizes[position] for position in observed]
            if not often_repeats(states, sizes):
                return runner.run(states, threads=threads)
            kinds, inverse = distinct_rows(states, sizes)
            return runner.run(states.take(kinds, 1), threads=threads).of_rows(inverse)

        return answer_table(self._layout, table, solve_rows, self._solve, surprise, strict)

    def explain(
        self, evidence: Readings | None = None, over: Iterable[str] | None = None
    ) -> Explanation:
        """The most probable joint state of all nodes, or of those in `over`."""
        layout, logs = self._layout, self._layout.log_indicators(evidence)
        log_evidence = self._solve(logs).log_probability
        if over is None:
            states, log_joint = self._most_probable_world(logs)
        else:
            states, log_joint = most_probable_states(layout, self._solve, logs, layout.find(over))
        return explanation(layout, states, log_joint - log_evidence)

    def next_tests(
        self,
        evidence: Readings | None = None,
        *,
        about: Iterable[str] | None = None,
        tests: Iterable[str] | Mapping[str, float] | None = None,
    ) -> list[NextTest]:
        """Nodes to observe next, by information gain per cost, best first.

        The gain is `about` the nodes with fault states unless others are named. `tests` names the
        candidates, or maps them to costs. By default they are the other nodes without evidence:
        those marked as observations, while any of them is unread.
        """
        layout, logs = self._layout, self._layout.log_indicators(evidence)
        nodes = self.network.nodes
        targets = layout.find([n.name for n in nodes if n.faults] if about is None else about)
        if not targets:
            raise FaultwiseError(
                "the network marks no state as a fault; name the nodes in question with "
                "about=[...] (--fault NODE=STATE)"
            )
        costs = priced_tests(layout, logs, targets, tests)
        return rank_tests(layout, self._solve, logs, targets, costs)

    def generate_code(self) -> None:
        """Make the quickest native code now, so that no later query pauses for it."""
        self._runs_until_generated = -1
        back_end = straight_line if worth_generating(self.program, RUNS_TO_REPAY) else interpreter
        self._runner = SingleRunner(back_end(self.program))

    def to_c(self, name: str = "circuit") -> str:
        """Self-contained C99 that defines `<name>_query` and allocates nothing."""
        return c_query(self.network, self.program, name)

    @cached_property
    def _picks(self) -> dict[Any, dict[Any, bytes]]:
        layout = self._layout
        return {
            key: {None: b""}
            | {value: pick(layout.spans[position], state) for value, state in states.items()}
            for key, (position, states) in layout.encoder.exact.items()
        }

    @cached_property
    def _runner(self) -> SingleRunner:
        return SingleRunner(interpreter(self.program))

    @cached_property
    def _row_runner(self) -> Any:
        """A program for each set of columns, which spends nothing on their own posteriors."""
        layout, tree = self._layout, self._tree

        @lru_cache(_COLUMN_SETS_KEPT)
        def for_columns(observed: tuple[int, ...]) -> RowRunner:
            sizes = [layout.sizes[position] for position in observed]
            return RowRunner(layout.program(tree, observed), sizes)

        return for_columns

    def _solve(self, log_indicators: Floats) -> Posteriors:
        indicators, log_scale = self._layout.rescaled(log_indicators)
        results = self._runner.new_results()
        probability = self._runner.answer(indicators.tobytes(), b"", 0, results)
        if probability >= SMALLEST_TRUSTED:
            return Posteriors(self._layout, results, math.log(probability) + log_scale)
        return self._solve_in_logs(log_indicators)

    def _solve_in_logs(self, log_indicators: Floats) -> Posteriors:
        layout, (log_probability, logs) = self._layout, self._log_masses(log_indicators)
        if log_probability == -np.inf:
            raise ImpossibleEvidenceError(conflict(layout, self._is_possible, log_indicators))
        totals = np.logaddexp.reduceat(logs, layout.starts[:-1])
        posteriors = np.exp(logs - totals.repeat(layout.sizes))
        return Posteriors(layout, posteriors.tolist(), log_probability)

    def _log_masses(self, log_indicators: Floats) -> tuple[float, Floats]:
        """log P(evidence), and log P(state, evidence) for each state."""
        logs = evaluate_logs(self.program, log_indicators)[self.program.outputs]
        return float(logs[0]), logs[1:]

    def _is_possible(self, log_indicators: Floats) -> bool:
        logs = evaluate_logs(self.program, log_indicators, np.maximum)
        return bool(logs[self.program.outputs[0]] > -np.inf)

    def _most_probable_world(self, log_indicators: Floats) -> tuple[dict[int, int], float]:
        return most_probable_world(self._layout, self.program, log_indicators)
