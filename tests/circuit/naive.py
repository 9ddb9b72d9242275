"""Seeded networks, and inference by writing out the whole joint distribution."""

import numpy as np

from faultwise.circuit.sampling import sample
from faultwise.network import Network, Node


def random_network(seed, count=7):
    """Tables with zeros and repeated rows, and nodes that are not in the order of their arcs."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 2, 2, 3, 3, 4], count)
    nodes = []
    for at, size in enumerate(sizes):
        parents = rng.permutation(at)[: rng.integers(0, 4)]
        pool = rng.random((5, size)) * (rng.random((5, size)) > 0.25)
        pool[pool.sum(axis=1) == 0, 0] = 1
        table = (pool / pool.sum(axis=1, keepdims=True))[rng.integers(0, 5, sizes[parents])]
        states = tuple(f"s{state}" for state in range(size))
        nodes.append(Node(f"n{at}", states, table, tuple(f"n{parent}" for parent in parents)))
    return Network(tuple(nodes[at] for at in rng.permutation(count)))


def joint(network, evidence):
    """P(every node, evidence), with one axis for each node."""
    axes = {node.name: axis for axis, node in enumerate(network)}
    operands = []
    for node in network:
        operands += [node.table, [axes[name] for name in (*node.parents, node.name)]]
        value = evidence.get(node.name)
        if value is not None:
            weights = [state == value for state in node.states] if isinstance(value, str) else value
            operands += [np.array(weights, float), [axes[node.name]]]
    return np.einsum(*operands, list(axes.values()))


def marginal(network, masses, *names):
    axes = [list(network.by_name).index(name) for name in names]
    return np.einsum(masses, list(range(len(network))), axes) / masses.sum()


def all_marginals(network, masses):
    return np.concatenate([marginal(network, masses, node.name) for node in network])


def random_evidence(network, seed, soft=True):
    """Possible evidence: some hard, some soft, some None and some left out."""
    rng = np.random.default_rng(seed)
    masses = joint(network, {})
    world = np.unravel_index(rng.choice(masses.size, p=masses.ravel()), masses.shape)
    evidence = {}
    for node, state in zip(network, world, strict=True):
        weights = (3 * rng.random(len(node.states))).tolist() if soft else None
        if (kind := rng.integers(5)) < 3:
            evidence[node.name] = [node.states[state], None, weights][kind]
    return evidence


def many_sensors(count):
    """A part seen by sensors whose alarm is rare either way, but twice as likely if it failed."""
    part = Node("part", ("ok", "failed"), [0.5, 0.5], faults=("failed",))
    table = [[0.999, 0.001], [0.998, 0.002]]
    sensors = [Node(f"sensor{at}", ("quiet", "alarm"), table, ("part",)) for at in range(count)]
    return Network((part, *sensors))


def two_parts():
    """A lamp that is dark if either part fails, with a true gauge on one and a coin beside."""
    lit, dark = [1, 0], [0, 1]
    return Network(
        (
            Node("bulb", ("ok", "blown"), [0.9, 0.1], faults=("blown",)),
            Node("battery", ("ok", "flat"), [0.8, 0.2], faults=("flat",)),
            Node("lamp", ("lit", "dark"), [[lit, dark], [dark, dark]], ("bulb", "battery")),
            Node("volts", ("<11", ">=11"), [[0, 1], [1, 0]], ("battery",), edges=(11,), cost=2),
            Node("coin", ("heads", "tails"), [0.5, 0.5], cost=0),
        )
    )


def states_with_gaps(network, count, seed):
    states = sample(network, count, seed)
    return np.where(np.random.default_rng(seed).random(states.shape) < 0.3, -1, states)


def as_columns(network, states):
    return {
        node.name: [node.states[state] if state >= 0 else None for state in row]
        for node, row in zip(network, states, strict=False)
    }
