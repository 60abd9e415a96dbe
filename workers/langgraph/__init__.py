"""Runs LangGraph graphs. Importing this package needs the `langgraph` extra."""

from workers.langgraph.runner import GraphRunner

__all__ = ["GraphRunner"]
