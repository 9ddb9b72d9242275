"""What is known before a search, as arrays over numbered variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats
from faultwise.errors import FaultwiseError
from faultwise.network.model import causal_order

Parents = tuple[tuple[int, ...], ...]
"""A graph: the parents of each target."""

MOST_VARIABLES = 5000
_MOST_PARENTS = 48


class Rules(NamedTuple):
    """Constraints as kernels read them, indexed [child, parent]."""

    bonus: Floats
    """Minus infinity for a forbidden arc."""
    required: Bools
    max_parents: int


@dataclass(frozen=True, eq=False)
class Constraints:
    """Matrices are indexed [parent, child], and need columns for the targets only."""

    targets: int | None = None
    """The variables from this one on are given: they may be parents, never children."""
    allowed: Bools | None = None
    required: Bools | None = None
    start: Bools | None = None
    prior: Floats | None = None
    """Added to the score for each arc present, in nats."""
    max_parents: int | None = None
    names: Sequence[str] = ()
    """For messages."""

    def resolve(self, variables: int) -> tuple[Rules, Parents]:
        """Check for contradictions, and give the rules and the graph to start from."""
        targets = variables if self.targets is None else self.targets
        if variables > MOST_VARIABLES:
            raise FaultwiseError(f"{variables} variables; a search takes {MOST_VARIABLES} at most")
        if not 0 < targets <= variables:
            raise FaultwiseError(f"targets must be from 1 to {variables}, not {targets}")
        limit = _MOST_PARENTS if self.max_parents is None else self.max_parents
        if limit < 0:
            raise FaultwiseError(f"max_parents must be 0 or more, not {limit}")
        shape = (targets, variables)
        bonus = self._by_child("prior", shape, np.float64)
        if self.prior is not None and not np.isfinite(bonus).all():
            raise FaultwiseError("a prior must be finite; require or forbid the arc instead")
        if self.allowed is not None:
            bonus[~self._by_child("allowed", shape, np.bool_)] = -np.inf
        bonus[range(targets), range(targets)] = -np.inf
        rules = Rules(bonus, self._by_child("required", shape, np.bool_), int(limit))
        if self.required is None and self.start is None:
            return rules, ((),) * targets
        self._check(rules.required, rules, "the required arcs")
        start = self._by_child("start", shape, np.bool_) | rules.required
        together = " with the required arcs" if rules.required.any() else ""
        return rules, self._check(start, rules, "the start graph" + together)

    def _by_child(self, field: str, shape: tuple[int, int], kind: Any) -> Any:
        given, (targets, variables) = getattr(self, field), shape
        if given is None:
            return np.zeros(shape, kind)
        if np.shape(given) not in {(variables, targets), (variables, variables)}:
            raise FaultwiseError(f"{field} has shape {np.shape(given)}; give {shape[::-1]}")
        return np.array(np.asarray(given)[:, :targets].T, kind, order="C")

    def _check(self, arcs: Bools, rules: Rules, what: str) -> Parents:
        parents = tuple(tuple(np.flatnonzero(row).tolist()) for row in arcs)
        named = {self.name(child): map(self.name, own) for child, own in enumerate(parents)}
        causal_order(named, place=f"{what}: ")
        for child, parent in np.argwhere(arcs & np.isinf(rules.bonus)):
            raise FaultwiseError(
                f"{what}: {self.name(parent)} -> {self.name(child)} is forbidden or runs against "
                "the tiers; drop one of the two rules"
            )
        for child in np.flatnonzero(arcs.sum(axis=1) > rules.max_parents).tolist():
            raise FaultwiseError(
                f"{what}: {self.name(child)} has {len(parents[child])} parents, and the limit is "
                f"{rules.max_parents}; raise the limit or drop an arc"
            )
        return parents

    def name(self, variable: int) -> str:
        return self.names[variable] if self.names else f"variable {variable}"
