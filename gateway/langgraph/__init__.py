"""The LangGraph SDKs' dialect. All that the gateway knows of those SDKs is in this package; only app.py imports it."""

from gateway.langgraph import state, streams
from gateway.langgraph.detection import PREFIX, STREAM_PATH, pick_dialect
from gateway.langgraph.dialect import DIALECT

ROUTES = [*streams.routes, *state.routes]

__all__ = ["DIALECT", "PREFIX", "ROUTES", "STREAM_PATH", "pick_dialect"]
