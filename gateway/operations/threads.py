"""Reading, changing and forking a thread's state."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from gateway.caller import Caller
from gateway.operations.continuing import continue_thread
from gateway.operations.runs import wait_for_run
from threadwire.protocol.codec import encode
from threadwire.protocol.errors import (
    Conflict,
    InvalidArgument,
    NoSuchNamespace,
    NoSuchThread,
    ThreadwireError,
    Unavailable,
)
from threadwire.protocol.events import Namespace
from threadwire.protocol.messages import merge_messages, normalize_messages
from threadwire.protocol.runs import RunRecord, RunSpec, StateEdit
from threadwire.protocol.state import State, child_state_field, state_from_json
from threadwire.protocol.threads import ThreadRecord
from threadwire.storage.portions import in_portions

EDIT_SECONDS = 30
PORTION_BYTES = 1 << 20


async def read_state(caller: Caller, thread: ThreadRecord, namespace: Namespace = ()) -> State:
    if not namespace:
        return await caller.data.threads.state(thread)
    stored = await caller.data.threads.scratch(thread, child_state_field(namespace))
    if stored is None:
        raise NoSuchNamespace(list(namespace))
    return state_from_json(await caller.data.threads.reader(thread.id, thread.generation).expand(stored))


async def with_states(
    caller: Caller, threads: AsyncIterator[ThreadRecord]
) -> AsyncIterator[tuple[ThreadRecord, State]]:
    """Each thread that is still there, with its state. Small ones are read together, and a large one alone."""

    async def read(thread: ThreadRecord) -> tuple[ThreadRecord, State] | None:
        try:
            return thread, await caller.data.threads.state(thread)
        except NoSuchThread:
            return None

    portion: list[ThreadRecord] = []
    size = 0
    async for thread in threads:
        portion.append(thread)
        if (size := size + thread.stored_bytes) >= PORTION_BYTES:
            async for found in in_portions(read, portion):
                yield found
            portion, size = [], 0
    async for found in in_portions(read, portion):
        yield found


async def update_thread(
    caller: Caller,
    thread_id: str,
    *,
    metadata: dict[str, Any] | None = None,
    values: Any = None,
    checkpoint_id: str | None = None,
    as_node: str | None = None,
) -> ThreadRecord:
    """Merge metadata and values. Values, or a checkpoint to go back to, add a checkpoint."""
    threads = caller.data.threads
    if values is None and checkpoint_id is None and as_node is None:
        return await threads.patch(thread_id, metadata)
    thread = await threads.get(thread_id)
    if not thread.agent_id and (named := thread.metadata.get("graph_id")):
        # No run has said whose reducers apply, but the thread's creator may have.
        thread.agent_id = next((info.id for info in await caller.agents.all() if info.id == named), None)
    if thread.agent_id and (await caller.agents.get(thread.agent_id)).info.kind == "graph":
        await _update_graph(caller, thread, values, checkpoint_id, as_node)
        return await threads.patch(thread_id, metadata) if metadata else await threads.get(thread_id)
    if as_node is not None:
        raise InvalidArgument("as_node applies only to a thread that a LangGraph graph has run on")
    if not isinstance(values, dict | None):
        raise InvalidArgument("values must be an object")

    others = {key: encode(value) for key, value in (values or {}).items() if key != "messages"}
    additions = normalize_messages(values["messages"]) if values and "messages" in values else None

    def merge(state: State) -> tuple[list[bytes] | None, dict[str, bytes]]:
        messages = state.messages if additions is None else merge_messages(state.messages or [], additions)
        return messages, state.values | others

    return await threads.patch(thread_id, metadata, merge, checkpoint_id)


async def duplicate(caller: Caller, thread_id: str, checkpoint_id: str | None = None) -> ThreadRecord:
    """Copy a thread. The request is small, so the quota has to be asked about what it would store."""
    size = (await caller.data.threads.get(thread_id)).stored_bytes
    async with caller.services.storage.quotas.storing(await caller.tenant(), size):
        return await caller.data.threads.copy(thread_id, checkpoint_id)


async def fork(caller: Caller, thread_id: str, checkpoint_id: str, spec: RunSpec) -> RunRecord:
    """Start a run on a copy of the thread as it was at a checkpoint."""
    copy = await duplicate(caller, thread_id, checkpoint_id)
    try:
        return await continue_thread(caller, copy, spec)
    except ThreadwireError as refusal:
        if not isinstance(refusal, Unavailable):
            await caller.data.threads.delete(copy.id)
        raise


async def _update_graph(
    caller: Caller, thread: ThreadRecord, values: Any, checkpoint_id: str | None, as_node: str | None
) -> None:
    """Only a worker has the graph's reducers."""
    spec = RunSpec(
        agent_id="", update=values, checkpoint_id=checkpoint_id, edit=StateEdit(as_node), multitask_strategy="reject"
    )
    run = await continue_thread(caller, thread, spec)
    try:
        async with asyncio.timeout(EDIT_SECONDS):
            run = await wait_for_run(caller, run)
    except TimeoutError:
        await caller.data.runs.cancel(run.id, "rollback", "no worker applied the update in time")
        raise Unavailable(f"no worker that hosts {thread.agent_id!r} applied the update in time") from None
    if run.status != "success" and run.reason:
        raise (InvalidArgument if run.status == "error" else Conflict)(run.reason)
