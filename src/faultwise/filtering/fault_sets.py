"""A filter over sets of faults, for very many faults of which few are present at once.

It is a factorial hidden Markov model: each fault comes and goes by a chain of its own. Fault 0 is
the plant's recovery, which only a repair starts. The caller proposes the sets that are worth
weighing, and the likeliest are kept. Given every set, with room for all, the filter is exact.
"""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints, Record, Records
from faultwise.compiled import strict

MOST_FAULTS = 3
RECOVERY = 0
NONE = 2**31 - 1
"""Pads a set, whose faults are in ascending order."""
Faults = tuple[int, int, int]

CHAIN = np.dtype(
    [
        ("initial", "f8"),  # the chance that a run starts with the fault
        ("share", "f8"),  # of all time, for which it is present
        ("duration", "f8"),  # the chain's time constant
        ("recovery", "f8"),  # the chance that the plant needs time to recover from it
    ]
)
SET = np.dtype([("faults", "i8", (MOST_FAULTS,)), ("chance", "f8"), ("log_likelihood", "f8")])


class Proposal(NamedTuple):
    """The sets that may follow, each once. The caller fills in their log-likelihoods."""

    sets: Records
    size: Ints

    @classmethod
    def of(cls, room: int) -> "Proposal":
        return cls(np.zeros(room, SET), np.zeros(1, np.int64))


def healthy_belief(room: int) -> Records:
    """A belief is some sets, the likeliest first. Those of chance 0 are not in use."""
    belief = np.zeros(room, SET)
    belief["faults"], belief["chance"][0] = NONE, 1.0
    return belief


@strict.inlined
def faults_of(entry: Record) -> Faults:
    return entry.faults[0], entry.faults[1], entry.faults[2]


@strict.inlined
def has(faults: Faults, fault: int) -> bool:
    return faults[0] == fault or faults[1] == fault or faults[2] == fault


@strict.inlined
def with_fault(faults: Faults, fault: int) -> Faults:
    """The same set if that is full, or has the fault already."""
    first, second, third = faults
    if third != NONE or has(faults, fault):
        return faults
    return min(first, fault), min(max(first, fault), second), max(second, fault)


@strict.inlined
def without(faults: Faults, place: int) -> Faults:
    return faults[1 if place == 0 else 0], faults[1 if place == 2 else 2], NONE


@strict.inlined
def place_of(proposal: Proposal, faults: Faults) -> int:
    """Where a set stands in the proposal, or else where it would be added."""
    for place in range(proposal.size[0]):
        if faults_of(proposal.sets[place]) == faults:
            return place
    return int(proposal.size[0])


@strict.lean_kernel
def update(
    chains: Records, belief: Records, proposal: Proposal, elapsed: float, least: float, work: Floats
) -> None:
    """Move the belief on by `elapsed`, or to a run's start if that is 0, and condition it.

    A set is dropped if its chance is under `least`, and falling. `work` has a place for each fault.
    """
    sets, count = proposal.sets, proposal.size[0]
    duration, renewed, peak = 0.0, 0.0, -np.inf
    for place in range(count):
        peak = max(peak, sets[place].log_likelihood)
    for place in range(count + len(belief)):
        entry = sets[place] if place < count else belief[place - count]
        for fault in faults_of(entry):
            if fault != NONE and (place < count or entry.chance):
                if chains[fault].duration != duration:
                    duration = chains[fault].duration
                    renewed = -np.expm1(-elapsed / duration)
                work[fault] = renewed
    prior, total = 0.0, 0.0
    for place in range(count):
        after, chance = faults_of(sets[place]), 0.0
        if not elapsed:
            chance = _initial(chains, after)
        for kept in range(len(belief) if elapsed else 0):
            if belief[kept].chance:
                before = faults_of(belief[kept])
                chance += belief[kept].chance * _transition(chains, work, before, after)
        sets[place].chance = chance * np.exp(sets[place].log_likelihood - peak)
        prior, total = prior + chance, total + sets[place].chance
    usual = peak + np.log(total / prior)
    for place in range(count):
        if sets[place].chance < least * total and sets[place].log_likelihood < usual:
            sets[place].chance = 0.0
    _keep_likeliest(sets[:count], belief)


@strict.inlined
def _initial(chains: Records, faults: Faults) -> float:
    """Over that of the empty set."""
    odds = 1.0
    for fault in faults:
        if fault != NONE:
            odds *= chains[fault].initial / (1.0 - chains[fault].initial)
    return odds


@strict.inlined
def _transition(chains: Records, renewed: Floats, before: Faults, after: Faults) -> float:
    """P(after | before), over the chance that no fault would begin in a healthy plant."""
    chance, recovery = 1.0, 0.0
    for fault in before:
        if fault != NONE:
            onset = chains[fault].share * renewed[fault]
            repair, stays = renewed[fault] - onset, has(after, fault)
            chance *= (1.0 - repair if stays else repair) / (1.0 - onset)
            recovery = recovery if stays else max(recovery, chains[fault].recovery)
    for fault in after:
        if fault != NONE and fault != RECOVERY and not has(before, fault):
            onset = chains[fault].share * renewed[fault]
            chance *= onset / (1.0 - onset)
    if before[0] != RECOVERY:
        chance *= recovery if after[0] == RECOVERY else 1.0 - recovery
    return chance


@strict.inlined
def _keep_likeliest(sets: Records, belief: Records) -> None:
    total = 0.0
    for kept in range(len(belief)):
        best = 0
        for place in range(len(sets)):
            if sets[place].chance > sets[best].chance:
                best = place
        belief[kept] = sets[best]
        total, sets[best].chance = total + sets[best].chance, 0.0
    for kept in range(len(belief)):
        belief[kept].chance /= total
