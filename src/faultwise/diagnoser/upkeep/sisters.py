"""Starting a new asset's model from its sisters' and a short log of its own."""

from dataclasses import replace

import numpy as np

from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.fitting import Task
from faultwise.diagnoser.history import NO_HISTORY, History
from faultwise.diagnoser.upkeep.aligning import aligned
from faultwise.errors import FaultwiseError, counted
from faultwise.indicators.expressions.derivation import HOLDS
from faultwise.logs import Log

_FEWEST_ROWS = 20


def task_like(sisters: Fitted, log: Log, false_alarms: float, seed: int) -> Task:
    """The sisters' rows teach the loads and the seasons, moved to the new asset's baseline."""
    if sisters.history is None:
        raise FaultwiseError(f"--like: {NO_HISTORY}; restore that file, or fit it again")
    own = History.of(log)
    _, states = sisters.derivation.of(own.rows.values, own.rows.elapsed)
    target = replace(own.rows, labels=np.where(states == HOLDS, own.rows.labels, -1))
    if (count := np.count_nonzero(target.healthy)) < _FEWEST_ROWS:
        raise FaultwiseError(
            f"--like: only {count} rows are healthy and judged, and a baseline needs {_FEWEST_ROWS}"
        )
    rows = aligned(sisters, sisters.history.rows, target)
    # A cycle's runs must stay apart. Any others now share one baseline.
    is_one_run = len(sisters.model.healthy.context.cycle.profile) == 1
    history = replace(sisters.history, rows=rows).followed_by(own, is_one_run)
    summary = [
        *log.describe().splitlines(),
        f"With {counted(len(rows.labels), 'row')} of its sisters",
    ]
    background = replace(sisters.background, tolerances=())  # those were verdicts on the sisters
    return Task(history, sisters.layout, background, false_alarms, seed, summary)
