"""Threads and their history."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from gateway.auth.gate import Access
from gateway.operations.threads import duplicate, update_thread, with_states
from gateway.rest.paging import Limit, Paged
from gateway.routing import Call, Routes
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.ids import Name, Uuid, new_id, parse_id
from threadwire.protocol.threads import ThreadRecord, ThreadStatus
from threadwire.protocol.times import to_datetime
from threadwire.protocol.views import MESSAGES, Thread, ThreadCheckpoint, ThreadState, messages_of

routes = Routes()


class ThreadCreate(Closed, kw_only=True):
    thread_id: Uuid | None = None
    metadata: dict[str, Any] = {}
    if_exists: Literal["raise", "do_nothing"] = "raise"


class ThreadPatch(Closed, kw_only=True):
    checkpoint: ThreadCheckpoint | None = None
    metadata: dict[str, Any] | None = None
    values: dict[str, Any] | None = None
    messages: Annotated[list[Any], MESSAGES] | None = None


class ThreadSearchRequest(Paged, kw_only=True):
    metadata: dict[str, Any] | None = None
    values: dict[str, Any] | None = None
    status: ThreadStatus | None = None


@routes.add("POST /threads", Access.WRITE)
async def create_thread(call: Call, body: ThreadCreate) -> Thread:
    """Create a thread."""
    thread_id = new_id() if body.thread_id is None else parse_id(body.thread_id, "thread_id")
    return await _show(
        call, await call.data.threads.create(thread_id, body.metadata, may_exist=body.if_exists != "raise")
    )


@routes.add("POST /threads/search", Access.READ)
async def search_threads(call: Call, body: ThreadSearchRequest) -> AsyncIterator[Thread]:
    """List threads, newest first. Each given field of `metadata` and `values` must be equal."""
    ids = await call.data.threads.search(body.metadata, body.values, body.status).ids(body.limit, body.offset)
    async for found in with_states(call, call.data.threads.each(ids)):
        yield Thread.of(*found)


@routes.add("GET /threads/{thread_id}", Access.READ)
async def get_thread(call: Call, thread_id: str) -> Thread:
    """Get a thread, with its current state."""
    return await _show(call, await call.data.threads.get(thread_id))


@routes.add("PATCH /threads/{thread_id}", Access.WRITE)
async def patch_thread(call: Call, thread_id: str, body: ThreadPatch) -> Thread:
    """Merge metadata, values and messages into a thread, or into one of its checkpoints."""
    if body.messages is not None and "messages" in (body.values or {}):
        raise InvalidArgument("give messages beside values or inside them, not both")
    values = body.values if body.messages is None else {**(body.values or {}), "messages": body.messages}
    only_metadata = values is None and body.metadata is not None
    checkpoint_id = body.checkpoint.checkpoint_id if body.checkpoint and not only_metadata else None
    thread = await update_thread(call, thread_id, metadata=body.metadata, values=values, checkpoint_id=checkpoint_id)
    return await _show(call, thread)


@routes.add("DELETE /threads/{thread_id}", Access.WRITE)
async def delete_thread(call: Call, thread_id: str) -> None:
    """Delete a thread with its history and runs, stopping any that is active."""
    await call.data.threads.delete(thread_id)


@routes.add("POST /threads/{thread_id}/copy", Access.WRITE)
async def copy_thread(call: Call, thread_id: str) -> Thread:
    """Copy a thread's metadata, state and history."""
    return await _show(call, await duplicate(call, thread_id))


@routes.add("GET /threads/{thread_id}/history", Access.READ)
async def get_history(
    call: Call, thread_id: str, limit: Limit = 10, before: Name | None = None
) -> AsyncIterator[ThreadState]:
    """List a thread's past states, newest first."""
    reader = call.data.threads.reader(thread_id, (await call.data.threads.get(thread_id)).generation)
    async for checkpoint in call.data.threads.history(thread_id, limit, before):
        state = await reader.read(checkpoint)
        yield ThreadState(
            checkpoint=ThreadCheckpoint(checkpoint.id),
            metadata={
                **checkpoint.metadata,
                "source": checkpoint.source,
                "step": checkpoint.step,
                "run_id": checkpoint.run_id,
                "parent_checkpoint_id": checkpoint.parent_id,
                "created_at": to_datetime(checkpoint.created_at),
            },
            values=state.raw_values(),
            messages=messages_of(state),
        )


async def _show(call: Call, thread: ThreadRecord) -> Thread:
    return Thread.of(thread, await call.data.threads.state(thread))
