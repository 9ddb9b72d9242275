"""Genetic search, and the splits of DT4X and DT4X+."""
