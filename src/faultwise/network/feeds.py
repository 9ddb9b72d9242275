"""Saying how a log feeds a network: columns, thresholds, words, and which states are faults."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from faultwise.errors import FaultwiseError, listing
from faultwise.logs import Layout, Signal
from faultwise.network.model import DynamicNetwork, Network, Node
from faultwise.network.settings import number, section, several, within, word, words

FEED_SETTINGS = ("column", "formula", "thresholds", "bands", "aliases", "cost")
_LEVELS = {"zero": 0, "very_low": 1, "low": 2, "normal": 3, "medium": 3, "high": 4, "very_high": 5}

AnyNetwork = TypeVar("AnyNetwork", bound=Network | DynamicNetwork)


def annotate(network: AnyNetwork, nodes: Mapping[str, Mapping[str, Any]]) -> AnyNetwork:
    """A copy in which nodes have any of `FEED_SETTINGS`, or `faults`.

    `annotate(network, {"Voltage": {"column": "bus_v", "thresholds": [24.0]}})`
    """

    def change(own: Network) -> Network:
        fed = {name: _fed(own[name], given) for name, given in section(nodes, "nodes").items()}
        return replace(own, nodes=tuple(fed.get(node.name, node) for node in own))

    return in_each_slice(network, change)


def in_each_slice(network: AnyNetwork, change: Callable[[Network], Network]) -> AnyNetwork:
    if isinstance(network, DynamicNetwork):
        return DynamicNetwork(change(network.first), change(network.later))  # type: ignore[return-value]
    return change(network)  # type: ignore[return-value]


def with_formulas(
    network: AnyNetwork, formulas: Mapping[str, str], columns: Mapping[str, Sequence[str]]
) -> AnyNetwork:
    """A copy with further named formulas, and with the words that some columns hold."""
    named = {name: word(text, name) for name, text in section(formulas, "formulas").items()}
    worded = {n: Signal(n, words(own, n)) for n, own in section(columns, "columns").items()}

    def change(own: Network) -> Network:
        layout = own.layout
        if worded:
            layout = layout or Layout(())
            signals = {signal.name: signal for signal in layout.signals} | worded
            layout = replace(layout, signals=tuple(signals.values()))
        return replace(own, formulas=tuple((dict(own.formulas) | named).items()), layout=layout)

    return in_each_slice(network, change) if named or worded else network


def _fed(node: Node, given: Mapping[str, Any]) -> Node:
    changes: dict[str, Any] = {}
    with within(f"node {node.name!r}"):
        for key, value in section(given, "its settings", (*FEED_SETTINGS, "faults")).items():
            if key in ("column", "formula"):
                changes[key] = word(value, key)
            elif key == "thresholds":
                changes["edges"] = tuple(number(edge, key) for edge in several(value))
            elif key == "aliases":
                pairs = section(value, key).items()
                changes[key] = tuple((str(alias), word(state, key)) for alias, state in pairs)
            else:
                changes[key] = number(value, key) if key == "cost" else words(value, key)
        if changes.keys() & {"column", "formula"}:
            changes = {"column": None, "formula": ""} | changes
        if "edges" in changes and "bands" not in changes:
            changes["bands"] = _rising(node)
    return replace(node, **changes)


def _rising(node: Node) -> tuple[str, ...]:
    """The states from low to high. Files often list High first, so their order is not used."""
    if node.edges:
        return node.bands
    levels = [_LEVELS.get(state.casefold().replace(" ", "_")) for state in node.states]
    if None in levels or len(set(levels)) < len(levels):
        raise FaultwiseError(
            f"say which state each range of the thresholds means, from low to high, with "
            f"bands = [...]; its states are {listing(node.states)}"
        )
    return tuple(state for _, state in sorted(zip(levels, node.states, strict=True)))
