"""Finding the relations that healthy rows obey."""
