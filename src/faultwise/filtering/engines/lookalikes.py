"""Health nodes that no reading tells apart, such as a pump and the only sensor of its flow.

A symptom leaves such nodes in doubt for as long as it lasts. Each doubt of that kind would multiply
the products that a mixture needs, but costs none if their joint distribution is kept whole.
"""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping

from faultwise.filtering.engines.engine import Cluster, Plant

Signatures = Mapping[str, int]
"""For the persistent nodes that bear on some sensor, a bit for each such sensor."""

_PAIR_STATES = 9


def signatures(plant: Plant, read: Collection[str] = ()) -> Signatures:
    """Where most sensors have been silent, only the nodes `read` tell their own causes apart.

    Where most have spoken, the rest are taken for dropouts, so that runs share one circuit.
    """
    causes = {name for node in plant.nodes for name in (*node.parents, *node.previous)}
    sensors = [n.name for n in plant.nodes if n.role == "observation" or n.name not in causes]
    possible = _symptoms(plant, sensors)
    heard = _symptoms(plant, read if 2 * len(read) <= len(sensors) else ())
    return {
        name: heard[name] << len(sensors) or possible[name]
        for name in plant.network.persistent
        if heard[name] or possible[name]
    }


def lookalike_clusters(
    plant: Plant, names: Iterable[str], alike: Signatures, most: int
) -> list[Cluster]:
    """The health nodes among `names`, in clusters of at most so many joint states."""
    clusters: list[list[str]] = []
    growing: dict[Hashable, tuple[list[str], int]] = {}
    for name in filter(set(names).__contains__, plant.health):
        signature = alike.get(name, name)
        cluster, states = growing.get(signature, ([], 1))
        if not cluster or states * plant.sizes[name] > most:
            cluster, states = [], 1
            clusters.append(cluster)
        cluster.append(name)
        growing[signature] = cluster, states * plant.sizes[name]
    return _paired(plant, [tuple(cluster) for cluster in clusters], alike, min(most, _PAIR_STATES))


def _paired(plant: Plant, clusters: list[Cluster], alike: Signatures, most: int) -> list[Cluster]:
    """Join a cluster that bears on one sensor alone to its closest rival there, if both are small.

    That is, as a rule, a sensor's own health and the part that it measures.
    """

    def symptoms(cluster: Cluster) -> int:
        return alike.get(cluster[0], 0)

    free = {c: math.prod(map(plant.sizes.__getitem__, c)) for c in clusters}
    rivals = sorted(clusters, key=lambda cluster: symptoms(cluster).bit_count())
    pairs = []
    for own in (cluster for cluster in clusters if symptoms(cluster).bit_count() == 1):
        sharing = (c for c in rivals if c != own and c in free and symptoms(c) & symptoms(own))
        if own in free and (rival := next(sharing, None)) and free[own] * free[rival] <= most:
            pairs.append(rival + own)
            del free[own], free[rival]
    return [*free, *pairs]


def _symptoms(plant: Plant, sensors: Iterable[str]) -> dict[str, int]:
    """For each node, a bit for each of the sensors that it bears on, now or later."""
    later = plant.network.later
    symptoms = dict.fromkeys(plant.sizes, 0) | {name: 1 << bit for bit, name in enumerate(sensors)}
    pending = [node.name for node in later.parents_first]
    while pending:
        name = pending.pop()
        for parent in (*later[name].parents, *later[name].previous):
            if symptoms[name] & ~symptoms[parent]:
                symptoms[parent] |= symptoms[name]
                pending.append(parent)
    return symptoms
