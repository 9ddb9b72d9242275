"""The words of a date in any language, from the Unicode CLDR's in `months.toml`."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from faultwise.errors import FaultwiseError

WORD = r"[^\s\d!-/:-@\[-`{-~]+"
"""A run of letters. `\\w` would split those of Indic scripts at their vowel signs."""
ENGLISH = "en"
_ORDINALS = frozenset({"st", "nd", "rd", "th", "of", "at", "er", "º"})


def month_number(word: str, language: str = "") -> int | None:
    """The month that a word names in a language or, failing one, in any. English comes first."""
    if not language and (number := _named_in(word, ENGLISH)):
        return number
    return _named_in(word, language) if language else next(iter(_meanings(word).values()), None)


def find_language(words: Iterable[str], place: str) -> str:
    """The language of one column's months; "" where every language would agree on them."""
    months = sorted(word for word in set(words) if month_number(word))
    foreign = [word for word in months if not _named_in(word, ENGLISH)]
    doubtful = [word for word in foreign if len(set(_meanings(word).values())) > 1]
    if not doubtful:
        return ""
    possible = [name for name in _languages() if all(name in _meanings(w) for w in months)]
    readings = {tuple(_meanings(word)[name] for word in months): name for name in possible}
    if len(readings) == 1:
        return readings.popitem()[1]
    meanings = {number: name for name, number in reversed([*_meanings(doubtful[0]).items()])}
    choices = (f"{n} in {_languages()[name][0]}" for n, name in sorted(meanings.items()))
    raise FaultwiseError(
        f"{place}: the month {doubtful[0]!r} is ambiguous, as it is {' and '.join(choices)}; "
        "export months as numbers"
    )


def is_ordinal(word: str) -> bool:
    return word in _ORDINALS


def is_filler(word: str) -> bool:
    """Whether some language's dates hold this word beside their fields, as "de" or "年"."""
    return word in _table()["fillers"]


@lru_cache(maxsize=1024)
def _meanings(word: str) -> Mapping[str, int]:
    """By language. Where any spells a month exactly so, no other's is taken to be shortened."""
    exact = {name: _names(name)[word] for name in _languages() if word in _names(name)}
    return exact or {name: n for name in _languages() if (n := _named_in(word, name))}


def _named_in(word: str, language: str) -> int | None:
    """Windows and Java shorten names in their own ways, as in "Sept" and "Mrz"."""
    names = _names(language)
    if word in names or len(word) < 3:
        return names.get(word)
    numbers = {number for name, number in names.items() if name.startswith(word)}
    if not numbers and language != ENGLISH and len(word) == 3:
        numbers = {n for name, n in names.items() if len(name) == 4 and name[0] + name[2:] == word}
    return numbers.pop() if len(numbers) == 1 else None


@cache
def _names(language: str) -> Mapping[str, int]:
    spellings = enumerate(_languages()[language][1:], 1)
    names = {name: number for number, words in spellings for name in words.split()}
    return {spelt: number for name, number in names.items() for spelt in _in_ascii(name)} | names


def _in_ascii(name: str) -> set[str]:
    """As systems without accents write it: "aout" for "août", and "maerz" for "märz"."""
    spellings = (unicodedata.normalize("NFD", text) for text in (name, name.replace("ä", "ae")))
    return set(filter(str.isascii, (re.sub("[\u0300-\u036f]", "", text) for text in spellings)))


def lowered(text: str) -> str:
    """In lower case, with Turkish's two i's as one, and an elision such as "d'" set apart."""
    text = unicodedata.normalize("NFC", text).casefold()
    return text.replace("i\u0307", "i").replace("\u0131", "i").replace("\u2019", "'")


def _languages() -> Mapping[str, Sequence[str]]:
    """Each language's English name, and then the spellings of its twelve months."""
    return _table()["languages"]


@cache
def _table() -> Mapping[str, Any]:
    import tomllib

    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return table | {"fillers": frozenset(table["fillers"].split())}
