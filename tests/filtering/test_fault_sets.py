"""The filter over sets of faults, against enumeration of every joint state."""

from itertools import combinations

import numpy as np
import pytest

from faultwise.filtering.fault_sets import (
    CHAIN,
    MOST_FAULTS,
    NONE,
    RECOVERY,
    Proposal,
    healthy_belief,
    update,
)

FAULTS = 5
SETS = [s for size in range(MOST_FAULTS + 1) for s in combinations(range(FAULTS), size)]


def random_chains(rng):
    chains = np.zeros(FAULTS, CHAIN)
    chains["duration"] = rng.uniform(3, 40, FAULTS)
    for field in ("initial", "share", "recovery"):
        chains[field][1:] = rng.uniform(0.01, 0.4, FAULTS - 1)
    return chains


def transition(chains, before, after, elapsed):
    chance = 1.0
    for fault, (initial, share, duration, _) in enumerate(chains.tolist()):
        kept = np.exp(-elapsed / duration)
        present = kept * (fault in before) + (1 - kept) * share if elapsed else initial
        if elapsed and fault == RECOVERY and fault not in before:
            present = max((chains["recovery"][f] for f in {*before} - {*after}), default=0.0)
        chance *= present if fault in after else 1 - present
    return chance


def offered(log_likelihoods):
    proposal = Proposal.of(len(SETS))
    proposal.sets["faults"] = [(*faults, *[NONE] * (MOST_FAULTS - len(faults))) for faults in SETS]
    proposal.sets["log_likelihood"], proposal.size[0] = log_likelihoods, len(SETS)
    return proposal


def by_set(belief):
    found = {tuple(f[f != NONE]): chance for f, chance, _ in belief.tolist() if chance}
    return np.array([found.get(faults, 0.0) for faults in SETS])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("room", "error"), [(len(SETS), 1e-12), (12, 0.1)])
def test_the_filter_equals_enumeration_given_room_and_is_near_it_otherwise(seed, room, error):
    rng = np.random.default_rng(seed)
    chains, belief, exact = random_chains(rng), healthy_belief(room), np.eye(len(SETS))[0]
    for row in range(25):
        elapsed = rng.uniform(0.3, 9) if row % 15 else 0.0
        scores = rng.normal(size=len(SETS)) - 3 * np.array([len({*s} ^ {2}) for s in SETS])
        update(chains, belief, offered(scores), elapsed, 0.0, np.zeros(FAULTS))
        matrix = [[transition(chains, a, b, elapsed) for b in SETS] for a in SETS]
        exact = exact @ matrix * np.exp(scores)
        exact /= exact.sum()
        assert by_set(belief) == pytest.approx(exact, abs=error)


def test_an_unlikely_set_is_kept_only_while_it_gains():
    chains, belief = random_chains(np.random.default_rng(0)), healthy_belief(len(SETS))
    chains["share"] *= 1e-9
    scores = np.where([faults == (1,) for faults in SETS], 1.0, -1.0)
    scores[0] = 0.0
    update(chains, belief, offered(scores), 1.0, 1e-6, np.zeros(FAULTS))
    assert [SETS[at] for at in np.flatnonzero(by_set(belief))] == [(), (1,)]
