"""The registry in which workers announce themselves and their agents."""

from collections.abc import Sequence

import msgspec

from threadwire.protocol.agents import AgentInfo, WorkerInfo
from threadwire.protocol.codec import encode
from threadwire.storage.keys import Shard
from threadwire.storage.scripts import Blobs, Script
from threadwire.storage.transport.connections import Connections

# An agent outlives its workers, so that runs queue up while they restart or are scaled to zero.
AGENT_SECONDS = 7 * 86400

_ANNOUNCE = Script("announce")
_READ = Script("read_registry")


class AgentRegistry:
    def __init__(self, redis: Connections, shard: Shard) -> None:
        self._redis = redis
        self._shard = shard
        self._decoded: dict[bytes, AgentInfo] = {}

    async def announce(self, worker: WorkerInfo, agents: Sequence[AgentInfo], seconds: float, *, first: bool) -> None:
        """List `worker` for `seconds`. Only its first word replaces descriptions, so the newest deployment wins."""
        await self._redis.run(
            _ANNOUNCE,
            self._shard,
            worker_id=worker.id,
            worker=encode(worker),
            worker_ms=round(seconds * 1000),
            agent_ids=[agent.id for agent in agents],
            agents=Blobs(map(encode, agents)),
            agent_ms=AGENT_SECONDS * 1000,
            replace=first,
        )

    async def all(self) -> list[AgentInfo]:
        """The default agent comes first."""
        stored = await self._redis.run(_READ, self._shard, kind="agents")
        # A graph's schemas run to 100 kB, and a busy gateway asks every second.
        self._decoded = {
            agent: self._decoded.get(agent) or msgspec.json.decode(agent, type=AgentInfo) for agent in stored
        }
        return list(self._decoded.values())

    async def workers(self) -> list[WorkerInfo]:
        stored = await self._redis.run(_READ, self._shard, kind="workers")
        return [msgspec.json.decode(worker, type=WorkerInfo) for worker in stored]

    async def clear(self) -> None:
        names = ("agents", "agents:expiry", "agents:first", "workers", "workers:expiry")
        await self._redis.call(self._shard, "DEL", *(self._shard.prefix + name for name in names))
