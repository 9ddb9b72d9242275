"""A fitted model as a dynamic network: one node for the fault, over a node for each level."""

import warnings
from dataclasses import replace

import numpy as np

from faultwise.arrays import Floats, Records
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.networks.levels import levels_of
from faultwise.diagnoser.networks.tables import EDGES, SIZES, tables_of
from faultwise.diagnoser.training import NO_HISTORY
from faultwise.errors import FaultwiseError, listing
from faultwise.filtering.protocol import PLANT_FAULT
from faultwise.logs.names import distinct_names
from faultwise.network import DynamicNetwork, Network, NetworkWarning, Node

# A column feeds the node of its name, so one called "fault" would give the answer away.
_HIDDEN = (PLANT_FAULT, "size of the fault", "cost of the fault")
_LEVELS = ("slightly {}", "{}", "clearly {}", "very {}", "far too {}", "extremely {}")
BANDS = (
    *(level.format("low") for level in _LEVELS[::-1]),
    "usual",
    *(level.format("high") for level in _LEVELS),
)
_MOST_CELLS = 1_000_000
_LEAST_HEALTH = 0.1


def network_of(fitted: Fitted) -> DynamicNetwork:
    levels = levels_of(fitted)
    cells = len(fitted.candidates) * len(SIZES) * len(levels.names) * len(BANDS)
    if cells > _MOST_CELLS:
        raise FaultwiseError(
            f"its network would have {cells:,} numbers in its tables, past the limit of "
            f"{_MOST_CELLS:,}; fit a model for each part of the plant"
        )
    if tolerated := dict.fromkeys(own[0] for own in fitted.background.tolerances):
        message = f"the network will report {listing(tolerated)}, which the model takes as harmless"
        warnings.warn(message, NetworkWarning, stacklevel=3)
    if not fitted.history:
        message = f"the network's tables are rough, as {NO_HISTORY}"
        warnings.warn(message, NetworkWarning, stacklevel=3)
    faults, bands, costs = tables_of(fitted, levels)
    states = tuple(distinct_names([fitted.candidates[at] for at in faults]))
    start, transition = _chain(fitted.model.hypotheses.chains[faults])
    layout = fitted.layout
    columns = [*layout.names, *filter(None, (layout.time, layout.run, layout.label))]
    fault, size, cost, *names = distinct_names([*columns, *_HIDDEN, *levels.names])[len(columns) :]
    first = Node(fault, states, start, faults=states[1:], role="target")
    later = replace(first, table=transition, previous=(fault,))
    kept = np.exp(-costs)
    nodes = [
        Node(size, SIZES, np.full(len(SIZES), 1 / len(SIZES)), ranked=False),
        Node(
            cost,
            ("off", "on"),
            np.stack([1 - kept, kept], axis=-1),
            (fault, size),
            formula=levels.any_read,
            edges=(0.5,),
            ranked=False,
            description="Virtual evidence, which is on whenever a residual is read",
        ),
    ]
    for at, (name, text) in enumerate(zip(names, levels.texts, strict=True)):
        level = Node(name, BANDS, bands[:, :, at], (fault, size), edges=EDGES, formula=text)
        nodes.append(replace(level, role="observation"))
    details = "diagnoser", "Learnt by Faultwise", tuple(levels.formulas), fitted.layout
    return DynamicNetwork(Network((first, *nodes), *details), Network((later, *nodes), *details))


def _chain(chains: Records) -> tuple[Floats, Floats]:
    """The model's onsets and repairs. A new fault takes the place of an old one."""
    start, rates = chains["initial"].copy(), -np.expm1(-1 / chains["duration"])
    start[0] = max(1 - start[1:].sum(), _LEAST_HEALTH)
    transition = np.tile(chains["share"] * rates, (len(chains), 1))
    transition[:, 0] = (1 - chains["share"]) * rates
    np.fill_diagonal(transition, 0.0)
    np.fill_diagonal(transition, 1 - transition.sum(axis=1))
    return start / start.sum(), transition
