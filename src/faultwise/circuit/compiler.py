"""The way from a static network to something that answers queries."""

from typing import TYPE_CHECKING, Literal, overload

from faultwise.circuit.dense import peak_bytes
from faultwise.circuit.factors import SIZE_LIMIT, TooLargeError, check_size
from faultwise.circuit.queries import (
    DEFERRED_SIZES,
    DENSE_LIMIT,
    Circuit,
    DeferredCircuit,
    DenseCircuit,
)
from faultwise.circuit.states import StateIndex
from faultwise.errors import FaultwiseError
from faultwise.network import DynamicNetwork, Network

if TYPE_CHECKING:
    from faultwise.circuit.sampling import Sampler

SAMPLES = 10_000
"""Enough for a standard error of 0.005."""
_MOST_BYTES = 3 * 10**9


@overload
def compile(
    network: Network, method: Literal["exact"] = ..., *, limit: int | None = ...
) -> Circuit: ...
@overload
def compile(
    network: Network,
    method: str,
    *,
    limit: int | None = ...,
    samples: int = ...,
    seed: int | None = ...,
) -> "Circuit | Sampler": ...
def compile(
    network: Network,
    method: str = "exact",
    *,
    limit: int | None = None,
    samples: int = SAMPLES,
    seed: int | None = 0,
) -> "Circuit | Sampler":
    """An `exact_circuit` or, with method="sampling", a sampler."""
    _check_static(network)
    if method == "exact":
        return exact_circuit(network, limit)
    if method == "sampling":
        # The sampler alone needs numba, whose import takes longer than most exact answers.
        from faultwise.circuit.sampling import Sampler

        return Sampler(network, samples, seed)
    raise FaultwiseError(f"method must be 'exact' or 'sampling', not {method!r}")


def exact_circuit(network: Network, limit: int | None = None, *, is_quick: bool = False) -> Circuit:
    """A program of at most `limit` entries. With no limit, a large tree is kept as dense tables.

    A quick one spends little on shrinking its join tree, which suits a process with one job.
    """
    index = StateIndex(network)
    tree = index.plan(is_quick, DEFERRED_SIZES if limit is None else ())
    if tree.is_rough and tree.size <= SIZE_LIMIT:
        return DeferredCircuit(network, tree)
    if limit is not None or tree.size <= SIZE_LIMIT:
        return Circuit(network, SIZE_LIMIT if limit is None else limit, tree=tree)
    check_size(tree, DENSE_LIMIT)
    if (needed := peak_bytes(index.sizes, tree)) > _MOST_BYTES:
        raise TooLargeError(needed, _MOST_BYTES, "bytes")
    return DenseCircuit(network, tree)


def circuit_size(network: Network) -> int:
    """The entries of the network's join tree, which `limit` bounds. Nothing is allocated."""
    _check_static(network)
    return StateIndex(network).plan().size


def _check_static(network: object) -> None:
    if not isinstance(network, Network | DynamicNetwork):
        raise FaultwiseError(
            f"a circuit is compiled from a network, not {network!r:.60}; use read_network first"
        )
    if isinstance(network, DynamicNetwork) or any(node.previous for node in network):
        raise FaultwiseError(
            f"the network {network.name!r} is dynamic; follow it with Monitor "
            "(faultwise diagnose), or unroll it first"
        )
    if not len(network):
        raise FaultwiseError(f"the network {network.name!r} has no nodes; add some")
