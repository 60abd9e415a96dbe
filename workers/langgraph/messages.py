"""LangChain's messages in the form that threads store, and any other value as JSON."""

from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import msgspec
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
)
from langgraph.types import Send
from pydantic import BaseModel

from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.ids import new_id
from threadwire.protocol.messages import normalize_messages, tool_call_block
from workers.runner import RunFailure

_CLASSES: dict[str, type[BaseMessage]] = {
    "assistant": AIMessage,
    "user": HumanMessage,
    "tool": ToolMessage,
    "system": SystemMessage,
    "function": FunctionMessage,
}
_RESPELT = {"type", "content", "id", "tool_calls", "invalid_tool_calls", "tool_call_chunks", "chunk_position"}


def to_stored(message: BaseMessage) -> dict[str, Any]:
    """Fields that the stored form has no place for keep LangChain's names. Empty ones are left out."""
    content = message.content
    if isinstance(content, list):
        content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    stored = {"role": role_of(message), "content": content, "id": message.id or new_id()}
    for key, value in (vars(message) | (message.model_extra or {})).items():
        if key not in _RESPELT and value is not None and not (isinstance(value, dict) and not value):
            stored[key] = value
    if isinstance(message, AIMessage) and (calls := calls_of(message)):
        stored["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in calls
        ]
    if isinstance(reasoning := message.additional_kwargs.get("reasoning_content"), str) and reasoning:
        stored["reasoning_content"] = reasoning
    return stored


def from_stored(stored: dict[str, Any]) -> BaseMessage:
    fields = dict(stored)
    role = fields.pop("role")
    if reasoning := fields.pop("reasoning_content", None):
        fields["additional_kwargs"] = {**fields.get("additional_kwargs", {}), "reasoning_content": reasoning}
    for call in fields.pop("tool_calls", ()):
        block = tool_call_block(call["id"], call["function"]["name"], call["function"]["arguments"])
        fields.setdefault(f"{block['type']}s", []).append(block)
    return _CLASSES[role](**fields) if role in _CLASSES else ChatMessage(role=role, **fields)


def plain_to_stored(item: Any) -> Any:
    """An entry of `messages` that no reducer has made a message of."""
    if not isinstance(item, dict | tuple | list):
        return item
    try:
        (stored,) = normalize_messages([item])
    except InvalidArgument:
        return item
    # A new id at each checkpoint would make it a new message each time.
    if not (isinstance(item, dict) and item.get("id")):
        del stored["id"]
    return stored


def role_of(message: BaseMessage) -> str:
    if isinstance(message, RemoveMessage):
        return "remove"
    roles = (role for role, kind in _CLASSES.items() if isinstance(message, kind))
    return next(roles, None) or getattr(message, "role", message.type)


def calls_of(message: AIMessage) -> list[tuple[str, str, str]]:
    """Each call's id, name and arguments."""
    valid = [(call["id"] or "", call["name"], to_json(call["args"]).decode()) for call in message.tool_calls]
    return valid + [(call["id"] or "", call["name"] or "", call["args"] or "") for call in message.invalid_tool_calls]


def open_calls(messages: Sequence[Any]) -> tuple[str | None, list[ToolCall]]:
    """The id of the last message that is no tool result, and those of its calls that lack one."""
    answered = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = message.tool_calls if isinstance(message, AIMessage) else []
            return getattr(message, "id", None), [call for call in calls if call["id"] not in answered]
        answered.add(message.tool_call_id)
    return None, []


def refusal(call: ToolCall, reason: str) -> ToolMessage:
    return ToolMessage(f"Error: {reason}", id=new_id(), tool_call_id=call["id"], name=call["name"], status="error")


def to_json(value: Any) -> bytes:
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise RunFailure(f"the graph produced a value that cannot be written as JSON: {error}") from error


def to_plain(value: Any) -> msgspec.Raw:
    """`value`, ready to be part of an event."""
    return msgspec.Raw(to_json(value))


def _simplify(value: Any) -> Any:
    match value:
        case BaseModel():
            return value.model_dump()
        case Send():
            return {"node": value.node, "input": value.arg}
        case Mapping():
            return dict(value)
        case deque():
            return list(value)
        case PurePath() | tuple():
            return str(value)
        case str():
            return str.__str__(value)
        case float():
            return float(value)
        case _ if hasattr(value, "tolist"):
            return value.tolist()
    # State may hold a client or a connection, whose repr could show a key.
    return f"<{type(value).__name__}>"


_encode = msgspec.json.Encoder(enc_hook=_simplify).encode
