"""Learn a graph over a table's columns, within one slice of time or over two."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from faultwise.arrays import Ints
from faultwise.errors import FaultwiseError, suggestion
from faultwise.logs import LogOptions, Table
from faultwise.logs.options import DEFAULTS
from faultwise.progress import Progress, silent
from faultwise.structure.autocorrelation import Autocorrelation
from faultwise.structure.blanks import Completion, search_with_blanks
from faultwise.structure.constraints import Constraints, Parents
from faultwise.structure.dataset import BINS, Dataset, read_dataset
from faultwise.structure.discrete import DiscreteScore
from faultwise.structure.knowledge import Arc, Knowledge
from faultwise.structure.searches import Method, SearchResult, check_seed, search

FEWEST_RUNS = 30
"""Fewer first rows than this cannot show a graph of their own."""
_EARLY_EFFORT = 0.2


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
            f"{len(self.names):,} variables and {count:,} arcs from {self.rows:,} "
            f"{'transitions' if self.dynamic else 'rows'}; "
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
    codes, sizes, fixed = _posed(dataset, Knowledge(required=arcs))
    fixed = replace(fixed, allowed=fixed.required, max_parents=None if arcs else 0)
    settings = Settings("hill-climb", score, imagined_rows=imagined_rows)
    return search_codes(codes, sizes, fixed, settings, dataset.series).score


def _posed(dataset: Dataset, knowledge: Knowledge) -> tuple[Ints, Ints, Constraints]:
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
    codes, sizes, constraints = _posed(dataset, settings.knowledge or Knowledge())
    found = search_codes(codes, sizes, constraints, settings, dataset.series)
    arcs = first_arcs = _named(found.parents, names)
    temporal: Parents = ()
    if dataset.first_rows is not None:
        first_arcs = list(arcs)
        temporal = tuple(tuple(parent - len(names) for parent in own) for own in found.parents)
        if len(dataset.first_rows) >= FEWEST_RUNS and not found.interrupted:
            first_codes = dataset.codes[:, dataset.first_rows]
            first = search_codes(first_codes, dataset.sizes, _one_slice(constraints), settings)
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


def search_codes(
    codes: Ints,
    sizes: Ints,
    constraints: Constraints,
    settings: Settings,
    series: Autocorrelation | None = None,
) -> SearchResult:
    """Search over codes that may have gaps."""

    def run(full: Ints, rules: Constraints, how: Settings) -> SearchResult:
        score = DiscreteScore(full, sizes, how.score, how.imagined_rows, series)
        limits: dict[str, Any] = {"effort": how.effort, "seconds": how.seconds}
        return search(score, rules, how.method, seed=how.seed, progress=how.progress, **limits)

    if codes.min() >= 0:
        return run(codes, constraints, settings)

    def run_round(
        full: Ints, last: Parents | None, share: float, seconds: float | None
    ) -> SearchResult:
        settings.progress("searching, and filling in blanks", min(share, 0.99))
        effort = settings.effort * (1 if share == 1 else _EARLY_EFFORT)
        how = replace(settings, effort=effort, seconds=seconds, progress=silent)
        if last is None:
            return run(full, constraints, how)
        start = np.zeros((len(full), len(last)), np.bool_)
        for child, parents in enumerate(last):
            start[list(parents), child] = True
        return run(full, replace(constraints, start=start), how)

    found = search_with_blanks(Completion(codes, sizes, settings.seed), run_round, settings.seconds)
    settings.progress(f"the search {found.stopped}", 1.0)
    return found
