"""One step of Fearnhead and Clifford's particle filter for discrete states, a node at a time.

Each particle is extended by every state of the next node, so no rare transition is missed by
chance. Extensions that agree on all that is still needed are merged, and any surplus is resampled.
While there is no surplus, the step is exact.
"""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.circuit.sampling import SamplerTables, uniform
from faultwise.compiled import kernel, subkernel
from faultwise.filtering.engines.inference import floored

# The quota of each state of a health node, from its own turn until the next leaf is weighed.
_UNWEIGHED = 0.5
_LEAST = float(np.finfo(float).tiny)
# Rarer states all count as this rare, which bounds the rounding in a running sum of rarities.
_RAREST = 1e-12


class Schedule(NamedTuple):
    """With n nodes, node i of the slice before is n + i."""

    tables: SamplerTables
    health: Ints
    """The nodes that are kept to the end."""
    most_states: int
    columns: Ints
    """Where a particle holds each node's state, or -1. A column is used again once it is closed."""
    turns: Ints
    """Each node's place in `tables.order`, or -1 for the slice before."""
    last_turns: Ints
    """The last turn that reads each node: n for a health node, and -1 if none does."""
    is_leaf: Bools
    closed_starts: Ints
    closed: Ints
    """For each turn in `tables.order`, the columns that it is the last to read."""
    multipliers: Ints
    """A random odd number for each column, for hashing."""


class Belief(NamedTuple):
    """Views of a `ParticleEngine`'s belief."""

    marginals: Floats
    weights: Floats
    states: Floats


class Particles(NamedTuple):
    """Distinct states of the nodes that are still needed."""

    weights: Floats
    keys: Ints
    """The sum of each column's state times its random multiplier, which identifies the states."""
    rarities: Floats
    """The sum of the states' rarities."""
    states: Ints
    """states[particle, column]. For a merged extension, its particle and the new node's state."""


class Priorities(NamedTuple):
    quotas: Floats
    """For each state of each node, as `_rarity` takes it."""
    favoured: Ints
    """The nodes with a quota, in either slice."""
    rarities: Floats
    """rarities[column, state]"""
    masses: Floats
    """Working space for one node's marginal."""


class Lattice(NamedTuple):
    """What became of each extension. Only the last node's are kept, unless posteriors are asked."""

    targets: Ints
    """The particle that it became part of, or -1."""
    shares: Floats
    """Its weight, and afterwards its share of that particle's."""


@kernel
def sweep(
    nodes: Schedule,
    evidence: Floats,
    belief: Belief,
    quotas: tuple[Floats, Ints],
    posteriors: Floats,
    stream: Ints,
) -> tuple[float, bool]:
    """Move a belief through one slice. Return log P(evidence), and whether there was a surplus.

    If no particle survives, the belief is left as it was. `posteriors` is filled in unless empty.
    """
    tables, size, width = nodes.tables, len(belief.weights), len(nodes.multipliers)
    widest = size * nodes.most_states
    now = _empty_particles(size, width)
    spare = _empty_particles(size, width)
    merged = _empty_particles(widest, 2)
    slots, places = np.empty(4 * widest, np.int32), np.empty(widest, np.int32)
    priorities = Priorities(
        *quotas, np.zeros((width, nodes.most_states)), np.empty(nodes.most_states)
    )
    length, counts = max(size * len(posteriors), widest), np.empty(len(tables.order), np.int64)
    lattice = Lattice(np.empty(length, np.int32), np.empty(length))

    count, log_likelihood, has_surplus = _load(nodes, belief, now, priorities), 0.0, False
    for turn in range(len(tables.order)):
        node, counts[turn] = tables.order[turn], count
        first, last = tables.state_starts[node], tables.state_starts[node + 1]
        start = size * first if len(posteriors) else 0
        end = start + count * (last - first)
        own = Lattice(lattice.targets[start:end], lattice.shares[start:end])
        total = _extend(nodes, node, evidence[first:last], now, own.shares)
        if total == 0:
            return -np.inf, has_surplus
        log_likelihood += np.log(total)
        _prioritise(nodes, turn, now, own.shares.reshape(count, last - first), priorities)
        found = _merge(nodes, turn, now, priorities.rarities, own, merged, slots)
        for at in range(end - start if len(posteriors) else 0):
            own.shares[at] /= merged.weights[max(own.targets[at], 0)]
        has_surplus |= found > size
        count = resample(merged.weights[:found], merged.rarities, size, uniform(stream), places)
        for at in range(end - start if len(posteriors) else 0):
            own.targets[at] = places[own.targets[at]] if own.targets[at] >= 0 else -1
        _gather(merged, places[:found], now, nodes.columns[node], spare)
        now, spare = spare, now
    log_likelihood += np.log(_store(nodes, now, count, belief))
    if len(posteriors):
        _trace_back(nodes, lattice, counts, belief.weights.copy(), spare.weights, posteriors)
    return log_likelihood, has_surplus


@kernel
def _empty_particles(size: int, columns: int) -> Particles:
    states = np.empty((size, columns), np.int32)
    return Particles(np.empty(size), np.empty(size, np.uint64), np.empty(size), states)


@subkernel
def _load(nodes: Schedule, belief: Belief, now: Particles, priorities: Priorities) -> int:
    """Make particles of the belief, and return how many have weight."""
    count, place, starts = 0, 0, nodes.tables.state_starts
    for weight in belief.weights:
        if weight > 0:
            now.weights[count], now.keys[count], now.rarities[count] = weight, 0, 0.0
            count += 1
    for row in range(len(nodes.health)):
        node = nodes.health[row]
        column, size, at = nodes.columns[len(starts) - 1 + node], starts[node + 1] - starts[node], 0
        if column >= 0:
            for state in range(size):
                priorities.rarities[column, state] = _rarity(belief.marginals[place + state], 0.0)
            for particle in range(len(belief.weights)):
                if belief.weights[particle] > 0:
                    state = now.states[at, column] = int(belief.states[row, particle])
                    now.keys[at] += nodes.multipliers[column] * np.uint64(state)
                    now.rarities[at] += priorities.rarities[column, state]
                    at += 1
        place += size
    return count


@subkernel
def _extend(
    nodes: Schedule, node: int, likelihood: Floats, now: Particles, weights: Floats
) -> float:
    """weights[particle, x] = w P(x | parents) L(x) / total, and return the total."""
    tables, size, total = nodes.tables, len(likelihood), 0.0
    for particle in range(len(weights) // size):
        row = tables.table_starts[node]
        for link in range(tables.parent_starts[node], tables.parent_starts[node + 1]):
            column = np.uint64(nodes.columns[np.uint64(tables.parents[link])])
            row += now.states[particle, column] * tables.strides[link]
        for state in range(size):
            weight = now.weights[particle] * tables.probabilities[np.uint64(row + state)]
            weights[np.uint64(particle * size + state)] = weight * likelihood[state]
            total += weight * likelihood[state]
    # The reciprocal of a subnormal total would overflow.
    total = total if total > _LEAST else 0.0
    for at in range(len(weights)):
        weights[at] /= total
    return total


@subkernel
def _prioritise(
    nodes: Schedule, turn: int, now: Particles, weights: Floats, priorities: Priorities
) -> None:
    """Set the rarities of the new node, and update those of the nodes that have or had a quota."""
    order, count = nodes.tables.order, len(nodes.tables.order)
    node, is_weighed = order[turn], nodes.is_leaf[order[turn]]
    first = nodes.tables.state_starts[node]
    quota = 0.0 if is_weighed or nodes.last_turns[node] < count else _UNWEIGHED
    for state in range(weights.shape[1]):
        mass = 0.0
        for particle in range(len(weights)):
            mass += weights[particle, state]
        own = _rarity(mass, priorities.quotas[first + state] + quota)
        priorities.rarities[nodes.columns[node], state] = own

    since_leaf = turn
    while since_leaf > 0 and not nodes.is_leaf[order[since_leaf - 1]]:
        since_leaf -= 1
    for other in priorities.favoured:
        if nodes.turns[other] < since_leaf and turn < nodes.last_turns[other]:
            _update_rarities(nodes, other, 0.0, now, weights, priorities)
    for other in order[since_leaf:turn]:
        if nodes.last_turns[other] == count:
            _update_rarities(
                nodes, other, 0.0 if is_weighed else _UNWEIGHED, now, weights, priorities
            )


@subkernel
def _update_rarities(
    nodes: Schedule,
    node: int,
    quota: float,
    now: Particles,
    weights: Floats,
    priorities: Priorities,
) -> None:
    """Bring a held node's rarities up to date with its marginal under the extensions' weights."""
    starts, column = nodes.tables.state_starts, np.uint64(nodes.columns[node])
    own = node % (len(starts) - 1)
    masses, rarities = priorities.masses, priorities.rarities[column]
    masses[:] = 0.0
    for particle in range(len(weights)):
        state, mass = np.uint64(now.states[particle, column]), 0.0
        for new in range(weights.shape[1]):
            mass += weights[particle, new]
        masses[state] += mass
        now.rarities[particle] -= rarities[state]
    for at in range(starts[own + 1] - starts[own]):
        rarities[at] = _rarity(masses[at], priorities.quotas[starts[own] + at] + quota)
    for particle in range(len(weights)):
        now.rarities[particle] += rarities[np.uint64(now.states[particle, column])]


@subkernel
def _merge(
    nodes: Schedule,
    turn: int,
    now: Particles,
    rarities: Floats,
    extensions: Lattice,
    merged: Particles,
    slots: Ints,
) -> int:
    """Sum out the nodes that are needed no longer, by hashing, and return the states left."""
    targets, weights = extensions
    node = nodes.tables.order[turn]
    size = nodes.tables.state_starts[node + 1] - nodes.tables.state_starts[node]
    own, is_needed = nodes.columns[node], nodes.last_turns[node] > turn
    multiplier = nodes.multipliers[own] * np.uint64(is_needed)
    closed = nodes.closed[nodes.closed_starts[turn] : nodes.closed_starts[turn + 1]]
    bits, found = 1, 0
    while 1 << bits < 2 * len(weights):
        bits += 1
    slots[: 1 << bits] = -1
    shift, mask = np.uint64(64 - bits), np.uint64((1 << bits) - 1)
    for particle in range(len(weights) // size):
        rest, rest_rarity = now.keys[particle], now.rarities[particle]
        for column in closed:
            state = now.states[particle, np.uint64(column)]
            rest -= nodes.multipliers[np.uint64(column)] * np.uint64(state)
            rest_rarity -= rarities[np.uint64(column), np.uint64(state)]
        for state in range(size):
            at = np.uint64(particle * size + state)
            targets[at] = -1
            if weights[at] > 0:
                key = rest + multiplier * np.uint64(state)
                slot = key >> shift
                while slots[slot] >= 0 and merged.keys[np.uint64(slots[slot])] != key:
                    slot = (slot + np.uint64(1)) & mask
                if slots[slot] < 0:
                    new, slots[slot] = np.uint64(found), found
                    merged.keys[new], merged.weights[new] = key, 0.0
                    merged.rarities[new] = rest_rarity + is_needed * rarities[own, state]
                    merged.states[new, 0], merged.states[new, 1] = particle, state
                    found += 1
                targets[at] = slots[slot]
                merged.weights[np.uint64(slots[slot])] += weights[at]
    return found


@subkernel
def _gather(merged: Particles, places: Ints, now: Particles, column: int, kept: Particles) -> None:
    for at in range(len(places)):
        if places[at] >= 0:
            place, source = np.uint64(places[at]), np.uint64(merged.states[at, 0])
            kept.weights[place], kept.keys[place] = merged.weights[at], merged.keys[at]
            kept.rarities[place] = merged.rarities[at]
            for other in range(now.states.shape[1]):
                kept.states[place, other] = now.states[source, other]
            kept.states[place, column] = merged.states[at, 1]


@subkernel
def _store(nodes: Schedule, now: Particles, count: int, belief: Belief) -> float:
    """Put the particles and their marginals in the belief, and return what their weight was."""
    marginals, weights, states = belief
    total, place, starts = 0.0, 0, nodes.tables.state_starts
    for particle in range(count):
        total += now.weights[particle]
    marginals[:], weights[:] = 0.0, 0.0
    for particle in range(count):
        weights[particle] = floored(now.weights[particle] / total)
    for row in range(len(nodes.health)):
        node = nodes.health[row]
        for particle in range(count):
            state = states[row, particle] = now.states[particle, nodes.columns[node]]
            marginals[place + state] += weights[particle]
        place += starts[node + 1] - starts[node]
    for at in range(place):
        marginals[at] = min(marginals[at], 1.0)
    return total


@subkernel
def _trace_back(
    nodes: Schedule,
    lattice: Lattice,
    counts: Ints,
    later: Floats,
    earlier: Floats,
    posteriors: Floats,
) -> None:
    """Every node's posterior: each particle's final weight is shared among those that led to it."""
    starts = nodes.tables.state_starts
    for turn in range(len(counts) - 1, -1, -1):
        node = nodes.tables.order[turn]
        at = len(later) * starts[node]
        for particle in range(counts[turn]):
            earlier[particle] = 0.0
            for entry in range(starts[node], starts[node + 1]):
                if lattice.targets[at] >= 0:
                    mass = later[lattice.targets[at]] * lattice.shares[at]
                    earlier[particle] += mass
                    posteriors[entry] += mass
                at += 1
        later, earlier = earlier, later


@subkernel
def _rarity(probability: float, quota: float) -> float:
    """A state of probability p then has particles in proportion to sqrt(p) + quota, not to p."""
    probability = max(probability, _RAREST)
    return (np.sqrt(probability) + quota) / probability - 1


@subkernel
def resample(weights: Floats, rarities: Floats, size: int, offset: float, places: Ints) -> int:
    """Keep at most `size` by systematic sampling from `offset`, and return how many.

    A particle is kept with probability min(1, c w (1 + r)), where r is the sum of its states'
    rarities, and then weighs w over that probability, which is unbiased whatever the rarities are.
    `places` gets each particle's rank among those kept, or -1.
    """
    threshold, count = _threshold(weights, rarities, size) if len(weights) > size else 0.0, 0
    for at in range(len(weights)):
        priority = weights[at] * (1 + rarities[at])
        chance = priority / threshold if priority < threshold else 1.0
        places[at] = -1
        if offset >= 1 - chance and count < size:
            weights[at] /= chance
            places[at] = count
            count += 1
            offset -= 1 - chance
        else:
            offset += chance
    return count


@subkernel
def _threshold(weights: Floats, rarities: Floats, size: int) -> float:
    """1 / c, such that the probabilities of being kept sum to `size`."""
    threshold, sure = np.inf, -1
    while True:
        above, rest = 0, 0.0
        for at in range(len(weights)):
            priority = weights[at] * (1 + rarities[at])
            above += priority >= threshold
            rest += priority if priority < threshold else 0.0
        if above <= sure or above >= size:
            return threshold
        threshold, sure = rest / (size - above), above
