"""Samples from a network, and its log-likelihood of a table."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from faultwise.arrays import Ints
from faultwise.circuit import sampling
from faultwise.circuit.program import log_of
from faultwise.errors import FaultwiseError, listing
from faultwise.learning.parameters import FamilyCounter
from faultwise.logs import LogOptions, Table
from faultwise.logs.formats.frames import as_list
from faultwise.network import MISSING, DynamicNetwork, Encoder, Network
from faultwise.structure.dataset import as_frame
from faultwise.structure.searches import check_seed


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
    states = dict(zip(network.by_name, codes, strict=True))
    total = _complete_log_likelihood(network, states, np.flatnonzero(~partial))
    if partial.any():
        tables = [node.table for node in network]
        total += FamilyCounter(network).expect(tables, codes[:, partial])[1]
    return float(total / codes.shape[1])


def _filtered_log_likelihood(network: DynamicNetwork, table: Table | Sequence[Table]) -> float:
    from faultwise.filtering.model import compiled
    from faultwise.filtering.monitor import Monitor
    from faultwise.filtering.readings.tables import encode_logs

    codes = encode(network.first, table)  # A monitor would take an unknown state as a blank.
    model = compiled(network)
    if (codes >= 0).all():
        log = encode_logs(model.samples, table, LogOptions())
        if log.readings.elapsed.max() <= 1:
            # With no blank and no gap in time, there is nothing to filter.
            in_time = codes if log.order is None else codes[:, log.order]
            states = dict(zip(network.first.by_name, in_time, strict=True))
            total = sum(
                _complete_log_likelihood(own, states, np.flatnonzero(log.readings.elapsed == steps))
                for steps, own in enumerate((network.first, network.later))
            )
            return total / codes.shape[1]
    bits = np.asarray(Monitor(model).run(table, details=True)["surprise"])
    return float(-np.log(2) * bits.mean())


def _complete_log_likelihood(network: Network, states: Mapping[str, Ints], rows: Ints) -> float:
    """The sum of log P(node | parents) over rows without blanks. Row r - 1 is the slice before."""
    total = 0.0
    for node in network:
        before = (states[name][rows - 1] for name in node.previous)
        now = (states[name][rows] for name in (*node.parents, node.name))
        total += float(log_of(node.table)[*before, *now].sum())
    return total


def encode(network: Network, table: Table | Sequence[Table]) -> Ints:
    """codes[node, row]. An unknown state is an error: as a blank, it would raise the score."""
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
