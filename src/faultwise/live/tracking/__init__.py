"""From an asset's messages to its rows, their order, its belief and its cases."""
