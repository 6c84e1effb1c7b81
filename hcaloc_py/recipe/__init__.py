"""The stages of run.sh."""
