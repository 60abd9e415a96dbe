"""Telling the SDKs' requests from the specification's. Where a request could be either, the specification wins."""

from typing import Any

from starlette.requests import HTTPConnection

from gateway.dialect import SPEC, Dialect
from gateway.langgraph.dialect import BOTH, DIALECT, PYTHON_SDK

PREFIX = "/langgraph"
STREAM_PATH = "/threads/{thread_id}/stream/events"


def pick_dialect(connection: HTTPConnection, sent: Any) -> Dialect:
    """`sent` is a request's body or a socket's frame, if there is one."""
    path: str = connection.scope["path"]
    client = connection.headers.get("user-agent", "")
    on_socket = connection.scope["type"] == "websocket"
    from_python = client.startswith("Python/" if on_socket else "langgraph-sdk-py")
    sdk = PYTHON_SDK if from_python else DIALECT
    forced = path.startswith(PREFIX + "/") or path.endswith("/stream/events")
    fields = sent if isinstance(sent, dict) else {}

    if on_socket or path.endswith("/commands"):
        keys = _protocol_keys(fields.get("params"))
        if any("_" in key for key in keys):
            return sdk
        # The JS SDK sends this one key in camelCase.
        if any(not key.islower() and key != "multitaskStrategy" for key in keys):
            return SPEC
        if on_socket:
            return sdk if forced else SPEC
        return sdk if forced or from_python else BOTH
    return sdk if forced or from_python or "assistant_id" in fields else SPEC


def _protocol_keys(params: Any) -> list[str]:
    if not isinstance(params, dict):
        return []
    responses = params.get("responses")
    first = responses[0] if isinstance(responses, list) and responses else None
    return [*params, *(first if isinstance(first, dict) else ())]
