"""Diagnoses, explanations and smoothing, from beliefs."""
