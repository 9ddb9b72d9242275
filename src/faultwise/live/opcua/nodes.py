"""Which of a server's variables feeds each signal, and the labels and units of its values."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from asyncua import Client, Node, ua

from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.files import PathLike
from faultwise.live.messages.keys import ASSET_KEYS
from faultwise.live.models import Path, StreamModel, match_paths
from faultwise.live.watcher import Watcher
from faultwise.logs import read_table
from faultwise.logs.cells.states import state_name
from faultwise.logs.cells.units import conversion
from faultwise.logs.limits import MOST_STATES
from faultwise.logs.names import first_named, folded

NodeTable = Mapping[str, Mapping[str, str]]
"""The node id of each signal, by asset. A single asset's name is ""."""

_MOST_NODES = 100_000
_AT_ONCE = 10
_COLUMNS = (ASSET_KEYS, "signal signalname column tag name", "node nodeid id")
_PROPERTIES = ("EngineeringUnits", "EnumStrings", "EnumValues", "FalseState", "TrueState")


class Source(NamedTuple):
    model: StreamModel
    nodes: dict[str, ua.NodeId]
    """By signal."""


class _Variable(NamedTuple):
    node: ua.NodeId
    browse_path: Path
    display_path: Path


def read_nodes(path: PathLike) -> NodeTable:
    """From a table with the columns `signal` and `node`, and `asset` if there are several."""
    frame = read_table(path)
    asset_key, *keys = (first_named(frame.columns, names) for names in _COLUMNS)
    if not all(keys):
        raise FaultwiseError(
            f"{path}: needs the columns signal and node, but has {listing(frame.columns)}"
        )
    table: dict[str, dict[str, str]] = {}
    for number, row in enumerate(frame.iter_rows(named=True), 1):
        asset, signal, node = (state_name(row.get(key or "")) for key in (asset_key, *keys))
        if signal and node and table.setdefault(asset, {}).setdefault(signal, node) != node:
            raise FaultwiseError(f"{path}, data row {number}: {signal!r} has a node already")
    if not table:
        raise FaultwiseError(f"{path}: no row has both a signal and a node; fill them in")
    return table


async def find_sources(
    client: Client, watcher: Watcher, table: NodeTable, complain: Callable[[str], object]
) -> dict[str, Source]:
    """For each asset. Signals that the table leaves out are looked for under the asset's name."""
    namespaces, variables = await client.get_namespace_array(), None
    if not table and not watcher.model:
        variables = await _browse(client)
        levels = dict.fromkeys(level for found in variables for level in found.browse_path[:-1])
        table = {level: {} for level in levels if watcher.reader.has_model(level)}
    sources = {}
    for asset, listed in (table or ({"": {}} if watcher.model else {})).items():
        if (model := watcher.reader.model_of(asset)) is None:
            raise FaultwiseError(f"the folder has no sound model of the asset {asset!r}")
        fed = model.fed_by([*listed])
        for name in listed.keys() - fed.values():
            raise FaultwiseError(f"{name!r} is no signal; {suggestion(name, model.signals)}")
        nodes = {signal: _node_id(listed[name], namespaces) for signal, name in fed.items()}
        if not nodes or model.lacking(fed, ()):
            variables = await _browse(client) if variables is None else variables
            nodes |= _by_name(model, asset, variables, nodes)
        if nodes:
            sources[asset] = Source(model, nodes)
        if nodes and (lacking := model.lacking({name: name for name in nodes}, ())):
            whose = f" of {asset!r}" if asset else ""
            complain(f"has no {listing(lacking)}{whose}; taken as missing")
    if not sources:
        names = listing(("/".join(found.browse_path) for found in variables or ()), 4)
        wanted = listing((watcher.model.signals if watcher.model else ()), 4) or "of an asset"
        raise FaultwiseError(
            f"no variable is named like a signal ({wanted}); it has {names or 'none':.200}; "
            "give the node ids with --nodes"
        )
    return sources


def _node_id(text: str, namespaces: list[str]) -> ua.NodeId:
    try:
        node = ua.ExpandedNodeId.from_string(text)
    except ua.UaError:
        raise FaultwiseError(f"{text!r} is no node id; write one like ns=2;s=Pump.Flow") from None
    if node.ServerIndex:
        raise FaultwiseError(f"{text!r} is a node of another server; give that server's address")
    if (uri := node.NamespaceUri) and uri not in namespaces:
        raise FaultwiseError(f"has no namespace {uri!r}; {suggestion(uri, namespaces)}")
    return ua.NodeId(node.Identifier, namespaces.index(uri) if uri else node.NamespaceIndex)


def _by_name(
    model: StreamModel, asset: str, variables: list[_Variable], known: Mapping[str, ua.NodeId]
) -> dict[str, ua.NodeId]:
    if name := folded(asset):
        variables = [found for found in variables if name in map(folded, found.browse_path[:-1])]
    nodes: dict[str, ua.NodeId] = {}
    for paths in (
        [(found.node.to_string(),) for found in variables],
        [found.browse_path for found in variables],
        [found.display_path for found in variables],
    ):
        for signal, places in match_paths(model, paths).items():
            if signal in known or signal in nodes:
                continue
            if len(places) > 1:
                rivals = (
                    f"{'/'.join(paths[at])} ({variables[at].node.to_string()})" for at in places
                )
                raise FaultwiseError(
                    f"{listing(rivals, 3)} could each be {signal!r}; choose one with --nodes"
                )
            nodes[signal] = variables[places[0]].node
    return nodes


async def _browse(client: Client) -> list[_Variable]:
    """The variables under Objects, without the server's own, each by its shortest path."""
    kinds = ua.NodeClass.Object | ua.NodeClass.Variable
    queue = [_Variable(client.nodes.objects.nodeid, (), ())]
    variables, seen = [], {client.nodes.server.nodeid, ua.NodeIds.Aliases}
    while parents := queue[:_AT_ONCE]:
        del queue[:_AT_ONCE]
        nodes = (client.get_node(parent.node) for parent in parents)
        listed = await asyncio.gather(*(node.get_children_descriptions() for node in nodes))
        for parent, children in zip(parents, listed, strict=True):
            for child in children:
                node = ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex)
                if node in seen or not child.NodeClass & kinds:
                    continue
                seen.add(node)
                browse_path = (*parent.browse_path, child.BrowseName.Name or "")
                display_path = (*parent.display_path, child.DisplayName.Text or "")
                found = _Variable(node, browse_path, display_path)
                variables += [found] * (child.NodeClass == ua.NodeClass.Variable)
                queue += [found] * (child.ReferenceTypeId != ua.NodeIds.HasProperty)
        if len(seen) > _MOST_NODES:
            raise FaultwiseError(f"has over {_MOST_NODES:,} nodes; give every signal in --nodes")
    return variables


class Conversion(NamedTuple):
    """From a variable's numbers to the model's states or unit."""

    labels: dict[int, str]
    factor: float = 1.0

    def of(self, cell: Any) -> Any:
        if self.labels and isinstance(cell, int):
            return self.labels.get(cell, cell)
        return cell * self.factor if self.factor != 1 and isinstance(cell, float | int) else cell


async def find_conversions(
    client: Client, source: Source, complain: Callable[[str], object]
) -> dict[str, Conversion]:
    """By signal, where a value is not to be taken as it comes."""
    model, conversions = source.model, {}
    for signal, node_id in source.nodes.items():
        node = client.get_node(node_id)
        # A server need not show more of a variable than its value.
        with suppress(ua.UaStatusCodeError):
            if signal not in model.units:
                if _are_states(model, signal, labels := await _labels(client, node)):
                    conversions[signal] = Conversion(labels)
            elif (wanted := model.units[signal]) and (unit := await _unit(node)):
                if factor := conversion(unit, wanted):
                    conversions[signal] = Conversion({}, factor)
                else:
                    complain(
                        f"has {signal!r} in {unit!r:.40}, and the model in {wanted!r}; "
                        "its values are taken as they come, so check that the two are one unit"
                    )
    return conversions


async def _properties(node: Node) -> dict[str, Any]:
    return {
        name: await Node(node.session, child.NodeId).read_value()
        for child in await node.get_children_descriptions(ua.NodeIds.HasProperty)
        if (name := child.BrowseName.Name) in _PROPERTIES
    }


async def _unit(node: Node) -> str | None:
    units = (await _properties(node)).get("EngineeringUnits")
    return _text(units.DisplayName) if isinstance(units, ua.EUInformation) else None


async def _labels(client: Client, node: Node) -> dict[int, str]:
    """A discrete item has its own, and an enumeration has those of its data type."""
    if labels := _labels_in(await _properties(node)):
        return labels
    kind = client.get_node(await node.read_data_type())
    if labels := _labels_in(await _properties(kind)):
        return labels
    definition = await kind.read_data_type_definition()
    fields = definition.Fields if isinstance(definition, ua.EnumDefinition) else None
    return {field.Value: field.Name for field in fields or () if field.Name}


def _labels_in(properties: dict[str, Any]) -> dict[int, str]:
    texts = properties.get("EnumStrings") or properties.get("EnumValues")
    if not isinstance(texts, list):
        texts = [properties.get("FalseState"), properties.get("TrueState")]
    pairs = (
        (text.Value, text.DisplayName) if isinstance(text, ua.EnumValueType) else (number, text)
        for number, text in enumerate(texts)
    )
    return {number: label for number, text in pairs if (label := _text(text))}


def _text(text: object) -> str | None:
    return text.Text if isinstance(text, ua.LocalizedText) else None


def _are_states(model: StreamModel, signal: str, labels: dict[int, str]) -> bool:
    """Whether the model knows a signal by these labels. Its log may have had the numbers."""

    def is_read(cell: int | str) -> bool:
        belief = model.start()
        belief.answer({signal: cell}, 1, {})
        return not any(model.unreadable(belief, {signal: cell}))

    numbers = [*labels][:MOST_STATES]
    known = sum(is_read(labels[number]) for number in numbers)
    return known > 0 and known >= sum(map(is_read, numbers))
