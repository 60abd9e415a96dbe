"""A thread as storage describes it."""

from typing import Any, Literal

import msgspec

from threadwire.protocol.state import Checkpoint, Interrupt

ThreadStatus = Literal["idle", "busy", "interrupted", "error"]


class ThreadRecord(msgspec.Struct, kw_only=True):
    id: str
    generation: str
    """Tells this thread from an earlier one with the same id."""
    owner: str | None = None
    status: ThreadStatus
    created_at: int
    updated_at: int
    metadata: dict[str, Any] = {}
    revision: int = 0
    """Counts changes to `metadata`."""
    agent_id: str | None = None
    """The agent of the newest run."""
    run_id: str | None = None
    """The newest run, which is active if `status` is busy."""
    source_run_id: str | None = None
    """For a copy that has had no run yet, the newest run of the thread that it was made from."""
    cancelling: bool = False
    """Whether the active run has been told to stop."""
    checkpoint: Checkpoint | None = None
    interrupts: list[Interrupt] = []
    message_count: int = 0
    value_count: int = 0
    """The sizes of the two pools."""
    stored_bytes: int = 0

    def __post_init__(self) -> None:
        self.interrupts.sort(key=lambda interrupt: interrupt.seq)
