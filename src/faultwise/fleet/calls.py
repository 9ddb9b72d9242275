"""Fitting and diagnosing a fleet, as users call them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from faultwise.errors import FaultwiseError, listing
from faultwise.files import PathLike, check_output
from faultwise.fleet.assets import LEDGER, Asset, Assets, Fleet, as_text, find_assets
from faultwise.fleet.jobs import Diagnose, Fit, Job, side_files
from faultwise.fleet.ledger import EARLIER, Ledger, move_whole
from faultwise.fleet.local import scratch_folder
from faultwise.fleet.outcomes import FAILED, Outcome, Summary, files_of, urgency
from faultwise.fleet.periods import deal
from faultwise.fleet.running import Crew, complete
from faultwise.logs.options import LogOptions
from faultwise.progress import Progress, silent

if TYPE_CHECKING:
    from faultwise.diagnoser import Diagnoser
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
    workers: int | None = None,
    scheduler: Any = None,
    redo: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Write a model for each asset into the folder `output`.

    With `shared`, or if `output` ends in .fw, write one model of them all to that file. `assets`
    is a folder with a file or subfolder for each, or maps their names to tables. The `options`
    are the fields of `LogOptions`, and the knowledge that `Diagnoser.fit` takes.
    """
    from faultwise.diagnoser.knowledge.background import KEYWORDS, Background

    known = {name: options.pop(name) for name in KEYWORDS if name in options}
    background = Background().given(**known)
    reading, target = LogOptions.of(options), _path(output)
    shared = shared or target.suffix.lower() == ".fw"
    description = _description(ontology, bind)
    tables = {name: table for name in _PERIODS if (table := getattr(reading, name)) is not None}
    files = [table for table in tables.values() if isinstance(table, str | os.PathLike)]
    files += side_files(description)
    files += [known[name] for name in ("signals", "rules", "arcs") if _is_file(known.get(name))]
    if not shared:
        _check_folder(target, assets)
    with scratch_folder() as scratch:
        crew = Crew(workers, scheduler, scratch)
        fleet = find_assets(assets, [target, *files], scratch)
        notes, periods = list(fleet.notes), {}
        for option, table in tables.items():
            periods[option], remarks = deal(table, fleet.assets, reading, option)
            notes += remarks

        def job(own: Sequence[Asset], name: str) -> Fit:
            dealt = {
                option: {asset.name: owned[asset.name] for asset in own}
                for option, owned in periods.items()
            }
            settings = false_alarms, seed, description, background, dealt
            return Fit(tuple(own), (name,), _settings(reading), *settings)

        if shared:
            check_output(target, [*files, *(log for one in fleet.assets for log in one.logs)])
            return _fit_shared(job(fleet.assets, "shared.fw"), target, crew, notes, progress)
        jobs = [job([asset], f"{asset.stem}.fw") for asset in fleet.assets]
        return _summarised(jobs, target / _FIT_SUMMARY, crew, redo, notes, progress)


def diagnose_fleet(
    models: PathLike | Diagnoser,
    assets: Assets,
    output: PathLike,
    *,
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
    an HTML page for each asset.
    """
    reading, target = LogOptions.of(options), _path(output)
    if format not in FORMATS:
        raise FaultwiseError(f"no format {format!r}; choose from {listing(FORMATS)}")
    _check_folder(target, assets)
    with scratch_folder() as scratch:
        crew = Crew(workers, scheduler, scratch)
        if isinstance(models, str | os.PathLike):
            source = _path(models)
        else:
            models.save(source := scratch / "shared.fw")
        if not source.exists():
            raise FaultwiseError(f"{source}: not found; name the folder or model that `fit` wrote")
        fleet = find_assets(assets, [target, source], scratch)
        pairs, notes = _paired(fleet, source)
        endings = [format, "html"] if reports else [format]
        jobs = [
            Diagnose(
                (asset,),
                tuple(f"{asset.stem}.{ending}" for ending in endings),
                _settings(reading),
                model,
                not source.is_dir(),
                probabilities,
            )
            for asset, model in pairs
        ]
        return _summarised(jobs, target / _SUMMARY, crew, redo, notes, progress)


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
    if given is None:
        return None
    bindings, skeleton = given.bindings, given.options.skeleton
    return replace(
        given,
        bindings=bindings if isinstance(bindings, Mapping) else _path(bindings),
        options=replace(given.options, skeleton=skeleton and _path(skeleton)),
    )


def _paired(fleet: Fleet, source: Path) -> tuple[list[tuple[Asset, Path]], list[str]]:
    """Each asset with its model, and notes."""
    if not source.is_dir():
        return [(asset, source) for asset in fleet.assets], list(fleet.notes)
    spare = {path.stem.casefold(): path for path in sorted(source.glob("[!.]*.fw"))}
    if not spare:
        raise FaultwiseError(f"{source}: holds no model; name the folder that `fit` wrote")
    pairs = []
    for asset in fleet.assets:
        model = spare.pop(asset.stem.casefold(), None)
        missing = "" if model else f"{source} has no model of it; run `fit` on its history"
        pairs.append((replace(asset, trouble=asset.trouble or missing), model or source))
    unseen = [as_text(unquote(path.stem)) for path in spare.values()]
    return pairs, [*fleet.notes, *[f"A model but no log: {listing(unseen)}"] * bool(unseen)]


def _summarised(
    jobs: Sequence[Job], path: Path, crew: Crew, redo: bool, notes: list[str], progress: Progress
) -> Summary:
    from faultwise.logs import write_table

    ledger = Ledger(path.parent)
    outputs = [path.name, *(name for job in jobs for name in job.outputs)]
    ledger.check(outputs, (file for job in jobs for file in job.inputs()))
    with ledger.held():
        outcomes = complete(jobs, ledger, crew, redo, progress)
        leftovers = ledger.leftovers({_SUMMARY, _FIT_SUMMARY, *files_of(outcomes)})
        # An old model is still of use, but an old diagnosis would pass for today's.
        models = [file for file in leftovers if file.suffix == ".fw"]
        if path.name == _FIT_SUMMARY:
            notes += _noted("Not fitted now, so the earlier model stays", models)
        else:
            stale = [file for file in leftovers if file.suffix != ".fw"]
            for file in stale:
                ledger.set_aside(file)
            notes += _noted(f"Not of this run, so moved to {ledger.folder / EARLIER}", stale)
        summary = _ranked(outcomes, path, notes)
        write_table(summary.table(), ledger.claim(path.name))
    return summary


def _noted(remark: str, files: list[Path]) -> list[str]:
    return [f"{remark}: {listing(file.name for file in files)}"] if files else []


def _fit_shared(job: Fit, path: Path, crew: Crew, notes: list[str], progress: Progress) -> Summary:
    troubles = {
        asset.name: asset.trouble
        or next((f"{log}: cannot be read; check the file" for log in _unreadable(asset)), "")
        for asset in job.assets
    }
    outcomes = [Outcome(name, FAILED, as_text(why)) for name, why in troubles.items() if why]
    sound = tuple(asset for asset in job.assets if not troubles[asset.name])
    progress(f"Fitting one model to {len(sound):,} assets", 0.0)
    for _, fitted in crew.run([replace(job, assets=sound)] if sound else []):
        for name in files_of(fitted):
            move_whole(crew.scratch / name, path)
        outcomes += [one._replace(files=one.files and (path.name,)) for one in fitted]
    progress("Finished", 1.0)
    return _ranked(outcomes, path, notes)


def _unreadable(asset: Asset) -> list[Path]:
    return [log for log in asset.logs if not (os.access(log, os.R_OK) and log.is_file())]


def _ranked(outcomes: Iterable[Outcome], path: Path, notes: list[str]) -> Summary:
    return Summary(tuple(sorted(outcomes, key=urgency)), path, tuple(notes))
