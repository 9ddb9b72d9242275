"""Which sets of faults to weigh on a row: those believed, and any that could gain on them."""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Ints, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.hypotheses.likelihood import (
    BLAMED,
    GATED,
    Observation,
    Workspace,
    best_label,
    log_likelihood_bound,
    misfit_cost,
    misfit_of,
)
from faultwise.filtering.fault_sets import (
    MOST_FAULTS,
    NONE,
    RECOVERY,
    Faults,
    Proposal,
    faults_of,
    has,
    place_of,
    with_fault,
    without,
)

MOST_KEPT, _MOST_PROPOSED = 8, 48
_NOTABLE = 0.7  # of a bound: what is left is then worth trying another fault on
_EXTENSIONS = 4
EMPTY = (NONE, NONE, NONE)


class Search(NamedTuple):
    proposal: Proposal
    extensions: Ints
    """For each set in the proposal, the faults that would best explain what it leaves."""
    work: Workspace

    @classmethod
    def of(cls, relations: int, faults: int) -> "Search":
        extensions = np.zeros((_MOST_PROPOSED, _EXTENSIONS), np.int64)
        return cls(Proposal.of(_MOST_PROPOSED), extensions, Workspace.of(relations, faults))


@strict.subkernel
def weigh_sets(observed: Observation, settings: Record, belief: Records, search: Search) -> None:
    """Fill the proposal. No set's log-likelihood lies more than `most_evidence` under the best."""
    proposal, evidence = search.proposal, observed.evidence
    sets, unknown, leader = proposal.sets, len(evidence), faults_of(belief[0])
    proposal.size[0] = 0
    _, strength = _weigh(observed, settings, search, EMPTY, -np.inf, True)
    growth = settings.unknown_growth * np.log(max(strength, 1.0))
    broad = -misfit_cost(settings, 1.0) * min(
        settings.least_unknown + growth, settings.unknown_faults
    )
    if strength > _NOTABLE or _is_believed(belief, unknown):
        _add(search, (unknown, NONE, NONE), broad * observed.is_in_range)
        # A rule that is broken still names its fault when much else is wrong as well.
        blamed = _best_blamed(observed)
        if blamed != NONE and observed.is_in_range:
            _add(search, (unknown, blamed, NONE), broad - observed.costs[blamed])
    lead, _ = _weigh(observed, settings, search, leader, -np.inf, True)
    threshold = sets[lead].log_likelihood
    for kept in range(1, len(belief)):
        if belief[kept].chance:
            faults = faults_of(belief[kept])
            _weigh(observed, settings, search, faults, threshold - settings.most_evidence, True)

    first, second = _best_two(observed)
    for label in (first, second):
        _weigh(observed, settings, search, (label, NONE, NONE), threshold, False)
    for place in range(MOST_FAULTS):
        rest = without(leader, place)
        _weigh(observed, settings, search, rest, threshold, False)
        if RECOVERY < leader[place] <= unknown:
            _weigh(observed, settings, search, with_fault(rest, RECOVERY), threshold, False)
    for start in (lead, 0):
        _extend(observed, settings, search, start, threshold)
    # These excuse relations instead of fitting them, so no direction leads to them.
    for fault in range(unknown + 1, len(observed.kinds) * (strength > _NOTABLE)):
        if GATED <= observed.kinds[fault] <= BLAMED and observed.costs[fault] < np.inf:
            place, _ = _weigh(observed, settings, search, (fault, NONE, NONE), threshold, False)
            if leader[MOST_FAULTS - 1] == NONE and not has(leader, fault):
                _weigh(observed, settings, search, with_fault(leader, fault), threshold, False)
            _extend(observed, settings, search, place, threshold)

    best = -np.inf
    for place in range(proposal.size[0]):
        best = max(best, sets[place].log_likelihood)
    for place in range(proposal.size[0]):
        gap, least = sets[place].log_likelihood - best, -settings.most_evidence
        sets[place].log_likelihood = gap if gap > least else least


@strict.inlined
def best_sensor(search: Search) -> int:
    """The one that would explain most of what health left on the last row, or NONE."""
    return int(search.extensions[0, 1])


@strict.inlined
def _is_believed(belief: Records, fault: int) -> bool:
    for kept in range(len(belief)):
        if belief[kept].chance and belief[kept].faults[0] == fault:
            return True
    return False


@strict.inlined
def _best_blamed(observed: Observation) -> int:
    best, least = NONE, np.inf
    for fault in range(len(observed.kinds)):
        if observed.kinds[fault] == BLAMED and observed.costs[fault] < least:
            best, least = fault, observed.costs[fault]
    return best


@strict.inlined
def _best_two(observed: Observation) -> tuple[int, int]:
    first, second, evidence = NONE, NONE, observed.evidence
    for label in range(1, len(evidence)):
        if first == NONE or evidence[label] > evidence[first]:
            first, second = label, first
        elif second == NONE or evidence[label] > evidence[second]:
            second = label
    return first, second


@strict.subkernel
def _extend(
    observed: Observation, settings: Record, search: Search, start: int, threshold: float
) -> None:
    """Forward selection: add each extension to a set of the proposal, and go on from the best."""
    sets = search.proposal.sets
    while start >= 0 and sets[start].faults[MOST_FAULTS - 1] == NONE:
        base, best = faults_of(sets[start]), -1
        for at in range(_EXTENSIONS):
            if search.extensions[start, at] != NONE and not has(base, search.extensions[start, at]):
                faults = with_fault(base, search.extensions[start, at])
                place, _ = _weigh(observed, settings, search, faults, threshold, False)
                if place >= 0 and (
                    best < 0 or sets[place].log_likelihood > sets[best].log_likelihood
                ):
                    best = place
        start = best


@strict.subkernel
def _weigh(
    observed: Observation,
    settings: Record,
    search: Search,
    faults: Faults,
    threshold: float,
    is_needed: bool,
) -> tuple[int, float]:
    """A set's place in the proposal, and its misfit. One under `threshold` may get -1."""
    place, unknown = place_of(search.proposal, faults), len(observed.evidence)
    if place < search.proposal.size[0]:
        return place, 0.0
    if place == len(search.extensions) or faults[2] < unknown:
        return -1, 0.0
    if not observed.is_in_range and not RECOVERY < faults[0] < unknown:
        return (_add(search, faults, 0.0) if is_needed else -1), 0.0
    ceiling = log_likelihood_bound(observed.evidence, settings, misfit_cost(settings, 1.0), faults)
    for fault in faults:
        ceiling -= observed.costs[fault] if fault != NONE else 0.0
    if ceiling <= threshold:
        return (_add(search, faults, -np.inf) if is_needed else -1), 0.0
    misfit = misfit_of(observed, faults, search.work)
    _add(search, faults, ceiling - misfit_cost(settings, misfit.strength))
    if misfit.strength > _NOTABLE:
        label = best_label(observed, search.work)
        for at, fault in enumerate((misfit.strongest, misfit.best, misfit.rival, label)):
            search.extensions[place, at] = fault
    return place, misfit.strength


@strict.inlined
def _add(search: Search, faults: Faults, log_likelihood: float) -> int:
    place = search.proposal.size[0]
    search.proposal.size[0] += 1
    search.proposal.sets[place].log_likelihood = log_likelihood
    for at in range(MOST_FAULTS):
        search.proposal.sets[place].faults[at] = faults[at]
    for at in range(_EXTENSIONS):
        search.extensions[place, at] = NONE
    return int(place)
