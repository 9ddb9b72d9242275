"""Writes `months.toml` from Babel's copy of the Unicode CLDR: python -m tests.logs.cldr"""

import json
import re
from importlib.resources import files
from pathlib import Path

from babel import Locale
from babel.core import get_cldr_version, get_global
from babel.localedata import exists

from faultwise.logs.timing import months
from faultwise.logs.timing.months import WORD, lowered

# Per cent of a country. The short names of rarer languages would clash with those of common ones.
LEAST_SHARE = 2
VARIANTS = {"de_AT", "sr_Latn", "nb", "pt_PT", "es_PE", "ar_SY"}
WIDTHS = ("wide", "abbreviated")


def locales():
    """The official languages of countries, and the variants whose months differ."""
    official = {
        code
        for languages in get_global("territory_languages").values()
        for code, use in languages.items()
        if use["official_status"] and use["population_percent"] >= LEAST_SHARE
    }
    return {code: Locale.parse(code) for code in sorted(official | VARIANTS) if exists(code)}


def month_words(locale):
    """For each month, its spellings with spaces between them."""
    numbers = {
        words[-1]: number
        for context in ("format", "stand-alone")
        for width in WIDTHS
        for number, name in locale.months[context][width].items()
        # Catalan has "de maig". Where months are numbered, as in "5月", the word is a filler.
        if not re.search(r"\d", name)
        and (words := re.findall(WORD, lowered(name)))
        and (len(words) == 1 or len(words[0]) <= 2)
    }
    return [" ".join(word for word in numbers if numbers[word] == n) for n in range(1, 13)]


def fillers(locale):
    texts = [re.sub(r"%\(\w+\)s", " ", pattern.format) for pattern in locale.date_formats.values()]
    texts += map(str, locale.datetime_formats.values())
    januaries = (locale.months["format"][width][1] for width in WIDTHS)
    texts += [name for name in januaries if re.search(r"\d", name)]
    return re.findall(WORD, lowered(" ".join(texts)))


def lines():
    def spelt(value):
        return json.dumps(value, ensure_ascii=False)

    yield f"# Words of dates, from the Unicode CLDR {get_cldr_version()}, by tests/logs/cldr.py."
    yield "#"
    licence = (files("babel") / "locale-data/LICENSE.unicode").read_text(encoding="utf-8")
    yield from (f"# {line}".rstrip() for line in licence.splitlines())
    known = locales()
    words = sorted({word for locale in known.values() for word in fillers(locale)})
    yield f"\nfillers = {spelt(' '.join(words))}"
    yield "\n# A language's English name, then the spellings of each month.\n[languages]"
    for code, locale in known.items():
        yield f"{code} = {spelt([locale.english_name, *month_words(locale)])}"


if __name__ == "__main__":
    table = Path(months.__file__).with_suffix(".toml")
    table.write_text("\n".join(lines()) + "\n", encoding="utf-8")
