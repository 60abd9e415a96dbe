"""Messages as they are stored: Agent Protocol's shape, with OpenAI's fields for tool calls.

`{"role", "content", "id"}` are always there. An assistant message may add `tool_calls` and `reasoning_content`; a tool
message adds `tool_call_id`, `name` and `status`. Any other key is kept as it came.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from threadwire.protocol.codec import decode, encode
from threadwire.protocol.errors import InvalidArgument, TooLarge
from threadwire.protocol.ids import new_id

# Redis stores those of one request in one step.
MAX_MESSAGES = 20_000
ROLES = {"human": "user", "ai": "assistant"}


def normalize_messages(messages: Any) -> list[dict[str, Any]]:
    """Bring a message or a list of them, in any of the usual spellings, into the stored form."""
    listed = messages if isinstance(messages, list) else [messages]
    check_message_count(listed)
    return [_normalize(message, f"messages[{index}]") for index, message in enumerate(listed)]


def check_message_count(messages: Any) -> None:
    if isinstance(messages, list) and len(messages) > MAX_MESSAGES:
        raise TooLarge(f"a request may bring {MAX_MESSAGES:,} messages, not {len(messages):,}")


def merge_messages(history: list[bytes], additions: Iterable[dict[str, Any]]) -> list[bytes]:
    """Append to encoded history. A message whose id is already there takes that one's place."""
    merged = list(history)
    # A graph's `messages` may hold anything.
    positions = {_read_id(message).id: at for at, message in enumerate(history) if message.startswith(b"{")}
    for message in additions:
        position = positions.setdefault(message["id"], len(merged))
        merged[position : position + 1] = [encode(message)]
    return merged


def tool_call_block(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    """A call as a content block, with its arguments parsed."""
    try:
        parsed = decode(arguments.strip() or "{}")
    except (msgspec.DecodeError, RecursionError):
        parsed = None
    if isinstance(parsed, dict):
        return {"type": "tool_call", "id": call_id, "name": name, "args": parsed}
    return {"type": "invalid_tool_call", "id": call_id, "name": name, "args": arguments, "error": "not a JSON object"}


class _Identified(msgspec.Struct, gc=False):
    id: Any = None


_read_id = msgspec.json.Decoder(_Identified).decode


def _normalize(given: Any, where: str) -> dict[str, Any]:
    message: dict[str, Any]
    match given:
        case str():
            message = {"role": "user", "content": given}
        case [str(role), content]:
            message = {"role": role, "content": content}
        case dict():
            message = {key: value for key, value in given.items() if value is not None}
        case _:
            raise InvalidArgument(f"{where} must be an object with a role and content")
    kind = message.pop("type", None)
    role = message.get("role", kind)
    if not isinstance(role, str):
        raise InvalidArgument(f"{where} needs a role")
    message["role"] = ROLES.get(role, role)
    message["content"] = _normalize_content(message.get("content", ""), where)
    message["id"] = message.get("id") or new_id()
    for key, expected in _FIELD_TYPES.items():
        if key in message and not isinstance(message[key], expected):
            raise InvalidArgument(f"{where}.{key} must be of type {expected.__name__}")
    if calls := message.pop("tool_calls", None):
        message["tool_calls"] = [_normalize_call(call, f"{where}.tool_calls") for call in calls]
    return message


_FIELD_TYPES = {
    "id": str,
    "name": str,
    "status": str,
    "tool_call_id": str,
    "reasoning_content": str,
    "tool_calls": list,
    "metadata": dict,
}


def _normalize_content(content: Any, where: str) -> str | list[dict[str, Any]]:
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
        if all(isinstance(block, dict) and isinstance(block.get("type"), str) for block in blocks):
            if not all(isinstance(block.get("metadata", {}), dict) for block in blocks):
                raise InvalidArgument(f"the metadata of each block in {where}.content must be an object")
            return blocks
    raise InvalidArgument(f"{where}.content must be text or a list of blocks that each have a type")


def _normalize_call(call: Any, where: str) -> dict[str, Any]:
    match call:
        case {"id": str(), "function": {"name": str(), "arguments": str()}}:
            return {**call, "type": "function"}
        case {"id": str(call_id), "name": str(name), "args": dict(arguments)}:
            function = {"name": name, "arguments": encode(arguments).decode()}
            return {"id": call_id, "type": "function", "function": function}
    raise InvalidArgument(f"each of {where} needs an id, a name and arguments")
