"""What the SDKs ask of a server before they use its newer features."""

from importlib.metadata import version
from typing import Any

from gateway.auth.gate import Access
from gateway.routing import Call, Routes

routes = Routes()

_VERSION = version("threadwire")
_FLAGS = {"assistants": True, "crons": True, "langsmith": False, "stream_lifecycle": True, "stream_namespaces": False}


@routes.add("GET /info", Access.PUBLIC)
async def get_info(call: Call) -> dict[str, Any]:
    """The server's version, and the features of the SDKs that it has."""
    return {"server": "threadwire", "version": _VERSION, "flags": _FLAGS, "host": {"kind": "self-hosted"}}
