"""Settings: the schema of a config file and the tables that it names."""
