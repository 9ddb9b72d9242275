"""BIC, BDeu and K2 of a family and of all families one parent away, from one pass over the rows.

The rows are sorted by their cell in the family's table. Tallying one cell's rows then gives that
cell's split by the states of every other variable, whatever the number of cells. A table of few
cells gets the same counts from intersections of sets of rows, without a sort.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.compiled import subkernel
from faultwise.errors import FaultwiseError, suggestion
from faultwise.structure.scores.autocorrelation import Autocorrelation, independent, penalise
from faultwise.structure.scores.counting import (
    count_shared,
    intersect,
    new_sets,
    pack,
    sets_of_states,
    tally_blocks,
)
from faultwise.structure.scores.records import as_int64, reserved

SCORES = ("bic", "bdeu", "k2")
_BIC, _BDEU, _K2 = range(3)
MOST_STATES = 255
MOST_CELLS = 1 << 20
"""No family has a larger table."""
_MOST_BYTES = 1 << 32
# Neighbouring rows often share a cell. Giving them separate counters lets their updates overlap.
_STREAMS = 4
# Sorting and tallying the rows takes about as long as so many intersections. A cell takes one for
# each state but a variable's last, and a few to find its own rows.
_INTERSECTIONS, _FOR_A_CELL = 1000, 8


class DiscreteData(NamedTuple):
    """The data as kernels read it, and their working space."""

    kind: int
    imagined_rows: float
    parameter_penalty: float
    """log(rows) / 2 for BIC, and otherwise 0."""
    codes: Ints
    starts: Ints
    """Variable v owns the states from starts[v] up to starts[v + 1]."""
    bits: Ints
    state_rows: Ints
    """Each state's set of rows."""
    cell_rows: Ints
    """Each cell's set of rows. A table whose cells do not fit here is sorted instead."""
    terms: Floats
    """n log n for BIC, and log n! for K2."""
    rows: Ints
    """Each row's bucket, and the rows in order of bucket."""
    ends: Ints
    counts: Ints
    """Per state: the count in this cell, under these parent states, and in all cells so far."""
    totals: Ints
    sums: Floats
    series: Autocorrelation


@dataclass(frozen=True, eq=False)
class DiscreteScore:
    """A score of complete discrete data: codes[variable, row] lies below sizes[variable]."""

    codes: Ints
    sizes: Ints
    kind: str = "bic"
    imagined_rows: float = 1.0
    """BDeu's equivalent sample size."""
    series: Autocorrelation | None = None
    """Where the rows follow in time."""

    def __post_init__(self) -> None:
        if self.kind not in SCORES:
            raise FaultwiseError(
                f"no score is called {self.kind!r}; {suggestion(self.kind, SCORES)}"
            )
        if not 0 < self.imagined_rows < math.inf:
            raise FaultwiseError(f"imagined_rows must be above 0, not {self.imagined_rows}")
        if self.codes.ndim != 2 or len(self.codes) != len(self.sizes) or not self.codes.size:
            raise FaultwiseError(
                f"codes have shape {self.codes.shape}; give {len(self.sizes)} variables by rows"
            )
        if self.codes.min() < 0 or (self.codes.max(axis=1) >= self.sizes).any():
            raise FaultwiseError("a code lies outside its variable's states; count them from 0")
        if self.series and self.series.lags.shape != (len(self), len(self.series.penalties)):
            raise FaultwiseError("series is of other variables; measure it on these codes")
        if np.max(self.sizes) > MOST_STATES:
            raise FaultwiseError(f"a variable has over {MOST_STATES} states; merge or bin them")
        if self.codes.shape[1] * int(np.sum(self.sizes)) > 8 * _MOST_BYTES:
            raise FaultwiseError("the table needs over 4 GB to count; use fewer rows or columns")

    def __len__(self) -> int:
        return len(self.sizes)

    def sampled(self, rows: int, seed: int) -> "DiscreteScore":
        """The same score on so many of the rows, drawn at random."""
        drawn = np.random.default_rng(seed).choice(self.codes.shape[1], rows, replace=False)
        # Of a row's neighbours in time, only this share is left.
        share, series = rows / self.codes.shape[1], self.series
        series = series and series._replace(penalties=series.penalties * share)
        return replace(self, codes=self.codes[:, np.sort(drawn)], series=series)

    def prepare(self) -> DiscreteData:
        """Fresh working space, for one thread."""
        rows = self.codes.shape[1]
        starts = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.sizes, out=starts[1:])
        few_cells = _INTERSECTIONS // (int(starts[-1]) - len(self) + _FOR_A_CELL)
        logs = np.arange(rows + MOST_STATES + 1.0)
        logs[0] = 1
        np.log(logs, out=logs)
        codes = np.require(self.codes, np.uint8, ["C", "W"])
        bits, totals = pack(codes, starts)
        return DiscreteData(
            kind=SCORES.index(self.kind),
            imagined_rows=float(self.imagined_rows),
            parameter_penalty=math.log(rows) / 2 if self.kind == "bic" else 0.0,
            codes=codes,
            starts=starts,
            bits=bits,
            state_rows=sets_of_states(codes, starts) if few_cells else new_sets(0, rows),
            cell_rows=new_sets(few_cells, rows),
            terms=logs.cumsum() if self.kind == "k2" else logs * np.arange(len(logs)),
            rows=np.empty((2, rows), np.uint32),
            ends=reserved(np.uint32, _STREAMS * MOST_CELLS + 1),
            counts=np.empty((3, len(totals)), np.uint32),
            totals=totals,
            sums=np.empty(len(totals)),
            series=self.series or independent(len(self)),
        )


@subkernel
def _size(data: DiscreteData, variable: int) -> int:
    return data.starts[variable + 1] - data.starts[variable]


@subkernel
def _count(data: DiscreteData, cell: int) -> int:
    return as_int64(data.ends[_STREAMS * (cell + 1)]) - as_int64(data.ends[_STREAMS * cell])


@subkernel
def _add_multiple(buckets: Ints, codes: Ints, stride: int) -> None:
    """Written inside its caller's loop, this one is not vectorised."""
    for row in range(len(buckets)):
        buckets[row] += np.uint32(stride) * codes[row]


@subkernel
def _sort_rows(data: DiscreteData, child: int, parents: Ints) -> None:
    """Sort the rows by cell, the child's state changing fastest, then the first parent's."""
    buckets, ordered, ends = data.rows[0], data.rows[1], data.ends[1:]
    for row in range(len(buckets)):
        buckets[row] = row % _STREAMS
    stride = _STREAMS
    for member in range(-1, len(parents)):
        variable = child if member < 0 else parents[member]
        _add_multiple(buckets, data.codes[variable], stride)
        stride *= _size(data, variable)
    for bucket in range(stride + 1):
        data.ends[bucket] = 0
    for row in range(len(buckets)):
        ends[buckets[row]] += 1
    filled = 0
    for bucket in range(stride):
        filled, ends[bucket] = filled + ends[bucket], filled
    for row in range(len(buckets)):
        bucket = buckets[row]
        place = ends[bucket]
        ends[bucket] = place + 1
        ordered[place] = row


@subkernel
def _intersect_rows(data: DiscreteData, child: int, parents: Ints) -> None:
    """Find each cell's set of rows, and where a sort would have ended it."""
    sets, cells = data.cell_rows, _size(data, child)
    for cell in range(cells):
        own = data.state_rows[data.starts[child] + cell]
        intersect(own, own, sets[cell])
    for parent in parents:
        # The first state comes last, since it overwrites the sets that are being split.
        for level in range(_size(data, parent) - 1, -1, -1):
            own = data.state_rows[data.starts[parent] + level]
            for cell in range(cells):
                intersect(sets[cell], own, sets[level * cells + cell])
        cells *= _size(data, parent)
    for cell in range(cells):
        count = count_shared(sets[cell], sets[cell])
        data.ends[_STREAMS * (cell + 1)] = data.ends[_STREAMS * cell] + count


@subkernel
def _term(data: DiscreteData, count: int, imagined: float) -> float:
    """What a cell adds to the score, and a row of the table takes from it.

    BIC: n log n. BDeu and K2: log Γ(a + n) - log Γ(a), where a counts the imagined rows.
    """
    if data.kind == _BIC:
        return data.terms[count]
    if data.kind == _K2:
        return data.terms[count + int(imagined) - 1] - data.terms[int(imagined) - 1]
    return math.lgamma(imagined + count) - math.lgamma(imagined) if count else 0.0


@subkernel
def _imagined(data: DiscreteData, cells: int) -> float:
    return data.imagined_rows / cells if data.kind == _BDEU else 1.0


@subkernel
def _penalty(data: DiscreteData, cells: int, states: int) -> float:
    """The BIC penalty, or another score's, for the table's free parameters."""
    return data.parameter_penalty * (cells - cells // states)


@subkernel
def _merged_score(data: DiscreteData, cells: int, states: int, stride: int, size: int) -> float:
    """The score of the sorted table after summing out the axis with this stride and size."""
    imagined = _imagined(data, cells // size)
    score = -_penalty(data, cells // size, states)
    for outer in range(0, cells, stride * size):
        for first in range(outer, outer + stride, states):
            together = 0
            for cell in range(first, first + states):
                count = 0
                for level in range(size):
                    count += _count(data, cell + level * stride)
                score += _term(data, count, imagined)
                together += count
            score -= _term(data, together, imagined * states)
    return score


@subkernel
def _add_terms(data: DiscreteData, counts: Ints, cells: int, width: int, sign: float) -> None:
    """Add to each state's sum the term of its count, which spans `width` cells."""
    if data.kind == _BIC or (data.kind == _K2 and width == 1):
        for state in range(data.starts[-1]):
            data.sums[state] += sign * data.terms[counts[state]]
        return
    for variable in range(len(data.codes)):
        imagined = width * _imagined(data, cells * _size(data, variable))
        for state in range(data.starts[variable], data.starts[variable + 1]):
            data.sums[state] += sign * _term(data, as_int64(counts[state]), imagined)


@subkernel
def _tally_cells(data: DiscreteData, cells: int, first: int, stop: int, counts: Ints) -> None:
    """Add to each state's count its rows from cell `first` up to `stop`, in a table of `cells`."""
    if cells > len(data.cell_rows):
        chosen = data.rows[1, data.ends[_STREAMS * first] : data.ends[_STREAMS * stop]]
        tally_blocks(data.bits, chosen, counts)
        return
    for cell in range(first, stop):
        for variable in range(len(data.codes) if _count(data, cell) else 0):
            left, last = _count(data, cell), data.starts[variable + 1] - 1
            for state in range(data.starts[variable], last):
                shared = count_shared(data.cell_rows[cell], data.state_rows[state])
                counts[state] += shared
                left -= shared
            counts[last] += left


@subkernel
def _fullest(data: DiscreteData, first: int, states: int) -> int:
    """The fullest cell in a row of the table, or -1 if the row adds nothing to any sum.

    That is so where it is empty, and for BIC where the child never varies, as the terms cancel.
    """
    fullest, rows = first, 0
    for cell in range(first, first + states):
        rows += _count(data, cell)
        if _count(data, cell) > _count(data, fullest):
            fullest = cell
    return -1 if rows == (_count(data, fullest) if data.kind == _BIC else 0) else fullest


@subkernel
def _split_cells(data: DiscreteData, cells: int, states: int) -> None:
    """Sum the terms of the sorted table, split by each state of each variable."""
    here, together, used = data.counts[0], data.counts[1], data.counts[2]
    largest, idle_rows = -1, 0
    for first in range(0, cells, states):
        fullest = _fullest(data, first, states)
        if fullest < 0:
            idle_rows += as_int64(
                data.ends[_STREAMS * (first + states)] - data.ends[_STREAMS * first]
            )
        elif largest < 0 or _count(data, fullest) > _count(data, largest):
            largest = fullest
    for state in range(data.starts[-1]):
        used[state], together[state], data.sums[state] = 0, 0, 0.0
    if largest < 0:
        return
    # The largest cell comes last. It holds whatever the others leave, so either it or the idle
    # rows need no tally.
    deduced = largest if idle_rows < _count(data, largest) else -1
    first = largest - largest % states
    for _ in range(cells // states):
        first = first + states if first + states < cells else 0
        if _fullest(data, first, states) < 0:
            if deduced >= 0:
                _tally_cells(data, cells, first, first + states, used)
            continue
        for turn in range(states):
            cell = first + (largest + 1 + turn) % states
            if _count(data, cell) == 0:
                continue
            for state in range(data.starts[-1]):
                here[state] = data.totals[state] - used[state] if cell == deduced else 0
            if cell != deduced:
                _tally_cells(data, cells, cell, cell + 1, here)
            for state in range(data.starts[-1]):
                used[state] += here[state]
                together[state] += here[state]
            if data.kind != _BIC or _count(data, cell) > 1:
                _add_terms(data, here, cells, 1, np.float64(1))
        _add_terms(data, together, cells, states, np.float64(-1))
        for state in range(data.starts[-1]):
            together[state] = 0


def discrete_neighbours(
    data: DiscreteData, child: int, parents: Ints, least_gain: float, scores: Floats
) -> float:
    """See `cache.score_neighbours`."""
    states = cells = _size(data, child)
    for parent in parents:
        cells = min(cells * _size(data, parent), MOST_CELLS + 1)
    for variable in range(len(scores)):
        scores[variable] = -np.inf
    if cells > MOST_CELLS:
        return -np.inf
    if cells > len(data.cell_rows):
        _sort_rows(data, child, parents)
    else:
        _intersect_rows(data, child, parents)
    score = _merged_score(data, cells, states, cells, 1)
    # No likelihood exceeds 1, and another parent at least doubles the table.
    if -_penalty(data, 2 * cells, states) - score > least_gain:
        _split_cells(data, cells, states)
        penalty = _penalty(data, cells, states)
        for variable in range(len(scores)):
            size = _size(data, variable)
            if cells * size <= MOST_CELLS:
                scores[variable] = -penalty * size
                for state in range(data.starts[variable], data.starts[variable + 1]):
                    scores[variable] += data.sums[state]
    stride = states
    for parent in parents:
        scores[parent] = _merged_score(data, cells, states, stride, _size(data, parent))
        stride *= _size(data, parent)
    return score - penalise(data.series, child, parents, scores)
