"""The systems that locate a source, and their model directories."""
