"""This gateway's copy of the keys and tenants in use, so that admitting a request asks nothing of Redis.

A copy is replaced only by something newer from Redis, never dropped for its age, so it outlasts an outage.
"""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from cachetools import FIFOCache

from threadwire.protocol.tenants import Tenant
from threadwire.storage.flights import Flights
from threadwire.storage.tenants.accounts import Accounts, Secrets, StoredKey

CAPACITY = 50_000
# A failover can lose a record without changing the revision.
REREAD_SECONDS = 60

T = TypeVar("T")


class Copies(Generic[T]):
    """Records by name. None is remembered too, for a record that is gone."""

    def __init__(self, read: Callable[[Sequence[str]], Awaitable[list[T | None]]]) -> None:
        self.known: FIFOCache[str, T | None] = FIFOCache(CAPACITY)
        self._read = read
        self._loads: Flights[T | None] = Flights()
        self._rereads = 0

    async def get(self, name: str) -> T | None:
        try:
            return self.known[name]
        except KeyError:
            return await self.load(name)

    async def load(self, name: str) -> T | None:
        return await self._loads.share(name, lambda: self._load(name))

    async def reread(self) -> None:
        self._rereads += 1
        names = list(self.known)
        self.known.update(zip(names, await self._read(names), strict=True))

    async def _load(self, name: str) -> T | None:
        # A reread that began meanwhile left this name out, and may stand for a change that this read missed.
        began = None
        while began != self._rereads:
            began = self._rereads
            (record,) = await self._read([name])
        self.known[name] = record
        return record


class Directory:
    secrets: Secrets

    def __init__(self, accounts: Accounts) -> None:
        self.keys: Copies[StoredKey] = Copies(accounts.find_keys)
        self.tenants: Copies[Tenant] = Copies(accounts.find_tenants)
        self._accounts = accounts
        self._revision: str | None = None
        self._reread_at = 0.0

    async def refresh(self) -> bool:
        """Whether anything may have changed."""
        self.secrets = secrets = await self._accounts.secrets()
        if secrets.revision == self._revision and time.monotonic() - self._reread_at < REREAD_SECONDS:
            return False
        await self.keys.reread()
        await self.tenants.reread()
        self._revision, self._reread_at = secrets.revision, time.monotonic()
        return True
