"""Following a plant with a fitted model, sample by sample."""

import ctypes
import sys
import warnings
from math import isnan
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from faultwise.diagnoser.binding import BoundKernel, in_one_block, span_of
from faultwise.diagnoser.episodes import NOT_ASSESSED
from faultwise.diagnoser.evidence.coverage import NEW_LOAD, UNSETTLED
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.hypotheses.likelihood import MODES
from faultwise.diagnoser.model import Memory, RowEvidence, Scratch
from faultwise.diagnoser.results.decision import SYMPTOMS
from faultwise.diagnoser.results.wording import WORDS_START, Wording
from faultwise.diagnoser.stepping import DIAGNOSE, Batch, Results, follow
from faultwise.diagnoser.storage import state1
from faultwise.errors import FaultwiseError, LogWarning, listing
from faultwise.filtering.fault_sets import NONE
from faultwise.filtering.protocol import Sample, State
from faultwise.logs import SampleReader
from faultwise.logs.names import match_columns


class _FollowerState(NamedTuple):
    """The arguments of `follow` that each follower has for itself."""

    memory: Memory
    rows: Batch

    @classmethod
    def of(cls, fitted: Fitted) -> "_FollowerState":
        values = np.zeros((1, len(fitted.layout.signals)))
        return cls(
            Memory.of(fitted.model, fitted.inputs),
            Batch(values, np.zeros(1), np.zeros(0, np.int64)),
        )


class _ModelState:
    """What the followers of one model have in common. Each adds a copy of `fresh`."""

    def __init__(self, fitted: Fitted) -> None:
        model = fitted.model
        self.fresh, (memory, rows) = in_one_block(_FollowerState.of(fitted))
        work = Scratch.of(model), rows, RowEvidence.of(model), Results.of(model, 1)
        self.kernel = BoundKernel(follow, (model, memory, *work, np.array([DIAGNOSE])), self.fresh)
        self.row, self.steps, self.decision, self.probabilities = (
            span_of(array, self.fresh)
            for array in (rows.values, rows.steps, memory.decision, memory.probabilities)
        )
        self._memory, self._context, self._loads = memory, model.healthy.context, len(model.loads)

    def is_sound(self, block: NDArray[np.uint8]) -> bool:
        """Compiled code checks no bounds, so the positions in a saved block are checked here."""

        def saved(array: NDArray[Any]) -> NDArray[Any]:
            return block[span_of(array, self.fresh)].view(array.dtype).reshape(array.shape)

        memory, (cycle, modes) = self._memory, self._context
        [place], [decision], belief = map(
            saved, (memory.observer.place, memory.decision, memory.belief)
        )
        [away] = saved(memory.excursion)
        faults, chances, count = belief["faults"], belief["chance"], len(memory.probabilities)
        reasons = self._loads if decision["status"] == NEW_LOAD else SYMPTOMS * len(memory.credits)
        [clock] = saved(memory.clock)
        limits = {"mode": len(MODES), "faults": count, "alternatives": count, "because": reasons}
        return bool(
            0 <= place["mode"] < len(modes.groups)
            and 0 <= place["cell"] < len(cycle.profile)
            and -1 <= place["step"] < len(cycle.values)
            and 0 <= decision["diagnosis"] < count
            and 0 <= decision["status"] <= UNSETTLED
            and all(
                -1 <= decision[field].min() <= decision[field].max() < most
                for field, most in limits.items()
            )
            and (not away["left"] or 0 <= away["load"] < self._loads)
            and clock["waited"] < 1
            and 0 <= clock["idle"] < 1e18
            and clock["is_under_way"] in (0, 1)
            and np.all((faults == NONE) | ((faults >= 0) & (faults < count)))
            and np.all(np.diff(faults) >= 0)
            and chances.min() >= 0
            and abs(chances.sum() - 1) < 1e-6
        )


_SHARED = WeakKeyDictionary[Fitted, _ModelState]()


def _shared_by(fitted: Fitted) -> _ModelState:
    # Only the interpreter lock keeps two threads out of one scratch space.
    if fitted not in _SHARED or not getattr(sys, "_is_gil_enabled", lambda: True)():
        shared = _SHARED[fitted] = _ModelState(fitted)
        return shared
    return _SHARED[fitted]


class Follower:
    """One asset's belief, in one block of bytes. Its cost and memory do not grow with time."""

    method = "hypotheses"

    def __init__(self, fitted: Fitted, wording: Wording, reader: SampleReader, run: Any) -> None:
        self._fitted, self._words = fitted, wording.of_bytes
        self._reader, self.run = reader, run
        shared = self._shared = _shared_by(fitted)
        self._block = shared.fresh.copy()
        self._follow, self._address = shared.kernel.call, ctypes.c_void_p(self._block.ctypes.data)
        block = self._block.data
        self.row: Any = block[shared.row].cast("d")
        """The last sample's readings, with NaN where one is missing."""
        self._steps = block[shared.steps].cast("d")
        self._numbers = block[shared.decision][:WORDS_START].cast("d")
        self._decision = block[shared.decision][WORDS_START:]
        self._states = [at for at, signal in enumerate(fitted.layout.signals) if signal.states]
        self.reset()

    def reset(self) -> None:
        self._block[:] = self._shared.fresh
        self._started = False
        self._time: float | None = None
        self._run: str | None = None

    def step(self, sample: Sample, steps: float | None = None) -> dict[str, Any]:
        """Diagnose a sample that comes `steps` periods after the last, or when its time says."""
        reader = self._reader
        if not self._started:
            self._check_keys(sample)
        time, run = reader.time(sample), reader.run(sample)
        if steps is None:
            steps = reader.elapsed(self._time, time)
        elif not (isinstance(steps, int | np.integer) and 1 <= steps < 2**31):
            raise FaultwiseError(f"steps must be a whole number, 1 or more, not {steps!r}")
        if run is not None and run != self._run:
            self._started, self._time, self._run = False, None, run
        if time is not None:
            self._time = time
        reply = self.answer(sample, steps, {})
        for position in self._states:
            if isnan(self.row[position]):
                self._flag(sample)
                break
        return reply

    def _check_keys(self, sample: Sample) -> None:
        """Wrong keys would leave a plant healthy for ever, so the first sample's are checked."""
        if not hasattr(sample, "keys"):
            raise FaultwiseError(
                f"a sample is a dictionary of column and value, not a {type(sample).__name__}"
            )
        names, keys = self._reader.layout.names, [str(key) for key in dict(sample)]
        if keys and not match_columns(names, keys):
            message = (
                f"The sample has none of the signals {listing(names, 4)}, but {listing(keys, 4)}"
            )
            warnings.warn(message, LogWarning, stacklevel=3)

    def _flag(self, sample: Sample) -> None:
        if names := self._reader.unreadable(sample):
            warnings.warn(f"Cells taken as missing: {listing(names)}", LogWarning, stacklevel=3)

    def answer(self, sample: Sample, steps: float, reply: dict[str, Any]) -> dict[str, Any]:
        """`step` for a caller that keeps the clock itself. The diagnosis is added to `reply`."""
        self._reader.read(sample, self.row)
        self._steps[0] = steps if self._started else 0
        self._follow(self._address)
        self._started = True
        words = self._words(self._decision.tobytes())
        reply["diagnosis"], reply["probability"] = words[0], self._numbers[0]
        _, reply["mode"], reply["faults"], reply["alternatives"], reply["because"] = words
        size = self._numbers[1]
        reply["size"] = size if size == size and words[0] != NOT_ASSESSED else None
        return reply

    def probabilities(self) -> dict[str, float]:
        """Of health and of each fault, after the last sample."""
        chances = self._block[self._shared.probabilities].view(np.float64).tolist()
        found: dict[str, float] = {}
        for name, chance in zip(self._fitted.candidates, chances, strict=True):
            found[name] = max(chance, found.get(name, 0.0))
        return found

    def state(self) -> State:
        clock = np.array([self._started, np.nan if self._time is None else self._time], np.float64)
        return {
            "memory": self._block.copy(),
            "clock": clock,
            "run": np.array(self._run or ""),
            "model": np.frombuffer(self._fitted.fingerprint, np.uint8).copy(),
        }

    def restore(self, state: State) -> None:
        owner = np.asarray(state.get("model", ())).tobytes()
        clock = np.asarray(state.get("clock", ()))
        is_own = owner == self._fitted.fingerprint
        if not (is_own or owner.hex() in self._fitted.ancestors):
            raise FaultwiseError("this state belongs to another model; start afresh")
        # An updated model has other relations, so it keeps only the clock and the run.
        block = self._block_in(state) if is_own else self._shared.fresh
        whole = block.dtype == np.uint8 and block.shape == self._block.shape
        whole = whole and clock.dtype == float and clock.shape == (2,) and not np.isinf(clock[1])
        if not (whole and self._shared.is_sound(block)):
            raise FaultwiseError("this state is damaged; start afresh")
        started, time = clock.tolist()
        self._block[:] = block if started else self._shared.fresh
        self._started, self._time = bool(started and is_own), None if np.isnan(time) else time
        self._run = str(state.get("run", "")) or None

    def _block_in(self, state: State) -> NDArray[Any]:
        """Empty if there is none that fits."""
        if "memory" in state or "belief" not in state:
            return np.ascontiguousarray(state.get("memory", ()))
        block, own = in_one_block(_FollowerState.of(self._fitted))
        try:
            state1.resume(self._fitted, np.ascontiguousarray(state["belief"]), own.memory)
        except (ValueError, TypeError):
            return block[:0]
        return block
