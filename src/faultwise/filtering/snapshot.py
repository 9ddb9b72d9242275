"""What a monitor believes after one sample, and the questions that a maintainer asks of it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from faultwise.arrays import Bools, Floats
from faultwise.circuit.program import log_of
from faultwise.circuit.questions import (
    Explanation,
    NextTest,
    candidate_costs,
    explanation,
    marginal_map,
    rank_tests,
)
from faultwise.circuit.states import Fault, Posteriors
from faultwise.filtering.engines.engine import LOG_LIKELIHOOD, Observation, check_steps
from faultwise.filtering.model import CompiledNetwork, FilterStage

# Among hundreds of uncertain nodes the bound is loose, so `explain` settles for the best found.
_MOST_BRANCHES = 2000


class Snapshot(Posteriors):
    """snapshot[node][state] is P(node = state | the samples so far). Later steps leave it as it is.

    The health nodes are known already. The others are computed together when one is first read.
    """

    def __init__(self, stage: FilterStage, before: Floats, after: Floats, observation: Observation):
        self._stage, self._before, self._after = stage, before, after
        self._offered, self._unknown = observation
        self._health = stage.health
        self._numbers: Any = after.data

    def __getitem__(self, name: str) -> dict[str, float]:
        # Most nodes have two or three states, and a literal is made in a third of zip's time.
        numbers = self._numbers
        match self._health.get(name):
            case first, i, second, j, third, k:
                return {first: numbers[i], second: numbers[j], third: numbers[k]}
            case first, i, second, j:
                return {first: numbers[i], second: numbers[j]}
            case None:
                return super().__getitem__(name)
            case known:
                return dict(zip(known[::2], numbers[known[1] : known[-1] + 1]))  # noqa: B905

    def __reduce__(self) -> tuple[Any, ...]:
        return Posteriors, (self._index, self.probabilities, self.log_probability)

    @property
    def model(self) -> CompiledNetwork:
        return self._stage.model

    @property
    def health(self) -> Floats:
        """The probabilities that `Monitor.run` gives as one row."""
        return self._after[self._stage.marginals]

    @property
    def _index(self) -> Any:  # type: ignore[override]
        return self.model.plant.index

    @cached_property
    def probabilities(self) -> Sequence[float]:  # type: ignore[override]
        return self._stage.infer(self._before, self.evidence).probabilities

    @property
    def log_probability(self) -> float:  # type: ignore[override]
        """log P(this sample | the earlier ones)."""
        return float(self._after[LOG_LIKELIHOOD])

    @property
    def impossible(self) -> bool:
        """Whether the model rules this sample out. The belief then went on without it."""
        return self.log_probability == -np.inf

    @property
    def unknown(self) -> tuple[str, ...]:
        """A message for each value that is no state of its node, and was taken as missing."""
        return self._unknown

    @property
    def flagged(self) -> bool:
        return self.impossible or bool(self.unknown)

    @cached_property
    def evidence(self) -> Floats:
        """The likelihood of each state of each node, as far as it was taken in."""
        return self._stage.engine.accepted(self._after, self._offered)

    def faults(self, among: Mapping[str, str | Iterable[str]] | None = None) -> list[Fault]:
        """The fault states, or those that `among` gives by node, likeliest first."""
        return super().faults(self.model.faults if among is None else among)

    def explain(self, nodes: str | Iterable[str] | None = None) -> Explanation:
        """The most probable joint state of the nodes that can fail, or of `nodes`."""
        index, faults = self.model.plant.index, self.model.faults
        positions = index.find(faults if nodes is None else nodes)
        found = explanation(index, *marginal_map(index, self.given, positions, _MOST_BRANCHES)[:2])
        present = {name: s for name, s in found.states.items() if s in faults.get(name, ())}
        return Explanation(found.states, found.probability, present)

    def next_tests(
        self,
        tests: Iterable[str] | Mapping[str, float] | None = None,
        about: str | Iterable[str] | None = None,
    ) -> list[NextTest]:
        """What to read next, by the information about the faults that it gives for its cost.

        `tests` names nodes, or gives a cost for each. By default they are the unread nodes that
        the network marks as observations or, failing any, all that cannot fail.
        """
        index = self.model.plant.index
        targets = index.find(self.model.faults if about is None else about)
        costs = candidate_costs(index, log_of(self.evidence), targets, tests)
        return rank_tests(index, self.given, np.zeros(len(self.evidence)), targets, costs)

    def forecast(self, steps: int = 1) -> "Snapshot":
        """The belief some steps from now, if nothing more is read."""
        stage, nothing = self._stage, self.model.plant.no_evidence()
        before = stage.wait(self._after, check_steps(steps) - 1)
        after = before.copy()
        stage.engine.advance(after, nothing)
        return Snapshot(stage, before, after, (nothing, ()))

    def given(self, log_indicators: Floats) -> Posteriors:
        """The posteriors if more were known of this step. Their probability is of that alone."""
        answer = self._stage.infer(self._before, self.evidence * np.exp(log_indicators))
        answer.log_probability -= self._log_accepted
        return answer

    def restrict(self, allowed: Bools) -> tuple[Floats, Floats]:
        """`Stage.restrict`, for one row. If the belief lacks the joint, the step is run again."""
        if self._stage.engine.holds_joint:
            return self._stage.restrict(self._after[None], allowed)
        known, entries = np.zeros(len(self.evidence)), self.model.health_entries
        known[entries] = log_of(1.0 * allowed[0])
        answer = self.given(known)
        return np.array([answer.probability]), np.array([answer.probabilities])[:, entries]

    @cached_property
    def _log_accepted(self) -> float:
        if not self.impossible:
            return self.log_probability
        found = self._stage.infer(self._before, self.evidence).log_probability
        return found if found > -np.inf else 0.0
