"""A record of the finished jobs in an output folder, so that a rerun does only what has changed."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from faultwise.cores import in_threads
from faultwise.errors import FaultwiseError
from faultwise.files import ROWS, replacing
from faultwise.fleet.assets import LEDGER, as_text
from faultwise.fleet.executors import Executor
from faultwise.fleet.jobs import Job, release
from faultwise.fleet.outcomes import Findings, Outcome, Standing, files_of
from faultwise.progress import Progress

EARLIER = "earlier"
_FORMAT = 2  # of a record


class Ledger:
    """A record for each job: what went in, what came out, and the outcomes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._digests: dict[Path, str] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        if self.folder.exists() and not self.folder.is_dir():
            raise FaultwiseError(f"{self.folder}: this is a file; name a folder for the results")
        (self.folder / LEDGER).mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / LEDGER / "lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise FaultwiseError(
                f"{self.folder}: another run is writing here; wait for it, or name another folder"
            ) from None
        try:
            yield
        finally:
            lock.release()

    def check(self, names: Iterable[str], inputs: Iterable[Path]) -> None:
        """Results are named as logs are, so refuse to overwrite what no fleet run wrote."""
        read = set(map(os.path.realpath, inputs))
        for name in names:
            path = self.folder / name
            if os.path.realpath(path) in read:
                raise FaultwiseError(f"{path}: this is also an input; name another folder")
            if (
                path.suffix not in (".fw", ROWS)
                and path.exists()
                and not self._record(name).exists()
            ):
                raise FaultwiseError(
                    f"{path}: no fleet run wrote this, and it would be lost; name another folder"
                )

    def claim(self, name: str) -> Path:
        """The path of a file to write, noted as one that a later run may replace."""
        self._record(name).touch()
        return self.folder / name

    def hash_files(self, paths: Iterable[Path]) -> None:
        """Hash files on all cores. What fails here fails again in its own job's fingerprint."""
        in_threads(self._try_digest, dict.fromkeys(paths))

    def _try_digest(self, path: Path) -> None:
        with suppress(FaultwiseError, OSError):
            self._digests[path] = _digest(path)

    def fingerprint(self, job: Job) -> str:
        """Of contents and settings. Moving or touching a file changes nothing."""
        facts = json.dumps([release(), _FORMAT, job], default=self._plain, sort_keys=True)
        return hashlib.sha256(facts.encode()).hexdigest()

    def finished(self, job: Job, fingerprint: str) -> list[Outcome] | None:
        try:
            record = json.loads(self._record(job.outputs[0]).read_bytes())
            sizes = [(self.folder / name).stat().st_size for name in job.outputs]
            if record["fingerprint"] != fingerprint or record["sizes"] != sizes:
                return None
            return [
                Outcome(
                    asset,
                    status,
                    why,
                    found and Standing(*found),
                    tuple(notes),
                    job.outputs,
                    True,
                    findings and Findings.from_json(findings),
                )
                for asset, status, why, found, notes, _, _, findings in record["outcomes"]
            ]
        except (OSError, LookupError, TypeError, ValueError):
            return None

    def store(self, job: Job, fingerprint: str, outcomes: list[Outcome], scratch: Path) -> None:
        """The record is emptied first and filled last, so a crash between means only a redo."""
        record, sizes = self._record(job.outputs[0]), []
        record.write_bytes(b"")
        for name in job.outputs:
            sizes.append((scratch / name).stat().st_size)
            move_whole(scratch / name, self.claim(name))
        entry = {"fingerprint": fingerprint, "sizes": sizes, "outcomes": outcomes}
        record.write_text(json.dumps(entry))

    def leftovers(self, current: Collection[str]) -> list[Path]:
        """The files that earlier runs wrote, other than the `current` ones."""
        names = {record.stem for record in (self.folder / LEDGER).glob("*.json")}
        # On many file systems, a name in another letter case is the same file.
        twins = {name.casefold(): self.folder / name for name in current}

        def is_left(path: Path) -> bool:
            twin = twins.get(path.name.casefold())
            return path.is_file() and not (twin and twin.exists() and twin.samefile(path))

        return [*filter(is_left, (self.folder / name for name in sorted(names - {*current})))]

    def set_aside(self, path: Path) -> None:
        """Move a result to where it cannot pass for today's, under the time that it was written."""
        written = time.strftime("%Y-%m-%d %H.%M.%S", time.localtime(path.stat().st_mtime))
        folder = self.folder / EARLIER
        folder.mkdir(exist_ok=True)
        names = (f"{path.stem} {written}{f' ({n})' if n else ''}{path.suffix}" for n in count())
        shutil.move(path, next(folder / name for name in names if not (folder / name).exists()))
        self._record(path.name).unlink()

    def _record(self, name: str) -> Path:
        return self.folder / LEDGER / f"{name}.json"

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Path):
            if value not in self._digests:
                self._digests[value] = _digest(value)
            return value.name, self._digests[value]
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if hasattr(value, "to_json"):
            return value.to_json()
        if isinstance(value, Mapping):
            return dict(value)
        if not hasattr(value, "__dict__"):
            return repr(value)
        if "__reduce__" in vars(type(value)):
            return value.__reduce__()[1]
        caches = {name for name, kind in vars(type(value)).items() if type(kind) is cached_property}
        return {name: part for name, part in vars(value).items() if name not in caches}


def move_whole(made: Path, target: Path) -> None:
    """Even from another disk, the target is replaced whole or not at all."""
    with replacing(target) as draft:
        shutil.copyfile(made, draft)
    made.unlink()


def _digest(path: Path) -> str:
    # Opening a pipe would wait for ever.
    if path.exists() and not path.is_file():
        raise FaultwiseError(f"{path}: this is not a plain file; replace it with one")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def complete(
    jobs: Sequence[Job], ledger: Ledger, executor: Executor, redo: bool, progress: Progress
) -> list[Outcome]:
    """Run the jobs that are not finished, and record each result as it comes."""
    outcomes, pending, fingerprints, sizes = list[Outcome](), [], {}, {}
    progress("Looking for changes", 0.0)
    ledger.hash_files(path for job in jobs for path in job.inputs())
    for job in jobs:
        try:
            if problem := job.assets[0].problem:
                raise FaultwiseError(problem)
            fingerprint = fingerprints[job.outputs] = ledger.fingerprint(job)
            sizes[job.outputs] = sum(path.stat().st_size for path in job.inputs())
        except (FaultwiseError, OSError) as error:
            why = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
            outcomes += job.failing(as_text(why))
            continue
        if not redo and (earlier := ledger.finished(job, fingerprint)):
            outcomes += earlier
        else:
            pending.append(job)
    # With the largest first, no worker is left alone with a long job at the end.
    pending.sort(key=lambda job: -sizes[job.outputs])
    waiting = (
        "the cluster's workers" if executor.scheduler else "workers, which compile on first use"
    )
    progress(f"Waiting for {waiting}", 0.0)
    with closing(executor.run(pending, progress)) as results:
        for job, own in results:
            if files_of(own):
                ledger.store(job, fingerprints[job.outputs], own, executor.scratch)
            outcomes += own
    progress(f"Finished {len(outcomes):,} assets", 1.0)
    return outcomes
