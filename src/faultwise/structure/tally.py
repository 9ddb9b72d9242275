"""Count, for every state of every variable at once, the chosen rows that hold it.

A row is stored as one bit per state, 256 states to a block. State s of a block is bit s // 32 of
byte s % 32, so that masking one bit of every byte yields 32 neighbouring counters. Counts gather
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
from faultwise.structure.bitsets import flag

BLOCK_BYTES = 32
BLOCK_STATES = 8 * BLOCK_BYTES
_ROWS_AT_ONCE = 640

_BYTES = ir.VectorType(ir.IntType(8), BLOCK_BYTES)
_WORDS = ir.VectorType(ir.IntType(64), BLOCK_BYTES // 8)
_COUNTS = ir.VectorType(ir.IntType(32), BLOCK_BYTES)
_INDEX = ir.IntType(64)


def pack(codes: Ints, starts: Ints) -> tuple[Ints, Ints]:
    """bits[block, row], and the count of each state. Variable v's states begin at starts[v]."""
    blocks, rows = -(-int(starts[-1]) // BLOCK_STATES), codes.shape[1]
    bits = np.empty((blocks, rows, BLOCK_BYTES // 8), np.uint64)
    totals = np.zeros(blocks * BLOCK_STATES, np.uint32)
    planes = np.zeros((blocks, BLOCK_BYTES, _ROWS_AT_ONCE), np.uint8)
    _pack(codes, starts, planes, bits)
    tally_blocks(bits, np.arange(rows, dtype=np.uint32), totals)
    return bits, totals


@lean_kernel
def tally_blocks(bits: Ints, rows: Ints, counts: Ints) -> None:
    for block in range(len(bits)):
        tally(bits[block], rows, counts[block * BLOCK_STATES :])


@lean_kernel
def _pack(codes: Ints, starts: Ints, planes: Ints, bits: Ints) -> None:
    """Each byte is first made for many rows at once, in planes[block, byte], which vectorises."""
    for first in range(0, codes.shape[1], _ROWS_AT_ONCE):
        for variable in range(len(codes)):
            part = codes[variable, first : first + _ROWS_AT_ONCE]
            for state in range(starts[variable], starts[variable + 1]):
                plane = planes[state // BLOCK_STATES, state % BLOCK_BYTES]
                flag(plane, state // BLOCK_BYTES % 8, part, state - starts[variable])
        for block in range(len(bits)):
            _transpose(planes[block], bits[block, first : first + _ROWS_AT_ONCE])


@subkernel
def _transpose(planes: Ints, words: Ints) -> None:
    """Move planes[byte, row] to the words of each row, and leave the planes clear."""
    for word in range(BLOCK_BYTES // 8):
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
def tally(typing_context: Any, block: Any, rows: Any, counts: Any) -> Any:
    """counts[s] += the number of `rows` whose bit s is set in `block`; all three are contiguous."""
    return types.void(block, rows, counts), _generate
