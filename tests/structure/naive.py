"""Slow, obvious twins of the scores and searches, and data to try them on."""

import itertools
import math
from collections import Counter
from graphlib import CycleError, TopologicalSorter

import numpy as np
import polars as pl


def random_data(variables, rows, seed, most_states=4):
    """Codes drawn from a random network, their sizes, and the network's parents."""
    random = np.random.default_rng(seed)
    sizes = random.integers(2, most_states + 1, variables)
    codes, graph = np.zeros((variables, rows), np.int64), []
    for child in range(variables):
        parents = random.choice(child, min(child, random.integers(3)), replace=False).tolist()
        table = random.dirichlet(np.full(sizes[child], 0.4), tuple(sizes[parents]))
        below = table.cumsum(axis=-1)[tuple(codes[parents])][..., :-1]
        codes[child] = (random.random((rows, 1)) > below).sum(axis=-1)
        graph.append(tuple(sorted(parents)))
    return codes, sizes, tuple(graph)


def family_score(codes, sizes, child, parents, kind="bic", imagined_rows=1.0):
    states, settings = int(sizes[child]), math.prod(int(sizes[parent]) for parent in parents)
    cells = Counter(zip(*codes[[*parents, child]].tolist(), strict=True))
    totals = Counter()
    for cell, count in cells.items():
        totals[cell[:-1]] += count
    if kind == "bic":
        fit = sum(count * math.log(count / totals[cell[:-1]]) for cell, count in cells.items())
        return fit - math.log(codes.shape[1]) / 2 * settings * (states - 1)
    prior = 1 if kind == "k2" else imagined_rows / (settings * states)
    return sum(math.lgamma(prior + n) - math.lgamma(prior) for n in cells.values()) - sum(
        math.lgamma(prior * states + n) - math.lgamma(prior * states) for n in totals.values()
    )


def regression_score(values, child, parents):
    rows = len(values)
    design = np.column_stack([np.ones(rows), values[:, list(parents)]])
    residual = values[:, child] - design @ np.linalg.lstsq(design, values[:, child])[0]
    fit = -rows / 2 * (math.log(2 * math.pi * np.mean(residual**2)) + 1)
    return fit - math.log(rows) / 2 * (len(parents) + 2)


def is_acyclic(graph):
    try:
        TopologicalSorter(dict(enumerate(graph))).prepare()
    except CycleError:
        return False
    return True


def neighbours(graph):
    """Every graph that one addition, deletion or reversal gives."""
    for parent, child in itertools.permutations(range(len(graph)), 2):
        changed = [set(parents) for parents in graph]
        changed[child] ^= {parent}
        candidates = [changed]
        if parent in graph[child]:
            candidates.append(
                [own | {child} if at == parent else own for at, own in enumerate(changed)]
            )
        for candidate in filter(is_acyclic, candidates):
            yield tuple(tuple(sorted(parents)) for parents in candidate)


def best_score(variables, score):
    """The score of the best graph, by dynamic programming over sets of variables."""
    best = {(): 0.0}
    for size in range(1, variables + 1):
        for members in itertools.combinations(range(variables), size):
            best[members] = max(
                best[rest] + score(last, parents)
                for last in members
                for rest in [tuple(member for member in members if member != last)]
                for count in range(size)
                for parents in itertools.combinations(rest, count)
            )
    return best[tuple(range(variables))]


def matrix(graph, variables=None):
    arcs = np.zeros((variables or len(graph), len(graph)), bool)
    for child, parents in enumerate(graph):
        arcs[list(parents), child] = True
    return arcs


def slow_series(variables, rows, seed, memory=0.98):
    """Unrelated AR(1) series of variance 1, as values[row, variable]."""
    values = np.random.default_rng(seed).normal(size=(rows, variables))
    for row in range(1, rows):
        values[row] = memory * values[row - 1] + math.sqrt(1 - memory**2) * values[row]
    return values


def related(values, correlation):
    """The same series with the arcs 0 -> 1 -> 2 and 3 -> 5 <- 4, and the pairs that they join."""
    values, own = values.copy(), math.sqrt(1 - correlation**2)
    for child, parents in ((1, [0]), (2, [1]), (5, [3, 4])):
        cause = values[:, parents].sum(axis=1) / math.sqrt(len(parents))
        values[:, child] = correlation * cause + own * values[:, child]
    return values, {frozenset({f"x{a}", f"x{b}"}) for a, b in ((0, 1), (1, 2), (3, 5), (4, 5))}


def timed(values):
    columns = {f"x{at}": column for at, column in enumerate(values.T)}
    return pl.DataFrame(columns | {"time": np.arange(len(values)).astype("datetime64[ms]")})
