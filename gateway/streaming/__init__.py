"""Delivering events to clients: one feed for each watched thread, one watcher for each connection."""
