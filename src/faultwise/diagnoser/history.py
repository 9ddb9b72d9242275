"""The rows that a model was fitted to, of which it keeps a sample for its updates."""

from dataclasses import dataclass, replace

from faultwise.diagnoser.training import Training

MOST_ROWS, MOST_CELLS = 60_000, 1_500_000


@dataclass(frozen=True, eq=False)
class History:
    rows: Training
    """With the log's own signals."""
    names: tuple[str, ...]
    """Of the labels."""

    def sampled(self) -> "History":
        return replace(self, rows=self.rows.thinned(MOST_ROWS, MOST_CELLS))
