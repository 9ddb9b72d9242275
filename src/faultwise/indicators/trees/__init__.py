"""Growing, tuning and reading a tree of indicators."""
