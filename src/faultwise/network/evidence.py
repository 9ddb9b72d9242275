"""Raw readings to states: one rule for a query, a stream and a table."""

import math
import os
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.logs.cells.encoding import encode_states
from faultwise.logs.cells.numbers import NO_READING, is_status, parse_number
from faultwise.logs.cells.states import MISSING, UNSEEN, StateCodes
from faultwise.logs.formats.frames import check_frame
from faultwise.logs.names import folded, split_unit
from faultwise.network.model import Node


class Evidence(NamedTuple):
    """One sample. Nodes are known by their position in the encoder."""

    hard: dict[int, int]
    soft: dict[int, Floats]
    """The likelihood of each state."""
    unknown: list[str]
    """A message for each value that is no state, and was taken as missing."""
    unused: list[Any]
    """The keys that feed no node."""


@dataclass(frozen=True)
class EncodedTable:
    positions: tuple[int, ...]
    """The nodes that have a column, in the encoder's order."""
    codes: Ints
    """One row of int16 states for each of those nodes, with -1 where missing."""
    unknown: tuple[str, ...]
    flagged: Bools
    """The samples with a value that is no state."""
    unused: tuple[str, ...]


def _as_number(value: Any) -> float | None:
    if isinstance(value, np.float32):
        value = str(value)  # Its shortest spelling, 0.1, is what was logged.
    try:
        # float() takes 4_5 for 45, but in a state's name that is how BIF files spell 4.5.
        return None if "_" in str(value) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _without_unit(key: object) -> str:
    return folded(split_unit(str(key))[0])


class StateReader(StateCodes):
    """Turns one node's raw values into the index of a state: its words, or numbers by band."""

    def __init__(self, node: Node) -> None:
        super().__init__(node.states, node.aliases)
        # A formula's thresholds are not for a column, whatever that is called.
        self.node, self.edges = node, () if node.formula else node.edges
        self.source = node.column or node.name
        """The key or column that is meant to feed it."""
        self.exact: dict[Any, int] = {state: at for at, state in enumerate(node.states)}
        self.bands = tuple(self.exact[state] for state in node.bands or node.states)
        self.exact |= self.numbers

    def __call__(self, value: Any) -> int:
        """The index of the state that a value means, MISSING or UNSEEN."""
        if value is None:
            return MISSING
        if isinstance(value, str) and value in self.exact:
            return self.exact[value]
        number = value if isinstance(value, float) else _as_number(value)
        if number is None:
            if (code := super().__call__(value)) != UNSEEN:
                return code
            if is_status(str(value), bool(self.edges)):
                return MISSING
            number = parse_number(str(value), None, split_unit(self.node.column or "")[1])
            if math.isnan(number):
                return UNSEEN
        if not abs(number) < NO_READING:
            return MISSING
        if self.edges:
            return self.bands[bisect_right(self.edges, number)]
        return self.numbers.get(number, UNSEEN)

    def error_message(self, value: object) -> str:
        """Why a value is UNSEEN, and what to do."""
        node = self.node
        remedy = suggestion(value, node.states)
        if node.formula:
            remedy = f"choose from {listing(node.states)}; only a monitor works out its formula"
        elif _as_number(value) is not None:
            remedy = f"choose from {listing(node.states)}, or give the node thresholds"
        elif node.edges and str(value)[:1].isdigit():
            remedy = "give a plain number, in the unit of its thresholds"
        return f"node {node.name!r} has no state {value!r:.60}; {remedy}"

    def likelihoods(self, weights: Any) -> Floats:
        """Soft evidence, from a weight for each state in order, or from weights by state."""
        size = len(self.node.states)
        if hasattr(weights, "items"):
            by_state, weights = weights, [0.0] * size
            for state, weight in by_state.items():
                if (at := self(state)) < 0:
                    raise FaultwiseError(self.error_message(state))
                weights[at] = weight
        try:
            vector = np.array(weights, dtype=np.float64)
        except (TypeError, ValueError):
            vector = np.empty(0)
        if vector.shape != (size,) or not (vector.min() >= 0 and 0 < vector.max() < math.inf):
            raise FaultwiseError(
                f"soft evidence on {self.node.name!r} needs {size} weights of 0 or more, not all "
                f"0, for {listing(self.node.states)}; got {weights!r:.60}"
            )
        return vector


class Encoder:
    """Finds the nodes that a sample's keys or a table's columns feed, and their states."""

    def __init__(self, nodes: Iterable[Node], unfed: Collection[int] = ()) -> None:
        self.readers = tuple(map(StateReader, nodes))
        fed = [(at, reader) for at, reader in enumerate(self.readers) if at not in unfed]
        self._fed: dict[Any, list[int]] = {}
        for position, reader in fed:
            self._fed.setdefault(reader.source, []).append(position)
        for position, reader in fed:
            self._fed.setdefault(reader.node.name, [position])
        self._fed_loosely = self._by_spelling(folded)
        self._fed_without_unit = self._by_spelling(_without_unit)
        self.defaults = {
            position: reader.node.index(reader.node.default)
            for position, reader in fed
            if reader.node.default
        }
        """The state of each node that counts as observed unless it is mentioned."""
        self.exact = {
            key: (positions[0], self.readers[positions[0]].exact)
            for key, positions in self._fed.items()
            if len(positions) == 1
        }
        """A key's node and its states by value, for hot loops. On a miss, call `encode`."""

    def _by_spelling(self, spell: Callable[[Any], str]) -> dict[str, list[int]]:
        """A spelling that two different keys share feeds nothing."""
        fed: dict[str, list[int]] = {}
        for key, positions in self._fed.items():
            if fed.setdefault(spell(key), positions) != positions:
                fed[spell(key)] = []
        return fed

    def positions(self, key: object) -> list[int]:
        """The nodes that a key feeds, whatever its case and spacing. One side may lack the unit."""
        return (
            self._fed.get(key)
            or self._fed_loosely.get(folded(key))
            or self._fed_loosely.get(_without_unit(key))
            or self._fed_without_unit.get(folded(key), [])
        )

    def slip(self, key: object) -> str | None:
        """A message, if a key that feeds no node was probably meant to, unlike a time or an id."""
        if not (near := get_close_matches(_without_unit(key), self._keys, 1, cutoff=0.8)):
            return None
        return f"{key!r} feeds no node and is left out; did you mean {self._keys[near[0]]!r}?"

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {_without_unit(key): key for key in reversed(self._fed)}

    def sources(self, keys: Iterable[Any]) -> dict[int, Any]:
        """The key that feeds each node: its column before its name, exact before loose."""
        offers: dict[int, list[tuple[int, Any]]] = {}
        for key in keys:
            for position in self.positions(key):
                wanted = self.readers[position].source
                rank = 0 if key == wanted else 1 if folded(key) == folded(wanted) else 2
                offers.setdefault(position, []).append((rank, key))
        chosen = {}
        for position, offered in sorted(offers.items()):
            best = [key for rank, key in offered if rank == min(rank for rank, _ in offered)]
            if len(best) > 1:
                raise FaultwiseError(
                    f"{best[0]!r} and {best[1]!r} both name the node "
                    f"{self.readers[position].node.name!r}; keep one"
                )
            chosen[position] = best[0]
        return chosen

    def unmentioned(self, keys: Iterable[Any]) -> dict[int, int]:
        """The default states of the nodes that none of some keys feeds."""
        fed = {at for key in keys for at in self.positions(key)} if self.defaults else ()
        return {at: state for at, state in self.defaults.items() if at not in fed}

    def unfed_columns(self, fed: Collection[int]) -> list[str]:
        """The columns that the model names, and that feed none of these nodes."""
        nodes = (reader.node for at, reader in enumerate(self.readers) if at not in fed)
        return list(
            dict.fromkeys(node.column for node in nodes if node.column and not node.default)
        )

    def with_defaults(self, table: EncodedTable) -> EncodedTable:
        """Add the default state of each node that has one, and no column."""
        added = {at: state for at, state in self.defaults.items() if at not in table.positions}
        if not added:
            return table
        states = np.array([*added.values()], np.int16)[:, None].repeat(len(table.flagged), axis=1)
        positions = [*table.positions, *added]
        codes = np.vstack([table.codes, states])[np.argsort(positions)]
        return replace(table, positions=tuple(sorted(positions)), codes=codes)

    def encode(self, sample: Mapping[Any, Any], *, strict: bool = False) -> Evidence:
        """Encode one sample. With `strict`, an unknown key or value is an error."""
        evidence = Evidence(self.unmentioned(sample), {}, [], [])
        for key, value in sample.items():
            positions = self.positions(key)
            if not positions:
                if strict:
                    raise FaultwiseError(f"there is no node {key!r}; {suggestion(key, self._fed)}")
                evidence.unused.append(key)
            for position in positions:
                reader = self.readers[position]
                if isinstance(value, list | tuple | np.ndarray) or hasattr(value, "items"):
                    evidence.soft[position] = reader.likelihoods(value)
                    continue
                state = reader(value)
                # In a log "bad" is a gap, but someone who types it for a valve means a state.
                typed = strict and isinstance(value, str) and value and not reader.node.edges
                if state == UNSEEN or (state == MISSING and typed):
                    evidence.unknown.append(reader.error_message(value))
                elif state >= 0 and evidence.hard.setdefault(position, state) != state:
                    raise FaultwiseError(
                        f"node {reader.node.name!r} is given two different states; keep one"
                    )
        if strict and evidence.unknown:
            raise FaultwiseError(evidence.unknown[0])
        return evidence

    def encode_table(self, table: Any, *, strict: bool = False) -> EncodedTable:
        """Encode a path, a pandas frame or a polars frame. With `strict`, UNSEEN is an error."""
        place = ""
        if isinstance(table, str | os.PathLike):
            from faultwise.logs import read_table

            place, table = f"{table}: ", read_table(table)
        check_frame(table)
        names = list(table.columns)
        sources = self.sources(names)
        codes = np.empty((len(sources), len(table)), dtype=np.int16)
        flagged, unknown = np.zeros(len(table), dtype=np.bool_), []
        for (position, name), found in zip(sources.items(), codes, strict=True):
            found[:] = encode_states(table[name], self.readers[position])
            if found.min(initial=0) == UNSEEN:
                rows = np.flatnonzero(found == UNSEEN)
                found[rows], flagged[rows] = MISSING, True
                unknown.append(place + _column_message(self.readers[position], table[name], rows))
        if strict and unknown:
            raise FaultwiseError(unknown[0])
        used = set(sources.values())
        unused = tuple(str(name) for name in names if name not in used)
        return EncodedTable(tuple(sources), codes, tuple(unknown), flagged, unused)


def _column_message(reader: StateReader, column: Any, rows: Ints) -> str:
    value = getattr(column, "iloc", column)[int(rows[0])]
    value = value.item() if isinstance(value, np.generic) else value
    where = f"row{'s' * (len(rows) > 1)} {listing((rows[:3] + 1).tolist())}"
    more = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
    return f"column {column.name!r}, {where}{more}: {reader.error_message(value)}"
