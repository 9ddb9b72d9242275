"""Cases: one row for each problem, with its size and trend, and the verdicts on them."""
