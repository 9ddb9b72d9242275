"""Column names, matched as people retype them, and what their words suggest."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from faultwise.errors import FaultwiseError, suggestion

# East Asian keyboards give full-width brackets.
_OPENING, _CLOSING = "([\uff08\uff3b\u3010", ")]\uff09\uff3d\u3011"
_UNIT = r"(.*\S)\s*[{0}]([^{0}{1}]{{1,20}})[{1}]".format(*map(re.escape, (_OPENING, _CLOSING)))
_LABEL = r"(label|fault|class|anomaly|failure|target|changepoint)(code|id|name|type|number|label)?"
_BETWEEN_NUMBERS = re.compile(r"(?<=[0-9]) (?=[0-9])")


def folded(name: object) -> str:
    """One spelling for all that differ only in letter case, spaces and underscores.

    Numbers stay apart: TT1_11 is not TT11_1.
    """
    parts = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split()
    return _BETWEEN_NUMBERS.sub("_", " ".join(parts)).replace(" ", "")


def split_unit(name: str) -> tuple[str, str | None]:
    """`Flow [l/s]` gives `Flow` and `l/s`."""
    match = re.fullmatch(_UNIT, name) if name[-1:] in _CLOSING and len(name) < 200 else None
    return (match[1], match[2].strip()) if match and not match[2].isdigit() else (name, None)


def words(name: str) -> list[str]:
    """`simulationRun_no2` gives simulation, run, no and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", split_unit(name)[0])
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def match_columns(wanted: Sequence[str], columns: Sequence[str]) -> dict[str, str]:
    """The column that stands for each wanted name, where one does.

    An exact match comes first. A unit in brackets may be on one side only: `p [psi]` is
    not `p [bar]`.
    """
    present = set(columns)
    found = {name: name for name in wanted if name in present}
    spellings = (
        (folded, folded),
        (folded, lambda column: folded(split_unit(column)[0])),
        (lambda name: folded(split_unit(name)[0]), folded),
    )
    for spell_wanted, spell_column in spellings:
        missing = [name for name in wanted if name not in found]
        if not missing:
            break
        taken = set(found.values())
        free: dict[str, list[str]] = {}
        for column in columns:
            if column not in taken:
                free.setdefault(spell_column(column), []).append(column)
        for name in missing:
            if len(matches := free.get(spell_wanted(name), [])) == 1:
                found[name] = matches.pop()
    return found


def require_column(name: object, columns: Sequence[str], option: str, place: str) -> str:
    """The column that an option names."""
    if found := match_columns([str(name)], columns):
        return found[str(name)]
    raise FaultwiseError(f"{place}: no column {name!r} for --{option}; {suggestion(name, columns)}")


@lru_cache(maxsize=4096)
def _spelling(name: str) -> str:
    return "".join(words(name))


def first_named(columns: Iterable[str], vocabulary: str) -> str | None:
    """The column that is called by the earliest of some words."""
    by_spelling = {_spelling(column): column for column in reversed(list(columns))}
    return next((by_spelling[word] for word in vocabulary.split() if word in by_spelling), None)


def named_like_label(name: str) -> bool:
    return re.fullmatch(_LABEL, "".join(words(name))) is not None


def distinct_names(header: Sequence[str]) -> list[str]:
    """Names without padding, where a blank or repeated one gets a number."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"Unnamed: {position}"
        if name[0] == "^" and name[-1] == "$":
            # polars would take the name for a pattern.
            name += "_"
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)
