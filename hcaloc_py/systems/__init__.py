"""The systems that locate a source, and their model directories."""

from hcaloc_py.systems import builtin  # noqa: F401  (importing them registers them)
