"""Small plants for the tests and the benchmark, and a slow, obvious filter."""

from dataclasses import replace

import numpy as np

from faultwise.network import DynamicNetwork, Network, Node, System


def dynamic(first, later):
    """`later` holds the nodes whose tables change after slice 0."""
    changed = {node.name: node for node in later}
    return DynamicNetwork(
        Network(tuple(first)), Network(tuple(changed.get(node.name, node) for node in first))
    )


def health(name, states, rate, recovery=0.0):
    """Both slices of a node that leaves its first state at `rate` for each other one."""
    size = len(states)
    table = np.eye(size) * (1 - recovery)
    table[1:, 0] = recovery
    table[0] = [1 - rate * (size - 1), *[rate] * (size - 1)]
    return (
        Node(name, states, table[0], faults=states[1:]),
        Node(name, states, table, previous=(name,), faults=states[1:]),
    )


def noisy(outcomes, size, error):
    return np.where(np.eye(size)[outcomes] == 1, 1 - error, error / (size - 1))


def shared_alarm(rate=1e-4, error=0.01):
    """Parts A and B, one alarm on either, and a check of A alone."""
    parts = [health(name, ("ok", "failed"), rate) for name in "AB"]
    alarm = Node("alarm", ("off", "on"), noisy([[0, 1], [1, 1]], 2, error), ("A", "B"))
    check = Node("check", ("off", "on"), noisy([0, 1], 2, error), ("A",))
    return dynamic([*(part[0] for part in parts), alarm, check], [part[1] for part in parts])


def chain_plant(stages, rate=1e-3, recovery=0.0, error=0.02, length=7):
    """Stages in chains of `length` fed by the first: each a part, flow, sensor and reading."""
    first, later, levels = [], [], ("full", "low", "none")
    for stage in range(stages):
        part = health(f"part{stage}", ("ok", "worn", "failed"), rate, recovery)
        sensor = health(f"sensor{stage}", ("ok", "stuck", "erratic"), rate, recovery)
        parents, flows = (f"part{stage}",), np.arange(3)
        if stage:
            parents += (f"flow{stage - 1 if stage % length else 0}",)
            flows = np.maximum.outer(flows, flows)
        flow = Node(f"flow{stage}", levels, noisy(flows, 3, error / 2), parents)
        table = [noisy(np.arange(3), 3, error), noisy([2] * 3, 3, error), np.full((3, 3), 1 / 3)]
        reading = Node(f"reading{stage}", levels, np.array(table), (f"sensor{stage}", flow.name))
        first += [part[0], flow, sensor[0], reading]
        later += [part[1], sensor[1]]
    return dynamic(first, later)


def branches(count, **rates):
    """One bus that feeds lines of a switch, a pump and a flow meter."""
    system = System("branches")
    system.add("bus", "power_source")
    for at in range(count):
        system.add(f"switch{at}", "switch", power="bus", **rates)
        system.add(f"pump{at}", "pump", power=f"switch{at}", **rates)
        system.add(f"flow{at}", "sensor", measures=f"pump{at}", **rates)
    return system.network()


def fault_matrix(parts, alarms, seed, rate=1e-3, recovery=0.0, error=0.03):
    """Each alarm rings for any of three parts."""
    random = np.random.default_rng(seed)
    nodes = [health(f"part{at}", ("ok", "failed"), rate, recovery) for at in range(parts)]
    any_failed = np.indices((2, 2, 2)).max(axis=0)
    rung = [
        Node(
            f"reading{at}",
            ("off", "on"),
            noisy(any_failed, 2, error),
            tuple(f"part{part}" for part in random.choice(parts, 3, replace=False)),
        )
        for at in range(alarms)
    ]
    return dynamic([*(node[0] for node in nodes), *rung], [node[1] for node in nodes])


def tangle(seed, persistent=3, readings=3, stay=0.0, zeros=0.0):
    """Random tables, with arcs between persistent nodes both within and across slices."""
    random = np.random.default_rng(seed)
    names = [f"part{at}" for at in range(persistent)] + [f"reading{at}" for at in range(readings)]
    sizes = dict(zip(names, random.integers(2, 4, len(names)).tolist(), strict=True))

    def node(name, previous, parents):
        shape = [sizes[given] for given in (*previous, *parents)]
        table = random.dirichlet(np.full(sizes[name], 0.5), shape)
        table[(table < zeros) & (table < table.max(axis=-1, keepdims=True))] = 0
        table /= table.sum(axis=-1, keepdims=True)
        if previous:
            kept = np.eye(sizes[name]).reshape(sizes[name], *[1] * (len(shape) - 1), -1)
            table = stay * kept + (1 - stay) * table
        return Node(name, tuple("abc"[: sizes[name]]), table, parents, previous)

    def some(choices, count):
        return tuple(random.permutation(choices)[:count].tolist())

    first, later = [], []
    for at, name in enumerate(names):
        if at < persistent:
            parents = some(names[:at], random.integers(2))
            others = some([n for n in names[:persistent] if n != name], random.integers(2))
            later.append(node(name, (name, *others), parents))
        else:
            parents = some(names[:persistent], 2)
        first.append(node(name, (), parents))
    return dynamic(first, later)


def side_by_side(*networks):
    def renamed(node, at):
        names = {"parents": node.parents, "previous": node.previous}
        links = {field: tuple(f"{name}.{at}" for name in given) for field, given in names.items()}
        return replace(node, name=f"{node.name}.{at}", **links)

    return DynamicNetwork(
        *(
            Network(tuple(renamed(n, at) for at, one in enumerate(networks) for n in pick(one)))
            for pick in (lambda one: one.first, lambda one: one.later)
        )
    )


def simulate(network, steps, seed, read=None, forced=()):
    """Samples of the nodes `read`. `forced` holds (step, node, state) from which step on."""
    random, before, samples = np.random.default_rng(seed), {}, []
    read = read or [node.name for node in network.later if node.name.startswith("reading")]
    for step in range(steps):
        now = {name: state for start, name, state in forced if step >= start}
        for node in (network.later if step else network.first).parents_first:
            row = node.table[(*(before[n] for n in node.previous), *(now[n] for n in node.parents))]
            drawn = min(int(row.cumsum().searchsorted(random.random(), "right")), len(row) - 1)
            now.setdefault(node.name, drawn)
        samples.append({name: network.later[name].states[now[name]] for name in read})
        before = now
    return samples


def enumerate_steps(network, samples, factored=False):
    """The joint of every node after each sample, with an axis for each node in order."""
    now = {node.name: axis for axis, node in enumerate(network.later)}
    before = {name: len(now) + axis for name, axis in now.items()}
    carried, joints = [], []
    for step, sample in enumerate(samples):
        operands = [*carried, *slice_operands(network, step, sample, before, now)]
        joint = np.einsum(*operands, list(now.values()), optimize="greedy")
        joints.append(joint / joint.sum())
        clusters = [[name] for name in network.persistent] if factored else [network.persistent]
        carried = []
        for cluster in clusters:
            kept = np.einsum(joints[-1], list(now.values()), [now[name] for name in cluster])
            carried += [kept, [before[name] for name in cluster]]
    return joints


def slice_operands(network, step, sample, before, now):
    for node in network.later if step else network.first:
        yield node.table
        yield [*(before[n] for n in node.previous), *(now[n] for n in (*node.parents, node.name))]
        if (value := sample.get(node.name)) is not None:
            is_hard = isinstance(value, str)
            yield np.eye(len(node.states))[node.index(value)] if is_hard else np.array(value)
            yield [now[node.name]]


def marginal(network, joint, name):
    axis = [node.name for node in network.later].index(name)
    return np.einsum(joint, range(joint.ndim), [axis])
