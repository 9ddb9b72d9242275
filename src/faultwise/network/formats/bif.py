"""The Bayesian Interchange Format, version 0.15, as JavaBayes, bnlearn and aGrUM write it."""

import math
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
from lark import Token, Tree

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError, suggestion
from faultwise.network.drafts import Draft
from faultwise.network.formats import tags
from faultwise.network.formats.document import Document, numbers, pair_tables, shaped, spelt
from faultwise.network.formats.grammar import decoded, parse
from faultwise.network.formats.tags import read_properties, write_properties
from faultwise.network.model import MAX_STATES, Network, check_distinct

_QUOTED = r'"[^"\n]*+"'
_LIST = rf'(?:[^;(){{}}"]++|{_QUOTED})*+'
_PROPERTY = rf'\bproperty\b(?:[^;"]++|{_QUOTED}|")*+'
_NUMBERS = r"[-+.\deE,\s]++"
_GRAMMAR = rf"""
start: (network | variable | probability)*
network: NETWORK PROPERTY* "}}"
variable: VARIABLE PROPERTY* TYPE PROPERTY* "}}"
probability: PROBABILITY (ROWS | TABLE | DEFAULT | PROPERTY)* "}}"
NETWORK: /network\b{_LIST}\{{/i
VARIABLE: /variable\b{_LIST}\{{/i
TYPE: /type\s++discrete\s*+\[\s*+\d{{1,9}}\s*+\]\s*+\{{{_LIST}\}}\s*+;?/i
PROBABILITY: /probability\s*+\({_LIST}\)\s*+\{{/i
ROWS: /(?:\({_LIST}\){_NUMBERS};\s*+)++/
TABLE: /table{_NUMBERS};/i
DEFAULT: /default{_NUMBERS};/i
PROPERTY: /{_PROPERTY};/i
%ignore /[\s,|]+/
"""
_KEPT_OR_COMMENT = re.compile(rf"({_QUOTED}|(?i:{_PROPERTY}))|//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_ROW = re.compile(rf"\(({_LIST})\)([^;]*+);")
_WORDS = re.compile(rf'{_QUOTED}|[^\s,|"]+')


class _Table(NamedTuple):
    node: str
    parents: tuple[str, ...]
    entries: list[Token]


def read(content: bytes) -> Document:
    blocks = parse(_GRAMMAR, _uncommented(decoded(content)), "BIF").children
    variables = [block for block in blocks if block.data == "variable"]
    names = [_title(variable) for variable in variables]
    states = {name: _states(name, block) for name, block in zip(names, variables, strict=True)}
    tables = _without_placeholders([_table(b, states) for b in blocks if b.data == "probability"])
    pair_tables(names, [table.node for table in tables])
    defined = {table.node: table for table in tables}
    drafts = []
    for name, variable in zip(names, variables, strict=True):
        table = defined[name]
        check_distinct(table.parents, f"node {name!r}", "parent")
        details, tag = read_properties(name, _properties(variable))
        fill = partial(_filled, table, states)
        drafts.append(Draft(name, states[name], table.parents, fill, details, tag=tag))
    header = next((block for block in blocks if block.data == "network"), None)
    if header is None:
        return Document("", drafts)
    details, tag = read_properties("", _properties(header))
    # bnlearn calls every network "unknown".
    title = "" if _title(header) == "unknown" else _title(header)
    return Document(title, drafts, details["description"], tag)


def _uncommented(text: str) -> str:
    """The text with its lines in place, for errors to name."""
    if "//" not in text and "/*" not in text:
        return text
    return _KEPT_OR_COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)


def _names(text: str, count: int) -> tuple[str, ...]:
    """The names in a list. bnlearn writes those with spaces bare, so that only commas part them."""
    if '"' not in text and text.count(",") == count - 1:
        return tuple(filter(None, map(str.strip, text.split(","))))
    return tuple(word[0].strip('"') for word in islice(_WORDS.finditer(text), MAX_STATES + 1))


def _tokens(block: Tree[Any], *kinds: str) -> list[Token]:
    return [token for token in block.children if isinstance(token, Token) and token.type in kinds]


def _title(block: Tree[Any]) -> str:
    (opening,) = _tokens(block, "NETWORK", "VARIABLE")
    return " ".join(_names(opening[len(opening.type) : -1], 1))


def _properties(block: Tree[Any]) -> list[str]:
    texts = (token[len("property") : -1] for token in _tokens(block, "PROPERTY"))
    return [text.replace('"', "").strip() for text in texts]


def _states(name: str, variable: Tree[Any]) -> tuple[str, ...]:
    (token,) = _tokens(variable, "TYPE")
    count = int(token[token.index("[") + 1 : token.index("]")])
    place = f"line {token.line}: node {name!r} declares {count:,} states"
    if count > MAX_STATES:
        raise FaultwiseError(f"{place}, past the limit of {MAX_STATES:,}; merge some")
    states = _names(token[token.index("{") + 1 : token.rindex("}")], count)
    if count != len(states):
        raise FaultwiseError(f"{place} but lists {len(states):,}; correct one")
    return states


def _table(block: Tree[Any], nodes: Container[str]) -> _Table:
    (opening,) = _tokens(block, "PROBABILITY")
    listed = opening[opening.index("(") + 1 : opening.rindex(")")]
    family = tuple(filter(None, map(str.strip, re.split("[,|]", listed, maxsplit=MAX_STATES))))
    if not all(name in nodes for name in family):
        family = _names(listed, 0)
    if not family:
        raise FaultwiseError(f"line {opening.line}: this table names no node; add its name")
    return _Table(family[0], family[1:], _tokens(block, "ROWS", "TABLE", "DEFAULT"))


def _values(entry: Token) -> Floats:
    """The numbers between the keyword of a TABLE or DEFAULT and its semicolon."""
    return numbers(entry[len(entry.type) : -1])


def _without_placeholders(tables: Sequence[_Table]) -> list[_Table]:
    """Leave out a uniform `default` that a later table replaces: it says nothing."""
    last = {table.node: table for table in tables}

    def is_placeholder(table: _Table) -> bool:
        uniform = (e.type == "DEFAULT" and len(set(_values(e))) == 1 for e in table.entries)
        return last[table.node] is not table and not table.parents and all(uniform)

    return [table for table in tables if not is_placeholder(table)]


def _filled(table: _Table, states: Mapping[str, Sequence[str]], shape: tuple[int, ...]) -> Floats:
    given = {parent: states[parent] for parent in table.parents}
    if len(table.entries) == 1 and (whole := _at_once(table.entries[0], given, shape)) is not None:
        return whole
    rows = np.full(shape, np.nan).reshape(-1, shape[-1])
    places = {parent: {state: at for at, state in enumerate(given[parent])} for parent in given}
    default = None
    for entry in table.entries:
        start = 0
        try:
            if entry.type == "DEFAULT":
                default = shaped(_values(entry), shape[-1:])
            elif entry.type == "TABLE":
                # Unlike in every other format, the node's own state changes slowest.
                _put(rows, shaped(_values(entry), rows.shape[::-1]).T)
            else:
                for row in _ROW.finditer(entry):
                    start = row.start()
                    _put(rows[_row_number(row[1], places)], shaped(numbers(row[2]), shape[-1:]))
        except FaultwiseError as error:
            line = (entry.line or 0) + entry.count("\n", 0, start)
            raise FaultwiseError(f"line {line}: {error}") from None
    unset = np.isnan(rows[:, 0])
    if default is not None:
        rows[unset] = default
    elif unset.any():
        first = np.unravel_index(unset.argmax(), shape[:-1])
        case = ", ".join(given[parent][at] for parent, at in zip(given, first, strict=True))
        raise FaultwiseError(f"it has no probabilities for ({case}); add that row, or a default")
    return rows.reshape(shape)


def _at_once(
    entry: Token, parents: Mapping[str, Sequence[str]], shape: tuple[int, ...]
) -> Floats | None:
    """The table, if the entry has each row once and spelt as programs write it."""
    rows = _ROW.findall(entry)
    if len(rows) != math.prod(shape[:-1]):
        return None
    by_case = {heading.strip(): values for heading, values in rows}
    try:
        # No row can hold a NaN, so one after each shows that all are of one length.
        ordered = [by_case.pop(case) for case in map(", ".join, product(*parents.values()))]
        marked = shaped(numbers(" nan ".join([*ordered, ""])), (*shape[:-1], shape[-1] + 1))
    except (KeyError, FaultwiseError):
        return None
    return marked[..., :-1] if np.isnan(marked[..., -1]).all() else None


def _put(rows: Floats, values: Floats) -> None:
    """Set rows. One may repeat an earlier one, or replace a uniform one, which says nothing."""
    if not math.isnan(rows.item(0)) and np.ptp(rows) > 0 and (rows != values).any():
        raise FaultwiseError("these probabilities were given before, with other values; remove one")
    rows[:] = values


def _row_number(heading: str, places: Mapping[str, Mapping[str, int]]) -> int:
    given = _names(heading, len(places))
    if len(given) != len(places):
        raise FaultwiseError(
            f"the row is for {list(given)!s:.200}, but the parents are {list(places)}; "
            "give one state of each"
        )
    number = 0
    for state, (parent, known) in zip(given, places.items(), strict=True):
        if state not in known:
            raise FaultwiseError(f"{parent!r} has no state {state!r}; {suggestion(state, known)}")
        number = number * len(known) + known[state]
    return number


def write(network: Network, tag: str) -> Iterator[str]:
    plain, node_tags = tags.to_plain(network)
    yield f"network {plain.name} {{"
    if tag:
        yield f'  property {tags.KEY} = "{tag}";'
    yield "}"
    for node in plain:
        yield f"variable {node.name} {{"
        yield f"  type discrete [ {len(node.states)} ] {{ {', '.join(node.states)} }};"
        for key, value in write_properties(node, node_tags[node.name]):
            yield f'  property {key} = "{value}";'
        yield "}"
    for node in plain:
        if node.parents:
            yield f"probability ( {node.name} | {', '.join(node.parents)} ) {{"
            cases = product(*(plain[parent].states for parent in node.parents))
            for case, row in zip(cases, node.table.reshape(-1, len(node.states)), strict=True):
                yield f"  ({', '.join(case)}) {spelt(row, ', ')};"
        else:
            yield f"probability ( {node.name} ) {{"
            yield f"  table {spelt(node.table, ', ')};"
        yield "}"
