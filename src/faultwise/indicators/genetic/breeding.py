"""Random programs, and the next generation by tournament, crossover and mutation."""

from typing import Any

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import kernel, subkernel
from faultwise.indicators.expressions.expression import NOT
from faultwise.indicators.genetic.programs import FIRST_COLUMN, LONGEST, Population, Primitives

_TOURNAMENT_SIZE = 6
# Cumulative, of every hundred children. The rest are random, which keeps a stalled search varied.
_CROSSOVERS, _SUBTREE_MUTATIONS, _POINT_MUTATIONS, _HOISTS = 50, 65, 80, 85


@kernel
def breed(
    parents: Population, fitness: Floats, primitives: Primitives, children: Population
) -> None:
    """Fill `children`. The fittest parent lives on (elitism), and without parents all are new."""
    piece = np.empty(LONGEST, np.int16)
    for child in range(len(children.lengths)):
        kind = _below(primitives.stream, 100) if len(fitness) else 100
        parent = start = stop = length = size = 0
        if kind < _HOISTS:
            parent = _tournament(fitness, primitives.stream)
            length = parents.lengths[parent]
            stop = 1 + _below(primitives.stream, length)
            start = _subtree_start(parents, parent, stop)
        if child == 0 and len(fitness):
            for rival in range(len(fitness)):
                parent = rival if fitness[rival] < fitness[parent] else parent
            start, stop, length = 0, 0, parents.lengths[parent]
        elif kind < _CROSSOVERS or _POINT_MUTATIONS <= kind < _HOISTS:
            # A hoist takes its piece from inside the subtree that the piece replaces.
            donor = _tournament(fitness, primitives.stream) if kind < _CROSSOVERS else parent
            first, last = (0, parents.lengths[donor]) if kind < _CROSSOVERS else (start, stop)
            end = first + 1 + _below(primitives.stream, last - first)
            for step in range(_subtree_start(parents, donor, end), end):
                piece[size] = parents.codes[donor, step]
                size += 1
        elif _SUBTREE_MUTATIONS <= kind < _POINT_MUTATIONS:
            start, size = stop - 1, 1
            piece[0] = _same_arity(parents.codes[parent, start], primitives)
        elif kind < _SUBTREE_MUTATIONS and _below(primitives.stream, 2):
            # The subtree stays, and becomes an operand.
            operator = primitives.operators[_below(primitives.stream, len(primitives.operators))]
            size = _grow(piece, _below(primitives.stream, 2), primitives) if operator < NOT else 0
            piece[size] = operator
            start, size = stop, size + 1
        else:
            size = _grow(
                piece, _below(primitives.stream, 3 if kind < _SUBTREE_MUTATIONS else 7), primitives
            )
        if length - (stop - start) + size > LONGEST:
            start = stop = size = 0
        children.lengths[child] = length - (stop - start) + size
        for step in range(start):
            children.codes[child, step] = parents.codes[parent, step]
        for step in range(size):
            children.codes[child, start + step] = piece[step]
        for step in range(length - stop):
            children.codes[child, start + size + step] = parents.codes[parent, stop + step]


@subkernel
def _below(stream: Ints, bound: int) -> int:
    """A random number under `bound`, from the high bits of a 64-bit linear congruence."""
    stream[0] = stream[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    high: Any = np.int64(stream[0] >> np.uint64(33))
    return (high * bound) >> 31


@subkernel
def _tournament(fitness: Floats, stream: Ints) -> int:
    best = _below(stream, len(fitness))
    for _ in range(_TOURNAMENT_SIZE - 1):
        rival = _below(stream, len(fitness))
        best = rival if fitness[rival] < fitness[best] else best
    return best


@subkernel
def _arity(code: int) -> int:
    return (code < FIRST_COLUMN) + (code < NOT)


@subkernel
def _subtree_start(population: Population, program: int, stop: int) -> int:
    missing = 1
    while missing:
        stop -= 1
        missing += _arity(population.codes[program, stop]) - 1
    return stop


@subkernel
def _same_arity(code: int, primitives: Primitives) -> int:
    """Another code with as many operands, if a few draws find one."""
    choices = primitives.operators if code < FIRST_COLUMN else primitives.terminals
    for _ in range(8):
        other = choices[_below(primitives.stream, len(choices))]
        if _arity(other) == _arity(code):
            return other
    return code


@subkernel
def _grow(piece: Ints, operators: int, primitives: Primitives) -> int:
    """Write a random program with so many operators, from its root backwards. Gives its length."""
    size, missing = 0, 1
    while missing:
        leaf = operators == 0 or (missing > 1 and _below(primitives.stream, 2) == 0)
        choices = primitives.terminals if leaf else primitives.operators
        piece[size] = choices[_below(primitives.stream, len(choices))]
        operators -= not leaf
        missing += _arity(piece[size]) - 1
        size += 1
    for step in range(size // 2):
        piece[step], piece[size - 1 - step] = piece[size - 1 - step], piece[step]
    return size
