"""Parsing untrusted XML, with no entities and a bounded tree, and writing XML."""

from xml.etree.ElementTree import Element, SubElement, TreeBuilder, indent, tostring
from xml.parsers import expat

from faultwise.errors import FaultwiseError

MAX_ELEMENTS = 500_000


def check_size(content: bytes) -> None:
    if content.count(b"<") - content.count(b"</") > MAX_ELEMENTS:
        raise FaultwiseError(f"it is past the limit of {MAX_ELEMENTS:,} XML elements; use BIF")


def parse(content: bytes, root: str) -> Element:
    """The tree of a document, with every tag and attribute's name in lower case."""
    check_size(content)
    builder = TreeBuilder()

    def start(tag: str, attributes: dict[str, str]) -> None:
        builder.start(tag.lower(), {name.lower(): value for name, value in attributes.items()})

    def refuse_entity(name: str, *_: object) -> None:
        raise FaultwiseError(f"it uses the XML entity {name!r}; write its text out in place")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    # A default from the DTD would be copied into every element.
    parser.specified_attributes = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(content, True)
    except FaultwiseError:
        raise
    except expat.ExpatError as error:
        raise FaultwiseError(f"this is not valid XML: {error}") from None
    except (LookupError, ValueError):
        raise FaultwiseError("its text encoding cannot be read; save it as UTF-8") from None
    tree = builder.close()
    if tree.tag != root:
        raise FaultwiseError(
            f"it starts with <{tree.tag}> where its suffix promises <{root}>; "
            "GeNIe files end in .xdsl and XMLBIF files in .bifxml"
        )
    return tree


def text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def texts(element: Element, *tags: str) -> tuple[str, ...]:
    return tuple((child.text or "").strip() for child in element if child.tag in tags)


def add(parent: Element, tag: str, content: str = "", **attributes: str) -> Element:
    child = SubElement(parent, tag, attributes)
    child.text = content
    return child


def lines(tree: Element) -> list[str]:
    indent(tree)
    return ['<?xml version="1.0" encoding="UTF-8"?>', tostring(tree, encoding="unicode")]
