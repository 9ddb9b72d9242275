"""Guessing components from columns' names, for a person to check."""

import math
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from faultwise.logs.names import words
from faultwise.ontology.graph import Ontology
from faultwise.ontology.names import local_name

_SHORTEST_ABBREVIATION = 3
_ABBREVIATION_CREDIT = 0.85
_LEAST_SCORE = 0.5
_ALTERNATIVES = 3


class Suggestion(NamedTuple):
    column: str
    component: str | None
    """None where nothing fits, or where two fit equally."""
    alternatives: tuple[str, ...]


def suggest_bindings(ontology: Ontology, columns: Iterable[str]) -> list[Suggestion]:
    """For each column, the components whose names or labels it spells out or abbreviates."""
    index = _WordIndex(ontology)
    suggestions = []
    for column in columns:
        best = index.best(column)
        names = [ontology.names.short(iri) for iri in best]
        top, second, *_ = (*best.values(), 0, 0)
        if top >= _LEAST_SCORE and top > second:
            suggestions.append(Suggestion(column, names[0], tuple(names[1:])))
        else:
            suggestions.append(Suggestion(column, None, tuple(names[:_ALTERNATIVES])))
    return suggestions


class _WordIndex:
    """The names of linked components, by the words in them. Rare words weigh more."""

    def __init__(self, ontology: Ontology) -> None:
        names = ontology.names
        self._spellings = sorted(
            {
                (iri, tuple(sorted(set(words(text)))))
                for own in (*names.linked, *names.aliases)
                if (iri := names.aliases.get(own, own)) in names.linked
                for text in (local_name(own), *names.labels.get(own, ()))
            }
        )
        holders = defaultdict(list)
        for at, (_, spelling) in enumerate(self._spellings):
            for word in spelling:
                holders[word].append(at)
        self._holders = {word: np.array(places) for word, places in holders.items()}
        self._vocabulary = sorted(holders)
        self._weights = {
            word: math.log1p(len(self._spellings) / len(places)) for word, places in holders.items()
        }
        self._totals = np.array(
            [sum(map(self._weights.__getitem__, name)) for _, name in self._spellings]
        )

    def best(self, column: str) -> dict[str, float]:
        """The top few IRIs by the share of their name covered, less where another covers more."""
        covered = np.zeros(len(self._spellings))
        for word, credit in dict(sorted(self._matches(column), key=lambda m: m[1])).items():
            covered[self._holders[word]] += credit * self._weights[word]
        hits = np.flatnonzero(covered)
        weights = covered[hits]
        shares = weights / self._totals[hits]
        scores = (shares * (1 + weights / weights.max(initial=0)) / 2).round(9)
        best: dict[str, float] = {}
        for at in np.argsort(-scores, kind="stable"):
            best.setdefault(self._spellings[hits[at]][0], float(scores[at]))
            if len(best) > _ALTERNATIVES:
                break
        return best

    def _matches(self, column: str) -> Iterator[tuple[str, float]]:
        parts = words(column)
        joined = map("".join, pairwise(parts))
        yield from ((word, 1.0) for word in (*parts, *joined) if word in self._weights)
        for word in parts:
            if len(word) >= _SHORTEST_ABBREVIATION and word.isalpha():
                first = bisect_left(self._vocabulary, word)
                last = bisect_left(self._vocabulary, word + chr(sys.maxunicode))
                yield from ((full, _ABBREVIATION_CREDIT) for full in self._vocabulary[first:last])
