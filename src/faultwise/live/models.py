"""One interface to a fitted diagnoser or a network, and the matching of paths to its signals."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, Protocol

import numpy as np

from faultwise.diagnoser import Diagnoser
from faultwise.files import PathLike
from faultwise.filtering import Diagnostician, Monitor
from faultwise.filtering.engines.engine import MOST_STEPS
from faultwise.filtering.protocol import Sample, State
from faultwise.fleet.models import read_model
from faultwise.live.options import WatchOptions
from faultwise.logs import Layout, match_columns
from faultwise.logs.cells.states import state_name
from faultwise.logs.names import folded, split_unit
from faultwise.network import DynamicNetwork, Network

Model = Diagnoser | DynamicNetwork | Network | PathLike
Reply = dict[str, Any]
Path = tuple[str, ...]
"""Of nested keys in a message, or of nodes on a server."""
_MOST_COMPARED = 20


class Belief(Protocol):
    """One asset's filter."""

    def answer(self, sample: Sample, steps: float, reply: Reply) -> Reply:
        """Take in a sample that comes `steps` after the last, and add its diagnosis to `reply`."""

    def probabilities(self) -> dict[str, float]: ...
    def reset(self) -> None: ...
    def state(self) -> State: ...
    def restore(self, state: State) -> None: ...


class StreamModel(Protocol):
    layout: Layout
    """Its time and run keys, and how training spelled times and numbers."""
    normal: str
    is_network: bool
    period: float | None
    is_learnt: bool
    """Whether training settled the period. A network takes the stream's usual one."""
    most_steps: float
    """The longest gap that a belief can be carried across."""
    fingerprint: str
    ancestors: Collection[str]
    """The fingerprints of the models that it is an update of."""
    faults: Collection[str]
    signals: Sequence[str]
    units: Mapping[str, str | None]
    """Of the numeric signals."""

    def start(self) -> Belief: ...

    def fed_by(self, keys: Sequence[str]) -> dict[str, str]:
        """The key that feeds each signal, where one does."""

    def named(self, fed: dict[str, str]) -> dict[str, str]:
        """Those keys, by the names under which a belief takes their values."""

    def lacking(self, fed: dict[str, str], unused: Sequence[str]) -> list[str]:
        """The signals that a sample was expected to have, and has not."""

    def has_gaps(self, belief: Any) -> bool:
        """A quick test of whether the last sample may have had a value that was not understood."""

    def unreadable(self, belief: Any, sample: Sample) -> Iterator[tuple[str, str]]:
        """The subject and a message for each such value."""


def open_model(model: Model, options: WatchOptions) -> StreamModel:
    if not isinstance(model, Diagnoser | DynamicNetwork | Network):
        model = read_model(model)
    if isinstance(model, Diagnoser):
        if not model.fitted.network:
            return _DiagnoserModel(model, options)
        model = model.fitted.network
    return _NetworkModel(model, options)


class _DiagnoserModel:
    is_network, is_learnt, most_steps = False, True, math.inf

    def __init__(self, diagnoser: Diagnoser, options: WatchOptions) -> None:
        self._diagnoser, self.layout = diagnoser, diagnoser.fitted.layout
        self.normal, self.period = diagnoser.fitted.labels[0], options.period or self.layout.period
        self.signals: Sequence[str] = self.layout.names
        self.units: Mapping[str, str | None] = {
            signal.name: signal.unit for signal in self.layout.signals if not signal.states
        }
        self.fingerprint = self.start().state()["model"].tobytes().hex()
        self.ancestors: Collection[str] = diagnoser.fitted.ancestors
        self.faults: Collection[str] = set(diagnoser.fitted.candidates)

    def start(self) -> Belief:
        return self._diagnoser.start_filter()

    def fed_by(self, keys: Sequence[str]) -> dict[str, str]:
        return match_columns(self.signals, keys)

    def named(self, fed: dict[str, str]) -> dict[str, str]:
        return {name: fed[name] for name in self.signals if name in fed}

    def lacking(self, fed: dict[str, str], unused: Sequence[str]) -> list[str]:
        return [name for name in self.signals if name not in fed]

    @staticmethod
    def has_gaps(belief: Any) -> bool:
        return math.isnan(math.hypot(*belief.row))

    def unreadable(self, belief: Any, sample: Sample) -> Iterator[tuple[str, str]]:
        for name, value in zip(self.signals, belief.row, strict=True):
            if value != value and state_name(cell := sample.get(name)):
                yield name, f"{name!r} is {cell!r:.40}, which the model cannot read"


class _NetworkModel:
    is_network = True
    most_steps: float = MOST_STEPS

    def __init__(self, network: DynamicNetwork | Network, options: WatchOptions) -> None:
        model: Any = Monitor(network).model
        formulas = model.samples.formulas
        known = model.plant.network.later.layout or Layout(())
        self.layout = formulas.layout if formulas else replace(known, signals=())
        self.normal, self.is_learnt = known.label_names[0], known.period is not None
        self.period = options.period or self.layout.period
        self._model, self._diagnostician = model, Diagnostician(model, self.normal)
        self.signals: Sequence[str] = model.samples.sources
        self._nodes = [(n.column or n.name, n) for n in model.plant.nodes if not n.formula]
        self.units: Mapping[str, str | None] = {
            **{signal.name: signal.unit for signal in self.layout.signals if not signal.states},
            **{name: split_unit(name)[1] for name, node in self._nodes if node.edges},
        }
        digest = hashlib.sha256(model.fingerprint.tobytes())
        digest.update(formulas.fingerprint.tobytes() if formulas else b"")
        for node in model.plant.nodes:
            digest.update(repr((node.column, node.edges, node.bands, node.faults)).encode())
            digest.update(node.table.tobytes())
        self.fingerprint = digest.hexdigest()
        self.ancestors: Collection[str] = ()
        self.faults: Collection[str] = set(self._diagnostician.names)

    def start(self) -> Belief:
        return _NetworkBelief(Monitor(self._model), self._diagnostician)

    def fed_by(self, keys: Sequence[str]) -> dict[str, str]:
        encoder = self._model.samples.encoder
        fed = {encoder.readers[at].source: key for at, key in encoder.sources(keys).items()}
        return match_columns(self.layout.names, keys) | fed

    def named(self, fed: dict[str, str]) -> dict[str, str]:
        """A column may feed several nodes, so a key that names only one of them must stay."""
        positions = self._model.samples.encoder.positions
        return {
            name if positions(name) == positions(key) else key: key for name, key in fed.items()
        }

    def lacking(self, fed: dict[str, str], unused: Sequence[str]) -> list[str]:
        """A node with no column or thresholds need not be sent, unless a key is nearly its name."""
        absent = {name: node for name, node in self._nodes if name not in fed}
        meant = {
            name
            for key in unused[:_MOST_COMPARED]
            for name in get_close_matches(key, absent, 1, cutoff=0.8)
        }
        sensors = (n for n, node in absent.items() if node.column or node.edges or n in meant)
        return [*sensors, *(name for name in self.layout.names if name not in fed)]

    @staticmethod
    def has_gaps(belief: Any) -> bool:
        return bool(belief.unknown)

    def unreadable(self, belief: Any, sample: Sample) -> Iterator[tuple[str, str]]:
        # A message starts with its node, which is told of once, whatever further values come.
        return ((message.partition(" has ")[0], message) for message in belief.unknown)


class _NetworkBelief:
    def __init__(self, monitor: Monitor, diagnostician: Diagnostician) -> None:
        self._monitor, self._diagnostician = monitor, diagnostician
        self.unknown: tuple[str, ...] = ()
        self.reset()

    def answer(self, sample: Sample, steps: float, reply: Reply) -> Reply:
        snapshot = self._monitor.step(sample, int(steps))
        self._probabilities, self.unknown = self._diagnostician.chances(snapshot), snapshot.unknown
        reply.update(self._diagnostician.diagnose(snapshot)._asdict(), size=None)
        return reply

    def probabilities(self) -> dict[str, float]:
        return dict(zip(self._diagnostician.names, self._probabilities.tolist(), strict=True))

    def reset(self) -> None:
        self._monitor.reset()
        self._probabilities = np.zeros(len(self._diagnostician.names))

    def state(self) -> State:
        return {**self._monitor.state(), "chances": self._probabilities}

    def restore(self, state: State) -> None:
        self._monitor.restore(state)
        self._probabilities = np.array(state["chances"], float).reshape(self._probabilities.shape)


def match_paths(model: StreamModel, paths: Sequence[Path]) -> dict[str, list[int]]:
    """For each signal, the positions of the paths that spell it best. Several are a tie.

    A path spells a signal with all its levels, or else with its last ones.
    """
    found: dict[str, list[int]] = {}
    taken: set[int] = set()
    deepest = max(map(len, paths), default=0)
    for depth in (None, *range(deepest - 1, 0, -1)):
        for between in "./ ":
            spellers, texts = defaultdict(list), dict[str, str]()
            for at, path in enumerate(paths):
                if at not in taken and (depth is None or depth < len(path)):
                    text = between.join(path[-(depth or 0) :])
                    # The spelling of a signal is kept apart from others that differ only in case.
                    text = text if text in model.signals else texts.setdefault(folded(text), text)
                    spellers[text].append(at)
            for signal, text in model.fed_by([*spellers]).items():
                if signal not in found:
                    found[signal] = spellers[text]
                    taken.update(spellers[text])
    return found
