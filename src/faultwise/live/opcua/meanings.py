"""What a server says of its variables' numbers: the labels of their states, and their units."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from asyncua import Client, Node, ua

from faultwise.live.models import Watched
from faultwise.live.opcua.nodes import Source
from faultwise.logs.cells.units import conversion
from faultwise.logs.limits import MOST_STATES

_PROPERTIES = ("EngineeringUnits", "EnumStrings", "EnumValues", "FalseState", "TrueState")


class Meaning(NamedTuple):
    labels: dict[int, str]
    factor: float = 1.0
    """From the server's unit to the model's."""

    def of(self, cell: Any) -> Any:
        if self.labels and isinstance(cell, int):
            return self.labels.get(cell, cell)
        return cell * self.factor if self.factor != 1 and isinstance(cell, float | int) else cell


async def find_meanings(
    client: Client, source: Source, complain: Callable[[str], object]
) -> dict[str, Meaning]:
    """By signal, where a value is not to be taken as it comes."""
    model, meanings = source.model, {}
    for signal, node_id in source.nodes.items():
        node = client.get_node(node_id)
        # A server need not show more of a variable than its value.
        with suppress(ua.UaStatusCodeError):
            if signal not in model.units:
                if _are_states(model, signal, labels := await _labels(client, node)):
                    meanings[signal] = Meaning(labels)
            elif (wanted := model.units[signal]) and (unit := await _unit(node)):
                if factor := conversion(unit, wanted):
                    meanings[signal] = Meaning({}, factor)
                else:
                    complain(
                        f"has {signal!r} in {unit!r:.40}, and the model in {wanted!r}; "
                        "its values are taken as they come, so check that the two are one unit"
                    )
    return meanings


async def _properties(node: Node) -> dict[str, Any]:
    return {
        name: await Node(node.session, child.NodeId).read_value()
        for child in await node.get_children_descriptions(ua.ObjectIds.HasProperty)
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


def _are_states(model: Watched, signal: str, labels: dict[int, str]) -> bool:
    """Whether the model knows a signal by these labels. Its log may have had the numbers."""

    def is_read(cell: int | str) -> bool:
        belief = model.start()
        belief.answer({signal: cell}, 1, {})
        return not any(model.doubts(belief, {signal: cell}))

    numbers = [*labels][:MOST_STATES]
    known = sum(is_read(labels[number]) for number in numbers)
    return known > 0 and known >= sum(map(is_read, numbers))
