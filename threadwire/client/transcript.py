"""Assembling a turn's replies from its events, and keeping them true to what the thread holds. No I/O."""

from collections.abc import Callable, Iterable
from typing import Any

from threadwire.client import events
from threadwire.client.events import Call, Reply, TurnEvent
from threadwire.protocol.events import Namespace
from threadwire.protocol.messages import tool_call_block

Message = dict[str, Any]


class Transcript:
    def __init__(self, emit: Callable[[TurnEvent], None]) -> None:
        self.replies: dict[str, Reply] = {}
        self._emit = emit
        self._open: dict[str, Reply] = {}
        self._calls: dict[tuple[Namespace, str], Call] = {}
        self._copies: dict[str, Reply] = {}
        """Replies that a graph saved under another id, by that id."""
        self._saved: set[str] = set()
        self._in_thread: set[str] = set()
        """Saved in the thread's own state, as a subgraph's messages may be."""
        self._ordinals: dict[str, int] = {}
        self._count = 0
        self._checkpoint: str | None = None
        self._counts_at: dict[str | None, int] = {}
        """How many replies had begun at each checkpoint."""

    @property
    def answer(self) -> Reply | None:
        """The last reply to the user that called no tool."""
        replies = (reply for reply in reversed(self.replies.values()) if not reply.calls)
        return next((reply for reply in replies if not reply.namespace or reply.id in self._in_thread), None)

    def add_message_event(self, data: dict[str, Any], namespace: Namespace) -> None:
        kind, message_id = data["event"], data["messageId"]
        if (reply := self._open.get(message_id)) is None:
            # A message whose start was missed is told whole, when it is saved.
            if kind == "message-start" and data["role"] == "ai" and message_id not in self.replies:
                self._begin(message_id, namespace)
        elif kind == "content-block-delta":
            self._extend(reply, data["delta"])
        elif kind == "content-block-finish":
            if data["content"]["type"] not in ("text", "reasoning"):
                self._add_block(reply, data["content"])
        elif kind == "message-finish":
            reply.finish_reason = data.get("finishReason")
            self._finish(reply, not data.get("incomplete"), data.get("usage"))
        elif kind == "error" and data.get("code") == "abandoned":
            self._discard([reply])
        elif kind == "error":
            self._finish(reply, complete=False)

    def add_tool_event(self, data: dict[str, Any], namespace: Namespace) -> None:
        kind, key = data["event"], (namespace, data["toolCallId"])
        call = self._calls.get(key)
        if kind == "tool-started":
            if not call or call.done:
                call = self._calls[key] = Call(key[1], data["toolName"], data.get("input"), namespace)
            self._start_call(call)
        elif not call or call.done:
            pass
        elif kind == "tool-output-delta":
            self._emit(events.ToolOutput(data["delta"], call))
        elif kind == "tool-error":
            self._finish_call(call, None, data["message"])
        elif kind == "tool-finished":
            output = data["output"]
            self._finish_call(call, output.get("content", output) if isinstance(output, dict) else output, None)

    def add_update(self, values: Any, namespace: Namespace) -> None:
        if not isinstance(values, dict):
            return
        messages = messages_in(values)
        self._note_saved(messages, namespace)
        # A graph's node may write a message without streaming it, and may return the whole history with it.
        for message in _since_user(messages):
            if message["role"] == "assistant":
                self._adopt_reply(message, namespace)
        if changed := {key: value for key, value in values.items() if key != "messages"}:
            self._emit(events.StateChanged(changed, namespace))

    def add_checkpoint(self, checkpoint_id: str, parent_id: str | None, source: str) -> None:
        """An agent that cannot resume goes back to an earlier checkpoint for its input, and writes its replies anew."""
        if source == "input" and parent_id in self._counts_at and checkpoint_id not in self._counts_at:
            # One that resumes goes on from the newest, and its sub-agents keep what they have said since.
            went_back = parent_id != self._checkpoint
            self._discard(reply for reply in self._begun_since(parent_id) if went_back or not reply.namespace)
        self._checkpoint = checkpoint_id
        self._counts_at.setdefault(checkpoint_id, self._count)

    def drop_unsaved(self) -> None:
        """After a takeover or a pause. A graph's node that finished a message but did not return runs again."""
        recent = self._begun_since(self._checkpoint)
        self._discard(reply for reply in recent if reply.id not in self._saved)

    def drop_sub_agent(self, namespace: Namespace) -> None:
        self._discard(reply for reply in self.replies.values() if reply.namespace[: len(namespace)] == namespace)

    def add_missed_start(self, checkpoint_id: str) -> None:
        """A checkpoint, lost in a gap, that the agent may yet go back to."""
        self._counts_at.setdefault(checkpoint_id, 0)

    def keep_only(self, ids: set[str]) -> None:
        self._discard(reply for reply in self.replies.values() if reply.id not in ids)

    def resync(self, messages: list[Message], input_id: str | None) -> None:
        """After a gap, from the state's messages. The turn is what follows its input, or else the last user message."""
        ids = [message["id"] for message in messages]
        void = self._in_thread.difference(ids).union(self._open)
        self._discard(reply for reply in self.replies.values() if reply.id in void)
        ours = messages[ids.index(input_id) + 1 :] if input_id in ids else _since_user(messages)
        self._note_saved(ours, ())
        for message in ours:
            if message["role"] == "assistant":
                # Some providers number each message's calls from the start, so an id means its latest call.
                self._calls |= {((), call.id): call for call in self._adopt_reply(message, ()).calls}
            elif (call := self._calls.get(((), message.get("tool_call_id", "")))) and not call.done:
                failed, content = message.get("status") == "error", message["content"]
                self._finish_call(call, None if failed else content, str(content) if failed else None)

    def _note_saved(self, messages: list[Message], namespace: Namespace) -> None:
        self._saved.update(ids := [message["id"] for message in messages])
        if not namespace:
            self._in_thread.update(ids)

    def _begin(self, message_id: str, namespace: Namespace) -> Reply:
        reply = self.replies[message_id] = self._open[message_id] = Reply(message_id, namespace)
        self._ordinals[message_id] = self._count
        self._count += 1
        return reply

    def _extend(self, reply: Reply, piece: dict[str, Any]) -> None:
        if text := piece.get("text"):
            reply.text_pieces.append(text)
            self._emit(events.Text(text, reply))
        elif text := piece.get("reasoning"):
            reply.reasoning_pieces.append(text)
            self._emit(events.Reasoning(text, reply))

    def _add_block(self, reply: Reply, block: dict[str, Any]) -> None:
        if block["type"] in ("text", "reasoning"):
            self._extend(reply, block)
        elif block["type"] in ("tool_call", "invalid_tool_call"):
            call = Call(block["id"], block["name"], block["args"], reply.namespace)
            self._calls[reply.namespace, call.id] = call
            reply.calls.append(call)
        else:
            reply.blocks.append(block)

    def _finish(self, reply: Reply, complete: bool, usage: dict[str, Any] | None = None) -> None:
        del self._open[reply.id]
        reply.complete, reply.usage = complete, usage or {}
        for pieces in (reply.text_pieces, reply.reasoning_pieces):
            pieces[:] = ["".join(pieces)]
        self._emit(events.ReplyFinished(reply))

    def _adopt_reply(self, message: Message, namespace: Namespace) -> Reply:
        """A stored message, told as if it had streamed, unless it already has."""
        if known := self.replies.get(message["id"]) or self._copies.get(message["id"]):
            return known
        last = next(reversed(self.replies.values()), None)
        if last and last.id not in self._saved and (last.namespace, last.text) == (namespace, message["content"]):
            self._saved.add(last.id)
            self._copies[message["id"]] = last
            return last
        reply, content = self._begin(message["id"], namespace), message["content"]
        self._extend(reply, {"reasoning": message.get("reasoning_content")})
        for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            self._add_block(reply, block)
        for call in message.get("tool_calls", ()):
            self._add_block(reply, tool_call_block(call["id"], call["function"]["name"], call["function"]["arguments"]))
        reply.finish_reason = message.get("finish_reason")
        self._finish(reply, not message.get("metadata", {}).get("incomplete"))
        return reply

    def _start_call(self, call: Call) -> None:
        self._emit(events.ToolRunning(call, again=call.started))
        call.started = True

    def _finish_call(self, call: Call, result: Any, error: str | None) -> None:
        if not call.started:
            self._start_call(call)
        call.done, call.result, call.error = True, result, error
        self._emit(events.ToolFinished(call))

    def _begun_since(self, checkpoint_id: str | None) -> list[Reply]:
        count = self._counts_at.get(checkpoint_id, 0)
        return [reply for reply in self.replies.values() if self._ordinals[reply.id] >= count]

    def _discard(self, replies: Iterable[Reply]) -> None:
        """The newest first, which is the order in which a screen can take them back."""
        for reply in reversed(list(replies)):
            del self.replies[reply.id]
            self._open.pop(reply.id, None)
            self._emit(events.Discarded(reply))


def _since_user(messages: list[Message]) -> list[Message]:
    last = max((index for index, message in enumerate(messages) if message["role"] == "user"), default=-1)
    return messages[last + 1 :]


def messages_in(values: Any) -> list[Message]:
    """Those of a state, an update or an input. A graph may keep anything in these."""
    found = values.get("messages") if isinstance(values, dict) else None
    listed = found if isinstance(found, list) else [found]
    return [message for message in listed if isinstance(message, dict) and message.keys() >= {"id", "role", "content"}]
