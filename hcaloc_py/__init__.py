"""Locate an underwater sound source from a hydrophone array."""

__version__ = "0.1.0"
