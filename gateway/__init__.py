"""The stateless Starlette app: commands, streams and REST."""
