"""Exact, factored and mixture filters of a network."""
