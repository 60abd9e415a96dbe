"""Renewing leases from a thread of their own, so that agent code which blocks the event loop does not lose them."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future

import uvloop

from threadwire.protocol.errors import SetupError, Unavailable
from threadwire.settings import Settings
from threadwire.storage import Storage
from threadwire.storage.keys import Shard
from threadwire.storage.queue import Queue, Tick

logger = logging.getLogger(__name__)

BEATS_A_LEASE = 5

Leases = Callable[[Shard], list[tuple[str, str]]]


@contextlib.contextmanager
def heartbeat(settings: Settings, leases: Leases, on_tick: Callable[[Shard, Tick], None]) -> Iterator[None]:
    """`leases` is called in the heartbeat's thread, and `on_tick` in the caller's loop."""
    loop = asyncio.get_running_loop()
    stopping: Future[None] = Future()
    interval = settings.lease_seconds / BEATS_A_LEASE

    async def beat(queue: Queue, shard: Shard) -> None:
        while True:
            try:
                tick = await queue.tick(shard, leases(shard))
            except Unavailable:
                continue
            except Exception:  # One partition's fault must not cost the others their leases.
                logger.exception("A heartbeat failed")
            else:
                loop.call_soon_threadsafe(on_tick, shard, tick)
                if tick.unfinished:
                    continue
            await asyncio.sleep(interval)

    async def beat_everywhere() -> None:
        while True:
            with contextlib.suppress(SetupError):
                async with Storage.open(settings) as storage:
                    await asyncio.gather(*(beat(storage.queue, shard) for shard in storage.queue.shards))
            await asyncio.sleep(interval)

    async def beat_until_stopped() -> None:
        async with asyncio.TaskGroup() as tasks:
            beating = tasks.create_task(beat_everywhere())
            await asyncio.wrap_future(stopping)
            beating.cancel()

    thread = threading.Thread(target=lambda: uvloop.run(beat_until_stopped()), name="heartbeat")
    thread.start()
    try:
        yield
    finally:
        stopping.set_result(None)
        # A uvloop that is still running when the interpreter shuts down can crash it.
        thread.join()
