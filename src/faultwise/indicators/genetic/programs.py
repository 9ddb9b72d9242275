"""Programs and their training rows, laid out as the kernels of a genetic search read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints, aligned

LOG_LOSS_OF_MISTAKE = float(-np.log(1e-15))
"""Equation 1 for one wrong row, since a verdict of 0 or 1 is clipped by 1e-15."""

BLOCK = 256
LONGEST = 48
FIRST_COLUMN = 16
"""A code below this is an operator. From it on, codes name the columns of the examples."""

ZERO_SIDE, FIRING_SIDE = 0, 1
FIXED_THRESHOLD, HEALTHY_BAND, REGRESSION = range(3)
SCRATCH = (LONGEST + 2) * BLOCK


class Primitives(NamedTuple):
    """The codes to draw from, each as often as it is listed, and the random stream's state."""

    operators: Ints
    terminals: Ints
    stream: Ints


class Population(NamedTuple):
    """Programs in postfix order, one in each row of `codes`."""

    codes: Ints
    lengths: Ints


class Examples(NamedTuple):
    """Scratch space and then the rows, by block and column. A block holds rows of one group."""

    table: Floats
    groups: Ints
    """For each block: `ZERO_SIDE`, `FIRING_SIDE`, or a greater number for a non-target class."""
    counts: Ints
    stack: Ints
    """Scratch space too."""


class Goal(NamedTuple):
    """How a value is judged.

    `FIXED_THRESHOLD` calls it zero below `epsilon`, and `HEALTHY_BAND` where it stays in the range
    of the first block. `REGRESSION` asks instead for a straight line to the last column.
    """

    kind: int
    epsilon: float = 0.0


def empty_population(size: int) -> Population:
    return Population(np.zeros((size, LONGEST), np.int16), np.zeros(size, np.int64))


def arrange(groups: Sequence[Floats]) -> Examples:
    """From each group's columns x rows. The two sides take turns, and other classes follow."""
    blocks = [
        (start if group <= FIRING_SIDE else np.inf, group, start)
        for group, columns in enumerate(groups)
        for start in range(0, columns.shape[1], BLOCK)
    ]
    size = SCRATCH + len(blocks) * len(groups[0]) * BLOCK
    table = aligned(size, np.float32)
    table[:] = 0.0
    counts = []
    places = table[SCRATCH:].reshape(len(blocks), -1, BLOCK)
    for place, (_, group, start) in zip(places, sorted(blocks), strict=True):
        rows = groups[group][:, start : start + BLOCK]
        place[:, : rows.shape[1]] = np.clip(rows, -1e37, 1e37)
        counts.append(rows.shape[1])
    owners = np.array([group for _, group, _ in sorted(blocks)])
    return Examples(table, owners, np.array(counts), np.empty(LONGEST, np.uint64))


def with_own_scratch(examples: Examples) -> Examples:
    """A copy for another thread."""
    table = aligned(len(examples.table), np.float32)
    table[:] = examples.table
    return examples._replace(table=table, stack=examples.stack.copy())
