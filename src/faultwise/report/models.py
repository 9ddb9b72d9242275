"""What a page says of the model: what explains each signal, how faults show, and blind spots."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from faultwise.diagnoser import Diagnosed, Diagnosis, Equation, NetworkDiagnosis
from faultwise.diagnoser.fitted import UNKNOWN, Fitted
from faultwise.diagnoser.hypotheses.likelihood import BROKEN, LOWERED, RAISED
from faultwise.diagnoser.knowledge.sheet import INPUT
from faultwise.diagnoser.results.equations import (
    draw_model,
    equations_of,
    offset_signatures_of,
    signatures_of,
)
from faultwise.diagnoser.results.overview import non_isolable, smallest_offsets
from faultwise.drawing import if_drawable
from faultwise.errors import listing
from faultwise.filtering.protocol import PLANT_FAULT
from faultwise.graphs import reachable
from faultwise.network import Network, Node

_MOST_LISTED = 30
_BREAKS = {RAISED: "+", LOWERED: "-", BROKEN: "either"}

Marks = Mapping[str, Mapping[str, str]]
"""For each fault, the signals that it moves, and how."""


class ShownRelation(NamedTuple):
    signal: str
    role: str
    """`rule`, `input`, `state` or `reading`."""
    unit: str | None
    reads: Sequence[str]
    formula: str
    scale: float
    drift: float
    """This and the next are the smallest offsets that are seen."""
    jump: float


class Signature(NamedTuple):
    fault: str
    kind: str
    marks: list[tuple[str, str]]
    lookalikes: list[str]
    """The faults that look the same."""


class ModelView(NamedTuple):
    learned: bool
    graph: str | None
    """SVG, unless it is too large."""
    relations: list[ShownRelation]
    readings: list[tuple[str, str]]
    """A network's, each with its states and thresholds."""
    signatures: list[Signature]
    limits: list[str]
    training: Sequence[str]
    """What the fit printed, or a network's description."""
    labels: Sequence[str]
    kinds: list[tuple[str, str]]
    """A few words on what a diagnosis stands for, where its name does not say."""


def view_model(found: Diagnosed) -> ModelView:
    if isinstance(found, NetworkDiagnosis):
        return _view_network(found)
    assert isinstance(found, Diagnosis)
    return _view_learned(found.fitted)


def _view_learned(fitted: Fitted) -> ModelView:
    equations, lookalikes = equations_of(fitted), non_isolable(fitted)
    sensors = [fitted.inputs.name(position) for position in fitted.inputs.sensors]
    taught, offsets = signatures_of(fitted), offset_signatures_of(fitted)
    blamed = {
        fault.name: {
            law.name: _BREAKS[way]
            for law, way in zip(fitted.laws, fault.signature, strict=True)
            if way
        }
        for fault in fitted.blamed
    }
    offsets = {name: marks for name, marks in offsets.items() if name not in blamed}
    pairs = [*_alike(offsets), *(group for group in lookalikes if group[0] in fitted.subjects)]
    kinds = (
        dict.fromkeys((part.name for part in fitted.components), "Its sensors deviate together")
        | dict.fromkeys(sensors, "This sensor, or the spot that it measures")
        | dict.fromkeys(blamed, "Blamed by the rules that do not hold")
        | dict.fromkeys(fitted.labels, "")
        | {UNKNOWN: "Abnormal, and like no fault that the model knows"}
    )
    limits = [
        *(f"In training: {caveat}" for caveat in fitted.caveats),
        *(f"The same signature: {_together(group)}" for group in _alike(taught)),
        *[f"Cannot be told apart: {listing(map(_together, lookalikes), _MOST_LISTED, '; ')}"]
        * bool(lookalikes),
        *_learned_limits(fitted, equations, sensors),
    ]
    return ModelView(
        learned=True,
        graph=if_drawable(lambda: draw_model(fitted)),
        relations=list(_relations(fitted, equations)),
        readings=[],
        signatures=[
            *_signatures(taught, "a labelled fault", _alike(taught)),
            *_signatures(blamed, "blamed by rules", []),
            *_signatures(offsets, "reading too high", pairs),
        ],
        limits=limits,
        training=fitted.summary,
        labels=fitted.labels[1:],
        kinds=list(kinds.items()),
    )


def _relations(fitted: Fitted, equations: list[Equation]) -> Iterator[ShownRelation]:
    inputs = {entry.column for entry in fitted.background.signals if entry.role == INPUT}
    for one, channel, *sizes in zip(
        equations, fitted.channels, *smallest_offsets(fitted), strict=True
    ):
        signal = fitted.inputs.signal(channel)
        role = "input" if signal.name in inputs else "state" if signal.states else "reading"
        role = "rule" if one.is_rule else role
        yield ShownRelation(
            one.signal, role, signal.unit, one.reads, one.formula, one.scale, *sizes
        )


def _alike(marks: Marks) -> list[Sequence[str]]:
    groups = defaultdict(list)
    for fault, own in marks.items():
        groups[frozenset(own.items())].append(fault)
    return [group for signature, group in groups.items() if signature and group[1:]]


def _together(group: Sequence[str]) -> str:
    return " and ".join(group) if len(group) == 2 else listing(group, _MOST_LISTED)


def _signatures(marks: Marks, kind: str, groups: Sequence[Sequence[str]]) -> Iterator[Signature]:
    lookalikes: dict[str, dict[str, None]] = defaultdict(dict)
    for group in groups:
        for fault in group:
            lookalikes[fault] |= dict.fromkeys(
                other for other in group[:_MOST_LISTED] if other != fault
            )
    for fault, own in marks.items():
        yield Signature(fault, kind, list(own.items()), list(lookalikes[fault]))


def _learned_limits(fitted: Fitted, equations: list[Equation], sensors: list[str]) -> Iterator[str]:
    joined = {name for one in equations if one.reads for name in (one.signal, *one.reads)}
    if lone := listing((sensor for sensor in sensors if sensor not in joined), _MOST_LISTED):
        yield f"Checked by no other signal, so only an unusual reading shows: {lone}"
    if len(fitted.labels) == 1 and not fitted.blamed:
        yield "It learnt from healthy rows only, so it says where a fault shows, not its cause"


def _view_network(found: NetworkDiagnosis) -> ModelView:
    network, read = found.network, [node.name for node in found.readings]
    marks = _reached(network, found.faults, read)
    sizes = f"{len(network)} nodes, of which {len(marks)} can fail and {len(read)} are in this log"
    kinds = {UNKNOWN: "The model rules out these readings together"}
    return ModelView(
        learned=False,
        graph=if_drawable(network.draw),
        relations=[],
        readings=[(node.column or node.name, _states(node)) for node in found.readings],
        signatures=list(_signatures(marks, "", _alike(marks))),
        limits=list(_network_limits(marks)),
        training=[f"{network.name}: {sizes}", *filter(None, [network.description])],
        labels=found.faults,
        kinds=list((kinds | {name: network[name].label for name in found.faults}).items()),
    )


def _states(node: Node) -> str:
    if not node.edges:
        return ", ".join(node.states)
    first, *bands = node.bands or node.states
    steps = (f" < {edge:g} ≤ {band}" for edge, band in zip(node.edges, bands, strict=True))
    return first + "".join(steps)


def _reached(network: Network, faults: Iterable[str], readings: Sequence[str]) -> Marks:
    """The readings that each fault acts on: "now", or only in "later" steps."""
    at_once, ever = defaultdict(list), defaultdict(list)
    for node in network.parents_first:
        for parent in node.parents:
            at_once[parent].append(node.name)
        for parent in (*node.parents, *node.previous):
            ever[parent].append(node.name)
    marks = {}
    for fault in faults:
        now, later = (reachable([fault], children.__getitem__) for children in (at_once, ever))
        marks[fault] = {r: "now" if r in now else "later" for r in readings if r in later}
    return marks


def _network_limits(marks: Marks) -> Iterator[str]:
    if PLANT_FAULT in marks:
        yield "It holds one fault at a time, and does not see a sensor that sticks or grows noisy"
    if hidden := [fault for fault, readings in marks.items() if not readings]:
        yield f"No reading in this log depends on {listing(hidden, _MOST_LISTED)}"
    for group in _alike(marks):
        yield f"Reach the same readings, so only values can part them: {_together(group)}"
