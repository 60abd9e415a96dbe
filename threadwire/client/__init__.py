"""The Python client: streams over a WebSocket, and everything else over REST."""
