"""An engineer's network, fed by a model's relations and rules, and fitted to its logs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from faultwise.arrays import Floats, Ints
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.networks.levels import columns_of
from faultwise.diagnoser.networks.residuals import Residuals
from faultwise.diagnoser.training import History
from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.files import PathLike
from faultwise.filtering.engines.engine import Plant
from faultwise.filtering.model import CompiledNetwork, compiled
from faultwise.indicators.expressions.expression import Expression
from faultwise.indicators.expressions.formulas import needed, read_formulas
from faultwise.indicators.expressions.notation import spelt
from faultwise.indicators.expressions.parsing import names_in, rewritten
from faultwise.learning.rates import Known, Observed, fit_rates
from faultwise.logs import Layout, Signal, match_columns
from faultwise.logs.cells.units import conversion, match_convertible
from faultwise.logs.names import folded, split_unit
from faultwise.network import DynamicNetwork, Network, Node, read_network
from faultwise.network.feeds import in_each_slice
from faultwise.network.settings import within
from faultwise.progress import Progress

Engineered = DynamicNetwork | Network | PathLike

_RESIDUAL = re.compile(r"(?<![\w`])residual\(\s*(`(?:[^`]|``)+`|[^()`]+?)\s*\)")

_MOST_SHOWN = 20


def opened(network: Engineered) -> DynamicNetwork:
    """Refuses, before a long fit, what could not be monitored."""
    if not isinstance(network, DynamicNetwork | Network):
        network = read_network(network)
    plant = Plant(network)
    if not any(node.faults for node in plant.nodes):
        raise FaultwiseError("--network: it marks no state as a fault; give some node `faults`")
    return plant.network


def with_network(
    fitted: Fitted, network: DynamicNetwork, history: History, progress: Progress
) -> Fitted:
    """`history` has all the rows of the fit, since a sample by label would bias the rates."""
    with within("--network"):
        model = compiled(_fed(fitted, network, history))
        codes = _codes(model, fitted.layout, history)
        faulty, unmatched = _known_states(model.plant.nodes, fitted.layout, history)
        observed = Observed(codes, faulty, history.rows.elapsed)
        learnt, rows = fit_rates(model.plant.network, observed, progress)
    lines = [f"Diagnoses by the network {network.name!r}, fitted by EM to {rows:,} rows"]
    lines += _changes(model.plant.network.later, learnt.later)
    if unmatched:
        lines.append(f"Labels that name no one fault of the network: {listing(unmatched)}")
    description = "\n".join(filter(None, [*lines, network.later.description]))
    learnt = in_each_slice(learnt, lambda own: replace(own, description=description))
    caveat = "The rates of alarms above are those of the relations alone, without the network"
    return replace(fitted, network=learnt, summary=(*fitted.summary, caveat, *lines))


def _fed(fitted: Fitted, network: DynamicNetwork, history: History) -> DynamicNetwork:
    """With a formula for each node that names a rule or a residual."""
    learnt, later = _Learnt(fitted, network.later), network.later
    own = [(name, learnt.resolved(text)) for name, text in later.formulas]
    texts = {node.name: learnt.resolved(node.formula) for node in later if node.formula}
    for node in later:
        if node.column and (name := learnt.named(node.column)):
            texts[node.name] = spelt(name)
            if not node.edges:
                raise FaultwiseError(
                    f"node {node.name!r} needs thresholds for {node.column}"
                    + _healthy_range(learnt.writer.named, name, fitted.layout, history)
                )
    formulas = tuple(needed([*learnt.writer.named, *own], texts.values()))

    def fed(node: Node) -> Node:
        return replace(node, column=None, formula=texts[node.name]) if node.name in texts else node

    def change(whole: Network) -> Network:
        return replace(whole, nodes=tuple(map(fed, whole)), formulas=formulas, layout=fitted.layout)

    return in_each_slice(network, change)


class _Learnt:
    """Defines a rule's or a relation's residual when a network first names it."""

    def __init__(self, fitted: Fitted, network: Network) -> None:
        self._fitted, self._own = fitted, dict(network.formulas).keys()
        self._residuals = Residuals(fitted, self._own)
        self.writer, self._defined = self._residuals.writer, dict[str, str]()

    def named(self, text: str) -> str | None:
        """The formula that a node's `column` means, unless that is a column of the log."""
        fitted, rules = self._fitted, [law.name for law in self._fitted.laws]
        if text in self._own or text in fitted.layout.names:
            return text if text in self._own else None
        if asked := re.fullmatch(r"residual\((.+)\)", text.strip()):
            name = asked[1].strip()
            name = names_in(name)[0] if re.fullmatch("`.+`", name) else name
            subjects = fitted.subjects[: len(fitted.subjects) - len(rules)]
            if not (found := match_columns([name], subjects)):
                raise FaultwiseError(f"no relation explains {name!r}; {suggestion(name, subjects)}")
            residual = self._residuals.of_relation(subjects.index(found[name]))
            return self._define(f"residual({found[name]})", residual)
        if not match_columns([text], fitted.layout.names) and (
            found := match_columns([text], rules)
        ):
            residual = self._residuals.of_rule(rules.index(found[text]))
            return self._define(f"breach of {found[text]}", residual)
        return None

    def _define(self, name: str, residual: Expression) -> str:
        if name not in self._defined:
            self.writer.define(name, residual)
            self._defined[name] = self.writer.named[-1][0]
        return self._defined[name]

    def resolved(self, text: str) -> str:
        """A formula of the engineer's, with ours in the place of rules and `residual(x)`."""
        text = _RESIDUAL.sub(lambda call: "`" + call[0].replace("`", "``") + "`", text)
        meant = {name: self.named(name) for name in names_in(text)}
        return rewritten(text, {name: spelt(own) for name, own in meant.items() if own})


def _healthy_range(
    formulas: Sequence[tuple[str, str]], name: str, layout: Layout, history: History
) -> str:
    if name not in dict(formulas):
        return ""
    derivation, rows = read_formulas(formulas, [(name, spelt(name))], layout), history.rows
    values = derivation.of(columns_of(rows.values, layout, derivation.layout), rows.elapsed)[0]
    if not len(values := values[rows.healthy & ~np.isnan(values[:, 0])]):
        return ""
    low, high = np.quantile(values, (0.005, 0.995))
    return f"; 99% of healthy rows lie from {low:.3g} to {high:.3g}"


def _codes(model: CompiledNetwork, layout: Layout, history: History) -> Mapping[str, Ints]:
    """The states of each node that the rows feed."""
    samples, values, nodes = model.samples, history.rows.values, model.plant.nodes
    wanted = [
        *samples.columns,
        *(node.column for node in nodes if node.column and not node.default),
    ]
    if absent := [name for name in wanted if not match_convertible([name], layout.names)]:
        raise FaultwiseError(
            f"it reads {absent[0]!r}, which is no signal of the log, rule or residual(signal); "
            + suggestion(absent[0], layout.names)
        )
    found = match_convertible([node.column for node in nodes if node.column], layout.names)
    called = {column: name for name, column in found.items()}
    frame = pl.DataFrame(
        _column(called.get(signal.name, signal.name), signal, own)
        for signal, own in zip(layout.signals, values.T, strict=True)
    )
    table = samples.encoder.encode_table(frame, strict=True)
    if not (table.positions or samples.formulas):
        raise FaultwiseError(
            f"no column feeds a node; give some a `column`: {listing(layout.names)}"
        )
    table = samples.encoder.with_defaults(table)
    codes = {nodes[at].name: own for at, own in zip(table.positions, table.codes, strict=True)}
    if formulas := samples.formulas:
        derived = formulas.codes(columns_of(values, layout, formulas.layout), history.rows.elapsed)
        codes |= {node.name: own for node, own in zip(formulas.nodes, derived, strict=True)}
    return codes


def _column(name: str, signal: Signal, values: Floats) -> pl.Series:
    numbers = pl.Series(name, values, nan_to_null=True)
    if signal.states:
        return pl.Series(name, signal.states).gather(numbers.cast(pl.UInt32))
    return numbers * (conversion(signal.unit, split_unit(name)[1]) or 1.0)


def _known_states(
    nodes: Sequence[Node], layout: Layout, history: History
) -> tuple[list[Known], list[str]]:
    """What the labels say, and those that name no one node.

    A healthy row clears every node. A fault's label says nothing of the other nodes.
    """
    if len(history.names) == 1 and not layout.label:
        return [], []
    known, unmatched = list[Known](), list[str]()
    meanings: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for node in (node for node in nodes if node.faults):
        healthy = tuple(state for state in node.states if state not in node.faults)
        known.append(Known(node.name, healthy, np.flatnonzero(history.rows.sound)))
        for name in (node.name, node.name.removesuffix(".health")):
            meanings[folded(name)][node.name] = node.faults
            for state in node.faults:
                for spelling in (state, f"{name}={state}", f"{name} {state}"):
                    meanings[folded(spelling)][node.name] = (state,)
    for number, label in enumerate(history.names[1:], 1):
        rows = np.flatnonzero(history.rows.labels == number)
        for part in [label] if folded(label) in meanings else label.split("+"):
            if len(meant := meanings.get(folded(part), {})) == 1:
                known += [Known(name, states, rows) for name, states in meant.items()]
            else:
                unmatched.append(part)
    return known, list(dict.fromkeys(unmatched))


def _changes(given: Network, fitted: Network) -> list[str]:
    pairs = zip(given, fitted, strict=True)
    changed = [pair for pair in pairs if not np.array_equal(pair[0].table, pair[1].table)]
    lines = [f"  {line}" for pair in changed for line in _node_changes(*pair)]
    rest = [f"  and {len(lines) - _MOST_SHOWN} more; export the model to see them all"]
    return lines[:_MOST_SHOWN] + rest * (len(lines) > _MOST_SHOWN)


def _node_changes(given: Node, fitted: Node) -> Iterator[str]:
    healthy = [at for at, state in enumerate(given.states) if state not in given.faults]
    if given.faults and healthy and given.previous == (given.name,) and not given.parents:
        for state in given.faults:
            onset = healthy[0], given.index(state)
            fails, recovers = (
                f"{fitted.table[cell]:.2g} (given {given.table[cell]:.2g})"
                for cell in (onset, onset[::-1])
            )
            yield f"{given.name} {state}: a step, fails {fails} and recovers {recovers}"
    elif given.faults or not given.parents:
        yield f"{given.name}: its table was fitted"
    else:
        is_noisy, usual = given.table.max(axis=-1) < 1, given.table.argmax(axis=-1)[..., None]
        now, before = (
            " to ".join(dict.fromkeys(f"{end:.2g}" for end in (noise.min(), noise.max())))
            for node in (fitted, given)
            for noise in [1 - np.take_along_axis(node.table, usual, -1)[is_noisy]]
        )
        yield f"{given.name}: noise {now} (given {before})"
