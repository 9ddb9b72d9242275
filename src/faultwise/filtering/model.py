"""A dynamic network made ready for filtering."""

import hashlib
from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import chain, compress, count
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.circuit.states import Posteriors
from faultwise.errors import FaultwiseError
from faultwise.filtering.engines.clusters import ClusterEngine
from faultwise.filtering.engines.engine import Engine, Plant
from faultwise.filtering.methods import (
    AUTO_EXACT_SIZE,
    HYPOTHESES,
    FilterOptions,
    choose_engine,
    dependent_groups,
    exact_circuit,
    fault_signatures,
)
from faultwise.filtering.readings.samples import SampleEncoder
from faultwise.network import DynamicNetwork, Network

_STAGES_KEPT = 8


class FilterStage:
    """An engine, and where its beliefs hold the health nodes.

    Under "auto", a run moves on to stages with larger clusters as more nodes are read.
    """

    def __init__(self, model: "CompiledNetwork", engine: Engine) -> None:
        self.model, self.engine, plant = model, engine, model.plant
        self.start = engine.start()
        self.health: dict[str, Any] = {
            name: tuple(chain(*zip(plant.network.later[name].states, count(place))))
            for name, place in engine.places.items()
        }
        """Each state of each health node, followed by its place in a belief."""
        self.marginals = plant.entries(plant.health, engine.places)

    def restrict(self, beliefs: Floats, allowed: Bools) -> tuple[Floats, Floats]:
        """P(health is in the states allowed), and the health given that, a row for each belief."""
        by_place = np.zeros((len(beliefs), self.marginals.max() + 1))
        by_place[:, self.marginals] = allowed
        return self.engine.restrict(beliefs, by_place), by_place[:, self.marginals]

    def infer(self, belief: Floats, evidence: Floats) -> Posteriors:
        """Every node's posterior, one step on from `belief`."""
        posteriors = np.zeros(len(evidence))
        log_probability = self.engine.infer(belief, evidence, posteriors)
        return Posteriors(self.model.plant.index, posteriors.tolist(), log_probability)

    def wait(self, belief: Floats, steps: int) -> Floats:
        """The belief after some steps at which nothing was read."""
        belief = belief.copy()
        self.engine.wait(belief, steps)
        return belief


class CompiledNetwork:
    """All that the filters of one network share. Each adds only its belief."""

    def __init__(self, network: DynamicNetwork | Network, options: FilterOptions) -> None:
        self.plant, self.options = Plant(network), options
        if not self.plant.health:
            raise FaultwiseError(
                "the network has no persistent node and marks no state as a fault; name two "
                "slices X0 and Xt, or mark its faults in a .toml file beside it"
            )
        self.samples = SampleEncoder(self.plant)
        self._signatures = fault_signatures(self.plant)
        self.whole = FilterStage(self, choose_engine(self.plant, options, self._signatures))
        """The stage for a run in which every sensor is read. It can take any evidence."""
        self.is_staged = options.method == "auto" and self.whole.engine.method == "mixture"
        """Whether a filter stays exact until too many nodes have been read."""
        self._by_reading = lru_cache(_STAGES_KEPT)(self._find_stage)
        self._by_clusters = WeakValueDictionary[Any, FilterStage]()

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledNetwork, (self.plant.network, self.options)

    def stage(self, read: Bools, known: Bools) -> FilterStage:
        """The stage for a run in which only the nodes marked in `read` have had evidence, and those
        marked in `known`, which can separate, have had hard evidence in every sample."""
        if not self.is_staged:
            return self.whole
        return self._by_reading(read.tobytes(), (read & known).tobytes())

    def _find_stage(self, read: bytes, known: bytes) -> FilterStage:
        plant = self.plant
        names, separating = (list(compress(plant.sizes, marks)) for marks in (read, known))
        groups = dependent_groups(plant, names, separating)
        circuits = exact_circuit(plant, plant.sizes, groups, separating)
        key = tuple(circuits.clusters), known
        if (stage := self._by_clusters.get(key)) is not None:
            return stage
        if circuits.size(AUTO_EXACT_SIZE) <= AUTO_EXACT_SIZE:
            stage = self._by_clusters[key] = FilterStage(self, ClusterEngine(circuits, "exact"))
            return stage
        if (own := fault_signatures(plant, names)) == self._signatures:
            return self.whole
        return FilterStage(self, choose_engine(plant, self.options, own))

    @cached_property
    def columns(self) -> list[str]:
        nodes = map(self.plant.network.later.__getitem__, self.plant.health)
        return [f"{node.name}={state}" for node in nodes for state in node.states]

    @cached_property
    def health_entries(self) -> Ints:
        """Where the states of `columns` are in an array of evidence."""
        return self.plant.entries(self.plant.health)

    @cached_property
    def faults(self) -> Mapping[str, tuple[str, ...]]:
        """The states marked as faults. Failing any, all but each health node's likeliest first."""
        marked = {node.name: node.faults for node in self.plant.nodes if node.faults}
        if marked:
            return marked
        prior, faults = self.whole.infer(self.whole.start, self.plant.no_evidence()), {}
        for name in self.plant.health:
            usual = max(prior[name], key=prior[name].__getitem__)
            faults[name] = tuple(state for state in prior[name] if state != usual)
        return {name: states for name, states in faults.items() if states}

    @cached_property
    def fingerprint(self) -> Ints:
        """Tells a saved belief of another shape of network, or another filter, from our own."""
        nodes = [(node.name, node.states, node.parents, node.previous) for node in self.plant.nodes]
        engine, places, shift = self.whole.engine, dict(self.whole.engine.places), 0
        # The default was once 32 hypotheses, and saved beliefs carry the fingerprint of that.
        fewer = self.options.hypotheses - 32 if self.options.hypotheses == HYPOTHESES else 0
        for part in engine.parts:
            places |= {name: places[name] - shift for name in part.places}
            shift += fewer * part.hypothesis_size
        text = repr((nodes, engine.method, self.is_staged, sorted(places.items())))
        return np.frombuffer(hashlib.sha256(text.encode()).digest()[:8], np.uint8)


def compiled(model: DynamicNetwork | Network | CompiledNetwork) -> CompiledNetwork:
    """A monitor's model as it is, or a network under the default filter."""
    return model if isinstance(model, CompiledNetwork) else CompiledNetwork(model, FilterOptions())
