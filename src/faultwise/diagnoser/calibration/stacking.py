"""The pool's weights, from what its members said of held-out rows."""

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.diagnoser.labels.pool import DETECTION, ISOLATION

# For detection and for isolation. Raw readings tell runs apart, so they must earn their weight.
_PRIOR = np.array([[0.3, 0.0, 0.4, 0.01, 0.28, 0.01], [0.15, 0.1, 0.3, 0.1, 0.2, 0.15]])
_PULL = 0.1
_GAIN = 1.2  # the sum of the weights
_MOST_ROWS = 6_000


def pooled(weights: Floats, scores: Floats) -> Floats:
    """Rows x labels, from rows x members x labels."""
    evidence = weights[ISOLATION] @ scores + (scores[:, :, 0] @ weights[DETECTION])[:, None]
    evidence[:, 0] = 0.0
    return evidence


def fit_weights(scores: Floats, labels: Ints, occasions: float) -> Floats:
    """By the cross-entropy, with every label counting alike, and a prior that few occasions keep.

    Blocks of a label's only run flatter whichever member remembers that run best.
    """
    from scipy.optimize import minimize  # slow to import, and only labels need it

    thinned = np.random.default_rng(0).permutation(len(labels))[:_MOST_ROWS]
    scores, labels = scores[thinned].astype(float), labels[thinned]
    shares, own = 1 / np.bincount(labels)[labels] / scores.shape[2], (range(len(labels)), labels)
    pull = _PULL / max(occasions - 1, 0.1)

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
        return value + pull * np.sum(gap**2), np.append(slopes + 2 * pull * gap, errors[:, 0].sum())

    limits = [(0, None if weight else 0) for weight in _PRIOR.ravel()] + [(None, None)]
    weights = (
        minimize(loss, np.append(_PRIOR, 0), jac=True, bounds=limits).x[:-1].reshape(_PRIOR.shape)
    )
    weights += 1e-3 * _PRIOR
    # Successive rows repeat each other, so the members only share a fixed worth.
    return _GAIN * weights / weights.sum(axis=1, keepdims=True)
