"""A network's fitted rates and noise, beside the engineer's."""

from collections.abc import Iterator

import numpy as np

from faultwise.network import Network, Node

_MOST_SHOWN = 20


def changes(given: Network, fitted: Network) -> list[str]:
    pairs = zip(given, fitted, strict=True)
    changed = [pair for pair in pairs if not np.array_equal(pair[0].table, pair[1].table)]
    lines = [f"  {line}" for pair in changed for line in _lines(*pair)]
    rest = [f"  and {len(lines) - _MOST_SHOWN} more; export the model to see them all"]
    return lines[:_MOST_SHOWN] + rest * (len(lines) > _MOST_SHOWN)


def _lines(given: Node, fitted: Node) -> Iterator[str]:
    healthy = [at for at, state in enumerate(given.states) if state not in given.faults]
    if given.faults and healthy and given.previous == (given.name,) and not given.parents:
        for state in given.faults:
            onset = healthy[0], given.index(state)
            fails, recovers = (
                f"{fitted.table[cell]:.2g} (given {given.table[cell]:.2g})"
                for cell in (onset, onset[::-1])
            )
            yield f"{given.name} {state}: a step, fails {fails} and recovers {recovers}"
    elif given.faults or not given.parents:
        yield f"{given.name}: its table was fitted"
    else:
        is_noisy, usual = given.table.max(axis=-1) < 1, given.table.argmax(axis=-1)[..., None]
        now, before = (
            " to ".join(dict.fromkeys(f"{end:.2g}" for end in (noise.min(), noise.max())))
            for node in (fitted, given)
            for noise in [1 - np.take_along_axis(node.table, usual, -1)[is_noisy]]
        )
        yield f"{given.name}: noise {now} (given {before})"
