"""Modes and fields: KRAKEN's, and their surrogate over a family of oceans."""
