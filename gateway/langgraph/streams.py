"""The streaming protocol's event stream, at the path that the SDKs use."""

from gateway.auth.gate import Access
from gateway.langgraph.detection import STREAM_PATH
from gateway.rest.streams import stream_events
from gateway.routing import Routes

routes = Routes()
routes.add(f"POST {STREAM_PATH}", Access.READ)(stream_events)
