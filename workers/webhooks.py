"""The duty of delivering finished runs' webhooks: at least once, and by one worker at a time."""

import asyncio
import contextlib
import functools
import logging
import random
import time
from collections import Counter
from typing import TYPE_CHECKING

import msgspec

from threadwire.protocol.codec import encode
from threadwire.protocol.errors import Unavailable
from threadwire.protocol.views import Run, messages_of
from threadwire.protocol.webhooks import signature_headers
from threadwire.settings import Settings
from threadwire.storage import Storage
from threadwire.storage.keys import Shard
from threadwire.storage.webhooks import Delivery, Webhooks, claim_webhooks

if TYPE_CHECKING:
    from workers.webhook_sender import Sender

logger = logging.getLogger(__name__)

CLAIM_PORTION = 20
GONE = 410


class Courier:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._settings = settings
        self._storage = storage
        self._due: dict[Shard, None] = {}
        self._has_work = asyncio.Event()
        self._in_flight: dict[asyncio.Task[None], str] = {}
        """Each delivery's tenant."""

    def wake(self, shard: Shard) -> None:
        self._due[shard] = None
        self._has_work.set()

    async def keep_delivering(self) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            while self._due and (free := self._settings.webhook_concurrency - len(self._in_flight)):
                shard = next(iter(self._due))
                del self._due[shard]
                # After an outage, a heartbeat wakes the shard again.
                with contextlib.suppress(Unavailable):
                    await self._claim(shard, free)

    async def aclose(self, grace_seconds: float) -> None:
        """What is not done by then is sent again when its lease lapses."""
        if self._in_flight:
            await asyncio.wait(self._in_flight, timeout=grace_seconds)
        for task in self._in_flight:
            task.cancel()
        if "_sender" in vars(self):
            await self._sender.aclose()

    @functools.cached_property
    def _sender(self) -> "Sender":
        # aiohttp is slow to import, and many workers never send a webhook.
        from workers.webhook_sender import Sender

        return Sender(self._settings.webhook_networks, self._settings.webhook_timeout_seconds)

    async def _claim(self, shard: Shard, free: int) -> None:
        sender, lease_seconds = self._sender, self._settings.webhook_timeout_seconds + self._settings.lease_seconds
        lease_ends = asyncio.get_running_loop().time() + lease_seconds
        # A tenant may hold no more slots than are left free, so that its slow receivers hold up nobody else's.
        crowding = [tenant for tenant, held in Counter(self._in_flight.values()).items() if held >= free]
        limit = min(free // 4 + 1, CLAIM_PORTION)
        deliveries, more = await claim_webhooks(self._storage.partitions, shard, limit, lease_seconds, crowding)
        if more:
            self._due[shard] = None
        for delivery in deliveries:
            task = asyncio.create_task(self._deliver(sender, delivery, lease_ends))
            self._in_flight[task] = delivery.tenant
            task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._in_flight[task]
        self._has_work.set()
        if not task.cancelled() and (error := task.exception()):
            trace = None if isinstance(error, Unavailable | TimeoutError) else error
            logger.warning("A webhook's delivery broke off; it is retried when its lease lapses", exc_info=trace)

    async def _deliver(self, sender: "Sender", delivery: Delivery, lease_ends: float) -> None:
        webhooks, run = self._storage.tenant(delivery.scope).webhooks, delivery.run
        pauses = self._settings.webhook_retry_seconds
        if delivery.attempt > len(pauses) + 1:
            return await webhooks.settle(delivery, "abandoned: its worker stopped")
        async with asyncio.timeout_at(lease_ends):
            body, secrets = await asyncio.gather(_body(webhooks, delivery), webhooks.secrets())
            headers = signature_headers(secrets, run.id, int(time.time()), body)
            answer = await sender.post(run.spec.webhook or "", body, headers)
        if isinstance(answer, int) and 200 <= answer < 300:
            return await webhooks.settle(delivery, "delivered")
        last = answer == GONE or delivery.attempt > len(pauses)
        cause = f"HTTP {answer}" if isinstance(answer, int) else answer
        outcome = f"{'abandoned' if last else 'retrying'} after try {delivery.attempt}: {cause}"
        logger.warning("Webhook %s", outcome, extra={"tenant": delivery.scope.tenant, "run_id": run.id})
        pause = None if last else pauses[delivery.attempt - 1] * random.uniform(0.9, 1.1)
        return await webhooks.settle(delivery, outcome, retry_seconds=pause, body=body)


async def _body(webhooks: Webhooks, delivery: Delivery) -> bytes:
    if delivery.attempt > 1 and (kept := await webhooks.kept_body(delivery)):
        return kept
    spec = delivery.run.spec
    fields = msgspec.structs.asdict(Run.of(delivery.run.as_seen_by(spec.user))) | {"user": spec.user}
    if state := await webhooks.final_state(delivery):
        state = state.only(spec.output_keys)
        fields |= {"values": state.raw_values(), "messages": messages_of(state)}
    return encode({name: value for name, value in fields.items() if value is not None})
