"""From recordings to snapshots, bearings and features."""
