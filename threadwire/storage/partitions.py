"""The partitions, each of which holds some threads with their runs, queue and indexes."""

from collections.abc import Awaitable
from typing import Any

from threadwire.protocol.ids import Scope
from threadwire.settings import Settings
from threadwire.storage.keys import Shard, escape, partition_index
from threadwire.storage.scripts import Script
from threadwire.storage.transport.connections import Connections


class Partitions:
    def __init__(self, redis: Connections, accepting: Connections, shards: list[Shard], settings: Settings) -> None:
        self.redis = redis
        self.accepting = accepting
        """For writes that accept a client's input, which may have to wait for replicas."""
        self.shards = shards
        self.limits = {
            "replay_bytes": settings.replay_bytes,
            "replay_ms": round(settings.replay_seconds * 1000),
            "result_ms": round(settings.result_seconds * 1000),
        }

    def run(self, script: Script, shard: Shard, **arguments: Any) -> Awaitable[Any]:
        return self.redis.run(script, shard, **self.limits, **arguments)


class TenantPartitions:
    """The partitions as one tenant, or one of its users, sees them. Every key it makes begins with that tenant."""

    def __init__(self, partitions: Partitions, scope: Scope) -> None:
        self.redis = partitions.redis
        self.shards = partitions.shards
        self.scope = scope
        self.tenant = escape(scope.tenant)
        self._accepting = partitions.accepting
        self._common = {**partitions.limits, "tenant": self.tenant, "user": scope.user}

    def shard_of(self, entity_id: str) -> Shard:
        return self.shards[partition_index(self.scope.tenant, entity_id, len(self.shards))]

    def key(self, shard: Shard, *parts: str) -> str:
        return f"{shard.prefix}{self.tenant}:{':'.join(parts)}"

    def run(self, script: Script, shard: Shard, **arguments: Any) -> Awaitable[Any]:
        return self.redis.run(script, shard, **self._common, **arguments)

    def accept(self, script: Script, shard: Shard, **arguments: Any) -> Awaitable[Any]:
        return self._accepting.run(script, shard, **self._common, **arguments)
