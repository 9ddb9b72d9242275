"""Mixture reduction: greedily merge the pair of factored beliefs that loses the least.

Two products that differ in one node merge into a product exactly. Where they differ by d[i] in
node i, merging loses the covariance d[i] d[j] w1 w2 / (w1 + w2) between each pair of nodes. The
cost of a merge is the sum of those, but with the square root of the weights' term. An unlikely
hypothesis then keeps its shape, which matters when later readings make it the likeliest.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from faultwise.arrays import Floats, Ints
from faultwise.compiled import subkernel
from faultwise.numba_internals import (
    array_fields,
    for_range,
    no_result,
    stack_variable,
    unpack_tuple,
)

_VECTOR = 16
# Squared costs at which a merge is made unforced: always, and past half of `most` products.
_FREE, _CHEAP = 1e-20**2, 3e-4**2
# States whose probability differs less than this among all pieces are not compared.
_ALIKE = 1e-3


class Merger(NamedTuple):
    """The workspace of `merge`."""

    starts: Ints
    """Where each node's states begin."""
    bounds: Floats
    """The least and the greatest probability of each state."""
    entries: Ints
    """The states that are compared. A node's first follows from its others, and is left out."""
    begins: Floats
    """1 for the first of each node's `entries`."""
    points: Floats
    """points[entry, piece] is that state's probability."""
    masses: Floats
    inverses: Floats
    """1 / masses."""
    costs: Floats
    """costs[p, q], for q < p, is the square of the cost of merging them."""
    floors: Floats
    """At most the least of each row of `costs`."""
    targets: Ints
    """The piece that each was merged into."""
    pairs: Floats


def new_merger(starts: Ints, most: int) -> Merger:
    """Room for so many pieces, where node i's states begin at starts[i]."""
    states, width = starts[-1], -(-most // _VECTOR) * _VECTOR
    return Merger(
        starts=starts,
        bounds=np.zeros((2, states)),
        entries=np.zeros(states, np.uint32),
        begins=np.zeros(states, np.float32),
        points=np.zeros((states, width), np.float32),
        masses=np.zeros(most),
        inverses=np.zeros(most),
        costs=np.zeros((most, most)),
        floors=np.zeros(most),
        targets=np.zeros(most, np.int64),
        pairs=np.zeros(width, np.float32),
    )


@subkernel
def merge(merger: Merger, weights: Floats, results: Floats, most: int, children: Ints) -> None:
    """Assign each piece to one of at most `most` products, its child, or -1 if it has no weight.

    The cheapest merge is made first, and those that cost next to nothing are made as well.
    Piece p's distributions are results[2p, 1:].
    """
    masses, inverses, costs, floors = merger.masses, merger.inverses, merger.costs, merger.floors
    points, targets = merger.points[: _choose_entries(merger, weights, results)], merger.targets
    count = alive = keep_apart(weights, children)
    _place(merger, points, weights, results, children)
    for piece in range(count):
        _merge_costs(points, merger.begins, inverses, piece, merger.pairs, costs[piece, :piece])
        floors[piece] = _least(costs[piece, :piece])[1]

    while alive > 1:
        gone, floor = _least(floors[:count])
        if alive <= most and floor > (_CHEAP if 2 * alive > most else _FREE):
            break
        kept, floors[gone] = _least(costs[gone, :gone])
        if floors[gone] > floor:
            continue
        share = np.float32(masses[gone] / (masses[kept] + masses[gone]))
        for axis in range(len(points)):
            points[axis, kept] += share * (points[axis, gone] - points[axis, kept])
        masses[kept], masses[gone] = masses[kept] + masses[gone], 0.0
        inverses[kept], floors[gone], targets[gone] = 1 / masses[kept], np.inf, kept
        alive -= 1
        fresh = costs[kept, :count]
        _merge_costs(points, merger.begins, inverses, kept, merger.pairs, fresh)
        for piece in range(count):
            if masses[piece] == 0:
                fresh[piece] = np.inf
            elif piece > kept:
                costs[piece, kept], costs[piece, gone] = fresh[piece], np.inf
                floors[piece] = min(floors[piece], fresh[piece])
        floors[kept] = _least(fresh[:kept])[1]

    # A piece is merged into an earlier one, whose child is thus known by then.
    alive = 0
    for piece in range(count):
        targets[piece] = alive if masses[piece] > 0 else targets[targets[piece]]
        alive += masses[piece] > 0
    for piece in range(len(weights)):
        if children[piece] >= 0:
            children[piece] = targets[children[piece]]


@subkernel
def _choose_entries(merger: Merger, weights: Floats, results: Floats) -> int:
    """List the states in which the pieces differ, and return how many there are."""
    least, greatest, chosen = merger.bounds[0], merger.bounds[1], 0
    least[:], greatest[:] = 1.0, 0.0
    for piece in range(len(weights)):
        posterior = results[2 * piece, 1:]
        for entry in range(len(posterior) if weights[piece] > 0 else 0):
            chance, low, high = posterior[entry], least[entry], greatest[entry]
            least[entry] = chance if chance < low else low
            greatest[entry] = chance if chance > high else high
    for node in range(len(merger.starts) - 1):
        first = chosen
        for entry in range(merger.starts[node] + 1, merger.starts[node + 1]):
            if greatest[entry] - least[entry] > _ALIKE:
                merger.entries[chosen], merger.begins[chosen] = entry, chosen == first
                chosen += 1
    return chosen


@subkernel
def keep_apart(weights: Floats, children: Ints) -> int:
    """Give each piece that has weight a child of its own, and return how many there are."""
    children[:], count = -1, 0
    for piece in range(len(weights)):
        if weights[piece] > 0:
            children[piece] = count
            count += 1
    return count


@subkernel
def _place(
    merger: Merger, points: Floats, weights: Floats, results: Floats, children: Ints
) -> None:
    """Fill in the column of `points` that is each piece's child."""
    entries = merger.entries
    for piece in range(len(weights)):
        if children[piece] >= 0:
            posterior, column = results[2 * piece, 1:], np.uint64(children[piece])
            merger.masses[column], merger.inverses[column] = weights[piece], 1 / weights[piece]
            for row in range(len(points)):
                points[row, column] = posterior[entries[row]]


@subkernel
def _least(values: Floats) -> tuple[int, float]:
    best, least = 0, np.inf
    for at in range(len(values)):
        if values[at] < least:
            best, least = at, values[at]
    return best, least


@subkernel
def _merge_costs(
    points: Floats, begins: Floats, inverses: Floats, piece: int, pairs: Floats, costs: Floats
) -> None:
    """The squared cost of merging `piece` with each of the first pieces, a vector at a time."""
    for first in range(0, len(costs), _VECTOR):
        _sum_pairs(points, begins, piece, first, pairs)
    inverse = inverses[piece]
    for other in range(len(costs)):
        costs[other] = np.float64(pairs[other]) ** 2 / (inverse + inverses[other])


@intrinsic
def _sum_pairs_natively(
    typing: Any, points: Any, begins: Any, piece: Any, first: Any, pairs: Any
) -> Any:
    """pairs[first + k] = the sum of d[i] d[j] over nodes i < j, between `piece` and first + k.

    The sums must stay in vector registers across a short loop, which numba cannot arrange.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        points, begins, pairs = (
            array_fields(context, builder, signature.args[at], arguments[at]) for at in (0, 1, 4)
        )
        (rows, width), (piece, first) = unpack_tuple(builder, points.shape), arguments[2:4]
        vector, words = (ir.VectorType(kind, _VECTOR) for kind in (ir.FloatType(), ir.IntType(32)))
        total, earlier, found = (stack_variable(builder, vector(None)) for _ in range(3))

        def lanes(row: Any) -> Any:
            return builder.bitcast(builder.gep(row, [first]), vector.as_pointer())

        with for_range(builder, rows) as loop:
            row = builder.gep(points.data, [builder.mul(loop.index, width)])
            own = builder.load(builder.gep(row, [piece]))
            own = builder.insert_element(vector(None), own, ir.IntType(32)(0))
            own = builder.shuffle_vector(own, own, words(None))
            change = builder.bitcast(builder.fsub(builder.load(lanes(row), align=4), own), words)
            distance = builder.bitcast(builder.and_(change, words([2**31 - 1] * _VECTOR)), vector)
            begin = builder.load(builder.gep(begins.data, [loop.index]))
            is_new = builder.fcmp_ordered(">", begin, begin.type(0))
            before = builder.select(is_new, builder.load(total), builder.load(earlier))
            product = builder.fmul(before, distance, flags=["contract"])
            builder.store(builder.fadd(builder.load(found), product, flags=["contract"]), found)
            builder.store(builder.fadd(builder.load(total), distance), total)
            builder.store(before, earlier)
        builder.store(builder.load(found), lanes(pairs.data), align=4)
        return no_result(context)

    return types.void(points, begins, types.intp, types.intp, pairs), generate


_sum_pairs: Any = _sum_pairs_natively
