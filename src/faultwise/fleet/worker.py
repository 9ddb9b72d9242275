"""What runs in a worker, whether it is local or in a cluster."""

import gc
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from faultwise.cores import THREADS
from faultwise.errors import FaultwiseError
from faultwise.fleet.assets import as_text
from faultwise.fleet.jobs import FleetError, Job, Workspace
from faultwise.fleet.outcomes import FAILED, Outcome

LOADING = threading.Lock()
"""A cluster's worker may have several threads, and numeric libraries must load in one."""


def thread_limits(threads: int) -> dict[str, str]:
    """BLAS always gets one, because the last digits of its sums depend on how many it has."""
    blas = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM")
    ours = dict.fromkeys((THREADS, "POLARS_MAX_THREADS"), str(threads))
    return {f"{library}_THREADS": "1" for library in blas} | ours


def perform(job: Job, workspace: Workspace) -> list[Outcome]:
    """Run a job. Whatever goes wrong with one asset becomes its outcome."""
    with LOADING:
        _load(job.needs)
    try:
        outcomes = job.run(workspace)
    except FleetError as error:
        raise FleetError(workspace.as_given(str(error))) from None
    except FaultwiseError as error:
        outcomes = job.failing(str(error))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in polars is no Exception.
        outcomes = job.failing(f"{type(error).__name__}: {error}")
    return [_for_the_caller(outcome, job, workspace) for outcome in outcomes]


def _for_the_caller(outcome: Outcome, job: Job, workspace: Workspace) -> Outcome:
    why, *notes = (as_text(workspace.as_given(text)) for text in (outcome.why, *outcome.notes))
    files = () if outcome.status == FAILED else job.outputs
    return outcome._replace(why=why, notes=tuple(notes), files=files)


@cache
def _load(module: str) -> None:
    """Libraries last as long as the worker, so looking for garbage among them only delays it."""
    gc.disable()
    try:
        import_module(module)
        _share_compiler_lock()
    finally:
        gc.freeze()
        gc.enable()


@cache
def _share_compiler_lock() -> None:
    """Extend numba's compiler lock to all the workers that share its disk cache.

    One worker then compiles each kernel, and the others only load it.
    """
    from filelock import FileLock

    from faultwise.compiled import kernel
    from faultwise.numba_internals import around_compiling, cache_folder

    folder = cache_folder(kernel(_nothing))
    if folder is None:
        return
    turn = FileLock(Path(folder, "compiling.lock"), poll_interval=0.005)

    def wait_for_turn() -> None:
        with suppress(OSError):
            turn.acquire()

    around_compiling(wait_for_turn, turn.release)


def _nothing() -> None:
    """Never compiled; numba only says where it would keep it."""
