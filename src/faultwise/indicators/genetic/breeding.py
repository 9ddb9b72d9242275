"""Random programs, and the next generation by tournament, crossover and mutation."""

from typing import Any

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import kernel, subkernel
from faultwise.indicators.expressions.expression import NOT
from faultwise.indicators.genetic.programs import FIRST_COLUMN, LONGEST, Genes, Population

_TOURNAMENT = 6
# Of every hundred children; the rest are new, which keeps a stalled search looking.
_CROSSOVERS, _GRAFTS, _POINT_MUTATIONS, _HOISTS = 50, 65, 80, 85


@kernel
def breed(parents: Population, fitness: Floats, genes: Genes, children: Population) -> None:
    """Fill `children`. The fittest parent lives on, and without parents all are new."""
    piece = np.empty(LONGEST, np.int16)
    for child in range(len(children.lengths)):
        kind = _below(genes.stream, 100) if len(fitness) else 100
        parent = start = stop = length = size = 0
        if kind < _HOISTS:
            parent = _winner(fitness, genes.stream)
            length = parents.lengths[parent]
            stop = 1 + _below(genes.stream, length)
            start = _subtree_start(parents, parent, stop)
        if child == 0 and len(fitness):
            for rival in range(len(fitness)):
                parent = rival if fitness[rival] < fitness[parent] else parent
            start, stop, length = 0, 0, parents.lengths[parent]
        elif kind < _CROSSOVERS or _POINT_MUTATIONS <= kind < _HOISTS:
            # A hoist takes its piece from inside the subtree that the piece replaces.
            donor = _winner(fitness, genes.stream) if kind < _CROSSOVERS else parent
            first, last = (0, parents.lengths[donor]) if kind < _CROSSOVERS else (start, stop)
            end = first + 1 + _below(genes.stream, last - first)
            for step in range(_subtree_start(parents, donor, end), end):
                piece[size] = parents.codes[donor, step]
                size += 1
        elif _GRAFTS <= kind < _POINT_MUTATIONS:
            start, size = stop - 1, 1
            piece[0] = _like(parents.codes[parent, start], genes)
        elif kind < _GRAFTS and _below(genes.stream, 2):
            # The subtree stays, and becomes an operand.
            operator = genes.operators[_below(genes.stream, len(genes.operators))]
            size = _grow(piece, _below(genes.stream, 2), genes) if operator < NOT else 0
            piece[size] = operator
            start, size = stop, size + 1
        else:
            size = _grow(piece, _below(genes.stream, 3 if kind < _GRAFTS else 7), genes)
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
def _winner(fitness: Floats, stream: Ints) -> int:
    best = _below(stream, len(fitness))
    for _ in range(_TOURNAMENT - 1):
        rival = _below(stream, len(fitness))
        best = rival if fitness[rival] < fitness[best] else best
    return best


@subkernel
def _arity(code: int) -> int:
    return (code < FIRST_COLUMN) + (code < NOT)


@subkernel
def _subtree_start(population: Population, program: int, stop: int) -> int:
    owed = 1
    while owed:
        stop -= 1
        owed += _arity(population.codes[program, stop]) - 1
    return stop


@subkernel
def _like(code: int, genes: Genes) -> int:
    """Another code with as many operands, if a few draws find one."""
    choices = genes.operators if code < FIRST_COLUMN else genes.terminals
    for _ in range(8):
        other = choices[_below(genes.stream, len(choices))]
        if _arity(other) == _arity(code):
            return other
    return code


@subkernel
def _grow(piece: Ints, operators: int, genes: Genes) -> int:
    """Write a random program with so many operators, from its root backwards. Gives its length."""
    size, owed = 0, 1
    while owed:
        leaf = operators == 0 or (owed > 1 and _below(genes.stream, 2) == 0)
        choices = genes.terminals if leaf else genes.operators
        piece[size] = choices[_below(genes.stream, len(choices))]
        operators -= not leaf
        owed += _arity(piece[size]) - 1
        size += 1
    for step in range(size // 2):
        piece[step], piece[size - 1 - step] = piece[size - 1 - step], piece[step]
    return size
