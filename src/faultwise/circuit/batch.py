"""A table of evidence in, a table of posteriors out, for the circuit and the sampler alike."""

import math
import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from faultwise.arrays import Ints
from faultwise.circuit.questions import Solve, SolveIfPossible
from faultwise.circuit.runners import RowResults
from faultwise.circuit.states import StateIndex
from faultwise.errors import FaultwiseError, listing
from faultwise.network.model import NetworkWarning, check_distinct

_COLUMNS_CHECKED = 100

SolveRows = Callable[[tuple[int, ...], Ints], RowResults]
"""From the observed nodes and their states[node, row] to the posteriors of the other nodes."""

_GOLDEN = np.uint32(0x9E3779B1)
_SAMPLED_ROWS = 1024


def row_by_row(
    index: StateIndex,
    solve: SolveIfPossible,
    observed: tuple[int, ...],
    states: Ints,
) -> RowResults:
    """A `SolveRows` that solves each distinct row by itself. One with no answer is NaN."""
    hidden = np.repeat(~np.isin(range(len(index.sizes)), observed), index.sizes)
    unique, inverse = distinct_rows(states, [index.sizes[at] for at in observed])
    distinct = states[:, unique].T
    logs = np.full(len(distinct), -np.inf)
    posteriors = np.full((hidden.sum(), len(distinct)), np.nan)
    for at, row in enumerate(distinct.tolist()):
        indicators = index.log_indicators_of_states(dict(zip(observed, row, strict=True)))
        with suppress(FaultwiseError):
            if answer := solve(indicators):
                logs[at] = answer.log_probability
                posteriors[:, at] = np.array(answer.probabilities)[hidden]
    return RowResults(logs, posteriors).of_rows(inverse)


def answer_table(
    index: StateIndex,
    table: Any,
    solve_rows: SolveRows,
    solve: Solve,
    surprise: bool,
    strict: bool,
) -> Any:
    """`solve` raises the error that tells why a row has no answer."""
    from faultwise.logs import like, like_array

    place = f"{table}: " if isinstance(table, str | os.PathLike) else ""
    encoded = index.encoder.encode_table(table, strict=strict)
    if not encoded.positions:
        raise FaultwiseError(
            f"{place}none of the columns ({listing(encoded.unused)}) names a node; "
            f"name them after nodes, such as {listing(index.positions)}"
        )
    for message in filter(None, map(index.encoder.slip, encoded.unused[:_COLUMNS_CHECKED])):
        warnings.warn(place + message, NetworkWarning, stacklevel=3)
    if unfed := index.encoder.unfed_columns(encoded.positions):
        message = f"{place}there is no column {listing(map(repr, unfed))}; taken as never read"
        warnings.warn(message, NetworkWarning, stacklevel=3)
    encoded = index.encoder.with_defaults(encoded)
    log_probabilities, posteriors = solve_rows(encoded.positions, encoded.codes)
    unanswered = log_probabilities == -np.inf
    if strict and unanswered.any():
        row = int(unanswered.argmax())
        states = dict(zip(encoded.positions, encoded.codes[:, row].tolist(), strict=True))
        try:
            solve(index.log_indicators_of_states(states))
        except FaultwiseError as error:
            remedy = "or flag such rows with strict=False (--flag-bad-rows)"
            raise type(error)(f"{place}row {row + 1}: {error}, {remedy}") from None

    hidden = [index.network.nodes[position] for position in index.others(encoded.positions)]
    names = [f"{node.name}={state}" for node in hidden for state in node.states]
    check_distinct(names, "the result", "column")
    extras = {}
    if surprise:
        extras["surprise"] = 0.0 - log_probabilities / math.log(2)
    if not strict:
        extras["flagged"] = encoded.flagged | unanswered
    if extras:
        return like(table, dict(zip(names, posteriors, strict=True)) | extras)
    return like_array(table, posteriors.T, names)


def distinct_rows(states: Ints, sizes: Sequence[int]) -> tuple[Ints, Ints]:
    """A representative of each distinct row of states[column, row], and the inverse index.

    A hash table keeps the last row written to each slot, and rows that collide are inserted again.
    `np.unique` sorts, which would take longer than a small circuit does.
    """
    words, rows = _packed(states, sizes), np.arange(states.shape[1])
    hashes = np.zeros(len(rows), np.uint32)
    for word in words:
        hashes = (hashes ^ word) * _GOLDEN
    bits = min(len(rows).bit_length() + 1, 31)
    places, table = (hashes >> 32 - bits).astype(np.intp), np.empty(1 << bits, np.intp)
    table[places] = rows
    equals = table.take(places)
    pending = np.flatnonzero((words.take(equals, 1) != words).any(0))
    while len(pending):
        table[places[pending]] = pending
        equals[pending] = table[places[pending]]
        pending = pending[(words[:, equals[pending]] != words[:, pending]).any(0)]
    unique = np.flatnonzero(equals == rows)
    rows[unique] = np.arange(len(unique))
    return unique, rows.take(equals)


def often_repeats(states: Ints, sizes: Sequence[int]) -> bool:
    """Whether a long table has a tenth of repeats even among a sample of its rows."""
    if (step := states.shape[1] // _SAMPLED_ROWS) < 4:
        return False
    sample = states[:, ::step]
    return bool(len(distinct_rows(sample, sizes)[0]) < 0.9 * sample.shape[1])


def _packed(states: Ints, sizes: Sequence[int]) -> Ints:
    """Each row as the digits of a few 32-bit numbers. A missing state is one more digit, -1."""
    words, room = [np.zeros(states.shape[1], np.int32)], 2**32
    for column, size in zip(states, sizes, strict=True):
        if (room := room // (size + 1)) == 0:
            words.append(np.zeros_like(words[0]))
            room = 2**32 // (size + 1)
        words[-1] *= size + 1
        words[-1] += column
    return np.array(words).view(np.uint32)
