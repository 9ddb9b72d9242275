"""Parquet files, read by Arrow.

polars' own reader aborts the process on some damaged files, and panics at a zone such as +05:30.
"""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from faultwise.errors import FaultwiseError
from faultwise.logs.deferred import pl
from faultwise.logs.formats.delimited import Content
from faultwise.logs.formats.sheet import Sheet
from faultwise.logs.limits import MOST_CELLS, check_shape, most_unpacked
from faultwise.logs.names import distinct_names
from faultwise.logs.timing.zones import with_offsets


def read_parquet(content: Content, place: str) -> Sheet:
    try:
        table = _checked_table(content, place)
        names = distinct_names(table.column_names)
        frame = pl.DataFrame(dict(zip(names, map(_series, table.columns), strict=True)))
    except FaultwiseError:
        raise
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:100]
        raise FaultwiseError(
            f"{place}: this Parquet file is damaged ({cause!r}); export it again"
        ) from error
    return Sheet(place, frame)


def _checked_table(content: Content, place: str) -> Any:
    metadata = pq.read_metadata(pa.BufferReader(content))
    rows = sum(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
    check_shape(place, rows, metadata.num_columns, min(MOST_CELLS, most_unpacked(len(content))))
    table = pq.ParquetFile(
        pa.BufferReader(content),
        metadata=metadata,
        # Written out for every row, one long text could fill the memory.
        read_dictionary=range(metadata.num_columns),
        page_checksum_verification=True,
    ).read()
    # polars trusts the offsets and indices that it is given.
    table.validate(full=True)
    if not len(table) == rows == metadata.num_rows:
        raise ValueError(f"{len(table):,} rows of {max(rows, metadata.num_rows):,} were found")
    return table


def _series(column: Any) -> pl.Series:
    if pa.types.is_dictionary(column.type) and column.num_chunks:
        return pl.concat(
            pl.Series(c.dictionary).gather(pl.Series(c.indices)) for c in column.chunks
        )
    if pa.types.is_timestamp(column.type) and column.type.tz:
        instants = pl.Series(column.cast(pa.timestamp(column.type.unit, "UTC")))
        if "/" in column.type.tz:
            return instants.dt.convert_time_zone(column.type.tz)
        wall = pl.Series(pc.local_timestamp(column)).dt.epoch("us")
        return with_offsets(
            instants, (wall - instants.dt.epoch("us")).fill_null(0).to_numpy() / 1e6
        )
    return pl.Series(column)
