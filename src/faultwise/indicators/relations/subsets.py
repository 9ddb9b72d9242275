"""Subset regression: the few columns, out of thousands, that best explain a target.

It is plain numpy, so that a tree which needs no genetic search does not wait for numba.
"""

from dataclasses import dataclass, field

import numpy as np

from faultwise.arrays import Floats

EXACT = 1e-11
"""A share of variance below this is rounding error."""

_APART = 4  # samples, so that their windows do not overlap

Subset = tuple[int, ...]


def standardised(columns: Floats) -> Floats:
    """Each column (a row here) centred and of length one; zero if constant or not finite."""
    with np.errstate(all="ignore"):
        means = columns.mean(axis=-1, keepdims=True)
        centred = columns - means
        lengths = np.sqrt(np.einsum("...i,...i->...", centred, centred))[..., None]
        usable = np.isfinite(lengths) & (lengths > 1e-11 * np.abs(means))
        centred *= 1 / lengths
    centred[~usable[..., 0]] = 0.0
    return centred


def least_squares(columns: Floats, target: Floats) -> Floats:
    """The weights of a few columns of like length."""
    return np.linalg.solve(columns @ columns.T + 1e-14 * np.eye(len(columns)), columns @ target)


def is_spurious(errors: Floats, target: Floats, short: bool) -> bool:
    """Whether this is a spurious regression: one that only matches slow drifts.

    A true law explains the differences too, or it is `short` and its errors are nearly white.
    """
    moves = np.abs([values[_APART:] - values[:-_APART] for values in (errors, target)])
    # Quantiles overlook the jumps from one run to the next.
    missed, made, spread = np.sort([*moves, np.abs(errors[_APART:])])[:, moves.shape[1] * 4 // 5]
    return bool(missed > 0.75 * made > 0 and (missed < 1.2 * spread or not short))


class Columns:
    """Candidate columns, whose correlations with each other are computed on demand."""

    def __init__(self, values: Floats) -> None:
        self.values = standardised(values)
        self._correlations: dict[int, Floats] = {}

    def correlations(self, column: int) -> Floats:
        if column not in self._correlations:
            self._correlations[column] = self.values @ self.values[column]
        return self._correlations[column]


@dataclass
class SubsetSearch:
    """Least `log(share of variance left) + sum of penalties`. An infinite one bars a column."""

    columns: Columns
    target: Floats
    penalties: Floats
    _steps: dict[Subset, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._with_target = self.columns.values @ standardised(self.target)

    def greedy(self, most: int) -> tuple[Subset, float]:
        """Forward selection. Gives the columns in order, and the share of variance left."""
        chosen: Subset = ()
        cost = 0.0
        while len(chosen) < most:
            costs = self._costs_with_one_more(chosen)
            best = int(costs.argmin())
            if not costs[best] < cost:
                break
            chosen, cost = (*chosen, best), costs[best]
        return chosen, float(np.exp(cost - self.penalties[list(chosen)].sum()))

    def beam(self, most: int, width: int, given: Subset = ()) -> list[list[Subset]]:
        """Beam search: the best supersets of `given` of each size, up to two past the best size."""
        found: list[list[Subset]] = []
        level: list[Subset] = [given]
        best_cost, best_size = self.cost(given), 0
        while level and len(found) < min(most, best_size + 2):
            costs: dict[Subset, float] = {}
            for subset in level:
                costs |= self._extensions(subset, width)
            if not costs:
                break
            # Similar columns mislead the early picks, so each is swapped while that helps.
            leader = None
            while leader != (leader := min(costs, key=costs.__getitem__)):
                for dropped in set(leader) - set(given):
                    rest = tuple(column for column in leader if column != dropped)
                    costs = self._extensions(rest, 2) | costs
            level = sorted(costs, key=costs.__getitem__)[:width]
            found.append(level)
            if costs[level[0]] < best_cost:
                best_cost, best_size = costs[level[0]], len(found)
            if costs[level[0]] - self.penalties[list(level[0])].sum() < np.log(2 * EXACT):
                break
        return found

    def best(self, most: int, width: int) -> Subset:
        return min((level[0] for level in self.beam(most, width)), key=self.cost, default=())

    def cost(self, subset: Subset) -> float:
        return float(self._costs_with_one_more(subset[:-1])[subset[-1]]) if subset else 0.0

    def pruned(self, subset: Subset) -> Subset:
        """Backward elimination."""
        while len(subset) > 1:
            fewer = (subset[:index] + subset[index + 1 :] for index in range(len(subset)))
            shorter = min(fewer, key=self.cost)
            if self.cost(shorter) > self.cost(subset):
                break
            subset = shorter
        return subset

    def errors(self, subset: Subset) -> Floats:
        columns, target = self.columns.values[list(subset)], standardised(self.target)
        return target - least_squares(columns, target) @ columns

    def _extensions(self, subset: Subset, count: int) -> dict[Subset, float]:
        costs = self._costs_with_one_more(subset)
        best = costs.argpartition(min(count, len(costs)) - 1)[:count].tolist()
        return {tuple(sorted((*subset, new))): costs[new] for new in best if costs[new] < np.inf}

    def _costs_with_one_more(self, subset: Subset) -> Floats:
        """With the subset projected out, column c removes (c . target)^2 / (c . c) of variance."""
        if subset not in self._steps:
            chosen = list(subset)
            left, overlap, length = 1.0, self._with_target, np.ones(len(self.penalties))
            if chosen:
                rows = np.array([self.columns.correlations(column) for column in chosen])
                variances, axes = np.linalg.eigh(rows[:, chosen])
                inverse = (axes / np.sqrt(np.maximum(variances, 1e-14))).T
                along, target_along = inverse @ rows, inverse @ overlap[chosen]
                left -= target_along @ target_along
                overlap = overlap - target_along @ along
                length -= np.einsum("ij,ij->j", along, along)
            shares = np.maximum(left - overlap**2 / np.maximum(length, 1e-9), EXACT)
            costs = np.log(shares) + self.penalties + self.penalties[chosen].sum()
            self._steps[subset] = np.where(length > 1e-9, costs, np.inf)
        return self._steps[subset]
