"""From a user's logs and knowledge to the task of a fit."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from faultwise.diagnoser.knowledge.applying import bound_to
from faultwise.diagnoser.knowledge.background import Background
from faultwise.diagnoser.mirrors import without_mirrors
from faultwise.errors import FaultwiseError
from faultwise.files import PathLike
from faultwise.logs import Log, LogOptions, Table, read_log

if TYPE_CHECKING:
    from faultwise.ontology import Description


def read_training(
    logs: Table | Sequence[Table],
    options: LogOptions,
    background: Background,
    description: "Description | None",
) -> tuple[Log, Background, list[str]]:
    """Also gives the background in the log's own spelling, and what to say of both."""
    log = read_log(logs, options, keep_constant=True, wanted=background.wanted)
    log = without_mirrors(log, {*options.numeric, *options.categorical})
    log, background = bound_to(log, background, options.ignore)
    summary = log.describe().splitlines()
    if description:
        equipment = description.equipment([s.name for s in log.layout.signals if not s.states])
        background = background.with_equipment(equipment)
        summary += [f"Bound to components: {len(equipment.components)} columns", *equipment.notes]
    return log, background, summary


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
