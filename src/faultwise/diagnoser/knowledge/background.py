"""All that a user has said of a plant, by the names of its columns. A model keeps it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import TYPE_CHECKING, Any, NamedTuple

from faultwise.diagnoser.knowledge.rules import Rule, Rules, read_rules
from faultwise.diagnoser.knowledge.sheet import INPUT, MEASURED, Entry, read_sheet
from faultwise.errors import FaultwiseError, listing
from faultwise.indicators.expressions.parsing import names_in
from faultwise.logs import Table
from faultwise.logs.forms import Form, place_of
from faultwise.logs.names import first_named
from faultwise.logs.options import DEFAULTS, LogOptions
from faultwise.logs.timing.durations import Duration, read_duration
from faultwise.structure.knowledge import Arc, Knowledge

if TYPE_CHECKING:
    from faultwise.ontology import Equipment

KEYWORDS = ("signals", "when", "settle", "rules", "arcs")
FULL_PRIOR = 2.0
"""Nats, for an arc between two signals of one component."""
_MOST_ALIKE = 32
_SOURCES, _TARGETS = "from cause parent sourcelabel source", "to effect child targetlabel target"

Arcs = Table | Sequence[Arc]


class Part(NamedTuple):
    name: str
    columns: tuple[str, ...]
    """Its own, and those of its parts."""
    own: tuple[str, ...]


class Tolerance(NamedTuple):
    """A fault that was called harmless, while the deviation of one signal stays within limits."""

    fault: str
    signal: str
    mode: str
    low: float
    high: float


@dataclass(frozen=True)
class Background:
    signals: tuple[Entry, ...] = ()
    when: str = ""
    settle: str = ""
    """Blank, to learn it."""
    rules: tuple[Rule, ...] = ()
    arcs: tuple[Arc, ...] = ()
    """Causes and their effects."""
    parts: tuple[Part, ...] = ()
    search: Knowledge = field(default_factory=Knowledge)
    """What the parts suggest to the structure search."""
    tolerances: tuple[Tolerance, ...] = ()
    rebased: tuple[str, ...] = ()
    """The signals whose change was called normal."""
    places: tuple[str, str] = ("the signals sheet", "the arcs")

    def given(
        self,
        signals: Table | None = None,
        when: str | None = None,
        settle: Duration | None = None,
        rules: Rules | None = None,
        arcs: Arcs | None = None,
        reading: LogOptions = DEFAULTS,
    ) -> "Background":
        """With each of these, where it is given, in the place of what was known."""
        found = self
        if signals is not None:
            found = replace(found, signals=read_sheet(signals, reading))._with_components()
        if when is not None:
            if not (isinstance(when, str) and when.strip()):
                raise FaultwiseError(f'--when: give a condition such as "power > 0", not {when!r}')
            found = replace(found, when=when.strip(), settle="")
        if settle is not None:
            if not found.when:
                raise FaultwiseError("--settle is the wait after a condition; give --when as well")
            length, is_timed = read_duration(settle, "--settle")
            found = replace(found, settle=f"{length:f}{'s' * is_timed}")
        if rules is not None:
            found = replace(found, rules=read_rules(rules))
        if arcs is not None:
            found = replace(found, arcs=_read_arcs(arcs, reading))
        places = map(place_of, (signals, arcs), self.places)
        return replace(found, places=(next(places), next(places)))

    def _with_components(self) -> "Background":
        bound = {entry.column: entry.component for entry in self.signals if entry.component}
        members: dict[str, list[str]] = defaultdict(list)
        for column, path in bound.items():
            steps = path.split("/")
            for depth in range(len(steps), 0, -1):
                members["/".join(steps[:depth])].append(column)
        ranked = sorted(members, key=lambda name: (len(members[name]), -name.count("/")))
        parts = _parts(bound, {name: members[name] for name in ranked})
        pairs = (pair for part in parts for pair in permutations(part.own[:_MOST_ALIKE], 2))
        return self._with_parts(parts, Knowledge(prior=dict.fromkeys(pairs, FULL_PRIOR)))

    def with_equipment(self, equipment: "Equipment") -> "Background":
        """With an ontology's components. A skeleton that the user has corrected gives arcs too."""
        edges = equipment.skeleton.edges if equipment.options.skeleton else ()
        arcs = (*self.arcs, *((edge.source, edge.target) for edge in edges if edge.directed))
        parts = _parts(equipment.components, equipment.members)
        return replace(self, arcs=arcs)._with_parts(parts, equipment.knowledge)

    def _with_parts(self, parts: tuple[Part, ...], search: Knowledge) -> "Background":
        if not parts:
            return self
        names = {part.name for part in parts}
        kept = (part for part in self.parts if part.name not in names)
        return replace(self, parts=(*parts, *kept), search=search)

    @property
    def read_names(self) -> list[str]:
        """The names in the condition and the rules."""
        texts = (self.when, *(text for rule in self.rules for text in (rule.holds, rule.when)))
        return list(dict.fromkeys(name for text in texts for name in names_in(text)))

    @property
    def wanted(self) -> list[str]:
        """The columns to read, whatever they look like."""
        roles = (entry.column for entry in self.signals if entry.role in (INPUT, MEASURED))
        return list(dict.fromkeys([*self.read_names, *roles]))

    def to_json(self) -> dict[str, Any]:
        search = self.search
        return {
            "signals": [entry._asdict() for entry in self.signals],
            "when": self.when,
            "settle": self.settle,
            "rules": [rule._asdict() for rule in self.rules],
            "arcs": self.arcs,
            "parts": [part._asdict() for part in self.parts],
            "tolerances": [tolerance._asdict() for tolerance in self.tolerances],
            "rebased": self.rebased,
            "start": list(search.start),
            "required": list(search.required),
            "prior": [[*arc, nats] for arc, nats in search.prior.items()],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Background":
        prior = {(str(a), str(b)): float(nats) for a, b, nats in stored["prior"]}
        return cls(
            _records(Entry, stored["signals"]),
            str(stored["when"]),
            str(stored["settle"]),
            _records(Rule, stored["rules"]),
            _pairs(stored["arcs"]),
            _records(Part, stored["parts"]),
            Knowledge(_pairs(stored["start"]), _pairs(stored["required"]), prior=prior),
            _records(Tolerance, stored["tolerances"]),
            tuple(map(str, stored.get("rebased", ()))),
        )


def _records(kind: Any, stored: Iterable[Mapping[str, Any]]) -> tuple[Any, ...]:
    return tuple(
        kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in dict(fields).items()})
        for fields in stored
    )


def _pairs(stored: Iterable[Sequence[Any]]) -> tuple[Arc, ...]:
    return tuple((str(source), str(target)) for source, target in stored)


def _parts(bound: Mapping[str, str], members: Mapping[str, Sequence[str]]) -> tuple[Part, ...]:
    return tuple(
        Part(name, tuple(columns), tuple(column for column in columns if bound[column] == name))
        for name, columns in members.items()
    )


def _read_arcs(source: Arcs, options: LogOptions) -> tuple[Arc, ...]:
    place = place_of(source, "the arcs")
    if isinstance(source, list | tuple):
        if not all(isinstance(arc, list | tuple) and len(arc) == 2 for arc in source):
            raise FaultwiseError(f"{place}: give pairs of a cause and its effect")
        return _pairs(source)
    form = Form.of(source, place, options)
    headings = form.frame.columns
    ends = [first_named(headings, words) or "" for words in (_SOURCES, _TARGETS)]
    if not all(ends):
        raise FaultwiseError(
            f"{place}: its headings are {listing(headings)}; begin the file with the line from,to"
        )
    rows = form.rows(ends, ("directed",))
    return tuple((a, b) for a, b, directed in rows if directed.lower() not in ("no", "false", "0"))
