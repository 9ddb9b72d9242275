"""Which assets a fleet has, what their files are called, and which rows of a table are whose."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.files import PathLike

if TYPE_CHECKING:
    import polars as pl

    from faultwise.diagnoser.cases.verdicts import Verdict
    from faultwise.logs import LogOptions, Table

Assets: TypeAlias = "PathLike | Mapping[str, Table | Sequence[Table]]"

LEDGER = ".faultwise"
MOST_ASSETS = 100_000
_LOG = re.compile(r"(.+?)\.(csv|tsv|tab|txt|parquet|pq|xlsx|xlsm|xls)(\.gz)?", re.I | re.S)
_IGNORED = re.compile(
    r"[.]|~[$]|__MACOSX$|(readme|license)([.]\w+)?$|thumbs.db$|desktop.ini$", re.I
)
# Our own summaries, and the devices that Windows opens in any folder.
_RESERVED = re.compile(r"(fit-)?summary$|(con|prn|aux|nul|com\d|lpt\d) *([.]|$)", re.I)
_UNSAFE = re.compile(r"[^\w .,()+#-]|^[ .+-]|[ .]\Z")
_LONGEST_STEM = 200


@dataclass(frozen=True)
class Asset:
    name: str
    logs: tuple[Path, ...]
    problem: str = ""
    """Why no work can be done on it."""

    @property
    def stem(self) -> str:
        return file_stem(self.name)


@dataclass(frozen=True)
class Fleet:
    assets: tuple[Asset, ...]
    notes: tuple[str, ...] = ()


def file_stem(name: str) -> str:
    """The name, with %XX for whatever could leave a folder, hide, or pass for another file."""

    def spelt(text: str) -> str:
        return "".join(f"%{byte:02X}" for byte in text.encode())

    stem = _UNSAFE.sub(lambda match: spelt(match[0]), unicodedata.normalize("NFC", name))
    if _RESERVED.match(stem):
        stem = spelt(stem[0]) + stem[1:]
    if len(stem.encode()) > _LONGEST_STEM:
        head = stem.encode()[: _LONGEST_STEM - 17].decode(errors="ignore")
        stem = f"{head}~{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return stem


def as_text(name: object) -> str:
    """A file's name need not be Unicode, but a table's cells must."""
    return str(name).encode(errors="backslashreplace").decode()


def natural(name: object) -> list[tuple[int, str]]:
    """A key that sorts pump 2 before pump 10."""
    parts = re.findall(r"([0-9]{1,30})|([^0-9]+)", str(name).casefold())
    return [(int(digits), "") if digits else (-1, text) for digits, text in parts]


def find_assets(source: Assets, besides: Collection[PathLike], scratch: Path) -> Fleet:
    """Files and folders in `besides` are no logs. Frames are saved in `scratch` for the workers."""
    others = {Path(path).expanduser().resolve() for path in besides}
    skipped: list[Path] = []
    if isinstance(source, Mapping):
        place = "the fleet"
        assets = [
            Asset(as_text(name), tuple(_saved(tables, scratch / str(at), others, skipped)))
            for at, (name, tables) in enumerate(source.items())
        ]
    elif isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        place, assets = str(source), list(_assets_in(Path(source).expanduser(), others, skipped))
    else:
        shown = source if isinstance(source, str | os.PathLike) else f"a {type(source).__name__}"
        raise FaultwiseError(f"{shown}: not a folder; a fleet has a file or subfolder per asset")
    if not assets:
        raise FaultwiseError(
            f"{place}: holds no asset; give each a CSV, TSV, Parquet or xlsx file, or a subfolder"
        )
    if len(assets) > MOST_ASSETS:
        raise FaultwiseError(f"{place}: more than {MOST_ASSETS:,} assets; split the fleet")
    notes = [f"Passed over, not named as logs: {listing(map(as_text, skipped), 5)}"] * bool(skipped)
    return Fleet(tuple(sorted(_checked(assets), key=lambda a: natural(a.name))), tuple(notes))


def _assets_in(folder: Path, others: set[Path], skipped: list[Path]) -> Iterator[Asset]:
    for entry in _entries(folder, others):
        if entry.is_dir():
            try:
                yield Asset(as_text(entry.name), tuple(_runs(entry, others, skipped)))
            except OSError as error:
                yield Asset(as_text(entry.name), (), f"{error.filename}: {error.strerror}")
        elif match := _LOG.fullmatch(entry.name):
            yield Asset(as_text(match[1]), (entry,))
        else:
            skipped.append(entry)


def _runs(folder: Path, others: set[Path], skipped: list[Path]) -> Iterator[Path]:
    # A link back to a folder above would never end.
    others = others | {folder.resolve(), folder.parent.resolve()}
    for entry in _entries(folder, others):
        if entry.is_dir():
            yield from _runs(entry, others, skipped)
        elif _LOG.fullmatch(entry.name):
            yield entry
        else:
            skipped.append(entry)


def _entries(folder: Path, others: set[Path]) -> Iterator[Path]:
    for entry in sorted(folder.iterdir(), key=lambda path: (natural(path.name), path.name)):
        is_output = os.path.isdir(entry / LEDGER)  # noqa: PTH112 (Path.is_dir can raise)
        if not (_IGNORED.match(entry.name) or is_output or Path(os.path.realpath(entry)) in others):
            yield entry


def _saved(
    tables: Table | Sequence[Table], folder: Path, others: set[Path], skipped: list[Path]
) -> Iterator[Path]:
    from faultwise.logs import LogOptions, write_table
    from faultwise.logs.formats.frames import as_list
    from faultwise.logs.formats.tables import open_sheet

    for number, table in enumerate(as_list(tables), 1):
        if isinstance(table, str | os.PathLike):
            path = Path(table).expanduser()
            yield from _runs(path, others, skipped) if path.is_dir() else [path]
        else:
            folder.mkdir(exist_ok=True)
            path = folder / f"table {number}.parquet"
            write_table(open_sheet(table, LogOptions()).frame, path)
            yield path


def _checked(assets: list[Asset]) -> Iterator[Asset]:
    # Many file systems do not tell Pump from pump, so their results would overwrite each other.
    alike = defaultdict(list)
    for asset in assets:
        alike[asset.stem.casefold()].append(asset)
    for asset, *namesakes in alike.values():
        if namesakes:
            sources = [one.logs[0] if one.logs else one.name for one in (asset, *namesakes)]
            problem = (
                f"{listing(sources)} have one name; rename one, or put the runs in a subfolder"
            )
        elif not asset.name:
            problem = "it has no name; give it one"
        else:
            problem = "" if asset.logs else "it has no CSV, TSV, Parquet or xlsx file; add its logs"
        yield replace(asset, problem=asset.problem or problem)


@dataclass(frozen=True)
class Periods:
    """Plain cells, so that they travel to any worker and show whether they have changed."""

    columns: tuple[str, ...]
    rows: tuple[tuple[Any, ...], ...]

    def frame(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(list(self.rows), self.columns, orient="row", infer_schema_length=None)


def periods_by_asset(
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
    rows, by_asset = frame.rows(), {}
    for name, keys in spellings.items():
        own = sorted(at for key in {*keys, ""} for at in owned.get(key, ()))
        by_asset[name] = Periods(tuple(frame.columns), tuple(rows[at] for at in own))
    unknown = [owners[ats[0]] for key, ats in owned.items() if key and key not in known]
    return by_asset, [f"{sheet.name}: not in the fleet: {listing(unknown)}"] * bool(unknown)


def verdicts_by_asset(
    cases: Table | Sequence[Verdict] | None, assets: Sequence[Asset]
) -> dict[str, list[Verdict]]:
    from faultwise.diagnoser.cases.verdicts import read_verdicts
    from faultwise.logs.cells.states import state_key

    by_asset: dict[str, list[Verdict]] = {asset.name: [] for asset in assets}
    names = {state_key(name): name for name in by_asset} | {
        "": assets[0].name if len(by_asset) == 1 else ""
    }
    given = () if cases is None else cases
    for verdict in given if isinstance(given, list | tuple) else read_verdicts(given):
        name = verdict.asset if verdict.asset in by_asset else names.get(state_key(verdict.asset))
        if not name:
            cause = (
                f"there is no log of {verdict.asset!r}" if verdict.asset else "its asset is blank"
            )
            raise FaultwiseError(
                f"the verdict on {verdict.case!r}: {cause}; {suggestion(verdict.asset, by_asset)}"
            )
        by_asset[name].append(verdict)
    return by_asset


def joined_periods(owned: Mapping[tuple[Path, ...], Periods], option: str) -> Periods:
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
