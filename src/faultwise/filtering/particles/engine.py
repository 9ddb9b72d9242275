"""What the particle filters have in common: a belief that is a weighted set of joint states."""

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import kernel
from faultwise.filtering.engines.engine import HEADER, Engine, Plant
from faultwise.network import Network


class ParticleEngine(Engine):
    """After the marginals, a belief holds the weights, and then states[carried node, particle].

    Nodes are known by their place in `names`.
    """

    method = "particle"

    def __init__(self, plant: Plant, names: list[str], size: int, pruned: bool) -> None:
        self.plant, self.names, self.size = plant, names, size
        is_health = np.isin(names, plant.health)
        self.health = health = np.flatnonzero(is_health)
        self.places = plant.lay_out((names[at] for at in health), HEADER)
        self.carried = health if pruned else np.concatenate([health, np.flatnonzero(~is_health)])
        self.entries = plant.entries(names)
        self._sizes = np.array([plant.sizes[names[at]] for at in self.carried], np.int64)
        self.slices = [
            Network(tuple(own[name] for name in names))
            for own in (plant.network.first, plant.network.later)
        ]
        self.marginal_count = int(self._sizes[: len(health)].sum())

    def start(self) -> Floats:
        """Uniform, as other engines' is. The first step does not depend on it."""
        sizes, particles = self._sizes, self.size
        marginals = np.repeat(1 / sizes[: len(self.places)], sizes[: len(self.places)])
        states = np.random.default_rng(0).integers(sizes[:, None], size=(len(sizes), particles))
        weights = np.full(particles, 1 / particles)
        return np.concatenate([np.zeros(HEADER), marginals, weights, states.ravel()])

    def particles(self, belief: Floats) -> tuple[Floats, Floats]:
        return weights_and_states(belief, self.size, len(self.carried))

    def accepted(self, belief: Floats, evidence: Floats) -> Floats:
        return evidence

    def is_valid(self, belief: Floats) -> bool:
        weights, states = self.particles(belief)
        in_range = (states < self._sizes[:, None]).all()
        return super().is_valid(belief) and bool(in_range and abs(weights.sum() - 1) < 1e-6)


@kernel
def weights_and_states(belief: Floats, size: int, carried: int) -> tuple[Floats, Floats]:
    kept = belief[len(belief) - size * (1 + carried) :]
    return kept[:size], kept[size:].reshape(carried, size)


@kernel
def step_stream(seed: Ints, steps: float) -> Ints:
    """A step's random numbers follow from the seed and the step's number, so it can be replayed."""
    stream = seed.copy()
    stream[0] += np.uint64(steps) * np.uint64(0xD1B54A32D192ED03)
    return stream
