"""Messages, in the chat-completion shape that models take and threads store."""

from collections.abc import Iterable, MappingView
from dataclasses import KW_ONLY, dataclass
from pathlib import PurePath
from typing import Any, Literal, cast

import msgspec

from threadwire.agents.chat_form import chat_form
from threadwire.protocol.ids import new_id

Content = str | list[dict[str, Any]]

_MESSAGE_KEYS = frozenset(
    ("role", "content", "id", "tool_calls", "tool_call_id", "name", "status", "reasoning_content", "metadata")
)
_CALL_KEYS = frozenset(("id", "type", "function"))


def as_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else to_json(value).decode()


def storable_text(value: Any) -> str:
    """File names and process output may hold lone surrogates, which cannot be stored."""
    return as_text(value).encode(errors="replace").decode()


def _plain(value: Any) -> Any:
    """msgspec's hook for the common kinds of value that it does not know."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, PurePath | str):
        return str(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, MappingView):
        return list(cast("Iterable[Any]", value))
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


to_json = msgspec.json.Encoder(enc_hook=_plain).encode


@dataclass(slots=True)
class Function:
    name: str
    arguments: str = "{}"
    """JSON as the model wrote it, which may be broken."""


@dataclass(slots=True)
class ToolCall:
    id: str
    function: Function
    type: Literal["function"] = "function"
    extra: dict[str, Any] | None = None
    """Any other keys, such as a provider's signature for this call."""

    @property
    def args(self) -> dict[str, Any] | None:
        """The parsed arguments, or None if they are not a JSON object."""
        try:
            return msgspec.json.decode(self.function.arguments or "{}", type=dict)
        except (msgspec.DecodeError, RecursionError):
            return None

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "ToolCall":
        function = data["function"]
        return cls(
            data["id"],
            Function(function["name"], as_text(function.get("arguments") or "{}")),
            extra=_other_keys(data, _CALL_KEYS),
        )

    def to_dict(self) -> dict[str, Any]:
        function = {"name": self.function.name, "arguments": self.function.arguments}
        return {**(self.extra or {}), "id": self.id, "type": "function", "function": function}


@dataclass(init=False)
class Message(dict[str, Any]):
    """It is also the dict that a provider takes, since LiteLLM accepts no other dataclass. Change it by attribute."""

    role: str
    content: Content = ""
    _: KW_ONLY
    id: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    status: Literal["success", "error"] | None = None
    reasoning_content: str | None = None
    metadata: dict[str, Any] | None = None
    extra: dict[str, Any] | None = None
    """Any other keys, such as `thinking_blocks`. They are stored beside the rest, unchanged."""

    def __init__(
        self,
        role: str,
        content: Content = "",
        *,
        id: str | None = None,
        tool_calls: list[ToolCall] | None = None,
        tool_call_id: str | None = None,
        name: str | None = None,
        status: Literal["success", "error"] | None = None,
        reasoning_content: str | None = None,
        metadata: dict[str, Any] | None = None,
        extra: dict[str, Any] | None = None,
    ) -> None:
        # The generated one would go through `__setattr__` for each field, and every run builds a whole history.
        own = vars(self)
        own["role"], own["content"], own["id"], own["name"], own["status"] = role, content, id, name, status
        own["tool_calls"], own["tool_call_id"], own["reasoning_content"] = tool_calls, tool_call_id, reasoning_content
        own["metadata"], own["extra"] = metadata, extra
        self.update(chat_form(self))

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value
        self.clear()
        self.update(chat_form(self))

    def copy(self) -> dict[str, Any]:
        """What LiteLLM sends. It is made afresh, since a list of calls or blocks may have been changed in place."""
        return chat_form(self)

    __ne__ = object.__ne__

    @property
    def text(self) -> str:
        """The content without its non-text blocks."""
        if isinstance(self.content, list):
            return "".join(str(block.get("text", "")) for block in self.content if block.get("type") == "text")
        return self.content or ""

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Message":
        """Read the stored form."""
        get = data.get
        calls = get("tool_calls")
        return cls(
            data["role"],
            get("content") or "",
            id=get("id"),
            tool_calls=[ToolCall.from_dict(call) for call in calls] if calls else None,
            tool_call_id=get("tool_call_id"),
            name=get("name"),
            status=get("status"),
            reasoning_content=get("reasoning_content"),
            metadata=get("metadata"),
            extra=_other_keys(data, _MESSAGE_KEYS),
        )

    def to_dict(self) -> dict[str, Any]:
        """The stored form, which leaves out what is not set."""
        optional = {
            "id": self.id,
            "tool_calls": [call.to_dict() for call in self.tool_calls or ()],
            "tool_call_id": self.tool_call_id,
            "name": self.name,
            "status": self.status,
            "reasoning_content": self.reasoning_content,
            "metadata": self.metadata,
        }
        present = {key: value for key, value in optional.items() if value}
        return {**(self.extra or {}), "role": self.role, "content": self.content or "", **present}


def _other_keys(data: dict[str, Any], known: frozenset[str]) -> dict[str, Any] | None:
    if known.issuperset(data):
        return None
    return {key: value for key, value in data.items() if key not in known}


def tool_result(call: ToolCall, content: Content, status: Literal["success", "error"] = "success") -> Message:
    return Message("tool", content, id=new_id(), tool_call_id=call.id, name=call.function.name, status=status)


def pending_calls(messages: list[Message]) -> list[ToolCall]:
    """The unanswered tool calls that the history ends in."""
    answered = set()
    for message in reversed(messages):
        if message.role != "tool":
            calls = message.tool_calls if message.role == "assistant" else None
            return [call for call in calls or () if call.id not in answered]
        answered.add(message.tool_call_id)
    return []


def unanswered_calls(messages: Iterable[Message]) -> list[ToolCall]:
    """Every tool call, anywhere in the history, that no later message answers."""
    waiting: dict[str | None, ToolCall] = {}
    for message in messages:
        if message.tool_calls:
            waiting.update((call.id, call) for call in message.tool_calls)
        elif message.role == "tool":
            waiting.pop(message.tool_call_id, None)
    return list(waiting.values())
