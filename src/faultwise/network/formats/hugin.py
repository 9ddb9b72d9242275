"""Hugin's NET language, for discrete chance nodes."""

import re
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from lark import Token, Tree

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError
from faultwise.network.drafts import Draft
from faultwise.network.formats import tags
from faultwise.network.formats.document import (
    Document,
    from_intervals,
    numbers,
    pair_tables,
    report_left_out,
    shaped,
    spelt,
    unsupported,
)
from faultwise.network.formats.grammar import decoded, parse
from faultwise.network.model import MAX_STATES, ROUNDING, Network, NetworkWarning

_STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
# The brackets in a table only mirror its shape, so a value is flat text.
_ATTRIBUTE = rf'(\w++)\s*+=((?:[^";{{}}]++|{_STRING})*+);\s*+'
_GRAMMAR = rf"""
start: block*
block: HEADING (ATTRIBUTES | block)* "}}"
HEADING: /\w[\w\s.-]*+(?:\([\w\s.|-]*+\)\s*+)?\{{/
ATTRIBUTES: /(?:{_ATTRIBUTE})++/
%ignore /\s+/
"""
_STRINGS = re.compile(_STRING)
_STRING_OR_COMMENT = re.compile(rf'({_STRING}|"[\s\S]*)|%[^\r\n]*')
_ESCAPES = {"n": "\n", "t": "\t", '"': '"', "\\": "\\"}
_OBJECT_ORIENTED = re.compile(r"^[ \t]*(instance|temporal)[ \t]+(?:node[ \t]+)?(\w+)", re.MULTILINE)
_UNDERSTOOD = frozenset(
    {"states", "state_values", "subtype", "label", "position", "data", "name", "node_size"}
    | {"inputs", "outputs", "ID", "software", tags.KEY}
)


class _Block(NamedTuple):
    words: tuple[str, ...]
    family: tuple[str, ...]
    attributes: dict[str, str]
    inner: list[Tree[Any]]

    def strings(self, key: str) -> tuple[str, ...]:
        found = islice(_STRINGS.finditer(self.attributes.get(key, "")), MAX_STATES + 1)
        quoted = (string[0][1:-1] for string in found)
        return tuple(re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[0]), text) for text in quoted)

    def text(self, key: str) -> str:
        return "".join(self.strings(key))

    def bare(self, key: str) -> str:
        return self.attributes.get(key, "").replace("(", " ").replace(")", " ").strip()


def _block(tree: Tree[Any]) -> _Block:
    heading, *parts = tree.children
    words, _, family = str(heading).rstrip("{").partition("(")
    attributes = "".join(part for part in parts if isinstance(part, Token))
    return _Block(
        tuple(words.split()),
        tuple(family.replace("|", " | ").replace(")", " ").split()),
        dict(re.findall(_ATTRIBUTE, attributes)),
        [part for part in parts if isinstance(part, Tree)],
    )


def read(content: bytes) -> Document:
    text = decoded(content)
    if "%" in text:
        text = "".join(filter(None, _STRING_OR_COMMENT.split(text)))
    try:
        outer = [_block(tree) for tree in parse(_GRAMMAR, text, "Hugin NET").children]
    except FaultwiseError:
        if found := _OBJECT_ORIENTED.search(text):
            raise unsupported(found[2], found[1]) from None
        raise
    headers = [block for block in outer if block.words[0] in ("net", "class")]
    if len(headers) > 1:
        raise FaultwiseError("it holds several classes; save the one to run as a flat network")
    header = headers[0] if headers else _Block(("net",), (), {}, [])
    blocks = [block for block in outer if block is not header] + list(map(_block, header.inner))
    potentials = [block for block in blocks if block.words == ("potential",) and block.family]
    nodes = [block for block in blocks if not (block.words == ("potential",) and block.family)]
    for node in nodes:
        if node.words[:-1] not in (("node",), ("discrete", "node")):
            if node.words[0] == "node":
                raise FaultwiseError(f"{' '.join(node.words)!r:.60} needs one name, without spaces")
            raise unsupported(node.words[-1], node.words[0])
    pair_tables([node.words[-1] for node in nodes], [block.family[0] for block in potentials])
    defined = {block.family[0]: block for block in potentials}
    # Attributes that start with HR are the Hugin window's own settings.
    by_hugin = any(key.startswith("HR_Compile") for key in header.attributes)
    drafts = [_draft(node, defined[node.words[-1]], by_hugin) for node in nodes]
    given = {key for block in (header, *blocks) for key in block.attributes}
    report_left_out({key for key in given - _UNDERSTOOD if not key.startswith(("HR", "model_"))})
    if any({"data", "model_data"} <= block.attributes.keys() for block in potentials):
        report_left_out(["the expressions from which Hugin made its tables"])
    name = header.text("name") or " ".join(header.words[1:])
    return Document(name, drafts, header.text("HR_Desc"), header.text(tags.KEY))


def _draft(node: _Block, potential: _Block, by_hugin: bool) -> Draft:
    name, states, subtype = node.words[-1], node.strings("states"), node.bare("subtype")
    # aGrUM leaves out the quotes.
    states = states or tuple(node.bare("states").split(maxsplit=MAX_STATES))
    details: dict[str, Any] = {}
    values = numbers(node.bare("state_values"))[: MAX_STATES + 2].tolist()
    if subtype == "interval":
        states, details = from_intervals(name, states or [""] * (len(values) - 1), values)
    elif subtype == "number" and len(values) >= len(states):
        states = tuple(f"{value:.12g}" for value in values)
    elif subtype == "boolean" and not any(states):
        states = ("false", "true")
    states = tuple(state or f"state{at}" for at, state in enumerate(states))
    if potential.family[1:2] not in ((), ("|",)):
        raise FaultwiseError(f"the potential of {name!r} is over several nodes; give each its own")
    details |= {"label": node.text("label"), "description": node.text("HR_Desc")}
    if len(place := re.findall(r"-?\d{1,9}(?:\.\d*)?", node.bare("position"))) == 2:
        details["position"] = (round(float(place[0])), round(float(place[1])))
    fill = partial(_table, potential, by_hugin)
    return Draft(name, states, potential.family[2:], fill, details, tag=node.text(tags.KEY))


def _table(potential: _Block, by_hugin: bool, shape: tuple[int, ...]) -> Floats:
    if "data" not in potential.attributes:
        cause = "is an expression" if "model_data" in potential.attributes else "has no data"
        raise FaultwiseError(f"its potential {cause}; fill in its table in Hugin and save again")
    table = shaped(numbers(potential.bare("data")), shape)
    # Hugin saves weights as they were typed, and rescales them when it runs. In a file from
    # elsewhere, fractions that miss 1 are more likely slips, so only whole numbers are rescaled.
    with np.errstate(all="ignore"):
        sums = table.sum(axis=-1, keepdims=True)
        whole = (table == table.round()).all(axis=-1, keepdims=True)
        # Dividing by infinity would hide the number at fault from the network's own check.
        sums[~np.isfinite(sums)] = 1
        if by_hugin and (~whole & (abs(sums - 1) > ROUNDING)).any():
            message = f"rows of {potential.family[0]} do not sum to 1; rescaled, as Hugin does"
            warnings.warn(message, NetworkWarning, stacklevel=2)
        return table / np.where((whole | by_hugin) & (sums > 0), sums, 1)


def _quoted(text: str) -> str:
    return '"' + text.replace("\n", "\\n") + '"'


def _nested(table: Floats) -> str:
    if table.ndim == 1:
        return f"({spelt(table)})"
    return "(" + "\n    ".join(map(_nested, table)) + ")"


def write(network: Network, tag: str) -> Iterator[str]:
    plain, node_tags = tags.to_plain(network, native=("label", "description"))
    yield f'net\n{{\n  name = "{plain.name}";\n  {tags.KEY} = "{tag}";\n}}'
    for node in plain:
        yield f"\nnode {node.name}\n{{"
        yield f"  states = ({' '.join(map(_quoted, node.states))});"
        if node.position:
            yield f"  position = ({node.position[0]} {node.position[1]});"
        texts = {"label": node.label, "HR_Desc": node.description, tags.KEY: node_tags[node.name]}
        yield from (f"  {key} = {_quoted(text)};" for key, text in texts.items() if text)
        yield "}"
    for node in plain:
        family = f"{node.name} | {' '.join(node.parents)}" if node.parents else node.name
        yield f"\npotential ({family})\n{{\n  data = {_nested(node.table)};\n}}"
