"""The processes that claim runs, execute agents and publish their events."""
