"""Checkpoints, tasks and interrupts, in the shape of LangGraph's state snapshots."""

from collections.abc import Sequence
from typing import Any

from gateway.langgraph.listing import Shown
from threadwire.protocol.state import Checkpoint, Interrupt, show_question
from threadwire.protocol.times import to_datetime

NATIVE_NODE = "agent"


def show_interrupts(interrupts: Sequence[Interrupt]) -> list[Shown]:
    return [show_question(asked.id, asked.payload, asked.response_schema) for asked in interrupts]


def interrupts_by_task(interrupts: Sequence[Interrupt]) -> dict[str, list[Shown]]:
    grouped: dict[str, list[Shown]] = {}
    for asked in interrupts:
        grouped.setdefault(_task_of(asked), []).extend(show_interrupts([asked]))
    return grouped


def reference(thread_id: str, checkpoint_id: str | None, namespace: Sequence[str] = ()) -> Shown:
    return {"thread_id": thread_id, "checkpoint_ns": "|".join(namespace), "checkpoint_id": checkpoint_id}


def show_metadata(checkpoint: Checkpoint) -> Shown:
    return {**checkpoint.metadata, "source": checkpoint.source, "step": checkpoint.step, "run_id": checkpoint.run_id}


def show_snapshot(
    thread_id: str, checkpoint: Checkpoint | None, values: Any, interrupts: Sequence[Interrupt] | None = None
) -> Shown:
    """`interrupts` are those now pending, for the current state. A past one shows those that it was saved with."""
    tasks = show_tasks(thread_id, checkpoint.tasks if checkpoint else [], interrupts)
    checkpoint_id, parent_id = (checkpoint.id, checkpoint.parent_id) if checkpoint else (None, None)
    return {
        "values": values,
        "next": (checkpoint and checkpoint.next) or [task["name"] for task in tasks if task["interrupts"]],
        "tasks": tasks,
        "interrupts": [asked for task in tasks for asked in task["interrupts"]],
        "metadata": checkpoint and show_metadata(checkpoint),
        "created_at": checkpoint and to_datetime(checkpoint.created_at),
        "checkpoint": checkpoint_id and reference(thread_id, checkpoint_id),
        "parent_checkpoint": parent_id and reference(thread_id, parent_id),
        "checkpoint_id": checkpoint_id,
        "parent_checkpoint_id": parent_id,
    }


def show_tasks(
    thread_id: str, planned: list[Shown], interrupts: Sequence[Interrupt] | None, depth: int = 0
) -> list[Shown]:
    """The tasks of the agent at `depth`: those that its checkpoint plans, and those that have asked a question."""
    tasks = {task["id"]: _show_task(thread_id, task, keep_questions=interrupts is None) for task in planned}
    by_name = {task["name"]: task for task in tasks.values()}
    for asked in interrupts or ():
        path = asked.namespace[: depth + 1] if len(asked.namespace) > depth else ()
        name = path[-1].partition(":")[0] if path else asked.node or NATIVE_NODE
        # An update of the state plans the same nodes again, under new ids.
        if not (task := tasks.get(task_id := _task_of(asked, depth)) or by_name.get(name)):
            task = tasks[task_id] = _show_task(thread_id, {"id": task_id, "name": name})
        task["interrupts"] += show_interrupts([asked])
        if path:
            task["checkpoint"] = reference(thread_id, None, path)
    return list(tasks.values())


def _show_task(thread_id: str, task: Shown, keep_questions: bool = False) -> Shown:
    return {
        "id": task["id"],
        "name": task["name"],
        "error": task.get("error"),
        "interrupts": task.get("interrupts", []) if keep_questions else [],
        "checkpoint": reference(thread_id, None, [task["checkpoint_ns"]]) if "checkpoint_ns" in task else None,
        "state": None,
        "result": None,
    }


def _task_of(asked: Interrupt, depth: int = 0) -> str:
    if asked.task_id and not depth:
        return asked.task_id
    return asked.namespace[depth].rpartition(":")[2] if len(asked.namespace) > depth else asked.id
