"""From a user's logs and knowledge to the task of a fit."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.diagnoser.episodes import Timed
from faultwise.diagnoser.fitting import Task
from faultwise.diagnoser.knowledge.applying import bound_to
from faultwise.diagnoser.knowledge.background import Background
from faultwise.diagnoser.training import History
from faultwise.errors import FaultwiseError
from faultwise.files import PathLike
from faultwise.logs import Log, LogOptions, Table, read_log
from faultwise.logs.log import LeftOut
from faultwise.logs.names import words

if TYPE_CHECKING:
    from faultwise.ontology import Description

_AGREEMENT = 0.99
_LABEL_WORDS = {"fault", "faulty", "failure", "truth", "label", "anomaly", "class", "target"}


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
    log = _without_leaks(log, {*options.numeric, *options.categorical})
    log, background = bound_to(log, background, options.ignore)
    summary = log.describe().splitlines()
    if description:
        equipment = description.equipment([s.name for s in log.layout.signals if not s.states])
        background = background.with_equipment(equipment)
        summary += [f"Bound to components: {len(equipment.components)} columns", *equipment.notes]
    timed = Timed(log)
    screened = np.full(len(log), len(timed.assets) == 1 and not keep_all)
    return Task(
        History.of(log), log.layout, background, *settings, summary, screened, timed.describe_span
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


def _without_leaks(log: Log, kept: Collection[str]) -> Log:
    """Without the columns that repeat the labels (target leakage), unless the user named them."""
    if log.labels is None or not np.any(log.labels > 0):
        return log
    signals = log.layout.signals
    leaks = [
        at
        for at, signal in enumerate(signals)
        if signal.name not in kept
        and _is_leak(
            log.values[:, at], log.labels, bool(_LABEL_WORDS.intersection(words(signal.name)))
        )
    ]
    if not 0 < len(leaks) < len(signals):
        return log
    reason = "a copy of the labels (--categorical keeps one that is not)"
    return log.without([LeftOut(signals[at].name, reason) for at in leaks])


def _is_leak(values: Floats, labels: Ints, is_named: bool) -> bool:
    """Whether each label has one value, or none, and the faults' are not that of health.

    A real signal may show some faults perfectly, so unless it shows several and all, its name must
    tell as well.
    """
    usual = []
    for label in np.unique(labels[labels >= 0]):
        own = values[(labels == label) & ~np.isnan(values)]
        usual.append(np.median(own) if len(own) else np.inf)
        if np.count_nonzero(own == usual[-1]) < _AGREEMENT * len(own):
            return False
    shown = np.not_equal(usual[1:], usual[0])
    return bool(shown.any() if is_named else shown.all() and len(shown) > 1)
