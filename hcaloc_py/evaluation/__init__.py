"""Errors against the truth, as tables, figures and pages."""
