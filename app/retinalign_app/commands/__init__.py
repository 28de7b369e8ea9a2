"""The subcommands. Each has `add_arguments` and `run`, which returns the exit code."""
