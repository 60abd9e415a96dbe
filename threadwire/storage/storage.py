"""Opening storage, and the handle through which one tenant's data is reached."""

import contextlib
import functools
from collections.abc import AsyncIterator

from redis.exceptions import AuthenticationError, RedisError

from threadwire.protocol.errors import SetupError, StorageFull, Unavailable
from threadwire.protocol.ids import Scope
from threadwire.protocol.tenants import Quotas
from threadwire.settings import Settings
from threadwire.storage.accounts import Accounts
from threadwire.storage.agents import AgentRegistry
from threadwire.storage.connections import Connections
from threadwire.storage.keys import DEFAULT_PARTITIONS, FORMAT_VERSION, KeySpace, Shard
from threadwire.storage.log import EventLog
from threadwire.storage.partitions import Partitions, TenantPartitions
from threadwire.storage.pubsub import PubSub
from threadwire.storage.queue import Queue
from threadwire.storage.runs import Runs
from threadwire.storage.scripts import Script
from threadwire.storage.store import ItemStore
from threadwire.storage.threads import Threads
from threadwire.storage.topology import Topology

PATIENCE_SECONDS = 3.0

_FORMAT = Script("format")


class Storage:
    def __init__(self, settings: Settings, keys: KeySpace, partitions: Partitions, pubsub: PubSub) -> None:
        self.keys = keys
        self.redis = partitions.redis
        self.partitions = partitions
        self.pubsub = pubsub
        self.queue = Queue(partitions, pubsub, settings)
        self.agents = AgentRegistry(self.redis, keys.shard("registry"))
        first_quotas = Quotas(stored_bytes=settings.new_tenant_bytes or None)
        self.accounts = Accounts(self.redis, keys.shard("accounts"), first_quotas)

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, settings: Settings, *, patient: bool = False) -> AsyncIterator["Storage"]:
        """During an outage, `patient` storage waits for as long as it takes; other storage raises `Unavailable`."""
        topology = Topology(settings.redis_url)
        keys = KeySpace(topology.database)
        async with contextlib.AsyncExitStack() as stack:

            def connections(patience: float | None, replicas: int = 0) -> Connections:
                made = Connections(topology, patience, replicas)
                stack.push_async_callback(made.aclose)
                return made

            async with contextlib.aclosing(connections(PATIENCE_SECONDS)) as first:
                shards = await _check_server(topology, first, keys, settings.partitions)
            redis = connections(None if patient else PATIENCE_SECONDS)
            # WAIT blocks its connection, so it gets one to itself.
            replicas = settings.wait_for_replicas
            accepting = connections(PATIENCE_SECONDS, replicas) if replicas else redis
            pubsub = await stack.enter_async_context(contextlib.aclosing(PubSub(topology)))
            yield cls(settings, keys, Partitions(redis, accepting, shards, settings), pubsub)

    def tenant(self, scope: Scope) -> "TenantStorage":
        return TenantStorage(self, scope)

    async def ping(self) -> None:
        await self.redis.call(self.partitions.shards[0], "PING")


class TenantStorage:
    """One tenant's data or, if the scope names a user, that user's part of it."""

    def __init__(self, storage: Storage, scope: Scope) -> None:
        self.scope = scope
        self.partitions = TenantPartitions(storage.partitions, scope)
        self._storage = storage

    @functools.cached_property
    def threads(self) -> Threads:
        return Threads(self.partitions)

    @functools.cached_property
    def runs(self) -> Runs:
        return Runs(self.partitions)

    @functools.cached_property
    def store(self) -> ItemStore:
        return ItemStore(self._storage.redis, self._storage.keys, self.scope)

    def log(self, thread_id: str) -> EventLog:
        return EventLog(self.partitions, self._storage.pubsub, thread_id)


async def _check_server(topology: Topology, redis: Connections, keys: KeySpace, wanted: int | None) -> list[Shard]:
    """Refuse a server that cannot keep our promises, and return the partitions recorded in it."""
    # This key's name must never depend on the version that it records.
    record = Shard("threadwire:{format}:", keys.shard("format").slot)
    try:
        await topology.locate(record.slot)
        version, count = await redis.run(
            _FORMAT, record, version=FORMAT_VERSION, partitions=wanted or DEFAULT_PARTITIONS
        )
        shards = keys.partitions(int(count))
        memories = [(await redis.call(shard, "INFO", "memory")).decode().split() for shard in shards]
    except AuthenticationError:
        raise SetupError(f"Redis at {topology} refused the login; put the right password in the Redis URL") from None
    except (RedisError, OSError, Unavailable, StorageFull) as error:
        raise SetupError(
            f"cannot use Redis at {topology} ({str(error) or 'no answer'}). Start Redis 7 or Valkey there, "
            "point --redis-url at one, or run `threadwire dev`, which starts its own"
        ) from None
    if int(version) != FORMAT_VERSION:
        raise SetupError(f"Redis holds data in format {int(version)}, and this is format {FORMAT_VERSION}; upgrade")
    if wanted not in (None, len(shards)):
        raise SetupError(f"Redis was set up with {len(shards)} partitions, not {wanted}; unset THREADWIRE_PARTITIONS")
    if any("maxmemory_policy:noeviction" not in memory for memory in memories):
        raise SetupError(
            f"Redis at {topology} may evict keys, which would lose data; set `maxmemory-policy noeviction`"
        )
    return shards
