"""Part several sources, so that each can be located as if it were alone (docs/sources.md)."""
