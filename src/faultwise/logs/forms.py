"""Small tables with fixed headings, which people fill in by hand. Every row counts, as text."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from faultwise.errors import FaultwiseError, listing
from faultwise.logs.cells.numbers import find_decimal, parse_numbers, written_unit
from faultwise.logs.deferred import pl
from faultwise.logs.formats.frames import Table
from faultwise.logs.formats.tables import open_as_found
from faultwise.logs.names import match_columns
from faultwise.logs.options import DEFAULTS, LogOptions


def place_of(source: object, kind: str) -> str:
    """What to call a file, or else a table of some kind, in a message."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else kind


@dataclass(frozen=True)
class Form:
    place: str
    frame: pl.DataFrame
    decimal: str | None

    @classmethod
    def of(cls, source: Table, kind: str = "the table", options: LogOptions = DEFAULTS) -> "Form":
        """The `options` are a log's. A form that Faultwise wrote is UTF-8, whatever the log is."""
        place = place_of(source, kind)
        try:
            sheet = open_as_found(source, DEFAULTS, place)
        except FaultwiseError:
            sheet = open_as_found(source, LogOptions(encoding=options.encoding), place)
        frame = sheet.frame if sheet.footer is None else pl.concat([sheet.frame, sheet.footer])
        return cls(place, frame, options.decimal)

    def rows(
        self, required: Sequence[str], optional: Sequence[str] = (), numeric: Sequence[str] = ()
    ) -> list[tuple[str, ...]]:
        """The cells under some headings, with "" for a blank, and numbers as Python spells them."""
        frame, headings = self.frame, (*required, *optional)
        found = match_columns(headings, frame.columns)
        if not all(heading in found for heading in required):
            raise FaultwiseError(
                f"{self.place}: its headings are {listing(frame.columns)}; "
                f"begin the file with the line {','.join(required)}"
            )
        blank = pl.Series([None] * len(frame), dtype=pl.String)
        cells = {h: frame[found[h]].cast(pl.String) if h in found else blank for h in headings}
        texts = [h for h in numeric if h in found and frame[found[h]].dtype == pl.String]
        decimal = self.decimal or find_decimal([cells[h] for h in texts], None, self.place)
        for heading in texts:
            numbers = parse_numbers(own := cells[heading], decimal, written_unit(own, decimal))
            cells[heading] = numbers.fill_nan(None).cast(pl.String).fill_null(own)
        tidy = (
            # Undo the apostrophe that keeps a tag such as =G1 from running in a spreadsheet.
            own.fill_null("").str.strip_chars().str.replace(r"^'([-=+@])", "$1").replace("NaN", "")
            for own in cells.values()
        )
        return [row for row in zip(*tidy, strict=True) if any(row)]
