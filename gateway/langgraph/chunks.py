"""The `messages` channel as LangChain's message chunks (`messages-tuple`) and growing messages (`messages`)."""

from typing import Any

import msgspec

from gateway.langgraph.messages import to_langchain
from threadwire.protocol.codec import decode, encode
from threadwire.protocol.commands import snake_case
from threadwire.protocol.events import Event, Namespace
from threadwire.protocol.messages import tool_call_block

# `messages` repeats the whole message each time. Sending it only when it has grown by this share keeps that linear.
GROWTH = 1.005

_CHUNK_TYPES = {"ai": "AIMessageChunk", "human": "HumanMessageChunk", "system": "SystemMessageChunk"}


def frame(name: str, namespace: Namespace, data: Any) -> bytes:
    """A server-sent event, less its id and the blank line."""
    return b"event: %b\ndata: %b\n" % (_event_name(name, namespace), encode(data))


def _event_name(name: str, namespace: Namespace) -> bytes:
    # A namespace may hold a tool call's id, which a model chose.
    return "|".join((name, *namespace)).replace("\n", " ").replace("\r", " ").encode()


GAP = frame("gap", (), {"reason": "expired"})


class _Delta(msgspec.Struct, gc=False):
    text: str = ""
    reasoning: str = ""
    fields: dict[str, Any] | None = None


class _Step(msgspec.Struct, gc=False):
    event: str
    index: int = 0
    delta: _Delta | None = None


_read_step = msgspec.json.Decoder(_Step).decode


class _Message:
    """One that is being written."""

    def __init__(self, event: Event, role: str, name: str | None, metadata: dict[str, Any]) -> None:
        self.id = event.message_id
        self.namespace = event.namespace
        self.role = role
        self.named = {"name": name} if name else {}
        self.metadata = metadata
        self.headless = False
        """Whether its start is no longer in the log."""
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.blocks: list[Any] = []
        self.calls: dict[int, dict[str, Any]] = {}
        self.size = self.shown_size = 0
        self.before_text = b'event: %b\ndata: [{"content":' % _event_name("messages", event.namespace)
        self.after_text = b",%b,%b]\n" % (encode(self._chunk_fields())[1:], encode(metadata))

    def chunk(self, **fields: Any) -> bytes:
        return frame("messages", self.namespace, [{"content": "", **self._chunk_fields(), **fields}, self.metadata])

    def so_far(self, others: dict[str, Any] | None = None, **fields: Any) -> bytes:
        self.shown_size = self.size
        self.text, self.reasoning = [text := "".join(self.text)], [reasoning := "".join(self.reasoning)]
        calls = [tool_call_block(call["id"], call["name"], call["args"]) for call in self.calls.values()]
        unfinished = {"type": "tool_call", "args": {}}
        message = {
            "type": self.role,
            "id": self.id,
            **self.named,
            "content": [{"type": "text", "text": text}, *self.blocks] if self.blocks else text,
            "tool_calls": [{"id": c["id"], "name": c["name"], **unfinished} if "error" in c else c for c in calls],
            "additional_kwargs": (others or {}) | ({"reasoning_content": reasoning} if reasoning else {}),
            "response_metadata": {},
        }
        return frame("messages/partial", self.namespace, [message | fields])

    def _chunk_fields(self) -> dict[str, Any]:
        return {
            "type": _CHUNK_TYPES.get(self.role, self.role),
            "id": self.id,
            **self.named,
            "additional_kwargs": {},
            "response_metadata": {},
            "tool_calls": [],
            "invalid_tool_calls": [],
            "tool_call_chunks": [],
        }


class Chunker:
    """Follows one run's messages. `labels` go into the metadata of each."""

    def __init__(self, labels: dict[str, Any], *, chunks: bool, wholes: bool, subgraphs: bool) -> None:
        self.open: dict[str, _Message] = {}
        self._labels = labels
        self._chunks = chunks
        self._wholes = wholes
        self._subgraphs = subgraphs
        self._sent: set[str] = set()
        self._withheld: set[str] = set()
        self._called: set[str] = set()

    def plain_chunks(self, event: Event) -> list[bytes]:
        """A chunk for each of an entry's tokens, made without parsing them, unless they need more than that."""
        message = self.open.get(event.message_id)
        if not (event.pieces and message and b'"text-delta"' in bytes(event.data)) or self._wholes:
            return []
        return [b"".join((message.before_text, piece, message.after_text)) for piece in event.pieces]

    def read(self, event: Event) -> list[bytes]:
        if event.namespace and not self._subgraphs:
            self._withheld.add(event.message_id)
            return []
        step, message = _read_step(event.data), self.open.get(event.message_id)
        frames = []
        if not message:
            message = self._start(event, decode(event.data) if step.event == "message-start" else None)
            frames += self._introduce(message.id, message.namespace, message.metadata)
        if step.delta:
            frames += self._add_delta(message, step.index, step.delta)
        elif step.event == "content-block-start":
            frames += self._add_call(message, step.index, decode(event.data)["content"])
        elif step.event == "content-block-finish":
            frames += self._finish_block(message, step.index, decode(event.data)["content"])
        elif step.event != "message-start":
            return frames + self._finish(self.open.pop(message.id), decode(event.data))
        if self._wholes and message.size > message.shown_size * GROWTH:
            frames.append(message.so_far())
        return frames

    def read_update(self, namespace: Namespace, node: str, messages: list[Any]) -> list[bytes]:
        """Of a node's output, what was not streamed: tool results, and the messages of a subgraph that is not shown.

        A subgraph hands back the whole conversation, so a result is taken for new only if it is at the end, or follows
        a message of this run.
        """
        messages = [message for message in messages if isinstance(message, dict)]
        results_from = len(messages)
        while results_from and _is_result(messages[results_from - 1]):
            results_from -= 1
        frames, follows_new = [], False
        for position, message in enumerate(messages):
            key = str(message.get("id") or f"result {message.get('tool_call_id')}")
            if not _is_result(message):
                follows_new = key in self._sent or key in self._withheld
            if key in self._sent or not (position >= results_from or follows_new or key in self._withheld):
                continue
            if namespace and not self._subgraphs:
                self._withheld.add(key)
                continue
            self._sent.add(key)
            metadata = self._metadata(namespace, node, {})
            frames += self._introduce(str(message.get("id")), namespace, metadata)
            frames += self._whole(to_langchain(message), namespace, metadata)
        return frames

    def own_results(self, items: list[Any]) -> list[Any]:
        """Those that answer a call made in this run. Any other key of a state may hold a copy of old ones."""
        return [one for one in items if isinstance(one, dict) and str(one.get("tool_call_id")) in self._called]

    def doubt(self) -> list[bytes]:
        """A gap, if a message that is under way cannot be continued because its start is gone."""
        lost = any(message.headless and (self._wholes or message.calls) for message in self.open.values())
        return [GAP] if lost else []

    def _start(self, event: Event, start: dict[str, Any] | None) -> _Message:
        known = start or {"role": "ai"}
        given = known.get("metadata", {}) | known.get("graphMetadata", {})
        metadata = self._metadata(event.namespace, event.node, given)
        message = self.open[event.message_id] = _Message(event, known["role"], known.get("name"), metadata)
        message.headless = start is None
        self._sent.add(message.id)
        return message

    def _metadata(self, namespace: Namespace, node: str, given: dict[str, Any]) -> dict[str, Any]:
        place = {"langgraph_node": node, "langgraph_checkpoint_ns": "|".join(namespace)}
        return self._labels | place | given

    def _introduce(self, message_id: str, namespace: Namespace, metadata: dict[str, Any]) -> list[bytes]:
        return [frame("messages/metadata", namespace, {message_id: {"metadata": metadata}})] if self._wholes else []

    def _whole(self, message: dict[str, Any], namespace: Namespace, metadata: dict[str, Any]) -> list[bytes]:
        frames = [frame("messages", namespace, [message, metadata])] if self._chunks else []
        return [*frames, frame("messages/complete", namespace, [message])] if self._wholes else frames

    def _add_delta(self, message: _Message, index: int, delta: _Delta) -> list[bytes]:
        if delta.fields:
            return self._add_call(message, index, delta.fields)
        if self._wholes:
            (message.text if delta.text else message.reasoning).append(delta.text or delta.reasoning)
            message.size += len(delta.text or delta.reasoning)
        if delta.text:
            return self._chunk(message, content=delta.text)
        return self._chunk(message, additional_kwargs={"reasoning_content": delta.reasoning})

    def _add_call(self, message: _Message, index: int, block: dict[str, Any]) -> list[bytes]:
        """The log has a call's arguments so far, and a chunk only what is new."""
        if block.get("type") != "tool_call_chunk":
            return []
        self._called.add(block["id"])
        known, message.calls[index] = message.calls.get(index), block
        piece = block["args"][len(known["args"]) :] if known else block["args"]
        message.size += len(piece) + 1
        name = None if known and known["name"] else block["name"]
        call = {"id": None if known else block["id"], "name": name}
        return self._chunk(
            message,
            tool_call_chunks=[{"type": "tool_call_chunk", "index": index, "args": piece, **call}],
            tool_calls=[] if known else [{"type": "tool_call", "args": {}, **call}],
        )

    def _finish_block(self, message: _Message, index: int, block: dict[str, Any]) -> list[bytes]:
        if index in message.calls:
            if message.calls[index]["args"]:
                return []
            arguments = block["args"] if isinstance(block["args"], str) else encode(block["args"]).decode()
            return self._add_call(message, index, {**block, "type": "tool_call_chunk", "args": arguments})
        if block.get("type") in ("text", "reasoning"):
            return []
        message.blocks.append(block)
        return self._chunk(message, content=[block])

    def _finish(self, message: _Message, ending: dict[str, Any]) -> list[bytes]:
        if ending.pop("event") == "error":
            self._sent.discard(message.id)
            removal = {"type": "remove", "id": message.id, "content": "", "response_metadata": ending}
            return self._whole(removal, message.namespace, message.metadata)
        usage = _snake_keys(ending.pop("usage", {}))
        providers, others = ending.pop("responseMetadata", {}), ending.pop("additionalKwargs", {})
        fields: dict[str, Any] = {"response_metadata": _snake_keys(ending) | providers}
        if usage:
            fields["usage_metadata"] = {k: _snake_keys(v) if isinstance(v, dict) else v for k, v in usage.items()}
        frames = self._chunk(message, chunk_position="last", additional_kwargs=others, **fields)
        return [*frames, message.so_far(others, **fields)] if self._wholes else frames

    def _chunk(self, message: _Message, **fields: Any) -> list[bytes]:
        return [message.chunk(**fields)] if self._chunks else []


def _is_result(message: dict[str, Any]) -> bool:
    """Only under the key `messages` are they in the stored form."""
    return "tool_call_id" in message and message.get("role", message.get("type")) == "tool"


def _snake_keys(fields: dict[str, Any]) -> dict[str, Any]:
    return {snake_case(key): value for key, value in fields.items()}
