"""What is kept of an asset's diagnosis, in plain values: enough to rank, compare and backtest."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import polars as pl


class Standing(NamedTuple):
    """An asset's leading case, if it has one, and counts over all its rows."""

    diagnosis: str
    probability: float | None
    mode: str
    since: str
    """The time or row where that diagnosis was first made."""
    until: str
    """Where it was last made."""
    because: str
    alternatives: str
    fault_rows: int
    """On how many rows it was made."""
    episodes: int
    alarm_share: float
    rows: int
    latest: str
    """The time of the newest row."""
    case: str = ""
    signal: str | None = None
    size: float | None = None
    unit: str | None = None
    per_day: float | None = None
    limit_at: str | None = None
    shared: bool = False
    """Whether most of its sisters show the same change."""
    open_cases: int = 0


class Finding(NamedTuple):
    """One case."""

    standing: Standing
    """The asset's, if this case leads."""
    is_open: bool
    """At the end of the asset's latest run."""
    is_silent: bool
    evidence: float
    spells: Sequence[Sequence[float]]
    """The first and last time of each, or none if the log has no dates."""

    @property
    def urgency(self) -> tuple[bool, bool, bool, bool, float]:
        """Open cases first, and of those the asset's own faults with a name, by their evidence."""
        is_unknown = self.standing.diagnosis == "unknown"
        return not self.is_open, self.standing.shared, self.is_silent, is_unknown, -self.evidence


class Levels(NamedTuple):
    """Each signal's mean deviation, in equal blocks of time."""

    start: float
    stop: float
    signals: Sequence[str]
    means: str
    """Signals x blocks of little-endian float32, in base 64."""


class Findings(NamedTuple):
    cases: Sequence[Finding]
    table: str
    """A row for each of those, as Parquet in base 64."""
    standing: Standing
    """The asset's, if no case leads."""
    doubt: str
    """Why to watch it all the same, if there is a reason."""
    is_restless: bool
    """Whether it raised many more alarms than a healthy asset would."""
    levels: Levels | None
    timelines: str
    """For a backtest, as JSON."""

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> Findings:
        cases, table, standing, doubt, is_restless, levels, timelines = stored
        cases = [Finding(Standing(*own), *rest) for own, *rest in cases]
        levels = levels and Levels(*levels)
        return cls(cases, table, Standing(*standing), doubt, is_restless, levels, timelines)

    @property
    def lead(self) -> Finding | None:
        """The case that the summary tells of. A closed one leads only a restless asset."""
        lead = min(self.cases, key=lambda case: case.urgency, default=None)
        return lead if lead and (lead.is_open or (self.is_restless and not self.doubt)) else None

    def frame(self) -> pl.DataFrame:
        import polars as pl

        table = pl.read_parquet(b64decode(self.table))
        shared = pl.Series("shared", [case.standing.shared for case in self.cases], pl.Boolean)
        return table.insert_column(table.columns.index("verdict"), shared)


def packed(table: pl.DataFrame) -> str:
    table.write_parquet(file := BytesIO(), statistics=False)
    return b64encode(file.getvalue()).decode()
