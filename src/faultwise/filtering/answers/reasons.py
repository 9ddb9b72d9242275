"""The readings that speak for a fault."""

from functools import cache, cached_property, lru_cache

import numpy as np

from faultwise.arrays import Bools, Floats
from faultwise.filtering.engines.engine import STEPS, Engine
from faultwise.filtering.engines.methods import single_slice_engine
from faultwise.filtering.model import CompiledNetwork

Faults = tuple[tuple[str, str], ...]
"""Nodes, each with the state in which it has failed."""

# A reading is a reason if the fault makes it this many times as likely.
_TELLING = 2.0
_MOST_REASONS = 3


class Reasons:
    """Evidence comes as the bytes of its array, so that answers can be remembered."""

    def __init__(self, model: CompiledNetwork) -> None:
        self._plant, faults = model.plant, model.faults
        self._can_fail = model.plant.entries(faults)
        self._is_healthy = np.array(
            [state not in faults.get(n.name, ()) for n in model.plant.nodes for state in n.states]
        )
        self._symptoms = cache(self._find_symptoms)
        self._expected = lru_cache(256)(self._expect)

    def find(self, faults: Faults, packed_evidence: bytes) -> str:
        """The readings that the first fault makes likelier, with the other faults present."""
        evidence, layout = np.frombuffer(packed_evidence), self._plant.layout
        settings = np.where(self._symptoms(faults[0][0]), 1.0, evidence).tobytes()
        likely, usual = (
            np.add.reduceat(self._expected(present, settings) * evidence, self._plant.starts[:-1])
            for present in (faults, faults[1:])
        )
        ratios = likely / np.maximum(usual, 1e-300)
        reasons = []
        for position in np.argsort(-ratios, kind="stable")[:_MOST_REASONS].tolist():
            node, span = self._plant.nodes[position], layout.spans[position]
            if ratios[position] >= _TELLING:
                reasons.append(f"{node.column or node.name}={node.states[evidence[span].argmax()]}")
        return "; ".join(reasons) or "earlier readings, or age"

    def _find_symptoms(self, name: str) -> Bools:
        """The entries of the nodes that a fault acts on within one step."""
        plant, reached = self._plant, {name}
        for node in plant.network.later.parents_first:
            if name in node.previous or reached.intersection(node.parents):
                reached.add(node.name)
        return np.repeat([node.name in reached for node in plant.nodes], plant.layout.sizes)

    def _expect(self, faults: Faults, settings: bytes) -> Floats:
        """Each node's distribution given `settings`, with these faults and no others."""
        plant, evidence = self._plant, np.frombuffer(settings).copy()
        evidence[self._can_fail] = self._is_healthy[self._can_fail]
        for name, mode in faults:
            states = plant.network.later[name].states
            evidence[plant.layout.spans[plant.positions[name]]] = [s == mode for s in states]
        anything, posteriors = self._engine.start(), np.zeros(len(evidence))
        anything[STEPS] = 1
        self._engine.infer(anything, evidence, posteriors)
        return posteriors

    @cached_property
    def _engine(self) -> Engine:
        return single_slice_engine(self._plant)
