"""How many cores one piece of work may use, and the threads and processes that use them."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from subprocess import DEVNULL, PIPE, Popen
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
THREADS = "FAULTWISE_THREADS"


def usable_cores() -> int:
    """Those this process may run on, unless the environment says fewer, as in a fleet."""
    allowed = os.environ.get(THREADS, "")
    if allowed.isdecimal():
        return max(int(allowed), 1)
    return _granted_cores()


@cache
def _granted_cores() -> int:
    """A container's quota or a batch job's affinity often grants only a few of the machine's."""
    import loky

    return int(loky.cpu_count())


def heed_interrupts() -> None:
    """Let Ctrl-C end a wait. Importing polars sets SA_RESTART, under which the wait resumes."""
    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)


def in_threads(work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """The results in order. Once an error or Ctrl-C reaches the caller, no further job starts."""
    heed_interrupts()
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(work, jobs))


def in_process(job: Callable[[], None], environment: Mapping[str, str] = {}) -> Popen[bytes]:
    """Start a module's function in a new interpreter, with pipes for its input and output.

    `multiprocessing` would run a script without a `__main__` guard again, and fails in Dask.
    """
    if not sys.executable or getattr(sys, "frozen", False):
        raise OSError("this Python is embedded in another program")
    # `_exit` spares a caller that waits for it the clean-up of the interpreter.
    code = f"import os; from {job.__module__} import {job.__name__} as job; job(); os._exit(0)"
    own = {**os.environ, **environment, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-c", code]
    return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=own)
