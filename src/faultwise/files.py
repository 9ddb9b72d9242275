"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from faultwise.errors import FaultwiseError

PathLike = str | os.PathLike[str]
ROWS = ".rows"
_PREFIX = ".faultwise-"


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    target = Path(path).resolve()
    if target.is_dir():
        raise FaultwiseError(f"{path}: this is a folder; name a file to write")
    if not target.parent.is_dir():
        raise FaultwiseError(
            f"{path}: the folder {Path(path).parent} does not exist; create it first"
        )
    if target.is_file() and any(Path(i).exists() and target.samefile(i) for i in inputs if i):
        raise FaultwiseError(f"{path}: this is also an input, and would be lost; name another file")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` only if the block succeeds."""
    given = Path(path)
    try:
        if given.is_char_device() or given.is_fifo():
            yield given
            return
        check_output(path)
        target = given.resolve()
        _remove_abandoned_drafts(target.parent)
        with _draft(target.with_name(f"{_PREFIX}{secrets.token_hex(6)}.lock"), wait=True) as draft:
            draft.touch()
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FaultwiseError(f"{path}: cannot be written: {error.strerror or error}") from error


@contextmanager
def _draft(lock: Path, *, wait: bool) -> Iterator[Path]:
    """The draft that a lock guards. Both are removed afterwards."""
    from filelock import FileLock

    draft, held = lock.with_suffix(".draft"), FileLock(lock, blocking=wait)
    held.acquire()
    try:
        yield draft
    finally:
        try:
            draft.unlink(missing_ok=True)
        finally:
            held.release()
        with suppress(OSError):
            lock.unlink()


def _remove_abandoned_drafts(folder: Path) -> None:
    """The system frees the lock of a writer that is killed, so a free lock has no writer."""
    with suppress(OSError):
        for name in os.listdir(folder):  # noqa: PTH208 (paths for a whole fleet's files are slow)
            if name.startswith(_PREFIX) and name.endswith(".lock"):
                with suppress(OSError), _draft(folder / name, wait=False):
                    pass


def rows_beside(model: PathLike) -> Path:
    """The file with a model's sample of training rows, which are not for all who get the model."""
    return Path(f"{os.fspath(model)}{ROWS}")
