"""An SVG document, built so that text stays text."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from faultwise.errors import FaultwiseError
from faultwise.files import PathLike, replacing

Point = tuple[float, float]

INK, MUTED, RULE, PAPER = "#1f2933", "#5f6b7a", "#e1e5ea", "#ffffff"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
FONT_SIZE, SMALL_SIZE = 13, 11

_FONTS = "Helvetica, Arial, 'Liberation Sans', sans-serif"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Svg:
    """A finished picture. A notebook shows it, and it can go inside an HTML page as it is."""

    text: str = field(repr=False)

    def save(self, path: PathLike) -> None:
        if Path(path).suffix.lower() not in (".svg", ""):
            raise FaultwiseError(f"{path}: drawings are saved as SVG; end the name in .svg")
        with replacing(path) as draft:
            draft.write_text(self.text, encoding="utf-8")

    def __str__(self) -> str:
        return self.text

    def _repr_svg_(self) -> str:
        return self.text


def if_drawable(draw: Callable[[], Svg]) -> str | None:
    """A picture's text, or None for what cannot be drawn, which a notebook then prints instead."""
    try:
        return draw().text
    except FaultwiseError:
        return None


class Canvas:
    """Shapes on white. It uses no ids and no style sheet, so pictures can share a page."""

    def __init__(self, width: float, height: float, title: str) -> None:
        size = {"width": round(width), "height": round(height)}
        self.root = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        self.root.attrib |= _attributes(
            **size,
            viewBox=f"0 0 {size['width']} {size['height']}",
            font_family=_FONTS,
            font_size=FONT_SIZE,
            style="max-width:100%;height:auto",
        )
        if title:
            self.add("title", title)
        self.add("rect", **size, fill=PAPER)

    def add(self, tag: str, text: str | None = None, /, **look: object) -> Element:
        return add_to(self.root, tag, text, **look)

    def finish(self) -> Svg:
        return Svg(tostring(self.root, encoding="unicode"))


def add_to(parent: Element, tag: str, text: str | None = None, /, **look: object) -> Element:
    element = SubElement(parent, tag, _attributes(**look))
    if text is not None:
        element.text = _NOT_IN_XML.sub("\ufffd", text)
    return element


def _attributes(**look: object) -> dict[str, str]:
    return {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in look.items()
        if value is not None
    }


def coordinates(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def text_width(text: str, size: float = FONT_SIZE) -> float:
    """A generous estimate, since the reader's fonts are unknown."""
    return size * sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if letter in "mwMW@%" or unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    if letter in "ijltfrI.,:;'|!()[] ":
        return 0.36
    return 0.74 if letter.isupper() else 0.61


def shortened(text: str, most: int) -> str:
    """In the middle, since like names often differ only at their ends."""
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[len(text) - tail :]}"
