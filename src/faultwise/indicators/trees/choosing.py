"""The best question of a pool for one node: by the DT4X+ loss, or else by what it tells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.indicators.genetic import dt4x
from faultwise.indicators.trees.pool import AT_LIMIT, Choice, Pool

_ONE_SIDED_PRICE = 0.005
_CUTS_TO_CHECK = 12


@dataclass(frozen=True)
class Tally:
    """A node's rows, counted by fold and by class. Only the classes present have a place."""

    pool: Pool
    first: int
    """The first entry of the pool that was counted."""
    present: Ints
    counts: Floats
    fired: Floats
    """By entry, direction and level, then as `counts`."""

    @classmethod
    def of(cls, pool: Pool, rows: Ints, folds: Ints, first: int = 0) -> "Tally":
        present = np.flatnonzero(pool.training.counts(rows))
        groups = folds[rows] * len(present) + present.searchsorted(pool.training.labels[rows])
        counts = np.bincount(groups, minlength=2 * len(present)).reshape(2, -1)
        fired = pool.firing(rows, groups, counts.size, first)
        return cls(
            pool,
            first,
            present,
            counts.astype(float),
            fired.reshape(*fired.shape[:3], *counts.shape),
        )

    @cached_property
    def prices(self) -> Floats:
        return np.array([entry.price for entry in self.pool.entries[self.first :]])

    def least_loss(self, pairs: list[tuple[int, int]]) -> Choice | None:
        """Of the indicators that separate some pair at their healthy limit, in both folds."""
        entries = self.pool.entries[self.first :]
        usable = np.array([entry.indicator.limit is not None for entry in entries], bool)
        counts, fired = self.counts.sum(axis=0), self.fired[:, :, AT_LIMIT]
        rates = fired.sum(axis=2) / counts
        by_fold = np.where(self.counts > 0, fired / np.maximum(self.counts, 1), rates[:, :, None])
        prices = self.prices[:, None] + _ONE_SIDED_PRICE * np.array([0, 1, 1])
        best, least = None, np.inf
        for pair in pairs if len(entries) else ():
            first, second = self.present.searchsorted(pair)
            others = np.where(np.isin(self.present, (*pair, self.pool.training.nominal)), 0, counts)
            # The limit keeps healthy rows quiet, so they need no count here.
            accepted = dt4x.separates(np.zeros(1), by_fold[..., first], by_fold[..., second])
            losses = dt4x.target_loss(rates[..., first], rates[..., second]) + prices
            losses += dt4x.fragmentation_loss(rates, others)
            losses[~(accepted.all(axis=2) & usable[:, None])] = np.inf
            if losses.min() < least:
                entry, direction = np.unravel_index(losses.argmin(), losses.shape)
                best, least = (
                    Choice(self.first + int(entry), int(direction), AT_LIMIT),
                    losses.min(),
                )
        return best

    def best_cut(self, weights: Floats, among_healthy: bool) -> Choice | None:
        """The most telling question at any level, if what each fold says holds on the other."""
        if not len(self.fired):
            return None
        counts = self.counts.sum(axis=0) * weights[self.present]
        yes = self.fired.sum(axis=3).reshape(len(self.fired), -1, len(counts))
        yes = yes * weights[self.present]
        gains = _purity(yes) + _purity(counts - yes) - _purity(counts)
        if among_healthy:
            gains *= self.pool.unusual(self.first)
        tops = gains.max(axis=1) * (1 - self.prices)
        chance = np.log(gains.size) + 1
        for entry in np.argsort(-tops, kind="stable")[:_CUTS_TO_CHECK].tolist():
            tied = np.flatnonzero(gains[entry] >= gains[entry].max() - 1e-9)
            # The middle of a run of equal levels leaves the widest margin.
            tied = tied[tied - np.arange(len(tied)) == tied[0]]
            direction, level = divmod(int(tied[len(tied) // 2]), self.fired.shape[2])
            told = _held_out_information(self.fired[entry, direction, level], self.counts)
            own = self.pool.entries[self.first + entry]
            # What differs from one healthy run to the next must not be taken for a fault.
            rows_a_sample = max(own.rows_a_sample, own.rows_a_baseline * among_healthy)
            if told.min() > 0 and told.sum() > chance * rows_a_sample:
                return Choice(self.first + entry, direction, level)
        return None


def _purity(counts: Floats) -> Floats:
    """Rows times one minus Gini's impurity."""
    return np.einsum("...c,...c->...", counts, counts) / np.maximum(counts.sum(axis=-1), 1)


def _held_out_information(yes: Floats, counts: Floats) -> Floats:
    """The nats by which each fold's labels are foretold better, with the other fold's shares."""
    prior = counts.sum(axis=0) / counts.sum()

    def likelihood(rows: Floats) -> Floats:
        shares = (rows + prior) / (rows.sum(axis=1, keepdims=True) + 1)
        return (rows * np.log(shares[::-1])).sum(axis=1)

    return likelihood(yes) + likelihood(counts - yes) - likelihood(counts)
