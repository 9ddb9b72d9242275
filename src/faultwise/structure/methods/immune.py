"""The default search: the immune algorithm on a small population, with local search.

A trial changes a few neighbouring genes of an individual by crossover, mutation or vaccination,
and searches locally from there (`ordering`). Immune verification keeps it unless the score fell.
"""

from collections.abc import Iterator
from graphlib import TopologicalSorter

import numpy as np

from faultwise.arrays import Floats, Ints, Records
from faultwise.compiled import lean_kernel, subkernel
from faultwise.structure.knowledge import Rules, parents_in
from faultwise.structure.methods.climbing import Steps, hill_climb
from faultwise.structure.methods.ordering import (
    Workspace,
    draw,
    local_search,
    move_node,
    new_workspace,
    start_from,
    tuck,
)
from faultwise.structure.scores.cache import (
    NO_FAMILY,
    TOLERANCE,
    Cache,
    families_of,
    parents_of,
    score_of,
    toggled,
)
from faultwise.structure.scores.records import as_int64

# These hold at an effort of 1.
_POPULATION = 4
_PATIENCE = 8
"""Generations without a notable gain before the search ends."""
_FAMILIES_PER_NODE = (100, 3000)
_ROWS_PER_NODE = 1e8
"""Within those bounds, the budget of families is what this many counted rows pay for."""

_FEWEST_TRIALS = 64
_NOTABLE_GAIN_PER_NODE = 0.05
_NOTABLE_SHARE = 1e-4
"""Of all that the search has gained."""
_TRIALS_PER_CALL = 8  # between looks at the deadline

_CHANGES = 7
_ROOT_NODE_VACCINE, _MAKE_LEAF, _REVERSE, _LOCAL_OPTIMAL_VACCINE = range(4)
_ADD_WANTED, _ADD_NEARBY, _ADD_PAIR = range(4, _CHANGES)
_PAIR_PROBES = 60_000
"""Over the square of the variables. Among few, this comes to trying every pair."""
_LONGEST_WALK = 4
_WIDEST_CROSSOVER = 6
_CROSSOVER_ONE_IN = 3
_TIES = 5  # moves between equivalent graphs that one trial may make
_UNLIMITED = 1 << 62


def immune_search(
    cache: Cache, rules: Rules, best: Ints, seed: int, effort: float, rows: int
) -> Steps:
    """Improve `best` in place, so that it can be taken at any moment. A family costs `rows`."""
    targets, variables = rules.bonus.shape
    random = np.random.default_rng(seed)
    space = new_workspace(cache, targets, variables, int(random.integers(1 << 62)))
    affordable = np.clip(_ROWS_PER_NODE / rows, *_FAMILIES_PER_NODE)
    budget, start = effort * affordable * targets, score_of(cache, best)
    yield from hill_climb(cache, best)
    # A generation has a trial for each node, so a larger graph needs fewer of them.
    patience = effort * min(_PATIENCE, 2 + 250 / targets, 1000 / targets)
    record, stalled = score_of(cache, best), 0
    population: list[Records] = []
    reason, share, generation = "converged", 0.0, 0
    while reason == "converged" and stalled < max(patience, 1):
        generation += 1
        for _ in _generation(space, rules, population, best, random, generation, effort):
            yield share
            if cache.work["families"][0] > budget:
                reason = "spent its effort"
                break
        score = score_of(cache, best)
        least = max(_NOTABLE_GAIN_PER_NODE * targets, _NOTABLE_SHARE * (score - start))
        notable = score > record + least
        record, stalled = (score, 0) if notable else (record, stalled + 1)
        share = min(max(share, generation / (generation - stalled + patience + 1)), 0.99)
    # An order can stand in the way of an arc that closes no cycle.
    yield from hill_climb(cache, best, share)
    return reason


def _generation(
    space: Workspace,
    rules: Rules,
    population: list[Records],
    best: Ints,
    random: np.random.Generator,
    generation: int,
    effort: float,
) -> Iterator[None]:
    """Add an individual if there is room, and evolve each with a selected mate."""
    cache, targets = space.cache, len(best)

    def fitness(individual: Records) -> float:
        return score_of(cache, individual["gene"][:targets])

    def keep_if_best(individual: Records) -> None:
        if fitness(individual) > score_of(cache, best) + TOLERANCE:
            best[:] = individual["gene"][:targets]

    # Duplicates add nothing to crossover, so they are dropped.
    population[:] = {round(fitness(each), 3): each for each in population}.values()
    if len(population) < max(1, round(_POPULATION * effort**0.5)):
        genes = families_of(cache, parents_in(rules.required)) if population else best
        start_from(space, genes, _random_order(cache, genes, random))
        while not local_search(space, _TRIALS_PER_CALL):
            keep_if_best(space.individual)
            yield
        population.append(space.individual.copy())
    fitnesses = np.array([fitness(individual) for individual in population])
    for index, individual in enumerate(population):
        for _ in range(0, max(targets, _FEWEST_TRIALS), _TRIALS_PER_CALL):
            mate = population[_select(fitnesses, index, generation, random)]
            _evolve(space, individual, mate, _TRIALS_PER_CALL)
            keep_if_best(individual)
            yield


def _select(fitnesses: Floats, own: int, generation: int, random: np.random.Generator) -> int:
    """Annealed selection of another individual: P(i) ∝ exp(fitness(i) / T), with T falling."""
    temperature = np.log(_PATIENCE / generation + 1) * (fitnesses.max() - fitnesses.min())
    drawn = fitnesses + temperature * random.gumbel(size=len(fitnesses))
    drawn[own] = -np.inf
    return int(drawn.argmax())


def _random_order(cache: Cache, genes: Ints, random: np.random.Generator) -> Ints:
    parents = parents_of(cache, genes)
    shuffled = {node: parents[node] for node in random.permutation(len(genes)).tolist()}
    order = np.array(list(TopologicalSorter(shuffled).static_order()))
    return order[order < len(genes)]


@subkernel
def _copy(source: Records, target: Records) -> None:
    for row in range(len(source)):
        target[row].gene, target[row].node = source[row].gene, source[row].node
        target[row].position = source[row].position


@subkernel
def _neighbour(space: Workspace, node: int) -> int:
    """A random parent or child of the node, or the node itself if it has none."""
    families, moves = space.cache.families, space.cache.moves
    chosen, count = node, 0
    for child in range(space.individual[node].position, len(space.notes)):
        other = as_int64(space.individual[child].node)
        family = families[space.individual[other].gene]
        for move in range(family.deletions, family.additions):
            parent = as_int64(moves[move].variable)
            if (other == node and parent < len(space.notes)) or parent == node:
                count += 1
                if draw(space.state, count) == 0:
                    chosen = parent if other == node else other
    return chosen


@subkernel
def _total(families: Records, individual: Records, targets: int) -> float:
    score = 0.0
    for node in range(targets):
        score += families[individual[node].gene].score
    return score


@subkernel
def _add_pair(space: Workspace, gene: int) -> int:
    """Look for two parents that help together, though the first alone does harm.

    No greedy step leads to such a pair. It joins the gene's parents, or else takes their place.
    """
    cache, variables, family = space.cache, len(space.individual), space.cache.families[gene]
    if draw(space.state, 2):
        for move in range(family.deletions, family.additions):
            gene = toggled(cache, gene, as_int64(cache.moves[move].variable)) or gene
    score, start = cache.families[gene].score, draw(space.state, variables)
    bar = score + TOLERANCE
    for probe in range(min(1 + _PAIR_PROBES // variables**2, variables)):
        halfway = toggled(cache, gene, (start + probe) % variables)
        family = cache.families[halfway]
        promising = family.end > family.additions and cache.moves[family.additions].score > bar
        if promising and family.score < score:
            return toggled(cache, halfway, as_int64(cache.moves[family.additions].variable))
    return NO_FAMILY


@subkernel
def _make_root(space: Workspace, node: int) -> None:
    """Move a node to the front, and behind it the chain of single parents that led to it.

    A reversed chain is an equivalent graph, but a chain reversed in part scores less.
    """
    individual, cache = space.individual, space.cache
    for position in range(len(space.notes)):
        gene, above, count = as_int64(individual[node].gene), node, 0
        for move in range(cache.families[gene].deletions, cache.families[gene].additions):
            if individual[cache.moves[move].variable].position >= position:
                above, count = as_int64(cache.moves[move].variable), count + 1
        move_node(space, node, position, gene)
        if count != 1:
            return
        node = above


@subkernel
def _mutate(space: Workspace, node: int) -> None:
    """Change a few genes along a random walk, each by a mutation or a vaccine."""
    cache, individual, state = space.cache, space.individual, space.state
    for _ in range(1 + draw(state, _LONGEST_WALK)):
        gene, neighbour = as_int64(individual[node].gene), _neighbour(space, node)
        family, change = cache.families[gene], draw(state, _CHANGES)
        if change == _ROOT_NODE_VACCINE:
            _make_root(space, node)
        elif change in (_MAKE_LEAF, _REVERSE):
            last, beside = len(space.notes) - 1, as_int64(individual[neighbour].position)
            move_node(space, node, last if change == _MAKE_LEAF else beside, gene)
        else:
            wanted = as_int64(family.end - family.additions)
            if change == _LOCAL_OPTIMAL_VACCINE:
                gene = as_int64(space.notes[node].vaccine)
            elif change == _ADD_WANTED and wanted:
                # The order has ruled these arcs out. The better ones are drawn more often.
                move = family.additions + draw(state, 1 + draw(state, wanted))
                gene = toggled(cache, gene, as_int64(cache.moves[move].variable))
            elif change == _ADD_PAIR:
                gene = _add_pair(space, gene)
            else:
                gene = toggled(cache, gene, _neighbour(space, neighbour))
            if gene != NO_FAMILY:
                tuck(space, node, gene)
        node = neighbour


@subkernel
def _cross(space: Workspace, mate: Records, node: int) -> None:
    """Take from the mate the connected group of differing genes around this node."""
    individual, notes = space.individual, space.notes
    families, moves = space.cache.families, space.cache.moves
    notes[node].crossed = True
    for _ in range(1 + draw(space.state, _WIDEST_CROSSOVER)):
        for child in range(len(notes)):
            if individual[child].gene == mate[child].gene:
                continue
            for gene in (individual[child].gene, mate[child].gene):
                for move in range(families[gene].deletions, families[gene].additions):
                    parent = moves[move].variable
                    if parent < len(notes) and individual[parent].gene != mate[parent].gene:
                        joined = notes[parent].crossed or notes[child].crossed
                        notes[parent].crossed = notes[child].crossed = joined
    for position in range(len(notes)):
        child = as_int64(mate[position].node)
        if notes[child].crossed:
            notes[child].crossed = False
            tuck(space, child, as_int64(mate[child].gene))


@lean_kernel
def _evolve(space: Workspace, individual: Records, mate: Records, trials: int) -> None:
    """Try changes on an individual. Immune verification keeps those that do no harm."""
    notes, state, families = space.notes, space.state[0], space.cache.families
    trial, targets = space.individual, len(space.notes)
    score = _total(families, individual, targets)
    for _ in range(trials):
        _copy(individual, trial)
        node = draw(space.state, targets)
        differs = trial[node].gene != mate[node].gene
        if differs and draw(space.state, _CROSSOVER_ONE_IN) == 0:
            _cross(space, mate, node)
        else:
            _mutate(space, node)
        if _total(families, trial, targets) == -np.inf:  # A required arc was cut.
            state.waiting = 0
            for node in range(targets):
                notes[node].queued = False
            continue
        state.ties = _TIES
        local_search(space, _UNLIMITED)
        changed = _total(families, trial, targets)
        if changed > score - TOLERANCE:
            score = changed
            _copy(trial, individual)
