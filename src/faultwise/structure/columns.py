"""Which states a column has: its own values, or bins of its numbers."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.logs.cells.encoding import factorized, find_bands
from faultwise.logs.cells.states import MISSING, state_key, state_name, state_order
from faultwise.logs.formats.frames import is_pandas
from faultwise.structure.discrete import MOST_STATES

FEW_LEVELS = 12
"""Beside measurements, whole numbers with more levels than this are measurements too."""
_MOST_CODES = 100


class Column(NamedTuple):
    name: str
    states: Sequence[object]
    """Spelt out only when a network needs them."""
    codes: Ints
    edges: tuple[float, ...] = ()


def whole_numbers(name: str, values: Any) -> Column | None:
    """Small whole numbers as states, with NaN as a gap. None if they are measurements."""
    known = values[~np.isnan(values)] if values.dtype.kind == "f" else values
    if not len(known) or not -MOST_STATES <= known.min() <= known.max() <= MOST_STATES:
        return None
    if values.dtype.kind == "f" and (np.floor(known) < known).any():
        return None
    levels, codes = factorized(values)
    # Numbers that stand for many states start near 0. Whole degrees or per cent are measurements.
    if len(levels) > (_MOST_CODES if 0 <= levels[0] <= 2 else FEW_LEVELS):
        return None
    states = levels.astype(bool if values.dtype.kind == "b" else int).tolist()
    return Column(name, states, codes.astype(np.int16))


def distinct_numbers(name: str, values: Floats) -> Column:
    """Each number as a state of its own."""
    levels, codes = factorized(values)
    return Column(name, levels.tolist(), codes)


def binned(name: str, values: Floats, bins: int) -> Column:
    """Bins of nearly equal counts. Spikes cannot stretch them, and equal values share a bin."""
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    below, edges, cut = np.cumsum(counts), [], -1
    for left in range(bins, 1, -1):
        if cut + 2 >= len(levels):
            break
        # What one common value does not use of the bins is shared among the rest.
        used = below[cut] if cut >= 0 else 0
        cut += 1 + int(np.abs(below[cut + 1 : -1] - used - (below[-1] - used) / left).argmin())
        edges.append(_round_between(float(levels[cut]), float(levels[cut + 1])))
    texts = [state_name(edge) for edge in edges]
    middle = [f"{low}_to_{high}" for low, high in pairwise(texts)]
    codes = find_bands(values, edges)
    return Column(name, [f"below_{texts[0]}", *middle, f"from_{texts[-1]}"], codes, tuple(edges))


def _round_between(low: float, high: float) -> float:
    """A number of few digits that parts two neighbouring values."""
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
    return next((edge for edge in rounded if low < edge <= high), high)


def counts_rows(values: Any) -> bool:
    """Whether the numbers rise in equal steps, as a row counter or a clock does."""
    if len(values) <= FEW_LEVELS or not values[0] < values[1] < values[2]:
        return False
    return bool(np.allclose(np.diff(values), values[1] - values[0], atol=0))


def ready_columns(frame: Any) -> list[Column] | None:
    """The columns of a frame that holds nothing but tidy states. None if it needs reading."""
    named: Iterable[tuple[object, Any]]
    if is_pandas(frame):
        named, read = ((name, series.values) for name, series in frame.items()), _from_pandas
    elif "polars" in sys.modules and isinstance(frame, sys.modules["polars"].DataFrame):
        named, read = ((series.name, series) for series in frame), _from_polars
    else:
        return None
    columns, rows = [], len(frame)
    for name, series in named:
        column = read(str(name), series) if rows else None
        if column is None or (len(column.states) == rows and counts_rows(column.codes)):
            return None
        columns.append(column)
    return columns if len({column.name for column in columns}) == len(columns) else None


def _from_pandas(name: str, values: Any, /) -> Column | None:
    kind, pd = values.dtype, sys.modules["pandas"]
    if isinstance(kind, pd.CategoricalDtype):
        return Column(name, kind.categories, values.codes)
    if isinstance(kind, np.dtype) and kind.kind in "iubf":
        return whole_numbers(name, values)
    if kind.kind != "O":
        return None
    return _words(name, *factorized(pd.Series(values, dtype=kind, copy=False)))


def _from_polars(name: str, series: Any, /) -> Column | None:
    pl, kind = sys.modules["polars"], series.dtype
    if kind == pl.Enum:
        return Column(name, *factorized(series))
    if kind.is_integer() or kind.is_float() or (kind == pl.Boolean and not series.has_nulls()):
        return whole_numbers(name, series.to_numpy())
    return _words(name, *factorized(series)) if kind in (pl.String, pl.Categorical) else None


def _words(name: str, values: Any, codes: Ints) -> Column | None:
    """Words as states, unless they may be numbers, dates or spellings of one another."""
    if not 0 < len(values) <= min(MOST_STATES, len(codes) // 2):
        return None
    words = list(values)
    if not all(isinstance(word, str) and word and word == word.strip() for word in words):
        return None
    keys = [state_key(word) for word in words]
    numbers = [word.replace(",", ".").lstrip("+-").replace(".", "").isdecimal() for word in words]
    if len(set(keys)) < len(keys) or (any(numbers) and not all(map(str.isdecimal, words))):
        return None
    order = sorted(range(len(keys)), key=lambda at: state_order(keys[at]))
    ranks = np.array([*np.argsort(order), MISSING], np.int16)
    return Column(name, [words[at] for at in order], ranks[codes])
