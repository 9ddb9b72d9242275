"""Which engine keeps the belief about which nodes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from numbers import Integral
from typing import Any

from faultwise.circuit.factors import SIZE_LIMIT
from faultwise.circuit.native import LANES
from faultwise.errors import FaultwiseError, suggestion
from faultwise.filtering.engines.clusters import ClusterEngine
from faultwise.filtering.engines.dynamic_circuit import DynamicCircuit
from faultwise.filtering.engines.engine import Engine, Plant
from faultwise.filtering.engines.groups import GroupEngine, independent_groups
from faultwise.filtering.engines.lookalikes import Signatures, lookalike_clusters, signatures
from faultwise.filtering.engines.mixture import MixtureEngine
from faultwise.filtering.particles.bootstrap import BootstrapEngine
from faultwise.filtering.particles.discrete import DiscreteParticleEngine

METHODS = ("auto", "exact", "factored", "mixture", "particle")
RESAMPLINGS = ("distinct", "joint", "marginals")

HYPOTHESES = 48
AUTO_EXACT_SIZE = 3_000_000
"""The most circuit entries, a few milliseconds a step, that `auto` spends on being exact."""
# A mixture runs its circuit in eight lanes, for each of its products.
_MIXTURE_SIZE = 1_000_000
_LOOKALIKE_STATES = (256, 16, 1)
_MOST_PARTICLE_STATES = 100_000_000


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


def choose_engine(plant: Plant, options: FilterOptions, alike: Signatures) -> Engine:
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
        circuits = _mixture_circuit(plant, group, alike)
        if options.method == "mixture" or circuits.size() <= _MIXTURE_SIZE:
            parts.append(MixtureEngine(_fitting(circuits, "particle"), options.hypotheses))
        else:
            parts.append(_particles(plant, group, options))
    return parts[0] if len(parts) == 1 else GroupEngine(parts)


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
    return choose_engine(plant, FilterOptions(), signatures(plant))


def too_large(size: int, limit: int) -> str:
    shown = f"{size:,}" if size < 10**15 else f"{Decimal(size):.1e}"
    return f"needs at least {shown} circuit entries, past the limit of {limit:,}"


def _mixture_circuit(plant: Plant, names: Sequence[str], alike: Signatures) -> DynamicCircuit:
    """A circuit with the largest clusters of lookalikes that fit."""
    for most in _LOOKALIKE_STATES:
        circuits = DynamicCircuit(
            plant, names, lookalike_clusters(plant, names, alike, most), LANES
        )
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
