"""Arc strengths by the bootstrap: how surely the data support each arc."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faultwise.cores import usable_cores
from faultwise.errors import FaultwiseError
from faultwise.logs import LogOptions, Table
from faultwise.logs.options import DEFAULTS
from faultwise.progress import silent
from faultwise.structure.comparison import equivalence_class
from faultwise.structure.dataset import BINS, Dataset, read_dataset
from faultwise.structure.knowledge import Arc, Knowledge
from faultwise.structure.learner import Settings, earlier, structure_of
from faultwise.structure.scores.autocorrelation import effective_sample_size

_MOST_THREADS = 8
"""By default, since each thread has a cache of its own."""


@dataclass(frozen=True)
class ArcStrength:
    parent: str
    child: str
    strength: float
    """The share of resamples that join the two."""
    direction: float
    """Of those, the share that point this way. An arc that may point either way counts half."""


def arc_strength(
    table: Table | Sequence[Table],
    resamples: int = 100,
    *,
    threads: int | None = None,
    dynamic: bool = False,
    bins: int = BINS,
    options: LogOptions = DEFAULTS,
    **settings: Any,
) -> list[ArcStrength]:
    """Learn from rows drawn with replacement, and list every pair ever joined, strongest first.

    Where successive rows are alike, a resample has their effective sample size.
    """
    chosen = Settings.of(**settings)
    dataset = read_dataset(table, options, bins=bins, dynamic=dynamic)
    return strengths_of(dataset, chosen, resamples, threads)


def strengths_of(
    dataset: Dataset, settings: Settings, resamples: int, threads: int | None = None
) -> list[ArcStrength]:
    threads = min(usable_cores(), _MOST_THREADS) if threads is None else threads
    if min(resamples, threads) < 1:
        raise FaultwiseError(f"resamples and threads must be 1 or more, not {resamples}, {threads}")
    weights: Counter[Arc] = Counter()
    later = dataset.later_rows
    size = effective_sample_size(dataset.codes) if later is None else len(later)
    pool = ThreadPoolExecutor(threads)
    try:
        graphs = pool.map(lambda draw: _resampled(dataset, settings, size, draw), range(resamples))
        for done, arcs in enumerate(graphs, 1):
            weights.update({arc: 1 if arc[::-1] in arcs else 2 for arc in arcs})
            settings.progress(f"learned from {done} resamples", done / resamples)
    finally:
        pool.shutdown(cancel_futures=True)
    strengths = [
        ArcStrength(*arc, (weight + back) / 2 / resamples, weight / (weight + back))
        for arc, weight in sorted(weights.items())
        if (weight, arc[::-1]) > (back := weights[arc[::-1]], arc)
    ]
    return sorted(strengths, key=lambda arc: -arc.strength)


def _resampled(dataset: Dataset, settings: Settings, size: int, draw: int) -> set[Arc]:
    random = np.random.default_rng([settings.seed, draw])
    if dataset.later_rows is None:
        drawn = random.integers(dataset.codes.shape[1], size=size)
        dataset = replace(dataset, codes=dataset.codes[:, drawn], series=None)
    else:
        drawn = random.choice(dataset.later_rows, size)
        dataset = replace(dataset, later_rows=drawn, first_rows=drawn[:0])
    seed = int(random.integers(1 << 32))
    found = structure_of(dataset, replace(settings, seed=seed, progress=silent))
    arcs = {*found.arcs, *((earlier(parent), child) for parent, child in found.temporal_arcs)}
    # An arc is reversible only if the reversed one would have been open to the search.
    names, knowledge = dataset.names, settings.knowledge or Knowledge()
    rules, _ = knowledge.constraints(names, list(map(earlier, names))).resolve(2 * len(names))
    places = {name: place for place, name in enumerate(names)}
    return arcs | {
        (parent, child)
        for parent, child in equivalence_class(arcs) - arcs
        if child in places
        and np.isfinite(rules.bonus[places[child], places[parent]])
        and not rules.required[places[parent], places[child]]
    }
