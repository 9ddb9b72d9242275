"""Columns in which a historian says whether each reading can be trusted."""

from __future__ import annotations

import re
from dataclasses import replace

from faultwise.errors import listing
from faultwise.logs.cells.encoding import distinct_cells
from faultwise.logs.cells.numbers import is_status
from faultwise.logs.cells.states import state_key
from faultwise.logs.deferred import pl
from faultwise.logs.formats.sheet import Sheet
from faultwise.logs.names import folded, match_columns
from faultwise.logs.options import LogOptions

QUALITY_NAMES = (
    "opcquality qualitydetail dataintegrity quality qualitycode valuequality good validity"
    " statuscode status"
)
_GOOD = r"good.*|ok|192"
_BAD = r"bad.*|invalid|comm.*fail.*"
_ANY = f"{_GOOD}|{_BAD}|uncertain.*|questionable|[0-9]+"


def good_readings(values: pl.Series, quality: pl.Series) -> pl.Series | None:
    """Blank the readings that a column of qualities disowns; None if it is not such a column."""
    if quality.n_unique() > 256:
        return None
    cells = distinct_cells(quality)
    keys = list(map(state_key, cells.values))
    name, said = folded(quality.name), [key for key in keys if key]
    if name in ("good", "validity") or "true" in map(folded, cells.values):
        is_bad = [key == "0" for key in keys]
    elif name in ("status", "statuscode") and not all(
        re.fullmatch(_ANY, key) or is_status(key) for key in said
    ):
        # A status such as ok and leak is the plant's, and not the historian's.
        return None
    elif any(re.fullmatch(_GOOD, key) for key in said):
        # A bare 0 is bad in OPC and good in other schemes, so it counts only beside OPC's 192.
        is_bad = [bool(re.fullmatch(_BAD, key)) or _is_bad_code(key) for key in keys]
    elif said and all(re.fullmatch(_BAD, key) for key in said):
        is_bad = [bool(key) for key in keys]
    else:
        return None
    if not any(is_bad):
        return values
    return values.zip_with(~pl.Series(is_bad)[cells.rows], values.clear(len(values)))


def _is_bad_code(key: str) -> bool:
    return key.isdecimal() and int(key[:9]) < 64


def without_bad_readings(sheet: Sheet, options: LogOptions) -> Sheet:
    """Apply each column such as `Flow Quality` to its `Flow`, and drop it."""
    columns = sheet.frame.columns
    qualities = [name for name in columns if name.lower().endswith("quality")]
    if not qualities:
        return sheet
    claimed = match_columns(options.named_columns, columns).values()
    stems = {name[: -len("quality")].rstrip(" ._-/:"): name for name in qualities}
    checked = {}
    for stem, signal in match_columns(list(stems), columns).items():
        if (name := stems[stem]) not in claimed:
            checked[name] = good_readings(sheet.columns[signal], sheet.columns[name])
    applied = {name: values for name, values in checked.items() if values is not None}
    if not applied:
        return sheet
    kept = sheet.columns | {values.name: values for values in applied.values()}
    frame = pl.DataFrame([column for name, column in kept.items() if name not in applied])
    note = f"{sheet.name}: bad readings are gaps, by {listing(applied, 3)}"
    return replace(sheet, frame=frame, notes=(*sheet.notes, note))
