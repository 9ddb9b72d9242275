"""Run a search over numbered variables, to its end, a deadline or an interruption."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import SupportsFloat

from faultwise.errors import FaultwiseError, suggestion
from faultwise.progress import Progress, silent
from faultwise.structure.knowledge import Constraints, Parents
from faultwise.structure.methods.climbing import Steps, hill_climb
from faultwise.structure.methods.immune import immune_search
from faultwise.structure.methods.published import PublishedSettings, published_search
from faultwise.structure.scores.cache import (
    NO_FAMILY,
    CacheFullError,
    Score,
    families_of,
    new_cache,
    parents_of,
    score_of,
)
from faultwise.structure.scores.discrete import MOST_CELLS, DiscreteScore
from faultwise.structure.scores.gaussian import GaussianScore

METHODS = ("immune", "hill-climb", "published")
Method = str | PublishedSettings

INTERRUPTED = "was interrupted"
OUT_OF_TIME = "ran out of time"

_MANY_ROWS = 300_000
_SAMPLE_ONE_IN = 16
_EFFORT_AFTER_DRAFT = 0.15


@dataclass(frozen=True)
class SearchResult:
    parents: Parents
    score: float
    """Includes the prior of the arcs present."""
    stopped: str
    """Completes "the search ..."."""
    families: int
    """How many families were scored, each with all its neighbours."""
    moves: int

    @property
    def interrupted(self) -> bool:
        return self.stopped == INTERRUPTED


def search(
    score: Score,
    constraints: Constraints | None = None,
    method: Method = "immune",
    *,
    seed: int = 0,
    effort: float = 1.0,
    seconds: float | None = None,
    progress: Progress = silent,
) -> SearchResult:
    """Find a graph that scores well. At the deadline or on Ctrl-C, give the best one so far."""
    _check(method, seed, effort, seconds)
    constraints = constraints or Constraints()
    method = PublishedSettings() if method == "published" else method
    if isinstance(method, PublishedSettings) and constraints.max_parents is None:
        constraints = replace(constraints, max_parents=method.gene_length)
    rules, start = constraints.resolve(len(score))
    if isinstance(score, GaussianScore) and score.most_parents < rules.max_parents:
        rules = rules._replace(max_parents=max(score.most_parents, *map(len, start)))
    cache = new_cache(score, rules)
    best = families_of(cache, start)
    for child in (best == NO_FAMILY).nonzero()[0]:
        raise FaultwiseError(
            f"with its required and starting parents, the table of {constraints.name(child)} "
            f"would have over {MOST_CELLS:,} cells; give it fewer parents or states"
        )
    rows = 1 if isinstance(score, GaussianScore) else score.codes.shape[1]
    seconds = math.inf if seconds is None else seconds
    draft = None
    if method == "immune" and isinstance(score, DiscreteScore) and rows >= _MANY_ROWS:
        # Most of a graph shows in a sample, where a family costs a fraction as much.
        began, sample = time.monotonic(), score.sampled(rows // _SAMPLE_ONE_IN, seed)

        def report(_: str, share: float) -> None:
            progress("searching a sample of the rows", share / 2)

        draft = search(
            sample, constraints, seed=seed, effort=effort, seconds=seconds / 2, progress=report
        )
        best = max(best, families_of(cache, draft.parents), key=partial(score_of, cache))
        seconds, effort = max(seconds - (time.monotonic() - began), 0), effort * _EFFORT_AFTER_DRAFT
    if isinstance(method, PublishedSettings):
        steps = published_search(cache, rules, best, int(seed), method)
    elif method == "immune":
        steps = immune_search(cache, rules, best, seed, effort, rows)
    else:
        steps = hill_climb(cache, best)
    if draft and draft.interrupted:
        stopped = INTERRUPTED
    else:
        stopped = _run(steps, seconds, progress, drafted=draft is not None)
    progress(f"the search {stopped}", 1.0)
    families, _, moves = cache.work[0].item()
    return SearchResult(
        parents_of(cache, best), score_of(cache, best), stopped, families - 1, moves
    )


def _check(method: Method, seed: int, effort: float, seconds: float | None) -> None:
    if not isinstance(method, PublishedSettings) and method not in METHODS:
        raise FaultwiseError(f"no search is called {method!r}; {suggestion(method, METHODS)}")
    if not (isinstance(effort, SupportsFloat) and 0 < effort < math.inf):
        raise FaultwiseError(f"effort must be above 0, not {effort!r}")
    if seconds is not None and not (isinstance(seconds, SupportsFloat) and seconds >= 0):
        raise FaultwiseError(f"seconds must be 0 or more, not {seconds!r}")
    check_seed(seed)


def check_seed(seed: int) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise FaultwiseError(f"seed must be 0 or more, and whole, not {seed!r}")


def _run(steps: Steps, seconds: float, progress: Progress, drafted: bool) -> str:
    deadline = None
    try:
        # The first step may have to wait for the compiler, which is no part of the search.
        share, deadline = next(steps), time.monotonic() + seconds
        while time.monotonic() < deadline:
            progress("searching for the structure", min((share + drafted) / (1 + drafted), 0.99))
            share = next(steps)
    except StopIteration as end:
        return end.value
    except KeyboardInterrupt:
        # With no graph yet, an empty one must not pass for a result.
        if deadline is None and not drafted:
            raise
        return INTERRUPTED
    except CacheFullError:
        return "filled its cache"
    return OUT_OF_TIME
