"""One table of work orders, outages or verdicts for a whole fleet, dealt out to its assets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.fleet.assets import Asset

if TYPE_CHECKING:
    import polars as pl

    from faultwise.diagnoser.cases.verdicts import Verdict
    from faultwise.logs import LogOptions, Table


@dataclass(frozen=True)
class Periods:
    """Plain cells, so that they travel to any worker and show whether they have changed."""

    columns: tuple[str, ...]
    rows: tuple[tuple[Any, ...], ...]

    def frame(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(list(self.rows), self.columns, orient="row", infer_schema_length=None)


def deal(
    table: Table, assets: Sequence[Asset], options: LogOptions, option: str
) -> tuple[dict[str, Periods], list[str]]:
    """Each asset's periods, and notes. A period that names no asset is for all of them."""
    from faultwise.diagnoser.cases.logbook import asset_column
    from faultwise.logs import LogOptions
    from faultwise.logs.cells.states import state_key
    from faultwise.logs.formats.sheet import without_empty_rows
    from faultwise.logs.formats.tables import open_sheet

    reading = LogOptions(decimal=options.decimal, encoding=options.encoding)
    sheet = open_sheet(table, reading, f"--{option}")
    frame = without_empty_rows(sheet.frame)
    spellings = {
        asset.name: {state_key(asset.name)}
        | {state_key(log.name) for log in asset.logs if log.name.startswith(f"{asset.name}.")}
        for asset in assets
    }
    known = set().union(*spellings.values())
    column = asset_column(frame, known)
    if column is None:
        return dict.fromkeys(spellings, Periods(tuple(frame.columns), tuple(frame.rows()))), []
    owners, frame = frame[column], frame.drop(column)
    owned = defaultdict(list)
    for at, owner in enumerate(owners):
        owned[state_key(owner)].append(at)
    rows, dealt = frame.rows(), {}
    for name, keys in spellings.items():
        own = sorted(at for key in {*keys, ""} for at in owned.get(key, ()))
        dealt[name] = Periods(tuple(frame.columns), tuple(rows[at] for at in own))
    strangers = [owners[ats[0]] for key, ats in owned.items() if key and key not in known]
    return dealt, [f"{sheet.name}: not in the fleet: {listing(strangers)}"] * bool(strangers)


def deal_verdicts(
    cases: Table | Sequence[Verdict] | None, assets: Sequence[Asset]
) -> dict[str, list[Verdict]]:
    from faultwise.diagnoser.cases.verdicts import read_verdicts
    from faultwise.logs.cells.states import state_key

    dealt: dict[str, list[Verdict]] = {asset.name: [] for asset in assets}
    names = {state_key(name): name for name in dealt} | {
        "": assets[0].name if len(dealt) == 1 else ""
    }
    given = () if cases is None else cases
    for verdict in given if isinstance(given, list | tuple) else read_verdicts(given):
        name = verdict.asset if verdict.asset in dealt else names.get(state_key(verdict.asset))
        if not name:
            cause = (
                f"there is no log of {verdict.asset!r}" if verdict.asset else "its asset is blank"
            )
            raise FaultwiseError(
                f"the verdict on {verdict.case!r}: {cause}; {suggestion(verdict.asset, dealt)}"
            )
        dealt[name].append(verdict)
    return dealt


def joined(owned: Mapping[tuple[Path, ...], Periods], option: str) -> Periods:
    """The periods of several assets as one table, whose rows name the logs that they apply to."""
    from faultwise.logs.names import first_named
    from faultwise.logs.timing.timeline import named_like_run

    first, *rest = owned.values()
    if all(periods == first for periods in rest):
        return first
    columns = list(first.columns)
    if run := first_named(columns, "file log") or next(filter(named_like_run, columns), None):
        raise FaultwiseError(
            f"--{option} names both assets and runs ({run!r}), which a shared model cannot "
            "follow; drop that column, or fit one model each"
        )
    rows = ((str(log), *row) for logs, own in owned.items() for log in logs for row in own.rows)
    return Periods(("file", *columns), tuple(rows))
