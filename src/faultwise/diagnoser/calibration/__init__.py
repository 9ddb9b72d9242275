"""Weights, thresholds and probabilities, from occasions that were held out."""
