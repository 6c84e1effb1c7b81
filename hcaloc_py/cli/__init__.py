"""The `hcaloc` command. Each subcommand imports what it needs when it runs, so that start-up is quick."""
