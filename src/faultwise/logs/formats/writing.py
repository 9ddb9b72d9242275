"""Writing a table in the format that its file name asks for."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from faultwise.errors import FaultwiseError
from faultwise.files import PathLike, replacing
from faultwise.logs.deferred import pl
from faultwise.logs.formats.frames import from_pandas, is_pandas
from faultwise.logs.names import distinct_names

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".tab": "\t"}
_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_NUMBER = r"^[-+]?[0-9]*\.?[0-9]+$"


def write_table(frame: Any, path: PathLike) -> None:
    """Write a pandas or polars frame as CSV, TSV, Parquet or JSON lines, whole or not at all."""
    table = from_pandas(frame) if is_pandas(frame) else frame
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, ".parquet", ".jsonl"):
        raise FaultwiseError(
            f"{path}: {suffix} cannot be written; end the name in .csv, .tsv, .parquet or .jsonl"
        )
    with replacing(path) as draft, draft.open("wb") as file:
        try:
            if suffix == ".parquet":
                table.write_parquet(file)
            elif suffix == ".jsonl":
                table.write_ndjson(file)
            else:
                _for_spreadsheets(table).write_csv(file, separator=_SEPARATORS[suffix])
        except pl.exceptions.PolarsError as error:
            # polars reports a full disk as an error of its own.
            cause = str(error).partition("\n")[0].rpartition("underlying IO error: ")[2]
            raise FaultwiseError(f"{path}: cannot be written: {cause}") from error


def _for_spreadsheets(table: pl.DataFrame) -> pl.DataFrame:
    header = _as_text(pl.Series(table.columns, dtype=pl.String)).to_list()
    columns = map(pl.Series.rename, table, distinct_names(header))
    return pl.DataFrame(list(map(_cells, columns)))


def _cells(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List:
        column = column.cast(pl.List(pl.String)).list.join("; ")
    if column.dtype == pl.Struct:
        column = column.struct.json_encode()
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype == pl.Datetime:
        zone = "%:z" if column.dtype.time_zone else ""  # type: ignore[attr-defined]
        return column.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}")
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _as_text(column.cast(pl.String))
    return column


def _as_text(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before whatever a spreadsheet would run as a formula.

    A spreadsheet set to split at semicolons or tabs sees a new cell after each of those too.
    """
    cells = cells.str.replace_all(
        r"([;\t\r\n]\s*\"*)([=@]|[-+][^0-9]|[-+][0-9.]+[-+*/^&(])", "$1'$2"
    )
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(risky, cells).rename(cells.name) if risky.any() else cells
