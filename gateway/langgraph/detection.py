"""Telling the SDKs' requests from the specification's. Where a request could be either, the specification wins."""

from typing import Any

from starlette.requests import HTTPConnection

from gateway.dialect import SPEC, Dialect
from gateway.langgraph.dialect import BOTH, DIALECT, JS_HANDLE, PYTHON_HANDLE, PYTHON_SDK
from gateway.langgraph.unmarked import UNMARKED

PREFIX = "/langgraph"
STREAM_PATH = "/threads/{thread_id}/stream/events"

# The JS SDK does not name itself, so these are the names of the runtimes that it may be in.
_FETCH_RUNTIMES = ("Mozilla/", "node", "Node.js", "undici", "Bun/", "Deno/", "Next.js")
_SDK_FIELDS = {
    "ttl",
    "supersteps",
    "ids",
    "sort_by",
    "sort_order",
    "select",
    "extract",
    "index",
    "query",
    "refresh_ttl",
}
_SDK_PARAMETERS = {"cancel_on_disconnect", "include", "reason", "refresh_ttl", "select", "status", "stream_mode"}


def pick_dialect(connection: HTTPConnection, sent: Any) -> Dialect:
    """`sent` is a request's body or a socket's frame, if there is one."""
    path: str = connection.scope["path"]
    client = connection.headers.get("user-agent", "")
    if client.startswith("threadwire-"):
        return SPEC
    on_socket = connection.scope["type"] == "websocket"
    named = client.startswith("langgraph-sdk-py")
    # The Python SDK goes by its libraries' names on a socket, and on an HTTP client that its user made.
    sdk = PYTHON_SDK if named or (" websockets/" if on_socket else "python-httpx") in client else DIALECT
    marked = named or path.startswith(PREFIX + "/") or path.endswith("/stream/events")
    fields = sent if isinstance(sent, dict) else {}

    if on_socket or path.endswith("/commands"):
        if sdk is PYTHON_SDK and not on_socket:
            sdk = PYTHON_HANDLE
        elif client.startswith(_FETCH_RUNTIMES) or (on_socket and not client):
            sdk = JS_HANDLE
        keys = _protocol_keys(fields.get("params"))
        if any("_" in key for key in keys):
            return sdk
        # The JS SDK sends this one key in camelCase.
        if any(not key.islower() and key != "multitaskStrategy" for key in keys):
            return SPEC
        return sdk if marked else SPEC if on_socket else BOTH
    if marked or "assistant_id" in fields:
        return sdk
    # Neither SDK asks for JSON by name, and clients made from the specification do.
    if connection.headers.get("accept", "").startswith("application/json"):
        return SPEC
    if client.startswith(_FETCH_RUNTIMES):
        return sdk if _has_dotted_namespace(connection) or _only_an_sdk_sends(connection, fields) else UNMARKED
    return sdk if sdk is PYTHON_SDK and _has_dotted_namespace(connection) else SPEC


def _only_an_sdk_sends(connection: HTTPConnection, fields: dict[str, Any]) -> bool:
    path = connection.scope["path"]
    joins_thread = connection.scope["method"] == "GET" and path.endswith("/stream") and "/runs/" not in path
    return joins_thread or bool(_SDK_FIELDS & fields.keys() or _SDK_PARAMETERS & connection.query_params.keys())


def _has_dotted_namespace(connection: HTTPConnection) -> bool:
    labels = connection.query_params.getlist("namespace") if connection.scope["path"] == "/store/items" else []
    return len(labels) == 1 and "." in labels[0]


def _protocol_keys(params: Any) -> list[str]:
    if not isinstance(params, dict):
        return []
    responses = params.get("responses")
    first = responses[0] if isinstance(responses, list) and responses else None
    return [*params, *(first if isinstance(first, dict) else ())]
