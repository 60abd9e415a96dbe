"""A thread's state and its history, as the SDKs read and change them."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable
from typing import Any

import msgspec

from gateway.auth.gate import Access
from gateway.langgraph.dialect import PYTHON_SDK
from gateway.langgraph.listing import Shown, choose, listed
from gateway.langgraph.messages import respell_message, show_values
from gateway.langgraph.snapshots import (
    NATIVE_NODE,
    reference,
    show_interrupts,
    show_metadata,
    show_snapshot,
    show_tasks,
)
from gateway.operations.runs import wait_for_run
from gateway.operations.threads import read_state, update_thread
from gateway.rest.paging import Limit
from gateway.routing import Call, Routes
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import InvalidArgument, NoSuchNamespace, NoSuchRun, NotSupported
from threadwire.protocol.events import Namespace
from threadwire.protocol.ids import Name
from threadwire.protocol.state import State
from threadwire.protocol.threads import ThreadRecord
from threadwire.storage.portions import sliced
from threadwire.storage.search import EVERY

routes = Routes()

CANCELLATION_LAG_SECONDS = 0.1
STOPPING_SECONDS = 3


class CheckpointName(msgspec.Struct):
    """The SDKs send back whole checkpoints and configs, whose other keys only repeat the path."""

    checkpoint_id: Name | None = None
    checkpoint_ns: str | None = None
    configurable: "CheckpointName | None" = None

    @property
    def id(self) -> str | None:
        return self.configurable.id if self.configurable else self.checkpoint_id

    @property
    def namespace(self) -> Namespace:
        return tuple(self.checkpoint_ns.split("|")) if self.checkpoint_ns else ()


class FromCheckpoint(Closed, kw_only=True):
    checkpoint: CheckpointName | None = None
    checkpoint_id: Name | None = None

    @property
    def starting_point(self) -> str | None:
        if self.checkpoint and self.checkpoint.namespace:
            raise NotSupported("checkpoint.checkpoint_ns must be empty; start from a checkpoint of the root graph")
        return (self.checkpoint and self.checkpoint.id) or self.checkpoint_id


class StateUpdate(FromCheckpoint, kw_only=True):
    values: Any = None
    as_node: Name | None = None


class StateRequest(Closed, kw_only=True):
    checkpoint: CheckpointName
    subgraphs: bool | None = None
    select: list[str] | None = None


class HistoryRequest(Closed, kw_only=True):
    limit: Limit = 10
    before: Name | CheckpointName | None = None
    metadata: dict[str, Any] | None = None
    checkpoint: CheckpointName | None = None
    select: list[str] | None = None


@routes.add("GET /threads/{thread_id}/state", Access.READ)
async def get_state(call: Call, thread_id: str, subgraphs: bool = False, select: list[str] | None = None) -> Shown:
    """Get a thread's current state."""
    return _choose(await _read(call, thread_id, CheckpointName(), subgraphs), listed(select))


@routes.add("GET /threads/{thread_id}/state/{checkpoint_id}", Access.READ)
async def get_past_state(
    call: Call, thread_id: str, checkpoint_id: str, subgraphs: bool = False, select: list[str] | None = None
) -> Shown:
    """Get a thread's state at a checkpoint."""
    return _choose(await _read(call, thread_id, CheckpointName(checkpoint_id), subgraphs), listed(select))


@routes.add("POST /threads/{thread_id}/state/checkpoint", Access.READ)
async def get_named_state(call: Call, thread_id: str, body: StateRequest) -> Shown:
    """Get a thread's state at a checkpoint, or the latest state of one of its newest run's subgraphs."""
    return _choose(await _read(call, thread_id, body.checkpoint, bool(body.subgraphs)), body.select)


@routes.add("POST /threads/{thread_id}/state", Access.WRITE)
async def update_state(call: Call, thread_id: str, body: StateUpdate) -> Shown:
    """Add a checkpoint with these values, which pass through a graph's reducers."""
    checkpoint_id = body.starting_point
    values = {} if body.values is None and not (checkpoint_id or body.as_node) else body.values
    thread = await update_thread(call, thread_id, values=values, checkpoint_id=checkpoint_id, as_node=body.as_node)
    made = reference(thread_id, thread.checkpoint.id if thread.checkpoint else None)
    return {"checkpoint": made, "configurable": made, "checkpoint_id": made["checkpoint_id"]}


@routes.add("POST /threads/{thread_id}/history", Access.READ)
async def search_history(call: Call, thread_id: str, body: HistoryRequest) -> AsyncIterator[Shown]:
    """List a thread's past states, newest first."""
    if body.checkpoint and (body.checkpoint.namespace or body.checkpoint.id):
        with contextlib.suppress(NoSuchNamespace):
            if not body.before:
                yield _choose(await _read(call, thread_id, body.checkpoint), body.select)
        return
    thread = await _get_thread(call, thread_id)
    before = body.before.id if isinstance(body.before, CheckpointName) else body.before
    history = call.data.threads.history(thread_id, EVERY if body.metadata else body.limit, before)
    matches = (found async for found in history if (body.metadata or {}).items() <= show_metadata(found).items())
    with_values = not body.select or any(field.startswith("values") for field in body.select)
    # States share most of their messages.
    reader, respell = call.data.threads.reader(thread_id, thread.generation), functools.cache(respell_message)
    async for checkpoint in sliced(matches, 0, body.limit):
        state = await reader.read(checkpoint) if with_values else State(checkpoint)
        yield _choose(_show(thread, state, respell), body.select)


@routes.add("GET /threads/{thread_id}/history", Access.READ)
def get_history(call: Call, thread_id: str, limit: Limit = 10, before: Name | None = None) -> AsyncIterator[Shown]:
    """List a thread's past states, newest first."""
    return search_history(call, thread_id, HistoryRequest(limit=limit, before=before))


async def _get_thread(call: Call, thread_id: str) -> ThreadRecord:
    """On a stop, `useStream` sends a cancellation and a read at once, and shows what the read says from then on."""
    thread = await call.data.threads.get(thread_id)
    if thread.status == "busy" and not thread.cancelling and call.dialect is not PYTHON_SDK:
        await asyncio.sleep(CANCELLATION_LAG_SECONDS)
        thread = await call.data.threads.get(thread_id)
    if not (thread.cancelling and thread.run_id):
        return thread
    with contextlib.suppress(TimeoutError, NoSuchRun):
        async with asyncio.timeout(STOPPING_SECONDS):
            await wait_for_run(call, await call.data.runs.get(thread.run_id))
    return await call.data.threads.get(thread_id)


async def _read(call: Call, thread_id: str, name: CheckpointName, subgraphs: bool = False) -> Shown:
    thread = await _get_thread(call, thread_id)
    if name.namespace and name.id:
        raise NotSupported("checkpoint_id cannot go with checkpoint_ns, since only a subgraph's latest state is shown")
    if name.namespace:
        shown = await _show_child(call, thread, name.namespace)
    else:
        threads = call.data.threads
        shown = _show(thread, await (threads.state_at(thread_id, name.id) if name.id else threads.state(thread)))
    if subgraphs:
        await _expand_tasks(call, thread, shown)
    return shown


def _show(thread: ThreadRecord, state: State, respell: Callable[[bytes], bytes] = respell_message) -> Shown:
    current = (state.checkpoint and state.checkpoint.id) == (thread.checkpoint and thread.checkpoint.id)
    shown = show_snapshot(
        thread.id, state.checkpoint, show_values(state, respell), thread.interrupts if current else None
    )
    # Clients take an empty `next` to mean that there is no run to attach to.
    if current and thread.status == "busy":
        shown["next"] = shown["next"] or [NATIVE_NODE]
    # And they take tasks without an error for a breakpoint, though on an idle thread a run's were cut off.
    if current and thread.status == "idle" and state.checkpoint and state.checkpoint.source in ("input", "loop"):
        for task in shown["tasks"]:
            task["error"] = task["error"] or "this task was cancelled"
    return shown


async def _show_child(call: Call, thread: ThreadRecord, namespace: Namespace) -> Shown:
    values = show_values(await read_state(call, thread, namespace))
    interrupts = [asked for asked in thread.interrupts if asked.namespace[: len(namespace)] == namespace]
    tasks = show_tasks(thread.id, [], interrupts, len(namespace))
    return show_snapshot(thread.id, None, values) | {
        "next": [task["name"] for task in tasks],
        "tasks": tasks,
        "interrupts": show_interrupts(interrupts),
        "metadata": {},
        "checkpoint": reference(thread.id, None, namespace),
    }


async def _expand_tasks(call: Call, thread: ThreadRecord, shown: Shown) -> None:
    for task in shown["tasks"]:
        if task["checkpoint"]:
            with contextlib.suppress(NoSuchNamespace):
                task["state"] = await _show_child(call, thread, tuple(task["checkpoint"]["checkpoint_ns"].split("|")))
                await _expand_tasks(call, thread, task["state"])


def _choose(shown: Shown, select: list[str] | None) -> Shown:
    """`values.<key>` selects one value."""
    keys = [field.removeprefix("values.") for field in select or () if field.startswith("values.")]
    if "" in keys:
        raise InvalidArgument("select needs a key after `values.`")
    if not select or not keys:
        return choose(shown, select)
    chosen = choose(shown, ["values", *(field for field in select if not field.startswith("values."))])
    if "values" not in select and isinstance(shown["values"], dict):
        chosen["values"] = {key: shown["values"][key] for key in keys if key in shown["values"]}
    return chosen
