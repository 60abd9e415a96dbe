"""Stored messages in LangChain's shape."""

from collections.abc import Callable
from typing import Any

from threadwire.protocol.codec import decode, encode
from threadwire.protocol.messages import tool_call_block
from threadwire.protocol.state import State

ROOT_VALUE = "__root__"
TYPES = {"user": "human", "assistant": "ai", "developer": "system"}


def respell_message(stored: bytes) -> bytes:
    return encode(to_langchain(decode(stored)))


def show_values(state: State, respell: Callable[[bytes], bytes] = respell_message) -> Any:
    return unwrap(state.raw(respell))


def unwrap(values: Any) -> Any:
    """A graph's state or update that is no object is stored under a key of its own."""
    return values[ROOT_VALUE] if isinstance(values, dict) and values.keys() == {ROOT_VALUE} else values


def to_langchain(message: Any) -> Any:
    """Any field may be of any type: clients add their own, and graphs and tools return what they like."""
    if not isinstance(message, dict) or not isinstance(role := message.get("role"), str):
        return message
    converted = {"type": TYPES.get(role, role), **message}
    # One without an id is a plain dictionary in a graph's state, and its readers expect it as it was written.
    if "id" in message:
        del converted["role"]
    if reasoning := converted.pop("reasoning_content", None):
        others = converted.get("additional_kwargs")
        converted["additional_kwargs"] = (others if isinstance(others, dict) else {}) | {"reasoning_content": reasoning}
    if role == "assistant" and isinstance(stored := message.get("tool_calls", []), list):
        calls = list(map(_tool_call, stored))
        converted["tool_calls"] = [call for call in calls if call["type"] == "tool_call"]
        if invalid := [call for call in calls if call["type"] != "tool_call"]:
            converted["invalid_tool_calls"] = invalid
    return converted


def _tool_call(call: Any) -> dict[str, Any]:
    match call:
        case {"id": call_id, "function": {"name": name, "arguments": str(arguments)}}:
            return tool_call_block(call_id, name, arguments)
        case {"name": str(), "args": dict()}:
            return {**call, "type": "tool_call"}
    return {"type": "invalid_tool_call", "args": encode(call).decode(), "error": "not a tool call"}
