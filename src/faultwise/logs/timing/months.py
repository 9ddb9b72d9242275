"""The words of a date in any language, from the Unicode CLDR by way of Babel."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache

from faultwise.errors import FaultwiseError

WORD = r"[^\s\d!-/:-@\[-`{-~]+"
"""A run of letters. `\\w` would split those of Indic scripts at their vowel signs."""
ENGLISH = "en"
_ORDINALS = frozenset({"st", "nd", "rd", "th", "of", "at", "er", "º"})
# Per cent of a country. The short names of rarer languages would clash with those of common ones.
_LEAST_SHARE = 2
_VARIANTS = ("de_AT", "sr_Latn", "nb", "pt_PT", "es_PE", "ar_SY")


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
    speakers = [name for name in _languages() if all(name in _meanings(w) for w in months)]
    readings = {tuple(_meanings(word)[name] for word in months): name for name in speakers}
    if len(readings) == 1:
        return readings.popitem()[1]
    from babel import Locale

    meanings = {number: name for name, number in reversed([*_meanings(doubtful[0]).items()])}
    choices = (f"{n} in {Locale.parse(name).english_name}" for n, name in sorted(meanings.items()))
    raise FaultwiseError(
        f"{place}: the month {doubtful[0]!r} is ambiguous, as it is {' and '.join(choices)}; "
        "export months as numbers"
    )


def is_ordinal(word: str) -> bool:
    return word in _ORDINALS


def is_filler(word: str) -> bool:
    """Whether some language's dates hold this word beside their fields, as "de" or "年"."""
    return word in _fillers()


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
    from babel import Locale

    months = Locale.parse(language).months
    names = {
        words[-1]: number
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for number, name in months[context][width].items()
        # Catalan has "de maig". Where months are numbered, as in "5月", the word is a filler.
        if not re.search(r"\d", name)
        and (words := re.findall(WORD, lowered(name)))
        and (len(words) == 1 or len(words[0]) <= 2)
    }
    return {spelt: number for name, number in names.items() for spelt in _in_ascii(name)} | names


def _in_ascii(name: str) -> set[str]:
    """As systems without accents write it: "aout" for "août", and "maerz" for "märz"."""
    spellings = (unicodedata.normalize("NFD", text) for text in (name, name.replace("ä", "ae")))
    return set(filter(str.isascii, (re.sub("[\u0300-\u036f]", "", text) for text in spellings)))


def lowered(text: str) -> str:
    """In lower case, with Turkish's two i's as one, and an elision such as "d'" set apart."""
    text = unicodedata.normalize("NFC", text).casefold()
    return text.replace("i\u0307", "i").replace("\u0131", "i").replace("\u2019", "'")


@cache
def _fillers() -> frozenset[str]:
    from babel import Locale

    found: set[str] = set()
    for locale in map(Locale.parse, _languages()):
        patterns = locale.date_formats.values()
        texts = [re.sub(r"%\(\w+\)s", " ", pattern.format) for pattern in patterns]
        texts += map(str, locale.datetime_formats.values())
        months = (locale.months["format"][width][1] for width in ("wide", "abbreviated"))
        texts += [name for name in months if re.search(r"\d", name)]
        found.update(re.findall(WORD, lowered(" ".join(texts))))
    return frozenset(found)


@cache
def _languages() -> tuple[str, ...]:
    """The official languages of countries, and the variants whose months differ."""
    from babel.core import get_global
    from babel.localedata import exists

    official = {
        name
        for languages in get_global("territory_languages").values()
        for name, use in languages.items()
        if use["official_status"] and use["population_percent"] >= _LEAST_SHARE
    }
    return tuple(filter(exists, sorted(official | set(_VARIANTS))))
