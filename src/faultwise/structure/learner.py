"""Learn a graph over a table's columns, within one slice of time or over two."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from faultwise.arrays import Ints
from faultwise.errors import FaultwiseError, counted, suggestion
from faultwise.logs import LogOptions, Table
from faultwise.logs.options import DEFAULTS
from faultwise.progress import Progress, silent
from faultwise.structure.blanks import Completion
from faultwise.structure.dataset import BINS, Dataset, read_dataset
from faultwise.structure.knowledge import Arc, Constraints, Knowledge, Parents
from faultwise.structure.scores.autocorrelation import Autocorrelation
from faultwise.structure.scores.discrete import DiscreteScore
from faultwise.structure.searches import (
    INTERRUPTED,
    OUT_OF_TIME,
    Method,
    SearchResult,
    check_seed,
    search,
)

FEWEST_RUNS = 30
"""Fewer first rows than this cannot show a graph of their own."""
_EM_ROUNDS = 8
_GIBBS_SWEEPS = 6  # in each round
_EARLY_EFFORT = 0.2  # in all rounds but the last


def earlier(name: str) -> str:
    """What knowledge calls a variable in the slice before."""
    return f"{name}[t-1]"


@dataclass(frozen=True)
class Settings:
    """How to search. `learn_structure`, `learn_network` and `arc_strength` take these by name."""

    method: Method = "immune"
    score: str = "bic"
    knowledge: Knowledge | None = None
    seed: int = 0
    effort: float = 1.0
    seconds: float | None = None
    imagined_rows: float = 1.0
    progress: Progress = silent

    def __post_init__(self) -> None:
        check_seed(self.seed)
        if not isinstance(self.knowledge, Knowledge | None):
            raise FaultwiseError(
                f"knowledge must be a Knowledge(...), not a {type(self.knowledge).__name__}"
            )

    @classmethod
    def of(cls, method: Method = "immune", **keywords: Any) -> "Settings":
        """From a caller's keywords, saying where a stray one belongs."""
        known = [own.name for own in fields(cls)]
        for name in keywords:
            if name in {own.name for own in fields(Knowledge)}:
                raise FaultwiseError(f"give {name} as knowledge=Knowledge({name}=...)")
            if name in ("ontology", "bind"):
                raise FaultwiseError(
                    f"{name} is a keyword of learn_network; here, give "
                    "knowledge=faultwise.ontology.read_equipment(ontology, bind).knowledge"
                )
            if name not in known:
                raise FaultwiseError(f"there is no keyword {name!r}; {suggestion(name, known)}")
        return cls(method, **keywords)


@dataclass(frozen=True)
class Structure:
    names: tuple[str, ...]
    arcs: list[Arc]
    score: float
    """With two slices, that of the later one. With blanks, that of the rows as last filled in."""
    stopped: str
    """Completes "the search ..."."""
    rows: int
    """With two slices, the transitions."""
    families: int
    moves: int
    dynamic: bool = False
    temporal_arcs: list[Arc] = field(default_factory=list)
    """From a parent in the slice before."""
    first_arcs: list[Arc] = field(default_factory=list)
    """The arcs of slice 0."""
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        count = len(self.arcs) + len(self.temporal_arcs)
        summary = (
            f"{counted(len(self.names), 'variable')} and {counted(count, 'arc')} from "
            f"{counted(self.rows, 'transition' if self.dynamic else 'row')}; "
            f"score {self.score:,.1f}; the search {self.stopped}"
        )
        return "\n".join([*self.notes, summary])


def learn_structure(
    table: Table | Sequence[Table],
    method: Method = "immune",
    *,
    dynamic: bool = False,
    bins: int = BINS,
    options: LogOptions = DEFAULTS,
    **settings: Any,
) -> Structure:
    """Find the graph that explains a table best. The other keywords are those of `Settings`."""
    chosen = Settings.of(method, **settings)
    return structure_of(read_dataset(table, options, bins=bins, dynamic=dynamic), chosen)


def score_structure(
    table: Table | Sequence[Table],
    arcs: Collection[Arc],
    *,
    dynamic: bool = False,
    bins: int = BINS,
    options: LogOptions = DEFAULTS,
    score: str = "bic",
    imagined_rows: float = 1.0,
) -> float:
    """The score of a given graph. With two slices, a parent may be `X[t-1]`."""
    dataset = read_dataset(table, options, bins=bins, dynamic=dynamic)
    codes, sizes, fixed = _search_problem(dataset, Knowledge(required=arcs))
    fixed = replace(fixed, allowed=fixed.required, max_parents=None if arcs else 0)
    settings = Settings("hill-climb", score, imagined_rows=imagined_rows)
    return _search_codes(codes, sizes, fixed, settings, dataset.series).score


def _search_problem(dataset: Dataset, knowledge: Knowledge) -> tuple[Ints, Ints, Constraints]:
    """The codes, sizes and constraints of a search, over one slice or two."""
    names = dataset.names
    if dataset.first_rows is None:
        return dataset.codes, dataset.sizes, knowledge.constraints(names)
    for name in sorted(set(names) & set(map(earlier, names))):
        raise FaultwiseError(f"column {name!r} has the name of another's earlier slice; rename it")
    constraints = knowledge.constraints(names, [earlier(name) for name in names])
    return dataset.transitions, np.tile(dataset.sizes, 2), constraints


def structure_of(dataset: Dataset, settings: Settings) -> Structure:
    names = dataset.names
    codes, sizes, constraints = _search_problem(dataset, settings.knowledge or Knowledge())
    found = _search_codes(codes, sizes, constraints, settings, dataset.series)
    arcs = first_arcs = _named(found.parents, names)
    temporal: Parents = ()
    if dataset.first_rows is not None:
        first_arcs = list(arcs)
        temporal = tuple(tuple(parent - len(names) for parent in own) for own in found.parents)
        if len(dataset.first_rows) >= FEWEST_RUNS and not found.interrupted:
            first_codes = dataset.codes[:, dataset.first_rows]
            first = _search_codes(first_codes, dataset.sizes, _one_slice(constraints), settings)
            first_arcs = _named(first.parents, names)
    return Structure(
        names=names,
        arcs=arcs,
        score=found.score,
        stopped=found.stopped,
        rows=codes.shape[1],
        families=found.families,
        moves=found.moves,
        dynamic=dataset.first_rows is not None,
        temporal_arcs=_named(temporal, names),
        first_arcs=first_arcs,
        notes=dataset.notes,
    )


def _named(parents: Sequence[Sequence[int]], names: Sequence[str]) -> list[Arc]:
    return [
        (names[parent], names[child])
        for child, own in enumerate(parents)
        for parent in own
        if 0 <= parent < len(names)
    ]


def _one_slice(constraints: Constraints) -> Constraints:
    matrices = {
        name: getattr(constraints, name) for name in ("allowed", "required", "start", "prior")
    }
    kept = {name: own[: constraints.targets] for name, own in matrices.items() if own is not None}
    return replace(constraints, **kept)


def _search_codes(
    codes: Ints,
    sizes: Ints,
    constraints: Constraints,
    settings: Settings,
    series: Autocorrelation | None = None,
) -> SearchResult:
    if codes.min() < 0:
        found = _structural_em(codes, sizes, constraints, settings, series)
        settings.progress(f"the search {found.stopped}", 1.0)
        return found
    return search(
        DiscreteScore(codes, sizes, settings.score, settings.imagined_rows, series),
        constraints,
        settings.method,
        seed=settings.seed,
        effort=settings.effort,
        seconds=settings.seconds,
        progress=settings.progress,
    )


def _structural_em(
    codes: Ints,
    sizes: Ints,
    constraints: Constraints,
    settings: Settings,
    series: Autocorrelation | None,
) -> SearchResult:
    """Impute the blanks from the current network and search on full rows, by turns.

    Scoring each family on the rows where it is complete would favour families that drop rows, and
    taking "blank" as a state would join variables whose go-between is blank.
    """
    completion, seconds = Completion(codes, sizes, settings.seed), settings.seconds

    def search_round(rules: Constraints, share: float, limit: float | None) -> SearchResult:
        settings.progress("searching, and filling in blanks", min(share, 0.99))
        effort = settings.effort * (1 if share == 1 else _EARLY_EFFORT)
        own = replace(settings, effort=effort, seconds=limit, progress=silent)
        return _search_codes(completion.codes, sizes, rules, own, series)

    found = search_round(constraints, 0, seconds and seconds / _EM_ROUNDS)
    deadline = time.monotonic() + (math.inf if seconds is None else seconds * (1 - 1 / _EM_ROUNDS))
    try:
        for done in range(1, _EM_ROUNDS):
            for _ in range(_GIBBS_SWEEPS):
                if found.interrupted:
                    return found
                if time.monotonic() >= deadline:
                    return replace(found, stopped=OUT_OF_TIME)
                completion.redraw(found.parents)
            start = np.zeros((len(codes), len(found.parents)), np.bool_)
            for child, parents in enumerate(found.parents):
                start[list(parents), child] = True
            left = max(deadline - time.monotonic(), 0) / (_EM_ROUNDS - done)
            new = search_round(replace(constraints, start=start), (done + 1) / _EM_ROUNDS, left)
            found = replace(
                new, families=found.families + new.families, moves=found.moves + new.moves
            )
    except KeyboardInterrupt:
        return replace(found, stopped=INTERRUPTED)
    return found
