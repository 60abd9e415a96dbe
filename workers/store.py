"""The store as agents reach it, and the duty of freeing its expired items."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

from threadwire.protocol.codec import encode
from threadwire.protocol.errors import Unavailable
from threadwire.storage import Storage, TenantStorage
from threadwire.storage.store import Renew, sweep_stores

SWEEP_SECONDS = 1


class FencedStore:
    """A store whose writes hold only within the lease, so that an attempt that has lost its run changes nothing."""

    def __init__(self, data: TenantStorage, renew: Renew) -> None:
        self._store = store = data.store
        self._storing = data.storing
        self._renew = renew
        self.get = store.get
        self.search = store.search
        self.namespaces = store.namespaces

    async def put(self, namespace: Sequence[str], key: str, value: dict[str, Any], *, ttl: float | None = None) -> None:
        async with self._storing(len(encode(value))):
            await self._store.put(namespace, key, value, ttl=ttl, renew=self._renew)

    async def delete(self, namespace: Sequence[str], key: str) -> bool:
        return await self._store.delete(namespace, key, renew=self._renew)


async def keep_sweeping(storage: Storage) -> None:
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        with contextlib.suppress(Unavailable):
            await sweep_stores(storage.redis, storage.keys)
