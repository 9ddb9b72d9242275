"""Two ways to count, for every state of every variable, the chosen rows that hold it.

By intersection: each state has a bitset of its rows. Row r is bit r // n of byte r % n, where a set
has n bytes, so that a set is written in vector steps.

By tally: each row has one bit per state, 256 states to a block. State s of a block is bit s // 32
of byte s % 32, so that masking one bit of every byte yields 32 neighbouring counters. Counts gather
in half-bytes for 15 rows, then in bytes for 255, then in 32-bit integers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from faultwise.arrays import Ints
from faultwise.compiled import lean_kernel, subkernel
from faultwise.numba_internals import array_fields, for_range_slice, no_result, stack_variable

_STEP = 16  # the words of one turn of an unrolled vector loop
_BLOCK_BYTES = 32
_BLOCK_STATES = 8 * _BLOCK_BYTES
_ROWS_AT_ONCE = 640

_BYTES = ir.VectorType(ir.IntType(8), _BLOCK_BYTES)
_WORDS = ir.VectorType(ir.IntType(64), _BLOCK_BYTES // 8)
_COUNTS = ir.VectorType(ir.IntType(32), _BLOCK_BYTES)
_INDEX = ir.IntType(64)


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
                _flag(sets[state], bit, part, state - starts[variable])


@subkernel
def _flag(octets: Ints, bit: int, codes: Ints, state: int) -> None:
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


def pack(codes: Ints, starts: Ints) -> tuple[Ints, Ints]:
    """bits[block, row], and the count of each state. Variable v's states begin at starts[v]."""
    blocks, rows = -(-int(starts[-1]) // _BLOCK_STATES), codes.shape[1]
    bits = np.empty((blocks, rows, _BLOCK_BYTES // 8), np.uint64)
    totals = np.zeros(blocks * _BLOCK_STATES, np.uint32)
    planes = np.zeros((blocks, _BLOCK_BYTES, _ROWS_AT_ONCE), np.uint8)
    _pack(codes, starts, planes, bits)
    tally_blocks(bits, np.arange(rows, dtype=np.uint32), totals)
    return bits, totals


@lean_kernel
def tally_blocks(bits: Ints, rows: Ints, counts: Ints) -> None:
    for block in range(len(bits)):
        _tally(bits[block], rows, counts[block * _BLOCK_STATES :])


@lean_kernel
def _pack(codes: Ints, starts: Ints, planes: Ints, bits: Ints) -> None:
    """Each byte is first made for many rows at once, in planes[block, byte], which vectorises."""
    for first in range(0, codes.shape[1], _ROWS_AT_ONCE):
        for variable in range(len(codes)):
            part = codes[variable, first : first + _ROWS_AT_ONCE]
            for state in range(starts[variable], starts[variable + 1]):
                plane = planes[state // _BLOCK_STATES, state % _BLOCK_BYTES]
                _flag(plane, state // _BLOCK_BYTES % 8, part, state - starts[variable])
        for block in range(len(bits)):
            _transpose(planes[block], bits[block, first : first + _ROWS_AT_ONCE])


@subkernel
def _transpose(planes: Ints, words: Ints) -> None:
    """Move planes[byte, row] to the words of each row, and leave the planes clear."""
    for word in range(_BLOCK_BYTES // 8):
        for row in range(len(words)):
            joined = np.uint64(0)
            for byte in range(8):
                joined |= np.uint64(planes[8 * word + byte, row]) << np.uint64(8 * byte)
            words[row, word] = joined
    for plane in planes:
        for row in range(len(plane)):
            plane[row] = 0


def _every_byte(value: int) -> Any:
    return ir.Constant(_WORDS, [value * 0x0101010101010101] * _WORDS.count)


def _add_bits(builder: Any, total: Any, words: Any, shift: int, mask: int) -> None:
    shifted = builder.lshr(words, ir.Constant(_WORDS, [shift] * _WORDS.count))
    builder.store(builder.add(builder.load(total), builder.and_(shifted, _every_byte(mask))), total)


def _zeros(builder: Any, count: int) -> list[Any]:
    return [stack_variable(builder, _every_byte(0)) for _ in range(count)]


def _end_of_part(builder: Any, start: Any, length: int, stop: Any) -> Any:
    end = builder.add(start, _INDEX(length))
    return builder.select(builder.icmp_signed("<", end, stop), end, stop)


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    block, rows, counts = (
        array_fields(context, builder, kind, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    bits = builder.bitcast(block.data, _WORDS.as_pointer())
    totals = builder.bitcast(counts.data, _COUNTS.as_pointer())
    with for_range_slice(builder, _INDEX(0), rows.nitems, _INDEX(255)) as (outer, _):
        outer_end = _end_of_part(builder, outer, 255, rows.nitems)
        whole_bytes = _zeros(builder, 8)
        with for_range_slice(builder, outer, outer_end, _INDEX(15)) as (middle, _):
            middle_end = _end_of_part(builder, middle, 15, outer_end)
            half_bytes = _zeros(builder, 4)
            with for_range_slice(builder, middle, middle_end, _INDEX(1)) as (index, _):
                row = builder.zext(builder.load(builder.gep(rows.data, [index])), _INDEX)
                words = builder.load(builder.gep(bits, [row]), align=1)
                for bit, total in enumerate(half_bytes):
                    _add_bits(builder, total, words, bit, 0x11)
            for bit, total in enumerate(whole_bytes):
                _add_bits(builder, total, builder.load(half_bytes[bit % 4]), bit & 4, 0x0F)
        for bit, total in enumerate(whole_bytes):
            place = builder.gep(totals, [_INDEX(bit)])
            gathered = builder.zext(builder.bitcast(builder.load(total), _BYTES), _COUNTS)
            builder.store(builder.add(builder.load(place, align=4), gathered), place, align=4)
    return no_result(context)


@intrinsic
def _tally(typing_context: Any, block: Any, rows: Any, counts: Any) -> Any:
    """counts[s] += the number of `rows` whose bit s is set in `block`; all three are contiguous."""
    return types.void(block, rows, counts), _generate
