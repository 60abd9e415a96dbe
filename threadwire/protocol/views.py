"""Agents, threads and runs as REST shows them. The gateway encodes these types, and the Python client decodes them."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from threadwire.protocol.agents import AgentInfo
from threadwire.protocol.ids import Name, Uuid
from threadwire.protocol.runs import RunRecord, Strategy
from threadwire.protocol.state import State
from threadwire.protocol.store import Item
from threadwire.protocol.threads import ThreadRecord, ThreadStatus
from threadwire.protocol.times import to_datetime

Status = Literal["pending", "error", "success", "timeout", "interrupted"]

MESSAGES = msgspec.Meta(extra_json_schema={"type": "array", "items": {"$ref": "#/components/schemas/Message"}})
"""Describes a field that holds messages, which pass through without being decoded into a type."""
EncodedMessages = Annotated[Any, MESSAGES]


class Run(msgspec.Struct, omit_defaults=True):
    run_id: Uuid
    thread_id: Uuid
    agent_id: str
    status: Status
    created_at: datetime
    updated_at: datetime
    metadata: dict[str, Any]
    input: Any
    config: dict[str, Any]
    on_completion: Literal["delete", "keep"]
    multitask_strategy: Strategy
    attempts: int
    retries: Annotated[list[str], msgspec.Meta(description="Why each attempt before the last ended.")] = []
    reason: Annotated[str | None, msgspec.Meta(description="Why the run failed or was cancelled.")] = None
    webhook: str | None = None
    webhook_outcome: Annotated[str | None, msgspec.Meta(description="How the last try at the webhook went.")] = None

    @classmethod
    def of(cls, run: RunRecord) -> "Run":
        spec = run.spec
        return cls(
            run_id=run.id,
            thread_id=run.thread_id,
            agent_id=spec.agent_id,
            status="pending" if run.status == "running" else run.status,
            created_at=to_datetime(run.created_at),
            updated_at=to_datetime(run.updated_at),
            metadata=spec.metadata,
            input=spec.input,
            # The specification has no null for this field.
            config={key: value for key, value in spec.config.items() if (key, value) != ("recursion_limit", None)},
            on_completion=spec.on_completion,
            multitask_strategy=spec.multitask_strategy,
            attempts=run.attempts,
            retries=run.retries,
            reason=run.reason,
            webhook=spec.webhook,
            webhook_outcome=run.webhook_outcome,
        )


def messages_of(state: State) -> msgspec.Raw | None:
    return None if state.messages is None else state.raw_messages()


class Agent(msgspec.Struct):
    agent_id: str
    name: str
    description: str
    metadata: dict[str, Any]
    capabilities: dict[str, bool]

    @classmethod
    def of(cls, info: AgentInfo) -> "Agent":
        capabilities = {"ap.io.messages": info.takes_messages, "ap.io.streaming": True}
        return cls(info.id, info.id, info.description, info.metadata, capabilities)


class AgentSchema(msgspec.Struct):
    agent_id: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any]
    state_schema: dict[str, Any]
    config_schema: dict[str, Any]


class PendingInterrupt(msgspec.Struct):
    interrupt_id: str
    namespace: tuple[str, ...]
    payload: Any


class Thread(msgspec.Struct, omit_defaults=True):
    thread_id: Uuid
    created_at: datetime
    updated_at: datetime
    metadata: dict[str, Any]
    status: ThreadStatus
    values: dict[str, Any]
    messages: EncodedMessages = None
    agent_id: str | None = None
    interrupts: list[PendingInterrupt] = []

    @classmethod
    def of(cls, thread: ThreadRecord, state: State) -> "Thread":
        return cls(
            thread_id=thread.id,
            created_at=to_datetime(thread.created_at),
            updated_at=to_datetime(thread.updated_at),
            metadata=thread.metadata,
            status=thread.status,
            values=state.raw_values(),
            messages=messages_of(state),
            agent_id=thread.agent_id,
            interrupts=[PendingInterrupt(asked.id, asked.namespace, asked.payload) for asked in thread.interrupts],
        )


class ThreadCheckpoint(msgspec.Struct):
    checkpoint_id: Name


class ThreadState(msgspec.Struct, omit_defaults=True):
    checkpoint: ThreadCheckpoint
    metadata: dict[str, Any]
    values: dict[str, Any]
    messages: EncodedMessages = None


class RunWaitResponse(msgspec.Struct, omit_defaults=True):
    run: Run
    status: Status
    values: dict[str, Any]
    messages: EncodedMessages = None


class SearchItemsResponse(msgspec.Struct):
    items: list[Item]


class Ticket(msgspec.Struct):
    ticket: str
    expires_at: datetime
