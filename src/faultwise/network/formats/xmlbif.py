"""XMLBIF, version 0.3."""

from xml.etree.ElementTree import Element

from faultwise.errors import FaultwiseError
from faultwise.network.drafts import Draft
from faultwise.network.formats import markup, tags
from faultwise.network.formats.document import Document, listed, pair_tables, spelt, unsupported
from faultwise.network.formats.markup import add, text, texts
from faultwise.network.formats.tags import read_properties, write_properties
from faultwise.network.model import Network


def read(content: bytes) -> Document:
    networks = markup.parse(content, "bif").findall("network")
    if len(networks) != 1:
        raise FaultwiseError(f"it holds {len(networks)} networks; save one to a file")
    network = networks[0]
    if network.find("probability") is not None:
        raise FaultwiseError(
            "this is XMLBIF before version 0.3, whose tables run in another order; save it as 0.3"
        )
    variables, definitions = network.findall("variable"), network.findall("definition")
    names = [text(variable, "name") for variable in variables]
    for name, variable in zip(names, variables, strict=True):
        if (kind := variable.get("type", "nature")).lower() not in ("nature", "chance", "discrete"):
            raise unsupported(name, kind)
    pair_tables(names, [text(definition, "for") for definition in definitions])
    defined = {text(definition, "for"): definition for definition in definitions}
    drafts = []
    for name, variable in zip(names, variables, strict=True):
        details, tag = read_properties(name, texts(variable, "property"))
        parents, table = texts(defined[name], "given"), " ".join(texts(defined[name], "table"))
        states = texts(variable, "outcome")
        drafts.append(Draft(name, states, parents, listed(table), details, tag=tag))
    details, tag = read_properties("", texts(network, "property"))
    return Document(text(network, "name"), drafts, details["description"], tag)


def write(network: Network, tag: str) -> list[str]:
    plain, node_tags = tags.to_plain(network)
    root = Element("BIF", VERSION="0.3")
    body = add(root, "NETWORK")
    add(body, "NAME", plain.name)
    add(body, "PROPERTY", f"{tags.KEY} = {tag}")
    for node in plain:
        variable = add(body, "VARIABLE", TYPE="nature")
        add(variable, "NAME", node.name)
        for state in node.states:
            add(variable, "OUTCOME", state)
        for key, value in write_properties(node, node_tags[node.name]):
            add(variable, "PROPERTY", f"{key} = {value}")
    for node in plain:
        definition = add(body, "DEFINITION")
        add(definition, "FOR", node.name)
        for parent in node.parents:
            add(definition, "GIVEN", parent)
        add(definition, "TABLE", spelt(node.table))
    return markup.lines(root)
