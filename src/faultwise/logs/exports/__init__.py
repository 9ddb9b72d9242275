"""Historians' long exports and files for each tag, made into wide tables."""
