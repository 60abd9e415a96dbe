"""The Python client: runs stream over a WebSocket, and everything else goes over REST."""

from threadwire.client.chat import Chat
from threadwire.client.client import Client
from threadwire.client.errors import RunFailed, Unreachable
from threadwire.client.events import (
    Call,
    CustomEvent,
    Discarded,
    Gap,
    Question,
    Reasoning,
    Reply,
    ReplyFinished,
    StateChanged,
    SubAgent,
    Text,
    ToolFinished,
    ToolOutput,
    ToolRunning,
    TurnEvent,
)
from threadwire.client.sockets import EventFrame
from threadwire.client.turn import Turn
from threadwire.protocol.errors import (
    Conflict,
    InvalidArgument,
    NotFound,
    OverQuota,
    PermissionDenied,
    ThreadwireError,
    Unauthenticated,
    Unavailable,
)

__all__ = [
    "Call",
    "Chat",
    "Client",
    "Conflict",
    "CustomEvent",
    "Discarded",
    "EventFrame",
    "Gap",
    "InvalidArgument",
    "NotFound",
    "OverQuota",
    "PermissionDenied",
    "Question",
    "Reasoning",
    "Reply",
    "ReplyFinished",
    "RunFailed",
    "StateChanged",
    "SubAgent",
    "Text",
    "ThreadwireError",
    "ToolFinished",
    "ToolOutput",
    "ToolRunning",
    "Turn",
    "TurnEvent",
    "Unauthenticated",
    "Unavailable",
    "Unreachable",
]
