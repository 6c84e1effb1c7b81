"""Commands that write a page: explain and design."""

COMMANDS: tuple = ()
