"""A thread's state, as the SDKs read it."""

from typing import Any

from gateway.auth.gate import Access
from gateway.langgraph.messages import respell_message
from gateway.routing import Call, Routes
from threadwire.protocol.state import State
from threadwire.protocol.threads import ThreadRecord
from threadwire.protocol.times import to_datetime

routes = Routes()


@routes.add("GET /threads/{thread_id}/state", Access.READ)
async def get_state(call: Call, thread_id: str) -> dict[str, Any]:
    """Get a thread's current state."""
    thread = await call.data.threads.get(thread_id)
    return show_state(thread, await call.data.threads.state(thread))


def show_state(thread: ThreadRecord, state: State) -> dict[str, Any]:
    checkpoint = state.checkpoint

    def reference(checkpoint_id: str | None) -> dict[str, str] | None:
        return {"thread_id": thread.id, "checkpoint_ns": "", "checkpoint_id": checkpoint_id} if checkpoint_id else None

    interrupts = [{"id": asked.id, "value": asked.payload} for asked in thread.interrupts]
    # Clients take an empty `next` to mean that there is no run to attach to.
    unfinished = ["agent"] if thread.status in ("busy", "interrupted") else []
    return {
        "values": state.raw(respell_message),
        "next": (checkpoint and checkpoint.next) or unfinished,
        "tasks": [{"id": asked["id"], "name": "agent", "interrupts": [asked]} for asked in interrupts],
        "interrupts": interrupts,
        "metadata": checkpoint and {**checkpoint.metadata, "step": checkpoint.step, "source": checkpoint.source},
        "created_at": checkpoint and to_datetime(checkpoint.created_at),
        "checkpoint": checkpoint and reference(checkpoint.id),
        "parent_checkpoint": checkpoint and reference(checkpoint.parent_id),
    }
