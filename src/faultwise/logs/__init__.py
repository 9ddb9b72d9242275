"""Tables as users save them, and the logs that they hold."""

from typing import TYPE_CHECKING

from faultwise.lazy import lazy_names

if TYPE_CHECKING:
    from faultwise.logs.cells.encoding import encode_states as encode_states
    from faultwise.logs.cells.encoding import find_states as find_states
    from faultwise.logs.formats.frames import Table as Table
    from faultwise.logs.formats.frames import like as like
    from faultwise.logs.formats.frames import like_array as like_array
    from faultwise.logs.formats.tables import read_table as read_table
    from faultwise.logs.formats.writing import write_table as write_table
    from faultwise.logs.layout import Layout as Layout
    from faultwise.logs.layout import Signal as Signal
    from faultwise.logs.log import Log as Log
    from faultwise.logs.names import match_columns as match_columns
    from faultwise.logs.options import LogOptions as LogOptions
    from faultwise.logs.reading import read_log as read_log
    from faultwise.logs.reading import read_log_as as read_log_as
    from faultwise.logs.samples import SampleReader as SampleReader

# A query on a network uses only the words for names and gaps, and should not wait for the rest.
_HOMES = {
    "Table": "formats.frames",
    "like": "formats.frames",
    "like_array": "formats.frames",
    "Layout": "layout",
    "Signal": "layout",
    "Log": "log",
    "match_columns": "names",
    "LogOptions": "options",
    "read_log": "reading",
    "read_log_as": "reading",
    "SampleReader": "samples",
    "encode_states": "cells.encoding",
    "find_states": "cells.encoding",
    "read_table": "formats.tables",
    "write_table": "formats.writing",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
