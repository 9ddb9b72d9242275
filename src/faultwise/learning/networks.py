"""From a table to a network that can be queried."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from faultwise.arrays import Ints
from faultwise.errors import FaultwiseError
from faultwise.files import PathLike
from faultwise.learning.likelihood import encode
from faultwise.learning.parameters import check_smoothing, fit_tables
from faultwise.logs import LogOptions, Table
from faultwise.logs.options import DEFAULTS
from faultwise.network import DynamicNetwork, Network, Node
from faultwise.structure.dataset import BINS, Dataset, read_dataset
from faultwise.structure.knowledge import Arc, Knowledge
from faultwise.structure.learner import FEWEST_RUNS, Settings, Structure, earlier, structure_of
from faultwise.structure.searches import Method

if TYPE_CHECKING:
    from faultwise.ontology import Equipment, Ontology


def learn_network(
    table: Table | Sequence[Table],
    method: Method = "immune",
    *,
    ontology: "Ontology | PathLike | Iterable[PathLike] | None" = None,
    bind: PathLike | Mapping[str, str] | None = None,
    smoothing: float = 1.0,
    dynamic: bool = False,
    bins: int = BINS,
    options: LogOptions = DEFAULTS,
    **settings: Any,
) -> Network | DynamicNetwork:
    """Learn the graph and its tables. The other keywords are those of `learn_structure`."""
    check_smoothing(smoothing)
    if (ontology is None) != (bind is None):
        raise FaultwiseError("ontology and bind go together; bind is a table of column,component")
    chosen = Settings.of(method, **settings)
    dataset = read_dataset(table, options, bins=bins, dynamic=dynamic)
    if ontology is not None and bind is not None:
        from faultwise.ontology import read_equipment

        dataset, chosen = informed(dataset, chosen, read_equipment(ontology, bind, dataset.names))
    return network_of(dataset, structure_of(dataset, chosen), chosen, smoothing)


def learn_parameters(
    network: Network, table: Table | Sequence[Table], *, smoothing: float = 1.0
) -> Network:
    """Keep a network's graph and states, and learn its tables. A node with no column is hidden."""
    check_smoothing(smoothing)
    return fit_tables(network, encode(network, table), smoothing)


def informed(
    dataset: Dataset, settings: Settings, equipment: "Equipment"
) -> tuple[Dataset, Settings]:
    """Add what an ontology says to the knowledge, and its remarks to the notes."""
    knowledge = (settings.knowledge or Knowledge()).advised(equipment.knowledge)
    noted = replace(dataset, notes=(*dataset.notes, *equipment.notes))
    return noted, replace(settings, knowledge=knowledge)


def network_of(
    dataset: Dataset, structure: Structure, settings: Settings, smoothing: float
) -> Network | DynamicNetwork:
    """The network with this structure whose tables fit the dataset."""
    dataset = replace(dataset, levels=tuple(map(_two_or_more, dataset.states)))

    def fitted(names: Sequence[str], arcs: list[Arc], codes: Ints) -> Network:
        outline = Network(_outline(dataset, names, arcs), "learned", str(structure))
        return fit_tables(outline, codes, smoothing, settings.seed, settings.progress)

    names = dataset.names
    network: Network | DynamicNetwork
    if dataset.first_rows is None:
        network = fitted(names, structure.arcs, dataset.codes)
    else:
        before = {earlier(name): name for name in names}
        arcs = [(earlier(parent), child) for parent, child in structure.temporal_arcs]
        pair = fitted([*names, *before], arcs + structure.arcs, dataset.transitions)
        later = tuple(
            replace(
                node,
                previous=tuple(before[name] for name in node.parents if name in before),
                parents=tuple(name for name in node.parents if name not in before),
            )
            for node in pair.nodes[: len(names)]
        )
        first = fitted(names, structure.first_arcs, dataset.codes[:, dataset.first_rows])
        if len(dataset.first_rows) < FEWEST_RUNS:
            # A relation that does not involve time is better known from all rows than from a few.
            nodes = (first[node.name] if node.previous else node for node in later)
            first = replace(first, nodes=tuple(nodes))
        network = DynamicNetwork(first, replace(pair, nodes=later))
    settings.progress(f"the search {structure.stopped}", 1.0)
    return network


def _two_or_more(states: tuple[str, ...]) -> tuple[str, ...]:
    """Other tools refuse a node with one state, so a constant column gains an unlikely second."""
    if len(states) > 1:
        return states
    return (*states, "unseen" if states[0].casefold() == "other" else "other")


def _outline(dataset: Dataset, names: Sequence[str], arcs: list[Arc]) -> tuple[Node, ...]:
    """Nodes with uniform tables. `names` go through the dataset's variables once per slice."""
    variables = {name: place % len(dataset.names) for place, name in enumerate(names)}
    parents: dict[str, list[str]] = {name: [] for name in names}
    for parent, child in arcs:
        parents[child].append(parent)
    nodes = []
    for name, variable in variables.items():
        shape = [dataset.sizes[variables[member]] for member in (*parents[name], name)]
        table, edges = np.full(shape, 1 / shape[-1]), dataset.edges[variable]
        nodes.append(Node(name, dataset.states[variable], table, tuple(parents[name]), edges=edges))
    return tuple(nodes)
