"""The loss of each program of a population, in vector instructions.

Rows are cut into blocks that fit the processor's first cache. A program runs one operator at a
time over a block, and stops between blocks once it cannot beat the best.
"""

from typing import Any

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import lean_kernel, subkernel
from faultwise.indicators.expressions import expression as op
from faultwise.indicators.genetic.programs import (
    BLOCK,
    FIRING_SIDE,
    FIRST_COLUMN,
    FIXED_THRESHOLD,
    LOG_LOSS_OF_MISTAKE,
    REGRESSION,
    SCRATCH,
    ZERO_SIDE,
    Examples,
    Goal,
    Population,
)

_WORST = 2 * LOG_LOSS_OF_MISTAKE
_BAND_DEVIATIONS = 4.0
_f: Any = np.float32
_unsigned: Any = np.uint64
_WIDE = _unsigned(BLOCK)


@lean_kernel
def score(
    population: Population, examples: Examples, goal: Goal, cutoff: float, losses: Floats
) -> None:
    """Each program's L_target + L_frag (Algorithm 3), or log(1 - r^2) in a regression.

    NaN is a mistake on either side: it is no zero, and a tree answers no to it.
    A program whose mistakes so far put it clearly above `cutoff` is given an estimate.
    """
    table, groups, counts, stack = examples
    blocks = len(groups)
    stride = (len(table) - SCRATCH) // blocks
    others = 0
    for block in range(blocks):
        others += counts[block] * (groups[block] > FIRING_SIDE)
    for program in range(len(losses)):
        centre, width = _f(0), _f(goal.epsilon)
        mistakes = seen = fired = members = 0
        fragmentation = 0.0
        for block in range(blocks):
            base, count, group = SCRATCH + block * stride, counts[block], groups[block]
            values = _run(population, program, table, base, stack)
            if block == 0 and goal.kind != FIXED_THRESHOLD:
                centre, variance = _covariance(table, values, values, count)
                width = _f(_BAND_DEVIATIONS * np.sqrt(variance) + 1e-4 * (1 + abs(centre)))
                if goal.kind == REGRESSION:
                    target = _unsigned(base + stride - BLOCK)
                    shared = _covariance(table, values, target, count)[1]
                    left = 1 - shared**2 / (variance + 1e-10 * (1 + centre**2))
                    losses[program] = np.log(max(left, 1e-5)) if left <= 1 else _WORST
                    break
            if group == ZERO_SIDE:
                mistakes += count - _count_within(table, values, count, centre, width)
                seen += count
            elif group == FIRING_SIDE:
                mistakes += count - _count_beyond(table, values, count, centre, width)
                seen += count
            else:
                fired += _count_beyond(table, values, count, centre, width)
                members += count
                if block == blocks - 1 or groups[block + 1] != group:
                    fragmentation += 4 * fired * (members - fired) / (members * others)
                    fired = members = 0
            losses[program] = LOG_LOSS_OF_MISTAKE * mistakes / seen + fragmentation
            margin = 3 * np.sqrt(mistakes)
            if group == FIRING_SIDE and LOG_LOSS_OF_MISTAKE * (mistakes - margin) / seen > cutoff:
                losses[program] += others > 0
                break


@subkernel
def _count_within(table: Floats, at: int, count: int, centre: float, width: float) -> int:
    within = _f(0)
    for row in range(_unsigned(count)):
        within += _f(abs(table[at + row] - centre) < width)
    return int(within)


@subkernel
def _count_beyond(table: Floats, at: int, count: int, centre: float, width: float) -> int:
    beyond = _f(0)
    for row in range(_unsigned(count)):
        beyond += _f(abs(table[at + row] - centre) >= width)
    return int(beyond)


@subkernel
def _covariance(table: Floats, first: int, second: int, count: int) -> tuple[float, float]:
    """The mean of the first block, and the covariance of the two."""
    first_sum = second_sum = products = _f(0)
    for row in range(_unsigned(count)):
        first_sum += table[first + row]
        second_sum += table[second + row]
    first_mean, second_mean = first_sum / _f(count), second_sum / _f(count)
    for row in range(_unsigned(count)):
        products += (table[first + row] - first_mean) * (table[second + row] - second_mean)
    return first_mean, products / _f(count)


@subkernel
def _run(population: Population, program: int, table: Floats, base: int, stack: Ints) -> int:
    """Run a program on the block at `base`, and give the place of its values.

    Each stack level has two slots that take turns, as a loop vectorises only if it does not
    write where it reads. Places are unsigned, which spares the test for a negative index.
    """
    top = -1
    for step in range(population.lengths[program]):
        code = population.codes[program, step]
        if code >= FIRST_COLUMN:
            top += 1
            stack[top] = base + (code - FIRST_COLUMN) * BLOCK
            continue
        b = stack[top]
        top -= code < op.NOT
        a = stack[top]
        out = _unsigned(2 * top * BLOCK)
        out += _WIDE * _unsigned(out == a)
        stack[top] = out
        if code == op.ADD:
            for i in range(_WIDE):
                table[out + i] = table[a + i] + table[b + i]
        elif code == op.SUB:
            for i in range(_WIDE):
                table[out + i] = table[a + i] - table[b + i]
        elif code == op.MUL:
            for i in range(_WIDE):
                table[out + i] = table[a + i] * table[b + i]
        elif code == op.DIV:
            for i in range(_WIDE):
                table[out + i] = table[a + i] / table[b + i]
        elif code == op.SQRT:
            for i in range(_WIDE):
                table[out + i] = np.sqrt(abs(table[a + i]))
        elif code == op.ABS:
            for i in range(_WIDE):
                table[out + i] = abs(table[a + i])
        elif code == op.SIGN:
            for i in range(_WIDE):
                table[out + i] = _f(table[a + i] > 0) - _f(table[a + i] < 0)
        elif code == op.EXP:
            for i in range(_WIDE):
                table[out + i] = _exp(table[a + i])
        elif code == op.LOG:
            for i in range(_WIDE):
                table[out + i] = _log(abs(table[a + i]))
        else:
            # A logic gate is true for a range of counts of true operands. NOT reads one twice.
            least = _f(0 if code == op.NOT else 2 if code == op.AND else 1)
            most = _f(2 if code == op.OR else least)
            for i in range(_WIDE):
                true = _f(table[a + i] != 0) + _f(table[b + i] != 0)
                table[out + i] = _f((true >= least) & (true <= most))
    return stack[0]


@lean_kernel
def _exp(x: float) -> float:
    """2^n * e^r with |r| <= ln(2)/2. A call to the library's would keep the loop scalar."""
    # Arithmetic near underflow is many times slower, and a logic gate would read zero as false.
    bounded = _f(88) if x > _f(88) else _f(-40) if x < _f(-40) else x
    n = np.floor(bounded * _f(1.442695041) + _f(0.5))
    r = bounded - n * _f(0.6931471806)
    series = _f(1 / 24) + r * (_f(1 / 120) + r * _f(1 / 720))
    series = _f(1) + r * (_f(1) + r * (_f(1 / 2) + r * (_f(1 / 6) + r * series)))
    power = np.int32((np.int32(n if n == n else _f(0)) + 127) << 23).view(np.float32)
    return series * power


@lean_kernel
def _log(x: float) -> float:
    """n*ln(2) + 2*atanh((m - 1)/(m + 1)), where x = 2^n * m and m is near one."""
    bits = _f(x).view(np.int32)
    n = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
    m = np.int32(bits - (n << 23)).view(np.float32)
    s = (m - _f(1)) / (m + _f(1))
    z = s * s
    value = _f(n) * _f(0.6931471806) + s * (_f(2) + z * (_f(2 / 3) + z * (_f(0.4) + z * _f(2 / 7))))
    return _f(-np.inf) if x == 0 else value if x < _f(np.inf) else x
