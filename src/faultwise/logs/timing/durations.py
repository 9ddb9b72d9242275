"""Lengths of time as people write them: 90s, 30min, 2h, 60d."""

import math
import re
from datetime import timedelta

from faultwise.errors import FaultwiseError
from faultwise.logs.layout import Layout

Duration = str | float | timedelta
_UNITS = {
    "s sec secs second seconds": 1,
    "m min mins minute minutes": 60,
    "h hr hrs hour hours": 3_600,
    "d day days": 86_400,
    "w week weeks": 604_800,
}
_SECONDS = {word: seconds for words, seconds in _UNITS.items() for word in words.split()}


def read_duration(given: Duration, place: str) -> tuple[float, bool]:
    """A length, and whether it is in seconds. A bare number counts rows."""
    text = f"{given.total_seconds()}s" if isinstance(given, timedelta) else str(given)
    match = re.fullmatch(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*([a-z]*)\s*", text.lower())
    if match and math.isfinite(length := float(match[1])):
        if match[2] in _SECONDS:
            return length * _SECONDS[match[2]], True
        if match[2] in ("", "row", "rows"):
            return length, False
    raise FaultwiseError(
        f"{place}: {text!r} is no length of time; write 90s, 30min, 2h, 60d or a number of rows"
    )


def periods_in(given: Duration, layout: Layout, place: str) -> float:
    """A duration in a log's sampling periods."""
    length, is_timed = read_duration(given, place)
    if not is_timed:
        return length
    if not (layout.dated and layout.period):
        raise FaultwiseError(f"{place}: the log has no dates to count {given} by; give rows")
    return length / layout.period


def describe_periods(periods: float, layout: Layout) -> str:
    if not (layout.dated and layout.period):
        return f"{periods:.3g} row{'s' * (periods != 1)}"
    return describe_seconds(periods * layout.period)


def describe_seconds(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.3g} s"
