"""A quick look at which few signals bear on a target, whatever form the law takes."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.indicators.relations.fitting import price
from faultwise.indicators.relations.healthy import Healthy, spread_out
from faultwise.indicators.relations.subsets import (
    Columns,
    Subset,
    SubsetSearch,
    is_coincidence,
    standardised,
)

_WINDOWS = 400
MOST_PARTNERS = 6
_ALL_PAIRS_UP_TO = 56  # signals; beyond, a target tries products of its closest signals only
_SHORTLIST = 10
_LEAST_PRICE = 0.07  # low, since a law may show only in several weak products together


class Lead(NamedTuple):
    """What a quadratic and a linear fit leave of a target's variance, and what each reads."""

    left: float
    target: int
    partners: Subset
    linear_left: float
    linear_partners: Subset


class _Products(NamedTuple):
    columns: Columns
    reads: Ints
    """The two signals of each column, which are the same for a linear one."""
    weights: Floats


class Screen:
    """With `lag` 0 a target is a signal. With 1 it is its change, explained by the row before."""

    def __init__(self, healthy: Healthy, lag: int) -> None:
        self._lag = lag
        self._signals = np.array(healthy.varying)
        columns = healthy.series.columns[self._signals]
        self.rows = _fullest_windows(healthy, columns, lag)
        filled = _filled(columns, carry=bool(healthy.slow))
        self._readings = filled.take(self.rows - lag, axis=1)
        now = filled.take(self.rows, axis=1)
        self._targets = (now - self._readings if lag else now).mean(axis=1)
        self._linear = Columns(self._readings.mean(axis=1))
        self._price = price(max(1, self.rows.shape[1]), _LEAST_PRICE)
        self._shared: dict[bool, _Products] = {}

    def lead(self, target: int, barred: Collection[int]) -> Lead:
        position = int(np.searchsorted(self._signals, target))
        allowed = self._allowed(barred)
        prices = np.where(allowed, self._price, np.inf)
        search = SubsetSearch(self._linear, self._targets[position], prices)
        linear, linear_left = search.greedy(MOST_PARTNERS)
        search, reads = self._search(position, allowed, linear, centred=True)
        chosen, left = search.greedy(2 * MOST_PARTNERS)
        partners = self._named(reads[list(chosen)].ravel())
        short = len(partners) <= MOST_PARTNERS
        if is_coincidence(search.errors(chosen), standardised(search.target), short):
            left = 1.0
        return Lead(left, target, partners, linear_left, self._named(np.array(linear, int)))

    def partners(self, lead: Lead, barred: Collection[int]) -> list[int]:
        """The signals for a full search: those of the lead and of the best sum of raw products.

        Centred products show reliably that signals interact, but raw ones show the shortest law.
        """
        position = int(np.searchsorted(self._signals, lead.target))
        linear = tuple(np.searchsorted(self._signals, lead.partners).tolist())
        search, reads = self._search(position, self._allowed(barred), linear, centred=False)
        search.prices *= 3
        shortest = min((level[0] for level in search.beam(4, 3)), key=search.cost, default=())
        raw = self._named(reads[list(shortest)].ravel())
        close = search.cost(shortest) - search.prices[list(shortest)].sum() < np.log(4 * lead.left)
        ranked = (*raw, *lead.partners) if close else (*lead.partners, *raw)
        return sorted(list(dict.fromkeys(ranked))[:MOST_PARTNERS])

    def _allowed(self, barred: Collection[int]) -> Bools:
        return ~np.isin(self._signals, list(barred))

    def _named(self, positions: Ints) -> Subset:
        return tuple(dict.fromkeys(self._signals[positions].tolist()))

    def _search(
        self, position: int, allowed: Bools, known: Subset, centred: bool
    ) -> tuple[SubsetSearch, Ints]:
        target = self._targets[position]
        if len(self._signals) > _ALL_PAIRS_UP_TO:
            closeness = np.abs(self._linear.values @ standardised(target)) * allowed
            closeness[list(known)] = 2
            products = self._products(np.argsort(-closeness)[:_SHORTLIST], centred)
        else:
            if centred not in self._shared:
                self._shared[centred] = self._products(np.arange(len(self._signals)), centred)
            products = self._shared[centred]
        prices = np.where(allowed[products.reads].all(axis=1), products.weights, np.inf)
        return SubsetSearch(products.columns, target, self._price * prices), products.reads

    def _products(self, positions: Ints, centred: bool) -> _Products:
        readings = self._readings[positions]
        if centred:
            readings = readings - readings.mean(axis=(1, 2), keepdims=True)
        pairs = [np.einsum("wm,swm->sm", row, readings[i:]) for i, row in enumerate(readings)]
        cubes = np.einsum("swm,swm,swm->sm", readings, readings, readings)
        alone = np.column_stack([positions, positions])
        reads = np.vstack([alone, alone, positions[np.column_stack(np.triu_indices(len(alone)))]])
        weights = np.where(np.arange(len(reads)) < len(alone), 1.0, 1.3)
        return _Products(Columns(np.vstack([readings.sum(axis=1), cubes, *pairs])), reads, weights)


def _fullest_windows(healthy: Healthy, columns: Floats, lag: int) -> Ints:
    """Windows to fit on, with the fewest gaps that still leave enough of them."""
    span = lag + healthy.width
    ends = np.flatnonzero(~healthy.held_out & (healthy.series.ages >= span - 1))
    if len(ends) > _WINDOWS:
        gaps = np.isnan(columns).sum(axis=0)[ends - np.arange(span)[:, None]].sum(axis=0)
        ends = ends[gaps <= np.partition(gaps, _WINDOWS // 2)[_WINDOWS // 2]]
    return spread_out(ends, _WINDOWS) - np.arange(healthy.width)[:, None]


def _filled(columns: Floats, carry: bool) -> Floats:
    """Gaps closed by a line between their neighbours, or else by the mean."""
    for column in columns:
        gaps = np.isnan(column)
        if gaps.any():
            known = np.flatnonzero(~gaps)
            between = np.interp(np.flatnonzero(gaps), known, column[known])
            column[gaps] = between if carry else column[known].mean()
    return columns
