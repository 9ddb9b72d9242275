"""Frames in and frames out. pandas is touched only if the user passed one of its frames."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError
from faultwise.logs.cells.encoding import factorized
from faultwise.logs.deferred import pl
from faultwise.logs.names import distinct_names
from faultwise.logs.timing.zones import with_offsets

if TYPE_CHECKING:
    import pandas

    Table: TypeAlias = str | os.PathLike[str] | pl.DataFrame | pandas.DataFrame
else:
    # The frame classes cannot be named without importing their libraries.
    Table = str | os.PathLike | Any


def is_pandas(source: object) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def check_frame(source: object) -> None:
    if not (is_pandas(source) or isinstance(source, pl.DataFrame)):
        raise FaultwiseError(
            f"a table is a path, a pandas frame or a polars frame, not {type(source).__name__}"
        )


def from_pandas(frame: pandas.DataFrame) -> pl.DataFrame:
    """The same table in polars, without pyarrow. An index of times becomes the first column."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    columns = [
        (level.name or "time", level.to_series())
        for level in levels
        if (level.dtype.kind in "Mm" or (level.name and len(levels) > 1))
        and (level.name or "time") not in frame.columns
    ]
    columns += frame.items()
    names = distinct_names([str(name) for name, _ in columns])
    return pl.DataFrame({n: _series(column) for n, (_, column) in zip(names, columns, strict=True)})


def _series(column: pandas.Series) -> pl.Series:
    kind = column.dtype.kind
    if kind == "M":
        return _times(column)
    if kind == "m":
        return pl.Series(column.to_numpy("timedelta64[us]"))
    if kind in "iub" and isinstance(column.dtype, np.dtype):
        return pl.Series(column.to_numpy())
    if kind in "iuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
        gaps = np.isnan(values)
        if not gaps.any():
            return pl.Series(values).cast(pl.Float64 if kind == "f" else pl.Int64, strict=False)
        # pandas turns whole numbers into floats to make room for a gap.
        whole = (gaps | ((values == np.rint(values)) & (np.abs(values) < 2**53))).all()
        return pl.Series(values, nan_to_null=True).cast(pl.Int64 if whole else pl.Float64)
    values, codes = factorized(column)
    texts = pl.Series([*map(str, values), None], dtype=pl.String)
    return texts.gather(np.where(codes < 0, len(values), codes.astype(np.int64)))


def _times(column: pandas.Series) -> pl.Series:
    wall = pl.Series(column.dt.tz_localize(None).to_numpy("datetime64[us]"))
    if column.dt.tz is None:
        return wall
    utc = pl.Series(column.dt.tz_convert(None).to_numpy("datetime64[us]"))
    instants = utc.dt.replace_time_zone("UTC")
    if name := getattr(column.dt.tz, "key", None):
        return instants.dt.convert_time_zone(name)
    return with_offsets(instants, (wall - utc).to_physical().fill_null(0).to_numpy() / 1e6)


def like(source: Table | Sequence[Table], columns: Mapping[str, Any] | pl.DataFrame) -> Any:
    """A frame of the same kind as `source`, with its index. A path gives a polars frame."""
    frame = columns if isinstance(columns, pl.DataFrame) else pl.DataFrame(dict(columns))
    if not _all_pandas(source):
        return frame
    converted = {column.name: _pandas_values(column) for column in frame}
    return sys.modules["pandas"].DataFrame(converted, index=_index(source, len(frame)), copy=False)


def like_array(source: Table | Sequence[Table], values: Floats, names: Sequence[str]) -> Any:
    """As `like`, from rows x names. Nothing is copied if `values` is in Fortran order."""
    if _all_pandas(source):
        index = _index(source, len(values))
        return sys.modules["pandas"].DataFrame(values, index=index, columns=list(names), copy=False)
    return pl.DataFrame(dict(zip(names, np.ascontiguousarray(values.T), strict=True)))


def as_list(sources: object) -> list[Any]:
    return list(sources) if isinstance(sources, list | tuple) else [sources]


def _all_pandas(source: Table | Sequence[Table]) -> bool:
    return {is_pandas(table) for table in as_list(source)} == {True}


def _index(source: Table | Sequence[Table], rows: int) -> Any:
    first, *rest = (frame.index for frame in as_list(source))
    index = first.append(rest) if rest else first
    return index if len(index) == rows else None


def _pandas_values(column: pl.Series) -> Any:
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        instants = sys.modules["pandas"].to_datetime(column.to_numpy(), utc=True)
        return instants.tz_convert(column.dtype.time_zone).array
    if column.dtype == pl.List:
        return np.fromiter(column.to_list(), object, len(column))
    return column.to_numpy(writable=True)
