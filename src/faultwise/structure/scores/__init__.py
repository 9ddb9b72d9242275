"""Decomposable scores, and the cache through which searches read them."""
