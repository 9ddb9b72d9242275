"""An arithmetic circuit as a flat list of sums of products, built and differentiated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.sampling import splitmix

SMALLEST_TRUSTED = 1e-250
"""With inputs of at most 1, no slot exceeds 1, so underflow loses under 1e-300 in all. A result
above this bound is therefore right; one below it must be found again by `evaluate_logs`."""

ZERO, ONE, FIRST_INPUT = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Program:
    """Slots hold the inputs, then the constants, then one sum of products each:

        slot[i] = sum of slot[a] * slot[b] over the next `arity` rows (a, b) of `operands`.

    The sums come in groups of one arity, and no sum reads another of its own group.
    """

    input_count: int
    input_starts: tuple[int, ...]
    """The first slot of each factor that was compiled, or -1 for a constant one."""
    constants: Floats
    groups: Ints
    """Rows of (arity, number of sums)."""
    operands: Ints
    outputs: Ints
    """The slot of the polynomial's value, then those of the marginals."""

    @property
    def first_sum(self) -> int:
        return self.input_count + len(self.constants)

    @property
    def slot_count(self) -> int:
        return self.first_sum + int(self.groups[:, 1].sum())

    @property
    def terms(self) -> int:
        """The multiply-adds of one run."""
        return len(self.operands)

    def by_group(self) -> Iterator[tuple[int, Ints]]:
        """Each group's first slot, and its operands with axes (sum, term, side)."""
        slot, term = self.first_sum, 0
        for arity, count in self.groups.tolist():
            yield slot, self.operands[term : term + arity * count].reshape(count, arity, 2)
            slot, term = slot + count, term + arity * count

    def by_sum(self) -> Iterator[tuple[int, list[list[int]]]]:
        """Each computed slot with its pairs of operands."""
        for slot, operands in self.by_group():
            yield from enumerate(operands.tolist(), slot)

    def shared_places(self) -> Ints:
        """Where to keep each slot so that a sum takes the place most recently finished with.

        That place is still in the processor's cache. Inputs, constants and outputs stay put.
        """
        slots, last_reader = np.arange(self.slot_count), np.zeros(self.slot_count, np.int64)
        readers = slots[self.first_sum :].repeat(self.groups[:, 0].repeat(self.groups[:, 1]))
        for side in self.operands.T:
            np.maximum.at(last_reader, side, readers)
        passing = np.setdiff1d(slots[self.first_sum :], self.outputs)

        # Free places form a stack, pushed at a last read and popped at a write. A pop gets what
        # the event before it at the same height pushed; with none, it keeps its own place.
        by_time = np.concatenate([last_reader[passing], passing]).argsort(kind="stable")
        pops = by_time >= len(passing)
        heights = np.where(pops, -1, 1).cumsum() + pops
        by_height = heights.argsort(kind="stable")
        owners, pops = np.tile(passing, 2)[by_time[by_height]], pops[by_height]
        inherits = pops[1:] & (np.diff(heights[by_height]) == 0)
        slots[owners[1:][inherits]] = owners[:-1][inherits]
        while (slots != (earlier := slots[slots])).any():
            slots = earlier
        return slots.astype(np.uint32)


def log_of(values: Floats) -> Floats:
    """The logarithm, where that of zero is expected."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def evaluate_logs(program: Program, log_inputs: Floats, add: np.ufunc = np.logaddexp) -> Floats:
    """The logarithm of every slot, which cannot underflow. A second axis of inputs holds rows.

    With `add=np.maximum` each slot holds its largest term, not the sum.
    """
    logs = np.empty((program.slot_count, *log_inputs.shape[1:]))
    logs[: program.input_count] = log_inputs
    logs[program.input_count : program.first_sum].T[:] = log_of(program.constants)
    for slot, operands in program.by_group():
        terms = logs[operands[..., 0]] + logs[operands[..., 1]]
        add.reduce(terms, axis=1, out=logs[slot : slot + len(operands)])
    return logs


class _Block(NamedTuple):
    """Sums with consecutive ids that read only earlier ids."""

    first: int
    arities: Ints
    left: Ints
    right: Ints

    @property
    def ids(self) -> slice:
        return slice(self.first, self.first + len(self.arities))


class Expressions:
    """A growing arithmetic circuit, whose nodes are known by integer ids."""

    def __init__(self, input_count: int) -> None:
        self._input_count = input_count
        self._count = FIRST_INPUT + input_count
        self._constants = {0.0: ZERO, 1.0: ONE}
        self._blocks: list[_Block] = []

    def constants(self, table: Floats) -> Ints:
        """The id of each entry. Equal numbers share one, which lets equal sums be found."""
        values, inverse = np.unique(table, return_inverse=True)
        ids = []
        for value in values.tolist():
            ids.append(self._constants.setdefault(value, self._count))
            self._count += ids[-1] == self._count
        return np.array(ids, np.int32)[inverse].reshape(table.shape)

    def sums(self, count: int, rows: Ints, left: Ints, right: Ints) -> Ints:
        """The ids of `count` sums, where left[i] * right[i] is a term of sum rows[i], rows rising.

        Zero terms are dropped, 1 * x is x, and sums of the same terms are made once.
        """
        left, right = np.minimum(left, right), np.maximum(left, right)
        kept = left != ZERO
        rows, left, right = rows[kept], left[kept], right[kept]
        ids = np.full(count, ZERO, np.int32)
        if not len(rows):
            return ids
        arities = np.bincount(rows)
        filled = np.flatnonzero(arities)
        arities = arities[filled]
        starts = arities.cumsum() - arities
        twins = _first_with_same_terms(left, right, starts)
        copies = (arities == 1) & (left[starts] == ONE)
        fresh = (twins == np.arange(len(twins))) & ~copies
        ids[filled] = np.where(copies, right[starts], self._count - 1 + fresh.cumsum())[twins]
        if fresh.any():
            terms = fresh.repeat(arities)
            self._blocks.append(_Block(self._count, arities[fresh], left[terms], right[terms]))
            self._count = self._blocks[-1].ids.stop
        return ids

    def derivatives(self, root: int) -> Ints:
        """The differential approach's backward pass: the ids of d root / d input, for each input.

        Dr(x) = sum of Dr(p) * y over the terms x * y of every sum p.
        """
        forward = list(self._blocks)
        # The root is treated as the only term, root * 1, of a sum whose derivative is 1.
        seed = _Block(ONE, np.array([1]), np.array([ONE], np.int32), np.array([root], np.int32))
        sums = np.concatenate([_owners(block) for block in (seed, *forward)])
        left = np.concatenate([block.left for block in (seed, *forward)])
        right = np.concatenate([block.right for block in (seed, *forward)])
        targets = np.concatenate([left, right])
        order = targets.argsort(kind="stable")
        targets, others = targets[order], np.concatenate([right, left])[order]
        parents = np.concatenate([sums, sums])[order]

        derivative = np.full(self._count, ZERO, np.int32)
        derivative[ONE] = ONE
        inputs = slice(FIRST_INPUT, FIRST_INPUT + self._input_count)
        for ids in [*(block.ids for block in reversed(forward)), inputs]:
            uses = slice(*targets.searchsorted(np.array([ids.start, ids.stop], targets.dtype)))
            derivative[ids] = self.sums(
                ids.stop - ids.start,
                targets[uses] - ids.start,
                derivative[parents[uses]],
                others[uses],
            )
        return derivative[inputs]

    def program(self, outputs: Ints, input_starts: Sequence[int]) -> Program:
        """Keep what `outputs` need, ordered by depth and then by arity."""
        needed = self._needed_for(outputs)
        depths, arities = np.zeros((2, self._count), np.int32)
        for block in self._blocks:
            deeper = np.maximum(depths[block.left], depths[block.right])
            starts = block.arities.cumsum() - block.arities
            depths[block.ids] = 1 + np.maximum.reduceat(deeper, starts)
            arities[block.ids] = block.arities
        sums = np.flatnonzero(needed & (arities > 0))
        kinds = depths[sums].astype(np.int64) << 32 | arities[sums]
        sums = sums[kinds.argsort(kind="stable")]
        kinds, counts = np.unique(kinds, return_counts=True)

        constants = {id_: value for value, id_ in self._constants.items() if needed[id_]}
        inputs = FIRST_INPUT + np.arange(self._input_count)
        by_slot = np.concatenate([inputs, np.array(list(constants), int), sums])
        slots = np.zeros(self._count, np.uint32)
        slots[by_slot] = np.arange(len(by_slot))

        first_terms = np.zeros(self._count, np.int64)
        first_terms[sums] = arities[sums].cumsum() - arities[sums]
        operands = np.empty((arities[sums].sum(), 2), np.uint32)
        for block in self._blocks:
            shifts = first_terms[block.ids] - (block.arities.cumsum() - block.arities)
            kept = needed[block.ids].repeat(block.arities)
            places = (shifts.repeat(block.arities) + np.arange(len(kept)))[kept]
            operands[places, 0] = slots[block.left[kept]]
            operands[places, 1] = slots[block.right[kept]]
        return Program(
            input_count=self._input_count,
            input_starts=tuple(input_starts),
            constants=np.array(list(constants.values())),
            groups=np.column_stack([kinds & 0xFFFFFFFF, counts]),
            operands=operands,
            outputs=slots[outputs],
        )

    def _needed_for(self, outputs: Ints) -> Bools:
        needed = np.zeros(self._count, bool)
        needed[outputs] = True
        for block in reversed(self._blocks):
            terms = needed[block.ids].repeat(block.arities)
            needed[block.left[terms]] = needed[block.right[terms]] = True
        return needed


def _owners(block: _Block) -> Ints:
    """The id of the sum that each term belongs to."""
    return np.arange(block.ids.start, block.ids.stop, dtype=np.int32).repeat(block.arities)


def _first_with_same_terms(left: Ints, right: Ints, starts: Ints) -> Ints:
    """For each sum, the first one with the same terms in any order, by a 128-bit fingerprint."""
    scrambled = splitmix(left.astype(np.uint64) << np.uint64(32) | right.astype(np.uint64))
    key = np.add.reduceat(scrambled, starts)
    check = np.add.reduceat(splitmix(scrambled), starts)
    _, firsts, inverse = np.unique(key, return_index=True, return_inverse=True)
    twins = firsts[inverse]
    return np.where(check[twins] == check, twins, np.arange(len(starts)))
