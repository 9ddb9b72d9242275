"""Fitting, updating and diagnosing a fleet, as users call them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from faultwise.errors import FaultwiseError, listing
from faultwise.files import ROWS, PathLike, check_output, replacing, rows_beside
from faultwise.fleet.assets import (
    LEDGER,
    Asset,
    Assets,
    Fleet,
    Periods,
    as_text,
    find_assets,
    periods_by_asset,
    verdicts_by_asset,
)
from faultwise.fleet.executors import Executor, scratch_folder
from faultwise.fleet.jobs import FLEET_PAGE, Diagnose, Fit, Job, Update, side_files, with_side_files
from faultwise.fleet.ledger import EARLIER, Ledger, complete, move_whole
from faultwise.fleet.models import model_files
from faultwise.fleet.outcomes import FAILED, Outcome, Summary, files_of, urgency
from faultwise.fleet.triage import triage_with_sisters
from faultwise.logs.options import LogOptions
from faultwise.progress import Progress, silent

if TYPE_CHECKING:
    from faultwise.diagnoser import Diagnoser
    from faultwise.diagnoser.cases.verdicts import Verdict
    from faultwise.logs import Table
    from faultwise.ontology import Description

FORMATS = ("csv", "tsv", "parquet", "jsonl")
_SUMMARY, _FIT_SUMMARY = "summary.csv", "fit-summary.csv"
_PERIODS = ("events", "exclude")


def fit_fleet(
    assets: Assets,
    output: PathLike,
    *,
    shared: bool = False,
    false_alarms: float = 0.01,
    seed: int = 0,
    ontology: Any = None,
    bind: PathLike | Mapping[str, str] | None = None,
    like: PathLike | Diagnoser | None = None,
    keep_all: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    redo: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Write a model for each asset into the folder `output`.

    With `shared`, or if `output` ends in .fw, write one model of them all to that file. `assets`
    is a folder with a file or subfolder for each, or maps their names to tables. The `options`
    are the fields of `LogOptions`, and the knowledge that `Diagnoser.fit` takes. `like` is one
    model of their sisters, from which each starts.
    """
    from faultwise.diagnoser.knowledge.background import KEYWORDS, Background

    known = {name: options.pop(name) for name in KEYWORDS if name in options}
    reading, target = LogOptions.of(options), _path(output)
    background = Background().given(**known, reading=reading)
    shared = shared or target.suffix.lower() == ".fw"
    description = _description(ontology, bind)
    files = _period_files(reading)
    files += side_files(description)
    files += [known[name] for name in ("signals", "rules", "arcs") if _is_file(known.get(name))]
    if not shared:
        _check_folder(target, assets)
    with scratch_folder() as scratch:
        executor = Executor(workers, scheduler, scratch)
        sisters = None if like is None else _model_source(like, scratch)
        if sisters and sisters.is_dir():
            raise FaultwiseError(f"{sisters}: --like takes one model; fit one to the sisters")
        files += filter(None, [sisters])
        fleet = find_assets(assets, [target, *files], scratch)
        notes = list(fleet.notes)
        periods = _periods_of_assets(reading, fleet, notes)

        def job(own: Sequence[Asset], name: str) -> Fit:
            settings = false_alarms, seed, description, background, periods(own), sisters, keep_all
            return Fit(tuple(own), (name, name + ROWS), _settings(reading), *settings)

        if shared:
            check_output(target, [*files, *(log for one in fleet.assets for log in one.logs)])
            return _fit_shared(job(fleet.assets, "shared.fw"), target, executor, notes, progress)
        jobs = [job([asset], f"{asset.stem}.fw") for asset in fleet.assets]
        return _run_and_summarise(jobs, target / _FIT_SUMMARY, executor, redo, notes, progress)


def update_fleet(
    models: PathLike | Diagnoser,
    assets: Assets,
    output: PathLike,
    *,
    cases: Table | Sequence[Verdict] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    redo: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Write each asset's model, refitted on its new logs, into another folder `output`.

    `cases` is the table of `diagnose_fleet`, with verdicts. A model that is not updated is copied.
    """
    reading, target = LogOptions.of(options), _path(output)
    if target.suffix.lower() == ".fw" and not target.is_dir():
        raise FaultwiseError(f"{target}: each asset gets a model of its own; name a folder")
    _check_folder(target, assets)
    with scratch_folder() as scratch:
        executor, source = Executor(workers, scheduler, scratch), _model_source(models, scratch)
        if target.exists() and target.samefile(source):
            raise FaultwiseError(f"{target}: this is also an input; name another folder")
        files: list[Any] = [*_period_files(reading), *filter(_is_file, [cases])]
        fleet = find_assets(assets, [target, source, *files], scratch)
        verdicts, (pairs, notes) = verdicts_by_asset(cases, fleet.assets), _paired(fleet, source)
        periods = _periods_of_assets(reading, fleet, notes)
        jobs = [
            Update(
                (asset,),
                (f"{asset.stem}.fw", f"{asset.stem}.fw{ROWS}"),
                _settings(reading),
                model,
                not source.is_dir(),
                tuple(verdicts[asset.name]),
                periods([asset]),
            )
            for asset, model in pairs
        ]
        _check_apart(files, target, [_FIT_SUMMARY])
        summary = _run_and_summarise(jobs, target / _FIT_SUMMARY, executor, redo, notes, progress)
    copied = _copy_missing(source, target) if len(summary.failed) < len(jobs) else []
    return replace(summary, notes=(*summary.notes, *_noted("Not updated, so copied", copied)))


def diagnose_fleet(
    models: PathLike | Diagnoser,
    assets: Assets,
    output: PathLike,
    *,
    cases: PathLike | None = None,
    probabilities: bool = False,
    reports: bool = False,
    format: str = "csv",
    workers: int | None = None,
    scheduler: Any = None,
    redo: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Write each asset's diagnosis into the folder `output`, and rank them in summary.csv.

    `models` is the folder that `fit_fleet` wrote, or one model or network for all. `reports` adds
    HTML pages for the fleet and each asset, and `cases` names a file for the cases of them all.
    """
    reading, target = LogOptions.of(options), _path(output)
    if format not in FORMATS:
        raise FaultwiseError(f"no format {format!r}; choose from {listing(FORMATS)}")
    _check_folder(target, assets)
    sheets = [] if cases is None else [_path(cases)]
    with scratch_folder() as scratch:
        executor = Executor(workers, scheduler, scratch)
        endings = [format, "html"] if reports else [format]
        jobs, notes = diagnosis_jobs(models, assets, [target, *sheets], reading, scratch)
        jobs = [
            replace(
                job,
                outputs=tuple(f"{job.assets[0].stem}.{ending}" for ending in endings),
                probabilities=probabilities,
            )
            for job in jobs
        ]
        _check_apart(sheets, target, [_SUMMARY, *(name for job in jobs for name in job.outputs)])
        for sheet in sheets:
            _check_cases(sheet, target, jobs)
        summary = _run_and_summarise(
            jobs, target / _SUMMARY, executor, redo, notes, progress, reports
        )
        for sheet in sheets:
            from faultwise.logs import write_table

            # Verdicts may have been saved into it meanwhile.
            _check_cases(sheet, target, jobs)
            write_table(summary.cases, sheet)
    return summary


def diagnosis_jobs(
    models: PathLike | Diagnoser,
    assets: Assets,
    besides: Sequence[PathLike],
    reading: LogOptions,
    scratch: Path,
) -> tuple[list[Diagnose], list[str]]:
    """One for each asset, with no outputs yet; and notes."""
    source = _model_source(models, scratch)
    pairs, notes = _paired(find_assets(assets, [source, *besides], scratch), source)
    settings, is_shared = _settings(reading), not source.is_dir()
    return [Diagnose((one,), (), settings, model, is_shared, False) for one, model in pairs], notes


def _model_source(models: PathLike | Diagnoser, scratch: Path) -> Path:
    if isinstance(models, str | os.PathLike):
        source = _path(models)
    else:
        models.save(source := scratch / "given.fw")
    if not source.exists():
        raise FaultwiseError(f"{source}: not found; name the folder or model that `fit` wrote")
    return source


def _check_apart(files: Iterable[Any], target: Path, results: Iterable[str]) -> None:
    names = {name.casefold() for name in results}
    for file in map(_path, files):
        if file.resolve().parent == target.resolve() and file.name.casefold() in names:
            raise FaultwiseError(f"{file}: this is also a result; name another file")


def _check_cases(path: Path, target: Path, jobs: Sequence[Job]) -> None:
    from faultwise.diagnoser.cases.verdicts import keep_verdicts

    if path.suffix.lower().lstrip(".") not in FORMATS:
        raise FaultwiseError(f"{path}: the cases are a table; end its name in .csv")
    if target.exists() or path.resolve().parent != target.resolve():
        check_output(path, (file for job in jobs for file in job.inputs()))
    keep_verdicts(path)


def _copy_missing(source: Path, target: Path) -> list[Path]:
    """Copy the models that were not updated, so that the new folder can replace the old."""
    present = {path.name.casefold() for path in target.glob("*.fw")}
    models = model_files(source).values() if source.is_dir() else ()
    missing = [path for path in models if path.name.casefold() not in present]
    for path in missing:
        for file in filter(Path.is_file, (rows_beside(path), path)):
            with replacing(target / file.name) as draft:
                shutil.copyfile(file, draft)
    return missing


def _period_files(reading: LogOptions) -> list[Any]:
    tables = (getattr(reading, option) for option in _PERIODS)
    return [table for table in tables if isinstance(table, str | os.PathLike)]


def _periods_of_assets(
    reading: LogOptions, fleet: Fleet, notes: list[str]
) -> Callable[[Sequence[Asset]], dict[str, dict[str, Periods]]]:
    """A function from assets to their periods, by option and then by name. Adds to `notes`."""
    by_asset = {}
    for option in _PERIODS:
        if (table := getattr(reading, option)) is not None:
            by_asset[option], remarks = periods_by_asset(table, fleet.assets, reading, option)
            notes += remarks
    return lambda own: {
        option: {asset.name: owned[asset.name] for asset in own}
        for option, owned in by_asset.items()
    }


def _is_file(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and Path(given).is_file()


def _path(given: PathLike) -> Path:
    return Path(given).expanduser()


def _check_folder(target: Path, assets: Assets) -> None:
    if target.suffix.lower().lstrip(".") in FORMATS and not target.is_dir():
        raise FaultwiseError(f"{target}: a fleet gives a file for each asset; name a folder")
    is_inside = isinstance(assets, str | os.PathLike) and target.resolve().is_relative_to(
        _path(assets).resolve()
    )
    if is_inside and any(target.glob("*")) and not (target / LEDGER).is_dir():
        raise FaultwiseError(f"{target}: results would mix with the logs; name another folder")


def _settings(reading: LogOptions) -> dict[str, Any]:
    names = (field.name for field in fields(reading) if field.name not in _PERIODS)
    return {name: value for name in names if (value := getattr(reading, name)) not in (None, ())}


def _description(ontology: Any, bind: PathLike | Mapping[str, str] | None) -> Description | None:
    """With its files as paths, which is how a fingerprint knows to read them."""
    if ontology is None and bind is None:
        return None
    from faultwise.diagnoser.preparing import described

    given = described(ontology, bind)
    return given and with_side_files(given, _path)


def _paired(fleet: Fleet, source: Path) -> tuple[list[tuple[Asset, Path]], list[str]]:
    """Each asset with its model, and notes."""
    if not source.is_dir():
        return [(asset, source) for asset in fleet.assets], list(fleet.notes)
    spare, pairs = model_files(source), []
    for asset in fleet.assets:
        model = spare.pop(asset.stem.casefold(), None)
        missing = "" if model else f"{source} has no model of it; run `fit` on its history"
        pairs.append((replace(asset, problem=asset.problem or missing), model or source))
    unseen = [as_text(unquote(path.stem)) for path in spare.values()]
    return pairs, [*fleet.notes, *[f"A model but no log: {listing(unseen)}"] * bool(unseen)]


def _run_and_summarise(
    jobs: Sequence[Job],
    path: Path,
    executor: Executor,
    redo: bool,
    notes: list[str],
    progress: Progress,
    has_page: bool = False,
) -> Summary:
    from faultwise.logs import write_table

    ledger, pages = Ledger(path.parent), [FLEET_PAGE] * has_page
    outputs = [path.name, *pages, *(name for job in jobs for name in job.outputs)]
    ledger.check(outputs, (file for job in jobs for file in job.inputs()))
    with ledger.held():
        outcomes = triage_with_sisters(complete(jobs, ledger, executor, redo, progress))
        leftovers = ledger.leftovers({_SUMMARY, _FIT_SUMMARY, *pages, *files_of(outcomes)})
        # An old model is still of use, but an old diagnosis would pass for today's.
        models = [file for file in leftovers if file.suffix == ".fw"]
        if path.name == _FIT_SUMMARY:
            notes += _noted("Not fitted now, so the earlier model stays", models)
        else:
            stale = [file for file in leftovers if file.suffix not in (".fw", ROWS)]
            for file in stale:
                ledger.set_aside(file)
            notes += _noted(f"Not of this run, so moved to {ledger.folder / EARLIER}", stale)
        summary = _ranked(outcomes, path, notes)
        write_table(summary.table(), ledger.claim(path.name))
        for name in pages:
            from faultwise.report import Member, write_fleet_report

            members = [
                Member(one.asset, one.status, one.why, one.notes, next(iter(one.files[1:]), None))
                for one in summary.outcomes
            ]
            write_fleet_report(members, summary.cases, notes, ledger.claim(name))
    return summary


def _noted(remark: str, files: list[Path]) -> list[str]:
    return [f"{remark}: {listing(file.name for file in files)}"] if files else []


def _fit_shared(
    job: Fit, path: Path, executor: Executor, notes: list[str], progress: Progress
) -> Summary:
    problems = {
        asset.name: asset.problem
        or next((f"{log}: cannot be read; check the file" for log in _unreadable(asset)), "")
        for asset in job.assets
    }
    outcomes = [Outcome(name, FAILED, as_text(why)) for name, why in problems.items() if why]
    sound = tuple(asset for asset in job.assets if not problems[asset.name])
    progress(f"Fitting one model to {len(sound):,} assets", 0.0)
    for _, fitted in executor.run([replace(job, assets=sound)] if sound else []):
        if files_of(fitted):
            move_whole(rows_beside(executor.scratch / job.outputs[0]), rows_beside(path))
            move_whole(executor.scratch / job.outputs[0], path)
        outcomes += [one._replace(files=one.files and (path.name,)) for one in fitted]
    progress("Finished", 1.0)
    return _ranked(outcomes, path, notes)


def _unreadable(asset: Asset) -> list[Path]:
    return [log for log in asset.logs if not (os.access(log, os.R_OK) and log.is_file())]


def _ranked(outcomes: Iterable[Outcome], path: Path, notes: list[str]) -> Summary:
    return Summary(tuple(sorted(outcomes, key=urgency)), path, tuple(notes))
