"""Starting the runs of crons that are due.

A tick starts its run under an idempotency key made of the cron's id and the tick's time, and only then moves the cron
on. Whichever worker dies, and wherever, the next to try finds the same run or starts it.
"""

import asyncio
import contextlib
import logging

import msgspec

from threadwire.protocol.codec import encode
from threadwire.protocol.crons import Cron
from threadwire.protocol.errors import (
    NoSuchAgent,
    NoSuchAssistant,
    NoSuchCron,
    NoSuchThread,
    PermissionDenied,
    ThreadwireError,
    Unavailable,
)
from threadwire.storage import Storage, TenantStorage
from threadwire.storage.documents import DueCron, take_due_crons
from threadwire.storage.keys import Shard
from threadwire.storage.runs import Idempotency

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0
PORTION = 50
CATCH_UP_MILLISECONDS = 60_000
"""Ticks that were missed for longer than this, because no worker was up, make one run between them."""


async def keep_firing_crons(storage: Storage, lease_seconds: float) -> None:
    async def serve(shard: Shard) -> None:
        while True:
            due: list[DueCron] = []
            with contextlib.suppress(Unavailable):
                due = await take_due_crons(storage.partitions, shard, PORTION, lease_seconds)
            await asyncio.gather(*(_try_firing(storage, one) for one in due))
            if not due:
                await asyncio.sleep(POLL_SECONDS)

    await asyncio.gather(*map(serve, storage.partitions.shards))


async def fire(storage: Storage, due: DueCron) -> None:
    data, cron, refusal = storage.tenant(due.scope), due.cron, None
    try:
        await _start_run(storage, data, cron)
    except (NoSuchAssistant, NoSuchThread) as gone:
        logger.info("Deleting cron %s, since %s", cron.id, gone)
        await data.crons.delete(cron.id)
        return
    except Unavailable:
        raise
    except ThreadwireError as error:
        refusal = str(error)
        logger.warning("Cron %s started no run: %s", cron.id, refusal)

    def move_on(current: Cron) -> Cron:
        if current.due_at != cron.due_at:
            return current
        due_at = current.tick_after(max(cron.due_at or 0, due.now - CATCH_UP_MILLISECONDS))
        return msgspec.structs.replace(current, due_at=due_at, last_refusal=refusal)

    await data.crons.change(cron.id, move_on)


async def _start_run(storage: Storage, data: TenantStorage, cron: Cron) -> None:
    spec = (await data.assistants.get(cron.assistant_id)).configure(cron.spec) if cron.assistant_id else cron.spec
    tenant = await storage.accounts.get_tenant(data.scope.tenant)
    if tenant.suspended:
        raise PermissionDenied("this tenant is suspended")
    if tenant.agents is not None and spec.agent_id not in tenant.agents:
        raise NoSuchAgent(spec.agent_id)
    once = Idempotency(f"cron {cron.id} {cron.due_at}", None)
    async with storage.quotas.storing(tenant, len(encode(spec))), storage.quotas.starting_run(tenant):
        await data.runs.start(
            cron.thread_id,
            spec,
            create_thread=cron.thread_id is None,
            idempotency=once,
            generation=cron.thread_generation or None,
        )


async def _try_firing(storage: Storage, due: DueCron) -> None:
    try:
        with contextlib.suppress(NoSuchCron, Unavailable):
            await fire(storage, due)
    except Exception:  # One cron must not stop the others. It falls due again when its lease ends.
        logger.exception("Could not fire cron %s", due.cron.id)
