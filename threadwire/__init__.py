"""Threadwire: a WebSocket-first gateway for LLM agents. Agent authors import everything from here."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from threadwire.agents import *  # noqa: F403
    from threadwire.client import Client as Client


def __getattr__(name: str) -> Any:
    # Every process imports this package, and a gateway must load no agent code.
    if name == "Client":
        return importlib.import_module("threadwire.client").Client
    agents = importlib.import_module("threadwire.agents")
    if name != "__all__" and name not in agents.__all__:
        raise AttributeError(f"module 'threadwire' has no attribute {name!r}")
    return getattr(agents, name)
