"""Ontology files to one RDF store, within limits and without opening anything else."""

import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

from pyoxigraph import Quad, QuadParser, RdfFormat, Store, parse

from faultwise.errors import FaultwiseError
from faultwise.files import PathLike

MAX_BYTES = 100_000_000
MAX_TRIPLES = 1_000_000
MAX_ELEMENTS = 500_000
"""Of XML or JSON, which take several times as long to parse as a triple of Turtle."""
MAX_PREFIXES = 1_000
MAX_CHARACTERS = 300_000_000
MAX_DEPTH = 100
_MOST_TRIPLE_TERMS = 1_000

_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!|[\w:.-]+\s)")
_JSON = re.compile(r"\s*(\[\s*)?\{")
_OWL_SYNTAXES = {
    "OWL functional syntax": re.compile(r"^(Prefix|Ontology)\(", re.MULTILINE),
    "OWL Manchester syntax": re.compile(r"^(Prefix|Ontology): ", re.MULTILINE),
}
SMALLER = "keep only the part that describes the equipment"
_CONVERT = "save it as Turtle (in Protégé: File > Save as), or convert it with `robot convert`"

Prefixes = list[tuple[str, str]]
"""Pairs of prefix and namespace. Two files may give one prefix different meanings."""


class Triples(NamedTuple):
    store: Store
    prefixes: Prefixes


class _Document(NamedTuple):
    text: str
    syntax: RdfFormat
    base: str

    def parser(self) -> QuadParser:
        return parse(self.text, self.syntax, base_iri=self.base, rename_blank_nodes=True)


def read_triples(paths: Sequence[PathLike]) -> Triples:
    """Merge Turtle, N-Triples, RDF/XML and JSON-LD files."""
    documents, sizes = [], _SizeCheck()
    for path in paths:
        try:
            text, syntax = _text_and_syntax(Path(path), sizes.prefixes)
            documents.append(_Document(text, syntax, Path(path).resolve().as_uri()))
            sizes.add(documents[-1])
        except OSError as error:
            remedy = "; download it and name the file" if "://" in str(path) else ""
            raise FaultwiseError(f"{path}: {error.strerror}{remedy}") from error
        except UnicodeDecodeError as error:
            raise FaultwiseError(f"{path}: this is not UTF-8 text; save it as UTF-8") from error
        except (SyntaxError, ValueError, LookupError, MemoryError, expat.ExpatError) as error:
            raise FaultwiseError(f"{path}: {' '.join(str(error).split())[:300]}") from error
    store = Store()
    for document in documents:
        store.bulk_extend(Quad(*quad.triple) for quad in document.parser())
    return Triples(store, sizes.prefixes)


class _SizeCheck:
    """A first pass for the limits, since storing triples takes far longer than parsing them."""

    def __init__(self) -> None:
        self.prefixes: Prefixes = []
        self._triples = self._characters = 0

    def add(self, document: _Document) -> None:
        parser = document.parser()
        try:
            # A long prefix, used often, lets a small file stand for gigabytes.
            for length in map(len, map(str, parser)):
                self._triples += 1
                self._characters += length
                if self._triples > MAX_TRIPLES:
                    raise _too_many(MAX_TRIPLES, "triples")
                if self._characters > MAX_CHARACTERS:
                    raise _too_many(MAX_CHARACTERS, "characters with the prefixes written out")
        except SyntaxError as error:
            raise FaultwiseError(_explain(error, document.text, document.syntax)) from error
        self.prefixes += sorted(parser.prefixes.items())
        if len(set(self.prefixes)) > MAX_PREFIXES:
            raise _too_many(MAX_PREFIXES, "prefixes")


def _too_many(limit: int, things: str) -> FaultwiseError:
    return FaultwiseError(f"more than {limit:,} {things}; {SMALLER}")


def _text_and_syntax(path: Path, prefixes: Prefixes) -> tuple[str, RdfFormat]:
    """The content decides, since the suffix says little: .owl stands for five syntaxes."""
    with path.expanduser().open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise _too_many(MAX_BYTES, "bytes")
    if _XML.match(content):
        if content.count(b"<") - content.count(b"</") > MAX_ELEMENTS:
            raise FaultwiseError(f"more than {MAX_ELEMENTS:,} XML elements; {_CONVERT}")
        return _PlainXml(content, prefixes).text, RdfFormat.RDF_XML
    text = content.decode("utf-8-sig")
    if _JSON.match(text):
        _check_json(text)
        return text, RdfFormat.JSON_LD
    # The parser recurses into triple terms, and could overflow its stack.
    if text.count("<<(") > _MOST_TRIPLE_TERMS:
        raise _too_many(_MOST_TRIPLE_TERMS, "RDF-star triple terms")
    return text, RdfFormat.N_QUADS if path.suffix == ".nq" else RdfFormat.TRIG


def _explain(error: SyntaxError, text: str, syntax: RdfFormat) -> str:
    if "remote context" in error.msg:
        return "its @context is another document, and none is fetched; paste the context into it"
    for name, pattern in _OWL_SYNTAXES.items():
        if pattern.search(text):
            return f"this is {name}, which is not RDF; {_CONVERT}"
    return f"not valid {'Turtle' if syntax == RdfFormat.TRIG else syntax.name}: {error.msg}"


def _check_json(text: str) -> None:
    if text.count(",") > MAX_ELEMENTS:
        raise FaultwiseError(f"more than {MAX_ELEMENTS:,} JSON values; {_CONVERT}")
    # The JSON-LD parser's memory grows with the square of the depth.
    too_deep = FaultwiseError(f"nested more than {MAX_DEPTH} deep; save it in flattened form")
    try:
        level = [json.loads(text, object_pairs_hook=_checked_object)]
    except RecursionError:
        raise too_deep from None
    for _ in range(MAX_DEPTH):
        level = [item for nest in level for item in nest if isinstance(item, list)]
    if level:
        raise too_deep


def _checked_object(pairs: list[tuple[str, Any]]) -> list[Any]:
    """The values of a JSON object, all of them even where a key repeats.

    The parser recurses from a term to the one that defines it, and could overflow its stack.
    """
    if len(pairs) > MAX_PREFIXES:
        values = (value if isinstance(value, list) else [value] for _, value in pairs)
        texts = {text for listed in values for text in listed if isinstance(text, str)}
        mentioned = texts | {text.partition(":")[0] for text in texts}
        if sum(key in mentioned for key, _ in pairs) > MAX_PREFIXES:
            raise _too_many(MAX_PREFIXES, "prefixes")
    return [value for _, value in pairs]


class _PlainXml:
    """A document written again with no DTD, since the RDF parser expands entities without limit."""

    def __init__(self, content: bytes, prefixes: Prefixes) -> None:
        self._prefixes = prefixes
        self._depth = 0
        self._references = content.count(b"&")
        self._entity_sizes = dict.fromkeys(("amp", "lt", "gt", "quot", "apos"), 1)
        self._written = io.StringIO()
        self._writer = XMLGenerator(self._written)
        parser = expat.ParserCreate()
        parser.buffer_text = parser.specified_attributes = True
        parser.EntityDeclHandler = self._declare
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._writer.characters
        parser.Parse(content, True)
        self.text = self._written.getvalue()

    def _declare(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if value is None:
            raise FaultwiseError(f"the XML entity {name!r} names another file; paste in its text")
        inner = re.findall(r"&([^#;&]+);", value)
        size = len(value) + sum(self._entity_sizes.get(other, MAX_BYTES) for other in inner)
        if size * self._references > MAX_BYTES:
            raise FaultwiseError(f"the XML entity {name!r} expands too far; {_CONVERT}")
        if not is_parameter:
            self._entity_sizes[name] = size

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if self._depth == 0:
            described = any(name.endswith(":about") for name in attributes)
            if tag.split(":")[-1] == "Ontology" and not described:
                raise FaultwiseError(f"this is OWL/XML, which is not RDF; {_CONVERT}")
            if tag.lower() == "html":
                raise FaultwiseError("this is a web page; download the raw ontology file")
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise FaultwiseError(f"nested more than {MAX_DEPTH} deep; {_CONVERT}")
        self._prefixes.extend(
            (name[6:], value) for name, value in attributes.items() if name.startswith("xmlns")
        )
        self._writer.startElement(tag, AttributesImpl(attributes))

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self._writer.endElement(tag)
