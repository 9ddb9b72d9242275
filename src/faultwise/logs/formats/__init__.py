"""Tables in files and frames: opening them and writing them."""
