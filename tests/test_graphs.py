import numpy as np
from scipy.sparse import csgraph

from faultwise.graphs import connected_components, reachable


def test_the_searches_agree_with_scipy():
    for seed in range(50):
        arcs = np.random.default_rng(seed).random((15, 15)) < 0.07
        nodes = np.random.default_rng(seed).permutation(15).tolist()
        labels = csgraph.connected_components(arcs, directed=False)[1]
        expected = [[n for n in nodes if labels[n] == own] for own in dict.fromkeys(labels[nodes])]
        assert connected_components(nodes, np.argwhere(arcs).tolist()) == expected
        children = [np.flatnonzero(row) for row in arcs]
        is_reached = np.isfinite(csgraph.shortest_path(arcs, indices=[0, 1])).any(axis=0)
        assert reachable([0, 1], children.__getitem__) == set(np.flatnonzero(is_reached))
