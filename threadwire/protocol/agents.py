"""What workers publish about themselves and their agents, so that a gateway need not import any."""

from typing import Any, Literal

import msgspec


class AgentInfo(msgspec.Struct, kw_only=True):
    id: str
    kind: Literal["native", "graph"] = "native"
    description: str = ""
    metadata: dict[str, Any] = {}
    takes_messages: bool = True
    input_schema: dict[str, Any] = {}
    """A gateway refuses input that breaks it. A native agent's `messages` are normalised first."""
    output_schema: dict[str, Any] = {}
    output_keys: list[str] | None = None
    """The keys of the state that a run gives as its result, if not all."""
    state_schema: dict[str, Any] = {}
    config_schema: dict[str, Any] = {}
    details: dict[str, Any] = {}
    """What only one kind of agent has, such as a graph's drawing."""


class WorkerInfo(msgspec.Struct, kw_only=True):
    id: str
    host: str
    pid: int
    agents: list[str]
    concurrency: int
    running: int = 0
