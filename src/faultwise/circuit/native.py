"""The two native back ends: an interpreter's loop, and straight-line code.

Both are functions `void run(uint32 *code, double *values)`. A slot of `values` is one number, or a
vector of them that carries several rows through the program at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from llvmlite import ir

from faultwise.arrays import Floats, Ints, aligned
from faultwise.circuit.llvm import (
    DOUBLE,
    INDEX,
    POINTER,
    WORD,
    FunctionWriter,
    NativeFunction,
    Value,
    assemble,
)
from faultwise.circuit.program import Program

LANES = 8
"""Rows in one vector: a slot then fills one cache line."""

_UNROLLED_ARITIES = range(1, 7)
_TERMS_PER_TURN = 4
# Generating a term takes about as long as it saves over this many runs.
BREAK_EVEN_RUNS = 400_000
# Longer code falls out of the instruction cache, and is then no faster than the loop.
_MOST_GENERATED_TERMS = 10_000
# LLVM's time grows faster than the length of a function.
_TERMS_PER_FUNCTION = 250


@dataclass(frozen=True, eq=False)
class NativeProgram:
    """A program with native code to run it. Keep it alive while `address` is in use."""

    program: Program
    lanes: int
    code: Ints
    function: NativeFunction

    @property
    def address(self) -> int:
        return self.function.address

    def workspace(self) -> Floats:
        """Slots for one thread, constants set and inputs 1: slot s, lane l is at s * lanes + l."""
        program = self.program
        values = aligned(program.slot_count * self.lanes).reshape(program.slot_count, self.lanes)
        values[:] = 1
        values[program.input_count : program.first_sum].T[:] = program.constants
        return values.ravel()


def interpreter(program: Program, lanes: int = 1) -> NativeProgram:
    """Ready at once, since all programs share one loop."""
    places = _places(program, lanes) * np.uint32(lanes)
    header = np.append([len(program.groups), program.terms], program.groups).astype(np.uint32)
    # The spare last word keeps the loop's first read in bounds when there are no sums.
    targets = np.append(places[program.first_sum :], np.uint32(0))
    code = np.concatenate([header, places[program.operands].ravel(), targets])
    return NativeProgram(program, lanes, code, _interpreter_loop(lanes))


def straight_line(program: Program, lanes: int = 1) -> NativeProgram:
    """Code for this program alone, which reads no indices and takes no branches."""
    function = assemble("\n".join(_straight_source(program, lanes)), "run")
    return NativeProgram(program, lanes, np.zeros(0, np.uint32), function)


def worth_generating(program: Program, runs: float) -> bool:
    """Whether `straight_line` saves more time over this many runs than it takes to generate."""
    return program.terms <= _MOST_GENERATED_TERMS and runs >= BREAK_EVEN_RUNS


def _places(program: Program, lanes: int) -> Ints:
    """Single numbers stay in order, as neighbours share a cache line. Vectors fill one each."""
    return np.arange(program.slot_count, dtype=np.uint32) if lanes == 1 else program.shared_places()


def _slot_type(lanes: int) -> ir.Type:
    return DOUBLE if lanes == 1 else ir.VectorType(DOUBLE, lanes)


@cache
def _interpreter_loop(lanes: int) -> NativeFunction:
    """Each group is one tight loop, unrolled for its arity, with no dependence between turns.

    The code is the numbers of groups and terms, the groups, the operands, and each sum's place.
    Places count doubles, not slots, since the processor can scale an index by 8 but not by 64.
    """
    writer = FunctionWriter("run", ir.VoidType(), [POINTER, POINTER])
    code, values = writer.function.args
    slot, in_order = _slot_type(lanes), lanes == 1
    # Sums that stay in order need not look up their places.
    step = slot if in_order else WORD

    def place(entry: Value) -> Value:
        return writer.at(values, writer.item(entry, 0, WORD), DOUBLE)

    def add_terms(count: int, pairs: Value, total: Value = None) -> tuple[Value, Value]:
        for term in range(count):
            # One load for both indices: loads are what limits this loop.
            both = writer.item(pairs, term, INDEX)
            sides = writer.and_(both, INDEX(0xFFFFFFFF)), writer.lshr(both, INDEX(32))
            factors = [writer.load(writer.at(values, side, DOUBLE), typ=slot) for side in sides]
            product = writer.fmul(*factors, flags=["contract"])
            total = product if total is None else writer.fadd(total, product, flags=["contract"])
        return writer.at(pairs, count, INDEX), total

    def add_turn(count: int, _: Value, pairs: Value, total: Value) -> tuple[Value, Value]:
        # A partial sum of its own keeps each turn off the chain of dependent additions.
        pairs, part = add_terms(count, pairs)
        return pairs, writer.fadd(total, part)

    def add_any(arity: Value, pairs: Value) -> Sequence[Value]:
        turns = writer.udiv(arity, INDEX(_TERMS_PER_TURN))
        rest = writer.urem(arity, INDEX(_TERMS_PER_TURN))
        so_far = writer.repeat(turns, partial(add_turn, _TERMS_PER_TURN), pairs, slot(None))
        return writer.repeat(rest, partial(add_turn, 1), *so_far)

    def one_sum(arity: Value, _: Value, pairs: Value, target: Value) -> tuple[Value, Value]:
        pairs, total = (add_terms if isinstance(arity, int) else add_any)(arity, pairs)
        writer.store(total, target if in_order else place(target))
        return pairs, writer.at(target, 1, step)

    def one_group(number: Value, pairs: Value, target: Value) -> tuple[Value, Value]:
        header = writer.at(groups, number, INDEX)
        arity, count = writer.item(header, 0, WORD), writer.item(header, 1, WORD)
        general, done = writer.append_basic_block(), writer.append_basic_block()
        switch = writer.switch(arity, general)
        cases = [(arity, general)]
        for fixed in _UNROLLED_ARITIES:
            cases.append((fixed, writer.append_basic_block()))
            switch.add_case(*cases[-1])
        for case, block in cases:
            writer.position_at_end(block)
            writer.repeat(count, partial(one_sum, case), pairs, target)
            writer.branch(done)
        writer.position_at_end(done)
        return writer.at(pairs, writer.mul(arity, count), INDEX), writer.at(target, count, step)

    group_count, term_count = writer.item(code, 0, WORD), writer.item(code, 1, WORD)
    groups = writer.at(code, 1, INDEX)
    operands = writer.at(groups, group_count, INDEX)
    places = writer.at(operands, term_count, INDEX)
    writer.repeat(group_count, one_group, operands, place(places) if in_order else places)
    writer.ret_void()
    return writer.finish()


def _straight_source(program: Program, lanes: int) -> Iterator[str]:
    """LLVM text, written directly because llvmlite's builder takes longer than LLVM itself."""
    kind, places = _slot_type(lanes), _places(program, lanes).tolist()
    parts, terms = 0, 0

    def address(name: str, slot: int) -> str:
        return f"{name}.at = getelementptr inbounds {kind}, ptr %values, i64 {places[slot]}"

    yield "define internal void @part0(ptr %values) noinline nounwind {"
    for slot, pairs in program.by_sum():
        if terms >= _TERMS_PER_FUNCTION:
            parts, terms = parts + 1, 0
            yield "ret void }"
            yield f"define internal void @part{parts}(ptr %values) noinline nounwind {{"
        terms += len(pairs)
        total = ""
        for position, pair in enumerate(pairs):
            term = f"%s{slot}.{position}"
            for name, operand in zip((f"{term}.a", f"{term}.b"), pair, strict=True):
                yield f"{address(name, operand)}\n{name} = load {kind}, ptr {name}.at"
            yield f"{term} = fmul contract {kind} {term}.a, {term}.b"
            if total:
                yield f"{term}.sum = fadd contract {kind} {total}, {term}"
            total = f"{term}.sum" if total else term
        yield f"{address(f'%s{slot}', slot)}\nstore {kind} {total}, ptr %s{slot}.at"
    yield "ret void }\ndefine void @run(ptr %code, ptr %values) nounwind {"
    yield from (f"call void @part{part}(ptr %values)" for part in range(parts + 1))
    yield "ret void }"
