"""Samples and logs as evidence on a network's nodes."""
