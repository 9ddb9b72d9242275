"""Relations between signals that are bits, read off their truth tables."""

from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.graphs import reachable
from faultwise.indicators.expressions.expression import Expression, apply, signal
from faultwise.indicators.expressions.series import Series
from faultwise.sampling import spread_out

_MOST_INPUTS = 5
_MOST_SETS = 1500  # of each size
_WRONG_SHARE = 0.25  # of a bit's rarer value; allows for wrong labels and misread bits
_INPUT_PENALTY = 0.01  # the share of rows that one more input must put right


class _Gate(NamedTuple):
    cost: float
    bit: int
    inputs: tuple[int, ...]
    outputs: Ints
    """The truth table, where input i gives bit i of the position."""


def logic_relations(healthy: Series) -> list[Expression]:
    """For each bit that a few others decide, an expression that is 1 where it disagrees."""
    columns = healthy.columns[:, spread_out(np.arange(len(healthy)), 1000)]
    is_bit = (np.isin(columns, (0, 1)) | np.isnan(columns)).all(axis=1)
    names = np.flatnonzero(is_bit & (columns == 0).any(axis=1) & (columns == 1).any(axis=1))
    table = columns[names][:, ~np.isnan(columns[names]).any(axis=0)]
    gates = [
        gate
        for size in range(1, _MOST_INPUTS + 1)
        for inputs in islice(combinations(range(len(names)), size), _MOST_SETS)
        for gate in _decided(table, inputs)
    ]
    # No bit is explained by what it explains, so no relation comes twice.
    parents: list[tuple[int, ...]] = [()] * len(names)
    found: dict[int, Expression] = {}
    for _, bit, inputs, outputs in sorted(gates, key=lambda gate: (gate.cost, -gate.bit)):
        if bit not in found and bit not in reachable(inputs, parents.__getitem__):
            expected = _formula(outputs, [signal(names[x]) for x in inputs])
            found[bit] = apply("xor", signal(names[bit]), expected)
            parents[bit] = inputs
    return list(found.values())


def _decided(table: Floats, inputs: tuple[int, ...]) -> list[_Gate]:
    """The other bits that the inputs decide."""
    patterns = (1 << np.arange(len(inputs))) @ table[list(inputs)].astype(np.intp)
    seen = np.bincount(patterns, minlength=1 << len(inputs))
    # Inputs that depend on each other leave holes in the table, and would only restate a relation.
    if seen.min() <= seen.mean() / 8 or seen.mean() < 4:
        return []
    ones = table @ np.eye(len(seen))[patterns]
    outputs = (2 * ones > seen).astype(np.intp)
    wrong = np.minimum(ones, seen - ones).sum(axis=1)
    rarer = np.minimum(ones.sum(axis=1), (seen - ones).sum(axis=1))
    costs = wrong / len(patterns) + _INPUT_PENALTY * len(inputs)
    decided = np.flatnonzero(wrong < _WRONG_SHARE * rarer).tolist()
    return [_Gate(costs[bit], bit, inputs, outputs[bit]) for bit in decided if bit not in inputs]


def _formula(outputs: Ints, inputs: list[Expression]) -> Expression:
    """The shortest formula that Shannon or Davio expansion, one input at a time, gives."""
    patterns = np.arange(len(outputs))
    choices = []
    for position, bit in enumerate(inputs):
        off, on = outputs[patterns >> position & 1 == 0], outputs[patterns >> position & 1 == 1]
        rest = partial(_formula, inputs=inputs[:position] + inputs[position + 1 :])
        if (off == on).all():
            return rest(off)
        for when, steady, other in ((bit, off, on), (apply("not", bit), on, off)):
            if np.ptp(steady) == 0:
                test = _negated(when) if steady[0] else when
                return (
                    apply("or" if steady[0] else "and", test, rest(other))
                    if np.ptp(other)
                    else test
                )
        if (off != on).all():
            return apply("xor", bit, rest(off))
        choices.append((bit, off, on, rest))
    formulas = (
        apply("xor", rest(off), apply("and", bit, rest(off ^ on))) for bit, off, on, rest in choices
    )
    return min(formulas, key=lambda formula: len(list(formula.postfix())))


def _negated(bit: Expression) -> Expression:
    return bit.operands[0] if bit.operator == "not" else apply("not", bit)
