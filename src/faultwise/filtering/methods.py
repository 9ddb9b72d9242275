"""Which engine keeps the belief about which nodes, and in which clusters."""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from numbers import Integral
from typing import Any

from faultwise.circuit.factors import SIZE_LIMIT
from faultwise.circuit.native import LANES
from faultwise.errors import FaultwiseError, suggestion
from faultwise.filtering.engines.clusters import ClusterEngine
from faultwise.filtering.engines.dynamic_circuit import DynamicCircuit
from faultwise.filtering.engines.engine import Cluster, Engine, GroupEngine, Plant
from faultwise.filtering.engines.mixture import MixtureEngine
from faultwise.filtering.particles.bootstrap import BootstrapEngine
from faultwise.filtering.particles.discrete import DiscreteParticleEngine
from faultwise.graphs import connected_components

METHODS = ("auto", "exact", "factored", "mixture", "particle")
RESAMPLINGS = ("distinct", "joint", "marginals")

HYPOTHESES = 48
AUTO_EXACT_SIZE = 3_000_000
"""The most circuit entries, a few milliseconds a step, that `auto` spends on being exact."""
# A mixture runs its circuit in eight lanes, for each of its products.
_MIXTURE_SIZE = 1_000_000
_AMBIGUITY_STATES = (256, 16, 1)
_PAIR_STATES = 9
_MOST_PARTICLE_STATES = 100_000_000

Signatures = Mapping[str, int]
"""The fault signature of each persistent node that affects a sensor: a bit for each sensor."""


@dataclass(frozen=True)
class FilterOptions:
    method: str = "auto"
    hypotheses: int = HYPOTHESES
    """The most products that a mixture keeps."""
    particles: int = 1000
    seed: int = 0
    pruned: bool = True
    """Whether a particle keeps only the health nodes of the slice before, or all of it."""
    resample: str = "distinct"
    """"joint" is the paper's filter with whole particles, and "marginals" adds its step 4.

    Only the paper's filter can be unpruned, so `pruned=False` turns "distinct" into "joint".
    """

    @classmethod
    def of(cls, **options: Any) -> "FilterOptions":
        known = [field.name for field in fields(cls)]
        for name in options:
            if name not in known:
                raise FaultwiseError(f"a filter has no option {name!r}; {suggestion(name, known)}")
        return cls(**options)

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("resample", RESAMPLINGS)):
            if (given := getattr(self, name)) not in choices:
                raise FaultwiseError(f"there is no {name} {given!r}; {suggestion(given, choices)}")
        for name, least, most in (
            ("hypotheses", 1, 256),
            ("particles", 1, 10**7),
            ("seed", 0, 2**63),
        ):
            given = getattr(self, name)
            if not (isinstance(given, Integral) and least <= int(given) <= most):
                raise FaultwiseError(
                    f"{name} must be a whole number from {least} to {most:,}, not {given!r}"
                )


def choose_engine(plant: Plant, options: FilterOptions, signatures: Signatures) -> Engine:
    names = list(plant.sizes)
    if options.method == "particle":
        return _particles(plant, names, options)
    if options.method == "factored":
        return ClusterEngine(_fitting(factored_circuit(plant, names), "particle"), "factored")
    groups = independent_groups(plant, names)
    if options.method == "exact":
        return ClusterEngine(_fitting(exact_circuit(plant, names, groups), "auto"), "exact")

    parts: list[Engine] = []
    if options.method == "auto":
        small = _affordable(plant, groups)
        groups = [group for group in groups if group not in small]
        if exact := [name for group in small for name in group]:
            parts.append(ClusterEngine(exact_circuit(plant, exact, small), "exact"))
    for group in groups:
        circuits = _mixture_circuit(plant, group, signatures)
        if options.method == "mixture" or circuits.size() <= _MIXTURE_SIZE:
            parts.append(MixtureEngine(_fitting(circuits, "particle"), options.hypotheses))
        else:
            parts.append(_particles(plant, group, options))
    return parts[0] if len(parts) == 1 else GroupEngine(parts)


def independent_groups(
    plant: Plant, names: Iterable[str], known: Collection[str] = ()
) -> list[list[str]]:
    """The sets that no arc joins, among some nodes that include all their own parents.

    An arc from a node whose state is `known` joins nothing.
    """
    ordered = sorted(names, key=plant.positions.__getitem__)
    arcs = ((parent, name) for name in ordered for parent in plant.causes(name).difference(known))
    return connected_components(ordered, arcs)


def dependent_groups(plant: Plant, read: Iterable[str], known: Collection[str]) -> list[list[str]]:
    """The sets of nodes that may depend on each other, once these nodes have been read.

    Only a reading can make independent nodes depend on each other, and only its ancestors. A large
    plant's belief thus stays a product over small clusters while few of its sensors were read.
    It also does over the regions between the nodes `known`, which were read at every step.
    """
    # A persistent node remembers its causes, whether or not it is read.
    return independent_groups(plant, plant.ancestral_set([*read, *plant.network.persistent]), known)


def factored_circuit(plant: Plant, names: Sequence[str]) -> DynamicCircuit:
    own = set(names)
    return DynamicCircuit(plant, names, [(name,) for name in plant.health if name in own], lanes=1)


def exact_circuit(
    plant: Plant,
    names: Collection[str],
    groups: Sequence[Sequence[str]],
    known: Sequence[str] = (),
) -> DynamicCircuit:
    """A circuit over `names`, in which each group's persistent nodes form one cluster."""
    persistent = set(plant.network.persistent)
    others = set(plant.health) - persistent
    # The first nodes of a cluster have the longest strides, along which `predict` is quickest.
    ordered = (sorted(group, key=lambda name: name not in plant.ageing) for group in groups)
    joint = (tuple(name for name in group if name in persistent) for group in ordered)
    alone = [(name,) for name in names if name in others]
    return DynamicCircuit(plant, names, [*filter(None, joint), *alone], 1, known)


def single_slice_engine(plant: Plant) -> Engine:
    """The cheapest engine for questions about one slice, whose health nodes are given."""
    circuits = factored_circuit(plant, list(plant.sizes))
    if circuits.size() <= _MIXTURE_SIZE:
        return ClusterEngine(circuits, "factored")
    return choose_engine(plant, FilterOptions(), fault_signatures(plant))


def too_large(size: int, limit: int) -> str:
    shown = f"{size:,}" if size < 10**15 else f"{Decimal(size):.1e}"
    return f"needs at least {shown} circuit entries, past the limit of {limit:,}"


def _mixture_circuit(plant: Plant, names: Sequence[str], signatures: Signatures) -> DynamicCircuit:
    """A circuit with the largest ambiguity groups that fit."""
    for most in _AMBIGUITY_STATES:
        clusters = _ambiguity_groups(plant, names, signatures, most)
        circuits = DynamicCircuit(plant, names, clusters, LANES)
        if not circuits.joined or circuits.size() <= _MIXTURE_SIZE:
            break
    return circuits


def _affordable(plant: Plant, groups: list[list[str]]) -> list[list[str]]:
    """As many groups as can be kept exactly, smallest first."""
    sizes = [exact_circuit(plant, group, [group]).size(AUTO_EXACT_SIZE) for group in groups]
    chosen, spent = [], 0
    for size, group in sorted(zip(sizes, groups, strict=True)):
        if (spent := spent + size) <= AUTO_EXACT_SIZE:
            chosen.append(group)
    return chosen


def _fitting(circuits: DynamicCircuit, alternative: str) -> DynamicCircuit:
    if (size := circuits.size(SIZE_LIMIT)) > SIZE_LIMIT:
        raise FaultwiseError(
            f'this filter {too_large(size, SIZE_LIMIT)}; use method="{alternative}"'
        )
    return circuits


def _particles(plant: Plant, names: list[str], options: FilterOptions) -> Engine:
    if len(names) * options.particles > _MOST_PARTICLE_STATES:
        most = _MOST_PARTICLE_STATES // len(names)
        raise FaultwiseError(f"with {len(names)} nodes, particles must be at most {most:,}")
    size, seed = int(options.particles), int(options.seed)
    if options.resample == "distinct" and options.pruned:
        return DiscreteParticleEngine(plant, names, size, seed)
    return BootstrapEngine(plant, names, size, seed, options.pruned, options.resample)


def fault_signatures(plant: Plant, read: Collection[str] = ()) -> Signatures:
    """While most sensors are unread, the causes of the nodes `read` have signatures over those.

    Once most have been read, the rest are taken for dropouts, so that runs share one circuit.
    """
    causes = {name for node in plant.nodes for name in (*node.parents, *node.previous)}
    sensors = [n.name for n in plant.nodes if n.role == "observation" or n.name not in causes]
    possible = _symptoms(plant, sensors)
    observed = _symptoms(plant, read if 2 * len(read) <= len(sensors) else ())
    return {
        name: observed[name] << len(sensors) or possible[name]
        for name in plant.network.persistent
        if observed[name] or possible[name]
    }


def _ambiguity_groups(
    plant: Plant, names: Iterable[str], signatures: Signatures, most: int
) -> list[Cluster]:
    """The health nodes among `names`, clustered by signature, up to `most` joint states each.

    No reading tells such nodes apart, as with a pump and the only sensor of its flow. Kept as one
    joint table, they cost a mixture no products; apart, each such group would multiply them.
    """
    clusters: list[list[str]] = []
    growing: dict[Hashable, tuple[list[str], int]] = {}
    for name in filter(set(names).__contains__, plant.health):
        signature = signatures.get(name, name)
        cluster, states = growing.get(signature, ([], 1))
        if not cluster or states * plant.sizes[name] > most:
            cluster, states = [], 1
            clusters.append(cluster)
        cluster.append(name)
        growing[signature] = cluster, states * plant.sizes[name]
    return _paired(plant, [*map(tuple, clusters)], signatures, min(most, _PAIR_STATES))


def _paired(
    plant: Plant, clusters: list[Cluster], signatures: Signatures, most: int
) -> list[Cluster]:
    """Join a cluster that affects one sensor alone to that sensor's most specific other cause.

    Both must be small. They are, as a rule, a sensor's own health and the part that it measures.
    """

    def symptoms(cluster: Cluster) -> int:
        return signatures.get(cluster[0], 0)

    free = {c: math.prod(map(plant.sizes.__getitem__, c)) for c in clusters}
    ranked = sorted(clusters, key=lambda cluster: symptoms(cluster).bit_count())
    pairs = []
    for own in (cluster for cluster in clusters if symptoms(cluster).bit_count() == 1):
        sharing = (c for c in ranked if c != own and c in free and symptoms(c) & symptoms(own))
        if own in free and (partner := next(sharing, None)) and free[own] * free[partner] <= most:
            pairs.append(partner + own)
            del free[own], free[partner]
    return [*free, *pairs]


def _symptoms(plant: Plant, sensors: Iterable[str]) -> dict[str, int]:
    """For each node, a bit for each of the sensors that it bears on, now or later."""
    later = plant.network.later
    symptoms = dict.fromkeys(plant.sizes, 0) | {name: 1 << bit for bit, name in enumerate(sensors)}
    pending = [node.name for node in later.parents_first]
    while pending:
        name = pending.pop()
        for parent in (*later[name].parents, *later[name].previous):
            if symptoms[name] & ~symptoms[parent]:
                symptoms[parent] |= symptoms[name]
                pending.append(parent)
    return symptoms
