"""A thread's state: immutable checkpoints that refer to shared messages and values."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from threadwire.protocol.codec import encode
from threadwire.protocol.events import Event, Namespace

Source = Literal["input", "loop", "update", "fork"]


class Checkpoint(msgspec.Struct, array_like=True, kw_only=True):
    """An array, since a thread keeps several a turn and names would outweigh them. Lua knows its first two fields."""

    id: str
    created_at: int = 0
    """Milliseconds by Redis's clock, which also stamps events. Storage sets it."""
    parent_id: str | None = None
    step: int
    source: Source
    run_id: str | None = None
    node: str | None = None
    """What produced it."""
    spans: list[tuple[int, int]] | None = None
    """The state's messages, as half-open ranges of the thread's message pool. None if it has no `messages`."""
    positions: dict[str, int] = {}
    """Where each other value is in the thread's value pool."""
    next: list[str] = []
    """A graph's nodes that run next."""
    tasks: list[dict[str, Any]] = []
    metadata: dict[str, Any] = {}


class State(msgspec.Struct):
    """A checkpoint with its contents, each message and value still encoded as JSON."""

    checkpoint: Checkpoint | None = None
    messages: list[bytes] | None = None
    values: dict[str, bytes] = {}

    def only(self, keys: list[str] | None) -> "State":
        if keys is None:
            return self
        values = {key: value for key, value in self.values.items() if key in keys}
        return State(self.checkpoint, self.messages if "messages" in keys else None, values)

    def raw_values(self) -> dict[str, msgspec.Raw]:
        return {key: msgspec.Raw(value) for key, value in self.values.items()}

    def raw_messages(self, respell: Callable[[bytes], bytes] | None = None) -> msgspec.Raw:
        messages = self.messages or []
        return msgspec.Raw(b"[%b]" % b",".join(map(respell, messages) if respell else messages))

    def raw(self, respell: Callable[[bytes], bytes] | None = None) -> dict[str, msgspec.Raw]:
        """The whole state as one object, ready to encode, with `messages` among the values."""
        if self.messages is None:
            return self.raw_values()
        return {**self.raw_values(), "messages": self.raw_messages(respell)}


class Interrupt(msgspec.Struct, omit_defaults=True, kw_only=True):
    """A question that a paused run left for its client."""

    id: str
    namespace: Namespace = ()
    payload: Any = None
    response_schema: dict[str, Any] | None = None
    approval: bool = False
    """Whether it guards a tool call. Plain text sent with `run.start` never answers one."""
    node: str = ""
    task_id: str = ""
    seq: int = 0
    """The event that announced it. Storage sets it."""

    def request(self) -> Event:
        data = {"interruptId": self.id, "payload": self.payload}
        if self.response_schema:
            data["responseSchema"] = self.response_schema
        return Event.of("input", data, self.namespace, self.node)


def show_question(interrupt_id: str, payload: Any, response_schema: Any) -> dict[str, Any]:
    """As a task lists it."""
    return {"id": interrupt_id, "value": payload} | ({"response_schema": response_schema} if response_schema else {})


def child_state_field(namespace: Namespace) -> str:
    """The field of a thread's scratch space that holds a sub-agent's values, as JSON, for `state.get`."""
    return "state:" + encode(namespace).decode()


def state_from_json(values: bytes | msgspec.Raw) -> State:
    """Split a JSON object, such as a sub-agent's values, into the parts of a state."""
    parts = {key: bytes(raw) for key, raw in msgspec.json.decode(values, type=dict[str, msgspec.Raw]).items()}
    if not parts.get("messages", b"").startswith(b"["):
        return State(values=parts)
    messages = msgspec.json.decode(parts.pop("messages"), type=list[msgspec.Raw])
    return State(messages=list(map(bytes, messages)), values=parts)
