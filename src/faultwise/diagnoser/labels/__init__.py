"""The evidence for labelled faults: features, the members that read them, and their pool."""
