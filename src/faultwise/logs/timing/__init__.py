"""Times as they are spelled, and the order of rows that follows from them."""
