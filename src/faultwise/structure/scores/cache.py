"""The cache of family scores that all searches share, with the moves between families.

A family is a child with a set of parents. Its moves are the deletion of each parent, followed by
the additions that raise its score, best first. A move remembers the family that it leads to, so a
search that comes back follows links and neither counts nor hashes. Scores include the prior,
and no move breaks a rule other than acyclicity.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from faultwise.arrays import Floats, Ints, Records
from faultwise.compiled import lean_kernel, subkernel
from faultwise.sampling import splitmix
from faultwise.structure.knowledge import Parents, Rules
from faultwise.structure.scores.discrete import DiscreteData, DiscreteScore, discrete_neighbours
from faultwise.structure.scores.gaussian import GaussianData, GaussianScore, gaussian_neighbours
from faultwise.structure.scores.linking import call, link
from faultwise.structure.scores.records import as_int64, record, reserved

Score = DiscreteScore | GaussianScore
Prepared = DiscreteData | GaussianData

TOLERANCE = 1e-6
"""Scores closer than this are equal."""
NO_FAMILY = 0
"""Stands for a family that breaks a rule; its score is minus infinity."""
_UNKNOWN = -1

# A family's moves lie from `deletions` through `additions` to `end`. `key` is its Zobrist hash,
# and `chain` the next family in its bucket.
_FAMILY = record(
    key="i8", score="f8", child="i4", deletions="i4", additions="i4", end="i4", chain="i4", seen="?"
)
_MOVE = record(score="f8", variable="i4", family="i4")
_WORK = record(families="i8", moves="i8", steps="i8")
_MOST_BYTES = 400 << 20
_KERNELS = {DiscreteData: discrete_neighbours, GaussianData: gaussian_neighbours}
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}


def score_neighbours(
    data: Prepared, child: int, parents: Ints, least_gain: float, scores: Floats
) -> float:
    """Give the family's score, and set scores[x] to that with x added to or taken from `parents`.

    An addition that gains no more than `least_gain` may be given as minus infinity.
    """
    raise TypeError("only kernels can call score_neighbours")


# The score is chosen while compiling, so a search waits only for the score that it uses.
@overload(score_neighbours, jit_options=_OPTIONS, strict=False)
def _choose(data: Any, child: Any, parents: Any, least_gain: Any, scores: Any) -> Any:
    return _KERNELS[data.instance_class]


class CacheFullError(Exception):
    """The search has scored as many families as it may keep."""


class Cache(NamedTuple):
    """What searches see."""

    families: Records
    moves: Records
    relevant: Ints
    """Per family, a bit for each parent and each variable that would improve it."""
    work: Records
    """The families and moves stored, and the steps that searches have taken."""
    scorer: Ints
    """The handle by which `linking.call` runs `_find`."""


class _Scorer(NamedTuple):
    """What it takes to find a family, or to score and store a new one."""

    data: Prepared
    rules: Rules
    families: Records
    moves: Records
    relevant: Ints
    work: Records
    buckets: Ints
    parents: Ints
    scores: Floats


def new_cache(score: Score, rules: Rules) -> Cache:
    targets, variables = rules.bonus.shape
    words = -(-variables // 64)
    families = reserved(_FAMILY, _MOST_BYTES // 4 // (_FAMILY.itemsize + 8 * words))
    moves = reserved(_MOVE, _MOST_BYTES * 3 // 4 // _MOVE.itemsize)
    relevant = reserved(np.int64, len(families), words)
    families[NO_FAMILY], relevant[NO_FAMILY] = (0, -np.inf, 0, 0, 0, 0, 0, True), 0
    shared = (families, moves, relevant, np.array([(1, 0, 0)], _WORK))
    buckets = np.zeros(256 << targets.bit_length(), np.int32)
    parents, scores = np.empty(variables, np.int64), np.empty(variables)
    scorer = _Scorer(score.prepare(), rules, *shared, buckets, parents, scores)
    return Cache(*shared, link(_find, scorer, type(score)))


def families_of(cache: Cache, parents: Sequence[Sequence[int]]) -> Ints:
    """The family of each target in a graph."""
    listed = np.array([parent for own in parents for parent in (*own, -1)], np.int64)
    genes = np.empty(len(parents), np.int64)
    _find_each(cache, listed, genes)
    return genes


def parents_of(cache: Cache, genes: Ints) -> Parents:
    """The graph that these families form."""
    chosen, variables = cache.families[genes], cache.moves["variable"]
    spans = zip(chosen["deletions"].tolist(), chosen["additions"].tolist(), strict=True)
    return tuple(tuple(sorted(variables[start:stop].tolist())) for start, stop in spans)


def score_of(cache: Cache, genes: Ints) -> float:
    return float(cache.families["score"][genes].sum())


@lean_kernel
def _find_each(cache: Cache, listed: Ints, genes: Ints) -> None:
    child, gene = 0, _UNKNOWN
    for parent in listed:
        if gene == _UNKNOWN:
            gene = toggled(cache, _UNKNOWN, child)
        if parent >= 0:
            gene = toggled(cache, gene, parent)
        else:
            genes[child] = gene
            child, gene = child + 1, _UNKNOWN


@subkernel
def toggled(cache: Cache, index: int, variable: int) -> int:
    """The family with `variable` added to its parents, or taken from them."""
    found = call(cache.scorer, index, variable)
    if found == _UNKNOWN:
        raise CacheFullError
    return found


@subkernel
def follow(cache: Cache, index: int, move: int) -> int:
    """The family that one of this family's moves leads to."""
    step = cache.moves[move]
    if step.family == _UNKNOWN:
        step.family = toggled(cache, index, as_int64(step.variable))
        # Rounding can make the family's own score differ from the move's, and a search cycle.
        step.score = cache.families[step.family].score
    return as_int64(step.family)


@subkernel
def has_bit(sets: Ints, owner: int, member: int) -> bool:
    return (sets[owner, member >> 6] >> (member & 63)) & 1 != 0


_mixed = subkernel(splitmix)


@subkernel
def hashed(number: int) -> int:
    return as_int64(_mixed(np.uint64(number)))


def _find(pointer: Any, index: int, variable: int) -> int:
    """As `toggled`, but `_UNKNOWN` if the cache is full.

    With an `index` of `_UNKNOWN`, it gives the variable's own family without parents.
    """
    scorer, child, size = pointer[0], variable, 0
    if index == NO_FAMILY:
        return NO_FAMILY
    key = hashed(variable + 1)
    if index != _UNKNOWN:
        family, rules = scorer.families[index], scorer.rules
        child = as_int64(family.child)
        key = family.key ^ hashed(((variable + 1) << 32) + child)
        for move in range(family.deletions, family.additions):
            if scorer.moves[move].variable != variable:
                scorer.parents[size] = scorer.moves[move].variable
                size += 1
        if size == family.additions - family.deletions:
            if size >= rules.max_parents or rules.bonus[child, variable] == -np.inf:
                return NO_FAMILY
            scorer.parents[size] = variable
            size += 1
        elif rules.required[child, variable]:
            return NO_FAMILY
    bucket = key & (len(scorer.buckets) - 1)
    found = scorer.buckets[bucket]
    while found != NO_FAMILY:
        if scorer.families[found].key == key:
            return found
        found = scorer.families[found].chain
    work = scorer.work[0]
    if work.families == len(scorer.families) or work.moves + len(scorer.scores) > len(scorer.moves):
        return _UNKNOWN
    new = scorer.families[work.families]
    if not _score_family(scorer, child, scorer.parents[:size]):
        return NO_FAMILY
    new.key, new.chain, scorer.buckets[bucket] = key, scorer.buckets[bucket], work.families
    work.families, work.moves = work.families + 1, new.end
    return work.families - 1


@subkernel
def _score_family(scorer: _Scorer, child: int, parents: Ints) -> bool:
    """Write a family and its moves to the first free places, unless its table is too large."""
    scores, moves, work, rules = scorer.scores, scorer.moves, scorer.work[0], scorer.rules
    bonus, prior, least_gain = rules.bonus[child], 0.0, np.inf
    for parent in parents:
        prior += bonus[parent]
    candidates = len(scores) if len(parents) < rules.max_parents else 0
    for variable in range(candidates):
        least_gain = min(least_gain, -bonus[variable])
    score = score_neighbours(scorer.data, child, parents, least_gain, scores) + prior

    family, relevant = scorer.families[work.families], scorer.relevant[work.families]
    end = work.moves
    family.score, family.child, family.seen = score, child, False
    family.deletions, family.additions = end, end + len(parents)
    for parent in parents:
        without = scores[parent] + prior - bonus[parent]
        moves[end].score = -np.inf if rules.required[child, parent] else without
        moves[end].variable = parent
        scores[parent] = -np.inf
        end += 1
    for variable in range(candidates):
        raised = scores[variable] + prior + bonus[variable]
        if raised > score + TOLERANCE:
            place = end
            while place > family.additions and moves[place - 1].score < raised:
                moves[place].score = moves[place - 1].score
                moves[place].variable = moves[place - 1].variable
                place -= 1
            moves[place].score, moves[place].variable = raised, variable
            end += 1
    family.end = end
    for word in range(len(relevant)):
        relevant[word] = 0
    for move in range(family.deletions, end):
        moves[move].family = _UNKNOWN
        relevant[moves[move].variable >> 6] |= 1 << (moves[move].variable & 63)
    return score > -np.inf
