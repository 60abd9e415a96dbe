"""Holding a run that is under way to its tenant's quotas of stored bytes and model tokens."""

import asyncio
import contextlib
from collections.abc import Callable

from threadwire.protocol.errors import OverQuota
from threadwire.storage import Storage

# An ordinary answer is shorter, and so is neither checked nor cut short.
UNCHECKED_BYTES = 256 * 1024
# A reading needs every shard, and one that is lost must not hold up the runs of the others.
PATIENCE_SECONDS = 1


class Allowance:
    def __init__(self, storage: Storage, tenant: str, stop: Callable[[OverQuota], None]) -> None:
        self._storage = storage
        self._tenant = tenant
        self._stop = stop
        self._unchecked = 0
        self._out_of_tokens = self._called_again = False

    async def count(self, size: int, tokens: int) -> None:
        """Call with what a batch has stored and reported, before the next is sent."""
        self._unchecked += size
        if not (tokens or self._called_again) and self._unchecked < UNCHECKED_BYTES:
            return
        quotas = self._storage.quotas
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                tenant = await self._storage.accounts.recent_tenant(self._tenant)
                called_again, self._called_again = self._called_again, False
                if tenant and (tokens or called_again):
                    # Asked afresh, since the quota may have been raised, or the day have ended.
                    refusal = await quotas.count_tokens(tenant, tokens)
                    self._out_of_tokens = refusal is not None
                    if refusal and called_again:
                        self._stop(refusal)
                if self._unchecked >= UNCHECKED_BYTES:
                    size, self._unchecked = self._unchecked, 0
                    if tenant and (refusal := await quotas.count_stored(tenant, size)):
                        self._stop(refusal)

    def note_model_call(self) -> None:
        """The call that spends the last token may be the answer, so a run is stopped only at a sign of another."""
        self._called_again |= self._out_of_tokens
