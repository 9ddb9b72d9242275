"""Compile a product of factors, through its join tree, to a program."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultwise.arrays import Floats
from faultwise.circuit.jointree import HOPELESS_SIZE, JoinTree, join_tree, members
from faultwise.circuit.program import FIRST_INPUT, Expressions, Program
from faultwise.errors import FaultwiseError

SIZE_LIMIT = 10_000_000
"""The most entries, over all clusters, of a program, unless the caller allows more."""


@dataclass(frozen=True, eq=False)
class Factor:
    """A table over some variables. Without `table`, its entries are inputs of the program."""

    variables: tuple[int, ...]
    table: Floats | None = None


class TooLargeError(FaultwiseError):
    """The circuit would pass the size limit. Nothing has been allocated."""

    def __init__(self, size: int, limit: int, unit: str = "table entries") -> None:
        super().__init__(size, limit, unit)
        self.size, self.limit, self.unit = size, limit, unit

    def __str__(self) -> str:
        size = f"{self.size:,}" if self.size <= HOPELESS_SIZE else f"over {HOPELESS_SIZE:,}"
        return (
            f"the exact circuit needs {size} {self.unit}, past the limit of {self.limit:,}; "
            'estimate by sampling with method="sampling" (--method sampling)'
        )


class _Table(NamedTuple):
    """Plain numbers where they are known already, and otherwise ids of expressions."""

    variables: tuple[int, ...]
    entries: NDArray[Any]

    @property
    def is_constant(self) -> bool:
        return self.entries.dtype.kind == "f"

    def over(self, variables: Sequence[int]) -> NDArray[Any]:
        """The entries with one axis for each of `variables`, of length 1 where it is absent."""
        lengths = dict(zip(self.variables, self.entries.shape, strict=True))
        axes = [self.variables.index(variable) for variable in variables if variable in lengths]
        return self.entries.transpose(axes).reshape([lengths.get(v, 1) for v in variables])


_UNIT = _Table((), np.array(1.0))


def check_size(tree: JoinTree, limit: int) -> None:
    if tree.size > (limit := min(limit, HOPELESS_SIZE)):
        raise TooLargeError(tree.size, limit)


def compile_factors(
    sizes: Sequence[int],
    factors: Sequence[Factor],
    marginals: Sequence[int] = (),
    limit: int = SIZE_LIMIT,
    tree: JoinTree | None = None,
) -> Program:
    """A program for f = the sum, over all variables, of the product of the factors.

    Its outputs are f, then the marginal x df/dx for each entry x of the input factors at positions
    `marginals`. `tree` is their `plan`, if known.
    """
    tree = tree or plan(sizes, factors)
    check_size(tree, limit)
    tables, input_starts, input_count = [], [], 0
    for factor in factors:
        shape = [sizes[variable] for variable in factor.variables]
        input_starts.append(input_count if factor.table is None else -1)
        if factor.table is None:
            entries = FIRST_INPUT + input_count + np.arange(math.prod(shape), dtype=np.int32)
            input_count += len(entries)
        else:
            entries = np.asarray(factor.table, float)
        # A variable with one state needs no axis, and numpy allows only so many.
        variables = tuple(variable for variable in factor.variables if sizes[variable] > 1)
        tables.append(_Table(variables, entries.reshape([sizes[v] for v in variables])))

    expressions = Expressions(input_count)
    root = _collect(expressions, tree, tables)
    outputs = [np.array([root])]
    if len(marginals):
        inputs = np.concatenate([tables[at].entries.ravel() for at in marginals])
        rows, slopes = np.arange(len(inputs)), expressions.derivatives(root)
        outputs.append(expressions.sums(len(rows), rows, inputs, slopes[inputs - FIRST_INPUT]))
    return expressions.program(np.concatenate(outputs), input_starts)


def plan(
    sizes: Sequence[int],
    factors: Sequence[Factor],
    is_quick: bool = False,
    rough: Container[int] = (),
) -> JoinTree:
    """Their `join_tree`. Each of its entries costs at most three multiply-adds, up and down."""
    scopes = [[int(v) for v in factor.variables if sizes[v] > 1] for factor in factors]
    return join_tree([int(size) for size in sizes], scopes or [[]], is_quick, rough)


def _collect(expressions: Expressions, tree: JoinTree, tables: Sequence[_Table]) -> int:
    """The upward pass: pass messages to the root, and give the id of its sum."""
    messages = {}
    for vertex, table in enumerate(tables or [_UNIT]):
        separator = tuple(members(tree.separators[vertex]))
        is_shared = len(separator) == len(table.variables)
        messages[vertex] = table if is_shared else _message(expressions, table, _UNIT, separator)
    for vertex, left, right in tree.upward():
        separator = tuple(members(tree.separators[vertex]))
        messages[vertex] = _message(expressions, messages.pop(left), messages.pop(right), separator)
    (root,) = messages.values()
    return int(_symbolic(expressions, root).entries)


def _message(
    expressions: Expressions, left: _Table, right: _Table, separator: tuple[int, ...]
) -> _Table:
    """The product of two tables, summed down to `separator`."""
    summed = sorted({*left.variables, *right.variables} - {*separator})
    cluster = [*separator, *summed]
    if left.is_constant and right.is_constant:
        product = left.over(cluster) * right.over(cluster)
        folded = product.sum(axis=tuple(range(len(separator), len(cluster))))
        # A distribution sums to 1 but for rounding, and only an exact 1 drops out of products.
        return _Table(separator, np.where(abs(folded - 1) < 1e-15, 1.0, folded))
    first, second = np.broadcast_arrays(
        _symbolic(expressions, left).over(cluster), _symbolic(expressions, right).over(cluster)
    )
    shape = first.shape[: len(separator)]
    count = math.prod(shape)
    rows = np.arange(count, dtype=np.int32).repeat(first.size // count)
    ids = expressions.sums(count, rows, first.ravel(), second.ravel())
    return _Table(separator, ids.reshape(shape))


def _symbolic(expressions: Expressions, table: _Table) -> _Table:
    if table.is_constant:
        return _Table(table.variables, expressions.constants(table.entries))
    return table
