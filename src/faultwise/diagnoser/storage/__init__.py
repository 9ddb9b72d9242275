"""The model file, and the migration of what earlier releases stored."""
