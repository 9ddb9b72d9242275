"""Exact, factored and mixture filters of a network, and its smoother. Start at `inference`."""
