"""Labelled rows, and the episodes by which they are held out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.indicators.expressions.series import Series
from faultwise.sampling import blocked_folds, effective_count, in_stretches

_EPISODE_ROWS = 10


@dataclass(frozen=True, eq=False)
class Training:
    """Labelled rows. A label is a class's position, or -1 where there is none."""

    series: Series
    labels: Ints
    classes: int
    nominal: int
    dynamic: bool
    """Whether rows follow each other in time, so that the past may be read."""

    @classmethod
    def of(
        cls, series: Series, labels: Ints, classes: int, nominal: int, dynamic: bool | None
    ) -> "Training":
        """Rows follow in time if labels last, and either signals are slow or runs were given."""
        training = cls(series, labels, classes, nominal, bool(dynamic))
        lasting = np.count_nonzero(np.diff(labels)) < len(labels) / _EPISODE_ROWS
        in_runs = 1 < np.count_nonzero(series.ages == 0) < len(labels) / _EPISODE_ROWS
        if dynamic is None and lasting and (in_runs or training.healthy.slow_signals):
            return replace(training, dynamic=True)
        return training

    def counts(self, rows: Ints) -> Ints:
        return np.bincount(self.labels[rows], minlength=self.classes)

    def weights(self, healthy: float) -> Floats:
        """The weight of a row of each class, given that of a healthy one."""
        return np.where(np.arange(self.classes) == self.nominal, healthy, 1.0)

    @cached_property
    def labelled(self) -> Ints:
        return np.flatnonzero(self.labels >= 0)

    @cached_property
    def healthy(self) -> Series:
        """Nominal rows from all over the log, up to a bound."""
        nominal = self.series.only(self.labels == self.nominal)
        return nominal.only(in_stretches(len(nominal), most=24_000, stretch=400))

    @cached_property
    def episodes(self) -> Ints:
        """For each row, the number of its episode: a stretch of one label within one run."""
        return np.cumsum((np.diff(self.labels, prepend=-2) != 0) | (self.series.ages == 0))

    def count_episodes(self, rows: Ints) -> float:
        """The effective number, so that a few stray rows do not count as a whole episode."""
        return effective_count(self.episodes[rows])

    def folds(self, count: int) -> Ints:
        """Whole episodes of each class or, where one is most of it, blocks of time."""
        folds = blocked_folds(self.labels, self.episodes, count, in_turn=True)
        return np.where(self.labels < 0, -1, folds)
