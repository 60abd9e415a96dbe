"""The thread's own checkpoints, kept in step with the graph's so that a gateway can read state without the graph."""

from collections import deque
from typing import Any, NamedTuple

from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from threadwire.protocol.codec import decode
from threadwire.protocol.state import State, show_question
from workers.attempt import Attempt
from workers.langgraph.messages import to_json
from workers.langgraph.pool import Pool
from workers.langgraph.saver import ROOT, Saver

ROOT_VALUE = "__root__"
"""The key for a state that is no dictionary, such as the result of an `entrypoint`."""


class _Entry(NamedTuple):
    id: str
    state: State
    metadata: dict[str, Any]
    next: list[str]
    tasks: list[dict[str, Any]]


class Journal:
    def __init__(
        self, attempt: Attempt, graph: Pregel[Any, Any, Any, Any], saver: Saver, labels: dict[str, Any]
    ) -> None:
        self.entered = False
        """Whether this attempt has saved a checkpoint."""
        self.foreign: dict[str, bytes] = {}
        """Values that a client or another agent put on the thread, and for which the graph has no channel."""
        if not isinstance(graph.stream_channels_asis, str):
            self.foreign = {key: value for key, value in attempt.state.values.items() if key not in graph.channels}
        self._foreign_messages = None if "messages" in graph.channels else attempt.state.messages
        self._attempt = attempt
        self._saver = saver
        self._labels = labels
        self._waiting: deque[_Entry] = deque()

    def note(self, payload: dict[str, Any]) -> None:
        """Take an event of LangGraph's `checkpoints` stream, which may come before or after the saver's record."""
        tasks = [_task(task["id"], task["name"], task.get("state")) for task in payload["tasks"]]
        checkpoint_id = payload["config"]["configurable"]["checkpoint_id"]
        state = encode_state(self._saver.pool, payload["values"])
        self._waiting.append(_Entry(checkpoint_id, state, payload["metadata"], payload["next"], tasks))
        self.catch_up()

    def catch_up(self) -> None:
        """Save the noted checkpoints whose records have been written."""
        waiting = self._waiting
        # Until START has run, the input is in no state. Saved alone, it would be dropped by the next run's.
        while waiting and waiting[-1].id in self._saver.created and waiting[-1].next != [START]:
            self._save(waiting.popleft())

    def reenter(self) -> bool:
        """Save the checkpoint that the graph goes on from, if it is an old one, with what the run has added to it."""
        if not self._waiting or self._waiting[0].id in self._saver.created or self._waiting[0].id != self._current_id:
            return False
        self._saver.heads[ROOT] = self._current_id
        self._save(self._waiting.popleft())
        return True

    def settle(self, snapshot: StateSnapshot) -> None:
        """Save the state at which the graph has stopped, with the results of the step's finished tasks in it."""
        tasks = []
        for task in snapshot.tasks:
            tasks.append(shown := _task(task.id, task.name, task.state))
            if asked := [show_question(one.id, one.value, one.response_schema) for one in task.interrupts]:
                shown["interrupts"] = decode(to_json(asked))
            elif task.error is not None and task.result is None:
                shown["error"] = "this task did not finish"
        self._waiting.clear()
        checkpoint_id = snapshot.config["configurable"]["checkpoint_id"]
        state = encode_state(self._saver.pool, snapshot.values)
        self._save(_Entry(checkpoint_id, state, dict(snapshot.metadata or {}), list(snapshot.next), tasks))

    @property
    def _current_id(self) -> str | None:
        checkpoint = self._attempt.state.checkpoint
        return checkpoint.id if checkpoint else None

    def _save(self, entry: _Entry) -> None:
        current = self._attempt.state
        messages = self._foreign_messages if entry.state.messages is None else entry.state.messages
        values = self.foreign | entry.state.values
        fields: dict[str, Any] = {"id": entry.id, "step": entry.metadata["step"], "metadata": self._labels}
        if (parent := current.checkpoint) and parent.id == entry.id:
            fields |= {"parent_id": parent.parent_id, "metadata": parent.metadata, "node": parent.node}
            # History goes on showing what was asked here, once it has been answered.
            asked = {task["id"]: task["interrupts"] for task in parent.tasks if "interrupts" in task}
            for task in entry.tasks:
                if task["id"] in asked:
                    task.setdefault("interrupts", asked[task["id"]])
        elif parent and len(parent.next) == 1 and entry.metadata["source"] == "loop":
            fields["node"] = parent.next[0]
        # As in LangGraph, `values` are told once the input is in them, and then whenever they change.
        changed = not self.entered or (messages, values) != (current.messages, current.values)
        quiet = entry.next == [START] or not changed
        self._saver.commit_root(entry.id)
        source = entry.metadata["source"]
        self._attempt.save(messages, values, source, quiet=quiet, next=entry.next, tasks=entry.tasks, **fields)
        self.entered = self.entered or entry.next != [START]


def encode_state(pool: Pool, values: Any) -> State:
    if not isinstance(values, dict):
        return State(values={} if values is None else {ROOT_VALUE: to_json(values)})
    if not isinstance(messages := values.get("messages"), list):
        return State(values={str(key): to_json(value) for key, value in values.items()})
    others = {str(key): to_json(value) for key, value in values.items() if key != "messages"}
    return State(None, pool.messages_json(messages), others)


def _task(task_id: str, name: str, subgraph: Any) -> dict[str, Any]:
    task = {"id": task_id, "name": name}
    return {**task, "checkpoint_ns": f"{name}:{task_id}"} if subgraph else task
