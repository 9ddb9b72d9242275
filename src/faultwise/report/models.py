"""What the page says of the model: its graph, relations, signatures and blind spots."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from faultwise.diagnoser import Diagnosed, Diagnosis, Equation, NetworkDiagnosis
from faultwise.diagnoser.fitted import UNKNOWN, Fitted
from faultwise.diagnoser.results.equations import equations_of, offset_signatures_of, signatures_of
from faultwise.diagnoser.results.pictures import draw_model
from faultwise.drawing import if_drawable
from faultwise.errors import listing
from faultwise.network import Network, Node

MOST_SHOWN = 80
"""Of the rows, and of the columns, of a matrix."""

Marks = Mapping[str, Mapping[str, str]]


class Matrix(NamedTuple):
    title: str
    columns: list[str]
    rows: Marks
    is_cut: bool

    @classmethod
    def of(cls, title: str, marks: Marks, order: Sequence[str]) -> "Matrix":
        rows = dict(list(marks.items())[:MOST_SHOWN])
        uses = Counter(column for own in rows.values() for column in own)
        kept = dict(uses.most_common(MOST_SHOWN))
        columns = [column for column in order if column in kept]
        return cls(title, columns, rows, max(len(marks), len(uses)) > MOST_SHOWN)


class ModelView(NamedTuple):
    is_learned: bool
    graph: str | None
    """SVG, unless it is too large."""
    equations: list[Equation]
    readings: Sequence[Node]
    matrices: list[Matrix]
    limits: list[str]
    summary: Sequence[str]
    kinds: dict[str, str]
    """A few words on what a diagnosis stands for, where its name does not say."""


def view_model(diagnosis: Diagnosed) -> ModelView:
    if isinstance(diagnosis, NetworkDiagnosis):
        return _view_network(diagnosis)
    assert isinstance(diagnosis, Diagnosis)
    return _view_learned(diagnosis.fitted)


def _view_learned(fitted: Fitted) -> ModelView:
    equations, offsets = equations_of(fitted), offset_signatures_of(fitted)
    signatures = {
        "Faults that it was taught": signatures_of(fitted),
        "A sensor or component that reads too high": offsets,
    }
    sensors = [fitted.inputs.name(position) for position in fitted.inputs.sensors]
    order = [fitted.inputs.name(position) for position in range(fitted.inputs.plain_count)]
    kinds = (
        dict.fromkeys((part.name for part in fitted.components), "Its sensors deviate together")
        | dict.fromkeys(sensors, "This sensor, or the spot that it measures")
        | dict.fromkeys(fitted.labels, "")
        | {UNKNOWN: "Abnormal, and like no fault that the model knows"}
    )
    return ModelView(
        is_learned=True,
        graph=if_drawable(lambda: draw_model(fitted)),
        equations=equations,
        readings=(),
        matrices=[Matrix.of(*both, order) for both in signatures.items() if both[1]],
        limits=[*fitted.caveats, *_learned_limits(fitted, equations, sensors)],
        summary=fitted.summary,
        kinds=kinds,
    )


def _learned_limits(fitted: Fitted, equations: list[Equation], sensors: list[str]) -> Iterator[str]:
    joined = {name for one in equations if one.reads for name in (one.signal, *one.reads)}
    if lone := [sensor for sensor in sensors if sensor not in joined]:
        yield f"Checked by no other signal, so only an unusual reading shows: {listing(lone, 30)}"
    if len(fitted.labels) == 1:
        yield "It learnt from healthy rows only, so it says where a fault shows, not its cause"


def _view_network(diagnosis: NetworkDiagnosis) -> ModelView:
    network, read = diagnosis.network, [node.name for node in diagnosis.readings]
    marks = _reached(network, diagnosis.faults, read)
    sizes = f"{len(network)} nodes, of which {len(marks)} can fail and {len(read)} are in this log"
    return ModelView(
        is_learned=False,
        graph=if_drawable(network.draw),
        equations=[],
        readings=diagnosis.readings,
        matrices=[Matrix.of("Nodes that can fail", marks, read)],
        limits=list(_network_limits(marks)),
        summary=[f"{network.name}: {sizes}", *filter(None, [network.description])],
        kinds={UNKNOWN: "The model rules out these readings together"}
        | {name: network[name].label for name in diagnosis.faults},
    )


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
        now, later = _descendants(fault, at_once), _descendants(fault, ever)
        marks[fault] = {r: "now" if r in now else "later" for r in readings if r in later}
    return marks


def _descendants(name: str, children: Mapping[str, list[str]]) -> set[str]:
    found, waiting = {name}, [name]
    while waiting:
        fresh = set(children.get(waiting.pop(), ())) - found
        found |= fresh
        waiting += fresh
    return found


def _network_limits(marks: Marks) -> Iterator[str]:
    alike = defaultdict(list)
    for fault, readings in marks.items():
        alike[tuple(readings.items())].append(fault)
    if hidden := alike.pop((), None):
        yield f"No reading in this log depends on {listing(hidden, 30)}"
    for faults in alike.values():
        if len(faults) > 1:
            yield f"Reach the same readings, so only values can part them: {listing(faults, 30)}"
