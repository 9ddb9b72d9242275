"""What a user may say about a log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import TYPE_CHECKING, Any

from faultwise.errors import FaultwiseError, suggestion

if TYPE_CHECKING:
    from faultwise.logs.formats.frames import Table


@dataclass(frozen=True)
class LogOptions:
    """Which column is which, and how to read what a file leaves open.

    Column names match whatever their letter case and spaces.
    """

    label: str | None = None
    """The column of fault labels."""
    normal: str | float | None = None
    """The label of healthy rows; "" if they are left blank."""
    time: str | None = None
    """The time column; "" for none. By default, the obvious one."""
    run: str | None = None
    """The column that tells runs apart; "" for none. By default, the obvious one."""
    events: Table | None = None
    """A table of start, end and fault, which labels the rows in each period."""
    exclude: Table | None = None
    """A table of start and end, whose periods are not learnt from or scored."""
    ignore: Sequence[str] = ()
    """Columns that are not signals."""
    categorical: Sequence[str] = ()
    """Columns that are signals with states, whatever they look like."""
    numeric: Sequence[str] = ()
    """Columns that are numeric signals, whatever they look like."""
    day_first: bool | None = None
    """Whether 02/03/2026 is in March."""
    decimal: str | None = None
    """The decimal mark, "." or ","."""
    encoding: str | None = None
    """The encoding of text files that are not UTF-8."""
    sheet: str | None = None
    """The sheet of a workbook that has several."""

    @property
    def named_columns(self) -> list[str]:
        """The columns whose role the user has given, but for the time."""
        names = (*self.ignore, *self.numeric, *self.categorical, self.label, self.run)
        return [name for name in names if name]

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> LogOptions:
        """From the keywords of a user's call, which may be misspelt."""
        known = [field.name for field in fields(cls)]
        for keyword in keywords:
            if keyword not in known:
                raise FaultwiseError(
                    f"{keyword!r} is not an option for reading logs; {suggestion(keyword, known)}"
                )
        return cls(**keywords)

    def __post_init__(self) -> None:
        for option in ("label", "time", "run"):
            name = getattr(self, option)
            # The columns of a frame made from an array are named 0, 1, 2 and so on.
            if isinstance(name, Integral) and not isinstance(name, bool):
                object.__setattr__(self, option, str(name))
            elif not isinstance(name, str | None):
                raise FaultwiseError(
                    f"{option} must be the name of one column, not a {type(name).__name__}; "
                    "put the values in the table, and name their column"
                )
        for option in ("ignore", "categorical", "numeric"):
            names = getattr(self, option) or ()
            names = (names,) if isinstance(names, str) else tuple(map(str, names))
            object.__setattr__(self, option, names)
        if both := set(self.categorical) & set(self.numeric):
            raise FaultwiseError(f"{min(both)!r} is both --categorical and --numeric; choose one")
        if self.decimal not in (None, ".", ","):
            raise FaultwiseError(f"decimal must be '.' or ',', not {self.decimal!r}")


DEFAULTS = LogOptions()
