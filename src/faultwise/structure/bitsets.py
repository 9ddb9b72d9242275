"""Sets of rows as bits, whose intersections count a small table quicker than a sort does.

Row r is bit r // n of byte r % n, where a set has n bytes. So a set is written in vector steps.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from faultwise.arrays import Ints
from faultwise.compiled import lean_kernel, subkernel

_STEP = 16  # the words of one turn of an unrolled vector loop


def new_sets(count: int, rows: int) -> Ints:
    return np.zeros((count, -(-rows // (64 * _STEP)) * _STEP), np.uint64)


def sets_of_states(codes: Ints, starts: Ints) -> Ints:
    """The rows that hold each state, where variable v's states begin at starts[v]."""
    sets = new_sets(starts[-1], codes.shape[1])
    _mark(codes, starts, sets.view(np.uint8))
    return sets


@lean_kernel
def _mark(codes: Ints, starts: Ints, sets: Ints) -> None:
    size = sets.shape[1]
    for variable in range(len(codes)):
        for bit in range(8):
            part = codes[variable, bit * size : (bit + 1) * size]
            for state in range(starts[variable], starts[variable + 1]):
                flag(sets[state], bit, part, state - starts[variable])


@subkernel
def flag(octets: Ints, bit: int, codes: Ints, state: int) -> None:
    """Set this bit of each byte whose code is `state`."""
    for place in range(len(codes)):
        octets[place] |= np.uint8(1 << bit) if codes[place] == np.uint8(state) else np.uint8(0)


@subkernel
def intersect(first: Ints, second: Ints, both: Ints) -> None:
    for word in range(len(both)):
        both[word] = first[word] & second[word]


@subkernel
def count_shared(first: Ints, second: Ints) -> int:
    count = 0
    for word in range(len(first)):
        count += _popcount(first[word] & second[word])
    return count


@intrinsic
def _popcount(typing_context: Any, word: Any) -> Any:
    return types.int64(word), lambda context, builder, signature, words: builder.ctpop(words[0])
