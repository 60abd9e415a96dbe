"""The `threadwire` command. It wires the other packages together; nothing imports it."""
