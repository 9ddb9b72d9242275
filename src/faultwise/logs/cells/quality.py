"""Columns in which a historian says whether each reading can be trusted."""

from __future__ import annotations

import re

from faultwise.logs.cells.encoding import distinct_cells
from faultwise.logs.cells.numbers import is_status
from faultwise.logs.cells.states import state_key
from faultwise.logs.deferred import pl
from faultwise.logs.names import folded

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
