"""What became of each asset, and who needs a visit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from faultwise.fleet.assets import natural
from faultwise.fleet.findings import Findings, Standing

if TYPE_CHECKING:
    import polars as pl

VISIT, WATCH, FAILED, HEALTHY, FITTED = STATUSES = ("visit", "watch", "failed", "healthy", "fitted")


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
