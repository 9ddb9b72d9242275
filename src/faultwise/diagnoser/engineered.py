"""A log as an engineer's own network diagnoses it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any

import numpy as np
import polars as pl

from faultwise.arrays import Floats, Ints
from faultwise.diagnoser.diagnosed import Diagnosed
from faultwise.diagnoser.episodes import TEXTS, Comparison
from faultwise.filtering import diagnose_log
from faultwise.filtering.model import CompiledNetwork, compiled
from faultwise.filtering.protocol import split_faults
from faultwise.filtering.readings.tables import tidy_sheets
from faultwise.logs import Layout, LogOptions, Signal, Table, read_log_as
from faultwise.logs.formats.frames import as_list
from faultwise.network import DynamicNetwork, Network, Node
from faultwise.progress import Progress, silent


@dataclass(frozen=True, eq=False, repr=False)
class NetworkDiagnosis(Diagnosed):
    """Its signals are positions among the log's signals."""

    network: Network
    """Of a dynamic network, the later slice."""
    readings: tuple[Node, ...]
    """The nodes that the log feeds."""
    reads: tuple[tuple[int, ...], ...]
    """The signals that feed each of those."""
    faults: tuple[str, ...]
    """The nodes that can fail."""
    chances: pl.DataFrame
    """A column for each of `faults`."""
    gives_probabilities: bool
    is_network = True

    @property
    def probabilities(self) -> dict[str, Floats]:
        named = zip(self.faults, self.chances, strict=True)
        return {name: own.to_numpy() for name, own in named if self.gives_probabilities}

    @property
    def fault_chance(self) -> Floats:
        """That of the likeliest fault."""
        return self.chances.max_horizontal().to_numpy() if self.faults else np.zeros(len(self.log))

    def signals_behind(self, rows: Ints) -> list[tuple[int, ...]]:
        marks = [f"; {node.column or node.name}=" for node in self.readings]
        found = []
        for because in self.rows["because"].gather(rows):
            named = compress(self.reads, (mark in f"; {because}" for mark in marks))
            found.append(tuple(dict.fromkeys(chain.from_iterable(named))))
        return found

    def faults_on(self, row: int) -> list[str]:
        known = {name for node in self.network for name in (node.name, *node.faults)}
        return list(split_faults(self.rows["faults"][row] or self.rows["diagnosis"][row], known))

    @property
    def signals(self) -> tuple[str, ...]:
        return self.log.layout.names

    def _comparison(self, signal: int) -> Comparison:
        return Comparison(self.log.layout.signals[signal], self.log.values[:, signal])

    def thresholds(self, signal: str) -> tuple[float, ...]:
        pairs, position = zip(self.readings, self.reads, strict=True), self.signals.index(signal)
        nodes = (node for node, own in pairs if position in own and not node.formula)
        return tuple(sorted({edge for node in nodes for edge in node.edges}))


def examine_network(
    network: DynamicNetwork | Network | CompiledNetwork,
    logs: Table | Sequence[Table],
    *,
    probabilities: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> NetworkDiagnosis:
    """As `Diagnoser.examine`, for a network whose faulty states are marked."""
    model, settings = compiled(network), LogOptions.of(options)
    sheets = tidy_sheets(model.samples, as_list(logs), settings)
    settings = replace(settings, ignore=())
    known = model.plant.network.later.layout or Layout(())
    normal = str(settings.normal) if settings.normal not in (None, "") else known.label_names[0]
    table = diagnose_log(model, sheets, replace(settings, normal=normal), True, progress)
    columns = (
        column for sheet in sheets for column in sheet.frame.columns if sheet.frame[column].count()
    )
    fed = model.samples.encoder.sources(dict.fromkeys(columns))
    readings = [(model.plant.nodes[position], [column]) for position, column in fed.items()]
    signals = {column: _signal(column, node) for node, [column] in readings}
    if formulas := model.samples.formulas:
        signals |= {signal.name: signal for signal in formulas.layout.signals}
        readings += zip(formulas.nodes, formulas.columns_read(), strict=True)
    layout = replace(known, signals=tuple(signals.values()), label_names=(normal,))
    log = read_log_as(layout, sheets, settings)
    table, faults = table[log.order], tuple(model.faults)
    return NetworkDiagnosis(
        # The network has already warned of the cells that it could not read.
        log=replace(log, unreadable=()),
        rows=table.select("diagnosis", "probability", *TEXTS, size=pl.lit(None, pl.Float64)),
        normal=normal,
        network=model.plant.network.later,
        readings=tuple(node for node, _ in readings),
        reads=tuple(tuple(map(layout.names.index, own)) for _, own in readings),
        faults=faults,
        chances=pl.DataFrame([table[f"P({name})"] for name in faults]),
        gives_probabilities=probabilities,
    )


def _signal(column: str, node: Node) -> Signal:
    """A column as the log holds it: raw numbers, or states and the log's own words for them."""
    words = () if node.edges else (*node.states, *(word for word, _ in node.aliases))
    return Signal(column, tuple(dict.fromkeys(words)))
