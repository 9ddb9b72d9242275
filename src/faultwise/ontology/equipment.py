"""An ontology joined to a log's columns: all that the learner and the diagnoser take from it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.files import PathLike
from faultwise.ontology.bindings import Binding, bind
from faultwise.ontology.graph import Ontology, read_ontology
from faultwise.ontology.skeleton import Skeleton, read_skeleton
from faultwise.structure import Knowledge

SCENARIOS = ("prior", "start", "enforce")
_PAPER_SCENARIOS = {"1": "start", "2": "enforce"}


@dataclass(frozen=True)
class PriorOptions:
    """How the ontology's skeleton steers a structure search."""

    threshold: float = 0.2
    """The paper's k: the least dependence that makes an edge."""
    scenario: str | int = "prior"
    """`prior` favours its edges, `start` (1) starts from them, `enforce` (2) keeps its arcs."""
    skeleton: PathLike | None = None
    """A corrected skeleton, to use in place of the derived one."""
    start_parents: int = 3
    """The most parents that a column has in the start graph."""

    def __post_init__(self) -> None:
        scenario = _PAPER_SCENARIOS.get(str(self.scenario), self.scenario)
        object.__setattr__(self, "scenario", scenario)
        if scenario not in SCENARIOS:
            raise FaultwiseError(f"no scenario {scenario!r}; {suggestion(scenario, SCENARIOS)}")
        if not self.threshold >= 0:
            raise FaultwiseError(f"the threshold must be 0 or more, not {self.threshold}")
        if self.start_parents < 1:
            raise FaultwiseError(f"start_parents must be 1 or more, not {self.start_parents}")


@dataclass(frozen=True, eq=False)
class Equipment:
    """What is known of the machine behind a log's columns."""

    columns: tuple[str, ...]
    components: Mapping[str, str]
    """The component of each bound column, as the bindings spell it."""
    members: Mapping[str, tuple[str, ...]]
    """The columns of each component and of its parts, the smallest component first.

    A whole with no column of its own is here too, if it gathers a new set of several columns.
    """
    dependences: Floats
    """Column by column: 1 within a component, and 0 where one is unbound or there is no path."""
    skeleton: Skeleton
    options: PriorOptions
    notes: tuple[str, ...]

    @cached_property
    def knowledge(self) -> Knowledge:
        """What a structure search is told."""
        if self.options.scenario == "prior":
            checked = self.options.skeleton is not None
            return Knowledge(prior=self.skeleton.log_prior(one_way=checked))
        start = self.skeleton.start(self.options.start_parents)
        required = self.skeleton.oriented(start) if self.options.scenario == "enforce" else ()
        return Knowledge(start=tuple(start), required=tuple(required))


@dataclass(frozen=True, eq=False)
class Description:
    """An ontology and its bindings, before the log's columns are known."""

    ontology: Ontology
    bindings: PathLike | Mapping[str, str]
    options: PriorOptions = field(default_factory=PriorOptions)

    def equipment(self, columns: Sequence[str] | None = None) -> Equipment:
        return read_equipment(self.ontology, self.bindings, columns, self.options)


def read_equipment(
    ontology: Ontology | PathLike | Iterable[PathLike],
    bindings: PathLike | Mapping[str, str],
    columns: Sequence[str] | None = None,
    options: PriorOptions | None = None,
) -> Equipment:
    """Bind columns to an ontology's components. Without `columns`, take those of the bindings."""
    options = options or PriorOptions()
    ontology = ontology if isinstance(ontology, Ontology) else read_ontology(ontology)
    bound, absent, binding_notes = bind(ontology, bindings, columns)
    columns = tuple(bound if columns is None else columns)
    iris = [binding.iri for binding in bound.values()]
    order, between = ontology.order(iris), ontology.dependences(iris)
    at = [position for position, column in enumerate(columns) if column in bound]
    dependences = np.zeros((len(columns), len(columns)))
    dependences[np.ix_(at, at)] = between
    if options.skeleton is None:
        skeleton = Skeleton.at_threshold(list(bound), between, order, options.threshold)
    else:
        skeleton = read_skeleton(options.skeleton, columns, set(absent))
    return Equipment(
        columns=columns,
        components={column: binding.component for column, binding in bound.items()},
        members=_members(ontology, bound),
        dependences=dependences,
        skeleton=skeleton,
        options=options,
        notes=(
            *ontology.notes,
            *binding_notes,
            *_disconnections(ontology, bound),
            *_unenforced(skeleton, options),
        ),
    )


def _members(ontology: Ontology, bound: Mapping[str, Binding]) -> dict[str, tuple[str, ...]]:
    beneath = defaultdict(list)
    spelt = {binding.iri: binding.component for binding in bound.values()}
    wholes = ontology.wholes(spelt)
    for column, binding in bound.items():
        for whole in wholes[binding.iri]:
            beneath[whole].append(column)
    stated = {end for link in ontology.links if not link.inherited for end in link[:2]}
    depth = {iri: len(above) for iri, above in ontology.wholes(beneath).items()}
    taken = {tuple(beneath[iri]) for iri in spelt}
    # Of wholes that gather the same columns, the innermost says the most.
    for iri in sorted(
        beneath.keys() & stated & ontology.names.linked, key=lambda iri: (-depth[iri], iri)
    ):
        if len(beneath[iri]) > 1 and tuple(beneath[iri]) not in taken:
            taken.add(tuple(beneath[iri]))
            spelt[iri] = ontology.names.short(iri)
    smallest_first = sorted(spelt, key=lambda iri: (len(beneath[iri]), -depth[iri]))
    return {spelt[iri]: tuple(beneath[iri]) for iri in smallest_first}


def _disconnections(ontology: Ontology, bound: Mapping[str, Binding]) -> list[str]:
    components = list(dict.fromkeys(binding.component for binding in bound.values()))
    _, *apart = ontology.islands(components)
    if not apart:
        return []
    names = [name for island in apart for name in island]
    note = f"disconnected from the other bound components: {listing(names)}; add a relation"
    if ontology.unused:
        note += f" (not in use: {listing(ontology.unused, 4)})"
    if twin := ontology.misspelling(names[0]):
        note += f", or bind to {twin} if {names[0]} is a misspelling of it"
    return [note]


def _unenforced(skeleton: Skeleton, options: PriorOptions) -> list[str]:
    crowded = np.flatnonzero(skeleton.directed.sum(axis=0) > options.start_parents)
    if options.scenario != "enforce" or not crowded.size:
        return []
    return [
        f"only the {options.start_parents} strongest arcs are enforced into "
        f"{listing(skeleton.columns[at] for at in crowded)}; raise --start-parents for more"
    ]
