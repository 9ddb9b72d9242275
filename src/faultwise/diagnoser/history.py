"""The rows that a model was fitted to, of which it keeps a sample for its updates."""

from dataclasses import dataclass, replace

import numpy as np

from faultwise.arrays import Ints
from faultwise.diagnoser.training import Training
from faultwise.logs import Log

NO_HISTORY = "the model lacks the .rows file that was saved beside it"
MOST_ROWS, MOST_CELLS = 60_000, 1_500_000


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
        return replace(self, rows=self.rows.thinned(MOST_ROWS, MOST_CELLS))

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
