"""From a belief to a verdict, its words and its pictures."""
