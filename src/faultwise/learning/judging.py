"""Rows from a network, and how well a network predicts rows that it has not seen."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl

from faultwise.arrays import Bools, Ints
from faultwise.circuit import sampling
from faultwise.circuit.states import StateIndex
from faultwise.errors import FaultwiseError, listing
from faultwise.learning.parameters import FamilyCounter
from faultwise.logs import LogOptions, Table
from faultwise.logs.formats.frames import as_list
from faultwise.network import MISSING, DynamicNetwork, Encoder, Network
from faultwise.structure.dataset import as_frame
from faultwise.structure.searches import check_seed

if TYPE_CHECKING:
    from faultwise.filtering.model import CompiledNetwork


def sample(network: Network, rows: int, seed: int = 0) -> pl.DataFrame:
    """Forward samples: a column of states for each node."""
    _require_static(network)
    check_seed(seed)
    if not isinstance(rows, int | np.integer) or rows < 0:
        raise FaultwiseError(f"rows must be 0 or more, and whole, not {rows!r}")
    drawn = zip(network, sampling.sample(network, rows, seed), strict=True)
    return pl.DataFrame(
        pl.Series(node.name, node.states, pl.Enum(node.states)).gather(codes)
        for node, codes in drawn
    )


def log_likelihood(network: Network | DynamicNetwork, table: Table | Sequence[Table]) -> float:
    """The mean log probability of a row. Blanks, and nodes with no column, are summed out.

    With two slices, each row is given the earlier rows of its run.
    """
    if isinstance(network, DynamicNetwork):
        return _filtered_log_likelihood(network, table)
    codes = encode(network, table)
    partial = (codes < 0).any(axis=0)
    whole, total = codes[:, ~partial], 0.0
    with np.errstate(divide="ignore"):
        for node, family in zip(network, StateIndex(network).families, strict=True):
            total += np.log(node.table)[tuple(whole[list(family)])].sum()
    if partial.any():
        tables = [node.table for node in network]
        total += FamilyCounter(network).expect(tables, codes[:, partial])[1]
    return float(total / codes.shape[1])


def _filtered_log_likelihood(network: DynamicNetwork, table: Table | Sequence[Table]) -> float:
    from faultwise.filtering import Monitor
    from faultwise.filtering.readings.tables import encode_logs

    codes = encode(network.first, table)  # A monitor would take an unknown state as a blank.
    monitor = Monitor(network)
    if (codes >= 0).all():
        log = encode_logs(cast("CompiledNetwork", monitor.model), table, LogOptions())
        if log.readings.elapsed.max() <= 1:
            in_time = codes if log.order is None else codes[:, log.order]
            return _looked_up(network, in_time, log.readings.elapsed == 0)
    bits = np.asarray(monitor.run(table, details=True)["surprise"])
    return float(-np.log(2) * bits.mean())


def _looked_up(network: DynamicNetwork, codes: Ints, starts_run: Bools) -> float:
    """With no blank and no gap in time, there is nothing to filter."""
    states, total = dict(zip(network.first.by_name, codes, strict=True)), 0.0
    for nodes, chosen in ((network.first, starts_run), (network.later, ~starts_run)):
        rows = np.flatnonzero(chosen)
        for node in nodes:
            before = (states[name][rows - 1] for name in node.previous)
            now = (states[name][rows] for name in (*node.parents, node.name))
            with np.errstate(divide="ignore"):
                total += np.log(node.table[*before, *now]).sum()
    return float(total / len(starts_run))


def encode(network: Network, table: Table | Sequence[Table]) -> Ints:
    """codes[node, row]. An unknown state is an error: as a blank, it would flatter the network."""
    _require_static(network)
    encoder, parts = Encoder(network), []
    for source in as_list(table):
        encoded = encoder.encode_table(as_frame(source), strict=True)
        parts.append(np.full((len(network), len(encoded.flagged)), MISSING, np.int16))
        parts[-1][list(encoded.positions)] = encoded.codes
    if not any((part != MISSING).any() for part in parts):
        raise FaultwiseError(
            f"the table has no value for any node; name its columns {listing(network.by_name)}"
        )
    return np.hstack(parts)


def _require_static(network: Network) -> None:
    if not isinstance(network, Network) or any(node.previous for node in network):
        raise FaultwiseError("this takes a static network; faultwise.network.unroll makes one")
