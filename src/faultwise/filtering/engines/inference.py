"""The mathematics of a filter's step, as kernels: predict, condition and marginalise.

`filter_step` is the whole step of the exact and the factored filter. The mixture, the smoother and
the particle filters build on its parts.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.experimental import structref
from numba.extending import intrinsic

from faultwise.arrays import Floats, Ints
from faultwise.circuit.program import SMALLEST_TRUSTED
from faultwise.compiled import kernel, lean_kernel, strict, subkernel
from faultwise.filtering.engines.engine import LOG_LIKELIHOOD, STEPS
from faultwise.numba_internals import array_fields, entry_point, no_result

FLOOR = 1e-280
"""A probability stops falling here, for one that underflowed to 0 could never rise again."""


class CircuitArrays(NamedTuple):
    """A program and one thread's workspace, as kernels take them."""

    address: int
    code: Ints
    values: Floats
    """values[slot, lane]"""
    sources: Ints
    """The entry of the evidence that feeds each of the first inputs."""
    unread: Ints
    """The entries of the evidence that it has no input for."""
    outputs: Ints
    groups: Ints
    operands: Ints
    logs: Floats
    """Room for the logarithm of every slot."""


class Axis(NamedTuple):
    """One node's axis in its cluster's table. Kernels take these as the rows of an array."""

    start: int
    stop: int
    """The table's span among those of all clusters."""
    states: int
    stride: int
    place: int
    """Where the node's marginal begins in a belief."""


@structref.register
class _BoxType(types.StructRef):  # type: ignore[misc]
    pass


class Box(structref.StructRefProxy):  # type: ignore[misc]
    """Arguments that numba unpacks only once, since that costs more than a small step does."""

    contents: Any


structref.define_proxy(Box, _BoxType, ["contents"])


@kernel
def boxed(contents: tuple[Any, ...]) -> Box:
    return Box(contents)


def bound(step: Any, box: Box) -> Callable[[Floats, Floats], bool]:
    """step(box, a, b) for two contiguous vectors of floats, whose types are not checked again."""
    vector = types.float64[::1]
    return partial(entry_point(step, typeof(box), vector, vector), box)


@kernel
def filter_step(step: Box, evidence: Floats, belief: Floats) -> bool:
    """The paper's steps 1 to 5: set the variables, evaluate, differentiate, and carry over.

    b'(x') is proportional to P(evidence | x') times the sum over x of P(x' | x) b(x). `predict`
    does part of that sum, and the circuit does the rest and conditions on the evidence.
    Returns False, and does nothing, if this circuit has no input for some of the evidence.
    """
    circuit, predicted, transitions, summed, carried = step.contents
    if not is_blank(evidence, circuit.unread):
        return False
    tables, result = belief[len(belief) - carried :], np.empty((1, 1 + carried))
    posteriors, prior = result[0, 1:], tables.reshape(1, carried)
    only, no_tilt = np.zeros(1, np.int64), np.ones((1, carried))
    predict(predicted, transitions, tables, posteriors)
    load(circuit, evidence)
    solve(circuit, prior, only, no_tilt, result, True)
    belief[LOG_LIKELIHOOD] = result[0, 0]
    if result[0, 0] == -np.inf:
        load(circuit, np.ones(len(evidence)))
        solve(circuit, prior, only, no_tilt, result, True)
    belief[STEPS] += 1
    for entry in range(carried):
        tables[entry] = floored(posteriors[entry])
    marginalise(summed, posteriors, belief)
    return True


@strict.lean_kernel
def condition(belief: Floats, log_likelihoods: Floats) -> float:
    """belief[i] *= exp(log_likelihoods[i]) / P(sample), and return log P(sample).

    An impossible sample returns -inf and leaves the belief as it was.
    """
    peak = -np.inf
    for state in range(len(belief)):
        if belief[state] > 0.0:
            peak = max(peak, log_likelihoods[state])
    if peak == -np.inf:
        return peak
    total = 0.0
    for state in range(len(belief)):
        if belief[state] > 0.0:
            belief[state] *= np.exp(log_likelihoods[state] - peak)
            total += belief[state]
    for state in range(len(belief)):
        belief[state] /= total
    return peak + np.log(total)


# The clusters' tables. These passes are vectorised, where a circuit would look up every operand.


@lean_kernel
def predict(axes: Ints, transitions: Floats, tables: Floats, spare: Floats) -> None:
    """Move the node of each axis one step on: P(j, rest) = the sum of P(i, rest) T[i, j] over i."""
    used = 0
    for row in range(len(axes)):
        start, stop, states, stride, _ = _axis_at(axes, row)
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
    """Put each node's marginal in its place. Summing out each in turn overwrites `tables`."""
    for row in range(len(axes)):
        start, _, states, stride, place = _axis_at(axes, row)
        rest = tables[start : start + stride]
        for state in range(states):
            part, total = tables[start + state * stride :], 0.0
            for entry in range(stride):
                total += part[entry]
            belief[place + state] = total
            if state:
                add_scaled(rest, 1.0, part)


@subkernel
def _restrict_tables(axes: Ints, allowed: Floats, tables: Floats) -> float:
    """Condition the tables on the states allowed, by place, and return the probability of those."""
    probability = 1.0
    for row in range(len(axes)):
        start, stop, states, stride, place = _axis_at(axes, row)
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


@kernel
def restrict(axes: Ints, weights: Floats, factors: Floats, allowed: Floats) -> Floats:
    """`Engine.restrict`, for rows of beliefs that are weighted sums of products."""
    totals = np.zeros(len(weights))
    tables, mean = np.empty(factors.shape[2]), np.empty(factors.shape[2])
    for row in range(len(weights)):
        mean[:] = 0.0
        for product in range(weights.shape[1]):
            if weights[row, product] > 0:
                tables[:] = 0.0
                add_scaled(tables, 1.0, factors[row, product])
                weight = weights[row, product] * _restrict_tables(axes, allowed[row], tables)
                add_scaled(mean, weight, tables)
                totals[row] += weight
        marginalise(axes, mean, allowed[row])
        for place in range(allowed.shape[1] if totals[row] else 0):
            allowed[row, place] /= totals[row]
    return totals


@subkernel
def _axis_at(axes: Ints, row: int) -> Axis:
    return Axis(axes[row, 0], axes[row, 1], axes[row, 2], axes[row, 3], axes[row, 4])


@subkernel
def add_scaled(total: Floats, scale: float, part: Floats) -> None:
    for entry in range(len(total)):
        total[entry] += scale * part[entry]


@subkernel
def floored(probability: float) -> float:
    return max(probability, FLOOR) if probability > 0 else 0.0


# The circuit


@subkernel
def is_blank(evidence: Floats, entries: Ints) -> bool:
    differing = 0
    for entry in entries:
        differing += evidence[entry] != 1.0
    return differing == 0


@lean_kernel
def load(circuit: CircuitArrays, evidence: Floats) -> None:
    """Set the indicators, in every lane."""
    values, sources = circuit.values, circuit.sources
    for lane in range(values.shape[1]):
        for slot in range(len(sources)):
            values[slot, lane] = evidence[np.uint64(sources[slot])]


@lean_kernel
def solve(
    circuit: CircuitArrays,
    priors: Floats,
    parents: Ints,
    tilts: Floats,
    results: Floats,
    careful: bool,
) -> None:
    """results[r] = log P(evidence, tilts[r]) and the posteriors, from priors[parents[r]].

    A probability too small to trust counts as 0, unless `careful` has it recomputed in logarithms.
    """
    values, lanes = circuit.values, circuit.values.shape[1]
    first_tilt = len(circuit.sources)
    first_prior = first_tilt + tilts.shape[1]
    for first in range(0, len(parents), lanes):
        count = np.uint64(min(lanes, len(parents) - first))
        for lane in range(count):
            row = np.uint64(first) + lane
            tilt, prior = tilts[row], priors[np.uint64(parents[row])]
            tilt_slots, prior_slots = values[first_tilt:, lane], values[first_prior:, lane]
            for entry in range(len(tilt)):
                tilt_slots[entry], prior_slots[entry] = tilt[entry], prior[entry]
        run(circuit.address, circuit.code, values)
        for lane in range(count):
            read_lane(circuit, np.int64(lane), results[np.uint64(first) + lane], careful)


@subkernel
def read_lane(circuit: CircuitArrays, lane: np.int64, result: Floats, careful: bool) -> None:
    """One row of `solve`'s results, after a run."""
    slots, outputs = circuit.values[:, lane], circuit.outputs
    total = slots[outputs[0]]
    if total >= SMALLEST_TRUSTED:
        scale = 1 / total
        for output in range(len(result)):
            result[output] = slots[outputs[output]] * scale
        result[0] = np.log(total)
    elif careful:
        _solve_in_logs(circuit, lane, result)
    else:
        result[0] = -np.inf


@subkernel
def _solve_in_logs(circuit: CircuitArrays, lane: np.int64, result: Floats) -> None:
    logs = circuit.logs
    first_sum = len(logs)
    for group in range(len(circuit.groups)):
        first_sum -= circuit.groups[group, 1]
    for slot in range(first_sum):
        logs[slot] = np.log(circuit.values[slot, lane])
    slot, term = first_sum, 0
    for group in range(len(circuit.groups)):
        for _ in range(circuit.groups[group, 1]):
            total = -np.inf
            for _ in range(circuit.groups[group, 0]):
                product = logs[circuit.operands[term, 0]] + logs[circuit.operands[term, 1]]
                low, high = min(total, product), max(total, product)
                total = high if low == -np.inf else high + np.log1p(np.exp(low - high))
                term += 1
            logs[slot] = total
            slot += 1
    result[0] = logs[circuit.outputs[0]]
    for output in range(1, len(result)):
        log = logs[circuit.outputs[output]]
        result[output] = 0.0 if log == -np.inf else max(np.exp(log - result[0]), FLOOR)


@intrinsic
def _run(typing_context: Any, address: Any, code: Any, values: Any) -> Any:
    """run(address, code, workspace), for a `NativeProgram`.

    The address is a plain integer, so a kernel that calls it can still be cached on disk.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            array_fields(context, builder, kind, array).data
            for kind, array in zip(signature.args[1:], arguments[1:], strict=True)
        ]
        function = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), pointers)
        return no_result(context)

    return types.void(types.intp, code, values), generate


run: Any = _run
