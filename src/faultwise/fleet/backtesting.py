"""A backtest as users call it, on files or on a fleet."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultwise.errors import FaultwiseError
from faultwise.fleet.assets import natural
from faultwise.fleet.executors import Executor, scratch_folder
from faultwise.fleet.jobs import Job
from faultwise.fleet.models import examine, read_model
from faultwise.fleet.operations import diagnosis_jobs
from faultwise.logs.options import LogOptions
from faultwise.progress import Progress, silent

if TYPE_CHECKING:
    from faultwise.diagnoser.cases.backtest import Backtest, Timeline
    from faultwise.logs import Table
    from faultwise.logs.timing.durations import Duration


def backtest(
    model: Any,
    logs: Any,
    failures: Table,
    *,
    horizon: Duration = "60d",
    notice: Duration = 0,
    failure_cost: float | None = None,
    repair_cost: float | None = None,
    visit_cost: float | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: Progress = silent,
    **options: Any,
) -> Backtest:
    """Set a model's cases against a logbook with an asset, a time and a component in each row.

    A warning counts from `horizon` to `notice` before a failure. `model` and `logs` are as for
    `Diagnoser.examine` or for `diagnose_fleet`, and so are the `options`.
    """
    from faultwise.diagnoser.cases.backtest import Criteria, score, timelines_of

    criteria = Criteria.of(horizon, notice, failure_cost, repair_cost, visit_cost)
    reading = LogOptions.of(options)
    if _is_folder(logs) or isinstance(logs, Mapping):
        besides = [failures] if isinstance(failures, str | os.PathLike) else []
        with scratch_folder() as scratch:
            jobs, notes = diagnosis_jobs(model, logs, besides, reading, scratch)
            timelines = _fleet_timelines(
                jobs, Executor(workers, scheduler, scratch), notes, progress
            )
    elif _is_folder(model):
        raise FaultwiseError(
            f"{model}: a folder of models needs a folder of assets; name one model"
        )
    else:
        model = read_model(model) if isinstance(model, str | os.PathLike) else model
        found = examine(model, logs, progress=progress, **options)
        timelines, notes = timelines_of(found), list(found.remarks)
    result = score(timelines, failures, criteria, reading)
    return replace(result, notes=(*result.notes, *notes))


def _is_folder(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and Path(given).expanduser().is_dir()


def _fleet_timelines(
    jobs: Sequence[Job], executor: Executor, notes: list[str], progress: Progress
) -> list[Timeline]:
    """An asset that cannot be diagnosed is added to the `notes`."""
    from faultwise.diagnoser.cases.backtest import Timeline, of_one_asset

    sound = [job for job in jobs if not job.assets[0].problem]
    outcomes = [job.failing(why)[0] for job in jobs if (why := job.assets[0].problem)]
    outcomes += [outcome for _, own in executor.run(sound, progress) for outcome in own]
    timelines = []
    for one in sorted(outcomes, key=lambda one: natural(one.asset)):
        if one.findings:
            runs = list(map(Timeline.from_json, json.loads(one.findings.timelines)))
            timelines += of_one_asset(runs, one.asset)
        else:
            notes.append(f"Left out, {one.asset}: {one.why}")
    if not timelines:
        raise FaultwiseError(f"no asset could be diagnosed; {one.asset}: {one.why}")
    return timelines
