"""Small tables with fixed headings, which people fill in by hand."""

import os
from collections.abc import Sequence
from difflib import get_close_matches

from faultwise.errors import FaultwiseError, listing
from faultwise.logs.deferred import pl
from faultwise.logs.frames import Table
from faultwise.logs.names import match_columns
from faultwise.logs.options import LogOptions
from faultwise.logs.tables import read_table


def place_of(source: object, kind: str) -> str:
    """What to call a file, or else a table of some kind, in a message."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else kind


def read_form(
    source: Table,
    place: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    is_strict: bool = False,
) -> list[tuple[str, ...]]:
    """The cells under some headings, as text, with "" for a blank.

    `is_strict` refuses a heading that looks like a misspelling of an optional one.
    """
    headings = read_table(source).columns
    found = match_columns([*required, *optional], headings)
    if not all(heading in found for heading in required):
        raise FaultwiseError(
            f"{place}: its headings are {listing(headings)}; "
            f"begin the file with the line {','.join(required)}"
        )
    lacking = [heading for heading in optional if is_strict and heading not in found]
    for other in set(headings) - set(found.values()):
        for meant in get_close_matches(other.lower(), lacking, 1, 0.75):
            raise FaultwiseError(f"{place}: it has the heading {other!r}; did you mean {meant!r}?")
    # Names such as 007 must not become numbers.
    table = read_table(source, LogOptions(categorical=[found[heading] for heading in required]))
    cells = (
        (pl.col(found[heading]).cast(pl.String) if heading in found else pl.lit(None, pl.String))
        .fill_null("")
        .str.strip_chars()
        # Undo the apostrophe that keeps a tag such as =G1 from running in a spreadsheet.
        .str.replace(r"^'([-=+@])", "$1")
        .str.replace(r"^NaN$", "")
        .alias(heading)
        for heading in (*required, *optional)
    )
    return [row for row in table.select(cells).rows() if any(row)]
