import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from faultwise.diagnoser.labels.classifiers import _RIDGE, fit_logistic


def test_logistic_regression_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 600, p=[0.6, 0.3, 0.1])
    features = rng.normal(size=(600, 4)) + np.eye(4)[labels]
    weights = fit_logistic(features, labels, 3)
    scaled = features / (features.std(axis=0) + 0.05)
    peer = LogisticRegression(C=1 / _RIDGE / 600, class_weight="balanced").fit(scaled, labels)
    found = softmax(features @ weights[:-1] + weights[-1], axis=1)
    np.testing.assert_allclose(found, peer.predict_proba(scaled), atol=2e-3)
