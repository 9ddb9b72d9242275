"""Running jobs on the cores of this machine or on a Dask cluster."""

import os
import pickle
import signal
import threading
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from typing import Any

from faultwise.cores import heed_interrupts, usable_cores
from faultwise.errors import FaultwiseError, require_extra
from faultwise.fleet.jobs import Job, Workspace, release
from faultwise.fleet.outcomes import Outcome, files_of
from faultwise.fleet.worker import LOADING, perform, thread_limits
from faultwise.progress import Progress, silent

_ATTEMPTS = 3
_KILLED = "its worker was killed every time, most likely for lack of memory; use fewer workers"
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Executor:
    workers: int | None
    scheduler: Any
    scratch: Path
    """Where a job's files are once it is done. Only the caller writes to its own folders."""

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise FaultwiseError(f"workers must be 1 or more, not {self.workers}")

    def run(
        self, jobs: Sequence[Job], progress: Progress = silent
    ) -> Generator[tuple[Job, list[Outcome]]]:
        """Outcomes as they come. Closing the generator stops the work."""
        if not jobs:
            return
        if self.scheduler is None:
            results = run_locally(jobs, self.workers, self.scratch)
        else:
            results = _run_on_cluster(jobs, self.workers, self.scheduler, self.scratch)
        with closing(results):
            for done, (job, outcomes) in enumerate(results, 1):
                yield job, outcomes
                progress(f"{done:,} of {len(jobs):,}: {job.assets[0].name}", done / len(jobs))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, which loky's tracker removes if this process is killed."""
    from loky.backend import resource_tracker

    with TemporaryDirectory(prefix="faultwise-") as name:
        resource_tracker.register(name, "folder")
        try:
            yield Path(name)
        finally:
            resource_tracker.unregister(name, "folder")


def run_locally(
    jobs: Sequence[Job], workers: int | None, scratch: Path
) -> Generator[tuple[Job, list[Outcome]]]:
    """A worker is one core; by default, spare cores are shared out.

    Each worker has an executor of its own, because a death breaks an executor and all its work.
    They are loky's, which run nothing of the caller's script and so need no `__main__` guard.
    """
    import loky

    cores = workers or usable_cores()
    count = min(cores, len(jobs))
    limits = thread_limits(1 if workers else cores // count)
    waiting = deque((job, 1) for job in jobs)
    running: dict[Future[list[Outcome]], tuple[Any, Job, int]] = {}
    executors, workspace, earlier = [], Workspace(scratch), set(threading.enumerate())

    def hand_out(executor: Any = None) -> None:
        if executor is None:
            executor = loky.ProcessPoolExecutor(
                1, env=limits, initializer=_start_worker, initargs=(os.getpid(),)
            )
            executors.append(executor)
        try:
            # Ctrl-C reaches only the main thread, so it cannot leave a worker half started.
            with ThreadPoolExecutor(1, initializer=_block_interrupts) as aside:
                future = aside.submit(executor.submit, perform, waiting[0][0], workspace).result()
            running[future] = executor, *waiting.popleft()
        except BrokenExecutor:
            hand_out()

    try:
        for _ in range(count):
            hand_out()
        while running:
            heed_interrupts()
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            executor, job, attempt = running.pop(future)
            outcomes = None
            try:
                outcomes = future.result()
            except BrokenExecutor:
                executor = None
                if attempt < _ATTEMPTS:
                    waiting.append((job, attempt + 1))
                else:
                    outcomes = job.failing(_KILLED)
            if waiting:
                hand_out(executor)
            if outcomes:
                yield job, outcomes
    finally:
        for executor in executors:
            executor.shutdown(kill_workers=True)
        # loky leaves these to free its semaphores, and reports a leak if Python exits meanwhile.
        for thread in set(threading.enumerate()) - earlier:
            if thread.name == "QueueFeederThread":
                thread.join(1)


def _block_interrupts() -> None:
    """A process inherits this from the thread that starts it, and so loads without a traceback."""
    if hasattr(signal, "pthread_sigmask"):
        from multiprocessing import resource_tracker

        resource_tracker.ensure_running()  # loky would start it, which unblocks the signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _start_worker(caller: int) -> None:
    """Leave Ctrl-C to the caller, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow() -> None:
        while os.getppid() == caller:
            sleep(1)
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


def _run_on_cluster(
    jobs: Sequence[Job], workers: int | None, scheduler: Any, scratch: Path
) -> Generator[tuple[Job, list[Outcome]]]:
    """`scheduler` is an address, a cluster or a client.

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
                        payload = _pack(job)
                    except OSError as error:
                        yield job, job.failing(f"{error.filename}: {error.strerror}")
                        continue
                    future = _submit(client, payload)
                    running[future] = job
                    finished.add(future)
                if running:
                    future = next(finished)
                    try:
                        outcomes, files = future.result()
                    except KilledWorker:
                        outcomes, files = running[future].failing(_KILLED), {}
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


def _perform_packed(payload: bytes, callers_release: str) -> tuple[list[Outcome], dict[str, bytes]]:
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
        job, contents = pickle.loads(payload)
    # Dask clears a dead worker's own folder when the next one starts.
    with TemporaryDirectory(dir=get_worker().local_directory) as folder:
        copies = {path: Path(folder, "in", str(at), path.name) for at, path in enumerate(contents)}
        for path, copy in copies.items():
            copy.parent.mkdir(parents=True)
            copy.write_bytes(contents.pop(path))
        outcomes = perform(job, Workspace(Path(folder), copies))
        return outcomes, {name: Path(folder, name).read_bytes() for name in files_of(outcomes)}


def _submit(client: Any, payload: bytes) -> Any:
    with warnings.catch_warnings():
        # Dask advises scattering large inputs, but those are lost with the worker that holds them.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_perform_packed, payload, release(), pure=False)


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
