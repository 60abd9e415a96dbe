"""A graph's interrupts as a thread's questions, and their answers as what LangGraph resumes with."""

from collections import defaultdict
from typing import Any

from langgraph._internal._constants import INTERRUPT, RESUME
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Interrupt as GraphInterrupt
from langgraph.types import PregelTask, StateSnapshot
from msgspec.structs import replace

from threadwire.protocol.codec import decode, encode
from threadwire.protocol.events import Namespace
from threadwire.protocol.state import Checkpoint, Interrupt
from workers.attempt import Attempt
from workers.langgraph.messages import to_json
from workers.langgraph.saver import Saver

_SPENT = "graph:spent:"
"""With a run's id, the scratch field that lists the answers which have led to another question."""
_RENAMED = "graph:renamed:"
"""With the id of an edit's checkpoint, the one that gives LangGraph's new id, if it is known, for each question."""


class Questions:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._askers: dict[str, tuple[Namespace, str]] = {}
        self._spent: list[str] = []

    def note(self, namespace: Namespace, task: dict[str, Any]) -> None:
        """Take the result of a task that asked. Its graph's ancestors report the same questions after it."""
        attempt = self._attempt
        for question in task["interrupts"]:
            self._askers.setdefault(question["id"], (namespace, task["name"]))
        # After a takeover, LangGraph would give a task's last answer to its next question as well.
        if spent := [
            asked.id
            for asked in attempt.interrupts
            if asked.id in attempt.spec.answers and (asked.namespace, asked.node) == (namespace, task["name"])
            if namespace or asked.task_id == task["id"]
        ]:
            self._spent += spent
            attempt.write("scratch", _SPENT + attempt.run.id, encode(self._spent))

    def pending(self, stopped: StateSnapshot) -> list[Interrupt]:
        return [self._question(task, asked) for task in stopped.tasks for asked in task.interrupts]

    async def resume_value(self, start: Checkpoint) -> Any:
        """None if no answer is left to give."""
        attempt = self._attempt
        renamed: dict[str, str | None] = {}
        if attempt.spec.answers and (attempt.resumed or start.source in ("update", "fork")):
            stored = await attempt.read("scratch", [_SPENT + attempt.run.id, _RENAMED + start.id])
            self._spent, renamed = decode(stored[0] or b"[]"), decode(stored[1] or b"{}")
        answers = {
            renamed.get(key, key): value for key, value in attempt.spec.answers.items() if key not in self._spent
        }
        if None in answers and len(attempt.interrupts) == 1:
            return answers[None]
        return {key: value for key, value in answers.items() if key} or None

    def carry_over(
        self, saver: Saver, before: CheckpointTuple, old: StateSnapshot, new: StateSnapshot
    ) -> list[Interrupt]:
        """Hand the questions to the tasks that take their askers' places after an edit, and return those kept."""
        waiting: defaultdict[str, list[PregelTask]] = defaultdict(list)
        for task in reversed(new.tasks):
            waiting[task.name].append(task)
        successors = {task.id: waiting[task.name].pop() for task in old.tasks if waiting[task.name]}
        kept, renamed = [], {}
        for asked in self._attempt.interrupts:
            if task := successors.get(asked.task_id):
                kept.append(replace(asked, task_id=task.id))
                # A subgraph starts over, under ids that cannot be foreseen, and its first question takes the answer.
                renamed[asked.id] = (
                    None if asked.namespace else GraphInterrupt.from_ns(None, f"{task.name}:{task.id}").id
                )
        askers = {asked.task_id for asked in self._attempt.interrupts} & successors.keys()
        for task_id, channel, value in before.pending_writes or ():
            if channel in (INTERRUPT, RESUME) and task_id in askers:
                saver.put_writes(new.config, [(channel, value)], successors[task_id].id)
        self._attempt.write("scratch", _RENAMED + new.config["configurable"]["checkpoint_id"], encode(renamed))
        return kept

    def _question(self, task: PregelTask, asked: GraphInterrupt) -> Interrupt:
        namespace, node = self._askers.get(asked.id, ((), task.name))
        payload = decode(to_json(asked.value))
        return Interrupt(
            id=asked.id,
            namespace=namespace,
            payload=payload,
            response_schema=decode(to_json(asked.response_schema)),
            # What LangChain's HumanInTheLoopMiddleware asks before a tool call.
            approval=isinstance(payload, dict) and "action_requests" in payload,
            node=node if namespace else task.name,
            task_id=task.id,
        )
