"""A run as REST replies and webhooks show it."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from threadwire.protocol.ids import Uuid
from threadwire.protocol.runs import RunRecord, Strategy
from threadwire.protocol.state import State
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
            config=spec.config,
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
