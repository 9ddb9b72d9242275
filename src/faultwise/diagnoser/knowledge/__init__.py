"""What engineers know: a signals sheet, a condition, rules and arcs."""
