"""The state file: an SQLite database of saved assets, and a journal of the messages since.

A batch of messages is committed to the journal before it is answered. Every few seconds, one
transaction saves the assets that changed and empties the journal. A restart reads the saved
assets and goes through the journal again, so a crash at any moment loses nothing.
"""

import secrets
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from faultwise.errors import FaultwiseError
from faultwise.files import PathLike, check_output

_APPLICATION = int.from_bytes(b"FWst")
_TABLES = """
    create table facts (name text primary key, value blob not null);
    create table assets (name blob primary key, saved blob not null);
    create table journal (batch blob not null, delivered not null default 0);
"""
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError)


class Batch(NamedTuple):
    """Messages that were waiting together. An empty batch marks a restart."""

    lines: Sequence[bytes]
    assets: Sequence[str | None] = ()
    """For each line, the asset that its transport named."""
    receipts: Sequence[tuple[int, bool]] = ()
    """For each line, a number that tells its delivery from others, and whether it was resent."""


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)


def _with_checksum(content: bytes) -> bytes:
    """SQLite checks the structure of a file, but not the values in it."""
    return zlib.crc32(content).to_bytes(4) + content


def _verified(stored: bytes) -> bytes:
    if _with_checksum(stored[4:]) != stored:
        raise ValueError("the checksum is wrong")
    return stored[4:]


class StateFile:
    def __init__(self, path: PathLike, fingerprint: str, earlier: Collection[str] = ()) -> None:
        """It also opens a file that was saved under one of the `earlier` fingerprints."""
        check_output(path)
        if Path(path).exists() and not Path(path).is_file():
            raise FaultwiseError(f"{path}: this is not a plain file; name one to keep the state in")
        self.path, self._fingerprint = path, fingerprint
        with self.guarded():
            self._database = sqlite3.connect(
                Path(path).resolve(), timeout=1, isolation_level=None, check_same_thread=False
            )
        try:
            with self.guarded():
                self._prepare(fingerprint, earlier)
        except BaseException:
            self._database.close()
            raise

    def _prepare(self, fingerprint: str, earlier: Collection[str]) -> None:
        run = self._database.execute
        # The lock is held until the process ends, however it ends.
        run("pragma locking_mode = exclusive")
        is_new = not run("select count(*) from sqlite_master").fetchone()[0]
        is_ours = is_new or run("pragma application_id").fetchone()[0] == _APPLICATION
        # SQLite takes any file of one byte for an empty database.
        if not is_ours or Path(self.path).stat().st_size == 1:
            raise sqlite3.DatabaseError
        run("pragma journal_mode = wal")
        # A commit then outlives the process at once, and a power cut after the next checkpoint.
        run("pragma synchronous = normal")
        if is_new:
            self._database.executescript(
                f"begin; pragma application_id = {_APPLICATION}; {_TABLES}"
            )
            self.note("model", fingerprint)
            self.note("identity", secrets.token_hex(7))
            self.note("stream", None)
            run("commit")
        if run("pragma integrity_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError
        if self.fact("model") not in (fingerprint, *earlier):
            raise FaultwiseError(
                f"{self.path}: was saved under another model, or other options on keys and times; "
                "use those, or name a new state file"
            )

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn what can go wrong with the file into a message."""
        try:
            yield
        except (sqlite3.DatabaseError, *_DAMAGE) as error:
            if str(error).startswith(f"{self.path}:"):
                raise
            # SQLite gives its plain error where a table or a column is lost.
            if isinstance(error, sqlite3.OperationalError) and _code(error) != sqlite3.SQLITE_ERROR:
                raise self._unusable(error) from None
            raise FaultwiseError(
                f"{self.path}: not a state file, or a damaged one; restore it or name a new one"
            ) from None

    def _unusable(self, error: sqlite3.Error) -> FaultwiseError:
        if _code(error) == sqlite3.SQLITE_BUSY:
            return FaultwiseError(f"{self.path}: is in use by another watch; give each its own")
        return FaultwiseError(f"{self.path}: cannot keep the state there: {error}")

    def has_fact(self, name: str) -> bool:
        return bool(self._database.execute("select 1 from facts where name = ?", [name]).fetchone())

    def fact(self, name: str) -> Any:
        found = self._database.execute("select value from facts where name = ?", [name]).fetchone()
        return orjson.loads(_verified(found[0]))

    def assets(self) -> Iterator[bytes]:
        return (_verified(saved) for (saved,) in self._database.execute("select saved from assets"))

    def journal(self) -> Iterator[tuple[Batch, float, bool]]:
        """Each batch, when it came, and whether its replies are known to have gone out."""
        query = "select batch, delivered from journal order by rowid"
        for stored, delivered in self._database.execute(query):
            header, _, joined = _verified(stored).partition(b"\n")
            sizes, assets, receipts, now = orjson.loads(header)
            lines = [joined[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
            yield Batch(lines, assets, receipts), now, delivered

    def append(self, batch: Batch, now: float) -> None:
        header = orjson.dumps([[*map(len, batch.lines)], batch.assets, batch.receipts, now])
        stored = _with_checksum(b"".join([header, b"\n", *batch.lines]))
        self._write("insert into journal values (?, 0)", stored)

    def mark_delivered(self) -> None:
        self._write("update journal set delivered = 1 where rowid = last_insert_rowid()")

    def _write(self, statement: str, *values: str | bytes) -> None:
        try:
            self._database.execute(statement, values)
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def note(self, name: str, value: Any) -> None:
        self._write("replace into facts values (?, ?)", name, _with_checksum(orjson.dumps(value)))

    def save(self, changed: Iterable[tuple[str, bytes]], names: Set[str], stream: Any) -> None:
        """Replace the journal with what it led to. `names` are all the assets to keep."""
        database = self._database
        with self.guarded():
            with database:
                database.execute("begin")
                rows = ((name.encode(), _with_checksum(saved)) for name, saved in changed)
                database.executemany("replace into assets values (?, ?)", rows)
                kept = database.execute("select name from assets")
                gone = [row for row in kept if row[0].decode() not in names]
                database.executemany("delete from assets where name = ?", gone)
                self.note("stream", stream)
                self.note("model", self._fingerprint)
                database.execute("delete from journal")
            database.execute("pragma wal_checkpoint")

    def close(self) -> None:
        self._database.close()
