"""Which component each column of a log measures, and guesses at that from the columns' names."""

import math
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.files import PathLike
from faultwise.logs import match_columns, write_table
from faultwise.logs.deferred import pl
from faultwise.logs.forms import Form
from faultwise.logs.names import words
from faultwise.ontology.graph import Ontology
from faultwise.ontology.names import local_name

MAX_BOUND_COLUMNS = 5_000
_ABSENCES_EXPLAINED = 5

_SHORTEST_ABBREVIATION = 3
_ABBREVIATION_CREDIT = 0.85
_LEAST_SCORE = 0.5
_ALTERNATIVES = 3


class Binding(NamedTuple):
    component: str
    """As the bindings first spell it."""
    iri: str


class Bound(NamedTuple):
    columns: dict[str, Binding]
    """In the log's order and spelling."""
    absent: list[str]
    """Columns that the bindings have and the log does not."""
    notes: list[str]


def bind(
    ontology: Ontology, bindings: PathLike | Mapping[str, str], columns: Sequence[str] | None
) -> Bound:
    """Match the bindings to the ontology's components and to the log's columns."""
    if isinstance(bindings, Mapping):
        place, pairs = "the bindings", list(bindings.items())
    else:
        place, pairs = str(bindings), _read_bindings(bindings)
    named = _resolve(ontology, pairs, place)
    columns = list(named) if columns is None else columns
    found = match_columns(list(named), columns)
    if not found:
        first = next(iter(named))
        raise FaultwiseError(
            f"{place}: the log has none of its columns, such as {first!r}; "
            f"{suggestion(first, columns)}"
        )
    if len(found) > MAX_BOUND_COLUMNS:
        raise FaultwiseError(
            f"{place}: more than {MAX_BOUND_COLUMNS:,} columns are bound; split the plant in parts"
        )
    name_of = {column: name for name, column in found.items()}
    bound = {column: named[name_of[column]] for column in columns if column in name_of}
    unbound = [column for column in columns if column not in bound]
    notes = [f"bound to no component: {listing(unbound)}"] if unbound else []
    if absent := [name for name in named if name not in found]:
        notes.append(f"bound, but not among the log's signals: {_with_nearest(absent, unbound)}")
    return Bound(bound, absent, notes)


def _read_bindings(path: PathLike) -> list[tuple[str, str]]:
    """Pairs of column and component. A row with no component leaves its column unbound."""
    pairs = Form.of(path).rows(("column", "component"))
    for column, component in pairs:
        if component and not column:
            raise FaultwiseError(f"{path}: the row of {component!r} names no column; add one")
    return [(column, component) for column, component in pairs if component]


def _resolve(
    ontology: Ontology, pairs: Sequence[tuple[str, str]], place: str
) -> dict[str, Binding]:
    if not pairs:
        raise FaultwiseError(f"{place}: no column is bound; add rows of column,component")
    spellings: dict[str, str] = {}
    named: dict[str, Binding] = {}
    for column, component in pairs:
        try:
            iri = ontology.names.find(component)
        except FaultwiseError as error:
            raise FaultwiseError(f"{place}: column {column!r}: {error}") from error
        binding = Binding(spellings.setdefault(iri, component), iri)
        if named.setdefault(column, binding) != binding:
            raise FaultwiseError(
                f"{place}: column {column!r} is bound to both {named[column].component} and "
                f"{component}; keep the more specific one"
            )
    return named


def _with_nearest(absent: Sequence[str], unbound: Sequence[str]) -> str:
    described = list(absent)
    for at, name in enumerate(absent[:_ABSENCES_EXPLAINED]):
        if near := get_close_matches(name, unbound, n=1, cutoff=0.75):
            described[at] += f" (did you mean {near[0]!r}?)"
    return listing(described)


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


def write_suggestions(suggestions: Sequence[Suggestion], path: PathLike) -> None:
    """Write a bindings file, with other candidates in a third column that readers pass over."""
    rows = [(one.column, one.component, " ".join(one.alternatives) or None) for one in suggestions]
    schema = dict.fromkeys(("column", "component", "alternatives"), pl.String)
    write_table(pl.DataFrame(rows, schema, orient="row"), path)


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
