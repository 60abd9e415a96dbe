"""Runs that are in full flow while a test breaks something."""

import asyncio
import contextlib

from tests.faults.client import crowd
from tests.faults.errands import Errand


@contextlib.asynccontextmanager
async def streaming(stack, count=8, agent="native", **options):
    """Clients that each start one run after another until the block ends, when all are verified."""
    async with crowd(count, stack.url, agent, **options) as clients:
        stopping = asyncio.Event()

        async def keep_busy(client):
            while not stopping.is_set():
                await client.ending(await client.start(Errand(tools=["nap 0.05"], tokens=20, pace=0.02)))

        tasks = [asyncio.create_task(keep_busy(client)) for client in clients]
        try:
            await progress(clients)
            yield clients
            await progress(clients)
            stopping.set()
            await asyncio.gather(*tasks)
            for client in clients:
                await client.verify()
        finally:
            for task in tasks:
                task.cancel()


async def progress(clients, events=15):
    """Wait until each client has had some more events."""
    for client, seen in [(client, len(client.events)) for client in clients]:
        await client.until(lambda c=client, s=seen: len(c.events) >= s + events, "more events")
