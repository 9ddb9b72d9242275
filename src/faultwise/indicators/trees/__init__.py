"""Growing, calibrating and reading a tree of indicators."""
