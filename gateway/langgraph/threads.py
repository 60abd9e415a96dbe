"""Threads, as the SDKs create and read them."""

import contextlib
from typing import Annotated, Any, Literal

import msgspec

from gateway.auth.gate import Access
from gateway.langgraph.listing import Shown, listed
from gateway.langgraph.messages import show_values
from gateway.langgraph.snapshots import interrupts_by_task
from gateway.operations.threads import duplicate, update_thread
from gateway.routing import Call, Routes
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import NoSuchThread, NotSupported, ThreadwireError
from threadwire.protocol.ids import Name, Uuid, new_id, parse_id
from threadwire.protocol.state import State
from threadwire.protocol.threads import ThreadRecord
from threadwire.protocol.times import to_datetime
from threadwire.storage.portions import WRITES_AT_ONCE, collect, in_portions

routes = Routes()

Ids = Annotated[list[Uuid], msgspec.Meta(max_length=10_000)]


class NodeUpdate(Closed, kw_only=True):
    values: Any = None
    as_node: Name | None = None
    command: None = None


class Superstep(Closed, kw_only=True):
    updates: Annotated[list[NodeUpdate], msgspec.Meta(min_length=1, max_length=1)]


class SdkThreadPatch(Closed, kw_only=True):
    metadata: dict[str, Any] | None = None
    ttl: Any = None

    def check(self) -> None:
        if self.ttl is not None:
            raise NotSupported("ttl is not kept for single threads; give the tenant a retention period instead")


class SdkThreadCreate(SdkThreadPatch, kw_only=True):
    thread_id: Uuid | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None
    supersteps: Annotated[list[Superstep], msgspec.Meta(max_length=1000)] | None = None


class ThreadPrune(Closed, kw_only=True):
    thread_ids: Ids
    strategy: Literal["delete"] = "delete"


@routes.add("POST /threads", Access.WRITE)
async def create_thread(call: Call, body: SdkThreadCreate) -> Shown:
    """Create a thread, and apply `supersteps` to its state."""
    body.check()
    thread_id = new_id() if body.thread_id is None else parse_id(body.thread_id, "thread_id")
    may_exist = body.if_exists == "do_nothing"
    if body.supersteps and may_exist and (existing := await call.data.threads.find(thread_id)):
        return await _show(call, existing)
    thread = await call.data.threads.create(thread_id, body.metadata or {}, may_exist=may_exist and not body.supersteps)
    try:
        for (update,) in (step.updates for step in body.supersteps or ()):
            thread = await update_thread(call, thread_id, values=update.values, as_node=update.as_node)
    except ThreadwireError:
        await call.data.threads.delete(thread_id)
        raise
    return await _show(call, thread)


@routes.add("GET /threads/{thread_id}", Access.READ)
async def get_thread(call: Call, thread_id: str, include: list[str] | None = None) -> Shown:
    """Get a thread, with its current values."""
    if unknown := set(listed(include)) - {"ttl"}:
        raise NotSupported(f"include cannot have {unknown.pop()!r:.80}")
    shown = await _show(call, await call.data.threads.get(thread_id))
    if not listed(include):
        return shown
    retention = (await call.tenant()).retention_seconds
    return shown | {"ttl": retention and {"strategy": "delete", "ttl_minutes": retention / 60}}


@routes.add("PATCH /threads/{thread_id}", Access.WRITE)
async def patch_thread(call: Call, thread_id: str, body: SdkThreadPatch) -> Shown | None:
    """Merge metadata into a thread's."""
    body.check()
    thread = await update_thread(call, thread_id, metadata=body.metadata)
    return None if call.request.headers.get("prefer") == "return=minimal" else await _show(call, thread)


@routes.add("POST /threads/{thread_id}/copy", Access.WRITE)
async def copy_thread(call: Call, thread_id: str) -> Shown:
    """Copy a thread's metadata, state and history."""
    return await _show(call, await duplicate(call, thread_id))


@routes.add("POST /threads/prune", Access.WRITE)
async def prune_threads(call: Call, body: ThreadPrune) -> dict[str, int]:
    """Delete several threads."""
    return {"pruned_count": await delete_threads(call, [parse_id(given, "thread_ids") for given in body.thread_ids])}


async def delete_threads(call: Call, thread_ids: list[str]) -> int:
    """Returns how many of them there were."""

    async def delete(thread_id: str) -> bool:
        with contextlib.suppress(NoSuchThread):
            await call.data.threads.delete(thread_id)
            return True
        return False

    return sum(await collect(in_portions(delete, thread_ids, WRITES_AT_ONCE)))


def show_thread(thread: ThreadRecord, state: State | None = None) -> Shown:
    return {
        "thread_id": thread.id,
        "created_at": to_datetime(thread.created_at),
        "updated_at": to_datetime(thread.updated_at),
        "state_updated_at": to_datetime(thread.checkpoint.created_at if thread.checkpoint else thread.created_at),
        "metadata": thread.metadata,
        "status": thread.status,
        "values": show_values(state) if state and state.checkpoint else None,
        "interrupts": interrupts_by_task(thread.interrupts),
    }


async def _show(call: Call, thread: ThreadRecord) -> Shown:
    return show_thread(thread, await call.data.threads.state(thread))
