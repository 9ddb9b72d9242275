"""What a card says of a case or an episode. Its claims are measured on the rows that it draws."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from faultwise.diagnoser import Diagnosed, Diagnosis
from faultwise.diagnoser.cases.finding import SILENT, Case
from faultwise.diagnoser.results.decision import STILL, SYMPTOMS, UNSTEADY
from faultwise.report.cases import percents
from faultwise.report.episodes import Lane

_RIVAL = re.compile(r"(.+?) \(([01]\.\d\d)\)(?:; |$)", re.DOTALL)
_MANNERS = {UNSTEADY: "unsteady", STILL: "too steady"}
_LATEST_ROWS = 5_000


class Card(NamedTuple):
    mode: str
    rivals: list[tuple[str, int]]
    """With their percents."""
    companions: list[str]
    remark: str
    """A reason that is about no signal."""
    signals: list[tuple[str, str]]
    """Those to draw, each with what the model says of it other than high or low."""


def episode_card(found: Diagnosed, lane: Lane, percent: int, typical: int, telling: int) -> Card:
    if lane.silent:
        return Card(SILENT, [], [], "", [(lane.fault, "no readings")])
    others = [name for name in found.faults_on(typical) if name != lane.fault]
    signals = dict.fromkeys([lane.fault] * (lane.fault in found.signals), "")
    if percent < 0:  # the row's words are about another fault
        behind = {} if signals else dict(_signals_behind(found, telling))
        return Card("", [], others, "", list((signals | behind).items()))
    signals |= _signals_behind(found, telling)
    return Card(
        found.rows["mode"][typical],
        rivals_of(found.rows["alternatives"][typical], percent),
        others,
        "" if signals else found.rows["because"][telling],
        list(signals.items()),
    )


def case_card(found: Diagnosed, case: Case) -> Card:
    rows = case.rows[-_LATEST_ROWS:]
    own = found.rows.select("diagnosis", "probability", "because")[rows]
    leads = (own["diagnosis"] == case.fault).to_numpy()
    excess = own["probability"].to_numpy() - case.probability
    typical = rows[::-1][np.where(leads & (excess >= 0), excess, np.inf)[::-1].argmin()]
    telling = rows[::-1][(own["because"] == case.because).to_numpy()[::-1].argmax()]
    percent = int(percents(np.array(case.probability))) if leads.any() else -1
    card = episode_card(
        found, Lane(case.fault, case.mode == SILENT), percent, int(typical), int(telling)
    )
    first = {case.deviations.signal: ""} if case.deviations else {}
    return card._replace(mode=case.mode, signals=list((first | dict(card.signals)).items()))


def rivals_of(alternatives: str, percent: int) -> list[tuple[str, int]]:
    """Where only rounding takes the percents past 100, the largest gives way."""
    rivals = [(name, round(100 * float(chance))) for name, chance in _RIVAL.findall(alternatives)]
    excess = percent + sum(own for _, own in rivals) - 100
    if 0 < excess <= (len(rivals) + 1) / 2:
        rivals[0] = rivals[0][0], rivals[0][1] - excess
    return [rival for rival in rivals if rival[1] > 0]


def _signals_behind(found: Diagnosed, row: int) -> Iterator[tuple[str, str]]:
    [signals] = found.signals_behind(np.array([row]))
    for place, signal in enumerate(signals):
        name = found.signals[signal]
        if isinstance(found, Diagnosis):
            yield name, _MANNERS.get(found.results.decisions["because"][row, place] % SYMPTOMS, "")
        else:
            state = f"; {found.rows['because'][row]}".partition(f"; {name}=")[2]
            yield name, state.partition("; ")[0]
