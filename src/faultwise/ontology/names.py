"""The ways in which people write an IRI: in full, with a prefix, by its last part or its label."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from difflib import get_close_matches
from functools import cached_property

from faultwise.errors import FaultwiseError, listing
from faultwise.ontology.rdf import Prefixes


def local_name(iri: str) -> str:
    return re.split(r"[/#:]", iri.rstrip("/#"))[-1]


class Names:
    """Finds the one IRI that a name stands for, and gives IRIs their short names."""

    def __init__(
        self,
        iris: Iterable[str],
        prefixes: Prefixes,
        labels: Mapping[str, Sequence[str]],
        linked: Set[str] = frozenset(),
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.linked = linked
        self.iris = tuple(sorted(iris))
        self.aliases = aliases or {}
        """Further IRIs of some of `iris`."""
        self.labels = labels
        self._prefixes = list(dict.fromkeys(prefixes))
        self._namespaces: dict[str, str] = {}
        for prefix, namespace in self._prefixes:
            self._namespaces.setdefault(prefix, namespace)
        self._known = frozenset(self.iris)

    def short(self, iri: str) -> str:
        """A name that `find` takes back to this IRI."""
        fits = [
            f"{prefix}:{iri[len(namespace) :]}"
            for prefix, namespace in self._namespaces.items()
            if iri.startswith(namespace)
        ]
        return min(fits, key=lambda name: (name.startswith(":"), len(name)), default=iri)

    def find(self, name: str, kind: str = "component") -> str:
        """The IRI of a name. Only letter case is forgiven, and only where that leaves one IRI."""
        text = str(name).strip().removeprefix("<").removesuffix(">")
        prefix, colon, rest = text.partition(":")
        expanded = [space + rest for known, space in self._prefixes if colon and known == prefix]
        for iri in (text, *expanded):
            if self.aliases.get(iri, iri) in self._known:
                return self.aliases.get(iri, iri)
        matches = self._by_folded.get(text.casefold(), [])
        if colon and not expanded and not matches:
            # Conversion to N-Triples or XML drops a prefix that people go on writing.
            namesakes = self._by_folded.get(rest.casefold(), [])
            matches, text = [iri for iri in namesakes if self.short(iri) == iri], rest
        matches = [iri for iri in matches if local_name(iri) == text] or matches
        matches = list(dict.fromkeys(self.aliases.get(iri, iri) for iri in matches))
        # Files declare bare namesakes from other vocabularies, to align with them.
        found = [iri for iri in matches if iri in self.linked] or matches
        if len(found) == 1:
            return found[0]
        if found:
            choices = listing(map(self.short, found))
            raise FaultwiseError(f"{name!r} could be any of {choices}; write one of those")
        raise FaultwiseError(f"the ontology has no {kind} {name!r}; {self._remedy(text)}")

    def _remedy(self, text: str) -> str:
        if not self.iris:
            return "it names none at all"
        # A shared prefix would make every name look near.
        by_local = {local_name(iri).casefold(): iri for iri in (*self.iris, *sorted(self.linked))}
        near = get_close_matches(local_name(text).casefold(), by_local)
        if near:
            return f"did you mean {' or '.join(repr(self.short(by_local[one])) for one in near)}?"
        return "choose from " + listing(map(self.short, sorted(self.linked) or self.iris))

    @cached_property
    def _by_folded(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for iri in (*self.iris, *self.aliases):
            spellings = (self.short(iri), local_name(iri), *self.labels.get(iri, ()))
            for spelling in {text.casefold() for text in spellings}:
                found[spelling].append(iri)
        return dict(found)
