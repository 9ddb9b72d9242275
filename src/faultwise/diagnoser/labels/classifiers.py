"""The members that classify a row by its features. Every label counts alike in each."""

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.diagnoser.labels.pool import NODE, Forest

_RIDGE = 7e-4
_ITERATIONS = 40
_SHRINKAGE = 1e-4
_TREES, _LEAVES = 24, 128
_UNSEEN = -1e3  # the score of a label that no row shows


def fit_logistic(features: Floats, labels: Ints, count: int) -> Floats:
    """Ridge multinomial regression, as (features + 1) x labels.

    scikit-learn's `LogisticRegression` finds the same, but more slowly.
    """
    from scipy.optimize import minimize  # slow to import, and only labels need it

    mean, spread = features.mean(axis=0), features.std(axis=0) + 0.05
    table = np.vstack([((features - mean) / spread).T, np.ones(len(labels))]).astype(np.float32)
    counts, own = np.bincount(labels, minlength=count), (labels, np.arange(len(labels)))
    importance = (1 / counts[labels] / count).astype(np.float32)

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(count, -1)
        scores = weights.astype(np.float32) @ table
        scores -= scores.max(axis=0)
        odds = np.exp(np.maximum(scores, -30))
        totals = odds.sum(axis=0)
        errors = odds * (importance / totals)
        errors[own] -= importance
        ridge = _RIDGE * weights * (np.arange(len(table)) < len(table) - 1)
        value = importance @ (np.log(totals) - scores[own]) + np.sum(ridge * weights) / 2
        return float(value), (errors @ table.T + ridge).ravel()

    start = np.zeros(count * len(table))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    weights = found.x.reshape(count, -1).T
    slopes = weights[:-1] / spread[:, None]
    return np.vstack([slopes, np.where(counts, weights[-1] - mean @ slopes, _UNSEEN)])


def fit_discriminant(features: Floats, labels: Ints, count: int) -> Floats:
    """Linear discriminant analysis with a shrunk covariance, as (features + 1) x labels."""
    counts = np.bincount(labels, minlength=count)
    shares = (labels == np.arange(count)[:, None]) / np.maximum(counts, 1)[:, None]
    means = shares @ features
    errors = (features - means[labels]) * np.sqrt(shares.sum(axis=0) / count)[:, None]
    ridge = _SHRINKAGE * features.var(axis=0, dtype=float) + 1e-6
    slopes = np.linalg.solve(errors.T @ errors + np.diag(ridge), means.T)
    return np.vstack([slopes, np.where(counts, -np.sum(means.T * slopes, axis=0) / 2, _UNSEEN)])


def fit_forest(
    features: Floats, widths: tuple[int, int], labels: Ints, count: int, seed: int
) -> Forest:
    """Two ensembles of extremely randomised trees, each on so many of the first features."""
    from sklearn.ensemble import ExtraTreesClassifier

    found = ExtraTreesClassifier(
        _TREES,
        max_leaf_nodes=_LEAVES,
        min_samples_leaf=3,
        class_weight="balanced",
        random_state=seed,
    )
    features = np.asfortranarray(features)  # a split reads one feature of many rows
    trees = [
        own.tree_ for width in widths for own in found.fit(features[:, :width], labels).estimators_
    ]
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])
    nodes, votes = np.zeros(roots[-1], NODE), np.zeros((roots[-1], count), np.float32)
    for tree, root in zip(trees, roots, strict=False):
        own = nodes[root : root + tree.node_count]
        own["feature"], own["threshold"] = np.maximum(tree.feature, -1), tree.threshold
        own["below"], own["above"] = root + tree.children_left, root + tree.children_right
        votes[root : root + tree.node_count, found.classes_] = tree.value[:, 0]
    is_leaf = nodes["feature"] < 0
    nodes["below"][is_leaf], nodes["above"][is_leaf] = np.arange(is_leaf.sum()), 0
    return Forest(roots[:-1].reshape(2, -1), nodes, votes[is_leaf])
