"""A backtest as users call it, on files or on a fleet."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultwise.logs.options import LogOptions
from faultwise.progress import Progress, silent

if TYPE_CHECKING:
    from faultwise.diagnoser import Diagnosed
    from faultwise.diagnoser.cases.backtest import Backtest
    from faultwise.logs import Table
    from faultwise.logs.durations import Duration


def backtest(
    model: Any,
    logs: Any,
    failures: Table,
    *,
    horizon: Duration = "60d",
    notice: Duration = 0,
    failure_cost: float | None = None,
    repair_cost: float | None = None,
    visit_cost: float | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Backtest:
    """Set a model's cases against a logbook with an asset, a time and a component in each row.

    A warning counts from `horizon` to `notice` before a failure. `model` and `logs` are as for
    `Diagnoser.examine` or for `diagnose_fleet`, and so are the `options`.
    """
    from faultwise.diagnoser.cases.backtest import Terms, score, timelines_of

    terms = Terms.of(horizon, notice, failure_cost, repair_cost, visit_cost)
    found = _examined(model, logs, progress, options)
    result = score(timelines_of(found), failures, terms, LogOptions.of(options))
    return replace(result, notes=(*result.notes, *found.remarks))


def _examined(model: Any, logs: Any, progress: Progress, options: dict[str, Any]) -> Diagnosed:
    from faultwise.diagnoser import Diagnoser, examine_network, load
    from faultwise.network import SUFFIXES, read_network

    if isinstance(model, str | os.PathLike):
        is_network = Path(model).suffix.lower() in SUFFIXES
        model = read_network(model) if is_network else load(model, history=False)
    if isinstance(model, Diagnoser):
        return model.examine(logs, progress=progress, **options)
    return examine_network(model, logs, progress=progress, **options)
