"""A whole log, diagnosed by a network."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError, listing
from faultwise.filtering.answers.diagnosis import Beliefs, Diagnosis, Diagnostician
from faultwise.filtering.engines.engine import LOG_LIKELIHOOD, Readings
from faultwise.filtering.model import CompiledNetwork, Stage, compiled
from faultwise.filtering.network_filter import NetworkFilter
from faultwise.filtering.readings.tables import encode_logs
from faultwise.logs import LogOptions, like
from faultwise.logs.options import DEFAULTS
from faultwise.network import MISSING, DynamicNetwork, Network, NetworkWarning
from faultwise.progress import Progress, silent

# The beliefs that are judged together hold about this many numbers.
_BLOCK = 1 << 19


def diagnose_log(
    model: DynamicNetwork | Network | CompiledNetwork,
    logs: Any,
    options: LogOptions = DEFAULTS,
    probabilities: bool = False,
    progress: Progress = silent,
) -> Any:
    """A diagnosis for each row, in input order, after the log's run and time columns.

    With `probabilities`, a column "P(node)" follows for each node that can fail.
    """
    model = compiled(model)
    log = encode_logs(model, logs, options, needs_columns=True)
    _check_readings(model, log.readings)
    judge = Diagnostician(model, "normal" if options.normal is None else str(options.normal))
    readings, places = log.readings, log.in_input_order(np.arange(len(log.flagged)))
    if not model.plant.network.persistent:
        # A network with no memory says the same of equal rows.
        codes, equals = np.unique(readings.codes, axis=1, return_inverse=True)
        elapsed, places = np.ones(codes.shape[1], np.int64), equals.ravel()[places]
        readings = readings._replace(codes=np.ascontiguousarray(codes), elapsed=elapsed)
    diagnoses, chances = _diagnose(model, judge, readings, probabilities, progress)
    progress(f"Diagnosed {len(places):,} rows", 1.0)

    ordered = [diagnoses[place] for place in places.tolist()]
    columns: dict[str, Any] = {
        field: [diagnosis[at] for diagnosis in ordered]
        for at, field in enumerate(Diagnosis._fields)
    }
    if probabilities:
        columns |= {f"P({n})": own[places] for n, own in zip(judge.names, chances.T, strict=True)}
    keys = () if log.keys is None else log.keys
    named = {f"{key.name} (log)" if key.name in columns else key.name: key for key in keys}
    return like(logs, named | columns)


def _diagnose(
    model: CompiledNetwork,
    judge: Diagnostician,
    readings: Readings,
    with_chances: bool,
    progress: Progress,
) -> tuple[list[Diagnosis], Floats]:
    count, diagnoses = len(readings.elapsed), list[Diagnosis]()
    chances, told = np.empty((count if with_chances else 0, len(judge.names))), -1
    for beliefs in (_blocks if model.whole.engine.holds_joint else _rows)(model, readings):
        done = len(diagnoses)
        diagnoses += judge.diagnose_all(beliefs)
        if with_chances:
            chances[done : len(diagnoses)] = judge.by_node(beliefs.health)
        if told < (told := 100 * done // count):
            progress("Diagnosing", done / count)
    return diagnoses, chances


def _blocks(model: CompiledNetwork, readings: Readings) -> Iterator[Beliefs]:
    follower = NetworkFilter(model)
    for rows, stage in follower.stretches(readings):
        size = max(_BLOCK // len(stage.start), 1)
        for start in range(rows.start, rows.stop, size):
            block = readings.of_rows(slice(start, min(start + size, rows.stop)))
            yield _block(stage, block, follower.follow(block, np.arange(len(stage.start))).T)


def _block(stage: Stage, readings: Readings, beliefs: Floats) -> Beliefs:
    return Beliefs(
        health=beliefs[:, stage.marginals],
        impossible=beliefs[:, LOG_LIKELIHOOD] == -np.inf,
        evidence=readings.evidence,
        narrow=lambda rows, allowed: stage.narrow(beliefs[rows], allowed),
    )


def _rows(model: CompiledNetwork, readings: Readings) -> Iterator[Beliefs]:
    follower = NetworkFilter(model)
    for row, elapsed in enumerate(readings.elapsed.tolist()):
        if elapsed == 0:
            follower.reset()
        yield Beliefs.of(follower.observe((readings.evidence(row), ()), max(elapsed, 1)))


def _check_readings(model: CompiledNetwork, readings: Readings) -> None:
    """Without readings, a faulty plant would pass for healthy."""
    if not readings.codes.size:
        return
    is_blank = readings.codes.max(axis=1) == MISSING
    if is_blank.all():
        remedy = ", its condition and its inputs' ranges" * bool(model.samples.formulas)
        raise FaultwiseError(
            f"the log has no reading that the model can use; check its cells{remedy}"
        )
    nodes = (model.plant.nodes[at] for at in readings.positions[is_blank])
    if blank := [repr(node.column or node.name) for node in nodes if node.column or node.edges]:
        message = f"the log has no reading of {listing(blank)}; taken as never read"
        warnings.warn(message, NetworkWarning, stacklevel=3)
