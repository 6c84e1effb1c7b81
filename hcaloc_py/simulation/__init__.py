"""Simulated sources, as snapshots and as sound."""
