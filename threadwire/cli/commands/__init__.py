"""One module for each command in `main.COMMANDS`, with `add_arguments(parser)` and `async run(args)`."""
