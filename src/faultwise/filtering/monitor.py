"""The public face of every filter, and the filter of a dynamic network."""

import math
import warnings
from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.errors import FaultwiseError, listing
from faultwise.filtering.engines.clusters import ClusterEngine
from faultwise.filtering.engines.engine import (
    LOG_LIKELIHOOD,
    SHORT_GAP,
    STEPS,
    Observation,
    Readings,
    check_steps,
)
from faultwise.filtering.engines.smoothing import smooth
from faultwise.filtering.methods import FilterOptions
from faultwise.filtering.model import CompiledNetwork, FilterStage
from faultwise.filtering.protocol import Filter, Monitorable, Sample, State
from faultwise.filtering.readings.tables import encode_logs
from faultwise.filtering.snapshot import Snapshot
from faultwise.logs import LogOptions, like, like_array
from faultwise.network import DynamicNetwork, Network, NetworkWarning


class Monitor:
    """Follow a system's health, sample by sample or over a whole log.

    `model` is a network, a diagnoser, or another monitor's `model`, whose compiled parts are then
    shared. For a network, `method` and `options` are those of `FilterOptions`.

    `step`, `run`, `reset`, `state` and `restore` are the filter's own methods, as `Filter` gives
    them, so a monitor adds nothing to the cost of a step.
    """

    def __init__(
        self,
        model: DynamicNetwork | Network | CompiledNetwork | Monitorable,
        method: str = "auto",
        **options: Any,
    ) -> None:
        if isinstance(model, DynamicNetwork | Network):
            model = CompiledNetwork(model, FilterOptions.of(method=method, **options))
        elif not isinstance(model, CompiledNetwork | Monitorable):
            raise FaultwiseError(
                f"a monitor needs a network or a diagnoser, not {model!r:.60}; "
                "open a file with read_network or load"
            )
        elif method != "auto" or options:
            raise FaultwiseError("this model has its filter already; drop the method and options")
        self.model = model
        self._filter: Filter = (
            NetworkFilter(model) if isinstance(model, CompiledNetwork) else model.start_filter()
        )
        self.step = self._filter.step
        self.run = self._filter.run
        self.reset = self._filter.reset
        self.state = self._filter.state
        self.restore = self._filter.restore

    @property
    def method(self) -> str:
        """The filter in use now. Under "auto", this says whether it is exact."""
        return self._filter.method

    def smooth(self, logs: Any, **options: Any) -> Any:
        """As `run`, but each row's belief is given its whole run, later rows included."""
        if not isinstance(self._filter, NetworkFilter):
            raise FaultwiseError("only a network's monitor can smooth; use run")
        return self._filter.smooth(logs, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return Monitor, (self.model,), self.state()

    def __setstate__(self, state: State) -> None:
        self.restore(state)

    def __repr__(self) -> str:
        return f"<Monitor, {self.method}>"


class NetworkFilter:
    """A belief is never changed once it is made, so snapshots and filters can share it."""

    def __init__(self, model: CompiledNetwork) -> None:
        self.model = model
        self.reset()

    @property
    def method(self) -> str:
        return self._stage.engine.method

    def reset(self) -> None:
        self._stage, self._belief = self.model.whole, self.model.whole.start
        self._read = np.zeros(len(self.model.plant.nodes), bool)
        self._known = self.model.plant.can_separate
        formulas = self.model.samples.formulas
        self._formulas = formulas and formulas.start()

    def step(self, sample: Sample, steps: int = 1) -> Snapshot:
        """Take in a sample that comes `steps` steps after the last. The first observes slice 0."""
        observation = self.model.samples.encode(sample)
        if self._formulas:
            elapsed = check_steps(steps) if self._belief[STEPS] else 0
            observation = self._formulas.added_to(observation, sample, elapsed)
        return self.observe(observation, steps)

    def observe(self, observation: Observation, steps: int = 1) -> Snapshot:
        """`step`, for a sample that is already encoded."""
        steps, evidence = 1 if steps == 1 else check_steps(steps), observation[0]
        if self.model.is_staged and self._may_widen():
            starts = self.model.plant.starts[:-1]
            read = np.logical_or.reduceat(evidence != 1, starts)
            self._widen(read, np.add.reduceat(evidence > 0, starts) == 1)
        stage, before = self._stage, self._belief
        if steps > 1 and before[STEPS]:
            before = stage.wait(before, steps - 1)
        after = before.copy()
        stage.engine.advance(after, evidence)
        self._belief = after
        return Snapshot(stage, before, after, observation)

    def run(self, logs: Any, **options: Any) -> Any:
        """A column "node=state" for each state of each health node, and a row for each sample.

        With `details=True`, `surprise` and `flagged` follow. Other options are those of
        `LogOptions`, such as `time` and `run`.
        """
        model, details = self.model, options.pop("details", False)
        log = encode_logs(model.samples, logs, LogOptions.of(options))
        results = log.in_input_order(_health_and_likelihood(model, log.readings))
        impossible = results[-1] == -np.inf
        if not details:
            if len(rows := np.flatnonzero(impossible) + 1):
                message = f"the model rules out the readings in row {listing(rows)}; left out"
                warnings.warn(message, NetworkWarning, stacklevel=2)
            return like_array(logs, results[:-1].T, model.columns)
        columns = dict(zip(model.columns, results, strict=False))
        flags = {"surprise": 0 - results[-1] / math.log(2), "flagged": impossible | log.flagged}
        return like(logs, columns | flags)

    def smooth(self, logs: Any, **options: Any) -> Any:
        """As `run`, but each row's belief is given its whole run, later rows included."""
        log = encode_logs(self.model.samples, logs, LogOptions.of(options))
        rows, separating = slice(None), self.model.plant.can_separate
        known = log.readings.nodes_always_read(rows) & separating
        engine = self.model.stage(log.readings.nodes_read(rows), known).engine
        results = log.in_input_order(smooth(engine, log.readings))
        return like_array(logs, results.T, self.model.columns)

    def state(self) -> State:
        kept = {"belief": self._belief, "read": self._read, "known": self._known}
        kept["model"] = self.model.fingerprint
        kept |= self._formulas.state() if self._formulas else {}
        return {name: array.copy() for name, array in kept.items()}

    def restore(self, state: State) -> None:
        model = self.model
        try:
            belief, read = np.array(state["belief"], float), np.array(state["read"], bool)
            known = np.array(state["known"], bool) if "known" in state else np.zeros_like(read)
            fingerprint = state["model"]
        except (KeyError, TypeError, ValueError):
            raise FaultwiseError("this is no saved belief; give what state() returned") from None
        foreign = (
            "this belief was saved under another model, method or options; use those, or reset"
        )
        is_shaped = belief.ndim == 1 and read.shape == known.shape == self._read.shape
        if not (is_shaped and np.array_equal(fingerprint, model.fingerprint)):
            raise FaultwiseError(foreign)
        known &= model.plant.can_separate
        stage = model.stage(read, known) if belief[STEPS : STEPS + 1].any() else model.whole
        size, lacking = stage.engine.hypothesis_size, len(stage.start) - len(belief)
        if size and lacking % size == 0 and 0 < lacking // size < model.options.hypotheses:
            belief = stage.engine.padded(belief, lacking // size)
        if belief.shape != stage.start.shape:
            raise FaultwiseError(foreign)
        if not stage.engine.is_valid(belief):
            raise FaultwiseError("this saved belief is damaged; start again from a reset monitor")
        if self._formulas:
            self._formulas.restore(state)
        self._stage, self._belief, self._read, self._known = stage, belief, read, known

    def segments(self, readings: Readings) -> Iterator[tuple[slice, FilterStage]]:
        """A log's rows, cut at long gaps and where the stage may change.

        `follow` each before taking the next.
        """
        cuts = {0, len(readings.elapsed), *np.flatnonzero(readings.elapsed > SHORT_GAP).tolist()}
        if self.model.is_staged:
            cuts.update(readings.change_points(self.model.plant.can_separate))
        for rows in starmap(slice, pairwise(sorted(cuts))):
            if self.model.is_staged and readings.elapsed[rows.start] == 0:
                self.reset()
            if self.model.is_staged and self._may_widen():
                read = readings.nodes_read(slice(rows.start, rows.start + 1))
                self._widen(read, read)
            yield rows, self._stage

    def follow(self, readings: Readings, wanted: Ints) -> Floats:
        """These entries of the belief, with a column for each row."""
        engine, belief, elapsed = self._stage.engine, self._belief.copy(), readings.elapsed.copy()
        if elapsed[0] > SHORT_GAP:
            engine.wait(belief, int(elapsed[0]) - 1)
            elapsed[0] = 1
        self._belief, found = belief, np.empty((len(wanted), len(elapsed)))
        engine.follow(belief, readings._replace(elapsed=elapsed), wanted, found)
        return found

    def _may_widen(self) -> bool:
        return self.method == "exact" or not self._belief[STEPS]

    def _widen(self, read: Bools, hard: Bools) -> None:
        """Move to the stage whose clusters can take a sample of these nodes, some `hard`."""
        steps, engine, known = self._belief[STEPS], self._stage.engine, self._known
        if read.any() and (known > hard).any():
            # After the first readings, one unread node ends all separation, to bound the compiling.
            self._known = known & hard & ~self._read.any()
        elif steps and not (read > self._read).any():
            return
        self._read = self._read | read
        stage = self.model.stage(self._read, self._known)
        if not steps:
            self._belief = stage.start
        elif stage is not self._stage and isinstance(engine, ClusterEngine):
            self._belief = stage.engine.adopt(engine.joints(self._belief), steps)
        self._stage = stage


def _health_and_likelihood(model: CompiledNetwork, readings: Readings) -> Floats:
    """The health marginals and then the log likelihood, with a column for each row."""
    follower = NetworkFilter(model)
    parts = [
        follower.follow(readings.of_rows(rows), np.append(stage.marginals, LOG_LIKELIHOOD))
        for rows, stage in follower.segments(readings)
    ] or [np.empty((len(model.columns) + 1, 0))]
    return parts[0] if len(parts) == 1 else np.hstack(parts)
