"""One sample as evidence: at once where its values are plain states, and otherwise in full."""

import warnings
from bisect import bisect_right
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import lean_kernel
from faultwise.errors import FaultwiseError, listing
from faultwise.filtering.engines.engine import Observation, Plant
from faultwise.filtering.protocol import Sample
from faultwise.logs.cells.numbers import NO_READING
from faultwise.logs.names import match_columns
from faultwise.network import Encoder, NetworkWarning
from faultwise.network.evidence import StateReader

if TYPE_CHECKING:
    from faultwise.filtering.readings.formulas import Formulas

_MOST_UNUSED_KEYS = 10_000


class _Thresholds(dict[Any, bytes]):
    """A node's entries by state, and by any raw number."""

    def __init__(self, entries: dict[Any, bytes], reader: StateReader) -> None:
        super().__init__(entries)
        self._edges = reader.node.edges
        self._bands = [entries[reader.node.states[band]] for band in reader.bands]

    def __missing__(self, value: Any) -> bytes:
        if not isinstance(value, float | int):
            raise KeyError(value)
        return self._bands[bisect_right(self._edges, value)] if abs(value) < NO_READING else b""


class _Unused(dict[Any, bytes]):
    def __missing__(self, value: Any) -> bytes:
        return b""


class SampleEncoder:
    def __init__(self, plant: Plant) -> None:
        self.plant, self.encoder = plant, plant.index.encoder
        self.formulas: Formulas | None = None
        if any(node.formula for node in plant.nodes):
            from faultwise.filtering.readings import formulas

            self.formulas = formulas.Formulas(plant)
            self.encoder = Encoder(plant.nodes, set(self.formulas.positions))
        self.columns = self.formulas.layout.names if self.formulas else ()
        """Those that formulas read."""
        self.sources = [*self.columns, *(n.column or n.name for n in plant.nodes if not n.formula)]
        """Every column that may be read."""
        self._owners = np.repeat(np.arange(len(plant.nodes)), plant.index.sizes)
        self._entries: dict[Any, dict[Any, bytes]] = {}
        """entries[key][value] is the index of that state in the evidence, as a 32-bit number."""
        self._unused = 0
        for key, (position, states) in self.encoder.exact.items():
            reader, start = self.encoder.readers[position], plant.index.starts[position]
            if key == reader.source:
                entries = {v: (start + at).to_bytes(4, "little") for v, at in states.items()}
                entries[None] = entries[np.nan] = b""
                self._entries[key] = _Thresholds(entries, reader) if reader.node.edges else entries

    def is_read(self, column: Any) -> bool:
        return bool(self.encoder.positions(column) or match_columns([str(column)], self.columns))

    def encode(self, sample: Sample) -> Observation:
        """All but the nodes with formulas, which depend on earlier samples."""
        if self.encoder.defaults:
            return self._encode_in_full(sample)
        entries = self._entries
        try:
            seen = b"".join([entries[key][value] for key, value in sample.items()])
        except (KeyError, TypeError, AttributeError):
            return self._encode_in_full(sample)
        evidence = np.empty(len(self._owners))
        _expand(seen, self._owners, self.plant.starts, evidence)
        return evidence, ()

    def _encode_in_full(self, sample: Sample) -> Observation:
        if hasattr(sample, "columns"):
            raise FaultwiseError("step takes one sample, not a table; use run")
        if not hasattr(sample, "items"):
            raise FaultwiseError(
                f"a sample must map nodes to readings, as in {{'alarm': 'on'}}, not {sample!r:.60}"
            )
        encoded, index = self.encoder.encode(sample), self.plant.index
        alone = len(encoded.unused) == len(sample) and not any(map(self.is_read, sample))
        self.note_unused(encoded.unused, alone)
        evidence = np.exp(index.log_indicators_of_states(encoded.hard))
        for position, likelihood in encoded.soft.items():
            evidence[index.spans[position]] *= likelihood / likelihood.max()
        return evidence, tuple(encoded.unknown)

    def note_unused(self, keys: Iterable[Any], alone: bool) -> None:
        """Warn once of a key that looks misspelt. A time or an identifier is ignored silently."""
        for key in keys:
            if key not in self._entries and self._unused < _MOST_UNUSED_KEYS:
                self._entries[key], self._unused = _Unused(), self._unused + 1
                if self.is_read(key):
                    continue
                message = self.encoder.slip(key)
                if near := get_close_matches(str(key), self.columns, 1, cutoff=0.8):
                    message = f"{key!r} feeds no node and is left out; did you mean {near[0]!r}?"
                if alone and not message:
                    known = listing(self.sources)
                    message = f"{key!r} feeds no node and is left out; choose from {known}"
                if message:
                    warnings.warn(message, NetworkWarning, stacklevel=5)


@lean_kernel
def _expand(seen: bytes, owners: Ints, starts: Ints, evidence: Floats) -> None:
    evidence[:] = 1.0
    for at in range(0, len(seen), 4):
        entry = seen[at] | seen[at + 1] << 8 | seen[at + 2] << 16 | seen[at + 3] << 24
        for other in range(starts[owners[entry]], starts[owners[entry] + 1]):
            evidence[other] = other == entry
