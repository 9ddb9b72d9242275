"""A decision's numbers as words, in the user's own names."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from faultwise.arrays import Records
from faultwise.diagnoser.episodes import NOT_ASSESSED
from faultwise.diagnoser.evidence.coverage import (
    IDLE,
    NEW_LOAD,
    NEW_PHASE,
    STALE,
    UNREAD,
    UNSETTLED,
)
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.hypotheses.faults import components_for
from faultwise.diagnoser.hypotheses.likelihood import MODES
from faultwise.diagnoser.model import DECISION
from faultwise.diagnoser.results.decision import HIGH, LOW, STILL, SYMPTOMS, UNSTEADY
from faultwise.diagnoser.results.equations import Equation, equations_of

WORDS_START = DECISION["probability"].itemsize + DECISION["size"].itemsize
"""Where a decision's bytes stop changing from row to row."""
_CACHED = 4096
_UNASSESSED = {
    UNREAD: "too few readings",
    NEW_PHASE: "a phase of the cycle that is not known, or that training never saw",
    STALE: "readings that have all stopped changing",
    IDLE: "the condition not holding: {}",
    UNSETTLED: "the plant still settling, since the condition began to hold",
}


class Words(NamedTuple):
    diagnosis: str
    mode: str
    faults: str
    alternatives: str
    because: str


class Wording:
    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._first_sensor = fitted, len(fitted.labels) + 1
        channels = fitted.channels
        self._sensors = {channel: at for at, channel in enumerate(fitted.inputs.sensors.tolist())}
        self._reasons = [
            _reason(equation, fitted.inputs.state(channel), symptom)
            for equation, channel in zip(equations_of(fitted), channels, strict=True)
            for symptom in range(SYMPTOMS)
        ]
        self.of_bytes = lru_cache(_CACHED)(self._of_bytes)
        self.names = lru_cache(_CACHED)(self._name_faults)

    def _of_bytes(self, decision: bytes) -> Words:
        """The words for a decision's bytes from WORDS_START on."""
        [(_, _, _, status, mode, *lists, _)] = np.frombuffer(
            bytes(WORDS_START) + decision, DECISION
        ).tolist()
        faults, rivals, percents, reasons = (numbers.tolist() for numbers in lists)
        if status:
            return Words(NOT_ASSESSED, "", "", "", self._why_unassessed(status, reasons[0]))
        names = self.names(tuple(faults))
        chances = {
            self._fitted.candidates[r]: p for r, p in zip(rivals, percents, strict=True) if r >= 0
        }
        return Words(
            names[0] if names else self._fitted.labels[0],
            MODES[mode] if mode >= 0 else "",
            "+".join(names),
            "; ".join(f"{n} ({p / 100:.2f})" for n, p in chances.items() if n not in names),
            "; ".join(self._reasons[reason] for reason in reasons if reason >= 0),
        )

    def _why_unassessed(self, status: int, load: int) -> str:
        if status == NEW_LOAD:
            own = self._fitted.model.loads[load]
            name = self._fitted.inputs.layout.names[own["signal"]]
            if own["is_input"]:
                return f"{name} beyond the range that was learnt, {own['low']:g} to {own['high']:g}"
            return f"an operating point that training never saw, with {name} farthest out"
        return _UNASSESSED[status].format(self._fitted.background.when)

    def _name_faults(self, faults: tuple[int, ...]) -> list[str]:
        """Sensors that deviate together under one component give way to its name."""
        components, names = self._fitted.components, self._fitted.candidates
        first_component = self._first_sensor + len(self._fitted.channels)
        sensors = {fault: self._sensors_of(fault) for fault in faults if fault >= 0}
        wholes = {
            names[first_component + components.index(whole)]: set(whole.sensors)
            for whole in components_for(components, set().union(*sensors.values()))
        }
        named = (
            next((name for name, whole in wholes.items() if own <= whole), names[fault])
            for fault, own in sensors.items()
        )
        return list(dict.fromkeys(named))

    def _sensors_of(self, fault: int) -> set[int]:
        """Positions among the numeric signals, and -1 for anything else."""
        relation, channels = fault - self._first_sensor, self._fitted.channels
        if relation >= len(channels) + len(self._fitted.components):
            return {-1}
        if relation >= len(channels):
            return set(self._fitted.components[relation - len(channels)].sensors)
        return {self._sensors.get(channels[relation], -1) if relation >= 0 else -1}

    def table(self, decisions: Records) -> pl.DataFrame:
        """The columns of a diagnosis. Each stretch of like decisions is worded once."""
        codes = decisions.view(np.uint8).reshape(len(decisions), DECISION.itemsize)[:, WORDS_START:]
        numbers = codes.view(np.int32)
        fresh = np.ones(len(decisions), bool)
        fresh[1:] = (numbers[1:] != numbers[:-1]).any(axis=1)
        words = [self.of_bytes(row.tobytes()) for row in codes[fresh]]
        stretches = pl.DataFrame(words, dict.fromkeys(Words._fields, pl.String), orient="row")
        probability = pl.Series("probability", decisions["probability"])
        sizes = np.where(decisions["status"], np.nan, decisions["size"])
        table = stretches[np.cumsum(fresh) - 1].insert_column(1, probability)
        return table.with_columns(size=pl.Series(sizes, nan_to_null=True))


def _reason(equation: Equation, state: str | None, symptom: int) -> str:
    if equation.is_rule:
        side = {HIGH: ", on the high side", LOW: ", on the low side"}.get(symptom, "")
        return f"{equation.signal} does not hold{side}"
    given = f" for {', '.join(equation.reads)}" if equation.reads else ""
    if symptom in (HIGH, LOW) and state is not None:
        name = equation.signal.removesuffix(f"={state}")
        return f"{name} {'is' if symptom == HIGH else 'is not'} {state}{given}"
    if symptom in (HIGH, LOW) and equation.law:
        return f"{equation.signal} {'above' if symptom == HIGH else 'below'} {equation.law}"
    phrases = {HIGH: f"high{given}", LOW: f"low{given}", UNSTEADY: "unsteady", STILL: "too steady"}
    return f"{equation.signal} {phrases.get(symptom, 'off its usual course')}"
