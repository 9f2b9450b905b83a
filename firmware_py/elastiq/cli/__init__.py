"""The `elastiq` command, one module a subcommand."""
