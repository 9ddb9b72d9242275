"""Expressions on one row at a time, for other kernels to call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import strict
from faultwise.indicators.expressions import expression as op
from faultwise.indicators.expressions.expression import Expression


class Programs(NamedTuple):
    """Expressions in postfix order. Expression `i` is steps `starts[i]` to `starts[i + 1]`."""

    starts: Ints
    steps: Ints
    """The operator, signal and lag of each step."""
    constants: Floats


STACK_SIZE = 2 * op.MOST_DEPTH


def pack(expressions: Sequence[Expression]) -> Programs:
    programs = [list(expression.postfix()) for expression in expressions]
    nodes = [node for program in programs for node in program]
    steps = [(op.CODES.index(node.operator), node.index, node.lag) for node in nodes]
    return Programs(
        np.cumsum([0, *map(len, programs)], dtype=np.int64),
        np.array(steps, np.int64).reshape(-1, 3),
        np.array([node.value for node in nodes], np.float64),
    )


@strict.kernel
def evaluate_row(programs: Programs, which: int, window: Floats, stack: Floats) -> float:
    """Expression `which`, where `window[lag, signal]` is the reading `lag` rows ago.

    Rows before the run hold NaN. `stack` is scratch space for `STACK_SIZE` numbers.
    """
    top = -1
    for step in range(programs.starts[which], programs.starts[which + 1]):
        operator = programs.steps[step, 0]
        if operator == op.CONSTANT:
            top += 1
            stack[top] = programs.constants[step]
        elif operator == op.SIGNAL:
            top += 1
            lag = programs.steps[step, 2]
            stack[top] = window[lag, programs.steps[step, 1]] if lag < len(window) else np.nan
        else:
            last = stack[top]
            top -= operator < op.NOT or op.MIN <= operator < op.SIN
            stack[top] = _operate(operator, stack[top], last)
    return stack[0]


@strict.kernel
def _operate(operator: int, first: float, last: float) -> float:
    if operator == op.ADD:
        return first + last
    if operator == op.SUB:
        return first - last
    if operator == op.MUL:
        return first * last
    if operator == op.DIV:
        return first / last
    if operator == op.POW:
        return first * first if last == 2 else first**last
    if operator == op.SQRT:
        return np.sqrt(first)
    if operator == op.ABS:
        return abs(first)
    if operator == op.EXP:
        return np.exp(first)
    if operator == op.LOG:
        return np.log(first)
    if operator >= op.MIN:
        return _operate_written(operator, first, last)
    if np.isnan(first + last):
        return np.nan
    if operator == op.SIGN:
        return np.sign(first)
    true = (first != 0) + (last != 0)
    if operator == op.AND:
        return 1.0 * (true == 2)
    if operator == op.OR:
        return 1.0 * (true > 0)
    return 1.0 * (true == (operator == op.XOR))


@strict.inlined
def _operate_written(operator: int, first: float, last: float) -> float:
    if operator == op.ALL and (first == 0 or last == 0):
        return 0.0
    if operator == op.ANY and (abs(first) > 0 or abs(last) > 0):
        return 1.0
    if np.isnan(first + last):
        return np.nan
    if operator <= op.MAX:
        return min(first, last) if operator == op.MIN else max(first, last)
    if operator <= op.EQUAL:
        return 1.0 * (first < last if operator == op.LESS else first == last)
    if operator <= op.ANY:
        return 1.0 * (operator == op.ALL)
    if operator <= op.COS:
        return np.sin(first) if operator == op.SIN else np.cos(first)
    return np.tan(first) if operator == op.TAN else np.tanh(first)


@strict.inlined
def push_row(window: Floats, row: Floats, elapsed: int) -> None:
    """Make a row the window's latest. An `elapsed` of 0 starts a run."""
    for lag in range(len(window) - 1, 0, -1):
        for signal in range(window.shape[1]):
            window[lag, signal] = window[lag - elapsed, signal] if 0 < elapsed <= lag else np.nan
    for signal in range(len(row)):
        window[0, signal] = row[signal]
