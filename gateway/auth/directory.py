"""This gateway's copy of the keys and tenants in use, so that admitting a request asks nothing of Redis.

The copy is only ever replaced by something newer from Redis, never dropped for its age, so it outlasts an outage.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Generic, TypeVar

from cachetools import FIFOCache

from threadwire.protocol.tenants import Tenant
from threadwire.storage.accounts import Accounts, Secrets, StoredKey

CAPACITY = 50_000
# A failover can lose a record without changing the revision.
REREAD_SECONDS = 60

T = TypeVar("T")


class Copies(Generic[T]):
    """Records by name. None is remembered too, for a record that is gone."""

    def __init__(self, read: Callable[[Sequence[str]], Awaitable[list[T | None]]]) -> None:
        self.known: FIFOCache[str, T | None] = FIFOCache(CAPACITY)
        self._read = read
        self._loading: dict[str, asyncio.Task[T | None]] = {}
        self._rereads = 0

    async def get(self, name: str) -> T | None:
        try:
            return self.known[name]
        except KeyError:
            return await self.load(name)

    async def load(self, name: str) -> T | None:
        if not (loading := self._loading.get(name)):
            loading = self._loading[name] = asyncio.create_task(self._load(name))
            loading.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(loading)

    async def reread(self, also: Iterable[str]) -> dict[str, T | None]:
        self._rereads += 1
        names = list({*self.known, *also})
        fresh = dict(zip(names, await self._read(names), strict=True))
        self.known.update({name: record for name, record in fresh.items() if name in self.known})
        return fresh

    async def _load(self, name: str) -> T | None:
        try:
            # A reread that began meanwhile left this name out, and may stand for a change that this read missed.
            began = None
            while began != self._rereads:
                began = self._rereads
                (record,) = await self._read([name])
            self.known[name] = record
            return record
        finally:
            del self._loading[name]


class Directory:
    secrets: Secrets

    def __init__(self, accounts: Accounts) -> None:
        self.keys: Copies[StoredKey] = Copies(accounts.find_keys)
        self.tenants: Copies[Tenant] = Copies(accounts.find_tenants)
        self._accounts = accounts
        self._revision: str | None = None
        self._reread_at = 0.0

    async def refresh(
        self, key_ids: Iterable[str] = (), names: Iterable[str] = ()
    ) -> tuple[dict[str, StoredKey | None], dict[str, Tenant | None]] | None:
        """If anything may have changed, all the copied records and the named ones, as they now are."""
        self.secrets = secrets = await self._accounts.secrets()
        if secrets.revision == self._revision and time.monotonic() - self._reread_at < REREAD_SECONDS:
            return None
        fresh = await self.keys.reread(key_ids), await self.tenants.reread(names)
        self._revision, self._reread_at = secrets.revision, time.monotonic()
        return fresh
