"""The LangGraph SDKs' dialect. All that the gateway knows of those SDKs is in this package; only app.py imports it."""

from gateway.langgraph import assistants, crons, info, runs, state, store, streams, thread_search, threads
from gateway.langgraph.detection import PREFIX, STREAM_PATH, pick_dialect
from gateway.langgraph.dialect import DIALECT

ROUTES = [
    endpoint
    for module in (streams, runs, state, threads, thread_search, assistants, crons, store, info)
    for endpoint in module.routes
]

__all__ = ["DIALECT", "PREFIX", "ROUTES", "STREAM_PATH", "pick_dialect"]
