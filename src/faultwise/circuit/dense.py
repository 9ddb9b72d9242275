"""Pass messages through a join tree as whole tables, where it is too large for a program.

A cluster multiplies two tables and sums out some variables that both have. With the variables
grouped into axes, that is a stack of matrix products, so the cluster itself is never allocated:

    out[kept, i, j] = sum over k of left[kept, i, k] * right[kept, k, j]
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats
from faultwise.circuit.factors import Factor
from faultwise.circuit.jointree import JoinTree, members
from faultwise.circuit.program import log_of

_TERMS_AT_ONCE = 2**18

Product = Callable[[Floats, Floats], Floats]
"""Of two stacks of matrices."""


def sum_product(left: Floats, right: Floats) -> Floats:
    return left * right if left.shape[2] == 1 else left @ right


def log_product(add: np.ufunc, left: Floats, right: Floats) -> Floats:
    """The same in logarithms. `add` is `np.logaddexp`, or `np.maximum` for the largest term."""
    step = max(_TERMS_AT_ONCE // (left[:, :, 0].size * right.shape[2]), 1)
    left, right = left.transpose(2, 0, 1)[..., None], right.transpose(1, 0, 2)[:, :, None]
    total = add.reduce(left[:step] + right[:step])
    for start in range(step, len(left), step):
        add(total, add.reduce(left[start : start + step] + right[start : start + step]), out=total)
    return total


def peak_bytes(sizes: Sequence[int], tree: JoinTree) -> int:
    """A bound on one query's memory: each message up and down, and three copies of the largest."""
    entries = [math.prod(sizes[v] for v in members(separator)) for separator in tree.separators]
    return 8 * (2 * sum(entries) + 3 * max(entries))


class Operand(NamedTuple):
    """How a vertex's table becomes a stack of matrices, and back."""

    vertex: int
    variables: tuple[int, ...]
    """In the order of the stack."""
    shape: tuple[int, ...]
    """Of the table, with variables that stay neighbours taken as one axis."""
    axes: tuple[int, ...]
    """Empty where the table is in order already."""
    moved_shape: tuple[int, ...]
    inverse: tuple[int, ...]
    stack: tuple[int, ...]

    def stacked(self, table: Floats) -> Floats:
        if self.axes:
            table = table.reshape(self.shape).transpose(self.axes)
        return table.reshape(self.stack)

    def unstacked(self, stack: Floats) -> Floats:
        if not self.axes:
            return stack
        return stack.reshape(self.moved_shape).transpose(self.inverse)


class Cluster(NamedTuple):
    vertex: int
    left: Operand
    right: Operand
    stack: tuple[int, ...]


class DenseTree:
    """For f = the sum, over all variables, of the product of the factors.

    `inputs` are the entries of the factors without a table, end to end. Those factors come first.
    """

    def __init__(self, sizes: Sequence[int], factors: Sequence[Factor], tree: JoinTree) -> None:
        self._sizes = sizes
        self._tables = [factor.table for factor in factors if factor.table is not None]
        counts = (self._entries(factor.variables) for factor in factors if factor.table is None)
        self._inputs = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
        orders = {
            vertex: tuple(variable for variable in factor.variables if sizes[variable] > 1)
            for vertex, factor in enumerate(factors)
        }
        self._clusters = [
            self._cluster(vertex, children, {*members(tree.separators[vertex])}, orders)
            for vertex, *children in tree.upward()
        ]

    def derivatives(self, inputs: Floats) -> tuple[float, Floats]:
        """f, and its derivative by each input."""
        value, stacks = self._collect(sum_product, inputs, self._tables)
        return value, self._distribute(sum_product, 1.0, stacks)

    def log_derivatives(self, log_inputs: Floats) -> tuple[float, Floats]:
        """The same in logarithms, which cannot underflow but are much slower."""
        product = partial(log_product, np.logaddexp)
        value, stacks = self._collect(product, log_inputs, self._log_tables())
        return value, self._distribute(product, 0.0, stacks)

    def has_term(self, allowed: Bools) -> bool:
        """Whether f is above 0 where just these inputs are. Counts stop at 1, to stay finite."""
        tables = [np.sign(table) for table in self._tables]
        value, _ = self._collect(lambda a, b: np.sign(sum_product(a, b)), 1.0 * allowed, tables)
        return value > 0

    def largest_term(self, log_inputs: Floats) -> tuple[float, list[int]]:
        """The log of f's largest term, and each variable's state in it."""
        product = partial(log_product, np.maximum)
        value, stacks = self._collect(product, log_inputs, self._log_tables())
        states: dict[int, int] = {}
        for cluster in reversed(self._clusters):
            summed = [v for v in cluster.left.variables if v not in states]
            terms = np.zeros([self._sizes[variable] for variable in summed])
            for operand in (cluster.left, cluster.right):
                table = stacks[operand.vertex].reshape([self._sizes[v] for v in operand.variables])
                terms += table[tuple(states.get(v, slice(None)) for v in operand.variables)]
            best = np.unravel_index(terms.argmax(), terms.shape)
            states.update(zip(summed, map(int, best), strict=True))
        return value, [states.get(variable, 0) for variable in range(len(self._sizes))]

    def _collect(
        self, product: Product, inputs: Floats, tables: Sequence[Floats]
    ) -> tuple[float, dict[int, Floats]]:
        """The upward pass: the root's value, and every other vertex's message as a stack."""
        messages = dict(enumerate([*map(inputs.__getitem__, self._inputs), *tables]))
        for vertex, left, right, _ in self._clusters:
            first = messages[left.vertex] = left.stacked(messages[left.vertex])
            second = messages[right.vertex] = right.stacked(messages[right.vertex])
            messages[vertex] = product(first, second)
        return messages.pop(self._clusters[-1].vertex).item(), messages

    def _distribute(self, product: Product, one: float, stacks: dict[int, Floats]) -> Floats:
        """The downward pass: d left = d out right', and d right = left' d out. It never divides."""
        input_count = len(self._inputs)
        constants = range(input_count, input_count + len(self._tables))
        slopes = {self._clusters[-1].vertex: np.array(one)}
        for vertex, left, right, shape in reversed(self._clusters):
            slope = slopes.pop(vertex).reshape(shape)
            first, second = stacks.pop(left.vertex), stacks.pop(right.vertex)
            if left.vertex not in constants:
                slopes[left.vertex] = left.unstacked(product(slope, second.transpose(0, 2, 1)))
            if right.vertex not in constants:
                slopes[right.vertex] = right.unstacked(product(first.transpose(0, 2, 1), slope))
        return np.concatenate([slopes[vertex].ravel() for vertex in range(input_count)])

    def _log_tables(self) -> list[Floats]:
        return list(map(log_of, self._tables))

    def _entries(self, variables: Sequence[int]) -> int:
        return math.prod(map(self._sizes.__getitem__, variables))

    def _cluster(
        self,
        vertex: int,
        children: Sequence[int],
        separator: set[int],
        orders: dict[int, tuple[int, ...]],
    ) -> Cluster:
        """`orders` has the variables of each vertex's table, and gains this one's."""
        # Shared variables keep the larger table's order, so that it is the cheaper to rearrange.
        left, right = sorted(children, key=lambda child: -self._entries(orders[child]))
        first, second = orders[left], orders[right]
        kept = [v for v in first if v in second and v in separator]
        summed = [v for v in first if v not in separator]
        rows, columns = [v for v in first if v not in second], [v for v in second if v not in first]
        orders[vertex] = (*kept, *rows, *columns)
        return Cluster(
            vertex,
            self._operand(left, first, (kept, rows, summed)),
            self._operand(right, second, (kept, summed, columns)),
            tuple(map(self._entries, (kept, rows, columns))),
        )

    def _operand(
        self, vertex: int, order: Sequence[int], groups: Sequence[Sequence[int]]
    ) -> Operand:
        variables = tuple(variable for group in groups for variable in group)
        stack = tuple(map(self._entries, groups))
        if variables == order:
            return Operand(vertex, variables, (), (), (), (), stack)
        runs: list[list[int]] = []
        for place in map(order.index, variables):
            if runs and runs[-1][-1] == place - 1:
                runs[-1].append(place)
            else:
                runs.append([place])
        moved_shape = tuple(self._entries([order[place] for place in run]) for run in runs)
        inverse = tuple(sorted(range(len(runs)), key=runs.__getitem__))
        shape = tuple(moved_shape[at] for at in inverse)
        axes = tuple(map(inverse.index, range(len(runs))))
        return Operand(vertex, variables, shape, axes, moved_shape, inverse, stack)
