"""The error that bad input raises, and the words that such errors share."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import SupportsInt


class FaultwiseError(ValueError):
    """Bad input. The message is one line that names the place, the cause and the remedy."""


class LogWarning(UserWarning):
    """Part of a log or sample could not be used, and was taken as missing."""


def require_extra(extra: str, module: str, use: str) -> None:
    """Refuse a `use` of a module that only one of the package's extras installs."""
    if find_spec(module) is None:
        raise FaultwiseError(f"{use} needs an extra; run: pip install 'faultwise[{extra}]'")


def listing(names: Iterable[object], most: int = 8, between: str = ", ") -> str:
    """Names for a message, cut short where there are many."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return between.join(shown[:most]) + rest


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known ones, or else the choices."""
    by_folded = {choice.casefold(): choice for choice in known}
    near = get_close_matches(str(name).casefold(), by_folded)
    if near:
        return "did you mean " + " or ".join(repr(by_folded[match]) for match in near) + "?"
    return "choose from " + listing(by_folded.values())
