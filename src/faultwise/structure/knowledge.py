"""What is known of a graph before the search: `Knowledge` by name, `Constraints` as arrays."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

from faultwise.arrays import Bools, Floats
from faultwise.errors import FaultwiseError, suggestion
from faultwise.graphs import reachable
from faultwise.network.model import causal_order

Arc = tuple[str, str]
"""A parent and its child."""
Parents = tuple[tuple[int, ...], ...]
"""A graph: the parents of each target."""

MOST_VARIABLES = 5000
_MOST_PARENTS = 48


def parents_in(arcs: Bools) -> Parents:
    """The graph of a matrix indexed [child, parent]."""
    return tuple(tuple(np.flatnonzero(row).tolist()) for row in arcs)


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
        parents = parents_in(arcs)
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


@dataclass(frozen=True)
class Knowledge:
    start: Collection[Arc] = ()
    """The graph that the search starts from, and is free to change."""
    required: Collection[Arc] = ()
    forbidden: Collection[Arc] = ()
    tiers: Sequence[Collection[str]] = ()
    """No arc runs from a later tier to an earlier one. Variables in no tier are free."""
    max_parents: int | None = None
    prior: Mapping[Arc, float] = field(default_factory=dict)
    """Added to the score for each arc present, in nats."""

    def __or__(self, other: "Knowledge") -> "Knowledge":
        """Both at once: priors add up, and the lower parent limit holds."""
        if self.tiers and other.tiers:
            raise FaultwiseError("both sets of knowledge have tiers; give them in one")
        limits = [limit for limit in (self.max_parents, other.max_parents) if limit is not None]
        arcs = (*self.prior, *other.prior)
        return Knowledge(
            start=(*self.start, *other.start),
            required=(*self.required, *other.required),
            forbidden=(*self.forbidden, *other.forbidden),
            tiers=self.tiers or other.tiers,
            max_parents=min(limits, default=None),
            prior={arc: self.prior.get(arc, 0) + other.prior.get(arc, 0) for arc in arcs},
        )

    def advised(self, advice: "Knowledge") -> "Knowledge":
        """As `|`, but without those of the advice's starting arcs that these rules exclude."""
        ranks = {name: rank for rank, tier in enumerate(self.tiers) for name in _members(tier)}
        forbidden = set(map(tuple, self.forbidden))
        graph = {tuple(arc) for arc in (*self.start, *self.required, *advice.required)}
        parents: dict[str, set[str]] = defaultdict(set)
        for arc in graph:
            parents[arc[-1]].add(arc[0])
        kept = []
        for parent, child in advice.start:
            backwards = ranks.get(parent, -1) > ranks.get(child, len(self.tiers))
            full = self.max_parents is not None and len(parents[child]) >= self.max_parents
            if backwards or full or (parent, child) in forbidden:
                continue
            # The advice alone has no cycle.
            may_cycle = self.start or self.required
            if not (may_cycle and child in reachable([parent], parents.__getitem__)):
                parents[child].add(parent)
                kept.append((parent, child))
        return self | replace(advice, start=kept)

    def constraints(self, names: Sequence[str], given: Sequence[str] = ()) -> Constraints:
        """The same as arrays, over `names` and then the `given` ones, which have no parents."""
        places = {name: place for place, name in enumerate((*names, *given))}

        def place(name: str, what: str) -> int:
            # A frame's columns may be numbers, which become names.
            if (name := str(name)) not in places:
                raise FaultwiseError(
                    f"{what}: there is no variable {name!r}; {suggestion(name, places)}"
                )
            return places[name]

        def matrix(arcs: Collection[Arc], what: str, values: Any = True) -> Any:
            if not arcs:
                return None
            for arc in arcs:
                if isinstance(arc, str) or len(arc) != 2:
                    raise FaultwiseError(f"{what}: {arc!r} is no arc; give (parent, child) pairs")
                if place(arc[1], what) >= len(names):
                    raise FaultwiseError(f"{what}: {arc[1]} can have no parents; drop that arc")
            filled = np.zeros((len(places), len(names)), np.asarray(values).dtype)
            parents, children = ([place(arc[end], what) for arc in arcs] for end in (0, 1))
            filled[parents, children] = values
            return filled

        barred = matrix(self.forbidden, "forbidden arcs")
        if self.tiers:
            ranks = np.full(len(places), np.nan)
            for rank, tier in enumerate(self.tiers):
                for name in _members(tier):
                    if not np.isnan(ranks[place(name, "tiers")]):
                        raise FaultwiseError(f"tiers: {name} is in two tiers; keep it in one")
                    ranks[place(name, "tiers")] = rank
            backwards = ranks[:, None] > ranks[: len(names)]
            barred = backwards if barred is None else barred | backwards
        return Constraints(
            targets=len(names),
            allowed=None if barred is None else ~barred,
            required=matrix(self.required, "required arcs"),
            start=matrix(self.start, "the start graph"),
            prior=matrix(self.prior, "the prior", list(map(_nats, self.prior.values()))),
            max_parents=self.max_parents,
            names=(*names, *given),
        )


def _nats(prior: Any) -> float:
    if not isinstance(prior, SupportsFloat):
        raise FaultwiseError(f"the prior: {prior!r} is no number; give each arc its nats")
    return float(prior)


def _members(tier: Collection[str]) -> Collection[str]:
    return [tier] if isinstance(tier, str) else dict.fromkeys(tier)
