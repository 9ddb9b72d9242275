"""GeNIe's XDSL: tables, deterministic and noisy-MAX nodes, temporal arcs and fault tags."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError, suggestion
from faultwise.network.drafts import Draft, Filler, check_node_count
from faultwise.network.formats import markup, tags
from faultwise.network.formats.document import (
    Document,
    from_intervals,
    listed,
    numbers,
    report_left_out,
    shaped,
    spelt,
    unsupported,
)
from faultwise.network.formats.markup import add, text
from faultwise.network.model import ROUNDING, DynamicNetwork, Network, NetworkWarning, Node

_KINDS = ("cpt", "deterministic", "noisymax")
_SECTIONS = ("nodes", "dynamic", "observationcost", "extensions", "properties")
_PARTS = frozenset(
    {"state", "parents", "intervals", "property", "probabilities", "resultingstates"}
    | {"strengths", "parameters"}
)
_TAG = f"property[@id='{tags.KEY}']"
_NATIVE = ("faults", "label", "description")

# A noisy-MAX table doubles with each cause. Past this size it becomes a chain of small gates.
_WHOLE_TABLE_CELLS = 2**16


def read(content: bytes) -> Document:
    root = markup.parse(content, "smile")
    elements = root.findall("nodes/*")
    check_node_count(len(elements))
    drawings = {node.get("id"): node for node in root.iterfind("extensions/genie//node")}
    costs = {node.get("id"): node for node in root.iterfind("observationcost/node")}
    # A file that ranks no observation has made no choice among them.
    has_ranks = root.find("nodes/*[@ranked='true']") is not None
    drafts = []
    for element in elements:
        draft = _declared(element, has_ranks)
        details = {**draft.details, **_drawn(drawings.get(draft.name))}
        drafts.append(replace(draft, details=details | _cost(costs.get(draft.name))))
    title = root.find("extensions/genie")
    heading = {} if title is None else title.attrib
    if heading.get("app", "").startswith("aGrUM"):
        drafts = [_as_agrum_wrote(draft, heading["app"]) for draft in drafts]
    sizes = {draft.name: len(draft.states) for draft in drafts}
    dynamic = any(element.get("dynamic") for element in elements)
    later = _later_slice(root, elements, drafts) if dynamic else []
    first = []
    for element, draft in zip(elements, drafts, strict=True):
        whole = dynamic or element.tag != "noisymax"
        first += [draft] if whole else _chained_if_wide(element, draft, sizes)
    _report(root, elements)
    name = heading.get("name") or root.get("id", "")
    description = _comment(root, "extensions/genie/comment")
    return Document(name, first, description, text(root, f"properties/{_TAG}"), later)


def _declared(element: Element, has_ranks: bool) -> Draft:
    name = element.get("id", "")
    if element.tag not in _KINDS:
        raise unsupported(name, element.tag)
    outcomes = element.findall("state")
    states = tuple(state.get("id", "") for state in outcomes)
    details: dict[str, Any] = {}
    if bounds := text(element, "intervals"):
        states, details = from_intervals(name, states, numbers(bounds).tolist())
    elif len(points := text(element, "pointvalues").split()) == len(states):
        states = tuple(state or point for state, point in zip(states, points, strict=True))
    tagged = list(zip(states, outcomes, strict=True))
    details["faults"] = tuple(state for state, outcome in tagged if outcome.get("fault") == "true")
    role = element.get("diagtype", "")
    details["role"] = role if role in ("observation", "target") else ""
    if role == "observation":
        defaults = (state for state, outcome in tagged if outcome.get("default") == "true")
        details["default"] = next(defaults, "")
        details["ranked"] = element.get("ranked") == "true" or not has_ranks
    parents = tuple(text(element, "parents").split())
    return Draft(name, states, parents, _filler(element, states), details, tag=text(element, _TAG))


def _as_agrum_wrote(draft: Draft, program: str) -> Draft:
    """In aGrUM's XDSL the first parent changes fastest, where in GeNIe's it changes slowest."""
    if len(draft.parents) > 1 and not re.match(r"aGrUM ([0-2]\.|3\.[0-3]\.)", program):
        raise FaultwiseError(
            f"up to 3.3, aGrUM orders XDSL tables unlike GeNIe, and the order of {program:.20} "
            "is not known; save it as BIF"
        )
    return replace(draft, parents=draft.parents[::-1])


def _comment(element: Element, path: str) -> str:
    return text(element, path).replace("\\n", "\n").replace("\\t", "\t")


def _drawn(drawing: Element | None) -> dict[str, Any]:
    if drawing is None:
        return {}
    corner = re.match(r"(-?\d{1,9}) (-?\d{1,9})", text(drawing, "position"))
    return {
        "label": text(drawing, "name"),
        "description": _comment(drawing, "comment"),
        "position": (int(corner[1]), int(corner[2])) if corner else None,
    }


def _cost(entry: Element | None) -> dict[str, float]:
    if entry is None:
        return {}
    costs = numbers(text(entry, "costs"))
    if len(costs) == 1 and costs[0] >= 0:
        return {"cost": float(costs[0])}
    report_left_out([f"the conditional or negative cost of {entry.get('id')}"])
    return {}


def _report(root: Element, elements: Sequence[Element]) -> None:
    left_out = {f"<{section.tag}>" for section in root if section.tag not in _SECTIONS}
    left_out |= {f"<{part.tag}>" for node in elements for part in node if part.tag not in _PARTS}
    properties = {entry.get("id") for entry in root.iter("property")} - {tags.KEY}
    left_out |= {f"the property {name}" for name in properties}
    if root.find("nodes/*[@mandatory='true']") is not None:
        left_out.add("which observations are mandatory")
    report_left_out(left_out)


def _filler(element: Element, states: Sequence[str]) -> Filler:
    if element.tag == "deterministic":
        return partial(_deterministic, text(element, "resultingstates").split(), states)
    if element.tag == "noisymax":
        return lambda shape: _noisy_max(*_causes(element, shape))
    return listed(text(element, "probabilities"))


def _deterministic(results: Sequence[str], states: Sequence[str], shape: tuple[int, ...]) -> Floats:
    places = {state: at for at, state in enumerate(states)}
    for result in results:
        if result not in places:
            raise FaultwiseError(f"it has no state {result!r}; {suggestion(result, states)}")
    chosen = shaped(np.array([places[result] for result in results]), shape[:-1])
    return (chosen[..., None] == np.arange(shape[-1])).astype(np.float64)


def _causes(element: Element, shape: Sequence[int]) -> tuple[list[Floats], Floats]:
    """Each parent's effect by state, and the leak. The file has them in order of strength."""
    *sizes, own = shape
    columns = shaped(numbers(text(element, "parameters")), (sum(sizes) + 1, own))
    strengths = shaped(numbers(text(element, "strengths")), (sum(sizes),))
    causes = []
    for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
        order = strengths[start : start + size]
        if sorted(order) != list(range(size)):
            raise FaultwiseError("its strengths must list each state of each parent once")
        causes.append(columns[start + np.argsort(order)])
    return causes, columns[-1]


def _chained_if_wide(element: Element, gate: Draft, sizes: Mapping[str, int]) -> list[Draft]:
    try:
        causes, leak = _causes(element, [sizes[name] for name in (*gate.parents, gate.name)])
    except (KeyError, FaultwiseError):
        return [gate]  # Building it gives the error, with the node's name.
    if len(causes) < 3 or len(leak) * math.prod(map(len, causes)) <= _WHOLE_TABLE_CELLS:
        return [gate]
    message = (
        f"the noisy-MAX node {gate.name} has too many causes for one table, so it is an equal "
        f"chain of nodes named {gate.name}.up_to_..."
    )
    warnings.warn(message, NetworkWarning, stacklevel=2)
    return _chain(gate, causes, leak)


def _noisy_max(causes: Sequence[Floats], leak: Floats) -> Floats:
    """P(Y no stronger than y | x) = leak(no stronger than y) * prod_i P(the same | x_i alone).

    Each cause acts alone, and the strongest effect shows. With two states, this is noisy-OR.
    causes[i][x, y] is the effect of parent i alone. As in GeNIe, the strongest state is first.
    """
    for effects in (*causes, leak):
        if not (effects.min() >= 0 and np.abs(effects.sum(axis=-1) - 1).max() <= ROUNDING):
            raise FaultwiseError("each of its noisy-MAX columns must be 0 or more and sum to 1")
    no_stronger = _tail_sums(leak)
    for effects in causes:
        no_stronger = no_stronger[..., None, :] * _tail_sums(effects)
    return -np.diff(no_stronger, axis=-1, append=0) + 0.0


def _tail_sums(effects: Floats) -> Floats:
    sums = np.cumsum(effects[..., ::-1], axis=-1)[..., ::-1]
    return sums / sums[..., :1]


def _chain(gate: Draft, causes: Sequence[Floats], leak: Floats) -> list[Draft]:
    """The same gate as a chain, in which link i is the strongest effect of causes 0 to i."""
    links: list[Draft] = []
    for parent, effects in zip(gate.parents, causes, strict=True):
        parents = (links[-1].name, parent) if links else (parent,)
        fill = partial(_link, effects, None if links else leak)
        links.append(Draft(f"{gate.name}.up_to_{parent}", gate.states, parents, fill))
    return [*links[:-1], replace(gate, parents=links[-1].parents, fill=links[-1].fill)]


def _link(effects: Floats, leak: Floats | None, shape: tuple[int, ...]) -> Floats:
    if leak is not None:
        return _noisy_max([effects], leak)
    passed_on = np.eye(shape[-1])
    return _noisy_max([passed_on, effects], passed_on[-1])


def _later_slice(
    root: Element, elements: Sequence[Element], drafts: Sequence[Draft]
) -> list[Draft]:
    places = {element.get("id", ""): element.get("dynamic") for element in elements}
    temporal = {}
    for element in root.iterfind("dynamic/*"):
        name = element.get("id", "")
        if element.tag not in _KINDS:
            raise unsupported(name, element.tag)
        if element.get("order") != "1":
            raise FaultwiseError(
                f"node {name!r} has a temporal arc of order {element.get('order')}, and only order "
                "1 can be filtered; pass the older value on through a node of its own"
            )
        if places.get(name) != "plate" or name in temporal:
            raise FaultwiseError(f"{name!r} must be on the plate, with one temporal table")
        temporal[name] = element
    return [_later_node(draft, temporal.get(draft.name), places) for draft in drafts]


def _later_node(draft: Draft, temporal: Element | None, places: Mapping[str, str | None]) -> Draft:
    if places[draft.name] == "terminal":
        raise FaultwiseError(
            f"node {draft.name!r} is a terminal condition, but a monitor has no last step; "
            "move it onto the plate"
        )
    if places[draft.name] != "plate":
        return replace(draft, parents=(), previous=(draft.name,), fill=lambda s: np.eye(s[0]))
    # An initial condition is a parent in slice 0 only.
    parents = tuple(parent for parent in draft.parents if places.get(parent) != "anchor")
    if temporal is None:
        if parents != draft.parents:
            raise FaultwiseError(
                f"node {draft.name!r} has an initial condition, but no table for later steps; "
                "give it a temporal arc"
            )
        return draft
    previous = tuple(text(temporal, "parents").split())
    fill = _filler(temporal, draft.states)

    def reordered(shape: tuple[int, ...]) -> Floats:
        # GeNIe puts temporal parents after the others.
        past, present = shape[: len(previous)], shape[len(previous) : -1]
        table = fill((*present, *past, shape[-1]))
        return np.moveaxis(table, range(len(present), table.ndim - 1), range(len(past)))

    return replace(draft, parents=parents, previous=previous, fill=reordered)


def has_plate_form(network: DynamicNetwork) -> bool:
    """On GeNIe's plate, slice 0 differs from the others only by its lack of temporal arcs."""
    return all(
        first.parents == later.parents and (later.previous or (first.table == later.table).all())
        for first, later in ((network.first[node.name], node) for node in network.later)
    )


def write(network: Network | DynamicNetwork, tag: str) -> list[str]:
    later = network.later if isinstance(network, DynamicNetwork) else None
    first = network.first if isinstance(network, DynamicNetwork) else network
    if later is not None:
        first = replace(later, nodes=tuple(_starting(node, first[node.name]) for node in later))
    plain, node_tags = tags.to_plain(first, _native_fields(first), integers=False)
    root = Element("smile", version="1.0", id=plain.name, numsamples="10000")
    add(add(root, "properties"), "property", tag, id=tags.KEY)
    nodes = add(root, "nodes")
    # GeNIe wants each parent defined before its children.
    for node in _in_order(plain):
        _write_node(nodes, node, node_tags[node.name], on_plate=later is not None)
    if later is not None:
        section = add(root, "dynamic", numslices="10")
        for node in tags.to_plain(later, integers=False)[0]:
            if node.previous:
                past = len(node.previous)
                table = np.moveaxis(node.table, range(past), range(-1 - past, -1))
                element = add(section, "cpt", id=node.name, order="1")
                add(element, "parents", " ".join(node.previous))
                add(element, "probabilities", spelt(table))
    _write_drawing(add(root, "extensions"), plain, on_plate=later is not None)
    return markup.lines(root)


def _native_fields(network: Network) -> list[str]:
    """GeNIe has defaults and ranks for observations alone, and the tags keep any others."""
    observations = [node for node in network if _is_observation(node)]
    others = [node for node in network if not _is_observation(node)]
    native = list(_NATIVE)
    if not any(node.default for node in others):
        native.append("default")
    if all(node.ranked for node in others) and any(node.ranked for node in observations):
        native.append("ranked")
    return native


def _is_observation(node: Node) -> bool:
    return node.role == "observation" and not node.faults


def _starting(later: Node, first: Node) -> Node:
    return replace(later, previous=(), table=first.table)


def _in_order(network: Network) -> Sequence[Node]:
    places = {name: at for at, name in enumerate(network.by_name)}
    ordered = all(places[parent] < places[child] for parent, child in network.arcs)
    return network.nodes if ordered else network.parents_first


def _write_node(nodes: Element, node: Node, tag: str, *, on_plate: bool) -> None:
    element = add(nodes, "cpt", id=node.name)
    if node.faults or node.role == "observation":
        element.set("diagtype", "target" if node.faults else "observation")
    if _is_observation(node) and node.ranked:
        element.set("ranked", "true")
    if on_plate:
        element.set("dynamic", "plate")
    for state in node.states:
        outcome = add(element, "state", id=state)
        if state in node.faults:
            outcome.set("fault", "true")
        if state == node.default and _is_observation(node):
            outcome.set("default", "true")
    if node.parents:
        add(element, "parents", " ".join(node.parents))
    add(element, "probabilities", spelt(node.table))
    if tag:
        add(element, "property", tag, id=tags.KEY)


def _write_drawing(extensions: Element, network: Network, *, on_plate: bool) -> None:
    genie = add(extensions, "genie", version="1.0", app="Faultwise", name=network.name)
    corners = _corners(network)
    if on_plate:
        right, bottom = (max(axis) for axis in zip(*corners.values(), strict=True))
        add(genie, "plate", f"0 0 {right + 260} {bottom + 100}", leftwidth="120", rightwidth="120")
    for node in network:
        drawing = add(genie, "node", id=node.name)
        add(drawing, "name", (node.label or node.name).replace("\n", " "))
        add(drawing, "interior", color="e5f6f7")
        add(drawing, "outline", color="000080")
        add(drawing, "font", color="000000", name="Arial", size="8")
        left, top = corners[node.name]
        add(drawing, "position", f"{left} {top} {left + 110} {top + 45}")
        if node.description:
            add(drawing, "comment", node.description.replace("\n", "\\n"))


def _corners(network: Network) -> dict[str, tuple[int, int]]:
    """Where each node is drawn: where it was, or else in a row below its parents."""
    depths: dict[str, int] = {}
    filled: dict[int, int] = {}
    corners = {}
    for node in network.parents_first:
        depth = depths[node.name] = 1 + max((depths[name] for name in node.parents), default=0)
        filled[depth] = filled.get(depth, 0) + 1
        corners[node.name] = node.position or (140 * filled[depth], 90 * depth)
    return corners
