"""The nodes whose states follow from formulas over a log's columns."""

import hashlib
import json
from bisect import bisect_right
from functools import cached_property

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError
from faultwise.filtering.engines.engine import Observation, Plant
from faultwise.filtering.protocol import Sample, State
from faultwise.indicators.expressions.derivation import Derived
from faultwise.indicators.expressions.formulas import read_formulas
from faultwise.logs import Layout, SampleReader
from faultwise.logs.cells.encoding import find_bands
from faultwise.network import MISSING


class Formulas:
    """What the filters of one network share."""

    def __init__(self, plant: Plant) -> None:
        network, self.starts = plant.network.later, plant.index.starts
        self.positions = [at for at, node in enumerate(plant.nodes) if node.formula]
        self.nodes = [plant.nodes[at] for at in self.positions]
        self.bands = [plant.index.encoder.readers[at].bands for at in self.positions]
        wanted = [(f"the formula of {node.name!r}", node.formula) for node in self.nodes]
        self.derivation = read_formulas(network.formulas, wanted, network.layout or Layout(()))
        self.layout = self.derivation.layout
        self.reader = SampleReader(self.layout)

    def codes(self, values: Floats, elapsed: Ints) -> Ints:
        """Nodes x rows, for rows x the signals of `layout` in order of time."""
        found, _ = self.derivation.of(np.ascontiguousarray(values), elapsed)
        parts = zip(self.nodes, self.bands, found.T, strict=True)
        return np.array(
            [
                np.array([*bands, MISSING])[find_bands(own, node.edges)]
                for node, bands, own in parts
            ],
            np.int16,
        )

    def columns_read(self) -> list[list[str]]:
        """By each node, in the order in which its formula comes to them."""
        read = [[name] for name in self.layout.names]
        for stage in self.derivation.stages:
            sources = (n.index for n in stage.expression.postfix() if n.operator == "signal")
            read.append(list(dict.fromkeys(name for at in sources for name in read[at])))
        return [read[source] for source in self.derivation.sources]

    @cached_property
    def fingerprint(self) -> Ints:
        text = json.dumps([self.layout.names, self.derivation.to_json()])
        return np.frombuffer(hashlib.sha256(text.encode()).digest()[:8], np.uint8)

    def start(self) -> "FormulaMemory":
        return FormulaMemory(self)


class FormulaMemory:
    """The rows and running means that one filter's formulas look back on."""

    def __init__(self, formulas: Formulas) -> None:
        self._formulas, self._memory = formulas, Derived.of(formulas.derivation.packed)

    def added_to(self, observation: Observation, sample: Sample, elapsed: int) -> Observation:
        """Take in a sample, and write its nodes' evidence. An `elapsed` of 0 starts a run."""
        own, (evidence, others) = self._formulas, observation
        row = own.reader.read(sample)
        values = own.derivation.of(row[None], np.array([elapsed]), self._memory)[0][0].tolist()
        for at, node, bands, value in zip(own.positions, own.nodes, own.bands, values, strict=True):
            if value == value:
                evidence[own.starts[at] : own.starts[at + 1]] = 0.0
                evidence[own.starts[at] + bands[bisect_right(node.edges, value)]] = 1.0
        names = own.reader.unreadable(sample) if np.isnan(row).any() else ()
        unknown = (f"column {name!r} has a value that the model cannot read" for name in names)
        return evidence, (*others, *unknown)

    def state(self) -> dict[str, Floats | Ints]:
        recent, progress = self._memory.recent, self._memory.progress.view(np.float64)
        return {"formulas": self._formulas.fingerprint, "recent": recent, "progress": progress}

    def restore(self, state: State) -> None:
        own = self.state()
        is_alike = all(np.shape(state.get(name, ())) == own[name].shape for name in own)
        if not (is_alike and np.array_equal(state["formulas"], own["formulas"])):
            raise FaultwiseError("this belief was saved under other formulas; use those, or reset")
        own["recent"][:], own["progress"][:] = state["recent"], state["progress"]
