"""A first look at a recording."""

COMMANDS: tuple = ()
