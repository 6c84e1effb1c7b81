"""Array snapshots, simulated or recorded."""
