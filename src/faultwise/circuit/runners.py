"""Run a native program on hard evidence: for one query, or for a table of states."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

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
)
from faultwise.circuit.native import (
    LANES,
    NativeProgram,
    interpreter,
    straight_line,
    worth_generating,
)
from faultwise.circuit.program import SMALLEST_TRUSTED, Program, evaluate_logs, log_of
from faultwise.cores import in_threads, usable_cores

_OBSERVATION = struct.Struct("3I")

# Less work than this is done before a thread has started.
_TERMS_PER_THREAD = 20_000_000
_LOG_SLOTS_AT_ONCE = 2**20


class _QueryJob(NamedTuple):
    """What `_query_function` reads, as integers and addresses."""

    run: int
    code: int
    values: int
    input_count: int
    outputs: int
    output_count: int


def observation(span: slice, state: int) -> bytes:
    """Hard evidence on the indicators in `span`, packed so that several can be concatenated."""
    return _OBSERVATION.pack(span.start, span.stop - span.start, span.start + state)


class QueryRunner:
    """`answer(inputs, seen, len(seen), results)` gives f, and stores each marginal / f.

    The program must have a marginal for each input. `inputs` are doubles and `seen` is some
    `observation`s, both as bytes. The call holds the GIL, so threads can share the one workspace.
    """

    def __init__(self, native: NativeProgram) -> None:
        program, values = native.program, native.workspace()
        job = _QueryJob(
            run=native.address,
            code=native.code.ctypes.data,
            values=values.ctypes.data,
            input_count=program.input_count,
            outputs=program.outputs[1:].ctypes.data,
            output_count=len(program.outputs) - 1,
        )
        query = _query_function()
        # Declaring the arguments would only add a conversion that bytes and ints do not need.
        function: Any = ctypes.PYFUNCTYPE(ctypes.c_double)(query.address)
        function.owned = query, native, values
        self.answer: Callable[..., float] = partial(function, np.array(job, np.uint64).tobytes())
        self.new_results: Callable[[], Sequence[float]] = ctypes.c_double * job.output_count  # type: ignore[assignment]


@cache
def _query_function() -> NativeFunction:
    """Set the indicators, run, and store each posterior P(x | e) = (x df/dx) / f."""
    writer = FunctionWriter("answer", DOUBLE, [POINTER, POINTER, POINTER, WORD, POINTER])
    fields, inputs, seen, seen_bytes, results = writer.function.args
    job = _QueryJob(*writer.fields(fields, len(_QueryJob._fields)))
    values, outputs = writer.inttoptr(job.values, POINTER), writer.inttoptr(job.outputs, POINTER)

    def copy_input(slot: Value) -> None:
        writer.store(writer.item(inputs, slot, DOUBLE), writer.at(values, slot, DOUBLE))

    def observe(_: Value, words: Value) -> tuple[Value]:
        first, size, chosen = (writer.item(words, word, WORD) for word in range(3))
        indicators, kept = writer.at(values, first, DOUBLE), writer.item(values, chosen, DOUBLE)

        def clear(state: Value) -> None:
            writer.store(DOUBLE(0), writer.at(indicators, state, DOUBLE))

        writer.repeat(size, clear)
        writer.store(kept, writer.at(values, chosen, DOUBLE))
        return (writer.at(words, 3, WORD),)

    def store(output: Value) -> None:
        mass = writer.item(values, writer.item(outputs, output, WORD), DOUBLE)
        writer.store(writer.share(mass, scale), writer.at(results, output, DOUBLE))

    def make_certain(_: Value, words: Value) -> tuple[Value]:
        # Rounding would leave an observed state at 0.9999999999999999.
        writer.store(DOUBLE(1), writer.at(results, writer.item(words, 2, WORD), DOUBLE))
        return (writer.at(words, 3, WORD),)

    writer.repeat(job.input_count, copy_input)
    seen_count = writer.udiv(writer.zext(seen_bytes, INDEX), INDEX(_OBSERVATION.size))
    writer.repeat(seen_count, observe, seen)
    writer.call_address(job.run, writer.inttoptr(job.code, POINTER), values)
    total = writer.item(values, writer.item(outputs, -1, WORD), DOUBLE)
    scale = writer.fdiv(DOUBLE(1), total)
    writer.repeat(job.output_count, store)
    writer.repeat(seen_count, make_certain, seen)
    writer.ret(total)
    return writer.finish()


class _RowsJob(NamedTuple):
    """What `_block_loop` reads, as integers and addresses."""

    run: int
    code: int
    values: int
    sizes: int
    column_count: int
    outputs: int
    marginal_count: int
    states: int
    results: int
    width: int
    """The length of each row of `states` and of `results`."""
    first_block: int
    block_count: int


class RowResults(NamedTuple):
    log_probabilities: Floats
    posteriors: Floats
    """Indexed [marginal, row]. A row of probability 0 is NaN."""

    def of_rows(self, rows: Ints) -> "RowResults":
        # Clipping is quicker than the default check of each index.
        return RowResults(self.log_probabilities[rows], self.posteriors.take(rows, 1, mode="clip"))


class RowRunner:
    """For a program whose first inputs are the indicators of columns with `sizes` states."""

    def __init__(self, program: Program, sizes: Sequence[int]) -> None:
        self.program = program
        self._sizes = np.array(sizes, np.uint32)
        self._native = interpreter(program, LANES)
        self._loop = _block_loop()
        self._runs = 0
        self._spare_workspaces: list[Floats] = []

    def run(
        self, states: Ints, others: Floats | float = 1.0, threads: int | None = 1
    ) -> RowResults:
        """Evaluate states[column, row], where -1 is missing. `others` are the later inputs."""
        rows = states.shape[1]
        blocks = -(-rows // LANES)
        padded = np.ascontiguousarray(states, np.int16)
        if rows < LANES:
            padded = np.pad(padded, [(0, 0), (0, LANES - rows)])
        shape = len(self.program.outputs), padded.shape[1]
        results = aligned(shape[0] * shape[1]).reshape(shape)
        self._count_runs(blocks)

        worthwhile = 1 + rows * self.program.terms // _TERMS_PER_THREAD
        threads = max(1, min(threads or usable_cores(), worthwhile, blocks))
        work = partial(self._run_blocks, padded, others, results)
        if threads == 1:
            work((0, blocks))
        else:
            in_threads(work, pairwise(blocks * at // threads for at in range(threads + 1)))

        found = RowResults(log_of(results[0, :rows]), results[1:, :rows])
        underflowed = np.flatnonzero(results[0, :rows] < SMALLEST_TRUSTED)
        step = 1 + _LOG_SLOTS_AT_ONCE // self.program.slot_count
        for start in range(0, len(underflowed), step):
            self._redo_in_logs(states, others, underflowed[start : start + step], found)
        return found

    def _count_runs(self, runs: int) -> None:
        before, self._runs = self._runs, self._runs + runs
        if worth_generating(self.program, self._runs) > worth_generating(self.program, before):
            self._native = straight_line(self.program, LANES)

    def _run_blocks(
        self, states: Ints, others: Floats | float, results: Floats, blocks: tuple[int, int]
    ) -> None:
        native, program = self._native, self.program
        try:
            values = self._spare_workspaces.pop()
        except IndexError:
            values = native.workspace()
        values.reshape(-1, LANES)[self._sizes.sum() : program.input_count].T[:] = others
        job = _RowsJob(
            run=native.address,
            code=native.code.ctypes.data,
            values=values.ctypes.data,
            sizes=self._sizes.ctypes.data,
            column_count=len(self._sizes),
            outputs=program.outputs.ctypes.data,
            marginal_count=len(program.outputs) - 1,
            states=states.ctypes.data,
            results=results.ctypes.data,
            width=states.shape[1],
            first_block=blocks[0],
            block_count=blocks[1] - blocks[0],
        )
        loop = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(self._loop.address)
        loop(np.array(job, np.uint64).tobytes())
        self._spare_workspaces.append(values)

    def _redo_in_logs(
        self, states: Ints, others: Floats | float, rows: Ints, found: RowResults
    ) -> None:
        seen = states[:, rows].repeat(self._sizes, axis=0)
        own = np.array([state for size in self._sizes for state in range(size)])[:, None]
        inputs = np.empty((self.program.input_count, len(rows)))
        inputs[: len(seen)] = (seen == own) | (seen < 0)
        inputs[len(seen) :].T[:] = others
        logs = evaluate_logs(self.program, log_of(inputs))[self.program.outputs]
        found.log_probabilities[rows] = logs[0]
        with np.errstate(invalid="ignore"):
            found.posteriors[:, rows] = np.exp(logs[1:] - logs[0])


@cache
def _block_loop() -> NativeFunction:
    """For each block of rows: set the indicators, run, and store f and every other output / f."""
    writer = FunctionWriter("blocks", ir.VoidType(), [POINTER])
    job = _RowsJob(*writer.fields(writer.function.args[0], len(_RowsJob._fields)))
    values, sizes, outputs, states, results = (
        writer.inttoptr(address, POINTER)
        for address in (job.values, job.sizes, job.outputs, job.states, job.results)
    )
    marginals, short = writer.at(outputs, 1, WORD), ir.IntType(16)
    numbers, codes = ir.VectorType(DOUBLE, LANES), ir.VectorType(short, LANES)

    def set_column(row: Value, column: Value, slot: Value) -> tuple[Value]:
        cell = writer.add(writer.mul(column, job.width), row)
        seen = writer.load(writer.at(states, cell, short), typ=codes, align=2)
        missing = writer.icmp_signed("<", seen, codes(None))

        def set_indicator(_: Value, slot: Value, state: Value) -> tuple[Value, Value]:
            agrees = writer.or_(missing, writer.icmp_signed("==", seen, state))
            writer.store(writer.select(agrees, numbers([1.0] * LANES), numbers(None)), slot)
            return writer.at(slot, 1, numbers), writer.add(state, codes([1] * LANES))

        return (
            writer.repeat(writer.item(sizes, column, WORD), set_indicator, slot, codes(None))[0],
        )

    def one_block(block: Value) -> None:
        # The last block steps back to overlap the one before, so that no array needs padding.
        row = writer.mul(writer.add(job.first_block, block), INDEX(LANES))
        last = writer.sub(job.width, INDEX(LANES))
        row = writer.select(writer.icmp_unsigned("<", row, last), row, last)
        writer.repeat(job.column_count, partial(set_column, row), values)
        writer.call_address(job.run, writer.inttoptr(job.code, POINTER), values)
        total = writer.item(values, writer.item(outputs, 0, WORD), numbers)

        def store(output: Value, target: Value) -> tuple[Value]:
            mass = writer.item(values, writer.item(marginals, output, WORD), numbers)
            target = writer.at(target, job.width, DOUBLE)
            writer.store(writer.share(mass, scale), target, align=8)
            return (target,)

        scale = writer.fdiv(numbers([1.0] * LANES), total)
        writer.store(total, writer.at(results, row, DOUBLE), align=8)
        writer.repeat(job.marginal_count, store, writer.at(results, row, DOUBLE))

    writer.repeat(job.block_count, one_block)
    writer.ret_void()
    return writer.finish()
