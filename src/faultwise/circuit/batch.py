"""A table of evidence in, a table of posteriors out, for the circuit and the sampler alike."""

import math
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.circuit.explanation import Solve
from faultwise.circuit.layout import StateIndex
from faultwise.circuit.posteriors import Posteriors
from faultwise.circuit.repeats import distinct_rows
from faultwise.circuit.rows import RowResults
from faultwise.errors import FaultwiseError, listing
from faultwise.network.model import NetworkWarning, check_distinct

_COLUMNS_CHECKED = 100

SolveRows = Callable[[tuple[int, ...], Ints], RowResults]
"""From the observed nodes and their states[node, row] to the posteriors of the other nodes."""


def row_by_row(
    layout: StateIndex,
    solve: Callable[[Floats], Posteriors | None],
    observed: tuple[int, ...],
    states: Ints,
) -> RowResults:
    """A `SolveRows` that solves each distinct row by itself. One with no answer is NaN."""
    hidden = np.repeat(~np.isin(range(len(layout.sizes)), observed), layout.sizes)
    kinds, inverse = distinct_rows(states, [layout.sizes[at] for at in observed])
    distinct = states[:, kinds].T
    logs = np.full(len(distinct), -np.inf)
    posteriors = np.full((hidden.sum(), len(distinct)), np.nan)
    for at, row in enumerate(distinct.tolist()):
        indicators = layout.log_indicators_of_states(dict(zip(observed, row, strict=True)))
        with suppress(FaultwiseError):
            if answer := solve(indicators):
                logs[at] = answer.log_probability
                posteriors[:, at] = np.array(answer.probabilities)[hidden]
    return RowResults(logs, posteriors).of_rows(inverse)


def answer_table(
    layout: StateIndex,
    table: Any,
    solve_rows: SolveRows,
    solve: Solve,
    surprise: bool,
    strict: bool,
) -> Any:
    """`solve` raises the error that tells why a row has no answer."""
    from faultwise.logs import like, like_array

    place = f"{table}: " if isinstance(table, str | os.PathLike) else ""
    encoded = layout.encoder.encode_table(table, strict=strict)
    if not encoded.positions:
        raise FaultwiseError(
            f"{place}none of the columns ({listing(encoded.unused)}) names a node; "
            f"name them after nodes, such as {listing(layout.positions)}"
        )
    for message in filter(None, map(layout.encoder.slip, encoded.unused[:_COLUMNS_CHECKED])):
        warnings.warn(place + message, NetworkWarning, stacklevel=3)
    if unfed := layout.encoder.unfed_columns(encoded.positions):
        message = f"{place}there is no column {listing(map(repr, unfed))}; taken as never read"
        warnings.warn(message, NetworkWarning, stacklevel=3)
    encoded = layout.encoder.with_defaults(encoded)
    log_probabilities, posteriors = solve_rows(encoded.positions, encoded.codes)
    unanswered = log_probabilities == -np.inf
    if strict and unanswered.any():
        row = int(unanswered.argmax())
        states = dict(zip(encoded.positions, encoded.codes[:, row].tolist(), strict=True))
        try:
            solve(layout.log_indicators_of_states(states))
        except FaultwiseError as error:
            remedy = "or flag such rows with strict=False (--flag-bad-rows)"
            raise type(error)(f"{place}row {row + 1}: {error}, {remedy}") from None

    hidden = [layout.network.nodes[position] for position in layout.others(encoded.positions)]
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
