"""What is known, bound to one log: the model's signals, its rows, and what to tell the fit."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from faultwise.diagnoser.knowledge.background import Background, Part
from faultwise.diagnoser.knowledge.laws import (
    FEWEST_ROWS,
    Blocks,
    BrokenRuleError,
    Fitting,
    Law,
)
from faultwise.diagnoser.knowledge.settling import ages_since, settling_time, squared_distances
from faultwise.diagnoser.knowledge.sheet import IGNORE, Entry
from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.indicators.expressions.derivation import Derivation, Stage, hoisted, staged
from faultwise.indicators.expressions.parsing import Parser
from faultwise.logs import Layout, Log, Signal, match_columns
from faultwise.logs.log import LeftOut
from faultwise.logs.timing.durations import describe_periods, periods_in

_GAP = 6  # periods without rows, which may hide a stop


class Applied(NamedTuple):
    derivation: Derivation
    laws: tuple[Law, ...]
    notes: tuple[str, ...]


def bound_to(log: Log, background: Background, ignored: Collection[str]) -> tuple[Log, Background]:
    """The log with the sheet's units, and the background in the log's own spelling.

    An ignored column leaves the log, unless an expression reads it.
    """
    layout, (sheet_place, arcs_place) = log.layout, background.places
    others = [*(entry.column for entry in log.left_out), layout.time, layout.run, layout.label]
    columns = [*layout.names, *filter(None, others)]
    named = [entry.column for entry in background.signals]
    ends = list(dict.fromkeys(end for arc in background.arcs for end in arc))
    found = match_columns(named, columns) | match_columns(ends, columns)
    unnamed = set(columns) - set(found.values())
    for entry in background.signals:
        # A column to ignore may well be absent, unless its name is nearly that of another.
        is_needed = entry.role != IGNORE or get_close_matches(entry.column, unnamed, 1, 0.85)
        if entry.column not in found and is_needed:
            remedy = suggestion(entry.column, columns)
            raise FaultwiseError(f"{sheet_place}: the log has no column {entry.column!r}; {remedy}")
    if ends and 2 * len(found.keys() & ends) < len(ends):
        first = next(end for end in ends if end not in found)
        raise FaultwiseError(
            f"{arcs_place}: the log lacks most of its columns, such as {first!r}; "
            f"{suggestion(first, columns)}"
        )

    def spelt(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(found.get(name, name) for name in names)

    entries = {
        found[e.column]: e._replace(column=found[e.column])
        for e in background.signals
        if e.column in found
    }
    for name in match_columns(list(ignored), layout.names).values():
        entries[name] = entries.get(name, Entry(name))._replace(role=IGNORE)
    prior = {(a, b): nats for arc, nats in background.search.prior.items() for a, b in [spelt(arc)]}
    background = replace(
        background,
        signals=tuple(entries.values()),
        arcs=tuple((a, b) for a, b in map(spelt, background.arcs)),
        parts=tuple(Part(p.name, spelt(p.columns), spelt(p.own)) for p in background.parts),
        search=replace(background.search, prior=prior),
    )
    read = match_columns(background.read_names, layout.names).values()
    unused = [name for name, e in entries.items() if e.role == IGNORE and name not in read]
    signals = tuple(
        replace(s, unit=s.unit or entries[s.name].unit or None) if s.name in entries else s
        for s in layout.signals
    )
    log = replace(log, layout=replace(layout, signals=signals))
    if absent := [end for end in ends if end not in found]:
        log = replace(
            log, notes=(*log.notes, f"In the arcs, but not in the log: {listing(absent)}")
        )
    return log.without(
        [LeftOut(name, "ignored") for name in unused if name in layout.names]
    ), background


def apply(background: Background, layout: Layout, sample: Blocks) -> Applied:
    """Fit the condition's settling time and the rules, to the sample's usable rows."""
    ignored = {entry.column for entry in background.signals if entry.role == IGNORE}
    sources = [at for at, name in enumerate(layout.names) if name not in ignored]
    if not sources:
        raise FaultwiseError(f"{background.places[0]}: every signal is ignored; keep some")
    stages, laws, notes = list[Stage](), list[Law](), list[str]()
    if background.when:
        sample = _with_condition(background, layout, sample, sources, stages, notes)
    condition, width = tuple(range(len(stages))[-1:]), len(layout.signals)
    lacking, seldom = dict[str, None](), list[str]()
    for rule in background.rules:
        if absent := set(rule.needs) - match_columns(rule.needs, layout.names).keys():
            lacking |= dict.fromkeys(sorted(absent))
            continue
        try:
            law = Fitting(rule, layout, sample).fit(stages)
        except BrokenRuleError as error:
            if not rule.is_shipped:  # which the user could not correct
                raise
            notes.append(f"Refused, {rule.name!r} of {str(error).rpartition('; ')[0]}")
            continue
        if law:
            laws.append(law)
            sources.append(width + len(stages) - 1)
        else:
            seldom.append(rule.name or rule.place)
    if lacking:
        notes.append(
            f"Rules left out, for lack of {listing(lacking, 20)}; bind them under [columns]"
        )
    if seldom:
        notes.append(
            f"Rules left out, as under {FEWEST_ROWS} healthy rows test them: {listing(seldom)}"
        )
    if background.rules and not laws:
        raise FaultwiseError(f"no rule can be used. {notes[-1]}")
    names = _distinct([law.name for law in laws], layout.names)
    laws = [law._replace(name=name) for law, name in zip(laws, names, strict=True)]
    return Applied(Derivation(layout, tuple(sources), stages, condition), tuple(laws), tuple(notes))


def _with_condition(
    background: Background,
    layout: Layout,
    sample: Blocks,
    sources: list[int],
    stages: list[Stage],
    notes: list[str],
) -> Blocks:
    condition = Parser(layout.signals, "--when").condition(background.when)
    truth, elapsed = sample.evaluate(condition), sample.elapsed
    rows = sample.usable & (truth > 0)
    if background.settle:
        settle = periods_in(background.settle, layout, "--settle")
    elif rows.sum() >= FEWEST_ROWS:
        starts = (truth > 0) & ((np.roll(truth == 0, 1) & (elapsed > 0)) | (elapsed > _GAP))
        squares = squared_distances(sample.values[rows][:, sources])
        settle = settling_time(squares, ages_since(starts, elapsed)[rows])
    else:
        settle = 0.0
    stages.append(Stage(hoisted(condition, (), len(layout.signals), stages), 0.0, settle))
    holds = staged(stages[-1], truth, elapsed) > 0
    wait = f", once it has held for {describe_periods(settle, layout)}" * bool(settle)
    if (count := np.count_nonzero(holds & sample.usable)) < FEWEST_ROWS:
        raise FaultwiseError(
            f"--when: {background.when} is true of {count} healthy rows{wait}, and a fit needs "
            f"{FEWEST_ROWS}; check its numbers and units"
        )
    notes.append(f"Judged when {background.when}{wait}: {holds.mean():.0%} of rows")
    return replace(sample, usable=sample.usable & holds)


def _distinct(names: Sequence[str], taken: Collection[str]) -> Iterator[str]:
    used = set(taken)
    for number, name in enumerate(names, 1):
        while name in used:
            name = f"{name} (rule {number})"
        used.add(name)
        yield name


def model_layout(derivation: Derivation, laws: Sequence[Law]) -> Layout:
    """The log's signals that are modelled, then a residual for each rule."""
    signals = derivation.layout.signals
    kept = [signals[at] for at in derivation.sources[: len(derivation.sources) - len(laws)]]
    return replace(derivation.layout, signals=(*kept, *(Signal(law.name) for law in laws)))
