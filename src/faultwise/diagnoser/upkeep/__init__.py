"""Keeping a model true: screening its rows, updating it, and starting one from its sisters."""
