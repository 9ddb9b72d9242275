"""Carrying an exact belief over to larger clusters, or to a mixture, as more sensors speak."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from faultwise.arrays import Bools, Floats, Ints
from faultwise.filtering.engines.engine import Cluster, Joints

_NEGLIGIBLE = 1e-12


def joined(cluster: Sequence[str], joints: Joints) -> Floats:
    """The joint distribution of a cluster that is a union of some in `joints`."""
    parts = [part for part in joints if part[0] in cluster]
    names = [name for part in parts for name in part]
    product = reduce(np.multiply.outer, (joints[part] for part in parts))
    return product.transpose([names.index(name) for name in cluster])


def grouped(joints: Joints, clusters: Sequence[Cluster]) -> dict[tuple[Cluster, ...], Floats]:
    """The joints over these clusters' nodes, with one axis for the nodes of each cluster."""
    tables = {}
    for part, joint in joints.items():
        shares = (tuple(name for name in cluster if name in part) for cluster in clusters)
        if axes := tuple(filter(None, shares)):
            shape = [math.prod(joint.shape[part.index(name)] for name in axis) for axis in axes]
            order = [part.index(name) for axis in axes for name in axis]
            tables[axes] = joint.transpose(order).reshape(shape)
    return tables


def as_products(
    joints: Mapping[tuple[Cluster, ...], Floats], most: int
) -> list[tuple[float, Mapping[Cluster, Floats]]]:
    """At most so many weighted products of marginals, whose sum is close to the joints' product.

    As in a mixture's step, the piece that hides the most dependence is split, again and again.
    """
    pieces = [(1.0, {part: _Joint.of(joint) for part, joint in joints.items()})]
    while len(pieces) < most:
        losses = {
            (at, part): weight * joint.dependence
            for at, (weight, parts) in enumerate(pieces)
            for part, joint in parts.items()
        }
        at, part = max(losses, key=losses.__getitem__)
        if losses[at, part] < _NEGLIGIBLE:
            break
        weight, parts = pieces.pop(at)
        for side in parts[part].sides():
            pieces.append((weight * side.sum(), parts | {part: _Joint.of(side / side.sum())}))
    return [
        (
            weight,
            {n: m for part, j in parts.items() for n, m in zip(part, j.marginals, strict=True)},
        )
        for weight, parts in pieces
    ]


class _Joint(NamedTuple):
    table: Floats
    marginals: list[Floats]
    dependence: float
    """How far the node that depends most on the others is from being independent of them."""
    axis: int

    @classmethod
    def of(cls, table: Floats) -> "_Joint":
        axes = range(table.ndim)
        marginals = [table.sum(tuple({*axes} - {axis}), keepdims=True) for axis in axes]
        gaps = [abs(table - marginals[a] * table.sum(a, keepdims=True)).sum() for a in axes]
        return cls(table, [m.ravel() for m in marginals], max(gaps), int(np.argmax(gaps)))

    def sides(self) -> tuple[Floats, Floats]:
        """The table where that node is in its likeliest state, and where it is not."""
        states: Ints = np.indices(self.table.shape, sparse=True)[self.axis]
        is_likeliest: Bools = states == self.marginals[self.axis].argmax()
        return self.table * is_likeliest, self.table * ~is_likeliest
