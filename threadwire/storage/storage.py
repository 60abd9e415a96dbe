"""Opening storage, and the handle through which one tenant's data is reached."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from threadwire.protocol.errors import Unavailable
from threadwire.protocol.ids import Scope
from threadwire.protocol.tenants import Quotas
from threadwire.settings import Settings
from threadwire.storage.agents import AgentRegistry
from threadwire.storage.documents import Assistants, Crons
from threadwire.storage.keys import KeySpace, Shard
from threadwire.storage.log import EventLog
from threadwire.storage.partitions import Partitions, TenantPartitions
from threadwire.storage.queue import Queue
from threadwire.storage.runs import Runs
from threadwire.storage.store import ItemStore
from threadwire.storage.tenants.accounts import Accounts
from threadwire.storage.tenants.quotas import QuotaKeeper
from threadwire.storage.tenants.usage import Meters
from threadwire.storage.threads import Threads
from threadwire.storage.transport.connections import Connections
from threadwire.storage.transport.preflight import NotUpYet, check_server
from threadwire.storage.transport.pubsub import PubSub
from threadwire.storage.transport.topology import Topology
from threadwire.storage.webhooks import Webhooks

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 3.0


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
        self.meters = Meters(partitions, keys)
        self.quotas = QuotaKeeper(self.redis, keys, self.meters)

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, settings: Settings, *, patient: bool = False, waits: bool = False) -> AsyncIterator["Storage"]:
        """During an outage, `patient` storage waits for as long as it takes; other storage raises `Unavailable`.

        A service `waits` for Redis here, since it is often started a moment earlier, or while Redis loads its data.
        """
        topology = Topology(settings.redis_url)
        keys = KeySpace(topology.database)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(topology.aclose)

            def connections(patience: float | None, replicas: int = 0) -> Connections:
                made = Connections(topology, patience, replicas)
                stack.push_async_callback(made.aclose)
                return made

            async with contextlib.aclosing(connections(PATIENCE_SECONDS)) as first:
                shards = await _when_up(
                    lambda: check_server(topology, first, keys, settings.partitions),
                    settings.redis_wait_seconds if waits else 0,
                )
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

    @functools.cached_property
    def assistants(self) -> Assistants:
        return Assistants(self.partitions)

    @functools.cached_property
    def crons(self) -> Crons:
        return Crons(self.partitions)

    @functools.cached_property
    def webhooks(self) -> Webhooks:
        return Webhooks(self.partitions, self._storage.keys)

    def log(self, thread_id: str) -> EventLog:
        return EventLog(self.partitions, self._storage.pubsub, thread_id)

    @contextlib.asynccontextmanager
    async def storing(self, size: int) -> AsyncIterator[None]:
        """Holds a write of about `size` bytes to the quota. For workers, which have no gate."""
        tenant = await self._storage.accounts.recent_tenant(self.scope.tenant)
        async with self._storage.quotas.storing(tenant, size) if tenant else contextlib.nullcontext():
            yield


async def wait_for_redis(settings: Settings) -> None:
    async with Storage.open(settings, waits=True):
        pass


async def until_available(work: Callable[[], Awaitable[object]]) -> None:
    """For the steps of a service's start, which an outage should delay but not fail."""
    while True:
        with contextlib.suppress(Unavailable):
            await work()
            return


async def _when_up(check: Callable[[], Awaitable[list[Shard]]], seconds: float) -> list[Shard]:
    deadline, warned = time.monotonic() + seconds, False
    while True:
        try:
            return await check()
        except NotUpYet as error:
            if time.monotonic() >= deadline:
                raise
            if not warned:
                warned = True
                logger.warning("%s. Waiting up to %g s for it", error, seconds)
            await asyncio.sleep(0.25)
