"""Whole columns to states, whether polars, pandas or numpy holds them.

Each distinct value is looked at once, by the same `StateCodes` that serves a single cell. In a long
column, a quick pass first settles the cells that are spelt exactly as a state.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Ints
from faultwise.logs.cells.numbers import NO_READING
from faultwise.logs.cells.states import (
    MISSING,
    UNSEEN,
    StateCodes,
    state_key,
    state_name,
    state_order,
)
from faultwise.logs.deferred import pl

_PENDING = -3
# Up to here, a vector comparison for each state is quicker than a hash or a search for each value.
_FEW_STATES = 12
# Whole numbers within this range index a table, and this many words make a quick Enum.
_SMALL_RANGE = 1024
# Below this, setting up the library's queries takes longer than they save.
_MANY_ROWS = 2_000


def factorized(column: Any) -> tuple[Any, Ints]:
    """The distinct values, and each row's position among them; MISSING for a gap.

    Those of an array are sorted, categories keep their order, and any others come in order of
    first appearance.
    """
    if isinstance(column, np.ndarray):
        return _sorted_levels(column)
    if hasattr(column, "iloc"):
        if column.dtype.name == "category":
            return column.array.categories, column.array.codes
        try:
            positions, values = column.factorize()
        except TypeError:  # Cells that hold lists cannot be hashed.
            positions, values = column.map(str, na_action="ignore").factorize()
        return values, positions
    if column.dtype == pl.Enum:
        return column.dtype.categories, _positions(column)
    if column.dtype == pl.Categorical:
        return _categories_in_use(column)
    values = column.unique(maintain_order=True).drop_nulls()
    if values.is_empty():
        return values, np.full(len(column), MISSING)
    if column.dtype == pl.String and len(values) <= _SMALL_RANGE:
        return values, _positions(column.cast(pl.Enum(values)))
    numbers = pl.Series(np.arange(len(values)))
    rows = column.replace_strict(values, numbers, default=MISSING, return_dtype=pl.Int64)
    return values, rows.to_numpy()


def _positions(column: pl.Series) -> Ints:
    codes = column.to_physical()
    return (codes.cast(pl.Int32).fill_null(MISSING) if codes.has_nulls() else codes).to_numpy()


def _categories_in_use(column: pl.Series) -> tuple[pl.Series, Ints]:
    """All categoricals of a process share one list of categories."""
    codes = _positions(column).astype(np.int64)
    example = np.full(codes.max(initial=0) + 2, -1)
    example[codes] = np.arange(len(codes))
    is_used = example[:-1] >= 0
    return column.gather(example[:-1][is_used]), np.append(np.cumsum(is_used) - 1, MISSING)[codes]


def _sorted_levels(values: Any) -> tuple[Any, Ints]:
    if values.dtype.kind == "f" and not (is_known := np.isfinite(values)).all():
        positions = np.full(len(values), MISSING)
        levels, positions[is_known] = _sorted_levels(values[is_known])
        return levels, positions
    if values.dtype.kind in "biuf" and len(values):
        low, high = values.min(), values.max()
        if -_SMALL_RANGE < float(low) <= float(high) < _SMALL_RANGE:
            whole = values.astype(np.int64)
            if values.dtype.kind != "f" or (whole == values).all():
                whole -= int(low)
                is_seen = np.bincount(whole) > 0
                levels = (np.flatnonzero(is_seen) + int(low)).astype(values.dtype)
                return levels, whole if is_seen.all() else (np.cumsum(is_seen) - 1)[whole]
    return np.unique(values, return_inverse=True)


class Cells(NamedTuple):
    """A column as its distinct values, so that each is looked at once."""

    values: list[object]
    """In order of first appearance, then None."""
    rows: Ints
    """Each row's position in `values`."""

    def states(self) -> tuple[str, ...]:
        """Each state in its commonest spelling: numbers in order, then words."""
        counts = np.bincount(self.rows, minlength=len(self.values))
        spellings: dict[str, str] = {}
        for position in np.argsort(-counts, kind="stable").tolist():
            if name := state_name(self.values[position]):
                spellings.setdefault(state_key(name), name)
        return tuple(spellings[key] for key in sorted(spellings, key=state_order))

    def codes(self, codes: StateCodes) -> Ints:
        return _looked_up(codes, self.values, self.rows)


def distinct_cells(column: pl.Series) -> Cells:
    if column.dtype in (pl.Categorical, pl.Enum, pl.Float32):
        column = column.cast(pl.String)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if len(column) < _MANY_ROWS and not column.dtype.is_nested():
        cells = column.to_list()
        found = [*(cell for cell in dict.fromkeys(cells) if cell is not None), None]
        position = {cell: at for at, cell in enumerate(found)}
        return Cells(found, np.fromiter(map(position.__getitem__, cells), np.int64, len(cells)))
    values, rows = factorized(column)
    return Cells([*values.to_list(), None], np.where(rows < 0, len(values), rows.astype(np.int64)))


def find_states(column: pl.Series) -> tuple[str, ...]:
    """The states in a column, each in its commonest spelling: numbers in order, then words."""
    return distinct_cells(column).states()


def encode_states(column: Any, states: Sequence[str] | StateCodes) -> Ints:
    """Each cell's position in `states`: -1 for a gap, and -2 for any other value."""
    codes = states if isinstance(states, StateCodes) else StateCodes(states)
    if (numbers := _as_numbers(column)) is not None:
        return _encode_numbers(codes, numbers)
    if len(column) < _MANY_ROWS or (exact := _exact_words(column, codes.states)) is None:
        return _looked_up(codes, *factorized(column))
    if exact.min() == _PENDING:
        rows = np.flatnonzero(exact == _PENDING)
        exact[rows] = _looked_up(codes, *factorized(getattr(column, "iloc", column)[rows]))
    return exact


def _looked_up(codes: StateCodes, values: Iterable[Any], positions: Ints) -> Ints:
    """The codes of values[positions], where a position of -1 is a gap."""
    table = [*map(codes, values), MISSING]
    kind = np.int16 if len(codes.states) < 2**15 else np.int32
    if table[:-1] == list(range(len(table) - 1)):
        return positions.astype(kind)
    return np.take(np.array(table, kind), positions, mode="wrap")


def _as_numbers(column: Any) -> Any:
    """An array with NaN for a gap; None if the column is not of numbers or booleans."""
    kind = column.dtype
    if isinstance(column, np.ndarray):
        return column if kind.kind in "biuf" else None
    if hasattr(column, "iloc"):
        if kind.kind not in "biuf":
            return None
        if isinstance(kind, np.dtype):
            return column.to_numpy()
        return column.to_numpy("f4" if kind.name.lower() == "float32" else "f8", na_value=np.nan)
    if not (kind.is_numeric() or kind == pl.Boolean):
        return None
    is_exact = (kind.is_integer() and not column.has_nulls()) or kind == pl.Float32
    return (column if is_exact else column.cast(pl.Float64)).to_numpy()


def _exact_words(column: Any, states: Sequence[str]) -> Ints | None:
    """The cells that are spelt as a state, and _PENDING for the rest; None if no way is quick."""
    if getattr(column.dtype, "storage", None) == "pyarrow" and 0 < len(states) <= _SMALL_RANGE:
        from faultwise.logs.cells.matching import match_arrow

        found = np.empty(len(column), np.int16)
        match_arrow(column.array.__arrow_array__(), states, found, _PENDING)
        return found
    if not hasattr(column, "has_nulls") or column.dtype != pl.String or len(states) > _FEW_STATES:
        return None
    hits = [column == word for word in states]
    hits = [hit.fill_null(False) for hit in hits] if column.has_nulls() else hits
    # Unpacking bits is the slow part, so a clean column skips it for its first state.
    base = 0 if sum(hit.sum() for hit in hits) == len(column) else _PENDING
    found = np.full(len(column), base, np.int16)
    for state, hit in enumerate(hits):
        if state != base:
            found += hit.to_numpy() * np.int16(state - base)
    return found


def find_bands(values: Any, edges: Sequence[float]) -> Ints:
    """The i for which edges[i - 1] <= value < edges[i]; MISSING where there is no reading."""
    # A float32 log holds 24.1 as the float32 nearest to it, so thresholds are rounded alike.
    rounded = np.array(edges, dtype=values.dtype if values.dtype.kind == "f" else None)
    if len(edges) <= _FEW_STATES:
        bands = sum(((values >= edge).view(np.int8) for edge in rounded), np.int8(0))
    else:
        bands = np.searchsorted(rounded, values, side="right")
    return _with_gaps(np.asarray(bands), values)


def _encode_numbers(codes: StateCodes, values: Any) -> Ints:
    if codes.edges:
        bands = np.array([*codes.bands, MISSING], np.int16)
        return np.take(bands, find_bands(values, codes.edges), mode="wrap")
    if values.dtype.kind in "biu" and len(values) and values.min() >= 0:
        whole = values.view(np.uint8) if values.dtype == bool else values
        if (top := int(whole.max())) < 256:
            return _looked_up(codes, range(top + 1), whole)
    if len(codes.states) > _FEW_STATES or values.dtype.kind != "f":
        return _looked_up(codes, *_sorted_levels(values))
    found = np.full(len(values), UNSEEN, np.int16)
    for number, state in codes.numbers.items():
        found += (values == number) * np.int16(state - UNSEEN)
    return _with_gaps(found, values)


def _with_gaps(found: Ints, values: Any) -> Ints:
    if values.dtype.kind == "f":
        found[~(np.abs(values) < np.float32(NO_READING))] = MISSING
    return found
