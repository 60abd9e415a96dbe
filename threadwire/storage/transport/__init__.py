"""Reaching Redis, whatever its topology: connections, retries and pub/sub."""
