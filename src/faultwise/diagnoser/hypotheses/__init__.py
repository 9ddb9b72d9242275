"""A log-likelihood for each set of faults."""
