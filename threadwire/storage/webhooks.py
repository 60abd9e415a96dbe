"""Webhooks that wait to be delivered, and the secrets that sign them."""

from urllib.parse import unquote

import msgspec

from threadwire.protocol.errors import NoSuchThread
from threadwire.protocol.ids import Scope
from threadwire.protocol.runs import RunRecord
from threadwire.protocol.state import Checkpoint, State
from threadwire.protocol.webhooks import new_secret
from threadwire.storage.keys import KeySpace, Shard
from threadwire.storage.partitions import Partitions, TenantPartitions
from threadwire.storage.scripts import Script
from threadwire.storage.states import StateReader

SECRET_OVERLAP_SECONDS = 24 * 3600

_CLAIM = Script("claim_webhooks")
_SETTLE = Script("settle_webhook")
_SECRETS = Script("webhook_secrets")


class Delivery(msgspec.Struct):
    tenant: str
    """As it is spelt in keys."""
    attempt: int
    """Counts from 1, and fences the lease."""
    run: RunRecord
    generation: str | None = None
    """None for a run that its thread's deletion ended."""
    checkpoint: Checkpoint | None = None

    @property
    def scope(self) -> Scope:
        return Scope(unquote(self.tenant))


_decode_delivery = msgspec.json.Decoder(Delivery).decode


async def claim_webhooks(
    partitions: Partitions, shard: Shard, limit: int, lease_seconds: float, crowding: list[str]
) -> tuple[list[Delivery], bool]:
    """Lease up to `limit` that are due, leaving out some tenants'. Also says whether more are due."""
    lease_ms = round(lease_seconds * 1000)
    more, *claimed = await partitions.run(_CLAIM, shard, limit=limit, lease_ms=lease_ms, crowding=crowding)
    return list(map(_decode_delivery, claimed)), bool(more)


class Webhooks:
    def __init__(self, partitions: TenantPartitions, keys: KeySpace) -> None:
        self._partitions = partitions
        self._secrets = keys.shard("webhooks", partitions.scope.tenant)

    async def secrets(self, *, rotate: bool = False) -> list[str]:
        """The tenant's secret, made on first use, and for a while after a rotation the one before it."""
        stored = await self._partitions.redis.run(
            _SECRETS, self._secrets, fresh=new_secret(), rotate=rotate, overlap_seconds=SECRET_OVERLAP_SECONDS
        )
        return [secret.decode() for secret in stored if secret]

    async def kept_body(self, delivery: Delivery) -> bytes | None:
        """What an earlier try sent."""
        shard = self._partitions.shard_of(delivery.run.id)
        key = self._partitions.key(shard, "webhook", delivery.run.id)
        body: bytes | None = await self._partitions.redis.call(shard, "HGET", key, "body")
        return body

    async def final_state(self, delivery: Delivery) -> State | None:
        """None if the thread has been deleted."""
        if not delivery.generation:
            return None
        reader = StateReader(self._partitions, delivery.run.thread_id, delivery.generation)
        try:
            return await reader.read(delivery.checkpoint)
        except NoSuchThread:
            return None

    async def settle(
        self, delivery: Delivery, outcome: str, *, retry_seconds: float | None = None, body: bytes | None = None
    ) -> None:
        """End a try, unless its lease has passed to another worker. A retry will send `body`."""
        await self._partitions.run(
            _SETTLE,
            self._partitions.shard_of(delivery.run.id),
            run_id=delivery.run.id,
            attempt=delivery.attempt,
            outcome=outcome,
            retry_ms=retry_seconds and round(retry_seconds * 1000),
            body=body if retry_seconds else None,
        )
