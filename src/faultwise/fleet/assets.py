"""Which assets a fleet has, and what their files are called."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from faultwise.errors import FaultwiseError, listing
from faultwise.files import PathLike

if TYPE_CHECKING:
    from faultwise.logs import Table

Assets: TypeAlias = "PathLike | Mapping[str, Table | Sequence[Table]]"

LEDGER = ".faultwise"
MOST_ASSETS = 100_000
_LOG = re.compile(r"(.+?)\.(csv|tsv|tab|txt|parquet|pq|xlsx|xlsm|xls)(\.gz)?", re.I | re.S)
_CLUTTER = re.compile(
    r"[.]|~[$]|__MACOSX$|(readme|license)([.]\w+)?$|thumbs.db$|desktop.ini$", re.I
)
# Our own summaries, and the devices that Windows opens in any folder.
_TAKEN = re.compile(r"(fit-)?summary$|(con|prn|aux|nul|com\d|lpt\d) *([.]|$)", re.I)
_UNSAFE = re.compile(r"[^\w .,()+#-]|^[ .+-]|[ .]\Z")
_LONGEST_STEM = 200


@dataclass(frozen=True)
class Asset:
    name: str
    logs: tuple[Path, ...]
    trouble: str = ""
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
    if _TAKEN.match(stem):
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
    strays: list[Path] = []
    if isinstance(source, Mapping):
        place = "the fleet"
        assets = [
            Asset(as_text(name), tuple(_saved(tables, scratch / str(at), others, strays)))
            for at, (name, tables) in enumerate(source.items())
        ]
    elif isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        place, assets = str(source), list(_assets_in(Path(source).expanduser(), others, strays))
    else:
        shown = source if isinstance(source, str | os.PathLike) else f"a {type(source).__name__}"
        raise FaultwiseError(f"{shown}: not a folder; a fleet has a file or subfolder per asset")
    if not assets:
        raise FaultwiseError(
            f"{place}: holds no asset; give each a CSV, TSV, Parquet or xlsx file, or a subfolder"
        )
    if len(assets) > MOST_ASSETS:
        raise FaultwiseError(f"{place}: more than {MOST_ASSETS:,} assets; split the fleet")
    notes = [f"Passed over, not named as logs: {listing(map(as_text, strays), 5)}"] * bool(strays)
    return Fleet(tuple(sorted(_checked(assets), key=lambda a: natural(a.name))), tuple(notes))


def _assets_in(folder: Path, others: set[Path], strays: list[Path]) -> Iterator[Asset]:
    for entry in _entries(folder, others):
        if entry.is_dir():
            try:
                yield Asset(as_text(entry.name), tuple(_runs(entry, others, strays)))
            except OSError as error:
                yield Asset(as_text(entry.name), (), f"{error.filename}: {error.strerror}")
        elif match := _LOG.fullmatch(entry.name):
            yield Asset(as_text(match[1]), (entry,))
        else:
            strays.append(entry)


def _runs(folder: Path, others: set[Path], strays: list[Path]) -> Iterator[Path]:
    # A link back to a folder above would never end.
    others = others | {folder.resolve(), folder.parent.resolve()}
    for entry in _entries(folder, others):
        if entry.is_dir():
            yield from _runs(entry, others, strays)
        elif _LOG.fullmatch(entry.name):
            yield entry
        else:
            strays.append(entry)


def _entries(folder: Path, others: set[Path]) -> Iterator[Path]:
    for entry in sorted(folder.iterdir(), key=lambda path: (natural(path.name), path.name)):
        is_output = os.path.isdir(entry / LEDGER)  # noqa: PTH112 (Path.is_dir can raise)
        if not (_CLUTTER.match(entry.name) or is_output or Path(os.path.realpath(entry)) in others):
            yield entry


def _saved(
    tables: Table | Sequence[Table], folder: Path, others: set[Path], strays: list[Path]
) -> Iterator[Path]:
    from faultwise.logs import LogOptions, write_table
    from faultwise.logs.formats.frames import as_list
    from faultwise.logs.formats.tables import open_sheet

    for number, table in enumerate(as_list(tables), 1):
        if isinstance(table, str | os.PathLike):
            path = Path(table).expanduser()
            yield from _runs(path, others, strays) if path.is_dir() else [path]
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
    for asset, *twins in alike.values():
        if twins:
            sources = [one.logs[0] if one.logs else one.name for one in (asset, *twins)]
            trouble = (
                f"{listing(sources)} have one name; rename one, or put the runs in a subfolder"
            )
        elif not asset.name:
            trouble = "it has no name; give it one"
        else:
            trouble = "" if asset.logs else "it has no CSV, TSV, Parquet or xlsx file; add its logs"
        yield replace(asset, trouble=asset.trouble or trouble)
