"""Local search over orders of the nodes, by insertion moves.

An individual is a graph together with an order in which parents come first. Each node's gene is
a family that no addition, deletion or replacement of one earlier parent improves. Moving one node
in the order can reverse, add and delete many arcs at once, and never needs a test for cycles.
"""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Ints, Records
from faultwise.compiled import lean_kernel, subkernel
from faultwise.structure.scores.cache import NO_FAMILY, TOLERANCE, Cache, follow, has_bit, hashed
from faultwise.structure.scores.records import as_int64, record

_INDIVIDUAL = record(gene="i4", position="i4", node="i4")
"""Row v holds v's gene and position, and the node at position v. Given variables are at -1."""
_NOTES = record(best_score="f8", vaccine="i4", waiting="i4", queued="?", tucked="?", crossed="?")
_STATE = record(random="i8", waiting="i8", ties="i8")


class Workspace(NamedTuple):
    """The individual being changed, and the local search's state."""

    cache: Cache
    individual: Records
    notes: Records
    """Per node: its vaccine (the best gene that it has had), a slot of the queue, and marks."""
    state: Records
    """The random stream, the length of the queue, and the moves left that need not gain."""


def new_workspace(cache: Cache, targets: int, variables: int, seed: int) -> Workspace:
    notes = np.zeros(targets, _NOTES)
    notes["best_score"] = -np.inf
    state = np.array([(seed, 0, 0)], _STATE)
    return Workspace(cache, np.zeros(variables, _INDIVIDUAL), notes, state)


def start_from(space: Workspace, genes: Ints, order: Ints) -> None:
    """Start from this graph, with every node queued for the local search."""
    individual, targets = space.individual, len(genes)
    individual["gene"][:targets], individual["node"][:targets] = genes, order
    individual["position"] = -1
    individual["position"][order] = np.arange(targets)
    space.notes["waiting"], space.notes["queued"] = order, True
    space.state["waiting"], space.state["ties"] = targets, 0


@subkernel
def draw(state: Records, choices: int) -> int:
    """A random number from 0 up to `choices`."""
    state[0].random += 0x1E3779B97F4A7C15
    return ((hashed(state[0].random) & 0xFFFFFFFF) * choices) >> 32


@subkernel
def _local_optimum(space: Workspace, gene: int, limit: int) -> int:
    """Climb from a family to a locally best one whose parents lie before position `limit`."""
    cache, individual = space.cache, space.individual
    families, moves = cache.families, cache.moves
    while True:
        cache.work[0].steps += 1
        family, origin, chosen = families[gene], gene, -1
        best = family.score + TOLERANCE
        for move in range(family.deletions, family.additions):
            if individual[moves[move].variable].position >= limit:
                best, chosen = np.inf, move
            elif moves[move].score > best:
                best, chosen = moves[move].score, move
        # Additions to the family come first. Only if nothing helps are its subsets scored, since
        # an addition to one of them replaces a parent.
        for deletion in range(family.deletions - 1, family.additions):
            base = gene if deletion < family.deletions else follow(cache, gene, deletion)
            for move in range(families[base].additions, families[base].end):
                if moves[move].score <= best:
                    break
                if individual[moves[move].variable].position < limit:
                    best, origin, chosen = moves[move].score, base, move
            if chosen >= 0 and origin == gene:
                break
        if chosen < 0:
            break
        following = follow(cache, origin, chosen)
        if best < np.inf and families[following].score <= family.score:
            break
        gene = following
    if not family.seen:
        family.seen = True
        _note_replacements(cache, gene)
    return gene


@subkernel
def _note_replacements(cache: Cache, gene: int) -> None:
    """Mark as relevant the variables that would improve a gene in place of one of its parents."""
    family, moves, relevant = cache.families[gene], cache.moves, cache.relevant[gene]
    for deletion in range(family.deletions, family.additions):
        subset = cache.families[max(moves[deletion].family, NO_FAMILY)]
        for move in range(subset.additions, subset.end):
            if moves[move].score > family.score:
                relevant[moves[move].variable >> 6] |= 1 << (moves[move].variable & 63)


@subkernel
def _enqueue(notes: Records, state: Records, node: int) -> None:
    """Have the local search look at this node again."""
    if node < len(notes) and not notes[node].queued:
        notes[node].queued = True
        notes[state[0].waiting].waiting = node
        state[0].waiting += 1


@subkernel
def _assign(space: Workspace, node: int, gene: int, limit: int) -> None:
    """Give a node the local optimum from `gene`, and queue the nodes that it touches."""
    old, new = as_int64(space.individual[node].gene), _local_optimum(space, gene, limit)
    note, families = space.notes[node], space.cache.families
    if families[new].score > note.best_score:
        note.best_score, note.vaccine = families[new].score, new
    if new == old:
        return
    space.individual[node].gene = new
    _enqueue(space.notes, space.state, node)
    for changed in (old, new):
        for move in range(families[changed].deletions, families[changed].additions):
            _enqueue(space.notes, space.state, as_int64(space.cache.moves[move].variable))


@subkernel
def move_node(space: Workspace, node: int, target: int, gene: int) -> None:
    """Move a node to position `target`, where it starts from `gene`, and refit those it passes."""
    individual = space.individual
    here = as_int64(individual[node].position)
    step = 1 if target > here else -1
    individual[node].position = -1 if step < 0 else len(individual)
    for position in range(here, target, step):
        passed = as_int64(individual[position + step].node)
        if has_bit(space.cache.relevant, as_int64(individual[passed].gene), node):
            _assign(space, passed, as_int64(individual[passed].gene), position + step)
        individual[position].node, individual[passed].position = passed, position
    individual[target].node, individual[node].position = node, target
    _assign(space, node, gene, target)


@subkernel
def _reinsert(space: Workspace, node: int) -> None:
    """Move a node to the position where the whole graph scores best."""
    individual, families, relevant = space.individual, space.cache.families, space.cache.relevant
    here, state = as_int64(individual[node].position), space.state[0]
    _assign(space, node, as_int64(individual[node].gene), here)
    start = as_int64(individual[node].gene)
    best, target, best_gene, equals = families[start].score, here, start, 1
    for step in (-1, 1):
        individual[node].position = -1 if step < 0 else len(individual)
        own, others = start, 0.0
        for position in range(here + step, -1 if step < 0 else len(space.notes), step):
            passed = as_int64(individual[position].node)
            theirs, gained = as_int64(individual[passed].gene), False
            if has_bit(relevant, theirs, node):
                change = (
                    families[_local_optimum(space, theirs, position)].score - families[theirs].score
                )
                others += change
                gained = change > 0 and others + families[own].score > best - TOLERANCE
                # Further on, the others only lose more than the node has ever been able to gain.
                if step > 0 and others + space.notes[node].best_score < best - TOLERANCE:
                    break
            if not (gained if step < 0 else has_bit(relevant, own, passed)):
                continue
            own = _local_optimum(space, own, position + (step > 0))
            if own == NO_FAMILY:
                break
            total = others + families[own].score
            if total > best + TOLERANCE:
                best, target, best_gene, equals = total, position, own, 1
            elif total > best - TOLERANCE and state.ties > 0:
                # Equivalent graphs differ in which moves are open to them.
                state.ties, equals = state.ties - 1, equals + 1
                if draw(space.state, equals) == 0:
                    target, best_gene = position, own
    individual[node].position = here
    space.cache.work[0].steps += len(space.notes) // 8
    if target != here:
        move_node(space, node, target, best_gene)


@lean_kernel
def local_search(space: Workspace, most: int) -> bool:
    """Reinsert up to `most` waiting nodes, in random order, and say whether none is left."""
    notes, state = space.notes, space.state[0]
    for _ in range(most):
        if not state.waiting:
            return True
        slot = draw(space.state, state.waiting)
        node = as_int64(notes[slot].waiting)
        state.waiting -= 1
        notes[slot].waiting, notes[node].queued = notes[state.waiting].waiting, False
        _reinsert(space, node)
    return False


@subkernel
def tuck(space: Workspace, node: int, gene: int) -> None:
    """Give a node a gene, tucking its later parents and their ancestors in just before it.

    An arc from the node to one of those ancestors would close a cycle, and is cut.
    """
    individual, notes = space.individual, space.notes
    families, moves = space.cache.families, space.cache.moves
    here = as_int64(individual[node].position)
    for position in range(len(notes), here, -1):
        if position == len(notes):
            family = families[gene]
        elif notes[individual[position].node].tucked:
            family = families[individual[individual[position].node].gene]
        else:
            continue
        for move in range(family.deletions, family.additions):
            if individual[moves[move].variable].position > here:
                notes[moves[move].variable].tucked = True
    place = first = here
    for tucked in (True, False):
        first = place
        for position in range(here, len(notes)):
            if notes[individual[position].node].tucked == tucked:
                individual[individual[position].node].position = place
                place += 1
    for other in range(len(notes)):
        individual[individual[other].position].node = other
        notes[other].tucked = False
    for position in range(here, first + 1):
        moved = as_int64(individual[position].node)
        _assign(space, moved, gene if moved == node else as_int64(individual[moved].gene), position)
    space.cache.work[0].steps += len(notes) // 8
