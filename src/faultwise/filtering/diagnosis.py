"""From a network's beliefs to diagnoses in words, for one sample or a whole log."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError, listing
from faultwise.filtering.engines.engine import LOG_LIKELIHOOD, STEPS, Engine, Readings
from faultwise.filtering.methods import single_slice_engine
from faultwise.filtering.model import CompiledNetwork, FilterStage, compiled
from faultwise.filtering.monitor import NetworkFilter
from faultwise.filtering.protocol import NOT_ASSESSED, PLANT_FAULT
from faultwise.filtering.readings.tables import encode_logs
from faultwise.filtering.snapshot import Snapshot
from faultwise.logs import LogOptions, like
from faultwise.logs.options import DEFAULTS
from faultwise.network import MISSING, DynamicNetwork, Network, NetworkWarning
from faultwise.progress import Progress, silent

# Where the faults add up to less than this, their joint need not be asked for.
_NEGLIGIBLE = 0.01
# Faults compete to explain a symptom if P(no fault) is below this share of its value under
# independence. Two equal ones reach that about when each becomes likelier than no fault.
_COMPETING = 0.75
_LEAST_NAMED = 0.05
_MOST_NAMED = 3
# A reading is a reason if the fault makes it this many times as likely.
_LEAST_RATIO = 2.0
_MOST_REASONS = 3
# The beliefs that are diagnosed together hold about this many numbers.
_BLOCK = 1 << 19

Faults = tuple[tuple[str, str], ...]
"""Nodes, each with the state in which it has failed."""


class Diagnosis(NamedTuple):
    diagnosis: str
    probability: float
    mode: str = ""
    faults: str = ""
    alternatives: str = ""
    because: str = ""


_IMPOSSIBLE = Diagnosis("unknown", 1.0, because="the model rules out these readings together")
_UNASSESSED = Diagnosis(
    NOT_ASSESSED, 1.0, because="a failed condition, an input beyond its range or missing readings"
)


class Beliefs(NamedTuple):
    """What is believed after each of some rows. States are in the order of `model.columns`."""

    health: Floats
    impossible: Bools
    evidence: Callable[[int], Floats]
    restrict: Callable[[Ints, Bools], tuple[Floats, Floats]]
    """For some rows, the probability that health is in the states allowed, and health if it is."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Beliefs":
        return cls(
            snapshot.health[None],
            np.array([snapshot.impossible]),
            lambda _: snapshot.evidence,
            lambda _, allowed: snapshot.restrict(allowed),
        )


class Diagnostician:
    """Names the fault, if any, that a belief points to."""

    def __init__(
        self, model: DynamicNetwork | Network | CompiledNetwork, normal: str = "normal"
    ) -> None:
        model = compiled(model)
        self._normal, self.names = normal, list(model.faults)
        self._states = [
            (n, s) for n in model.plant.health for s in model.plant.network.later[n].states
        ]
        numbers = {name: number for number, name in enumerate(self.names)}
        self._owners = np.array([numbers.get(name, -1) for name, _ in self._states])
        self._is_fault = np.array([s in model.faults.get(name, ()) for name, s in self._states])
        self._modes = np.flatnonzero(self._is_fault)
        self._first_modes = np.unique(self._owners[self._modes], return_index=True)[1]
        nodes = model.plant.nodes
        self._is_derived = np.repeat(
            [bool(n.formula) for n in nodes], [len(n.states) for n in nodes]
        )
        self._reasons = lru_cache(1024)(_Reasons(model).find)

    def chances(self, snapshot: Snapshot) -> Floats:
        """The probability that each of `names` has a fault."""
        return self.by_node(snapshot.health)

    def by_node(self, health: Floats) -> Floats:
        """As `chances`, from health in the last axis."""
        return np.add.reduceat(health[..., self._modes], self._first_modes, axis=-1)

    def diagnose(self, snapshot: Snapshot) -> Diagnosis:
        return self.diagnose_all(Beliefs.of(snapshot))[0]

    def diagnose_all(self, beliefs: Beliefs) -> list[Diagnosis]:
        found = self._diagnose_all(beliefs)
        # Formulas have no value while a condition fails, and a fault then fades from the belief.
        for row in range(len(found) * bool(self._is_derived.any())):
            evidence = beliefs.evidence(row)
            if evidence[self._is_derived].all() and (evidence.all() or not found[row].faults):
                found[row] = _UNASSESSED
        return found

    def _diagnose_all(self, beliefs: Beliefs) -> list[Diagnosis]:
        chances = self.by_node(beliefs.health)
        totals = chances.sum(axis=1)
        found = [
            _IMPOSSIBLE if impossible else Diagnosis(self._normal, 1 - total)
            for impossible, total in zip(beliefs.impossible.tolist(), totals.tolist(), strict=True)
        ]
        rows = np.flatnonzero((totals >= _NEGLIGIBLE) & ~beliefs.impossible)
        if not len(rows):
            return found

        is_faulty = chances[rows].max(axis=1) >= 0.5
        if len(unsure := rows[~is_faulty]):
            healthy = beliefs.restrict(unsure, np.tile(~self._is_fault, (len(unsure), 1)))[0]
            # Parts that merely age are independent. Competing causes of a symptom are not: one of
            # them has probably failed, although none is likelier than not.
            is_faulty[~is_faulty] = healthy < _COMPETING * (1 - chances[unsure]).prod(axis=1)
            for row, chance, others in zip(
                unsure.tolist(), healthy.tolist(), self._named(chances[unsure]), strict=True
            ):
                found[row] = Diagnosis(self._normal, min(chance, 1.0), alternatives=others)

        if len(rows := rows[is_faulty]):
            modes, rest = self._faults(beliefs, rows)
            rivals = self._named(np.where(rest < 0.9 * chances[rows], chances[rows], 0))
            for row, own, others in zip(rows.tolist(), modes, rivals, strict=True):
                faults = tuple(map(self._states.__getitem__, own))
                found[row] = Diagnosis(
                    diagnosis=faults[0][0],
                    probability=min(float(chances[row, self._owners[own[0]]]), 1.0),
                    mode=faults[0][1],
                    faults="+".join(name for name, _ in faults),
                    alternatives=others,
                    because=self._reasons(faults, beliefs.evidence(row).tobytes()),
                )
                if faults[0][0] == PLANT_FAULT:
                    found[row] = self._by_state(found[row], beliefs.health[row], own[0])
        return found

    def _by_state(self, found: Diagnosis, health: Floats, state: int) -> Diagnosis:
        name, rivals = found.mode, self._is_fault & (self._owners == self._owners[state])
        rivals[state] = False
        likeliest = np.argsort(-(health * rivals), kind="stable")[:_MOST_NAMED].tolist()
        others = (at for at in likeliest if rivals[at] and health[at] >= _LEAST_NAMED)
        alternatives = "; ".join(f"{self._states[at][1]} ({health[at]:.2f})" for at in others)
        faults = name + found.faults.removeprefix(PLANT_FAULT)
        return Diagnosis(
            name, min(float(health[state]), 1.0), "", faults, alternatives, found.because
        )

    def _faults(self, beliefs: Beliefs, rows: Ints) -> tuple[list[list[int]], Floats]:
        """For each row, the faults believed present together, as their likeliest modes.

        Each is likelier than not given those before it, so of two rivals only one is named. Also
        gives the chance of each fault, given them all.
        """
        health, found = beliefs.health[rows], [list[int]() for _ in rows]
        left, allowed = self.by_node(health), np.ones(health.shape, bool)
        is_named, open_ = np.zeros(left.shape, bool), np.arange(len(rows))
        while len(open_):
            # Among faults that are equal, or all certain, the last digits must not set the order.
            faults = np.minimum(left[open_].round(9), 1 - _NEGLIGIBLE).argmax(axis=1)
            is_own = self._owners == faults[:, None]
            modes = np.where(is_own & self._is_fault, health[open_], -1).argmax(axis=1)
            for at, mode in zip(open_.tolist(), modes.tolist(), strict=True):
                found[at].append(mode)
            allowed[open_] &= self._is_fault | ~is_own
            is_uncertain = left[open_, faults] <= 1 - _NEGLIGIBLE
            is_named[open_, faults], left[open_, faults] = True, 0
            if len(asked := open_[is_uncertain & (left[open_].max(axis=1) >= _LEAST_NAMED)]):
                health[asked] = beliefs.restrict(rows[asked], allowed[asked])[1]
                left[asked] = self.by_node(health[asked]) * ~is_named[asked]
            open_ = open_[left[open_].max(axis=1) > 0.5]
        return found, np.where(is_named, 1, left)

    def _named(self, chances: Floats) -> list[str]:
        """The likeliest few of each row."""
        texts, rows = [""] * len(chances), np.flatnonzero(chances.max(axis=1) >= _LEAST_NAMED)
        # Rounding keeps equal rivals in the model's order.
        likeliest = np.argsort(-chances[rows].round(9), kind="stable")[:, :_MOST_NAMED]
        shown = chances[rows[:, None], likeliest].tolist()
        for row, faults, own in zip(rows.tolist(), likeliest.tolist(), shown, strict=True):
            pairs = zip(faults, own, strict=True)
            texts[row] = "; ".join(
                f"{self.names[f]} ({p:.2f})" for f, p in pairs if p >= _LEAST_NAMED
            )
        return texts


class _Reasons:
    """The readings that speak for a fault. Evidence comes as bytes, to serve as a cache key."""

    def __init__(self, model: CompiledNetwork) -> None:
        self._plant, faults = model.plant, model.faults
        self._can_fail = model.plant.entries(faults)
        self._is_healthy = np.array(
            [state not in faults.get(n.name, ()) for n in model.plant.nodes for state in n.states]
        )
        self._symptoms = cache(self._find_symptoms)
        self._expected = lru_cache(256)(self._expect)

    def find(self, faults: Faults, packed_evidence: bytes) -> str:
        """The readings that the first fault makes likelier, with the other faults present."""
        evidence, index = np.frombuffer(packed_evidence), self._plant.index
        settings = np.where(self._symptoms(faults[0][0]), 1.0, evidence).tobytes()
        likely, usual = (
            np.add.reduceat(self._expected(present, settings) * evidence, self._plant.starts[:-1])
            for present in (faults, faults[1:])
        )
        ratios = likely / np.maximum(usual, 1e-300)
        reasons = []
        for position in np.argsort(-ratios, kind="stable")[:_MOST_REASONS].tolist():
            node, span = self._plant.nodes[position], index.spans[position]
            if ratios[position] >= _LEAST_RATIO:
                reasons.append(f"{node.column or node.name}={node.states[evidence[span].argmax()]}")
        return "; ".join(reasons) or "earlier readings, or age"

    def _find_symptoms(self, name: str) -> Bools:
        """The entries of the nodes that a fault acts on within one step."""
        plant, reached = self._plant, {name}
        for node in plant.network.later.parents_first:
            if name in node.previous or reached.intersection(node.parents):
                reached.add(node.name)
        return np.repeat([node.name in reached for node in plant.nodes], plant.index.sizes)

    def _expect(self, faults: Faults, settings: bytes) -> Floats:
        """Each node's distribution given `settings`, with these faults and no others."""
        plant, evidence = self._plant, np.frombuffer(settings).copy()
        evidence[self._can_fail] = self._is_healthy[self._can_fail]
        for name, mode in faults:
            states = plant.network.later[name].states
            evidence[plant.index.spans[plant.positions[name]]] = [s == mode for s in states]
        anything, posteriors = self._engine.start(), np.zeros(len(evidence))
        anything[STEPS] = 1
        self._engine.infer(anything, evidence, posteriors)
        return posteriors

    @cached_property
    def _engine(self) -> Engine:
        return single_slice_engine(self._plant)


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
    log = encode_logs(model.samples, logs, options, needs_columns=True)
    _check_readings(model, log.readings)
    diagnostician = Diagnostician(
        model, "normal" if options.normal is None else str(options.normal)
    )
    readings, places = log.readings, log.in_input_order(np.arange(len(log.flagged)))
    if not model.plant.network.persistent:
        # A network with no memory says the same of equal rows.
        codes, equals = np.unique(readings.codes, axis=1, return_inverse=True)
        elapsed, places = np.ones(codes.shape[1], np.int64), equals.ravel()[places]
        readings = readings._replace(codes=np.ascontiguousarray(codes), elapsed=elapsed)
    diagnoses, chances = _diagnose_readings(model, diagnostician, readings, probabilities, progress)
    progress(f"Diagnosed {len(places):,} rows", 1.0)

    ordered = [diagnoses[place] for place in places.tolist()]
    columns: dict[str, Any] = {
        field: [diagnosis[at] for diagnosis in ordered]
        for at, field in enumerate(Diagnosis._fields)
    }
    if probabilities:
        columns |= {
            f"P({n})": own[places] for n, own in zip(diagnostician.names, chances.T, strict=True)
        }
    keys = () if log.keys is None else log.keys
    named = {f"{key.name} (log)" if key.name in columns else key.name: key for key in keys}
    return like(logs, named | columns)


def _diagnose_readings(
    model: CompiledNetwork,
    diagnostician: Diagnostician,
    readings: Readings,
    with_chances: bool,
    progress: Progress,
) -> tuple[list[Diagnosis], Floats]:
    count, diagnoses = len(readings.elapsed), list[Diagnosis]()
    chances, told = np.empty((count if with_chances else 0, len(diagnostician.names))), -1
    for beliefs in (_blocks if model.whole.engine.holds_joint else _rows)(model, readings):
        done = len(diagnoses)
        diagnoses += diagnostician.diagnose_all(beliefs)
        if with_chances:
            chances[done : len(diagnoses)] = diagnostician.by_node(beliefs.health)
        if told < (told := 100 * done // count):
            progress("Diagnosing", done / count)
    return diagnoses, chances


def _blocks(model: CompiledNetwork, readings: Readings) -> Iterator[Beliefs]:
    follower = NetworkFilter(model)
    for rows, stage in follower.segments(readings):
        size = max(_BLOCK // len(stage.start), 1)
        for start in range(rows.start, rows.stop, size):
            block = readings.of_rows(slice(start, min(start + size, rows.stop)))
            yield _block(stage, block, follower.follow(block, np.arange(len(stage.start))).T)


def _block(stage: FilterStage, readings: Readings, beliefs: Floats) -> Beliefs:
    return Beliefs(
        health=beliefs[:, stage.marginals],
        impossible=beliefs[:, LOG_LIKELIHOOD] == -np.inf,
        evidence=readings.evidence,
        restrict=lambda rows, allowed: stage.restrict(beliefs[rows], allowed),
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
