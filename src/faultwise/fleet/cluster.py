"""Jobs on a Dask cluster."""

import os
import pickle
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from faultwise.errors import FaultwiseError, require_extra
from faultwise.fleet.jobs import Desk, Job, release
from faultwise.fleet.local import KILLED
from faultwise.fleet.outcomes import Outcome, files_of
from faultwise.fleet.worker import LOADING, perform, thread_limits

_CONNECT_SECONDS = 10


def run_on_cluster(
    jobs: Sequence[Job], workers: int | None, scheduler: Any, scratch: Path
) -> Generator[tuple[Job, list[Outcome]]]:
    """Outcomes as they come. `scheduler` is an address, a cluster or a client.

    A job carries its files, which stay with the scheduler until it is done, so Dask can repeat the
    work of a worker that dies. Few more are sent than can run, to bound the scheduler's memory.
    """
    with _connect(scheduler) as client:
        from distributed import KilledWorker, as_completed

        waiting, running = deque(jobs), dict[Any, Job]()
        finished = as_completed(loop=client.loop)
        try:
            while waiting or running:
                room = workers or 2 + sum(client.nthreads().values())
                while waiting and len(running) < room:
                    job = waiting.popleft()
                    try:
                        parcel = _pack(job)
                    except OSError as error:
                        yield job, job.failing(f"{error.filename}: {error.strerror}")
                        continue
                    future = _submit(client, parcel)
                    running[future] = job
                    finished.add(future)
                if running:
                    future = next(finished)
                    try:
                        outcomes, files = future.result()
                    except KilledWorker:
                        outcomes, files = running[future].failing(KILLED), {}
                    for name, content in files.items():
                        (scratch / name).write_bytes(content)
                    yield running.pop(future), outcomes
        except FaultwiseError:
            raise
        except (CancelledError, Exception) as error:
            cause = getattr(error, "reason", None) or " ".join(repr(error).split())[:200]
            raise FaultwiseError(
                f"the cluster failed: {cause}; check that it is up and has Faultwise on every "
                "machine, then run again to continue"
            ) from error
        finally:
            with suppress(Exception):
                for future in running:
                    future.release()


def _pack(job: Job) -> bytes:
    """The job with its inputs, for a worker that may see none of the caller's files."""
    return pickle.dumps((job, {path: path.read_bytes() for path in job.inputs()}))


def _perform_packed(parcel: bytes, callers_release: str) -> tuple[list[Outcome], dict[str, bytes]]:
    """The outcomes, and the content of each file that they name."""
    from distributed import get_worker

    if callers_release != release():
        raise FaultwiseError(
            f"a worker has Faultwise {release()}, not {callers_release}; install the same on all"
        )
    # Libraries read these as they load, which unpickling sets off. A cluster's own settings stand.
    for name, limit in thread_limits(1).items():
        os.environ.setdefault(name, limit)
    with LOADING:
        job, contents = pickle.loads(parcel)
    # Dask clears a dead worker's own folder when the next one starts.
    with TemporaryDirectory(dir=get_worker().local_directory) as folder:
        copies = {path: Path(folder, "in", str(at), path.name) for at, path in enumerate(contents)}
        for path, copy in copies.items():
            copy.parent.mkdir(parents=True)
            copy.write_bytes(contents.pop(path))
        outcomes = perform(job, Desk(Path(folder), copies))
        return outcomes, {name: Path(folder, name).read_bytes() for name in files_of(outcomes)}


def _submit(client: Any, parcel: bytes) -> Any:
    with warnings.catch_warnings():
        # Dask advises scattering large inputs, but those are lost with the worker that holds them.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_perform_packed, parcel, release(), pure=False)


def _connect(scheduler: Any) -> AbstractContextManager[Any]:
    require_extra("dask", "distributed", "a scheduler")
    from distributed import Client

    if isinstance(scheduler, Client):
        return nullcontext(scheduler)
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise FaultwiseError(
            f"no Dask scheduler answers at {scheduler} ({error}); give the address that it "
            "printed, such as tcp://127.0.0.1:8786"
        ) from error
