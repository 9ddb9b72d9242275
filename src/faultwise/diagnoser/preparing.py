"""From a user's logs and knowledge to the task of a fit."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from faultwise.diagnoser.fitting import Task
from faultwise.diagnoser.history import History
from faultwise.diagnoser.knowledge.applying import bound_to
from faultwise.diagnoser.knowledge.background import Background
from faultwise.diagnoser.mirrors import without_mirrors
from faultwise.diagnoser.timing import Timed
from faultwise.errors import FaultwiseError
from faultwise.files import PathLike
from faultwise.logs import LogOptions, Table, read_log

if TYPE_CHECKING:
    from faultwise.ontology import Description


def task_of(
    logs: Table | Sequence[Table],
    options: LogOptions,
    background: Background,
    description: "Description | None",
    settings: tuple[float, int],
    keep_all: bool,
) -> Task:
    """`settings` are the rate of false alarms and the seed."""
    log = read_log(logs, options, keep_constant=True, wanted=background.wanted)
    log = without_mirrors(log, {*options.numeric, *options.categorical})
    log, background = bound_to(log, background, options.ignore)
    summary = log.describe().splitlines()
    if description:
        equipment = description.equipment([s.name for s in log.layout.signals if not s.states])
        background = background.with_equipment(equipment)
        summary += [f"Bound to components: {len(equipment.components)} columns", *equipment.notes]
    timed = Timed(log)
    doubted = np.full(len(log), len(timed.assets) == 1 and not keep_all)
    return Task(
        History.of(log), log.layout, background, *settings, summary, doubted, timed.describe_span
    )


def described(ontology: Any, bind: PathLike | Mapping[str, str] | None) -> "Description | None":
    if ontology is None and bind is None:
        return None
    from faultwise.ontology import Description, Ontology, read_ontology

    if isinstance(ontology, Description):
        return ontology
    if ontology is None or bind is None:
        raise FaultwiseError("ontology and bind go together; bind is a table of column,component")
    return Description(
        ontology if isinstance(ontology, Ontology) else read_ontology(ontology), bind
    )
