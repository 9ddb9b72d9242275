"""Genetic programming over expressions."""
