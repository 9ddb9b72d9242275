"""Resampling without replacement, which favours the particles that hold rare states.

A particle is kept with probability min(1, c w (1 + r)), where r is the sum of its states' rarities,
and then weighs w over that probability. The result is unbiased whatever the rarities are.
"""

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import subkernel

# Rarer states all count as this rare, which bounds the rounding in a running sum of rarities.
_RAREST = 1e-12


@subkernel
def rarity(probability: float, quota: float) -> float:
    """A state of probability p then has particles in proportion to sqrt(p) + quota, not to p."""
    probability = max(probability, _RAREST)
    return (np.sqrt(probability) + quota) / probability - 1


@subkernel
def resample(weights: Floats, rarities: Floats, size: int, offset: float, places: Ints) -> int:
    """Keep at most `size` by systematic sampling from `offset`, and return how many.

    `places` gets each particle's rank among those kept, or -1.
    """
    threshold, count = _threshold(weights, rarities, size) if len(weights) > size else 0.0, 0
    for at in range(len(weights)):
        priority = weights[at] * (1 + rarities[at])
        chance = priority / threshold if priority < threshold else 1.0
        places[at] = -1
        if offset >= 1 - chance and count < size:
            weights[at] /= chance
            places[at] = count
            count += 1
            offset -= 1 - chance
        else:
            offset += chance
    return count


@subkernel
def _threshold(weights: Floats, rarities: Floats, size: int) -> float:
    """1 / c, such that the probabilities of being kept sum to `size`."""
    threshold, sure = np.inf, -1
    while True:
        above, rest = 0, 0.0
        for at in range(len(weights)):
            priority = weights[at] * (1 + rarities[at])
            above += priority >= threshold
            rest += priority if priority < threshold else 0.0
        if above <= sure or above >= size:
            return threshold
        threshold, sure = rest / (size - above), above
