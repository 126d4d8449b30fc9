"""The `mws` command, one file for each subcommand."""
