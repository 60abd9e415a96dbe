"""The `messages` and `tools` channels, as every kind of agent tells them."""

from typing import Any

import msgspec

from threadwire.protocol.codec import encode
from threadwire.protocol.events import Event, Namespace
from threadwire.protocol.messages import tool_call_block
from workers.attempt import Attempt

# Past this length, arguments are sent less often, or a few megabytes of them would fill a thread's whole log.
LONG_ARGUMENTS = 64 * 1024
_VOID = msgspec.Raw(encode({"event": "error", "code": "abandoned", "message": "this message was cut off; discard it"}))


class MessageStream:
    """One message, as content blocks that never interleave."""

    _delta: Event
    """What the tokens of the open block have in common."""

    def __init__(
        self,
        attempt: Attempt,
        message_id: str,
        namespace: Namespace = (),
        node: str = "",
        role: str = "ai",
        metadata: dict[str, Any] | None = None,
        **extensions: Any,
    ) -> None:
        self.provisional = False
        """Whether it is void, even when finished, if the attempt ends before `confirm`."""
        self._attempt = attempt
        self._emit = attempt.emit
        self._add_piece = attempt.outbox.add_piece
        self._id = message_id
        self._namespace = namespace
        self._node = node
        self._role = role
        self._index = -1
        self._kind = ""
        self._parts: list[str] = []
        self._call: _StreamedCall | None = None
        self._waiting_calls: dict[str, _StreamedCall] = {}
        self._finished_calls: set[str] = set()
        start = {"event": "message-start", "role": role, "id": message_id, "metadata": metadata or {}}
        self._send(start | extensions, False)
        attempt.leave_closer(message_id, Event("messages", namespace, _VOID, node, message_id, True))

    def text(self, text: str, kind: str = "text") -> None:
        """The next piece of text, or with `kind="reasoning"` of reasoning."""
        if kind != self._kind:
            self._start_block(kind, {"type": kind, kind: ""})
            delta = {"type": f"{kind}-delta", kind: ""}
            self._delta = self._event({"event": "content-block-delta", "index": self._index, "delta": delta})
        self._add_piece(self._delta, msgspec.Raw(encode(text)))
        self._parts.append(text)

    def tool_arguments(self, call_id: str, name: str, piece: str) -> None:
        """The next piece of a call's arguments. Calls that interleave with the open one are held until it ends."""
        if call_id in self._finished_calls:
            return
        if self._call and self._call.id == call_id:
            call = self._call
        else:
            call = self._waiting_calls.setdefault(call_id, _StreamedCall(call_id, name))
        call.name = name or call.name
        call.add(piece)
        if call is not self._call and (not self._call or self._call.is_whole()):
            self._start_call(call)
        # Clients want the arguments so far, not the piece. Spacing those out keeps the total linear.
        if call is self._call and call.length > call.sent * (1.1 if call.sent < LONG_ARGUMENTS else 1.5):
            self._send_arguments(call)

    def tool_call(self, call_id: str, name: str, arguments: str) -> None:
        """A whole call, whether or not its arguments were streamed."""
        if call_id in self._finished_calls:
            return
        call = self._call if self._call and self._call.id == call_id else _StreamedCall(call_id, name)
        call.name, call.pieces = name, [arguments]
        self._waiting_calls[call_id] = call
        if call is self._call:
            del self._waiting_calls[call_id]
            self._finish_block()

    def block(self, content: dict[str, Any]) -> None:
        """A whole block of any other type."""
        self._start_block("", content)
        self._send({"event": "content-block-finish", "index": self._index, "content": content})

    def finish(self, usage: dict[str, Any] | None = None, **details: Any) -> None:
        """`usage` and `details`, such as `finishReason`, are spelt as in the specification."""
        for call in list(self._waiting_calls.values()):
            self._start_call(call)
        self._finish_block()
        self._send({"event": "message-finish", **({"usage": usage} if usage else {}), **details}, verbatim=False)
        if not self.provisional:
            self.confirm()

    def confirm(self) -> None:
        self._attempt.leave_closer(self._id, None)

    def retract(self) -> None:
        """Void a provisional message."""
        self._emit(Event("messages", self._namespace, _VOID, self._node, self._id, True))
        self._attempt.leave_closer(self._id, None)

    def fail(self, message: str) -> None:
        self._send({"event": "error", "message": message})
        self._attempt.leave_closer(self._id, None)

    def _start_call(self, call: "_StreamedCall") -> None:
        del self._waiting_calls[call.id]
        self._start_block("tool_call", {"type": "tool_call_chunk", "id": call.id, "name": call.name, "args": ""})
        self._call = call

    def _send_arguments(self, call: "_StreamedCall") -> None:
        call.sent = len(arguments := call.arguments())
        fields = {"type": "tool_call_chunk", "id": call.id, "name": call.name, "args": arguments}
        delta = {"type": "block-delta", "fields": fields}
        self._send({"event": "content-block-delta", "index": self._index, "delta": delta})

    def _start_block(self, kind: str, content: dict[str, Any]) -> None:
        self._finish_block()
        if self._role == "ai":
            self._attempt.note_output()
        self._index += 1
        self._kind = kind
        self._send({"event": "content-block-start", "index": self._index, "content": content})

    def _finish_block(self) -> None:
        if self._call:
            # Whoever follows the arguments as text needs their end as it was written.
            if 0 < self._call.sent < len(self._call.arguments()):
                self._send_arguments(self._call)
            content = tool_call_block(self._call.id, self._call.name, self._call.arguments())
            self._finished_calls.add(self._call.id)
        elif self._kind:
            content = {"type": self._kind, self._kind: "".join(self._parts)}
        else:
            return
        self._kind, self._parts, self._call = "", [], None
        self._send({"event": "content-block-finish", "index": self._index, "content": content})

    def _send(self, data: dict[str, Any], verbatim: bool = True) -> None:
        self._emit(self._event(data, verbatim))

    def _event(self, data: dict[str, Any], verbatim: bool = True) -> Event:
        return Event("messages", self._namespace, msgspec.Raw(encode(data)), self._node, self._id, verbatim)


class _StreamedCall:
    __slots__ = ("id", "length", "name", "pieces", "sent")

    def __init__(self, call_id: str, name: str) -> None:
        self.id = call_id
        self.name = name
        self.pieces: list[str] = []
        self.length = self.sent = 0

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        self.length += len(piece)

    def arguments(self) -> str:
        self.pieces = ["".join(self.pieces)]
        return self.pieces[0]

    def is_whole(self) -> bool:
        if not self.pieces or not self.pieces[-1].rstrip().endswith("}"):
            return False
        return "error" not in tool_call_block(self.id, self.name, self.arguments())


def tool_event(kind: str, call_id: str, namespace: Namespace = (), node: str = "", **fields: Any) -> Event:
    """`kind` is started (toolName, input), output-delta (delta), finished (output: the message) or error (message)."""
    return Event.of("tools", {"event": f"tool-{kind}", "toolCallId": call_id, **fields}, namespace, node)
