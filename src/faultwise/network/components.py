"""Templates of components, and the dynamic network that is generated from their wiring."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError, listing
from faultwise.network.drafts import Draft, build, check_node_count
from faultwise.network.feeds import FEED_SETTINGS, annotate
from faultwise.network.model import DynamicNetwork, check_distinct, check_table_size
from faultwise.network.settings import one_of, probability, section, several, within, word, words

HEALTH = "health"
HEALTHY = "ok"
MAX_RULES = 200
MAX_NAMES = 1_000
RATES = ("failure", "recovery", "initial")

_SENSOR = "sensor"
_SENSOR_NOISE = 0.01


class Condition(NamedTuple):
    subject: str
    """The component's health, or one of its inputs or outputs."""
    states: tuple[str, ...]
    previous: bool


class TableRule(NamedTuple):
    """Where all conditions hold, the output is `then` with this chance; else try the next rule."""

    conditions: tuple[Condition, ...]
    then: str
    chance: float | str = 1.0
    """A probability, or the name of a parameter."""


class Output(NamedTuple):
    states: tuple[str, ...]
    rules: tuple[TableRule, ...]
    """What they leave undecided is shared equally among the states."""


@dataclass(frozen=True)
class Template:
    faults: tuple[str, ...]
    inputs: Mapping[str, str]
    """Each input, and the state it has when nothing is wired to it."""
    outputs: dict[str, Output]
    parameters: Mapping[str, float]
    failure: float = 1e-4
    recovery: float = 0.01

    @property
    def main_output(self) -> str:
        """The last, which a wire from the component's bare name carries."""
        return next(reversed(self.outputs))


def _parse_template(given: Mapping[str, Any]) -> Template:
    known = ("faults", "inputs", "outputs", "parameters", "failure", "recovery")
    section(given, "a template", known)
    faults = words(given.get("faults", ()), "faults")
    inputs = section(given.get("inputs", {}), "inputs")
    outputs = section(given.get("outputs", {}), "outputs")
    parameters = section(given.get("parameters", {}), "parameters")
    if not outputs:
        raise FaultwiseError("it has no outputs; give it one")
    if len(faults) + len(inputs) + len(outputs) + len(parameters) > MAX_NAMES:
        raise FaultwiseError(
            f"it has more than {MAX_NAMES:,} faults, inputs, outputs and parameters; split it"
        )
    check_distinct((HEALTHY, *faults), "it", "state of health")
    reserved = (HEALTH, "type", *RATES, *FEED_SETTINGS)
    check_distinct(
        (*reserved, *inputs, *outputs, *parameters), "with built-in settings, it", "name"
    )
    subjects = (HEALTH, *inputs, *outputs)
    parsed = {}
    for name, output in outputs.items():
        with within(f"output {name!r}"):
            parsed[name] = _output(output, subjects, parameters)
    return Template(
        faults,
        {name: word(state, f"the input {name}") for name, state in inputs.items()},
        parsed,
        {name: probability(value, name) for name, value in parameters.items()},
        **{rate: probability(given[rate], rate) for rate in RATES if rate in given},
    )


def _output(given: object, subjects: Sequence[str], parameters: Mapping[str, Any]) -> Output:
    output = section(given, "it", ("states", "rules"))
    states = words(output.get("states", ("low", "high")), "states")
    entries = several(output.get("rules", ()))
    if not states or len(entries) > MAX_RULES:
        raise FaultwiseError(f"it needs some states, and at most {MAX_RULES} rules")
    rules = []
    for count, entry in enumerate(entries, 1):
        with within(f"rule {count}"):
            rule = section(entry, "it", ("when", "was", "then", "chance"))
            conditions = tuple(
                Condition(
                    one_of(name, subjects, "input or output"), words(held, name), key == "was"
                )
                for key in ("when", "was")
                for name, held in section(rule.get(key, {}), key).items()
            )
            chance = rule.get("chance", 1.0)
            if isinstance(chance, str):
                one_of(chance, parameters, "parameter")
            else:
                chance = probability(chance, "chance")
            then = one_of(word(rule.get("then"), "then"), states, "state")
            rules.append(TableRule(conditions, then, chance))
    return Output(states, tuple(rules))


def _sensor(states: Sequence[str], noise: float) -> Template:
    """A sensor of a signal with these states. It can stick at each, and errs by chance `noise`."""
    if len(states) > MAX_RULES:
        raise FaultwiseError(f"a sensor reads a signal of at most {MAX_RULES} states")
    faults = tuple(f"stuck_{state}" for state in states)
    # A reading drawn at random is sometimes right, so it is drawn more often than `noise`.
    exact = max(0.0, 1 - noise * len(states) / max(len(states) - 1, 1))
    stuck = [
        TableRule((Condition(HEALTH, (fault,), False),), state)
        for fault, state in zip(faults, states, strict=True)
    ]
    true = [TableRule((Condition("measures", (state,), False),), state, exact) for state in states]
    reading = Output(tuple(states), (*stuck, *true))
    return Template(faults, {"measures": states[0]}, {"reading": reading}, {"noise": noise})


@cache
def _built_in() -> Mapping[str, Template]:
    import tomllib

    text = Path(__file__).with_name("templates.toml").read_text(encoding="utf-8")
    return {
        name: _parse_template(given) for name, given in tomllib.loads(text)["templates"].items()
    }


class System:
    """Components and their wiring. The keywords are those of a component file."""

    def __init__(self, name: str = "system", description: str = "") -> None:
        self.name = name
        self.description = description
        self._templates = dict(_built_in())
        self._components: dict[str, tuple[str, Mapping[str, Any]]] = {}

    def define(self, kind: str, /, **template: Any) -> None:
        """Add a kind of component, or replace a built-in one."""
        with within(f"template {kind!r}"):
            self._templates[kind] = _parse_template(template)

    def add(self, name: str, kind: str, /, **settings: Any) -> None:
        """Add a component. Its inputs may name components that are added later."""
        with within(f"component {name!r}"):
            if name in self._components:
                raise FaultwiseError("it is there already; choose another name")
            if not (isinstance(kind, str) and kind in self._templates):
                one_of(kind, [*self._templates, _SENSOR], "type")
            self._components[name] = (kind, settings)

    def network(self) -> DynamicNetwork:
        """Generate the dynamic network."""
        parts, signals = self._resolve()
        first: list[Draft] = []
        later: list[Draft] = []
        for part in parts:
            with within(f"component {part.name!r}"):
                first += _drafts(part, signals, first_step=True)
                later += _drafts(part, signals, first_step=False)
        slices = (build(drafts, self.name, self.description) for drafts in (first, later))
        feeds = {part.main_node: part.feed for part in parts if part.feed}
        return annotate(DynamicNetwork(*slices), feeds)

    def _resolve(self) -> tuple[list["_Component"], dict[str, "_Signal"]]:
        """Each component, and each signal by the names that a wire may use for it."""
        parts: list[_Component] = []
        signals: dict[str, _Signal] = {}
        node_count = 0
        # Sensors come last, because they take their states from what they measure.
        ordered = sorted(
            self._components.items(), key=lambda item: item[1][0] not in self._templates
        )
        for name, (kind, settings) in ordered:
            with within(f"component {name!r}"):
                template = self._templates.get(kind) or _sensor_of(settings, signals)
                known = (*RATES, *FEED_SETTINGS, *template.inputs, *template.parameters)
                section(settings, "it", known)
                observed = kind not in self._templates or not (template.faults or template.inputs)
                part = _Component(name, template, settings, _failure(template, settings), observed)
            parts.append(part)
            # Templates multiply, so a small file could ask for millions.
            node_count += len(template.outputs) + bool(part.failure)
            check_node_count(node_count)
            for output, (states, _) in template.outputs.items():
                signals[f"{name}.{output}"] = signals[name] = _Signal(part.node(output), states)
        return parts, signals


@dataclass(frozen=True)
class _Signal:
    node: str | None
    """None for a constant, which has one state."""
    states: tuple[str, ...]


@dataclass(frozen=True)
class _Component:
    name: str
    template: Template
    settings: Mapping[str, Any]
    failure: Mapping[str, float]
    """The chance, each step, of each fault that this component can have."""
    observed: bool
    """Whether its name goes to its reading, to match a log's column, and not to its health."""

    def node(self, subject: str) -> str:
        own = self.template.main_output if self.observed else HEALTH
        return self.name if subject == own else f"{self.name}.{subject}"

    @property
    def main_node(self) -> str:
        return self.node(self.template.main_output)

    @property
    def feed(self) -> dict[str, Any]:
        """The settings that say how a log feeds `main_node`."""
        return {key: self.settings[key] for key in FEED_SETTINGS if key in self.settings}


def _sensor_of(settings: Mapping[str, Any], signals: Mapping[str, _Signal]) -> Template:
    if "measures" not in settings:
        raise FaultwiseError('say what it reads, with measures = "component"')
    measured = signals[one_of(word(settings["measures"], "measures"), signals, "signal")]
    return _sensor(measured.states, probability(settings.get("noise", _SENSOR_NOISE), "noise"))


def _by_fault(value: object, key: str, faults: Sequence[str]) -> dict[str, float]:
    """A rate for each fault, from one rate for all or from a table of them."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(faults, probability(value, key))
    return {one_of(fault, faults, "fault"): probability(rate, key) for fault, rate in value.items()}


def _failure(template: Template, settings: Mapping[str, Any]) -> dict[str, float]:
    rates = _by_fault(settings.get("failure", template.failure), "failure", template.faults)
    initial = _by_fault(settings.get("initial", 0), "initial", template.faults)
    possible = [fault for fault in template.faults if rates.get(fault) or initial.get(fault)]
    return {fault: rates.get(fault, 0.0) for fault in possible}


def _drafts(
    part: _Component, signals: Mapping[str, _Signal], *, first_step: bool
) -> Iterator[Draft]:
    template = part.template
    subjects = {HEALTH: _Signal(None, (HEALTHY,))}
    if part.failure:
        yield (health := _health(part, first_step=first_step))
        subjects[HEALTH] = _Signal(health.name, health.states)
    for name, unwired in template.inputs.items():
        wires = words(part.settings.get(name, ()), name)
        sources = [signals[one_of(wire, signals, "signal")] for wire in wires]
        if len(sources) > 1:
            yield _junction(part.node(name), sources)
            sources = [_Signal(part.node(name), sources[0].states)]
        subjects[name] = sources[0] if sources else _Signal(None, (unwired,))
    for name, output in template.outputs.items():
        subjects[name] = _Signal(part.node(name), output.states)
    role = "observation" if part.observed else ""
    states = {signal.node: signal.states for signal in subjects.values() if signal.node}
    for name, output in template.outputs.items():
        rules = [_resolved(rule, part, subjects) for rule in output.rules]
        live = [rule for rule in rules if rule and not (first_step and _uses_previous(rule))]
        yield _output_node(part.node(name), Output(output.states, tuple(live)), states, role)


def _health(part: _Component, *, first_step: bool) -> Draft:
    """The persistent node: a healthy part fails, and a faulty one recovers, at steady rates."""
    template, faults = part.template, tuple(part.failure)
    key = "initial" if first_step and "initial" in part.settings else "failure"
    rates = (
        _by_fault(part.settings[key], key, template.faults) if key == "initial" else part.failure
    )
    onsets = [rates.get(fault, 0.0) for fault in faults]
    if (total := math.fsum(onsets)) > 1:
        raise FaultwiseError(f"{key} adds up to {total:g} over its faults; keep that within 1")
    given = part.settings.get("recovery", template.recovery)
    recovery = _by_fault(given, "recovery", template.faults)

    def fill(shape: tuple[int, ...]) -> Floats:
        if first_step:
            return np.array([1 - total, *onsets])
        table = np.zeros(shape)
        table[0] = [1 - total, *onsets]
        for at, fault in enumerate(faults, 1):
            table[at, 0] = recovery.get(fault, template.recovery)
            table[at, at] = 1 - table[at, 0]
        return table

    name = part.node(HEALTH)
    details = {"faults": faults, "role": "target"}
    return Draft(name, (HEALTHY, *faults), (), fill, details, () if first_step else (name,))


def _junction(name: str, sources: Sequence[_Signal]) -> Draft:
    """Several wires into one input, which gets the highest of them: the last of their states."""
    states = sources[0].states
    if any(source.states != states for source in sources):
        raise FaultwiseError(f"the wires into {name} carry different states; join like with like")
    check_table_size(name, [len(states)] * (len(sources) + 1))
    rules = [
        TableRule((Condition(str(source.node), (state,), False),), state)
        for state in reversed(states)
        for source in sources
    ]
    return _output_node(
        name, Output(states, tuple(rules)), {str(s.node): states for s in sources}, ""
    )


def _resolved(
    rule: TableRule, part: _Component, subjects: Mapping[str, _Signal]
) -> TableRule | None:
    """A rule about nodes, with its parameter filled in; None if it can never apply."""
    conditions = []
    for subject, wanted, previous in rule.conditions:
        signal = subjects[subject]
        offered = (HEALTHY, *part.template.faults) if subject == HEALTH else signal.states
        if (signal.node or subject == HEALTH) and not set(wanted) <= set(offered):
            raise FaultwiseError(
                f"its rules ask whether {subject} is {listing(wanted)}, but that can only be "
                f"{listing(offered)}; check the wiring"
            )
        if not set(wanted) & set(signal.states):
            return None
        if signal.node:
            conditions.append(Condition(signal.node, wanted, previous))
    chance = rule.chance
    if isinstance(chance, str):
        chance = probability(part.settings.get(chance, part.template.parameters[chance]), chance)
    return TableRule(tuple(conditions), rule.then, chance)


def _uses_previous(rule: TableRule) -> bool:
    return any(condition.previous for condition in rule.conditions)


def _output_node(
    name: str, output: Output, states: Mapping[str, Sequence[str]], role: str
) -> Draft:
    """The node for an output. Its parents are the nodes that its rules mention."""
    mentioned = dict.fromkeys((c.previous, c.subject) for r in output.rules for c in r.conditions)
    previous = tuple(node for past, node in mentioned if past)
    parents = tuple(node for past, node in mentioned if not past)
    axes = [(True, node) for node in previous] + [(False, node) for node in parents]
    fill = partial(_table, output, axes, states)
    return Draft(name, output.states, parents, fill, {"role": role}, previous)


def _table(
    output: Output,
    axes: Sequence[tuple[bool, str]],
    states: Mapping[str, Sequence[str]],
    shape: tuple[int, ...],
) -> Floats:
    table = np.zeros(shape)
    undecided = np.ones(shape[:-1])
    for rule in output.rules:
        holds: Any = float(rule.chance)
        for node, wanted, previous in rule.conditions:
            along = [-1 if axis == (previous, node) else 1 for axis in axes]
            holds = holds * np.array([state in wanted for state in states[node]]).reshape(along)
        share = undecided * holds
        table[..., output.states.index(rule.then)] += share
        undecided = undecided - share
    return table + np.asarray(undecided)[..., None] / shape[-1]
