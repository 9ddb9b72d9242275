"""The component file, which generates a network or says how a log feeds an imported one."""

import re
import tomllib
from collections.abc import Callable
from typing import Any

from faultwise.errors import FaultwiseError
from faultwise.network.components import System
from faultwise.network.feeds import annotate, with_formulas
from faultwise.network.model import DynamicNetwork, Network
from faultwise.network.settings import section, word

MAX_BYTES = 2 * 2**20
MAX_KEY_PARTS = 32
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{MAX_KEY_PARTS}}}")
_FEEDS = ("nodes", "formulas", "columns")

Importer = Callable[[str, bool], Network | DynamicNetwork]
"""Reads a network file beside this one, as two slices if asked."""


def read(content: bytes, name: str, imported: Importer) -> Network | DynamicNetwork:
    if len(content) > MAX_BYTES:
        raise FaultwiseError(f"it is past the limit of {MAX_BYTES >> 20} MB for a component file")
    text = content.decode("utf-8-sig")
    # The parser's memory grows with the square of a key's parts.
    if _DEEP_KEY.search(text):
        raise FaultwiseError(f"a dotted key is past the limit of {MAX_KEY_PARTS} parts; shorten it")
    try:
        file = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise FaultwiseError(f"this is not valid TOML: {error}") from None
    if "network" in file:
        section(file, "the file", ("network", "dynamic", *_FEEDS))
        if not isinstance(dynamic := file.get("dynamic", False), bool):
            raise FaultwiseError("dynamic must be true or false, without quotes")
        return _fed(imported(word(file["network"], "network"), dynamic), file)
    section(
        file, "the file", ("name", "description", "templates", "components", *_FEEDS, "network")
    )
    if not file.get("components"):
        raise FaultwiseError('it has no model; add [components.NAME] tables, or network = "FILE"')
    system = System(
        word(file.get("name", name), "name"), word(file.get("description", ""), "description")
    )
    for kind, template in section(file.get("templates", {}), "templates").items():
        system.define(kind, **section(template, f"template {kind!r}"))
    for part, given in section(file["components"], "components").items():
        settings = dict(section(given, f"component {part!r}"))
        if "type" not in settings:
            raise FaultwiseError(f'component {part!r} has no type; add one, such as type = "pump"')
        system.add(part, settings.pop("type"), **settings)
    return _fed(system.network(), file)


def _fed(network: Network | DynamicNetwork, file: dict[str, Any]) -> Network | DynamicNetwork:
    nodes, formulas, columns = (file.get(key, {}) for key in _FEEDS)
    return with_formulas(annotate(network, nodes), formulas, columns)
