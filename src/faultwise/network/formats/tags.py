"""What a format has no place for, kept in one text property beside each node.

Formats allow few characters in a name, and most know nothing of faults or thresholds. So a file
gets plain identifiers that any tool reads, and a tag, much like a URL's query, gives back the rest.
"""

import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs, urlencode

from faultwise.errors import FaultwiseError
from faultwise.logs import Layout
from faultwise.network.model import Network, NetworkWarning, Node

KEY = "faultwise"
_TEXTS = ("column", "formula", "role", "label", "description")
_LISTS = ("states", "faults", "bands", "edges")
_SIGNS = str.maketrans({"<": " lt ", ">": " gt ", "≤": " le ", "≥": " ge ", "=": " eq "})
_KEYWORDS = frozenset(
    """class continuous data decision default discrete function instance label model_data
    model_nodes net network node position potential probability property states subtype table
    temporal type utility variable""".split()  # noqa: SIM905
)

_POSITION = re.compile(r"position\s*=\s*\(\s*(-?\d{1,9})[.\d]*[,\s]+(-?\d{1,9})[.\d]*\s*\)")


def encode(fields: Mapping[str, Any]) -> str:
    # pgmpy refuses a property whose value holds an equals sign.
    return urlencode(fields, doseq=True).replace("=", ":")


def decode(tag: str) -> dict[str, list[str]]:
    return parse_qs(tag.replace(":", "="), keep_blank_values=True)


def _is_quotable(text: str) -> bool:
    """Whether every tool reads this text back unchanged from between quotes."""
    return text == text.strip() and text.replace("\n", "").isprintable() and not {*text} & {*'"\\'}


def _identifiers(names: Iterable[str], *, integers: bool = False) -> dict[str, str]:
    """A distinct plain identifier for each name: the name itself, where it is one."""
    pattern = re.compile(r"[A-Za-z][A-Za-z0-9_]*" + (r"|0|[1-9][0-9]{0,8}" if integers else ""))
    names = list(names)
    taken = {name for name in names if pattern.fullmatch(name) and name not in _KEYWORDS}
    plain = {name: name for name in taken}
    for count, name in enumerate(names):
        if name in plain:
            continue
        letters = unicodedata.normalize("NFKD", name.translate(_SIGNS)).encode("ascii", "ignore")
        stem = re.sub(r"\W+", "_", letters.decode()).strip("_")
        if not stem[:1].isalpha() or stem in _KEYWORDS:
            stem = f"x{stem}"
        while stem in taken:
            stem = f"{stem}_{count}"
        taken.add(stem)
        plain[name] = stem
    return plain


def to_plain(
    network: Network, native: Collection[str] = (), *, integers: bool = True
) -> tuple[Network, dict[str, str]]:
    """A network under plain identifiers, and each node's tag by its identifier."""
    names = _identifiers(network.by_name)
    pairs = [
        _plain_node(node, names, _identifiers(node.states, integers=integers), native)
        for node in network
    ]
    plain = Network(
        tuple(node for node, _ in pairs),
        _identifiers([network.name])[network.name],
        network.description if _is_quotable(network.description) else "",
    )
    return plain, {node.name: tag for node, tag in pairs}


def _plain_node(
    node: Node, names: Mapping[str, str], states: Mapping[str, str], native: Collection[str] = ()
) -> tuple[Node, str]:
    """A node under plain identifiers, and the tag for all but the format's `native` fields."""
    native = [
        field for field in native if field not in _TEXTS or _is_quotable(getattr(node, field))
    ]
    label = node.label or node.name
    plain = replace(
        node,
        label=label if _is_quotable(label) else "",
        description=node.description if "description" in native else "",
        name=names[node.name],
        states=tuple(states[state] for state in node.states),
        parents=tuple(names[parent] for parent in node.parents),
        previous=tuple(names[parent] for parent in node.previous),
        faults=tuple(states[state] for state in node.faults),
        default=states.get(node.default, ""),
        bands=(),
        edges=(),
        aliases=(),
        formula="",
    )
    fields: dict[str, Any] = {
        field: getattr(node, field) for field in (*_TEXTS, *_LISTS, "default")
    }
    fields["ranked"] = "" if node.ranked else "no"
    fields["alias"] = [word for pair in node.aliases for word in pair]
    fields = {field: value for field, value in fields.items() if value and field not in native}
    if plain.states == node.states:
        del fields["states"]
    else:
        fields["written"] = plain.states
    if plain.name != node.name:
        fields["name"] = node.name
    if node.cost != 1:
        fields["cost"] = node.cost
    return plain, encode(fields)


def from_plain(network: Network, tags: Mapping[str, str]) -> Network:
    """Give a network that was read the names and fields that its tags hold."""
    if not any(tags.get(node.name) or node.label == node.name for node in network):
        return network
    decoded = {node.name: decode(tags.get(node.name, "")) for node in network}
    names = {name: fields.get("name", [name])[0] for name, fields in decoded.items()}
    nodes = tuple(_restored_node(node, decoded[node.name], names) for node in network)
    return replace(network, nodes=nodes)


def _restored_node(node: Node, fields: Mapping[str, list[str]], names: Mapping[str, str]) -> Node:
    changes: dict[str, Any] = {field: fields[field][0] for field in _TEXTS if field in fields}
    try:
        # By name, not by place: an editor may have added or moved states since.
        true = dict(zip(fields.get("written", ()), fields.get("states", ()), strict=True))
        words = fields.get("alias", [])
        changes["aliases"] = tuple(zip(words[::2], words[1::2], strict=True))
        changes["cost"] = float(fields.get("cost", [node.cost])[0])
    except ValueError:
        raise FaultwiseError(
            f"node {node.name!r}: its {KEY} property is damaged; remove it"
        ) from None
    for field in ("states", "faults", "bands"):
        changes[field] = tuple(true.get(state, state) for state in getattr(node, field))
    changes |= {field: fields[field] for field in ("faults", "bands", "edges") if field in fields}
    changes["default"] = fields.get("default", [true.get(node.default, node.default)])[0]
    changes["ranked"] = node.ranked and "ranked" not in fields
    if node.label == names[node.name]:
        changes.setdefault("label", "")
    return replace(
        node,
        name=names[node.name],
        parents=tuple(names[parent] for parent in node.parents),
        previous=tuple(names[parent] for parent in node.previous),
        **changes,
    )


def formula_fields(network: Network) -> dict[str, Any]:
    """For the tag of the whole network."""
    named = [text for pair in network.formulas for text in pair]
    return {"formulas": named, "layout": network.layout and network.layout.to_json()}


def with_formula_fields(network: Network, tag: str) -> Network:
    fields = decode(tag)
    if not (named := fields.get("formulas", [])) and "layout" not in fields:
        return network
    if len(named) % 2:
        raise FaultwiseError(f"the formulas in its {KEY} property are damaged; export it again")
    layout = Layout.from_json(fields["layout"][0]) if "layout" in fields else None
    pairs = tuple(zip(named[::2], named[1::2], strict=True))
    return replace(network, formulas=pairs, layout=layout)


def read_properties(name: str, properties: Iterable[str]) -> tuple[dict[str, Any], str]:
    """A node's details and its tag, from the free text that BIF and XMLBIF attach to it."""
    details: dict[str, Any] = {}
    tag = ""
    remarks = []
    for text in properties:
        if text.startswith(KEY):
            tag = text.removeprefix(KEY).strip('=" ')
        elif place := _POSITION.fullmatch(text):
            details["position"] = (int(place[1]), int(place[2]))
        # pgmpy gives every node a property that is None.
        elif text and not text.endswith("= None"):
            remarks.append(text)
            if text.startswith("observed "):
                message = f"the file has {name} {text}; that is not applied unless you give it"
                warnings.warn(message, NetworkWarning, stacklevel=2)
    return details | {"description": "\n".join(remarks)}, tag


def write_properties(node: Node, tag: str) -> Iterator[tuple[str, str]]:
    if node.position:
        yield "position", f"({node.position[0]}, {node.position[1]})"
    if tag:
        yield KEY, tag
