"""From tables to runs, signals and labels."""
