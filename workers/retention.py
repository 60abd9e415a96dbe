"""The duty of deleting idle threads, for tenants with a retention period. Any number of workers may share it."""

import asyncio
import contextlib
import time

from threadwire.protocol.errors import Unavailable
from threadwire.storage import Storage
from threadwire.storage.tenants.erasure import delete_idle_threads

LONGEST_PAUSE_SECONDS = 600


async def keep_retention(storage: Storage, poll_seconds: float) -> None:
    swept_at: dict[str, float] = {}
    while True:
        await asyncio.sleep(poll_seconds)
        with contextlib.suppress(Unavailable):
            tenants = await storage.accounts.tenants_with_retention()
            swept_at = {tenant.name: swept_at.get(tenant.name, float("-inf")) for tenant in tenants}
            for tenant in tenants:
                period = None if tenant.suspended else tenant.retention_seconds
                if period and time.monotonic() - swept_at[tenant.name] > min(period / 10, LONGEST_PAUSE_SECONDS):
                    await delete_idle_threads(storage, tenant.name, period)
                    swept_at[tenant.name] = time.monotonic()
