"""Parquet files, decoded by polars in a child process, as some damaged files make it abort.

The child is kept for the next file, and ends with its parent.
"""

import atexit
import os
import pickle
import re
import signal
import sys
from collections import defaultdict
from contextlib import suppress
from typing import IO, Any

import polars as pl

from faultwise.cores import in_process
from faultwise.errors import FaultwiseError
from faultwise.logs.limits import MOST_CELLS, check_shape, most_unpacked
from faultwise.logs.names import distinct_names

_BROKEN_PIPE = (OSError, EOFError, pickle.UnpicklingError)
_READY = b"faultwise is ready\n"
_ENVIRONMENT = {
    "POLARS_IGNORE_TIMEZONE_PARSE_ERROR": "1",  # or else it panics at a zone such as +05:30
    "POLARS_UNKNOWN_EXTENSION_TYPE_BEHAVIOR": "load_as_storage",
    "RUST_BACKTRACE": "0",
}


def read_parquet(content: bytes, place: str) -> pl.DataFrame:
    child = _take_child(place)
    try:
        answer = child.decode(content, place)
    except BaseException as error:
        child.stop()
        if isinstance(error, _BROKEN_PIPE):
            raise _damaged(place, "the decoder crashed, or ran out of memory") from None
        raise
    _IDLE[os.getpid()].append(child)
    if isinstance(answer, FaultwiseError):
        raise answer
    try:
        return pl.read_ipc_stream(answer)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _damaged(place, error) from None


class _Child:
    process: Any

    def __init__(self) -> None:
        self.process = in_process(_serve, _ENVIRONMENT)
        try:
            # A failure to start is not blamed on a file. A site's start-up may print lines too.
            if not any(line.endswith(_READY) for line in self.process.stdout):
                raise EOFError
        except BaseException:
            self.stop()
            raise

    def decode(self, content: bytes, place: str) -> bytes | FaultwiseError:
        _send((content, place), self.process.stdin)
        return pickle.load(self.process.stdout)

    def stop(self) -> None:
        # Leaving the block closes the pipes and waits.
        with suppress(OSError), self.process:
            self.process.kill()


# A thread takes a child for itself, and a forked process does not see its parent's.
_IDLE: dict[int, list[_Child]] = defaultdict(list)


def _take_child(place: str) -> _Child:
    with suppress(IndexError):
        while (child := _IDLE[os.getpid()].pop()).process.poll() is not None:
            child.stop()
        return child
    try:
        return _Child()
    except _BROKEN_PIPE as error:
        raise FaultwiseError(
            f"{place}: Parquet is read in a child process, and {sys.executable!r} did not start "
            "one; give CSV, or the frame from polars.read_parquet"
        ) from error


@atexit.register
def _stop_children() -> None:
    for child in _IDLE.pop(os.getpid(), ()):
        child.stop()


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _damaged(place: str, cause: object) -> FaultwiseError:
    cause = " ".join(str(cause).split())[:100]
    return FaultwiseError(f"{place}: this Parquet file is damaged ({cause!r}); export it again")


def _serve() -> None:
    """The child's loop: a file's bytes in, and Arrow IPC or an error out, until the pipe closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with os.fdopen(os.dup(1), "wb") as answers, suppress(EOFError):
        os.dup2(2, 1)
        answers.write(_READY)
        answers.flush()
        while True:
            _send(_answer(*pickle.load(sys.stdin.buffer)), answers)


def _answer(content: bytes, place: str) -> bytes | FaultwiseError:
    try:
        return _decode(content, place).write_ipc_stream(None).getvalue()
    except FaultwiseError as error:
        return error
    except (Exception, pl.exceptions.PanicException) as error:
        return _damaged(place, error)


def _decode(content: bytes, place: str) -> pl.DataFrame:
    scan = pl.scan_parquet(content)
    rows, columns = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
    check_shape(place, rows, columns, min(MOST_CELLS, most_unpacked(len(content))))
    # The footer's count may be false, so no more is read than will show that.
    frame = scan.head(rows + 1).collect()
    if len(frame) != rows:
        raise ValueError(f"it does not have the {rows:,} rows that it declares")
    return pl.DataFrame(list(map(_plain, frame)), distinct_names(frame.columns))


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Categorical, pl.Enum):
        # A cast would copy the text for every row, so one long text could fill the memory.
        words = column.unique().drop_nulls()
        codes, texts = words.to_physical(), words.cast(pl.String)
        return column.to_physical().replace_strict(codes, texts, default=None).cast(pl.String)
    if not (isinstance(column.dtype, pl.Datetime) and (zone := column.dtype.time_zone)):
        return column
    if not (match := re.fullmatch(r"([-+])([0-9]{2}):?([0-9]{2})", zone)):
        column.head(1).dt.replace_time_zone(None)  # Refuses an unknown zone.
        return column
    import numpy as np

    from faultwise.logs.timing.zones import with_offsets

    instants = column.to_physical().cast(pl.Datetime(column.dtype.time_unit, "UTC"))
    offset = int(match[1] + "60") * (60 * int(match[2]) + int(match[3]))
    return with_offsets(instants, np.full(len(column), offset)).rename(column.name)
