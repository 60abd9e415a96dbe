"""An assistant: a saved, versioned configuration of an agent."""

from typing import Any

import msgspec

from threadwire.protocol.runs import RunSpec


class Assistant(msgspec.Struct, kw_only=True):
    id: str
    agent_id: str
    name: str
    description: str | None = None
    config: dict[str, Any] = {}
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    version: int = 1
    """The version in use."""
    newest_version: int = 1
    owner: str | None = None
    created_at: int
    updated_at: int

    @property
    def shared(self) -> bool:
        """Whether the tenant has opened it to its users, who may then read and run it."""
        return self.owner is None and self.metadata.get("shared") is True

    def configure(self, spec: RunSpec) -> RunSpec:
        """The run with this assistant's settings beneath its own."""
        spec = spec.over(self.config, self.context)
        if self.metadata and isinstance(given := spec.config.get("metadata") or {}, dict):
            spec.config["metadata"] = self.metadata | given
        return msgspec.structs.replace(
            spec,
            agent_id=self.agent_id,
            metadata=spec.metadata | {"assistant_id": self.id},
            labels={"graph_id": self.agent_id, "assistant_id": self.id},
        )
