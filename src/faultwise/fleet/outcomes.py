"""What became of each asset, and the ranking of them all.

Findings are plain values, so that a worker can return them and the ledger can store them as JSON.
"""

from __future__ import annotations

from base64 import b64decode
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from faultwise.fleet.assets import natural

if TYPE_CHECKING:
    import polars as pl

VISIT, WATCH, FAILED, HEALTHY, FITTED = STATUSES = ("visit", "watch", "failed", "healthy", "fitted")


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
    """The asset's row in the summary, if this case leads."""
    is_open: bool
    """At the end of the asset's latest run."""
    is_silent: bool
    evidence: float
    bursts: Sequence[Sequence[float]]
    """The first and last time of each, or none if the log has no dates."""

    @property
    def urgency(self) -> tuple[bool, bool, bool, bool, float]:
        """Open cases first, and of those the asset's own faults with a name, by their evidence."""
        is_unknown = self.standing.diagnosis == "unknown"
        return not self.is_open, self.standing.shared, self.is_silent, is_unknown, -self.evidence


class BlockLevels(NamedTuple):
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
    """The asset's row in the summary, if no case leads."""
    concern: str
    """A reason to watch it although no case is open, if there is one."""
    has_excess_alarms: bool
    """Whether it raised many more alarms than a healthy asset would."""
    levels: BlockLevels | None
    timelines: str
    """For a backtest, as JSON."""

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> Findings:
        cases, table, standing, concern, has_excess_alarms, levels, timelines = stored
        cases = [Finding(Standing(*own), *rest) for own, *rest in cases]
        levels = levels and BlockLevels(*levels)
        return cls(cases, table, Standing(*standing), concern, has_excess_alarms, levels, timelines)

    @property
    def lead(self) -> Finding | None:
        """The case in the summary. A closed one is shown only if the asset has excess alarms."""
        lead = min(self.cases, key=lambda case: case.urgency, default=None)
        return (
            lead
            if lead and (lead.is_open or (self.has_excess_alarms and not self.concern))
            else None
        )

    def frame(self) -> pl.DataFrame:
        import polars as pl

        table = pl.read_parquet(b64decode(self.table))
        shared = pl.Series("shared", [case.standing.shared for case in self.cases], pl.Boolean)
        return table.insert_column(table.columns.index("verdict"), shared)


class Outcome(NamedTuple):
    asset: str
    status: str
    """visit, watch, healthy, fitted or failed."""
    why: str
    standing: Standing | None = None
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Its results, in the output folder."""
    reused: bool = False
    """Whether an earlier run had finished it."""
    findings: Findings | None = None
    """Its cases, if it was diagnosed."""


def files_of(outcomes: Iterable[Outcome]) -> set[str]:
    return {name for outcome in outcomes for name in outcome.files}


def urgency(outcome: Outcome) -> tuple[object, ...]:
    """By status. Then by the open case or else the share of alarms, with shared cases last."""
    found, lead = outcome.standing, outcome.findings and outcome.findings.lead
    weight = lead.urgency if lead and lead.is_open else (True, -found.alarm_share if found else 0)
    is_shared = bool(found and found.shared)
    return STATUSES.index(outcome.status), is_shared, weight, natural(outcome.asset)


@dataclass(frozen=True, repr=False)
class Summary:
    outcomes: tuple[Outcome, ...]
    """The most urgent first."""
    path: Path
    """The summary's file or, for a shared fit, the model's."""
    notes: tuple[str, ...] = ()

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == FAILED]

    @cached_property
    def cases(self) -> pl.DataFrame:
        """Those of all assets, the most pressing first, with a column `shared`."""
        import polars as pl

        fleet = [outcome.findings for outcome in self.outcomes if outcome.findings]
        if not fleet:
            return pl.DataFrame(schema=dict.fromkeys(("case", "asset", "verdict"), pl.String))
        tables = [own.frame() for own in fleet if own.cases] or [fleet[0].frame()]
        if len({table.schema["first"] for table in tables}) > 1:
            # Times in several zones, or beside plain numbers, can share a column only as text.
            seconds = pl.selectors.duration().dt.total_microseconds() / 1e6
            times = pl.selectors.matches("^(first|last|limit_.*)$").cast(pl.String)
            tables = [table.with_columns(seconds, times) for table in tables]
        table = pl.concat(tables, how="diagonal_relaxed")
        keys = [case.urgency for own in fleet for case in own.cases]
        order = pl.Series(sorted(range(len(keys)), key=keys.__getitem__), dtype=pl.Int64)
        return table.select(pl.exclude("verdict"), "verdict")[order]

    def table(self) -> pl.DataFrame:
        """One row per asset, the same whether it was worked on now or earlier."""
        import polars as pl

        outcomes = self.outcomes
        columns: dict[str, list[object]] = {"rank": list(range(1, len(outcomes) + 1))}
        for name in ("asset", "status", "why"):
            columns[name] = [getattr(outcome, name) for outcome in outcomes]
        fields = Standing._fields * any(outcome.standing for outcome in outcomes)
        figures = {name: [getattr(one.standing, name, None) for one in outcomes] for name in fields}
        columns |= {name: figures[name] for name in fields if name not in Standing._field_defaults}
        columns["notes"] = ["; ".join(outcome.notes) for outcome in outcomes]
        columns["file"] = [next(iter(outcome.files), None) for outcome in outcomes]
        return pl.DataFrame(columns | figures)

    def tally(self) -> str:
        counts = Counter(outcome.status for outcome in self.outcomes)
        words = {VISIT: "to visit", WATCH: "to watch"}
        parts = ", ".join(f"{n:,} {words.get(status, status)}" for status, n in counts.items())
        reused = sum(outcome.reused for outcome in self.outcomes)
        return parts + (f" ({reused:,} unchanged since the last run)" if reused else "")

    def __repr__(self) -> str:
        shown = (f"{one.asset}: {one.status}: {one.why}" for one in self.outcomes[:20])
        return "\n".join([*shown, self.tally()])
