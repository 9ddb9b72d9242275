"""Units that differ only by a prefix, as W and kW do."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

from faultwise.logs.names import folded, match_columns, split_unit

UNIT_NAMES = (
    "units uom engunits engineeringunits unitofmeasure unitofmeasurement unitsabbreviation einheit"
    " unité unit"
)
_EXPONENTS = {"p": -12, "n": -9, "µ": -6, "μ": -6, "u": -6, "m": -3, "c": -2, "d": -1}
_EXPONENTS |= {"": 0, "da": 1, "h": 2, "k": 3, "K": 3, "M": 6, "G": 9, "T": 12}
_PREFIXES = {prefix: 10.0**exponent for prefix, exponent in _EXPONENTS.items()}
_PREFIXES |= {f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGT", 1)}
# A dashboard that shortens 0.002 s to 2 ms also shortens 120 s to 2 min, and 2000 kg to 2 t.
_MULTIPLES = {"t": {"g": 1e6}} | {
    name: {"s": seconds}
    for names, seconds in (("min mins", 60.0), ("h hour hours", 3600.0), ("day days", 86_400.0))
    for name in names.split()
}
# The first letter of these is no prefix.
_WHOLE = frozenset({"mph", "kph", "nmi", "mil", "pt", "ppm", "kt", "hp", "dB", "dBA", "dBm"})


@lru_cache(maxsize=1024)
def conversion(given: str | None, wanted: str | None) -> float | None:
    """What to multiply by to turn one unit into another; None if more than a prefix differs.

    A number that is given without a unit is taken to be in the wanted one.
    """
    if not given or given == wanted:
        return 1.0
    if not wanted:
        return None
    sizes, wanted_sizes = _sizes(given), _sizes(wanted)
    if shared := sizes.keys() & wanted_sizes.keys():
        # KiB and MiB are multiples of B, and not of iB.
        base = min(shared, key=len)
        return float(f"{sizes[base] / wanted_sizes[base]:.15g}")
    return 1.0 if folded(given) == folded(wanted) else None


def are_convertible(units: Iterable[str]) -> bool:
    return all(conversion(one, other) for one, other in pairwise(units))


def match_convertible(wanted: Sequence[str], columns: Sequence[str]) -> dict[str, str]:
    """As `match_columns`, and then `Power [kW]` stands for `Power [W]`."""
    found = match_columns(wanted, columns)
    free: dict[str, list[str]] = {}
    for column in sorted(set(columns) - set(found.values())) if len(found) < len(wanted) else ():
        if split_unit(column)[1]:
            free.setdefault(folded(split_unit(column)[0]), []).append(column)
    for name in wanted if free else ():
        stem, unit = split_unit(name)
        namesakes = free.get(folded(stem), []) if unit and name not in found else []
        if len(alike := [c for c in namesakes if conversion(split_unit(c)[1], unit)]) == 1:
            found[name] = alike[0]
            namesakes.remove(alike[0])
    return found


def _sizes(unit: str) -> dict[str, float]:
    """Each unit that this may be a multiple of, and the multiple: mm is 1 mm or 0.001 m."""
    sizes = dict(_MULTIPLES.get(unit, {}))
    for prefix, size in {"": 1.0}.items() if sizes or unit in _WHOLE else _PREFIXES.items():
        base = unit[len(prefix) :]
        if unit.startswith(prefix) and (match := re.match(r"[^\W\d_²³]+\^?([23²³]?)", base)):
            # The prefix of cm³ is cubed too.
            sizes[base] = size ** int(folded(match[1]) or 1)
    return sizes
