"""From a network's beliefs to diagnoses in words, for many rows at once."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.filtering.answers.reasons import Reasons
from faultwise.filtering.model import CompiledNetwork, compiled
from faultwise.filtering.protocol import NOT_ASSESSED
from faultwise.filtering.snapshot import Snapshot
from faultwise.network import DynamicNetwork, Network

PLANT_FAULT = "plant fault"
"""A node of this name has a state for each fault, so a diagnosis names the state."""
# Where the faults add up to less than this, their joint need not be asked for.
_QUIET = 0.01
# Where health is this much less likely than if the faults were independent, they are rivals. Two
# equal rivals reach it about when each becomes likelier than health.
_RIVALRY = 0.75
_WORTH_NAMING = 0.05
_MOST_NAMED = 3


class Diagnosis(NamedTuple):
    diagnosis: str
    probability: float
    mode: str = ""
    faults: str = ""
    alternatives: str = ""
    because: str = ""


_IMPOSSIBLE = Diagnosis("unknown", 1.0, because="the model rules out these readings together")
_UNASSESSED = Diagnosis(
    NOT_ASSESSED, 1.0, because="a failed condition, an input beyond its range or missing readings"
)


class Beliefs(NamedTuple):
    """What is believed after each of some rows. States are in the order of `model.columns`."""

    health: Floats
    impossible: Bools
    evidence: Callable[[int], Floats]
    narrow: Callable[[Ints, Bools], tuple[Floats, Floats]]
    """For some rows, the probability that health is in the states allowed, and health if it is."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Beliefs":
        return cls(
            snapshot.health[None],
            np.array([snapshot.impossible]),
            lambda _: snapshot.evidence,
            lambda _, allowed: snapshot.narrow(allowed),
        )


class Diagnostician:
    """Names the fault, if any, that a belief points to."""

    def __init__(
        self, model: DynamicNetwork | Network | CompiledNetwork, normal: str = "normal"
    ) -> None:
        model = compiled(model)
        self._normal, self.names = normal, list(model.faults)
        self._states = [
            (n, s) for n in model.plant.health for s in model.plant.network.later[n].states
        ]
        numbers = {name: number for number, name in enumerate(self.names)}
        self._owners = np.array([numbers.get(name, -1) for name, _ in self._states])
        self._is_fault = np.array([s in model.faults.get(name, ()) for name, s in self._states])
        self._modes = np.flatnonzero(self._is_fault)
        self._first_modes = np.unique(self._owners[self._modes], return_index=True)[1]
        nodes = model.plant.nodes
        self._is_derived = np.repeat(
            [bool(n.formula) for n in nodes], [len(n.states) for n in nodes]
        )
        self._reasons = lru_cache(1024)(Reasons(model).find)

    def chances(self, snapshot: Snapshot) -> Floats:
        """The probability that each of `names` has a fault."""
        return self.by_node(snapshot.health)

    def by_node(self, health: Floats) -> Floats:
        """As `chances`, from health in the last axis."""
        return np.add.reduceat(health[..., self._modes], self._first_modes, axis=-1)

    def diagnose(self, snapshot: Snapshot) -> Diagnosis:
        return self.diagnose_all(Beliefs.of(snapshot))[0]

    def diagnose_all(self, beliefs: Beliefs) -> list[Diagnosis]:
        found = self._diagnose_all(beliefs)
        # Formulas have no value while a condition fails, and a fault then fades from the belief.
        for row in range(len(found) * bool(self._is_derived.any())):
            evidence = beliefs.evidence(row)
            if evidence[self._is_derived].all() and (evidence.all() or not found[row].faults):
                found[row] = _UNASSESSED
        return found

    def _diagnose_all(self, beliefs: Beliefs) -> list[Diagnosis]:
        chances = self.by_node(beliefs.health)
        totals = chances.sum(axis=1)
        found = [
            _IMPOSSIBLE if impossible else Diagnosis(self._normal, 1 - total)
            for impossible, total in zip(beliefs.impossible.tolist(), totals.tolist(), strict=True)
        ]
        rows = np.flatnonzero((totals >= _QUIET) & ~beliefs.impossible)
        if not len(rows):
            return found

        is_faulty = chances[rows].max(axis=1) >= 0.5
        if len(unsure := rows[~is_faulty]):
            healthy = beliefs.narrow(unsure, np.tile(~self._is_fault, (len(unsure), 1)))[0]
            # Parts that merely grow old are independent. Rivals for a symptom are not: one of them
            # has probably failed, although none is likelier than not.
            is_faulty[~is_faulty] = healthy < _RIVALRY * (1 - chances[unsure]).prod(axis=1)
            for row, chance, others in zip(
                unsure.tolist(), healthy.tolist(), self._named(chances[unsure]), strict=True
            ):
                found[row] = Diagnosis(self._normal, min(chance, 1.0), alternatives=others)

        if len(rows := rows[is_faulty]):
            modes, rest = self._faults(beliefs, rows)
            rivals = self._named(np.where(rest < 0.9 * chances[rows], chances[rows], 0))
            for row, own, others in zip(rows.tolist(), modes, rivals, strict=True):
                faults = tuple(map(self._states.__getitem__, own))
                found[row] = Diagnosis(
                    diagnosis=faults[0][0],
                    probability=min(float(chances[row, self._owners[own[0]]]), 1.0),
                    mode=faults[0][1],
                    faults="+".join(name for name, _ in faults),
                    alternatives=others,
                    because=self._reasons(faults, beliefs.evidence(row).tobytes()),
                )
                if faults[0][0] == PLANT_FAULT:
                    found[row] = self._by_state(found[row], beliefs.health[row], own[0])
        return found

    def _by_state(self, found: Diagnosis, health: Floats, state: int) -> Diagnosis:
        name, rivals = found.mode, self._is_fault & (self._owners == self._owners[state])
        rivals[state] = False
        likeliest = np.argsort(-(health * rivals), kind="stable")[:_MOST_NAMED].tolist()
        others = (at for at in likeliest if rivals[at] and health[at] >= _WORTH_NAMING)
        alternatives = "; ".join(f"{self._states[at][1]} ({health[at]:.2f})" for at in others)
        faults = name + found.faults.removeprefix(PLANT_FAULT)
        return Diagnosis(
            name, min(float(health[state]), 1.0), "", faults, alternatives, found.because
        )

    def _faults(self, beliefs: Beliefs, rows: Ints) -> tuple[list[list[int]], Floats]:
        """For each row, the faults believed present together, as their likeliest modes.

        Each is likelier than not given those before it, so of two rivals only one is named. Also
        gives the chance of each fault, given them all.
        """
        health, found = beliefs.health[rows], [list[int]() for _ in rows]
        left, allowed = self.by_node(health), np.ones(health.shape, bool)
        is_named, open_ = np.zeros(left.shape, bool), np.arange(len(rows))
        while len(open_):
            # Among faults that are equal, or all certain, the last digits must not set the order.
            faults = np.minimum(left[open_].round(9), 1 - _QUIET).argmax(axis=1)
            is_own = self._owners == faults[:, None]
            modes = np.where(is_own & self._is_fault, health[open_], -1).argmax(axis=1)
            for at, mode in zip(open_.tolist(), modes.tolist(), strict=True):
                found[at].append(mode)
            allowed[open_] &= self._is_fault | ~is_own
            is_uncertain = left[open_, faults] <= 1 - _QUIET
            is_named[open_, faults], left[open_, faults] = True, 0
            if len(asked := open_[is_uncertain & (left[open_].max(axis=1) >= _WORTH_NAMING)]):
                health[asked] = beliefs.narrow(rows[asked], allowed[asked])[1]
                left[asked] = self.by_node(health[asked]) * ~is_named[asked]
            open_ = open_[left[open_].max(axis=1) > 0.5]
        return found, np.where(is_named, 1, left)

    def _named(self, chances: Floats) -> list[str]:
        """The likeliest few of each row."""
        texts, rows = [""] * len(chances), np.flatnonzero(chances.max(axis=1) >= _WORTH_NAMING)
        # Rounding keeps equal rivals in the model's order.
        likeliest = np.argsort(-chances[rows].round(9), kind="stable")[:, :_MOST_NAMED]
        shown = chances[rows[:, None], likeliest].tolist()
        for row, faults, own in zip(rows.tolist(), likeliest.tolist(), shown, strict=True):
            pairs = zip(faults, own, strict=True)
            texts[row] = "; ".join(
                f"{self.names[f]} ({p:.2f})" for f, p in pairs if p >= _WORTH_NAMING
            )
        return texts
