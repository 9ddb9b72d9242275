"""Exact queries on a network whose circuit is kept as the tables of its join tree."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from faultwise.arrays import Floats
from faultwise.circuit.batch import answer_table, row_by_row
from faultwise.circuit.dense import DenseTree
from faultwise.circuit.factors import SIZE_LIMIT
from faultwise.circuit.jointree import JoinTree
from faultwise.circuit.layout import Readings
from faultwise.circuit.posteriors import Posteriors
from faultwise.circuit.program import SMALLEST_TRUSTED, Program
from faultwise.circuit.queries import Circuit
from faultwise.errors import FaultwiseError
from faultwise.network import Network

DENSE_LIMIT = 10**10
"""The most entries, over all clusters. A query then takes some seconds."""
DEFERRED_SIZES = range(2_000_000, SIZE_LIMIT)
"""The entries, before annealing, at which making a program would delay the first answer."""
# Making the program takes about as long as this many queries on the tables.
_QUERIES_TO_REPAY = 50


class DenseCircuit(Circuit):
    """It answers the same questions, and has no program to generate code from."""

    def __init__(self, network: Network, tree: JoinTree) -> None:
        super().__init__(network, DENSE_LIMIT, tree=tree)
        layout = self._layout
        self._dense = DenseTree(layout.sizes, layout.factors(range(len(network))), tree)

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

    def query(self, evidence: Readings | None = None) -> Posteriors:
        return self._solve(self._layout.log_indicators(evidence))

    def query_once(self, evidence: Readings | None = None) -> Posteriors:
        return self.query(evidence)

    def query_batch(
        self, table: Any, *, surprise: bool = False, strict: bool = True, threads: int | None = None
    ) -> Any:
        """As `Circuit.query_batch`. Rows are taken one at a time, which bounds the memory."""
        solve_rows = partial(row_by_row, self._layout, self._solve_if_possible)
        return answer_table(self._layout, table, solve_rows, self._solve, surprise, strict)

    def generate_code(self) -> None:
        """There is none to make, and no later query pauses."""

    def _solve(self, log_indicators: Floats) -> Posteriors:
        return self._solve_in_range(log_indicators) or self._solve_in_logs(log_indicators)

    def _solve_if_possible(self, log_indicators: Floats) -> Posteriors | None:
        """Without the search for the conflict in impossible evidence, which takes many passes."""
        if answer := self._solve_in_range(log_indicators):
            return answer
        is_possible = self._is_possible(log_indicators)
        return self._solve_in_logs(log_indicators) if is_possible else None

    def _solve_in_range(self, log_indicators: Floats) -> Posteriors | None:
        layout = self._layout
        indicators, log_scale = layout.rescaled(log_indicators)
        probability, slopes = self._dense.derivatives(indicators)
        if probability < SMALLEST_TRUSTED:
            return None
        masses = indicators * slopes
        posteriors = masses / np.add.reduceat(masses, layout.starts[:-1]).repeat(layout.sizes)
        return Posteriors(layout, posteriors.tolist(), math.log(probability) + log_scale)

    def _log_masses(self, log_indicators: Floats) -> tuple[float, Floats]:
        if not self._is_possible(log_indicators):
            return -np.inf, log_indicators
        log_probability, log_slopes = self._dense.log_derivatives(log_indicators)
        return log_probability, log_indicators + log_slopes

    def _is_possible(self, log_indicators: Floats) -> bool:
        return self._dense.has_term(log_indicators > -np.inf)

    def _most_probable_world(self, log_indicators: Floats) -> tuple[dict[int, int], float]:
        log_term, states = self._dense.largest_term(log_indicators)
        return dict(enumerate(states)), log_term


class DeferredCircuit(DenseCircuit):
    """It answers from the tables of a rough tree, until making a program would repay itself."""

    _queries_left = _QUERIES_TO_REPAY

    @cached_property
    def program(self) -> Program:
        return self._compiled.program

    def query(self, evidence: Readings | None = None) -> Posteriors:
        return super().query(evidence) if self._queries_left > 0 else self._compiled.query(evidence)

    def query_once(self, evidence: Readings | None = None) -> Posteriors:
        return super()._solve(self._layout.log_indicators(evidence))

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

    def _solve(self, log_indicators: Floats) -> Posteriors:
        self._queries_left -= 1
        solve = super()._solve if self._queries_left >= 0 else self._compiled._solve
        return solve(log_indicators)
