"""From a belief to a decision, its words and its pictures."""
