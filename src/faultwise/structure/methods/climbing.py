"""Hill climbing: take the best addition, deletion or reversal of an arc until none helps."""

from collections.abc import Generator

import numpy as np

from faultwise.arrays import Bools, Ints
from faultwise.compiled import lean_kernel, subkernel
from faultwise.structure.scores.cache import TOLERANCE, Cache, follow, has_bit
from faultwise.structure.scores.records import as_int64

Steps = Generator[float, None, str]
"""A search under way. It yields the share done, and returns why it ended."""

_MOVES_PER_CALL = 16  # between looks at the deadline


def hill_climb(cache: Cache, genes: Ints, share: float = 0.0) -> Steps:
    """Improve in place the graph whose families are `genes`. It yields `share` throughout."""
    words = cache.relevant.shape[1]
    ancestors = np.zeros((64 * words, words), np.int64)
    stale = np.ones(len(genes), np.bool_)
    while not _climb(cache, genes, ancestors, stale):
        yield share
    return "converged"


@subkernel
def _refresh(cache: Cache, genes: Ints, ancestors: Ints, stale: Bools) -> None:
    """Work out afresh the ancestors of the stale nodes, parents before children."""
    waiting = True
    while waiting:
        waiting = False
        for node in range(len(genes)):
            if not stale[node]:
                continue
            family, ready = cache.families[genes[node]], True
            for move in range(family.deletions, family.additions):
                parent = cache.moves[move].variable
                ready &= parent >= len(genes) or not stale[parent]
            if not ready:
                waiting = True
                continue
            stale[node] = False
            for word in range(ancestors.shape[1]):
                bits = 0
                for move in range(family.deletions, family.additions):
                    parent = cache.moves[move].variable
                    bits |= ancestors[parent, word] | (parent >> 6 == word) << (parent & 63)
                ancestors[node, word] = bits


@subkernel
def _reversible(cache: Cache, index: int, ancestors: Ints, parent: int) -> int:
    """The move that deletes `parent` from a family that it reaches in no other way, or -1."""
    family, deletion = cache.families[index], -1
    for move in range(family.deletions, family.additions):
        other = as_int64(cache.moves[move].variable)
        if other == parent:
            deletion = move
        elif has_bit(ancestors, other, parent):
            return -1
    return deletion


@lean_kernel
def _climb(cache: Cache, genes: Ints, ancestors: Ints, stale: Bools) -> bool:
    """Make a few moves, and say whether the graph is a local optimum.

    A reversal is an addition and a deletion, so it gains at most its addition plus the best
    deletion. Of equal gains the first wins: a deletion, then the earliest child.
    """
    families, moves = cache.families, cache.moves
    for _ in range(_MOVES_PER_CALL):
        _refresh(cache, genes, ancestors, stale)
        best = 0.0
        shrunk = deletion = grown = addition = -1
        for node in range(len(genes)):
            family = families[genes[node]]
            for move in range(family.deletions, family.additions):
                if moves[move].score - family.score > best + TOLERANCE:
                    best, shrunk, deletion = moves[move].score - family.score, node, move
        best_deletion = best
        for node in range(len(genes)):
            family = families[genes[node]]
            for move in range(family.additions, family.end):
                gain, parent = moves[move].score - family.score, as_int64(moves[move].variable)
                if gain + best_deletion <= best + TOLERANCE:
                    break
                undone = -1
                if has_bit(ancestors, parent, node):
                    undone = _reversible(cache, genes[parent], ancestors, node)
                    if undone < 0:
                        continue
                    gain += moves[undone].score - families[genes[parent]].score
                if gain > best + TOLERANCE:
                    best, grown, addition, deletion = gain, node, move, undone
                    shrunk = parent if undone >= 0 else -1
        if best == 0:
            return True
        # Both families are found before either is set, so that a full cache leaves no half move.
        smaller = follow(cache, genes[shrunk], deletion) if shrunk >= 0 else 0
        larger = follow(cache, genes[grown], addition) if grown >= 0 else 0
        for changed, gene in ((shrunk, smaller), (grown, larger)):
            if changed >= 0:
                genes[changed] = gene
                for node in range(len(genes)):
                    stale[node] |= node == changed or has_bit(ancestors, node, changed)
        cache.work[0].steps += 1
    return False
