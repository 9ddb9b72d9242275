"""The rows that a fit learns from, their folds, and the sample that a model keeps for updates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.logs import Log
from faultwise.sampling import blocked_folds, blocks_of_time, without_spikes

FOLDS = 4
FEWEST_ROWS = 8
_MOST_CELLS = 3_000_000
_MOST_ROWS = 120_000
_BLOCK = 2_000
_LONG_GAP = 1_000  # periods
_RECOVERY = 20
_LATE_END = 5
_LEAD = 0.25
_MOST_FAULTY_STARTS = 0.25

NO_HISTORY = "the model has no .rows file beside it (release 0.1 wrote none)"
_KEPT_ROWS, _KEPT_CELLS = 60_000, 1_500_000


def preferred_or_all(preferred: Bools, rows: Bools) -> Bools:
    """The preferred ones of these rows, unless they are too few."""
    return preferred & rows if np.count_nonzero(preferred & rows) >= FEWEST_ROWS else rows


def steps_of(log: Log) -> Ints:
    """Sampling periods since the row before, and 0 where a run starts."""
    elapsed = np.array(log.elapsed, np.int64)
    elapsed[log.starts[:-1][log.starts[:-1] < len(log)]] = 0
    return elapsed


@dataclass(frozen=True, eq=False)
class Training:
    values: Floats
    elapsed: Ints
    labels: Ints
    """0 for healthy, and -1 for a row that is not learnt from."""
    label_count: int
    labels_lead: bool = True
    """False where the only labels are verdicts on cases, which leave the sensors to the model."""
    keys: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """What each row is known by, where it is to be kept."""

    @classmethod
    def of(cls, log: Log) -> "Training":
        labels = np.zeros(len(log), np.int64) if log.labels is None else log.labels
        return cls(log.values, steps_of(log), labels, len(log.label_names))

    @property
    def has_process_faults(self) -> bool:
        return self.labels_lead and self.label_count > 1

    def learnable(self, names: Sequence[str]) -> tuple["Training", tuple[str, ...]]:
        """As many rows as a fit can use, and the labels that have enough rows to learn from."""
        is_learnt = np.bincount(self.labels + 1, minlength=len(names) + 1)[1:] >= FEWEST_ROWS
        codes = np.append(np.where(is_learnt, np.cumsum(is_learnt) - 1, -1), -1)
        whole = replace(self, labels=codes[self.labels], label_count=int(is_learnt.sum()))
        return whole.thinned(_MOST_ROWS, _MOST_CELLS), tuple(compress(names, is_learnt))

    def only(self, kept: Bools) -> "Training":
        """With gaps in the place of the other rows."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        elapsed = np.diff(np.cumsum(self.elapsed)[rows], prepend=0)
        elapsed[np.diff(self.runs[rows], prepend=-1) > 0] = 0
        values = self.values[rows]
        labels = self.labels[rows]
        keys = self.keys[rows[: len(self.keys)]]
        return replace(self, values=values, elapsed=elapsed, labels=labels, keys=keys)

    def followed_by(self, later: "Training", is_one_run: bool) -> "Training":
        """The rows of both. As one run, they show no baselines that differ from run to run."""
        values, elapsed, labels, keys = (
            np.concatenate([getattr(rows, name) for rows in (self, later)])
            for name in ("values", "elapsed", "labels", "keys")
        )
        if is_one_run:
            elapsed[1:][elapsed[1:] == 0] = _LONG_GAP
        return replace(self, values=values, elapsed=elapsed, labels=labels, keys=keys)

    def thinned(self, rows: int, cells: int) -> "Training":
        """Evenly spread blocks of each label, where there are more rows or cells than so many."""
        most = min(rows, cells // self.values.shape[1])
        if len(self.labels) <= most:
            return self
        size, starts = min(_BLOCK, most // (8 * self.label_count) + 1), self.run_starts
        # A run shorter than a block may be a cycle, so it is kept whole or not at all.
        short = (np.bincount(self.runs) <= size)[self.runs]
        blocks = np.where(short, starts[self.runs], np.arange(len(self.labels))) // size
        kept = np.zeros(blocks[-1] + 1, bool)
        for label in range(self.label_count):
            own = np.unique(blocks[self.labels == label])
            share = 1.0 if self.label_count == 1 else 0.5 / (self.label_count - 1 if label else 1)
            count = min(len(own), int(np.ceil(share * most * len(kept) / len(blocks))))
            kept[own[np.linspace(0, len(own) - 1, count).astype(int)]] = True
        return self.only(kept[blocks])

    @cached_property
    def runs(self) -> Ints:
        return np.cumsum(self.elapsed == 0) - 1

    @cached_property
    def run_starts(self) -> Ints:
        return np.flatnonzero(self.elapsed == 0)

    @cached_property
    def occasions(self) -> Ints:
        """Runs, cut after each fault, so that a long log with work orders counts as many."""
        rows = np.flatnonzero(self.labels > 0)
        apart = (np.diff(rows) > 3 * _RECOVERY) | (np.diff(self.labels[rows]) != 0)
        apart &= np.diff(self.runs[rows]) == 0
        starts = self.elapsed == 0
        starts[np.minimum(rows[:-1] + 1 + _RECOVERY, rows[1:])[apart]] = True
        return np.cumsum(starts) - 1

    @cached_property
    def healthy(self) -> Bools:
        return self.labels == 0

    @cached_property
    def sound(self) -> Bools:
        """The healthy rows but for those at the very edges of a fault, where labels are inexact."""
        return self._clear_of_faults(_LATE_END)

    @cached_property
    def settled(self) -> Bools:
        """The sound rows on which the plant has also had time to recover."""
        return self._clear_of_faults(_RECOVERY)

    def _clear_of_faults(self, recovery: int) -> Bools:
        """A work order is opened some time after its fault began, and later for a long one."""
        edges = np.flatnonzero((np.diff(self.labels, prepend=-2) != 0) | (self.elapsed == 0))
        lengths, labels = np.diff(edges, append=len(self.labels)), self.labels[edges]
        clear = self.healthy.copy()
        for at in np.flatnonzero(self.elapsed[edges] > 0):
            before, after = lengths[at - 1], lengths[at]
            if labels[at] > 0:
                clear[edges[at] - int(_LEAD * min(before, after)) : edges[at]] = False
            elif labels[at - 1] > 0:
                clear[edges[at] : edges[at] + min(recovery, after)] = False
        return clear if 2 * clear.sum() > self.healthy.sum() else self.healthy

    @cached_property
    def starts_healthy(self) -> bool:
        """Whether a run's first rows can be trusted to show its own healthy baseline."""
        firsts = self.labels[self.elapsed == 0]
        return bool(np.mean(firsts > 0) <= _MOST_FAULTY_STARTS)

    @cached_property
    def occasion_counts(self) -> Ints:
        """On how many occasions each label occurs."""
        labels = range(self.label_count)
        return np.array([len(np.unique(self.occasions[self.labels == n])) for n in labels])

    @cached_property
    def folds(self) -> Ints:
        """Whole occasions where a label has several, and else blocks of time; never shuffled."""
        folds = blocked_folds(self.labels, self.occasions, FOLDS)
        # Stretches too short to be split all fall in the first fold.
        sound = np.flatnonzero(self.sound)
        if len(sound) - np.bincount(folds[sound]).max() < FEWEST_ROWS:
            folds[sound] = blocks_of_time(len(sound), FOLDS)
        return folds

    def beside(self, rows: Ints | Bools) -> Bools:
        """The healthy rows of the same occasions as these rows."""
        return self.healthy & np.isin(self.occasions, self.occasions[rows])

    def without_spikes(self, series: Floats, groups: Ints | int = 0) -> Floats:
        """Each label, and each group of its rows, is judged by itself."""
        cleaned, kinds = series.copy(), groups * self.label_count + self.labels
        for kind in np.unique(kinds[self.labels >= 0]):
            rows = (kinds == kind) & (self.labels >= 0)
            cleaned[rows] = without_spikes(series[rows])
        return cleaned


@dataclass(frozen=True, eq=False)
class History:
    rows: Training
    """With the log's own signals."""
    names: tuple[str, ...]
    """Of the labels."""

    @classmethod
    def of(cls, log: Log) -> "History":
        return cls(replace(Training.of(log), keys=_keys_of(log)), log.label_names)

    def sampled(self) -> "History":
        return replace(self, rows=self.rows.thinned(_KEPT_ROWS, _KEPT_CELLS))

    def followed_by(self, later: "History", is_one_run: bool) -> "History":
        names = tuple(dict.fromkeys((*self.names, *later.names[1:])))
        codes = np.array([0, *map(names.index, later.names[1:]), -1])
        rows = replace(later.rows, labels=codes[later.rows.labels])
        return History(
            replace(self.rows.followed_by(rows, is_one_run), label_count=len(names)), names
        )


def _keys_of(log: Log) -> Ints:
    """A hash of each row's time and readings, by which a row that is given again is known."""
    places = np.arange(len(log)) - np.repeat(log.starts[:-1], np.diff(log.starts))
    factors = np.random.default_rng(0).integers(2**62, size=log.values.shape[1] + 1) * 2 + 1
    keys = (places * 1.0 if log.times is None else log.times).view(np.int64) >> 8
    keys = keys * factors[-1]
    for start in range(0, len(log), 1 << 14):
        # In single precision, so that it does not matter in which format a log was saved.
        block = np.nan_to_num(log.values[start : start + (1 << 14)]).astype(np.float32)
        keys[start : start + len(block)] += block.view(np.int32) @ factors[:-1]
    return keys
