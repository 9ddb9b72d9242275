"""The pool's weights, from what its members said of held-out rows."""

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.diagnoser.labels.pool import DETECTION, ISOLATION

# For detection and for isolation. Members that read raw values overfit runs, so they start low.
_PRIOR = np.array([[0.3, 0.0, 0.4, 0.01, 0.28, 0.01], [0.15, 0.1, 0.3, 0.1, 0.2, 0.15]])
_SHRINKAGE = 0.1
_GAIN = 1.2  # the sum of the weights
_MOST_ROWS = 6_000


def pooled(weights: Floats, scores: Floats) -> Floats:
    """Rows x labels, from rows x members x labels."""
    evidence = weights[ISOLATION] @ scores + (scores[:, :, 0] @ weights[DETECTION])[:, None]
    evidence[:, 0] = 0.0
    return evidence


def fit_weights(scores: Floats, labels: Ints, occasions: float) -> Floats:
    """By the cross-entropy, with every label counting alike, and a prior that few occasions keep.

    Where a label has one run, its held-out blocks favour the member that overfits most.
    """
    from scipy.optimize import minimize  # slow to import, and only labels need it

    sample = np.random.default_rng(0).permutation(len(labels))[:_MOST_ROWS]
    scores, labels = scores[sample].astype(float), labels[sample]
    shares, own = 1 / np.bincount(labels)[labels] / scores.shape[2], (range(len(labels)), labels)
    shrinkage = _SHRINKAGE / max(occasions - 1, 0.1)

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights, margin = flat[:-1].reshape(_PRIOR.shape), flat[-1]
        evidence = pooled(weights, scores)
        evidence[:, 0] = margin
        odds = np.exp(evidence - evidence.max(axis=1, keepdims=True))
        chances = odds / odds.sum(axis=1, keepdims=True)
        value = -shares @ np.log(chances[own] + 1e-300)
        chances[own] -= 1.0
        errors, gap = chances * shares[:, None], weights - _PRIOR
        slopes = [
            -errors[:, 0] @ scores[:, :, 0],
            np.einsum("rk,rmk->m", errors[:, 1:], scores[:, :, 1:]),
        ]
        return value + shrinkage * np.sum(gap**2), np.append(
            slopes + 2 * shrinkage * gap, errors[:, 0].sum()
        )

    limits = [(0, None if weight else 0) for weight in _PRIOR.ravel()] + [(None, None)]
    weights = (
        minimize(loss, np.append(_PRIOR, 0), jac=True, bounds=limits).x[:-1].reshape(_PRIOR.shape)
    )
    weights += 1e-3 * _PRIOR
    # Successive rows are not independent evidence, so the sum of the weights is fixed.
    return _GAIN * weights / weights.sum(axis=1, keepdims=True)
