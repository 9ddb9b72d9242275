"""From the bytes of a message to its asset, its stamp and its readings."""
