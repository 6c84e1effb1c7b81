"""From snapshots to positions."""
