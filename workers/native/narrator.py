"""Telling watchers what one agent of a run is doing."""

from typing import Any

import msgspec

from threadwire.agents.errors import Interrupt
from threadwire.agents.messages import Message, ToolCall, to_json
from threadwire.protocol.events import Event, Namespace
from workers.attempt import Attempt
from workers.narration import MessageStream, tool_event

MODEL_NODE = "agent"
TOOLS_NODE = "tools"

_ROLES = {"assistant": "ai", "user": "human"}


class Narrator:
    """Writing a message and running a call are each a task, with the message's or the call's id."""

    def __init__(self, attempt: Attempt, namespace: Namespace) -> None:
        self.running: dict[str, str] = {}
        """The names of the calls under way, by id."""
        self._attempt = attempt
        self._namespace = namespace

    def start_message(self, message_id: str, role: str = "assistant") -> MessageStream:
        self._emit("tasks", {"id": message_id, "name": MODEL_NODE, "input": {}, "triggers": []}, MODEL_NODE)
        return MessageStream(self._attempt, message_id, self._namespace, MODEL_NODE, _ROLES.get(role, "system"))

    def finish_message(self, stream: MessageStream, message: Message, error: str | None = None) -> None:
        metadata = message.metadata or {}
        if error is not None:
            stream.fail(error)
        elif metadata.get("incomplete"):
            stream.finish(incomplete=True)
        else:
            usage = metadata.get("usage") or {}
            counts = {
                f"{key}Tokens": usage[f"{key}_tokens"]
                for key in ("input", "output", "total")
                if f"{key}_tokens" in usage
            }
            usual = "tool_calls" if message.tool_calls else "stop"
            stream.finish(counts, finishReason=(message.extra or {}).get("finish_reason", usual))
        self._finish_task(message.id, MODEL_NODE, {"message_id": message.id}, error)

    def whole_message(self, message: Message) -> None:
        stream = self.start_message(message.id or "", message.role)
        if message.reasoning_content:
            stream.text(message.reasoning_content, "reasoning")
        if isinstance(message.content, list):
            for block in message.content:
                stream.text(block["text"]) if block.get("type") == "text" else stream.block(block)
        elif message.content:
            stream.text(message.content)
        for call in message.tool_calls or ():
            stream.tool_call(call.id, call.function.name, call.function.arguments)
        self.finish_message(stream, message)

    def start_tool(self, call: ToolCall) -> None:
        name, args = call.function.name, call.args
        self.running[call.id] = name
        self._emit("tasks", {"id": call.id, "name": name, "input": args, "triggers": []}, TOOLS_NODE)
        self._tool("started", call.id, toolName=name, input=call.function.arguments if args is None else args)

    def tool_output(self, call_id: str, text: str) -> None:
        self._tool("output-delta", call_id, delta=text)

    def finish_tool(self, result: Message, stored: bytes) -> None:
        call_id = result.tool_call_id or ""
        if (name := self.running.pop(call_id, None)) is None:
            return
        error = result.text if result.status == "error" else None
        if error is None:
            self._tool("finished", call_id, output=msgspec.Raw(stored))
        else:
            self._tool("error", call_id, message=error)
        self._finish_task(call_id, name, {"message_id": result.id}, error)

    def pause_tools(self, interrupts: list[Interrupt]) -> None:
        for call_id, name in self.running.items():
            asked = [{"id": one.id, "value": one.payload} for one in interrupts if self.task_of(one) == call_id]
            self._finish_task(call_id, name, {}, None, asked)

    def task_of(self, interrupt: Interrupt) -> str | None:
        """The call of this agent's that asked the question, itself or through a sub-agent."""
        depth = len(self._namespace)
        if interrupt.namespace == self._namespace:
            return interrupt.tool_call_id
        return interrupt.namespace[depth].partition(":")[2] if interrupt.namespace[:depth] == self._namespace else None

    def update(self, node: str, values: dict[str, Any]) -> None:
        self._emit("updates", {"node": node, "values": values}, node)

    def custom(self, name: str | None, payload: Any) -> None:
        self._attempt.emit(Event.custom(name, msgspec.Raw(to_json(payload)), self._namespace))

    def _finish_task(
        self, task_id: str | None, name: str, result: Any, error: str | None, interrupts: list[Any] | None = None
    ) -> None:
        data = {"id": task_id, "name": name, "result": result, "error": error, "interrupts": interrupts or []}
        self._emit("tasks", data, name)

    def _tool(self, kind: str, call_id: str, **fields: Any) -> None:
        self._attempt.emit(tool_event(kind, call_id, self._namespace, TOOLS_NODE, **fields))

    def _emit(self, channel: str, data: Any, node: str) -> None:
        self._attempt.emit(Event(channel, self._namespace, msgspec.Raw(to_json(data)), node))
