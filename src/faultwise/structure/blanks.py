"""Blank cells, imputed by Gibbs sampling from a network whose tables are counted as it goes."""

import math

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.structure.knowledge import Parents


def count_family(codes: Ints, sizes: Ints, family: tuple[int, ...]) -> Floats:
    """The rows in each cell of a table over these variables. No code may be a gap."""
    shape = tuple(int(sizes[member]) for member in family)
    cells = _cells(codes, sizes, family, slice(None))
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape).astype(np.float64)


def smoothed(counts: Floats, smoothing: float = 1.0) -> Floats:
    """The Dirichlet posterior mean, with `smoothing` imagined rows in each row of the table."""
    totals = counts.sum(axis=-1, keepdims=True)
    weight = np.where(totals > 0, smoothing, 1.0)
    return (counts + weight / counts.shape[-1]) / (totals + weight)


def _cells(codes: Ints, sizes: Ints, family: tuple[int, ...], rows: Ints | slice) -> Ints:
    cells = codes[family[0], rows].astype(np.intp)
    for member in family[1:]:
        cells *= sizes[member]
        cells += codes[member, rows]
    return cells


class Completion:
    """The rows with their blanks filled in, at first from each column's own values."""

    def __init__(self, codes: Ints, sizes: Ints, seed: int) -> None:
        self.codes, self._sizes = codes.copy(), sizes
        self._random = np.random.default_rng(seed)
        self._blanks = [np.flatnonzero(column < 0) for column in codes]
        for column, blank, size in zip(self.codes, self._blanks, sizes, strict=True):
            shares = smoothed(np.bincount(column[column >= 0], minlength=size).astype(float))
            column[blank] = self._random.choice(size, len(blank), p=shares)

    def redraw(self, parents: Parents) -> list[Floats]:
        """Draw each blank given its Markov blanket, and give the counts that the draw went by."""
        graph = parents + ((),) * (len(self.codes) - len(parents))
        families = [(*own, child) for child, own in enumerate(graph)]
        counts = [count_family(self.codes, self._sizes, family) for family in families]
        holders: list[list[tuple[tuple[int, ...], Floats]]] = [[] for _ in graph]
        for family, table in zip(families, counts, strict=True):
            logs = np.log(smoothed(table)).ravel()
            for member in family:
                holders[member].append((family, logs))
        for variable, blank in enumerate(self._blanks):
            if not len(blank):
                continue
            states = np.arange(self._sizes[variable])[:, None]
            self.codes[variable, blank] = 0
            weights = self._random.gumbel(size=(len(states), len(blank)))
            for family, logs in holders[variable]:
                stride = self._sizes[list(family[family.index(variable) + 1 :])].prod()
                weights += logs[_cells(self.codes, self._sizes, family, blank) + stride * states]
            self.codes[variable, blank] = weights.argmax(axis=0)
        return counts
