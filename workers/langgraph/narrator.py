"""Telling watchers what a graph and its subgraphs are doing."""

from typing import Any

import msgspec
from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langgraph._internal._constants import INTERRUPT, PUSH
from langgraph.types import Command

from threadwire.agents.errors import public_message
from threadwire.protocol.events import Event, Namespace
from threadwire.protocol.ids import new_id
from threadwire.protocol.state import show_question
from workers.attempt import Attempt
from workers.langgraph.journal import ROOT_VALUE
from workers.langgraph.messages import to_json, to_plain
from workers.langgraph.pool import Pool
from workers.langgraph.questions import Questions
from workers.langgraph.speech import Call, Origin, Speech
from workers.narration import tool_event

_STOPPED = "the run stopped before this finished"


class Narrator:
    def __init__(self, attempt: Attempt, pool: Pool, questions: Questions) -> None:
        self.speech = Speech(attempt)
        self.unflushed = False
        """Whether a task has finished since the attempt last waited for storage."""
        self.finished_tasks: set[str] = set()
        """The root's tasks that have succeeded, as `name:id`."""
        self.results: dict[str, ToolMessage] = {}
        """What each finished call of the root's step returned, by its id."""
        self.told_calls: set[str] = set()
        self._attempt = attempt
        self._pool = pool
        self._questions = questions
        self._running: dict[Call, None] = {}
        self._open_tasks: dict[str, tuple[Namespace, str]] = {}
        self._names: dict[Namespace, str] = {}
        self._children: dict[str, list[Namespace]] = {}
        """The open subgraphs, by the segment that names the task they run in."""
        self._called_by: dict[Namespace, Call] = {}
        self._last_node: dict[Namespace, str] = {}
        self._causes: dict[str, dict[str, str]] = {}

    def graph_event(self, namespace: Namespace, mode: str, data: Any, call: Call | None) -> None:
        """An event of LangGraph's stream. `call` is the tool call within which it happened."""
        if namespace and namespace not in self._names:
            self._start_child(namespace, call)
        if mode == "tasks":
            self._task_result(namespace, data) if "result" in data else self._task_start(namespace, data)
        elif mode == "updates":
            self._updates(namespace, data)
        elif mode == "values" and namespace and not (isinstance(data, dict) and INTERRUPT in data):
            self._attempt.save_child(namespace, to_json(self._shown(_as_values(data))))

    def custom(self, namespace: Namespace, value: Any) -> None:
        """A value that has a `name` is a named event. It is the event's payload, unless all else it has is one."""
        name = value.get("name") if isinstance(value, dict) else None
        if not isinstance(name, str) or name.startswith("threadwire."):
            name = None
        payload = value["payload"] if name and value.keys() == {"name", "payload"} else value
        self._attempt.emit(Event.custom(name, to_plain(payload), namespace))

    def returned_message(self, origin: Origin, message: BaseMessage, within: Call | None) -> None:
        """A message that a node made itself."""
        if isinstance(message, ToolMessage):
            if message.tool_call_id not in self.told_calls:
                call = Call(origin[0], message.tool_call_id, origin[1].get("langgraph_node", ""), message.name or "")
                self.tool_started(call, None)
                self.tool_finished(call, message)
        elif not isinstance(message, RemoveMessage):
            self.speech.finish(None, origin, message, within)

    def tool_started(self, call: Call, arguments: Any) -> None:
        self.told_calls.add(call.id)
        self._running[call] = None
        self._tool("started", call, toolName=call.name, input=to_plain(arguments or {}))

    def tool_output(self, call: Call, delta: Any) -> None:
        self._tool("output-delta", call, delta=delta if isinstance(delta, str) else to_json(delta).decode())

    def tool_finished(self, call: Call, output: Any) -> None:
        result = _result_of(call, output)
        if not call.namespace:
            self.results[call.id] = result
        if result.status == "error":
            self.tool_failed(call, str(result.text))
        else:
            self._running.pop(call, None)
            self._tool("finished", call, output=msgspec.Raw(self._pool.message_json(result)))

    def tool_kept(self, call: Call) -> None:
        """No later attempt will make this call again, so what it said stands, and its subgraphs are over."""
        self.speech.confirm_call(call)
        for namespace in [namespace for namespace, caller in self._called_by.items() if caller.is_same(call)]:
            self._children[_anchor(namespace)].remove(namespace)
            self._end_child(namespace, "completed")

    def tool_recalled(self, call: Call, output: Any) -> None:
        """An earlier attempt made this call, and told of it."""
        self.told_calls.add(call.id)
        if not call.namespace:
            self.results[call.id] = _result_of(call, output)

    def tool_failed(self, call: Call, reason: str) -> None:
        self._running.pop(call, None)
        self._tool("error", call, message=reason)

    def step_saved(self) -> None:
        """The root has a new checkpoint, which holds whatever is to be kept of all that came before."""
        self.speech.unsaved.clear()
        self.results.clear()

    def cut_off(self, error: str | None) -> None:
        """End all that is still open. `error` is None for a cancellation."""
        self.speech.cut_off(error)
        for call in list(self._running):
            self.tool_failed(call, error or _STOPPED)
        for task_id, (namespace, name) in reversed(self._open_tasks.items()):
            data = {"id": task_id, "name": name, "result": {}, "error": error or _STOPPED, "interrupts": []}
            self._emit("tasks", data, namespace, name)
        self.end_children("interrupted" if error is None else "failed", error)

    def end_children(self, status: str, error: str | None = None) -> None:
        """No task's result ends a subgraph that a command to its parent's parent has left."""
        for segment in reversed(list(self._children)):
            self._end_children(segment, status, error)

    def _task_start(self, namespace: Namespace, task: dict[str, Any]) -> None:
        name, is_sent = task["name"], PUSH in task["triggers"]
        self._open_tasks[task["id"]] = namespace, name
        cause = {"type": "send" if is_sent else "edge", "fromNode": self._last_node.get(namespace, "__start__")}
        self._causes[f"{name}:{task['id']}"] = self._causes[name] = cause
        # Any other task's input is the state, which `values` tells without a copy in the log.
        given = self._shown(task["input"]) if is_sent else {}
        self._emit(
            "tasks", {"id": task["id"], "name": name, "input": given, "triggers": task["triggers"]}, namespace, name
        )

    def _task_result(self, namespace: Namespace, task: dict[str, Any]) -> None:
        name, segment, questions = task["name"], f"{task['name']}:{task['id']}", task["interrupts"]
        if task["error"] is not None and self._attempt.stop:
            return
        error = None if task["error"] is None else public_message(task["error"])
        status = "failed" if error else "interrupted" if questions else "completed"
        # A subgraph that keeps its own memory has no task id in its namespace.
        for anchor in (segment, name):
            self._end_children(anchor, status, error)
        self._causes.pop(segment, None)
        self._open_tasks.pop(task["id"], None)
        self._last_node[namespace] = name
        self.unflushed = True
        if not namespace and status == "completed":
            self.finished_tasks.add(segment)
        if questions:
            self._questions.note(namespace, task)
        asked = [show_question(one["id"], one["value"], one.get("response_schema")) for one in questions]
        result = self._shown(task["result"])
        data = {"id": task["id"], "name": name, "result": result, "error": error, "interrupts": asked}
        self._emit("tasks", data, namespace, name)

    def _updates(self, namespace: Namespace, updates: dict[str, Any]) -> None:
        for node, update in updates.items():
            if node in (INTERRUPT, "__metadata__"):
                continue
            # A node that returned several commands has a list of updates.
            is_several = isinstance(update, list) and update and all(isinstance(part, dict) for part in update)
            for part in update if is_several else [update]:
                values = self._shown(_as_values(part))
                self._emit("updates", {"node": node, "values": values}, namespace, node)

    def _start_child(self, namespace: Namespace, call: Call | None) -> None:
        anchor = _anchor(namespace)
        name, cause = anchor.partition(":")[0], self._causes.get(anchor)
        # A graph that a tool's own graph runs has the cause of its task there.
        if call and len(_named(namespace)) == len(_named(call.namespace)) + 1:
            name, cause = call.name, {"type": "toolCall", "toolCallId": call.id}
            self._called_by[namespace] = call
        self._names[namespace] = name
        self._children.setdefault(anchor, []).append(namespace)
        self._attempt.announce_child(namespace, name, "started", **({"cause": cause} if cause else {}))

    def _end_children(self, anchor: str, status: str, error: str | None) -> None:
        for namespace in self._children.pop(anchor, ()):
            self._end_child(namespace, status, error)

    def _end_child(self, namespace: Namespace, status: str, error: str | None = None) -> None:
        self._called_by.pop(namespace, None)
        details = {"error": error} if error else {}
        self._attempt.announce_child(namespace, self._names.pop(namespace), status, **details)

    def _tool(self, kind: str, call: Call, **fields: Any) -> None:
        self._attempt.emit(tool_event(kind, call.id, call.namespace, call.node, **fields))

    def _emit(self, channel: str, data: Any, namespace: Namespace, node: str) -> None:
        self._attempt.emit_referring(channel, to_json(data), namespace, node)

    def _shown(self, values: Any) -> Any:
        """A state or a part of one, with its messages in their stored form. A subgraph's hold the whole history."""
        if not isinstance(values, dict):
            return values
        if (messages := values.get("messages")) is not None:
            listed = messages if isinstance(messages, list) else [messages]
            return {**values, "messages": self._attempt.refer(self._pool.messages_json(listed))}
        # LangGraph's agents send the state along with each tool call.
        return {**values, "state": self._shown(values["state"])} if "state" in values else values


def _named(namespace: Namespace) -> list[str]:
    """The segments that name tasks. A number follows one for all but the task's first subgraph."""
    return [segment for segment in namespace if not segment.isdigit()]


def _anchor(namespace: Namespace) -> str:
    """The segment for the task that a subgraph runs in."""
    return (_named(namespace) or namespace)[-1]


def _as_values(update: Any) -> dict[str, Any]:
    return update if isinstance(update, dict) else {} if update is None else {ROOT_VALUE: update}


def _result_of(call: Call, output: Any) -> ToolMessage:
    """A tool returns a message, a command that holds one or, when a node calls it directly, anything at all."""
    update = output.update if isinstance(output, Command) else None
    held = update.get("messages") if isinstance(update, dict) else None
    for message in held if isinstance(held, list) else [output]:
        if isinstance(message, ToolMessage) and message.tool_call_id == call.id:
            # With its id set now, the message in the event is the one that the state will hold.
            message.id = message.id or new_id()
            return message
    content = output if isinstance(output, str) else to_json(output).decode()
    return ToolMessage(content, id=new_id(), tool_call_id=call.id, name=call.name)
