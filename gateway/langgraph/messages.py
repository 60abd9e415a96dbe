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
    if not isinstance(message, dict) or not isinstance(role := message.get("role"), str):
        return message
    converted = {"type": TYPES.get(role, role), **message}
    del converted["role"]
    if reasoning := converted.pop("reasoning_content", None):
        converted["additional_kwargs"] = {**converted.get("additional_kwargs", {}), "reasoning_content": reasoning}
    if role == "assistant":
        calls = [_tool_call(call) for call in message.get("tool_calls", ())]
        converted["tool_calls"] = [call for call in calls if call["type"] == "tool_call"]
        if invalid := [call for call in calls if call["type"] != "tool_call"]:
            converted["invalid_tool_calls"] = invalid
    return converted


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    return tool_call_block(call["id"], call["function"]["name"], call["function"]["arguments"])
