"""The work on one asset. A job writes only to the workspace that it is given."""

from __future__ import annotations

import os
import threading
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from faultwise.errors import FaultwiseError, listing
from faultwise.files import PathLike, rows_beside
from faultwise.fleet.assets import Asset, Periods, joined_periods
from faultwise.fleet.models import examine, read_model
from faultwise.fleet.outcomes import FAILED, FITTED, Outcome

if TYPE_CHECKING:
    from faultwise.diagnoser import Diagnosed, Diagnoser
    from faultwise.diagnoser.cases.verdicts import Verdict
    from faultwise.diagnoser.knowledge.background import Background
    from faultwise.ontology import Description

FLEET_PAGE = "summary.html"
_USUAL_FALSE_ALARMS = 0.01
# Python's warnings are global, and a cluster's worker may have several threads.
_RECORDING = threading.Lock()


class FleetError(FaultwiseError):
    """An error in an input that all assets share. It ends the run, and earlier results stay."""


@contextmanager
def _shared_by_all() -> Iterator[None]:
    try:
        yield
    except FaultwiseError as error:
        raise FleetError(str(error)) from None


@cache
def release() -> str:
    """Results hold for one version of Faultwise."""
    from importlib.metadata import version

    return version("faultwise")


class Workspace(NamedTuple):
    """Where a worker finds a job's inputs, and leaves its results."""

    folder: Path
    copies: Mapping[Path, Path] = {}
    """Of the caller's files, where the worker was sent them."""

    def find(self, path: PathLike) -> Path:
        return self.copies.get(Path(path), Path(path))

    def as_given(self, text: str) -> str:
        """The text, with files named as the caller knows them."""
        for path, copy in self.copies.items():
            text = text.replace(str(copy), str(path))
        return text


@dataclass(frozen=True)
class Job(ABC):
    assets: tuple[Asset, ...]
    """One, unless they share a fit."""
    outputs: tuple[str, ...]
    """The names of the files that it makes."""
    options: Mapping[str, Any]
    """Fields of `LogOptions`, other than tables of periods."""
    needs: ClassVar[str] = "faultwise.diagnoser"
    """The module that a worker loads before its first job of this kind."""

    def inputs(self) -> Iterator[Path]:
        for asset in self.assets:
            yield from asset.logs

    @abstractmethod
    def run(self, workspace: Workspace) -> list[Outcome]: ...

    def failing(self, why: str) -> list[Outcome]:
        return [Outcome(asset.name, FAILED, why) for asset in self.assets]


@dataclass(frozen=True)
class Fit(Job):
    false_alarms: float
    seed: int
    description: Description | None
    background: Background
    periods: Mapping[str, Mapping[str, Periods]]
    """By option, then by asset."""
    like: Path | None = None
    keep_all: bool = False
    needs = "faultwise.diagnoser.fitting"

    def inputs(self) -> Iterator[Path]:
        yield from super().inputs()
        yield from side_files(self.description)
        yield from _with_rows(self.like) if self.like else ()

    def run(self, workspace: Workspace) -> list[Outcome]:
        from faultwise.diagnoser import Diagnoser

        with _shared_by_all():
            model = Diagnoser(false_alarms=self.false_alarms, seed=self.seed)
            like = self.like and _load(workspace, self.like)
        unfit = dict(self._unfit(workspace)) if len(self.assets) > 1 else {}
        failures = [Outcome(name, FAILED, why) for name, why in unfit.items()]
        assets = [asset for asset in self.assets if asset.name not in unfit]
        if not assets:
            return failures
        logs = {asset.name: tuple(map(workspace.find, asset.logs)) for asset in assets}
        options = {**self.options, "like": like, "keep_all": self.keep_all}
        options |= _period_tables(self.periods, logs)
        runs: list[Any] = list(logs.values())
        ontology = self.description and with_side_files(self.description, workspace.find)
        model.fit(runs, ontology=ontology, background=self.background, **options)
        account = _save(model, workspace, self.outputs[0])
        if len(self.assets) > 1:
            return failures + [Outcome(name, FITTED, "", notes=account) for name in logs]
        why = f"{account[0]}. {account[len(model.fitted.summary) - 1]}"
        notes = *_remarks(model, account), *model.caveats
        return [Outcome(assets[0].name, FITTED, why, notes=notes)]

    def _unfit(self, workspace: Workspace) -> Iterator[tuple[str, str]]:
        """The assets that would stop or spoil a shared fit, with the reason for each."""
        from faultwise.logs import LogOptions, read_log
        from faultwise.logs.exports.historian import VALUE_NAMES
        from faultwise.logs.names import folded

        # An asset may lack healthy rows or an ignored column, as long as another has them.
        whole = {"label": None, "normal": None, "categorical": (), "numeric": ()}
        label = self.options.get("label")
        alone = LogOptions(**{**self.options, **whole, "ignore": [label] if label else []})
        signals = {}
        for asset in self.assets:
            try:
                log = read_log(list(map(workspace.find, asset.logs)), alone)
                signals[asset.name] = {folded(name): name for name in log.layout.names}
            except FaultwiseError as error:
                yield asset.name, str(error).replace("--ignore", "--label")
        holders = Counter(key for own in signals.values() for key in own)
        is_unnamed = holders.keys() <= set(VALUE_NAMES.split()) and alone.run is None and not label
        if len(signals) > 1 and (is_unnamed or max(holders.values()) == 1):
            remedy = "; if they are assets, give --run ''" if is_unnamed else ""
            why = f"the files look like tags of one asset; name them, not their folder{remedy}"
            yield from ((name, why) for name in signals)
        usual = {key for key, count in holders.items() if 2 * count > len(signals)}
        for name, own in signals.items():
            if usual and 2 * len(usual & own.keys()) < len(usual):
                found = listing(own.values(), 4)
                yield name, f"its signals ({found}) are not those of the others; fit it apart"


def _period_tables(
    periods: Mapping[str, Mapping[str, Periods]], logs: Mapping[str, tuple[Path, ...]]
) -> dict[str, Any]:
    tables = {
        option: joined_periods({own: by_asset[name] for name, own in logs.items()}, option)
        for option, by_asset in periods.items()
    }
    return {option: table.frame() for option, table in tables.items() if table.rows}


def _with_rows(model: Path) -> list[Path]:
    return [model, *filter(Path.is_file, [rows_beside(model)])]


def _load(workspace: Workspace, model: Path) -> Diagnoser:
    from faultwise.diagnoser import load

    return load(workspace.find(model), history=workspace.find(rows_beside(model)))


def _save(model: Diagnoser, workspace: Workspace, name: str) -> tuple[str, ...]:
    from faultwise.diagnoser.storage import file as storage

    summary = tuple(map(workspace.as_given, model.fitted.summary))
    storage.save(replace(model.fitted, summary=summary), workspace.folder / name)
    return *summary, *model.caveats


def _remarks(model: Diagnoser, account: tuple[str, ...]) -> list[str]:
    summary = account[: len(model.fitted.summary)]
    return [line for line in summary if line.startswith(("Left out", "Cells", "Absent"))]


def side_files(description: Description | None) -> list[Path]:
    """The files that a description reads once it meets a log."""
    given = (description.bindings, description.options.skeleton) if description else ()
    return [Path(file) for file in given if isinstance(file, str | os.PathLike)]


def with_side_files(description: Description, locate: Callable[[PathLike], Path]) -> Description:
    """The same, with each of those files replaced by the path that `locate` gives."""
    bindings, skeleton = description.bindings, description.options.skeleton
    return replace(
        description,
        bindings=bindings if isinstance(bindings, Mapping) else locate(bindings),
        options=replace(description.options, skeleton=skeleton and locate(skeleton)),
    )


@dataclass(frozen=True)
class Update(Job):
    model: Path
    is_shared: bool
    """Whether every asset starts from that model."""
    verdicts: tuple[Verdict, ...]
    periods: Mapping[str, Mapping[str, Periods]]
    needs = "faultwise.diagnoser.upkeep.updating"

    def inputs(self) -> Iterator[Path]:
        yield from _with_rows(self.model)
        yield from super().inputs()

    def run(self, workspace: Workspace) -> list[Outcome]:
        [asset] = self.assets
        with _shared_by_all() if self.is_shared else nullcontext():
            old = _load(workspace, self.model)
        logs = tuple(map(workspace.find, asset.logs))
        options = {**self.options, **_period_tables(self.periods, {asset.name: logs})}
        model = old.update(list(logs), self.verdicts, **options)
        account = _save(model, workspace, self.outputs[0])
        why = "; ".join(model.fitted.changes)
        return [Outcome(asset.name, FITTED, why, notes=(*_remarks(model, account), *model.caveats))]


@dataclass(frozen=True)
class Diagnose(Job):
    """Its outputs are a table and a report, a table, or nothing."""

    model: Path
    is_shared: bool
    """Whether the model serves every asset."""
    probabilities: bool

    def inputs(self) -> Iterator[Path]:
        yield self.model
        yield from super().inputs()

    def run(self, workspace: Workspace) -> list[Outcome]:
        from faultwise.fleet.findings import findings_of
        from faultwise.fleet.triage import triage
        from faultwise.logs import write_table

        [asset] = self.assets
        found, false_alarms, remarks = self._examine(workspace)
        for name in self.outputs[:1]:
            write_table(found.table(), workspace.folder / name)
        for name in self.outputs[1:]:
            from faultwise.report import write_member_report

            write_member_report(found, workspace.folder / name, asset.name, FLEET_PAGE)
        outcome = triage(asset.name, findings_of(found, asset.name, false_alarms))
        return [outcome._replace(notes=(*remarks, *found.remarks))]

    def _examine(self, workspace: Workspace) -> tuple[Diagnosed, float, list[str]]:
        """Also gives the rate of false alarms to expect, and what a network warned of."""
        from faultwise.diagnoser import Diagnoser

        logs, remarks = list(map(workspace.find, self.assets[0].logs)), list[str]()
        with _warnings_into(remarks), _shared_by_all() if self.is_shared else nullcontext():
            model = read_model(workspace.find(self.model))
        fitted = model.fitted if isinstance(model, Diagnoser) else None
        options = {"probabilities": self.probabilities, **self.options}
        with nullcontext() if fitted and not fitted.network else _warnings_into(remarks):
            found = examine(model, logs, expected=len(self.outputs) > 1, **options)
        return found, fitted.false_alarms if fitted else _USUAL_FALSE_ALARMS, remarks


@contextmanager
def _warnings_into(remarks: list[str]) -> Iterator[None]:
    from faultwise.network import NetworkWarning

    with _RECORDING, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", NetworkWarning)
        yield
    remarks += dict.fromkeys(str(warning.message) for warning in caught)
