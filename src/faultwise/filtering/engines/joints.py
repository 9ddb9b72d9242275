"""Passes over the clusters' joint distributions, a node at a time.

They run along whole stretches of a table, in vector instructions, where a circuit would look up
every operand.
"""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import lean_kernel, subkernel


class Axis(NamedTuple):
    """One node's axis in its cluster's table. Kernels take these as the rows of an array."""

    start: int
    stop: int
    """The table's span among those of all clusters."""
    states: int
    stride: int
    place: int
    """Where the node's marginal begins in a belief."""


@subkernel
def axis_at(axes: Ints, row: int) -> Axis:
    return Axis(axes[row, 0], axes[row, 1], axes[row, 2], axes[row, 3], axes[row, 4])


@subkernel
def add_scaled(total: Floats, scale: float, part: Floats) -> None:
    for entry in range(len(total)):
        total[entry] += scale * part[entry]


@lean_kernel
def predict(axes: Ints, transitions: Floats, tables: Floats, spare: Floats) -> None:
    """Move the node of each axis one step on: P(j, rest) = the sum of P(i, rest) T[i, j] over i."""
    used = 0
    for row in range(len(axes)):
        start, stop, states, stride, _ = axis_at(axes, row)
        for first in range(start, stop, states * stride):
            block = tables[first : first + states * stride]
            for entry in range(len(block)):
                spare[entry], block[entry] = block[entry], 0.0
            for old in range(states):
                for new in range(states):
                    chance = transitions[used + old * states + new]
                    if chance:
                        target = block[new * stride : (new + 1) * stride]
                        add_scaled(target, chance, spare[old * stride :])
        used += states * states


@subkernel
def marginalise(axes: Ints, tables: Floats, belief: Floats) -> None:
    """Put each node's marginal in its place. This uses up `tables`, by summing out each in turn."""
    for row in range(len(axes)):
        start, _, states, stride, place = axis_at(axes, row)
        rest = tables[start : start + stride]
        for state in range(states):
            part, total = tables[start + state * stride :], 0.0
            for entry in range(stride):
                total += part[entry]
            belief[place + state] = total
            if state:
                add_scaled(rest, 1.0, part)


@subkernel
def restrict(axes: Ints, allowed: Floats, tables: Floats) -> float:
    """Condition the tables on the states allowed, by place, and return the probability of those."""
    probability = 1.0
    for row in range(len(axes)):
        start, stop, states, stride, place = axis_at(axes, row)
        for state in range(states):
            if not allowed[place + state]:
                for first in range(start + state * stride, stop, states * stride):
                    tables[first : first + stride] = 0.0
        if row + 1 == len(axes) or axes[row + 1, 0] != start:
            table, total = tables[start:stop], 0.0
            for entry in range(len(table)):
                total += table[entry]
            if total == 0:
                return 0.0
            for entry in range(len(table)):
                table[entry] /= total
            probability *= total
    return probability


def as_rows(axes: list[Axis]) -> Ints:
    return np.array(axes, np.int64).reshape(-1, len(Axis._fields))
